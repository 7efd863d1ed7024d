"""Weighted maps along the operand's dense axis. A *band* is the aligned vectors that hold all of a thread's terms."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from tiling.arithmetic import ceil_div
from tiling.gpu.maps import Alignment, Band, Map, Usage, Vectors

if TYPE_CHECKING:
    from tiling.families.weighted_maps import WeightedGradMap, WeightedMap

_MOST_SLOTS = 72  # each of which holds a weight in a register
_MOST_LOADS = 4  # each touches all the cache lines of the warp's outputs
_PIECE = 32  # slots in each trip of a long band
_NEAR_LANES = 8  # bytes; further apart, a warp's loads waste less of their first and last lines


@dataclass(frozen=True)
class BandMap(Map):
    weighted = True
    whole: "WeightedMap"  # that it stands for

    @property
    def density(self) -> float:
        return self.whole.density


class RegularParameters(NamedTuple):
    whole: Any  # that map's
    length: int  # of the operand's axis
    PIECES: tuple[tuple[int, int], ...]  # the first slot and the width of each load
    STARTS: tuple[int, ...]  # the slot of each result's first term
    TERMS: int
    SLOTS: int  # from one thread's band to the next
    LOAD_WIDTH: int
    GRADIENT: bool


@dataclass(frozen=True)
class RegularBandMap(BandMap):
    """By a whole factor, every thread's `width` results find their terms in the same slots."""

    functions = "bands.REGULAR"
    adds_itself = True
    factor: int
    width: int
    load_width: int
    gradient: bool

    @property
    def terms(self) -> int:
        return self.whole.taps * (self.factor if self.gradient else 1)

    def parameters(self, usage: Usage) -> RegularParameters:
        factor, taps, results = self.factor, self.whole.taps, range(self.width)
        if self.gradient:
            length, slots = self.whole.outputs, self.width * factor
            starts = [result * factor + factor * (1 - taps) // 2 for result in results]
        else:
            length, slots = self.whole.inputs, self.width // factor
            starts = [(result - factor // 2) // factor + 1 - taps // 2 for result in results]
        start, stop, pieces = starts[0], starts[-1] + self.terms, []
        while start < stop:
            width = min(math.gcd(self.load_width, start), 1 << ((stop - start).bit_length() - 1))
            pieces.append((start, width))
            start += width
        sizes = self.terms, slots, self.load_width, self.gradient
        return RegularParameters(self.whole.parameters(usage), length, tuple(pieces), tuple(starts), *sizes)


class SharedParameters(NamedTuple):
    whole: Any
    length: int  # of the operand's axis
    FACTOR: int
    OWN: int  # slots from one thread's band to the next
    START: int  # the first slot, counted from those
    SLOTS: int
    TERMS: int  # of each result
    GRADIENT: bool


@dataclass(frozen=True)
class SharedBandMap(BandMap):
    """A regular band of two taps on a slow axis. Its results are a thread's steps, and a slot is an inner sum."""

    functions = "bands.SHARED"
    shares_terms = True
    factor: int
    steps: int
    gradient: bool

    @property
    def _own(self) -> int:
        return self.steps * self.factor if self.gradient else self.steps // self.factor

    @property
    def _beyond(self) -> int:
        """Slots on either side of a thread's own."""
        return self.factor // 2 if self.gradient else 1

    @property
    def terms(self) -> int:
        return self._own + 2 * self._beyond

    def parameters(self, usage: Usage) -> SharedParameters:
        whole = self.whole
        length, terms = (whole.outputs, 2 * self.factor) if self.gradient else (whole.inputs, 2)
        sizes = self.factor, self._own, -self._beyond, self.terms, terms
        return SharedParameters(whole.parameters(usage), length, *sizes, self.gradient)


class UnevenParameters(NamedTuple):
    whole: Any
    last: int  # the latest index at which a band may start
    end: int  # with RAGGED, the operand's elements
    SLOTS: int
    LOAD_WIDTH: int
    RAGGED: bool  # whether its last elements fill no whole vector
    SKEWED: bool
    PAIRS: bool
    SKIPS: bool


@dataclass(frozen=True)
class UnevenBandMap(BandMap):
    """A gradient with one result for each thread, and a weight for each slot.

    If it is `skewed`, rows are not aligned, and the vectors that are loaded are shifted down to the first term.
    """

    functions = "bands.UNEVEN"
    adds_itself = True
    whole: "WeightedGradMap"
    slots: int
    load_width: int
    skewed: bool
    pairs: bool  # whether its 16-bit slots are shifted and masked in pairs
    end: int

    @property
    def terms(self) -> int:
        return self.slots

    def parameters(self, usage: Usage) -> UnevenParameters:
        flags = self.skewed and self.end % self.load_width > 0, self.skewed, self.pairs, self.whole.starts_on_inputs
        sizes = self.slots, self.load_width, *flags
        return UnevenParameters(self.whole.parameters(usage), self.whole.outputs - self.slots, self.end, *sizes)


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
        trips = ceil_div(self.whole.span(self.load_width), self.terms)
        return LongParameters(self.whole.parameters(usage._replace(loop=True)), trips, self.terms, self.load_width)


def long_band(whole: "WeightedGradMap", alignment: Alignment) -> Band:
    width = math.gcd(alignment.rows, whole.outputs)
    return Band(Vectors(LongBandMap(whole, width, alignment.element_bytes), width), 1)


def regular_band(whole: "WeightedMap", factor: int, width: int, alignment: Alignment, gradient: bool) -> Band | None:
    slots = width * factor if gradient else width // factor
    vector = math.gcd(alignment.rows, slots)
    if not slots or (gradient and (vector == 1 or whole.taps * factor > _MOST_SLOTS)):
        return None
    return Band(Vectors(RegularBandMap(whole, factor, width, vector, gradient), vector), width)


def uneven_band(whole: "WeightedGradMap", alignment: Alignment) -> Band | None:
    """With the narrowest vectors that make few enough loads. Aligned ones come first, since they need no shifts."""
    pairs, aligned = alignment.element_bytes == 2, math.gcd(alignment.rows, whole.outputs)
    widths = [width for width in (1, 2, 4, 8) if pairs < width <= alignment.blocks]
    if whole.density < 1 or not widths:
        return None
    most_loads = _MOST_LOADS + 2 * (whole.density * alignment.element_bytes > _NEAR_LANES)
    for width in widths:
        skewed = width > aligned
        slots = whole.terms - whole.starts_on_inputs if skewed else whole.span(width)
        if ceil_div(slots + skewed * (width - 1), width) <= most_loads + (not skewed):
            break
    if width == 1 or slots > _MOST_SLOTS:
        return None
    return Band(Vectors(UnevenBandMap(whole, slots, width, skewed, pairs, alignment.end), 1 if skewed else width), 1)
