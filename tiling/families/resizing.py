"""What all families that resize have in common."""

from dataclasses import dataclass
from typing import Any

from tiling import checks
from tiling.checks import RefusedValueError
from tiling.problems import Problem, Shape

Scales = tuple[float | None, ...]


@dataclass(frozen=True)
class Resizing(Problem):
    output_size: Shape
    scales: Scales

    @property
    def input_size(self) -> Shape:
        return self.input_shape[2 : 2 + len(self.output_size)]

    @property
    def output_shape(self) -> Shape:
        return self.input_shape[:2] + self.output_size + self.input_shape[2 + len(self.output_size) :]


def size_and_scales(shape: Shape, axes: int, output_size: Any, scales: Any) -> tuple[Shape, Scales]:
    """Checked, for so many spatial `axes` of an input of `shape`."""
    if 0 in shape[2 : 2 + axes]:
        raise RefusedValueError(f"input_shape must have spatial lengths of at least 1, got {shape}")
    size = checks.shape("output_size", checks.per_axis("output_size", output_size, axes), least=1)
    return size, tuple(checks.scale("scales", scale) for scale in checks.per_axis("scales", scales, axes))
