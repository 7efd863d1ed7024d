"""The gradient of unfold, for the commands."""

from types import ModuleType
from typing import Any

import numpy as np

import reference
from tilebridge.families.base import Box, Family, Sum
from tiling.families.unfold import Unfold


class UnfoldFamily(Family):
    problem_type, operators, item, optional = Unfold, ("unfold_grad",), "batch item", ()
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

    def pytorch_forward(self, torch: ModuleType, x: Any) -> Any:
        return x.unfold(*self.keywords().values())

    def terms(self, operand: np.ndarray, box: Box) -> tuple[np.ndarray, Sum]:
        dim, size, step = self.keywords().values()
        if not box:
            return operand, lambda values: self.call(reference, values)
        start, stop = box[dim].start, box[dim].stop
        last = min((stop - 1) // step, self.problem.windows - 1)
        first = min(max((start - size + step) // step, 0), last)
        part = operand[*box[:dim], first : last + 1, *box[dim + 1 :]]
        shape = [span.stop - span.start for span in box]
        covered = [*shape[:dim], (last - first) * step + size, *shape[dim + 1 :]]

        def total(values: np.ndarray) -> np.ndarray:
            result, before, offset = np.zeros(shape), (slice(None),) * dim, first * step - start
            sums = reference.unfold_grad(values, covered, dim, size, step)[
                *before, max(-offset, 0) : shape[dim] - offset
            ]
            result[*before, max(offset, 0) : max(offset, 0) + sums.shape[dim]] = sums
            return result

        return part, total

    def counts(self, box: Box) -> dict[int, np.ndarray]:
        if not box:
            return {}
        problem = self.problem
        index, step = np.r_[box[problem.dim]], min(problem.step, problem.length + 1)
        first = np.maximum((index - problem.size) // step + 1, 0)
        return {problem.dim: np.maximum(np.minimum(index // step + 1, problem.windows) - first, 0)}

    def borders(self, box: Box) -> dict[int, np.ndarray]:
        """The first and the last window."""
        dim, size, step = self.keywords().values()
        last = (self.problem.windows - 1) * step
        return {dim: (np.r_[box[dim]] < size) | (np.r_[box[dim]] >= last)} if box else {}
