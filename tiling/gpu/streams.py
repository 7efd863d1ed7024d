"""The tiles for sums whose terms neighbouring results share, or find side by side: weighted ones, and short windows.

A thread *streams* along the outermost axis that has sums. It adds up each row of the operand once, keeps that sum in
registers for all the results that weigh it, and finds the weights of the other axes only once.
"""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2, round_up
from tiling.gpu import row_steps
from tiling.gpu.axes import Axis
from tiling.gpu.long_sums import BUSY_THREADS, rows_at_once, trip_of
from tiling.gpu.maps import COPY, Alignment, Segments
from tiling.gpu.shares import GATHERED_WIDTH, DoesNotFit, Memory, Share, Stream, Tile, fast_share, store_widths
from tiling.gpu.strain import LINE_BYTES, WARP
from tiling.gpu.walks import cheapest_walk
from tiling.splits import Box

_ROW_ELEMENTS = 16  # of the larger tensor, that pay for a row's weights
_ONCE_ELEMENTS = 64  # that pay for all weights, with no stream
_STORED_ELEMENTS = 32  # of a row's steps, in one trip
_MOST_ROWS, _MOST_PLANES = 8, 16
_MOST_UNROLLED, _MOST_TERMS = 144, 32  # terms of a row, and of one of its axes
_FEWEST_THREADS = BUSY_THREADS // 3  # with as many registers as these have, they fill a GPU
_SHARING_BYTES = 8  # of rows or planes, that share each weight of a long band
_LOOPING_THREADS, _MOST_APART = 2**15, 8  # with fewer threads, up to so many share the long rows of a result
_LOOP_REGISTERS = 96  # for the loads of one trip along those rows
_SHORT_STREAM = 16  # windows
_FEW_RESULTS = 2**14
_LEAST_SEGMENTS = 4  # in a share, for each tap: its first rows are loaded by its neighbour too


def pays(axes: list[Axis]) -> bool:
    """Unless a few results have such long sums that their rows must be shared out."""
    few = math.prod(axis.length for axis in axes) < _FEW_RESULTS
    return any(axis.map.weighted for axis in axes) and not (few and all(axis.length <= 2 for axis in _summed(axes)))


def _summed(axes: list[Axis]) -> list[Axis]:
    return sorted((axis for axis in axes if axis.map is not COPY), key=lambda axis: axis.logical)


def stream_tile(axes: list[Axis], boxes: list[Box], memory: Memory, threads: int, most_steps: int = 0) -> Tile:
    """Unless it is given, `most_steps` is what leaves enough threads. It bounds only the steps within a row."""
    summed = _summed(axes)
    if not summed or not all(axis.map.weighted for axis in summed):
        raise DoesNotFit("its sums have no weights")
    segments = None if summed[0] is axes[0] else summed[0].map.segments()
    along_rows = summed[1:] if segments else summed
    fast, size = _fast_share(axes, along_rows, boxes, memory), memory.element_bytes
    inner = [fast if axis is axes[0] else Share(axis) for axis in along_rows]
    innermost = inner[-1].map if inner else COPY
    looped = innermost.in_pieces or (innermost.loops and innermost.terms > _MOST_TERMS)
    if segments and looped:
        return _looping_stream(axes, fast, summed[0], segments, size, threads)
    if segments:
        most_steps = most_steps or _most_threads(axes) * (2 - segments.gradient) // (_FEWEST_THREADS * fast.width)
        return _unrolled_stream(axes, boxes, fast, inner, segments, size, threads, most_steps)

    inner, elements = _in_trips(inner), fast.width * math.prod(max(axis.map.density, 1) for axis in summed)
    wanted = _SHARING_BYTES // size if looped else _ONCE_ELEMENTS / elements
    walk = _planes(axes, boxes, _room(wanted, _row_registers(inner, fast, size)))
    shares = _ordered(axes, [fast, *inner, *walk], size)
    return Tile("weights", shares, shares[0], threads, may_spill=False)


def stepping_tile(axes: list[Axis], boxes: list[Box], memory: Memory, threads: int) -> Tile:
    """A stream with steps within its rows, however few threads that leaves."""
    tile = stream_tile(axes, boxes, memory, threads, _MOST_PLANES)
    if tile.variant != "stepping stream":
        raise DoesNotFit("its rows have no room for steps")
    return tile


