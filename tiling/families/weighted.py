"""Linear and bicubic resizing, and their gradients."""

from dataclasses import dataclass
from typing import Any

from tiling import checks
from tiling.arithmetic import f32
from tiling.checks import RefusedValueError
from tiling.families.nearest_maps import NearestMap, cheapest_maps
from tiling.families.resizing import Resizing, size_and_scales
from tiling.families.weighted_maps import WeightedGradMap, WeightedMap
from tiling.gpu.maps import Map
from tiling.layouts import LAYOUTS
from tiling.problems import Shape, Stated

RANKS = {"linear": 3, "bilinear": 4, "trilinear": 5, "bicubic": 4}
_LARGEST_STEP = 2.0**40  # beyond it the map is the same, and positions could overflow


@dataclass(frozen=True)
class Resize(Resizing):
    mode: str
    align_corners: bool

    @property
    def sums(self) -> bool:
        return True

    def step(self, axis: int) -> float:
        """How far the position moves for each output along spatial `axis`."""
        inputs, outputs, scale = self.input_size[axis], self.output_size[axis], self.scales[axis]
        real: Any = float if self.dtype == "float64" else f32
        if self.align_corners:
            return real(real(inputs - 1) / real(outputs - 1)) if outputs > 1 else 0.0
        return real(real(inputs) / real(outputs) if scale is None else min(1 / scale, _LARGEST_STEP))

    def maps(self, operand_strides: Shape) -> dict[int, Map]:
        if self.input_size == self.output_size:
            return {}
        kind = WeightedGradMap if self.backward else WeightedMap
        sizes = zip(self.input_size, self.output_size, strict=True)
        shared = 0.0 if self.align_corners else 0.5, 4 if self.mode == "bicubic" else 2, self.dtype == "float64"
        every = (kind(inputs, outputs, self.step(axis), *shared) for axis, (inputs, outputs) in enumerate(sizes))
        maps = {axis: map for axis, map in enumerate(every, 2) if not map.is_identity}
        if all(map.inputs == 1 and map.taps == 2 for map in maps.values()):  # every weight is 1
            repeats = [NearestMap.of(1, map.outputs, f32(1 / map.outputs), False) for map in maps.values()]
            return dict(zip(maps, cheapest_maps(repeats, self.backward), strict=True))
        return {**maps}


def _resize(stated: Stated, /, output_size: Any, mode: str, align_corners: bool = False, scales: Any = None) -> Resize:
    shape, rank = stated.input_shape, RANKS[checks.choice("mode", mode, RANKS)]
    if len(shape) != rank:
        raise RefusedValueError(f"input_shape must have rank {rank} for mode {mode!r}, got {shape}")
    fields = *size_and_scales(shape, rank - 2, output_size, scales), mode, checks.flag("align_corners", align_corners)
    return Resize(*stated.checked(LAYOUTS, checks.SUMMED_DTYPES), *fields)


OPERATORS = dict.fromkeys(("resize", "resize_grad"), _resize)
