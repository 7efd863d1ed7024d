"""Which AI-core block owns which element of a result."""

import math

import numpy as np

from tiling.splits import Box, Split


def owners(split: Split, shape: tuple[int, ...]) -> np.ndarray:
    """The index of the block that stores each element of a result of `shape`."""
    by_view = np.empty((*split.view, 1), np.int16)
    for index, block in enumerate(split.blocks):
        for box in block:
            by_view[slices(box)] = index
    return np.broadcast_to(by_view, (*split.view, math.prod(shape) // by_view.size)).reshape(shape)


def count_by_block(split: Split, flags: np.ndarray) -> list[int]:
    """How many of the `flags`, which have the result's shape, are set in each block."""
    by_view = flags.reshape(*split.view, -1)
    return [sum(int(np.count_nonzero(by_view[slices(box)])) for box in block) for block in split.blocks]


def blank_blocks(split: Split | None, result: np.ndarray) -> np.ndarray:
    """Which elements lie in a block that holds nothing but zeros. Without a split, the result is one block."""
    held = count_by_block(split, result.astype(bool)) if split else [np.count_nonzero(result)]
    if split is None or all(count for count, block in zip(held, split.blocks, strict=True) if block):
        return np.broadcast_to(not any(held), result.shape)
    return np.equal(held, 0)[owners(split, result.shape)]


def elements_by_block(split: Split, shape: tuple[int, ...]) -> list[int]:
    each = math.prod(shape) // math.prod(split.view)
    return [each * sum(math.prod(stop - start for start, stop in box) for box in block) for block in split.blocks]


def slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(*span) for span in box)