def _unrolled_stream(
    axes: list[Axis],
    boxes: list[Box],
    fast: Share,
    inner: list[Share],
    segments: Segments,
    size: int,
    threads: int,
    most_steps: int,
) -> Tile:
    """A thread needs enough elements of each row to pay for its weights: from steps within the row, and from planes."""
    axis, usual = _summed(axes)[0], max(segments.outputs, 1)
    shared = row_steps.sharing(inner, fast, segments, size, most_steps) if inner else None
    inner, together = _in_trips([shared, *inner[1:]] if shared else inner), shared.steps if shared else 1
    registers, elements = _row_registers(inner, fast, size), float(together * fast.width)
    rows = min(usual, _MOST_ROWS if segments.gradient else _MOST_ROWS // 2)
    if segments.gradient:
        elements *= math.prod(max(share.map.density, 1) for share in inner)

    # A tile has two dimensions for steps, and a walk of four or more may take both.
    room = _room(_ROW_ELEMENTS / elements, registers * (rows if segments.gradient else 1))
    walk = _planes(axes, boxes, min(room, 2) if shared else room)
    steps, walked = math.prod(share.steps for share in walk), sum(share.steps > 1 for share in (*walk, *inner))
    left = min(room, most_steps // together) // steps if walked < 2 else 0
    if stepping := row_steps.interleaved(inner, axes, fast, size, left):
        inner, steps = [stepping if share.axis is stepping.axis else share for share in inner], steps * stepping.steps

    within = math.prod(share.steps for share in inner)
    if segments.gradient:
        rows = max(min(rows, 2 * row_steps.REGISTERS // (registers * steps)), 1)
    elif within > 1:
        rows = max(min(rows, _STORED_ELEMENTS // (within * fast.width)), 1)
    others = math.prod(other.length for other in axes) // (axis.length * fast.width * steps * together)
    length = ceil_div(segments.length, _parts(segments, max(others, 1)))
    if not segments.gradient and length >= _LEAST_SEGMENTS * segments.taps:  # one more may leave the last part fuller
        length = min(length, length + 1, key=lambda n: ceil_div(segments.length, n) * (n + segments.taps))
    stream = Stream(axis, _numbered(axis, segments, length), segments, length, ceil_div(usual, ceil_div(usual, rows)))
    shares = _ordered(axes, [fast, *inner, *walk, stream.parts], size)
    variant = "stepping stream" if within > 1 else "stream"
    return Tile(variant, shares, shares[0], threads, may_spill=False, stream=stream)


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


def _planes(axes: list[Axis], boxes: list[Box], most: int) -> list[Share]:
    return cheapest_walk([axis for axis in axes[1:] if axis.map is COPY], boxes, most, 1, LINE_BYTES, periods=False)


def _ordered(axes: list[Axis], shares: list[Share], size: int) -> list[Share]:
    """For each axis, the last of `shares` that is along it."""
    latest = {share.axis.logical: share for share in shares}
    return _in_groups([latest[axis.logical] for axis in axes], size)


def _most_threads(axes: list[Axis]) -> int:
    """With short streams, and one element of a row for each."""
    return math.prod(axis.length for axis in axes) // min(_summed(axes)[0].length, 2 * _LEAST_SEGMENTS)


def _looping_stream(axes: list[Axis], fast: Share, axis: Axis, segments: Segments, size: int, threads: int) -> Tile:
    """For rows so long that they are summed in a loop. Several share its weights, and few results share out rows."""
    innermost, words = _summed(axes)[-1], ceil_div(fast.width * size, 4)
    others = math.prod(other.length for other in axes) // (axis.length * fast.width)
    length = ceil_div(segments.length, _parts(segments, 2 * others))
    parts = _numbered(axis, segments, length)

    each = _SHARING_BYTES // size if fast.map.in_pieces else 2 if words > 2 else 4  # rows of a thread
    apart = min(next_power_of_2(ceil_div(_LOOPING_THREADS, others * parts.axis.length)), _MOST_APART)
    rows = rows_at_once(max(segments.outputs, 1), each * apart)
    apart = min(apart, ceil_div(rows, 2))
    trip = trip_of(innermost.map.terms, min(_LOOP_REGISTERS * apart // (rows * words), _MOST_TERMS), exact=True)

    def summing(share: Share) -> Share:
        if share.axis is axis:
            return parts
        return replace(share, trip=trip if share.axis is innermost else 1) if share.map.loops else share

    shares = _in_groups([summing(share) for share in (fast, *map(Share, axes[1:]))], size)
    scale, stream = ceil_div(apart * WARP, threads), Stream(axis, parts, segments, length, rows, True)
    return Tile("stream", shares, shares[0], threads * scale // apart, may_spill=False, stream=stream, scale=scale)


def windows_tile(axes: list[Axis], boxes: list[Box], memory: Memory, threads: int) -> Tile:
    """For short windows on a slow axis. Lanes run along the result's rows, so nothing is transposed."""
    if not (stream := _of_windows(axes, memory)):
        raise DoesNotFit("no slow axis has short windows")
    shares = [stream.parts if axis.map is not COPY else Share(axis) for axis in axes]
    return Tile("windows", shares, shares[0], threads, may_spill=False, stream=stream)


def windows_pay(axes: list[Axis], memory: Memory) -> bool:
    """Unless the streams would be few and long."""
    stream = _of_windows(axes, memory)
    return stream is not None and (stream.length <= _SHORT_STREAM or _threads(axes, stream) >= _FEWEST_THREADS // 2)


def _threads(axes: list[Axis], stream: Stream) -> int:
    return math.prod(axis.length for axis in axes) // stream.axis.length * stream.parts.axis.length


def _of_windows(axes: list[Axis], memory: Memory) -> Stream | None:
    axis, *more = _summed(axes) or axes[:1]
    if more or axis is axes[0] or axis.operand_stride != 1 or axis.cut is not None:
        return None
    others = [other for other in axes if other is not axis]
    rows = math.gcd(*(other.operand_stride for other in others))
    alignment = Alignment(rows, memory.block_vector, memory.operand_blocks[0], 0, memory.element_bytes)
    if not (windows := axis.map.in_windows(axis.length, alignment)) or not (segments := windows.segments()):
        return None
    early, count = segments.taps - 1, _parts(segments, math.prod(other.length for other in others))
    length = round_up(ceil_div(segments.length, count) + early, segments.outputs) - early
    return Stream(axis._replace(map=windows), _numbered(axis, segments, length), segments, length, segments.outputs)


def _numbered(axis: Axis, segments: Segments, length: int) -> Share:
    return Share(Axis(COPY, ceil_div(segments.length, length), 0, 0, axis.logical))


def _parts(segments: Segments, threads: int) -> int:
    """Into how many to cut the streamed axis, where the other axes have work for so many `threads`."""
    most = segments.length // (_LEAST_SEGMENTS * segments.taps * (1 + segments.gradient))
    needed = min(ceil_div(_FEWEST_THREADS, threads), segments.length // (2 * segments.taps))
    return max(min(ceil_div(2 * BUSY_THREADS, threads), most), needed, 1)


def _fast_share(axes: list[Axis], inner: list[Axis], boxes: list[Box], memory: Memory) -> Share:
    fast, others = axes[0], axes[1:]
    if fast.map is COPY:
        share = fast_share(axes, boxes, memory)
        threads, width = _most_threads(axes), share.width
        while share.vectors and width > max(4 // memory.element_bytes, 1) and threads // width < _FEWEST_THREADS // 2:
            width //= 2
        return share if width == share.width else Share(fast, width=width, vectors=COPY.in_vectors(width))
    width = store_widths(axes, boxes, memory)[0]
    if fast is inner[-1] and fast.operand_stride == 1:
        rows = math.gcd(memory.vector_elements * memory.operand_aligned or 1, *(axis.operand_stride for axis in others))
        in_lines = len(inner) > 1 and inner[0].operand_stride * memory.element_bytes % LINE_BYTES == 0
        alignment = Alignment(
            rows, memory.block_vector, memory.operand_blocks[0], rows * (1 + in_lines), memory.element_bytes
        )
        unrolled = all(axis.map.terms <= _MOST_ROWS for axis in inner[:-1])  # a loop carries sums of one slot
        if band := fast.map.in_a_band(width if unrolled else 1, alignment):
            return Share(fast, width=band.width, vectors=band.vectors)
    return Share(fast, width=min(width, GATHERED_WIDTH) if fast.map.density < 1 else 1)


def _in_groups(shares: list[Share], element_bytes: int) -> list[Share]:
    """Many channels, cut into groups of a cache line: then a program has neighbouring pixels, which share terms."""
    fast, group = shares[0], LINE_BYTES // element_bytes
    axis, shared = fast.axis, [at for at, share in enumerate(shares) if share.map.density > 1]
    if not shared or fast.map is not COPY or axis.length <= group or axis.length % group:
        return shares
    groups = Axis(COPY, axis.length // group, axis.operand_stride * group, axis.result_stride * group, axis.logical)
    after = shared[-1] + 1
    return [replace(fast, axis=axis._replace(length=group)), *shares[1:after], Share(groups), *shares[after:]]
