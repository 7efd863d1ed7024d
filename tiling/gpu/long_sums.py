"""The tile for long sums. It keeps a warp's loads along memory, and the additions in their order."""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, even_part, next_power_of_2, previous_power_of_2, round_up
from tiling.gpu import runs
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY
from tiling.gpu.shares import Share, Tile
from tiling.gpu.strain import WARP
from tiling.gpu.walks import cheapest_walk

_LEAST_RUN = 5  # terms; single loads of fewer waste little
_THREAD_BYTES, _RUN_BYTES, _MOST_BYTES = 128, 144, 288  # that a thread has under way; the last if threads are few
_WORTH_A_THREAD = 256  # bytes that pay for finding a position
_USUAL_ROWS = 8  # assumed in place of the true number, so that a walk does not change with it
_MOST_STEPS, _MOST_LOADS = 8, 36
_SEARCH_STEPS = 4  # planes that share the search for an uneven run, and its masks
_SMALL = 2**21  # terms in all, below which speed is worth few compiles
_MANY_ROWS = 16  # that are always worth sharing out
MOST_APART = 32  # threads that share the rows of an element
MOST_SCALE = 4  # times the usual threads in a program
SHORT_ROW, _LONG_ROW = 64, 128  # bytes
_IDLE_ROWS = 1.3  # the most rows that a loop runs through, over those that there are
BUSY_THREADS = 2**17  # fewer would leave a GPU idle
ENOUGH_THREADS = 2**15  # if each loads a long row at once
BUSY_BYTES, _MOST_SHARING = 2**23, 8  # that those should have under way, with so many to a result, or twice that
IDLE_THREADS = 2**14  # fewer would leave some SMs without a program,
_HALF_VECTOR, _SCARCE_LOADS = 8, 50  # so they get vectors of these bytes, and so many in a trip


def has_wide_runs(job: Job) -> bool:
    """Whether terms are neighbours in memory, and too many for the vectors of a tile for short sums."""
    axis = (job.summed or job.axes)[-1]
    in_runs = axis.map.consecutive and axis.operand_stride == 1 and axis.map.terms >= _LEAST_RUN
    return in_runs and not (axis is job.axes[0] and job.fast.vectors)


def looping_tile(job: Job, shares_rows: bool = True) -> Tile:
    """A thread adds the terms of its own elements, as many at a time as its registers hold."""
    axes, summed, size, threads, in_runs = job.axes, job.summed[::-1], job.size, job.threads, has_wide_runs(job)
    fast, run = job.fast if job.fast.vectors and not in_runs else Share(axes[0]), None
    elements = job.elements // fast.width
    small = math.prod(axis.length * axis.map.terms for axis in axes) < _SMALL
    large = elements >= _SEARCH_STEPS * BUSY_THREADS
    rows = next((axis for axis in summed[1:2] if shares_rows and axis.map.loops and not axis.map.border), None)
    apart = _side_by_side(elements, rows.map.terms, small) if rows else 1
    if rows and in_runs and summed[0].length == 1 and summed[0].map.terms * size <= SHORT_ROW:
        apart = _side_by_side(1, rows.map.terms, small)  # only the rows of one element are neighbours
    if in_runs:
        summed = summed[1:]
        run = runs.plan(job, math.prod(other.map.terms for other in summed) / apart, small, large)
        room = max(_RUN_BYTES // (sum(run.PIECES) * size), 1)
    else:
        summed = [axis for axis in summed if axis is not axes[0] or fast.map is not COPY]
        scarce = elements * apart < IDLE_THREADS and not small
        if scarce and fast.axis.map is COPY and fast.width * size > _HALF_VECTOR:
            fast = Share(fast.axis, width=fast.width // 2, vectors=COPY.in_vectors(fast.width // 2))
        thread_bytes = _THREAD_BYTES if elements * apart >= BUSY_THREADS else _MOST_BYTES
        room = min(thread_bytes // ((fast.load_width or 1) * size), _MOST_LOADS)
        room = _SCARCE_LOADS if scarce and fast.load_width * size == _HALF_VECTOR else room

    inner, *outer = job.summed[::-1] or axes
    each = next_power_of_2(inner.map.terms) * fast.width * size * (_USUAL_ROWS if outer else 1)
    most = min(ceil_div(_WORTH_A_THREAD, each), previous_power_of_2(room), 2 if outer else _MOST_STEPS)
    if run and large and not inner.map.spacing and room > 1:
        two_rows = room >= 4 and not (outer and outer[0].map.terms == 5)  # in pairs, five rows would cost six
        room = _SEARCH_STEPS * (2 if two_rows else 1)
        most = _SEARCH_STEPS if outer else room
    walk = cheapest_walk(axes[1:], job.boxes, most if elements >= BUSY_THREADS else 1, 1, axes[0].length * size, False)
    shares = {share.axis.logical: share for share in (fast, *walk)}
    room, positions = room // math.prod(next_power_of_2(share.steps) for share in walk), threads

    lanes = 1 if run else WARP if fast.width == 1 else SHORT_ROW // (fast.width * size)  # that a row should have
    scale = min(ceil_div(lanes * apart, threads), MOST_SCALE)
    for axis in summed:
        share, terms = shares[axis.logical], axis.map.terms
        if axis is rows and apart > 1:
            share, positions, room = replace(share, trip=apart, side_by_side=True), threads * scale // apart, 1
        elif axis.map.loops and (terms > room or not axis.map.spacing):
            share = replace(share, trip=trip_of(terms, room, exact=bool(axis.map.spacing)))
        shares[axis.logical], room = share, max(room // share.unrolled, 1)
    idle = elements * apart < BUSY_THREADS and not small  # then ptxas must not save registers by loading less at once
    may_spill = not idle and (not run or run.PIECES[0] == run.WIDTH)
    variant, fast = "runs" if run else "long sums", shares[axes[0].logical]
    return Tile(variant, [*shares.values()], fast, positions, run, may_spill, scale=scale)


def trip_of(terms: int, room: int, exact: bool) -> int:
    """0 for no loop. An uneven factor's bound changes from size to size, so it gets one of a few trips."""
    if exact and terms <= room:
        return 0
    if exact:
        return even_part(terms, room)
    return min(previous_power_of_2(room), 16 if terms > 24 else 8 if terms > 4 else 4)


def _side_by_side(elements: int, terms: int, small: bool) -> int:
    """How many threads share the rows of an element, where there are too few elements to go round."""
    worth_a_compile = terms >= _MANY_ROWS or (not small and 4 * elements <= BUSY_THREADS)
    most = min(next_power_of_2(ceil_div(BUSY_THREADS // 2, elements)), MOST_APART) if worth_a_compile else 1
    return rows_at_once(terms, most)


def sharing_rows(rows: int, threads: int, row_bytes: int) -> int:
    """`_side_by_side`, where each of so many `threads` would load its rows whole."""
    if threads >= ENOUGH_THREADS:
        return 1
    wanted = next_power_of_2(ceil_div(max(BUSY_BYTES // row_bytes, IDLE_THREADS), threads))
    return rows_at_once(rows, min(wanted, _MOST_SHARING * (2 if row_bytes >= _LONG_ROW else 1)))


def rows_at_once(rows: int, most: int) -> int:
    """The largest power of two that leaves few idle in a loop's last trip."""
    return max(1 << bits for bits in range(most.bit_length()) if round_up(rows, 1 << bits) <= _IDLE_ROWS * rows)
