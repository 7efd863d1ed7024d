"""The tile for a weighted gradient whose threads would each load the terms of all taps, or load them far apart.

A program owns a *pane*: a rectangle of results in a few planes. Its threads take different rows of the operand, and
stream along them. So only the terms around a pane are loaded twice, and all threads have the same weights.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

from tiling.arithmetic import ceil_div, even_part, next_power_of_2
from tiling.gpu import pane_costs, streamed_rows
from tiling.gpu.axes import Axis
from tiling.gpu.cubic_streams import MOST_FACTOR
from tiling.gpu.jobs import LEAST_VECTOR_BYTES, Job
from tiling.gpu.maps import COPY, Segments
from tiling.gpu.pane_costs import Lanes, Pane
from tiling.gpu.parts import cut_into_groups, numbered
from tiling.gpu.shares import DoesNotFit, Frames, Share, Stream, Tile, Turns
from tiling.gpu.strain import DRAM_BYTES, WARP, WEIGHT_REGISTERS

_LEAST_LINEAR_FACTOR, _FEW_RESULTS = 13, 5 * 2**15  # short of the one or past the other, a stream loads little twice
_RELAYED_CHANNELS = 3  # that fill no vector; a stream loads those along memory
_MOST_TERMS, _LOAD_REGISTERS = 32, 80  # of a trip; a table has no more entries
_MOST_ELEMENTS, _MOST_ALONG_MEMORY, _MOST_SUMS = 8, 2, 64  # of a thread: for each term, and for all its steps
_THREADS, _ROWS, _STEPS = (32, 64, 128, 256), (16, 32, 64, 128), (4, 8, 16)
_LENGTHS = 2, 3, 4, 6, 8, 12, 16, 24, 32


def pays(job: Job) -> Pane | None:
    if not (job.large or _has_cubics_in_a_loop(job)) or not (sides := _sides(job)):
        return None
    (down, along), fast = sides, _fast(job)
    segments, vector_bytes = _segments(along), fast.width * job.size
    loops = segments.outputs * segments.taps > WEIGHT_REGISTERS
    if fast.axis.operand_stride != 1:
        better = down.operand_stride == 1 or (along.operand_stride == 1 and loops)
    elif job.cubic:
        relayed = fast.axis.length <= _RELAYED_CHANNELS and vector_bytes < LEAST_VECTOR_BYTES
        better = loops or (along.map.density > MOST_FACTOR and not relayed)
    else:
        few = segments.outputs >= _LEAST_LINEAR_FACTOR and job.elements < _FEW_RESULTS
        better = loops or (few and fast.width == job.vector_elements)
    return _best(job) if better else None


def _has_cubics_in_a_loop(job: Job) -> bool:
    """Then a stream would find a weight for each term, at such a cost that a small tensor too is worth a compile."""
    return job.cubic and job.summed[-1].map.terms > streamed_rows.MOST_TERMS and not job.interpreted


def _best(job: Job) -> Pane | None:
    if not (sides := _sides(job)):
        return None
    down, along = sides
    segments, lengths = _segments(along), {even_part(down.length, most) for most in _LENGTHS}
    ways = (Pane(each, *size) for each in _lanes(job, segments) for size in product(_steps(along, each), lengths))
    return min(ways, key=partial(pane_costs.strain, job, segments), default=None)


def panes_tile(job: Job, pane: Pane | None = None) -> Tile:
    if not (pane := pane or _best(job)):
        raise DoesNotFit("it is no gradient of an image that was enlarged with weights")
    (down, along), (fast, positions, rows, threads, trip) = _sides(job), pane.lanes
    segments = _segments(down)
    whole, parts = numbered(down, segments, down.length), ceil_div(down.length, pane.length)
    row = Share(along, pane.steps, trip=trip, fitted=along.operand_stride == 1)
    shares, frames = [fast, row, whole, *map(Share, _planes(job)[1:])], None
    if fast.axis.operand_stride == 1:  # either way, the panes of a plane are neighbours: they share their rims
        shares = cut_into_groups(shares, max(DRAM_BYTES // job.size, positions * fast.width), 3)
    else:
        frames = Frames(parts * row.count(()), ceil_div(fast.count(()), positions))
    stream = Stream(down, whole, segments, pane.length, rows, side_by_side=True, in_turns=True)
    tile = Tile("panes", shares, shares[0], positions, may_spill=False, stream=stream, scale=threads / job.threads)
    return replace(tile, turns=Turns(parts, shares[0].count(())), frames=frames)


def _sides(job: Job) -> list[Axis]:
    """Down and along, or none."""
    sides = [axis._replace(map=map) for axis in job.summed if (map := axis.map.in_a_pane())]
    return sides if len(sides) == len(job.summed) == 2 and len(job.boxes) == 1 else []


def _segments(side: Axis) -> Segments:
    segments = side.map.segments()
    assert segments
    return segments


def _planes(job: Job) -> list[Axis]:
    """Any along which the operand is dense comes first."""
    planes = sorted((axis for axis in job.axes if axis.map is COPY), key=lambda axis: axis.operand_stride != 1)
    return planes or [Axis(COPY, 1, 0, 0, 0)]


def _fast(job: Job) -> Share:
    """Its vectors are loaded whole. They are stored so too, or else scattered to planes."""
    share = job.widest_loads(axis := _planes(job)[0])
    most = job.store_width if axis.result_stride == 1 else share.width if axis.is_planes else 1
    return share if share.width <= most else Share(axis, width=most, vectors=job.vector_loads(axis, most))


def _lanes(job: Job, segments: Segments) -> Iterator[Lanes]:
    """Unless planes are dense, lanes have different rows, and a thread may hold several planes."""
    (down, along), fast = job.summed, _fast(job)
    most_held = (_MOST_ALONG_MEMORY if along.operand_stride == 1 else _MOST_ELEMENTS) // fast.width
    for threads, rows, bits in product(_THREADS, _ROWS, range(max(most_held, 1).bit_length())):
        positions = (threads << bits) // rows
        fits = 1 <= positions <= min(next_power_of_2(fast.count(())), WARP) and rows <= down.operand_length
        if fits and (fast.axis.operand_stride == 1 or threads <= max(rows, WARP)):
            room = _LOAD_REGISTERS // (ceil_div(fast.width * job.size, 4) << bits)
            yield Lanes(fast, positions, rows, threads, even_part(segments.outputs, min(room, _MOST_TERMS)))


def _steps(along: Axis, lanes: Lanes) -> set[int]:
    return {even_part(along.length, most) for most in _STEPS if most * lanes.elements <= _MOST_SUMS}
