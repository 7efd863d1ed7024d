"""The tile for 16-bit runs that are too long for single loads, and too short to pay for a loop over their rows.

A thread loads the band of one result, or of one pixel of a few channels. Its masks serve every row, and some planes.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from tiling.arithmetic import ceil_div, next_power_of_2, round_up
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY, Map, Usage, Vectors
from tiling.gpu.parameters import Functions, Words
from tiling.gpu.row_shares import FEW_CHANNELS, pixel_shares
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import WARP, lines_touched, strain
from tiling.gpu.walks import planes_walk

_LEAST_TERMS, _MOST_TERMS = 5, 8  # on an axis
_FULL_ROWS = 3.6  # terms on average; then four pay for a band that must be shifted
_LOAD_REGISTERS, _MOST_STEPS = 224, 8
_ROW_COST, _SKEW_COST = 20, 6  # instructions


class BandParameters(NamedTuple):
    FUNCTIONS: Functions  # this and the next are those of the map that it stands for
    whole: Any
    last: int  # the latest index at which a band may start
    words: Words
    CHANNELS: int  # slots of an index
    WIDTH: int  # those, rounded up
    MASKED: bool  # whether a slot may hold no term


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

    @property
    def terms(self) -> int:
        return min(round_up(self.whole.terms + self.start - 1, self.start), self.indices)

    @property
    def skew(self) -> int:
        return self.load_width - self.start

    @property
    def vectors(self) -> int:
        return ceil_div(self.terms * self.channels + self.skew, self.load_width)

    @property
    def words(self) -> int:
        return self.vectors * self.load_width // 2

    @property
    def forecast(self) -> float:
        slots = self.terms * self.channels
        instructions = _ROW_COST + 2 * slots + self.vectors + self.words / 2
        instructions += _SKEW_COST + self.skew.bit_count() * (slots / 2 + 1) if self.skew else 0
        run_bytes = 2 * self.channels * self.whole.density
        return strain(instructions, self.vectors * lines_touched(WARP, 0, run_bytes), run_bytes)

    def parameters(self, usage: Usage) -> BandParameters:
        whole = self.whole
        return BandParameters(
            FUNCTIONS=Functions(whole.functions),
            whole=whole.parameters(usage),
            last=self.indices - self.terms,
            words=Words.of(self.end, self.terms * self.channels, self.load_width, self.skew, pairs=True),
            CHANNELS=self.channels,
            WIDTH=next_power_of_2(self.channels),
            MASKED=self.start > 1 or not whole.spacing,
        )


def find(job: Job) -> PlainBandMap | None:
    axis, fast = (job.summed or job.axes)[-1], job.axes[0]
    channels = 1 if axis is fast else fast.length
    pixels = fast.map is COPY and fast.cut is None and fast.has_strides(1, 1) and job.axes[1:2] == [axis]
    dense = axis is fast or (pixels and channels <= FEW_CHANNELS and axis.result_stride == channels)
    short = all(each.map.consecutive and each.map.terms <= _MOST_TERMS for each in job.summed)
    if job.size != 2 or not (axis.map.consecutive and dense and short and axis.operand_stride == channels):
        return None
    indices = round(axis.length * axis.map.density)
    rows = math.gcd(indices, *(other.operand_stride for other in job.others(axis))) if channels == 1 else 1
    widths = [width for width in (2, 4, 8) if width <= job.block_vector]
    ways = [(width, start) for width in widths for start in (1, 2) if rows % start == 0]
    bands = [PlainBandMap(axis.map, indices, channels, *way, job.operand_blocks[0]) for way in ways]
    return min(bands, key=lambda band: band.forecast, default=None)


def pays(job: Job) -> PlainBandMap | None:
    """Single loads of so many terms would touch too many cache lines. Exact or long ones do well as runs."""
    terms = [axis.map.terms for axis in job.summed]
    square = len(terms) == 2 and terms[0] == terms[1] >= _LEAST_TERMS - 1  # or each pair would be a compile
    if not job.large or not square or not (band := find(job)):
        return None
    enough = job.summed[-1].length * band.channels >= WARP
    long = band.whole.terms >= _LEAST_TERMS - (band.skew == 0 or band.whole.density >= _FULL_ROWS)
    as_runs = band.channels == 1 and (band.whole.spacing or band.whole.terms == _MOST_TERMS)
    return band if enough and long and not as_runs else None


def band_tile(job: Job, band: PlainBandMap | None = None) -> Tile:
    if not (band := band or find(job)):
        raise DoesNotFit("its terms lie in no short 16-bit runs")
    axis, vectors = job.summed[-1], Vectors(band, band.start)
    shares = [Share(axis, vectors=vectors)] if band.channels == 1 else pixel_shares(job.axes[0], axis, vectors, 1)
    registers = math.prod(other.map.terms for other in job.summed[:-1]) * (band.words + 2)
    most = min(max(_LOAD_REGISTERS // registers, 1), _MOST_STEPS)
    walk = planes_walk(job.axes[len(shares) :], job.boxes, most)
    return Tile("bands", [*shares, *walk], shares[0], job.threads, may_spill=False)
