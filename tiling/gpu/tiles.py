"""Chooses a tile. Those for short sums are here, and the others have modules of their own."""

import math
from collections.abc import Callable
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.gpu import (
    bands,
    bins,
    borders,
    channels,
    ends,
    folds,
    lockstep,
    long_sums,
    patches,
    sliding,
    streams,
    windows,
)
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY, Map, Windows
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import LINE_BYTES, WARP
from tiling.gpu.walks import aligning_walk, cheapest_walk, fitted_aligning_walk, interleaved, padded_walk

_THREAD_BYTES = 64  # of the result
_LOAD_REGISTERS, _SINGLE_REGISTERS = 64, 144  # the latter for single 16-bit loads by a dear map
_DEAR_MAP = 20  # instructions; narrow 16-bit loads need twice the steps to pay for such a map
_SIDE = 32  # of the smallest rectangle that is transposed
_EASY = 1.05  # a strain
_FEW_LINES, _FEW_TERMS = 4, 3  # that a warp may touch with each load, untransposed; with such terms, a few more
_LEAST_RUN = 8  # neighbours in the operand that make a transposition pay, and the fewest elements a thread gets in one
_LONG_SIDE = 32  # times the other side
_LOOP_TERMS = 4  # in each trip of a long sum in the plain tile, or along memory in a border
_UNEVEN_VECTORS, _UNEVEN_ELEMENTS = 6, 8  # the most terms on an axis that are worth unrolling
_PLAIN_ROWS = 16
_LONG_COPY = 8  # tiles along the fastest axis, of which the last repeats some steps
_LONG_ROW = 512  # beyond it, most tiles skip a loop over the border
_LONG_SINGLES = 96  # the same with single 16-bit loads, for each axis that has sums
_NARROW_BYTES, _SPARSE = 4, 0.6  # with stores this narrow and an operand this small, part-filled sectors weigh most
_VERY_SPARSE = 1 / 32  # then the bytes that pay for a position are only those that are stored
_PIXELS = 3.5  # in a program with such stores
_UNROLLED_LOADS = 256  # the time to compile grows faster than their number


def choose(name: str | None, job: Job) -> Tile:
    """The tile `name` of TILES, or with None the one that should be fastest."""
    if name:
        return TILES[name](job)
    axes = job.axes
    if patch := patches.pays(job):
        return patches.patch_tile(job, patch)
    if band := bands.pays(job):
        return bands.band_tile(job, band)
    if folds.pays(job):
        return folds.folded_tile(job)
    if bins.pays(job):
        return bins.bins_tile(job)
    if streams.pays(job) and not _operand_axis(axes, _SIDE):
        return streams.stream_tile(job)
    if inner := windows.over_channels(job):
        return _of_inner_windows(job, *inner)
    found = lockstep.find(job)
    if way := sliding.pays(job, bool(found)):
        return sliding.sliding_tile(job, way)
    if found:
        return lockstep.lockstep_tile(job, found)
    if (_is_long(axes) or long_sums.has_wide_runs(job)) and not _is_worth_unrolling(job):
        return long_sums.looping_tile(job)
    if _operand_axis(axes, _SIDE) and _scatters(job) and _terms(axes) * _LEAST_RUN <= _UNROLLED_LOADS:
        return _transposed_tile(job)
    return _ends_tile(job) if ends.pays(job) else _walking_tile(job)


def _ends_tile(job: Job) -> Tile:
    return ends.with_a_second_tile(_walking_tile(ends.between(job), aligning=True), job)


def _of_inner_windows(job: Job, axis: Axis, shape: Windows) -> Tile:
    """The first that is forecast to be well within the limits, or else the best."""
    if _transposes_vectors(job):
        return _transposed_tile(job)
    stream = windows.find(job, axis)
    streamed = windows.streamed_strain(job, stream, shape) if stream else math.inf
    if streamed <= _EASY:
        return windows.windows_tile(job, stream)
    unfit = _is_long(job.axes) or (stream and job.axes[0].length >= _SIDE)
    direct = math.inf if unfit else windows.direct_strain(job, axis, shape)
    if direct > _EASY and (way := channels.find(job, axis, shape)).strain < min(streamed, direct):
        return channels.channels_tile(job, way)
    return windows.windows_tile(job, stream) if streamed <= direct else _walking_tile(job)


