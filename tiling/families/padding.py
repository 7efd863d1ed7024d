"""Padding in each of `pad_maps.MODES`, and its gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tiling import checks
from tiling.checks import RefusedValueError
from tiling.families.pad_maps import MODES
from tiling.gpu.maps import Map
from tiling.layouts import LAYOUTS, has_channels_last
from tiling.problems import Problem, Shape, Stated

_ENTRIES = {"circular_pad_grad": (4, 6), "reflection_pad3d_grad": (6,), "pad_grad": (2, 4, 6)}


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

    def maps(self, operand_strides: Shape) -> dict[int, Map]:
        axes = enumerate(zip(self.input_shape, self.sides, strict=True))
        forward = {axis: MODES[self.mode](n, *sides) for axis, (n, sides) in axes if any(sides)}
        return {axis: pad.adjoint(self.input_shape[axis]) if self.backward else pad for axis, pad in forward.items()}


def _sides(pad: tuple[int, ...], rank: int) -> tuple[tuple[int, int], ...]:
    return ((0, 0),) * (rank - len(pad) // 2) + tuple(zip(pad[-2::-2], pad[::-2], strict=True))


def _pad_entries(pad: Any, entries: tuple[int, ...], shape: Shape) -> tuple[int, ...]:
    amounts = checks.integers("pad", pad)
    if len(amounts) not in entries:
        raise RefusedValueError(f"pad must have {checks.either(entries)} entries, got {len(amounts)}: {amounts}")
    ranks = len(amounts) // 2 + 1, len(amounts) // 2 + 2
    if len(shape) not in ranks:
        raise RefusedValueError(
            f"a pad of {len(amounts)} entries needs a tensor of rank {checks.either(ranks)}, got shape {shape}"
        )
    return amounts


def _pad(op: str, mode: str, stated: Stated, /, pad: Any) -> Pad:
    shape = stated.input_shape
    problem = Pad(*stated.checked(LAYOUTS), _pad_entries(pad, _ENTRIES[op], shape), mode)
    sides = problem.sides
    for axis in range(len(shape) - len(problem.pad) // 2, len(shape)):
        try:
            MODES[mode](shape[axis], *sides[axis])
        except RefusedValueError as rule:
            came = f"got {sides[axis]} for axis {axis}, of length {shape[axis]}"
            raise RefusedValueError(f"{rule}: {came}") from None
    checks.shape("input_shape plus pad", problem.output_shape)
    if problem.layout == "channels_last" and not has_channels_last(len(shape), len(problem.pad) // 2):
        raise RefusedValueError(
            f"layout channels_last needs a batched 2-D or 3-D pad, got shape {shape}, pad {problem.pad}"
        )
    return problem


def _any_pad(stated: Stated, /, pad: Any, mode: str) -> Pad:
    return _pad("pad_grad", checks.choice("mode", mode, MODES), stated, pad)


def unpadded_shape(op: str, padded_shape: Shape, pad: Any) -> Shape:
    """The `input_shape` of the pad gradient `op` whose operand has `padded_shape`."""
    amounts = _pad_entries(pad, _ENTRIES[op], padded_shape)
    sides = _sides(amounts, len(padded_shape))
    shape = tuple(n - left - right for n, (left, right) in zip(padded_shape, sides, strict=True))
    if min(shape) < 0:
        raise RefusedValueError(
            f"grad must be at least as long as its pads, got shape {padded_shape} and pad {amounts}"
        )
    return shape


OPERATORS: dict[str, Callable[..., Pad]] = {
    "circular_pad_grad": partial(_pad, "circular_pad_grad", "circular"),
    "reflection_pad3d_grad": partial(_pad, "reflection_pad3d_grad", "reflect"),
    **dict.fromkeys(("pad", "pad_grad"), _any_pad),
}
