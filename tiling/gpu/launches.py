"""Turns a problem, its strides and a block split into one launch of the kernel."""

import math
from dataclasses import dataclass, replace
from typing import Any

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.ascend.plans import Split
from tiling.checks import RefusedValueError
from tiling.gpu import packing
from tiling.gpu.arguments import AxisArguments, TileArguments
from tiling.gpu.axes import result_axes
from tiling.gpu.tiles import Memory, Tile, plain_tile, tuned_tile
from tiling.problems import Problem, Shape

WARPS = 4
_MAX_PROGRAMS = 2**31 - 1


@dataclass(frozen=True)
class Target:
    """What a launch depends on besides the tensors."""

    warp_size: int = 32
    tuned_from: int = 2**17  # elements read and written; a smaller call costs its launch, whatever the tile
    few_programs: bool = False  # for the interpreter, where a program costs about the same whatever its size


@dataclass(frozen=True)
class View:
    """How a tensor lies in memory."""

    strides: Shape
    aligned: bool = True  # whether its first element's address is a multiple of 16

    def reach(self, shape: Shape) -> int:
        return sum(length * stride for length, stride in zip(shape, self.strides, strict=True))


@dataclass(frozen=True)
class Launch:
    variant: str
    grid: tuple[int, int, int]  # tiles, blocks, boxes
    axes: tuple[AxisArguments, ...]
    tile: TileArguments
    table: tuple[int, ...]  # a row for each box of each block: first position, count, and the ranges that vary
    tile_shape: dict[str, int]
    frugal: bool  # whether the compiler may spill registers to fit more threads

    def to_dict(self) -> dict[str, Any]:
        bits = self.tile.INDEX_BITS.value
        return {"variant": self.variant, "grid": list(self.grid), "warps": WARPS, "index_bits": bits, **self.tile_shape}


def plan_launch(
    problem: Problem,
    operand: View,
    result: View,
    target: Target,
    split: Split | None = None,
    blocks: tuple[int, ...] | None = None,
) -> Launch:
    """The launch for a result that has elements: by the blocks of `split`, all or those chosen, or else whole."""
    axes = result_axes(problem, operand.strides, result.strides, split)
    owned = split.blocks if split else (((),),)
    boxes = [box for block in owned for box in block]
    threads, elements = WARPS * target.warp_size, math.prod(problem.result_shape)
    if elements + math.prod(problem.operand_shape) < target.tuned_from:
        tile = plain_tile(axes, threads)
    else:
        tile = tuned_tile(axes, boxes, Memory(problem.element_bytes, operand.aligned, result.aligned), threads)
    most = max(tile.positions_of(box)[1] for box in boxes)
    if target.few_programs:
        tile = _enlarged(tile, most)
    programs = ceil_div(most, tile.positions)
    if programs > _MAX_PROGRAMS:
        raise RefusedValueError(f"a result of shape {problem.result_shape} needs more than {_MAX_PROGRAMS} programs")

    reach = max(operand.reach(problem.operand_shape), sum(axis.length * axis.operand_stride for axis in axes))
    longest = max(problem.operand_shape + problem.result_shape, default=1)
    bits = 32 if max(reach, result.reach(problem.result_shape), elements + 2**20, 4 * longest) < 2**31 else 64
    depth, chosen = max(map(len, owned)), set(range(len(owned)) if blocks is None else blocks)
    table: list[int] = []
    for index, block in enumerate(split.blocks if split else ()):
        rows = [entry for box in block if index in chosen for entry in packing.table_row(tile, box, bits)]
        table += rows + [0] * (depth * packing.row_length(tile) - len(rows))  # a box without positions does nothing

    steps = math.prod(share.steps * share.width for share in tile.shares) // tile.fast.width
    return Launch(
        variant=tile.variant,
        grid=(programs, len(owned), depth),
        axes=tuple(packing.axis_arguments(tile, share, boxes, bits) for share in tile.shares),
        tile=packing.tile_arguments(tile, problem.backward, most, bits, depth if split else None),
        table=tuple(table),
        tile_shape={"positions": tile.positions, "steps": steps, "vector": tile.fast.width},
        frugal=tile.frugal,
    )


def _enlarged(tile: Tile, positions: int) -> Tile:
    each = math.prod(next_power_of_2(share.steps) * max(share.width, share.load_width) for share in tile.shares)
    while positions > tile.positions and tile.positions * each < 2**17:
        tile = replace(tile, positions=2 * tile.positions)
    return tile
