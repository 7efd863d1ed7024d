"""The band of a weighted gradient by any factor, which loads each element once.

A thread loads one segment. The sum of an input passes through the threads of all its segments, in order: each adds its
own outputs, and *relays* the sum to the next.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from tiling.arithmetic import ceil_div
from tiling.families.band_maps import ROW_COST, ShortBandMap, most_slots
from tiling.gpu.maps import Alignment, Band, Usage, Vectors
from tiling.gpu.parameters import RELAY, Words

if TYPE_CHECKING:
    from tiling.families.weighted_maps import WeightedGradMap

_EASY_WEIGHTS = 64  # each one more takes room from the loads that are under way
_SKEW_COST = 7  # instructions
_SELDOM = 0.1  # of the bands. If more have a last slot, its loads touch nearly every cache line
_SHORT_ROW, _SCATTERED = 30, 4  # inputs and slots. Each single 16-bit load of a warp then touches several rows' lines


class RelayedParameters(NamedTuple):
    whole: Any
    last: int  # the latest index at which a band may start
    words: Words
    SELDOM: bool  # whether so few bands have a last slot that only those load it
    TESTED: int  # so many leading slots may have a weight of zero for an input
    SURE: int  # so many are terms of the second tap, unless that lies beyond the axis and is never stored
    CLOSED: bool  # see `fills_closed_bands`. Then only the last slot may have a weight of zero, for the first tap


@dataclass(frozen=True)
class RelayedBandMap(ShortBandMap):
    """With a `skew`, the vectors that are loaded are wider than rows are aligned, and are shifted down to the band.

    With `alignment.channels`, it stands for those as well. An index is then one channel of a pixel, its slots lie so
    many apart, and so do the positions of a sum.
    """

    functions = "bands.RELAYED"
    whole: "WeightedGradMap"
    slots: int
    skew: int

    @property
    def terms(self) -> int:
        return self.slots

    @property
    def load_registers(self) -> int:
        return self.loads * ceil_div(self.load_width * self.alignment.element_bytes, 4)

    @property
    def loads(self) -> int:
        return ceil_div(self.slots + self.skew, self.load_width)

    @property
    def products(self) -> tuple[int, int]:
        return (self.slots * self.whole.taps,) * 2

    @property
    def relays(self) -> int:
        return (self.whole.taps - 1) * self.alignment.channels

    @property
    def _pairs(self) -> bool:
        return self.alignment.element_bytes == 2 and self.load_width > 1

    @property
    def band(self) -> Band:
        return Band(Vectors(self, self.load_width - self.skew), 1)

    def in_a_band(self, width: int, alignment: Alignment) -> Band:
        return self.band

    @property
    def forecast(self) -> float:
        slots, whole, widened = self.slots, self.whole, self.alignment.element_bytes == 2
        instructions = ROW_COST + slots * (whole.taps + widened + self._pairs / 2)
        instructions += _SKEW_COST + self.skew.bit_count() * (slots / (1 + self._pairs) + 1) if self.skew else 0
        useful = whole.outputs / (whole.inputs + self.relays) * (1 - self.relays / RELAY)
        crowding = max(slots * whole.taps / _EASY_WEIGHTS, 1) ** 2
        return self._strain(instructions, self.loads, useful) * crowding

    def parameters(self, usage: Usage) -> RelayedParameters:
        whole, words = self.whole, Words.of(self.alignment.end, self.slots, self.load_width, self.skew, self._pairs)
        words = words._replace(APART=self.alignment.channels)
        singles = self.alignment.element_bytes == 2 and self.load_width == 1
        seldom = singles and self.slots > 2 and 0 <= whole.density - (self.slots - 1) < _SELDOM
        last = whole.outputs - self.slots + seldom
        return RelayedParameters(self._whole_parameters(usage), last, words, seldom, *self._tests)

    @property
    def _tests(self) -> tuple[int, int, bool]:
        """The last three of its parameters."""
        whole, start = self.whole, self.load_width - self.skew
        singly = start == 1 and not self._pairs
        regular = singly and whole.is_regular and self.slots == whole.density and self.load_width == 1
        if singly and not regular and whole.fills_closed_bands(self.slots):
            return 0, 1, True
        return whole.tested_slots(self.slots, start), self.slots // 2 if regular else 0, False


def relayed_bands(whole: "WeightedGradMap", alignment: Alignment) -> Iterator[RelayedBandMap]:
    """For each width of the loads, and each narrower one that a band may start at a multiple of."""
    aligned, widest = math.gcd(alignment.rows, whole.outputs), min(alignment.blocks, whole.density + 1)
    widths = [width for width in (1, 2, 4, 8) if width <= widest and whole.density >= 1]
    crowded = alignment.element_bytes == 2 and whole.inputs < _SHORT_ROW and len(widths) > 2
    for at, start in enumerate(widths):
        if start <= aligned and (slots := whole.span(start, 1)) <= most_slots(whole):
            loaded = widths[max(at, crowded and slots >= _SCATTERED) :][-3:]
            yield from (RelayedBandMap(whole, alignment, width, slots, width - start) for width in loaded)
