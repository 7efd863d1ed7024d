"""What a family defines for the commands."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

Box = tuple[slice, ...]
Elementwise = Callable[[np.ndarray], np.ndarray]


class Slab(ABC):
    """Some of the terms of a box of the result."""

    @abstractmethod
    def total(self, of: Elementwise = np.asarray) -> np.ndarray:
        """For each element of the box, the sum of `of(term)`, which must be multiplicative; or the bits it copies."""

    def drift(self, of: Elementwise) -> np.ndarray:
        """The same sum, of how far each term may honestly differ on a backend whose weights are rounded otherwise."""
        return np.zeros(())

    @abstractmethod
    def addends(self) -> tuple[np.ndarray, np.ndarray]:
        """The terms in the operand's order, and before them the flat index in the box to which each is added."""


class Family(ABC):
    """An instance holds one call of an operator."""

    problem_type: ClassVar[type]
    operators: ClassVar[tuple[str, ...]]
    aliases: ClassVar[dict[str, str]] = {}  # PyTorch's names for them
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

    @property
    def products(self) -> int:
        """How often each term is multiplied by a weight."""
        return 0

    def slips(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Keywords that are easily misstated: what to tell the user, and the values to try."""
        return iter(())

    @abstractmethod
    def call(self, backend: ModuleType, operand: Any, **options: Any) -> Any:
        """Calls the operator of `backend`, which is `reference` or `triton_kernels`."""

    @abstractmethod
    def pytorch_source(self) -> str:
        """PyTorch's forward as an expression in `torch` and `x`, written from checked values alone."""

    @abstractmethod
    def slabs(self, operand: np.ndarray, box: Box, room: int) -> list[Callable[[], Slab]]:
        """All terms of `box`, in the operand's order. Each function loads about `room` of them at most."""

    @abstractmethod
    def counts(self, box: Box, room: int) -> dict[int, np.ndarray]:
        """For each axis that has sums, the terms of each index of `box`."""

    @abstractmethod
    def borders(self, box: Box, room: int) -> dict[int, np.ndarray]:
        """For each axis that has a border, which indices of `box` lie in it."""


def pieces(whole: range, length: int) -> list[range]:
    return [whole[start : start + length] for start in range(0, len(whole), length)]


def along(axis: int, values: np.ndarray, rank: int) -> np.ndarray:
    return values.reshape(-1, *[1] * (rank - 1 - axis))


def reads(
    box: Box, room: int, mapped: list[int], parts_of: Callable[[int, slice, int], list[range]]
) -> Iterator[tuple[range, ...]]:
    """What each slab of a gradient's `box` reads. `parts_of(axis, span, room)` cuts the outputs of a `mapped` axis."""
    parts: list[list[range]] = []
    for axis, span in reversed(list(enumerate(box))):
        parts.insert(0, parts_of(axis, span, room) if axis in mapped else [range(span.start, span.stop)])
        room = max(room // max(map(len, parts[0]), default=1), 1)
    return itertools.product(*parts)
