"""Ascend's 4 keys for nearest upsampling."""

import math

from tiling.arithmetic import ceil_div
from tiling.ascend.plans import Plan, Trace, Unsupported, even, runs
from tiling.ascend.platforms import Platform, Platform310P
from tiling.families.nearest import Upsample
from tiling.splits import Span

_VARIANTS = {1000: "common", 1001: "small C×W", 1002: "small C", 1003: "NCHW"}


def plan(problem: Upsample, platform: Platform) -> Plan:
    if len(problem.output_size) == 3:
        raise Unsupported("no_kernel", "3-D upsampling is not modelled")
    trace = Trace()
    key = _key(problem, trace)
    if key == 1003 and isinstance(platform, Platform310P):
        raise trace.refusal("no_kernel", "the 310P has no kernel for contiguous NCHW input")

    cores, planes = platform.vector_cores, math.prod(problem.input_shape[:2])
    height, width = (1, *problem.output_size)[-2:]
    strips = [(0, width)] if height >= cores or key == 1001 else _strips(height, width, cores, problem.element_bytes)
    bands = even(height, cores // len(strips))
    blocks = tuple((((0, planes), band, strip),) for strip in strips for band in bands)
    return Plan(
        view=(planes, height, width),
        blocks=blocks,
        key=key,
        variant=_VARIANTS[key],
        block_dim=len(blocks),
        workspace_bytes=32 << 20,
        sizes={},
        decisions=trace.decisions,
    )


def _key(problem: Upsample, trace: Trace) -> int:
    channels, (height, width) = problem.input_shape[1], (1, *problem.input_size)[-2:]
    channels_first = len(problem.input_shape) == 4 and problem.layout == "contiguous"
    if trace.test("contiguous rank-4 input", int(channels_first), "==", 1):
        return 1003
    row = channels * max(width, problem.output_size[-1])
    if trace.test("C * max(W, OW)", row, "<", 8192) and trace.test("H", height, ">", 1):
        return 1001
    if (
        trace.test("C", channels, "<", 8192)
        and trace.test("W", width, "<", 8192)
        and trace.test("source step along W", problem.step(-1), "<", 2)
    ):
        return 1002
    return 1000


def _strips(height: int, width: int, cores: int, element_bytes: int) -> list[Span]:
    exact_fits = (cores // i for i in range(1, cores + 1) if cores % i == width % i == height % (cores // i) == 0)
    return runs(width, max(ceil_div(width, cores), next(exact_fits, 32 // element_bytes)))
