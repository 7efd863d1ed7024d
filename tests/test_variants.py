"""Every specialisation of the kernel runs with the GPU's own tiles, interpreted and compiled."""

import dataclasses

import pytest
import torch

from tests.memory_watch import watched
from tests.support import (
    assert_right,
    here_and_compiled,
    in_both,
    operand_of,
    python,
    recorded_launches,
    run,
    thinned,
    unaligned,
    without_a_gpu,
)
from tests.test_maps import every_kind_of_map
from tests.variants import VARIANTS
from tilebridge.cases.case import Case
from tiling.families.nearest_maps import NearestGradMap
from tiling.families.pad_maps import MODES, PadGradMap
from tiling.families.relayed_maps import RelayedBandMap
from tiling.families.weighted_maps import WeightedGradMap
from tiling.families.window_maps import WindowsMap
from tiling.gpu.bands import PlainBandMap
from tiling.gpu.launches import Target, View, plan_launch
from tiling.gpu.parameters import Constant
from tiling.gpu.patch_maps import PatchMap
from tiling.gpu.sliding import SlidingMap
from tiling.layouts import dense_strides


def check_variant(variant):
    operand = variant.operand()
    with watched(), recorded_launches() as launches:
        result = variant.run(operand)
    assert [launch.variant for launch in launches] == [variant.tile]
    assert_right(variant.case, operand, result)
    return result


def check_unaligned(variant):
    variant = variant._replace(tile="elements") if variant.tile == "bands" else variant  # they need aligned pairs
    operand = unaligned(variant.operand())
    problem = variant.case.problem
    out = unaligned(
        operand.new_empty_strided(problem.result_shape, dense_strides(problem.result_shape, problem.layout))
    )
    with watched():
        result = variant.run(operand, out=out)
    assert_right(variant.case, operand, result)
    return result


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: variant.name)
def test_variant(variant):
    in_both(check_variant, variant)


# Without vectors, many become the same kind of kernel. So only the last of each tile and operator is compiled.
DISTINCT = list({(v.tile, v.case.op): v for v in VARIANTS if v.tile != "plain"}.values())


@pytest.mark.parametrize("variant", thinned(DISTINCT, 2), ids=lambda variant: variant.name)
def test_unaligned(variant):
    here_and_compiled(check_unaligned, variant)


@pytest.mark.parametrize("variant", [v for v in VARIANTS if v not in DISTINCT], ids=lambda variant: variant.name)
def test_the_others_unaligned(variant):
    check_unaligned(variant)


def planned(variant):
    problem, target = variant.case.problem, Target(tuned_from=0, tile=variant.forced)
    target = dataclasses.replace(target, large_from=0) if variant.large else target
    views = View(variant.operand().stride()), View(dense_strides(problem.result_shape, problem.layout))
    return plan_launch(problem, *views, target, variant.platform and variant.case.plan(variant.platform))


def test_the_variants_reach_every_map_and_both_sides_of_every_switch():
    launches = [planned(variant) for variant in VARIANTS]
    axes = [axis for launch in launches for axis in launch.axes]
    streams = [launch.tile.stream for launch in launches if launch.tile.STREAMS]
    assert {axis.FUNCTIONS.name for axis in axes + streams} == {kind.functions for kind in every_kind_of_map()}
    for records, switches in [
        (axes, "OVERLAPS SPACING LOAD_WIDTH LOOP SIDE_BY_SIDE BORDER_BIT BORDER_SLOTS COLUMN COLUMNS STORED"),
        ([launch.tile for launch in launches], "SUMS GUARDED MASKED TRANSPOSED BORDERS LONE_BORDER ROW RUNS STREAMS"),
        (axes, "LEAVES_ENDS"),
        ([launch.tile for launch in launches], "IN_TURNS HELD"),
        ([axis.map for axis in axes if axis.FUNCTIONS.name == RelayedBandMap.functions], "CLOSED"),
        (streams, "UNEVEN SIDE_BY_SIDE LONE_ROW REGULAR"),
        ([axis.map for axis in axes if axis.FUNCTIONS.name == WeightedGradMap.functions], "UNROLLED SURE"),
        ([axis.map.words for axis in axes if axis.FUNCTIONS.name == RelayedBandMap.functions], "SKEW PAIRS RAGGED"),
        ([each.map.words for each in streams if each.FUNCTIONS.name == WindowsMap.functions], "SKEW RAGGED PAIRS"),
        ([axis.map.words for axis in axes if axis.FUNCTIONS.name == PlainBandMap.functions], "SKEW RAGGED PAIRS"),
        ([axis.map for axis in axes if axis.FUNCTIONS.name == PlainBandMap.functions], "MASKED"),
        ([stream.map.run for stream in streams if stream.FUNCTIONS.name == SlidingMap.functions], "RAGGED PAIRS"),
        ([stream.map for stream in streams if stream.FUNCTIONS.name == SlidingMap.functions], "EARLY"),
        ([launch.tile.run for launch in launches if launch.tile.RUNS], "SKEW SURE LOOP RAGGED PAIRS"),
        ([axis.map for axis in axes if axis.FUNCTIONS.name == PadGradMap.functions], "CROPS"),
        ([axis.map for axis in axes if axis.FUNCTIONS.name == PatchMap.functions], "TRIP REST"),
        ([axis.map.run for axis in axes if axis.FUNCTIONS.name == PatchMap.functions], "SKEW RAGGED PAIRS"),
        ([axis.map for axis in axes if axis.FUNCTIONS.name == NearestGradMap.functions], "GAPS"),
    ]:
        for switch in switches.split():
            assert {bool(getattr(record, switch)) for record in records} == {False, True}, switch
    assert {axis.STEP_DIM for axis in axes if axis.STEPS > 1} == {0, 2, 3}
    assert any(axis.STEPS < axis.STEP_SLOTS for axis in axes)
    assert {(axis.RELAYS, axis.STEPS > 1) for axis in axes} >= {(1, False), (1, True), (3, False)}
    assert any(launch.variant == "stepping stream" and launch.tile.stream.SIDE_BY_SIDE for launch in launches)
    assert {stream.FUNCTIONS.name for stream in streams if stream.LONE_ROW} >= {"weighted.FORWARD", "weighted.GRADIENT"}
    assert {stream.TOGETHER for stream in streams} == {1, 2, 4}
    assert {launch.warps for launch in launches} >= {4, 16}
    assert {type(axis.apart_bits) for axis in axes} == {int, Constant}
    assert min(max(getattr(launch.tile, name) for launch in launches) for name in ("REPEAT", "GROUP")) > 1


