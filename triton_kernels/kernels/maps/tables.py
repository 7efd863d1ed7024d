"""Cubic streams whose threads are all at the same row, for the maps of `tiling.families.row_maps`.

An output's *window* is four neighbouring inputs that lie within the axis and include its taps. Their weights cost about
as much as a row's additions, so the lanes of a warp find those of 32 outputs at once, as a *table*, and each row looks
its own up. The additions are those of `streams.py`.
"""

import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere, mark_branch, weigh_if_any, within, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.weighted import first_output, segment_of, weight_of
from triton_kernels.kernels.streams import row_sums, store_row

ENTRIES = tl.constexpr(32)


@device_function
def window_of(map: tl.tuple, segment: tl.tensor) -> tl.tensor:
    """Its first input."""
    return tl.minimum(tl.maximum(segment - 1, 0), map.forward.inputs - 4)


@device_function
def table_from(map: tl.tuple, first: tl.tensor, RING: tl.constexpr) -> tl.tuple:
    """`first`, and for each output from there on its window and four weights. In a RING, input `i` has number `i % 4`.

    Past the last output, a window lies beyond the axis.
    """
    entry = tl.arange(0, ENTRIES)
    output = first + tl.minimum(entry, map.outputs - 1 - first)
    window, weights = window_of(map, segment_of(map.forward, output)), ()
    for number in tl.static_range(4):
        weights = weights + (weight_of(map, output, window + ((number - window) & 3 if RING else number)),)
    return first, tl.where(entry < map.outputs - first, window, map.forward.inputs), weights


@device_function
def covering(map: tl.tuple, table: tl.tuple, first: tl.tensor, COUNT: tl.constexpr, RING: tl.constexpr) -> tl.tuple:
    """A table that has so many outputs from `first` on."""
    if first - table[0] > ENTRIES - COUNT:
        table = table_from(map, first, RING)
    return table


@device_function
def entry_of(column: tl.tensor, number: tl.tensor) -> tl.tensor:
    """It compiles to one shuffle."""
    return tl.reshape(tl.gather(column, tl.broadcast_to(number, (1,)), 0), ())


@device_function
def looked_up(table: tl.tuple, column: tl.tensor, output: tl.tensor) -> tl.tensor:
    return entry_of(column, (output - table[0]).to(tl.int32))


@device_function
def forward_by_table(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, part: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    """A part is `length` windows. Its rows, which are three more, are whole trips."""
    TOGETHER: tl.constexpr = tile.stream.TOGETHER
    start, last = part * tile.stream.length, tile.stream.inputs - 1
    index, stop = start - 3, tl.minimum(start + tile.stream.length, last - 2)
    held = zeros(target[0]), zeros(target[0]), zeros(target[0])
    output = tl.where(part > 0, first_output(tile.stream.map, start + 1), 0)
    table = table_from(tile.stream.map, output, False)
    window = looked_up(table, table[1], output)
    while index < stop:
        rows = held + row_sums(source, index + 3, last, axes, tile, TOGETHER)
        for k in tl.static_range(TOGETHER):
            while window == index + k:
                total = zeros(target[0])
                for tap in tl.static_range(4):
                    total = weigh_if_any(total, looked_up(table, table[2][tap], output), rows[k + tap])
                store_row(target, output, total, everywhere(), tile)
                output += 1
                table = covering(tile.stream.map, table, output, 1, False)
                window = looked_up(table, table[1], output)
        held, index = rows[TOGETHER:], index + TOGETHER


@device_function
def gradient_by_table(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, part: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    """The sums of the window at `index` lie in a ring, so none changes its register. The last trip starts early."""
    ROWS: tl.constexpr = tile.stream.ROWS
    start = part * tile.stream.length
    stop = tl.minimum(start + tile.stream.length, tile.stream.inputs)
    done, end = first_output(tile.stream.map, start - 2), first_output(tile.stream.map, stop + 1)
    index, table = window_of(tile.stream.map, start - 2), table_from(tile.stream.map, done, True)
    ring = zeros(target[0]), zeros(target[0]), zeros(target[0]), zeros(target[0])
    while done < end:
        table = covering(tile.stream.map, table, done, ROWS, True)
        first = tl.minimum(done, tl.maximum(end, ROWS) - ROWS)
        rows = row_sums(source, first, None, axes, tile, ROWS)
        for row in tl.static_range(ROWS):
            if within(first + row - done, end - done):
                index, ring = moved_to(looked_up(table, table[1], first + row), index, ring, target, start, tile)
                added = ()
                for k in tl.static_range(4):
                    added = added + (weigh_if_any(ring[k], looked_up(table, table[2][k], first + row), rows[row]),)
                ring = added
        done += ROWS
    moved_to(stop, index, ring, target, start, tile)


@device_function
def moved_to(
    window: tl.tensor, index: tl.tensor, ring: tl.tuple, target: tl.tuple, start: tl.tensor, tile: tl.tuple
) -> tl.tuple:
    while index < window:
        index, ring = index + 1, emptied(index, ring, target, start, tile, 0)
    return index, ring


@device_function
def emptied(
    index: tl.tensor, ring: tl.tuple, target: tl.tuple, start: tl.tensor, tile: tl.tuple, FIRST: tl.constexpr
) -> tl.tuple:
    """The ring from number FIRST on, with that input's sum begun anew. It is stored, unless it is before the part."""
    HALF: tl.constexpr = len(ring) // 2
    if HALF == 0:
        store_row(target, index, ring[0], index >= start, tile)
        mark_branch(FIRST)  # merged, the four would take three selections for each sum
        ring = (zeros(target[0]),)
    elif index & HALF == 0:
        ring = emptied(index, ring[:HALF], target, start, tile, FIRST) + ring[HALF:]
    else:
        ring = ring[:HALF] + emptied(index, ring[HALF:], target, start, tile, FIRST + HALF)
    return ring


FORWARD = MapFunctions(None, stream=forward_by_table)
GRADIENT = MapFunctions(None, stream=gradient_by_table)
