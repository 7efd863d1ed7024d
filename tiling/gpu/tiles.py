"""Chooses what one thread, and so one program, owns.

A thread owns a *vector* of neighbours along the result's fastest axis, and *walks* some steps along one or two
others. Its index arithmetic runs once for all of them, which keeps the kernel from being bound by instructions.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.gpu.axes import Axis
from tiling.gpu.maps import COPY, Map, Vectors
from tiling.gpu.walks import cheapest_walk
from tiling.splits import Box

_VECTOR_BYTES = 16
_LEAST_VECTOR_BYTES = 8  # narrower loads are not worth a narrower store
_GATHERED_WIDTH = 4  # in a wider vector of single loads, a warp's lanes would lie too far apart
_THREAD_BYTES = 64  # of the result
_LOAD_REGISTERS = 64
_DEAR_MAP = 20  # instructions; narrow 16-bit loads need twice the steps to pay for such a map
_SIDE = 32  # of the smallest rectangle that is transposed
_LEAST_RUN = 8  # neighbours in the operand that make a transposition pay, and the fewest elements a thread gets in one
_LONG_SIDE = 32  # times the other side
_LOOP_TERMS = 4  # in each trip of a long sum
_UNROLLED_LOADS = 256  # the time to compile grows faster than their number


@dataclass(frozen=True)
class Share:
    """What a thread owns of one axis: `steps` consecutive vectors of `width` elements."""

    axis: Axis
    steps: int = 1
    width: int = 1
    vectors: Vectors | None = None  # if whole vectors are loaded

    @property
    def map(self) -> Map:
        return self.vectors.map if self.vectors else self.axis.map

    @property
    def load_width(self) -> int:
        return self.vectors.load_width if self.vectors else 0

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
    may_spill: bool = True  # registers, to fit more threads

    @property
    def transposed(self) -> bool:
        return self.variant == "transposed"

    def positions_of(self, box: Box) -> tuple[int, int]:
        """The first position of a box, and how many it has."""
        extents = [(share.extent(box), share.steps) for share in self.shares if not share.axis.flattened]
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


def choose(name: str | None, axes: list[Axis], boxes: list[Box], memory: Memory, threads: int) -> Tile:
    """The tile `name` of TILES, or with None the one that should be fastest."""
    if name is None:
        transposes = _operand_axis(axes, _SIDE) and axes[0].length >= _SIDE
        fits = _terms(axes) * _LEAST_RUN <= _UNROLLED_LOADS
        name = "long sums" if _is_long(axes) else "transposed" if transposes and fits else "walking"
    return TILES[name](axes, boxes, memory, threads)


def _plain_tile(axes: list[Axis], boxes: list[Box], memory: Memory, threads: int) -> Tile:
    """One element for each thread, and sums as loops: a few compiles serve every shape."""
    shares = [Share(axis) for axis in axes]
    return Tile("plain", shares, shares[0], threads, loop_terms=_LOOP_TERMS if _is_long(axes) else 1)


def _looping_tile(axes: list[Axis], boxes: list[Box], memory: Memory, threads: int) -> Tile:
    share = _fast_share(axes, boxes, memory) if axes[0].map == COPY else Share(axes[0])
    return Tile("long sums", [share, *map(Share, axes[1:])], share, threads, loop_terms=_LOOP_TERMS)


def _terms(axes: list[Axis]) -> int:
    return math.prod(axis.map.terms for axis in axes)


def _is_long(axes: list[Axis]) -> bool:
    return _terms(axes) > Map.most_unrolled or any(axis.map.terms > axis.map.most_unrolled for axis in axes)


def _operand_axis(axes: list[Axis], least_length: int) -> Axis | None:
    """The slow axis of the result along which the operand is dense, if it is not dense along the fast one."""
    dense = (axis for axis in axes[1:] if axis.operand_stride == 1 < axes[0].operand_stride and not axis.flattened)
    return next((a for a in dense if a.length >= least_length and a.map.unbroken(a.length) >= _LEAST_RUN), None)


def _widths(axis: Axis, boxes: list[Box], most: int) -> list[int]:
    """The vector widths that every box's span of `axis` is made of, widest first."""
    common = 1 if axis.flattened else math.gcd(most, *(edge for box in boxes for edge in axis.span(box)))
    return [common >> halvings for halvings in range(common.bit_length())]


