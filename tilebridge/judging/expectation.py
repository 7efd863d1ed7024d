"""The reference's result, box by box, so that a large one never stands in memory as float64."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from tilebridge.cases.case import Case
from tilebridge.families.base import Box, Sum
from tiling.layouts import memory_order

T = TypeVar("T")

_BOX_ELEMENTS = 2**19
_THREADS = 4


class Expectation:
    def __init__(self, case: Case, operand: np.ndarray) -> None:
        self.case, self.problem, self.operand = case, case.problem, operand

    def boxes(self) -> list[Box]:
        """Boxes that cover the result, each of them one run of memory in the problem's layout."""
        shape = self.problem.result_shape
        if 0 in shape:
            return []
        room = max(_BOX_ELEMENTS * math.prod(shape) // max(self.operand.size, math.prod(shape)), 1)
        spans = [[slice(0, 0)]] * len(shape)
        for axis in reversed(memory_order(len(shape), self.problem.layout)):
            length = shape[axis]
            spans[axis] = [slice(start, min(start + room, length)) for start in range(0, length, room)]
            room = max(room // length, 1)
        return list(itertools.product(*spans))

    def each_box(self, function: Callable[[Box], T]) -> Iterator[T]:
        with ThreadPoolExecutor(_THREADS) as pool:
            yield from pool.map(function, self.boxes())

    def terms(self, box: Box) -> tuple[np.ndarray, Sum]:
        """The part of the operand that `box` reads, and the reference's map from such a part to the box."""
        return self.case.family.terms(self.operand, box)

    def term_counts(self, box: Box) -> np.ndarray:
        """How many terms each element of `box` has, in a shape that broadcasts to it."""
        return math.prod(_along(self.case.family.counts(box), box), start=np.ones(()))

    def at_border(self, box: Box) -> np.ndarray:
        return functools.reduce(np.logical_or, _along(self.case.family.borders(box), box), np.zeros((), bool))

    def rounded(self) -> np.ndarray:
        """The whole result in the problem's dtype."""
        result = np.empty(self.problem.result_shape, self.case.dtype)

        def fill(box: Box) -> None:
            part, total = self.terms(box)
            with np.errstate(over="ignore"):
                result[box] = total(part)

        list(self.each_box(fill))
        return result


def _along(by_axis: dict[int, np.ndarray], box: Box) -> list[np.ndarray]:
    return [values.reshape(-1, *[1] * (len(box) - 1 - axis)) for axis, values in by_axis.items()]
