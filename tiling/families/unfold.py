"""The gradient of `Tensor.unfold`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from tiling import checks
from tiling.checks import RefusedTypeError, RefusedValueError
from tiling.families.window_maps import FoldedMap, whole_windows
from tiling.gpu.maps import Alignment, Fold, Map, Usage, Vectors, Windows
from tiling.gpu.parameters import Constant, Divisor, Stride
from tiling.layouts import LAYOUTS
from tiling.problems import Problem, Shape, Stated


@dataclass(frozen=True)
class Unfold(Problem):
    dim: int
    size: int
    step: int

    @property
    def length(self) -> int:
        """Of the unfolded axis. A 0-dimensional input counts as one element."""
        return self.input_shape[self.dim] if self.input_shape else 1

    @property
    def windows(self) -> int:
        return (self.length - self.size) // self.step + 1

    @property
    def output_shape(self) -> Shape:
        if not self.input_shape:
            return (self.size,)
        return (*self.input_shape[: self.dim], self.windows, *self.input_shape[self.dim + 1 :], self.size)

    def maps(self, operand_strides: Shape) -> dict[int, Map]:
        step, stride = (self.step, operand_strides[self.dim]) if self.windows > 1 else (self.size, 0)
        return {self.dim: UnfoldGradMap(self.size, step, self.windows, stride)} if self.input_shape else {}

    def axis_strides(self, operand_strides: Shape) -> Shape:
        return (*operand_strides[: self.dim], operand_strides[-1], *operand_strides[self.dim + 1 : -1])


def _unfold(stated: Stated, /, dim: Any, size: Any, step: Any) -> Unfold:
    if stated.layout is not None:
        raise RefusedTypeError(f"unfold_grad takes no layout, got {stated.layout!r}")
    dim, size, step = checks.integer("dim", dim), checks.integer("size", size), checks.integer("step", step)
    shape, rank = stated.input_shape, max(len(stated.input_shape), 1)
    if not -rank <= dim < rank:
        raise RefusedValueError(f"dim must be from {-rank} to {rank - 1} for input_shape {shape}, got {dim}")
    if step < 1:
        raise RefusedValueError(f"step must be at least 1, got {step}")
    problem = Unfold(*stated.checked(LAYOUTS), dim % rank, size, step)
    if not 0 <= size <= problem.length:
        raise RefusedValueError(f"size must be from 0 to {problem.length}, the length of axis {dim}, got {size}")
    return problem


OPERATORS = {"unfold_grad": _unfold}


class UnfoldParameters(NamedTuple):
    size: int
    step: Divisor
    shift: int | Constant  # the step again
    windows: int
    window_stride: Stride
    terms: int
    LANES: int


@dataclass(frozen=True)
class UnfoldGradMap(Map):
    """The axis's operand stride leads along a window, and `window_stride` from one window to the next."""

    functions = "unfold.GRADIENT"
    cost = 12
    loops = True
    size: int
    step: int
    windows: int
    window_stride: int
    lanes: int = 1  # so many neighbours all count their terms from the first window of any of them
    fitted: bool = False  # whether its step and stride are compiled in; then addresses cost nothing

    @property
    def _windows(self) -> Windows:
        return Windows(self.size, self.step, self.windows, self.window_stride)

    @cached_property
    def terms(self) -> int:
        return self._windows.terms(self.lanes)

    @property
    def strides(self) -> tuple[int, ...]:
        return (self.window_stride,)

    def unbroken(self, length: int) -> int:
        return self.size if self.window_stride > self.size else length

    def in_vectors(self, width: int) -> Vectors | None:
        if self.size % width or self.step % width or self.window_stride % width:
            return None
        return Vectors(replace(self, size=self.size // width, step=self.step // width), width)

    def in_groups(self, lanes: int, fitted: bool) -> Map:
        return replace(self, lanes=lanes, fitted=fitted)

    def in_windows(self, length: int, alignment: Alignment) -> Map | None:
        return whole_windows(self, length, alignment)

    def folded(self) -> Fold | None:
        return Fold(FoldedMap(self), self.step) if self.window_stride == 1 and self.size else None

    def as_windows(self) -> Windows | None:
        return self._windows if self.size else None

    def parameters(self, usage: Usage) -> UnfoldParameters:
        step, stride = Divisor.of(self.step, usage.bits), Stride.of(self.window_stride, usage.unit)
        shift = Constant(self.step) if self.fitted else self.step
        stride = Stride(Constant(1), self.window_stride) if self.fitted else stride
        return UnfoldParameters(self.size, step, shift, self.windows, stride, self.terms, self.lanes)
