"""The index maps of each mode of padding, along an axis of length `n`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

from tiling.checks import RefusedValueError
from tiling.gpu.maps import Listing, Map, Usage, Vectors
from tiling.splits import Span


class Piece(NamedTuple):
    """Indices `i` from `start` to `stop`, which map to `base + sign * i`."""

    start: int
    stop: int
    base: int


class PadParameters(NamedTuple):
    body: Piece
    left: Piece
    right: Piece
    SIGN: int
    TERMS: int
    CROPS: bool  # whether some elements of a gradient have no place in the body


@dataclass(frozen=True)
class PadMap(Map):
    """Padding as three straight pieces. The body has sign +1; the sides +1 if they wrap and -1 if they reflect."""

    functions = "pad.FORWARD"
    cost = 4
    length: int
    body: Piece
    left: Piece
    right: Piece
    sign: int

    @classmethod
    def around(cls, body: Span, length: int, left: int, bases: tuple[int, int], sign: int) -> Self:
        low, high = min(max(body[0], 0), length), min(max(body[1], 0), length)
        return cls(length, Piece(low, high, -left), Piece(0, low, bases[0]), Piece(high, length, bases[1]), sign)

    @property
    def terms(self) -> int:
        return 1

    def adjoint(self, n: int) -> Map:
        def inverse(piece: Piece, sign: int) -> Piece:
            if piece.start == piece.stop:
                return Piece(0, 0, 0)
            ends = piece.base + sign * piece.start, piece.base + sign * (piece.stop - 1)
            return Piece(min(ends), max(ends) + 1, -sign * piece.base)

        assert abs(self.sign) == 1, "only a piece that moves has an inverse"
        pieces = inverse(self.body, 1), inverse(self.left, self.sign), inverse(self.right, self.sign)
        return PadGradMap(n, *pieces, self.sign)

    def in_vectors(self, width: int) -> Vectors | None:
        if self.sign != 1 or math.gcd(*self.body, *self.left, *self.right) % width:
            return None
        pieces = self.body, self.left, self.right
        body, left, right = [Piece(start // width, stop // width, base // width) for start, stop, base in pieces]
        return Vectors(type(self)(self.length // width, body, left, right, self.sign), width)

    def parameters(self, usage: Usage) -> PadParameters:
        origin, pieces = self.origin, (self.body, self.left, self.right)
        body, left, right = [Piece(start, stop, base - origin) for start, stop, base in pieces]
        crops = isinstance(self, OwnPlaceMap) and body.stop - body.start < self.length
        return PadParameters(body, left, right, self.sign, self.terms, crops)


@dataclass(frozen=True)
class OwnPlaceMap(PadMap):
    """A gradient without the terms that lie in the pads."""

    functions = "pad.GRADIENT"
    cost = 0
    spacing = 1

    @staticmethod
    def of(length: int, body: Piece) -> Map:
        return OwnPlaceMap(length, body, Piece(0, 0, 0), Piece(0, 0, 0), 1)

    @property
    def origin(self) -> int:
        return self.body.base


@dataclass(frozen=True)
class PadGradMap(OwnPlaceMap):
    """The pieces may overlap: an element has a term for each that it lies in."""

    @property
    def terms(self) -> int:
        overlap = max(self.left.start, self.right.start) < min(self.left.stop, self.right.stop)
        return 3 if overlap else 2 if self.left.stop or self.right.stop else 1

    @property
    def border(self) -> tuple[Span, Span]:
        return self.left[:2], self.right[:2]

    def between_the_ends(self) -> Map | None:
        at_the_ends = all(stop <= 1 or start >= self.length - 1 for start, stop in self.border)
        return OwnPlaceMap.of(self.length, self.body) if at_the_ends else None

    def listed(self, most: int) -> Listing | None:
        pieces = (self.body, 1), (self.left, self.sign), (self.right, self.sign)
        if max(self.length, sum(stop - start for (start, stop, _), _ in pieces)) > most:
            return None
        return tuple(
            tuple(base + sign * index for (start, stop, base), sign in pieces if start <= index < stop)
            for index in range(self.length)
        )


@dataclass(frozen=True)
class ReplicateMap(PadMap):
    """The sides have sign 0: they stay on the first and the last input."""

    @property
    def repeats(self) -> float:
        return 1 - (self.body.stop - self.body.start) / self.length

    def adjoint(self, n: int) -> Map:
        start, stop, base = self.body
        body = Piece(start + base, stop + base, -base)
        left, right = self.left.stop, self.length - self.right.start
        if max(left, right) > 1:
            return ReplicateGradMap(n, body, left, right, self.right.start)
        last = Piece(n - 1, n, self.right.start + n - 1) if right else Piece(0, 0, 0)
        return PadGradMap(n, body, Piece(0, left, 0), last, -1)  # a pad of one element may as well be reflected


class ReplicateParameters(NamedTuple):
    body: Piece
    left: int
    right: int
    right_start: int
    last: int
    terms: int
    CROPS: bool
    SINGLE: bool  # whether one element has both pads; if not, later terms are evenly spaced


@dataclass(frozen=True)
class ReplicateGradMap(Map):
    functions = "replicate.GRADIENT"
    cost = 0
    loops = True
    most_unrolled = 4
    spacing = 1
    length: int
    body: Piece
    left: int  # outputs in the left pad
    right: int
    right_start: int

    @property
    def terms(self) -> int:
        return 1 + (max(self.left, self.right) if self.length > 1 else self.left + self.right)

    @property
    def origin(self) -> int:
        return self.body.base

    @property
    def border(self) -> tuple[Span, Span]:
        return (0, min(self.left, 1)), (self.length - min(self.right, 1), self.length)

    def between_the_ends(self) -> Map:
        return OwnPlaceMap.of(self.length, self.body)

    def listed(self, most: int) -> Listing | None:
        (start, stop, base), outputs = self.body, self.right_start + self.right
        if max(self.length, outputs) > most:
            return None
        terms = [(base + index,) * (start <= index < stop) for index in range(self.length)]
        terms[0] += tuple(range(self.left))
        terms[-1] += tuple(range(self.right_start, outputs))
        return tuple(terms)

    def parameters(self, usage: Usage) -> ReplicateParameters:
        crops = self.body.stop - self.body.start < self.length
        pads = self.left, self.right, self.right_start
        return ReplicateParameters(self.body, *pads, self.length - 1, self.terms, crops, self.length == 1)


def _require(condition: bool, rule: str) -> None:
    if not condition:
        raise RefusedValueError(f"pad must {rule}")


def _circular(n: int, left: int, right: int) -> PadMap:
    kept, start = n + min(left, 0) + min(right, 0), max(left, 0)
    _require(kept >= 0, "not crop more than there is")
    _require(max(left, right) <= kept, f"wrap at most once around the {kept} elements that cropping leaves")
    return PadMap.around((start, start + kept), n + left + right, left, (kept - left, -kept - left), 1)


def _reflect(n: int, left: int, right: int) -> PadMap:
    _require(max(left, right) < n, "be less than the length that it reflects")
    _require(n + left + right >= 0, "not crop more than there is")
    return PadMap.around((left, left + n), n + left + right, left, (left, 2 * (n - 1) + left), -1)


def _replicate(n: int, left: int, right: int) -> PadMap:
    _require(n >= 1, "have an element to replicate")
    _require(n + left + right >= 1, "leave at least one element")
    start = min(max(left, -n), n + left + right)  # of the body; further out, it is cropped just the same
    return ReplicateMap.around((start, start + n), n + left + right, start, (0, n - 1), 0)


# Each gives the forward map, or refuses the pads.
MODES: dict[str, Callable[[int, int, int], PadMap]] = {
    "circular": _circular,
    "reflect": _reflect,
    "replicate": _replicate,
}
