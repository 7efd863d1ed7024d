"""What one thread, and so one program, owns.

A thread owns a *vector* of neighbours along the result's fastest axis, and *walks* some steps along one or two
others. Its index arithmetic runs once for all of them, which keeps the kernel from being bound by instructions.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tiling.arithmetic import ceil_div, round_up
from tiling.gpu.axes import Axis
from tiling.gpu.maps import Segments, Vectors
from tiling.gpu.parameters import RELAY, Run
from tiling.splits import Box


@dataclass(eq=False)
class Share:
    """What a thread owns of one axis: `steps` vectors of `width` elements."""

    axis: Axis
    steps: int = 1
    width: int = 1
    vectors: Vectors | None = None  # if whole vectors are loaded
    trip: int = 0  # if its terms are added in a loop, how many in each trip
    side_by_side: bool = False  # whether a trip's terms go to different threads
    apart: int = 1  # vectors from step to step, a power of two: so many neighbouring shares interleave
    stored: int = 0  # elements of the vector, if not all
    fitted: bool = False  # whether its strides are compiled in, so that addresses along it cost nothing
    folds: tuple[Axis, int] | None = None  # if it counts the rows of a folded axis: its columns, and its length
    leaves_ends: bool = False  # whether the first and the last vector are left to `Tile.ends`
    only_ends: bool = False

    def __post_init__(self) -> None:
        self.map, self.load_width = self.vectors or (self.axis.map, 0)

    @property
    def unrolled(self) -> int:
        """The terms along this axis that a thread has under way at once."""
        return 1 if self.side_by_side else self.trip or self.map.terms

    @property
    def always_loops(self) -> bool:
        """And not only in a border."""
        return self.trip > 0 and not self.map.border

    @property
    def repeats(self) -> float:
        """How often an average step is taken: the last share starts early."""
        return round_up(self.axis.length, self.steps) / self.axis.length

    def extent(self, box: Box) -> tuple[int, int]:
        """The box's span of this axis, in vectors."""
        start, stop = self.axis.span(box)
        return start // self.width, stop // self.width

    def count(self, box: Box) -> int:
        """How many such shares cover the box."""
        start, stop = (0, 2) if self.only_ends else self.extent(box)
        groups, rest = divmod(stop - start, self.steps * self.apart)
        return groups * self.apart + min(rest, self.apart) + self.map.relays


def staggers(length: int, steps: int) -> bool:
    """See `AxisParameters.STAGGERED`, for a map that `drifts`."""
    return -length % steps < ceil_div(length, steps)


def drifting_starts(length: int, steps: int) -> list[int]:
    """Of the shares of such a map, as the kernel finds them."""
    count, early = ceil_div(length, steps), (steps - 1) * staggers(length, steps)
    return [min(share * steps, length - steps - (count - 1 - share) * early) for share in range(count)]


class Stream(NamedTuple):
    axis: Axis
    parts: Share  # stands for it among the tile's shares, and only numbers its parts
    segments: Segments
    length: int  # segments in a part
    rows: int  # outputs of a segment that are unrolled
    side_by_side: bool = False  # whether those lie along a dimension of the tile, so that one loop sums them all
    together: int = 1  # segments of a forward whose rows are loaded in one round trip; a divisor of `length`
    regular: bool = False  # whether it is compiled for a whole factor
    crowded: bool = False  # whether it is a forward whose rows take nearly all registers, and all predicates
    in_turns: bool = False  # whether each program must have one part; see `turns.py`

    def threads(self, elements: int) -> int:
        """For a result of so many elements, if each takes one part and no steps."""
        return elements // self.axis.length * self.parts.axis.length


class Columns(NamedTuple):
    """See `columns.py`."""

    along: int  # the place in `Tile.shares` of the axis that is cut
    width: int  # its shares in a column; the last column may have fewer
    through: int  # how many of the tile's first axes a column runs through


class Frames(NamedTuple):
    """See `frames.py`. They are whole programs, and so only about as large as those of the clip."""

    in_a_clip: int
    programs: int  # of each


class Turns(NamedTuple):
    """See `turns.py`."""

    parts: int  # `Stream.parts` then numbers only one
    stretch: int  # positions


@dataclass(frozen=True)
class Tile:
    variant: str
    shares: list[Share]  # in the order in which positions run through them
    fast: Share
    positions: int
    run: Run | None = None  # if the terms of the innermost sum are loaded as vectors
    may_spill: bool = True  # registers, to fit more threads
    stream: Stream | None = None
    scale: float = 1  # times the usual threads
    guarded: bool = False  # see `TileParameters.GUARDED`: for unweighted, single 16-bit loads
    held: bool = False  # see `TileParameters.HELD`
    lead: int = 0  # the `relays`, if a row's first position needs nothing from those before it
    ends: "Tile | None" = None  # see `ends.py`
    columns: Columns | None = None
    turns: Turns | None = None
    frames: Frames | None = None

    @property
    def transposed(self) -> bool:
        return self.variant.startswith("transposed")

    @property
    def scatters(self) -> bool:
        """Whether the elements of a vector are stored to different planes."""
        return self.fast.width > 1 and self.fast.axis.is_planes and self.fast.axis.result_stride > 1

    @property
    def relays(self) -> int:
        return self.lead or self._row_relays

    @property
    def _row_relays(self) -> int:
        """Positions that begin each row, and own nothing."""
        return max(share.map.relays for share in self.shares)

    @property
    def advance(self) -> int:
        """From one program's first position to the next one's."""
        return self.positions - self.positions // RELAY * self.relays

    def programs(self, positions: int) -> int:
        parts, stretch = self.turns or (1, positions)
        whole, rest = divmod(positions, stretch)
        each, last = (max(ceil_div(count - self._row_relays, self.advance), 0) for count in (stretch, rest))
        return parts * (whole * each + last)

    @property
    def trips(self) -> int:
        """Through the loops of one sum."""
        return math.prod(ceil_div(share.map.terms, share.trip) for share in self.shares if share.trip)

    def positions_of(self, box: Box) -> tuple[int, int]:
        """The first position of a box, and how many it has."""
        counts = [share.count(box) for share in self.shares if not share.axis.flattened]
        each = math.prod(counts)
        first, last = box[0] if len(counts) < len(self.shares) else (0, 1)
        return first * each, (last - first) * each


class DoesNotFit(ValueError):
    """A tile was forced on axes that it cannot serve."""
