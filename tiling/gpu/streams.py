"""The tiles for weighted sums, whose terms neighbouring results share.

A thread *streams* along the outermost axis that has sums. It adds up each row of the operand once, keeps that sum in
registers for all the results that weigh it, and finds the weights of the other axes only once.
"""

import math

from tiling.gpu import (
    columns,
    forward_streams,
    gradient_streams,
    gradient_turns,
    holding,
    row_shares,
    streamed_rows,
    turns,
    volumes,
)
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY, Segments
from tiling.gpu.parts import FEWEST_THREADS, most_threads, ordered
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.short_parts import shortened

_ONCE_ELEMENTS = 64  # of the larger tensor, that pay for all weights with no stream
_VOLUME_ELEMENTS = 16  # of a step of a gradient. More leave no room for shared steps, and make parts thin
_FEW_RESULTS = 2**14
_LINEAR_FACTOR, _CUBIC_FACTOR = 6, 2.9  # of upsampling that is mostly stores


def pays(job: Job) -> bool:
    """Unless the results are a few pixels of channels. The tile for long sums has more threads for those."""
    channels = job.axes[0].map is COPY and job.axes[0].operand_stride == 1
    few = channels and job.elements < _FEW_RESULTS and all(axis.length <= 2 for axis in job.summed)
    return job.weighted and not few


def is_mostly_stores(job: Job) -> bool:
    """Of an image. Then loads that lie far apart cost less than it does to find the weights of each result anew."""
    return len(job.summed) == 2 and job.density * (_CUBIC_FACTOR if job.cubic else _LINEAR_FACTOR) ** 2 <= 1


def stream_tile(job: Job, most_steps: int = 0) -> Tile:
    """Unless it is given, `most_steps` is what leaves enough threads. It bounds only the steps within a row."""
    job = row_shares.with_merged_pixels(job)
    if not job.summed or not all(axis.map.weighted for axis in job.summed):
        raise DoesNotFit("its sums have no weights")
    segments = None if job.summed[0] is job.axes[0] else job.summed[0].map.segments()
    if segments and not _shares_no_terms(job):
        return _streaming(job, segments, most_steps)
    if segments and job.large and (tile := _streaming(job, segments, most_steps)).turns:
        return tile
    return _weights_tile(job)


def _streaming(job: Job, segments: Segments, most_steps: int) -> Tile:
    if tile := volumes.find(job, segments):
        return _in_order(job, tile)
    along_rows = job.summed[1:]
    volume = segments.gradient and len(along_rows) > 1 and along_rows[0].map.is_regular
    widest = int(_VOLUME_ELEMENTS / math.prod(a.map.density for a in along_rows)) if volume else job.vector_elements
    fast, inner = row_shares.of_a_row(job, along_rows, widest, _most_channels(job))
    if _loops(inner):
        return shortened(job, gradient_streams.looping_tile(job, fast, segments))
    room = most_threads(job) * (2 - segments.gradient) // (FEWEST_THREADS * fast.width)
    row = streamed_rows.of(job, fast, inner, segments, most_steps or (2 if volume and room == 1 else room))
    tile = (gradient_turns if segments.gradient else forward_streams).unrolled_tile(job, row, segments)
    if row.walks_planes and holding.needs_fewer_planes(job, tile):
        fewer = gradient_turns.unrolled_tile(job, streamed_rows.with_half_the_planes(job, row), segments)
        if (fewer := _in_order(job, fewer)).held:
            return fewer
    return _in_order(job, tile)


def _weights_tile(job: Job) -> Tile:
    """With no stream, only planes share a thread's weights."""
    fast, inner = row_shares.of_a_row(job, job.summed, job.vector_elements, _most_channels(job))
    elements = fast.width * math.prod(max(axis.map.density, 1) for axis in job.summed)
    wanted = gradient_streams.SHARING_BYTES // job.size if _loops(inner) else _ONCE_ELEMENTS / elements
    inner = streamed_rows.in_trips(inner)
    most = streamed_rows.MOST_PLANES * (2 if job.large and job.size == 2 else 1)
    room = streamed_rows.room_for(min(wanted, most), streamed_rows.load_registers(inner, fast, job.size))
    shares = ordered(job, [fast, *inner, *streamed_rows.planes(job, room)])
    return Tile("weights", shares, shares[0], job.threads, may_spill=False)


def _loops(inner: list[Share]) -> bool:
    innermost = inner[-1].map if inner else COPY
    return innermost.in_pieces or (innermost.loops and innermost.terms > streamed_rows.MOST_TERMS)


def _shares_no_terms(job: Job) -> bool:
    """A gradient of many 16-bit planes that were halved or more. Unless in turns, each row would be a round trip."""
    planes = job.elements // math.prod(axis.length for axis in job.summed)
    lone = len(job.summed) == 2 and all(axis.map.terms == 1 for axis in job.summed)
    return lone and job.size == 2 and job.axes[0] is job.summed[-1] and planes >= streamed_rows.MOST_PLANES


def _in_order(job: Job, tile: Tile) -> Tile:
    return turns.in_turns(holding.held(job, shortened(job, columns.in_columns(job, tile))))


def _most_channels(job: Job) -> int:
    """In a vector, that leave enough threads. By a small factor, a large gradient makes up for few in turns."""
    in_turns = job.large and len(job.summed) == 2 and 1 < job.summed[0].map.density <= 2
    return most_threads(job) // (FEWEST_THREADS // (4 if in_turns else 2))


def stepping_tile(job: Job) -> Tile:
    """A stream with steps within its rows, however few threads that leaves."""
    tile = stream_tile(job, streamed_rows.MOST_PLANES)
    if tile.variant != "stepping stream":
        raise DoesNotFit("its rows have no room for steps")
    return tile
