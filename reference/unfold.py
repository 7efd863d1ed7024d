"""The gradient of `Tensor.unfold`."""

from collections.abc import Sequence

import numpy as np

from reference import arrays


def unfold_grad(grad: np.ndarray, input_shape: Sequence[int], dim: int, size: int, step: int) -> np.ndarray:
    """Adds element `j` of window `w` to element `w * step + j` of axis `dim`."""
    grad, input_shape = arrays.gradient(grad), arrays.integers("input_shape", input_shape)
    dim, size, step = arrays.integers("dim, size and step", (dim, size, step))
    shape = input_shape or (1,)
    if not -len(shape) <= dim < len(shape):
        raise ValueError(f"dim must name an axis of input_shape {input_shape}, got {dim}")
    dim %= len(shape)
    if step < 1 or not 0 <= size <= shape[dim]:
        raise ValueError(f"step must be at least 1 and size from 0 to {shape[dim]}, got step {step} and size {size}")
    windows = (shape[dim] - size) // step + 1
    expected = (*shape[:dim], windows, *shape[dim + 1 :], size) if input_shape else (size,)
    if grad.shape != expected:
        raise ValueError(f"grad must have shape {expected}, got {grad.shape}")

    result = np.zeros(shape)
    along = np.moveaxis(result, dim, -1)
    terms = np.moveaxis(grad, dim, -2) if input_shape else grad[None]
    with np.errstate(invalid="ignore", over="ignore"):
        if size <= windows:  # either loop gives the sum: take the shorter one
            for j in range(size):
                along[..., j : j + (windows - 1) * step + 1 : step] += terms[..., j].astype(np.float64)
        else:
            for w in range(windows):
                along[..., w * step : w * step + size] += terms[..., w, :].astype(np.float64)
    return result.reshape(input_shape)
