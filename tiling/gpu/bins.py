"""The tile for a weighted gradient to a few *bins*, as in pyramid pooling. A thread has all the bins of a row.

It loads each element once and finds no weight along the row. Neighbouring rows go to different threads, and a program
runs through all the rows of its planes. A row is a patch, or with many channels last a thread's steps. Unless the
planes are tall, the weights across the rows of patches are compiled in too (`across.py`).
"""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2, previous_power_of_2, round_up
from tiling.gpu import across, patches, turns
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import LEAST_VECTOR_BYTES, Job
from tiling.gpu.maps import COPY, Map
from tiling.gpu.parts import numbered, ordered, side_by_side
from tiling.gpu.patch_maps import Patch
from tiling.gpu.shares import DoesNotFit, Share, Stream, Tile
from tiling.gpu.strain import IN_FLIGHT_BYTES, RESIDENT_THREADS, SECTOR_BYTES

_BINS = range(2, 9)  # that are steps
_FEW_RESULTS, _MOST_RESULTS = 32, 48  # of a patch; more than a few only where the usual stream would test its weights
_NARROW_ROW = 15  # results in 16 bits, whose regular bands would lie in many cache lines
_MOST_CUBIC_ROWS = 128  # of an operand. So many take about 6 seconds to compile
_MOST_TERMS = 128  # of a row of steps; each takes a register
_MOST_SUMS = 72  # of a thread, across the rows
_FEW_TERMS = 16  # of a bin, which the usual stream has room for
_LEAST_FACTOR = 3  # below it, a patch's sums are dear to exchange
_FULL_BAND, _FULL_PATCH = 0.9, 2 / 3  # of their slots, and of its results
_WORD = 4  # bytes of a thread's channels
_LEAST_APART, _USUAL_APART = 4, 16  # the former for patches, so that a warp loads neighbours
_MOST_ACROSS = 64  # rows side by side, with their weights compiled in
_LIGHT_ROW = 144  # bytes, with which a thread takes half of the registers that it may
_PAIRED_ROW = 96  # bytes, of which a thread may take two
_SPARE, _SPARE_IF_SHIFTED = 1.4, 1.2  # times the rows that whole trips of single ones would load
_START_COST, _EASY_COST = 130, 5.5  # instructions: of a thread, and for each byte
_ROW_TERMS = 4  # every thread finds the weights of all rows, and needs so many terms for each


def _rows(job: Job) -> Axis | None:
    """With four taps, only if the weights across them are compiled in."""
    if len(job.summed) != 2 or not (rows := job.summed[0]).map.loops:
        return None
    short = rows.length <= min(_MOST_RESULTS, rows.operand_length) and rows.operand_length <= _MOST_CUBIC_ROWS
    return rows if job.cubic and short and job.size < 8 else turns.row_by_row(job)


def _patch(job: Job) -> Patch | None:
    narrow = job.axes[0].map is not COPY or job.axes[0].length * job.size < SECTOR_BYTES
    patch = patches.find(job, 1) if narrow else None
    drifts = job.size == 2 and job.axes[0].map is not COPY and not job.axes[0].map.has_a_simple_ratio
    return patch if patch and patch.results <= (_MOST_RESULTS if drifts else _FEW_RESULTS) else None


def _steps(job: Job) -> Map | None:
    row = job.summed[1]
    return row.map.for_all_steps(_MOST_TERMS) if job.axes[0].map is COPY and row.length in _BINS else None


def pays(job: Job) -> bool:
    if not job.large or job.axes[0].operand_stride != 1 or not (rows := _rows(job)):
        return False
    row = job.summed[1]
    most_bytes = job.elements // (rows.length * row.length) * row.operand_length * job.size * _most_apart(job)
    needed = IN_FLIGHT_BYTES // (4 if rows.length in _BINS else 1)  # the usual stream cuts tall planes into parts
    if most_bytes < needed:
        return False
    in_bands = row.length > _BINS[-1] if job.size > 2 else row.map.is_regular and row.length > _NARROW_ROW
    if in_bands or (row.map.density < _LEAST_FACTOR and not _is_small(job)) or row.length > _MOST_RESULTS:
        return False
    if _patch(job):
        return job.block_vector * job.size >= LEAST_VECTOR_BYTES
    return bool(_steps(job)) and row.map.terms > _FEW_TERMS


