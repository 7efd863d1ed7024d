"""Deals the programs of a padded clip out to its frames, one to each in turn.

L2 then still has what a pad repeats, however large a frame is. In a gradient, the programs that add a pad are spread
evenly among the others. A tile that leaves its ends needs long rows for it, since DRAM then moves those twice.
"""

import math
from dataclasses import replace

from tiling.gpu.jobs import Job
from tiling.gpu.shares import Frames, Tile

_MUCH_PADDED = 1 / 16  # of the frames
_LONG_ROW = 2**11  # bytes
_LEAST_PROGRAMS = 16  # of a frame. With fewer, L2 keeps many frames as it is


def dealt(job: Job, tile: Tile) -> Tile:
    if not job.large or len(job.boxes) > 1 or not job.summed or _has_short_rows(job, tile):
        return tile
    axis = job.summed[0]
    at = max(at for at, share in enumerate(tile.shares) if share.axis.logical == axis.logical)
    *inside, count = (share.count(job.boxes[0]) for share in tile.shares[: at + 1])
    added = sum(stop - start for start, stop in axis.map.border or ()) * (axis.map.terms - 1) / axis.length
    if count == 1 or max(axis.map.repeats, added) < _MUCH_PADDED or math.prod(inside) < _LEAST_PROGRAMS * tile.advance:
        return tile
    hands = count + bool(added)  # a gradient's frames share nothing. With one more, their padded rows are spread too
    return replace(tile, frames=Frames(hands, count * math.prod(inside) // (hands * tile.advance)))


def _has_short_rows(job: Job, tile: Tile) -> bool:
    return any(
        share.axis.length * share.axis.result_stride * job.size < _LONG_ROW
        for share in tile.shares
        if share.leaves_ends
    )
