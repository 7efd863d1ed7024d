"""Plans how to load a *run*: an element's terms along an axis on which they are neighbours in memory.

A thread loads the aligned vectors that cover its run, and adds those of their *slots* that belong to it, in order. Up
to a few vectors it loads itself. Beyond that its lanes would lie too far apart, so a warp loads a *piece* of several
runs along memory, and Triton hands each to its thread through shared memory.
"""

import functools
import math
from typing import NamedTuple

from tiling.arithmetic import ceil_div, next_power_of_2, round_up
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.parameters import Run
from tiling.gpu.strain import LINE_BYTES, WARP, lines_touched, strain

_UNROLLED_BYTES = 2 * LINE_BYTES + 32  # a longer run is a loop
_MOST_PIECE, _MOST_VECTORS = 64, 18
_OWN_VECTORS = 3  # that are left over from whole pieces, and a thread loads itself
_LOAD_COST, _RUN_COST, _POSITION_COST = 3, 10, 30  # instructions
_NARROWER, _RAGGED_PATCH = 1.25, 1.3  # times the cost of a slot of a patch
_RAGGED = 1.2  # for compiling the sum twice


class _Lengths(NamedTuple):
    most: int  # terms of a run
    added: int  # that, rounded up
    least: int
    exact: bool  # whether all runs are equally long


def plan(job: Job, runs_each: float, small: bool, large: bool) -> Run:
    """`runs_each` is how many runs a thread adds for each address that it finds. A large problem gets a closer fit."""
    axis, block, widest = job.summed[-1], job.operand_blocks[0], job.block_vector
    steps = [other.operand_stride for other in job.others(axis) if other.length > 1 or other.map.terms > 1]
    common = math.gcd(*steps, axis.map.spacing or int(axis.length > 1))
    exact, finding = axis.map.terms if axis.map.spacing else 0, (_POSITION_COST + 3 * axis.map.cost) / runs_each

    # An uneven factor's bound changes from size to size, and each value is a compile.
    grain = 8 if small else 2 if axis.map.terms <= 16 else 4
    terms = exact or round_up(axis.map.terms, grain)
    least = exact or (terms - grain if large and terms - grain <= axis.map.least_terms else 0)
    lengths = _Lengths(axis.map.terms, terms, least, bool(exact))
    run = _cheapest(lengths, job.size, widest, math.gcd(widest, common), block % widest, finding)
    reach = 1 + sum((each.map.terms - 1) * each.operand_stride for each in job.summed)
    return run._replace(end=block - block % run.WIDTH if run.RAGGED else 0, reach=reach)


