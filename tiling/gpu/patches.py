"""The tile for a *patch*: a short stretch of the operand that holds all the terms of some neighbouring results.

It may be a few tiny planes, or a row of some pixels. Single loads from it would scatter or be mostly masked, so a
thread loads it whole, as a run. Which slots it adds is compiled in.
"""

import math
from dataclasses import replace

from tiling.gpu import bands, few_results, long_sums, runs, stripes
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import LEAST_VECTOR_BYTES, Job
from tiling.gpu.long_sums import ENOUGH_THREADS, IDLE_THREADS
from tiling.gpu.maps import COPY
from tiling.gpu.patch_maps import Patch, PatchMap, Sums
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import LINE_BYTES, SECTOR_BYTES

_MOST_SLOTS, _MOST_BYTES, _PIXELS_BYTES = 256, 640, 768  # the last for a run of pixels, which has few results
_MOST_RESULTS, WEIGHTED_RESULTS = 64, 24 * 24
_JOINED_BYTES, _PAIRED_BYTES = 160, 200  # patches are joined up to this; the latter if results fill no words
_JOINED_RESULTS = 256  # with weights
_TRIP_BYTES = 256
_FEW_COPIES = 8  # of a listing, that are taken into one patch
_LEAST_TERMS, _PIXEL_TERMS = 5, 3  # single loads of fewer waste little; the latter in a narrow plane of a few channels
_BANDED_TERMS = 8  # up to so many, a 16-bit band is shifted into place for less
_CROWDED_ROW = 12  # results; single 16-bit loads of such rows touch too many cache lines
_EXCHANGED_TERMS = 26  # such runs pass through shared memory row by row, each after a round trip of its own
_LEAST_ROW = 56  # bytes, where a loop takes the rows of a plane: shorter ones of a warp lie in too many cache lines
_LEAST_STRIPE = 64  # bytes that pay for finding a position
_FEWEST_PLANES, _BORDER_ROWS = 4, 6  # side by side in a tile. With so few as the latter, borders double its cost
_TALL = 4  # tiles of rows, most of which then touch no border
_REGISTER_BYTES = 976  # that a thread has for slots and sums


