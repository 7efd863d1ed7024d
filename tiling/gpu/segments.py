"""The tile for a linear gradient by a small factor to a small volume. Its short rows would lie in many cache lines.

The rows of a segment lie end to end, so a thread loads them as one run, and its neighbour has the next segment. It adds
each row as a patch, relays the sums across rows, and streams through the slices.
"""

from typing import NamedTuple

from tiling.arithmetic import ceil_div
from tiling.gpu import patches, runs, turns
from tiling.gpu.jobs import LEAST_VECTOR_BYTES, Job
from tiling.gpu.maps import COPY, SegmentRuns, Vectors
from tiling.gpu.parts import numbered
from tiling.gpu.patch_maps import Patch, SegmentMap
from tiling.gpu.shares import DoesNotFit, Share, Stream, Tile
from tiling.gpu.strain import IN_FLIGHT_BYTES

_MOST_BYTES, _PAIRED_BYTES = 288, 128  # of a run; the latter if two slices are loaded at once
_MOST_RESULTS, _MOST_IN_FLOAT32 = 32, 9  # of a row
_MOST_IF_THIN, _THIN = 26, 1.9  # the same, below this factor
_MOST_IF_ODD = 21
_MOST_IF_SPARE, _FULL = 16, 0.8  # the same, if a run has three rows or more, and on average under so many are its own
_LEAST_PART = 4  # segments


class Way(NamedTuple):
    patch: Patch
    rows: SegmentRuns


def find(job: Job) -> Way | None:
    if len(job.summed) != 3 or not job.summed[0].map.loops or not turns.row_by_row(job):
        return None
    across = job.summed[1]
    if not (patch := patches.find(job, 1, _MOST_BYTES)) or patch.others[0] is not across:
        return None
    rows = across.map.segment_runs() if across.operand_stride == patch.slots else None
    return Way(patch, rows) if rows and rows.OUTPUTS * patch.slots * job.size <= _MOST_BYTES else None


def pays(job: Job) -> Way | None:
    """A stream's warp loads longer rows well enough. A wide row's stores leave few registers, above all single ones."""
    if not job.large or len(job.summed) != 3 or job.block_vector * job.size < LEAST_VECTOR_BYTES:
        return None
    _, across, row = job.summed
    most = _MOST_IN_FLOAT32 if job.size > 2 else _MOST_IF_THIN if row.map.density < _THIN else _MOST_RESULTS
    results = row.length * row.result_stride
    if results > (min(most, _MOST_IF_ODD) if results % 2 else most) or not (way := find(job)):
        return None
    has_a_spare_row = max(across.map.density / _FULL, 2) < way.rows.OUTPUTS
    return None if has_a_spare_row and results > _MOST_IF_SPARE else way


def segments_tile(job: Job, way: Way | None = None) -> Tile:
    if not (way := way or find(job)):
        raise DoesNotFit("it is no linear gradient by a small factor to a small volume")
    (patch, rows), (depth, across, _) = way, job.summed
    run = runs.unpadded(job, rows.OUTPUTS * patch.slots, patch.others)
    map = SegmentMap(across.map, rows, patch.parameters(run, 1, 0, 0))
    together = 1 + (sum(run.PIECES) * job.size <= _PAIRED_BYTES)

    segments, streamed = depth.map.segments(), turns.row_by_row(job)
    assert segments and streamed
    volumes = job.elements // (depth.length * across.length * patch.results)
    wanted = ceil_div(IN_FLIGHT_BYTES, volumes * together * across.operand_length * patch.slots * job.size)
    length = ceil_div(depth.length, max(min(wanted, depth.length // _LEAST_PART), 1))
    parts = numbered(depth, segments, length)

    others = (parts if axis is depth else Share(axis) for axis in patch.others[1:])
    shares = [patch.results_share(job, COPY), Share(across, vectors=Vectors(map, 1), fitted=True), *others]
    stream = Stream(streamed, parts, segments, length, together, together > 1, in_turns=length < depth.length)
    return turns.in_turns(Tile("segments", shares, shares[0], job.threads, may_spill=False, stream=stream))
