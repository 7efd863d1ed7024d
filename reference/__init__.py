"""The operators in numpy. Sums come back unrounded, in float64; bfloat16 is `ml_dtypes.bfloat16`."""

from reference.nearest import upsample_nearest, upsample_nearest2d_grad, upsample_nearest3d_grad
from reference.padding import circular_pad_grad, pad, pad_grad, reflection_pad3d_grad
from reference.unfold import unfold_grad
from reference.weighted import resize, resize_grad

__all__ = [
    "circular_pad_grad",
    "pad",
    "pad_grad",
    "reflection_pad3d_grad",
    "resize",
    "resize_grad",
    "unfold_grad",
    "upsample_nearest",
    "upsample_nearest2d_grad",
    "upsample_nearest3d_grad",
]
