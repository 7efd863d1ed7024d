"""Linear and bicubic resizing, for the commands."""

import bisect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from reference import weighted
from reference.accuracy import limits
from reference.weighted import Taps
from tilebridge.families.base import Box, Elementwise, Slab, along, pieces, reads
from tilebridge.families.resizing import ResizingFamily, other_scales
from tilebridge.presenting.spelling import name
from tiling.families.weighted import RANKS, Resize

_POSITION_ROUNDINGS = 4  # that another backend's position may be off by, times the steepest slope of a weight


class WeightedFamily(ResizingFamily):
    problem_type, operators = Resize, ("resize", "resize_grad")
    aliases = {"resize_backward": "resize_grad"}
    options = {
        **ResizingFamily.options,
        "mode": (str, f"Of resize and resize_grad: {', '.join(RANKS)}."),
        "align_corners": (bool, "As in F.interpolate."),
    }
    optional = *ResizingFamily.options, "align_corners", "layout"
    problem: Resize

    @staticmethod
    def parse(op: str, given: dict[str, Any]) -> dict[str, Any]:
        return ResizingFamily.parse(op, given) | {"mode": name("mode", given["mode"], {mode: mode for mode in RANKS})}

    @property
    def _how(self) -> dict[str, Any]:
        return {"mode": self.problem.mode, "align_corners": self.problem.align_corners}

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | self._how

    def slips(self) -> Iterator[tuple[str, dict[str, Any]]]:
        aligned, mode = self.problem.align_corners, self.problem.mode
        other = "without align_corners: leave out" if aligned else "with align_corners: add"
        yield f"it was made {other} --align-corners", {"align_corners": not aligned}
        for other in (other for other, rank in RANKS.items() if rank == RANKS[mode] and other != mode):
            yield f"it was made with another mode: say --mode {other}", {"mode": other}
        yield from ((cause, {"scales": scales}) for cause, scales in other_scales(self.problem) if not aligned)

    def call(self, backend: ModuleType, operand: Any, **options: Any) -> Any:
        problem = self.problem
        shape = problem.input_shape if problem.backward else problem.output_size
        return getattr(backend, self.op)(operand, shape, scales=problem.scales, **self._how, **options)

    def pytorch_source(self) -> str:
        problem = self.problem
        if not any(problem.scales):  # as models call it, which in deterministic mode is not the ATen operator
            how = f"mode={problem.mode!r}, align_corners={problem.align_corners}"
            return f"torch.nn.functional.interpolate(x, {problem.output_size}, {how})"
        arguments = ", ".join(map(repr, (problem.output_size, problem.align_corners, *problem.scales)))
        return f"torch.ops.aten.upsample_{problem.mode}{len(problem.output_size)}d.default(x, {arguments})"

    def _drifts(self, axis: int, taps: Taps, dtype: np.dtype) -> np.ndarray:
        """How far another backend's weights may be off: it rounds positions, and may keep weights in `dtype`."""
        unit = 2.0**-53 if dtype == np.float64 else 2.0**-24
        position = _POSITION_ROUNDINGS * unit * (self.problem.input_shape[axis] + 4)
        return position + (taps.weights != 0) * float(limits(dtype).eps) / 2

    @property
    def products(self) -> int:
        return len(self._resized)

    @property
    def _resized(self) -> list[int]:
        return [] if self.problem.input_size == self.problem.output_size else self.axes

    def _taps(self, axis: int, outputs: range) -> Taps:
        """With one more on each side, whose weight is zero here but may not be on another backend."""
        problem, length = self.problem, self.problem.input_shape[axis]
        how = problem.output_shape[axis], problem.scales[axis - 2], problem.mode, problem.align_corners
        real = np.float64 if problem.dtype == "float64" else np.float32
        inputs, weights = weighted.taps(np.arange(outputs.start, outputs.stop), length, *how, real)
        return Taps(
            np.vstack([inputs[0] - 1, inputs, inputs[-1] + 1]).clip(0, length - 1), np.pad(weights, ((1,), (0,)))
        )

    def _parts(self, axis: int, span: slice, room: int) -> list[range]:
        """The outputs that have a tap in `span`."""
        outputs = range(self.problem.output_shape[axis])
        if span.stop - span.start == self.problem.input_shape[axis]:
            return pieces(outputs, room)

        def tap(number: int, output: int) -> int:
            return int(self._taps(axis, range(output, output + 1)).inputs[number, 0])

        low = bisect.bisect_left(outputs, span.start, key=partial(tap, -1))
        return pieces(outputs[low : bisect.bisect_left(outputs, span.stop, key=partial(tap, 0))], room)

    def _within(self, axis: int, outputs: range, span: slice) -> tuple[Taps, np.ndarray]:
        """Their taps, counted from the start of `span`, and which of them lie in it."""
        inputs, weights = self._taps(axis, outputs)
        inside = (inputs >= span.start) & (inputs < span.stop)
        return Taps(inputs.clip(span.start, span.stop - 1) - span.start, weights * inside), inside

    def counts(self, box: Box, room: int) -> dict[int, np.ndarray]:
        def count(axis: int, span: slice) -> np.ndarray:
            if not self.problem.backward:
                return np.count_nonzero(self._taps(axis, range(span.start, span.stop)).weights, 0)
            length, parts = span.stop - span.start, self._parts(axis, span, room)
            taps = (self._within(axis, part, span)[0] for part in parts)
            return sum((np.bincount(at[of != 0], minlength=length) for at, of in taps), np.zeros(length, int))

        return {axis: count(axis, box[axis]) for axis in self._resized}

    def slabs(self, operand: np.ndarray, box: Box, room: int) -> list[Callable[[], Slab]]:
        if not self.problem.backward:
            return [partial(self._forward, operand, box)]
        return [partial(self._backward, operand, box, read) for read in reads(box, room, self._resized, self._parts)]

    def _forward(self, operand: np.ndarray, box: Box) -> Slab:
        read, taps = [np.r_[span] for span in box], {}
        for axis in self._resized:
            inputs, weights = self._taps(axis, range(box[axis].start, box[axis].stop))
            read[axis], places = np.unique(inputs, return_inverse=True)
            own = Taps(places.reshape(inputs.shape), weights)
            taps[axis] = own, self._drifts(axis, own, operand.dtype)
        return _Weighted(operand[np.ix_(*read)].astype(np.float64), taps, box, False)

    def _backward(self, operand: np.ndarray, box: Box, read: tuple[range, ...]) -> Slab:
        values = operand[tuple(slice(part.start, part.stop) for part in read)].astype(np.float64)
        found = {axis: self._within(axis, read[axis], box[axis]) for axis in self._resized}
        taps = {axis: (own, inside * self._drifts(axis, own, operand.dtype)) for axis, (own, inside) in found.items()}
        return _Weighted(values, taps, box, True)


