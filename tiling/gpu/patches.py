"""The tile for a *patch*: a short stretch of the operand that holds all the terms of some neighbouring results.

It may be a few tiny planes, or a row of some pixels. Single loads from it would scatter or be mostly masked, so a
thread loads it whole, as a run. Which slots it adds is compiled in.
"""

from dataclasses import dataclass
from typing import NamedTuple

from tiling.arithmetic import next_power_of_2
from tiling.gpu import long_sums, runs
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import VECTOR_BYTES, Job
from tiling.gpu.maps import COPY, Listing, Map, Usage, Vectors
from tiling.gpu.parameters import Run, Stride
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import LINE_BYTES, SECTOR_BYTES

_MOST_BYTES, _MOST_SLOTS, _MOST_RESULTS = 512, 256, 64
_JOINED_BYTES = 160  # smaller patches are joined up to this
_TRIP_BYTES = 256
_LEAST_TERMS = 5  # single loads of fewer waste little
_LEAST_ROW = 56  # bytes, where a loop takes the rows of a plane: shorter ones of a warp lie in too many cache lines
_FEWEST_THREADS = 2**14


class Sums(NamedTuple):
    """Along one axis of a patch."""

    INPUTS: int
    STRIDE: int  # in slots, after the sums along the axes inside it
    TERMS: Listing


class PatchParameters(NamedTuple):
    run: Run
    rows: int  # whole patches whose sums are added
    row_stride: Stride
    TRIP: int  # rows in each; 0 if there is only one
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
    fast, most = job.axes[0], min(_MOST_BYTES // job.size, _MOST_SLOTS)
    channels = fast.map is COPY and fast.operand_stride == fast.result_stride == 1 and fast.cut is None
    results = slots = fast.length if channels else 1
    sums: list[Sums] = []
    others = job.axes[channels:]
    for axis in reversed(job.summed):
        dense = axis.operand_stride == slots and (axis.result_stride == results or axis.length == 1)
        listing = axis.map.listed(most // slots) if dense and axis.cut is None else None
        if not listing or results * len(listing) > _MOST_RESULTS:
            break
        inputs, copies = sum(map(len, listing)), axis.length // len(listing)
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
    if not job.large or not (patch := find(job)) or job.elements < _FEWEST_THREADS * patch.results:
        return None
    (inner, *outer), slots, results, _ = patch
    row_bytes, narrow = slots * job.size, job.size == 2
    if job.summed[-1].map.border:  # a tiny plane that is mostly border, and that Triton moves in whole vectors
        in_vectors = results.bit_count() == 1 or row_bytes % VECTOR_BYTES == results % 4 == 0
        found = in_vectors and slots >= (2 if len(job.summed) == len(patch.sums) > 1 else 4) * results
    elif inner.STRIDE > 1:  # a few channels of each pixel
        _, slots, _, others = _joined(patch, job.size)
        shifted = slots * job.size < LINE_BYTES and runs.whole(job, slots, others).SKEW
        least = 2 * _LEAST_TERMS if shifted else _LEAST_TERMS + (not narrow)
        found = inner.STRIDE * job.size < SECTOR_BYTES and least <= inner.INPUTS
    elif job.summed[-1].length == 1:  # all of a plane
        found = bool(outer) or (narrow and row_bytes >= _LEAST_ROW)
    else:  # odd runs in several rows, each of which would be shifted into place
        found = narrow and len(job.summed) > 1 and inner.INPUTS % 2 == 1 and inner.INPUTS > _LEAST_TERMS
    return patch if found else None


def patch_tile(job: Job, patch: Patch | None = None) -> Tile:
    if not (patch := patch or find(job)):
        raise DoesNotFit("its terms lie in no patch")
    sums, slots, results, others = _joined(patch, job.size)
    run, width = runs.whole(job, slots, others), next_power_of_2(results)
    rows, stride, trip = 1, 0, 0
    outer = job.summed[: -len(sums)]
    if outer and (axis := outer[-1]).map.consecutive and axis.map.spacing:
        rows, stride = axis.map.terms, axis.operand_stride
        trip = long_sums.trip_of(rows, max(_TRIP_BYTES // (slots * job.size), 1), exact=True) or rows
        others[others.index(axis)] = axis._replace(map=COPY, operand_stride=rows * stride)

    map = PatchMap(PatchParameters(run, rows, Stride.of(stride, 1), trip, sums, results, width))
    whole = Axis(map, width, 1, 1, job.summed[-1].logical)
    fast = Share(whole, width=width, vectors=Vectors(map, 1), stored=results % width, fitted=True)
    shares = [Share(axis, trip=int(axis.map.loops), fitted=_follows(axis, slots, results)) for axis in others]
    return Tile("patches", [fast, *shares], fast, job.threads, may_spill=False)


def _follows(axis: Axis, slots: int, results: int) -> bool:
    """Whether patches lie end to end along it."""
    return (axis.operand_stride, axis.result_stride) == (slots, results)


def _joined(patch: Patch, size: int) -> Patch:
    """With its neighbours, which share the cost of a position and are better aligned."""
    sums, slots, results, (*others,) = patch
    while others and (axis := others[0]).map is COPY and axis.cut is None and axis.length % 2 == 0:
        room = 2 * slots * size <= _JOINED_BYTES and 2 * results <= _MOST_RESULTS
        if not (room and _follows(axis, slots, results) and _stores_align(2 * results, others[1:])):
            break
        slots, results = 2 * slots, 2 * results
        others[0] = axis._replace(length=axis.length // 2, operand_stride=slots, result_stride=results)
    return Patch(sums, slots, results, others)