def _plain_tile(job: Job) -> Tile:
    """One element for each thread, and sums as loops: a few compiles serve every shape."""
    looped, threads = [axis for axis in job.summed if axis.map.loops], job.threads
    innermost = looped[-1] if looped and _is_long(job.axes) else None
    shares = [Share(axis, trip=_LOOP_TERMS if axis is innermost else int(axis.map.loops)) for axis in job.axes]
    rows = max((s for s in shares if s.trip == 1), key=lambda share: share.axis.logical, default=None)
    if rows and rows.map.weighted and rows.map.terms >= _PLAIN_ROWS:  # or the interpreter would find each weight anew
        shares[shares.index(rows)] = replace(rows, trip=_PLAIN_ROWS, side_by_side=True)
        threads //= _PLAIN_ROWS
    return Tile("plain", shares, shares[0], threads)


def _short(share: Share, long_row: int = _LONG_ROW) -> Share:
    """In a tile for short sums, only a border may have a long one."""
    axis, map = share.axis, share.map
    rows = axis.operand_stride > WARP and axis.length > 2  # few tiles add those; unrolled, they cost all registers
    most = 2 if map.loops and (rows or axis.length > long_row) else map.most_unrolled
    if not map.border or map.terms <= most:
        return share
    if rows and map.terms <= map.most_unrolled:
        return replace(share, trip=1)
    if map.terms == 3 or share.width == 1:  # a pad of 2 is then one trip
        return replace(share, trip=2)
    return replace(share, trip=_LOOP_TERMS if axis.operand_stride == 1 else 1)


def _terms(axes: list[Axis]) -> int:
    return math.prod(_short(Share(axis)).unrolled for axis in axes)


def _is_long(axes: list[Axis]) -> bool:
    maps = [axis.map for axis in axes if not axis.map.border]
    return math.prod(map.terms for map in maps) > Map.most_unrolled or any(m.terms > m.most_unrolled for m in maps)


def _is_worth_unrolling(job: Job) -> bool:
    """An uneven factor a little above 4, in a large problem. Most of a loop's last trip would be absent terms."""
    maps = [axis.map for axis in job.summed]
    uneven = len(maps) == 2 and all(map.consecutive and not map.spacing for map in maps)
    if not job.large or not uneven or long_sums.has_wide_runs(job):
        return False
    most = _UNEVEN_VECTORS if job.fast.vectors else _UNEVEN_ELEMENTS
    return maps[0].terms == maps[1].terms <= most  # or each pair would be a compile


def _operand_axis(axes: list[Axis], least_length: int) -> Axis | None:
    """The slow axis of the result along which the operand is dense, if it is not dense along the fast one."""
    dense = (axis for axis in axes[1:] if axis.operand_stride == 1 < axes[0].operand_stride and not axis.flattened)
    return next((a for a in dense if a.length >= least_length and a.map.unbroken(a.length) >= _LEAST_RUN), None)


def _loads_few_lines(job: Job) -> bool:
    """With a few channels that lie apart in the operand, and few terms. To transpose those would cost more."""
    fast, terms = job.axes[0], _terms(job.axes)
    most = _FEW_TERMS * (2 if fast.length <= _FEW_LINES and job.size == 2 else 1)
    return fast.map is COPY and fast.operand_stride > 1 and fast.length < borders.FEW_CHANNELS and terms <= most


def _scatters(job: Job) -> bool:
    """Whether a warp's loads would touch many cache lines, with its lanes along the fastest axis."""
    fast = job.axes[0]
    span = fast.length * fast.operand_stride * job.size
    many = fast.length > _FEW_LINES and span > _FEW_LINES * LINE_BYTES and not _loads_few_lines(job)
    return fast.length >= _SIDE or many


