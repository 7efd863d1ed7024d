"""What a launch hands to the kernel. The kernel reads these tuples by field name."""

from dataclasses import dataclass
from typing import Any, NamedTuple

# The five dimensions of a tile, most of them of size 1. SLOW_VECTOR also serves for steps along a second slow axis.
FAST_STEPS, POSITIONS, SLOW_STEPS, SLOW_VECTOR, FAST_VECTOR = range(5)


@dataclass(slots=True)
class Constant:
    """A value that is compiled into the kernel. Every other value may change without a new compile."""

    value: Any


@dataclass(frozen=True)
class Functions:
    """Stands for a map's device functions, which the launcher puts in its place."""

    name: str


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
    UNIT: Constant

    @classmethod
    def of(cls, elements: int, unit: int) -> "Stride":
        assert elements % unit == 0, f"a stride of {elements} is no multiple of {unit}"
        return cls(elements // unit, Constant(unit))


class AxisParameters(NamedTuple):
    """One axis of the result."""

    FUNCTIONS: Functions
    map: Any  # its own parameters
    stop: int  # the axis's length in vectors,
    shares: Divisor  # and in shares
    operand_stride: Stride
    result_stride: Stride
    border: tuple[int, ...]  # the starts and stops of the map's border, with a BORDER_BIT
    STEPS: Constant  # consecutive vectors in one share
    STEP_SLOTS: Constant  # the power of two that holds them, as a tile must,
    STEP_BITS: Constant  # and its logarithm
    STEP_DIM: Constant  # the tile's dimension for the steps
    OVERLAPS: Constant  # whether the last share starts early to take all its steps, rather than stopping short
    MOST_EARLY: Constant  # a bound on how early that is
    SPACING: Constant  # the map's, if loads go from step to step by it; else 0
    WIDTH: Constant  # result elements in one vector
    LOAD_WIDTH: Constant  # operand elements that one access loads for a vector; 0 if each element finds its own
    FAST: Constant  # whether neighbours on this axis are nearest in the result's memory
    TERMS: Constant  # that are unrolled: all of them, or with LOOP those of each trip
    LOOP: Constant
    WEIGHTED: Constant
    ADDS_ITSELF: Constant
    SIDE_BY_SIDE: Constant  # whether the terms of a trip lie along a dimension of the tile,
    TERM_DIM: Constant  # and which
    HAS_BORDER: Constant
    BORDER_BIT: Constant  # if not 0, a tile that does not touch the border skips the later terms
    BORDER_SLOTS: Constant  # if not 0, a bit for each place in a vector that can lie in the border
    SHARED_SLOTS: tuple[Constant, ...]  # two of those that one load serves, if they differ
    COLUMN: Constant  # where the table holds this axis's range; 0 if every box covers the whole axis


class RunParameters(NamedTuple):
    """See `runs.Run`."""

    slots: int
    end: int
    reach: int  # from an element's first term to just past its last
    PIECES: tuple[Constant, ...]
    TERMS: Constant
    WIDTH: Constant
    SKEW: Constant
    SURE: Constant
    LOOP: Constant
    RAGGED: Constant
    PAIRS: Constant


class StreamParameters(NamedTuple):
    """See `shares.Stream`."""

    FUNCTIONS: Functions
    map: Any
    operand_stride: Stride
    result_stride: Stride
    inputs: int
    outputs: int
    length: int
    AXIS: Constant  # that numbers the parts
    ROWS: Constant
    TAPS: Constant
    GRADIENT: Constant
    UNEVEN: Constant  # whether some segments need fewer trips of ROWS than `outputs` would


class TileParameters(NamedTuple):
    total: int  # of positions, without a table
    origin: Stride  # the operand offset that the index maps count from
    AXES: Constant  # how many there are
    POSITIONS: Constant
    SUM_ORDER: tuple[Constant, ...]  # the axes that have sums, the outermost first, and then -1
    SUMS: Constant  # if not, bits are copied
    TRANSPOSED: Constant
    REPEAT: Constant  # in registers, each loaded element is repeated this often,
    GROUP: Constant  # or each group of this many neighbours is added
    run: Any  # with RUNS, the RunParameters of the innermost sum
    RUNS: Constant
    stream: Any  # with STREAMS, its StreamParameters
    STREAMS: Constant
    BORDERS: Constant  # how many axes have a border bit
    INDEX_BITS: Constant
    ROW: Constant  # entries for each box in the table; 0 without one
    BOXES: Constant  # for each block
