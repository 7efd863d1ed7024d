"""Leaves the two ends of each row to a second tile.

In a tile of whole rows, every lane issues the terms that only the lanes at the ends have. Without those it is nearly a
copy. Every so many programs then go on to a tile of ends, in which all lanes have such terms. Its rows are those of the
neighbouring programs, so L2 has their sectors.
"""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.gpu import borders, padded_pixels
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.maps import Map
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import WARP
from tiling.gpu.walking import gathers_halves, walking_tile

_UNROLLED, _TRIP = 6, 4  # terms of an end
_FEW_FRAMES = 5  # then so many tiles add a frame's border that even pads of 1 are worth it
_LONG_PAD = 5  # terms, from which the other lanes wait too long whatever they load
_SINGLES, _SINGLES_AT_A_PAD_OF_1, _PAIRS, _OTHERS = 24, 40, 96, 64  # in a row. With fewer, too many sectors have an end


def _rows(job: Job) -> Axis:
    return job.axes[len(job.axes) > 1 and (borders.has_narrow_pixels(job.fast) or padded_pixels.applies(job))]


def _between(job: Job, axis: Axis) -> Map | None:
    return axis.map.between_the_ends() if len(job.boxes) == 1 else None


def pays(job: Job) -> bool:
    axis, stored = _rows(job), job.fast.width * job.size
    if padded_pixels.pixel_walk(job):
        return False
    thin = job.large and stored == 2 and len(job.summed) > 2 and job.summed[0].length <= _FEW_FRAMES
    if not _between(job, axis) or (max(each.map.terms for each in job.summed) <= 2 and not thin):
        return False
    if stored == 2 or padded_pixels.applies(job):
        return axis.length >= (_SINGLES if axis.map.loops else _SINGLES_AT_A_PAD_OF_1) and axis.map.terms > 1
    return axis.map.terms >= _LONG_PAD - _spared_terms(job, axis) and axis.length >= _OTHERS


def _spared_terms(job: Job, axis: Axis) -> int:
    """By how much a pad may be shorter, where single 16-bit loads have few instructions to spare."""
    if axis.length < _PAIRS:
        return 0
    if job.size == job.fast.width == 2:
        return max(len(job.summed) - 1, 1)
    return int(gathers_halves(job) and len(job.summed) > 2)


def ends_tile(job: Job) -> Tile:
    axis = _rows(job)
    if not (map := _between(job, axis)):
        raise DoesNotFit("its rows have no ends to leave")
    inner = axis._replace(map=map)
    between = replace(job, axes=[inner if other is axis else other for other in job.axes])
    return _with_a_second_tile(walking_tile(between, inner), job, axis)


def _with_a_second_tile(first: Tile, job: Job, axis: Axis) -> Tile:
    """Both have the same steps, so their positions run through the rows alike."""
    row = next(share for share in first.shares if share.axis.logical == axis.logical)
    if (vectors := axis.length // row.width) <= 2:
        raise DoesNotFit("its rows have nothing between their ends")
    both = Share(axis, width=row.width, trip=_TRIP * (axis.map.terms > _UNROLLED), only_ends=True)
    shares = [both if share is row else _in_a_loop(share) for share in first.shares]
    steps = math.prod(next_power_of_2(share.steps) for share in shares)
    positions = max(job.threads // steps, WARP, next_power_of_2(ceil_div(2 * first.positions, vectors)))
    second = Tile(first.variant, shares, shares[0], positions)
    shares = [replace(row, leaves_ends=True) if share is row else share for share in first.shares]
    volume = len(job.summed) > 2 and first.fast.width * job.size == 2  # it needs all the threads that registers allow
    if volume:
        shares = [replace(share, trip=1) if share.trip and share.axis.length > 1 else share for share in shares]
    return replace(first, variant="ends", shares=shares, fast=shares[0], may_spill=volume, ends=second)


def _in_a_loop(share: Share) -> Share:
    """Each of its terms is all those of an end, so few fit in a trip."""
    return replace(share, trip=share.map.loops * (2 if share.map.terms > _UNROLLED else 1))
