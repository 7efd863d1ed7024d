"""How a result is divided among blocks."""

import math
from dataclasses import dataclass
from typing import Any

from tiling.arithmetic import ceil_div

Span = tuple[int, int]
Box = tuple[Span, ...]
Blocks = tuple[tuple[Box, ...], ...]


@dataclass(frozen=True)
class Split:
    """Who writes what: each block's boxes of a tensor reshaped to `(*view, -1)`."""

    view: tuple[int, ...]
    blocks: Blocks

    def to_dict(self) -> dict[str, Any]:
        blocks = [[[list(span) for span in box] for box in block] for block in self.blocks]
        return {"view": list(self.view), "blocks": blocks}

    def unflattened(self, lengths: tuple[int, ...]) -> "Split":
        """The same split, with the view's first axis as several of these `lengths`. A box may become several."""
        blocks = (
            tuple((*head, *box[1:]) for box in block for head in _boxes_of(box[0], lengths)) for block in self.blocks
        )
        return Split((*lengths, *self.view[1:]), tuple(blocks))


def _boxes_of(run: Span, lengths: tuple[int, ...]) -> list[Box]:
    """A run of an array's elements as boxes: the rest of its first row, whole rows, and the start of its last."""
    (start, stop), row = run, math.prod(lengths[1:])
    first, last = ceil_div(start, row), stop // row

    def part(at: int, start: int, stop: int) -> list[Box]:
        inner = _boxes_of((start - at * row, stop - at * row), lengths[1:]) if start < stop else []
        return [((at, at + 1), *box) for box in inner]

    if first > last:
        return part(last, start, stop)
    whole = [((first, last), *((0, length) for length in lengths[1:]))] if first < last else []
    return part(first - 1, start, first * row) + whole + part(last, last * row, stop)
