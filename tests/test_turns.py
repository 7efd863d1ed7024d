"""Linear streams that take their rows as they come."""

from unittest import mock

import pytest

from tests.memory_watch import watched
from tests.support import assert_same, here_and_compiled, operand_of, recorded_launches, run
from tests.test_compiles import planned
from tilebridge.cases.case import Case
from tiling.gpu import short_parts, turns

SLOW = pytest.mark.slow


def check_turns(op, dtype, shape, size, keywords, style="large"):
    """Along each axis, every index of the operand has an infinity in some plane."""
    mode = "bilinear" if len(size) == 2 else "trilinear"
    case = Case.of(op, dtype=dtype, input_shape=shape, output_size=size, mode=mode, **keywords)
    operand = operand_of(case)
    for at in range(max(operand.shape[2:])):
        operand[tuple(at % length for length in operand.shape)] = float("inf")
    with mock.patch.object(turns, "_LEAST_PROGRAMS", 0), watched(), recorded_launches() as launches:
        result = run(case, operand, style)
    assert launches[0].tile.stream.length < shape[2] and launches[0].tile.IN_TURNS
    assert result.isfinite().any()
    assert_same(result, run(case, operand, "plain"))
    return result, launches[0]


def check_a_volume_in_turns(op, dtype, shape, size, staggered):
    result, launch = check_turns(op, dtype, shape, size, {}, "large stepping stream")
    assert (op == "resize") == launch.axes[1].map.CLAMPS
    assert staggered == launch.axes[1].STAGGERED
    return result


@pytest.mark.parametrize(
    ("op", "dtype", "shape", "size", "staggered"),
    [
        ("resize", "float16", (1, 4, 11, 11, 3), (23, 23, 5), True),
        ("resize_grad", "float16", (1, 4, 9, 25, 3), (13, 37, 5), True),
        pytest.param("resize", "bfloat16", (1, 4, 9, 4, 4), (7, 7, 7), False, marks=SLOW),
    ],
)
def test_a_volume_in_turns_keeps_infinities_in_their_place(op, dtype, shape, size, staggered):
    here_and_compiled(check_a_volume_in_turns, op, dtype, shape, size, staggered)


def check_a_short_last_stretch(op, shape, size, keywords):
    result, launch = check_turns(op, "bfloat16", shape, size, keywords)
    assert 0 < launch.tile.total % launch.tile.turns.stretch < launch.tile.total
    return result


@pytest.mark.parametrize(
    ("op", "shape", "size", "keywords"),
    [
        ("resize_grad", (1, 81, 11, 60), (27, 149), {"align_corners": True}),
        ("resize", (1, 90, 11, 33), (17, 49), {}),
        pytest.param("resize_grad", (37, 24, 9, 13), (12, 17), {"layout": "channels_last"}, marks=SLOW),
    ],
)
def test_parts_take_turns_at_every_stretch(op, shape, size, keywords):
    here_and_compiled(check_a_short_last_stretch, op, shape, size, keywords)


def check_parts_of_one_segment(dtype, shape, size):
    case = Case.of("resize", dtype=dtype, input_shape=shape, output_size=size, mode="bilinear")
    operand = operand_of(case)
    operand[0, 0, 1, 1] = float("inf")
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "tuned")
    assert (launches[0].tile.stream.length, launches[0].tile.stream.TOGETHER) == (1, 1)
    assert_same(result, run(case, operand, "plain"))
    return result


def test_a_part_of_a_forward_by_a_large_factor_may_be_one_segment():
    here_and_compiled(check_parts_of_one_segment, "float32", (1, 5, 4, 3), (67, 8))


