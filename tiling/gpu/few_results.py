"""Keeps a GPU busy with a large sum to few results, as in the gradient of a global pool that was upsampled.

It holds all their threads at once, so it waits for each round trip that they make. Fewer take more rows side by side,
or narrower vectors in longer trips, or several slices of a volume at once.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

from tiling.arithmetic import ceil_div, round_up
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.long_sums import IDLE_THREADS, MOST_APART, SHORT_ROW, looping_tile, trip_of
from tiling.gpu.maps import COPY
from tiling.gpu.shares import Share, Tile
from tiling.gpu.strain import LEAST_BYTES

_IDLE_ROWS = 1.5  # the most rows that a loop runs through, over those that there are
_LOADS = {16: 25, 8: 50, 4: 68}  # of a trip, by their bytes
_MOST_SCALE = 2  # times the usual threads. With more, a long trip would spill


class _Way(NamedTuple):
    apart: int  # rows side by side
    trip: int  # along a row
    width: int


def waiting(job: Job, trips: int) -> float:
    """A factor on the cost of so many round trips: 1 if enough bytes are under way."""
    return max(LEAST_BYTES * trips / job.moved_bytes, 1) ** 2 if job.large else 1


def _sharing(rows: Axis, least: int, most: int) -> list[int]:
    more = (least << bits for bits in range(1, (min(most, MOST_APART) // least).bit_length()))
    return [least, *(apart for apart in more if round_up(rows.map.terms, apart) <= _IDLE_ROWS * rows.map.terms)]


def more_rows(job: Job, rows: Axis, usual: int, terms: int) -> int:
    """Side by side, if each is one round trip. Every thread adds them all, so they are no more than its `terms`."""
    return min(_sharing(rows, usual, terms), key=lambda apart: waiting(job, ceil_div(rows.map.terms, apart)))


def _scale(job: Job, apart: int, vector_bytes: int) -> int:
    return ceil_div(SHORT_ROW // vector_bytes * apart, job.threads)


def long_sums_tile(job: Job) -> Tile:
    return (_of_a_volume if len(job.summed) == 3 else _busier)(job, looping_tile(job))


def _of_a_volume(job: Job, usual: Tile) -> Tile:
    """With its rows side by side, a thread waits for each slice. One that has them all may load several slices."""
    enough = job.elements // usual.fast.width >= IDLE_THREADS
    if waiting(job, usual.trips) == 1 or not enough or job.weighted or not all(axis.map.spacing for axis in job.summed):
        return usual
    return min(usual, looping_tile(job, shares_rows=False), key=lambda tile: waiting(job, tile.trips))


def _busier(job: Job, tile: Tile) -> Tile:
    """In place of a tile for long sums that has vectors of channels, and a whole factor along its rows."""
    fast, shares = tile.fast, {share.axis.logical: share for share in tile.shares}
    channels = fast.map is COPY and fast.vectors and fast.width * job.size in _LOADS
    if not channels or len(job.summed) != 2 or job.weighted or any(share.steps > 1 for share in tile.shares):
        return tile
    rows, row = (shares[axis.logical] for axis in job.summed)
    if not rows.side_by_side or not row.map.spacing:
        return tile

    def cost(way: _Way) -> float:
        return waiting(job, ceil_div(rows.map.terms, way.apart) * ceil_div(row.map.terms, way.trip or row.map.terms))

    usual = _Way(rows.trip, row.trip, fast.width)
    others = (
        _Way(apart, trip_of(row.map.terms, loads, exact=True), size // job.size)
        for apart, (size, loads) in product(_sharing(rows.axis, rows.trip, row.map.terms), _LOADS.items())
        if job.size <= size <= fast.width * job.size and _scale(job, apart, size) <= _MOST_SCALE
    )
    apart, trip, width = best = min([usual, *others], key=cost)
    if best is usual:
        return tile
    fast = Share(fast.axis, width=width, vectors=COPY.in_vectors(width))
    shares |= {share.axis.logical: share for share in (fast, replace(rows, trip=apart), replace(row, trip=trip))}
    scale = _scale(job, apart, width * job.size)
    return Tile(tile.variant, [*shares.values()], fast, job.threads * scale // apart, may_spill=False, scale=scale)
