"""The index maps of nearest upsampling, and the proofs that let a launch use a simpler one."""

import bisect
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tiling.arithmetic import f32
from tiling.gpu.maps import COPY, Listing, Map, Period, Usage, Vectors
from tiling.gpu.parameters import Constant

_SHARED_TERMS = 4  # up to so many terms on an axis with an uneven factor are unrolled
_LONGEST_PERIOD = _LISTED_INPUTS = 8
_EXACT_OUTPUTS = 2**23  # below this, an index plus a half is exact in single precision
_POWERS, _AROUND = 2 ** np.arange(32), np.arange(-2, 3).reshape(-1, 1)
_SHORT_OUTPUTS = 2**20  # below this, inverting the map in single precision misses by less than a half


class NearestParameters(NamedTuple):
    step: float
    half: float
    inputs: int


class NearestGradParameters(NamedTuple):
    forward: NearestParameters
    inverse_step: float
    outputs: int
    terms: int
    GAPS: bool  # whether some inputs may be the source of no output
    SEARCH_BITS: int  # the inverse is one of 2 ** SEARCH_BITS indices,
    SEARCH_BEFORE: int  # of which so many lie before its estimate


def search_window(outputs: int) -> tuple[int, int]:
    """SEARCH_BITS and SEARCH_BEFORE."""
    bits = 1 if outputs <= _SHORT_OUTPUTS else 5 if outputs <= 16 * _SHORT_OUTPUTS else 12
    return bits, 2 ** (bits - 1) - 1


