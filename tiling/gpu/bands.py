"""The tile for runs that are too long for single loads, and too short to pay for the masks of each row.

A thread loads the band of one result, or of one pixel of a few channels. Its masks serve every row, and some planes.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tiling.arithmetic import ceil_div, next_power_of_2, round_up
from tiling.gpu.jobs import Job
from tiling.gpu.long_sums import ENOUGH_THREADS, sharing_rows
from tiling.gpu.maps import COPY, Map, Usage, Vectors
from tiling.gpu.parameters import Functions, Words
from tiling.gpu.row_shares import FEW_CHANNELS, has_whole_pixels, pixel_shares
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import WARP, lines_touched, strain
from tiling.gpu.walks import planes_walk

_LEAST_TERMS, _LONG, _VERY_LONG, _MOST_TERMS = 5, 8, 24, 64  # along memory
_FULL_ROWS = 3.6  # terms on average; then four pay for a band that must be shifted
_LEAST_ROW = 96  # elements of the operand; a warp's shorter rows lie in too many cache lines
_LOAD_REGISTERS, _MOST_STEPS = 224, 8
_UNROLLED_REGISTERS, _TRIP_REGISTERS = 150, 128  # for all the rows of a result; for those of a trip, and their steps
_MOST_TRIP, _TRIP_COST = 5, 0.4  # in rows
_ROW_COST, _SKEW_COST = 20, 6  # instructions


class BandParameters(NamedTuple):
    FUNCTIONS: Functions  # this and the next are those of the map that it stands for
    whole: Any
    last: int  # the latest index at which a band may start
    words: Words
    CHANNELS: int  # slots of an index
    WIDTH: int  # those, rounded up
    MASKED: bool  # whether a slot may hold no term
    SURE: tuple[int, int]  # the span of those that always do


@dataclass(frozen=True)
class PlainBandMap(Map):
    functions = "plain_bands.BAND"
    adds_itself = True
    whole: Map
    indices: int  # of the operand's axis
    channels: int
    load_width: int
    start: int  # a band starts at a multiple of so many slots, as every row does
    end: int
    element_bytes: int

    @property
    def terms(self) -> int:
        return min(round_up(self.whole.terms + self.start - 1, self.start), self.indices)

    @property
    def sure(self) -> tuple[int, int]:
        """The last band may start early, to end with the axis. Only a long one's usual terms are worth a compile."""
        least = self.whole.spacing or self.whole.terms - 1
        known = self.whole.spacing or self.whole.least_terms >= least >= _LONG
        return (max(self.start - 1, self.terms - least) * self.channels, least * self.channels) if known else (0, 0)

    @property
    def skew(self) -> int:
        return self.load_width - self.start

    @property
    def vectors(self) -> int:
        return ceil_div(self.terms * self.channels + self.skew, self.load_width)

    @property
    def words(self) -> int:
        return self.vectors * self.load_width * self.element_bytes // 4

    @property
    def forecast(self) -> float:
        slots = self.terms * self.channels
        instructions = _ROW_COST + 2 * slots + self.vectors + self.words / 2
        instructions += _SKEW_COST + self.skew.bit_count() * (slots * self.element_bytes / 4 + 1) if self.skew else 0
        run_bytes = self.element_bytes * self.channels * self.whole.density
        return strain(instructions, self.vectors * lines_touched(WARP, 0, run_bytes), run_bytes)

    def parameters(self, usage: Usage) -> BandParameters:
        whole, pairs = self.whole, self.element_bytes == 2
        return BandParameters(
            FUNCTIONS=Functions(whole.functions),
            whole=whole.parameters(usage),
            last=self.indices - self.terms,
            words=Words.of(self.end, self.terms * self.channels, self.load_width, self.skew, pairs),
            CHANNELS=self.channels,
            WIDTH=next_power_of_2(self.channels),
            MASKED=self.start > 1 or not whole.spacing,
            SURE=self.sure,
        )


