"""Gives each program of a stream one part, so that its threads meet the same rows and branch together.

By an uneven factor, threads in different parts must agree on the longest of their segments, and all pay for it. With
one part they take the rows as they come. The parts take *turns* at each stretch of positions, and so stay neighbours.
"""

import math
from dataclasses import replace

from tiling.arithmetic import round_up
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.maps import Segments
from tiling.gpu.parts import numbered, with_stream
from tiling.gpu.shares import Tile, Turns

_LEAST_PROGRAMS = 6  # of a part
_FULL, _FULL_PART = 0.95, 0.8  # of a stretch's programs, and of a part's
_NEARLY_WHOLE = 0.04
_LONG_SEGMENT = 5.5  # rows, of which one more hardly counts


def row_by_row(job: Job) -> Axis | None:
    """The streamed axis, if it can be taken so."""
    map = job.summed[0].map.row_by_row()
    return job.summed[0]._replace(map=map) if map else None


def paying_axis(job: Job, threads: int) -> Axis | None:
    """The same, if it pays with so many `threads` in each part. Only 16 bits are short of instructions."""
    pays = job.large and job.size == 2 and threads >= _LEAST_PROGRAMS * job.threads and _wastes_rows(job)
    return row_by_row(job) if pays else None


def sparse_axis(job: Job, threads: int) -> Axis | None:
    """The same for a downsampling's gradient. By segments, each row would be a search and a round trip of its own."""
    map = job.large and threads >= job.threads and job.summed[0].map.by_sparse_rows()
    return job.summed[0]._replace(map=map) if map else None


def fill_programs(job: Job, threads: int) -> bool:
    """Whether so many in each part leave few threads of its programs idle."""
    return threads >= _FULL_PART * round_up(threads, job.threads)


def within_the_axis(segments: Segments) -> Segments:
    """Those that a forward's parts are cut from. Row by row, the outputs before the first input need none."""
    return segments._replace(length=segments.length - 1)


def _wastes_rows(job: Job) -> bool:
    """Whether the usual stream would. If not it is better: it takes fewer registers, and saves planes a compile."""
    map = job.summed[0].map
    factor = max(map.density, 1 / map.density)
    whole = round(factor)
    below, above = whole * (1 - _NEARLY_WHOLE) < factor <= whole, whole < factor < whole + _NEARLY_WHOLE
    even = (below or above) if whole > 2 else (below and len(job.summed) < 3)
    return factor < _LONG_SEGMENT and not (map.is_regular or even)


def in_turns(tile: Tile) -> Tile:
    """A stretch is the axes inside the streamed one, or a column of them, as many times as fill its last program.

    Where it ends within a slice, the terms on both sides are loaded twice. A volume's forward has few, and may.
    """
    stream = tile.stream
    if not stream or not stream.in_turns:
        return tile
    whole = numbered(stream.axis, stream.segments, stream.segments.length)
    tile = with_stream(tile, stream._replace(parts=whole))
    counts = [share.count(()) for share in tile.shares[: tile.shares.index(whole)]]
    if tile.columns and tile.columns.through > len(counts):
        counts[tile.columns.along] = tile.columns.width
    inside = math.prod(counts)
    stretch = round_up(inside, tile.advance) if stream.crowded else inside
    while stretch < _FULL * tile.advance * tile.programs(stretch):
        stretch += inside
    return replace(tile, turns=Turns(stream.parts.axis.length, stretch))
