"""Streams and long sums whose result is contiguous, and whose operand has channels last or is transposed."""

import os
import random

import pytest
import torch
import torch.nn.functional as F

import triton_kernels
from tests.memory_watch import watched
from tests.support import (
    DEVICE,
    FLOATS,
    assert_right,
    assert_same,
    here_and_compiled,
    operand_of,
    recorded_launches,
    run,
)
from tests.test_compiles import constants, planned
from tests.test_large import untouched
from tests.test_planar import check, with_channels_last
from tilebridge.cases.case import Case
from tiling.layouts import dense_strides


def resized(op, dtype, shape, size, mode=None, **keywords):
    mode = mode or ("bilinear", "trilinear")[len(size) - 2]
    return Case.of(op, dtype=dtype, input_shape=shape, output_size=size, mode=mode, **keywords)


def summed(dtype, shape, size):
    return Case.of("upsample_nearest2d_grad", dtype=dtype, input_shape=shape, output_size=size)


def random_case(draw):
    mode = draw.choice(["bilinear", "bilinear", "bilinear", "bicubic", "trilinear", "nearest"])
    sides = [draw.randint(3, 6 if mode == "trilinear" else 14) for _ in range(2 + (mode == "trilinear"))]
    shape, dtype = (draw.choice([1, 1, 2]), draw.choice([4, 6, 8, 19, 21, 24, 32, 64, 96]), *sides), draw.choice(FLOATS)
    factors = {"nearest": [6, 8, 9.5], "trilinear": [0.7, 1.5, 2, 3]}.get(mode, [0.4, 0.7, 1.5, 2, 2, 3.3, 4])
    factor = draw.choice(factors)
    size = [int(side * (1 if mode != "nearest" and draw.random() < 0.1 else factor)) for side in sides]
    if mode == "nearest":
        return summed(dtype, shape, size)
    return resized(draw.choice(["resize", "resize_grad"]), dtype, shape, size, mode, align_corners=draw.random() < 0.3)


def check_random(seed):
    draw = random.Random(seed)
    case = random_case(draw)
    return check(case, draw.choice(["tuned", "large"]), draw.choice([(0, 0), (0, 0), (8, 0), (4, 4), (1, 2)]))[0]


@pytest.mark.parametrize("seed", range(int(os.environ.get("EXAMPLES", "10"))))
def test_random_cases(seed):
    here_and_compiled(check_random, seed)


def check_choice(case, variant, channels):
    result, launch = check(case, "large")
    fast = launch.axes[0]
    assert (launch.variant, launch.tile.SCATTERS, fast.stop * fast.WIDTH) == (variant, True, channels)
    return result


@pytest.mark.parametrize(
    ("case", "variant", "channels"),
    [
        (resized("resize", "bfloat16", (1, 64, 5, 9), (20, 36)), "stream", 8),
        (resized("resize_grad", "float16", (1, 64, 9, 10), (18, 20)), "stream", 32),
        (resized("resize_grad", "float16", (1, 64, 5, 6), (20, 24)), "stream", 64),
        (resized("resize", "float32", (1, 16, 9, 8), (20, 19), "bicubic"), "cubic stream", 4),
        (resized("resize", "float16", (1, 32, 4, 8, 5), (6, 13, 8)), "stepping stream", 8),
        (summed("float32", (1, 8, 3, 4), (33, 44)), "long sums", 8),
    ],
    ids=["a forward", "a gradient by 2", "by 4", "bicubic", "a volume", "nearest"],
)
def test_how_many_channels_neighbouring_lanes_take(case, variant, channels):
    here_and_compiled(check_choice, case, variant, channels)


def test_the_tokens_of_one_image_are_resized_so():
    """PyTorch takes these strides for contiguous, and so its result is."""
    tokens = torch.randn(1, 24 * 24, 64, device=DEVICE, generator=torch.Generator(DEVICE).manual_seed(0))
    image = tokens.permute(0, 2, 1).reshape(1, 64, 24, 24)
    with recorded_launches() as launches:
        ours = triton_kernels.resize(image, (48, 48), mode="bilinear")
    assert launches[0].tile.STREAMS and not launches[0].axes[0].WEIGHTED  # its first axis is of channels
    torch.testing.assert_close(ours, F.interpolate(image, (48, 48), mode="bilinear"), check_stride=True)


def check_columns(case):
    dense = operand_of(case)
    with watched(), recorded_launches() as launches:
        result = run(case, dense.mT.contiguous().mT, "large")
    assert (launches[0].axes[0].FAST, launches[0].axes[0].stop) == (True, case.problem.input_shape[-2])
    assert_right(case, dense, result)
    assert_same(result, run(case, dense, "plain"))
    return result


@pytest.mark.parametrize(
    "case",
    [
        summed("float16", (2, 3, 9, 5), (54, 30)),
        summed("float32", (1, 2, 7, 4), (70, 45)),
        resized("resize_grad", "bfloat16", (2, 3, 3, 6), (15, 24)),  # with too few rows for a pane
        resized("resize_grad", "float32", (1, 2, 3, 7, 4), (5, 21, 13)),
    ],
    ids=["nearest", "a loop", "bilinear", "a volume"],
)
def test_lanes_run_down_the_columns_of_a_transposed_gradient(case):
    here_and_compiled(check_columns, case)


def check_far_planes():
    case = resized("resize", "float16", (1, 24, 5, 7), (10, 14))
    dense, out = operand_of(case), untouched((2**31 + 2**20,)).as_strided((1, 24, 10, 14), (1, 2**31 // 23 + 1, 14, 1))
    with recorded_launches() as launches:
        run(case, with_channels_last(dense), "scattering", out=out)
    assert launches[0].tile.INDEX_BITS == 64
    assert_right(case, dense, out)
    return out.contiguous()


def test_offsets_that_pass_2_to_the_31():
    here_and_compiled(check_far_planes)


@pytest.mark.parametrize("op", ["resize", "resize_grad"])
@pytest.mark.parametrize("channels", [19, 64, 256])
@pytest.mark.parametrize("factor", [2, 4])
def test_fifty_sizes_cause_at_most_twelve_compiles(op, channels, factor):
    draw = random.Random(1).randint
    sides = [(draw(16, 200), draw(16, 200)) for _ in range(50)]
    cases = [resized(op, "float16", (1, channels, *each), [factor * side for side in each]) for each in sides]
    strides = (dense_strides(case.problem.operand_shape, "channels_last") for case in cases)
    assert len({constants(launch) for launch in map(planned, cases, strides)}) <= 12
