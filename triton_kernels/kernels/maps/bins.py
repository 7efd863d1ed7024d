"""A linear gradient to a few bins, for the maps of `tiling.families.bin_maps`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere, weigh
from triton_kernels.kernels.maps import MapFunctions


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


BINS = MapFunctions(first_bin, slot_of_bins, add_to_bins)
