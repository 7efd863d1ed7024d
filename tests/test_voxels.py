"""Gradients of channels-last volumes, whose steps share their terms along both sides of a slice."""

from unittest import mock

import pytest

from tests.memory_watch import watched
from tests.support import assert_same, here_and_compiled, operand_of, recorded_launches, run, thinned
from tilebridge.cases.case import Case
from tiling.gpu import voxels


def check_a_rectangle(dtype, shape, size, aligned, steps, before=0):
    """Every other channel has an infinity, each in its own place. The operand is a slice, `before` channels on."""
    how = {"output_size": size, "mode": "trilinear", "align_corners": aligned, "layout": "channels_last"}
    case, wider = (
        Case.of("resize_grad", dtype=dtype, input_shape=(shape[0], shape[1] + more, *shape[2:]), **how)
        for more in (0, before)
    )
    operand = operand_of(wider)[:, before:]
    for channel in range(0, shape[1], 2):
        operand[(0, channel, *((channel * k // 2 - 1) % n for k, n in enumerate(size, 1)))] = float("inf")

    def strain(job, row, stream):
        return [share.steps for share in row.inner] != list(steps)

    with mock.patch.object(voxels, "strain", strain), watched(), recorded_launches() as launches:
        result = run(case, operand, "large")
    assert [axis.STEPS for axis in launches[0].axes[2:0:-1] if axis.SHARES_TERMS] == list(steps)
    assert_same(result, run(case, operand, "plain"))
    return result


RECTANGLES = {
    "by 2, with last shares that start early": ("bfloat16", (2, 13, 2, 5, 7), (4, 10, 14), False, (2, 3)),
    "pairs of a slice that drift": ("float16", (1, 18, 2, 7, 5), (3, 11, 9), True, (3, 2), 2),
    "by 3 and 4": ("float32", (1, 9, 2, 3, 4), (5, 9, 16), False, (2, 2)),
}


@pytest.mark.parametrize("name", thinned(list(RECTANGLES), 2))
def test_a_rectangle_adds_as_the_plain_tile_does(name):
    here_and_compiled(check_a_rectangle, *RECTANGLES[name])
