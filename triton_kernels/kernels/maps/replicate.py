"""The gradient of replication padding along one axis, for `tiling.families.pad_maps.ReplicateGradMap`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.pad import own_place


@device_function
def copy_in_a_pad(map: tl.tuple, found: tl.tuple, number: tl.tensor) -> tl.tuple:
    """The first element has the whole left pad, and the last one the whole right pad."""
    index, stride = found
    in_left = tl.where(index == 0, map.left, 0)
    in_right = tl.where(index == map.last, map.right, 0)
    output = tl.where((number if map.SINGLE else 1) <= in_left, 0, map.right_start - in_left) + (number - 1)
    return (output - map.body.base - index) * stride, number <= in_left + in_right


GRADIENT = MapFunctions(own_place, copy_in_a_pad)
