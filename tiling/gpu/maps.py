"""Index maps: where, along one axis, an element of the result finds its terms in the operand.

Each operator is one map for each axis of its result. The kernel has a counterpart of each map, named by `kind`.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

from tiling.arithmetic import ceil_div
from tiling.gpu.arguments import Constant, Divisor, Stride


class Packing(NamedTuple):
    """What a map must know of the launch to state its arguments."""

    bits: int  # of an index
    unit: int  # elements that every operand stride is a multiple of
    width: int  # result elements in a thread's vector, if each looks for its own terms; else 1
    loop: bool


@dataclass(frozen=True)
class Map:
    """The identity, and the base of the other maps."""

    kind: ClassVar[str] = "copy"
    cost: ClassVar[int] = 0  # rough instructions to evaluate it once
    evenly_spaced: ClassVar[bool] = True  # whether tap 0 of neighbouring elements is always one distance apart

    @property
    def taps(self) -> int:
        """No element has more terms along this axis."""
        return 1

    @property
    def origin(self) -> int:
        """The operand index that the kernel counts from."""
        return 0

    def in_vectors(self, width: int) -> "tuple[Map, int] | None":
        """This map between aligned vectors of `width` results, and the operand elements in each, if it has one."""
        return (self, width) if self == COPY else None

    def arguments(self, packing: Packing) -> Any:
        return Constant(0)


COPY = Map()


class Piece(NamedTuple):
    """Indices `i` from `start` to `stop`, which map to `base + sign * i`."""

    start: int
    stop: int
    base: int


class PadArguments(NamedTuple):
    body: Piece
    left: Piece
    right: Piece
    SIGN: Constant
    CROPS: Constant
    SLOTS: Constant  # a bit for each place in a vector that can lie in `left` or `right`


@dataclass(frozen=True)
class PadMap(Map):
    """Padding as three straight pieces. The body has sign +1; the sides +1 if they wrap and -1 if they reflect."""

    kind: ClassVar[str] = "pad"
    cost: ClassVar[int] = 4
    evenly_spaced: ClassVar[bool] = False
    length: int
    body: Piece
    left: Piece
    right: Piece
    sign: int

    @staticmethod
    def of(mode: str, n: int, left: int, right: int) -> "PadMap":
        length = n + left + right
        if mode == "reflect":
            edges, bases, sign = (left, left + n), (left, 2 * (n - 1) + left), -1
        else:
            kept = n + min(left, 0) + min(right, 0)
            edges, bases, sign = (max(left, 0), max(left, 0) + kept), (kept - left, -kept - left), 1
        low, high = (min(max(edge, 0), length) for edge in edges)
        return PadMap(length, Piece(low, high, -left), Piece(0, low, bases[0]), Piece(high, length, bases[1]), sign)

    def adjoint(self, n: int) -> "PadGradMap":
        def inverse(piece: Piece, sign: int) -> Piece:
            if piece.start == piece.stop:
                return Piece(0, 0, 0)
            ends = piece.base + sign * piece.start, piece.base + sign * (piece.stop - 1)
            return Piece(min(ends), max(ends) + 1, -sign * piece.base)

        pieces = inverse(self.body, 1), inverse(self.left, self.sign), inverse(self.right, self.sign)
        return PadGradMap(n, *pieces, self.sign)

    def in_vectors(self, width: int) -> tuple[Map, int] | None:
        pieces = self.body, self.left, self.right
        if self.sign < 0 or any(value % width for piece in pieces for value in piece):
            return None
        body, left, right = (Piece(*(value // width for value in piece)) for piece in pieces)
        return replace(self, length=self.length // width, body=body, left=left, right=right), width

    def arguments(self, packing: Packing) -> PadArguments:
        body, left, right = (
            piece._replace(base=piece.base - self.origin) for piece in (self.body, self.left, self.right)
        )
        width = packing.width
        slots = {index % width for piece in (left, right) for index in range(piece.start, piece.stop)[:width]}
        crops = body.stop - body.start < self.length and self.kind == "pad_grad"
        return PadArguments(
            body, left, right, Constant(self.sign), Constant(crops), Constant(sum(1 << slot for slot in slots))
        )


@dataclass(frozen=True)
class PadGradMap(PadMap):
    """The pieces may overlap: an element has a term for each that it lies in."""

    kind: ClassVar[str] = "pad_grad"
    cost: ClassVar[int] = 0
    evenly_spaced: ClassVar[bool] = True

    @property
    def taps(self) -> int:
        overlap = max(self.left.start, self.right.start) < min(self.left.stop, self.right.stop)
        return 3 if overlap else 2 if self.left.stop or self.right.stop else 1

    @property
    def origin(self) -> int:
        return self.body.base


class UnfoldArguments(NamedTuple):
    size: int
    step: Divisor
    windows: int
    window_stride: Stride
    taps: int
    ALIGN: Constant  # neighbours start their sums at a multiple of this window, so that they read the same one


@dataclass(frozen=True)
class UnfoldGradMap(Map):
    """The axis's operand stride leads along a window, and `window_stride` from one window to the next."""

    kind: ClassVar[str] = "unfold_grad"
    cost: ClassVar[int] = 12
    evenly_spaced: ClassVar[bool] = False
    length: int
    size: int
    step: int
    windows: int
    window_stride: int

    @property
    def taps(self) -> int:
        return min(ceil_div(self.size, self.step), self.windows)

    def in_vectors(self, width: int) -> tuple[Map, int] | None:
        if self.size % width or self.step % width or self.window_stride % width:
            return None
        return replace(self, length=self.length // width, size=self.size // width, step=self.step // width), width

    def arguments(self, packing: Packing) -> UnfoldArguments:
        align = 32 if packing.loop and self.taps >= 32 else 1
        step, stride = Divisor.of(self.step, packing.bits), Stride.of(self.window_stride, packing.unit)
        taps = self.taps + align - 1
        return UnfoldArguments(self.size, step, self.windows, stride, taps, Constant(align))
