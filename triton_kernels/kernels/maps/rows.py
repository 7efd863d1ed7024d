"""Linear streams whose threads are all at the same row, for the maps of `tiling.families.row_maps`.

They branch together where a segment ends, and so need not search for that. The additions are those of `streams.py`.
"""

import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere, weigh, weigh_if, weigh_if_any, within, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.weighted import first_output, position
from triton_kernels.kernels.streams import input_row, row_sums, store_row


@device_function
def place_of(output: tl.tensor, tile: tl.tuple) -> tl.tensor:
    """Its position, moved into the axis."""
    last = tl.cast(tile.stream.inputs - 1, tl.float32)
    return tl.minimum(tl.maximum(position(tile.stream.map.forward, output), 0.0), last)


@device_function
def place_if_any(output: tl.tensor, tile: tl.tuple) -> tl.tensor:
    return tl.where(output < tile.stream.map.outputs, place_of(output, tile), float("inf"))


@device_function
def forward_by_rows(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, part: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    TOGETHER: tl.constexpr = tile.stream.TOGETHER
    segment = part * tile.stream.length
    stop = tl.minimum(segment + tile.stream.length, tile.stream.inputs)
    output = tl.where(part > 0, first_output(tile.stream.map, segment), 0)
    before, at = input_row(source, segment, axes, tile), place_if_any(output, tile)
    while segment < stop:
        rows = (before,)
        for k in tl.static_range(TOGETHER):
            rows = rows + (input_row(source, segment + (k + 1), axes, tile),)
        for k in tl.static_range(TOGETHER):
            index = (segment + k).to(tl.float32)
            while at < index + 1:
                total = weigh_if_any((1.0 - (at - index)) * rows[k], at - index, rows[k + 1])
                store_row(target, output, total, everywhere(), tile)
                output, at = output + 1, place_if_any(output + 1, tile)
        before, segment = rows[TOGETHER], segment + TOGETHER


@device_function
def gradient_by_rows(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, part: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    add_part(source, target, part, axes, tile, False)


@device_function
def gradient_by_sparse_rows(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, part: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    add_part(source, target, part, axes, tile, True)


@device_function
def add_part(
    source: tl.tuple, target: tl.tuple, part: tl.tensor, axes: tl.tuple, tile: tl.tuple, SPARSE: tl.constexpr
) -> None:
    """The last trip starts early. Unless rows are SPARSE, one that lies on an input counts to the segment before it."""
    ROWS: tl.constexpr = tile.stream.ROWS
    if tile.IN_TURNS:
        start = part * tile.stream.length
        stop = tl.minimum(start + tile.stream.length, tile.stream.inputs)
        done, end = first_output(tile.stream.map, start - 1), first_output(tile.stream.map, stop)
    else:
        start, stop = tl.cast(0, part.dtype), tile.stream.inputs
        done, end = start, tile.stream.map.outputs
    index, own, later = (start - 1).to(tl.float32), zeros(target[0]), zeros(target[0])
    while done < end:
        first = tl.minimum(done, tl.maximum(end, ROWS) - ROWS)
        rows = row_sums(source, first, None, axes, tile, ROWS)
        for row in tl.static_range(ROWS):
            if ROWS == 1 or within(first + row - done, end - done):
                at = place_of(first + row, tile)
                if SPARSE:
                    while at >= index + 1:
                        store_input(target, index, own, start, tile)
                        index, own, later = index + 1, later, zeros(target[0])
                    t = at - index
                    own, later = weigh(own, 1.0 - t, rows[row]), weigh_if_any(later, t, rows[row])
                elif at > index + 1:  # by less than a whole input, so both taps have a weight
                    store_input(target, index, own, start, tile)
                    index += 1
                    own, later = weigh(later, 1.0 - (at - index), rows[row]), (at - index) * rows[row]
                else:
                    t = at - index
                    own, later = weigh_if(t != 1, own, 1.0 - t, rows[row]), weigh_if_any(later, t, rows[row])
        done += ROWS
    while index < tl.cast(stop, tl.float32):  # as a loop, it keeps no addresses for a second store
        store_input(target, index, own, start, tile)
        index, own = index + 1, later
        if SPARSE:  # or there are only two
            later = zeros(target[0])


@device_function
def store_input(target: tl.tuple, index: tl.tensor, total: tl.tensor, start: tl.tensor, tile: tl.tuple) -> None:
    """Unless it is the one before the part."""
    store_row(target, index.to(start.dtype), total, index.to(start.dtype) >= start, tile)


FORWARD = MapFunctions(None, stream=forward_by_rows)
GRADIENT = MapFunctions(None, stream=gradient_by_rows)
SPARSE_GRADIENT = MapFunctions(None, stream=gradient_by_sparse_rows)
