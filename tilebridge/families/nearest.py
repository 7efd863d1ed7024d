"""Nearest upsampling, for the commands."""

import math
from collections.abc import Callable
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from reference import nearest
from tilebridge.families.base import Box, SourcedFamily
from tilebridge.presenting.spelling import flag, numbers
from tiling import checks
from tiling.families.nearest import Upsample


class NearestFamily(SourcedFamily):
    problem_type, operators = Upsample, ("upsample_nearest", "upsample_nearest2d_grad")
    options = {
        "output_size": (str, "The forward output's spatial size: 16,16."),
        "scales": (str, "Output over input: 2 or 1.5,2."),
        "exact": (bool, "Nearest-exact instead of nearest."),
    }
    optional = *options, "layout"
    problem: Upsample

    @staticmethod
    def parse(op: str, given: dict[str, Any]) -> dict[str, Any]:
        inputs = given["input_shape"][2 : 4 if given.get("layout") == "nc1hwc0" else None]

        def per_axis(keyword: str, convert: Callable[[str], Any], example: str) -> tuple[Any, ...]:
            values = numbers(flag(keyword), given[keyword], convert, example)
            return checks.per_axis(flag(keyword), values[0] if len(values) == 1 else values, len(inputs))

        def scale(text: str) -> float | None:
            return None if text in ("none", "null") else float(text)

        scales = None
        if "scales" in given:
            scales = [checks.scale("--scales", value) for value in per_axis("scales", scale, "2 or 1.5,2")]
        if "output_size" in given:
            return {"output_size": per_axis("output_size", int, "16,16"), "scales": scales}
        if scales is None or None in scales:
            raise ValueError(f"{op} needs --output-size, or --scales for every spatial axis")
        sizes = [math.floor(min(length * (s or 0), 2**63)) for length, s in zip(inputs, scales, strict=True)]
        return {"output_size": sizes, "scales": scales}

    def keywords(self) -> dict[str, Any]:
        problem = self.problem
        scales = list(problem.scales) if any(problem.scales) else None
        return dict(output_size=list(problem.output_size), scales=scales, exact=problem.exact, layout=problem.layout)

    def call(self, backend: ModuleType, operand: Any, **options: Any) -> Any:
        problem = self.problem
        shape = problem.input_shape if problem.backward else problem.output_size
        options |= {"layout": "nc1hwc0"} if problem.layout == "nc1hwc0" else {}
        return getattr(backend, self.op)(operand, shape, scales=problem.scales, exact=problem.exact, **options)

    def pytorch_forward(self, torch: ModuleType, x: Any) -> Any:
        problem = self.problem
        name = f"{'_upsample_nearest_exact' if problem.exact else 'upsample_nearest'}{len(problem.output_size)}d"
        resize = getattr(torch.ops.aten, name).default  # unlike F.interpolate, it takes a size together with scales
        if problem.layout == "nc1hwc0":
            images = resize(x.flatten(0, 1).permute(0, 3, 1, 2), problem.output_size, *problem.scales)
            return images.permute(0, 2, 3, 1).unflatten(0, x.shape[:2])
        return resize(x, problem.output_size, *problem.scales)

    @cached_property
    def sources(self) -> dict[int, np.ndarray]:
        problem = self.problem
        return nearest.sources(problem.input_size, problem.output_size, problem.scales, problem.exact)

    def outputs(self, axis: int, start: int, stop: int) -> slice:
        source = self.sources[axis]  # which never falls
        return slice(*np.searchsorted(source, np.array([start, stop], source.dtype)))

    def borders(self, box: Box) -> dict[int, np.ndarray]:
        """The first and the last pixel."""
        last = {axis: self.problem.result_shape[axis] - 1 for axis in self.sources}
        return {axis: np.isin(np.r_[box[axis]], (0, end)) for axis, end in last.items() if end}
