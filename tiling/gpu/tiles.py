"""Chooses a tile. The plain and the transposed one are here, and the others have modules of their own."""

import math
from collections.abc import Callable
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.gpu import (
    across,
    bands,
    bins,
    borders,
    channels,
    cubic_streams,
    ends,
    folds,
    frames,
    lockstep,
    long_sums,
    patches,
    segments,
    slices,
    sliding,
    small_planes,
    streams,
    walking,
    windows,
)
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY, Map, Windows
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import LINE_BYTES

_SIDE = 32  # of the smallest rectangle that is transposed
_EASY = 1.05  # a strain
_FEW_LINES, _FEW_TERMS = 4, 3  # that a warp may touch with each load, untransposed; with such terms, a few more
_LEAST_RUN = 8  # neighbours in the operand that make a transposition pay, and the fewest elements a thread gets in one
_LONG_SIDE = 32  # times the other side
_UNEVEN_VECTORS, _UNEVEN_ELEMENTS = 6, 8  # the most terms on an axis that are worth unrolling
_PLAIN_ROWS = 16


def choose(name: str | None, job: Job) -> Tile:
    """The tile `name` of TILES, or with None the one that should be fastest."""
    if name:
        return TILES[name](job)
    axes = job.axes
    if patch := small_planes.pays(job) if job.weighted else patches.pays(job):
        return patches.patch_tile(job, patch)
    if band := bands.pays(job):
        return bands.band_tile(job, band)
    if folds.pays(job):
        return folds.folded_tile(job)
    if across.pays(job):
        return across.forward_tile(job)
    if relayed := segments.pays(job):
        return segments.segments_tile(job, relayed)
    if bins.pays(job):
        return bins.bins_tile(job)
    if sliced := slices.pays(job):
        return slices.slices_tile(job, sliced)
    if streams.pays(job) and not _operand_axis(axes, _SIDE):
        cubic = cubic_streams.pays(job)
        return cubic_streams.cubic_tile(job, cubic) if cubic else streams.stream_tile(job)
    if inner := windows.over_channels(job):
        return _of_inner_windows(job, *inner)
    found = lockstep.find(job)
    if way := sliding.pays(job, bool(found)):
        return sliding.sliding_tile(job, way)
    if found:
        return lockstep.lockstep_tile(job, found)
    if (_is_long(axes) or long_sums.has_wide_runs(job)) and not _is_worth_unrolling(job):
        return long_sums.looping_tile(job)
    if (
        _operand_axis(axes, _SIDE)
        and _scatters(job)
        and walking.unrolled_terms(axes) * _LEAST_RUN <= walking.UNROLLED_LOADS
    ):
        return _transposed_tile(job)
    return frames.dealt(job, ends.ends_tile(job) if ends.pays(job) else walking.walking_tile(job))


def _of_inner_windows(job: Job, axis: Axis, shape: Windows) -> Tile:
    """The first that is forecast to be well within the limits, or else the best."""
    if _transposes_vectors(job):
        return _transposed_tile(job)
    stream = windows.find(job, axis)
    streamed = windows.streamed_strain(job, stream, shape) if stream else math.inf
    if streamed <= _EASY:
        return windows.windows_tile(job, stream)
    unfit = _is_long(job.axes) or (stream and job.axes[0].length >= _SIDE)
    direct = math.inf if unfit else windows.direct_strain(job, axis, shape)
    if direct > _EASY and (way := channels.find(job, axis, shape)).strain < min(streamed, direct):
        return channels.channels_tile(job, way)
    return windows.windows_tile(job, stream) if streamed <= direct else walking.walking_tile(job)


def _plain_tile(job: Job) -> Tile:
    """One element for each thread, and sums as loops: a few compiles serve every shape."""
    looped, threads = [axis for axis in job.summed if axis.map.loops], job.threads
    innermost = looped[-1] if looped and _is_long(job.axes) else None
    shares = [Share(axis, trip=walking.LOOP_TERMS if axis is innermost else int(axis.map.loops)) for axis in job.axes]
    rows = max((s for s in shares if s.trip == 1), key=lambda share: share.axis.logical, default=None)
    if rows and rows.map.weighted and rows.map.terms >= _PLAIN_ROWS:  # or the interpreter would find each weight anew
        shares[shares.index(rows)] = replace(rows, trip=_PLAIN_ROWS, side_by_side=True)
        threads //= _PLAIN_ROWS
    return Tile("plain", shares, shares[0], threads)


def _is_long(axes: list[Axis]) -> bool:
    maps = [axis.map for axis in axes if not axis.map.border]
    return math.prod(map.terms for map in maps) > Map.most_unrolled or any(m.terms > m.most_unrolled for m in maps)


