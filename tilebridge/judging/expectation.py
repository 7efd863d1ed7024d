"""The reference's result, box by box and slab by slab, so that a large one never stands in memory as float64."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from tilebridge.cases.case import Case
from tilebridge.families.base import Box, Elementwise, Slab, along
from tiling.layouts import memory_order

T = TypeVar("T")

ROOM = 2**19  # elements of a box, and terms of a slab
_THREADS = 4


class Expectation:
    def __init__(self, case: Case, operand: np.ndarray, room: int = ROOM) -> None:
        self.case, self.problem, self.operand, self.room = case, case.problem, operand, room

    def boxes(self) -> list[Box]:
        """Boxes that cover the result, each of them one run of memory in the problem's layout."""
        shape = self.problem.result_shape
        if 0 in shape:
            return []
        room = max(self.room * math.prod(shape) // max(self.operand.size, math.prod(shape)), math.isqrt(self.room))
        spans = [[slice(0, 0)]] * len(shape)
        for axis in reversed(memory_order(len(shape), self.problem.layout)):
            length = shape[axis]
            spans[axis] = [slice(start, min(start + room, length)) for start in range(0, length, room)]
            room = max(room // length, 1)
        return list(itertools.product(*spans))

    def each_box(self, function: Callable[[Box], T]) -> Iterator[T]:
        with ThreadPoolExecutor(_THREADS) as pool:
            yield from pool.map(function, self.boxes())

    def terms(self, box: Box) -> "Terms":
        return Terms(self, box)

    def rounded(self) -> np.ndarray:
        """The whole result in the problem's dtype."""
        result = np.empty(self.problem.result_shape, self.case.dtype)

        def fill(box: Box) -> None:
            with np.errstate(over="ignore"):
                result[box] = self.terms(box).total()

        list(self.each_box(fill))
        return result


class Terms:
    """Those of one box."""

    def __init__(self, expectation: Expectation, box: Box) -> None:
        self.family, self.box, self._room = expectation.case.family, box, expectation.room
        self.shape = tuple(span.stop - span.start for span in box)
        self._loads = self.family.slabs(expectation.operand, box, self._room) if expectation.operand.size else []
        if len(self._loads) == 1:
            self._loads = [functools.cache(self._loads[0])]

    def slabs(self, direction: int = 1) -> Iterator[Slab]:
        return (load() for load in self._loads[::direction])

    def total(self, of: Elementwise = np.asarray) -> np.ndarray:
        return self._sum(slab.total(of) for slab in self.slabs())

    def drift(self, of: Elementwise) -> np.ndarray:
        return self._sum(slab.drift(of) for slab in self.slabs())

    @np.errstate(invalid="ignore", over="ignore")
    def _sum(self, totals: Iterator[np.ndarray]) -> np.ndarray:
        return np.reshape(functools.reduce(np.add, totals) if self._loads else np.zeros(self.shape), self.shape)

    def counts(self) -> np.ndarray:
        """How many each element has, plus their products, in a shape that broadcasts to the box."""
        terms = math.prod(self._spread(self.family.counts(self.box, self._room)), start=np.ones(()))
        return terms + self.family.products

    def at_border(self) -> np.ndarray:
        borders = self._spread(self.family.borders(self.box, self._room))
        return functools.reduce(np.logical_or, borders, np.zeros((), bool))

    def _spread(self, by_axis: dict[int, np.ndarray]) -> list[np.ndarray]:
        return [along(axis, values, len(self.box)) for axis, values in by_axis.items()]
