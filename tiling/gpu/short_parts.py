"""Shortens the parts of a gradient with few results and long sums, such as a few masks that were upsampled by 16.

Its usual parts make too few programs for a GPU, which then waits for each of their many round trips. Shorter ones load
more rows twice, on SMs that would have been idle.
"""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, round_up
from tiling.gpu.jobs import Job
from tiling.gpu.parts import in_parts_of
from tiling.gpu.shares import Stream, Tile
from tiling.gpu.strain import NEEDED_BYTES, RESIDENT_THREADS, SMS

_FEWEST_BYTES = 2**19  # that are moved. With fewer, a call is mostly its launch
_LEAST_GAIN = 1.1  # of one length over a longer one


def shortened(job: Job, tile: Tile) -> Tile:
    """While a GPU holds all its threads at once. A cost is the bytes that all SMs could move in that time."""
    stream = tile.stream
    if not (stream and stream.segments.gradient and _FEWEST_BYTES <= job.moved_bytes < _waits(job, tile, stream)):
        return tile
    each = tile.positions_of(job.boxes[0])[1] // stream.parts.axis.length
    best, least = stream, math.inf
    for length in range(stream.length, 0, -1):
        way = in_parts_of(stream, length)
        programs = tile.programs(each * way.parts.axis.length)
        if programs * job.threads * tile.scale > RESIDENT_THREADS:
            break
        loaded = job.moved_bytes * way.parts.axis.length * (length + way.segments.taps - 1) / way.segments.length
        cost = max(_waits(job, tile, way), loaded * round_up(programs, SMS) / programs)
        if _LEAST_GAIN * cost <= least:
            best, least = way, cost
    return replace(tile, shares=[best.parts if share is stream.parts else share for share in tile.shares], stream=best)


def trips(job: Job, stream: Stream) -> int:
    """Of a part."""
    segments = stream.length + stream.segments.taps - 1
    if stream.in_turns:
        return math.ceil(min(segments * job.summed[0].map.density, stream.axis.operand_length) / stream.rows)
    return segments * ceil_div(max(stream.segments.outputs, 1), stream.rows)


def _waits(job: Job, tile: Tile, stream: Stream) -> int:
    """The bytes that a GPU could have moved during the round trips of a part."""
    return trips(job, stream) * tile.trips * NEEDED_BYTES
