"""A linear gradient to a few bins, for the maps of `tiling.families.bin_maps`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere, weigh, weigh_if_any, within, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.weighted import first_output, position
from triton_kernels.kernels.streams import row_sum, store_row
from triton_kernels.kernels.terms import taken_apart
from triton_kernels.kernels.tile import SLOW_STEPS, spread


@device_function
def first_bin(map: tl.tuple, first: tl.tensor, stride: tl.tensor, step: tl.tensor) -> tl.tuple:
    return first * 0, everywhere(), (stride, step)


@device_function
def slot_of_bins(map: tl.tuple, found: tl.tuple, NUMBER: tl.constexpr) -> tl.tuple:
    return NUMBER * found[0], everywhere()


@device_function
def add_to_bins(map: tl.tuple, found: tl.tuple, NUMBER: tl.constexpr, sums: tl.tensor, term: tl.tensor) -> tl.tensor:
    own, later = found[1] == map.BINS[NUMBER], found[1] == map.BINS[NUMBER] + 1
    t = tl.cast(map.LATER[NUMBER], tl.float32)
    return tl.where(own | later if map.LATER[NUMBER] > 0 else own, weigh(sums, tl.where(own, 1.0 - t, t), term), sums)


@device_function
def stream_rows(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, part: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    zero = tl.cast(0, part.dtype)
    add_row_by_row(source, target, (zero, tile.stream.inputs), (zero, tile.stream.map.outputs), axes, tile)


@device_function
def stream_a_part(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, part: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    """The program has one position."""
    start = tl.max(part) * tile.stream.length
    stop = tl.minimum(start + tile.stream.length, tile.stream.inputs)
    rows = first_output(tile.stream.map, start - 1), first_output(tile.stream.map, stop)
    add_row_by_row(source, target, (start, stop), rows, axes, tile)


@device_function
def add_row_by_row(
    source: tl.tuple, target: tl.tuple, bins: tl.tuple, terms: tl.tuple, axes: tl.tuple, tile: tl.tuple
) -> None:
    """Stores a span of `bins`, from the span of rows that are their `terms`. The last trip starts early.

    All threads are at the same rows, so they branch together where a bin is complete.
    """
    ROWS: tl.constexpr = tile.stream.ROWS
    start, done, end = bins[0], terms[0], terms[1]
    index, own, later = tl.maximum(start - 1, 0).to(tl.float32), zeros(target[0]), zeros(target[0])
    last = tl.cast(tile.stream.inputs - 1, tl.float32)
    while done < end:
        first = tl.minimum(done, tl.maximum(end, ROWS) - ROWS)
        rows = row_sum(source, first + spread(ROWS, SLOW_STEPS, False), everywhere(), axes, tile)
        rows = taken_apart(rows, SLOW_STEPS, ROWS)
        for row in tl.static_range(ROWS):
            if within(first + row - done, end - done):
                t = tl.minimum(tl.maximum(position(tile.stream.map.forward, first + row), 0.0), last) - index
                if t >= 1:
                    store_bin(target, index.to(start.dtype), own, bins, tile)
                    index, t, own, later = index + 1, t - 1, later, zeros(target[0])
                own, later = weigh(own, 1.0 - t, rows[row]), weigh_if_any(later, t, rows[row])
        done += ROWS
    store_bin(target, index.to(start.dtype), own, bins, tile)
    store_bin(target, index.to(start.dtype) + 1, later, bins, tile)


@device_function
def store_bin(target: tl.tuple, index: tl.tensor, total: tl.tensor, bins: tl.tuple, tile: tl.tuple) -> None:
    store_row(target, index, total, within(index - bins[0], bins[1] - bins[0]), tile)


BINS = MapFunctions(first_bin, slot_of_bins, add_to_bins)
ROWS = MapFunctions(None, stream=stream_rows)
PART = MapFunctions(None, stream=stream_a_part)
