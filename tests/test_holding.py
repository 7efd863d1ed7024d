"""Trips that issue all their loads before they add any."""

from unittest import mock

import pytest

from benchmarks import traffic, workloads
from tests.emulating import emulated
from tests.memory_watch import watched
from tests.support import (
    assert_right,
    assert_same,
    here_and_compiled,
    operand_of,
    recorded_launches,
    run,
    without_a_gpu,
)
from tests.test_compiles import planned
from tilebridge.cases.case import Case
from tiling.gpu import holding, short_parts, volumes
from triton_kernels import launch_cache

LAST, ALIGNED = {"layout": "channels_last"}, {"align_corners": True}
NAMED = {workload.name: workload for workload in (*workloads.weighted(), *workloads.neighbours(("bfloat16",)))}


def check_held(dtype, shape, size, keywords, style, rows_in_turns=None):
    mode = "bilinear" if len(size) == 2 else "trilinear"
    case = Case.of("resize_grad", dtype=dtype, input_shape=shape, output_size=size, mode=mode, **keywords)
    operand = operand_of(case)
    for at in range(0, max(size), 3):
        operand[tuple(at % length for length in operand.shape)] = float("inf")
    with watched(), recorded_launches() as launches:
        result = run(case, operand, style)
    assert launches[0].tile.HELD and result.isfinite().any()
    assert not rows_in_turns or (launches[0].tile.IN_TURNS and rows_in_turns == launches[0].tile.stream.ROWS)
    assert_same(result, run(case, operand, "plain"))
    return result


@pytest.mark.parametrize(
    ("dtype", "shape", "size", "keywords", "style"),
    [
        ("bfloat16", (1, 4, 3, 8), (12, 32), {}, "stream"),
        ("float16", (1, 3, 3, 5), (17, 33), ALIGNED, "stream"),
        ("float32", (1, 17, 2, 8), (7, 30), LAST, "stepping stream"),
        ("float64", (1, 8, 3, 3), (13, 11), LAST, "stream"),
        ("float32", (1, 2, 2, 7, 9), (4, 13, 19), {}, "large stepping stream"),
    ],
)
def test_it_changes_no_result(dtype, shape, size, keywords, style):
    here_and_compiled(check_held, dtype, shape, size, keywords, style)


@pytest.mark.parametrize(
    ("dtype", "shape", "size", "keywords", "rows"),
    [
        ("bfloat16", (1, 21, 3, 24), (17, 185), ALIGNED | LAST, 3),  # four would spill
        ("float16", (1, 21, 1, 24), (5, 120), LAST, 5),  # four would leave a lone row
    ],
)
def test_nor_do_other_rows_in_turns(dtype, shape, size, keywords, rows):
    here_and_compiled(check_held, dtype, shape, size, keywords, "large stepping stream", rows)


def check_lockstep():
    case = Case.of("unfold_grad", dtype="bfloat16", input_shape=(2, 201), dim=1, size=90, step=1)
    operand = operand_of(case)
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "large")
    assert launches[0].variant == "lockstep" and launches[0].tile.HELD
    assert_right(case, operand, result)
    return result


def test_nor_does_it_in_lockstep():
    here_and_compiled(check_lockstep)


def batches_if_never_held(workload):
    with mock.patch.object(holding, "held", lambda job, tile: tile), mock.patch.dict(launch_cache._cache, clear=True):
        return traffic.measure(workload)["batches"]


@without_a_gpu
@pytest.mark.slow
def test_otherwise_ptxas_waits_for_each_row():
    workload = NAMED["linear_x8_grad/bfloat16"]
    assert emulated(batches_if_never_held, workload) == planned(workload.case).tile.stream.ROWS == 8
    assert emulated(traffic.measure, workload)["batches"] == 1


@without_a_gpu
@pytest.mark.slow
def test_the_loads_before_a_loop_are_no_batch_of_its_trips():
    assert emulated(traffic.measure, NAMED["seg_head"])["batches"] == 1


def test_channels_by_8_take_a_row_less():
    keywords = {"input_shape": (8, 256, 16, 16), "output_size": 128, "mode": "bilinear", **LAST}
    launch = planned(Case.of("resize_grad", dtype="bfloat16", **keywords))
    assert launch.tile.HELD and launch.tile.stream.ROWS == 3


@pytest.mark.parametrize("name", ["linear_3d_to_odd_grad/bfloat16", "linear_3d_x3_grad/bfloat16"])
def test_a_volume_takes_a_row_that_can_be_held(name):
    with mock.patch.object(volumes, "_WORTH_HOLDING", 1):
        assert not planned(NAMED[name].case).tile.HELD
    assert planned(NAMED[name].case).tile.HELD


def test_a_trip_that_would_not_fit_takes_fewer_planes_before_fewer_rows():
    case = NAMED["linear_x8_aligned_grad/bfloat16"].case
    with mock.patch.object(holding, "needs_fewer_planes", return_value=False):
        usual = planned(case)
    launch = planned(case)
    assert launch.tile.HELD and launch.tile.stream.ROWS == 8 > usual.tile.stream.ROWS
    assert 2 * launch.tile_shape["steps"] == usual.tile_shape["steps"]


def test_a_last_wave_of_few_programs_is_filled():
    case, resident = NAMED["atrous_decoder_grad"].case, 264
    with mock.patch.object(short_parts, "_MANY_WAVES", 0):
        assert 0 < planned(case).grid[0] % resident < resident / 10
    assert planned(case).grid[0] % resident > resident / 2
