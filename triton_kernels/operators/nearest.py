"""Nearest upsampling and its gradients."""

from collections.abc import Sequence
from typing import Any

import torch

from tiling import Platform, checks
from tiling.checks import RefusedValueError
from triton_kernels import launch_cache, normalising
from triton_kernels.dispatching import call_with_options
from triton_kernels.launch_cache import Arguments
from triton_kernels.operators import resizing
from triton_kernels.operators.base import Routes, Shape, ToInputShape, both_ways, expect, layout_of
from triton_kernels.operators.resizing import Resizing, Scales, aten_scales


class Upsample(Resizing):
    schema = "SymInt[] output_size, float[] scales, bool exact"
    sums = False

    def keywords(self, shape: Shape, layout: str, output_size: Shape, scales: Shape, exact: bool) -> dict[str, Any]:
        return dict(resizing.size_keywords(shape, layout, output_size, scales), exact=exact)

    def adjoint(self, grad: torch.Tensor, shape: Shape, output_size: Shape, scales: Shape, exact: bool) -> torch.Tensor:
        return (UPSAMPLE_3D_GRAD if len(shape) == 5 else UPSAMPLE_2D_GRAD)(grad, shape, scales, exact, False)


class UpsampleGrad(ToInputShape):
    schema = "SymInt[] input_shape, float[] scales, bool exact, bool nc1hwc0"

    def layout(self, grad: torch.Tensor, input_shape: Shape, scales: Shape, exact: bool, nc1hwc0: bool) -> str:
        return "nc1hwc0" if nc1hwc0 else layout_of(grad, grad.dim() - 2)

    def keywords(
        self, shape: Shape, layout: str, input_shape: Shape, scales: Shape, exact: bool, nc1hwc0: bool
    ) -> dict[str, Any]:
        return dict(resizing.grad_keywords(shape, layout, input_shape, scales), exact=exact)

    def adjoint(
        self, x: torch.Tensor, shape: Shape, input_shape: Shape, scales: Shape, exact: bool, nc1hwc0: bool
    ) -> torch.Tensor:
        if not nc1hwc0:
            return UPSAMPLE(x, shape[2:], scales, exact)
        # NC1HWC0 is channels-last, with N * C1 images of C0 channels.
        images = x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]).permute(0, 3, 1, 2)
        return UPSAMPLE(images, shape[2:4], scales, exact).permute(0, 2, 3, 1).reshape(shape)


UPSAMPLE = Upsample("upsample_nearest")
UPSAMPLE_2D_GRAD = UpsampleGrad("upsample_nearest2d_grad")
UPSAMPLE_3D_GRAD = UpsampleGrad("upsample_nearest3d_grad")
OPERATORS = UPSAMPLE, UPSAMPLE_2D_GRAD, UPSAMPLE_3D_GRAD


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
    values = *resizing.size_and_scales(x, output_size, scales), checks.flag("exact", exact)
    return call_with_options(UPSAMPLE, x, values, platform, blocks, out)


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
    return call_with_options(UPSAMPLE_2D_GRAD, grad, values, platform, blocks, out)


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
    return call_with_options(UPSAMPLE_3D_GRAD, grad, values, platform, blocks, out)


def _upsample_grad_arguments(
    grad: torch.Tensor, input_shape: Sequence[int], ranks: tuple[int, ...], scales: Scales, exact: bool, blocked: bool
) -> Arguments:
    normalising.tensor("grad", grad)
    shape = normalising.integers("input_shape", input_shape)
    if len(shape) not in ranks:
        hint = "; rank 5 needs layout='nc1hwc0', or upsample_nearest3d_grad" if len(shape) == 5 else ""
        raise RefusedValueError(f"input_shape must have rank {checks.either(ranks)}, got {shape}{hint}")
    axes = 2 if blocked else len(shape) - 2
    return shape, normalising.scales("scales", scales, axes), checks.flag("exact", exact), blocked


def _aten_forward(axes: int, exact: bool, x: torch.Tensor, size: list[int], *scales: float | None) -> torch.Tensor:
    expect(len(size) == axes)  # and the problem holds the rank to that
    return launch_cache.run(UPSAMPLE, x, (tuple(size), aten_scales(scales, axes), exact))


def _aten_backward(
    axes: int, exact: bool, grad: torch.Tensor, size: list[int], input_shape: list[int], *scales: float | None
) -> torch.Tensor:
    expect(grad.dim() == axes + 2 and list(grad.shape[2:]) == size)
    arguments = tuple(input_shape), aten_scales(scales, axes), exact, False
    if axes == 3:
        return UPSAMPLE_3D_GRAD.run_as("contiguous", grad, *arguments)
    return launch_cache.run(UPSAMPLE_2D_GRAD, grad, arguments)


_NAMES = {False: "upsample_nearest", True: "_upsample_nearest_exact"}
_FIXED = {f"{_NAMES[exact]}{axes}d": (axes, exact) for exact in _NAMES for axes in (1, 2, 3)}
ROUTES: Routes = {"upsample": both_ways(_aten_forward, _aten_backward, _FIXED)}