def find(job: Job, most_sums: int | None = None, most_bytes: int = 0, most_slots: int = _MOST_SLOTS) -> Patch | None:
    """The largest patch, of axes along which both tensors are dense."""
    fast = job.axes[0]
    channels = fast.map is COPY and fast.operand_stride == fast.result_stride == 1 and fast.cut is None
    results = slots = fast.length if channels else 1
    sums: list[Sums] = []
    others, most_results = job.axes[channels:], _most_results(job)
    for axis in job.summed[::-1][:most_sums]:
        dense = axis.operand_stride == slots and (axis.result_stride == results or axis.length == 1)
        most = min(most_slots, (most_bytes or (_PIXELS_BYTES if channels and not sums else _MOST_BYTES)) // job.size)
        if not dense or axis.cut is not None:
            break
        weighed = axis.map.weighed(most // slots) if results * axis.length <= most_results else None
        listing, weights = weighed or (axis.map.listed(most // slots), ())
        if not listing or results * len(listing) > most_results:
            break
        inputs, copies = axis.operand_length if weighed else sum(map(len, listing)), axis.length // len(listing)
        if copies <= _FEW_COPIES and slots * inputs * copies <= most and results * axis.length <= most_results:
            listing = tuple(tuple(copy * inputs + at for at in terms) for copy in range(copies) for terms in listing)
            inputs, copies = inputs * copies, 1
        sums.append(Sums(inputs, results, listing, weights))
        slots, results = slots * inputs, results * len(listing)
        plain = Axis(COPY, copies, slots, results, axis.logical)
        others = [plain if other is axis else other for other in others if other is not axis or copies > 1]
        if copies > 1:
            break
    return Patch(tuple(sums), slots, results, others) if sums and others and _stores_align(results, others) else None


def _most_results(job: Job) -> int:
    return WEIGHTED_RESULTS if job.weighted else _MOST_RESULTS


def _stores_align(results: int, others: list[Axis]) -> bool:
    return all(other.result_stride % (results & -results) == 0 for other in others)


def pays(job: Job) -> Patch | None:
    """Where the other tiles would touch too many cache lines, or spend too many instructions on a term."""
    if not job.large or not (patch := find(job)):
        return None
    inner, outer, rows = job.summed[-1], job.summed[: -len(patch.sums)], patch.dense_rows(job)
    apart = _apart(job, patch)
    threads, in_singles = job.elements // patch.results * apart, job.block_vector * job.size < LEAST_VECTOR_BYTES
    sums_bytes = (1 + len(outer)) * patch.width * max(job.size, 4)
    unrolled = math.prod(axis.map.terms for axis in outer if not axis.map.loops)
    if threads < (stripes.FEWEST if rows else IDLE_THREADS) or (apart > 1 and in_singles and patch.sums[0].STRIDE == 1):
        return None
    if sums_bytes + unrolled * patch.slots * job.size > _REGISTER_BYTES:
        return None
    in_vectors = inner is job.axes[0] and job.fast.vectors and not inner.map.border
    if _has_whole_planes(job, patch) and len(patch.sums) > 1:
        return None if in_vectors else patch
    if inner.map.border:
        return patch if _pays_at_a_border(job, patch) else None
    return patch if (not in_vectors and _pays_for_stripes(job, patch)) or _pays_for_runs(job, patch) else None


def _has_whole_planes(job: Job, patch: Patch) -> bool:
    return not {axis.logical for axis in job.summed} & {axis.logical for axis in patch.others}


def _pays_at_a_border(job: Job, patch: Patch) -> bool:
    """If it is much of the patch, or so long that most lanes would wait for it."""
    map, narrow = job.summed[-1].map, job.size == 2
    long = map.loops and map.terms >= _LEAST_TERMS - narrow * (len(job.summed) - 1)
    crowded = narrow and not job.fast.vectors and job.fast.width > 1 and patch.results <= _CROWDED_ROW
    much = patch.slots >= (1.5 if crowded or _has_whole_planes(job, patch) else 4) * patch.results
    return patch.sums[0].STRIDE == 1 and (long or much)


def _pays_for_runs(job: Job, patch: Patch) -> bool:
    inner, narrow, channels = job.summed[-1], job.size == 2, patch.sums[0].STRIDE
    terms = inner.map.terms if inner.map.spacing else 0
    if channels > 1:  # a warp's single loads would lie a whole run of pixels apart
        _, slots, _, others = joined = _joined(job, patch)
        shifted = slots * job.size < LINE_BYTES and runs.whole(job, slots, others, joined.has_many_results).SKEW
        long = channels * job.size < SECTOR_BYTES and terms >= _LEAST_TERMS + (not narrow)
        return long and not (narrow and shifted and terms <= _BANDED_TERMS and bands.pays(job))
    if inner.length <= 2:  # the rows of a small plane, if they are no stripe
        return narrow and terms * inner.length * job.size >= _LEAST_ROW
    shifted, exchanged = terms % 2 == 1, terms >= _EXCHANGED_TERMS  # as runs, each row would be
    return narrow and len(job.summed) > 1 and terms > _LEAST_TERMS and (shifted or exchanged)


def _pays_for_stripes(job: Job, patch: Patch) -> bool:
    """Whole rows of a narrow plane, unless a pixel's channels fill sectors on their own, or have few terms."""
    rows, channels = patch.dense_rows(job), patch.sums[0].STRIDE
    few = job.summed[-1].map.density < (_LEAST_TERMS if job.fast.width > 1 else _PIXEL_TERMS)
    stripe = patch.slots * rows.map.density if rows else patch.slots * (len(patch.sums) > 1)
    return stripe * job.size >= _LEAST_STRIPE and (channels == 1 or (channels * job.size < SECTOR_BYTES and not few))


def patch_tile(job: Job, patch: Patch | None = None) -> Tile:
    if not (patch := patch or find(job)):
        raise DoesNotFit("its terms lie in no patch")
    axis, apart = patch.rows(job), _apart(job, patch)
    if axis and apart == 1 and patch.dense_rows(job):
        return stripes.stripe_tile(job, patch, axis)
    looped = axis if axis and apart == 1 and axis.map.spacing else None  # within the patch's own map
    scarce = job.large and (looped or job.weighted) and job.elements < 2 * ENOUGH_THREADS * patch.results
    _, slots, results, others = patch = patch if scarce else _joined(job, patch)
    run = runs.whole(job, slots, others, patch.has_many_results or min(apart, job.block_vector) > 1)
    rows, stride, trip = 1, 0, 0
    if looped:
        rows, stride = looped.map.terms, looped.operand_stride
        trip = long_sums.trip_of(rows, max(_TRIP_BYTES // (slots * job.size), 1), exact=True) or rows
        others = patch.others_without_sum(looped)

    fast = patch.results_share(job, PatchMap(patch.parameters(run, rows, stride, trip)))
    shares = [Share(axis, trip=int(axis.map.loops), fitted=axis.has_strides(slots, results)) for axis in others]
    if apart > 1:
        shares = [replace(s, trip=apart, side_by_side=True) if s.axis is axis else s for s in shares]
        return Tile("patches", [fast, *shares], fast, job.threads // apart, may_spill=False)
    if planes := _planes_side_by_side(job, shares):
        shares = [planes if share.axis is planes.axis else share for share in shares]
        return Tile("patches", [fast, *shares], fast, job.threads // planes.steps, may_spill=False)
    scale = stripes.scale_for(job, job.elements // results) if job.weighted else 1
    return Tile("patches", [fast, *shares], fast, int(job.threads * scale), may_spill=False, scale=scale)


def _planes_side_by_side(job: Job, shares: list[Share]) -> Share | None:
    """A tile has the same few rows of many planes, so that most of its threads add a border or none does."""
    planes = next((share for share in shares if share.axis.is_planes and share.axis.cut is None), None)
    padded = [share.axis.length for share in shares if share.trip and share.map.border]
    if not planes or not padded or (planes.axis.length < job.threads and min(padded) > _TALL * job.threads):
        return None
    counts = (job.threads >> halvings for halvings in range(job.threads.bit_length()))
    ways = (replace(planes, steps=steps) for steps in counts if _FEWEST_PLANES <= steps <= planes.axis.length)
    return min(ways, key=lambda share: share.repeats * (1 + _BORDER_ROWS / share.steps), default=None)


def _apart(job: Job, patch: Patch) -> int:
    """How many threads share the rows of a result."""
    rows, threads = patch.rows(job), job.elements // patch.results
    enough = stripes.FEWEST * (2 if patch.slots * job.size >= LINE_BYTES else 1)
    if not rows or (patch.dense_rows(job) and (threads >= enough or not job.large)):
        return 1
    usual = long_sums.sharing_rows(rows.map.terms, threads, patch.slots * job.size)
    return few_results.more_rows(job, rows, usual, patch.slots // patch.results) if usual > 1 else 1


def _joined(job: Job, patch: Patch) -> Patch:
    """With its neighbours, which share the cost of a position and are better aligned."""
    (sums, slots, results, (*others,)), size = patch, job.size
    while others and (axis := others[0]).map is COPY and axis.cut is None and axis.length % 2 == 0:
        most = _PAIRED_BYTES if results * size % 4 else _JOINED_BYTES
        room = 2 * slots * size <= most and 2 * results <= (_JOINED_RESULTS if job.weighted else _MOST_RESULTS)
        if not (room and axis.has_strides(slots, results) and _stores_align(2 * results, others[1:])):
            break
        slots, results = 2 * slots, 2 * results
        others[0] = axis._replace(length=axis.length // 2, operand_stride=slots, result_stride=results)
    return Patch(sums, slots, results, others)
