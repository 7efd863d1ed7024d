"""What a launch hands to the kernel. The kernel reads these tuples by field name.

The upper-case fields at the end of a tuple are compiled in. Every other number may change without a new compile.
"""

import functools
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

# The five dimensions of a tile, most of them of size 1. SLOW_VECTOR also serves for steps along a second slow axis.
FAST_STEPS, POSITIONS, SLOW_STEPS, SLOW_VECTOR, FAST_VECTOR = range(5)
RELAY = 32  # neighbouring positions that may hand sums on; the first few repeat the last of the relay before


@dataclass(slots=True)
class Constant:
    """Compiles in the value of a lower-case field."""

    value: Any


@dataclass(slots=True)
class Functions:
    """Stands for a map's device functions, which the launcher puts in its place."""

    name: str


@functools.cache
def compiled_from(kind: type) -> int:
    """The first field that is compiled in, of this kind of tuple. In a plain tuple, none is."""
    fields = getattr(kind, "_fields", None)
    return max((at + 1 for at, name in enumerate(fields) if name.islower()), default=0) if fields else sys.maxsize


class Divisor(NamedTuple):
    """`n // value` is `(high half of n * magic + n) >> shift` for every non-negative `n`."""

    value: int
    magic: int
    shift: int

    @classmethod
    def of(cls, value: int, bits: int) -> "Divisor":
        shift = (value - 1).bit_length()
        magic = ((2**shift - value) << bits) // value + 1
        return cls(value, magic - (magic >> (bits - 1) << bits), shift)  # as a signed number with the same bits


