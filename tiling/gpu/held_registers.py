"""Forecasts the registers of a gradient's stream whose trips are held (`holding.py`)."""

import math

from tiling.arithmetic import ceil_div
from tiling.gpu.jobs import Job
from tiling.gpu.row_steps import load_registers
from tiling.gpu.shares import Share, Stream, Tile

_UNPACKED, _UNPACKED_IF_SHARED = 1 / 2, 1 / 8  # of the 16-bit pairs; the latter if steps share them


def for_loads(job: Job, tile: Tile, stream: Stream) -> int:
    """Of a trip. Rows that lie side by side may go to several threads."""
    rows = ceil_div(stream.rows * tile.positions, int(job.threads * tile.scale))
    terms = math.prod(share.map.terms for share in tile.shares if not share.map.adds_itself)
    band = sum(share.map.load_registers for share in tile.shares)
    return rows * math.prod(map(_lone_steps, tile.shares)) * terms * (band or load_registers(1, tile.fast, job.size))


def for_a_trip(job: Job, tile: Tile, stream: Stream) -> int:
    """Its loads, the address of each step, the weights within a row, and the sums."""
    weights = sum(share.map.products[0] * _lone_steps(share) for share in tile.shares if share.map.weighted)
    sums = stream.segments.taps * _results(tile)
    return for_loads(job, tile, stream) + math.prod(map(_lone_steps, tile.shares)) + weights + sums


def more_in_turns(job: Job, tile: Tile, stream: Stream) -> int:
    """For the sums of a row, and for 16-bit pairs that are unpacked early."""
    pairs = job.size == 2 and tile.fast.load_width > 1
    early = _UNPACKED_IF_SHARED if any(share.map.shares_terms for share in tile.shares) else _UNPACKED
    return _results(tile) + int(pairs * early * for_loads(job, tile, stream))


def _results(tile: Tile) -> int:
    """Of a row."""
    return tile.fast.width * math.prod(share.steps for share in tile.shares)


def _lone_steps(share: Share) -> int:
    """Those that load their own terms."""
    return 1 if share.map.shares_terms else share.steps
