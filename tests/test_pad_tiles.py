"""The tiles of large padded tensors, run whole: each element is stored once, by one of a launch's two tiles."""

import os
import random
from unittest import mock

import pytest

from tests.memory_watch import watched
from tests.support import FLOATS, assert_right, assert_same, here_and_compiled, operand_of, recorded_launches, run
from tests.test_large import check_far_views
from tilebridge.cases.case import Case
from tiling.gpu import frames

CAUSAL, FRAMES = (1, 1, 1, 1, 2, 0), (0, 0, 0, 0, 2, 0)


def check(case, style):
    operand = operand_of(case)
    with watched(), recorded_launches() as launches:
        result = run(case, operand, style)
    assert_right(case, operand, result)
    assert_same(result, run(case, operand, "plain"))
    return result, launches[0]


@pytest.mark.parametrize("seed", range(int(os.environ.get("EXAMPLES", "12"))))
def test_ends_of_random_rows(seed):
    """Pads that crop, or are longer than the side."""
    draw = random.Random(seed)
    axes, width = draw.randint(1, 3), draw.choice([25, 41, 64, 66, 72, 129, 300])
    shape = (draw.choice([1, 2, 5]), draw.choice([1, 3, 4, 17]), *(draw.randint(1, 6) for _ in range(axes - 1)), width)
    pad = [draw.choice([1, 2, 4, 8, 33]), draw.choice([-9, -1, 0, 1, 4, 8])][:: draw.choice([1, -1])]
    pad += [side for _ in range(axes - 1) for side in (draw.choice([0, 1, 2, 7]), draw.choice([0, 1, 3]))]
    layout = "channels_last" if axes > 1 and 1 < shape[1] < 8 and draw.random() < 0.6 else "contiguous"
    case = Case.of("pad_grad", dtype=draw.choice(FLOATS), input_shape=shape, pad=pad, mode="replicate", layout=layout)
    assert check(case, "ends")[1].tile.LEAVES_ENDS


def check_pairs_between_the_ends(pad, load_width):
    case = Case.of("pad_grad", dtype="float16", input_shape=(1, 3, 3, 2, 104), pad=pad, mode="replicate")
    result, launch = check(case, "large")
    assert (launch.variant, launch.axes[0].WIDTH, launch.axes[0].LOAD_WIDTH) == ("ends", 2, load_width)
    return result


@pytest.mark.parametrize(("pad", "load_width"), [((4, 2, 0, 2, 2, 0), 2), ((3, 3, 1, 1, 0, 2), 0)])
def test_a_thread_takes_a_pair_of_an_unaligned_16_bit_row(pad, load_width):
    here_and_compiled(check_pairs_between_the_ends, pad, load_width)


def check_steps(case, steps):
    result, launch = check(case, "large")
    assert [axis.STEPS for axis in launch.axes] == steps
    return result


@pytest.mark.parametrize(
    ("op", "dtype", "shape", "pad", "steps"),
    [
        ("pad_grad", "bfloat16", (1, 601, 3, 25), (2, 2, 0, 1), [1, 1, 19]),
        ("pad_grad", "float64", (1, 1, 2, 91, 91), FRAMES, [1024, 1]),
        ("pad", "float16", (1, 9, 1, 11, 13), CAUSAL, [1, 1, 3, 9]),
        ("pad", "float32", (1, 2, 7, 12, 14), (1, 1, 1, 1, 4, 0), [1, 1, 4, 1]),
    ],
    ids=["planes that align stores", "frames alone", "one frame", "a few frames"],
)
def test_walks(op, dtype, shape, pad, steps):
    here_and_compiled(check_steps, Case.of(op, dtype=dtype, input_shape=shape, pad=pad, mode="replicate"), steps)


@pytest.mark.parametrize(
    ("dtype", "shape", "pad", "steps"),
    [
        ("float16", (1, 45, 2, 3, 61), (2, 3, 2, 0, 2, 0), [1, 32, 1, 1]),
        ("bfloat16", (2, 66, 2, 35), (0, 8, 1, 2), [1, 12, 1, 1]),
        ("float32", (9, 24, 2, 2, 25), (2, 2, 0, 3, 1, 0), [1, 1, 1, 1, 3]),
        ("float16", (1, 9, 2, 33, 25), (3, 2, 2, 3, 2, 0), [1, 1, 32, 1]),
    ],
    ids=["pixels", "fewer pixels of pairs", "ends of vectors", "ends of few channels"],
)
def test_channels_last_with_long_pads(dtype, shape, pad, steps):
    case = Case.of("pad_grad", dtype=dtype, input_shape=shape, pad=pad, mode="replicate", layout="channels_last")
    here_and_compiled(check_steps, case, steps)


def check_frames(case, variant=None):
    with mock.patch.object(frames, "_LEAST_PROGRAMS", 1):
        result, launch = check(case, "large")
    assert variant in (None, launch.variant)
    dealt = launch.tile.frames
    assert 2 * dealt.in_a_clip.value * dealt.programs.value <= dealt.dealt < launch.grid[0], "some clips, and a rest"
    return result


@pytest.mark.parametrize("op", ["pad", "pad_grad"])
def test_programs_that_are_dealt_to_frames(op):
    sizes = {"input_shape": (5, 4, 9, 13, 29), "pad": CAUSAL, "layout": "channels_last"}
    here_and_compiled(check_frames, Case.of(op, dtype="float64", mode="replicate", **sizes))


def test_long_rows_are_dealt_to_frames_without_their_ends():
    sizes = {"input_shape": (13, 40, 3, 3, 30), "pad": (2, 1, 1, 0, 2, 0), "layout": "channels_last"}
    here_and_compiled(check_frames, Case.of("pad_grad", dtype="float16", mode="replicate", **sizes), "ends")


def test_ends_whose_offsets_pass_2_to_the_31():
    here_and_compiled(check_far_views, "pad_grad", (2, 5, 41), {"pad": (3, 2, 1, 1), "mode": "replicate"}, "ends")
