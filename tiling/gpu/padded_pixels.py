"""Replication's gradient with channels last, where rows or columns are padded by 2 or more.

A thread takes many steps, and in a loop over a border all of them would wait for each trip. So with narrow loads of
many channels it walks from pixel to pixel, and only its first and last steps have later terms. Otherwise the ends of
rows are left to a second tile (`ends.py`).
"""

from tiling.gpu import borders
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY
from tiling.gpu.shares import Share

MOST_TERMS = 9  # of a border, that are unrolled or taken one in a trip
_WIDE_PIXEL = 88  # bytes. With fewer, steps from pixel to pixel would store too many part-filled sectors
_LONGEST_PIXEL = 2**13  # bytes. A longer copy may take its steps along itself
_BYTES, _FEWER_BYTES = 64, (56, 48)  # that a thread stores. Each is a compile
_MANY_IMAGES = 8
_SPARE = 1.12  # steps that are taken, over those that are stored


def applies(job: Job) -> bool:
    """Images have instructions and registers to spare in float32, and volumes in float64."""
    strained = {2: len(job.summed) > 1, 4: len(job.summed) > 2}.get(job.size)
    if not (job.large and strained and job.fast.map is COPY and job.axes[0].length * job.size <= _LONGEST_PIXEL):
        return False
    loops = any(axis.map.border and axis.map.loops for axis in job.summed[-2:])
    return loops and job.axes[1] is job.summed[-1] and job.fast.width == max(job.fast.load_width, 1)


def pixel_walk(job: Job) -> list[Share] | None:
    """Unless the last share of a row would be mostly spare, and there are images to walk."""
    vector = job.fast.width * job.size
    if not applies(job) or vector > 4 or job.axes[0].length * job.size < _WIDE_PIXEL:
        return None
    row, *others = job.axes[1:]
    share, *shorter = (Share(row, stored // vector) for stored in (_BYTES, *_FEWER_BYTES))
    if share.repeats > _SPARE:
        if any(axis.is_planes and axis.length >= _MANY_IMAGES for axis in others):
            return None
        share = min(share, *shorter, key=lambda share: (share.count(()), share.steps))
    fits = row.map.terms <= MOST_TERMS and borders.end_steps(row, share.steps)
    return [share, *map(Share, others)] if fits else None
