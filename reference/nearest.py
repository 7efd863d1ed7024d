"""Nearest and nearest-exact upsampling."""

from collections.abc import Sequence

import numpy as np

from reference import arrays
from reference.arrays import Scales


def upsample_nearest(
    x: np.ndarray, output_size: Sequence[int] | int, *, scales: Scales = None, exact: bool = False
) -> np.ndarray:
    """Resizes the axes after the first two of an array of rank 3, 4 or 5."""
    x = arrays.operand(x)
    if x.ndim not in (3, 4, 5):
        raise ValueError(f"x must have rank 3, 4 or 5, got shape {x.shape}")
    size = arrays.integers("output_size", arrays.per_axis("output_size", output_size, x.ndim - 2))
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


def sources(inputs: tuple[int, ...], outputs: tuple[int, ...], scales: Scales, exact: bool) -> dict[int, np.ndarray]:
    """For each spatial axis, the input that each output copies."""
    axes = enumerate(zip(inputs, outputs, arrays.scales(inputs, outputs, scales), strict=True), 2)
    return {axis: source(np.arange(m), n, m, scale, exact, len(inputs)) for axis, (n, m, scale) in axes}


def source(output: np.ndarray, inputs: int, outputs: int, scale: float | None, exact: bool, axes: int) -> np.ndarray:
    """The input that each of `output` copies, along one of so many spatial `axes`."""
    if axes == 2 and inputs == outputs:
        return output
    with np.errstate(over="ignore", invalid="ignore"):
        step = np.float32(inputs) / np.float32(outputs) if scale is None else np.float32(1 / float(scale))
        position = (output.astype(np.float32) + np.float32(0.5 if exact else 0)) * step
    position = np.fmax(position, 0).clip(max=2**31)  # a step that overflows still starts at 0
    return np.minimum(position.astype(np.uint32), inputs - 1).astype(np.int32)
