"""The trips and parts of a forward's stream, which loads a row for each segment and stores several."""

import math

from tiling.arithmetic import ceil_div, even_part, round_up
from tiling.gpu import row_steps, turns
from tiling.gpu.jobs import Job
from tiling.gpu.maps import Segments
from tiling.gpu.parts import FEWEST_THREADS, LEAST_SEGMENTS, count_parts, in_parts_of, numbered
from tiling.gpu.shares import Stream, Tile
from tiling.gpu.strain import IN_FLIGHT_BYTES, SPREAD_THREADS
from tiling.gpu.streamed_rows import Row, with_half_the_planes

_MOST_ROWS = 4  # of a trip
_STORED_ELEMENTS = 32  # of a row's steps, in one trip
_LONG_SEGMENT = 8  # outputs, with which a thread counts for two
_PART_OUTPUTS, _SINGLES_OUTPUTS = 16, 48  # at the least, with two taps; the latter for single 16-bit stores
_LEAST_ROW = 16  # bytes, that pay for its weights
_PAIRED_BYTES = 5 * 2**21  # that the threads move for each round trip, below which they load two rows in one
_MANY_MASKS = 4
_SPARE_THREADS = 3 * FEWEST_THREADS // 2  # that longer parts must leave
_LONGER = 0.15  # more, for parts twice as long: a GPU is partly idle during the last of them


def unrolled_tile(job: Job, row: Row, segments: Segments) -> Tile:
    row = _with_enough_threads(job, row, segments)
    by_rows = job.summed[0].map.density < 1 and turns.paying_axis(job, row.threads(job))
    if not by_rows:
        return row.tile(job, _stream(job, row, segments))
    stream = _stream(job, row, turns.within_the_axis(segments))
    return row.tile(job, stream._replace(axis=by_rows, segments=segments, rows=1, in_turns=True))


def _with_enough_threads(job: Job, row: Row, segments: Segments) -> Row:
    """By a large factor, even the shortest parts may leave many SMs idle. Then a thread takes fewer planes."""
    while segments.outputs >= _LONG_SEGMENT and row.walks_planes and row.results * job.size >= 2 * _LEAST_ROW:
        if 2 * row.threads(job) * _stream(job, row, segments).parts.axis.length > SPREAD_THREADS:
            break
        row = with_half_the_planes(job, row)
    return row


def _shortest(job: Job, row: Row, segments: Segments) -> int:
    """The length of a part that pays for its weights, and for the rows that its neighbour loads too."""
    outputs = _SINGLES_OUTPUTS if row.fast.width * job.size == 2 else _PART_OUTPUTS
    return ceil_div(outputs * (segments.taps - 1), max(segments.outputs, 1))


def _stream(job: Job, row: Row, segments: Segments) -> Stream:
    axis, usual, threads = job.summed[0], max(segments.outputs, 1), row.threads(job)
    most = _MOST_ROWS
    if row.steps_within > 1:
        most = max(min(most, _STORED_ELEMENTS // (row.steps_within * row.fast.width)), 1)
    length = _part_length(segments, threads * (1 + (usual >= _LONG_SEGMENT)))
    stream = Stream(axis, numbered(axis, segments, length), segments, length, even_part(usual, most))
    if row.registers <= row_steps.REGISTERS:
        moved = 1 / axis.map.density + math.prod(share.map.density for share in row.inner)
        stream = _in_pairs(stream, threads, _resident_threads(row), job.size * row.elements * moved)
    return _shortened(job, row, stream)


def _shortened(job: Job, row: Row, stream: Stream) -> Stream:
    """A GPU holds all the threads of a small tensor at once, and so waits for as many round trips as one part has.

    By a large factor, there may not even be enough threads in all parts together.
    """
    segments, trips = stream.segments, int(job.moved_bytes / IN_FLIGHT_BYTES)
    least = segments.taps * (1 if segments.outputs * job.size >= 2 * _LONG_SEGMENT else 2)
    spread = max(ceil_div(segments.length * row.threads(job), SPREAD_THREADS), _shortest(job, row, segments))
    longest = min(max((trips - 1) * stream.together, least), spread)
    if longest >= stream.length:
        return stream
    together = min(stream.together, longest)
    length = round_up(even_part(segments.length, longest), together)
    return in_parts_of(stream, length)._replace(together=together)


def _part_length(segments: Segments, threads: int) -> int:
    """The last part should be full."""
    length = ceil_div(segments.length, count_parts(segments, threads))
    longer = length + (length >= LEAST_SEGMENTS * segments.taps)
    return min(length, longer, key=lambda n: ceil_div(segments.length, n) * (n + segments.taps))


def _resident_threads(row: Row) -> int:
    """The masks of many planes that a last share repeats take the registers of one program in three."""
    masked = any(-share.axis.length % share.steps >= _MANY_MASKS for share in row.planes)
    return 2 * FEWEST_THREADS * (3 - masked) // 3


def _in_pairs(stream: Stream, threads: int, resident: int, segment_bytes: float) -> Stream:
    """For so many `threads` in each part. Parts may grow, so that the last is not mostly empty."""
    if min(threads * stream.parts.axis.length, resident) * segment_bytes >= _PAIRED_BYTES:
        return stream
    count = stream.segments.length
    longest = min(ceil_div(count, ceil_div(_SPARE_THREADS, threads)), 2 * stream.length)
    lengths = range(round_up(max(longest, stream.length), 2), max(stream.length - 2, 0), -2)
    taps, usual = stream.segments.taps, stream.length
    length = min(lengths, key=lambda n: ceil_div(count, n) * (n + taps) * (1 + _LONGER * max(n / usual - 1, 0)))
    return in_parts_of(stream, length)._replace(together=2)
