"""The tile for windows on a slow axis, if they are too long for a thread to load whole or lie over few channels.

Lanes load along the windows, and the sums are transposed. A thread takes its element in many channels, so that one
search and one mask serve them all. Their distances are compiled in, and the steps that fill the tile up load nothing.
"""

from typing import NamedTuple

from tiling.arithmetic import ceil_div, even_part, next_power_of_2, round_up
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.long_sums import trip_of
from tiling.gpu.maps import Windows
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import LINE_BYTES, WARP, sector_bytes, strain
from tiling.gpu.windows import over_channels

_LEAST_SLOTS, _MOST_SLOTS = 4, 32  # of a thread
_BUSY_THREADS, _FEWEST_THREADS = 3 * 2**14, 2**14  # the latter will do if each has all its loads under way at once
_FITTED, _GRAIN = 64, 4  # so many channels are compiled in. More may be an image's width, and are rounded up
_LOADS, _TRIP_LOADS = 136, 100  # that a thread has under way; the latter in a loop
_MANY_TERMS = 16  # then the stores weigh little, and programs that run together should be neighbours along the windows
_VERY_MANY_TERMS = 192  # and with more channels, L2 would not hold what a program shares with its neighbour
_FULL = 0.85  # of a tile's side, at the least, are stored
_POSITION_COST, _INDEX_COST, _LOCKSTEP_COST, _STORE_COST = 80, 20, 6, 3.5  # instructions


class Rectangle(NamedTuple):
    across: int  # vectors of channels
    width: int
    along: int
    threads: int


class Way(NamedTuple):
    strain: float
    rectangle: Rectangle
    lanes: int  # in lockstep
    trip: int


def find(job: Job, axis: Axis, windows: Windows) -> Way:
    most = _MOST_SLOTS // ceil_div(job.size, 4)
    at_once = min(_LOADS // (windows.terms(1) * ceil_div(job.size, 4)), job.elements // _FEWEST_THREADS)
    slots = min(next_power_of_2(max(job.elements // _BUSY_THREADS, at_once, _LEAST_SLOTS) + 1) // 2, most)
    fewer = min(slots, most // 2)
    sides = [(slots, slots), (fewer, fewer), (fewer, min(4 * fewer, WARP))]
    if windows.terms(1) >= _VERY_MANY_TERMS:
        sides = [(min(slots, 2 * _GRAIN), _GRAIN)]
    rectangles = dict.fromkeys([_rectangle(job, axis, *side) for side in sides])
    groups = (1, WARP) if windows.step > WARP else (WARP, 16, 8, 1)
    return min([_way(job, axis, windows, rectangle, lanes) for rectangle in rectangles for lanes in groups])


def _rectangle(job: Job, axis: Axis, slots: int, most_channels: int) -> Rectangle:
    """A short axis gets fewer threads. More positions would scatter a warp's stores."""
    fast, length, size = job.axes[0], axis.length, job.size
    width, channels = min(job.store_width, ceil_div(4, size)), max(b - a for a, b in map(fast.span, job.boxes))
    across = round_up(even_part(channels, most_channels), width if channels <= _FITTED else _GRAIN)
    row = next_power_of_2(across)
    along = max(job.threads * slots // row, WARP)
    while along > WARP and (along > length or (along * size > LINE_BYTES and length < _FULL * round_up(length, along))):
        along //= 2
    return Rectangle(across // width, width, along, min(max(along * row // slots, job.threads // 4), job.threads))


def _way(job: Job, axis: Axis, windows: Windows, rectangle: Rectangle, lanes: int) -> Way:
    (across, width, along, threads), size, terms = rectangle, job.size, windows.terms(lanes)
    elements, slots = across * width * along / threads, next_power_of_2(across) * width * along / threads
    registers, usual = elements * ceil_div(size, 4), windows.number * windows.size / axis.length
    trip = 0 if terms * registers <= _LOADS else trip_of(terms, max(int(_TRIP_LOADS / registers), 1), exact=True)
    terms = round_up(terms, trip or 1)

    each_term = 3 + (size == 2 and not trip)  # to clear, load, widen and add
    indexing = max(along / threads, 1) * (_INDEX_COST + _LOCKSTEP_COST * (lanes > 1) + 3 * terms)
    instructions = _POSITION_COST + indexing + elements * (terms * each_term - 1) + slots / width * _STORE_COST

    groups = min(WARP / lanes, 1 + (WARP - lanes) / windows.step)  # of a warp's lanes, that load from different windows
    pieces = groups * min(usual * (1 + (lanes - 1) / windows.size), terms)
    lines = elements * (pieces + (WARP * usual - pieces) * size / LINE_BYTES)
    lines += slots / width + slots * size * 3 / 4  # to store, and into shared memory and out again

    stored = WARP * width * elements / slots if across * width >= job.axes[0].length else across * width
    sectors = usual * sector_bytes(1 / (1 / along + 1 / windows.size), size) + sector_bytes(stored, size)
    useful = elements * size * (1 + usual) * axis.length / round_up(axis.length, along)
    return Way(strain(instructions, lines, useful, elements * sectors), rectangle, lanes, trip)


def channels_tile(job: Job, way: Way | None = None) -> Tile:
    if not (found := over_channels(job)):
        raise DoesNotFit("no slow axis has windows")
    (axis, windows), (_, (across, width, along, threads), lanes, trip) = found, way or find(job, *found)
    fast, *others = job.others(axis)
    dense = fast.operand_stride == windows.size
    fitted = dense and fast.length <= _FITTED and windows.stride == fast.length * windows.size
    loaded = Share(axis._replace(map=axis.map.in_groups(lanes, fitted)), along, trip=trip, fitted=fitted)
    stored = Share(fast, across, width, fitted=dense)
    guarded = job.size == 2 and trip > 0  # without a loop, ptxas would branch around each guarded load
    pair = [loaded, stored] if windows.terms(1) >= _MANY_TERMS else [stored, loaded]
    shares, scale = [*pair, *map(Share, others)], threads / job.threads
    return Tile("transposed channels", shares, stored, 1, may_spill=False, scale=scale, guarded=guarded, held=guarded)
