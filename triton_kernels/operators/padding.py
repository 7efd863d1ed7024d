"""Padding and its gradients."""

from collections.abc import Sequence
from typing import Any

import torch

from tiling import Platform
from tiling.families.padding import unpadded_shape
from triton_kernels import launch_cache, normalising
from triton_kernels.dispatching import call_with_options
from triton_kernels.operators.base import Bypass, Operator, Route, Routes, Shape, both_ways, expect, layout_of


def _grown(shape: Shape, pad: Sequence[int], sign: int) -> Shape:
    lengths = list(shape)
    for axis in range(min(len(pad) // 2, len(shape))):
        lengths[-1 - axis] += sign * (pad[2 * axis] + pad[2 * axis + 1])
    return tuple(lengths)


class Pad(Operator):
    """With `contiguous`, so is the result, even for a channels-last operand."""

    schema = "SymInt[] pad, str mode, bool contiguous"
    sums = False

    def result_shape(self, shape: Shape, pad: Shape, *_: Any) -> Shape:
        return _grown(shape, pad, 1)

    def copied_axes(self, rank: int, pad: Shape, *_: Any) -> range:
        return range(rank - len(pad) // 2)

    def layout(self, operand: torch.Tensor, pad: Shape, mode: str = "", contiguous: bool = False) -> str:
        return "contiguous" if contiguous else layout_of(operand, len(pad) // 2)

    def keywords(self, shape: Shape, layout: str, pad: Shape, mode: str, contiguous: bool) -> dict[str, Any]:
        return dict(input_shape=shape, pad=pad, mode=mode, layout=layout)

    def adjoint(self, grad: torch.Tensor, shape: Shape, *arguments: Any) -> torch.Tensor:
        return PAD_GRAD(grad, *arguments)


class PadGrad(Pad):
    sums = True

    def result_shape(self, shape: Shape, pad: Shape, *_: Any) -> Shape:
        return _grown(shape, pad, -1)

    def keywords(self, shape: Shape, layout: str, pad: Shape, mode: str, contiguous: bool) -> dict[str, Any]:
        return super().keywords(unpadded_shape(self.name, shape, pad), layout, pad, mode, contiguous)

    def adjoint(self, x: torch.Tensor, shape: Shape, *arguments: Any) -> torch.Tensor:
        return PAD(x, *arguments)


class OneModeGrad(PadGrad):
    schema = "SymInt[] pad"

    def __init__(self, name: str, mode: str) -> None:
        super().__init__(name)
        self.mode = mode

    def keywords(self, shape: Shape, layout: str, pad: Shape, *_: Any) -> dict[str, Any]:  # type: ignore[override]
        return dict(input_shape=unpadded_shape(self.name, shape, pad), pad=pad, layout=layout)

    def adjoint(self, x: torch.Tensor, shape: Shape, *arguments: Any) -> torch.Tensor:
        return PAD(x, *arguments, self.mode, False)


PAD, PAD_GRAD = Pad("pad"), PadGrad("pad_grad")
CIRCULAR_GRAD = OneModeGrad("circular_pad_grad", "circular")
REFLECTION_3D_GRAD = OneModeGrad("reflection_pad3d_grad", "reflect")
OPERATORS = PAD, PAD_GRAD, CIRCULAR_GRAD, REFLECTION_3D_GRAD


def circular_pad_grad(
    grad: torch.Tensor,
    pad: Sequence[int],
    *,
    platform: str | Platform | None = None,
    blocks: Sequence[int] | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """The gradient of `F.pad(x, pad, mode="circular")`, for 4 or 6 pad entries."""
    values = (normalising.integers("pad", pad),)
    return call_with_options(CIRCULAR_GRAD, normalising.tensor("grad", grad), values, platform, blocks, out)


def reflection_pad3d_grad(
    grad: torch.Tensor,
    pad: Sequence[int],
    *,
    platform: str | Platform | None = None,
    blocks: Sequence[int] | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """The gradient of `F.pad(x, pad, mode="reflect")`, for 6 pad entries."""
    values = (normalising.integers("pad", pad),)
    return call_with_options(REFLECTION_3D_GRAD, normalising.tensor("grad", grad), values, platform, blocks, out)


def _aten_circular(x: torch.Tensor, pad: list[int]) -> torch.Tensor:
    expect(0 not in _grown(x.shape, pad, 1))
    return PAD(x, tuple(pad), "circular", True)


def _aten_layout(x: torch.Tensor, axes: int) -> str:
    """PyTorch keeps channels-last only on the CPU, and there even for an unbatched volume."""
    return layout_of(x, x.dim() - 2) if x.is_cpu and axes > 1 else "contiguous"


def _aten_forward(mode: str, axes: int, x: torch.Tensor, pad: list[int]) -> torch.Tensor:
    expect(len(pad) == 2 * axes and 0 not in _grown(x.shape, pad, 1))
    if axes == 3:
        return PAD.run_as(_aten_layout(x, axes), x, tuple(pad), mode, not x.is_cpu)
    return launch_cache.run(PAD, x, (tuple(pad), mode, not x.is_cpu))


def _aten_backward(mode: str, axes: int, grad: torch.Tensor, x: torch.Tensor, pad: list[int]) -> torch.Tensor:
    expect(len(pad) == 2 * axes and grad.shape == _grown(x.shape, pad, 1))
    expect(grad.dtype == x.dtype and grad.device == x.device)
    layout = _aten_layout(x, axes)
    return PAD_GRAD.run_as(layout, grad, tuple(pad), mode, layout == "contiguous")


def _aten_pads(name: str, mode: str) -> dict[str, Route]:
    return both_ways(_aten_forward, _aten_backward, {f"{name}{axes}d": (mode, axes) for axes in (1, 2, 3)})


def _decomposed(x: torch.Tensor, pad: Sequence[int]) -> torch.Tensor:
    return PAD(x, normalising.integers("pad", pad), "replicate", True)


BYPASSES = {
    "replication_pad": Bypass("_replication_pad", lambda x, pad: f"replication_pad{len(pad) // 2}d", _decomposed)
}
ROUTES: Routes = {
    "circular_pad": {"_pad_circular": _aten_circular},
    "reflection_pad": _aten_pads("reflection_pad", "reflect"),
    "replication_pad": _aten_pads("replication_pad", "replicate"),
}
