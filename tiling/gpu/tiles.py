"""Chooses a tile. The plain one is here, and the others have modules of their own."""

import math
from collections.abc import Callable
from dataclasses import replace

from tiling.gpu import (
    across,
    bands,
    bins,
    channels,
    cubic_streams,
    ends,
    few_results,
    folds,
    frames,
    lockstep,
    long_sums,
    panes,
    patches,
    planar,
    scattering,
    segments,
    slices,
    sliding,
    small_planes,
    streams,
    transposed,
    walking,
    windows,
)
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.maps import Map, Windows
from tiling.gpu.shares import Share, Tile

_EASY = 1.05  # a strain
_UNEVEN_VECTORS, _UNEVEN_ELEMENTS = 6, 8  # the most terms on an axis that are worth unrolling
_PLAIN_ROWS = 16


def choose(name: str | None, job: Job) -> Tile:
    """The tile `name` of TILES, or with None the one that should be fastest."""
    if name:
        return TILES[name](job)
    job = scattering.down_the_columns(job)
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
    if pane := panes.pays(job):
        return panes.panes_tile(job, pane)
    if scattering.pays(job):
        return _scattering_tile(job)
    sequence = transposed.is_a_sequence(job)
    if planar.pays(job) and (sequence or not _is_long(axes)):
        return planar.planar_tile(job)
    if sequence and transposed.fits(job):
        return transposed.transposed_tile(job)
    if streams.pays(job) and (not transposed.dense_axis(job) or streams.is_mostly_stores(job)):
        return _best_stream(job)
    if inner := windows.over_channels(job):
        return _of_inner_windows(job, *inner)
    found = lockstep.find(job)
    if way := sliding.pays(job, bool(found)):
        return sliding.sliding_tile(job, way)
    if found:
        return lockstep.lockstep_tile(job, found)
    if (_is_long(axes) or long_sums.has_wide_runs(job)) and not _is_worth_unrolling(job):
        return few_results.long_sums_tile(job)
    if transposed.fits(job):
        return transposed.transposed_tile(job)
    return frames.dealt(job, ends.ends_tile(job) if ends.pays(job) else walking.walking_tile(job))


def _best_stream(job: Job) -> Tile:
    cubic = cubic_streams.pays(job)
    return cubic_streams.cubic_tile(job, cubic) if cubic else streams.stream_tile(job)


def _scattering_tile(job: Job) -> Tile:
    job = scattering.scattered(job)
    if streams.pays(job):
        return _best_stream(job)
    return long_sums.looping_tile(job) if _is_long(job.axes) else walking.walking_tile(job)


def _of_inner_windows(job: Job, axis: Axis, shape: Windows) -> Tile:
    """The first that is forecast to be well within the limits, or else the best."""
    if transposed.has_only_vectors(job):
        return transposed.transposed_tile(job)
    stream = windows.find(job, axis)
    streamed = windows.streamed_strain(job, stream, shape) if stream else math.inf
    if streamed <= _EASY:
        return windows.windows_tile(job, stream)
    unfit = _is_long(job.axes) or (stream and job.axes[0].length >= transposed.SIDE)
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
    "panes": panes.panes_tile,
    "across": across.forward_tile,
    "segments": segments.segments_tile,
    "bins": bins.bins_tile,
    "slices": slices.slices_tile,
    "transposed channels": channels.channels_tile,
    "windows": windows.windows_tile,
    "walking": walking.walking_tile,
    "ends": ends.ends_tile,
    "scattering": _scattering_tile,
    "planar": planar.planar_tile,
    "transposed": transposed.transposed_tile,
    "transposed fold": folds.folded_tile,
}
