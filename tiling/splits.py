"""How a result is divided among blocks."""

from dataclasses import dataclass
from typing import Any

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
