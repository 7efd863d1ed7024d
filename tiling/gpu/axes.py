"""A problem as a list of axes, each with its index map and strides, in the order that threads run through them."""

import math
from dataclasses import dataclass, replace

from tiling.ascend.plans import Box, Span, Split
from tiling.gpu.maps import COPY, Map, PadMap, UnfoldGradMap
from tiling.gpu.nearest_maps import NearestGradMap, NearestMap, nearest_maps
from tiling.problems import Pad, Problem, Shape, Unfold, Upsample


@dataclass(frozen=True)
class Axis:
    map: Map
    length: int
    operand_stride: int
    result_stride: int
    logical: int  # its place in the result's shape, which fixes the order of additions
    cut: int | None = None  # the axis of the split's view that it belongs to, unless all boxes span that axis
    chained: bool = False  # whether it is one of several that make up the view's first axis

    @property
    def is_planes(self) -> bool:
        """Batch and channels seldom change from call to call, so a compile may be fitted to their number."""
        return self.logical < 2 and self.map == COPY

    def span(self, box: Box) -> Span:
        """Boxes cut a chain of axes as a run of positions, and not axis by axis."""
        return (0, self.length) if self.cut is None or self.chained else box[self.cut]


def result_axes(problem: Problem, operand_strides: Shape, result_strides: Shape, split: Split | None) -> list[Axis]:
    """The result's axes, fastest first, with those that do nothing dropped and neighbours merged."""
    maps, strides = _maps(problem, operand_strides)
    shape = problem.result_shape or (1,)
    fields = zip(maps, shape, strides, result_strides or (1,), range(len(shape)), _cuts(shape, split), strict=True)
    axes = [Axis(*values) for values in fields]
    axes = [axis for axis in reversed(axes) if axis.length > 1 or axis.map != COPY] or [axes[-1]]

    first = _merged([axis for axis in axes if axis.cut == 0])
    others = _merged(sorted((axis for axis in axes if axis.cut != 0), key=_memory_order))
    if len(first) > 1:
        return others + [replace(axis, chained=True) for axis in first]
    return sorted(others + first, key=_memory_order)


def in_periods(axis: Axis) -> tuple[Axis, Axis] | None:
    """A periodic nearest axis as one period and a plain axis of periods, along which a thread can step cheaply."""
    if not isinstance(axis.map, NearestMap) or axis.cut is not None or not (period := axis.map.period()):
        return None
    length, operand_length = period.outputs, period.inputs
    if isinstance(period, NearestGradMap):
        length, operand_length = operand_length, length
    strides = axis.operand_stride * operand_length, axis.result_stride * length
    return replace(axis, map=period, length=length), Axis(COPY, axis.length // length, *strides, axis.logical)


def _maps(problem: Problem, strides: Shape) -> tuple[list[Map], Shape]:
    """An index map and an operand stride for each axis of the result."""
    maps = [COPY] * max(len(problem.input_shape), 1)
    if math.prod(problem.operand_shape) == 0:  # every sum is empty: a crop that keeps nothing says just that
        length = (problem.input_shape or (1,))[-1]
        return [*maps[1:], PadMap.of("circular", length, -length, 0).adjoint(length)], (0,) * len(maps)
    match problem:
        case Upsample():
            sizes = enumerate(zip(problem.input_size, problem.output_size, strict=True))
            forward = [NearestMap.of(*size, problem.step(axis), problem.exact) for axis, size in sizes]
            maps[2 : 2 + len(forward)] = nearest_maps(forward, problem.backward)
        case Pad():
            for axis, (length, sides) in enumerate(zip(problem.input_shape, problem.sides, strict=True)):
                if any(sides):
                    pad = PadMap.of(problem.mode, length, *sides)
                    maps[axis] = pad.adjoint(length) if problem.backward else pad
        case Unfold() if problem.input_shape:
            dim, length = problem.dim, problem.length
            step, window_stride = (problem.step, strides[dim]) if problem.windows > 1 else (problem.size, 0)
            maps[dim] = UnfoldGradMap(length, problem.size, step, problem.windows, window_stride)
            strides = (*strides[:dim], strides[-1], *strides[dim + 1 : -1])
    return maps, strides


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


def _merged(axes: list[Axis]) -> list[Axis]:
    """Joins plain neighbours that are one evenly spaced run in both tensors."""
    merged = axes[:1]
    for outer in axes[1:]:
        inner = merged[-1]
        continued = inner.length * inner.operand_stride, inner.length * inner.result_stride
        plain = inner.map == outer.map == COPY and inner.cut == outer.cut
        if plain and (outer.operand_stride, outer.result_stride) == continued:
            merged[-1] = replace(inner, length=inner.length * outer.length)
        else:
            merged.append(outer)
    return merged
