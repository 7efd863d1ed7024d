"""Decides whether a gradient's stream *holds* a trip: it then issues all its loads before it adds any.

Left to itself, ptxas often waits for each row before it loads the next, however many registers it may take. A trip is
then as many round trips to memory as it has rows.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from tiling.gpu import held_registers, short_parts, turns
from tiling.gpu.jobs import Job
from tiling.gpu.shares import Stream, Tile
from tiling.gpu.strain import IN_FLIGHT_BYTES, LEAST_BYTES, SMS
from tiling.gpu.streamed_rows import MOST_ROWS

_ROOM, _LIGHT = 204, 108  # registers. With more ptxas may spill, and with more an SM holds only two programs
_FEW_LOADS = 96  # their registers, times the rows. ptxas issues fewer at once anyway
_MANY_ROWS = 3  # of a trip, which then has instructions to spare for fewer planes or shorter parts
_FEW_ROWS = 2, 3  # of a trip. Its batches may then cost no more than an SM's third program gains
_SELDOM = 0.2  # of the segments, that have a row more
_UNEVEN = 1.15  # times the usual trips, if some segments take one more


def held(job: Job, tile: Tile) -> Tile:
    """If that fits in registers, perhaps with other rows, and leaves enough threads."""
    if not (stream := _stream(tile)):
        return tile
    if (registers := held_registers.for_a_trip(job, tile, stream)) > _ROOM:
        return _with_other_rows(job, tile, stream, stream.rows - 1) or tile
    resident = SMS * (3 if registers <= _LIGHT and len(job.summed) == 2 else 2)
    if stream.rows * held_registers.for_loads(job, tile, stream) < _FEW_LOADS:
        return tile
    if stream.rows in _FEW_ROWS and not job.cubic and not _has_enough_bytes(job, tile, stream, resident):
        return tile
    if _leaves_lone_rows(job, stream) and (other := _with_other_rows(job, tile, stream, stream.rows + 1)):
        return other
    tile = replace(tile, held=True)
    return short_parts.in_full_waves(job, tile, stream, resident) if _has_many_rows(job, tile, stream) else tile


def would_spill(job: Job, tile: Tile) -> bool:
    stream = _stream(tile)
    return stream is not None and held_registers.for_a_trip(job, tile, stream) > _ROOM


def needs_fewer_planes(job: Job, tile: Tile) -> bool:
    return _has_planes(job, tile) and would_spill(job, tile)


def _leaves_lone_rows(job: Job, stream: Stream) -> bool:
    """After the trips of many segments. Such a row is not held, and may be several round trips."""
    trips, left = divmod(math.ceil(job.summed[0].map.density - _SELDOM), stream.rows)
    return job.large and trips > 0 and left == 1 and not (stream.in_turns or stream.side_by_side)


def _with_other_rows(job: Job, tile: Tile, stream: Stream, most: int) -> Tile | None:
    """As many as fit. If they are too few bytes, shorter parts make up for that."""
    for other in _other_trips(job, tile, stream, most) if tile.positions == job.threads else ():
        more = held_registers.more_in_turns(job, tile, other) if other.in_turns else 0
        if held_registers.for_a_trip(job, tile, other) + more <= _ROOM:
            return short_parts.shortened(job, replace(tile, stream=other, held=True), LEAST_BYTES)
    return None


def _other_trips(job: Job, tile: Tile, stream: Stream, most: int) -> Iterator[Stream]:
    """With over half the `most` rows. In turns they need not divide a segment."""
    axis = stream.axis if stream.in_turns else turns.row_by_row(job)
    fills = turns.fill_programs(job, tile.positions_of(job.boxes[0])[1] // stream.parts.axis.length)
    for rows in range(min(most, MOST_ROWS, stream.axis.operand_length), most // 2, -1):
        other = stream._replace(rows=rows, side_by_side=False)
        if axis and fills:
            yield other._replace(axis=axis, in_turns=True)
        if rows < stream.rows and _can_spare_a_row(job, tile, other):
            yield other


def _can_spare_a_row(job: Job, tile: Tile, fewer: Stream) -> bool:
    """Of a segment of about 8. Single 16-bit channels would then touch too many cache lines for their bytes."""
    words = tile.fast.width * job.size == 4
    return words and fewer.rows == _MANY_ROWS and fewer.segments.outputs >= MOST_ROWS and not fewer.in_turns


def _stream(tile: Tile) -> Stream | None:
    """If all that a trip adds can be loaded beforehand."""
    apart = not any(share.trip or (share.map.adds_itself and not share.map.load_registers) for share in tile.shares)
    return tile.stream if apart and tile.stream and tile.stream.segments.gradient else None


def _has_many_rows(job: Job, tile: Tile, stream: Stream) -> bool:
    return stream.rows >= _MANY_ROWS and _has_planes(job, tile)


def _has_planes(job: Job, tile: Tile) -> bool:
    """Contiguous ones."""
    return len(job.summed) == 2 and tile.fast.map.adds_itself


def _has_enough_bytes(job: Job, tile: Tile, stream: Stream, resident: int) -> bool:
    """Under way in so many `resident` programs, unless those are all."""
    programs = short_parts.count_programs(job, tile, stream) * tile.scale
    uneven = stream.segments.outputs < stream.segments.most_outputs and not stream.in_turns
    under_way = job.moved_bytes / (short_parts.trips(job, stream) * (_UNEVEN if uneven else 1))
    return programs <= resident or under_way * resident / programs >= IN_FLIGHT_BYTES
