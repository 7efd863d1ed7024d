"""Drop-ins for `interpolate` and `pad` of `torch.nn.functional`. What our kernels do not take goes to those."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_compiling
from torch.fx import Proxy
from torch.nn.functional import interpolate as pytorch_interpolate
from torch.nn.functional import pad as pytorch_pad

from tiling import checks
from tiling.checks import RefusedTypeError, RefusedValueError
from tiling.families.pad_maps import MODES
from tiling.families.weighted import RANKS
from triton_kernels import devices, internals, normalising
from triton_kernels.dispatching import call
from triton_kernels.launch_cache import Arguments
from triton_kernels.operators.base import Operator
from triton_kernels.operators.nearest import UPSAMPLE
from triton_kernels.operators.padding import PAD, PAD_GRAD
from triton_kernels.operators.weighted import RESIZE

_RESIZES: dict[str, Operator] = {"nearest": UPSAMPLE, "nearest-exact": UPSAMPLE, **dict.fromkeys(RANKS, RESIZE)}


def interpolate(
    input: torch.Tensor,
    size: Sequence[int] | int | None = None,
    scale_factor: Sequence[float] | float | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> torch.Tensor:
    """`torch.nn.functional.interpolate`, on our kernels for the nearest, linear and bicubic modes."""
    operator = _RESIZES.get(mode) if isinstance(mode, str) and not antialias else None
    if operator and takes(operator, input) and type(size) is not Proxy:
        try:
            arguments = _resize_arguments(input.shape, size, scale_factor, mode, align_corners, recompute_scale_factor)
        except RefusedTypeError:
            pass  # PyTorch takes more types, such as a tensor for a scale
        else:
            return call(operator, input, arguments, "")
    return pytorch_interpolate(input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)  # type: ignore[arg-type]


def _resize_arguments(shape: torch.Size, size: Any, factor: Any, mode: str, align: Any, recompute: Any) -> Arguments:
    if align is not None and mode not in RANKS:
        raise RefusedValueError(f"mode {mode!r} takes no align_corners, got {align}")
    if (size is None) == (factor is None):
        raise RefusedValueError(f"exactly one of size and scale_factor must be given, got {size} and {factor}")
    axes = len(shape) - 2
    if not 1 <= axes <= 3:
        raise RefusedValueError(f"input must have rank 3, 4 or 5, got shape {tuple(shape)}")

    scales: Any = (normalising.NO_SCALE,) * axes
    if size is not None and recompute:
        raise RefusedValueError(f"recompute_scale_factor needs a scale_factor, got size {size}")
    if size is not None:
        size = normalising.integers("size", checks.per_axis("size", size, axes))
    elif recompute:
        size = normalising.scaled_size(shape, normalising.symbolic_scales("scale_factor", factor, axes))
    else:
        size = normalising.scaled_size(shape, scales := normalising.scales("scale_factor", factor, axes))
    if mode in RANKS:
        return size, scales, mode, align is not None and checks.flag("align_corners", align)
    return size, scales, mode != "nearest"


def pad(input: torch.Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> torch.Tensor:
    """`torch.nn.functional.pad`, on our kernels for the modes "circular", "reflect" and "replicate"."""
    return padded(input, pad, mode, value, False)


def padded(input: torch.Tensor, pad: Any, mode: str, value: float | None, contiguous: bool) -> torch.Tensor:
    if isinstance(mode, str) and mode in MODES and takes(PAD, input) and type(pad) is not Proxy:
        if value:
            raise RefusedValueError(f"mode {mode!r} takes no value, got {value}")
        try:
            amounts = normalising.integers("pad", pad)
        except RefusedTypeError:
            pass
        else:
            return call(PAD, input, (amounts, mode, contiguous), "")
    return pytorch_pad(input, pad, mode, value)


def pad_grad(grad: torch.Tensor, pad: Sequence[int], mode: str) -> torch.Tensor:
    """The gradient of `pad` for the modes "circular", "reflect" and "replicate"."""
    how = checks.choice("mode", mode, MODES), False
    return PAD_GRAD(normalising.tensor("grad", grad), normalising.integers("pad", pad), *how)


def takes(operator: Operator, x: Any) -> bool:
    """Whether our kernels can serve `x`. `torch.jit.trace`, FX and ONNX know only PyTorch's own operators."""
    if not isinstance(x, torch.Tensor):
        if not isinstance(x, Proxy) and not torch.overrides.is_tensor_like(x):
            normalising.tensor("input", x)
        return False
    if x.dtype not in operator.dtypes or x.layout is not torch.strided or x.is_nested:
        return False
    if torch.onnx.is_in_onnx_export() if is_compiling() else internals.jit_is_tracing():
        return False
    return x.is_cuda or x.is_meta or devices.accepts(x.device)