def _is_worth_unrolling(job: Job) -> bool:
    """An uneven factor a little above 4, in a large problem. Most of a loop's last trip would be absent terms."""
    maps = [axis.map for axis in job.summed]
    uneven = len(maps) == 2 and all(map.consecutive and not map.spacing for map in maps)
    if not job.large or not uneven or long_sums.has_wide_runs(job):
        return False
    most = _UNEVEN_VECTORS if job.fast.vectors else _UNEVEN_ELEMENTS
    return maps[0].terms == maps[1].terms <= most  # or each pair would be a compile


def _operand_axis(axes: list[Axis], least_length: int) -> Axis | None:
    """The slow axis of the result along which the operand is dense, if it is not dense along the fast one."""
    dense = (axis for axis in axes[1:] if axis.operand_stride == 1 < axes[0].operand_stride and not axis.flattened)
    return next((a for a in dense if a.length >= least_length and a.map.unbroken(a.length) >= _LEAST_RUN), None)


def _loads_few_lines(job: Job) -> bool:
    """With a few channels that lie apart in the operand, and few terms. To transpose those would cost more."""
    fast, terms = job.axes[0], walking.unrolled_terms(job.axes)
    most = _FEW_TERMS * (2 if fast.length <= _FEW_LINES and job.size == 2 else 1)
    return fast.map is COPY and fast.operand_stride > 1 and fast.length < borders.FEW_CHANNELS and terms <= most


def _scatters(job: Job) -> bool:
    """Whether a warp's loads would touch many cache lines, with its lanes along the fastest axis."""
    fast = job.axes[0]
    span = fast.length * fast.operand_stride * job.size
    many = fast.length > _FEW_LINES and span > _FEW_LINES * LINE_BYTES and not _loads_few_lines(job)
    return fast.length >= _SIDE or many


def _transposes_vectors(job: Job) -> bool:
    short = _operand_axis(job.axes, _SIDE) is not None and walking.unrolled_terms(job.axes) <= walking.LOOP_TERMS
    return short and all(share.width > 1 for share in _transposed_tile(job).shares[:2])


def _transposed_tile(job: Job) -> Tile:
    """A rectangle, loaded along the operand's dense axis and stored along the result's.

    The choices for its two sides multiply into compiles, so each side has few: long with wide accesses, or not.
    """
    if not (dense := _operand_axis(job.axes, 1)):
        raise DoesNotFit("both tensors are dense along one axis")
    (fast, *others), widest, terms = job.others(dense), job.vector_elements, walking.unrolled_terms(job.axes)
    each = max(walking.THREAD_BYTES // max(job.size, 2) // next_power_of_2(ceil_div(terms, 4)), _LEAST_RUN)
    across = 2 * _SIDE if fast.length >= 2 * _SIDE else min(next_power_of_2(fast.length), _SIDE)
    along = min(2 * _SIDE if dense.length >= 2 * _SIDE else _SIDE, job.threads * each // across)

    width = job.store_width if 2 * job.store_width >= widest and across > _SIDE else 1
    stored, loaded = Share(fast, across // width, width), Share(dense, along)
    vectors = job.vector_loads(dense, widest)
    if vectors and vectors.load_width == job.widest(dense, widest) == widest and dense.length >= 2 * _SIDE:
        loaded = Share(dense, along // widest, widest, vectors)

    stored, loaded, *rest = map(walking.short_share, (stored, loaded, *map(Share, others)))
    # Programs that run at the same time should be neighbours on both sides, so a very long side goes second.
    pair = [stored, loaded] if dense.length > _LONG_SIDE * fast.length else [loaded, stored]
    positions = job.threads * each // (across * along)
    may_spill = each * terms // loaded.width <= walking.LOAD_REGISTERS
    return Tile("transposed", [*pair, *rest], stored, positions, may_spill=may_spill)


TILES: dict[str, Callable[[Job], Tile]] = {
    "plain": _plain_tile,
    "long sums": long_sums.looping_tile,
    "lockstep": lockstep.lockstep_tile,
    "patches": patches.patch_tile,
    "bands": bands.band_tile,
    "sliding": sliding.sliding_tile,
    "stream": streams.stream_tile,
    "stepping stream": streams.stepping_tile,
    "cubic stream": cubic_streams.cubic_tile,
    "across": across.forward_tile,
    "segments": segments.segments_tile,
    "bins": bins.bins_tile,
    "slices": slices.slices_tile,
    "transposed channels": channels.channels_tile,
    "windows": windows.windows_tile,
    "walking": walking.walking_tile,
    "ends": ends.ends_tile,
    "transposed": _transposed_tile,
    "transposed fold": folds.folded_tile,
}
