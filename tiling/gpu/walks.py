"""Chooses the axes along which a thread walks, and how many steps it takes on each.

The costs are rough instruction counts. Each choice is a compile, so an unusual one must be clearly cheaper to win:
otherwise image sizes would flip between many.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tiling.arithmetic import ceil_div, next_power_of_2, round_up
from tiling.gpu.axes import Axis, in_periods
from tiling.gpu.maps import COPY
from tiling.splits import Box

_SETUP_COST = 120  # for a thread to find its position
_ELEMENT_COST = 10
_CACHE_LINE = 128
# Factors on a walk's cost.
_OVERLAP = 1.03  # for the steps that the last share of a long axis repeats, whatever its exact length
_HALVED = 1.08  # for each halving of the steps
_UNUSUAL = 1.05  # for steps that are no power of two, and for steps along a mapped axis
_SHORT_RUNS = 2  # where a warp's accesses would not fill a cache line
_SHARED_SECTORS = 3  # more, over the steps along a slow axis on which the operand is dense
_BORDER = 2  # more, for the two end shares, which pay for a border's terms at every step


class _Leg(NamedTuple):
    """Steps along one axis."""

    at: int
    parts: tuple[Axis, ...]  # the axis, or its period and its row of periods; the steps are along the last
    steps: int
    penalty: float  # for steps that are not stored, for borders, and for being unusual


def cheapest_walk(
    axes: list[Axis], boxes: list[Box], most: int, width: int, row_bytes: int, periods: bool = True
) -> list[tuple[Axis, int]]:
    """`axes`, the slower axes of the result, each with its steps. A tile has room for `most` of them in all."""

    dense = next((at for at, axis in enumerate(axes) if axis.operand_stride == 1 and axis.map != COPY), None)

    def cost(legs: tuple[_Leg, ...]) -> float:
        steps = math.prod(leg.steps for leg in legs)
        maps = sum(leg.parts[-1].map.cost * leg.steps for leg in legs)
        penalty = math.prod(leg.penalty for leg in legs)
        if dense is not None:  # the rest of each sector that a load touches lies further along this axis
            penalty *= 1 + _SHARED_SECTORS / math.prod(leg.steps for leg in legs if leg.at == dense)
        return ((_SETUP_COST + maps) / steps + _ELEMENT_COST * width) * penalty

    walks: list[tuple[_Leg, ...]] = [()]
    for leg in _legs(axes, boxes, most, row_bytes, periods):
        walks.append((leg,))
        room = most // next_power_of_2(leg.steps)
        if axes[leg.at].is_planes and room > 1:  # too few planes to fill a share: walk rows as well
            walks += [(leg, other) for other in _legs(axes, boxes, room, row_bytes, periods) if other.at != leg.at]
    chosen = {leg.at: leg for leg in min(walks, key=cost)}

    walk: list[tuple[Axis, int]] = []
    for at, axis in enumerate(axes):
        *period, walked = chosen[at].parts if at in chosen else (axis,)
        walk += [*((part, 1) for part in period), (walked, chosen[at].steps if at in chosen else 1)]
    return walk


def _legs(axes: list[Axis], boxes: list[Box], most: int, row_bytes: int, by_periods: bool) -> Iterator[_Leg]:
    for at, axis in enumerate(axes):
        if axis.flattened:
            continue
        short_runs = row_bytes * math.prod(inner.length for inner in axes[:at]) < _CACHE_LINE
        periods = by_periods and in_periods(axis)
        for parts in [(axis,), periods] if periods else [(axis,)]:
            extents = [stop - start for start, stop in map(parts[-1].span, boxes)]
            for halvings in range(0, most.bit_length() - 1, 1 if axis.is_planes else 2):
                room = most >> halvings
                fitted = ceil_div(min(extents), ceil_div(min(extents), room))
                for steps in (room, fitted) if axis.is_planes and fitted > 1 else (room,):
                    penalty = sum(round_up(extent, steps) for extent in extents) / sum(extents)
                    if not axis.is_planes and min(extents) >= 2 * steps:
                        penalty = _OVERLAP
                    if axis.map.border:
                        penalty *= 1 + _BORDER * min(2 * steps / axis.length, 1)
                    unusual = _HALVED**halvings * _UNUSUAL ** ((steps != room) + (axis.map != COPY))
                    yield _Leg(at, parts, steps, penalty * unusual * (_SHORT_RUNS if short_runs else 1))