def whole(job: Job, slots: int, others: list[Axis], own: bool) -> Run:
    """For so many slots that are all added, with no loop. Half as wide a vector may fill the operand, or a piece."""
    widest = job.block_vector
    ways = [_whole(job, slots, others, own, width) for width in (widest, widest // 2) if width * job.size >= 8]
    return min(ways or [_whole(job, slots, others, own, widest)], key=lambda run: _dearness(run, widest))


def _dearness(run: Run, widest: int) -> float:
    return sum(run.PIECES) * (_RAGGED_PATCH if run.RAGGED else 1) * (1 if widest == run.WIDTH else _NARROWER)


def _skew(width: int, others: list[Axis]) -> int:
    return width - math.gcd(width, *(other.operand_stride for other in others))


def _whole(job: Job, slots: int, others: list[Axis], own: bool, width: int) -> Run:
    """With `own`, a thread loads at least one vector itself. Or Triton would not keep many results, or rows that lie
    side by side, each in one thread: it would move them through shared memory, or add them twice.
    """
    skew = _skew(width, others)
    vectors, piece = ceil_div(slots + skew, width), _longest_piece(width, job.size)
    full, rest = divmod(vectors * width, piece)
    pieces = (piece,) * full + ((next_power_of_2(rest),) if rest > _OWN_VECTORS * width else (width,) * (rest // width))
    if pieces[-1] > width and own:
        full, rest = divmod((vectors - 1) * width, piece)
        pieces = (width,) + (piece,) * full + (next_power_of_2(rest),) * (rest > 0)
    return _all_added(job, pieces, slots, width, skew)


def unpadded(job: Job, slots: int, others: list[Axis]) -> Run:
    """`whole`, with no register for a spare vector. A thread loads its `own` one, and those that fill no piece."""
    width = job.block_vector
    skew = _skew(width, others)
    left, pieces = round_up(slots + skew, width) - width, [width]
    for piece in (_longest_piece(width, job.size), _longest_piece(width, job.size) // 2, width):
        count, left = divmod(left, piece)
        pieces += [piece] * count
    return _all_added(job, tuple(pieces), slots, width, skew)


def aligned(job: Job, slots: int) -> Run:
    """For so many slots that begin with a vector, and fill their last. Nothing is loaded by its own thread."""
    full, rest = divmod(slots, piece := _longest_piece(job.block_vector, job.size))
    return _all_added(job, (piece,) * full + (next_power_of_2(rest),) * (rest > 0), slots, job.block_vector, 0)


def _all_added(job: Job, pieces: tuple[int, ...], slots: int, width: int, skew: int) -> Run:
    end = job.operand_blocks[0]
    return Run(0, end, 0, pieces, slots, width, skew, slots + 1, False, end % width > 0, job.size == 2 and width > 1)


@functools.lru_cache(256)
def _cheapest(lengths: _Lengths, element_bytes: int, widest: int, common: int, left_over: int, finding: float) -> Run:
    """Without its `end` and `reach`, so that one answer serves operands of many lengths."""
    (most, terms, least, exact), options = lengths, []
    for width in (widest >> halvings for halvings in range(widest.bit_length())):
        skew, ragged = width - math.gcd(width, common), left_over % width > 0
        vectors = ceil_div(terms + skew, width)
        for pieces, loop in _pieces(vectors, width, element_bytes):
            sure = sum(pieces) if exact and not skew and terms % width == 0 else 0 if loop else least
            pairs = element_bytes == 2 and width > 1 and not loop and not exact
            sizes = pieces, pieces[0] if loop else terms, width, skew, sure
            options.append(Run(vectors * width * loop, 0, 0, *sizes, loop, ragged, pairs))
    return min(options, key=lambda run: _strain(run, most, element_bytes, finding))


def _longest_piece(width: int, element_bytes: int) -> int:
    return min(LINE_BYTES // element_bytes, _MOST_PIECE, 16 * width)


def _pieces(vectors: int, width: int, element_bytes: int) -> list[tuple[tuple[int, ...], bool]]:
    """The ways to load so many vectors, each with whether it is a loop."""
    slots, piece = vectors * width, _longest_piece(width, element_bytes)
    if slots * element_bytes > _UNROLLED_BYTES or slots > 2 * piece + 2 * width:
        return [((piece,), True)]
    ways = [((width,) * vectors, False)] if vectors <= _MOST_VECTORS else []
    for size in (piece, piece // 2, piece // 4):
        full, rest = divmod(slots, max(size, width))
        ways += [((size,) * full + (width,) * (rest // width), False)] if size > width and full else []
        ways += [((size,) * full + (next_power_of_2(rest),), False)] if size > width and rest > width else []
    return ways


def _strain(run: Run, terms: int, element_bytes: int, finding: float) -> float:
    """`finding` is what an address costs: a thread has one for each run of which it loads a part."""
    trips, run_bytes = ceil_div(run.slots, sum(run.PIECES)) or 1, terms * element_bytes
    unsure = run.TERMS - min(run.SURE, run.TERMS)
    shifts = run.TERMS * run.SKEW.bit_count() + run.SKEW**2 // 4  # the first passes move the skew's slots too
    tests = (unsure + shifts) / 2 if run.PAIRS else unsure + 3 * run.SKEW
    lines, instructions = 0.0, run.TERMS * (1 + (element_bytes == 2)) + tests
    for piece in run.PIECES:
        loads, piece_bytes = piece // run.WIDTH, piece * element_bytes
        lines += loads * lines_touched(max(WARP // loads, 1), (piece - run.WIDTH) * element_bytes, run_bytes)
        instructions += loads * _LOAD_COST
        if loads > 1:  # into shared memory, and out again
            lines += loads * max(run.WIDTH * element_bytes / 4, 1) + piece_bytes / 4
            instructions += 2 * loads * _LOAD_COST
    instructions = trips * instructions + _RUN_COST + finding * run.PIECES[0] / run.WIDTH
    return strain(instructions, trips * lines, run_bytes) * (_RAGGED if run.RAGGED else 1)
