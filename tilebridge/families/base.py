"""What a family defines, and the reference's terms for any family that copies by a source on each axis."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from reference import arrays

Box = tuple[slice, ...]
Sum = Callable[[np.ndarray], np.ndarray]


class Family(ABC):
    """An instance holds one call of an operator."""

    problem_type: ClassVar[type]
    operators: ClassVar[tuple[str, ...]]  # those that the commands take
    options: ClassVar[dict[str, tuple[type, str]]]  # its own, each with its type and help
    optional: ClassVar[tuple[str, ...]] = ("layout",)
    item: ClassVar[str] = "plane or volume"  # what Ascend gives its blocks whole

    def __init__(self, op: str, problem: Any) -> None:
        self.op, self.problem = op, problem

    @staticmethod
    def parse(op: str, given: dict[str, Any]) -> dict[str, Any]:
        """The keywords that differ from the `given` options, as typed."""
        return {}

    @abstractmethod
    def keywords(self) -> dict[str, Any]:
        """The problem's own, ready for JSON."""

    @abstractmethod
    def call(self, backend: ModuleType, operand: Any, **options: Any) -> Any:
        """Calls the operator of `backend`, which is `reference` or `triton_kernels`."""

    @abstractmethod
    def pytorch_forward(self, torch: ModuleType, x: Any) -> Any: ...

    @abstractmethod
    def terms(self, operand: np.ndarray, box: Box) -> tuple[np.ndarray, Sum]:
        """The part of the operand that `box` of the result reads, and the reference's map from such a part to it."""

    @abstractmethod
    def counts(self, box: Box) -> dict[int, np.ndarray]:
        """For each axis that has sums, the terms of each index of `box`."""

    @abstractmethod
    def borders(self, box: Box) -> dict[int, np.ndarray]:
        """For each axis that has a border, which indices of `box` lie in it."""


class SourcedFamily(Family):
    @property
    @abstractmethod
    def sources(self) -> dict[int, np.ndarray]:
        """For each axis that is not simply copied, the input that each output copies."""

    @abstractmethod
    def outputs(self, axis: int, start: int, stop: int) -> slice | np.ndarray:
        """Those whose source lies from `start` to `stop`."""

    @cached_property
    def _counts(self) -> dict[int, np.ndarray]:
        sources, shape = self.sources.items() if self.problem.backward else (), self.problem.input_shape
        return {axis: np.bincount(source, minlength=shape[axis]).astype(np.int32) for axis, source in sources}

    def counts(self, box: Box) -> dict[int, np.ndarray]:
        return {axis: count[box[axis]] for axis, count in self._counts.items()}

    def terms(self, operand: np.ndarray, box: Box) -> tuple[np.ndarray, Sum]:
        read: list[slice | np.ndarray] = list(box)
        sources = {}
        for axis, source in self.sources.items():
            if self.problem.backward:
                read[axis] = self.outputs(axis, box[axis].start, box[axis].stop)
                sources[axis] = source[read[axis]] - box[axis].start
            else:
                own = source[box[axis]]
                read[axis], sources[axis] = slice(own.min(), own.max() + 1), own - own.min()
        part = operand[tuple(index if isinstance(index, slice) else slice(None) for index in read)]
        for axis, index in enumerate(read):
            part = part if isinstance(index, slice) else part[(slice(None),) * axis + (index,)]
        shape = tuple(span.stop - span.start for span in box)
        if self.problem.backward:
            return part, lambda values: arrays.adjoint(values, sources, shape)
        return part, lambda values: arrays.copy(values, sources)
