"""Copying along an axis by a map of sources, its adjoint, and the checks that all operators share."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

Scales = Sequence[float | None] | float | None

_GRADIENT_DTYPES = ("float32", "float16", "bfloat16", "float64")


def copy(x: np.ndarray, sources: dict[int, np.ndarray]) -> np.ndarray:
    """`y[o] = x[source[o]]` along each axis of `sources`."""
    for axis, source in sources.items():
        x = np.take(x, source, axis)
    return x


def adjoint(grad: np.ndarray, sources: dict[int, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """`result[source[o]] += grad[o]` along each axis of `sources`, in float64."""
    if grad.size == 0:
        return np.zeros(shape)
    for axis, source in sources.items():
        with np.errstate(invalid="ignore", over="ignore"):
            grad = _sum_along(grad, axis, source, shape[axis])
    return grad


def _sum_along(grad: np.ndarray, axis: int, source: np.ndarray, length: int) -> np.ndarray:
    outputs, counts = np.argsort(source, kind="stable"), np.bincount(source, minlength=length)
    starts = np.cumsum(counts) - counts  # input i is the source of outputs[starts[i] : starts[i] + counts[i]]

    def terms(places: np.ndarray) -> np.ndarray:
        """The gradient at `outputs[places]`, with `axis` first."""
        return np.moveaxis(np.take(grad, outputs[places], axis).astype(np.float64, copy=False), axis, 0)

    if counts.max() > length:  # either loop gives the sum: take the shorter one
        sums = np.stack([terms(start + np.arange(count)).sum(0) for start, count in zip(starts, counts, strict=True)])
    else:
        sums = terms(np.minimum(starts, source.size - 1))
        sums[counts == 0] = 0
        for k in range(1, counts.max()):
            inputs = slice(None) if k < counts.min() else np.flatnonzero(counts > k)
            sums[inputs] += terms(starts[inputs] + k)
    return np.moveaxis(sums, 0, axis)


def operand(x: Any) -> np.ndarray:
    x = np.asarray(x)
    if x.dtype.kind in "cOSUMm":
        raise TypeError(f"x must hold real numbers or booleans, got {x.dtype}")
    return x


def gradient(grad: Any, name: str = "grad") -> np.ndarray:
    grad = np.asarray(grad)
    if grad.dtype.name not in _GRADIENT_DTYPES:
        raise TypeError(f"{name} must be float32, float16, bfloat16 or float64, got {grad.dtype}")
    return grad


def integers(name: str, values: Any) -> tuple[int, ...]:
    if not np.iterable(values) or not all(isinstance(v, numbers.Integral) and type(v) is not bool for v in values):
        raise TypeError(f"{name} must be integers, got {values!r}")
    return tuple(int(value) for value in values)


def per_axis(name: str, values: Any, axes: int) -> list[Any]:
    values = list(values) if np.iterable(values) else [values] * axes
    if len(values) != axes:
        raise ValueError(f"{name} must have {axes} entries, got {values}")
    return values


def scales(inputs: tuple[int, ...], outputs: tuple[int, ...], given: Scales) -> list[float | None]:
    """One for each spatial axis of a resize."""
    if min(inputs + outputs) < 1:
        raise ValueError(f"input_shape and output_size need spatial lengths of 1 or more, got {inputs} and {outputs}")
    values = per_axis("scales", given, len(inputs))
    if not all(scale is None or 0 < scale < math.inf for scale in values):
        raise ValueError(f"scales must be positive and finite, got {given}")
    return values
