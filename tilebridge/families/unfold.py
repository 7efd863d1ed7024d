"""The gradient of unfold, for the commands."""

import math
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

import reference
from tilebridge.families.base import Box, Elementwise, Family, Slab, along, pieces
from tiling.families.unfold import Unfold


class UnfoldFamily(Family):
    problem_type, operators, item, optional = Unfold, ("unfold_grad",), "batch item", ()
    aliases = {"unfold_backward": "unfold_grad"}
    options = {
        "dim": (int, "The axis that is unfolded."),
        "size": (int, "The length of a window."),
        "step": (int, "The distance between windows."),
    }
    problem: Unfold

    def keywords(self) -> dict[str, Any]:
        return dict(dim=self.problem.dim, size=self.problem.size, step=self.problem.step)

    def call(self, backend: ModuleType, operand: Any, **options: Any) -> Any:
        return backend.unfold_grad(operand, self.problem.input_shape, *self.keywords().values(), **options)

    def pytorch_source(self) -> str:
        return f"x.unfold{tuple(self.keywords().values())}"

    def slabs(self, operand: np.ndarray, box: Box, room: int) -> list[Callable[[], Slab]]:
        dim, size, step = self.keywords().values()
        if not box:
            return [partial(_Windows, operand[None], (slice(0, 1),), 0, 1, range(1), range(size))] if size else []
        start, stop = box[dim].start, box[dim].stop
        windows = range(max((start - size + step) // step, 0), min((stop - 1) // step + 1, self.problem.windows))
        others = math.prod(span.stop - span.start for span in box) // (stop - start)
        each = max(min(room // (others * min(size, stop - start) or 1), (stop - start + size) // step + 1), 1)
        each = min(each, (stop - start) // step + 1) if size > stop - start else each  # or most would lie outside
        return [
            partial(_Windows, operand, box, dim, step, part, places)
            for part in pieces(windows, each)
            if (places := range(max(start - part[-1] * step, 0), min(stop - part[0] * step, size)))
        ]

    def counts(self, box: Box, room: int) -> dict[int, np.ndarray]:
        if not box:
            return {}
        problem = self.problem
        index, step = np.r_[box[problem.dim]], min(problem.step, problem.length + 1)
        first = np.maximum((index - problem.size) // step + 1, 0)
        return {problem.dim: np.maximum(np.minimum(index // step + 1, problem.windows) - first, 0)}

    def borders(self, box: Box, room: int) -> dict[int, np.ndarray]:
        """The first and the last window."""
        dim, size, step = self.keywords().values()
        last = (self.problem.windows - 1) * step
        return {dim: (np.r_[box[dim]] < size) | (np.r_[box[dim]] >= last)} if box else {}


class _Windows(Slab):
    """Some places of some windows. A few of them may lie outside the box."""

    def __init__(self, operand: np.ndarray, box: Box, dim: int, step: int, windows: range, places: range) -> None:
        read = *box[:dim], slice(windows.start, windows.stop), *box[dim + 1 :], slice(places.start, places.stop)
        self.values, self.shape = operand[read].astype(np.float64), [span.stop - span.start for span in box]
        self.dim, self.step = dim, step if len(windows) > 1 else 1
        self.offset = windows.start * step + places.start - box[dim].start  # of the first term in the box

    def total(self, of: Elementwise = np.asarray) -> np.ndarray:
        dim, size, offset, result = self.dim, self.values.shape[-1], self.offset, np.zeros(self.shape)
        covered = [*self.shape[:dim], (self.values.shape[dim] - 1) * self.step + size, *self.shape[dim + 1 :]]
        sums = np.moveaxis(reference.unfold_grad(of(self.values), covered, dim, size, self.step), dim, 0)
        sums = sums[max(-offset, 0) : self.shape[dim] - offset]
        np.moveaxis(result, dim, 0)[max(offset, 0) :][: len(sums)] = sums
        return result

    def addends(self) -> tuple[np.ndarray, np.ndarray]:
        *index, place = (along(axis, np.arange(n), self.values.ndim) for axis, n in enumerate(self.values.shape))
        at = index[self.dim] = index[self.dim] * self.step + place + self.offset
        inside = np.broadcast_to((at >= 0) & (at < self.shape[self.dim]), self.values.shape)
        return np.ravel_multi_index(index, self.shape, "clip")[inside], self.values[inside]
