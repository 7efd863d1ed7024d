"""The trips and parts of a gradient's stream by segments, which loads several rows for each and stores one."""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, even_part, next_power_of_2, previous_power_of_2
from tiling.gpu import row_steps
from tiling.gpu.jobs import Job
from tiling.gpu.long_sums import IDLE_THREADS, rows_at_once, trip_of
from tiling.gpu.maps import COPY, Segments
from tiling.gpu.parts import FEWEST_THREADS, LEAST_SEGMENTS, count_parts, most_threads, numbered, ordered, side_by_side
from tiling.gpu.shares import Share, Stream, Tile
from tiling.gpu.streamed_rows import MOST_PLANES, MOST_ROWS, MOST_TERMS, Row, has_pixels

SHARING_BYTES = 8  # of rows or planes, that share each weight of a long band
_BUSY_BYTES = 2**22 + 2**20  # that all threads together should have under way
_LOOPING_THREADS, _MOST_APART = 2**15, 8  # with fewer threads, up to so many share the long rows of a result
_LOOP_REGISTERS = 96  # for the loads of one trip along those rows
_BAND_REGISTERS = 192  # for the loads of a trip, and a relayed band's weights and masks
_SCARCE_REGISTERS = 176  # for the loads of a trip, if a GPU holds all the threads at once however many they take
_CHANNEL_LOADS = 120  # of a trip, if they are single 16-bit channels that are relayed. With more it spills
_MOST_BANDS = 24  # that are relayed in a trip; the time to compile grows with the square of their number
_MOST_SINGLE_BANDS = 36  # if they are a few single loads
_SLOW_TO_COMPILE, _SPILLING = 120, 117  # terms of a trip; the latter beside the weights of many steps
_HEAVY_BYTES = 240  # of single loads in a trip, or twice that of others: such a thread counts for two, for longer parts


def unrolled_tile(job: Job, row: Row, segments: Segments) -> Tile:
    axis, usual = job.summed[0], max(segments.outputs, 1)
    most = most_rows(job, row, min(usual, MOST_ROWS))
    length = part_length(job, row, segments, int(job.size * row.elements * most))
    rows = most if usual % most == 1 else even_part(usual, most)
    stream = Stream(axis, numbered(axis, segments, length), segments, length, rows)

    threads = row.threads(job) * stream.parts.axis.length
    if row.results == row.fast.width and threads < IDLE_THREADS:
        apart = _apart(threads)
        if (at_once := rows_at_once(usual, apart * most)) >= 2 * rows:
            stream = stream._replace(rows=at_once, side_by_side=True)
            apart = min(apart, next_power_of_2(ceil_div(at_once, most)))
            return side_by_side(job, row.shares(job, stream), stream, apart)
    return row.tile(job, stream._replace(side_by_side=as_one_tensor(row, rows) and usual % rows == 0))


def most_rows(job: Job, row: Row, wanted: int) -> int:
    """In a trip."""
    fast, inner = row.fast, row.inner
    scarce = len(inner) == 1 and (most_threads(job) <= _LOOPING_THREADS * row.results or row.many_steps)
    rows = max(min(wanted, (_SCARCE_REGISTERS if scarce else 2 * row_steps.REGISTERS) // row.registers), 1)
    if row.shared and rows * row.shared.map.terms >= (_SPILLING if row.many_steps else _SLOW_TO_COMPILE):
        rows = previous_power_of_2(min(rows, _BAND_REGISTERS // row.shared.map.terms))
    if fast.map.relays:
        held = inner[-1].steps * (fast.map.products[0] + fast.map.terms) * ceil_div(job.size, 4)
        bands = math.prod(share.unrolled for share in inner[:-1])
        most_bands = _MOST_SINGLE_BANDS if row.many_steps else _MOST_BANDS
        channels = job.size == 2 and fast.map.relays > 1 and not job.cubic
        loads = min(_BAND_REGISTERS - held, _CHANNEL_LOADS if channels else _BAND_REGISTERS)
        rows = max(min(rows, loads // row.registers, most_bands // bands), 1)
    return rows


def part_length(job: Job, row: Row, segments: Segments, trip_bytes: int) -> int:
    """With few bytes in a trip, it needs more threads."""
    even = max(segments.outputs, 1) == segments.most_outputs  # or a lone row would be a round trip with few bytes
    pixels, singles = row.shared and has_pixels(row.fast, row.inner), row.fast.width * job.size == 2
    heavy = trip_bytes >= _HEAVY_BYTES * (1 if singles else 2)
    heavy = heavy and bool(pixels or (singles and row.fast.map.relays and even))
    weight = 2 if heavy or row.steps > MOST_PLANES else 1
    threads = row.threads(job) * weight
    wanted = ceil_div(min(_BUSY_BYTES // (trip_bytes // weight), 2 * FEWEST_THREADS), threads)
    parts = min(wanted, segments.length // (LEAST_SEGMENTS * segments.taps))
    return ceil_div(segments.length, max(parts, count_parts(segments, threads)))


def as_one_tensor(row: Row, rows: int) -> bool:
    """Whether a trip's rows lie side by side in one thread, which is quicker to compile."""
    return may_be_one_tensor(row, rows) and rows * row.inner[0].unrolled >= _SLOW_TO_COMPILE


def may_be_one_tensor(row: Row, rows: int) -> bool:
    """That takes a dimension of the tile."""
    walks = sum(share.steps > 1 for share in (*row.planes, *row.inner))
    free = has_pixels(row.fast, row.inner) and walks < 2 and (row.shared or row.steps_within == 1)
    return bool(free) and rows.bit_count() == 1


def _apart(threads: int) -> int:
    return min(next_power_of_2(ceil_div(_LOOPING_THREADS, threads)), _MOST_APART)


def looping_tile(job: Job, fast: Share, segments: Segments) -> Tile:
    """For rows so long that they are summed in a loop. Several share its weights, and few results share out rows."""
    axis, innermost, words = job.summed[0], job.summed[-1], ceil_div(fast.width * job.size, 4)
    others = job.elements // (axis.length * fast.width)
    length = ceil_div(segments.length, count_parts(segments, 2 * others))
    parts = numbered(axis, segments, length)

    each = SHARING_BYTES // job.size if fast.map.in_pieces else 2 if words > 2 else 4  # rows of a thread
    apart = _apart(others * parts.axis.length)
    rows = rows_at_once(max(segments.outputs, 1), each * apart)
    apart = min(apart, ceil_div(rows, 2))
    trip = trip_of(innermost.map.terms, min(_LOOP_REGISTERS * apart // (rows * words), MOST_TERMS), exact=True)
    held = innermost.map.terms * (2 * words + ceil_div(job.size, 4))  # two rows, and weights that are found once
    if fast.map is COPY and fast.vectors and len(job.summed) == 2 and job.large and held <= _BAND_REGISTERS:
        trip, rows = 0, rows_at_once(max(segments.outputs, 1), 2 * apart)

    inner = [fast if each is job.axes[0] else Share(each) for each in job.summed[1:]]
    looped = [replace(share, trip=trip if share.axis is innermost else 1) for share in inner if share.map.loops]
    shares = ordered(job, [*map(Share, job.axes), fast, *looped, parts])
    return side_by_side(job, shares, Stream(axis, parts, segments, length, rows, True), apart)
