"""The tile for short windows on a slow axis. A thread streams along that axis, and loads each window whole.

Lanes run along the result's rows, so nothing is transposed.
"""

import math

from tiling.arithmetic import ceil_div, round_up
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY, Alignment, Windows
from tiling.gpu.parts import FEWEST_THREADS, count_parts, numbered
from tiling.gpu.shares import DoesNotFit, Share, Stream, Tile
from tiling.gpu.strain import LINE_BYTES, WARP, lines_touched, sector_bytes, strain

_SHORT_STREAM = 16  # windows
_PART_COST, _WINDOW_COST, _LOAD_COST, _STORE_COST = 120, 10, 3, 5  # instructions
_ELEMENT_COST, _TERM_COST = 5, 6  # the same, without a stream


def over_channels(job: Job) -> tuple[Axis, Windows] | None:
    """A slow axis with windows along which the operand is dense, if it has the only sum."""
    fast, (axis, *more) = job.axes[0], job.summed or job.axes[:1]
    crosswise = fast.map is COPY and axis.operand_stride == 1 < fast.operand_stride
    fits = crosswise and not (more or axis.flattened or fast.flattened)
    return (axis, windows) if fits and (windows := axis.map.as_windows()) else None


def windows_tile(job: Job, stream: Stream | None = None) -> Tile:
    if not stream and not ((found := over_channels(job)) and (stream := find(job, found[0]))):
        raise DoesNotFit("no slow axis has short windows")
    shares = [stream.parts if axis.map is not COPY else Share(axis) for axis in job.axes]
    return Tile("windows", shares, shares[0], job.threads, may_spill=False, stream=stream)


def find(job: Job, axis: Axis) -> Stream | None:
    rows = math.gcd(*(other.operand_stride for other in job.others(axis)))
    alignment = Alignment(rows, job.block_vector, job.operand_blocks[0], 0, job.size)
    whole = axis.map.in_windows(axis.length, alignment) if axis.cut is None else None
    if not whole or not (segments := whole.segments()):
        return None
    early, count = segments.taps - 1, count_parts(segments, job.elements // axis.length)
    length = round_up(ceil_div(segments.length, count) + early, segments.outputs) - early
    return Stream(axis._replace(map=whole), numbered(axis, segments, length), segments, length, segments.outputs)


def streamed_strain(job: Job, stream: Stream, windows: Windows) -> float:
    """Infinite if the streams are few and long."""
    if stream.length > _SHORT_STREAM and stream.threads(job.elements) < FEWEST_THREADS // 3:
        return math.inf
    size, fast, length, parts = job.size, job.axes[0], stream.axis.length, stream.parts.axis.length
    loads, lanes = stream.axis.map.loads, min(fast.length, WARP)
    taken = (stream.length + stream.segments.taps - 1) * parts  # windows, with those before each part and past the end
    each = _WINDOW_COST + _LOAD_COST * loads + windows.size * (2 if size == 2 else 1) + _STORE_COST * windows.step
    loaded = min(taken, windows.number + (stream.segments.taps - 1) * (parts - 1))
    lines = loaded * loads * lines_touched(lanes, 0, fast.operand_stride * size) + length * lines_touched(
        lanes, 0, size
    )
    sectors = loaded * windows.size * size + length * sector_bytes(lanes, size, fast.length)
    useful = size * (windows.number * windows.size + length)
    return strain(_PART_COST * parts + taken * each, lines * WARP / lanes, useful, sectors)


def direct_strain(job: Job, axis: Axis, windows: Windows) -> float:
    """Of the tile for short sums, with single loads and a warp's lanes along the result."""
    size, fast, usual = job.size, job.axes[0], windows.number * windows.size / axis.length
    lanes = min(fast.length, WARP)
    rows = WARP / lanes
    lines = lines_touched(lanes, (rows - 1) * size, fast.operand_stride * size) * (1 + (rows - 1) / windows.step)
    lines = min(lines, 1 + (1 + (rows - 1) / windows.step) * windows.stride * size / LINE_BYTES)
    along = job.threads / lanes
    sectors = usual * sector_bytes(1 / (1 / along + 1 / (lanes * windows.size)), size) if along < windows.size else 0
    sectors = max(sectors, usual * sector_bytes(job.threads, size)) + sector_bytes(WARP, size)
    instructions = _ELEMENT_COST + _TERM_COST * windows.terms(1)
    return strain(instructions, usual * lines + 1 + WARP * size / LINE_BYTES, size * (1 + usual), sectors)
