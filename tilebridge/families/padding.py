"""Padding, for the commands."""

from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from reference import padding
from tilebridge.families.base import Box
from tilebridge.families.sourced import SourcedFamily
from tilebridge.presenting.spelling import name, numbers
from tiling.families.pad_maps import MODES
from tiling.families.padding import Pad

_ANY_MODE = ("pad", "pad_grad")
_MODES = {**{mode: mode for mode in MODES}, "reflection": "reflect", "replication": "replicate"}


class PadFamily(SourcedFamily):
    problem_type, operators = Pad, ("circular_pad_grad", "reflection_pad3d_grad", *_ANY_MODE)
    aliases = {f"{op}_backward": f"{op}_grad" for op in ("circular_pad", "reflection_pad3d", "pad")}
    options = {
        "pad": (str, "In F.pad order, last axis first: 1,1,2,2."),
        "mode": (str, f"Of pad and pad_grad: {', '.join(MODES)}."),
    }
    optional = "mode", "layout"
    problem: Pad

    @staticmethod
    def parse(op: str, given: dict[str, Any]) -> dict[str, Any]:
        if ("mode" in given) != (op in _ANY_MODE):
            raise ValueError(f"{op} {'does not take' if 'mode' in given else 'needs'} --mode")
        mode = {"mode": name("mode", given["mode"], _MODES)} if "mode" in given else {}
        return {"pad": numbers("--pad", given["pad"], int, "1,1,2,2"), **mode}

    @property
    def _mode(self) -> dict[str, str]:
        return {"mode": self.problem.mode} if self.op in _ANY_MODE else {}

    def keywords(self) -> dict[str, Any]:
        return dict(pad=list(self.problem.pad), **self._mode, layout=self.problem.layout)

    def call(self, backend: ModuleType, operand: Any, **options: Any) -> Any:
        return getattr(backend, self.op)(operand, self.problem.pad, **self._mode, **options)

    def pytorch_source(self) -> str:
        return f"torch.nn.functional.pad(x, {self.problem.pad}, mode={self.problem.mode!r})"

    @property
    def axes(self) -> list[int]:
        return [axis for axis, sides in enumerate(self.problem.sides) if any(sides)]

    def source(self, axis: int, outputs: np.ndarray) -> np.ndarray:
        return padding.source(self.problem.mode, self.problem.input_shape[axis], *self.problem.sides[axis], outputs)

    def stretches(self, axis: int) -> list[range]:
        (left, right), length = self.problem.sides[axis], self.problem.output_shape[axis]
        return [range(*ends) for ends in pairwise(np.clip([0, left, length - right, length], 0, length).tolist())]

    def borders(self, box: Box, room: int) -> dict[int, np.ndarray]:
        """Where a pad adds its terms."""
        return {axis: count > 1 for axis, count in self.counts(box, room).items()}
