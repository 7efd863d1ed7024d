"""Weighted sums across rows that lie side by side, for `tiling.gpu.patch_maps.AcrossMap`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, weigh, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.bins import first_bin
from triton_kernels.kernels.terms import add_terms, taken_apart
from triton_kernels.kernels.tile import FAST_VECTOR, as_mirrored, spread


@device_function
def add_across(source: tl.tuple, axes: tl.tuple, tile: tl.tuple, D: tl.constexpr) -> tl.tensor:
    """Each trip has a branch of its own, in which its weights are constants."""
    A: tl.constexpr = tile.SUM_ORDER[D]
    APART: tl.constexpr = axes[A].TERMS
    ROWS: tl.constexpr = axes[A].map.INPUTS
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
                sums = add_trip_across(sums, rows, axes[A].map, trip)
        done, bit = done + APART, bit << 1
    total = sums[0]
    for number in tl.static_range(1, len(sums)):  # were they `joined`, Triton would exchange them at every level
        total = tl.where(as_mirrored(step) == number, sums[number], total)
    return as_mirrored(total)


@device_function
def add_trip_across(sums: tl.tuple, rows: tl.tuple, map: tl.tuple, TRIP: tl.constexpr) -> tl.tuple:
    added = ()
    for step in tl.static_range(len(sums)):
        total = sums[step]
        for number in tl.static_range(len(map.TERMS[step])):
            if map.TERMS[step][number] // len(rows) == TRIP:
                weight = tl.full(total.shape, map.WEIGHTS[step][number], tl.float32)
                total = weigh(total, weight, as_mirrored(rows[map.TERMS[step][number] % len(rows)]))
        added = added + (total,)
    return added


ACROSS = MapFunctions(first_bin, total=add_across)
