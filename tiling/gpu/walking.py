"""The tile for short sums, in which a thread walks."""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2, previous_power_of_2
from tiling.gpu import borders, long_sums, padded_pixels
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import GATHERED_WIDTH, Job
from tiling.gpu.maps import COPY
from tiling.gpu.shares import Share, Tile
from tiling.gpu.strain import WARP
from tiling.gpu.walks import (
    aligning_walk,
    cheapest_walk,
    fitted_aligning_walk,
    interleaved,
    padded_walk,
    repeating_walk,
)

THREAD_BYTES = 64  # of the result
LOAD_REGISTERS, _SINGLE_REGISTERS = 64, 144  # the latter for single 16-bit loads by a dear map
DEAR_MAP = 20  # instructions; narrow 16-bit loads need twice the steps to pay for such a map
LOOP_TERMS = 4  # in each trip of a long sum in the plain tile, or along memory in a border
_LONG_COPY = 8  # tiles along the fastest axis, of which the last repeats some steps
_LONG_ROW = 512  # beyond it, most tiles skip a loop over the border
_LONG_SINGLES = 96  # the same with single 16-bit loads, for each axis that has sums
_NARROW_BYTES, _SPARSE = 4, 0.6  # with stores this narrow and an operand this small, part-filled sectors weigh most
_VERY_SPARSE = 1 / 32  # then the bytes that pay for a position are only those that are stored
_ODD_CHANNELS = 3  # cache lines, from which they may be walked pixel by pixel
_PIXELS = 3.5  # in a program with such stores
_FEW_SHARES = 6
_RELOADING = 1.3  # bytes through L2, for each that must move
UNROLLED_LOADS = 256  # the time to compile grows faster than their number


