"""Nearest upsampling, for the commands."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from reference import nearest
from tilebridge.families.resizing import ResizingFamily, other_scales
from tilebridge.families.sourced import SourcedFamily
from tiling.families.nearest import Upsample

_TRIED_TWICE = 6


class NearestFamily(ResizingFamily, SourcedFamily):
    problem_type, operators = Upsample, ("upsample_nearest", "upsample_nearest2d_grad", "upsample_nearest3d_grad")
    aliases = {
        **{f"upsample_nearest{axes}d": "upsample_nearest" for axes in (1, 2, 3)},
        **{f"upsample_nearest{axes}d_backward": f"upsample_nearest{max(axes, 2)}d_grad" for axes in (1, 2, 3)},
    }
    options = {**ResizingFamily.options, "exact": (bool, "Nearest-exact instead of nearest.")}
    optional = *options, "layout"
    problem: Upsample

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"exact": self.problem.exact}

    def slips(self) -> Iterator[tuple[str, dict[str, Any]]]:
        exact = self.problem.exact
        other = "nearest: leave out --exact" if exact else "nearest-exact: add --exact"
        yield f"it was made with {other}", {"exact": not exact}
        for at, (cause, scales) in enumerate(other_scales(self.problem)):
            yield cause, {"scales": scales}
            if at < _TRIED_TWICE:
                yield f"{cause}; and with {other}", {"scales": scales, "exact": not exact}

    def call(self, backend: ModuleType, operand: Any, **options: Any) -> Any:
        problem = self.problem
        shape = problem.input_shape if problem.backward else problem.output_size
        options |= {"layout": "nc1hwc0"} if problem.layout == "nc1hwc0" else {}
        return getattr(backend, self.op)(operand, shape, scales=problem.scales, exact=problem.exact, **options)

    def pytorch_source(self) -> str:
        problem = self.problem
        name = f"{'_upsample_nearest_exact' if problem.exact else 'upsample_nearest'}{len(problem.output_size)}d"
        resize = f"torch.ops.aten.{name}.default"  # unlike F.interpolate, it takes a size together with scales
        arguments = ", ".join(map(repr, (problem.output_size, *problem.scales)))
        if problem.layout == "nc1hwc0":
            images = f"{resize}(x.flatten(0, 1).permute(0, 3, 1, 2), {arguments})"
            return f"{images}.permute(0, 2, 3, 1).unflatten(0, x.shape[:2])"
        return f"{resize}(x, {arguments})"

    def source(self, axis: int, outputs: np.ndarray) -> np.ndarray:
        problem = self.problem
        lengths = problem.input_shape[axis], problem.output_shape[axis]
        return nearest.source(outputs, *lengths, problem.scales[axis - 2], problem.exact, len(problem.scales))
