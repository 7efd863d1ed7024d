"""What the planner may ask of an index map: where, along one axis, an element of the result finds its terms."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from tiling.arithmetic import ceil_div
from tiling.splits import Span

Listing = tuple[tuple[int, ...], ...]  # for each of some neighbouring elements, the indices of its terms in order


class Weights(NamedTuple):
    terms: Listing
    weights: tuple[tuple[float, ...], ...]  # of each of those, exactly as the kernel would find it


class Usage(NamedTuple):
    """What a map must know of the launch to state its parameters."""

    bits: int  # of an index
    unit: int  # elements that every operand stride is a multiple of
    loop: bool  # whether its terms are added in a loop
    guarded: bool = False  # whether a term 0 that may be absent costs an instruction more
    crowded: bool = False  # see `Stream.crowded`


class Vectors(NamedTuple):
    map: "Map"  # from vectors of the result to vectors of the operand
    load_width: int  # elements in a vector of the operand


class Windows(NamedTuple):
    size: int
    step: int
    number: int
    stride: int  # in the operand, from one to the next

    def terms(self, lanes: int) -> int:
        """The most that an element has, with so many neighbours `in_groups`."""
        return min(ceil_div(self.size + lanes - 1, self.step), self.number)


class Period(NamedTuple):
    map: "Map"
    length: int
    operand_length: int


class Fold(NamedTuple):
    map: "Map"  # of the rows; see `MapFunctions.first_term`
    columns: int


class Alignment(NamedTuple):
    """The widest vectors of the operand, in elements."""

    rows: int  # that every row starts with
    blocks: int  # that leave its view only at the very end, if they are aligned
    end: int  # how many elements come before that
    reach: int  # and how many elements of a row one thread should take
    element_bytes: int
    channels: int = 1  # elements of an index, if a thread takes them all


class Band(NamedTuple):
    vectors: Vectors
    width: int  # results of a thread


class Segments(NamedTuple):
    """A weighted axis as stretches of outputs that have the same taps."""

    length: int  # that a stream must take: of the segments, or for a gradient of the results
    outputs: int  # that one usually has, or 0 if many have none,
    most_outputs: int  # and at most
    taps: int
    gradient: bool


class SegmentRuns(NamedTuple):
    """For each segment, equally many neighbouring outputs that include its own. They are found with no search."""

    slope: int  # those of segment `s` start at `(s * slope + offset) >> FRACTION_BITS`,
    offset: int
    last: int  # or at 0 or here, if that is nearer
    OUTPUTS: int
    FRACTION_BITS: int


@dataclass(frozen=True)
class Map(ABC):
    """A map must state `functions`, `terms` and `parameters`. Each other default is safe, and at worst slow."""

    functions: ClassVar[str]  # its device functions, as module and name in `triton_kernels.kernels.maps`
    cost: ClassVar[int] = 10  # rough instructions to find an element's first term
    loops: ClassVar[bool] = False  # see `MapFunctions.term`
    consecutive: ClassVar[bool] = False  # whether terms are neighbours; then `first_term` finds their count first
    weighted: ClassVar[bool] = False  # see `MapFunctions.term`
    adds_itself: ClassVar[bool] = False  # see `MapFunctions.total`
    in_pieces: ClassVar[bool] = False  # whether it loads them in wide pieces; in a loop, `terms` are one trip's
    shares_terms: ClassVar[bool] = False  # see `MapFunctions.term`; then `terms` are those of all a share's steps
    most_unrolled: ClassVar[int] = 64  # terms; more make a loop

    @property
    @abstractmethod
    def terms(self) -> int:
        """No element has more terms along this axis."""

    @abstractmethod
    def parameters(self, usage: Usage) -> Any:
        """The tuple that its device functions get."""

    @property
    def least_terms(self) -> int:
        """No element has fewer."""
        return 0

    @property
    def spacing(self) -> int | None:
        """The distance between the first terms of neighbouring elements, if it is always the same."""
        return None

    @property
    def origin(self) -> int:
        """The operand index that its device functions count from."""
        return 0

    @property
    def border(self) -> tuple[Span, Span] | None:
        """Two spans outside which no element has a second term, if there are such."""
        return None

    @property
    def last_terms(self) -> float:
        """Without a border, about what part of the elements have all `terms`. Those must be spread out evenly."""
        return 1

    @property
    def relays(self) -> int:
        """See `AxisParameters.RELAYS`. Only for a map that `adds_itself`, on the first axis with several shares."""
        return 0

    @property
    def is_cubic(self) -> bool:
        """Whether it is weighted, with four taps."""
        return False

    @property
    def is_regular(self) -> bool:
        """Whether it is weighted by a whole factor, so that the terms `for_steps` need no tests."""
        return False

    @property
    def has_a_simple_ratio(self) -> bool:
        """Whether it is weighted, and its taps repeat after so few inputs that some steps can be whole periods."""
        return False

    @property
    def loads(self) -> int:
        """For the terms of a segment if it is a map `in_windows`, or of a band."""
        return self.terms

    @property
    def products(self) -> tuple[int, int]:
        """If it is a band or `shares_terms`: how many it may add for a channel, and how many of those are tested."""
        return self.terms, 0

    @property
    def load_registers(self) -> int:
        """If it is a band that is loaded at once: those of one."""
        return 0

    @property
    def drifts(self) -> bool:
        """If it `shares_terms`: whether a share may start at any index."""
        return False

    @property
    def strides(self) -> tuple[int, ...]:
        """The operand strides that it uses besides its axis's own."""
        return ()

    @property
    def density(self) -> float:
        """About how many indices of the operand there are for each of the result."""
        return 1

    @property
    def repeats(self) -> float:
        """The part of its elements that lie in a pad, and load what their neighbour does."""
        return 0

    @property
    def stretches(self) -> bool:
        """Whether all along it, neighbouring elements often copy the same term."""
        return False

    def unbroken(self, length: int) -> int:
        """About how many of `length` neighbours have terms that are neighbours too."""
        return length

    def in_vectors(self, width: int) -> Vectors | None:
        """This map between aligned vectors of `width` results, if it keeps them whole."""
        return None

    def in_groups(self, lanes: int, fitted: bool) -> "Map":
        """An equal map with which each aligned group of so many neighbours reads neighbours for each term.

        That adds absent terms. With `fitted`, the distance from term to term is compiled in.
        """
        return self

    def with_channels(self, alignment: Alignment) -> "Map | None":
        """One map for this axis and the few channels of its pixels, which is always `in_a_band`."""
        return None

    def in_a_band(self, width: int, alignment: Alignment) -> Band | None:
        """An equal map that adds its terms itself, for up to `width` results at a time."""
        return None

    def for_steps(self, steps: int) -> "Map | None":
        """An equal map with which so many neighbouring results load each of their terms once."""
        return None

    def for_steps_of_this_length(self, steps: int) -> "Map | None":
        """The same, if it may be compiled for this one length."""
        return self.for_steps(steps)

    def for_all_steps(self, most: int) -> "Map | None":
        """The same for the whole axis, if that has at most so many terms. It is compiled for this one length."""
        return None

    def row_by_row(self) -> "Map | None":
        """An equal map that is only streamed along, by programs that each have one part."""
        return None

    def by_tables(self) -> "Map | None":
        """The same for four taps. It has `segments` of its own."""
        return None

    def by_sparse_rows(self) -> "Map | None":
        """As `row_by_row`, for a linear gradient with so few rows that one may pass a whole segment."""
        return None

    def in_a_pane(self) -> "Map | None":
        """An equal map for either side of a rectangle of results that a whole program shares."""
        return None

    def segment_runs(self) -> SegmentRuns | None:
        """If it is a linear gradient along a short axis."""
        return None

    def in_windows(self, length: int, alignment: Alignment) -> "Map | None":
        """An equal map that is only streamed along, and loads the terms of a segment as vectors."""
        return None

    def between_the_ends(self) -> "Map | None":
        """If only the first and the last element have a second term, an equal map for the others."""
        return None

    def folded(self) -> Fold | None:
        """If the results that lie a whole row apart have terms that are neighbours in memory."""
        return None

    def listed(self, most: int) -> Listing | None:
        """For all elements, or for the first few if the rest repeat them. Each of up to `most` indices is one term."""
        return None

    def weighed(self, most: int) -> Weights | None:
        """For all elements, if it is weighted and the operand has up to `most` indices."""
        return None

    def as_windows(self) -> Windows | None:
        """If it adds up windows that have elements."""
        return None

    def segments(self) -> Segments | None:
        """If a thread can stream along this axis."""
        return None

    def period(self) -> Period | None:
        """The short map of which this one is a row of copies, if there is one."""
        return None


@dataclass(frozen=True)
class CopyMap(Map):
    functions = "trivial.COPY"
    cost = 0
    terms = spacing = 1

    def parameters(self, usage: Usage) -> tuple[()]:
        return ()

    def in_vectors(self, width: int) -> Vectors:
        return Vectors(self, width)


@dataclass(frozen=True)
class EmptyMap(Map):
    """No element has a term, as when the operand is empty."""

    functions = "trivial.EMPTY"
    terms = 1

    def parameters(self, usage: Usage) -> tuple[()]:
        return ()


COPY = CopyMap()  # the only one
