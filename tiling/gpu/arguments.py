"""What a launch hands to the kernel. The kernel reads these tuples by field name."""

from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Constant:
    """A value that is compiled into the kernel. Every other value may change without a new compile."""

    value: Any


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
        return cls(elements // unit, Constant(unit))


class AxisArguments(NamedTuple):
    """One axis of the result."""

    KIND: Constant  # names the index map
    map: Any  # that map's own arguments
    stop: int  # its length in vectors,
    shares: Divisor  # and in threads' shares
    operand_stride: Stride
    result_stride: Stride
    STEPS: Constant  # consecutive vectors in one share
    STEP_SLOTS: Constant  # the power of two that holds them, as a tile must,
    STEP_BITS: Constant  # and its logarithm
    STEP_DIM: Constant  # the tile's dimension for the steps
    OVERLAPS: Constant  # whether the last share starts early to take all its steps, rather than stopping short
    MOST_EARLY: Constant  # a bound on how early that is
    LOAD_HOPS: Constant  # whether a thread's loads hop from step to step by one distance
    WIDTH: Constant  # result elements in one vector
    LOAD_WIDTH: Constant  # operand elements that one access loads for a vector; 0 if each element finds its own
    FAST: Constant  # whether neighbours on this axis are nearest in the result's memory
    TAPS: Constant  # unrolled terms of the sum along this axis; with LOOP, terms in each trip
    LOOP: Constant
    BORDER_BIT: Constant  # if not 0, a tile that touches no fold of this padded axis skips its later terms
    COLUMN: Constant  # where the box table holds this axis's range; 0 if every box covers the whole axis


class TileArguments(NamedTuple):
    total: int  # of positions, without a box table
    origin: Stride  # the operand offset that the index maps count from
    AXES: Constant  # how many there are
    POSITIONS: Constant
    SUM_ORDER: tuple[Constant, ...]  # the axes that have sums, the outermost first, and then -1
    SUMS: Constant  # False for a forward operator, which copies bits
    TRANSPOSED: Constant
    REPEAT: Constant  # in registers, each loaded element is repeated this often,
    FOLD: Constant  # or this many neighbours are added
    BORDERS: Constant  # how many axes have a border bit
    INDEX_BITS: Constant
    ROW: Constant  # entries for each box in the table; 0 without one
    BOXES: Constant  # for each block
