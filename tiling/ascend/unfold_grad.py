"""Ascend's 18 keys for the gradient of unfold."""

import math

from tiling.arithmetic import ceil_div, round_down, round_up
from tiling.ascend.plans import DTYPE_DIGIT, Plan, Trace, Unsupported, one_span_each, runs
from tiling.ascend.platforms import Platform
from tiling.families.unfold import Unfold


def plan(problem: Unfold, platform: Platform) -> Plan:
    shape, size, step = problem.input_shape, problem.size, problem.step
    if not shape:
        raise Unsupported("no_kernel", "Ascend does not unfold a 0-dimensional tensor")
    trace, single, ub = Trace(), problem.dtype == "float32", platform.ub_bytes
    later_axes, span = len(shape) - 1 - problem.dim, max(size, step)
    if trace.test("axes after dim", later_axes, ">", 1):
        raise trace.refusal("ai_cpu", "AI cores unfold only the last two axes; the rest runs on the control CPU")
    second_last = trace.test("axes after dim", later_axes, "==", 1)
    limit = (88 if single else 72) if second_last else (49088 if single else 32720)
    if trace.test("max(size, step)", span, ">", limit):
        raise trace.refusal("ai_cpu", "a window or step this long runs on the control CPU")

    buffer = round_down(ub // 2, 1024) if single else ub // 2560 * 1024
    lane = buffer // 64 // span * size
    if second_last:
        group = math.lcm(size, 16) // size
        chunk = group * round_down(buffer // 4 // (group * round_up(size, 8)), 16)
        variant, digits, work = "second-last axis", 2, shape[-1]
    elif trace.test("max(size, step)", span, "<=", lane, "lane"):
        chunk = 16 * lane
        variant, digits, work = "last axis", 1, problem.windows * size
    else:
        slot = round_up(size * problem.element_bytes, 32) // problem.element_bytes * 4
        chunk = (ub if single else ub // 3 * 2) // slot * size
        variant, digits, work = "last axis, big size", 1001, problem.windows * size
    if chunk == 0:
        trace.test("chunk", chunk, "==", 0)
        raise trace.refusal("buffer_too_small", f"a window of {size} does not fit a buffer of {ub} bytes")

    overlap = trace.test("step", step, "<", size, "size")
    batches = math.prod(shape[: problem.dim])
    blocks = one_span_each(runs(batches, ceil_div(batches, platform.vector_cores)))
    return Plan(
        view=(batches,),
        blocks=blocks,
        key=(200 if overlap else 300) + 10 * DTYPE_DIGIT[problem.dtype] + digits,
        variant=f"{variant}, {'overlapping' if overlap else 'separate'} windows",
        block_dim=len(blocks),
        workspace_bytes=4 * math.prod(shape) + platform.system_workspace_bytes,
        sizes={"chunk": chunk, "full_chunks": work // chunk, "tail": work % chunk},
        decisions=trace.decisions,
    )
