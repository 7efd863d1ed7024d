"""The operators under their own names.

Each takes three more keywords. `platform`, an Ascend part's name or a `tiling.Platform`, splits the launch as that
part splits its cores: program id 1 is the block. `out` receives the result, and may have any strides that do not
overlap. `blocks`, with both of those, runs only the chosen blocks and leaves the rest of `out` untouched.
"""

from collections.abc import Sequence

import torch

from tiling import Platform, checks
from tiling.checks import RefusedValueError
from triton_kernels import arguments, signatures
from triton_kernels.entry import call

Scales = Sequence[float | None] | float | None


def upsample_nearest(
    x: torch.Tensor,
    output_size: Sequence[int] | int,
    *,
    scales: Scales = None,
    exact: bool = False,
    platform: str | Platform | None = None,
    blocks: Sequence[int] | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """Resizes the one to three axes after batch and channels, by nearest or, with `exact`, nearest-exact.

    `scales` are PyTorch's scale factors, output over input. Where one is None, the sizes give it.
    """
    axes = arguments.tensor("x", x).dim() - 2
    if not 1 <= axes <= 3:
        raise RefusedValueError(f"x must have rank 3, 4 or 5, got shape {tuple(x.shape)}")
    size = arguments.integers("output_size", checks.per_axis("output_size", output_size, axes))
    values = size, arguments.scales("scales", scales, axes), checks.flag("exact", exact)
    return call(signatures.UPSAMPLE, x, values, platform, blocks, out)


def upsample_nearest2d_grad(
    grad: torch.Tensor,
    input_shape: Sequence[int],
    *,
    scales: Scales = None,
    exact: bool = False,
    layout: str | None = None,
    platform: str | Platform | None = None,
    blocks: Sequence[int] | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """The gradient of `upsample_nearest` for ranks 3 and 4, or for (N, C1, H, W, C0) with `layout="nc1hwc0"`."""
    blocked = layout is not None and bool(checks.choice("layout", layout, ("nc1hwc0",)))
    values = _upsample_grad_arguments(grad, input_shape, (5,) if blocked else (3, 4), scales, exact, blocked)
    return call(signatures.UPSAMPLE_2D_GRAD, grad, values, platform, blocks, out)


def upsample_nearest3d_grad(
    grad: torch.Tensor,
    input_shape: Sequence[int],
    *,
    scales: Scales = None,
    exact: bool = False,
    platform: str | Platform | None = None,
    blocks: Sequence[int] | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """The gradient of `upsample_nearest` for rank 5. It has no Ascend plan, so every platform refuses it."""
    values = _upsample_grad_arguments(grad, input_shape, (5,), scales, exact, False)
    return call(signatures.UPSAMPLE_3D_GRAD, grad, values, platform, blocks, out)


def unfold_grad(
    grad: torch.Tensor,
    input_shape: Sequence[int],
    dim: int,
    size: int,
    step: int,
    *,
    platform: str | Platform | None = None,
    blocks: Sequence[int] | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """The gradient of `x.unfold(dim, size, step)` for an `x` of `input_shape`."""
    window = arguments.integer("dim", dim), arguments.integer("size", size), arguments.integer("step", step)
    values = arguments.integers("input_shape", input_shape), *window
    return call(signatures.UNFOLD_GRAD, arguments.tensor("grad", grad), values, platform, blocks, out)


def circular_pad_grad(
    grad: torch.Tensor,
    pad: Sequence[int],
    *,
    platform: str | Platform | None = None,
    blocks: Sequence[int] | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """The gradient of `F.pad(x, pad, mode="circular")`, for 4 or 6 pad entries."""
    values = (arguments.integers("pad", pad),)
    return call(signatures.CIRCULAR_GRAD, arguments.tensor("grad", grad), values, platform, blocks, out)


def reflection_pad3d_grad(
    grad: torch.Tensor,
    pad: Sequence[int],
    *,
    platform: str | Platform | None = None,
    blocks: Sequence[int] | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """The gradient of `F.pad(x, pad, mode="reflect")`, for 6 pad entries."""
    values = (arguments.integers("pad", pad),)
    return call(signatures.REFLECTION_3D_GRAD, arguments.tensor("grad", grad), values, platform, blocks, out)


def _upsample_grad_arguments(
    grad: torch.Tensor, input_shape: Sequence[int], ranks: tuple[int, ...], scales: Scales, exact: bool, blocked: bool
) -> signatures.Arguments:
    arguments.tensor("grad", grad)
    shape = arguments.integers("input_shape", input_shape)
    if len(shape) not in ranks:
        hint = "; rank 5 needs layout='nc1hwc0', or upsample_nearest3d_grad" if len(shape) == 5 else ""
        raise RefusedValueError(f"input_shape must have rank {' or '.join(map(str, ranks))}, got {shape}{hint}")
    axes = 2 if blocked else len(shape) - 2
    return shape, arguments.scales("scales", scales, axes), checks.flag("exact", exact), blocked
