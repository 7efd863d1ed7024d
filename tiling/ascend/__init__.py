"""Ascend's tiling keys and block splits: one module of rules for each operator."""

import math
from collections.abc import Callable
from typing import Any

from tiling import checks, families
from tiling.ascend import (
    circular_pad_grad,
    platforms,
    reflection_pad3d_grad,
    unfold_grad,
    upsample_nearest,
    upsample_nearest2d_grad,
)
from tiling.ascend.plans import DTYPE_DIGIT, Plan, Unsupported
from tiling.ascend.platforms import Platform, Platform310P
from tiling.families.nearest import Upsample
from tiling.problems import Problem

RULES: dict[str, Callable[[Any, Platform], Plan]] = {
    "upsample_nearest": upsample_nearest.plan,
    "upsample_nearest2d_grad": upsample_nearest2d_grad.plan,
    "unfold_grad": unfold_grad.plan,
    "circular_pad_grad": circular_pad_grad.plan,
    "reflection_pad3d_grad": reflection_pad3d_grad.plan,
}
_CORE_TABLE_ENTRIES = 50


def plan(op: str, platform: str | Platform, **problem: Any) -> Plan:
    """Ascend's tiling of operator `op` on `platform`.

    The keywords are `dtype`, `input_shape` (the forward operator's input) and the operator's own arguments.
    Raises `Unsupported` for what the platform refuses, and ValueError or TypeError for what is wrong everywhere.
    """
    return plan_problem(op, platforms.resolve(platform), families.problem(checks.choice("op", op, RULES), **problem))


def plan_problem(op: str, platform: Platform, problem: Problem) -> Plan:
    """As `plan`, for a problem that is already checked."""
    if op not in RULES:
        raise Unsupported("no_kernel", f"Ascend's tiling is modelled only for {', '.join(RULES)}")
    if problem.dtype not in DTYPE_DIGIT:
        raise Unsupported("no_kernel", f"Ascend takes {', '.join(DTYPE_DIGIT)}, got {problem.dtype}")
    if isinstance(platform, Platform310P) and (op != "upsample_nearest" or problem.dtype == "bfloat16"):
        raise Unsupported("no_kernel", "the 310P has only upsample_nearest, in float16 and float32")
    if math.prod(problem.operand_shape) == 0 or math.prod(problem.result_shape) == 0:
        raise Unsupported("empty", f"operand {problem.operand_shape} or result {problem.result_shape} has no elements")
    cores = max(platform.vector_cores, platform.cube_cores)
    if isinstance(problem, Upsample) and cores > _CORE_TABLE_ENTRIES:
        raise Unsupported("too_many_cores", f"upsampling takes at most {_CORE_TABLE_ENTRIES} cores, got {cores}")
    return RULES[op](problem, platform)
