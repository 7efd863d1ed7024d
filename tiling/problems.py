"""Checked, immutable descriptions of one call of an operator.

`input_shape` is always the shape of the forward operator's input. The *operand* is what the call reads and the
*result* what it writes, so for a gradient the result has `input_shape`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tiling import checks
from tiling.arithmetic import f32
from tiling.checks import RefusedValueError
from tiling.layouts import has_channels_last

Shape = tuple[int, ...]

PAD_MODES = ("circular", "reflect")
_LAYOUTS = ("contiguous", "channels_last")
_PAD_ENTRIES = {"circular_pad_grad": (4, 6), "reflection_pad3d_grad": (6,), "pad_grad": (2, 4, 6)}


@dataclass(frozen=True)
class Problem:
    dtype: str
    input_shape: Shape
    backward: bool
    layout: str

    @property
    def output_shape(self) -> Shape:
        """The shape of the forward operator's output."""
        raise NotImplementedError

    @property
    def operand_shape(self) -> Shape:
        return self.output_shape if self.backward else self.input_shape

    @property
    def result_shape(self) -> Shape:
        return self.input_shape if self.backward else self.output_shape

    @property
    def element_bytes(self) -> int:
        return checks.ELEMENT_BYTES[self.dtype]


@dataclass(frozen=True)
class Upsample(Problem):
    output_size: Shape
    scales: tuple[float | None, ...]
    exact: bool

    @property
    def input_size(self) -> Shape:
        return self.input_shape[2 : 2 + len(self.output_size)]

    @property
    def output_shape(self) -> Shape:
        return self.input_shape[:2] + self.output_size + self.input_shape[2 + len(self.output_size) :]

    def step(self, axis: int) -> float:
        """How far the source moves, in single precision, for each output along spatial `axis`."""
        inputs, outputs, scale = self.input_size[axis], self.output_size[axis], self.scales[axis]
        if len(self.output_size) == 2 and inputs == outputs:
            return 1.0
        return f32(f32(inputs) / f32(outputs) if scale is None else 1 / scale)


@dataclass(frozen=True)
class Pad(Problem):
    pad: tuple[int, ...]
    mode: str

    @property
    def sides(self) -> tuple[tuple[int, int], ...]:
        """The (left, right) pads of every axis, in the order of the axes."""
        return _sides(self.pad, len(self.input_shape))

    @property
    def output_shape(self) -> Shape:
        return tuple(n + left + right for n, (left, right) in zip(self.input_shape, self.sides, strict=True))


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


