"""Forecasts the traffic counts of a pane. Its instructions and registers are fitted to what ptxas was found to make."""

import math
from typing import NamedTuple

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.gpu.jobs import Job
from tiling.gpu.maps import Segments
from tiling.gpu.shares import Share
from tiling.gpu.strain import LINE_BYTES, SECTOR_BYTES, SM_REGISTERS, SMS, WARP, weighted_strain

_START_COST, _SEGMENT_COST, _WEIGHT_COST, _ROW_COST = 200, 45, 25, 6  # instructions
_LEAST_REGISTERS, _MOST_REGISTERS = 50, 255


class Lanes(NamedTuple):
    """How a program's threads share the rows that it takes at once."""

    fast: Share  # of the planes
    positions: int  # along that
    rows: int
    threads: int
    trip: int  # terms of a row that are loaded together

    @property
    def held(self) -> int:
        """Vectors of a thread, in different rows or positions."""
        return self.positions * self.rows // self.threads

    @property
    def elements(self) -> int:
        return self.held * self.fast.width


class Pane(NamedTuple):
    lanes: Lanes
    steps: int  # results along a row,
    length: int  # and down a column


def strain(job: Job, segments: Segments, pane: Pane) -> float:
    """`segments` are those of a row."""
    (down, along), (lanes, steps, length), taps = job.summed, pane, segments.taps
    parts, shares, halo = ceil_div(down.length, length), ceil_div(along.length, steps), taps - 1
    others = job.elements // (down.length * along.length * lanes.fast.axis.length)
    programs = parts * shares * ceil_div(lanes.fast.count(()), lanes.positions) * others
    rows = (down.length + halo * (parts - 1)) / parts * down.map.density
    longest = min((length + halo * min(parts - 1, 2) / 2) * down.map.density, down.operand_length)
    columns, passes = steps + halo * (shares - 1) / shares, math.ceil(longest / lanes.rows)
    trips = passes * (columns + 1 / shares) * ceil_div(segments.outputs, lanes.trip)

    own, sums = lanes.elements, next_power_of_2(steps) * lanes.elements
    results = max(sums / lanes.rows, 1)  # of a thread in each row, once the sums have changed hands
    term = taps * (own + 2) + 2 * lanes.held + own * (job.size == 2)
    instructions = _START_COST + trips * (taps * _WEIGHT_COST + lanes.trip * term)
    instructions += passes * ((steps + halo) * (_SEGMENT_COST + sums + taps * own) + 2 * sums)
    instructions += rows * (results * (2 * taps + 4) + 4 * taps + _ROW_COST)
    load_lines, sectors = _load(job, lanes, rows)
    lines = trips * lanes.trip * lanes.held * load_lines + passes * (sums + lanes.rows * results)
    sectors *= max(rows, lanes.rows) * parts / down.operand_length * columns * shares / along.length

    loaded = lanes.trip * (1 + lanes.held * ceil_div(lanes.fast.width * job.size, 4))
    registers = _LEAST_REGISTERS + max(loaded + taps * own + sums, (lanes.rows + taps) * results)
    resident = SM_REGISTERS * job.threads // (min(registers, _MOST_REGISTERS) * lanes.threads) * SMS
    in_flight = job.moved_bytes / trips * min(resident / programs, 1)
    each = max(programs, SMS) * lanes.threads / job.moved_bytes
    return weighted_strain(instructions * each, lines * LINE_BYTES / WARP * each, sectors, in_flight)


def _load(job: Job, lanes: Lanes, rows: float) -> tuple[float, float]:
    """The cache lines of a warp's load, and the bytes of L2 for each that is used, in a part of so many `rows`."""
    (down, along), fast, size = job.summed, lanes.fast, job.size
    if down.operand_stride == 1:
        run = min(WARP, lanes.rows)
        return WARP / run * (1 + 0.6 * run * size / LINE_BYTES), 1 + SECTOR_BYTES / size / rows / 2
    if along.operand_stride == 1:  # its terms change hands too
        return 2 + 2 * WARP / next_power_of_2(lanes.trip), 1.1
    piece = min(lanes.positions * fast.width, fast.axis.length) * size
    unit = math.gcd(along.operand_stride * size, LINE_BYTES, lanes.positions * fast.width * size)
    beyond = (SECTOR_BYTES - min(unit, SECTOR_BYTES)) * (piece < fast.axis.length * size)
    return WARP / lanes.positions * (1 + (piece - min(unit, piece)) / LINE_BYTES), 1 + beyond / piece
