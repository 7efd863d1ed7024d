"""Padding by straight pieces along one axis, for the maps of `tiling.families.pad_maps`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere
from triton_kernels.kernels.maps import MapFunctions


@device_function
def within(piece: tl.tuple, index: tl.tensor) -> tl.tensor:
    return (index >= piece.start) & (index < piece.stop)


@device_function
def copied(map: tl.tuple, output: tl.tensor, stride: tl.tensor) -> tl.tuple:
    index = map.body.base + output
    if map.SIGN == 0:  # the same, in a third of the instructions
        index = tl.minimum(tl.maximum(index, map.left.base), map.right.base)
    else:
        side = tl.where(output < map.left.stop, map.left.base, map.right.base) + output * map.SIGN
        index = tl.where(within(map.body, output), index, side)
    return index * stride, everywhere(), (output,)


@device_function
def own_place(map: tl.tuple, index: tl.tensor, stride: tl.tensor) -> tl.tuple:
    return index * stride, within(map.body, index) if map.CROPS else everywhere(), (index, stride)


@device_function
def copy_in_a_pad(map: tl.tuple, found: tl.tuple, NUMBER: tl.constexpr) -> tl.tuple:
    """Term 1 lies in the left pad and term 2 in the right. Where no element has both, term 1 serves the two."""
    index, stride = found
    if map.TERMS == 2:
        in_left = within(map.left, index)
        base, present = tl.where(in_left, map.left.base, map.right.base), in_left | within(map.right, index)
    elif NUMBER == 1:
        base, present = map.left.base, within(map.left, index)
    else:
        base, present = map.right.base, within(map.right, index)
    return (base + index * (map.SIGN - 1)) * stride, present


FORWARD = MapFunctions(copied)
GRADIENT = MapFunctions(own_place, copy_in_a_pad)