def check_short_parts(dtype, shape, size, mode, style, positions):
    case = Case.of("resize_grad", dtype=dtype, input_shape=shape, output_size=size, mode=mode)
    operand = operand_of(case)
    operand[0, 0, ..., size[-2] // 2, 1] = float("inf")
    with mock.patch.object(short_parts, "_FEWEST_BYTES", 0), watched(), recorded_launches() as launches:
        result = run(case, operand, style)
    assert (launches[0].tile.stream.length, launches[0].tile.POSITIONS) == (1, positions)
    assert_same(result, run(case, operand, "plain"))
    return result


@pytest.mark.parametrize(
    ("dtype", "shape", "size", "mode", "style", "positions"),
    [
        ("float32", (1, 2, 5, 9), (80, 144), "bilinear", "tuned", 64),
        ("bfloat16", (1, 3, 9, 5), (30, 17), "bicubic", "tuned", 128),
        ("float32", (1, 1, 5, 4, 35), (14, 9, 70), "trilinear", "large", 128),
    ],
    ids=["two relays side by side", "four taps", "a volume"],
)
def test_a_part_of_a_gradient_with_few_results_may_be_one_segment(dtype, shape, size, mode, style, positions):
    here_and_compiled(check_short_parts, dtype, shape, size, mode, style, positions)


def check_several_segments(dtype, shape, size, keywords):
    with mock.patch.object(turns, "_FULL_PART", 0):
        result, launch = check_turns("resize_grad", dtype, shape, size, keywords)
    assert size[0] / shape[2] < launch.tile.stream.ROWS
    return result


@pytest.mark.parametrize(
    ("dtype", "shape", "size", "keywords"),
    [
        ("float16", (1, 5, 17, 40), (34, 80), {}),
        ("bfloat16", (1, 8, 15, 6), (30, 12), {"align_corners": True, "layout": "channels_last"}),
        ("float32", (1, 3, 13, 10), (52, 40), {}),
        pytest.param("bfloat16", (1, 7, 18, 35), (35, 69), {"align_corners": True}, marks=SLOW),
        pytest.param("float16", (2, 2, 14, 8), (28, 16), {"layout": "channels_last"}, marks=SLOW),
    ],
)
def test_a_trip_of_several_segments_keeps_infinities_and_the_order_of_additions(dtype, shape, size, keywords):
    here_and_compiled(check_several_segments, dtype, shape, size, keywords)


def check_sparse_rows(dtype, shape, size, keywords):
    result, launch = check_turns("resize_grad", dtype, shape, size, keywords)
    assert launch.tile.stream.FUNCTIONS.name == "rows.SPARSE_GRADIENT"
    return result


@pytest.mark.parametrize(
    ("dtype", "shape", "size", "keywords"),
    [
        ("float32", (1, 72, 23, 31), (17, 23), {}),
        ("bfloat16", (1, 64, 25, 67), (7, 34), {"align_corners": True}),  # each row lies on an input
        ("float16", (9, 40, 19, 7), (20, 5), {"layout": "channels_last"}),
        ("float32", (1, 72, 41, 31), (2, 40), {}),  # some parts have no row
        ("float32", (1, 72, 23, 31), (11, 13), {"scales": (0.3, None)}),  # the last rows lie beyond the axis
        ("float32", (1, 72, 23, 31), (11, 13), {"scales": (0.9, None)}),  # and here they stop short of its end
        pytest.param("float16", (1, 24, 17, 9, 11), (9, 6, 7), {}, marks=SLOW),
    ],
)
def test_a_row_of_a_downsamplings_gradient_may_pass_several_segments(dtype, shape, size, keywords):
    here_and_compiled(check_sparse_rows, dtype, shape, size, keywords)


@pytest.mark.parametrize(("batch", "in_turns"), [(4, True), (64, False)])
def test_only_a_small_batch_takes_turns_by_a_whole_factor(batch, in_turns):
    case = Case.of("resize_grad", dtype="float16", input_shape=(batch, 128, 64, 64), output_size=128, mode="bilinear")
    assert in_turns == planned(case).tile.IN_TURNS


@pytest.mark.parametrize(
    ("op", "dtype", "shape", "size", "mode"),
    [
        ("resize", "float16", (8, 256, 6, 6), 64, "bilinear"),
        ("resize_grad", "float16", (2, 21, 33, 33), 513, "bilinear"),
        ("resize", "float32", (1, 4, 64, 64), 2048, "bilinear"),
        ("resize", "float32", (4, 19, 32, 32), 256, "bilinear"),
        ("resize", "float32", (4, 3, 64, 64), 1024, "bicubic"),
    ],
)
def test_a_small_batch_has_a_program_for_nearly_every_sm(op, dtype, shape, size, mode):
    case = Case.of(op, dtype=dtype, input_shape=shape, output_size=size, mode=mode)
    assert planned(case).grid[0] >= 128


@pytest.mark.parametrize(("masks", "length"), [(12, 1), (32, 3), (512, 5)])
def test_the_parts_of_a_gradient_are_short_only_if_sms_would_be_idle(masks, length):
    case = Case.of("resize_grad", dtype="float32", input_shape=(masks, 1, 15, 15), output_size=512, mode="bilinear")
    assert length == planned(case).tile.stream.length


@pytest.mark.parametrize(("planes", "steps"), [(64, 2), (1024, 4)])
def test_a_thread_takes_fewer_planes_if_most_sms_would_be_idle(planes, steps):
    launch = planned(
        Case.of("resize", dtype="float32", input_shape=(1, planes, 7, 7), output_size=224, mode="bilinear")
    )
    assert launch.grid[0] > 100 and steps == launch.axes[-1].STEPS
