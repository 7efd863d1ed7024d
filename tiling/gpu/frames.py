"""Deals the programs of a padded clip out to its frames, one to each in turn.

L2 then still has what a pad repeats, however large a frame is. In a gradient, the programs that add a pad are spread
evenly among the others. A tile that leaves its ends needs long rows for it, since DRAM then moves those twice.
The planar tile deals its programs out to groups of channels in the same way.
"""

import math
from dataclasses import replace

from tiling.gpu.jobs import Job
from tiling.gpu.shares import Frames, Share, Tile

_MUCH_PADDED = 1 / 16  # of the frames
_LONG_ROW = 2**11  # bytes
_LEAST_PROGRAMS = 16  # of a frame. With fewer, L2 keeps many frames as it is


def dealt(job: Job, tile: Tile) -> Tile:
    if not job.large or len(job.boxes) > 1 or not job.summed or _has_short_rows(job, tile):
        return tile
    axis = job.summed[0]
    at = max(at for at, share in enumerate(tile.shares) if share.axis.logical == axis.logical)
    added = sum(stop - start for start, stop in axis.map.border or ()) * (axis.map.terms - 1) / axis.length
    if max(axis.map.repeats, added) < _MUCH_PADDED:
        return tile
    return _along(job, tile, at, bool(added))  # a gradient's frames share nothing; one more spreads their padded rows


def by_channels(job: Job, tile: Tile, channels: Share) -> Tile:
    """So that neighbouring programs load the rest of each pixel."""
    return tile if len(job.boxes) > 1 else _along(job, tile, tile.shares.index(channels), 0)


def _along(job: Job, tile: Tile, at: int, more: int) -> Tile:
    *inside, count = (share.count(job.boxes[0]) for share in tile.shares[: at + 1])
    if count == 1 or math.prod(inside) < _LEAST_PROGRAMS * tile.advance:
        return tile
    hands = count + more
    return replace(tile, frames=Frames(hands, count * math.prod(inside) // (hands * tile.advance)))


def _has_short_rows(job: Job, tile: Tile) -> bool:
    return any(
        share.axis.length * share.axis.result_stride * job.size < _LONG_ROW
        for share in tile.shares
        if share.leaves_ends
    )