def walking_tile(job: Job, without_ends: Axis | None = None) -> Tile:
    """If an axis is `without_ends`, it gets no steps, and narrow stores start on sectors wherever they can."""
    others, size, threads = job.axes[1:], job.size, job.threads
    singles = job.large and job.fast.width * size == 2
    fast = short_share(job.fast, _LONG_SINGLES * len(job.summed) if singles else _LONG_ROW)
    if fast.width > 2 and not fast.vectors and borders.crowds_the_cache(fast, others, size):
        fast = replace(fast, width=2)
    elif fast.axis is without_ends and gathers_halves(job):
        fast = Share(fast.axis, width=2, vectors=job.vector_loads(fast.axis, 2))
    most, registers = _most_steps(job, fast)

    # In a slab, so many groups of threads lie beside each other, and share out the steps.
    beside = threads // borders.slab_positions(fast, others, size, threads)
    narrow = bool(others) and fast.width * size <= _NARROW_BYTES
    mostly_stores = narrow and _mostly_stores(job)
    walk = repeating_walk(others, job.boxes, most) if _reloads(job, fast) else None
    walk = walk or (_walk_for_stores(job, fast, most) if mostly_stores else None)
    walk = walk or (fitted_aligning_walk(others, most) if narrow and without_ends else None)
    walk = walk or (None if without_ends else padded_pixels.pixel_walk(job))
    walk = walk or (padded_walk(others, job.boxes, most, singles) if job.large else None)
    if not walk:
        kept = [Share(axis) for axis in others[:1] if axis is without_ends]
        row_bytes = _row_bytes(job, singles) * math.prod(share.axis.length for share in kept)
        walk = kept + cheapest_walk(others[len(kept) :], job.boxes, most * beside, fast.width, row_bytes)
        if _is_long_copy(job, most) and not any(share.steps > 1 and not _is_padded(share) for share in walk):
            fast, walk = replace(fast, steps=most * threads), [Share(axis) for axis in others]
    walk = interleaved(fast, walk) if beside == 1 and job.large else walk
    slots = math.prod(next_power_of_2(share.steps) for share in walk)
    steps, positions = max(slots // beside, 1), threads // min(slots, beside)
    if fast.steps > 1:
        steps, positions = most, 1
    elif beside == 1:
        positions *= max(1, most // 4 // steps)  # with nothing to walk, this keeps enough loads in flight

    variant = "vectors" if fast.load_width > 1 else "gathered vectors" if fast.width > 1 else "elements"
    tight = fast.width == 2 or (len(job.summed) < 3 and not fast.trip)
    narrow_borders = size <= 2 and tight and fast.load_width <= 1 and fast.map.border is not None
    fitted, slab = borders.is_small_and_regular(job), beside > 1
    walk = [replace(share, fitted=True) if fitted and share.steps > 1 else share for share in walk]
    shares = [fast, *(short_share(share, narrow=_has_narrow_loads(job)) for share in walk)]
    if (job.large and size == 2) or padded_pixels.applies(job):
        shares[1:] = (_with_few_registers(job, share) for share in shares[1:])
    cube = fitted and len(job.summed) > 2
    frames = any(axis.logical + 2 == job.summed[-1].logical for axis in job.summed)  # whether or not rows are padded
    clip = frames and fast.map is COPY and fast.width > 1
    looping_clip = clip and any(share.trip and share.axis is job.summed[-1] for share in shares)
    crowded = narrow_borders or slab or cube or looping_clip or _mostly_zeros(job)
    thin = singles and fast.map is COPY and (len(job.summed) < 3 or not job.summed[0].map.border)
    may_spill = registers * steps <= LOAD_REGISTERS and not crowded and not thin  # or ptxas loads only a few at a time
    scale = _pixels_scale(job, fast) if mostly_stores else 1
    guarded = size == 2 and fast.load_width <= 1 and _has_many_absent_terms(job, shares)
    return Tile(variant, shares, fast, positions * scale, may_spill=may_spill, scale=scale, guarded=guarded)


def gathers_halves(job: Job) -> bool:
    """Whether a vector is four 16-bit loads, each of which touches all the cache lines of its warp."""
    return job.size == 2 and job.fast.width > 2 and not job.fast.vectors


def _with_few_registers(job: Job, share: Share) -> Share:
    """One term in a trip of a short border. Steps through pixels have no loop, if most would run through it."""
    if not share.trip or share.map.terms > padded_pixels.MOST_TERMS:
        return share
    often = share.axis is job.axes[1] or share.axis.length <= _FEW_SHARES * share.steps
    unrolled = often and padded_pixels.applies(job) and borders.end_steps(share.axis, share.steps)
    return replace(share, trip=0 if unrolled else 1)


def _row_bytes(job: Job, singles: bool) -> int:
    """A pad's odd channels count for less. With steps from pixel to pixel, a warp would store parts of two."""
    channels = singles and job.axes[0].map is COPY and all(axis.map.terms == 1 for axis in job.summed)
    return job.axes[0].length * job.size // (_ODD_CHANNELS if channels and job.density > _SPARSE else 1)


def _reloads(job: Job, fast: Share) -> bool:
    """Whether a program has so few pixels of a row that L2 would serve most of their terms again to others."""
    if not (fast.axis.map is COPY and any(axis.map.stretches for axis in job.summed)):
        return False
    pixels, density = job.threads * fast.width / fast.axis.length, job.axes[1].map.density
    loads = min(density + (1 - density) / pixels, 1)
    return 1 + loads > _RELOADING * (1 + job.density)


def _walk_for_stores(job: Job, fast: Share, most: int) -> list[Share] | None:
    walk = aligning_walk(job.axes[1:], most, job.size)
    halves = not walk and most * fast.width * job.size > THREAD_BYTES
    return aligning_walk(job.axes[1:], most // 2, job.size) if halves else walk


def _is_long_copy(job: Job, most_steps: int) -> bool:
    """Along the fastest axis, as when only the frames of a clip are padded. Steps along it cost no addresses."""
    axis, least = job.axes[0], _LONG_COPY * most_steps * job.threads * job.fast.width
    return job.large and axis.map is COPY and axis.cut is None and axis.length >= least


def _is_padded(share: Share) -> bool:
    return bool(share.map.border or share.map.repeats)


def _has_many_absent_terms(job: Job, shares: list[Share]) -> bool:
    """In odd volumes; and in a large problem by an uneven factor, or where both slots of a pair have border terms."""
    fast, bordered = shares[0], sum(bool(share.map.border) and not share.trip for share in shares)
    if fast.width > 1:
        both = fast.width == len(borders.slots(fast)) == 2 and not borders.one_load_serves(fast)
        return job.large and both and bordered == len(job.summed) == 2
    return bordered == 3 or (job.large and any(share.map.consecutive and not share.map.spacing for share in shares))


def _mostly_stores(job: Job) -> bool:
    return job.density < _SPARSE and not any(axis.map.loops for axis in job.summed)


def _mostly_zeros(job: Job) -> bool:
    """The gradient of downsampling, which has few bytes to pay for its search."""
    lone = all(axis.map.consecutive and axis.map.terms == 1 for axis in job.summed)
    return lone and job.fast.width == GATHERED_WIDTH and job.axes[0].map is not COPY


def _pixels_scale(job: Job, fast: Share) -> int:
    """More threads for many channels, so that a program has several pixels that copy the same one."""
    repeated = fast.map is COPY and job.axes[1].map.density < 1
    wanted = math.ceil(_PIXELS * fast.axis.length / (fast.width * job.threads))
    return min(next_power_of_2(wanted), long_sums.MOST_SCALE) if repeated else 1


def _most_steps(job: Job, fast: Share) -> tuple[int, int]:
    """That a thread has room for, and the registers that the loads of each one take."""
    size, others, single = job.size, job.axes[1:], job.large and fast.width * job.size == 2
    elements, maps = THREAD_BYTES // max(size, 2), [axis.map for axis in others]
    elements *= 2 if _mostly_zeros(job) or (single and job.density < _VERY_SPARSE) else 1
    in_one_slot = fast.map.border and fast.map.loops and fast.width > 1  # of a vector, as a border's later terms are
    unrolled = 2 if in_one_slot else 4 if fast.trip else fast.unrolled
    interior_terms = unrolled * math.prod(map.terms for map in maps if not map.border)
    registers = interior_terms * (fast.load_width * min(size, 4) // 2 or fast.width)
    dear = size <= 2 and fast.load_width < 8 and any(map.cost >= DEAR_MAP for map in (fast.map, *maps))
    words = ceil_div(fast.load_width * min(size, 4), 4) or fast.width
    rows = unrolled_terms(others, _has_narrow_loads(job))
    loads = rows * (words + fast.unrolled - 1 if in_one_slot else words * fast.unrolled)
    room = LOAD_REGISTERS if not dear else _SINGLE_REGISTERS if single else 2 * LOAD_REGISTERS
    limits = elements // fast.width, room // registers, UNROLLED_LOADS // loads
    return previous_power_of_2(min(limits)), registers


def _has_narrow_loads(job: Job) -> bool:
    return job.large and job.size == 2 and job.fast.load_width <= 1


def short_share(share: Share, long_row: int = _LONG_ROW, narrow: bool = False) -> Share:
    """In a tile for short sums, only a border may have a long one. With `narrow` loads, even half the tiles skip it."""
    axis, map = share.axis, share.map
    ends = min(sum(stop - start for start, stop in map.border or ()), 2) if narrow else 2
    rows = axis.operand_stride > WARP and axis.length > ends  # few tiles add those; unrolled, they cost all registers
    most = 2 if map.loops and (rows or axis.length > long_row) else map.most_unrolled
    if not map.border or map.terms <= most:
        return share
    if rows and map.terms <= map.most_unrolled:
        return replace(share, trip=1)
    if map.terms == 3 or share.width == 1:  # a pad of 2 is then one trip
        return replace(share, trip=2)
    return replace(share, trip=LOOP_TERMS if axis.operand_stride == 1 else 1)


def unrolled_terms(axes: list[Axis], narrow: bool = False) -> int:
    return math.prod(short_share(Share(axis), narrow=narrow).unrolled for axis in axes)