def _vector_loads(axis: Axis, others: list[Axis], width: int, memory: Memory) -> Vectors | None:
    vectors = axis.map.in_vectors(width) if axis.operand_stride == 1 else None
    if not vectors or vectors.load_width > memory.vector_elements:
        return None
    strides = [stride for other in others for stride in (other.operand_stride, *other.map.strides)]
    aligned = memory.operand_aligned and all(stride % vectors.load_width == 0 for stride in strides)
    return vectors if aligned or vectors.load_width == 1 else None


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
        if vectors and max(width, vectors.load_width) >= min(_LEAST_VECTOR_BYTES // memory.element_bytes, widths[0]):
            return Share(fast, width=width, vectors=vectors)
    if fast.operand_stride > 1 or (fast.map.terms > 1 and not fast.map.border):
        return Share(fast)  # the loads are spread out as it is: keep lanes close
    return Share(fast, width=min(widths[0], _GATHERED_WIDTH))


def _walking_tile(axes: list[Axis], boxes: list[Box], memory: Memory, threads: int) -> Tile:
    fast, others = _fast_share(axes, boxes, memory), axes[1:]
    summed = [fast.map, *(axis.map for axis in others)]
    interior_terms = fast.map.terms * math.prod(map.terms for map in summed[1:] if not map.border)
    registers = interior_terms * (fast.load_width * min(memory.element_bytes, 4) // 2 or fast.width)
    dear = memory.element_bytes <= 2 and fast.load_width < 8 and any(map.cost >= _DEAR_MAP for map in summed)
    loads = math.prod(map.terms for map in summed) * (1 if fast.vectors else fast.width)
    limits = memory.thread_elements // fast.width, _LOAD_REGISTERS * (1 + dear) // registers, _UNROLLED_LOADS // loads
    most = 1 << (max(min(limits), 1).bit_length() - 1)

    walk = cheapest_walk(others, boxes, most, fast.width, fast.axis.length * memory.element_bytes)
    steps = math.prod(next_power_of_2(steps) for _, steps in walk)
    variant = "vectors" if fast.load_width > 1 else "gathered vectors" if fast.width > 1 else "elements"
    shares = [fast, *(Share(axis, steps) for axis, steps in walk)]
    positions = threads * max(1, most // 4 // steps)  # with nothing to walk, this keeps enough loads in flight
    return Tile(variant, shares, fast, positions, may_spill=registers * steps <= _LOAD_REGISTERS)


def _transposed_tile(axes: list[Axis], boxes: list[Box], memory: Memory, threads: int) -> Tile:
    """A rectangle, loaded along the operand's dense axis and stored along the result's.

    The choices for its two sides multiply into compiles, so each side has few: long with wide accesses, or not.
    """
    if not (dense := _operand_axis(axes, 1)):
        raise NotImplementedError("a transposed tile does not fit: both tensors are dense along one axis")
    fast, others, widest = axes[0], [axis for axis in axes if axis is not dense], memory.vector_elements
    each = max(memory.thread_elements // next_power_of_2(ceil_div(_terms(axes), 4)), _LEAST_RUN)
    across = 2 * _SIDE if fast.length >= 2 * _SIDE else _SIDE
    along = min(2 * _SIDE if dense.length >= 2 * _SIDE else _SIDE, threads * each // across)

    width = _store_widths(axes, boxes, memory)[0]
    width = width if 2 * width >= widest and across > _SIDE else 1
    stored, loaded = Share(fast, across // width, width), Share(dense, along)
    vectors = _vector_loads(dense, others, widest, memory)
    if vectors and vectors.load_width == _widths(dense, boxes, widest)[0] == widest and dense.length >= 2 * _SIDE:
        loaded = Share(dense, along // widest, widest, vectors)

    # Programs that run at the same time should be neighbours on both sides, so a very long side goes second.
    pair = [stored, loaded] if dense.length > _LONG_SIDE * fast.length else [loaded, stored]
    positions, may_spill = threads * each // (across * along), each * _terms(axes) // loaded.width <= _LOAD_REGISTERS
    return Tile("transposed", [*pair, *map(Share, others[1:])], stored, positions, may_spill=may_spill)


TILES = {"plain": _plain_tile, "long sums": _looping_tile, "walking": _walking_tile, "transposed": _transposed_tile}
