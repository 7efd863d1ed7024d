"""Chooses the axes along which a thread walks, and how many steps it takes on each.

The costs are rough instruction counts. Each choice is a compile, so an unusual one must be clearly cheaper to win:
otherwise image sizes would flip between many.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tiling.arithmetic import ceil_div, even_part, next_power_of_2, previous_power_of_2, round_up
from tiling.gpu.axes import Axis, by_outer_periods, in_periods
from tiling.gpu.borders import end_steps
from tiling.gpu.maps import COPY
from tiling.gpu.shares import Share
from tiling.gpu.strain import LINE_BYTES, SECTOR_BYTES, WARP
from tiling.splits import Box

_SETUP_COST = 120  # for a thread to find its position
_ELEMENT_COST = 10
# Factors on a walk's cost.
_OVERLAP = 1.03  # for the steps that the last share of a long axis repeats, whatever its exact length
_HALVED = 1.08  # for each halving of the steps
_UNUSUAL = 1.05  # for steps that are no power of two, and for steps along a mapped axis
_SHORT_RUNS = 2  # where a warp's accesses would not fill a cache line
_SHARED_SECTORS = 3  # more, over the steps along a slow axis on which the operand is dense
_BORDER = 2  # more, for the two end shares, which pay for a border's terms at every step
_TESTS, _MANY_STEPS = 0.1, 32  # more, if each of so many steps tests whether the last share repeats it
_FULL = 0.75  # of the steps of a walk that aligns stores, at the least, are stored
_FEW_LANES = 256  # in a plane; in a larger one, few warps straddle two
_FEW_CHANNELS_BYTES = 64  # with fewer, a warp's own lanes lie further along the next axis, and share its sectors
_APART = 16  # shares that interleave; so many 16-bit planes also end on a sector
_MOST_SPARE = 1.07  # their steps, over those that are stored
_SHORT, _PADDED_STEPS, _FAR = 32, 8, 128  # an axis's length, the steps along it, and elements from index to index
_REPEATED, _REPEATED_SINGLES = 0.62, 0.25  # of such an axis. Single 16-bit accesses leave L2 less to spare
_REPEATING_STEPS, _REPEATING_PLANES = 4, 4  # at most; and at the least, if they must pay for narrow accesses
_FRAMES = 5  # shares of a replicated axis. Clips have 4k + 1 frames, so the last of fewer is nearly empty


class _Way(NamedTuple):
    """An axis that could be walked."""

    at: int
    parts: tuple[Axis, ...]  # the axis, or its period and its row of periods; steps are along the last
    extents: list[int]  # of the boxes
    penalty: float
    shares_sectors: bool  # whether the rest of each sector that a load touches lies further along it


class _Leg(NamedTuple):
    """Steps along one axis."""

    at: int
    parts: tuple[Axis, ...]
    steps: int
    penalty: float  # for steps that are not stored, for borders, and for being unusual
    map_cost: int


def cheapest_walk(
    axes: list[Axis], boxes: list[Box], most: int, width: int, row_bytes: int, periods: bool = True
) -> list[Share]:
    """`axes`, the slower axes of the result, each with its steps. A tile has room for `most` of them in all."""
    if planes := _unbeaten(axes, most, row_bytes):
        return [Share(axis, most if axis is planes else 1) for axis in axes]
    ways = list(_ways(axes, boxes, row_bytes, periods)) if most > 1 else []
    dense = next((way.at for way in ways if way.shares_sectors), None)

    def cost(legs: tuple[_Leg, ...]) -> float:
        steps, along_dense, setup, penalty = 1, 1, _SETUP_COST, 1.0
        for leg in legs:
            steps, setup, penalty = steps * leg.steps, setup + leg.map_cost, penalty * leg.penalty
            along_dense = leg.steps if leg.at == dense else along_dense
        sectors = 1 if dense is None else 1 + _SHARED_SECTORS / along_dense
        return (setup / steps + _ELEMENT_COST * width) * penalty * sectors

    best: tuple[_Leg, ...] = ()
    least = cost(best)
    for leg in [leg for way in ways for leg in _legs(way, most)]:
        walks: list[tuple[_Leg, ...]] = [(leg,)]
        room = most // next_power_of_2(leg.steps)
        floor = (_SETUP_COST / most + _ELEMENT_COST * width) * leg.penalty
        if room > 1 and floor < least and axes[leg.at].is_planes:  # too few planes to fill a share: walk rows as well
            walks += [(leg, other) for way in ways if way.at != leg.at for other in _legs(way, room)]
        for legs in walks:
            if (found := cost(legs)) < least:
                best, least = legs, found
    chosen = {leg.at: leg for leg in best}

    walk: list[Share] = []
    for at, axis in enumerate(axes):
        *period, walked = chosen[at].parts if at in chosen else (axis,)
        walk += [*map(Share, period), Share(walked, chosen[at].steps if at in chosen else 1)]
    return walk


def planes_walk(axes: list[Axis], boxes: list[Box], most: int, or_rows: bool = False) -> list[Share]:
    """Steps along one axis alone, of any number up to `most`. It is a plain one, unless `or_rows` allows any."""
    allowed = [axis for axis in axes if or_rows or axis.map is COPY]
    walk = cheapest_walk(allowed, boxes, next_power_of_2(most), 1, LINE_BYTES, periods=False)
    longest = max(walk, key=lambda share: share.steps, default=None)
    return [Share(axis, min(longest.steps, most) if longest and axis is longest.axis else 1) for axis in axes]


def padded_walk(axes: list[Axis], boxes: list[Box], most: int, singles: bool) -> list[Share] | None:
    """Along a short axis that is much padded, such as a clip's few frames. One program then loads what they share."""
    least = _REPEATED_SINGLES if singles else _REPEATED
    short = (axis for axis in axes if axis.length <= _SHORT and axis.map.repeats >= least and axis.cut is None)
    if not (padded := next((axis for axis in short if axis.result_stride >= _FAR), None)):
        return None
    steps = even_part(padded.length, min(most, _PADDED_STEPS))
    walk = planes_walk(axes, boxes, most // steps)
    if singles and 2 * steps * max(share.steps for share in walk) < most:  # too few bytes to pay for a position
        return None
    return [Share(padded, steps) if share.axis is padded else share for share in walk]


def repeating_walk(axes: list[Axis], boxes: list[Box], most: int) -> list[Share] | None:
    """Along an upsampled axis, whose neighbouring steps load the same terms. Planes take the other steps."""
    uncut = (axis for axis in reversed(axes) if axis.map.stretches and axis.cut is None)
    shares = (Share(axis, min(most, _REPEATING_STEPS, previous_power_of_2(axis.length))) for axis in uncut)
    if not (best := min(shares, key=_loads, default=None)):
        return None
    walk = planes_walk(axes, boxes, most // best.steps)
    if most > 2 * _REPEATING_STEPS and max(share.steps for share in walk) < _REPEATING_PLANES:
        return None
    return [best if share.axis is best.axis else share for share in walk]


def _loads(share: Share) -> float:
    """Of different terms, for each step that is stored."""
    return share.repeats * (1 + (share.steps - 1) * share.map.density) / share.steps


def _unbeaten(axes: list[Axis], most: int, row_bytes: int) -> Axis | None:
    """The usual case, which needs no search: planes that the steps divide, beyond long runs that share no sectors."""
    for axis in () if any(axis.operand_stride == 1 for axis in axes) else axes:
        if axis.is_planes:
            return axis if axis.length % most == 0 and axis.cut is None and row_bytes >= LINE_BYTES else None
        row_bytes *= axis.length
    return None


def aligning_walk(axes: list[Axis], most: int, element_bytes: int) -> list[Share] | None:
    """Steps along the slowest of `axes`, so far apart that each store of a warp starts on a sector.

    The positions between two steps are then one stretch of a dense result, whatever the lengths of its axes.
    """
    *inner, outer = by_outer_periods(axes)
    apart = SECTOR_BYTES // math.gcd(SECTOR_BYTES, outer.result_stride * element_bytes)
    whole = outer.map is COPY and all(axis.cut is None for axis in axes)
    fits = outer.length >= max(most * apart, _FULL * round_up(outer.length, most * apart))
    return [*map(Share, inner), Share(outer, most, apart=apart)] if whole and fits and apart > 1 else None


def fitted_aligning_walk(axes: list[Axis], most: int) -> list[Share] | None:
    """The same where loads weigh as much as stores, so that few steps may be spare."""
    *inner, outer = axes
    steps = ceil_div(outer.length, _APART * ceil_div(outer.length, _APART * most))
    fits = outer.is_planes and outer.cut is None and 2 * steps > most and outer.length >= steps * _APART
    return [*map(Share, inner), Share(outer, steps, apart=_APART)] if fits and steps > 1 else None


def interleaved(fast: Share, walk: list[Share]) -> list[Share]:
    """Where a warp has several small planes or short rows, shares interleave, so that those are neighbours."""
    lanes = fast.axis.length // fast.width
    for at, share in enumerate(walk):
        axis = share.axis
        if share.steps > 1:
            group = share.steps * _APART
            full = axis.length >= max(group, round_up(axis.length, group) / _MOST_SPARE)
            fits = lanes <= _FEW_LANES and axis.map is COPY and axis.cut is None and share.apart == 1 and full
            return [*walk[:at], replace(share, apart=_APART), *walk[at + 1 :]] if fits else walk
        lanes *= axis.length
    return walk


def _ways(axes: list[Axis], boxes: list[Box], row_bytes: int, by_periods: bool) -> Iterator[_Way]:
    for at, axis in enumerate(axes):
        mapped = axis.map is not COPY
        penalty = (_SHORT_RUNS if row_bytes < LINE_BYTES else 1) * (_UNUSUAL if mapped else 1)
        periods = by_periods and in_periods(axis)
        shares_sectors = axis.operand_stride == 1 and row_bytes >= _FEW_CHANNELS_BYTES and axis.length >= WARP
        for parts in [] if axis.flattened else [(axis,), periods] if periods else [(axis,)]:
            extents = [stop - start for start, stop in map(parts[-1].span, boxes)]
            yield _Way(at, parts, extents, penalty, mapped and shares_sectors)
        row_bytes *= axis.length


def _legs(way: _Way, most: int) -> Iterator[_Leg]:
    axis, shortest = way.parts[0], min(way.extents)
    planes, border, map_cost = axis.is_planes, axis.map.border, way.parts[-1].map.cost
    for halvings in range(0, most.bit_length() - 1, 1 if planes else 2):
        room = most >> halvings
        fitted = even_part(shortest, room) if planes else room
        full = (room,) if room <= max(way.extents) else ()  # or each step would need an address and a mask of its own
        for steps in (*full, fitted) if 1 < fitted < room else (room,):
            penalty = _OVERLAP
            if planes or shortest < (_FRAMES if border and axis.map.loops else 2) * steps:
                penalty = sum([round_up(extent, steps) for extent in way.extents]) / sum(way.extents)
            if planes and room >= _MANY_STEPS:
                penalty *= 1 + _TESTS * min(next_power_of_2(-shortest % steps + 1) / steps, 1)
            if border:
                ends = len(end_steps(axis, steps))  # and the tests of the last share cost as much as three more
                penalty *= 1 + _BORDER * min(2 * steps / axis.length, (ends + 3) / steps if ends else 1)
            unusual = _HALVED**halvings * (1 if steps == room else _UNUSUAL)
            yield _Leg(way.at, way.parts, steps, penalty * unusual * way.penalty, map_cost * steps)
