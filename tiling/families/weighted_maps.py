"""The index maps of linear and cubic resizing.

Output `o` lies at `position(o) = step * (o + half) - half`. Its *segment* is the input at or before that, from -1 to
`inputs - 1`, and its *taps* are the 2 or 4 inputs around the segment.
"""

import bisect
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tiling.arithmetic import ceil_div, f32, round_up
from tiling.families.band_maps import RegularBandMap, band_of_a_ratio, long_band, regular_band
from tiling.families.bin_maps import BinsMap
from tiling.families.cubic import cubic_taps
from tiling.families.nearest_maps import search_window
from tiling.families.pane_maps import PaneMap
from tiling.families.relayed_maps import relayed_bands
from tiling.families.row_maps import RowsGradMap, RowsMap, SparseRowsGradMap, TableGradMap, TableMap
from tiling.families.shared_maps import FittedBandMap, SharedBandMap
from tiling.gpu.maps import Alignment, Band, Map, SegmentRuns, Segments, Usage, Weights

_EXACT_POSITIONS = 2**22  # outputs for which a step that is a power of two rounds nothing
_SELDOM = 0.1  # of the segments may have one output more than the usual number
_SELDOM_IF_LONG, _LONG_SEGMENT = 0.35, 3  # a stream of those has round trips to spare
_MOST_STREAMED_STEP = 2  # beyond it, most rows that a forward stream loads would be no taps
_LEAST_STEP = 2.0**-40  # below it, all outputs lie in one segment
_LONG_TERMS = 32  # more are not loaded singly
_FEW_OUTPUTS, _NEARLY_WHOLE = 2**12, 0.05
_PHASES = 2  # long segments for each slot of a vector: then one is all but sure to begin in its last
_EXACT_INPUTS = 2**24
_DRIFTING_OUTPUTS = 2**16
_SHORT_PERIOD = 4  # inputs
_ROW_BY_ROW_STEP = 0.9  # however positions are rounded, none then passes a whole segment
_FRACTION_BITS = 16
_MOST_RELAYS = 12  # positions of each 32 that own nothing
_DOUBLED_INPUTS = 2**11  # up to which rounding moves a position by less than its distance from an input


class Positions(NamedTuple):
    step: tuple[float, ...]  # Triton passes floats in single precision, so a double comes in three parts
    half: float
    start: float  # an output before this position lies in segment -1
    inputs: int
    TAPS: int
    DOUBLE: bool
    SHORT: bool  # whether the index of every input is exact as a float


class WeightedParameters(NamedTuple):
    forward: Positions
    inverse_step: float
    outputs: int
    terms: int
    SEARCH_BITS: int
    SEARCH_BEFORE: int
    UNROLLED: int  # terms whose weights are found at once; 0 in a loop
    SURE: int  # a bit for each of those that every result of a gradient has