@pytest.mark.slow
@without_a_gpu
@pytest.mark.parametrize(("target", "every"), [("sm_80", 12), ("gfx942", 4)])
def test_the_variants_compile(target, every):
    """The compiler for sm_80 is that of sm_90, which gets them all."""
    finished = python("-m", "tests.variants", target, every)
    assert finished.returncode == 0, finished.stderr[-3000:]
    assert int(finished.stdout) == len(VARIANTS[::every]) + 2


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("sides", [(1, 1), (3, 2), (0, 5), (2, -1)])
def test_only_the_end_steps_add_a_border_however_the_last_share_overlaps(mode, sides):
    for rows in (32, 33, 34, 37, 63, 66):
        case = Case.of("pad_grad", dtype="float16", input_shape=(1, rows, 65), pad=(0, 0, *sides), mode=mode)
        operand = operand_of(case)
        with recorded_launches() as launches:
            assert_right(case, operand, run(case, operand, "tuned"))
        assert rows not in (32, 63) or any(axis.BORDER_SLOTS and not axis.FAST for axis in launches[0].axes)


def check_small_planes(case):
    operand = operand_of(case)
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "large")
    assert any(axis.apart_bits in (4, Constant(4)) for axis in launches[0].axes)
    assert_right(case, operand, result)
    return result


@pytest.mark.parametrize(
    "case",
    [
        Case.of("pad_grad", dtype="float16", input_shape=(1, 1001, 3, 3), pad=(1,) * 4, mode="reflect"),
        Case.of("pad_grad", dtype="float32", input_shape=(1, 317, 8), pad=(2, 1), mode="circular"),
    ],
    ids=["fitted", "rows"],
)
def test_shares_of_small_planes_interleave_up_to_the_last(case):
    here_and_compiled(check_small_planes, case)


def check_guarded(case, borders):
    operand = operand_of(case)
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "large")
    assert (launches[0].tile.GUARDED or launches[0].variant == "bands") and borders == launches[0].tile.BORDERS
    assert_right(case, operand, result)
    return result


@pytest.mark.parametrize(
    ("op", "shape", "keywords", "borders"),
    [
        ("upsample_nearest2d_grad", (1, 32, 15, 131), {"output_size": (17, 150)}, 1),
        ("upsample_nearest2d_grad", (1, 16, 15, 131), {"output_size": (32, 283)}, 1),
        ("upsample_nearest2d_grad", (1, 7, 15, 131), {"output_size": (61, 541)}, 1),
        ("upsample_nearest2d_grad", (1, 3, 9, 33), {"output_size": (7, 85)}, 0),
        ("pad_grad", (1, 5, 18, 22), {"pad": (3, 2, -1, 3), "mode": "reflect"}, 0),
        ("unfold_grad", (1, 150, 9), {"dim": 1, "size": 65, "step": 1}, 0),
    ],
    ids=[
        "few rows with two terms",
        "three",
        "five in bands",
        "gaps",
        "pairs",
        "transposed channels",
    ],
)
def test_large_16_bit_problems_add_no_absent_term(op, shape, keywords, borders):
    here_and_compiled(check_guarded, Case.of(op, dtype="bfloat16", input_shape=shape, **keywords), borders)


def check_overlapping_rows():
    """Rows two elements apart, the last of which ends in the middle of a vector."""
    case = Case.of("upsample_nearest2d_grad", dtype="float32", input_shape=(1, 1, 2, 2), output_size=(4, 16))
    operand = operand_of(case).as_strided((1, 1, 4, 16), (0, 0, 2, 1))
    with watched():
        result = run(case, operand, "long sums")
    assert_right(case, operand, result)
    return result


def test_no_vector_leaves_a_view_that_overlaps_itself():
    here_and_compiled(check_overlapping_rows)


@pytest.mark.parametrize("style", ["walking", "long sums"])
def test_rows_are_summed_first_where_both_tensors_are_dense_along_columns(style):
    case = Case.of("upsample_nearest2d_grad", dtype="float32", input_shape=(2, 3, 16, 8), output_size=(32, 16))
    operand = operand_of(case)
    expected = run(case, operand, "plain")
    out = torch.empty_like(expected.mT.contiguous().mT)
    assert torch.equal(run(case, operand.mT.contiguous().mT, style, out=out), expected)