def _sides(pad: tuple[int, ...], rank: int) -> tuple[tuple[int, int], ...]:
    return ((0, 0),) * (rank - len(pad) // 2) + tuple(zip(pad[-2::-2], pad[::-2], strict=True))


def _either(values: tuple[int, ...]) -> str:
    return " or ".join(map(str, values))


def _dtype(dtype: Any) -> str:
    return checks.choice("dtype", dtype, checks.ELEMENT_BYTES)


def _upsample(
    ranks: dict[str, tuple[int, ...]],
    backward: bool,
    /,
    *,
    dtype: str,
    input_shape: Any,
    output_size: Any,
    scales: Any = None,
    exact: bool = False,
    layout: str | None = None,
) -> Upsample:
    layout = checks.choice("layout", "contiguous" if layout is None else layout, ranks)
    shape = checks.shape("input_shape", input_shape)
    if len(shape) not in ranks[layout]:
        blocked = "; rank 5 needs layout='nc1hwc0'" if len(shape) == 5 and "nc1hwc0" in ranks else ""
        raise RefusedValueError(f"input_shape must have rank {_either(ranks[layout])}, got {shape}{blocked}")
    axes = 2 if layout == "nc1hwc0" else len(shape) - 2
    if 0 in shape[2 : 2 + axes]:
        raise RefusedValueError(f"input_shape must have spatial lengths of at least 1, got {shape}")
    size = checks.shape("output_size", checks.per_axis("output_size", output_size, axes), least=1)
    factors = tuple(checks.scale("scales", scale) for scale in checks.per_axis("scales", scales, axes))
    return Upsample(_dtype(dtype), shape, backward, layout, size, factors, checks.flag("exact", exact))


def _pad_entries(pad: Any, entries: tuple[int, ...], shape: Shape) -> tuple[int, ...]:
    amounts = checks.integers("pad", pad)
    if len(amounts) not in entries:
        raise RefusedValueError(f"pad must have {_either(entries)} entries, got {len(amounts)}: {amounts}")
    ranks = len(amounts) // 2 + 1, len(amounts) // 2 + 2
    if len(shape) not in ranks:
        raise RefusedValueError(
            f"a pad of {len(amounts)} entries needs a tensor of rank {_either(ranks)}, got shape {shape}"
        )
    return amounts


def _check_sides(mode: str, axis: int, n: int, left: int, right: int) -> None:
    came = f"got ({left}, {right}) for axis {axis}, of length {n}"
    if mode == "reflect" and max(left, right) >= n:
        raise RefusedValueError(f"pad must be less than the length that it reflects: {came}")
    kept = n + left + right if mode == "reflect" else n + min(left, 0) + min(right, 0)
    if kept < 0:
        raise RefusedValueError(f"pad must not crop more than there is: {came}")
    if mode == "circular" and max(left, right) > kept:
        raise RefusedValueError(f"pad must wrap at most once around the {kept} elements that cropping leaves: {came}")


def _pad(
    entries: tuple[int, ...],
    backward: bool,
    mode: str,
    /,
    *,
    dtype: str,
    input_shape: Any,
    pad: Any,
    layout: str | None = None,
) -> Pad:
    layout = checks.choice("layout", "contiguous" if layout is None else layout, _LAYOUTS)
    shape = checks.shape("input_shape", input_shape)
    problem = Pad(_dtype(dtype), shape, backward, layout, _pad_entries(pad, entries, shape), mode)
    for axis in range(len(shape) - len(problem.pad) // 2, len(shape)):
        _check_sides(mode, axis, shape[axis], *problem.sides[axis])
    checks.shape("input_shape plus pad", problem.output_shape)
    if layout == "channels_last" and not has_channels_last(len(shape), len(problem.pad) // 2):
        raise RefusedValueError(
            f"layout channels_last needs a batched 2-D or 3-D pad, got shape {shape}, pad {problem.pad}"
        )
    return problem


def _any_pad(backward: bool, /, *, mode: str, **arguments: Any) -> Pad:
    return _pad(_PAD_ENTRIES["pad_grad"], backward, checks.choice("mode", mode, PAD_MODES), **arguments)


def _unfold(*, dtype: str, input_shape: Any, dim: Any, size: Any, step: Any) -> Unfold:
    shape = checks.shape("input_shape", input_shape)
    dim, size, step = checks.integer("dim", dim), checks.integer("size", size), checks.integer("step", step)
    rank = max(len(shape), 1)
    if not -rank <= dim < rank:
        raise RefusedValueError(f"dim must be from {-rank} to {rank - 1} for input_shape {shape}, got {dim}")
    if step < 1:
        raise RefusedValueError(f"step must be at least 1, got {step}")
    problem = Unfold(_dtype(dtype), shape, True, "contiguous", dim % rank, size, step)
    if not 0 <= size <= problem.length:
        raise RefusedValueError(f"size must be from 0 to {problem.length}, the length of axis {dim}, got {size}")
    return problem


OPERATORS: dict[str, Callable[..., Problem]] = {
    "upsample_nearest": partial(_upsample, dict.fromkeys(_LAYOUTS, (3, 4, 5)), False),
    "upsample_nearest2d_grad": partial(_upsample, dict.fromkeys(_LAYOUTS, (3, 4)) | {"nc1hwc0": (5,)}, True),
    "upsample_nearest3d_grad": partial(_upsample, dict.fromkeys(_LAYOUTS, (5,)), True),
    "unfold_grad": _unfold,
    "circular_pad_grad": partial(_pad, _PAD_ENTRIES["circular_pad_grad"], True, "circular"),
    "reflection_pad3d_grad": partial(_pad, _PAD_ENTRIES["reflection_pad3d_grad"], True, "reflect"),
    "pad": partial(_any_pad, False),
    "pad_grad": partial(_any_pad, True),
}


def problem(op: str, **arguments: Any) -> Problem:
    """The checked problem for operator `op`. Raises ValueError or TypeError, naming the argument at fault."""
    return OPERATORS[checks.choice("op", op, OPERATORS)](**arguments)


def unpadded_shape(op: str, padded_shape: Shape, pad: Any) -> Shape:
    """The `input_shape` of the pad gradient `op` whose operand has `padded_shape`."""
    amounts = _pad_entries(pad, _PAD_ENTRIES[op], padded_shape)
    sides = _sides(amounts, len(padded_shape))
    shape = tuple(n - left - right for n, (left, right) in zip(padded_shape, sides, strict=True))
    if min(shape) < 0:
        raise RefusedValueError(
            f"grad must be at least as long as its pads, got shape {padded_shape} and pad {amounts}"
        )
    return shape
