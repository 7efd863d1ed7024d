"""Weighted sums across rows that lie side by side, for `tiling.gpu.patch_maps.AcrossMap`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, weigh, widen, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.bins import first_bin
from triton_kernels.kernels.maps.weighted import first_use, later_use
from triton_kernels.kernels.terms import add_terms, taken_apart
from triton_kernels.kernels.tile import FAST_VECTOR, as_mirrored, spread

WIDE_ROW = tl.constexpr(64)  # results, whose sums leave no registers to keep the weights of a tail in


@device_function
def add_across(source: tl.tuple, axes: tl.tuple, tile: tl.tuple, D: tl.constexpr) -> tl.tensor:
    """Each trip has a branch of its own, in which its weights are constants."""
    A: tl.constexpr = tile.SUM_ORDER[D]
    APART: tl.constexpr = axes[A].TERMS
    ROWS: tl.constexpr = axes[A].map.SUMS.INPUTS - axes[A].map.TAIL
    pointer, mask, walk, firsts = source
    stride, step = firsts[A][1]
    done, bit, sums = tl.cast(0, stride.dtype), tl.cast(1, tl.uint32), ()
    for _ in tl.static_range(axes[A].STEPS):
        sums = sums + (zeros(as_mirrored(pointer + spread(axes[0].WIDTH, FAST_VECTOR, False))),)
    while done < ROWS:
        index = tl.minimum(done + spread(APART, axes[A].TERM_DIM, False), ROWS - 1)
        rows = add_terms((pointer + index * stride, mask, walk, firsts), tl.constexpr(0), axes, tile, D + 1)
        rows = taken_apart(rows, axes[A].TERM_DIM, APART)
        for trip in tl.static_range((ROWS + APART - 1) // APART):
            if bit >> trip & 1:  # tests of `done` would become a jump through a table
                sums = add_rows_across(sums, rows, axes[A].map.SUMS, trip * APART)
        done, bit = done + APART, bit << 1
    if axes[A].map.TAIL:
        tail = gather_tail(axes[A].map, pointer + ROWS * stride, mask, stride, axes[0].WIDTH)
        sums = add_rows_across(sums, tail, axes[A].map.SUMS, ROWS)
    total = sums[0]
    for number in tl.static_range(1, len(sums)):  # were they `joined`, Triton would exchange them at every level
        total = tl.where(as_mirrored(step) == number, sums[number], total)
    return as_mirrored(total)


@device_function
def gather_tail(map: tl.tuple, pointer: tl.tensor, mask: tl.tensor, stride: tl.tensor, WIDTH: tl.constexpr) -> tl.tuple:
    """The sums along each of its rows. A thread adds those of its own column, so that none changes hands."""
    column = tl.minimum(spread(WIDTH, FAST_VECTOR, False).to(stride.dtype), map.row.forward.inputs - 1)
    if WIDTH >= WIDE_ROW:  # an address is even. The compiler does not know that, and finds the weights for each slice
        column += pointer.to(tl.int64).to(stride.dtype) & 1
    offset, _, found = first_use(map.row, column, 1)
    pointer, rows = pointer + offset, ()
    for row in tl.static_range(map.TAIL):
        total = zeros(pointer)
        for number in tl.static_range(map.row.UNROLLED):
            distance, present, weight = later_use(map.row, found, number)
            total = weigh(total, weight, widen(tl.load(pointer + (row * stride + distance), mask & present, other=0)))
        rows = rows + (total,)
    return rows


@device_function
def add_rows_across(sums: tl.tuple, rows: tl.tuple, map: tl.tuple, FIRST: tl.constexpr) -> tl.tuple:
    added = ()
    for step in tl.static_range(len(sums)):
        total = sums[step]
        for number in tl.static_range(len(map.TERMS[step])):
            if map.TERMS[step][number] >= FIRST and map.TERMS[step][number] < FIRST + len(rows):
                weight = tl.full(total.shape, map.WEIGHTS[step][number], tl.float32)
                total = weigh(total, weight, as_mirrored(rows[map.TERMS[step][number] - FIRST]))
        added = added + (total,)
    return added


ACROSS = MapFunctions(first_bin, total=add_across)
