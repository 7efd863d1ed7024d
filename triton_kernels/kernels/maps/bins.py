"""A linear gradient to a few bins, for the maps of `tiling.families.bin_maps`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere, weigh, weigh_if_any, within, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.weighted import first_output, position
from triton_kernels.kernels.streams import row_sum, store_row
from triton_kernels.kernels.terms import add_terms, taken_apart
from triton_kernels.kernels.tile import FAST_VECTOR, SLOW_STEPS, as_mirrored, spread


@device_function
def first_bin(map: tl.tuple, first: tl.tensor, stride: tl.tensor, step: tl.tensor) -> tl.tuple:
    return first * 0, everywhere(), (stride, step)


@device_function
def slot_of_bins(map: tl.tuple, found: tl.tuple, NUMBER: tl.constexpr) -> tl.tuple:
    stride, step = found
    own, later = step == map.BINS[NUMBER], step == map.BINS[NUMBER] + 1
    t = tl.cast(map.LATER[NUMBER], tl.float32)
    return NUMBER * stride, everywhere(), tl.where(own, 1.0 - t, t), own | later if map.LATER[NUMBER] > 0 else own


@device_function
def add_across(source: tl.tuple, axes: tl.tuple, tile: tl.tuple, D: tl.constexpr) -> tl.tensor:
    """The bins of rows that lie side by side. Each trip has a branch of its own, in which its weights are constants."""
    A: tl.constexpr = tile.SUM_ORDER[D]
    APART: tl.constexpr = axes[A].TERMS
    ROWS: tl.constexpr = len(axes[A].map.BINS)
    pointer, mask, walk, firsts = source
    stride, step = firsts[A][1]
    done, bit, sums = tl.cast(0, stride.dtype), tl.cast(1, tl.uint32), ()
    for _ in tl.static_range(axes[A].STEPS):
        sums = sums + (zeros(as_mirrored(pointer + spread(axes[0].WIDTH, FAST_VECTOR, False))),)
    while done < ROWS:
        index = tl.minimum(done + spread(APART, axes[A].TERM_DIM, False), ROWS - 1)
        rows = add_terms((pointer + index * stride, mask, walk, firsts), tl.constexpr(0), axes, tile, D + 1)
        rows = taken_apart(rows, axes[A].TERM_DIM, APART)
        for first in tl.static_range(0, ROWS, APART):
            if bit >> first // APART & 1:  # tests of `done` would become a jump through a table
                sums = into_bins(sums, rows, axes[A].map, first)
        done, bit = done + APART, bit << 1
    total = sums[0]
    for number in tl.static_range(1, len(sums)):  # were they `joined`, Triton would exchange them at every level
        total = tl.where(as_mirrored(step) == number, sums[number], total)
    return as_mirrored(total)


@device_function
def into_bins(sums: tl.tuple, rows: tl.tuple, map: tl.tuple, FIRST: tl.constexpr) -> tl.tuple:
    added = ()
    for step in tl.static_range(len(sums)):
        total = sums[step]
        for number in tl.static_range(FIRST, min(FIRST + len(rows), len(map.BINS))):
            if map.BINS[number] == step or (map.BINS[number] + 1 == step and map.LATER[number] > 0):
                t = tl.full(total.shape, map.LATER[number], tl.float32)
                total = weigh(total, 1.0 - t if map.BINS[number] == step else t, as_mirrored(rows[number - FIRST]))
        added = added + (total,)
    return added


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


BINS = MapFunctions(first_bin, slot_of_bins, add_across)
ROWS = MapFunctions(None, stream=stream_rows)
PART = MapFunctions(None, stream=stream_a_part)