def _transposes_vectors(job: Job) -> bool:
    short = _operand_axis(job.axes, _SIDE) is not None and _terms(job.axes) <= _LOOP_TERMS
    return short and all(share.width > 1 for share in _transposed_tile(job).shares[:2])


def _walking_tile(job: Job, aligning: bool = False) -> Tile:
    """With `aligning`, narrow stores start on sectors if they can, even where they are not most of the traffic."""
    others, size, threads = job.axes[1:], job.size, job.threads
    singles = job.large and job.fast.width * size == 2
    fast = _short(job.fast, _LONG_SINGLES * len(job.summed) if singles else _LONG_ROW)
    if fast.width > 2 and not fast.vectors and borders.crowds_the_cache(fast, others, size):
        fast = replace(fast, width=2)
    most, registers = _most_steps(job, fast)

    # In a slab, so many groups of threads lie beside each other, and share out the steps.
    beside = threads // borders.slab_positions(fast, others, size, threads)
    narrow = bool(others) and fast.width * size <= _NARROW_BYTES
    mostly_stores = narrow and _mostly_stores(job)
    walk = _walk_for_stores(job, fast, most) if mostly_stores else None
    walk = walk or (fitted_aligning_walk(others, most) if narrow and aligning else None)
    walk = walk or (padded_walk(others, job.boxes, most) if job.large else None)
    if not walk:
        walk = cheapest_walk(others, job.boxes, most * beside, fast.width, fast.axis.length * size)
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
    shares = [fast, *(_short(replace(share, fitted=True) if fitted and share.steps > 1 else share) for share in walk)]
    cube = fitted and len(job.summed) > 2
    may_spill = registers * steps <= _LOAD_REGISTERS and not (narrow_borders or slab or cube)
    scale = _pixels_scale(job, fast) if mostly_stores else 1
    guarded = size == 2 and fast.load_width <= 1 and _has_many_absent_terms(job, shares)
    return Tile(variant, shares, fast, positions * scale, may_spill=may_spill, scale=scale, guarded=guarded)


