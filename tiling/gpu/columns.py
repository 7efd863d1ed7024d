"""Orders the positions of a channels-last gradient in *columns*: a few pixels of each row, or a line of each pixel.

Neighbouring programs share their terms through L2, and only those at the faces of what they cover are loaded again. In
the usual order they may cover a thin slab, which is mostly faces.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product, starmap
from typing import NamedTuple

from tiling.arithmetic import ceil_div
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY
from tiling.gpu.parts import FEWEST_THREADS, bytes_beyond, in_groups, in_parts_of
from tiling.gpu.shares import Columns, Share, Stream, Tile
from tiling.gpu.strain import DRAM_BYTES, KEPT_BYTES, LINE_BYTES

_NARROWEST, _SHORTEST, _MOST_COLUMNS = 8, 12, 8  # results of a column and of a part
_LEAST_GAIN, _TOO_MANY = 0.01, 1.11  # of `_loaded`. Stores dilute the latter to the limit of DRAM
_WORTH_A_COMPILE = 1.09  # the same, for an image. It is forecast less closely, since few parts fill its block


class _Side(NamedTuple):
    """Programs run through all the pieces of one before they take the next piece of another."""

    extent: float  # of a piece, in results
    pieces: float
    halo: float = 1  # how many results' terms a stretch of it loads beyond its own, at both ends together

    @classmethod
    def of(cls, length: int, pieces: int) -> "_Side":
        return cls(length / pieces, pieces)


class _Block(NamedTuple):
    loaded: float
    columns: int
    parts: int


def in_columns(job: Job, tile: Tile) -> Tile:
    stream, nested = tile.stream, [share.axis.logical for share in tile.shares[len(job.summed) : 0 : -1]]
    channels_last = tile.fast.map is COPY and nested == [axis.logical for axis in job.summed]
    if not (job.large and channels_last and len(nested) > 1 and stream and stream.segments.gradient):
        return tile
    return _of_a_volume(job, tile, stream) if len(nested) == 3 else _of_an_image(job, tile, stream)


def _of_an_image(job: Job, tile: Tile, stream: Stream) -> Tile:
    ways = _ways(job, tile.fast, tile.shares[1], _Side.of(stream.axis.length, stream.parts.axis.length))
    usual, _ = next(ways)
    if usual <= _WORTH_A_COMPILE:
        return tile
    loaded, columns = min(ways, default=(usual, None))
    return replace(tile, columns=columns) if loaded <= usual - _LEAST_GAIN else tile


def _ways(job: Job, channels: Share, pixels: Share, parts: _Side) -> Iterator[tuple[float, Columns | None]]:
    """With what each loads; the usual one first. Lines of channels may run through one part, or through all."""
    row, count = _Side.of(pixels.axis.length, pixels.count(())), channels.axis.length
    kept = _kept(job) / (row.extent * parts.extent)
    yield _loaded(kept / count, row, parts), None
    for columns in range(2, _most_columns(pixels.axis.length) + 1):
        each = ceil_div(pixels.count(()), columns)
        across = _Side(each * row.extent, math.ceil(row.pieces / each))
        yield _loaded(kept / count, _Side(row.extent, each), parts, across), Columns(1, each, 3)
    if count > (line := LINE_BYTES // job.size):
        beyond = bytes_beyond(job) / job.size
        lines, ends = _Side(line, count / line, beyond), 1 + beyond / count  # neighbouring pixels share those too
        yield ends * _loaded(kept / line, row, lines, parts), Columns(0, line // channels.width, 2)
        yield ends * _loaded(kept / line, row, parts, lines), Columns(0, line // channels.width, 3)


def _of_a_volume(job: Job, tile: Tile, stream: Stream) -> Tile:
    """Its parts may change too. As a last resort, a block has half of each cache line, and twice the voxels."""
    usual, shares = stream.parts.axis.length, tile.shares
    fewest = max(ceil_div(FEWEST_THREADS * usual, tile.positions_of(job.boxes[0])[1]), usual // 2)
    parts = range(min(fewest, usual), max(usual, job.summed[0].length // _SHORTEST) + 1)
    if (block := _best_block(job, shares[0], parts, usual)).loaded > _TOO_MANY and not bytes_beyond(job):
        shares = in_groups(shares, job, DRAM_BYTES)
        block = _best_block(job, shares[0], parts, usual)
    if block.parts != usual:
        stream = in_parts_of(stream, ceil_div(job.summed[0].length, block.parts))
    shares = [*shares[:3], stream.parts, *shares[4:]]
    columns = Columns(1, ceil_div(shares[1].count(()), block.columns), 4) if block.columns > 1 else None
    return replace(tile, shares=shares, fast=shares[0], stream=stream, columns=columns)


def _best_block(job: Job, channels: Share, parts: range, wanted: int) -> _Block:
    """One column and the `wanted` parts, unless another is clearly better. More parts only if it loads too many."""
    depth, height, width = (axis.length for axis in job.summed)
    kept = _kept(job) / channels.axis.length

    def block(columns: int, parts: int) -> _Block:
        deep, wide = _Side.of(depth, parts), _Side.of(width, columns)
        return _Block(_loaded(kept / (deep.extent * wide.extent), _Side(1, height), deep, wide), columns, parts)

    usual, blocks = block(1, wanted), list(starmap(block, product(range(1, _most_columns(width) + 1), parts)))
    best = min((each for each in blocks if each.parts <= wanted), default=usual)
    if best.loaded > _TOO_MANY and blocks and min(blocks).loaded <= best.loaded - 2 * _LEAST_GAIN:
        best = min(blocks)
    return best if best.loaded <= usual.loaded - _LEAST_GAIN else usual


def _most_columns(width: int) -> int:
    return min(width // _NARROWEST, _MOST_COLUMNS)


def _kept(job: Job) -> float:
    """The results whose terms L2 keeps."""
    return KEPT_BYTES * job.elements / job.moved_bytes


def _loaded(room: float, *sides: _Side) -> float:
    """By the innermost programs, for each term of their own. L2 has `room` for so many pieces of the first side."""
    loaded = 1.0
    for extent, pieces, halo in sides:
        faces = min(pieces - 1, 2) / max(room, 1)
        loaded *= 1 + faces * halo / 2 / extent
        room /= pieces
    return loaded