class Stride(NamedTuple):
    """`units * UNIT` elements. Multiplying in the kernel proves the alignment that a wide access needs."""

    units: int | Constant
    UNIT: int

    @classmethod
    def of(cls, elements: int, unit: int) -> "Stride":
        assert elements % unit == 0, f"a stride of {elements} is no multiple of {unit}"
        return cls(elements // unit, unit)


class AxisParameters(NamedTuple):
    """One axis of the result."""

    FUNCTIONS: Functions
    map: Any  # its own parameters
    stop: int  # the axis's length in vectors,
    shares: Divisor | tuple[Constant, ...]  # and in shares
    operand_stride: Stride
    result_stride: Stride
    border: tuple[int, ...]  # the starts and stops of the map's border, with a BORDER_BIT
    apart_bits: int | Constant  # the logarithm of `Share.apart`; if not 0, it has OVERLAPS and no border
    unfolded: int | Constant  # with COLUMNS, the length of the whole axis
    COLUMNS: int  # if not 0, it counts the rows of a folded axis, and the axis of this number counts the columns
    STEPS: int  # vectors in one share
    STEP_SLOTS: int  # the power of two that holds them, as a tile must,
    STEP_BITS: int  # and its logarithm
    STEP_DIM: int  # the tile's dimension for the steps
    OVERLAPS: bool  # whether the last share starts early to take all its steps, rather than stopping short
    MOST_EARLY: int  # a bound on how early that is
    STAGGERED: bool  # whether, instead, each of the last few shares starts one step before the end of its neighbour
    SPACING: int  # the map's, if loads go from step to step by it; else 0
    WIDTH: int  # result elements in one vector
    STORED: int  # how many of those are stored; 0 for all. If it is more, they are stored in pieces of WIDTH
    LOAD_WIDTH: int  # operand elements that one access loads for a vector; 0 if each element finds its own
    FAST: bool  # whether neighbours on this axis are nearest in the result's memory
    TERMS: int  # that are unrolled: all of them, or with LOOP those of each trip
    LOOP: bool
    WEIGHTED: bool
    ADDS_ITSELF: bool
    RELAYS: int  # how many positions on a sum is handed in all. So many begin each row and relay, and own nothing
    SHARES_TERMS: bool
    SIDE_BY_SIDE: bool  # whether the terms of a trip lie along a dimension of the tile,
    TERM_DIM: int  # and which
    HAS_BORDER: bool
    BORDER_BIT: int  # if not 0, a tile that does not touch the border skips the later terms; without one, the last
    BORDER_SLOTS: int  # if not 0, a bit for each slot that can lie in the border; on a slow axis, for each step
    SHARED_SLOTS: tuple[int, ...]  # two of those that one load serves, if they differ
    LEAVES_ENDS: bool  # whether its first and last vector are left to the tile of `Ends`
    ONLY_ENDS: bool  # whether those two are its only shares
    COLUMN: int  # where the table holds this axis's range; 0 if every box covers the whole axis


class Run(NamedTuple):
    """How an element's terms are loaded, along an axis on which they are neighbours in memory. See `runs.py`."""

    slots: int  # with LOOP, those that it covers
    end: int  # with RAGGED, the operand's elements; for `add_run`, only those in whole vectors
    reach: int  # from an element's first term to just past its last
    PIECES: tuple[int, ...]  # slots in each load
    TERMS: int  # that are added, besides the skew; in a loop, the slots of a trip
    WIDTH: int  # of a vector
    SKEW: int  # the most slots before a run's first term
    SURE: int  # a slot from SKEW up to this one holds a term, or was loaded as zero
    LOOP: bool  # whether the pieces are one trip of a loop
    RAGGED: bool  # whether a part of a vector is left over at the operand's end
    PAIRS: bool  # whether its 16-bit slots are shifted and masked in pairs
    EARLY: int = 0  # if not 0, so many pieces of a patch are handed to their threads before the rest are loaded


class Words(NamedTuple):
    """How a thread loads its own stretch of slots as aligned vectors. See `words.py`."""

    end: int  # with RAGGED, the operand's elements
    SLOTS: int
    LOAD_WIDTH: int
    RAGGED: bool  # whether its last elements fill no whole vector
    SKEW: int  # the most slots by which the stretch starts later than a vector
    PAIRS: bool  # whether its 16-bit slots are shifted and masked in pairs
    APART: int = 1  # elements from slot to slot, if they are loaded singly

    @classmethod
    def of(cls, end: int, slots: int, width: int, skew: int, pairs: bool) -> "Words":
        return cls(end, slots, width, skew > 0 and end % width > 0, skew, pairs)


class StreamParameters(NamedTuple):
    """See `shares.Stream`."""

    FUNCTIONS: Functions
    map: Any
    operand_stride: Stride
    result_stride: Stride
    inputs: int
    outputs: int
    length: int
    AXIS: int  # that numbers the parts, unless they take turns
    ROWS: int
    TAPS: int
    UNEVEN: bool  # whether some segments need fewer trips of ROWS than `outputs` would
    SIDE_BY_SIDE: bool  # whether those rows lie along a dimension of the tile
    LONE_ROW: bool  # whether a segment that has one row left takes it alone, and not in a trip of ROWS
    TOGETHER: int  # see `Stream.together`
    REGULAR: bool  # whether its factor is whole; that is then `outputs`
    JOINS_WALK: bool  # whether a row's offset is added to those of its planes, which are not compiled in
    CROWDED: bool  # see `Stream.crowded`


class Turns(NamedTuple):
    """All parts take one stretch of positions, before any takes the next. See `turns.py`."""

    programs: Divisor  # for one stretch, of all parts
    stretch: int  # the last may be shorter


class Columns(NamedTuple):
    """Positions run through all the rows of one column before the next. See `columns.py`."""

    volume: Divisor  # positions of all the columns,
    column: Divisor  # of one,
    width: Divisor  # and of one of its rows
    last_width: Divisor  # of what is left for the last column
    row: int  # of the volume
    last_start: int  # the position in it at which the last column begins


class Frames(NamedTuple):
    """Neighbouring programs take the same place in each frame of a clip. See `frames.py`."""

    in_a_clip: Divisor
    programs: Divisor  # of a frame
    dealt: int  # programs; the few beyond the last whole clip keep their places


class TileParameters(NamedTuple):
    total: int  # of positions, without a table
    origin: Stride  # the operand offset that the index maps count from
    run: Any  # with RUNS, the Run of the innermost sum
    stream: Any  # with STREAMS, its StreamParameters
    ends: Any  # with LEAVES_ENDS, its Ends
    columns: Any  # with IN_COLUMNS, its Columns
    turns: Any  # with IN_TURNS, its Turns
    frames: Any  # with BY_FRAMES, its Frames
    AXES: int  # how many there are
    POSITIONS: int
    ADVANCE: int  # see `Tile.advance`
    SUM_ORDER: tuple[int, ...]  # the axes that have sums, the outermost first, and then -1
    SUMS: bool  # if not, bits are copied
    GUARDED: bool  # whether an absent term is not added, which spares the instruction that would make it zero
    HELD: bool  # whether all the loads of a trip are issued before any is added; see `holding.py`
    MASKED: bool  # whether positions past the end load nothing; then the compiler knows how far apart they all lie
    TRANSPOSED: bool
    SCATTERS: bool  # see `Tile.scatters`
    REPEAT: int  # in registers, each loaded element is repeated this often,
    GROUP: int  # or each group of this many neighbours is added
    RUNS: bool
    STREAMS: bool
    LEAVES_ENDS: bool
    IN_COLUMNS: bool
    IN_TURNS: bool
    IN_PANES: bool  # whether its positions differ only along the first axis
    BY_FRAMES: bool
    RELAYS: int  # those of the fastest axis, or LEAD
    LEAD: int  # positions before the first, that only fill up its relay
    BORDERS: int  # how many axes have a border bit
    LONE_BORDER: bool  # whether a tile that touches only the first of those has code of its own, with one round trip
    INDEX_BITS: int
    ROW: int  # entries for each box in the table; 0 without one
    BOXES: int  # for each block


class Ends(NamedTuple):
    """A second tile, for the ends of rows. See `ends.py`."""

    period: Divisor  # positions of the first tile from one of these to the next
    axes: tuple[AxisParameters, ...]
    tile: TileParameters
