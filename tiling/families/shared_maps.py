"""Weighted resizing, where a thread has some neighbouring results and loads their common terms once.

Those terms are its *slots*. Which results add a slot is compiled in. If the results are whole periods of a simple
ratio, that is exact. Otherwise they *drift*: their terms begin within a slot or two of a known place, and the weights
of the slots there are tested.
"""

import functools
import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tiling.arithmetic import ceil_div
from tiling.families.band_maps import BandMap
from tiling.gpu.maps import Usage, Vectors
from tiling.gpu.shares import drifting_starts

if TYPE_CHECKING:
    from tiling.families.weighted_maps import WeightedGradMap, WeightedMap


class Slots(NamedTuple):
    """Counted from the first index of a period, or else from the first at or after the thread's first result."""

    START: int
    INSIDE: tuple[int, int]  # the span of those that always lie within the axis
    ADDS: tuple[int, ...]  # for each slot, a bit for each result that may have it as a term,
    SURE: tuple[int, ...]  # for each that has, if it lies within the axis,
    OPENS: tuple[int, ...]  # and for each other that has no earlier term

    @classmethod
    def of(cls, may: list[range], must: Sequence[Container[int]], inside: int, early: int = 0) -> "Slots":
        slots = range(may[0].start, may[-1].stop)
        adds, sure = (tuple(sum((slot in t) << at for at, t in enumerate(of)) for slot in slots) for of in (may, must))
        opens = tuple(bits & ~(certain | before) for bits, certain, before in zip(adds, sure, (0, *adds), strict=False))
        return cls(slots.start, (-early, inside), adds, sure, opens)


class SharedParameters(NamedTuple):
    whole: Any
    length: int  # of the operand's axis
    PERIOD: tuple[int, int]  # its results and its slots, or zeros if the results drift
    RESULTS: int
    GRADIENT: bool
    CLAMPS: bool  # whether a slot outside the axis repeats the one at its end
    START: int  # see `Slots`
    INSIDE: tuple[int, int]
    ADDS: tuple[int, ...]
    SURE: tuple[int, ...]
    OPENS: tuple[int, ...]


@dataclass(frozen=True)
class SharedBandMap(BandMap):
    """On a slow axis. The results are a thread's steps, and a slot is an inner sum."""

    functions = "shared.STEPS"
    shares_terms = True
    results: int

    @cached_property
    def _period(self) -> tuple[int, int]:
        inputs, outputs = self.whole.ratio
        results, slots = (inputs, outputs) if self.whole.gradient else (outputs, inputs)
        return (results, slots) if results and self.results % results == 0 else (0, 0)

    @property
    def drifts(self) -> bool:
        return not all(self._period)

    @cached_property
    def _slots(self) -> Slots:
        whole = self.whole
        if self.drifts:
            slots = (_drifting_uses if whole.gradient else _drifting_taps)(whole, self.results)
        else:
            slots = _of_periods(*self._period, self.results, whole.taps, whole.gradient)
        return slots._replace(OPENS=(0,) * len(slots.ADDS)) if whole.is_cubic else slots  # a weight may be negative

    @property
    def terms(self) -> int:
        return len(self._slots.ADDS)

    @cached_property
    def products(self) -> tuple[int, int]:
        may, must = (sum(bits.bit_count() for bits in each) for each in (self._slots.ADDS, self._slots.SURE))
        return may, may - must

    def parameters(self, usage: Usage) -> SharedParameters:
        whole = self.whole
        clamps = usage.crowded and self.shares_terms and not whole.is_regular
        sizes = whole.outputs if whole.gradient else whole.inputs, self._period, self.results, whole.gradient, clamps
        return SharedParameters(self._whole_parameters(usage), *sizes, *self._slots)

    def in_vectors(self, width: int) -> Vectors:
        return Vectors(SharedVectorMap(self.whole, width), 1)


@dataclass(frozen=True)
class FittedBandMap(SharedBandMap):
    """A gradient that is compiled for one length. Only the slots on which its few shares differ are tested."""

    whole: "WeightedGradMap"
    _period = 0, 0

    @cached_property
    def _slots(self) -> Slots:
        whole, steps = self.whole, self.results
        firsts = np.array(drifting_starts(whole.inputs, steps))
        starts, owns, stops = whole.uses
        inputs, own = firsts[:, None] + np.arange(steps), owns[firsts, None]
        low, high = starts[inputs] - own, stops[inputs] - own
        least, most = low.min(0), high.max(0)
        low[0, 0], high[-1, -1] = least[0], most[-1]  # beyond the axis, slots are loaded as zero
        may, must = (list(map(range, a.tolist(), b.tolist())) for a, b in ((least, most), (low.max(0), high.min(0))))
        return Slots.of(may, must, whole.outputs - int(own[-1, 0]), int(own[0, 0]))


@dataclass(frozen=True)
class SharedVectorMap(SharedBandMap):
    """Along memory, where no band fits. The results are the elements of a vector, and each slot is a single load."""

    functions = "shared.VECTOR"
    shares_terms, adds_itself = False, True


@functools.lru_cache(256)
def _of_periods(results: int, slots: int, count: int, taps: int, gradient: bool) -> Slots:
    """A slot that lies whole inputs away has no weight, unless its position is rounded to either side."""
    each, unit = 2 * (slots if gradient else results), 2 * results  # an input and a slot, as distances
    reach = each * taps // 2
    places = [(2 * result + 1) * slots - results for result in range(count)]
    may = [range(ceil_div(at - reach, unit), (at + reach) // unit + 1) for at in places]
    must = [[s for s in near if (s * unit - at) % each or s * unit == at] for at, near in zip(places, may, strict=True)]
    return Slots.of(may, must, count // results * slots)


def _drifting_taps(whole: "WeightedMap", count: int) -> Slots:
    """The first output lies from slot -1 up to, but not at, slot 0. With four taps, any weight may be zero."""
    spans = [whole.inputs_between(result) for result in range(count)]
    may = [range(math.floor(low) - whole.taps // 2, math.ceil(high) + whole.taps // 2) for low, high in spans]
    must = [range(math.ceil(high) - 1, math.ceil(low)) for low, high in spans if not whole.is_cubic]
    return Slots.of(may, must, math.floor(spans[-1][0]))


def _drifting_uses(whole: "WeightedMap", count: int) -> Slots:
    """A segment's first output may lie on an input, and then has no weight for the next.

    With four taps, any weight may be zero.
    """
    reach = whole.taps // 2
    spans = (whole.outputs_of(segments) for segments in range(-reach, count + reach))
    starts = [(math.floor(low), math.ceil(high)) for low, high in spans]  # the earliest and the latest of each segment
    ends = list(zip(starts, starts[whole.taps :], strict=False))
    may = [range(first[0] + whole.starts_on_inputs, stop[1]) for first, stop in ends]
    must = [range(first[1] + 1, stop[0]) for first, stop in ends if not whole.is_cubic]
    return Slots.of(may, must, starts[-1 - reach][0])
