"""Chooses what one thread, and so one program, owns.

A thread owns a *vector* of neighbours along the result's fastest axis, and *walks* some steps along one or two
others. Its index arithmetic runs once for all of them, which keeps the kernel from being bound by instructions.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.ascend.plans import Box
from tiling.gpu.axes import Axis
from tiling.gpu.maps import COPY, Map, PadGradMap, UnfoldGradMap
from tiling.gpu.nearest_maps import SHARED_TAPS, NearestGradMap
from tiling.gpu.walks import cheapest_walk

_VECTOR_BYTES = 16
_GATHERED_WIDTH = 4  # in a wider vector of single loads, a warp's lanes would lie too far apart
_THREAD_BYTES = 64  # of the result
_LOAD_REGISTERS = 64
_SIDE = 32  # of the smallest rectangle that is transposed
_UNROLLED_TERMS = 64  # a longer sum is a loop
_UNROLLED_LOADS = 256  # the time to compile grows faster than their number


@dataclass(frozen=True)
class Share:
    """What a thread owns of one axis: `steps` consecutive vectors of `width` elements."""

    axis: Axis
    steps: int = 1
    width: int = 1
    vectors: tuple[Map, int] | None = None  # if whole vectors are loaded: their map, and the elements in each

    @property
    def map(self) -> Map:
        return self.vectors[0] if self.vectors else self.axis.map

    @property
    def load_width(self) -> int:
        return self.vectors[1] if self.vectors else 0

    def extent(self, box: Box) -> tuple[int, int]:
        """The box's span of this axis, in vectors."""
        start, stop = self.axis.span(box)
        return start // self.width, stop // self.width


@dataclass(frozen=True)
class Tile:
    variant: str
    shares: list[Share]  # in the order in which positions run through them
    fast: Share
    positions: int
    loop_terms: int = 0  # in each trip, if sums are loops
    frugal: bool = True  # whether the compiler may spill registers to fit more threads

    @property
    def transposed(self) -> bool:
        return self.variant == "transposed"

    def positions_of(self, box: Box) -> tuple[int, int]:
        """The first position of a box, and how many it has."""
        extents = [(share.extent(box), share.steps) for share in self.shares if not share.axis.chained]
        each = math.prod(ceil_div(stop - start, steps) for (start, stop), steps in extents)
        first, last = box[0] if len(extents) < len(self.shares) else (0, 1)
        return first * each, (last - first) * each


class Memory(NamedTuple):
    element_bytes: int
    operand_aligned: bool  # to 16 bytes
    result_aligned: bool

    @property
    def vector_elements(self) -> int:
        return _VECTOR_BYTES // self.element_bytes

    @property
    def thread_elements(self) -> int:
        return _THREAD_BYTES // max(self.element_bytes, 2)


def plain_tile(axes: list[Axis], threads: int) -> Tile:
    """One element for each thread, and sums as loops: a few compiles serve every shape."""
    shares = [Share(axis) for axis in axes]
    return Tile("plain", shares, shares[0], threads, loop_terms=4 if _is_long(axes) else 1)


def tuned_tile(axes: list[Axis], boxes: list[Box], memory: Memory, threads: int) -> Tile:
    fast, *others = axes
    if _is_long(axes):
        share = _fast_share(axes, boxes, memory) if fast.map == COPY else Share(fast)
        return Tile("long sums", [share, *map(Share, others)], share, threads, loop_terms=4)
    dense = next((axis for axis in others if _operand_run(axis) >= 8 and axis.length >= _SIDE), None)
    if dense and fast.operand_stride > 1 and fast.length >= _SIDE and _terms(axes) * 8 <= _UNROLLED_LOADS:
        return _transposed_tile(axes, dense, boxes, memory, threads)
    return _walking_tile(axes, boxes, memory, threads)


def _terms(axes: list[Axis]) -> int:
    return math.prod(axis.map.taps for axis in axes)


def _is_long(axes: list[Axis]) -> bool:
    uneven = [axis.map.taps for axis in axes if isinstance(axis.map, NearestGradMap)]
    return _terms(axes) > _UNROLLED_TERMS or max(uneven, default=0) > SHARED_TAPS


def _operand_run(axis: Axis) -> int:
    """How many neighbours along `axis` are neighbours in the operand too."""
    if axis.operand_stride != 1 or axis.chained:
        return 1
    if isinstance(axis.map, UnfoldGradMap) and axis.map.window_stride > axis.map.size:
        return axis.map.size
    return axis.length


def _widths(axis: Axis, boxes: list[Box], most: int) -> list[int]:
    """The vector widths that every box's span of `axis` is made of, widest first."""
    common = 1 if axis.chained else math.gcd(most, *(edge for box in boxes for edge in axis.span(box)))
    return [common >> halvings for halvings in range(common.bit_length())]


