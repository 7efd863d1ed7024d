"""Forecasts the counts of a large volume's gradient with channels last, for the search of `volumes.py`.

A thread may then have a few channels of a rectangle of *voxels*, whose steps share their terms along both its sides.
A wider one loads fewer terms twice, but a warp's lanes lie further apart. So few channels take one voxel of each row.
"""

import math
from collections.abc import Iterator

from tiling.arithmetic import ceil_div
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY, Segments
from tiling.gpu.parts import in_parts_of
from tiling.gpu.shares import Share, Stream
from tiling.gpu.strain import KEPT_BYTES, LEAST_BYTES, LINE_BYTES, RESIDENT_THREADS, SECTOR_BYTES, WARP, weighted_strain
from tiling.gpu.streamed_rows import Row

STEPS = range(2, 7)  # along a row
_LOAD_COST, _EDGE_COST, _STORE_COST, _SEGMENT_COST, _WEIGHT_COST = 1.6, 0.6, 8, 50, 10  # instructions
_MOST_ISSUE, _MOST_L2 = 5.75, 1.85  # forecasts that are counted at about the limits
_PAIRED_RESIDENTS = 3 / 2  # most rows that are loaded in pairs leave registers for a third program
_WALKING = 1.04  # a factor on the strain. In L2, several volumes leave each a smaller block


def applies(job: Job, segments: Segments) -> bool:
    return segments.gradient and job.axes[0].map is COPY and job.axes[0].operand_stride == 1


def strain(job: Job, row: Row, stream: Stream) -> float:
    issue, lines, sectors, in_flight = counts(job, row, stream)
    return weighted_strain(issue, lines, sectors, in_flight) * (_WALKING if row.walks_planes else 1)


def shorter_parts(job: Job, row: Row, stream: Stream) -> Iterator[Stream]:
    """Where too few bytes would be under way. They load more slices twice, so L2 must keep a whole one."""
    if not applies(job, stream.segments) or counts(job, row, stream)[-1] >= LEAST_BYTES:
        return
    parts, segments = stream.parts.axis.length, stream.segments.length
    volume_bytes = _voxel_bytes(job) * math.prod(axis.length for axis in job.summed) * (1 + job.density)
    for length in sorted({ceil_div(segments, more) for more in range(parts + 1, 2 * parts + 1)} - {1, stream.length}):
        issue, _, sectors, _ = counts(job, row, cut := in_parts_of(stream, length))
        if issue <= _MOST_ISSUE and sectors <= _MOST_L2 and volume_bytes * length / segments <= KEPT_BYTES:
            yield cut


def counts(job: Job, row: Row, stream: Stream) -> tuple[float, float, float, float]:
    """Issue, L1, L2 and the bytes under way."""
    (tall, wide), depth, parts = row.inner, job.summed[0], stream.parts.axis.length
    threads = parts * row.threads(job) * math.prod(share.repeats for share in (tall, wide, *row.planes))
    stored, useful = depth.length / parts, job.moved_bytes / threads
    loaded = (stored + 1 - 1 / parts) * depth.map.density  # slices of a part
    issued = loaded if stream.in_turns else (stream.length + 1) * depth.map.density
    vectors, planes = row.results // row.fast.width, row.steps // wide.steps

    weights = _WEIGHT_COST * (tall.map.products[0] + wide.map.products[0])
    storing = (stream.length + 1) * (_STORE_COST * row.results + _SEGMENT_COST)
    instructions = weights + storing + issued * planes * _slice_cost(job, row)
    terms = planes * tall.map.terms * _present(wide)
    lines = loaded * terms * _lines(job, row, wide.map.density * wide.axis.operand_stride)
    lines += stored * vectors * _lines(job, row, wide.axis.result_stride)
    sectors = loaded * planes * _loaded_bytes(job, row) + stored * row.results * _stored_bytes(job, row)
    resident = RESIDENT_THREADS * (_PAIRED_RESIDENTS if stream.rows > 1 else 1)
    in_flight = min(threads, resident) * useful / math.ceil(issued / stream.rows)
    return instructions / useful, lines * LINE_BYTES / WARP / useful, sectors / useful, in_flight


def _slice_cost(job: Job, row: Row) -> float:
    """In instructions, for one plane. Terms that may lie beyond an edge, or that drift, are masked."""
    (tall, wide), width = row.inner, row.fast.width
    loads = tall.map.terms * wide.map.terms
    products = tall.map.terms * wide.map.products[0] + tall.map.products[0] * wide.steps
    masked = tall.map.density * wide.map.terms + wide.map.density * tall.map.terms * (wide.steps > 1)
    masked += loads * (not job.summed[2].map.is_regular)
    return loads * (_LOAD_COST + width * (job.size == 2)) + width * products + _EDGE_COST * masked


def _present(share: Share) -> float:
    """The terms that some lane of a warp loads. Steps load all that they may share."""
    return share.map.terms if share.steps > 1 else min(share.map.terms, 2 * share.map.density + 1 / 4)


def _voxel_bytes(job: Job) -> int:
    """That neighbouring lanes have. Of whole cache lines they have one."""
    whole = job.axes[0].length * job.size
    return whole if whole % LINE_BYTES else LINE_BYTES


def _lines(job: Job, row: Row, stride: float) -> float:
    """That an access touches, if the voxels of neighbouring results lie `stride` elements apart."""
    wide, vector, voxel = row.inner[1], row.fast.width * job.size, _voxel_bytes(job)
    apart, lanes, wraps = wide.steps * stride * job.size, voxel / vector, 1 / wide.count(())
    if LINE_BYTES % voxel == 0:
        return 1 + max(WARP / lanes - 1, 0) * (wraps + (1 - wraps) * min(apart / LINE_BYTES, 1))
    hop = wraps + (1 - wraps) * min((apart - voxel + vector) / LINE_BYTES, 1)
    return 1 + (WARP - 1) * (hop + (lanes - 1) * vector / LINE_BYTES) / lanes


def _loaded_bytes(job: Job, row: Row) -> float:
    """From a slice, for each thread. A program's threads share the terms between them."""
    (tall, wide), voxel, vectors = row.inner, _voxel_bytes(job), job.threads * row.fast.width * job.size
    rows = tall.map.density * (tall.steps + min(wide.count(()) * voxel / vectors, 1))
    ends = wide.map.terms * min(_padding(job), voxel / 2) * (vectors % voxel > 0)
    return rows * (wide.map.density * (wide.steps * vectors + min(voxel, vectors)) + ends) / job.threads


def _stored_bytes(job: Job, row: Row) -> float:
    """For each result."""
    piece = min(WARP * row.fast.width * job.size, _voxel_bytes(job) if row.inner[1].steps > 1 else math.inf)
    return job.size * (1 + _padding(job) / piece)


def _padding(job: Job) -> int:
    """The bytes of sectors that an average voxel shares with its neighbours."""
    return SECTOR_BYTES - math.gcd(SECTOR_BYTES, _voxel_bytes(job))
