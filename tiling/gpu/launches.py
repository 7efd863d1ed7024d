"""Turns a problem, its strides and a block split into one launch of the kernel."""

import math
from dataclasses import dataclass, replace
from typing import Any

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.ascend.plans import Box, Split
from tiling.gpu.arguments import AxisArguments, Constant, Divisor, Stride, TileArguments
from tiling.gpu.axes import result_axes
from tiling.gpu.maps import COPY, Packing, PadGradMap
from tiling.gpu.tiles import Memory, Share, Tile, plain_tile, tuned_tile
from tiling.problems import Problem, Shape

WARPS = 4
_MAX_PROGRAMS = 2**31 - 1
_BOX_COLUMNS, _RANGE_COLUMNS = 2, 5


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
    most = max(_positions(tile, box)[1] for box in boxes)
    if target.few_programs:
        tile = _enlarged(tile, most)
    programs = ceil_div(most, tile.positions)
    if programs > _MAX_PROGRAMS:
        raise ValueError(f"a result of shape {problem.result_shape} needs more than {_MAX_PROGRAMS} programs")

    reach = max(operand.reach(problem.operand_shape), sum(axis.length * axis.operand_stride for axis in axes))
    longest = max(problem.operand_shape + problem.result_shape, default=1)
    bits = 32 if max(reach, result.reach(problem.result_shape), elements + 2**20, 4 * longest) < 2**31 else 64
    cut = [share for share in tile.shares if share.axis.cut is not None and not share.axis.chained]
    depth, row = max(map(len, owned)), (_BOX_COLUMNS + _RANGE_COLUMNS * len(cut) if split else 0)
    table: list[int] = []
    chosen = set(range(len(owned)) if blocks is None else blocks)
    for index, block in enumerate(split.blocks if split else ()):
        rows = [entry for box in block if index in chosen for entry in _row(tile, cut, box, bits)]
        table += rows + [0] * (depth * row - len(rows))

    arguments = _axis_arguments(tile, cut, boxes, bits)
    walked = math.prod(share.steps * share.width for share in tile.shares) // tile.fast.width
    return Launch(
        variant=tile.variant,
        grid=(programs, len(owned), depth),
        axes=arguments,
        tile=_tile_arguments(problem, tile, arguments, most, bits)._replace(ROW=Constant(row), BOXES=Constant(depth)),
        table=tuple(table),
        tile_shape={"positions": tile.positions, "steps": walked, "vector": tile.fast.width},
        frugal=tile.frugal,
    )


def _shares(share: Share, box: Box, bits: int) -> Divisor:
    start, stop = share.extent(box)
    return Divisor.of(ceil_div(stop - start, share.steps), bits)


def _positions(tile: Tile, box: Box) -> tuple[int, int]:
    """The first position of a box, and how many it has."""
    extents = [(share.extent(box), share.steps) for share in tile.shares if not share.axis.chained]
    each = math.prod(ceil_div(stop - start, steps) for (start, stop), steps in extents)
    first, last = box[0] if len(extents) < len(tile.shares) else (0, 1)
    return first * each, (last - first) * each


def _row(tile: Tile, cut: list[Share], box: Box, bits: int) -> list[int]:
    ranges = [(*share.extent(box), *_shares(share, box, bits)) for share in cut]
    return [*_positions(tile, box), *(entry for entries in ranges for entry in entries)]


def _enlarged(tile: Tile, positions: int) -> Tile:
    each = math.prod(next_power_of_2(share.steps) * max(share.width, share.load_width) for share in tile.shares)
    while positions > tile.positions and tile.positions * each < 2**17:
        tile = replace(tile, positions=2 * tile.positions)
    return tile


def _load_unit(tile: Tile) -> int:
    return max(1, *(share.load_width for share in tile.shares))


def _is_pixel_stride(tile: Tile, share: Share) -> bool:
    """Whether this axis leads from one pixel of a few channels to the next. As a constant, that step is free."""
    return tile.fast.map == COPY and share.map.taps > 1 and share.axis.operand_stride == tile.fast.axis.length < 8


