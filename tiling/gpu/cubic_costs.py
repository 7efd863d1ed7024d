"""Forecasts what a thread of a bicubic stream costs. Its registers are fitted to those that ptxas was found to use."""

import math
from typing import NamedTuple

from tiling.arithmetic import round_up
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY
from tiling.gpu.parameters import RELAY
from tiling.gpu.strain import (
    LINE_BYTES,
    RESIDENT_THREADS,
    SM_REGISTERS,
    SPREAD_THREADS,
    WARP,
    lines_touched,
    weighted_strain,
)
from tiling.gpu.streamed_rows import Row

_TAPS, HALO = 4, 3  # the latter is the inputs that neighbouring parts have in common
GROUP_BYTES = 256  # of a pixel's many channels, that a forward's program takes
_START_COST, _WEIGHT_COST, _LOOKUP_COST = 350, 25, 24  # instructions: of a thread, of a weight, and of an output's row
_FULL_PROGRAMS = 8  # of a part, beside which a last one that is nearly empty hardly counts


class _Registers(NamedTuple):
    """That a thread takes: at the least, and for each of these."""

    least: int
    weight: float
    result: float
    address: float
    load: float  # of each row of a trip,
    sum: float  # and for each of its sums


_FORWARD, _GRADIENT = _Registers(58, 0.5, 2.7, 3.6, 0.27, 1.6), _Registers(53, 1.3, 3.2, 2.8, 0.8, 0.36)
_RELAYED_WEIGHT, _WIDENED_LOAD, _MASKED_LOAD = 1, 0.22, 0.2  # more, in a gradient


class _Access(NamedTuple):
    """To one row."""

    instructions: float
    lines: float  # of a warp


class Costs(NamedTuple):
    gradient: bool
    threads: int  # of a part
    results: int
    weights: int
    held: float  # registers,
    each_row: float  # and for each row of a trip
    loading: _Access
    storing: _Access
    halo: float  # what a program loads of a row, over its own

    def registers(self, rows: int) -> float:
        return self.held + rows * self.each_row

    def strain(self, job: Job, rows: int, length: int, parts: int) -> float:
        """With so many `rows` in a trip, and `parts` of that `length`."""
        axis, density = job.summed[0], job.density
        if self.gradient:
            used = min((length + HALO * (parts - 1) / parts) * axis.map.density + 0.5, axis.operand_length)
            outputs, stored, trips = used, float(length), math.ceil(used / rows)
        else:
            used, trips = length + HALO, (length + HALO) // rows
            outputs = stored = axis.length / parts
        weighing = outputs * (_LOOKUP_COST + _TAPS * self.results) + (0 if self.gradient else trips * 2 * self.results)
        moving = trips * rows * self.loading.instructions + stored * self.storing.instructions
        instructions = _START_COST + self.weights * _WEIGHT_COST + weighing + moving
        lines = (trips * rows * self.loading.lines + stored * self.storing.lines) * LINE_BYTES / WARP
        sectors = (1 + density * self.halo * used * parts / axis.operand_length) / (1 + density)
        threads, programs = self.threads * parts, SM_REGISTERS // round_up(int(self.registers(rows)), 8)
        in_flight = job.moved_bytes / trips * min(RESIDENT_THREADS * programs / 2 / threads, 1)
        each = max(threads, SPREAD_THREADS) / job.moved_bytes
        return weighted_strain(instructions * each, lines * each, sectors, in_flight)


def _weights(row: Row) -> int:
    along = row.inner[0]
    return along.map.products[0] * (1 if along.vectors else along.width)


def products(job: Job, row: Row) -> int:
    """Of one plane's row."""
    channels = job.axes[0].length if row.inner[0].vectors else row.fast.width
    return _weights(row) * (channels if row.fast.map is COPY else 1)


def of(job: Job, row: Row, gradient: bool) -> Costs:
    fast, (along,), narrow = row.fast, row.inner, job.size == 2
    map, stores = along.map, row.results // fast.width
    weights = _weights(row) * (1 if row.shared else along.steps)
    results, singles = (fast.stored or fast.width) * stores, 1 if fast.vectors else fast.width
    loads, addresses = map.loads * singles * row.steps, row.steps * (singles if along.width > 1 else 1)
    pairs = narrow and max(fast.load_width, along.load_width) > 1

    shares = map.adds_itself or map.shares_terms
    tests = map.products[1] * (1 if row.shared else along.steps) if shares else weights
    cleared = results * (tests > 0) if shares else row.registers
    relayed, widened = HALO * row.steps * (map.relays > 0), row.registers * (narrow + pairs)
    loading = products(job, row) * row.steps + loads + 2 * addresses + tests + cleared + relayed + widened
    storing = 6 + results * (1 + narrow / 2) + 3 * stores
    loaded_lines, stored_lines, halo = _lines(job, row, gradient)

    each = _GRADIENT if gradient else _FORWARD
    held = each.least + (each.weight + _RELAYED_WEIGHT * (map.relays > 0)) * weights
    held += each.result * row.results + each.address * addresses
    load = each.load + gradient * (_WIDENED_LOAD * narrow + _MASKED_LOAD * (not shares))
    each_row = load * row.registers + each.sum * row.results
    accesses = _Access(loading, loaded_lines * loads), _Access(storing, stored_lines * stores)
    return Costs(gradient, _threads(job, row), results, weights, held, each_row, *accesses, halo)


def _threads(job: Job, row: Row) -> int:
    """Of a part, with those that own nothing."""
    along, channels = row.inner[0], row.fast.count(()) if row.fast.map is COPY else 1
    positions = channels * math.prod(share.count(()) for share in (along, *row.planes))
    threads = positions * RELAY // (RELAY - along.map.relays)
    return threads if threads >= _FULL_PROGRAMS * job.threads else round_up(threads, job.threads)


def _lines(job: Job, row: Row, gradient: bool) -> tuple[float, float, float]:
    """That a warp's load touches, and its store; and `Costs.halo`."""
    fast, (along,) = row.fast, row.inner
    own, density = (fast.stored or fast.width) * job.size, along.map.density
    if fast.map is not COPY or along.vectors:
        others = max(WARP / along.count(()) - 1, 0)  # planes in a warp
        loaded = lines_touched(WARP, 0, own * density * job.axes[0].operand_stride)
        return loaded + others, lines_touched(WARP, 0, own) + others, 1.1
    pixel, group = fast.axis.length * job.size, LINE_BYTES if gradient else GROUP_BYTES
    taken = pixel if pixel % group else group
    pixels, inputs = max(WARP * own / taken, 1), max(job.threads * own / taken, 1) * along.steps
    inputs *= 1 if gradient else density
    piece = WARP * own / pixels - own
    apart = pixel * (along.steps if row.shared else 1)
    return lines_touched(pixels, piece, apart * density), lines_touched(pixels, piece, apart), 1 + HALO / inputs
