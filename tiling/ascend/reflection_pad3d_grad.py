"""Ascend's 10 keys for the gradient of 3-D reflection padding."""

import math

from tiling.arithmetic import round_down, round_up
from tiling.ascend.plans import DTYPE_DIGIT, Plan, Trace, Unsupported, even, one_span_each
from tiling.ascend.platforms import Platform
from tiling.families.padding import Pad


def plan(problem: Pad, platform: Platform) -> Plan:
    if min(problem.pad) < 0:
        raise Unsupported("negative_pad", f"Ascend's behaviour for a negative pad is unknown, got {problem.pad}")
    trace, single, padded = Trace(), problem.dtype == "float32", problem.output_shape
    usable = round_down(platform.ub_bytes - 16384, 32) - 1024
    chunk = round_down(usable // (5 if single else 8), 256) // problem.element_bytes
    if chunk <= 0:
        trace.test("chunk", chunk, "<=", 0)
        raise trace.refusal("buffer_too_small", f"a buffer of {platform.ub_bytes} bytes leaves no room for data")

    height, width = (round_up(length, 16) for length in padded[-2:])
    if trace.test("aligned H * aligned W", height * width, "<=", chunk, "chunk"):
        variant, digit = "small", 0
    elif trace.test("min(padded H, padded W)", min(padded[-2:]), "<=", 32):
        variant, digit = "flat", 2
    elif single and trace.test("16 * max(aligned H, aligned W)", 16 * max(height, width), "<=", chunk, "chunk"):
        variant, digit = "mid", 1
    else:
        variant, digit = "big", 3

    items = math.prod(padded[: -3 if any(problem.pad[4:]) else -2])
    blocks = one_span_each(even(items, platform.vector_cores))
    block_workspace = 128 * max(height, width) if single else 4 * height * width
    return Plan(
        view=(items,),
        blocks=blocks,
        key=100 * DTYPE_DIGIT[problem.dtype] + digit,
        variant=f"{variant} planes",
        block_dim=len(blocks),
        workspace_bytes=block_workspace * len(blocks) + platform.system_workspace_bytes,
        sizes={"chunk": chunk},
        decisions=trace.decisions,
    )
