"""`interpolate` and `pad` with the arguments of their namesakes in `torch.nn.functional`."""

from collections.abc import Sequence
from operator import mul

import torch
from torch.nn.functional import interpolate as pytorch_interpolate
from torch.nn.functional import pad as pytorch_pad

from tiling import checks
from tiling.checks import RefusedValueError
from tiling.families.pad_maps import MODES
from triton_kernels import normalising
from triton_kernels.dispatching import call
from triton_kernels.operators.nearest import UPSAMPLE
from triton_kernels.operators.padding import PAD, PAD_GRAD


def interpolate(
    input: torch.Tensor,
    size: Sequence[int] | int | None = None,
    scale_factor: Sequence[float] | float | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> torch.Tensor:
    """`torch.nn.functional.interpolate` for the modes "nearest" and "nearest-exact"."""
    exact = mode != "nearest" and checks.choice("mode", mode, ("nearest", "nearest-exact")) == "nearest-exact"
    if torch.jit.is_tracing():  # which follows sizes only into PyTorch's own operators
        return pytorch_interpolate(input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)  # type: ignore[arg-type]
    if align_corners is not None or antialias:
        raise RefusedValueError(
            f"mode {mode!r} takes no align_corners or antialias, got {align_corners} and {antialias}"
        )
    if (size is None) == (scale_factor is None):
        raise RefusedValueError(f"exactly one of size and scale_factor must be given, got {size} and {scale_factor}")
    shape = normalising.tensor("input", input).shape
    axes = len(shape) - 2
    if not 1 <= axes <= 3:
        raise RefusedValueError(f"input must have rank 3, 4 or 5, got shape {tuple(shape)}")

    scales = normalising.scales("scale_factor", scale_factor, axes)
    if size is None:
        lengths = map(mul, tuple(shape)[2:], scales)
        output_size = tuple([int(length) if type(length) is float else torch.sym_int(length) for length in lengths])
    elif recompute_scale_factor:
        raise RefusedValueError(f"recompute_scale_factor needs a scale_factor, got size {size}")
    else:
        output_size = normalising.integers("size", checks.per_axis("size", size, axes))
    if recompute_scale_factor:
        scales = (normalising.NO_SCALE,) * axes
    return call(UPSAMPLE, input, (output_size, scales, exact), "")


def pad(input: torch.Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> torch.Tensor:
    """`torch.nn.functional.pad` for the modes "circular", "reflect" and "replicate", on 1 to 3 axes."""
    checks.choice("mode", mode, MODES)
    if torch.jit.is_tracing():
        return pytorch_pad(input, pad, mode, value)  # type: ignore[arg-type]
    if value:
        raise RefusedValueError(f"mode {mode!r} takes no value, got {value}")
    return PAD(normalising.tensor("input", input), normalising.integers("pad", pad), mode, False)


def pad_grad(grad: torch.Tensor, pad: Sequence[int], mode: str) -> torch.Tensor:
    """The gradient of `pad` for the modes "circular", "reflect" and "replicate"."""
    return PAD_GRAD(normalising.tensor("grad", grad), normalising.integers("pad", pad), mode, False)
