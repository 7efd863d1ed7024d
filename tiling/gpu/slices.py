"""The tile for a linear gradient to a small volume. It adds as `bins.py` does, within a *slice* and then across them.

A program has one part of one volume. Each thread loads a row as a patch, and some rows of some slices lie side by side.
So every element is loaded once, and the weights within a slice are compiled in.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.gpu import across, patches, turns, volumes
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import LEAST_VECTOR_BYTES, Job
from tiling.gpu.parts import numbered
from tiling.gpu.patch_maps import Patch
from tiling.gpu.shares import DoesNotFit, Stream, Tile
from tiling.gpu.strain import SMS

_MOST_BYTES = 768  # of a row
_FEW_BINS, _MOST_BINS, _NARROW_BYTES = 32, 64, 288  # on an axis; more than a few leave registers only for such a row
_MOST_SLICES = 16  # side by side
_MOST_SUMS = 16  # of a thread, beside a row of more than a few bins
_NARROW_ROW = 8  # bins; in bands, a warp would have the short rows of many volumes
_SCALES = 1 / 4, 1 / 2, 1, 2  # times the usual threads
_MOST_PROGRAMS = 1024  # that are worth cutting parts for
_DRIFTING_COST = 6.2  # for each byte, by this tile's forecast: the usual stream's, if it must test most weights
_LEAST_FACTOR, _LEAST_DRIFTING_FACTOR = 3, 1.4
_FULL = 0.8  # of a patch's width; otherwise its exchange costs more than those tests
_RESIDENT_REGISTERS, _BUSY_BYTES = 2**16, 36 * 2**10  # of each SM
_START_COST, _GROUP_COST, _SLICE_COST, _STORE_COST = 270, 60, 25, 30  # instructions


class Slices(NamedTuple):
    patch: Patch
    apart: int  # rows of a slice that lie side by side,
    together: int  # and slices
    length: int  # of a part

    @property
    def threads(self) -> int:
        return self.apart * self.together


def _patch(job: Job) -> Patch | None:
    if len(job.summed) != 3 or not job.summed[0].map.loops or not turns.row_by_row(job):
        return None
    rows, patch = job.summed[1], patches.find(job, 1, _MOST_BYTES)
    if not patch or not across.share(job, 1):
        return None
    most = _MOST_BINS if patch.slots * job.size <= _NARROW_BYTES else _FEW_BINS
    return patch if max(rows.length, patch.results) <= most else None


def find(job: Job) -> Slices | None:
    patch = _patch(job)
    return min(_ways(job, patch), key=lambda way: _cost(job, way), default=None) if patch else None


def pays(job: Job) -> Slices | None:
    """Where the usual stream would have too many terms for its registers, or would have to test most weights."""
    if not job.large or len(job.summed) != 3 or job.block_vector * job.size < LEAST_VECTOR_BYTES:
        return None
    rows, row = job.summed[1:]
    if rows.map.density * row.map.density >= _LEAST_FACTOR**2 and row.length <= _FEW_BINS:
        in_bands = job.size > 2 and rows.map.is_regular and row.map.is_regular and row.length > _NARROW_ROW
        return None if in_bands else find(job)
    drifts = job.size == 2 and not (rows.map.has_a_simple_ratio and row.map.has_a_simple_ratio)
    may_pay = row.length >= _FULL * next_power_of_2(row.length) and row.map.density >= _LEAST_DRIFTING_FACTOR
    way = find(job) if drifts and may_pay else None
    return way if way and _cost(job, way) <= _DRIFTING_COST * job.moved_bytes and not volumes.is_easy(job) else None


def _ways(job: Job, patch: Patch) -> Iterator[Slices]:
    """With fewer rows side by side than a row has bins, a thread would hold the sums of several columns."""
    depth, least = job.summed[0], max(patch.width, across.LEAST_APART)
    most_parts = min(ceil_div(_MOST_PROGRAMS, _volumes(job, patch)), depth.length)
    lengths = sorted({ceil_div(depth.length, parts) for parts in range(1, most_parts + 1)})
    for scale, apart in product(_SCALES, (least, 2 * least)):
        together = int(job.threads * scale) // apart
        fits = patch.results <= _FEW_BINS or _sums(job, patch, job.threads * scale) <= _MOST_SUMS
        if fits and 1 <= together <= min(_MOST_SLICES, depth.operand_length):
            yield from (Slices(patch, apart, together, length) for length in lengths)


def _sums(job: Job, patch: Patch, threads: float) -> int:
    """Of a slice, that each holds."""
    return math.ceil(next_power_of_2(job.summed[1].length) * patch.width / threads)


def _volumes(job: Job, patch: Patch) -> int:
    return job.elements // (job.summed[0].length * job.summed[1].length * patch.results)


def _factor(depth: Axis) -> float:
    """Unless all segments are equal, that from corner to corner, which is the larger."""
    return depth.map.density if depth.map.has_a_simple_ratio else (depth.operand_length - 1) / max(depth.length - 1, 1)


def _cost(job: Job, way: Slices) -> float:
    """About the instructions of all threads. It is raised if those that run at once have too few bytes under way."""
    (depth, rows, _), (patch, apart, together, length) = job.summed, way
    parts, count = ceil_div(depth.length, length), _volumes(job, patch)
    slices = min((length + min(parts - 1, 2) / 2) * _factor(depth), depth.operand_length)  # of the longest part
    groups = ceil_div(math.ceil(slices), together)
    trips, round_trips = across.count_trips(job, patch, apart)
    sums = _sums(job, patch, way.threads)
    trip = across.trip_cost(patch, apart)
    group = _GROUP_COST + trips * trip + 1.5 * rows.length + together * (_SLICE_COST + 3 * sums)
    each = _START_COST + groups * group + length * (_STORE_COST + 2 * sums)

    row_bytes = patch.slots * job.size
    registers = min(70 + 0.45 * row_bytes + rows.length, 255)
    resident = min(count * parts / SMS, _RESIDENT_REGISTERS // (registers * way.threads))
    longest = groups * round_trips
    busy = resident * depth.operand_length * rows.operand_length * row_bytes / parts / longest
    return count * parts * way.threads * each * max(_BUSY_BYTES / busy, 1) / min(resident, 1)


def slices_tile(job: Job, way: Slices | None = None) -> Tile:
    if not (way := way or find(job)):
        raise DoesNotFit("it is no linear gradient to a small volume")
    depth = job.summed[0]
    segments, within, streamed = depth.map.segments(), across.share(job, way.apart), turns.row_by_row(job)
    assert segments and within and streamed
    parts = numbered(depth, segments, way.length)
    shares = across.with_a_patch(job, way.patch, [within, parts])
    stream = Stream(streamed, parts, segments, way.length, way.together, side_by_side=True, in_turns=True)
    scale = way.threads / job.threads
    return turns.in_turns(Tile("slices", shares, shares[0], 1, may_spill=False, stream=stream, scale=scale))
