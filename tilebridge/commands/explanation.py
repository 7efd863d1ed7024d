"""Why a problem takes the key that it takes on Ascend, and what a GPU launches for it."""

import math
from pathlib import Path
from typing import Any

from tilebridge.cases.case import DEFAULT_PLATFORM, Case, describe_platform
from tilebridge.judging.ownership import elements_by_block
from tilebridge.presenting import plots
from tiling import Plan, Platform, Unsupported
from tiling.ascend import platforms
from tiling.gpu.launches import Target, plan_dense_launch


def explain(
    op: str, platform: str | Platform = DEFAULT_PLATFORM, *, plot: str | Path | None = None, **problem: Any
) -> dict[str, Any]:
    """Ascend's plan for a problem (the keywords of `tiling.plan`) or its refusal, with reasons and the GPU launch."""
    case = Case.checked(op, problem)
    report = {**case.describe(), "platform": describe_platform(platform)}
    try:
        plan = case.plan(platform)
    except Unsupported as refusal:
        report |= {"refused": refusal.reason, "detail": refusal.detail, "why": list(map(str, refusal.decisions))}
        return report | {"gpu": _launch(case, None)}
    if plot is not None:
        plots.draw_blocks(plot, case, plan)

    kind, cores = cores_for(plan.key, platform)
    elements = elements_by_block(plan, case.problem.result_shape)
    working = [count for count in elements if count]
    earlier = elements_by_block(plan.first_pass, plan.first_pass.view) if plan.first_pass else [0] * len(elements)
    return report | {
        **plan.to_dict(),
        "why": list(map(str, plan.decisions)),
        "core_kind": kind,
        "cores": cores,
        "idle_cores": cores - sum(map(any, zip(elements, earlier, strict=True))),
        "elements_per_block": elements,
        **({"first_pass_elements_per_block": earlier} if plan.first_pass else {}),
        "imbalance": max(working) * len(working) / sum(working),
        "gpu": _launch(case, None),
        "gpu_with_platform": _launch(case, plan),
    }


def cores_for(key: int, platform: str | Platform) -> tuple[str, int]:
    """The kind of core that a key runs on, and how many the platform has."""
    part = platforms.resolve(platform)
    return ("cube", part.cube_cores) if key == 1 else ("vector", part.vector_cores)


def _launch(case: Case, plan: Plan | None) -> dict[str, Any]:
    problem = case.problem
    if math.prod(problem.result_shape) == 0:
        return {"no_launch": "the result has no elements"}
    try:
        return plan_dense_launch(problem, Target(), plan).to_dict()
    except ValueError as error:
        return {"no_launch": str(error)}
