"""What a tile does about borders: the few elements of an axis that have more than one term."""

import math

from tiling.arithmetic import ceil_div
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY
from tiling.gpu.shares import Share, Tile
from tiling.gpu.strain import L1_LIMIT, LINE_BYTES, WARP

FEW_CHANNELS = 8  # in a narrow pixel, in elements or in vectors
_OFTEN = 0.6  # of the tiles: beyond it, a look at the border costs a round trip to memory and saves little
_LONGER = 0.5  # the same, for a look at rows with a term more
_FEW_TERMS = 5  # to skip the last of more saves too little for a compile that is twice as long
_MANY_PLANES, _SLAB_GAIN = 256, 1.05
_SMALL_SIDES = range(3, 17)
_FEW_ENDS, _FEWEST_ENDS = 2, 8  # steps for each that can lie in the border; with the latter, a look saves nothing
_BRANCH_LOADS = 80
_TOUCHED = 0.85  # of the lines that a warp's accesses span


def _touching(share: Share, covered: float) -> float:
    """The chance that so many consecutive indices touch the border."""
    inside = sum(stop - start for start, stop in share.map.border or ())
    return min((covered + inside) * (share.width if share.vectors else 1) / share.axis.length, 1) if inside else 0


def has_narrow_pixels(fast: Share) -> bool:
    return fast.map is COPY and fast.axis.length < FEW_CHANNELS * fast.width


def skippable(tile: Tile) -> list[Share]:
    """The axes on which a tile first looks whether it touches the border, and skips the later terms if not."""
    if not (bordered := sum(bool(share.map.border) for share in tile.shares)):
        return _seldom_longer(tile) if tile.guarded or tile.variant == "bands" else []
    narrow_pixels = has_narrow_pixels(tile.fast)
    chosen, covered = [], float(tile.positions)
    for at, share in enumerate(tile.shares):
        slow = at > (narrow_pixels and bordered < 3) and tile.variant != "plain" and not tile.transposed
        cheap = slow and 0 < _FEWEST_ENDS * len(places(share, tile)) <= share.steps
        seldom = slow and not cheap and _touching(share, max(covered, 1) * share.steps) < _OFTEN
        chosen += [share] if share.map.border and share.map.terms > 1 and (seldom or share.trip) else []
        covered /= ceil_div(share.axis.length, share.width * share.steps)
    return chosen


def _seldom_longer(tile: Tile) -> list[Share]:
    """By a factor just above a small whole number, the few rows that have a term more are like a border.

    Beyond two terms, the factors must be alike. Or images of many sizes would take too many compiles.
    """
    covered, alike = float(tile.positions), all(share.axis.map.last_terms for share in tile.shares)
    for share in tile.shares:
        short = share.steps == 1 and not share.trip and share.map.terms <= (_FEW_TERMS if alike else 2)
        if short and share.map.last_terms * (1 + covered) < _LONGER:
            return [share]
        covered /= ceil_div(share.axis.length, share.steps)
    return []


def first_gets_a_branch(tile: Tile, skipped: list[Share]) -> bool:
    """In odd 16-bit volumes, which have the fewest bytes in flight, if all its loads at once cost few registers."""
    if not tile.guarded or len(skipped) < 2:
        return False
    adding = [share for share in tile.shares if share not in skipped[1:] and not places(share, tile)]
    loads = math.prod(share.steps for share in tile.shares) * math.prod(share.unrolled for share in adding)
    return loads <= _BRANCH_LOADS


def slab_positions(fast: Share, others: list[Axis], element_bytes: int, threads: int) -> int:
    """In small volumes, a tile touches fewer borders if it takes one cache line from each of more planes."""
    planes = math.prod(axis.length for axis in others if axis.is_planes and axis.cut is None)
    volume = fast.map.border and sum(bool(axis.map.border) for axis in others) == 2
    if element_bytes > 2 or not volume or fast.vectors or planes < _MANY_PLANES:
        return threads

    def terms(positions: int) -> float:
        each, covered = 1.0, positions * fast.width / fast.axis.length
        for axis in others:
            touching = _touching(Share(axis), max(covered, 1))
            each, covered = each * (1 + (touching if touching < _OFTEN else 1)), covered / axis.length
        return each

    few = max(LINE_BYTES // (fast.width * element_bytes), threads // 4)
    return few if terms(threads) > _SLAB_GAIN * terms(few) else threads


def is_small_and_regular(job: Job) -> bool:
    """A square or cube of a large 16-bit problem. It needs the most addresses for its bytes, and few shapes are so."""
    sides = [axis.length for axis in job.axes[: len(job.summed)] if axis.map.border]
    regular = len(sides) == len(job.summed) > 1 and min(sides) == max(sides) in _SMALL_SIDES
    return regular and job.size == 2 and job.large


def slots(share: Share) -> list[int]:
    """The places in a vector of single loads that can lie in the border."""
    spans = () if share.vectors else share.map.border or ()
    return sorted({index % share.width for span in spans for index in range(*span)[: share.width]})


def end_steps(axis: Axis, steps: int) -> list[int]:
    """The steps that can own an index of the border, if they are few. The last share ends with the axis."""
    if steps < _FEW_ENDS:
        return []
    n, spans = axis.length, [(start, stop) for start, stop in axis.map.border or () if start < stop]
    ends = [range(start, stop) if stop <= n - start else range(steps - (n - start), steps) for start, stop in spans]
    near = all(end.start >= 0 and end.stop <= steps for end in ends) and axis.cut is None
    few = near and _FEW_ENDS * sum(map(len, ends)) <= steps <= min(n, WARP)
    return sorted({step for end in ends for step in end}) if few else []


def places(share: Share, tile: Tile) -> list[int]:
    """The slots or steps of a share that can lie in the border, if only some can."""
    if tile.transposed or not share.map.border:
        return []
    return end_steps(share.axis, share.steps) if share is not tile.fast else slots(share) if share.width > 1 else []


def one_load_serves(share: Share) -> bool:
    """Whether the border is two elements, in different slots of different vectors."""
    spans = share.map.border or ()
    vectors = {start // share.width for start, stop in spans if stop - start == 1}
    return len(vectors) == len(slots(share)) == 2 <= share.map.terms


def crowds_the_cache(fast: Share, others: list[Axis], element_bytes: int) -> bool:
    """Whether the single loads of such vectors, border and all, would touch too many cache lines."""
    if not fast.map.border:
        return False
    growth = [1 + _touching(share, 0) for share in (fast, *map(Share, others))]
    loads = fast.width + (1 if one_load_serves(fast) else len(slots(fast)))
    rows, covered = 1.0, WARP * fast.width / fast.axis.length
    for axis in others:
        rows, covered = rows * (1 + _touching(Share(axis), covered)), covered / axis.length
    stored = WARP * fast.width * element_bytes / LINE_BYTES
    lines = _TOUCHED * loads * rows * (1 + stored * growth[0]) + stored
    return lines > L1_LIMIT * stored * (1 + math.prod(growth))
