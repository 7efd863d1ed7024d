"""Linear and bicubic resizing, and their gradients."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from tiling import checks
from tiling.families.weighted import RANKS
from triton_kernels import launch_cache, normalising
from triton_kernels.dispatching import call_with_options
from triton_kernels.operators import resizing
from triton_kernels.operators.base import Bypass, Route, Routes, Shape, ToInputShape, both_ways, expect, layout_of
from triton_kernels.operators.resizing import Resizing, Scales, aten_scales

_FEW_CHANNELS = 16  # below which PyTorch's linear decomposition gives a contiguous result on CUDA


class Resize(Resizing):
    schema = "SymInt[] output_size, float[] scales, str mode, bool align_corners"

    def keywords(self, shape: Shape, layout: str, size: Shape, scales: Shape, mode: str, align: bool) -> dict[str, Any]:
        return dict(resizing.size_keywords(shape, layout, size, scales), mode=mode, align_corners=align)

    def adjoint(self, grad: torch.Tensor, shape: Shape, output_size: Shape, *rest: Any) -> torch.Tensor:
        return RESIZE_GRAD(grad, shape, *rest)


class ResizeGrad(ToInputShape):
    schema = "SymInt[] input_shape, float[] scales, str mode, bool align_corners"

    def layout(self, grad: torch.Tensor, *_: Any) -> str:
        return layout_of(grad, grad.dim() - 2)

    def keywords(
        self, shape: Shape, layout: str, input_shape: Shape, scales: Shape, mode: str, align: bool
    ) -> dict[str, Any]:
        return dict(resizing.grad_keywords(shape, layout, input_shape, scales), mode=mode, align_corners=align)

    def adjoint(self, x: torch.Tensor, shape: Shape, input_shape: Shape, *rest: Any) -> torch.Tensor:
        return RESIZE(x, shape[2:], *rest)


RESIZE, RESIZE_GRAD = OPERATORS = Resize("resize"), ResizeGrad("resize_grad")


def resize(
    x: torch.Tensor,
    output_size: Sequence[int] | int,
    *,
    mode: str,
    align_corners: bool = False,
    scales: Scales = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """Resizes the axes after batch and channels, by the mode "linear", "bilinear", "trilinear" or "bicubic".

    `scales` are PyTorch's scale factors, output over input. With None or `align_corners`, the sizes give them.
    """
    how = checks.choice("mode", mode, RANKS), checks.flag("align_corners", align_corners)
    return call_with_options(RESIZE, x, (*resizing.size_and_scales(x, output_size, scales), *how), None, None, out)


def resize_grad(
    grad: torch.Tensor,
    input_shape: Sequence[int],
    *,
    mode: str,
    align_corners: bool = False,
    scales: Scales = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """The gradient of `resize`."""
    how = checks.choice("mode", mode, RANKS), checks.flag("align_corners", align_corners)
    values = normalising.integers("input_shape", input_shape), normalising.scales("scales", scales, RANKS[mode] - 2)
    return call_with_options(RESIZE_GRAD, normalising.tensor("grad", grad), (*values, *how), None, None, out)


def _aten_forward(mode: str, x: torch.Tensor, size: list[int], align: bool, *scales: float | None) -> torch.Tensor:
    return launch_cache.run(RESIZE, x, (tuple(size), aten_scales(scales, len(size)), mode, align))


def _aten_backward(
    mode: str, grad: torch.Tensor, size: list[int], input_shape: list[int], align: bool, *scales: float | None
) -> torch.Tensor:
    expect(list(grad.shape[2:]) == size)
    arguments = tuple(input_shape), aten_scales(scales, len(size)), mode, align
    if mode != "bicubic":
        return launch_cache.run(RESIZE_GRAD, grad, arguments)
    return RESIZE_GRAD.run_as("contiguous", grad, *arguments)


def _aten_resizes(*modes: str) -> dict[str, Route]:
    return both_ways(_aten_forward, _aten_backward, {f"upsample_{mode}{RANKS[mode] - 2}d": (mode,) for mode in modes})


def _decomposed(mode: str, x: torch.Tensor, size: Any, align: bool, scale_factors: Any) -> torch.Tensor:
    scales = normalising.scales("scale_factor", scale_factors, x.dim() - 2)
    size = normalising.scaled_size(x.shape, scales) if size is None else normalising.integers("size", size)
    return RESIZE(x, size, scales, mode, checks.flag("align_corners", align))


def _decomposed_linear(x: torch.Tensor, *arguments: Any) -> torch.Tensor:
    result = _decomposed("bilinear" if x.dim() == 4 else "trilinear", x, *arguments)
    return result.contiguous() if x.is_cuda and x.shape[1] < _FEW_CHANNELS else result


def _operator_for(x: torch.Tensor, *_: Any) -> str:
    return "upsample_bilinear2d" if x.dim() == 4 else "upsample_trilinear3d"


ROUTES: Routes = {
    "upsample_linear": _aten_resizes("linear", "bilinear", "trilinear"),
    "upsample_bicubic": _aten_resizes("bicubic"),
}
BYPASSES = {
    "upsample_linear": Bypass("_upsample_linear_vec", _operator_for, _decomposed_linear),
    "upsample_bicubic": Bypass(
        "upsample_bicubic2d_vec", lambda *_: "upsample_bicubic2d", partial(_decomposed, "bicubic")
    ),
}
