"""Channels-last gradients whose programs run through columns. L2 is made small, so that small tensors get them."""

from unittest import mock

import pytest

from tests.memory_watch import watched
from tests.support import assert_right, assert_same, here_and_compiled, operand_of, recorded_launches, run, thinned
from tests.test_large import only_the_last_programs, untouched
from tilebridge.cases.case import Case
from tiling.gpu import columns, turns


def gradient(dtype, shape, size):
    mode = "bilinear" if len(size) == 2 else "trilinear"
    return Case.of("resize_grad", dtype=dtype, input_shape=shape, output_size=size, mode=mode, layout="channels_last")


def in_columns(case, kept):
    """The result, and its launch."""
    operand = operand_of(case)
    with mock.patch.object(columns, "KEPT_BYTES", kept), watched(), recorded_launches() as launches:
        result = run(case, operand, "large")
    assert launches[0].tile.IN_COLUMNS
    assert_same(result, run(case, operand, "plain"))
    return result, launches[0]


def check_a_volume(channels, width):
    case = gradient("float32", (2, channels, 3, 5, width), (6, 10, 2 * width))
    result, launch = in_columns(case, 2**11 * min(channels, 16))
    assert launch.axes[0].stop * launch.axes[0].WIDTH == min(channels, 16)
    return result


@pytest.mark.parametrize(
    ("channels", "width"), [(4, 16), (4, 29), (64, 17)], ids=["equal", "the last is narrower", "halves of two lines"]
)
def test_columns_cover_a_volume(channels, width):
    here_and_compiled(check_a_volume, channels, width)


def check_an_image(dtype, shape, size, kept, in_turns, row_width_rows):
    row_by_row = turns.row_by_row if in_turns else lambda job: None
    with mock.patch.object(turns, "_LEAST_PROGRAMS", 0), mock.patch.object(turns, "row_by_row", row_by_row):
        result, launch = in_columns(gradient(dtype, shape, size), kept)
    found = launch.tile.columns
    assert in_turns == launch.tile.IN_TURNS
    assert (found.row, found.width.value, found.volume.value // found.row) == row_width_rows
    return result


IMAGES = {
    "pixels": ("float32", (2, 4, 12, 29), (24, 58), 2**13, False, (116, 60, 3)),
    "lines through all parts in turns": ("bfloat16", (2, 160, 12, 3), (17, 5), 2**13, True, (80, 32, 3)),
    "lines through a part, and one channel more": ("float32", (1, 257, 8, 3), (16, 6), 2**14, False, (257, 32, 3)),
    "pixels in turns": ("bfloat16", (2, 8, 12, 29), (17, 41), 2**12, True, (116, 60, 1)),
    "lines through all parts": ("float32", (2, 80, 12, 3), (24, 6), 2**14, False, (80, 32, 9)),
    "lines through a part in turns": ("float16", (1, 513, 9, 3), (13, 5), 2**13, True, (513, 64, 3)),
}


@pytest.mark.parametrize("name", thinned(list(IMAGES), 2))
def test_columns_cover_an_image(name):
    here_and_compiled(check_an_image, *IMAGES[name])


def check_the_last_image():
    shape, size = (160, 12, 9), (24, 18)
    tail, case = (gradient("float16", (count, *shape), size) for count in (1, 2**31 // (160 * 24 * 18) + 99))
    operand = untouched(case.problem.operand_shape, "channels_last")
    operand[-1:] = operand_of(tail)
    with mock.patch.object(columns, "KEPT_BYTES", 2**16), only_the_last_programs(4), recorded_launches() as launches:
        result = run(case, operand, "large")
    assert launches[0].tile.IN_COLUMNS and launches[0].tile.INDEX_BITS == 64
    assert_right(tail, operand[-1:], result[-1:])
    return result[-1:].clone()


def test_columns_with_more_than_2_to_the_31_elements():
    here_and_compiled(check_the_last_image)