def _vector_loads(axis: Axis, others: list[Axis], width: int, memory: Memory) -> tuple[Map, int] | None:
    vectors = axis.map.in_vectors(width) if axis.operand_stride == 1 else None
    if not vectors or vectors[1] > memory.vector_elements:
        return None
    strides = [other.operand_stride for other in others]
    strides += [other.map.window_stride for other in others if isinstance(other.map, UnfoldGradMap)]
    aligned = memory.operand_aligned and all(stride % vectors[1] == 0 for stride in strides)
    return vectors if aligned or vectors[1] == 1 else None


def _store_widths(axes: list[Axis], boxes: list[Box], memory: Memory) -> list[int]:
    fast, *others = axes
    if fast.result_stride != 1 or not memory.result_aligned:
        return [1]
    return _widths(fast, boxes, math.gcd(memory.vector_elements, *(other.result_stride for other in others)))


def _fast_share(axes: list[Axis], boxes: list[Box], memory: Memory) -> Share:
    """The widest vector that can be both loaded and stored whole; failing that, one that can be stored whole."""
    fast, *others = axes
    widths = _store_widths(axes, boxes, memory)
    for width in widths:
        vectors = _vector_loads(fast, others, width, memory)
        if vectors and max(width, vectors[1]) >= min(8 // memory.element_bytes, widths[0]):
            return Share(fast, width=width, vectors=vectors)
    if fast.operand_stride > 1 or (fast.map.taps > 1 and not isinstance(fast.map, PadGradMap)):
        return Share(fast)  # the loads are spread out as it is: keep lanes close
    return Share(fast, width=min(widths[0], _GATHERED_WIDTH))


def _walking_tile(axes: list[Axis], boxes: list[Box], memory: Memory, threads: int) -> Tile:
    fast, others = _fast_share(axes, boxes, memory), axes[1:]
    summed = [fast.map, *(axis.map for axis in others)]
    interior_terms = fast.map.taps * math.prod(map.taps for map in summed[1:] if not isinstance(map, PadGradMap))
    registers = interior_terms * (fast.load_width * min(memory.element_bytes, 4) // 2 or fast.width)
    # Finding the ranges of a nearest gradient is dear: narrow 16-bit loads need more steps to pay for it.
    dear = memory.element_bytes <= 2 and fast.load_width < 8 and any(isinstance(m, NearestGradMap) for m in summed)
    loads = math.prod(map.taps for map in summed) * (1 if fast.vectors else fast.width)
    limits = memory.thread_elements // fast.width, _LOAD_REGISTERS * (1 + dear) // registers, _UNROLLED_LOADS // loads
    most = 1 << (max(min(limits), 1).bit_length() - 1)

    walk = cheapest_walk(others, boxes, most, fast.width, fast.axis.length * memory.element_bytes)
    steps = math.prod(next_power_of_2(steps) for _, steps in walk)
    variant = "vectors" if fast.load_width > 1 else "gathered vectors" if fast.width > 1 else "elements"
    shares = [fast, *(Share(axis, steps) for axis, steps in walk)]
    positions = threads * max(1, most // 4 // steps)  # with nothing to walk, this keeps enough loads in flight
    return Tile(variant, shares, fast, positions, frugal=registers * steps <= _LOAD_REGISTERS)


def _transposed_tile(axes: list[Axis], dense: Axis, boxes: list[Box], memory: Memory, threads: int) -> Tile:
    """A rectangle, loaded along the operand's dense axis and stored along the result's.

    The choices for its two sides multiply into compiles, so each side has few: long with wide accesses, or not.
    """
    fast, others, widest = axes[0], [axis for axis in axes if axis is not dense], memory.vector_elements
    each = max(memory.thread_elements // next_power_of_2(ceil_div(_terms(axes), 4)), 8)
    across = 2 * _SIDE if fast.length >= 2 * _SIDE else _SIDE
    along = min(2 * _SIDE if dense.length >= 2 * _SIDE else _SIDE, threads * each // across)

    width = _store_widths(axes, boxes, memory)[0]
    width = width if 2 * width >= widest and across > _SIDE else 1
    stored, loaded = Share(fast, across // width, width), Share(dense, along)
    vectors = _vector_loads(dense, others, widest, memory)
    if vectors and vectors[1] == _widths(dense, boxes, widest)[0] == widest and dense.length >= 2 * _SIDE:
        loaded = Share(dense, along // widest, widest, vectors)

    # Programs that run at the same time should be neighbours on both sides, so a very long side goes second.
    pair = [stored, loaded] if dense.length > 32 * fast.length else [loaded, stored]
    positions, frugal = threads * each // (across * along), each * _terms(axes) // loaded.width <= _LOAD_REGISTERS
    return Tile("transposed", [*pair, *map(Share, others[1:])], stored, positions, frugal=frugal)
