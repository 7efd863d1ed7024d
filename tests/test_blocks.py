"""With a platform, program id 1 is the AI-core block, and stores exactly what that block owns."""

import numpy as np
import pytest
import torch

import tilebridge
import tiling
from tests.memory_watch import watched
from tests.support import (
    EMULATED,
    ON_GPU,
    assert_right,
    assert_same,
    here_and_compiled,
    operand_of,
    recorded_launches,
    run,
)
from tilebridge.cases.case import Case
from tilebridge.judging.ownership import owners
from tilebridge.running.tensors import to_array

SMALL_PART = tiling.Platform(vector_cores=4, cube_cores=3, ub_bytes=196352, system_workspace_bytes=0)
TUNED = "tuned, few programs"
LAST = {"layout": "channels_last"}
KEYS = tilebridge.keys(platform=SMALL_PART)["keys"]


def test_every_key_is_launched_below():
    assert len(KEYS) == 48


def check_blocks(case, platform, style):
    plan, operand = case.plan(platform), operand_of(case)
    expected_owners = owners(plan, case.problem.result_shape)
    assert len(np.unique(expected_owners)) >= 2
    with watched() as watch, recorded_launches() as launches:
        result = run(case, operand, style, platform=platform)
    ((_, blocks, boxes),) = (launch.grid for launch in launches)
    assert blocks == len(plan.blocks)
    most, cut_into = max(map(len, plan.blocks)), 5 if case.problem.layout == "channels_last" else 1
    assert most <= boxes <= cut_into * most
    assert_right(case, operand, result)
    if watch:
        np.testing.assert_array_equal(watch.owners, expected_owners)
    if style and not (EMULATED or ON_GPU):
        return result

    chosen = list(range(1, len(plan.blocks), 2))
    out = torch.full_like(result, torch.nan)
    assert run(case, operand, style, platform=platform, blocks=chosen, out=out) is out
    stored = ~out.isnan()
    np.testing.assert_array_equal(to_array(stored), np.isin(expected_owners, chosen))
    assert torch.equal(out[stored], result[stored])
    return result


@pytest.mark.parametrize("entry", KEYS, ids=lambda entry: f"{entry['op']}-{entry['key']}")
def test_key(entry):
    case = Case.of(entry["op"], **entry["problem"])
    assert case.plan(SMALL_PART).key == entry["key"]
    here_and_compiled(check_blocks, case, SMALL_PART, TUNED)


@pytest.mark.parametrize("entry", KEYS[::5], ids=lambda entry: f"{entry['op']}-{entry['key']}")
def test_blocks_through_the_public_functions(entry):
    check_blocks(Case.of(entry["op"], **entry["problem"]), SMALL_PART, None)


@pytest.mark.parametrize(
    ("op", "platform", "problem"),
    [
        ("upsample_nearest", "ascend310p", {"input_shape": (2, 8, 3, 16), "output_size": (6, 32), **LAST}),
        ("upsample_nearest2d_grad", SMALL_PART, {"input_shape": (2, 3, 270, 4), "output_size": (540, 8)}),  # two boxes
        ("upsample_nearest2d_grad", SMALL_PART, {"input_shape": (2, 3, 40, 100), "output_size": (40, 150)}),
        ("upsample_nearest2d_grad", SMALL_PART, {"input_shape": (3, 5, 6, 7), "output_size": (9, 9), **LAST}),
        ("circular_pad_grad", SMALL_PART, {"input_shape": (7, 5, 3, 4, 6), "pad": (1, 1, 1, 1, 0, 0), **LAST}),
        ("circular_pad_grad", "Ascend910B3", {"input_shape": (3, 15, 4, 8), "pad": (1, 1, 1, 1)}),
    ],
)
@pytest.mark.slow
def test_tuned_tiles_follow_blocks(op, platform, problem):
    case = Case.of(op, dtype="float16", **problem)
    here_and_compiled(check_blocks, case, platform, TUNED)
    assert_same(run(case, operand_of(case), TUNED, platform=platform), run(case, operand_of(case), TUNED))


def check_a_slice_of_channels():
    """Its batch and channels do not merge, so blocks cut them as flattened axes."""
    case = Case.of("circular_pad_grad", dtype="float32", input_shape=(3, 3, 9, 7), pad=(1,) * 4)
    operand = torch.cat([operand_of(case)] * 2, 1)[:, :3]
    with watched() as watch:
        result = run(case, operand, "tuned", platform=SMALL_PART)
    assert_right(case, operand, result)
    if watch:
        np.testing.assert_array_equal(watch.owners, owners(case.plan(SMALL_PART), result.shape))
    return result


def test_blocks_follow_a_slice_of_channels():
    here_and_compiled(check_a_slice_of_channels)


def test_the_operands_strides_pick_the_key():
    case = Case.of("upsample_nearest", dtype="float32", input_shape=(2, 3, 2, 28), output_size=(2, 56), **LAST)
    operand, part = operand_of(case), tiling.Platform(5, 5, 196352, 0)
    with recorded_launches() as launches:
        for view in (operand, operand.contiguous()):
            run(case, view, platform=part)
    assert [launch.grid[1] for launch in launches] == [2, 5]  # key 1001 cuts only rows, and key 1003 columns too


def test_what_ascend_refuses_runs_without_a_platform():
    case = Case.of("unfold_grad", dtype="float32", input_shape=(6, 2, 2), dim=0, size=3, step=2)
    operand = operand_of(case)
    with pytest.raises(tiling.Unsupported, match="ai_cpu"):
        run(case, operand, platform="ascend910b3")
    assert_right(case, operand, run(case, operand))
