"""The reference's result, box by box, so that a large one never stands in memory as float64."""

import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

import reference
from reference import arrays, nearest, padding
from tilebridge.cases import Case
from tiling.layouts import memory_order
from tiling.problems import Pad, Unfold, Upsample

T = TypeVar("T")
Box = tuple[slice, ...]
Sum = Callable[[np.ndarray], np.ndarray]

_BOX_ELEMENTS = 2**19
_THREADS = 4


class Expectation:
    def __init__(self, case: Case, operand: np.ndarray) -> None:
        self.case, self.problem, self.operand = case, case.problem, operand
        self._sources: dict[int, np.ndarray] = {}
        if isinstance(problem := case.problem, Upsample):
            self._sources = nearest.sources(problem.input_size, problem.output_size, problem.scales, problem.exact)
        elif isinstance(problem, Pad):
            axes = enumerate(zip(problem.input_shape, problem.sides, strict=True))
            self._sources = {axis: padding.source(problem.mode, n, *sides) for axis, (n, sides) in axes if any(sides)}
        self._counts = {
            axis: np.bincount(source, minlength=problem.input_shape[axis]).astype(np.int32)
            for axis, source in self._sources.items()
            if problem.backward
        }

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
        if isinstance(self.problem, Unfold):
            return self._unfold_terms(self.problem, box)
        read: list[slice | np.ndarray] = list(box)
        sources = {}
        for axis, source in self._sources.items():
            start, stop = box[axis].start, box[axis].stop
            if self.problem.backward:
                outputs = self._outputs(axis, start, stop)
                read[axis], sources[axis] = outputs, source[outputs] - start
            else:
                read[axis], sources[axis] = (
                    slice(source[start], source[stop - 1] + 1),
                    source[start:stop] - source[start],
                )
        part = self.operand[tuple(index if isinstance(index, slice) else slice(None) for index in read)]
        for axis, index in enumerate(read):
            part = part if isinstance(index, slice) else part[(slice(None),) * axis + (index,)]
        shape = tuple(span.stop - span.start for span in box)
        if self.problem.backward:
            return part, lambda values: arrays.adjoint(values, sources, shape)
        return part, lambda values: arrays.copy(values, sources)

    def _outputs(self, axis: int, start: int, stop: int) -> slice | np.ndarray:
        """The outputs whose source lies from `start` to `stop`."""
        source, problem = self._sources[axis], self.problem
        if not isinstance(problem, Pad):  # nearest sources never fall
            return slice(*np.searchsorted(source, np.array([start, stop], source.dtype)))
        if stop - start == problem.input_shape[axis]:
            return slice(None)
        left, right = problem.sides[axis]
        body = np.arange(max(start + left, 0), min(stop + left, source.size))
        candidates = np.unique(np.r_[0 : max(left, 0), body, source.size - max(right, 0) : source.size])
        candidates = candidates[(candidates >= 0) & (candidates < source.size)]
        return candidates[(source[candidates] >= start) & (source[candidates] < stop)]

    def _unfold_terms(self, problem: Unfold, box: Box) -> tuple[np.ndarray, Sum]:
        dim, size, step = problem.dim, problem.size, problem.step
        if not box:
            return self.operand, lambda values: self.case.call(reference, values)
        start, stop = box[dim].start, box[dim].stop
        last = min((stop - 1) // step, problem.windows - 1)
        first = min(max((start - size + step) // step, 0), last)
        part = self.operand[*box[:dim], first : last + 1, *box[dim + 1 :]]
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

    def term_counts(self, box: Box) -> np.ndarray:
        """How many terms each element of `box` has, in a shape that broadcasts to it."""
        counts = {axis: count[box[axis]] for axis, count in self._counts.items()}
        if isinstance(problem := self.problem, Unfold) and box:
            index, step = (
                np.arange(box[problem.dim].start, box[problem.dim].stop),
                min(problem.step, problem.length + 1),
            )
            first = np.maximum((index - problem.size) // step + 1, 0)
            counts[problem.dim] = np.maximum(np.minimum(index // step + 1, problem.windows) - first, 0)
        return math.prod((_along(axis, count, box) for axis, count in counts.items()), start=np.ones(()))

    def at_border(self, box: Box) -> np.ndarray:
        """Where pads fold back; for the other operators, the first and last pixel or window of an axis."""
        border, problem = np.zeros((), bool), self.problem
        for axis in [problem.dim] if isinstance(problem, Unfold) and box else self._sources:
            index, length = np.arange(box[axis].start, box[axis].stop), problem.result_shape[axis]
            if isinstance(problem, Pad):
                flags = self._counts[axis][box[axis]] > 1
            elif isinstance(problem, Unfold):
                flags = (index < problem.size) | (index >= (problem.windows - 1) * problem.step)
            else:
                flags = ((index == 0) | (index == length - 1)) & (length > 1)
            border = border | _along(axis, flags, box)
        return border

    def rounded(self) -> np.ndarray:
        """The whole result in the problem's dtype."""
        result = np.empty(self.problem.result_shape, self.case.dtype)

        def fill(box: Box) -> None:
            part, total = self.terms(box)
            with np.errstate(over="ignore"):
                result[box] = total(part)

        list(self.each_box(fill))
        return result


def _along(axis: int, values: np.ndarray, box: Box) -> np.ndarray:
    return values.reshape(-1, *[1] * (len(box) - 1 - axis))