@dataclass(frozen=True)
class NearestMap(Map):
    """`source(o) = min(floor((o + half) * step), inputs - 1)` in single precision."""

    functions = "nearest.FORWARD"
    cost = 6
    inputs: int
    outputs: int
    step: float
    half: float

    @staticmethod
    def of(inputs: int, outputs: int, step: float, exact: bool) -> "NearestMap":
        bounded = min(max(step, 2.0**-40), 2.0**40)  # steps beyond these give the same map, and could overflow
        return NearestMap(inputs, outputs, bounded, 0.5 if exact else 0.0)

    @property
    def terms(self) -> int:
        return 1

    @property
    def density(self) -> float:
        return self.inputs / self.outputs

    @property
    def stretches(self) -> bool:
        return self.inputs < self.outputs

    def source(self, output: int) -> int:
        return min(int(f32(f32(f32(output) + self.half) * self.step)), self.inputs - 1)

    def repeats_after(self, inputs: int, outputs: int) -> bool:
        """Whether moving on by `outputs` always moves the source on by `inputs`. False where that is not known.

        From one period to the next, an output's unrounded position moves in a straight line. So do the bounds within
        which it gives the expected source, but for a bend at each power of two. It is enough to look around those.
        """
        if self.inputs * outputs != self.outputs * inputs:
            return False
        if self.outputs > _EXACT_OUTPUTS * (1 if self.half else 2) or self.inputs > _EXACT_OUTPUTS:
            return False
        if self.step * outputs == inputs and outputs.bit_count() == 1 and self.outputs * inputs <= _EXACT_OUTPUTS:
            return True  # nothing is rounded
        gain = self.step * outputs * (1 + 2**-24) - 1  # of a position, at most, with its rounding
        if inputs == 1 <= self.step * outputs and self.outputs * gain < 1 - self.half:
            return True  # no position falls short, and none reaches the next input
        last = self.inputs // inputs - 1
        periods = (np.append(_POWERS[: self.inputs.bit_length()] // inputs, (0, last)) + _AROUND).clip(0, last)
        places = np.arange(outputs) if inputs > 1 else np.array([0, outputs - 1])  # of a period; sources never fall
        indices = (periods.reshape(-1, 1) * outputs + places).astype(np.float32)
        sources = np.minimum(((indices + np.float32(self.half)) * np.float32(self.step)), self.inputs - 1).astype(int)
        offsets = sources - periods.reshape(-1, 1) * inputs
        return bool((offsets == (offsets[0] if inputs > 1 else 0)).all())

    @cached_property
    def factor(self) -> int | None:
        """The `k` for which `source(o) == o // k` everywhere, if there is one."""
        factor = self.outputs // self.inputs
        return factor if factor and self.repeats_after(1, factor) else None

    def period(self) -> Period | None:
        copies = math.gcd(self.inputs, self.outputs)
        inputs, outputs = self.inputs // copies, self.outputs // copies
        periodic = max(inputs, outputs) <= _LONGEST_PERIOD and self.repeats_after(inputs, outputs)
        return Period(replace(self, inputs=inputs, outputs=outputs), outputs, inputs) if periodic else None

    def in_vectors(self, width: int) -> Vectors | None:
        return Vectors(COPY, width // self.factor) if self.factor and width % self.factor == 0 else None

    @cached_property
    def most_outputs(self) -> int:
        """A bound on the outputs that share one source."""
        if factor := self.factor:
            return factor
        usual = min(math.ceil(1 / self.step + self.outputs * 2.0**-21), self.outputs)
        earlier = range(self.outputs - usual)  # with a given scale, these too may copy the last input
        if not earlier or self.source(earlier[-1]) < self.inputs - 1:
            return usual
        return self.outputs - bisect.bisect_left(earlier, self.inputs - 1, key=self.source)

    def parameters(self, usage: Usage) -> Any:
        return NearestParameters(self.step, self.half, self.inputs)


@dataclass(frozen=True)
class NearestGradMap(NearestMap):
    functions = "nearest.GRADIENT"
    cost = 20
    loops = consecutive = True
    most_unrolled = _SHARED_TERMS
    most_terms: int

    @property
    def terms(self) -> int:
        return self.most_terms

    @property
    def density(self) -> float:
        return self.outputs / self.inputs

    @property
    def stretches(self) -> bool:
        return False

    @property
    def last_terms(self) -> float:
        return min(max(1 / self.step - (self.terms - 1), 0), 1) if self.terms > 1 else 1

    @property
    def least_terms(self) -> int:
        last = self.outputs - (self.inputs - 1) / self.step
        return max(math.floor(min(1 / self.step, last) - self.outputs * 2.0**-21), 0)

    def in_vectors(self, width: int) -> None:
        return None

    def period(self) -> Period | None:
        period = super().period()
        return period and Period(period.map, period.operand_length, period.length)

    def listed(self, most: int) -> Listing | None:
        if max(self.inputs, self.outputs) > most or self.inputs > _LISTED_INPUTS:
            return None
        sources = list(map(self.source, range(self.outputs)))
        return tuple(tuple(o for o, source in enumerate(sources) if source == index) for index in range(self.inputs))

    def parameters(self, usage: Usage) -> NearestGradParameters:
        gaps = usage.loop or not (usage.guarded or self.terms == 2) or not self._reaches_every_input()
        fields = super().parameters(usage), f32(1 / self.step), self.outputs, self.most_terms
        return NearestGradParameters(*fields, gaps, *search_window(self.outputs))

    def _reaches_every_input(self) -> bool:
        skips_none = self.step == 1 or self.step + self.inputs * 2.0**-21 <= 1
        return skips_none and self.outputs <= _EXACT_OUTPUTS and self.source(self.outputs - 1) == self.inputs - 1


class RepeatParameters(NamedTuple):
    terms: int | Constant
    LOOP: bool


@dataclass(frozen=True)
class RepeatGradMap(Map):
    """Element `i` is the sum of the `factor` elements from `i * factor` on."""

    functions = "nearest.REPEAT_GRADIENT"
    cost = 0
    loops = consecutive = True
    factor: int

    @property
    def terms(self) -> int:
        return self.factor

    @property
    def spacing(self) -> int:
        return self.factor

    @property
    def density(self) -> float:
        return self.factor

    def in_vectors(self, width: int) -> Vectors | None:
        return Vectors(COPY, width * self.factor) if self.factor.bit_count() == 1 else None

    def listed(self, most: int) -> Listing | None:
        return (tuple(range(self.factor)),) if self.factor <= most else None

    def parameters(self, usage: Usage) -> RepeatParameters:
        return RepeatParameters(self.factor if usage.loop else Constant(self.factor), usage.loop)


def cheapest_maps(forward: list[NearestMap], backward: bool) -> list[Map]:
    """The cheapest maps that equal `forward`, or its adjoint.

    Unless all factors are whole, every resized axis gets the general map with one tap count: each combination of
    kinds and counts is a compile, and image sizes would otherwise reach dozens.
    """
    pairs = [(axis, axis.factor) for axis in forward]
    if not backward:
        return [COPY if factor == 1 else axis for axis, factor in pairs]
    if all(factor for _, factor in pairs):
        return [RepeatGradMap(factor) if factor and factor > 1 else COPY for _, factor in pairs]
    bounds = [axis.most_outputs for axis in forward]
    shared = max(bounds) if max(bounds) <= _SHARED_TERMS else 0
    return [
        COPY if factor == 1 else NearestGradMap(axis.inputs, axis.outputs, axis.step, axis.half, shared or bound)
        for (axis, factor), bound in zip(pairs, bounds, strict=True)
    ]
