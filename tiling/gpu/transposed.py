"""The tile for an operand that is dense along another axis than the result.

A rectangle is loaded along the one, passes through shared memory, and is stored along the other.
"""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2, round_up
from tiling.gpu import borders, walking
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import LEAST_VECTOR_BYTES, Job
from tiling.gpu.long_sums import trip_of
from tiling.gpu.maps import COPY
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import LINE_BYTES

SIDE = 32  # of the smallest rectangle, unless it has vectors of channels
_FEW_LINES, _FEW_TERMS = 4, 3  # that a warp may touch with each load, untransposed; with such terms, a few more
_LEAST_RUN = 8  # neighbours in the operand that make a transposition pay, and the fewest elements a thread gets in one
_TRIP = 16  # terms of a long sum
_LONG_SIDE = 32  # times the other side
_SPARE, _SPARE_IF_WIDE = 1.2, 1.3  # elements of the rectangles, over those that are stored; the latter beyond 16 bits


def dense_axis(job: Job, least_length: int = SIDE, least_run: int = _LEAST_RUN) -> Axis | None:
    """The slow axis of the result along which the operand is dense, if it is not dense along the fast one."""
    fast, *others = job.axes
    dense = (axis for axis in others if axis.operand_stride == 1 < fast.operand_stride and not axis.flattened)
    return next((a for a in dense if a.length >= least_length and a.map.unbroken(a.length) >= least_run), None)


def channels_of(job: Job) -> Axis | None:
    """If they are last in the operand alone."""
    dense = dense_axis(job, 2, 2)
    return dense if dense and dense.is_planes else None


def is_a_sequence(job: Job) -> bool:
    """With such channels. Only there may these tiles loop through a long sum."""
    return len(job.summed) == 1 and job.summed[0] is job.axes[0] and channels_of(job) is not None


def looped(job: Job, share: Share) -> Share:
    """With a trip, if its sum or its border is long."""
    map = share.map
    if is_a_sequence(job) and map.loops and not map.border and map.terms > min(map.most_unrolled, _TRIP):
        return replace(share, trip=trip_of(map.terms, _TRIP, exact=bool(map.spacing)))
    return walking.short_share(share)


def _unrolled(job: Job) -> int:
    return math.prod(looped(job, Share(axis)).unrolled for axis in job.summed)


def fits(job: Job) -> bool:
    """For sums whose loads would be scattered otherwise."""
    dense = dense_axis(job, SIDE // 2)
    wide = dense is not None and (dense.length >= SIDE or _channel_vectors(job, dense) is not None)
    return wide and _loads_many_lines(job) and _unrolled(job) * _LEAST_RUN <= walking.UNROLLED_LOADS


def is_easy(job: Job, tile: Tile) -> bool:
    """Whether it is forecast to be near the limits.

    Every element pays for its map and for a border's terms. Loops over the ends of rows cost any other tile as much.
    """
    stored, loaded = tile.fast, next(share for share in tile.shares[:2] if share is not tile.fast)
    spare = math.prod(_spare(share.axis, share.steps * share.width) for share in (stored, loaded))
    full = spare <= (_SPARE if job.size <= 2 else _SPARE_IF_WIDE) and tile.positions <= 2
    maps = [share.map for share in tile.shares if share.always_loops or not (stored.trip and share.trip)]
    terms = math.prod(map.terms * (3 if map.cost >= walking.DEAR_MAP else 1) for map in maps)
    return loaded.vectors is not None and full and terms <= job.size


def has_only_vectors(job: Job) -> bool:
    short = dense_axis(job) is not None and walking.unrolled_terms(job.axes) <= walking.LOOP_TERMS
    return short and all(share.width > 1 for share in transposed_tile(job).shares[:2])


def _spare(axis: Axis, side: int) -> float:
    return round_up(axis.length, side) / axis.length


def _loads_few_lines(job: Job) -> bool:
    """With a few channels that lie apart in the operand, and few terms. To transpose those would cost more."""
    fast, terms = job.axes[0], walking.unrolled_terms(job.axes)
    most = _FEW_TERMS * (2 if fast.length <= _FEW_LINES and job.size == 2 else 1)
    return fast.map is COPY and fast.operand_stride > 1 and fast.length < borders.FEW_CHANNELS and terms <= most


def _loads_many_lines(job: Job) -> bool:
    """Whether a warp's loads would touch many cache lines, with its lanes along the fastest axis."""
    fast = job.axes[0]
    span = fast.length * fast.operand_stride * job.size
    many = fast.length > _FEW_LINES and span > _FEW_LINES * LINE_BYTES and not _loads_few_lines(job)
    return fast.length >= SIDE or many


def _channel_vectors(job: Job, dense: Axis) -> Share | None:
    share = job.widest_loads(dense)
    return share if dense.is_planes and share.vectors and share.width * job.size >= LEAST_VECTOR_BYTES else None


def _loaded(job: Job, dense: Axis, most: int) -> Share:
    """Its side has up to `most` elements. One of channels is fitted to their number, which seldom changes."""
    along, widest = min(2 * SIDE if dense.length >= 2 * SIDE else SIDE, most), job.vector_elements
    if vector := _channel_vectors(job, dense):
        while along > SIDE // 2 and _spare(dense, along) > _SPARE:
            along //= 2
        return Share(dense, along // vector.width, vector.width, vector.vectors)
    vectors = job.vector_loads(dense, widest)
    if vectors and vectors.load_width == job.widest(dense, widest) == widest and dense.length >= 2 * SIDE:
        return Share(dense, along // widest, widest, vectors)
    return Share(dense, along)


def transposed_tile(job: Job) -> Tile:
    """The choices for its two sides multiply into compiles, so each side has few: long with wide accesses, or not."""
    if not (dense := dense_axis(job, 1)):
        raise DoesNotFit("both tensors are dense along one axis")
    (fast, *others), terms = job.others(dense), _unrolled(job)
    each = max(walking.THREAD_BYTES // max(job.size, 2) // next_power_of_2(ceil_div(terms, 4)), _LEAST_RUN)
    across = 2 * SIDE if fast.length >= 2 * SIDE else min(next_power_of_2(fast.length), SIDE)
    width = job.store_width if 2 * job.store_width >= job.vector_elements and across > SIDE else 1
    sides = Share(fast, across // width, width), _loaded(job, dense, job.threads * each // across)

    stored, loaded, *rest = (looped(job, share) for share in (*sides, *map(Share, others)))
    # Programs that run at the same time should be neighbours on both sides, so a very long side goes second.
    pair = [stored, loaded] if dense.length > _LONG_SIDE * fast.length else [loaded, stored]
    positions = job.threads * each // (across * loaded.steps * loaded.width)
    may_spill = each * terms // loaded.width <= walking.LOAD_REGISTERS and not stored.always_loops
    return Tile("transposed", [*pair, *rest], stored, positions, may_spill=may_spill)
