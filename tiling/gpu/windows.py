"""The tile for short windows on a slow axis. A thread streams along that axis, and loads each window whole.

Lanes run along the result's rows, so nothing is transposed.
"""

import math

from tiling.arithmetic import ceil_div, round_up
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY, Alignment
from tiling.gpu.shares import DoesNotFit, Share, Stream, Tile
from tiling.gpu.streams import FEWEST_THREADS, count_parts, numbered

_SHORT_STREAM = 16  # windows


def windows_tile(job: Job) -> Tile:
    if not (stream := _stream(job)):
        raise DoesNotFit("no slow axis has short windows")
    shares = [stream.parts if axis.map is not COPY else Share(axis) for axis in job.axes]
    return Tile("windows", shares, shares[0], job.threads, may_spill=False, stream=stream)


def pays(job: Job) -> bool:
    """Unless the streams would be few and long."""
    stream = _stream(job)
    threads = stream.threads(job.elements) if stream else 0
    return stream is not None and (stream.length <= _SHORT_STREAM or threads >= FEWEST_THREADS // 3)


def _stream(job: Job) -> Stream | None:
    axis, *more = job.summed or job.axes[:1]
    if more or axis is job.axes[0] or axis.operand_stride != 1 or axis.cut is not None:
        return None
    rows = math.gcd(*(other.operand_stride for other in job.others(axis)))
    alignment = Alignment(rows, job.block_vector, job.operand_blocks[0], 0, job.size)
    if not (windows := axis.map.in_windows(axis.length, alignment)) or not (segments := windows.segments()):
        return None
    early, count = segments.taps - 1, count_parts(segments, job.elements // axis.length)
    length = round_up(ceil_div(segments.length, count) + early, segments.outputs) - early
    return Stream(axis._replace(map=windows), numbered(axis, segments, length), segments, length, segments.outputs)