@dataclass(frozen=True)
class WeightedMap(Map):
    functions = "weighted.FORWARD"
    cost = 20
    weighted = True
    gradient: ClassVar[bool] = False
    inputs: int
    outputs: int
    step: float
    half: float
    taps: int
    double: bool

    @property
    def terms(self) -> int:
        return self.taps

    @property
    def sure_terms(self) -> int:
        """See `WeightedParameters.SURE`."""
        return 0

    @property
    def density(self) -> float:
        return self.inputs / self.outputs

    @property
    def _inverse_step(self) -> float:
        return 1 / max(self.step, _LEAST_STEP)

    @property
    def is_identity(self) -> bool:
        lone = self.inputs == 1 and (self.taps == 2 or not self.half)  # else rounded cubic weights need not add up to 1
        return self.inputs == self.outputs and (lone or self._exact_factor == 1)

    @property
    def _exact_factor(self) -> int:
        """The inverse of the step, if that is a power of two and no position is rounded; else 0."""
        exact = math.frexp(self.step)[0] == 0.5 and 1 / _EXACT_POSITIONS <= self.step <= 1
        return int(1 / self.step) if exact and self.outputs <= _EXACT_POSITIONS else 0

    @property
    def doubles_corner_to_corner(self) -> bool:
        """Then positions drift by so little that each output has the taps that it has without `align_corners`."""
        if self.half or self.taps != 2 or self.outputs != 2 * self.inputs or not 2 <= self.inputs <= _DOUBLED_INPUTS:
            return False
        step = (self.inputs - 1) / (self.outputs - 1)
        return self.step == (step if self.double else f32(step))

    @property
    def _whole_factor(self) -> int:
        if self.doubles_corner_to_corner:
            return 2
        factor = self._exact_factor
        return factor if factor > 1 and self.half and self.outputs == factor * self.inputs else 0

    @property
    def _keeps_its_ratio(self) -> bool:
        """Whether positions stay nearer to the exact ones than those are to any input that they do not lie on."""
        drift = abs(self.step * self.outputs - self.inputs) + self.inputs * 2.0**-22
        return self.half > 0 and 4 * drift * self.outputs < math.gcd(self.inputs, self.outputs)

    @property
    def ratio(self) -> tuple[int, int]:
        """The inputs and the outputs after which its taps repeat, or zeros."""
        periods = math.gcd(self.inputs, self.outputs)
        repeats = self._whole_factor or self._keeps_its_ratio
        return (self.inputs // periods, self.outputs // periods) if repeats else (0, 0)

    @property
    def has_a_simple_ratio(self) -> bool:
        return 0 < self.ratio[0] <= _SHORT_PERIOD or self.starts_on_inputs

    @cached_property
    def _ends_with_its_inputs(self) -> bool:
        """Then the segments at either end are only cut short. A false scale may add or drop whole ones."""
        fits = self.outputs <= _DRIFTING_OUTPUTS and _DRIFTING_OUTPUTS**-1 <= self.step < self.taps / 2
        return fits and self._segment(self.outputs - 1) < self.inputs <= self._segment(self.outputs) + 1

    @property
    def starts_on_inputs(self) -> bool:
        """Whether the first output of every segment lies exactly on one."""
        return self._exact_factor > 0 and not self.half

    @property
    def is_cubic(self) -> bool:
        return self.taps == 4

    @property
    def is_regular(self) -> bool:
        return self.taps == 2 and self._whole_factor > 0

    def in_a_band(self, width: int, alignment: Alignment) -> Band | None:
        regular = regular_band(self, width, alignment, False) if self._whole_factor else None
        return regular.band if regular else None

    def for_steps(self, steps: int) -> Map | None:
        if self.is_regular:
            return SharedBandMap(self, steps) if self.gradient or steps % self._whole_factor == 0 else None
        return SharedBandMap(self, steps) if self._ends_with_its_inputs else None

    def row_by_row(self) -> Map | None:
        return RowsMap(self) if self._is_single_linear and self.inputs < _EXACT_INPUTS else None

    def by_tables(self) -> Map | None:
        fits = self.is_cubic and self.inputs >= self.taps and not self.double
        return (TableGradMap if self.gradient else TableMap)(self) if fits else None

    @property
    def _positions(self) -> np.ndarray:
        """Of all outputs, rounded as in the kernel. Only for a short axis."""
        real: Any = np.float64 if self.double else np.float32
        return np.arange(self.half, self.outputs, dtype=real) * self.step - self.half

    @property
    def _is_single_linear(self) -> bool:
        """Whether it has two taps, with weights in single precision."""
        return self.taps == 2 and not self.double

    @property
    def linear_taps(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each output: its first tap, and the weight of its second."""
        later, first = np.modf(self._positions.clip(0, self.inputs - 1))
        return first.astype(int), later

    def weighed(self, most: int) -> Weights | None:
        short = (self.outputs if self.gradient else self.inputs) <= most
        return self._weights if short and not self.double else None

    @cached_property
    def _weights(self) -> Weights:
        if self.is_cubic:
            first, weights = cubic_taps(self._positions, self.inputs)
        else:
            first, later = self.linear_taps
            weights = [1 - later, later]
        index = np.arange(self.inputs)[:, None]
        matrix = np.sum([(first + tap == index) * weight for tap, weight in enumerate(weights)], 0)
        matrix = matrix if self.gradient else matrix.T
        terms = tuple(tuple(row.nonzero()[0].tolist()) for row in matrix)
        return Weights(terms, tuple(tuple(row[row != 0].tolist()) for row in matrix))

    def _segment(self, output: int) -> int:
        real: Any = float if self.double else f32
        middle = output + self.half if output < _EXACT_POSITIONS else real(real(output) + self.half)
        return math.floor(real(real(middle * self.step) - self.half))

    def _first_output(self, segment: int, latest: int) -> int:
        """Of that segment or a later one, but at most `latest`. Usually one position shows that it is no earlier."""
        if latest <= 0 or self._segment(latest - 1) < segment:
            return max(latest, 0)
        return bisect.bisect_left(range(latest), segment, key=self._segment)

    def outputs_of(self, segments: int) -> tuple[float, float]:
        """Bounds on the distance between two inputs so many apart, in outputs. Positions are rounded."""
        error = self._error if segments else 0
        return segments * self._inverse_step - error, segments * self._inverse_step + error

    def inputs_between(self, outputs: int) -> tuple[float, float]:
        """Bounds on the distance between two outputs so many apart, in inputs."""
        error = self._error if outputs else 0
        return (outputs - error) * self.step, (outputs + error) * self.step

    @property
    def _error(self) -> float:
        """Of the distance between two positions, in outputs."""
        exact = math.frexp(self.step)[0] == 0.5 and self.outputs <= _EXACT_POSITIONS
        return 0 if exact else self.outputs * 2.0**-21

    def most_outputs(self, segments: int) -> int:
        """A bound on the outputs that so many neighbouring segments have."""
        if self.doubles_corner_to_corner:
            return min(2 * segments, self.outputs)
        usual = self.outputs_of(segments)[1]
        return self.outputs - self._first_output(self.inputs - segments, self.outputs - math.ceil(usual))

    @cached_property
    def _outputs_of_a_segment(self) -> tuple[int, int]:
        most, seldom = self.most_outputs(1), _SELDOM_IF_LONG if self._inverse_step > _LONG_SEGMENT else _SELDOM
        return min(math.ceil(self._inverse_step - seldom), most) if self.step <= 1 else 0, most

    def segments(self) -> Segments | None:
        fits = self.step <= _MOST_STREAMED_STEP
        return Segments(self.inputs + 1, *self._outputs_of_a_segment, self.taps, False) if fits else None

    def parameters(self, usage: Usage) -> Any:
        high = f32(self.step)
        middle = f32(self.step - high)
        parts = (high, middle, f32(self.step - high - middle)) if self.double else (high,)
        start = _LEAST_STEP if self.doubles_corner_to_corner else 0.0
        forward = Positions(parts, self.half, start, self.inputs, self.taps, self.double, self.inputs < _EXACT_INPUTS)
        sizes = f32(self._inverse_step), self.outputs, self.terms, *search_window(self.outputs)
        return WeightedParameters(forward, *sizes, *((0, 0) if usage.loop else (self.terms, self.sure_terms)))


@dataclass(frozen=True)
class WeightedGradMap(WeightedMap):
    functions = "weighted.GRADIENT"
    cost = 60
    loops = gradient = True
    most_unrolled = 16

    @cached_property
    def terms(self) -> int:
        """An uneven factor's bound changes from size to size, and each value is a compile."""
        terms = self.most_outputs(self.taps)
        return min(terms if terms <= 8 else round_up(terms, 2 if terms <= 16 else 4), self.outputs)

    @property
    def sure_terms(self) -> int:
        """Of two taps, only the first term can lie on an input. The inputs at either end have the fewest."""
        if self.taps > 2 or self.outputs > _EXACT_POSITIONS or self.inputs < 2 or self.step > 1:
            return 0
        if factor := self._whole_factor:
            return 2 ** (3 * factor // 2) - 1
        for count in (self.terms * 5 // 8, self.terms * 3 // 8):
            ends = count > 2 and self._segment(count - 1) < 1 and self._segment(self.outputs - count) >= self.inputs - 2
            if ends and count <= 2 * self._inverse_step - 1:
                return 2**count - 2
        return 0

    def span(self, width: int, segments: int) -> int:
        """A bound on the outputs in those aligned vectors of `width` that hold so many neighbouring segments."""
        corners, longer = not self.half, segments * self._inverse_step % 1  # that part of them has an output more
        period = (self.inputs - corners) // max(math.gcd(self.inputs - corners, self.outputs - corners), 1)
        tight = _NEARLY_WHOLE < longer < 1 - _NEARLY_WHOLE and (width == 1 or period * longer >= _PHASES * width)
        if tight or self.outputs > _FEW_OUTPUTS:
            most = self._outputs_of_a_segment[1] if segments == 1 else self.most_outputs(segments)
            return min(round_up(most + width - 1, width), self.outputs)
        return round_up(int((self._firsts[segments:] - (self._firsts[:-segments] & -width)).max()), width)

    def tested_slots(self, slots: int, width: int) -> int:
        """Of a segment's band, which starts on a vector of `width` or ends with the axis.

        With two taps, only a segment's first output can lie on an input. The last segment has no second tap.
        """
        if self.taps > 2 or self.outputs > _EXACT_POSITIONS:
            return slots
        latest, start = min(self.inputs - 2, self._segment(self.outputs - 1)), self.outputs - slots
        later = range(start + width - 1, self.outputs)
        return width + bisect.bisect_left(later, latest, key=self._segment)

    def fills_closed_bands(self, slots: int) -> bool:
        """A *closed* band has the outputs after one input, up to and with any that lies on the next.

        Whether all fit in so many `slots`, all but the last begin in the first slot, and only the last slot is on one.
        """
        if self.taps > 2 or self.outputs > _FEW_OUTPUTS:
            return False
        positions = self._positions
        inputs = np.arange(-1, self.inputs, dtype=positions.dtype)
        firsts = positions.searchsorted(inputs, "right")
        counts, on_inputs = np.diff(firsts), positions[firsts[2:] - 1] == inputs[2:]
        fit = firsts[-2] + slots <= self.outputs <= firsts[-1] + slots and 0 < counts.min() <= counts.max() <= slots
        return bool(fit and (counts[1:][on_inputs] == slots).all())

    @cached_property
    def _firsts(self) -> np.ndarray:
        """The first output of each segment whose outputs are terms, and then their end."""
        positions, reach = self._positions, self.taps // 2
        firsts = positions.searchsorted(np.arange(-reach, self.inputs + reach, dtype=positions.dtype))
        firsts[-self.taps // 2 :] = self.outputs
        firsts[1] += self.doubles_corner_to_corner  # its first output counts as lying before the first input
        return firsts

    @property
    def density(self) -> float:
        return self.outputs / self.inputs

    def segments(self) -> Segments:
        return Segments(self.inputs, *self._outputs_of_a_segment, self.taps, True)

    def for_steps_of_this_length(self, steps: int) -> Map | None:
        shared = self.for_steps(steps)
        short = self._is_single_linear and self.outputs <= _FEW_OUTPUTS
        return FittedBandMap(self, steps) if shared and short and not self.is_regular else shared

    @cached_property
    def uses(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each input: its first term, the first output of its segment, and the end of its terms."""
        positions, inputs = self._positions.clip(0, self.inputs - 1), np.arange(self.inputs, dtype=np.float32)
        return positions.searchsorted(inputs - 1, "right"), self._firsts[1:-1], positions.searchsorted(inputs + 1)

    def for_all_steps(self, most: int) -> Map | None:
        return BinsMap(self) if self._is_single_linear and self.outputs <= most else None

    def row_by_row(self) -> Map | None:
        return RowsGradMap(self) if self._is_single_linear and self._skips_no_segment else None

    def by_sparse_rows(self) -> Map | None:
        fits = self._is_single_linear and self.step > _ROW_BY_ROW_STEP and self.inputs < _EXACT_INPUTS
        return SparseRowsGradMap(self) if fits else None

    def in_a_pane(self) -> Map | None:
        return PaneMap(self) if not self.double and self._skips_no_segment else None

    @property
    def _skips_no_segment(self) -> bool:
        return self.step <= _ROW_BY_ROW_STEP and self._ends_with_its_inputs

    def segment_runs(self) -> SegmentRuns | None:
        if self.outputs > _FEW_OUTPUTS or not self.row_by_row():
            return None
        one, firsts = 1 << _FRACTION_BITS, self._firsts
        slope = round((self._whole_factor or self._inverse_step) * one)
        line = np.arange(-1, self.inputs) * slope
        offset = int(((firsts[1:-1] + 1) * one - 1 - line[1:]).min())
        most = int((firsts[1:] - ((line + offset) // one).clip(0)).max())
        return SegmentRuns(slope, offset, self.outputs - most, most, _FRACTION_BITS)

    def in_a_band(self, width: int, alignment: Alignment) -> Band | None:
        regular = self._regular_band(width, alignment)
        if alignment.channels > 1:
            return regular.band if regular else None
        if bands := [band for band in (*relayed_bands(self, alignment), regular) if band]:
            return min(bands, key=lambda band: band.forecast).band
        return long_band(self, alignment) if self.terms > _LONG_TERMS else None

    def with_channels(self, alignment: Alignment) -> Map | None:
        singly = relayed_bands(self, alignment._replace(blocks=1))
        return next(singly, None) if (self.taps - 1) * alignment.channels <= _MOST_RELAYS else None

    def _regular_band(self, width: int, alignment: Alignment) -> RegularBandMap | None:
        if factor := self._whole_factor:
            return regular_band(self, min(width, ceil_div(alignment.reach, factor)), alignment, True)
        return band_of_a_ratio(self, width, alignment) if self._keeps_its_ratio else None
