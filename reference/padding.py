"""Circular, reflection and replication padding. `pad` is in the order of `torch.nn.functional.pad`: last axis first."""

from collections.abc import Sequence

import numpy as np

from reference import arrays


def pad(x: np.ndarray, pad: Sequence[int], mode: str) -> np.ndarray:
    """Pads the last one, two or three axes; `mode` is "circular", "reflect" or "replicate"."""
    x = arrays.operand(x)
    sides = _sides(pad, x.shape, (2, 4, 6))
    return arrays.copy(x, {axis: source(mode, x.shape[axis], *sides[axis]) for axis in sides})


def pad_grad(grad: np.ndarray, pad: Sequence[int], mode: str) -> np.ndarray:
    """The adjoint of `pad`."""
    return _grad(grad, pad, mode, (2, 4, 6))


def circular_pad_grad(grad: np.ndarray, pad: Sequence[int]) -> np.ndarray:
    """The adjoint of 2-D or 3-D circular padding."""
    return _grad(grad, pad, "circular", (4, 6))


def reflection_pad3d_grad(grad: np.ndarray, pad: Sequence[int]) -> np.ndarray:
    """The adjoint of 3-D reflection padding."""
    return _grad(grad, pad, "reflect", (6,))


def _grad(grad: np.ndarray, pad: Sequence[int], mode: str, entries: tuple[int, ...]) -> np.ndarray:
    grad = arrays.gradient(grad)
    sides = _sides(pad, grad.shape, entries)
    shape = tuple(length - sum(sides.get(axis, ())) for axis, length in enumerate(grad.shape))
    return arrays.adjoint(grad, {axis: source(mode, shape[axis], *sides[axis]) for axis in sides}, shape)


def _sides(pad: Sequence[int], shape: tuple[int, ...], entries: tuple[int, ...]) -> dict[int, tuple[int, int]]:
    pad = arrays.integers("pad", pad)
    if len(pad) not in entries:
        raise ValueError(f"pad must have a number of entries in {entries}, got {pad}")
    axes = len(pad) // 2
    if len(shape) - axes not in (1, 2):
        raise ValueError(f"pad {pad} needs an array of rank {axes + 1} or {axes + 2}, got shape {shape}")
    return {len(shape) - 1 - at: (pad[2 * at], pad[2 * at + 1]) for at in range(axes)}


def source(mode: str, n: int, left: int, right: int, output: np.ndarray | None = None) -> np.ndarray:
    """The input that each of `output`, or every output, copies along an axis of length `n`."""
    output = np.arange(n + left + right) if output is None else output
    if mode == "circular":
        kept = n + min(left, 0) + min(right, 0)
        if kept >= max(left, right, 0):
            return max(-left, 0) + (output - max(left, 0)) % kept
    elif mode == "reflect":
        if left < n and right < n and n + left + right >= 0:
            distance = np.abs(output - left)
            return np.where(distance < n, distance, 2 * (n - 1) - distance)
    elif mode == "replicate":
        if n >= 1 and n + left + right >= 1:
            return np.clip(output - left, 0, n - 1)
    else:
        raise ValueError(f"mode must be 'circular', 'reflect' or 'replicate', got {mode!r}")
    raise ValueError(f"pad ({left}, {right}) is too large for {mode} padding of an axis of length {n}")
