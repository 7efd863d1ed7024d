"""The reference's terms for any family whose outputs have a source on each axis."""

import bisect
from abc import abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from reference import arrays
from tilebridge.families.base import Box, Elementwise, Family, Slab, along, pieces, reads


class SourcedFamily(Family):
    @property
    @abstractmethod
    def axes(self) -> list[int]:
        """Those that are not simply copied."""

    @abstractmethod
    def source(self, axis: int, outputs: np.ndarray) -> np.ndarray: ...

    def stretches(self, axis: int) -> list[range]:
        """The outputs, cut so that the source only rises or only falls in each part."""
        return [range(self.problem.output_shape[axis])]

    def counts(self, box: Box, room: int) -> dict[int, np.ndarray]:
        def count(axis: int, span: slice) -> np.ndarray:
            length = span.stop - span.start
            parts = (self._sources(axis, part, span) for part in self._parts(axis, span, room))
            return sum((np.bincount(part, minlength=length) for part in parts), np.zeros(length, int))

        return {axis: count(axis, box[axis]) for axis in self.axes if self.problem.backward}

    def slabs(self, operand: np.ndarray, box: Box, room: int) -> list[Callable[[], Slab]]:
        if not self.problem.backward:
            return [partial(self._copied, operand, box)]
        return [partial(self._summed, operand, box, read) for read in reads(box, room, self.axes, self._parts)]

    def _parts(self, axis: int, span: slice, room: int) -> list[range]:
        """The outputs whose source lies in `span`."""
        if span.stop - span.start == self.problem.input_shape[axis]:
            return pieces(range(self.problem.output_shape[axis]), room)

        def source(output: int) -> int:
            return int(self.source(axis, np.array([output]))[0])

        found = []
        for stretch in filter(None, self.stretches(axis)):
            direction = 1 if source(stretch[0]) <= source(stretch[-1]) else -1
            low, high = (bisect.bisect_left(stretch[::direction], edge, key=source) for edge in (span.start, span.stop))
            found += pieces(stretch[::direction][low:high][::direction], room)
        return found

    def _sources(self, axis: int, outputs: range, span: slice) -> np.ndarray:
        return self.source(axis, np.arange(outputs.start, outputs.stop)) - span.start

    def _summed(self, operand: np.ndarray, box: Box, read: tuple[range, ...]) -> Slab:
        values = operand[tuple(slice(part.start, part.stop) for part in read)].astype(np.float64)
        sources = {axis: self._sources(axis, read[axis], box[axis]) for axis in self.axes}
        return _Summed(values, sources, tuple(span.stop - span.start for span in box))

    def _copied(self, operand: np.ndarray, box: Box) -> Slab:
        values = operand[tuple(slice(None) if axis in self.axes else span for axis, span in enumerate(box))]
        sources = {axis: self.source(axis, np.r_[box[axis]]) for axis in self.axes}
        for axis in sorted(sources, key=lambda axis: len(sources[axis]) / operand.shape[axis]):  # the least first
            values = values[(slice(None),) * axis + (sources[axis],)]
        return _Summed(values, {}, values.shape)


class _Summed(Slab):
    """Along the axes of `sources`. With none, it is its values, bit for bit."""

    def __init__(self, values: np.ndarray, sources: dict[int, np.ndarray], shape: tuple[int, ...]) -> None:
        self.values, self.sources, self.shape = values, sources, shape

    def total(self, of: Elementwise = np.asarray) -> np.ndarray:
        return arrays.adjoint(of(self.values), self.sources, self.shape)

    def addends(self) -> tuple[np.ndarray, np.ndarray]:
        rank = len(self.shape)
        index = [along(axis, self.sources.get(axis, np.arange(n)), rank) for axis, n in enumerate(self.shape)]
        return np.ravel_multi_index(index, self.shape).ravel(), self.values.ravel()
