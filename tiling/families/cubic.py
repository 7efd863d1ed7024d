"""The weights of cubic convolution, to be compiled in. Each operation is rounded as the kernel's own is."""

import numpy as np


def cubic_taps(positions: np.ndarray, inputs: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Of each output: its first tap, and the weights of all four. One beyond an end hands its weight on."""
    segment = np.floor(positions).clip(-1, inputs - 1)
    t = np.minimum(positions - segment, 1)
    a, b, c, d = _far(t + 1), _near(t), _near(1 - t), _far(2 - t)
    a, b = _handed_on(a, b, segment < 1)
    b, c = _handed_on(b, c, segment < 0)
    d, c = _handed_on(d, c, segment >= inputs - 2)
    c, b = _handed_on(c, b, segment >= inputs - 1)
    return segment.astype(int) - 1, [a, b, c, d]


def _near(d: np.ndarray) -> np.ndarray:
    return (1.25 * d - 2.25) * d * d + 1


def _far(d: np.ndarray) -> np.ndarray:
    return ((-0.75 * d + 3.75) * d - 6) * d + 3


def _handed_on(weight: np.ndarray, neighbour: np.ndarray, beyond: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.where(beyond, 0, weight), np.where(beyond, neighbour + weight, neighbour)
