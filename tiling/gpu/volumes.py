"""The stream through a large volume, whose usual rows would be mostly terms that their neighbours load too.

A thread's row is a patch of a slice. The taller that is, the fewer of those it has, so it takes nearly all the thread's
registers. Every row that fits is forecast, and the cheapest is taken. `voxels.py` forecasts those of channels.

A gradient's strides are compiled in, which saves the registers of its many addresses; by 2 in float32, it has enough.
A forward's are not: it would gain little, and inference meets far more shapes than training does.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from operator import attrgetter
from typing import NamedTuple

from tiling.arithmetic import ceil_div, round_up
from tiling.gpu import holding, row_shares, streamed_rows, turns, voxels
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import GATHERED_WIDTH, Job
from tiling.gpu.maps import COPY, Segments
from tiling.gpu.parts import count_parts, numbered
from tiling.gpu.shares import Share, Stream, Tile
from tiling.gpu.strain import IN_FLIGHT_BYTES, LINE_BYTES, RESIDENT_THREADS, SECTOR_BYTES, WARP
from tiling.gpu.streamed_rows import Row

_GRADIENT_STEPS, _FORWARD_STEPS = range(2, 13), (4, 6, 7, 8)
_TALL = 16  # steps of a forward's channels. If they drift, they leave no room for a second volume
_PLANES = _WIDTHS = 1, 2, 4, 8
_LONG_PART, _LONG_FORWARD_PART = 20, 28  # segments. A forward's are cheaper, so more must pay for its weights
_RECUT = 4  # of the cheapest rows, which are tried in shorter parts too
_WORTH_HOLDING, _MOST_COST = 1.1, 5.8  # times the least cost; and one that is counted at about the limit of issue
_SPARE_OUTPUTS = 1 / 4  # that the unrolled rows of an average segment may have
_SMALL_RESULT = 6 * 2**20  # bytes, with channels last. It leaves the usual rows too few threads to share many steps
_MOST_SLICES = 2**11  # of a forward; with more, one may have too few threads for a program
_LINE_COST = 1.85  # instructions that are as dear as a warp's cache line
_EASY_COST, _EASY_STRAIN = 5.2, 1.35  # the former for each byte
_SMALL_FACTOR = 2.5  # up to which a gradient's shared steps need no more loads
_TWO_ROWS, _TWO_ROWS_OF_VECTORS = 144, 120  # registers for their loads, at most; the latter of channels
_SHORT_ROWS = range(40, LINE_BYTES)  # bytes of a forward. With fewer, steps would store too many part-filled sectors
_SEGMENT_COST, _ROW_COST, _TERM_COST, _STORE_COST, _WEIGHT_COST = 80, 20, 4, 4, 10  # instructions
_MANY_STORES = 40  # of a row, beyond which each takes about an instruction more


class _Room(NamedTuple):
    """The most that a thread's registers hold."""

    results: int  # of a row
    products: int  # of its steps, each with a weight
    loads: int  # in registers, of a trip


class _Way(NamedTuple):
    row: Row
    stream: Stream
    cost: float  # for each byte

    def tile(self, job: Job) -> Tile:
        return self.row.tile(job, self.stream)


_COST = attrgetter("cost")


def find(job: Job, segments: Segments) -> Tile | None:
    way = _cheapest(job, segments)
    return way.tile(job) if way else None


def is_easy(job: Job) -> bool:
    """Whether a gradient is forecast to be well within the limit of issue."""
    segments = job.summed[0].map.segments()
    way = segments and _cheapest(job, segments)
    return way is not None and way.cost <= _EASY_COST


def _cheapest(job: Job, segments: Segments) -> _Way | None:
    rows = _rows(job, segments) if _pays(job, segments) else ()
    ways = sorted((_way(job, row, _stream(job, row, segments)) for row in rows), key=_COST)
    ways += [_way(job, row, cut) for row, stream, _ in ways[:_RECUT] for cut in voxels.shorter_parts(job, row, stream)]
    if not (best := min(ways, key=_COST, default=None)):
        return None
    return _held_instead(job, best, ways) or best


def _held_instead(job: Job, best: _Way, ways: list[_Way]) -> _Way | None:
    """One that is nearly as cheap, if ptxas would issue the 16-bit loads of the `best` in batches."""
    if job.size > 2 or not holding.would_spill(job, best.tile(job)):
        return None
    most = min(_WORTH_HOLDING * best.cost, _MOST_COST if best.cost <= _MOST_COST else math.inf)
    close = ((way, way.tile(job)) for way in sorted(ways, key=_COST) if way.cost <= most)
    fitting = ((way, tile) for way, tile in close if not holding.would_spill(job, tile))  # with the rows of its cost
    return next((way for way, tile in fitting if holding.held(job, tile).held), None)


