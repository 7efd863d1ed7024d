"""The tile for short, much overlapping windows along the fastest axis, as in a moving average.

A thread loads a few whole windows as one run, and a warp's runs follow each other in memory. A sum passes through the
threads of all its windows, in order: each adds its own, and *relays* the sum to the next. A row's first thread begins a
few windows early, where a vector does, so that no slot has to be shifted into place.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tiling.arithmetic import ceil_div
from tiling.gpu import runs
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY, Map, Segments, Usage, Windows
from tiling.gpu.parameters import RELAY, Run
from tiling.gpu.shares import DoesNotFit, Share, Stream, Tile
from tiling.gpu.strain import L1_LIMIT, LINE_BYTES, WARP, strain

_MOST_BYTES, _MOST_RESULTS = 608, 32  # of a thread
_MOST_RELAYS, _FEW_RELAYS = 5, 3
_STORED = 8  # results at a time. A warp stores along memory, so a thread has the addresses of as many others
_POSITION_COST, _TERM_COST, _RESULT_COST = 450, 3.6, 8  # instructions


class SlidingParameters(NamedTuple):
    run: Run
    windows: int
    SIZE: int
    STEP: int
    EARLY: int  # the most windows by which a row begins early, one less than a power of two
    BITS: int  # the logarithm of a vector's slots
    WIDTH: int  # results in one store


@dataclass(frozen=True)
class SlidingMap(Map):
    functions = "sliding.SLIDING"
    whole: SlidingParameters

    @property
    def terms(self) -> int:
        return ceil_div(self.whole.SIZE, self.whole.STEP)

    def parameters(self, usage: Usage) -> SlidingParameters:
        return self.whole


class Sliding(NamedTuple):
    windows: Windows
    own: int  # windows of a thread
    parts: int  # threads of a row
    relays: int
    issue: float  # forecast instructions for each byte


def find(job: Job) -> Sliding | None:
    axis, *others = job.axes
    dense = axis.operand_stride == axis.result_stride == 1 and axis.cut is None
    windows = axis.map.as_windows() if dense and job.summed == [axis] else None
    if not windows or windows.stride != windows.size:
        return None
    (size, step, count, _), width, ways = windows, job.block_vector, []
    unit, rows = math.gcd(width, size), math.gcd(width, *(other.operand_stride for other in others))
    longest = axis.length + (width - rows) // unit * step  # with the windows that a row may begin early
    for own in (4, 8, 16, 32):
        relays, parts = ceil_div(size - step, own * step), ceil_div(longest, own * step)
        fits = own * size * job.size <= _MOST_BYTES and own * step <= _MOST_RESULTS and 0 < relays <= _MOST_RELAYS
        if fits and own * size % width == rows % unit == 0:
            each = (_POSITION_COST + own * (size * _TERM_COST + step * _RESULT_COST)) / (1 - relays / RELAY)
            ways.append(Sliding(windows, own, parts, relays, each * parts / (job.size * (count * size + axis.length))))
    return min(ways, key=lambda way: way.issue, default=None)


def pays(job: Job, in_lockstep: bool) -> Sliding | None:
    """A warp's single loads touch a cache line for each term. Lockstep is dear, but the least so for short rows."""
    in_vectors = job.size <= 4 and 2 * job.block_vector >= job.vector_elements
    if not job.large or not in_vectors or not (way := find(job)):
        return None
    (size, step, count, _), narrow = way.windows, job.size == 2
    if in_lockstep:
        return way if count * step >= 2 * size or (narrow and way.relays <= _FEW_RELAYS) else None
    lines = ceil_div(size, step) + narrow
    return way if lines >= L1_LIMIT and strain(way.issue, 0, 1) <= strain(0, lines * WARP / LINE_BYTES, 1) else None


def sliding_tile(job: Job, way: Sliding | None = None) -> Tile:
    if not (way := way or find(job)):
        raise DoesNotFit("its fastest axis has no short windows that lie end to end")
    (axis, *others), (size, step, count, _) = job.axes, way.windows
    run = runs.aligned(job, way.own * size)
    early, bits = run.WIDTH // math.gcd(run.WIDTH, size) - 1, run.WIDTH.bit_length() - 1
    windows = SlidingMap(SlidingParameters(run, count, size, step, early, bits, _STORED))
    parts = Share(Axis(COPY, way.parts, 0, 0, axis.logical))
    segments = Segments(ceil_div(axis.length, step), way.own, way.own, windows.terms, True)
    stream = Stream(axis._replace(map=windows), parts, segments, way.own, way.own)
    shares = [parts, *map(Share, others)]
    return Tile("sliding", shares, parts, job.threads, may_spill=False, stream=stream, lead=way.relays)
