"""Ascend's 4 keys for the gradient of nearest upsampling."""

import math
from typing import NamedTuple

from tiling.arithmetic import ceil_div, f32, round_down, round_up
from tiling.ascend.plans import Plan, Trace, runs
from tiling.ascend.platforms import Platform
from tiling.families.nearest import Upsample
from tiling.splits import Box, Split

_CLOSE = f32(1e-6)


class _Axis(NamedTuple):
    name: str
    inputs: int
    outputs: int
    given_scale: float | None

    @property
    def ratio(self) -> float:
        return f32(f32(self.outputs) / f32(self.inputs))

    @property
    def scale(self) -> float:
        return self.ratio if self.given_scale is None else f32(self.given_scale)

    def scale_is_close(self, trace: Trace, name: str, target: float) -> bool:
        return trace.test(f"|scale of {self.name} - {name}|", abs(f32(self.scale - target)), "<", _CLOSE, "1e-6")

    def shrinks(self, trace: Trace) -> bool:
        name = self.name
        return trace.test(name, self.inputs, "<", self.outputs, f"O{name}") or trace.test(
            f"scale of {name}", self.scale, ">", 1
        )

    def aligned(self, trace: Trace) -> bool:
        name = self.name
        divides = trace.test(f"{name} mod O{name}", self.inputs % self.outputs, "==", 0)
        return divides and self.scale_is_close(trace, f"O{name} / {name}", self.ratio)

    def factor(self) -> int:
        return self.inputs // self.outputs if not self.shrinks(Trace()) and self.aligned(Trace()) else 1


def plan(problem: Upsample, platform: Platform) -> Plan:
    sizes = (1, *problem.input_size)[-2:], (1, *problem.output_size)[-2:], (1.0, *problem.scales)[-2:]
    height, width = (_Axis(*fields) for fields in zip("HW", *sizes, strict=True))
    trace, planes = Trace(), math.prod(problem.input_shape[:2])
    if trace.test("NC1HWC0 layout", int(problem.layout == "nc1hwc0"), "==", 1):
        return _vector_plan(planes, height, width, platform.vector_cores, trace)
    return _cube_plan(planes, height, width, platform.cube_cores, problem.element_bytes, trace)


def _cube_plan(planes: int, height: _Axis, width: _Axis, cores: int, element_bytes: int, trace: Trace) -> Plan:
    largest = max(height.scale, width.scale)
    slides = (slide for slide, most in ((64, 5), (48, 8), (32, 20)) if trace.test("largest scale", largest, "<=", most))
    slide = next(slides, 16)
    depth_h, depth_w = (
        min(axis.outputs, math.ceil(min(f32(slide * axis.scale), axis.outputs)) + 4) for axis in (height, width)
    )

    passes = []
    if not width.scale_is_close(trace, "1", 1):
        passes.append(_slide_pass(planes * height.outputs, width.inputs, slide, slide, cores))
    if not (passes and height.scale_is_close(trace, "1", 1)):
        passes.append(_slide_pass(planes, height.inputs, slide, 1, cores))
    elif height.inputs != height.outputs:
        raise trace.refusal("scale_mismatch", f"a height scale of 1 cannot turn {height.inputs} into {height.outputs}")

    block_dim = max(len(split.blocks) for split in passes)
    *first, last = (Split(split.view, split.blocks + ((),) * (block_dim - len(split.blocks))) for split in passes)
    intermediate_bytes = planes * height.outputs * width.inputs * element_bytes
    return Plan(
        view=last.view,
        blocks=last.blocks,
        key=1,
        variant="matrix products on the cube cores",
        block_dim=block_dim,
        workspace_bytes=8 * (intermediate_bytes + slide * depth_w * block_dim) + (32 << 20),
        sizes={"slide": slide, "depth_h": depth_h, "depth_w": depth_w},
        decisions=trace.decisions,
        first_pass=first[0] if first else None,
    )


def _slide_pass(rows: int, length: int, slide: int, least_rows: int, cores: int) -> Split:
    """Every core gets the same number of whole slides; those left over are shared by rows."""
    each, left = divmod(ceil_div(length, slide), cores)
    whole: list[Box] = []
    shared: list[Box] = []
    if each:
        whole = [((0, rows), (core * each * slide, min((core + 1) * each * slide, length))) for core in range(cores)]
    if left:
        shares = runs(rows, max(ceil_div(rows, cores // left), least_rows))
        starts = range(cores * each * slide, length, slide)
        shared = [(share, (start, min(start + slide, length))) for start in starts for share in shares]
    blocks = ((*whole[core : core + 1], *shared[core : core + 1]) for core in range(max(len(whole), len(shared))))
    return Split((rows, length), tuple(blocks))


def _vector_plan(planes: int, height: _Axis, width: _Axis, cores: int, trace: Trace) -> Plan:
    if width.shrinks(trace):
        key, variant = 110, "NC1HWC0, summed along W"
    elif width.aligned(trace):
        key, variant = 101, "NC1HWC0, W aligned"
    else:
        key, variant = 100, "NC1HWC0, W not aligned"
    columns = runs(width.inputs, round_up(ceil_div(width.inputs, cores), width.factor()))
    rows = runs(height.inputs, round_up(ceil_div(height.inputs, cores // len(columns)), height.factor()))
    batches = runs(planes, ceil_div(planes, cores // (len(columns) * len(rows))))
    blocks = tuple(((batch, row, column),) for batch in batches for row in rows for column in columns)
    return Plan(
        view=(planes, height.inputs, width.inputs),
        blocks=blocks,
        key=key,
        variant=variant,
        block_dim=ceil_div(len(blocks), 2),
        workspace_bytes=1 << 20,
        sizes={"step_h": height.factor(), "step_w": 1 if key == 110 else round_down(127, width.factor())},
        decisions=trace.decisions,
    )
