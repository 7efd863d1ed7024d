"""Ascend's 12 keys for the gradient of circular padding."""

import math

from tiling.arithmetic import round_up
from tiling.ascend.plans import DTYPE_DIGIT, Plan, Trace, even, one_span_each
from tiling.ascend.platforms import Platform
from tiling.families.padding import Pad


def plan(problem: Pad, platform: Platform) -> Plan:
    trace, element, padded = Trace(), problem.element_bytes, problem.output_shape
    height, width = padded[-2:]
    capacity = platform.ub_bytes // 2 // (1 if problem.dtype == "float32" else 3) // element
    if trace.test("padded W", width, ">=", capacity, "buffer capacity"):
        raise trace.refusal("row_too_wide", "a padded row must fit the on-chip buffer")
    aligned_width = round_up(width * element, 32) // element
    small = trace.test("padded H * aligned W", height * aligned_width, "<", capacity, "buffer capacity")
    axes = 3 if trace.test("non-zero depth pads", sum(map(bool, problem.pad[4:])), ">", 0) else 2

    rows = height if small else height - sum(max(side, 0) for side in problem.sides[-2])
    plane_workspace = rows * (aligned_width + 16)
    items = math.prod(padded[:-axes])
    blocks = one_span_each(even(items, platform.vector_cores))
    return Plan(
        view=(items,),
        blocks=blocks,
        key=100 * axes + 10 * DTYPE_DIGIT[problem.dtype] + (1 if small else 2),
        variant=f"{axes}-D, {'small' if small else 'big'} planes",
        block_dim=len(blocks),
        workspace_bytes=4 * plane_workspace * math.prod(padded[:-2]) + platform.system_workspace_bytes,
        sizes={"plane_workspace": plane_workspace},
        decisions=trace.decisions,
    )
