"""Orders the positions of a channels-last volume's gradient in *columns*, which are narrower than its rows.

Neighbouring programs share their terms through L2, and only those at the faces of what they cover are loaded again. In
the usual order they cover a thin slab, which is mostly faces.
"""

import math
from dataclasses import replace
from itertools import product, starmap
from typing import NamedTuple

from tiling.arithmetic import ceil_div
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY
from tiling.gpu.parts import FEWEST_THREADS, in_groups, numbered
from tiling.gpu.shares import Share, Tile

_KEPT_BYTES = 2**23  # of neighbouring programs, that L2 is assumed to keep
_NARROWEST, _MOST_COLUMNS = 8, 8  # the former in results
_DRAM_BYTES = 64  # of one access
_LEAST_GAIN, _TOO_MANY = 0.01, 1.11  # of `_Block.loaded`. Stores dilute the latter to the limit of DRAM


class _Block(NamedTuple):
    loaded: float  # by the innermost programs, for each term of their own
    columns: int
    parts: int


def in_columns(job: Job, tile: Tile) -> Tile:
    """Its parts may get longer too. As a last resort, a block has half of each cache line, and twice the voxels."""
    stream, nested = tile.stream, [share.axis.logical for share in tile.shares[3:0:-1]]
    volume = job.large and len(job.summed) == 3 and nested == [axis.logical for axis in job.summed]
    if not (volume and stream and stream.segments.gradient and tile.fast.map is COPY):
        return tile
    usual, shares = stream.parts.axis.length, tile.shares
    fewest = max(ceil_div(FEWEST_THREADS * usual, tile.positions_of(job.boxes[0])[1]), usual // 2)
    parts = range(min(fewest, usual), usual + 1)
    if (block := _best_block(job, shares[0], parts)).loaded > _TOO_MANY:
        shares = in_groups(shares, job, _DRAM_BYTES)
        block = _best_block(job, shares[0], parts)
    if block.parts < usual:
        length = ceil_div(job.summed[0].length, block.parts)
        stream = stream._replace(parts=numbered(stream.axis, stream.segments, length), length=length)
    shares = [*shares[:3], stream.parts, *shares[4:]]
    return replace(tile, shares=shares, fast=shares[0], stream=stream, columns=block.columns)


def _best_block(job: Job, channels: Share, parts: range) -> _Block:
    """One column and the most `parts`, unless another is clearly better."""
    depth, height, width = (axis.length for axis in job.summed)
    kept = _KEPT_BYTES / job.size / channels.axis.length / (1 + math.prod(axis.map.density for axis in job.summed))

    def block(columns: int, parts: int) -> _Block:
        rows = kept * columns * parts / (width * depth)
        slices = rows / height * depth / parts  # if it has all the rows
        slower = _with_faces(parts, depth) * (1 + 1 / rows) if rows < height else 1 + (slices < depth) / slices
        return _Block(_with_faces(columns, width) * slower, columns, parts)

    usual, ways = block(1, parts[-1]), product(range(1, min(width // _NARROWEST, _MOST_COLUMNS) + 1), parts)
    best = min(starmap(block, ways), default=usual)
    return best if best.loaded <= usual.loaded - _LEAST_GAIN else usual


def _with_faces(pieces: int, length: int) -> float:
    """A piece of an axis loads half an input more on each side where it has a neighbour."""
    return 1 + min(pieces - 1, 2) / 2 * pieces / length
