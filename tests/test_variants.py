"""Every specialisation of the kernel runs with the GPU's own tiles, interpreted and compiled."""

import ast
import re

import pytest
import torch

from tests.memory_watch import watched
from tests.support import (
    ROOT,
    assert_right,
    here_and_compiled,
    operand_of,
    python,
    recorded_launches,
    unaligned,
    without_a_gpu,
)
from tests.variants import VARIANTS
from tiling.gpu.launches import Target, View, plan_launch
from tiling.layouts import dense_strides


def check_variant(variant):
    operand = operand_of(variant.case)
    with watched(), recorded_launches() as launches:
        result = variant.run(operand)
    assert [launch.variant for launch in launches] == [variant.tile]
    assert_right(variant.case, operand, result)
    return result


def check_unaligned(variant):
    operand = unaligned(operand_of(variant.case))
    out = unaligned(torch.zeros_like(variant.run(operand_of(variant.case))))
    with watched():
        result = variant.run(operand, **({} if variant.case.op.startswith("pad") else {"out": out}))
    assert_right(variant.case, operand, result)
    return result


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: variant.name)
@pytest.mark.parametrize("check", [check_variant, check_unaligned], ids=["aligned", "unaligned"])
def test_variant(variant, check):
    here_and_compiled(check, variant)


def planned(variant):
    problem, plan = variant.case.problem, variant.platform and variant.case.plan(variant.platform)
    views = (View(dense_strides(shape, problem.layout)) for shape in (problem.operand_shape, problem.result_shape))
    return plan_launch(problem, *views, Target(tuned_from=2**62 if variant.tile == "plain" else 0), plan)


def test_the_variants_reach_every_map_and_both_sides_of_every_switch():
    launches = [planned(variant) for variant in VARIANTS]
    axes = [axis for launch in launches for axis in launch.axes]
    maps = "".join(path.read_text() for path in (ROOT / "tiling/gpu").glob("*maps.py"))
    assert {axis.KIND.value for axis in axes} == set(map(ast.literal_eval, re.findall(r"kind: .* = (.*)", maps)))
    for records, switches in [
        (axes, "OVERLAPS LOAD_HOPS LOAD_WIDTH LOOP BORDER_BIT COLUMN"),
        ([launch.tile for launch in launches], "SUMS TRANSPOSED BORDERS ROW"),
        ([axis.map for axis in axes if axis.KIND.value == "pad_grad"], "CROPS"),
        ([axis.map for axis in axes if axis.KIND.value == "nearest_grad"], "GAPS"),
    ]:
        for switch in switches.split():
            assert {bool(getattr(record, switch).value) for record in records} == {False, True}, switch
    assert {axis.STEP_DIM.value for axis in axes if axis.STEPS.value > 1} == {0, 2, 3}
    assert any(axis.STEPS.value < axis.STEP_SLOTS.value for axis in axes)
    assert min(max(getattr(launch.tile, name).value for launch in launches) for name in ("REPEAT", "FOLD")) > 1


@pytest.mark.slow
@without_a_gpu
@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_every_variant_compiles(target):
    finished = python("-m", "tests.variants", target)
    assert finished.returncode == 0, finished.stderr[-3000:]
    assert int(finished.stdout) == len(VARIANTS) + 1
