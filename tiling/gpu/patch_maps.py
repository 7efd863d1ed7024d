"""A patch, and the maps that load it and add its slots. `patches.py` and `stripes.py` make tiles of them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tiling.arithmetic import next_power_of_2
from tiling.gpu.axes import Axis, merged
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY, Listing, Map, SegmentRuns, Usage, Vectors
from tiling.gpu.parameters import Functions, Run, Stride
from tiling.gpu.shares import Share

_FEW_RESULTS = 8
_AT_ONCE, _PIECE = 64, 32  # results that are stored together


class Sums(NamedTuple):
    """Along one axis of a patch."""

    INPUTS: int
    STRIDE: int  # in slots, after the sums along the axes inside it
    TERMS: Listing
    WEIGHTS: tuple[tuple[float, ...], ...] = ()


class PatchParameters(NamedTuple):
    run: Run
    rows: int  # whole patches whose sums are added in a loop
    row_stride: Stride
    TRIP: int  # rows in each; 0 if there is only one
    REST: int  # rows after the loop
    SLOTS: int  # of a row
    SUMS: tuple[Sums, ...]  # the innermost first
    RESULTS: int
    WIDTH: int


class Patch(NamedTuple):
    sums: tuple[Sums, ...]
    slots: int
    results: int
    others: list[Axis]  # the last that the patch has a part of, as a plain axis of patches, and all the rest

    @property
    def width(self) -> int:
        """Of the vector of its results. Many that are complete are stored in pieces, each such a vector."""
        in_pieces = self.results > _AT_ONCE and all(axis.map is COPY for axis in self.others)
        return _PIECE if in_pieces else next_power_of_2(self.results)

    @property
    def has_many_results(self) -> bool:
        return self.results > _FEW_RESULTS

    def rows(self, job: Job) -> Axis | None:
        """The sum just outside it, if its terms are neighbouring rows."""
        outer = job.summed[: -len(self.sums)]
        return outer[-1] if outer and outer[-1].map.consecutive else None

    def dense_rows(self, job: Job) -> Axis | None:
        """That, if they lie end to end."""
        rows = self.rows(job)
        return rows if rows and rows.operand_stride == self.slots else None

    def others_without_sum(self, rows: Axis) -> list[Axis]:
        """For a map that adds the `rows` itself, of which every result has equally many."""
        plain = rows._replace(map=COPY, operand_stride=rows.map.terms * rows.operand_stride)
        return merged([plain if other is rows else other for other in self.others])

    def results_share(self, job: Job, map: Map) -> Share:
        """They are one vector. With COPY, another axis's map loads them."""
        axis = Axis(map, self.width, int(map is not COPY), 1, job.summed[-1].logical)
        stored = self.results if self.results != self.width else 0
        return Share(axis, width=self.width, vectors=Vectors(map, 1), stored=stored, fitted=True)

    def parameters(self, run: Run, rows: int, stride: int, trip: int) -> PatchParameters:
        rest = rows % (trip or 1)
        constants = trip, rest, self.slots, self.sums, self.results, self.width
        return PatchParameters(run, rows - rest, Stride.of(stride, 1), *constants)


@dataclass(frozen=True)
class PatchMap(Map):
    """Stands for all the axes of a patch. Its results are one vector."""

    functions = "patches.PATCH"
    adds_itself = in_pieces = True
    whole: PatchParameters

    @property
    def terms(self) -> int:
        return self.whole.SLOTS

    def parameters(self, usage: Usage) -> PatchParameters:
        return self.whole


class AcrossParameters(NamedTuple):
    row: Any  # with a TAIL, the parameters of the map along it
    SUMS: Sums
    TAIL: int


@dataclass(frozen=True)
class AcrossMap(Map):
    """Stands for a whole weighted axis whose terms lie side by side. Its results are a thread's steps."""

    functions = "across.ACROSS"
    weighted = shares_terms = True
    whole: Sums
    tail: int  # last rows that are not worth a trip. Each thread gathers its own results of those,
    row: Map  # by this map

    @property
    def terms(self) -> int:
        return self.whole.INPUTS

    def parameters(self, usage: Usage) -> AcrossParameters:
        row = self.row.parameters(usage._replace(loop=False)) if self.tail else ()
        return AcrossParameters(row, self.whole, self.tail)


class StripeParameters(NamedTuple):
    FUNCTIONS: Functions  # this and the next are those of the map that it stands for
    whole: Any
    last: int  # the latest row at which a stripe may start
    patch: PatchParameters


@dataclass(frozen=True)
class StripeMap(Map):
    """Stands for an uneven sum of rows, each of which is a patch."""

    functions = "patches.STRIPE"
    adds_itself = in_pieces = True
    whole: Map
    last: int
    patch: PatchParameters

    @property
    def terms(self) -> int:
        return self.patch.run.TERMS

    def parameters(self, usage: Usage) -> StripeParameters:
        return StripeParameters(Functions(self.whole.functions), self.whole.parameters(usage), self.last, self.patch)


class SegmentParameters(NamedTuple):
    whole: Any  # of the map that it stands for
    rows: SegmentRuns
    patch: PatchParameters


@dataclass(frozen=True)
class SegmentMap(Map):
    """Stands for a linear gradient across rows that are patches, and lie end to end. Its sums are relayed."""

    functions = "segments.RELAYED"
    weighted = adds_itself = in_pieces = True
    relays = 1
    whole: Map
    rows: SegmentRuns
    patch: PatchParameters

    @property
    def terms(self) -> int:
        return self.patch.run.TERMS

    def parameters(self, usage: Usage) -> SegmentParameters:
        return SegmentParameters(self.whole.parameters(usage._replace(loop=True)), self.rows, self.patch)
