"""The stream of a large bicubic resize. It runs in turns, so that a warp can find the weights of many rows at once.

Four taps leave few registers. So its row, its trips and its parts are chosen together, by `cubic_costs.py`.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

from tiling.arithmetic import ceil_div, even_part, round_up
from tiling.gpu import columns, cubic_costs, gradient_streams, holding, row_shares, row_steps, streamed_rows, turns
from tiling.gpu.axes import Axis
from tiling.gpu.cubic_costs import HALO
from tiling.gpu.jobs import Job
from tiling.gpu.maps import Segments
from tiling.gpu.parts import by_axes, cut_into_groups, numbered
from tiling.gpu.shares import DoesNotFit, Share, Stream, Tile
from tiling.gpu.streamed_rows import Row

MOST_FACTOR = 5.5  # of a gradient. Beyond it, the usual stream has more bytes under way
_ROWS, _FORWARD_ROWS = (8, 6, 4, 3, 2), (4, 2, 1)  # of a trip
_ROOMS = 236, 168  # registers: with more ptxas may spill, and with more an SM holds only two programs
_UNUSUAL = 1.06  # on the strain of a short trip. Each choice is a compile, and sizes should not flip between many
_LENGTHS = 64, 32, 16, 10, 6, 1  # of a part, at most
_PLANES, _MOST_RESULTS = (1, 2, 4, 8, 16), 32  # of a row
_STEPS, _LEAST_SHARES = 4, 3  # that share their terms, and in a row
_MOST_SHARED = 1.25  # terms for each result of a vector that shares them. With more, its lanes lie too far apart
_MOST_GATHERED = 20  # terms of a result that shares none. With more, a trip has room for too few rows
_MOST_TERMS, _MOST_PRODUCTS = 64, 200  # of a trip's steps, and of its bands. More take long to compile


class _Streamed(NamedTuple):
    job: Job
    axis: Axis
    segments: Segments


class Way(NamedTuple):
    strain: float
    streamed: _Streamed
    row: Row
    rows: int  # of a trip
    length: int  # of a part


def pays(job: Job) -> Way | None:
    short = max(axis.map.density for axis in job.summed) <= MOST_FACTOR
    return _best_way(job) if job.large and short else None


def cubic_tile(job: Job, way: Way | None = None) -> Tile:
    if not (way := way or _best_way(job)):
        raise DoesNotFit("it is no bicubic resize with short sums")
    (job, axis, segments), row, rows, length = way[1:]
    if segments.gradient:
        side_by_side = _is_slow_to_compile(job, row, rows) and gradient_streams.may_be_one_tensor(row, rows)
        stream = Stream(axis, numbered(axis, segments, length), segments, length, rows, side_by_side, in_turns=True)
        shares = row.shares(job, stream)
    else:
        parts = numbered(axis, segments._replace(length=axis.operand_length - HALO), length)
        stream = Stream(axis, parts, segments, length, 1, together=rows, in_turns=True)
        shares = by_axes(job, [row.fast, *row.inner, *row.planes, parts])
        shares = cut_into_groups(shares, cubic_costs.GROUP_BYTES // job.size, shares.index(parts))
    tile = Tile("cubic stream", shares, shares[0], job.threads, may_spill=False, stream=stream)
    return turns.in_turns(holding.held(job, columns.in_columns(job, tile)))


def _best_way(job: Job) -> Way | None:
    map = job.summed[0].map.by_tables() if len(job.summed) == 2 and job.summed[0] is not job.axes[0] else None
    if not map or not (segments := map.segments()):
        return None
    streamed = _Streamed(row_shares.with_merged_pixels(job), job.summed[0]._replace(map=map), segments)
    return min(_ways(streamed), key=lambda way: way.strain, default=None)


def _ways(streamed: _Streamed) -> Iterator[Way]:
    """A trip takes as many rows as fit in each room. A forward's part is whole trips."""
    job, axis, gradient = streamed.job, streamed.axis, streamed.segments.gradient
    count = axis.length if gradient else axis.operand_length - HALO
    lengths = {even_part(count, most) for most in _LENGTHS}
    for row in _rows(job, gradient):
        costs = cubic_costs.of(job, row, gradient)
        possible = [n for n in (_ROWS if gradient else _FORWARD_ROWS) if _compiles(job, row, n, gradient)]
        for rows in {next((n for n in possible if costs.registers(n) <= room), 0) for room in _ROOMS} - {0}:
            for length in lengths if gradient else {round_up(n + HALO, rows) - HALO for n in lengths}:
                strain = costs.strain(job, rows, length, ceil_div(count, length))
                yield Way(strain * (_UNUSUAL if rows < _FORWARD_ROWS[0] else 1), streamed, row, rows, length)