def _way(job: Job, row: Row, stream: Stream) -> _Way:
    return _Way(row, stream, _cost(job, row, stream) / job.moved_bytes)


def _pays(job: Job, segments: Segments) -> bool:
    """By a power of two, the usual rows do as well and serve many shapes, but for short ones and some channels."""
    if not job.large or len(job.summed) != 3 or job.size > (4 if segments.gradient else 2):
        return False
    if job.summed[1] is job.axes[0]:  # its neighbours belong to different lanes
        return False
    if not segments.gradient and not (job.summed[0].length <= _MOST_SLICES and turns.row_by_row(job)):
        return False
    maps, channels = [axis.map for axis in job.summed[1:]], job.axes[0].map is COPY
    if not all(map.is_regular for map in maps):
        return True
    if segments.gradient:
        scarce = job.elements * job.size < _SMALL_RESULT or (job.size == 2 and job.fast.width == 1)
        return channels and (maps[0].density > 2 or scarce)
    row_bytes = job.summed[1].result_stride * job.size
    short = row_bytes in _SHORT_ROWS and row_bytes % SECTOR_BYTES > 0  # the usual ones would share no steps
    return maps[0].density == 1 / 2 and (short or (channels and job.fast.width == 1))


def _is_doubled(job: Job) -> bool:
    return all(axis.map.is_regular and axis.map.density == 2 for axis in job.summed)


def _room(job: Job, row: Row, segments: Segments) -> _Room:
    if voxels.applies(job, segments) and not row.walks_planes:  # whose masks would take registers
        most = 170 if row.steps > 1 else 160
        loads = most if job.summed[1].map.density > _SMALL_FACTOR else 144  # the more, the slower its compile
        return _Room(32, 72, loads) if job.size == 2 else _Room(24, 56, loads)
    fast = row.fast
    if row.inner[0].steps == _TALL:
        return _Room(_TALL * (2 if job.summed[1].map.is_regular else 1), 72, 120)
    if not segments.gradient:
        return _Room(48 if fast.vectors else 32, 72, 120 if fast.vectors else 128)
    loads = 150 if fast.map.relays else 120
    return _Room(32, 72, loads) if job.size == 2 else _Room(16, 44, loads)


def _rows(job: Job, segments: Segments) -> Iterator[Row]:
    axis = job.summed[1]
    forward = (*_FORWARD_STEPS, _TALL) if job.axes[0].map is COPY else _FORWARD_STEPS
    fitted = segments.gradient and not (job.size == 4 and _is_doubled(job))
    choices = _sharing(axis, _GRADIENT_STEPS if segments.gradient else forward, fitted)
    walks = [streamed_rows.planes_beside_steps(job, most) for most in _PLANES]
    walks = [[replace(share, fitted=fitted) for share in walk] for walk in walks]
    for fast, within, loaded in _vectors(job, segments):
        each = max(ceil_div(loaded * (job.size if fast.load_width > 1 else 4), 4), within.map.load_registers)
        elements = fast.width * (axis.map.density * within.map.density if segments.gradient else 1)
        for shared, walk in product(choices, walks if within.steps == 1 else walks[:1]):
            planes = math.prod(share.steps for share in walk)
            steps = planes * within.steps
            sizes = steps, planes * shared.map.terms * each, steps * shared.steps * elements
            row = Row(fast, [shared, within], walk, shared, *sizes)
            room, products = _room(job, row, segments), sum(s.map.products[0] for s in row.inner if s.steps > 1)
            if row.results <= room.results and products <= room.products and row.registers <= room.loads:
                yield row


def _sharing(axis: Axis, tried: Iterable[int], fitted: bool) -> list[Share]:
    maps = {steps: axis.map.for_steps_of_this_length(steps) for steps in tried if steps <= axis.length}
    return [Share(axis._replace(map=map), steps, fitted=fitted) for steps, map in maps.items() if map]


def _vectors(job: Job, segments: Segments) -> Iterator[tuple[Share, Share, int]]:
    """Each fast share that is worth a try, the share of the innermost sum, and about how many elements they load."""
    fast = job.axes[0]
    if not segments.gradient and fast is job.summed[-1] and fast.map.density < 1 and not fast.map.is_regular:
        width = min(job.store_width, GATHERED_WIDTH)
        shared = fast.map.for_steps(width) if width > 1 and fast.operand_stride == 1 else None
        share = Share(fast, width=width, vectors=shared.in_vectors(width) if shared else None)
        yield share, share, share.map.terms * (1 if shared else width)
        return
    rows = (row_shares.of_a_row(job, job.summed[1:], widest, widest) for widest in _WIDTHS)
    steps_along = voxels.applies(job, segments) and not job.lanes_share_rows
    wide = _sharing(job.summed[2], voxels.STEPS, True) if steps_along else []
    for share, inner in {share.width: (share, inner) for share, inner in rows}.values():
        if not inner[-1].map.in_pieces and inner[-1].map.terms <= streamed_rows.MOST_TERMS:
            yield from ((share, within, within.map.terms * share.width) for within in (inner[-1], *wide))


