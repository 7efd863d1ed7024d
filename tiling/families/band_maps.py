"""Weighted maps along the operand's dense axis. A *band* is the aligned vectors that hold all of a thread's terms."""

import functools
import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from tiling.arithmetic import ceil_div, next_power_of_2, round_up
from tiling.gpu.maps import Alignment, Band, Map, Usage, Vectors
from tiling.gpu.strain import WARP, WEIGHT_REGISTERS, WEIGHTS_ALLOW, lines_touched, strain

if TYPE_CHECKING:
    from tiling.families.weighted_maps import WeightedGradMap, WeightedMap

_MOST_TERMS = 96  # of a band of whole pixels
_MOST_PIECES = 7  # each touches all the cache lines of the warp's outputs
ROW_COST = 10  # instructions
_PIECE = 32  # slots in each trip of a long band


@dataclass(frozen=True)
class BandMap(Map):
    weighted = True
    whole: "WeightedMap"  # that it stands for

    @property
    def density(self) -> float:
        return self.whole.density

    def _whole_parameters(self, usage: Usage) -> Any:
        """As in a loop, with nothing of its own terms compiled in."""
        return self.whole.parameters(usage._replace(loop=True))


@dataclass(frozen=True)
class ShortBandMap(BandMap):
    """Its weights are found once, and stay in registers."""

    adds_itself = True
    alignment: Alignment
    load_width: int

    @property
    @abstractmethod
    def band(self) -> Band: ...

    @property
    @abstractmethod
    def forecast(self) -> float:
        """The `strain` of a gradient."""

    def _strain(self, instructions: float, loads: int, indices: float) -> float:
        """For a row, of which a thread has so many `indices` to itself."""
        own = indices * self.alignment.element_bytes
        return strain(instructions + loads, loads * lines_touched(WARP, 0, own), own * WEIGHTS_ALLOW)


class Terms(NamedTuple):
    """Of one result in a regular band."""

    START: int  # counted from the thread's own first index
    COUNT: int
    TESTED: int  # a bit for each whose weight may be zero within the axis


class RegularParameters(NamedTuple):
    whole: Any  # that map's
    length: int  # of the operand's axis, in slots
    PIECES: tuple[tuple[int, int], ...]  # the first slot and the width of each load
    RESULTS: tuple[Terms, ...]
    OWN: int  # indices from one thread's band to the next
    CHANNELS: int  # slots of an index
    LOAD_WIDTH: int
    WIDTH: int  # the sums of a thread, rounded up
    GRADIENT: bool


@dataclass(frozen=True)
class RegularBandMap(ShortBandMap):
    """By a whole factor or a simple ratio, every thread's `width` results find their terms in the same slots."""

    functions = "bands.REGULAR"
    own: int
    width: int
    gradient: bool

    @property
    def terms(self) -> int:
        return max(terms.COUNT for terms in self.results)

    @property
    def results(self) -> tuple[Terms, ...]:
        return _regular_terms(self.own, self.width, self.whole.taps, self.gradient)

    @property
    def pieces(self) -> tuple[tuple[int, int], ...]:
        """At either end, the narrowest vector that covers what is left."""
        start = min(terms.START for terms in self.results) * self.alignment.channels
        stop = max(terms.START + terms.COUNT for terms in self.results) * self.alignment.channels
        widest = self.load_width
        whole = [(first, widest) for first in range(round_up(start, widest), stop - widest + 1, widest)]
        before, after = (next_power_of_2(left) if left else 0 for left in (-start % widest, stop % widest))
        ends = (round_up(start, widest) - before, before), (stop - stop % widest, after)
        return tuple(piece for piece in (ends[0], *whole, ends[1]) if piece[1])

    @property
    def loads(self) -> int:
        return len(self.pieces)

    @property
    def load_registers(self) -> int:
        return sum(ceil_div(width * self.alignment.element_bytes, 4) for _, width in self.pieces)

    @property
    def products(self) -> tuple[int, int]:
        return sum(terms.COUNT for terms in self.results), sum(terms.TESTED.bit_count() for terms in self.results)

    @property
    def band(self) -> Band:
        return Band(Vectors(self, self.load_width), self.width)

    @property
    def forecast(self) -> float:
        pieces = self.pieces
        widened = sum(width for _, width in pieces) if self.alignment.element_bytes == 2 else 0
        instructions = ROW_COST * (self.width + 1) / 2 + widened + self.whole.taps * self.own
        return self._strain(instructions, len(pieces), self.own)

    def parameters(self, usage: Usage) -> RegularParameters:
        whole, channels = self.whole, self.alignment.channels
        length, width = whole.outputs if self.gradient else whole.inputs, next_power_of_2(self.width * channels)
        sizes = self.own, channels, self.load_width, width, self.gradient
        return RegularParameters(self._whole_parameters(usage), length * channels, self.pieces, self.results, *sizes)


