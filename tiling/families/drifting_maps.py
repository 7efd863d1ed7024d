"""A linear gradient by any factor on a slow axis, where neighbouring results load their common terms once.

Slots are counted from the first output of the thread's first segment. Each other segment begins within a slot or two of
a place that is compiled in, so only the slots there have to be tested.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tiling.families.band_maps import BandMap
from tiling.gpu.maps import Usage

if TYPE_CHECKING:
    from tiling.families.weighted_maps import WeightedGradMap


class DriftingParameters(NamedTuple):
    whole: Any
    START: int  # the first slot
    INSIDE: int  # a slot from 0 up to this one lies within the axis
    ADDS: tuple[int, ...]  # for each slot, a bit for each step that may have it as a term,
    SURE: tuple[int, ...]  # and for each that has, if it lies within the axis


@dataclass(frozen=True)
class DriftingBandMap(BandMap):
    functions = "bands.DRIFTING"
    shares_terms = True
    whole: "WeightedGradMap"
    steps: int

    @cached_property
    def _starts(self) -> list[tuple[int, int]]:
        """The earliest and the latest slot at which each segment begins, from the one before the thread's first."""
        spans = (self.whole.outputs_of(segments) for segments in range(-1, self.steps + 1))
        return [(math.floor(low), math.ceil(high)) for low, high in spans]

    @property
    def _slots(self) -> range:
        return range(self._starts[0][0] + self.whole.starts_on_inputs, self._starts[-1][1])

    @property
    def terms(self) -> int:
        return len(self._slots)

    def parameters(self, usage: Usage) -> DriftingParameters:
        """A segment's first output may lie on an input, and then has no weight for the next."""
        starts, slots, skipped = self._starts, self._slots, self.whole.starts_on_inputs
        ends = list(enumerate(zip(starts, starts[2:], strict=False)))
        adds = [sum(1 << at for at, (first, stop) in ends if first[0] + skipped <= slot < stop[1]) for slot in slots]
        sure = [sum(1 << at for at, (first, stop) in ends if first[1] < slot < stop[0]) for slot in slots]
        return DriftingParameters(self._whole_parameters(usage), slots[0], starts[-2][0], tuple(adds), tuple(sure))