def find(job: Job) -> PlainBandMap | None:
    axis, fast = (job.summed or job.axes)[-1], job.axes[0]
    channels = 1 if axis is fast else fast.length
    few = fast.cut is None and channels <= FEW_CHANNELS + (job.size == 2)
    dense = axis is fast or (few and job.axes[1:2] == [axis] and has_whole_pixels(job))
    runs = all(each.map.consecutive for each in job.summed) and axis.map.consecutive
    if job.size > 4 or not (runs and dense and axis.operand_stride == channels) or axis.map.terms > _MOST_TERMS:
        return None
    indices = axis.operand_length
    rows = math.gcd(indices, *(other.operand_stride for other in job.others(axis))) if channels == 1 else 1
    widths = [width for width in (2, 4, 8) if width <= job.block_vector]
    ways = [(width, start) for width in widths for start in (1, 2) if rows % start == 0]
    bands = [PlainBandMap(axis.map, indices, channels, *way, job.operand_blocks[0], job.size) for way in ways]
    return min(bands, key=lambda band: band.forecast, default=None)


def pays(job: Job) -> PlainBandMap | None:
    """Single loads of so many terms would touch too many cache lines.

    Without channels, runs do as well for whole factors, in 32 bits, where terms fill a vector, and for few results.
    """
    if not job.large or len(job.summed) != 2 or (job.size != 2 and job.axes[0].map is not COPY):
        return None
    (rows, terms), spacing = (axis.map.terms for axis in job.summed), job.summed[-1].map.spacing
    if terms < (_LEAST_TERMS - 1 if job.size == 2 else _LONG) or not (band := find(job)):
        return None
    alike = rows == terms or (band.channels > 1 and terms >= _LONG)  # or each pair would be a compile
    if terms > _VERY_LONG:  # masks for all its slots would not fit in registers
        return band if alike and band.sure[1] and not spacing else None
    enough = job.summed[-1].length * band.channels >= WARP or (terms > _LONG and band.indices >= _LEAST_ROW)
    long = terms >= _LEAST_TERMS - (band.skew == 0 or band.whole.density >= _FULL_ROWS)
    few = terms > _LONG and job.elements < ENOUGH_THREADS
    as_runs = band.channels == 1 and (spacing or terms % _LONG == 0 or few)
    return band if alike and enough and long and not as_runs else None


def band_tile(job: Job, band: PlainBandMap | None = None) -> Tile:
    if not (band := band or find(job)):
        raise DoesNotFit("its terms lie in no short runs")
    axis, vectors, each = job.summed[-1], Vectors(band, band.start), band.words + 2  # registers for a row
    shares = [Share(axis, vectors=vectors)] if band.channels == 1 else pixel_shares(job.axes[0], axis, vectors, 1)
    rows = math.prod(other.map.terms for other in job.summed[:-1])
    unrolled = rows <= band.whole.terms and rows * each <= _UNROLLED_REGISTERS
    trips = range(max(min(_TRIP_REGISTERS // each, _MOST_TRIP), 1), 0, -1)[:3]
    trip = 0 if unrolled else min(trips, key=lambda trip: ceil_div(rows, trip) * (trip + _TRIP_COST))
    most = _LOAD_REGISTERS // (rows * each) if unrolled else _TRIP_REGISTERS // (trip * each)
    most = min(most, job.elements // (band.channels * ENOUGH_THREADS)) if rows > _LONG else most
    walk = planes_walk(job.axes[len(shares) :], job.boxes, min(max(most, 1), _MOST_STEPS))
    shared = len(job.summed) == 2 and band.whole.terms > _VERY_LONG
    apart = sharing_rows(rows, job.elements // band.channels, 4 * band.words) if shared else 1
    trip = apart if apart > 1 else trip
    walk = [replace(share, trip=trip, side_by_side=apart > 1) if share.map.loops else share for share in walk]
    return Tile("bands", [*shares, *walk], shares[0], job.threads // apart, may_spill=False)
