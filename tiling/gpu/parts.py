"""Cuts a streamed axis into *parts*, one for each thread, and orders a stream's shares."""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.long_sums import BUSY_THREADS
from tiling.gpu.maps import COPY, Segments
from tiling.gpu.shares import Share, Stream, Tile
from tiling.gpu.strain import DRAM_BYTES, LINE_BYTES, WARP

FEWEST_THREADS = BUSY_THREADS // 3  # with as many registers as these have, they fill a GPU
LEAST_SEGMENTS = 4  # in a part, for each tap: its first rows are loaded by its neighbour too
_LINES_OF_A_PIXEL, _LINES_OF_A_VOXEL = 4, 2  # in a group with `bytes_beyond`. With more, a program shares few terms


def most_threads(job: Job) -> int:
    """With short parts, and one element of a row for each."""
    return job.elements // min(job.summed[0].length, 2 * LEAST_SEGMENTS)


def numbered(axis: Axis, segments: Segments, length: int) -> Share:
    return Share(Axis(COPY, ceil_div(segments.length, length), 0, 0, axis.logical))


def in_parts_of(stream: Stream, length: int) -> Stream:
    return stream._replace(parts=numbered(stream.axis, stream.segments, length), length=length)


def with_stream(tile: Tile, stream: Stream) -> Tile:
    """Its parts take the place of the old ones among the shares."""
    old = tile.stream and tile.stream.parts
    return replace(tile, shares=[stream.parts if share is old else share for share in tile.shares], stream=stream)


def count_parts(segments: Segments, threads: int) -> int:
    """Into how many to cut the streamed axis, where the other axes have work for so many `threads`."""
    most = segments.length // (LEAST_SEGMENTS * segments.taps * (1 + segments.gradient))
    needed = min(ceil_div(FEWEST_THREADS, threads), segments.length // (2 * segments.taps))
    return max(min(ceil_div(2 * BUSY_THREADS, threads), most), needed, 1)


def side_by_side(job: Job, shares: list[Share], stream: Stream, apart: int) -> Tile:
    """With so many threads to the rows of each result."""
    scale = ceil_div(apart * WARP, job.threads)
    return Tile("stream", shares, shares[0], job.threads * scale // apart, may_spill=False, stream=stream, scale=scale)


def by_axes(job: Job, shares: list[Share]) -> list[Share]:
    """For each axis, the last of `shares` that is along it."""
    latest = {share.axis.logical: share for share in shares}
    return [latest[axis.logical] for axis in job.axes]


def ordered(job: Job, shares: list[Share]) -> list[Share]:
    """The same, `in_groups`."""
    lines = 1 if not bytes_beyond(job) else _LINES_OF_A_VOXEL if len(job.summed) > 2 else _LINES_OF_A_PIXEL
    return in_groups(by_axes(job, shares), job, lines * LINE_BYTES)


def bytes_beyond(job: Job) -> int:
    """That DRAM moves with some channels of an average pixel, beside their own."""
    return DRAM_BYTES - math.gcd(DRAM_BYTES, job.summed[-1].operand_stride * job.size)


def in_groups(shares: list[Share], job: Job, group_bytes: int) -> list[Share]:
    """Many channels, cut into groups. Then pixels and parts that share terms are neighbours."""
    if not any(share.map.density > 1 for share in shares):
        return shares
    after = 1 + max(at for at, share in enumerate(shares) if share.axis.logical >= job.summed[0].logical)
    return cut_into_groups(shares, group_bytes // job.size, after)


def cut_into_groups(shares: list[Share], group: int, after: int) -> list[Share]:
    """If the channels divide. Positions run through the groups after so many of the `shares`."""
    fast, axis = shares[0], shares[0].axis
    if fast.map is not COPY or axis.length <= group or axis.length % group:
        return shares
    groups = Axis(COPY, axis.length // group, axis.operand_stride * group, axis.result_stride * group, axis.logical)
    return [replace(fast, axis=axis._replace(length=group)), *shares[1:after], Share(groups), *shares[after:]]
