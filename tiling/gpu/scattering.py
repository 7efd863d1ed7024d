"""Streams and long sums from channels last to contiguous planes.

They are planned as if the result had channels last too, and *scatter* each vector to the planes of its channels. The
fewer channels a warp's lanes have, the more pixels of each plane they store, and the more cache lines they load.
A long sum from an operand that is dense along its height scatters its stores too, one element at a time.
"""

import math
from dataclasses import replace

from tiling.gpu import transposed
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY
from tiling.gpu.row_shares import FEW_CHANNELS
from tiling.gpu.shares import DoesNotFit
from tiling.gpu.strain import DRAM_BYTES, LINE_BYTES, WARP, WEIGHTS_ALLOW, sector_bytes, strain

_MOSTLY_LOADS = 12  # terms for each result, with which its stores hardly count
_USUAL_ALIGNMENT = 4  # elements, of a row. The true one would make sizes flip between compiles
_SECTORS_ALLOW = 1.2  # times the limit of L2
_GROUPS = -1  # their place in the result's shape, before all others


def pays(job: Job) -> bool:
    if not (channels := transposed.channels_of(job)) or not job.summed or job.summed[0] is job.axes[0]:
        return False
    if not job.weighted:
        return job.density >= _MOSTLY_LOADS and len(job.boxes) == 1 and not transposed.fits(job)
    streams = job.summed[0].map.segments() is not None
    return (job.density > 1 or channels.length > FEW_CHANNELS) and (streams or not transposed.fits(job))


def down_the_columns(job: Job) -> Job:
    """If it is mostly loads, from an operand that is dense along an outer sum. Its lanes then run along that."""
    dense = next((axis for axis in job.summed[:-1] if axis.operand_stride == 1 < job.axes[0].operand_stride), None)
    if not dense or job.density < _MOSTLY_LOADS or len(job.boxes) > 1 or transposed.fits(job):
        return job
    short = job.cubic and dense.length < transposed.SIDE  # a stream then finds far fewer weights
    return job if short else replace(job, axes=[dense, *job.others(dense)])


def scattered(job: Job) -> Job:
    """With the channels as its fastest axis, or a group of them."""
    if not (channels := transposed.channels_of(job)) or len(job.boxes) > 1:
        raise DoesNotFit("its operand does not have channels last, or its result has too")
    others, width = job.others(channels), job.widest_loads(channels).width
    if not (group := _group(job, channels, width)):
        return replace(job, axes=[channels, *others], scatters=True)
    if group < channels.length:
        groups = Axis(COPY, channels.length // group, group, channels.result_stride * group, _GROUPS)
        others.insert(len(job.summed) if group * job.size % DRAM_BYTES == 0 else 1, groups)
    return replace(job, axes=[channels._replace(length=group), *others], scatters=True, lanes_share_rows=True)


def _group(job: Job, channels: Axis, width: int) -> int | None:
    """How many channels neighbouring lanes take. With None they take all, and may step from pixel to pixel."""
    if job.density >= _MOSTLY_LOADS or not job.weighted:
        return None
    fitting = (group for group in range(width, LINE_BYTES // job.size + 1, width) if channels.length % group == 0)
    least, best = min((_strain(job, width, group, WARP * width / group), group) for group in fitting)
    return None if job.density > 1 and _strain(job, width, min(channels.length, WARP * width), 1) <= least else best


def _strain(job: Job, width: int, group: int, run: float) -> float:
    """Of a vector of each thread, if a warp stores a `run` of neighbours to each plane of a `group`."""
    row, size, pixels = job.axes[0], job.size, WARP * width / group
    loads = job.summed[0].map.density * math.prod(axis.map.terms for axis in job.summed[1:])
    apart = min(max(row.map.density, 1) * row.operand_stride * size / LINE_BYTES, 1)
    touched = 1 + (pixels - 1) * min(row.map.density, 1) * apart
    lines = loads * touched + group * (1 + run * size / LINE_BYTES / 2)
    loaded, stored = job.density * size, sector_bytes(run, size, min(int(run), _USUAL_ALIGNMENT))
    return strain(0, lines / WEIGHTS_ALLOW, width * (loaded + size), width * (loaded + stored / _SECTORS_ALLOW))
