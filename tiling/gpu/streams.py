"""The tiles for sums whose terms neighbouring results share, or find side by side: weighted ones, and short windows.

A thread *streams* along the outermost axis that has sums. It adds up each row of the operand once, keeps that sum in
registers for all the results that weigh it, and finds the weights of the other axes only once.
"""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2, round_up
from tiling.gpu.axes import Axis
from tiling.gpu.long_sums import BUSY_THREADS, rows_at_once, trip_of
from tiling.gpu.maps import COPY, Alignment, Segments
from tiling.gpu.shares import GATHERED_WIDTH, DoesNotFit, Memory, Share, Stream, Tile, fast_share, store_widths
from tiling.gpu.strain import LINE_BYTES, WARP
from tiling.gpu.walks import cheapest_walk
from tiling.splits import Box

_ROW_ELEMENTS = 16  # of the larger tensor, that pay for a row's weights
_ONCE_ELEMENTS = 64  # that pay for all weights, with no stream
_REGISTERS = 64  # for the loads of one trip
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


def stream_tile(axes: list[Axis], boxes: list[Box], memory: Memory, threads: int) -> Tile:
    summed = _summed(axes)
    if not summed or not all(axis.map.weighted for axis in summed):
        raise DoesNotFit("its sums have no weights")
    segments = None if summed[0] is axes[0] else summed[0].map.segments()
    streamed, inner = (summed[0], summed[1:]) if segments else (None, summed)
    fast, size = _fast_share(axes, inner, boxes, memory), memory.element_bytes
    shares = {axis.logical: fast if axis is axes[0] else Share(axis) for axis in inner}
    innermost = shares[inner[-1].logical].map if inner else COPY
    looped = innermost.in_pieces or (innermost.loops and innermost.terms > _MOST_TERMS)
    if looped and segments and streamed:
        return _looping_stream(axes, fast, streamed, segments, size, threads)

    terms = 1
    for logical, share in reversed(shares.items()):
        room = max(min(_MOST_UNROLLED // terms, _MOST_TERMS), 1)
        if share.map.loops and share.map.terms > room:
            shares[logical] = share = replace(share, trip=trip_of(share.map.terms, room, exact=False))
        terms *= share.unrolled
    fast = shares.get(fast.axis.logical, fast)
    registers = ceil_div(terms * fast.width * (size if fast.vectors else max(size, 4)), 4)
    elements = fast.width * math.prod(max(axis.map.density, 1) for axis in inner)
    usual = max(segments.outputs, 1) if segments else 1
    rows = min(usual, _MOST_ROWS if segments and segments.gradient else _MOST_ROWS // 2)
    loaded_rows = rows if segments and segments.gradient else 1

    wanted = next_power_of_2(math.ceil((_ROW_ELEMENTS if segments else _ONCE_ELEMENTS) / elements))
    wanted = _SHARING_BYTES // size if looped else wanted
    most = 1 << (max(min(wanted, 2 * _REGISTERS // (registers * loaded_rows), _MOST_PLANES), 1).bit_length() - 1)
    walk = cheapest_walk([axis for axis in axes[1:] if axis.map is COPY], boxes, most, 1, LINE_BYTES, periods=False)
    shares |= {share.axis.logical: share for share in walk}
    if not (segments and streamed):
        ordered = _in_groups([fast, *(shares[axis.logical] for axis in axes[1:])], size)
        return Tile("weights", ordered, ordered[0], threads, may_spill=False)

    steps = math.prod(share.steps for share in walk)
    if segments.gradient:
        rows = max(min(rows, 2 * _REGISTERS // (registers * steps)), 1)
    rows = ceil_div(usual, ceil_div(usual, rows))
    others = math.prod(axis.length for axis in axes) // (streamed.length * fast.width * steps)
    length = ceil_div(segments.length, _parts(segments, max(others, 1)))
    parts = shares[streamed.logical] = _numbered(streamed, segments, length)
    ordered = _in_groups([fast, *(shares[axis.logical] for axis in axes[1:])], size)
    stream = Stream(streamed, parts, segments, length, rows)
    return Tile("stream", ordered, ordered[0], threads, may_spill=False, stream=stream)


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
        threads = math.prod(axis.length for axis in axes) // min(_summed(axes)[0].length, 2 * _LEAST_SEGMENTS)
        width = share.width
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
