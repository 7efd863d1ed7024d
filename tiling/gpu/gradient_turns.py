"""A gradient's stream in turns. It takes its rows as they come, so a trip may have any number, of any segments.

That pays by an uneven factor or for a downsampling (`turns.py`), and in a tensor of a few tens of megabytes. A GPU
holds all the threads of such a tensor at once, and waits for as many round trips as one part has.
"""

import math
from collections.abc import Iterator

from tiling.gpu import gradient_streams, turns
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.maps import Segments
from tiling.gpu.parts import numbered
from tiling.gpu.shares import Stream, Tile
from tiling.gpu.short_parts import trips
from tiling.gpu.strain import IN_FLIGHT_BYTES, RESIDENT_THREADS, SM_REGISTERS
from tiling.gpu.streamed_rows import MOST_PLANES, MOST_ROWS, Row, with_half_the_planes

_TRIP_BYTES = 192  # that a trip should load
_LOAD_REGISTERS, _BAND_REGISTERS = 96, 144  # for those loads, and if they are relayed bands
_OTHER_REGISTERS = 64  # of a thread, beside those for its loads
_LEAST_ROWS = 4  # of a trip, that are worth a compile more
_SPARSE_ROWS = 4  # with their stores, those are enough bytes for a trip
_LEAST_GAIN = 1.1  # over the usual stream
_START_COST, _ROW_COST = 64, 4  # of a thread's weights and of a row's, in elements. By segments the latter is double
_SHORT_PART, _LONGEST = 8, 32  # segments; the most that are tried


def unrolled_tile(job: Job, row: Row, segments: Segments) -> Tile:
    """In turns if that pays, and else segment by segment."""
    sparse = turns.sparse_axis(job, row.threads(job)) if _sparse_rows(row) else None
    if axis := sparse or turns.paying_axis(job, row.threads(job)):
        row_bytes = job.size * row.elements
        most = min(_room(row), _sparse_rows(row) if sparse else MOST_ROWS)
        rows = _rows(job, row, min(math.ceil(_TRIP_BYTES / row_bytes), most))
        length = gradient_streams.part_length(job, row, segments, int(row_bytes * rows))
        tile = row.tile(job, _stream(row, axis, segments, length, rows))
    else:
        tile = gradient_streams.unrolled_tile(job, row, segments)
    if job.large and len(job.summed) == 2 and tile.stream:  # each row of a volume would be a round trip of its own
        return _with_fewer_trips(job, row, tile.stream) or tile
    return tile


def _sparse_rows(row: Row) -> int:
    """Of a trip, at most. The weights of steps within a row stay in registers, and many leave room for no more rows."""
    if row.steps_within == 1:
        return _SPARSE_ROWS
    crowded = row.fast.map.relays or (len(row.inner) > 1 and row.steps_within >= MOST_PLANES)
    return 0 if crowded else _SPARSE_ROWS // 2


def _with_fewer_trips(job: Job, row: Row, usual: Stream) -> Tile | None:
    """If that has too few bytes under way, or short parts for their sake."""
    before = _in_flight(job, row, usual)
    short = usual.length < min(_SHORT_PART, usual.segments.length)
    if not (short or before < IN_FLIGHT_BYTES) or not (axis := turns.row_by_row(job)):
        return None
    if not (best := min(_ways(job, row, usual, axis), key=lambda way: _cost(job, *way), default=None)):
        return None
    busier = before <= IN_FLIGHT_BYTES and _LEAST_GAIN * before <= _in_flight(job, *best)
    cheaper = _LEAST_GAIN * _cost(job, *best) <= _cost(job, row, usual)
    return best[0].tile(job, best[1]) if busier or cheaper else None


def _ways(job: Job, row: Row, usual: Stream, axis: Axis) -> Iterator[tuple[Row, Stream]]:
    """A trip takes as many rows as fit. With half the planes those are more, and so are the threads."""
    segments, band = usual.segments, row.fast.map
    in_pairs = job.size == 2 and band.relays and band.loads < band.terms  # their masks and shifts take half the room
    least = max(usual.rows + (job.size == 2), _LEAST_ROWS)  # shorter parts alone are too dear in 16 bits
    lengths = range(min(2 * usual.length, segments.length, _LONGEST), segments.taps, -1)
    for each in (row, with_half_the_planes(job, row)) if row.walks_planes else (row,):
        rows = _rows(job, each, _room(each) // (2 if in_pairs else 1))
        if rows >= least and turns.fill_programs(job, each.threads(job)):
            yield from ((each, _stream(each, axis, segments, length, rows)) for length in lengths)


def _cost(job: Job, row: Row, stream: Stream) -> float:
    """In proportion to the instructions of all threads. It is raised if too few bytes are under way."""
    each = _START_COST + trips(job, stream) * stream.rows * (row.elements + _ROW_COST * (2 - stream.in_turns))
    shortage = max(IN_FLIGHT_BYTES / _in_flight(job, row, stream), 1)
    return stream.parts.axis.length * each / row.elements * shortage**2


def _stream(row: Row, axis: Axis, segments: Segments, length: int, rows: int) -> Stream:
    side_by_side = gradient_streams.as_one_tensor(row, rows)
    return Stream(axis, numbered(axis, segments, length), segments, length, rows, side_by_side, in_turns=True)


def _rows(job: Job, row: Row, wanted: int) -> int:
    return gradient_streams.most_rows(job, row, min(wanted, MOST_ROWS, job.summed[0].operand_length))


def _room(row: Row) -> int:
    """The rows that fit in registers."""
    return (_BAND_REGISTERS if row.fast.map.relays else _LOAD_REGISTERS) // _row_registers(row)


def _row_registers(row: Row) -> int:
    """Registers for the loads of a row, spare slots too. All stay there until their trip branches."""
    bands = row.steps * math.prod(share.unrolled for share in row.inner[:-1])
    return bands * row.fast.map.load_registers if row.fast.map.relays else row.registers


def _in_flight(job: Job, row: Row, stream: Stream) -> float:
    """About the bytes that the resident threads have under way. An SM holds two programs at the least."""
    programs = max(SM_REGISTERS // (_OTHER_REGISTERS + stream.rows * _row_registers(row)), 2)
    resident = RESIDENT_THREADS * programs / 2 / (row.threads(job) * stream.parts.axis.length)
    return job.moved_bytes / trips(job, stream) * min(resident, 1)
