"""The tiles for weighted sums, whose terms neighbouring results share.

A thread *streams* along the outermost axis that has sums. It adds up each row of the operand once, keeps that sum in
registers for all the results that weigh it, and finds the weights of the other axes only once.
"""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2, round_up
from tiling.gpu import row_shares, row_steps
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.long_sums import BUSY_THREADS, IDLE_THREADS, rows_at_once, trip_of
from tiling.gpu.maps import COPY, Segments
from tiling.gpu.shares import DoesNotFit, Share, Stream, Tile
from tiling.gpu.strain import LINE_BYTES, WARP
from tiling.gpu.walks import cheapest_walk

_ROW_ELEMENTS = 16  # of the larger tensor, that pay for a row's weights
_ONCE_ELEMENTS = 64  # that pay for all weights, with no stream
_STORED_ELEMENTS = 32  # of a row's steps, in one trip
_MOST_ROWS, _MOST_PLANES = 8, 16
_MOST_UNROLLED, _MOST_TERMS = 144, 32  # terms of a row, and of one of its axes
FEWEST_THREADS = BUSY_THREADS // 3  # with as many registers as these have, they fill a GPU
_SHARING_THREADS = FEWEST_THREADS // 6  # for the shared steps of single loads, which keep their bytes in flight
_BUSY_BYTES = 2**22 + 2**20  # that all threads together should have under way
_SHARING_BYTES = 8  # of rows or planes, that share each weight of a long band
_LOOPING_THREADS, _MOST_APART = 2**15, 8  # with fewer threads, up to so many share the long rows of a result
_LOOP_REGISTERS = 96  # for the loads of one trip along those rows
_BAND_REGISTERS = 192  # for the loads of a trip, and a relayed band's weights and masks
_SCARCE_REGISTERS = 176  # for the loads of a trip, if a GPU holds all the threads at once however many they take
_VOLUME_ELEMENTS = 16  # of a step of a gradient. More leave no room for shared steps, and make parts thin
_MOST_BANDS = 24  # that are relayed in a trip; the time to compile grows with the square of their number
_PAIRED_BYTES = 5 * 2**21  # that a forward's threads move for each round trip, below which they load two rows in one
_SPARE_THREADS = 3 * FEWEST_THREADS // 2  # that longer parts must leave
_LONGER = 0.15  # more, for parts twice as long: a GPU is partly idle during the last of them
_SLOW_TO_COMPILE = 120  # terms of a trip
_HEAVY_BYTES = 240  # of single loads in a trip. Such a thread counts for two, so that fewer parts repeat their edges
_FEW_RESULTS = 2**14
_LEAST_SEGMENTS = 4  # in a share, for each tap: its first rows are loaded by its neighbour too


def pays(job: Job) -> bool:
    """Unless the results are a few pixels of channels. The tile for long sums has more threads for those."""
    channels = job.axes[0].map is COPY and job.axes[0].operand_stride == 1
    few = channels and job.elements < _FEW_RESULTS and all(axis.length <= 2 for axis in job.summed)
    return any(axis.map.weighted for axis in job.summed) and not few


