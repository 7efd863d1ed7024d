"""Padding, for the commands."""

from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from reference import padding
from tilebridge.families.base import Box, SourcedFamily
from tilebridge.presenting.spelling import numbers
from tiling.families.padding import Pad


class PadFamily(SourcedFamily):
    problem_type, operators = Pad, ("circular_pad_grad", "reflection_pad3d_grad")
    options = {"pad": (str, "In F.pad order, last axis first: 1,1,2,2.")}
    problem: Pad

    @staticmethod
    def parse(op: str, given: dict[str, Any]) -> dict[str, Any]:
        return {"pad": numbers("--pad", given["pad"], int, "1,1,2,2")}

    @property
    def _mode(self) -> dict[str, str]:
        """For the operators that take any."""
        return {} if self.op in self.operators else {"mode": self.problem.mode}

    def keywords(self) -> dict[str, Any]:
        return dict(pad=list(self.problem.pad), **self._mode, layout=self.problem.layout)

    def call(self, backend: ModuleType, operand: Any, **options: Any) -> Any:
        home = backend if hasattr(backend, self.op) else backend.functional  # users reach pad_grad through autograd
        return getattr(home, self.op)(operand, self.problem.pad, **self._mode, **options)

    def pytorch_forward(self, torch: ModuleType, x: Any) -> Any:
        return torch.nn.functional.pad(x, self.problem.pad, mode=self.problem.mode)

    @cached_property
    def sources(self) -> dict[int, np.ndarray]:
        axes = enumerate(zip(self.problem.input_shape, self.problem.sides, strict=True))
        return {axis: padding.source(self.problem.mode, n, *sides) for axis, (n, sides) in axes if any(sides)}

    def outputs(self, axis: int, start: int, stop: int) -> slice | np.ndarray:
        source, problem = self.sources[axis], self.problem
        if stop - start == problem.input_shape[axis]:
            return slice(None)
        left, right = problem.sides[axis]
        body = np.arange(max(start + left, 0), min(stop + left, source.size))
        candidates = np.unique(np.r_[0 : max(left, 0), body, source.size - max(right, 0) : source.size])
        candidates = candidates[(candidates >= 0) & (candidates < source.size)]
        return candidates[(source[candidates] >= start) & (source[candidates] < stop)]

    def borders(self, box: Box) -> dict[int, np.ndarray]:
        """Where a pad adds its terms."""
        return {axis: count > 1 for axis, count in self.counts(box).items()}
