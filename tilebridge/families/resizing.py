"""What the commands know of all families that resize."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilebridge.families.base import Box, Family
from tilebridge.presenting.spelling import flag, numbers
from tiling import checks
from tiling.families.resizing import Resizing

_DENOMINATORS = 1, 2, 10, 4, 3, 100, 8, 1000  # of scales that people type, the likeliest first
_TRIED_SCALES = 48


class ResizingFamily(Family):
    options = {
        "output_size": (str, "The forward output's spatial size: 16,16."),
        "scales": (str, "Output over input: 2 or 1.5,2."),
    }
    problem: Resizing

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
        sizes = [math.floor(min(length * (s or 0), 2**62)) for length, s in zip(inputs, scales, strict=True)]
        return {"output_size": sizes, "scales": scales}

    def keywords(self) -> dict[str, Any]:
        problem = self.problem
        scales = list(problem.scales) if any(problem.scales) else None
        return dict(output_size=list(problem.output_size), scales=scales, layout=problem.layout)

    @property
    def axes(self) -> list[int]:
        return list(range(2, 2 + len(self.problem.output_size)))

    def borders(self, box: Box, room: int) -> dict[int, np.ndarray]:
        """The first and the last pixel."""
        last = {axis: self.problem.result_shape[axis] - 1 for axis in self.axes}
        return {axis: np.isin(np.r_[box[axis]], (0, end)) for axis, end in last.items() if end}


def other_scales(problem: Resizing) -> Iterator[tuple[str, list[float] | None]]:
    """No scales, and the round ones that give the same size."""
    if any(problem.scales):
        yield "it was made from a size, and not from a scale: give --output-size in place of --scales", None
    sizes = list(zip(problem.input_size, problem.output_size, strict=True))
    fitting = [
        [s for d in _DENOMINATORS for k in range(12) if int(n * (s := (m * d // n + k) / d)) == m] for n, m in sizes
    ]
    shared = [(scale,) * len(sizes) for scale in fitting[0] if all(scale in each for each in fitting)]
    unequal = itertools.product(*(list(dict.fromkeys(each))[:6] for each in fitting))
    for scales in list(dict.fromkeys([*shared, *unequal]))[:_TRIED_SCALES]:
        if scales != problem.scales:
            yield f"it was made from a scale: give --scales {','.join(map(str, scales))}", list(scales)
