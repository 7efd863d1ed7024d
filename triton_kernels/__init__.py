"""Resizing, padding and the gradient of unfold, as Triton kernels for PyTorch."""

from tiling import __version__ as __version__
from triton_kernels.compiling import backend
from triton_kernels.functional import interpolate, pad, pad_grad
from triton_kernels.operators import (
    circular_pad_grad,
    reflection_pad3d_grad,
    resize,
    resize_grad,
    unfold_grad,
    upsample_nearest,
    upsample_nearest2d_grad,
    upsample_nearest3d_grad,
)
from triton_kernels.switch import disable, enable, enabled, routing

__all__ = [
    "backend",
    "circular_pad_grad",
    "disable",
    "enable",
    "enabled",
    "interpolate",
    "pad",
    "pad_grad",
    "reflection_pad3d_grad",
    "resize",
    "resize_grad",
    "routing",
    "unfold_grad",
    "upsample_nearest",
    "upsample_nearest2d_grad",
    "upsample_nearest3d_grad",
]
