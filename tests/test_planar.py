"""Operands with channels last whose result is contiguous, and upsampling of many channels last."""

import os
import random
from unittest import mock

import pytest

from tests.memory_watch import watched
from tests.support import FLOATS, assert_right, assert_same, here_and_compiled, operand_of, recorded_launches, run
from tests.test_compiles import constants, planned
from tests.test_large import untouched
from tests.variants import TWO_CORES
from tilebridge.cases.case import Case
from tiling.gpu import frames
from tiling.layouts import dense_strides


def with_channels_last(tensor, before=0, after=0):
    """The same values, as a slice of so many channels more."""
    shape = len(tensor), before + tensor.shape[1] + after, *tensor.shape[2:]
    whole = tensor.new_zeros(shape).as_strided(shape, dense_strides(shape, "channels_last"))
    return whole[:, before : shape[1] - after].copy_(tensor)


def check(case, style, others=(0, 0), platform=None):
    dense = operand_of(case)
    operand = with_channels_last(dense, *others)
    with mock.patch.object(frames, "_LEAST_PROGRAMS", 1), watched(), recorded_launches() as launches:
        result = run(case, operand, style, platform=platform)
    assert_right(case, dense, result)
    assert_same(result, run(case, dense, "plain"))
    return result, launches[0]


def random_case(draw):
    axes, dtype = draw.randint(1, 3), draw.choice(FLOATS)
    sides = [draw.randint(4, (200, 19, 7)[axes - 1]) for _ in range(axes)]
    shape = draw.choice([1, 2, 5]), draw.choice([2, 3, 4, 8, 12, 16, 21, 24, 40, 56, 64]), *sides
    way, kind = draw.choice(["", "_grad"]), draw.choice(["pad", "pad", "nearest", "linear"][: 5 - min(axes, 2)])
    if kind == "pad":
        pad = [draw.choice([-1, 0, 1, 1, 2, 3]) for _ in range(2 * axes - 1)]
        how = {"pad": [draw.choice([1, 2]), *pad], "mode": draw.choice(["reflect", "replicate", "circular"])}
        return Case.of("pad" + way, dtype=dtype, input_shape=shape, **how)
    long = [5.5, 18] if axes == 1 and way else []
    size = [int(side * draw.choice([0.6, 1.5, 2, *long])) for side in sides]
    if kind == "linear":
        return Case.of("resize" + way, dtype=dtype, input_shape=shape, output_size=size, mode="linear")
    op = f"upsample_nearest{max(axes, 2)}d_grad" if way else "upsample_nearest"
    return Case.of(op, dtype=dtype, input_shape=shape, output_size=size)


def check_random(seed):
    draw = random.Random(seed)
    case = random_case(draw)
    tile = "planar" if seed % 3 or case.problem.input_shape[1] < 8 else "transposed"
    result, launch = check(case, tile, draw.choice([(0, 0), (0, 0), (8, 0), (4, 4), (1, 2)]))
    assert launch.variant == tile
    return result


@pytest.mark.parametrize("seed", range(int(os.environ.get("EXAMPLES", "12"))))
def test_random_cases(seed):
    here_and_compiled(check_random, seed)


def check_choice(case, variant, channels, dealt=False, platform=None):
    result, launch = check(case, "large", platform=platform)
    taken = next(axis for axis in launch.axes if axis.LOAD_WIDTH and not axis.FAST)
    assert (launch.variant, (taken.STEPS, taken.LOAD_WIDTH), launch.tile.BY_FRAMES) == (variant, channels, dealt)
    return result


def padded(op, dtype, shape, amount=1):
    return Case.of(op, dtype=dtype, input_shape=shape, pad=(amount,) * 2 * (len(shape) - 2), mode="reflect")


def stretched(dtype, shape, length):
    return Case.of("resize_grad", dtype=dtype, input_shape=shape, output_size=length, mode="linear")


