"""Replication's gradient with channels last in 16 bits, where rows or columns are padded by 2 or more.

A thread takes many steps, and in a loop over a border all of them would wait for each trip. So with narrow loads of
many channels it walks from pixel to pixel, and only its first and last steps have later terms. Otherwise the ends of
rows are left to a second tile (`ends.py`).
"""

from tiling.gpu import borders
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY
from tiling.gpu.shares import Share

MOST_TERMS = 9  # of a border, that are unrolled or taken one in a trip
_MANY_CHANNELS = 44  # with fewer, steps from pixel to pixel would store too many part-filled sectors
_ELEMENTS, _FEWER_ELEMENTS = 32, (28, 24)  # of a thread. Each is a compile
_MANY_IMAGES = 8
_SPARE = 1.12  # steps that are taken, over those that are stored


def applies(job: Job) -> bool:
    if not (job.large and job.size == 2 and job.fast.map is COPY and len(job.summed) > 1):
        return False
    loops = any(axis.map.border and axis.map.loops for axis in job.summed[-2:])
    return loops and job.axes[1] is job.summed[-1] and job.fast.width == max(job.fast.load_width, 1)


def pixel_walk(job: Job) -> list[Share] | None:
    """Unless the last share of a row would be mostly spare, and there are images to walk."""
    if not applies(job) or job.fast.width > 2 or job.axes[0].length < _MANY_CHANNELS:
        return None
    row, *others = job.axes[1:]
    share, *shorter = (Share(row, elements // job.fast.width) for elements in (_ELEMENTS, *_FEWER_ELEMENTS))
    if share.repeats > _SPARE:
        if any(axis.is_planes and axis.length >= _MANY_IMAGES for axis in others):
            return None
        share = min(share, *shorter, key=lambda share: (share.count(()), share.steps))
    fits = row.map.terms <= MOST_TERMS and borders.end_steps(row, share.steps)
    return [share, *map(Share, others)] if fits else None
