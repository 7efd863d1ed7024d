"""The tile for many overlapping windows along the fastest axis.

Each element would start its sum at its own first term, so that a warp's loads scatter. In *lockstep*, a group of lanes
counts from the first term of any of them: more terms are absent, but those of one load are neighbours.
"""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.gpu.jobs import Job
from tiling.gpu.long_sums import BUSY_THREADS, trip_of
from tiling.gpu.maps import Windows
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import LINE_BYTES, WARP, lines_touched, strain
from tiling.gpu.walks import cheapest_walk

_LOAD_COST = 2.5  # instructions, besides the additions
_SETUP_COST = 20  # instructions for each element
_GAIN = 1.1  # at the least
_LOAD_REGISTERS = 32
_PLANES = 4  # that share the tests for absent terms
_NARROW_THREADS, _NARROW_LOADS = 2**16, 104  # with single 16-bit loads, at least half so many threads are kept
_SHORT_SUM = 96


def find(job: Job) -> Share | None:
    """The fastest axis in lockstep, with a step for each lane of a group, if that pays."""
    axis = job.axes[0]
    if axis.operand_stride != 1 or axis.map.terms <= 2 or not (windows := job.fast.map.as_windows()):
        return None
    share, width = job.fast, job.fast.load_width or 1
    least, lanes = min((_strain(windows, lanes, width, job.size), lanes) for lanes in (4, 8, 16, WARP))
    if _strain(windows, 1, width, job.size) <= max(least, 1) * _GAIN:
        return None
    grouped = share.map.in_groups(lanes, windows.stride == windows.size * width)
    if share.vectors:
        return replace(share, steps=lanes, vectors=share.vectors._replace(map=grouped))
    return Share(axis._replace(map=grouped), lanes)


def _strain(windows: Windows, lanes: int, width: int, element_bytes: int) -> float:
    """`windows` are in vectors of `width`."""
    (size, step, _, stride), load_bytes, terms = windows, width * element_bytes, windows.terms(lanes)
    together = min(max(lanes, step), WARP)
    piece, apart = min(together, size) * load_bytes, together / step * stride * load_bytes
    within_lines = lanes > 1 and LINE_BYTES % (stride * load_bytes or 1) == 0
    used = 0 if within_lines else piece * windows.terms(1) / terms  # some lanes have no term
    lines = min(lines_touched(WARP / together, used, apart), lines_touched(WARP, 0, apart))
    cost = _LOAD_COST + width * (2 if element_bytes == 2 else 1)  # 16 bits are converted first
    return strain(terms * cost + _SETUP_COST * (lanes > 1), terms * lines, (size / step + 1) * load_bytes)


def lockstep_tile(job: Job, share: Share | None = None) -> Tile:
    if not (share := share or find(job)):
        raise DoesNotFit("no map gains by lockstep")
    size, terms = job.size, share.map.terms
    loads = _LOAD_REGISTERS // ceil_div(share.width * size, 4)
    narrow = job.large and share.width * size == 2  # such a term costs as much as a wider one, for half the bytes
    planes = _PLANES if share.width == 1 and job.elements >= _PLANES * BUSY_THREADS else 1
    if narrow:
        most = _PLANES * (2 if terms <= _SHORT_SUM and job.elements >= 2 * _PLANES * _NARROW_THREADS else 1)
        planes, loads = min(next_power_of_2(job.elements // _NARROW_THREADS + 1), most), _NARROW_LOADS
    walk = cheapest_walk(job.axes[1:], job.boxes, planes, 1, LINE_BYTES, periods=False)
    room = loads // math.prod(next_power_of_2(walked.steps) for walked in walk)
    share = replace(share, trip=trip_of(terms, room, exact=True))
    loops = share.trip > 0  # unless its trips are held, ptxas issues their loads a few at a time
    return Tile("lockstep", [share, *walk], share, job.threads // share.steps, may_spill=not loops, held=loops)
