"""Replication's gradient with odd channels last in 16 bits, where rows or columns are padded by 2 or more.

Its loads are single, so a thread takes many steps. In a loop over a border, all of them would wait for each trip.
So with many channels a thread walks from pixel to pixel, and only its first and last steps have later terms. With
few channels, or many images to walk, the ends of rows are left to a second tile (`ends.py`).
"""

from tiling.gpu import borders
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY
from tiling.gpu.shares import Share

MOST_TERMS = 9  # of an end step, that are unrolled
_MANY_CHANNELS = 44  # with fewer, steps from pixel to pixel would store too many part-filled sectors
_STEPS, _FEWER_STEPS = 32, (28, 24)  # each is a compile
_MANY_IMAGES = 8
_SPARE = 1.12  # steps that are taken, over those that are stored


def applies(job: Job) -> bool:
    if not (job.large and job.fast.width * job.size == 2 and job.fast.map is COPY and len(job.summed) > 1):
        return False
    loops = any(axis.map.border and axis.map.loops for axis in job.summed[-2:])
    return loops and job.axes[1] is job.summed[-1] and not borders.has_narrow_pixels(job.fast)


def pixel_walk(job: Job) -> list[Share] | None:
    if not applies(job) or job.axes[0].length < _MANY_CHANNELS:
        return None
    row, *others = job.axes[1:]
    share = Share(row, _STEPS)
    if share.repeats > _SPARE:
        if any(axis.is_planes and axis.length >= _MANY_IMAGES for axis in others):
            return None
        share = min(share, *(Share(row, n) for n in _FEWER_STEPS), key=lambda share: (share.count(()), share.steps))
    fits = row.map.terms <= MOST_TERMS and borders.end_steps(row, share.steps)
    return [share, *map(Share, others)] if fits else None
