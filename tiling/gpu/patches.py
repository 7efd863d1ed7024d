"""The tile for a *patch*: a short stretch of the operand that holds all the terms of some neighbouring results.

It may be a few tiny planes, or a row of some pixels. Single loads from it would scatter or be mostly masked, so a
thread loads it whole, as a run. Which slots it adds is compiled in.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from tiling.arithmetic import next_power_of_2
from tiling.gpu import bands, long_sums, runs
from tiling.gpu.axes import Axis, merged
from tiling.gpu.jobs import Job
from tiling.gpu.long_sums import ENOUGH_THREADS, IDLE_THREADS
from tiling.gpu.maps import COPY, Listing, Map, Usage, Vectors
from tiling.gpu.parameters import Run, Stride
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import LINE_BYTES, SECTOR_BYTES

# The most slots and bytes. An outer sum repeats the code that adds a row, and a run of pixels has few results.
_OF_PLANES, _OF_ROWS, _OF_PIXELS = (256, 640), (144, 512), (192, 768)
_MOST_RESULTS = 64
_JOINED_BYTES, _PAIRED_BYTES = 160, 200  # patches are joined up to this; the latter if results fill no words
_TRIP_BYTES = 256
_FEW_COPIES = 8  # of a listing, that are taken into one patch
_LEAST_TERMS = 5  # single loads of fewer waste little
_BANDED_TERMS = 8  # up to so many, a 16-bit band is shifted into place for less
_CROWDED_ROW = 12  # results; single 16-bit loads of such rows touch too many cache lines
_EXCHANGED_TERMS = 26  # such runs pass through shared memory row by row, each after a round trip of its own
_LEAST_ROW = 56  # bytes, where a loop takes the rows of a plane: shorter ones of a warp lie in too many cache lines
_REGISTER_BYTES = 976  # that a thread has for slots and sums


class Sums(NamedTuple):
    """Along one axis of a patch."""

    INPUTS: int
    STRIDE: int  # in slots, after the sums along the axes inside it
    TERMS: Listing


class PatchParameters(NamedTuple):
    run: Run
    rows: int  # whole patches whose sums are added in a loop
    row_stride: Stride
    TRIP: int  # rows in each; 0 if there is only one
    REST: int  # rows after the loop
    SUMS: tuple[Sums, ...]  # the innermost first
    RESULTS: int
    WIDTH: int


@dataclass(frozen=True)
class PatchMap(Map):
    """Stands for all the axes of a patch. Its results are one vector."""

    functions = "patches.PATCH"
    adds_itself = in_pieces = True
    whole: PatchParameters

    @property
    def terms(self) -> int:
        return self.whole.run.TERMS

    def parameters(self, usage: Usage) -> PatchParameters:
        return self.whole


class Patch(NamedTuple):
    sums: tuple[Sums, ...]
    slots: int
    results: int
    others: list[Axis]  # the last that the patch has a part of, as a plain axis of patches, and all the rest


def find(job: Job) -> Patch | None:
    """The largest patch, of axes along which both tensors are dense."""
    fast = job.axes[0]
    channels = fast.map is COPY and fast.operand_stride == fast.result_stride == 1 and fast.cut is None
    results = slots = fast.length if channels else 1
    sums: list[Sums] = []
    others = job.axes[channels:]
    for axis in reversed(job.summed):
        dense = axis.operand_stride == slots and (axis.result_stride == results or axis.length == 1)
        limits = _OF_PIXELS if channels and not sums else _OF_PLANES if axis is job.summed[0] else _OF_ROWS
        most = min(limits[0], limits[1] // job.size)
        listing = axis.map.listed(most // slots) if dense and axis.cut is None else None
        if not listing or results * len(listing) > _MOST_RESULTS:
            break
        inputs, copies = sum(map(len, listing)), axis.length // len(listing)
        if copies <= _FEW_COPIES and slots * inputs * copies <= most and results * axis.length <= _MOST_RESULTS:
            listing = tuple(tuple(copy * inputs + at for at in terms) for copy in range(copies) for terms in listing)
            inputs, copies = inputs * copies, 1
        sums.append(Sums(inputs, results, listing))
        slots, results = slots * inputs, results * len(listing)
        plain = Axis(COPY, copies, slots, results, axis.logical)
        others = [plain if other is axis else other for other in others if other is not axis or copies > 1]
        if copies > 1:
            break
    return Patch(tuple(sums), slots, results, others) if sums and others and _stores_align(results, others) else None


def _stores_align(results: int, others: list[Axis]) -> bool:
    return all(other.result_stride % (results & -results) == 0 for other in others)


def pays(job: Job) -> Patch | None:
    """Where the other tiles would touch too many cache lines, or spend too many instructions on a term."""
    if not job.large or not (patch := find(job)) or job.elements * _apart(job, patch) < IDLE_THREADS * patch.results:
        return None
    inner, outer = job.summed[-1], job.summed[: -len(patch.sums)]
    sums_bytes = (1 + len(outer)) * next_power_of_2(patch.results) * max(job.size, 4)
    unrolled = math.prod(axis.map.terms for axis in outer if not axis.map.loops)
    if sums_bytes + unrolled * patch.slots * job.size > _REGISTER_BYTES:
        return None
    if _has_whole_planes(job, patch) and len(patch.sums) > 1:
        in_vectors = inner is job.axes[0] and job.fast.vectors and not inner.map.border
        return None if in_vectors else patch
    return patch if (_pays_at_a_border if inner.map.border else _pays_for_runs)(job, patch) else None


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
        _, slots, results, others = _joined(patch, job.size)
        shifted = slots * job.size < LINE_BYTES and runs.whole(job, slots, results, others).SKEW
        long = channels * job.size < SECTOR_BYTES and terms >= _LEAST_TERMS + (not narrow)
        return long and not (narrow and shifted and terms <= _BANDED_TERMS and bands.pays(job))
    if inner.length <= 2:  # the rows of a small plane
        row_bytes = terms * inner.length * job.size
        return narrow and row_bytes >= _LEAST_ROW and (row_bytes % SECTOR_BYTES == 0 or _apart(job, patch) == 1)
    shifted, exchanged = terms % 2 == 1, terms >= _EXCHANGED_TERMS  # as runs, each row would be
    return narrow and len(job.summed) > 1 and terms > _LEAST_TERMS and (shifted or exchanged)


def patch_tile(job: Job, patch: Patch | None = None) -> Tile:
    if not (patch := patch or find(job)):
        raise DoesNotFit("its terms lie in no patch")
    axis, apart = _whole_rows(job, patch), _apart(job, patch)
    scarce = job.large and axis and apart == 1 and job.elements < 2 * ENOUGH_THREADS * patch.results
    sums, slots, results, others = patch if scarce else _joined(patch, job.size)
    run, width = runs.whole(job, slots, results, others), next_power_of_2(results)
    rows, stride, trip = 1, 0, 0
    if axis and apart == 1:
        rows, stride = axis.map.terms, axis.operand_stride
        trip = long_sums.trip_of(rows, max(_TRIP_BYTES // (slots * job.size), 1), exact=True) or rows
        whole_rows = axis._replace(map=COPY, operand_stride=rows * stride)
        others = merged([whole_rows if other is axis else other for other in others])

    rest = rows % (trip or 1)
    map = PatchMap(PatchParameters(run, rows - rest, Stride.of(stride, 1), trip, rest, sums, results, width))
    whole = Axis(map, width, 1, 1, job.summed[-1].logical)
    fast = Share(whole, width=width, vectors=Vectors(map, 1), stored=results % width, fitted=True)
    shares = [Share(axis, trip=int(axis.map.loops), fitted=axis.has_strides(slots, results)) for axis in others]
    if apart > 1:
        shares = [replace(s, trip=apart, side_by_side=True) if s.axis is axis else s for s in shares]
        return Tile("patches", [fast, *shares], fast, job.threads // apart, may_spill=False)
    planes = next((share for share in shares if share.axis.is_planes and share.axis.cut is None), None)
    if planes and planes.axis.length >= job.threads and any(share.trip and share.map.border for share in shares):
        # A tile has the same row of many planes, so that all its threads add a border or none does.
        shares[shares.index(planes)] = replace(planes, steps=job.threads)
        return Tile("patches", [fast, *shares], fast, 1, may_spill=False)
    return Tile("patches", [fast, *shares], fast, job.threads, may_spill=False)


def _whole_rows(job: Job, patch: Patch) -> Axis | None:
    """The sum just outside the patch, if every result has the same number of neighbouring rows."""
    outer = job.summed[: -len(patch.sums)]
    return outer[-1] if outer and outer[-1].map.consecutive and outer[-1].map.spacing else None


def _apart(job: Job, patch: Patch) -> int:
    rows, threads = _whole_rows(job, patch), job.elements // patch.results
    return long_sums.sharing_rows(rows.map.terms, threads, patch.slots * job.size) if rows else 1


def _joined(patch: Patch, size: int) -> Patch:
    """With its neighbours, which share the cost of a position and are better aligned."""
    sums, slots, results, (*others,) = patch
    while others and (axis := others[0]).map is COPY and axis.cut is None and axis.length % 2 == 0:
        most = _PAIRED_BYTES if results * size % 4 else _JOINED_BYTES
        room = 2 * slots * size <= most and 2 * results <= _MOST_RESULTS
        if not (room and axis.has_strides(slots, results) and _stores_align(2 * results, others[1:])):
            break
        slots, results = 2 * slots, 2 * results
        others[0] = axis._replace(length=axis.length // 2, operand_stride=slots, result_stride=results)
    return Patch(sums, slots, results, others)
