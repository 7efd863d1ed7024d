"""What one thread, and so one program, owns; and the widest vectors that memory allows it.

A thread owns a *vector* of neighbours along the result's fastest axis, and *walks* some steps along one or two
others. Its index arithmetic runs once for all of them, which keeps the kernel from being bound by instructions.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tiling.gpu.axes import Axis
from tiling.gpu.maps import COPY, Map, Segments, Vectors
from tiling.gpu.runs import Run
from tiling.splits import Box

_VECTOR_BYTES = 16
_LEAST_VECTOR_BYTES = 8  # narrower loads are not worth a narrower store
GATHERED_WIDTH = 4  # in a wider vector of single loads, a warp's lanes would lie too far apart
_THREAD_BYTES = 64  # of the result


@dataclass(frozen=True, eq=False)
class Share:
    """What a thread owns of one axis: `steps` vectors of `width` elements."""

    axis: Axis
    steps: int = 1
    width: int = 1
    vectors: Vectors | None = None  # if whole vectors are loaded
    trip: int = 0  # if its terms are added in a loop, how many in each trip
    side_by_side: bool = False  # whether a trip's terms go to different threads
    apart: int = 1  # vectors from step to step, a power of two: so many neighbouring shares interleave

    @property
    def map(self) -> Map:
        return self.vectors.map if self.vectors else self.axis.map

    @property
    def load_width(self) -> int:
        return self.vectors.load_width if self.vectors else 0

    @property
    def unrolled(self) -> int:
        """The terms along this axis that a thread has under way at once."""
        return 1 if self.side_by_side else self.trip or self.map.terms

    def extent(self, box: Box) -> tuple[int, int]:
        """The box's span of this axis, in vectors."""
        start, stop = self.axis.span(box)
        return start // self.width, stop // self.width

    def count(self, box: Box) -> int:
        """How many such shares cover the box."""
        start, stop = self.extent(box)
        groups, rest = divmod(stop - start, self.steps * self.apart)
        return groups * self.apart + min(rest, self.apart)


class Stream(NamedTuple):
    axis: Axis
    parts: Share  # stands for it among the tile's shares, and only numbers its parts
    segments: Segments
    length: int  # segments in a part
    rows: int  # outputs of a segment that are unrolled
    side_by_side: bool = False  # whether those lie along a dimension of the tile, so that one loop sums them all


@dataclass(frozen=True)
class Tile:
    variant: str
    shares: list[Share]  # in the order in which positions run through them
    fast: Share
    positions: int
    run: Run | None = None  # if the terms of the innermost sum are loaded as vectors
    may_spill: bool = True  # registers, to fit more threads
    stream: Stream | None = None
    scale: int = 1  # times the usual threads
    fitted: bool = False  # whether the strides of its walk are compiled in, so that their addresses cost nothing

    @property
    def transposed(self) -> bool:
        return self.variant.startswith("transposed")

    def positions_of(self, box: Box) -> tuple[int, int]:
        """The first position of a box, and how many it has."""
        counts = [share.count(box) for share in self.shares if not share.axis.flattened]
        each = math.prod(counts)
        first, last = box[0] if len(counts) < len(self.shares) else (0, 1)
        return first * each, (last - first) * each


class DoesNotFit(ValueError):
    """A tile was forced on axes that it cannot serve."""


class Memory(NamedTuple):
    element_bytes: int
    operand_aligned: bool  # to 16 bytes
    result_aligned: bool
    operand_blocks: tuple[int, int]  # see `View.blocks`

    @property
    def vector_elements(self) -> int:
        return _VECTOR_BYTES // self.element_bytes

    @property
    def block_vector(self) -> int:
        """The widest aligned vector of the operand that cannot leave its view but at the very end."""
        (block, between), widest = self.operand_blocks, self.vector_elements if self.operand_aligned else 1
        return math.gcd(widest, block, between) if between else min(widest, 1 << (block.bit_length() - 1))

    @property
    def thread_elements(self) -> int:
        return _THREAD_BYTES // max(self.element_bytes, 2)


def widths(axis: Axis, boxes: list[Box], most: int) -> list[int]:
    """The vector widths that every box's span of `axis` is made of, widest first."""
    common = 1 if axis.flattened else math.gcd(most, *(edge for box in boxes for edge in axis.span(box)))
    return [common >> halvings for halvings in range(common.bit_length())]


def vector_loads(axis: Axis, others: list[Axis], width: int, memory: Memory) -> Vectors | None:
    vectors = axis.map.in_vectors(width) if axis.operand_stride == 1 else None
    if not vectors or vectors.load_width > memory.vector_elements:
        return None
    if vectors.load_width > width and any(other.logical > axis.logical and other.map is not COPY for other in others):
        return None  # its groups would be added first, and only the last axis's may
    strides = [stride for other in others for stride in (other.operand_stride, *other.map.strides)]
    aligned = memory.operand_aligned and all(stride % vectors.load_width == 0 for stride in strides)
    return vectors if aligned or vectors.load_width == 1 else None


def store_widths(axes: list[Axis], boxes: list[Box], memory: Memory) -> list[int]:
    fast, *others = axes
    if fast.result_stride != 1 or not memory.result_aligned:
        return [1]
    return widths(fast, boxes, math.gcd(memory.vector_elements, *(other.result_stride for other in others)))


def fast_share(axes: list[Axis], boxes: list[Box], memory: Memory) -> Share:
    """The widest vector that can be both loaded and stored whole; failing that, one that can be stored whole."""
    fast, *others = axes
    storable = store_widths(axes, boxes, memory)
    for width in storable:
        vectors = vector_loads(fast, others, width, memory)
        if vectors and max(width, vectors.load_width) >= min(_LEAST_VECTOR_BYTES // memory.element_bytes, storable[0]):
            return Share(fast, width=width, vectors=vectors)
    if fast.operand_stride > 1 or (fast.map.terms > 1 and not fast.map.border):
        return Share(fast)  # the loads are spread out as it is: keep lanes close
    return Share(fast, width=min(storable[0], GATHERED_WIDTH))