def _compiles(job: Job, row: Row, rows: int, gradient: bool) -> bool:
    """Whether a trip of so many rows lies within the axis, and is compiled in a few seconds."""
    as_one = gradient and gradient_streams.may_be_one_tensor(row, rows)
    return rows <= job.summed[0].operand_length and (rows == 1 or as_one or not _is_slow_to_compile(job, row, rows))


def _is_slow_to_compile(job: Job, row: Row, rows: int) -> bool:
    """Unless its rows lie side by side."""
    along = row.inner[0]
    if not along.map.adds_itself:
        return rows * along.map.terms > _MOST_TERMS
    return rows * cubic_costs.products(job, row) > _MOST_PRODUCTS


def _rows(job: Job, gradient: bool) -> Iterator[Row]:
    """Where planes run out and no steps can share their terms, interleaved ones take their place."""
    interleaves = not row_steps.lie_far_enough_apart(job, job.summed[1], gradient)
    planes_walk = cache(partial(streamed_rows.planes_beside_steps, job))
    for fast, along in _along_a_row(job, gradient):
        shared, steps, terms = along if along.steps > 1 else None, 0, along.map.terms
        registers = along.map.load_registers or max(row_steps.load_registers(terms, fast, job.size), terms)
        for most in (most for most in _PLANES if most * fast.width * along.steps <= _MOST_RESULTS):
            planes = math.prod(share.steps for share in planes_walk(most))
            stepping = row_steps.interleaved([along], job.axes, fast, job.size, most // planes if interleaves else 1)
            fewer, steps = steps, planes * (stepping.steps if stepping else 1)
            if steps > fewer:
                elements = fast.width * along.steps * steps * max(along.map.density, 1)
                yield Row(fast, [stepping or along], planes_walk(most), shared, steps, registers * steps, elements)


def _along_a_row(job: Job, gradient: bool) -> Iterator[tuple[Share, Share]]:
    """The fast share, and the one along the row. Without a band, neighbouring results may share their terms."""
    axis = job.summed[1]
    for most in (job.vector_elements, job.vector_elements // 2):
        fast, (along,) = row_shares.of_a_row(job, [axis], most, most)
        if along.map.in_pieces or along.map.terms > streamed_rows.MOST_TERMS:
            continue
        if along.vectors or along.map.terms <= _MOST_GATHERED:
            yield fast, along
        if along.vectors:
            continue
        if along is fast and (vector := _shared_vector(axis, min(job.store_width, most))):
            yield vector, vector
        elif along is not fast and (steps := _shared_steps(job, axis, gradient)):
            yield fast, steps


def _shared_vector(axis: Axis, width: int) -> Share | None:
    fits = width > 1 and axis.operand_stride == 1 and axis.map.density <= _MOST_SHARED
    shared = axis.map.for_steps(width) if fits else None
    return Share(axis, width=width, vectors=shared.in_vectors(width)) if shared else None


def _shared_steps(job: Job, axis: Axis, gradient: bool) -> Share | None:
    fits = row_steps.lie_far_enough_apart(job, axis, gradient) and axis.length >= _LEAST_SHARES * _STEPS
    shared = axis.map.for_steps(_STEPS) if fits else None
    return Share(axis._replace(map=shared), _STEPS) if shared else None
