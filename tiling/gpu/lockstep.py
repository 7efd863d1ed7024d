"""The tile for terms that neighbours find far apart, such as those of overlapping windows.

Each element would start its sum at its own first term, so that a warp's loads scatter. In *lockstep*, a group of lanes
counts from the first term of any of them: more terms are absent, but those of one load are neighbours.
"""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.gpu.borders import FEW_CHANNELS
from tiling.gpu.jobs import Job
from tiling.gpu.long_sums import BUSY_THREADS, trip_of
from tiling.gpu.maps import Load
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import LINE_BYTES, SECTOR_BYTES, WARP
from tiling.gpu.walks import cheapest_walk

_LOAD_COST = 2.5  # instructions, besides the additions
_SETUP_COST, _TRANSPOSING_COST = 20, 30  # instructions for each element
_LOAD_REGISTERS = 32
_PLANES = 4  # that share the tests for absent terms
_NARROW_THREADS, _NARROW_LOADS = 2**16, 104  # with single 16-bit loads, at least half so many threads are kept
_FEW_TERMS, _SHORT_SUM = 8, 96
_SUMMED_BYTES = 8 * SECTOR_BYTES  # that are read, at the least, for each sector that is stored to


def find(job: Job) -> tuple[Share, int] | None:
    """The operand's dense axis with its map in lockstep, and the lanes of a group, if that pays."""
    fast, axis = job.axes[0], next((axis for axis in job.axes if axis.operand_stride == 1 and axis.map.terms > 2), None)
    if axis is None:
        return None
    share = job.fast if axis is fast else Share(axis)
    width, size = share.load_width or 1, job.size
    beside = 0 if axis is fast else fast.operand_stride * size
    cost = _LOAD_COST + width * (2 if size == 2 else 1)  # 16 bits are converted first
    setup = _TRANSPOSING_COST if beside else _SETUP_COST
    found = share.map.in_lockstep(Load(width * size, cost, setup, beside, _has_few_channels(job)))
    if found and share.vectors:
        return replace(share, vectors=share.vectors._replace(map=found.map)), found.lanes
    return found and (Share(axis._replace(map=found.map)), found.lanes)


def _has_few_channels(job: Job) -> bool:
    """Then they are near each other, and a warp takes a group of each. That costs a thread several positions."""
    return job.axes[0].length < FEW_CHANNELS


def lockstep_tile(job: Job, found: tuple[Share, int] | None = None) -> Tile:
    if not (found := found or find(job)):
        raise DoesNotFit("no map gains by lockstep")
    (share, lanes), size, terms = found, job.size, found[0].map.terms
    fast, others, threads = job.axes[0], job.others(share.axis), job.threads
    loads = _LOAD_REGISTERS // ceil_div(share.width * size, 4)
    narrow = job.large and share.width * size == 2  # such a term costs as much as a wider one, for half the bytes
    if share.axis.logical == fast.logical:
        planes = _PLANES if share.width == 1 and job.elements >= _PLANES * BUSY_THREADS else 1
        if narrow:
            most = _PLANES * (2 if terms <= _SHORT_SUM and job.elements >= 2 * _PLANES * _NARROW_THREADS else 1)
            planes, loads = min(next_power_of_2(job.elements // _NARROW_THREADS + 1), most), _NARROW_LOADS
        walk = cheapest_walk(others, job.boxes, planes, 1, LINE_BYTES, periods=False)
        room = loads // math.prod(next_power_of_2(walked.steps) for walked in walk)
        share = replace(share, steps=lanes, trip=trip_of(terms, room, exact=True))
        return Tile("lockstep", [share, *walk], share, threads // lanes, guarded=narrow and share.trip > 0)

    # The longer the sums, the less the stores weigh, and the more a long side spares the loads at its two ends.
    few = _SHORT_SUM if narrow and not _has_few_channels(job) else _FEW_TERMS
    each = _PLANES * (4 if 2 * terms <= _FEW_TERMS else 2 if terms <= few else 1)  # elements of a thread
    across = max(next_power_of_2(ceil_div(_SUMMED_BYTES, size * terms)), each)
    across = min(across, threads * each // WARP, next_power_of_2(fast.length))
    along = min(threads * each // across, 4 * threads)
    steps = lanes if lanes < WARP and _has_few_channels(job) else along
    loaded = replace(share, steps=steps, trip=trip_of(terms, 2 * loads // each, exact=True))
    stored, guarded = Share(fast, across), narrow and loaded.trip > 0
    shares = [loaded, stored, *map(Share, others[1:])]
    return Tile("transposed lockstep", shares, stored, along // steps, guarded=guarded)
