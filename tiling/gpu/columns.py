"""Orders the positions of a channels-last volume's gradient in *columns*, which are narrower than its rows.

Neighbouring programs share their terms through L2, and only those at the faces of what they cover are loaded again. In
the usual order they cover a thin slab, which is mostly faces.
"""

import math
from dataclasses import replace
from itertools import product

from tiling.arithmetic import ceil_div
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY
from tiling.gpu.parts import FEWEST_THREADS, numbered
from tiling.gpu.shares import Tile

_KEPT_BYTES = 2**23  # of neighbouring programs, that L2 is assumed to keep
_NARROWEST, _MOST_COLUMNS = 8, 8  # the former in results
_LEAST_GAIN = 0.01


def in_columns(job: Job, tile: Tile) -> Tile:
    """Its parts may get longer too."""
    stream, nested = tile.stream, [share.axis.logical for share in tile.shares[3:0:-1]]
    volume = job.large and len(job.summed) == 3 and nested == [axis.logical for axis in job.summed]
    if not (volume and stream and stream.segments.gradient and tile.fast.map is COPY):
        return tile
    depth, height, width = (axis.length for axis in job.summed)
    kept = _KEPT_BYTES / job.size / tile.fast.axis.length / (1 + math.prod(axis.map.density for axis in job.summed))

    def loaded(way: tuple[int, int]) -> float:
        """By the innermost programs, for each term of their own."""
        columns, parts = way
        rows = kept * columns * parts / (width * depth)
        return _with_faces(columns, width) * _with_faces(parts, depth) * (1 + (rows < height) / rows)

    usual = stream.parts.axis.length
    fewest = max(ceil_div(FEWEST_THREADS * usual, tile.positions_of(job.boxes[0])[1]), usual // 2)
    ways = product(range(1, min(width // _NARROWEST, _MOST_COLUMNS) + 1), range(min(fewest, usual), usual + 1))
    columns, parts = min(ways, key=loaded, default=(1, usual))
    if loaded((columns, parts)) > loaded((1, usual)) - _LEAST_GAIN:
        return tile
    length = ceil_div(depth, parts)
    stream = stream._replace(parts=numbered(stream.axis, stream.segments, length), length=length)
    return replace(tile, shares=[*tile.shares[:3], stream.parts, *tile.shares[4:]], stream=stream, columns=columns)


def _with_faces(pieces: int, length: int) -> float:
    """A piece of an axis loads half an input more on each side where it has a neighbour."""
    return 1 + min(pieces - 1, 2) / 2 * pieces / length
