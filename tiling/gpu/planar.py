"""The tile from channels last to contiguous planes, as when PyTorch pads on a GPU or resizes a transposed sequence.

A thread loads vectors of one pixel's channels, and stores each channel to its own plane. A warp's lanes are
neighbouring pixels, whatever the length of a row, and no element passes through shared memory.
"""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2, previous_power_of_2, round_up
from tiling.gpu import frames, transposed
from tiling.gpu.jobs import Job
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import LINE_BYTES, WARP, sector_bytes
from tiling.gpu.walking import LOOP_TERMS, THREAD_BYTES, UNROLLED_LOADS
from tiling.gpu.walks import planes_walk

_MOST_CHANNELS, _LOAD_REGISTERS = 48, 96  # of a thread
_POSITION_BYTES = 16  # that are as dear to move as a position is to find
_EASY_LINES, _MOST_LINES = 6.7, 9.7  # counts of L1; the latter where a rectangle would load single elements


def pays(job: Job) -> bool:
    """Unless a rectangle is well filled, or a warp would touch too many cache lines and a rectangle can be had."""
    if not (channels := transposed.channels_of(job)) or (job.weighted and len(job.summed) > 1):
        return False
    if not transposed.fits(job):
        return True
    rectangle = transposed.transposed_tile(job)
    most = _EASY_LINES if any(share.vectors for share in rectangle.shares) else _MOST_LINES
    return _lines(job, job.widest_loads(channels)) <= most and not transposed.is_easy(job, rectangle)


def _lines(job: Job, vector: Share) -> float:
    """A forecast of the count of L1. Each store of a warp touches up to two lines."""
    fast, terms = job.axes[0], math.prod(axis.map.terms for axis in job.summed if not axis.map.border)
    touched = WARP * min(fast.map.density * min(fast.operand_stride * job.size / LINE_BYTES, 1), 1)
    moved = terms * touched / vector.width + 1 + WARP * job.size / LINE_BYTES
    return moved * LINE_BYTES / WARP * job.elements / job.moved_bytes


def planar_tile(job: Job) -> Tile:
    if not (channels := transposed.channels_of(job)):
        raise DoesNotFit("its operand does not have channels last, or its result has too")
    vector = job.widest_loads(channels)
    fast, *others = (transposed.looped(job, Share(axis)) for axis in job.others(channels))
    if fast.map.border and fast.map.loops and fast.map.terms > LOOP_TERMS:
        fast = replace(fast, trip=LOOP_TERMS)
    loads = fast.unrolled * math.prod(share.unrolled for share in others if not share.map.border)
    registers = loads * ceil_div(vector.width * job.size, 4)
    unrolled = math.prod(share.unrolled for share in (fast, *others))
    most = max(min(_MOST_CHANNELS // vector.width, _LOAD_REGISTERS // registers, UNROLLED_LOADS // unrolled), 1)
    count = channels.length // vector.width
    taken = replace(vector, steps=min(range(1, min(most, count) + 1), key=lambda steps: _cost(job, vector, steps)))

    shares = [fast, *(others if fast.always_loops else _walking(job, others, taken, most))]
    shares.insert(job.axes.index(channels), taken)
    tile = Tile("planar", shares, fast, job.threads, may_spill=False)
    return frames.by_channels(job, tile, taken) if taken.steps < count else frames.dealt(job, tile)


def _cost(job: Job, vector: Share, steps: int) -> float:
    """For each channel. Shares should divide a pixel, and split few of its sectors."""
    length, taken = vector.axis.length, steps * vector.width
    loaded = job.size if taken == length else sector_bytes(taken, job.size, math.gcd(taken, length))
    return round_up(length, taken) / length * (loaded + _POSITION_BYTES / taken)


def _walking(job: Job, others: list[Share], taken: Share, most: int) -> list[Share]:
    """With few channels, along one axis more. Vectors and steps of channels together leave a tile no dimension."""
    if taken.width > 1 and taken.steps > 1:
        return others
    room = previous_power_of_2(min(most, THREAD_BYTES // (job.size * taken.width)) // next_power_of_2(taken.steps))
    walk = planes_walk([share.axis for share in others], job.boxes, room, or_rows=True)
    return [replace(share, steps=walked.steps) for share, walked in zip(others, walk, strict=True)]
