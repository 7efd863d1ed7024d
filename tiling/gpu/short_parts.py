"""Shortens the parts of a gradient with few results and long sums, such as a few masks that were upsampled by 16.

Its usual parts make too few programs for a GPU, which then waits for each of their many round trips. Shorter ones load
more rows twice, on SMs that would have been idle. They may also fill a last wave of programs.
"""

import math
from itertools import chain

from tiling.arithmetic import ceil_div, round_up
from tiling.gpu.jobs import Job
from tiling.gpu.parts import in_parts_of, with_stream
from tiling.gpu.shares import Stream, Tile
from tiling.gpu.strain import NEEDED_BYTES, RESIDENT_THREADS, SMS
from tiling.gpu.turns import in_turns

_FEWEST_BYTES = 2**19  # that are moved. With fewer, a call is mostly its launch
_LEAST_GAIN = 1.1  # of one length over a longer one
_MANY_WAVES = 4  # beyond which the last hardly counts
_MOST_RELOADED = 1.06  # times the bytes of the usual parts, to fill it
_ALONE = 2  # times its round trips: a lone warp also waits for its own instructions


def shortened(job: Job, tile: Tile, needed: int = NEEDED_BYTES) -> Tile:
    """For so many bytes under way, while a GPU holds all its threads at once.

    A cost is the bytes that all SMs could move in that time.
    """
    stream = tile.stream
    if not (stream and stream.segments.gradient):
        return tile
    if not _FEWEST_BYTES <= job.moved_bytes < _waits(job, tile, stream, needed):
        return tile
    best, least = stream, math.inf
    for length in range(stream.length, 0, -1):
        way = in_parts_of(stream, length)
        programs = count_programs(job, tile, way)
        if programs * job.threads * tile.scale > RESIDENT_THREADS:
            break
        cost = max(_waits(job, tile, way, needed), _loaded(job, way) * round_up(programs, SMS) / programs)
        if _LEAST_GAIN * cost <= least:
            best, least = way, cost
    return with_stream(tile, best)


def in_full_waves(job: Job, tile: Tile, stream: Stream, resident: int) -> Tile:
    """A GPU runs its programs in *waves* of so many. A last one of only a few takes as many round trips as any."""
    parts, best, least = stream.parts.axis.length, stream, math.inf
    shorter = (in_parts_of(stream, ceil_div(stream.segments.length, n)) for n in range(parts + 1, 2 * parts + 1))
    for way in chain([stream], shorter):
        programs, loaded = count_programs(job, tile, way), _loaded(job, way)
        if loaded > _MOST_RELOADED * _loaded(job, stream) or not resident < programs < _MANY_WAVES * resident:
            break
        last = loaded * ((programs - 1) % resident + 1) / programs
        if _LEAST_GAIN * (cost := loaded - last + max(last, _ALONE * _waits(job, tile, way))) <= least:
            best, least = way, cost
    return with_stream(tile, best)


def count_programs(job: Job, tile: Tile, stream: Stream) -> int:
    """If it had that stream. In turns, each part fills programs of its own."""
    tile = in_turns(with_stream(tile, stream))
    return tile.programs(tile.positions_of(job.boxes[0])[1]) * len(job.boxes)


def _loaded(job: Job, stream: Stream) -> float:
    """The bytes that all parts move. Each loads some segments of the one before."""
    segments = stream.parts.axis.length * (stream.length + stream.segments.taps - 1)
    return job.moved_bytes * segments / stream.segments.length


def trips(job: Job, stream: Stream) -> int:
    """Of a part."""
    segments = stream.length + stream.segments.taps - 1
    if stream.in_turns:
        return math.ceil(min(segments * job.summed[0].map.density, stream.axis.operand_length) / stream.rows)
    return segments * ceil_div(max(stream.segments.outputs, 1), stream.rows)


def _waits(job: Job, tile: Tile, stream: Stream, needed: int = NEEDED_BYTES) -> int:
    """The bytes that a GPU could have moved during the round trips of a part."""
    return trips(job, stream) * tile.trips * needed