def _skipped_folds(tile: Tile) -> list[Share]:
    """The padded axes on which a tile first looks for folds. Along a row of narrow pixels, most tiles have one."""
    if tile.variant in ("plain", "transposed"):
        return []
    narrow_pixels = tile.fast.map == COPY and tile.fast.axis.length < 8 * tile.fast.width
    return [s for s in tile.shares[2 if narrow_pixels else 1 :] if isinstance(s.map, PadGradMap) and s.map.taps > 1]


def _axis_arguments(tile: Tile, cut: list[Share], boxes: list[Box], bits: int) -> tuple[AxisArguments, ...]:
    unit, one = _load_unit(tile), Constant(1)
    looped = [
        s for s in tile.shares if tile.loop_terms and s.map.kind in ("nearest_grad", "repeat_grad", "unfold_grad")
    ]
    innermost = max(looped, key=lambda share: share.axis.logical, default=None)
    skipped = _skipped_folds(tile)
    walked = [share for share in tile.shares if share.steps > 1 and share is not tile.fast]
    arguments = []
    for share in tile.shares:
        axis, fast, loop = share.axis, share is tile.fast, share in looped
        if share.vectors:
            operand_stride = Stride(one, Constant(share.load_width))
        elif tile.variant != "plain" and (axis.operand_stride == 1 if fast else _is_pixel_stride(tile, share)):
            operand_stride = Stride(one, Constant(axis.operand_stride))
        else:
            operand_stride = Stride.of(axis.operand_stride, unit)
        overlaps = 1 < share.steps <= min(stop - start for start, stop in map(share.extent, boxes))
        stores_vectors = fast and share.width > 1
        packed = AxisArguments(
            KIND=Constant(share.map.kind),
            map=share.map.arguments(Packing(bits, unit, 1 if share.vectors else share.width, loop)),
            stop=axis.length // share.width,
            shares=_shares(share, boxes[0], bits),
            operand_stride=operand_stride,
            result_stride=Stride(one, one) if stores_vectors else Stride.of(axis.result_stride, tile.fast.width),
            STEPS=Constant(share.steps),
            STEP_SLOTS=Constant(next_power_of_2(share.steps)),
            STEP_BITS=Constant((share.steps - 1).bit_length()),
            STEP_DIM=Constant(0 if fast else 3 if share in walked[1:] else 2),
            OVERLAPS=Constant(overlaps),
            LOAD_HOPS=Constant(overlaps and share.map.evenly_spaced and fast == (tile.variant == "transposed")),
            WIDTH=Constant(share.width),
            LOAD_WIDTH=Constant(share.load_width),
            FAST=Constant(fast),
            TAPS=Constant(tile.loop_terms if share is innermost else 1 if loop else share.map.taps),
            LOOP=Constant(loop),
            BORDER_BIT=Constant(1 << skipped.index(share) if share in skipped else 0),
            COLUMN=Constant(_BOX_COLUMNS + _RANGE_COLUMNS * cut.index(share) if share in cut else 0),
        )
        arguments.append(packed)
    return tuple(arguments)


def _tile_arguments(
    problem: Problem, tile: Tile, axes: tuple[AxisArguments, ...], count: int, bits: int
) -> TileArguments:
    summed = [at for at, share in enumerate(tile.shares) if share.map.kind.endswith("_grad")]
    origin = sum(share.map.origin * (share.load_width or share.axis.operand_stride) for share in tile.shares)
    width, load_width = tile.fast.width, tile.fast.load_width or tile.fast.width
    return TileArguments(
        count=count,
        origin=Stride.of(origin, _load_unit(tile)),
        AXES=Constant(len(axes)),
        POSITIONS=Constant(tile.positions),
        SUM_ORDER=(*map(Constant, sorted(summed, key=lambda at: tile.shares[at].axis.logical)), Constant(-1)),
        SUMS=Constant(problem.backward),
        TRANSPOSED=Constant(tile.variant == "transposed"),
        REPEAT=Constant(max(width // load_width, 1)),
        FOLD=Constant(max(load_width // width, 1)),
        BORDERS=Constant(sum(axis.BORDER_BIT.value > 0 for axis in axes)),
        INDEX_BITS=Constant(bits),
        ROW=Constant(0),
        BOXES=Constant(1),
    )
