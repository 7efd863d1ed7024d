"""Linear and bicubic resizing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from reference import arrays
from reference.arrays import Scales

RANKS = {"linear": 3, "bilinear": 4, "trilinear": 5, "bicubic": 4}
_A = -0.75


class Taps(NamedTuple):
    """Along one axis. Both have a row for each tap, and a column for each output. A weight of zero is no term."""

    inputs: np.ndarray
    weights: np.ndarray


def resize(
    x: np.ndarray, output_size: Sequence[int] | int, *, mode: str, align_corners: bool = False, scales: Scales = None
) -> np.ndarray:
    """Resizes the axes after the first two. The result is unrounded, in float64."""
    x = arrays.gradient(x, "x")
    _check_rank("x", x.shape, mode)
    size = arrays.integers("output_size", arrays.per_axis("output_size", output_size, x.ndim - 2))
    return weigh(x, all_taps(x.shape[2:], size, scales, mode, align_corners, x.dtype))


def resize_grad(
    grad: np.ndarray, input_shape: Sequence[int], *, mode: str, align_corners: bool = False, scales: Scales = None
) -> np.ndarray:
    """The adjoint of `resize`."""
    grad, shape = arrays.gradient(grad), arrays.integers("input_shape", input_shape)
    _check_rank("input_shape", shape, mode)
    if grad.ndim != len(shape) or grad.shape[:2] != shape[:2]:
        raise ValueError(f"grad must differ from input_shape {shape} only in its spatial axes, got {grad.shape}")
    return spread(grad, all_taps(shape[2:], grad.shape[2:], scales, mode, align_corners, grad.dtype), shape)


def _check_rank(name: str, shape: tuple[int, ...], mode: str) -> None:
    if mode not in RANKS:
        raise ValueError(f"mode must be one of {', '.join(RANKS)}; got {mode!r}")
    if len(shape) != RANKS[mode]:
        raise ValueError(f"{name} must have rank {RANKS[mode]} for mode {mode!r}, got {shape}")


def all_taps(
    inputs: tuple[int, ...], outputs: tuple[int, ...], scales: Scales, mode: str, aligned: bool, dtype: npt.DTypeLike
) -> dict[int, Taps]:
    axes = enumerate(zip(inputs, outputs, arrays.scales(inputs, outputs, scales), strict=True), 2)
    found = {axis: taps(np.arange(m), n, m, scale, mode, aligned, dtype) for axis, (n, m, scale) in axes}
    return {} if inputs == outputs else found


@np.errstate(over="ignore")
def taps(
    output: np.ndarray, inputs: int, outputs: int, scale: float | None, mode: str, aligned: bool, dtype: npt.DTypeLike
) -> Taps:
    """Those of each of `output`. A tap beyond an end of the axis adds its weight to the tap at that end."""
    real: Any = np.float64 if np.dtype(dtype) == np.float64 else np.float32
    if aligned:
        position = (real(inputs - 1) / real(outputs - 1) if outputs > 1 else real(0)) * output.astype(real)
    else:
        step = real(inputs) / real(outputs) if scale is None else real(1 / np.float64(scale))
        position = step * (output.astype(real) + real(0.5)) - real(0.5)
    position = position if mode == "bicubic" else np.maximum(position, 0)
    index = np.minimum(np.floor(position.clip(max=2**31)).astype(np.int64), inputs - 1)
    t = np.clip(position - index.astype(real), 0, 1)

    weights = np.stack([_far(t + 1), _near(t), _near(1 - t), _far(2 - t)] if mode == "bicubic" else [1 - t, t])
    places = index + np.arange(len(weights))[:, None] - (len(weights) // 2 - 1)
    for beyond, order in ((places < 0, 1), (places >= inputs, -1)):
        inwards, outside = weights[::order], beyond[::order]
        for tap in range(len(weights) - 1):
            inwards[tap + 1, outside[tap]] += inwards[tap, outside[tap]]
            inwards[tap, outside[tap]] = 0
    return Taps(places.clip(0, inputs - 1), weights.astype(np.float64))


def _near(d: np.ndarray) -> np.ndarray:
    return ((_A + 2) * d - (_A + 3)) * d * d + 1


def _far(d: np.ndarray) -> np.ndarray:
    return ((_A * d - 5 * _A) * d + 8 * _A) * d - 4 * _A


def _times(values: np.ndarray, weights: np.ndarray, axis: int) -> np.ndarray:
    weights = weights.reshape(-1, *[1] * (values.ndim - 1 - axis))
    return np.where(weights != 0, values * weights, 0)


@np.errstate(invalid="ignore", over="ignore")
def weigh(x: np.ndarray, by_axis: dict[int, Taps]) -> np.ndarray:
    """`y[o] += weight * x[input]` for each tap of `o`, along each axis."""
    x = x.astype(np.float64)
    for axis in sorted(by_axis, key=lambda axis: by_axis[axis].inputs.shape[1] / x.shape[axis]):  # the least first
        terms = (_times(x.take(inputs, axis), weights, axis) for inputs, weights in zip(*by_axis[axis], strict=True))
        x = sum(terms, next(terms))
    return x


@np.errstate(invalid="ignore", over="ignore")
def spread(grad: np.ndarray, by_axis: dict[int, Taps], shape: tuple[int, ...]) -> np.ndarray:
    """`result[input] += weight * grad[o]` for each tap of `o`, along each axis."""
    grad = grad.astype(np.float64)
    for axis in sorted(by_axis, key=lambda axis: shape[axis] / grad.shape[axis]):
        after = (*grad.shape[:axis], shape[axis], *grad.shape[axis + 1 :])
        pairs = zip(*by_axis[axis], strict=True)
        terms = (arrays.adjoint(_times(grad, weights, axis), {axis: inputs}, after) for inputs, weights in pairs)
        grad = sum(terms, next(terms))
    return grad
