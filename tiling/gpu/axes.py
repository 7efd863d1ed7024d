"""A problem as a list of axes, each with its index map and strides, in the order that threads run through them."""

from itertools import pairwise
from typing import NamedTuple

from tiling.gpu.maps import COPY, EmptyMap, Map
from tiling.problems import Problem, Shape
from tiling.splits import Box, Span, Split


class Axis(NamedTuple):
    map: Map
    length: int
    operand_stride: int
    result_stride: int
    logical: int  # its place in the result's shape, which fixes the order of additions
    cut: int | None = None  # the axis of the split's view that it belongs to, unless all boxes span that axis
    flattened: bool = False  # whether it is one of several that make up the view's first axis

    @property
    def operand_length(self) -> int:
        """For a map whose runs of terms cover the operand's axis."""
        return round(self.length * self.map.density)

    @property
    def is_planes(self) -> bool:
        """Batch and channels seldom change from call to call, so a compile may be fitted to their number."""
        return self.logical < 2 and self.map is COPY

    def has_strides(self, operand: int, result: int) -> bool:
        return (self.operand_stride, self.result_stride) == (operand, result)

    def span(self, box: Box) -> Span:
        """Boxes cut flattened axes as one run of positions, and not axis by axis."""
        return (0, self.length) if self.cut is None or self.flattened else box[self.cut]


def result_axes(problem: Problem, operand_strides: Shape, result_strides: Shape, split: Split | None) -> list[Axis]:
    """The result's axes, fastest first, with those that do nothing dropped and neighbours merged."""
    shape = problem.result_shape or (1,)
    mapped, strides = problem.maps(operand_strides), problem.axis_strides(operand_strides)
    if 0 in problem.operand_shape:
        mapped, strides = {len(shape) - 1: EmptyMap()}, (0,) * len(shape)
    maps = [mapped.get(axis, COPY) for axis in range(len(shape))]
    fields = zip(maps, shape, strides, result_strides or (1,), range(len(shape)), _cuts(shape, split), strict=True)
    axes = [Axis(*values) for values in fields]
    axes = [axis for axis in reversed(axes) if axis.length > 1 or axis.map is not COPY] or [axes[-1]]

    first = merged([axis for axis in axes if axis.cut == 0])
    others = merged(sorted((axis for axis in axes if axis.cut != 0), key=_memory_order))
    if len(first) > 1:
        return others + [axis._replace(flattened=True) for axis in first]
    return sorted(others + first, key=_memory_order)


def along_memory(split: Split, shape: Shape, result_strides: Shape) -> Split:
    """Lanes cannot run along a flattened axis, so the split is cut finer if the result's fastest would be one."""
    held = [axis for axis, cut in enumerate(_cuts(shape, split)) if cut == 0]
    fastest = min(range(len(shape)), key=lambda axis: (shape[axis] == 1, result_strides[axis]))
    in_order = all(result_strides[a] == result_strides[b] * shape[b] for a, b in pairwise(held))
    return split.unflattened(shape[: held[-1] + 1]) if fastest in held and not in_order else split


def in_periods(axis: Axis) -> tuple[Axis, Axis] | None:
    """A periodic axis as one period and a plain axis of periods, along which a thread can step cheaply."""
    if axis.cut is not None or not (period := axis.map.period()):
        return None
    strides = axis.operand_stride * period.operand_length, axis.result_stride * period.length
    periods = Axis(COPY, axis.length // period.length, *strides, axis.logical)
    return axis._replace(map=period.map, length=period.length), periods


def by_outer_periods(axes: list[Axis]) -> list[Axis]:
    """With the slowest mapped axis in periods, if it has them and they continue through all slower axes."""
    at = len(axes) - 1 - (axes[-1].map is COPY and len(axes) > 1)
    parts = in_periods(axes[at])
    outer = merged([parts[1], *axes[at + 1 :]]) if parts else []
    return [*axes[:at], parts[0], *outer] if parts and len(outer) == 1 else axes


def _cuts(shape: Shape, split: Split | None) -> list[int | None]:
    """For each axis of `shape`, the axis of the view that holds it, if some box covers only a part of that."""
    cuts: list[int | None] = [None] * len(shape)
    if split is None:
        return cuts
    axis = 0
    for at, length in enumerate(split.view):
        partial = any(box[at] != (0, length) for block in split.blocks for box in block)
        covered = 1
        while covered < length:
            covered *= shape[axis]
            cuts[axis] = at if partial and shape[axis] > 1 else None
            axis += 1
    return cuts


def _memory_order(axis: Axis) -> tuple[bool, int]:
    return axis.length == 1, axis.result_stride


def merged(axes: list[Axis]) -> list[Axis]:
    """Joins plain neighbours that are one evenly spaced run in both tensors."""
    joined = axes[:1]
    for outer in axes[1:]:
        inner = joined[-1]
        continued = inner.length * inner.operand_stride, inner.length * inner.result_stride
        plain = inner.map is outer.map is COPY and inner.cut == outer.cut
        if plain and (outer.operand_stride, outer.result_stride) == continued:
            joined[-1] = inner._replace(length=inner.length * outer.length)
        else:
            joined.append(outer)
    return joined
