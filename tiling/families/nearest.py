"""Nearest and nearest-exact upsampling, and their gradients."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from tiling import checks
from tiling.arithmetic import f32
from tiling.checks import RefusedValueError
from tiling.families.nearest_maps import NearestMap, cheapest_maps
from tiling.families.resizing import Resizing, size_and_scales
from tiling.gpu.maps import Map
from tiling.layouts import LAYOUTS
from tiling.problems import Shape, Stated

_Ranks = dict[str, tuple[int, ...]]  # that each layout may have


@dataclass(frozen=True)
class Upsample(Resizing):
    exact: bool

    def step(self, axis: int) -> float:
        """How far the source moves, in single precision, for each output along spatial `axis`."""
        inputs, outputs, scale = self.input_size[axis], self.output_size[axis], self.scales[axis]
        if len(self.output_size) == 2 and inputs == outputs:
            return 1.0
        return f32(f32(inputs) / f32(outputs) if scale is None else 1 / scale)

    def maps(self, operand_strides: Shape) -> dict[int, Map]:
        sizes = enumerate(zip(self.input_size, self.output_size, strict=True))
        forward = [NearestMap.of(*size, self.step(axis), self.exact) for axis, size in sizes]
        return dict(enumerate(cheapest_maps(forward, self.backward), 2))


def _upsample(ranks: _Ranks, stated: Stated, /, output_size: Any, scales: Any = None, exact: bool = False) -> Upsample:
    _, shape, _, layout = stated = stated.checked(ranks)
    if len(shape) not in ranks[layout]:
        blocked = "; rank 5 needs layout='nc1hwc0'" if len(shape) == 5 and "nc1hwc0" in ranks else ""
        raise RefusedValueError(f"input_shape must have rank {checks.either(ranks[layout])}, got {shape}{blocked}")
    size, factors = size_and_scales(shape, 2 if layout == "nc1hwc0" else len(shape) - 2, output_size, scales)
    return Upsample(*stated, size, factors, checks.flag("exact", exact))


OPERATORS = {
    "upsample_nearest": partial(_upsample, dict.fromkeys(LAYOUTS, (3, 4, 5))),
    "upsample_nearest2d_grad": partial(_upsample, dict.fromkeys(LAYOUTS, (3, 4)) | {"nc1hwc0": (5,)}),
    "upsample_nearest3d_grad": partial(_upsample, dict.fromkeys(LAYOUTS, (5,))),
}