def _stream(job: Job, row: Row, segments: Segments) -> Stream:
    """A gradient has two rows in a trip only as one tensor: twice the code would take four times as long to compile."""
    axis, usual = job.summed[0], max(segments.outputs, 1)
    vectors = voxels.applies(job, segments) and row.fast.width > 1
    two_fit = 2 * row.registers <= min(_room(job, row, segments).loads, _TWO_ROWS_OF_VECTORS if vectors else _TWO_ROWS)
    row_bytes = _row_bytes(job, row, segments)
    if segments.gradient:
        by_rows = turns.paying_axis(job, row.threads(job))
        pairs = by_rows or (usual % 2 == 0 and usual - axis.map.density < _SPARE_OUTPUTS)
        rows, together = 1 + bool(pairs and two_fit and row.steps == 1), 1
    else:
        by_rows = turns.row_by_row(job)
        rows, together = 1, 1 + (two_fit and (row.fast.width == 1 or row_bytes * RESIDENT_THREADS < IN_FLIGHT_BYTES))
    cut = segments if segments.gradient else turns.within_the_axis(segments)
    length = _part_length(cut, row.threads(job), row_bytes * rows * together, together)
    stream = Stream(by_rows or axis, numbered(axis, cut, length), segments, length, rows, rows > 1, together)
    return stream._replace(crowded=not segments.gradient, in_turns=bool(by_rows))


def _part_length(segments: Segments, threads: int, trip_bytes: float, unit: int) -> int:
    """For so many `threads` in each part. One part less will do if the last would have been mostly empty."""
    wanted = min(IN_FLIGHT_BYTES / trip_bytes, RESIDENT_THREADS)
    needed = max(min(math.ceil(wanted / threads), segments.length // (2 * segments.taps)), 1)
    most = segments.length // (_LONG_PART if segments.gradient else _LONG_FORWARD_PART)
    parts = max(min(count_parts(segments, threads), most), needed)
    length, longer = (round_up(ceil_div(segments.length, n), unit) for n in (parts, max(parts - 1, needed)))
    return longer if -segments.length % length > max(length // 4, -segments.length % longer) else length


def _outputs(job: Job, segments: Segments) -> float:
    """Of an average segment."""
    density = job.summed[0].map.density
    return density if segments.gradient else 1 / density


def _row_bytes(job: Job, row: Row, segments: Segments) -> float:
    """That are moved for each row that is loaded."""
    loaded = math.prod(share.map.density for share in row.inner)
    return job.size * row.results * (loaded + 1 / job.summed[0].map.density)


def _cost(job: Job, row: Row, stream: Stream) -> float:
    """About the instructions of all threads. It is raised if those that run at once have too few bytes under way."""
    if voxels.applies(job, stream.segments):
        return voxels.strain(job, row, stream) * _EASY_COST * job.moved_bytes / _EASY_STRAIN
    (shared, within), width, segments = row.inner, row.fast.width, stream.segments
    (products, tests), outputs = shared.map.products, _outputs(job, segments)
    term = _TERM_COST + width * within.map.terms * (2 + within.map.relays)
    loading = row.steps * (shared.map.terms * term + width * (products + tests / 2)) + tests + within.map.products[1]
    storing = row.results * (_STORE_COST + (row.results > _MANY_STORES * width))
    if segments.gradient:
        segment = max(outputs * (loading + 2 * row.results + _ROW_COST) + storing, outputs * _lines_cost(job, row))
    else:
        segment = loading + outputs * (storing + _ROW_COST)
    each = (products + within.width * within.map.terms) * _WEIGHT_COST + (stream.length + 1) * (segment + _SEGMENT_COST)

    in_a_part = round_up(row.threads(job), job.threads) if stream.crowded else row.threads(job)
    threads = in_a_part * stream.parts.axis.length * math.prod(share.repeats for share in (shared, *row.planes))
    loaded = stream.rows if segments.gradient else stream.together
    busy = min(threads, RESIDENT_THREADS) * _row_bytes(job, row, segments) * loaded
    return threads * each * math.sqrt(max(IN_FLIGHT_BYTES / busy, 1))


def _lines_cost(job: Job, row: Row) -> float:
    """Of the cache lines that a gradient's bands touch in a row. Each of a warp's shares has lines of its own."""
    shared, band = row.inner
    if band is not row.fast:
        return 0
    lines = 1 + WARP * band.width * (1 / band.axis.length + band.map.density * job.size / LINE_BYTES)
    return row.steps * shared.map.terms * band.map.loads * lines * _LINE_COST
