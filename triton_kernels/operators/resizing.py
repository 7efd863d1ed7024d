"""What the operators of all families that resize have in common."""

from collections.abc import Sequence
from typing import Any

import torch

from tiling import checks
from tiling.checks import RefusedValueError
from triton_kernels import normalising
from triton_kernels.normalising import NO_SCALE
from triton_kernels.operators.base import Operator, Shape, layout_of

Scales = Sequence[float | None] | float | None


class Resizing(Operator):
    """Its schema starts with `output_size`."""

    def result_shape(self, shape: Shape, output_size: Shape, *_: Any) -> Shape:
        return (*shape[:2], *output_size)

    def layout(self, x: torch.Tensor, *_: Any) -> str:
        return layout_of(x, x.dim() - 2)


def size_keywords(input_shape: Shape, layout: str, output_size: Shape, scales: Shape) -> dict[str, Any]:
    given = [None if scale == NO_SCALE else scale for scale in scales]
    return dict(input_shape=input_shape, output_size=output_size, scales=given, layout=layout)


def grad_keywords(shape: Shape, layout: str, input_shape: Shape, scales: Shape) -> dict[str, Any]:
    input_shape, output_size = tuple(input_shape), shape[2 : 4 if layout == "nc1hwc0" else None]
    if len(shape) != len(input_shape):
        raise RefusedValueError(f"grad must have the rank of input_shape {input_shape}, got shape {shape}")
    if 0 in output_size:
        raise RefusedValueError(f"grad must have spatial lengths of at least 1, got shape {shape}")
    return size_keywords(input_shape, layout, output_size, scales)


def size_and_scales(x: torch.Tensor, output_size: Sequence[int] | int, scales: Scales) -> tuple[Shape, Shape]:
    """As users give them to a forward."""
    axes = normalising.tensor("x", x).dim() - 2
    if not 1 <= axes <= 3:
        raise RefusedValueError(f"x must have rank 3, 4 or 5, got shape {tuple(x.shape)}")
    size = normalising.integers("output_size", checks.per_axis("output_size", output_size, axes))
    return size, normalising.scales("scales", scales, axes)


def aten_scales(given: tuple[float | None, ...], axes: int) -> tuple[float, ...]:
    """The dispatcher drops trailing Nones."""
    if len(given) == axes and None not in given:
        return given  # type: ignore[return-value]
    return tuple([scale or NO_SCALE for scale in (*given, None, None, None)[:axes]]) if given else (NO_SCALE,) * axes