def stream_tile(job: Job, most_steps: int = 0) -> Tile:
    """Unless it is given, `most_steps` is what leaves enough threads. It bounds only the steps within a row."""
    axes, summed, size = job.axes, job.summed, job.size
    if not summed or not all(axis.map.weighted for axis in summed):
        raise DoesNotFit("its sums have no weights")
    segments = None if summed[0] is axes[0] else summed[0].map.segments()
    along_rows = summed[1:] if segments else summed
    volume = segments and segments.gradient and len(along_rows) > 1 and along_rows[0].map.is_regular
    widest = int(_VOLUME_ELEMENTS / math.prod(a.map.density for a in along_rows)) if volume else job.vector_elements
    fast, inner = row_shares.of_a_row(job, along_rows, widest, _most_threads(job) // (FEWEST_THREADS // 2))
    innermost = inner[-1].map if inner else COPY
    looped = innermost.in_pieces or (innermost.loops and innermost.terms > _MOST_TERMS)
    if segments and looped:
        return _looping_stream(job, fast, segments)
    if segments:
        room = _most_threads(job) * (2 - segments.gradient) // (FEWEST_THREADS * fast.width)
        most_steps = most_steps or (2 if volume and room == 1 else room)
        return _unrolled_stream(job, fast, inner, segments, most_steps)

    inner, elements = _in_trips(inner), fast.width * math.prod(max(axis.map.density, 1) for axis in summed)
    wanted = _SHARING_BYTES // size if looped else _ONCE_ELEMENTS / elements
    walk = _planes(job, _room(wanted, _row_registers(inner, fast, size)))
    shares = ordered(job, [fast, *inner, *walk])
    return Tile("weights", shares, shares[0], job.threads, may_spill=False)


def stepping_tile(job: Job) -> Tile:
    """A stream with steps within its rows, however few threads that leaves."""
    tile = stream_tile(job, _MOST_PLANES)
    if tile.variant != "stepping stream":
        raise DoesNotFit("its rows have no room for steps")
    return tile


def _unrolled_stream(job: Job, fast: Share, inner: list[Share], segments: Segments, most_steps: int) -> Tile:
    """A thread needs enough elements of each row to pay for its weights: from steps within the row, and from planes."""
    axis, size, usual = job.summed[0], job.size, max(segments.outputs, 1)
    pixels = segments.gradient and fast.map is COPY and len(inner) == 1
    most_shared = max(most_steps, _most_threads(job) // _SHARING_THREADS if pixels and fast.width == 1 else 0)
    shared = row_steps.sharing(inner, fast, segments, size, most_shared) if inner else None
    inner, together = _in_trips([shared, *inner[1:]] if shared else inner), shared.steps if shared else 1
    registers, elements = _row_registers(inner, fast, size), float(together * fast.width)
    rows = min(usual, _MOST_ROWS if segments.gradient else _MOST_ROWS // 2)
    if segments.gradient:
        elements *= math.prod(max(share.map.density, 1) for share in inner)

    # A tile has two dimensions for steps, and a walk of four or more may take both.
    room = _room(_ROW_ELEMENTS / elements, registers * (rows if segments.gradient else 1))
    walk = _planes(job, min(room, 2, _MOST_PLANES // 2 // together) if shared else room)
    steps, walked = math.prod(share.steps for share in walk), sum(share.steps > 1 for share in (*walk, *inner))
    left = min(room, most_steps // together) // steps if walked < 2 else 0
    if stepping := row_steps.interleaved(inner, job.axes, fast, size, left):
        inner, steps = [stepping if share.axis is stepping.axis else share for share in inner], steps * stepping.steps

    within = math.prod(share.steps for share in inner)
    if segments.gradient:
        scarce = len(inner) == 1 and _most_threads(job) <= _LOOPING_THREADS * fast.width * steps * together
        rows = max(min(rows, (_SCARCE_REGISTERS if scarce else 2 * row_steps.REGISTERS) // (registers * steps)), 1)
        if shared and rows * shared.map.terms >= _SLOW_TO_COMPILE:
            rows = 1 << (max(min(rows, _BAND_REGISTERS // shared.map.terms), 1).bit_length() - 1)
        rows = min(rows, _relayed_rows(inner, fast, size, registers * steps)) if fast.map.relays else rows
    elif within > 1:
        rows = max(min(rows, _STORED_ELEMENTS // (within * fast.width)), 1)
    others = max(job.elements // (axis.length * fast.width * steps * together), 1)
    trip_bytes = int(size * steps * elements * rows)
    even = usual == segments.most_outputs  # or a lone row would be a round trip with few bytes
    singles = ((fast.map.relays and even) or (shared and pixels)) and fast.width * size == 2
    weight = 2 if singles and trip_bytes >= _HEAVY_BYTES else 1
    length = _part_length(segments, others * weight, trip_bytes // weight)
    balanced = rows if segments.gradient and usual % rows == 1 else ceil_div(usual, ceil_div(usual, rows))
    stream = Stream(axis, numbered(axis, segments, length), segments, length, balanced)
    if not segments.gradient and registers * steps <= row_steps.REGISTERS:
        moved = 1 / axis.map.density + math.prod(share.map.density for share in inner)
        stream = _in_pairs(stream, others, size * steps * elements * moved)
    shares, threads = ordered(job, [fast, *inner, *walk, stream.parts]), others * stream.parts.axis.length
    if segments.gradient and steps * together == 1 and threads < IDLE_THREADS:
        apart = min(next_power_of_2(ceil_div(_LOOPING_THREADS, threads)), _MOST_APART)
        if (at_once := rows_at_once(usual, apart * rows)) >= 2 * stream.rows:
            apart = min(apart, next_power_of_2(ceil_div(at_once, rows)))
            return side_by_side(job, shares, stream._replace(rows=at_once, side_by_side=True), apart)
    if pixels and not stepping and walked < 2:
        slow = stream.rows * inner[0].unrolled >= _SLOW_TO_COMPILE  # unless the rows are one tensor, in one thread
        stream = stream._replace(side_by_side=slow and usual % stream.rows == 0 and stream.rows.bit_count() == 1)
    variant = "stepping stream" if within > 1 else "stream"
    return Tile(variant, shares, shares[0], job.threads, may_spill=False, stream=stream)


def _in_pairs(stream: Stream, threads: int, segment_bytes: float) -> Stream:
    """For so many `threads` in each part. Parts may grow, so that the last is not mostly empty."""
    if min(threads * stream.parts.axis.length, 2 * FEWEST_THREADS) * segment_bytes >= _PAIRED_BYTES:
        return stream
    count = stream.segments.length
    longest = min(ceil_div(count, ceil_div(_SPARE_THREADS, threads)), 2 * stream.length)
    lengths = range(round_up(max(longest, stream.length), 2), max(stream.length - 2, 0), -2)
    taps, usual = stream.segments.taps, stream.length
    length = min(lengths, key=lambda n: ceil_div(count, n) * (n + taps) * (1 + _LONGER * max(n / usual - 1, 0)))
    return stream._replace(parts=numbered(stream.axis, stream.segments, length), length=length, together=2)


def _relayed_rows(inner: list[Share], fast: Share, size: int, registers: int) -> int:
    """The most in a trip, if the loads of each take so many `registers`."""
    held = inner[-1].steps * fast.map.terms * (fast.map.relays + 2) * ceil_div(size, 4)
    bands = math.prod(share.unrolled for share in inner[:-1])
    return max(min((_BAND_REGISTERS - held) // registers, _MOST_BANDS // bands), 1)


def _part_length(segments: Segments, threads: int, trip_bytes: int) -> int:
    """A gradient that loads few bytes in a trip needs more threads, and a forward with long segments fewer.

    A forward's last part should be full.
    """
    if segments.gradient:
        wanted = ceil_div(min(_BUSY_BYTES // trip_bytes, 2 * FEWEST_THREADS), threads)
        parts = min(wanted, segments.length // (_LEAST_SEGMENTS * segments.taps))
        return ceil_div(segments.length, max(parts, count_parts(segments, threads)))
    length = ceil_div(segments.length, count_parts(segments, threads * (1 + (segments.outputs >= _MOST_ROWS))))
    longer = length + (length >= _LEAST_SEGMENTS * segments.taps)
    return min(length, longer, key=lambda n: ceil_div(segments.length, n) * (n + segments.taps))


def _in_trips(inner: list[Share]) -> list[Share]:
    """With a loop for each sum that has too many terms to unroll, given those inside it."""
    shares: list[Share] = []
    for share in reversed(inner):
        room = max(min(_MOST_UNROLLED // math.prod(within.unrolled for within in shares), _MOST_TERMS), 1)
        loops = share.map.loops and share.map.terms > room
        shares.insert(0, replace(share, trip=trip_of(share.map.terms, room, exact=False)) if loops else share)
    return shares


def _row_registers(inner: list[Share], fast: Share, size: int) -> int:
    return row_steps.load_registers(math.prod(share.unrolled for share in inner), fast, size)


def _room(wanted: float, registers: int) -> int:
    """For steps whose loads take so many `registers` each: a power of two."""
    most = min(next_power_of_2(math.ceil(wanted)), 2 * row_steps.REGISTERS // registers, _MOST_PLANES)
    return 1 << (max(most, 1).bit_length() - 1)


def _planes(job: Job, most: int) -> list[Share]:
    copied = [axis for axis in job.axes[1:] if axis.map is COPY]
    return [_dividing(share) for share in cheapest_walk(copied, job.boxes, most, 1, LINE_BYTES, periods=False)]


def _dividing(share: Share) -> Share:
    """With a few steps less, if the last share then repeats fewer. Each that it may repeat has a mask to keep."""
    length = share.axis.length
    if share.steps < _MOST_PLANES or share.axis.cut is not None:
        return share
    choices = range(min(share.steps, length), 3 * min(share.steps, length) // 4, -1)
    return replace(share, steps=min(choices, key=lambda steps: max(-length % steps, 1)))


def ordered(job: Job, shares: list[Share]) -> list[Share]:
    """For each axis, the last of `shares` that is along it."""
    latest = {share.axis.logical: share for share in shares}
    return _in_groups([latest[axis.logical] for axis in job.axes], job.size)


def _most_threads(job: Job) -> int:
    """With short streams, and one element of a row for each."""
    return job.elements // min(job.summed[0].length, 2 * _LEAST_SEGMENTS)


def _looping_stream(job: Job, fast: Share, segments: Segments) -> Tile:
    """For rows so long that they are summed in a loop. Several share its weights, and few results share out rows."""
    axis, innermost, words = job.summed[0], job.summed[-1], ceil_div(fast.width * job.size, 4)
    others = job.elements // (axis.length * fast.width)
    length = ceil_div(segments.length, count_parts(segments, 2 * others))
    parts = numbered(axis, segments, length)

    each = _SHARING_BYTES // job.size if fast.map.in_pieces else 2 if words > 2 else 4  # rows of a thread
    apart = min(next_power_of_2(ceil_div(_LOOPING_THREADS, others * parts.axis.length)), _MOST_APART)
    rows = rows_at_once(max(segments.outputs, 1), each * apart)
    apart = min(apart, ceil_div(rows, 2))
    trip = trip_of(innermost.map.terms, min(_LOOP_REGISTERS * apart // (rows * words), _MOST_TERMS), exact=True)
    held = innermost.map.terms * (2 * words + ceil_div(job.size, 4))  # two rows, and weights that are found once
    if fast.map is COPY and fast.vectors and len(job.summed) == 2 and job.large and held <= _BAND_REGISTERS:
        trip, rows = 0, rows_at_once(max(segments.outputs, 1), 2 * apart)

    inner = [fast if each is job.axes[0] else Share(each) for each in job.summed[1:]]
    looped = [replace(share, trip=trip if share.axis is innermost else 1) for share in inner if share.map.loops]
    shares = ordered(job, [*map(Share, job.axes), fast, *looped, parts])
    return side_by_side(job, shares, Stream(axis, parts, segments, length, rows, True), apart)


def side_by_side(job: Job, shares: list[Share], stream: Stream, apart: int) -> Tile:
    """With so many threads to the rows of each result."""
    scale = ceil_div(apart * WARP, job.threads)
    return Tile("stream", shares, shares[0], job.threads * scale // apart, may_spill=False, stream=stream, scale=scale)


def numbered(axis: Axis, segments: Segments, length: int) -> Share:
    return Share(Axis(COPY, ceil_div(segments.length, length), 0, 0, axis.logical))


def count_parts(segments: Segments, threads: int) -> int:
    """Into how many to cut the streamed axis, where the other axes have work for so many `threads`."""
    most = segments.length // (_LEAST_SEGMENTS * segments.taps * (1 + segments.gradient))
    needed = min(ceil_div(FEWEST_THREADS, threads), segments.length // (2 * segments.taps))
    return max(min(ceil_div(2 * BUSY_THREADS, threads), most), needed, 1)


def _in_groups(shares: list[Share], element_bytes: int) -> list[Share]:
    """Many channels, cut into groups of a cache line: then a program has neighbouring pixels, which share terms."""
    fast, group = shares[0], LINE_BYTES // element_bytes
    axis, shared = fast.axis, [at for at, share in enumerate(shares) if share.map.density > 1]
    if not shared or fast.map is not COPY or axis.length <= group or axis.length % group:
        return shares
    groups = Axis(COPY, axis.length // group, axis.operand_stride * group, axis.result_stride * group, axis.logical)
    after = shared[-1] + 1
    return [replace(fast, axis=axis._replace(length=group)), *shares[1:after], Share(groups), *shares[after:]]