@dataclass
class _Weighted(Slab):
    values: np.ndarray
    taps: dict[int, tuple[Taps, np.ndarray]]  # with the drift of each
    box: Box
    backward: bool

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(span.stop - span.start for span in self.box)

    def _apply(self, values: np.ndarray, taps: dict[int, Taps]) -> np.ndarray:
        return weighted.spread(values, taps, self._shape) if self.backward else weighted.weigh(values, taps)

    def total(self, of: Elementwise = np.asarray) -> np.ndarray:
        own = {axis: Taps(taps.inputs[1:-1], of(taps.weights[1:-1])) for axis, (taps, _) in self.taps.items()}
        return self._apply(of(self.values), own)

    def drift(self, of: Elementwise) -> np.ndarray:
        values, total = of(np.nan_to_num(self.values, posinf=0, neginf=0)), np.zeros(self._shape)
        largest = {axis: Taps(own.inputs, of(abs(own.weights) + drifts)) for axis, (own, drifts) in self.taps.items()}
        for axis, (own, drifts) in self.taps.items():
            total += self._apply(values, largest | {axis: Taps(own.inputs, of(drifts))})
        return total

    def addends(self) -> tuple[np.ndarray, np.ndarray]:
        rank, places, terms = len(self._shape), [], []
        own = tuple(along(axis, np.arange(length), rank) for axis, length in enumerate(self._shape))
        rows = (
            [(inputs, weights) for inputs, weights in zip(*taps, strict=True) if weights.any()]
            or [(taps[0][0], taps[1][0])]
            for taps, _ in self.taps.values()
        )
        for chosen in itertools.product(*rows):  # one tap of each axis
            other, weight = list(own), np.ones(())
            for axis, (inputs, weights) in zip(self.taps, chosen, strict=True):
                other[axis], weight = along(axis, inputs, rank), weight * along(axis, weights, rank)
            values = self.values if self.backward else self.values[tuple(other)]
            places.append(np.ravel_multi_index(other if self.backward else own, self._shape))
            terms.append(np.where(weight != 0, weight * values, 0))
        return np.stack(places, -1).ravel(), np.stack(terms, -1).ravel()