@functools.lru_cache(256)
def _regular_terms(own: int, width: int, taps: int, gradient: bool) -> tuple[Terms, ...]:
    """By exact positions. Only an output that lies on an input has weights of zero, or is rounded to its other side."""
    if not gradient:
        starts = [((2 * result + 1) * own - width) // (2 * width) + 1 - taps // 2 for result in range(width)]
        return tuple(Terms(start, taps, 0) for start in starts)
    found = []
    for result in range(width):
        low, high = ((2 * result + 1 + side * taps) * own - width for side in (-1, 1))  # outputs, times 2 * width
        start = ceil_div(low, 2 * width)
        count = high // (2 * width) + 1 - start
        places = [divmod((2 * (start + at) + 1) * width - own, 2 * own) for at in range(count)]
        tested = sum(1 << at for at, (index, rest) in enumerate(places) if not rest and index != result)
        found.append(Terms(start, count, tested))
    return tuple(found)


class LongParameters(NamedTuple):
    whole: Any
    trips: int
    PIECE: int
    LOAD_WIDTH: int


@dataclass(frozen=True)
class LongBandMap(BandMap):
    """A gradient by a large factor. Its band is loaded in a loop, which finds the weights of each piece anew."""

    functions = "bands.LONG"
    adds_itself = in_pieces = True
    whole: "WeightedGradMap"
    load_width: int
    element_bytes: int

    @property
    def terms(self) -> int:
        """Single loads each take registers for an address, and doubles take two."""
        return _PIECE // (2 if self.load_width == 1 else 1) // ceil_div(self.element_bytes, 4)

    def parameters(self, usage: Usage) -> LongParameters:
        trips = ceil_div(self.whole.span(self.load_width, self.whole.taps), self.terms)
        return LongParameters(self._whole_parameters(usage), trips, self.terms, self.load_width)


def long_band(whole: "WeightedGradMap", alignment: Alignment) -> Band:
    width = math.gcd(alignment.rows, whole.outputs)
    return Band(Vectors(LongBandMap(whole, width, alignment.element_bytes), width), 1)


def regular_band(whole: "WeightedMap", width: int, alignment: Alignment, gradient: bool) -> RegularBandMap | None:
    results, indices = (whole.inputs, whole.outputs) if gradient else (whole.outputs, whole.inputs)
    own, rest = divmod(width * indices, results)
    vector = math.gcd(alignment.rows, own * alignment.channels)
    spills = own > min(most_slots(whole), _MOST_TERMS // (whole.taps * alignment.channels))
    if rest or (gradient and (vector == 1 or spills)):
        return None
    return RegularBandMap(whole, alignment, vector, own, width, gradient)


def band_of_a_ratio(whole: "WeightedGradMap", width: int, alignment: Alignment) -> RegularBandMap | None:
    """The narrowest that is worth a position. If it needs many loads, each touches too many cache lines."""
    least = min(next_power_of_2(math.ceil(alignment.reach / max(whole.density, 1))), width)
    for bits in range(least.bit_length() - 1, width.bit_length()):
        band = regular_band(whole, 1 << bits, alignment, True)
        if band and len(band.pieces) <= _MOST_PIECES:
            return band
    return None


def most_slots(whole: "WeightedMap") -> int:
    """Whose weights fit in a thread's registers."""
    return WEIGHT_REGISTERS // (whole.taps * (1 + whole.double))
