"""The PyTorch face of each family: its operators, its functions, and the ATen operators that it can stand in for.

The functions take up to three more keywords. `platform`, an Ascend part's name or a `tiling.Platform`, splits the
launch as that part splits its cores: program id 1 is the block. `out` receives the result, and may have any strides
that do not overlap. `blocks`, with both of those, runs only the chosen blocks and leaves the rest of `out` as it is.
"""

from triton_kernels import registration
from triton_kernels.operators import nearest, padding, unfold, weighted
from triton_kernels.operators.nearest import upsample_nearest, upsample_nearest2d_grad, upsample_nearest3d_grad
from triton_kernels.operators.padding import circular_pad_grad, reflection_pad3d_grad
from triton_kernels.operators.unfold import unfold_grad
from triton_kernels.operators.weighted import resize, resize_grad

__all__ = [
    "circular_pad_grad",
    "reflection_pad3d_grad",
    "resize",
    "resize_grad",
    "unfold_grad",
    "upsample_nearest",
    "upsample_nearest2d_grad",
    "upsample_nearest3d_grad",
]

ROUTES = nearest.ROUTES | padding.ROUTES | unfold.ROUTES | weighted.ROUTES
BYPASSES = padding.BYPASSES | weighted.BYPASSES
registration.register([*nearest.OPERATORS, *padding.OPERATORS, *unfold.OPERATORS, *weighted.OPERATORS])
