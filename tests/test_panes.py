"""Weighted gradients in panes. Each must equal the plain tile, and keep an infinity to the sums that weigh it."""

import random
from unittest import mock

import numpy as np
import pytest
import torch

from tests.memory_watch import watched
from tests.support import assert_right, assert_same, here_and_compiled, operand_of, recorded_launches, run, thinned
from tests.test_compiles import constants, planned
from tests.test_large import only_the_last_programs, untouched
from tilebridge.cases.case import Case
from tiling.gpu import pane_costs
from tiling.gpu.launches import Target, plan_dense_launch
from tiling.gpu.shares import DoesNotFit

PLANES, PIXELS, COLUMNS = (0, 1, 2, 3), (0, 2, 3, 1), (0, 1, 3, 2)  # orders in memory
LAST, ALIGNED = {"layout": "channels_last"}, {"align_corners": True}


def gradient(dtype, shape, size, mode, **keywords):
    return Case.of("resize_grad", dtype=dtype, input_shape=shape, output_size=size, mode=mode, **keywords)


def in_order(tensor, order):
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=tensor.device).copy_(tensor)


def with_infinities(case, order):
    operand = in_order(operand_of(case), order)
    operand[0, 0, 0, -1] = operand[-1, -1, operand.shape[2] // 2, operand.shape[3] // 3] = np.inf
    return operand


def check_a_pane(case, order, wanted):
    """With the `wanted` positions, rows, threads, steps and length."""

    def strain(job, segments, pane):
        return (pane.lanes.positions, pane.lanes.rows, pane.lanes.threads, pane.steps, pane.length) != wanted

    operand = with_infinities(case, order)
    with mock.patch.object(pane_costs, "strain", strain), watched(), recorded_launches() as launches:
        result = run(case, operand, "panes")
    tile, row = launches[0].tile, launches[0].axes[1]
    assert wanted == (tile.POSITIONS, tile.stream.ROWS, 32 * launches[0].warps, row.STEPS, tile.stream.length)
    assert result.isfinite().any() and not result.isfinite().all()
    assert_same(result, run(case, operand, "plain"))
    return result


PANES = {
    "groups of channels": (gradient("float32", (1, 32, 5, 7), (37, 24), "bicubic", **LAST), PIXELS, (2, 32, 64, 4, 3)),
    "odd channels": (gradient("bfloat16", (2, 11, 3, 5), (20, 23), "bicubic", **LAST), PIXELS, (8, 16, 32, 3, 2)),
    "to planes": (gradient("float16", (1, 16, 4, 3), (40, 31), "bilinear", **ALIGNED), PIXELS, (2, 16, 32, 3, 4)),
    "down the columns": (gradient("float32", (1, 7, 13, 9), (35, 11), "bicubic"), COLUMNS, (4, 32, 32, 5, 7)),
    "two trips in a segment": (gradient("float16", (1, 3, 3, 3), (33, 111), "bicubic"), PLANES, (2, 32, 32, 3, 3)),
    "one plane of one input": (gradient("float32", (1, 1, 9, 1), (70, 9), "bilinear"), COLUMNS, (1, 64, 64, 1, 2)),
}


@pytest.mark.parametrize("name", thinned(list(PANES), 3))
def test_a_pane(name):
    here_and_compiled(check_a_pane, *PANES[name])


@pytest.mark.parametrize("seed", range(8))
def test_any_pane_equals_the_plain_tile(seed):
    draw = random.Random(seed)
    sides, scales = (draw.randint(7, 9), draw.randint(2, 9)), (draw.uniform(4.6, 6), draw.uniform(1.6, 7))
    size = tuple(int(side * scale) for side, scale in zip(sides, scales, strict=True))
    how = draw.choice([{}, ALIGNED, {"scales": scales}]) | draw.choice([{}, LAST])
    case = gradient("float32", (1, draw.choice([2, 3, 8]), *sides), size, ("bilinear", "bicubic")[seed % 2], **how)
    operand = with_infinities(case, draw.choice([PLANES, PIXELS, COLUMNS]))
    with mock.patch.object(pane_costs, "strain", lambda *_: draw.random()), watched():
        result = run(case, operand, "panes")
    assert_same(result, run(case, operand, "plain"))


def test_a_result_whose_pixels_are_not_aligned():
    case = gradient("float32", (1, 8, 3, 3), (19, 7), "bicubic", **LAST)
    operand = operand_of(case)
    out = in_order(operand.new_zeros(1, 10, 3, 3), PIXELS)[:, :8]
    with watched():
        assert_right(case, operand, run(case, operand, "panes", out=out))


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_a_volume_whose_rows_keep_their_length(layout):
    case = gradient("float32", (1, 3, 3, 2, 8), (19, 7, 8), "trilinear", layout=layout)
    operand = operand_of(case).contiguous()
    with watched():
        assert_right(case, operand, run(case, operand, "panes"))


@pytest.mark.parametrize(
    "case",
    [
        gradient("float32", (1, 8, 40, 4), (33, 32), "bicubic"),
        gradient("float32", (1, 8, 9, 4), (36, 32), "bicubic", scales=(8.0, 8.0)),
        gradient("float64", (1, 8, 4, 4), (32, 32), "bicubic"),
    ],
    ids=["rows skip segments", "a false scale", "doubles"],
)
def test_what_no_pane_can_add(case):
    with pytest.raises(DoesNotFit):
        run(case, operand_of(case), "panes")


def check_the_last_image():
    tail, case = (gradient("float16", (n, 16, 2, 2), 32, "bicubic", **LAST) for n in (1, 2**31 // (16 * 32 * 32) + 9))
    operand = untouched(case.problem.operand_shape, "channels_last")
    operand[-1:] = operand_of(tail)
    with only_the_last_programs(2), recorded_launches() as launches:
        result = run(case, operand, "panes")
    assert launches[0].tile.INDEX_BITS == 64
    assert_right(tail, operand[-1:], result[-1:])
    return result[-1:].clone()


def test_panes_with_more_than_2_to_the_31_elements():
    here_and_compiled(check_the_last_image)


def planned_in(case, order):
    return planned(case, torch.empty_permuted(case.problem.operand_shape, order, device="meta").stride())


@pytest.mark.parametrize(
    ("shape", "factor", "mode", "order", "chosen"),
    [
        ((4, 144, 14, 14), 18, "bicubic", PIXELS, True),
        ((4, 144, 64, 64), 4, "bicubic", PIXELS, False),
        ((64, 3, 32, 32), 8, "bicubic", PIXELS, False),
        ((64, 3, 16, 16), 32, "bicubic", PIXELS, True),
        ((1, 128, 32, 32), 16, "bilinear", PIXELS, True),
        ((4, 128, 32, 32), 16, "bilinear", PIXELS, False),
        ((4, 21, 32, 32), 16, "bilinear", PIXELS, False),
        ((4, 64, 128, 128), 2, "bilinear", COLUMNS, True),
        ((4, 19, 32, 32), 16, "bicubic", PLANES, False),
        ((4, 19, 16, 16), 32, "bicubic", PLANES, True),
        ((1, 16, 14, 14), 18, "bicubic", PIXELS, True),
        ((1, 16, 14, 14), 18, "bicubic", COLUMNS, True),
        ((1, 16, 14, 14), 8, "bicubic", PIXELS, False),
        ((1, 16, 14, 14), 18, "bilinear", PIXELS, False),
    ],
)
def test_when_panes_are_chosen(shape, factor, mode, order, chosen):
    case = gradient("float32", shape, factor * shape[2], mode, **LAST if order == PIXELS else {})
    assert (planned_in(case, order).variant == "panes") == chosen


def test_the_interpreter_is_spared_the_many_programs_of_panes():
    problem = gradient("float32", (1, 16, 14, 14), 252, "bicubic", **LAST).problem
    assert plan_dense_launch(problem, Target(few_programs=True)).variant == "stream"


@pytest.mark.parametrize(("factor", "mode", "order"), [(14, "bicubic", PIXELS), (2, "bicubic", COLUMNS)])
def test_fifty_sizes_in_panes_cause_at_most_twelve_compiles(factor, mode, order):
    draw, layout = random.Random(1).randint, LAST if order == PIXELS else {}
    sides = [(draw(20, 64), draw(20, 64)) for _ in range(50)]
    cases = [gradient("float16", (32, 128, h, w), (factor * h, factor * w), mode, **layout) for h, w in sides]
    launches = [planned_in(case, order) for case in cases]
    assert {launch.variant for launch in launches} == {"panes"} and len(set(map(constants, launches))) <= 12
