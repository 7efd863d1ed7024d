"""Nearest upsampling, padding and the gradient of unfold, as Triton kernels for PyTorch."""

from triton_kernels.functional import interpolate, pad, pad_grad
from triton_kernels.operators import (
    circular_pad_grad,
    reflection_pad3d_grad,
    unfold_grad,
    upsample_nearest,
    upsample_nearest2d_grad,
    upsample_nearest3d_grad,
)
from triton_kernels.switch import disable, enable, enabled, routing

__all__ = [
    "circular_pad_grad",
    "disable",
    "enable",
    "enabled",
    "interpolate",
    "pad",
    "pad_grad",
    "reflection_pad3d_grad",
    "routing",
    "unfold_grad",
    "upsample_nearest",
    "upsample_nearest2d_grad",
    "upsample_nearest3d_grad",
]
