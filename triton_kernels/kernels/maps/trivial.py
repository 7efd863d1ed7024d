"""An axis that is copied, and one without any term."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere
from triton_kernels.kernels.maps import MapFunctions


@device_function
def itself(map: tl.tuple, index: tl.tensor, stride: tl.tensor) -> tl.tuple:
    return index * stride, everywhere(), (index,)


@device_function
def nothing(map: tl.tuple, index: tl.tensor, stride: tl.tensor) -> tl.tuple:
    return index * stride, index < 0, (index,)


COPY = MapFunctions(itself)
EMPTY = MapFunctions(nothing)