def _walk_for_stores(job: Job, fast: Share, most: int) -> list[Share] | None:
    walk = aligning_walk(job.axes[1:], most, job.size)
    halves = not walk and most * fast.width * job.size > _THREAD_BYTES
    return aligning_walk(job.axes[1:], most // 2, job.size) if halves else walk


def _is_long_copy(job: Job, most_steps: int) -> bool:
    """Along the fastest axis, as when only the frames of a clip are padded. Steps along it cost no addresses."""
    axis, least = job.axes[0], _LONG_COPY * most_steps * job.threads * job.fast.width
    return job.large and axis.map is COPY and axis.cut is None and axis.length >= least


def _is_padded(share: Share) -> bool:
    return bool(share.map.border or share.map.padding)


def _has_many_absent_terms(job: Job, shares: list[Share]) -> bool:
    """In odd volumes; and in a large problem by an uneven factor, or where both slots of a pair have border terms."""
    fast, bordered = shares[0], sum(bool(share.map.border) and not share.trip for share in shares)
    if fast.width > 1:
        both = fast.width == len(borders.slots(fast)) == 2 and not borders.one_load_serves(fast)
        return job.large and both and bordered == len(job.summed) == 2
    return bordered == 3 or (job.large and any(share.map.consecutive and not share.map.spacing for share in shares))


def _density(job: Job) -> float:
    return math.prod(axis.map.density for axis in job.summed)


def _mostly_stores(job: Job) -> bool:
    return _density(job) < _SPARSE and not any(axis.map.loops for axis in job.summed)


def _pixels_scale(job: Job, fast: Share) -> int:
    """More threads for many channels, so that a program has several pixels that copy the same one."""
    repeated = fast.map is COPY and job.axes[1].map.density < 1
    wanted = math.ceil(_PIXELS * fast.axis.length / (fast.width * job.threads))
    return min(next_power_of_2(wanted), long_sums.MOST_SCALE) if repeated else 1


def _most_steps(job: Job, fast: Share) -> tuple[int, int]:
    """That a thread has room for, and the registers that the loads of each one take."""
    size, others, single = job.size, job.axes[1:], job.large and fast.width * job.size == 2
    elements, maps = _THREAD_BYTES // max(size, 2), [axis.map for axis in others]
    elements *= 2 if single and _density(job) < _VERY_SPARSE else 1
    in_one_slot = fast.map.border and fast.map.loops and fast.width > 1  # of a vector, as a border's later terms are
    unrolled = 2 if in_one_slot else 4 if fast.trip else fast.unrolled
    interior_terms = unrolled * math.prod(map.terms for map in maps if not map.border)
    registers = interior_terms * (fast.load_width * min(size, 4) // 2 or fast.width)
    dear = size <= 2 and fast.load_width < 8 and any(map.cost >= _DEAR_MAP for map in (fast.map, *maps))
    words = ceil_div(fast.load_width * min(size, 4), 4) or fast.width
    loads = (words + fast.unrolled - 1 if in_one_slot else words * fast.unrolled) * _terms(others)
    room = _LOAD_REGISTERS if not dear else _SINGLE_REGISTERS if single else 2 * _LOAD_REGISTERS
    limits = elements // fast.width, room // registers, _UNROLLED_LOADS // loads
    return 1 << (max(min(limits), 1).bit_length() - 1), registers


def _transposed_tile(job: Job) -> Tile:
    """A rectangle, loaded along the operand's dense axis and stored along the result's.

    The choices for its two sides multiply into compiles, so each side has few: long with wide accesses, or not.
    """
    if not (dense := _operand_axis(job.axes, 1)):
        raise DoesNotFit("both tensors are dense along one axis")
    (fast, *others), widest, terms = job.others(dense), job.vector_elements, _terms(job.axes)
    each = max(_THREAD_BYTES // max(job.size, 2) // next_power_of_2(ceil_div(terms, 4)), _LEAST_RUN)
    across = 2 * _SIDE if fast.length >= 2 * _SIDE else min(next_power_of_2(fast.length), _SIDE)
    along = min(2 * _SIDE if dense.length >= 2 * _SIDE else _SIDE, job.threads * each // across)

    width = job.store_width if 2 * job.store_width >= widest and across > _SIDE else 1
    stored, loaded = Share(fast, across // width, width), Share(dense, along)
    vectors = job.vector_loads(dense, widest)
    if vectors and vectors.load_width == job.widest(dense, widest) == widest and dense.length >= 2 * _SIDE:
        loaded = Share(dense, along // widest, widest, vectors)

    stored, loaded, rest = _short(stored), _short(loaded), [_short(Share(axis)) for axis in others]
    # Programs that run at the same time should be neighbours on both sides, so a very long side goes second.
    pair = [stored, loaded] if dense.length > _LONG_SIDE * fast.length else [loaded, stored]
    positions, may_spill = job.threads * each // (across * along), each * terms // loaded.width <= _LOAD_REGISTERS
    return Tile("transposed", [*pair, *rest], stored, positions, may_spill=may_spill)


TILES: dict[str, Callable[[Job], Tile]] = {
    "plain": _plain_tile,
    "long sums": long_sums.looping_tile,
    "lockstep": lockstep.lockstep_tile,
    "patches": patches.patch_tile,
    "bands": bands.band_tile,
    "sliding": sliding.sliding_tile,
    "stream": streams.stream_tile,
    "stepping stream": streams.stepping_tile,
    "bins": bins.bins_tile,
    "transposed channels": channels.channels_tile,
    "windows": windows.windows_tile,
    "walking": _walking_tile,
    "ends": _ends_tile,
    "transposed": _transposed_tile,
    "transposed fold": folds.folded_tile,
}