@pytest.mark.parametrize(
    ("case", "variant", "channels", "dealt"),
    [
        (padded("pad", "int8", (9, 16, 5, 7)), "planar", (1, 16), False),
        (padded("pad_grad", "bfloat16", (3, 64, 17, 19)), "planar", (4, 8), True),
        (padded("pad", "float16", (2, 80, 3, 5, 9), 2), "planar", (5, 8), True),
        (padded("pad", "float16", (1, 64, 2, 62)), "transposed", (8, 8), False),
        (stretched("float32", (2, 16, 70), 140), "transposed", (4, 4), False),
        (stretched("float16", (1, 44, 70), 210), "transposed", (4, 4), False),
        (stretched("bfloat16", (2, 32, 35), 700), "transposed", (4, 8), False),
        (stretched("float32", (2, 4, 9), 333), "planar", (1, 4), False),
    ],
    ids=["one vector", "shares", "five vectors", "a rectangle", "a narrow one", "half vectors", "a loop", "few in one"],
)
def test_which_tile_takes_how_many_channels(case, variant, channels, dealt):
    here_and_compiled(check_choice, case, variant, channels, dealt)


def test_blocks_that_cut_the_channels():
    case = Case.of("circular_pad_grad", dtype="float32", input_shape=(1, 24, 9, 7), pad=(1,) * 4)
    here_and_compiled(check_blocks, case)


def check_blocks(case):
    result, launch = check(case, "planar", platform=TWO_CORES)
    assert launch.grid[1] == 2
    return result


def check_far_channels():
    case = padded("pad_grad", "float16", (3, 24, 5, 7))
    dense, storage = operand_of(case), untouched((2**31 + 2**20,))
    operand = storage.as_strided(dense.shape, (2**30 + 64, 1, 9 * 24, 24)).copy_(dense)
    out = storage.as_strided((3, 24, 5, 7), (35, 2**31 // 23 + 1, 7, 1), 2**12)
    with recorded_launches() as launches:
        run(case, operand, "tuned", out=out)
    assert (launches[0].variant, launches[0].tile.INDEX_BITS) == ("planar", 64)
    assert_right(case, dense, out)
    return out.contiguous()


def test_offsets_that_pass_2_to_the_31():
    here_and_compiled(check_far_channels)


@pytest.mark.parametrize("op", ["pad", "pad_grad"])
@pytest.mark.parametrize("planes", [(1, 3), (4, 24), (4, 64), (2, 80)])
@pytest.mark.parametrize("lengths", [(16, 100), (32, 600)])
def test_fifty_sizes_cause_at_most_twelve_compiles(op, planes, lengths):
    draw = random.Random(1).randint
    cases = [padded(op, "float16", (*planes, draw(*lengths), draw(*lengths))) for _ in range(50)]
    strides = (dense_strides(case.problem.operand_shape, "channels_last") for case in cases)
    assert len({constants(launch) for launch in map(planned, cases, strides)}) <= 12


def check_repeating(dtype, shape, size, steps):
    case = Case.of("upsample_nearest", dtype=dtype, input_shape=shape, output_size=size, layout="channels_last")
    operand = operand_of(case)
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "large")
    assert [axis.STEPS for axis in launches[0].axes] == steps
    assert_right(case, operand, result)
    return result


@pytest.mark.parametrize(
    ("dtype", "shape", "size", "steps"),
    [
        ("float32", (2, 512, 3, 2), (11, 4), [1, 1, 4, 1]),
        ("float32", (5, 512, 1, 1), (3, 2), [1, 2, 1, 2]),
        ("float16", (8, 255, 2, 2), (8, 7), [1, 1, 4, 8]),
    ],
    ids=["rows", "a short axis and planes", "odd channels"],
)
def test_a_thread_walks_along_an_upsampled_axis_of_many_channels(dtype, shape, size, steps):
    here_and_compiled(check_repeating, dtype, shape, size, steps)
