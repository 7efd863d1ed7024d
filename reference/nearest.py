"""Nearest and nearest-exact upsampling."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from reference import arrays

Scales = Sequence[float | None] | float | None


def upsample_nearest(
    x: np.ndarray, output_size: Sequence[int] | int, *, scales: Scales = None, exact: bool = False
) -> np.ndarray:
    """Resizes the axes after the first two of an array of rank 3, 4 or 5."""
    x = arrays.operand(x)
    if x.ndim not in (3, 4, 5):
        raise ValueError(f"x must have rank 3, 4 or 5, got shape {x.shape}")
    size = arrays.integers("output_size", _per_axis("output_size", output_size, x.ndim - 2))
    return arrays.copy(x, sources(x.shape[2:], size, scales, exact))


def upsample_nearest2d_grad(
    grad: np.ndarray,
    input_shape: Sequence[int],
    *,
    scales: Scales = None,
    exact: bool = False,
    layout: str | None = None,
) -> np.ndarray:
    """The adjoint of `upsample_nearest` for ranks 3 and 4, or for (N, C1, H, W, C0) with `layout="nc1hwc0"`."""
    if layout not in (None, "nc1hwc0"):
        raise ValueError(f"layout must be None or 'nc1hwc0', got {layout!r}")
    return _grad(grad, input_shape, (5,) if layout else (3, 4), slice(2, 4), scales, exact)


def upsample_nearest3d_grad(
    grad: np.ndarray, input_shape: Sequence[int], *, scales: Scales = None, exact: bool = False
) -> np.ndarray:
    """The adjoint of `upsample_nearest` for rank 5."""
    return _grad(grad, input_shape, (5,), slice(2, 5), scales, exact)


def _grad(
    grad: np.ndarray, input_shape: Sequence[int], ranks: tuple[int, ...], spatial: slice, scales: Scales, exact: bool
) -> np.ndarray:
    grad, shape = arrays.gradient(grad), arrays.integers("input_shape", input_shape)
    if len(shape) not in ranks:
        raise ValueError(f"input_shape must have a rank in {ranks}, got {shape}")
    if grad.ndim != len(shape) or grad.shape != shape[:2] + grad.shape[spatial] + shape[spatial.stop :]:
        raise ValueError(f"grad must differ from input_shape {shape} only in its spatial axes, got {grad.shape}")
    return arrays.adjoint(grad, sources(shape[spatial], grad.shape[spatial], scales, exact), shape)


def _per_axis(name: str, values: Any, axes: int) -> list[Any]:
    values = list(values) if np.iterable(values) else [values] * axes
    if len(values) != axes:
        raise ValueError(f"{name} must have {axes} entries, got {values}")
    return values


def sources(inputs: tuple[int, ...], outputs: tuple[int, ...], scales: Scales, exact: bool) -> dict[int, np.ndarray]:
    """For each spatial axis, the input that each output copies."""
    if min(inputs + outputs) < 1:
        raise ValueError(f"input_shape and output_size need spatial lengths of 1 or more, got {inputs} and {outputs}")
    maps = {}
    for axis, (n, m, scale) in enumerate(zip(inputs, outputs, _per_axis("scales", scales, len(inputs)), strict=True)):
        if scale is not None and not 0 < scale < math.inf:
            raise ValueError(f"scales must be positive and finite, got {scale}")
        maps[2 + axis] = np.arange(n) if len(inputs) == 2 and n == m else _source(n, m, scale, exact)
    return maps


def _source(inputs: int, outputs: int, scale: float | None, exact: bool) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        step = np.float32(inputs) / np.float32(outputs) if scale is None else np.float32(1 / float(scale))
        position = (np.arange(outputs, dtype=np.int32).astype(np.float32) + np.float32(0.5 if exact else 0)) * step
    position = np.nan_to_num(position, copy=False).clip(max=2**31)  # a step that overflows still starts at 0
    return np.minimum(position.astype(np.uint32), inputs - 1).astype(np.int32)
