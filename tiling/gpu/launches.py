"""Turns a problem, its strides and a block split into one launch of the kernel."""

import math
from dataclasses import dataclass, replace
from typing import Any

from tiling.arithmetic import next_power_of_2
from tiling.checks import RefusedValueError
from tiling.gpu import packing, small_planes, tiles
from tiling.gpu.axes import along_memory, result_axes
from tiling.gpu.jobs import Job
from tiling.gpu.parameters import AxisParameters, TileParameters
from tiling.gpu.shares import Tile
from tiling.layouts import dense_strides
from tiling.problems import Problem, Shape
from tiling.splits import Split

WARPS = 4
_MAX_PROGRAMS = 2**31 - 1
_LARGEST_TILE, _INTERPRETED_TILE = 2**20, 2**17  # elements


@dataclass(frozen=True)
class Target:
    """What a launch depends on besides the tensors."""

    warp_size: int = 32
    tuned_from: int = 2**17  # elements read and written; a smaller call costs its launch, whatever the tile
    large_from: int = 2**22  # elements of either tensor; see `Job.large`
    few_programs: bool = False  # for the interpreter, where a program costs about the same whatever its size
    tile: str | None = None  # forces one of `tiles.TILES`, for tests and timings


@dataclass(frozen=True)
class View:
    """How a tensor lies in memory."""

    strides: Shape
    aligned: bool = True  # whether its first element's address is a multiple of 16

    def blocks(self, shape: Shape) -> tuple[int, int]:
        """How many elements lie together without a gap; and a divisor of the distances between such blocks, or 0."""
        length, others = 1, 0
        for stride, count in sorted(pair for pair in zip(self.strides, shape, strict=True) if pair[0] and pair[1] > 1):
            length, others = (length * count, others) if stride == length else (length, math.gcd(others, stride))
        return length, others

    def reach(self, shape: Shape) -> int:
        """A bound on its strides, and on offsets that pass each axis by an index. None moves along a batch of one."""
        spans = (length * stride for length, stride in zip(shape, self.strides, strict=True) if length > 1)
        return max(sum(spans), *self.strides, 0)


@dataclass(frozen=True)
class Launch:
    variant: str
    grid: tuple[int, int, int]  # tiles, blocks, boxes
    warps: int
    axes: tuple[AxisParameters, ...]
    tile: TileParameters
    table: tuple[int, ...]  # a row for each box of each block: first position, count, and the ranges that vary
    tile_shape: dict[str, int]
    may_spill: bool  # registers, to fit more threads

    def to_dict(self) -> dict[str, Any]:
        sizes = {"grid": list(self.grid), "warps": self.warps, "index_bits": self.tile.INDEX_BITS}
        return {"variant": self.variant, **sizes, **self.tile_shape}


def plan_launch(
    problem: Problem,
    operand: View,
    result: View,
    target: Target,
    split: Split | None = None,
    blocks: tuple[int, ...] | None = None,
) -> Launch:
    """The launch for a result that has elements: by the blocks of `split`, all or those chosen, or else whole."""
    shape, operand_shape = problem.result_shape, problem.operand_shape
    split = split and along_memory(split, shape, result.strides)
    axes = result_axes(problem, operand.strides, result.strides, split)
    owned = split.blocks if split else (((),),)
    boxes = [box for block in owned for box in block]
    memory = problem.element_bytes, operand.aligned, result.aligned, operand.blocks(operand_shape)
    counts = math.prod(shape), math.prod(operand_shape)
    large = max(counts) * small_planes.worth(axes) >= target.large_from and not target.few_programs
    job = Job(axes, boxes, WARPS * target.warp_size, *memory, large, target.few_programs)
    tile = tiles.choose(target.tile or ("plain" if sum(counts) < target.tuned_from else None), job)
    most = max(tile.positions_of(box)[1] for box in boxes)
    if target.few_programs and tile.variant not in ("slices", "panes"):  # whose threads share their positions
        tile = _enlarged(tile, most)
    programs = tile.programs(most)
    if programs > _MAX_PROGRAMS:
        raise RefusedValueError(f"a result of shape {shape} needs more than {_MAX_PROGRAMS} programs")

    reach = max(operand.reach(operand_shape), sum(axis.length * axis.operand_stride for axis in axes))
    longest = max(operand_shape + shape, default=1)
    bits = 32 if max(reach, result.reach(shape), job.elements + _LARGEST_TILE, 4 * longest) < 2**31 else 64
    depth, chosen = max(map(len, owned)), set(range(len(owned)) if blocks is None else blocks)
    table: list[int] = []
    for index, block in enumerate(split.blocks if split else ()):
        rows = [entry for box in block if index in chosen for entry in packing.table_row(tile, box, bits)]
        table += rows + [0] * (depth * packing.row_length(tile) - len(rows))  # a box without positions does nothing

    steps = math.prod(share.steps * share.width for share in tile.shares) // tile.fast.width
    parameters = packing.parameters_of(tile, boxes, problem.sums, most, bits, depth if split else None)
    return Launch(
        variant=tile.variant,
        grid=(programs, len(owned), depth),
        warps=int(WARPS * tile.scale),
        axes=parameters[0],
        tile=parameters[1],
        table=tuple(table),
        tile_shape={"positions": tile.positions, "steps": steps, "vector": max(tile.fast.width, tile.fast.stored)},
        may_spill=tile.may_spill,
    )


def plan_dense_launch(problem: Problem, target: Target, split: Split | None = None) -> Launch:
    """For tensors that are aligned, and dense in the problem's layout."""
    operand, result = (View(dense_strides(s, problem.layout)) for s in (problem.operand_shape, problem.result_shape))
    return plan_launch(problem, operand, result, target, split)


def _enlarged(tile: Tile, positions: int) -> Tile:
    each = math.prod(next_power_of_2(share.steps) * max(share.width, share.load_width) for share in tile.shares)
    each *= max(share.trip if share.side_by_side else 1 for share in tile.shares)
    each *= max(tile.run.PIECES) if tile.run else 1
    each *= math.prod(share.map.terms for share in tile.shares if share.map.in_pieces)
    each *= tile.stream.rows if tile.stream and tile.stream.side_by_side else 1
    while positions > tile.positions and tile.positions * each < _INTERPRETED_TILE:
        ends = tile.ends and replace(tile.ends, positions=2 * tile.ends.positions)
        tile = replace(tile, positions=2 * tile.positions, ends=ends)
    return tile