def _is_small(job: Job) -> bool:
    """A 16-bit plane, whose bands would lie in many cache lines. They win if they are full and a patch is not."""
    (rows, row), factor = job.summed, job.summed[1].map.density
    full = factor > _FULL_BAND * math.ceil(factor) and row.length < _FULL_PATCH * next_power_of_2(row.length)
    small = job.size == 2 and row is job.axes[0] and max(rows.length, row.length) <= _FEW_RESULTS
    return small and factor > 1 and not (full and factor < 2)


def bins_tile(job: Job) -> Tile:
    if not (rows := _rows(job)) or not (segments := job.summed[0].map.segments()):
        raise DoesNotFit("it is no weighted gradient of planes")
    row, parts = job.summed[1], numbered(rows, segments, segments.length)
    if patch := _patch(job):
        apart = _apart(job, patch.slots, patch.results, _LEAST_APART)
        roomy = max(apart, next_power_of_2(ceil_div(patch.width * rows.length, _MOST_SUMS)), across.LEAST_APART)
        trip, own = _busiest(job, patch, roomy)
        if rows.length <= _MOST_RESULTS and (whole := across.share(job, trip)):
            return across.planes_tile("bins", job, patch, whole, own)
        shares = across.with_a_patch(job, patch, [parts])
    elif bins := _steps(job):
        width = min(job.fast.load_width, _WORD // job.size) or 1
        fast = Share(job.axes[0], width=width, vectors=job.fast.vectors and COPY.in_vectors(width))
        shares = ordered(job, [*map(Share, job.axes), fast, Share(row._replace(map=bins), row.length), parts])
        apart = _apart(job, bins.terms * width, row.length * width, 1)
    else:
        raise DoesNotFit("its rows have no few bins")
    stream = Stream(rows, parts, segments, segments.length, apart, side_by_side=True)
    if patch:
        return Tile("bins", shares, shares[0], job.threads // apart, may_spill=False, stream=stream)
    return replace(side_by_side(job, shares, stream, apart), variant="bins")


def _apart(job: Job, slots: int, results: int, least: int) -> int:
    """How many threads share the rows of a plane, if each has so many `slots` and `results` of a row."""
    rows, row = job.summed
    wanted = max(ceil_div(IN_FLIGHT_BYTES, job.elements // (rows.length * results) * slots * job.size), least)
    most = min(_most_apart(job), max(row.operand_length // _ROW_TERMS, least), rows.operand_length)
    return min(next_power_of_2(wanted), previous_power_of_2(most))


def _busiest(job: Job, patch: Patch, least: int) -> tuple[int, int]:
    """The rows of a trip, and of each thread. With the weights across them compiled in, more may lie side by side.

    That pays if planes are few. Two short rows to a few bins share the cost of a thread and of its trip.
    """
    rows, row_bytes = job.summed[0], patch.slots * job.size
    planes = job.elements // (rows.length * patch.results)

    def strain(way: tuple[int, int]) -> float:
        apart, own = way
        (trips, round_trips), threads = across.count_trips(job, patch, apart), planes * apart // own
        instructions = threads * (_START_COST + trips * across.trip_cost(patch, apart, own))
        resident = min(RESIDENT_THREADS * (2 if own * row_bytes <= _LIGHT_ROW else 1) / threads, 1)
        in_flight = job.moved_bytes / round_trips * resident
        return max(instructions / job.moved_bytes / _EASY_COST, IN_FLIGHT_BYTES / in_flight, 1)

    aparts = [least << bits for bits in range(max(_MOST_ACROSS // least, 1).bit_length())]
    singly = min(((apart, 1) for apart in aparts), key=strain)
    if row_bytes > _PAIRED_ROW or patch.results > _BINS[-1]:
        return singly
    shifted = job.size == 2 and patch.slots % job.block_vector > 0
    most = round_up(rows.operand_length, singly[0]) * (_SPARE_IF_SHIFTED if shifted else _SPARE)
    paired = [(apart, 2) for apart in aparts[1:] if round_up(rows.operand_length, apart) <= most]
    return min([*paired, singly], key=strain)


def _most_apart(job: Job) -> int:
    return _USUAL_APART * (2 if job.summed[1].operand_length >= 2 * _USUAL_APART * _ROW_TERMS else 1)
