"""Decides whether a gradient's stream *holds* a trip: it then issues all its loads before it adds any.

Left to itself, ptxas often waits for each row before it loads the next, however many registers it may take. A trip is
then as many round trips to memory as it has rows.
"""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div
from tiling.gpu import short_parts
from tiling.gpu.jobs import Job
from tiling.gpu.row_steps import load_registers
from tiling.gpu.shares import Share, Stream, Tile
from tiling.gpu.strain import IN_FLIGHT_BYTES, SMS

_ROOM, _LIGHT = 204, 104  # `_registers`. With more ptxas may spill, and with more an SM holds only two programs
_FEW_LOADS = 96  # their registers, times the rows. ptxas issues fewer at once anyway
_MANY_ROWS = 3  # of a trip, which then has instructions to spare for fewer planes or shorter parts
_UNEVEN = 1.15  # times the usual trips, if some segments take one more


def held(job: Job, tile: Tile) -> Tile:
    """If that fits in registers, perhaps with a row less, and leaves enough threads."""
    if not (stream := _stream(tile)):
        return tile
    if _registers(job, tile, stream) > _ROOM and _can_spare_a_row(job, tile, stream):
        stream = stream._replace(rows=stream.rows - 1, side_by_side=False)
    registers = _registers(job, tile, stream)
    resident = SMS * (3 if registers <= _LIGHT and len(job.summed) == 2 else 2)
    if registers > _ROOM or stream.rows * _loads(job, tile, stream) < _FEW_LOADS:
        return tile
    if stream.rows > 1 and not _has_enough_bytes(job, tile, stream, resident):
        return tile
    tile = replace(tile, stream=stream, held=True)
    return short_parts.in_full_waves(job, tile, stream, resident) if _has_many_rows(job, tile, stream) else tile


def needs_fewer_planes(job: Job, tile: Tile) -> bool:
    stream = _stream(tile)
    return stream is not None and _has_many_rows(job, tile, stream) and _registers(job, tile, stream) > _ROOM


def _stream(tile: Tile) -> Stream | None:
    """If all that a trip adds can be loaded beforehand."""
    apart = not any(share.trip or (share.map.adds_itself and not share.map.load_registers) for share in tile.shares)
    return tile.stream if apart and tile.stream and tile.stream.segments.gradient else None


def _has_many_rows(job: Job, tile: Tile, stream: Stream) -> bool:
    """Of contiguous planes."""
    return stream.rows >= _MANY_ROWS and len(job.summed) == 2 and tile.fast.map.adds_itself


def _can_spare_a_row(job: Job, tile: Tile, stream: Stream) -> bool:
    """Of channels by about 8. Single 16-bit ones would then touch too many cache lines for their bytes."""
    words = tile.fast.width * job.size == 4 and tile.positions == job.threads and not stream.in_turns
    return words and stream.rows == 4 and stream.segments.outputs >= 2 * stream.rows


def _loads(job: Job, tile: Tile, stream: Stream) -> int:
    """The registers for those of a trip. Rows that lie side by side may go to several threads."""
    rows = ceil_div(stream.rows * tile.positions, int(job.threads * tile.scale))
    terms = math.prod(share.map.terms for share in tile.shares if not share.map.adds_itself)
    band = sum(share.map.load_registers for share in tile.shares)
    return rows * math.prod(map(_lone_steps, tile.shares)) * terms * (band or load_registers(1, tile.fast, job.size))


def _registers(job: Job, tile: Tile, stream: Stream) -> int:
    """For a trip's loads, the address of each step, the weights within a row, and the sums."""
    weights = sum(share.map.products[0] * _lone_steps(share) for share in tile.shares if share.map.weighted)
    sums = stream.segments.taps * tile.fast.width * math.prod(share.steps for share in tile.shares)
    return _loads(job, tile, stream) + math.prod(map(_lone_steps, tile.shares)) + weights + sums


def _lone_steps(share: Share) -> int:
    """Those that load their own terms."""
    return 1 if share.map.shares_terms else share.steps


def _has_enough_bytes(job: Job, tile: Tile, stream: Stream, resident: int) -> bool:
    """Under way in so many `resident` programs, unless those are all."""
    programs = tile.programs(tile.positions_of(job.boxes[0])[1]) * len(job.boxes) * tile.scale
    uneven = stream.segments.outputs < stream.segments.most_outputs and not stream.in_turns
    under_way = job.moved_bytes / (short_parts.trips(job, stream) * (_UNEVEN if uneven else 1))
    return programs <= resident or under_way * resident / programs >= IN_FLIGHT_BYTES
