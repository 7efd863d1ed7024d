"""The tile for short, much overlapping windows along the fastest axis, as in a moving average.

A thread streams along a part of a row. In each trip it loads a few whole windows as one run, adds them to the sums
that they overlap, and stores those that are finished. Its first trips only catch up with the windows before its part.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tiling.arithmetic import ceil_div, next_power_of_2, round_up
from tiling.gpu import runs, streams
from tiling.gpu.jobs import Job
from tiling.gpu.maps import Map, Segments, Usage
from tiling.gpu.parameters import Run
from tiling.gpu.shares import DoesNotFit, Share, Stream, Tile

_TRIP_BYTES, _STEPPING_BYTES = 400, 256  # at step 1 and at others, whose stores need more registers
_RAGGED_BYTES = 288  # in 16 bits, where the operand's last elements fill no vector and are held too
_TRIP_RESULTS, _LEAST_WINDOWS = 16, 4  # in a trip
_THREADS, _FEWEST_THREADS = 2**15, 12_000
_LEAST_PART = 3  # times the windows that are caught up with
_SCATTERED = 7  # terms; a warp's single loads would touch about as many times the cache lines that it needs
_SHORT = 14  # elements of a window; in lockstep, most terms would be absent


class SlidingParameters(NamedTuple):
    run: Run
    windows: int
    SIZE: int
    STEP: int
    EARLY: int  # windows before a part that are loaded
    WIDTH: int  # the results of a trip, rounded up


@dataclass(frozen=True)
class SlidingMap(Map):
    functions = "sliding.SLIDING"
    whole: SlidingParameters

    @property
    def terms(self) -> int:
        return ceil_div(self.whole.SIZE, self.whole.STEP)

    def parameters(self, usage: Usage) -> SlidingParameters:
        return self.whole


def find(job: Job) -> Stream | None:
    axis, *others = job.axes
    dense = axis.operand_stride == axis.result_stride == 1 and axis.cut is None
    if not dense or job.summed != [axis] or not (found := axis.map.end_to_end()):
        return None
    size, step, windows = found
    ragged = not _in_vectors(job, math.gcd(job.block_vector, job.operand_blocks[0]))
    most = _STEPPING_BYTES if step > 1 else _RAGGED_BYTES if ragged and job.size == 2 else _TRIP_BYTES
    fitting = min(most // (size * job.size), _TRIP_RESULTS // step)
    if fitting < _LEAST_WINDOWS or step >= size:
        return None
    trip, taps, count = 1 << (fitting.bit_length() - 1), ceil_div(size, step), ceil_div(axis.length, step)
    early = round_up(taps - 1, trip)
    parts = max(min(ceil_div(_THREADS * axis.length, job.elements), count // (_LEAST_PART * early)), 1)
    length = round_up(ceil_div(count, parts), trip)
    run = runs.whole(job, trip * size, trip * step, [*others, axis._replace(operand_stride=trip * size)], ragged)
    map = SlidingMap(SlidingParameters(run, windows, size, step, early, next_power_of_2(trip * step)))
    segments = Segments(count, trip, trip, taps, True)
    return Stream(axis._replace(map=map), streams.numbered(axis, segments, length), segments, length, trip)


def _in_vectors(job: Job, width: int) -> bool:
    return 2 * width >= job.vector_elements


def pays(job: Job, in_lockstep: bool) -> Stream | None:
    """In 16 bits, lockstep is dear unless a trip here has few results. In 32, it is so only for short windows."""
    windows = job.large and _in_vectors(job, job.block_vector) and job.size <= 4 and job.axes[0].map.end_to_end()
    if not windows or not (stream := find(job)):
        return None
    terms, threads = stream.segments.taps, stream.threads(job.elements)
    if job.size == 2:
        found = terms >= _SCATTERED and stream.rows * windows[1] > _LEAST_WINDOWS
    else:
        found = (in_lockstep or terms >= _SCATTERED) and windows[0] <= _SHORT
    return stream if found and threads >= _FEWEST_THREADS else None


def sliding_tile(job: Job, stream: Stream | None = None) -> Tile:
    if not (stream := stream or find(job)):
        raise DoesNotFit("its fastest axis has no short windows that lie end to end")
    shares = [stream.parts, *map(Share, job.axes[1:])]
    return Tile("sliding", shares, stream.parts, job.threads, may_spill=False, stream=stream)
