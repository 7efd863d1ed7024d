"""The gradient of `Tensor.unfold`."""

from collections.abc import Sequence
from typing import Any

import torch

from tiling import Platform
from triton_kernels import launch_cache, normalising
from triton_kernels.dispatching import call_with_options
from triton_kernels.operators.base import Routes, Shape, ToInputShape


class UnfoldGrad(ToInputShape):
    schema = "SymInt[] input_shape, int dim, SymInt size, SymInt step"

    def copied_axes(self, rank: int, input_shape: Shape, dim: int, *_: Any) -> list[int]:
        return [axis for axis in range(rank - 1) if axis != dim % (rank - 1)]

    def layout(self, grad: torch.Tensor, *_: Any) -> str:
        return "contiguous"

    def keywords(self, shape: Shape, layout: str, input_shape: Shape, dim: int, size: int, step: int) -> dict[str, Any]:
        return dict(input_shape=input_shape, dim=dim, size=size, step=step)

    def adjoint(self, x: torch.Tensor, shape: Shape, input_shape: Shape, *window: int) -> torch.Tensor:
        return x.unfold(*window)

    def batched(
        self, grads: torch.Tensor, shape: Shape, platform: str, input_shape: Shape, dim: int, size: int, step: int
    ) -> torch.Tensor:
        if not input_shape:
            return grads.sum(1)  # a scalar's one window holds it or nothing
        return self(grads, (grads.shape[0], *shape), dim % len(shape) + 1, size, step, platform=platform)


UNFOLD_GRAD = UnfoldGrad("unfold_grad")
OPERATORS = (UNFOLD_GRAD,)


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
    window = normalising.integer("dim", dim), normalising.integer("size", size), normalising.integer("step", step)
    values = normalising.integers("input_shape", input_shape), *window
    return call_with_options(UNFOLD_GRAD, normalising.tensor("grad", grad), values, platform, blocks, out)


def _aten_backward(grad: torch.Tensor, input_shape: list[int], dim: int, size: int, step: int) -> torch.Tensor:
    return launch_cache.run(UNFOLD_GRAD, grad, (tuple(input_shape), dim, size, step))


ROUTES: Routes = {"unfold": {"unfold_backward": _aten_backward}}
