"""A case is an operator with a problem: all that a backend needs besides the operand."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from tilebridge.families import BY_PROBLEM, OPERATORS, Family
from tiling import ascend, checks, families
from tiling.ascend import platforms
from tiling.ascend.plans import Plan, Unsupported
from tiling.problems import Problem

DEFAULT_PLATFORM = "ascend910b3"
_CHUNK = 2**22


def describe_platform(platform: Any) -> str | dict[str, int]:
    """A platform's name, or its fields if it has none, ready for JSON."""
    resolved = platforms.resolve(platform)
    if isinstance(platform, str):
        return platforms.canonical(platform)
    return "ascend310p" if isinstance(resolved, platforms.Platform310P) else dict(vars(resolved))


@dataclass(frozen=True)
class Case:
    op: str
    problem: Problem

    @staticmethod
    def of(op: str, /, **keywords: Any) -> "Case":
        return Case(op, families.problem(op, **keywords))

    @staticmethod
    def checked(op: str, keywords: dict[str, Any]) -> "Case":
        """A case of an operator that the commands take."""
        return Case.of(checks.choice("op", op, OPERATORS), **keywords)

    @cached_property
    def family(self) -> Family:
        return BY_PROBLEM[type(self.problem)](self.op, self.problem)

    def check_runnable(self) -> None:
        """Refuses a case that could be planned, but not run here."""
        problem = self.problem
        if problem.sums and problem.dtype not in checks.SUMMED_DTYPES:
            raise ValueError(f"{self.op} takes the dtypes {', '.join(checks.SUMMED_DTYPES)}, got {problem.dtype}")
        shapes = problem.operand_shape, problem.result_shape
        needed = 2 * problem.element_bytes * sum(map(math.prod, shapes))
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if needed > memory:
            raise ValueError(f"this problem needs about {needed} bytes of memory, and the machine has {memory}")

    def in_channels_last(self) -> "Case":
        """The same in that layout, if the operator has one for this shape."""
        try:
            return Case.of(self.op, **self.keywords() | {"layout": "channels_last"})
        except (ValueError, TypeError):
            return self

    def describe(self) -> dict[str, Any]:
        shapes = {"operand_shape": list(self.problem.operand_shape), "result_shape": list(self.problem.result_shape)}
        return {"op": self.op, "problem": self.keywords(), **shapes}

    @property
    def dtype(self) -> np.dtype:
        import ml_dtypes  # slow to import, and planning does not need it

        name = self.problem.dtype
        return np.dtype(getattr(ml_dtypes, name, name))

    def keywords(self) -> dict[str, Any]:
        """The keywords of `tiling.plan` and of `Case.of`, ready for JSON."""
        return {"dtype": self.problem.dtype, "input_shape": list(self.problem.input_shape), **self.family.keywords()}

    def plan(self, platform: Any) -> Plan:
        return ascend.plan_problem(self.op, platforms.resolve(platform), self.problem)

    def plan_summary(self, platform: Any) -> dict[str, Any]:
        try:
            plan = self.plan(platform)
        except Unsupported as refusal:
            return {"refused": refusal.reason, "detail": refusal.detail}
        return {"key": plan.key, "variant": plan.variant, "block_count": len(plan.blocks)}

    def call(self, backend: ModuleType, operand: Any, **options: Any) -> Any:
        """Calls the operator of `backend`, which is `reference` or `triton_kernels`."""
        return self.family.call(backend, operand, **options)

    def random_operand(self, seed: int = 0) -> np.ndarray:
        """Standard normal values rounded to the dtype, or random bits for a dtype that has no gradient."""
        generator, shape = np.random.default_rng(seed), self.problem.operand_shape
        if self.problem.dtype not in checks.SUMMED_DTYPES:
            bound, count = 2 if self.problem.dtype == "bool" else 256, math.prod(shape) * self.dtype.itemsize
            return generator.integers(bound, size=count, dtype=np.uint8).view(self.dtype).reshape(shape)
        values = np.empty(math.prod(shape), self.dtype)
        for start in range(0, values.size, _CHUNK):
            values[start : start + _CHUNK] = generator.standard_normal(min(_CHUNK, values.size - start))
        return values.reshape(shape)
