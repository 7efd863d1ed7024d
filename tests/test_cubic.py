"""The tiles of large bicubic resizes. Each must equal the plain one, and keep an infinity to the sums that weigh it."""

import math
import random
from collections import Counter
from itertools import cycle
from unittest import mock

import numpy as np
import pytest

from reference import weighted
from tests.memory_watch import watched
from tests.support import assert_same, here_and_compiled, operand_of, run
from tests.test_compiles import planned
from tests.test_weighted import SEEDS, check_constant_weights, check_slots, some_arguments, some_axes
from tilebridge.cases.case import Case
from tiling.gpu import cubic_streams
from tiling.gpu.maps import Usage

SLOW, LAST = pytest.mark.slow, {"layout": "channels_last"}


def check_a_stream(op, dtype, shape, size, keywords, row, rows, length=3):
    """With that kind of `row`, so many `rows` in a trip, and parts of about that `length`."""
    case = Case.of(op, dtype=dtype, input_shape=shape, output_size=size, mode="bicubic", **keywords)
    operand, ways = operand_of(case), cubic_streams._ways
    for at in range(0, max(operand.shape[2:]), 3):
        operand[tuple(at // step % n for step, n in zip((3, 3, 1, 1), operand.shape, strict=True))] = np.inf

    def chosen(streamed):
        return [way for way in ways(streamed) if (way.row.inner[0].map.functions, way.rows) == (row, rows)]

    only = {"_ways": chosen, "_LENGTHS": (length,), "_ROWS": (rows,), "_FORWARD_ROWS": (rows,)}
    with mock.patch.multiple(cubic_streams, **only), watched():
        result = run(case, operand, "cubic stream")
    assert result.isfinite().any() and not result.isfinite().all()
    assert_same(result, run(case, operand, "plain"))
    return result


ALIGNED = {"align_corners": True}
STREAMS = {  # a long part needs several tables
    "vectors": ("resize", "float16", (1, 5, 13, 14), (22, 24), {}, "shared.VECTOR", 4),
    "steps of periods": ("resize", "float32", (1, 16, 7, 6), (21, 12), LAST, "shared.STEPS", 2),
    "a long forward": ("resize", "bfloat16", (1, 3, 11, 8), (71, 16), {}, "bands.REGULAR", 2, 64),
    "fewer rows": ("resize", "float32", (2, 3, 29, 9), (10, 7), LAST, "weighted.FORWARD", 1),
    "four rows": ("resize", "float32", (1, 7, 4, 9), (10, 25), ALIGNED, "weighted.FORWARD", 4),
    "a scale that ends early": ("resize", "float32", (1, 5, 14, 5), (15, 7), {"scales": 2.5}, "weighted.FORWARD", 2),
    "a scale that ends late": ("resize", "float32", (1, 5, 9, 5), (25, 7), {"scales": 0.9}, "weighted.FORWARD", 4),
    "relayed pixels": ("resize_grad", "bfloat16", (2, 3, 9, 14), (25, 40), LAST | ALIGNED, "bands.RELAYED", 3),
    "drifting steps": ("resize_grad", "float32", (1, 18, 8, 13), (13, 21), LAST, "shared.STEPS", 2),
    "a long gradient": ("resize_grad", "float16", (1, 3, 19, 8), (77, 16), {}, "bands.REGULAR", 6, 64),
    "inputs with no rows": ("resize_grad", "float32", (1, 5, 31, 16), (4, 14), {}, "shared.VECTOR", 4),
    "rows past the last input": ("resize_grad", "float32", (1, 5, 9, 5), (25, 7), {"scales": 0.9}, "bands.RELAYED", 8),
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_by_tables(name):
    check_a_stream(*STREAMS[name])


@SLOW
@pytest.mark.parametrize("name", ["vectors", "a long forward", "relayed pixels", "a long gradient"])
def test_a_stream_by_tables_as_compiled_code(name):
    here_and_compiled(check_a_stream, *STREAMS[name])


@pytest.mark.parametrize("op", ["resize", "resize_grad"])
def test_shared_steps_add_every_term_and_no_other(op):
    """For every place at which a thread may start."""
    seen = Counter()
    for (whole, weighs), steps in zip(some_axes(op, 700, cubic=True), cycle([2, 4, 4, 8])):
        if band := whole.for_steps(steps):
            period = band.parameters(Usage(32, 1, False)).PERIOD[0]
            check_slots(band, weighs, range(0, weighs.shape[whole.gradient] - steps + 1, period or 1))
            seen[period > 0, whole.step > 1] += 1
    assert len(seen) == 4 and min(seen.values()) > 3


@pytest.mark.parametrize("op", ["resize", "resize_grad"])
def test_constant_weights_are_the_references(op):
    draw = random.Random(0)
    for _ in range(300):
        inputs, outputs = draw.sample(range(1, 40), 2)
        scale, aligned = draw.choice([None, None, draw.uniform(0.2, 5)]), draw.random() < 0.4
        how = {"output_size": (3, outputs), "scales": (None, scale), "align_corners": aligned, "mode": "bicubic"}
        whole = Case.of(op, dtype="float32", input_shape=(1, 1, 2, inputs), **how).problem.maps((1,) * 4)[3]
        indices, weights = weighted.taps(np.arange(outputs), inputs, outputs, scale, "bicubic", aligned, "float32")
        expected = ((indices[..., None] == np.arange(inputs)) * weights[..., None]).sum(0)
        for row, terms, found in zip(expected.T if whole.gradient else expected, *whole.weighed(40), strict=True):
            assert (row.nonzero()[0].tolist(), row[row != 0].tolist()) == (list(terms), list(found))


@pytest.mark.parametrize("seed", SEEDS)
def test_small_planes_have_the_usual_weights_and_order(seed):
    draw = random.Random(seed)
    tile, op = [("patches", ("resize", "resize_grad")[seed % 2]), ("across", "resize"), ("bins", "resize_grad")][
        seed % 3
    ]
    inputs = draw.randint(1, 7), draw.randint(2, 7)
    size = tuple(length + draw.randint(1, 5 if tile == "patches" else 12) for length in inputs)
    how = some_arguments(draw, inputs, size, "contiguous") | {"mode": "bicubic"}
    check_constant_weights(tile, op, draw.choice(["float32", "float32", "float16"]), (2, 20, *inputs), how)


@pytest.mark.parametrize(
    ("op", "dtype", "shape", "size", "variant"),
    [
        ("resize", "float32", (32, 3, 512, 512), 224, "cubic stream"),
        ("resize_grad", "float32", (32, 3, 256, 256), 512, "cubic stream"),
        ("resize_grad", "float64", (32, 3, 256, 256), 512, "stream"),
        ("resize_grad", "float32", (8, 150, 37, 37), 518, "stream"),
        ("resize", "float32", (1, 96, 37, 37), 64, "stream"),
        ("resize", "bfloat16", (32, 768, 14, 14), 16, "patches"),
        ("resize", "bfloat16", (32, 768, 14, 14), 28, "across"),
        ("resize_grad", "bfloat16", (8, 768, 16, 16), 48, "bins"),
    ],
)
def test_which_tile_is_chosen(op, dtype, shape, size, variant):
    assert variant == planned(Case.of(op, dtype=dtype, input_shape=shape, output_size=size, mode="bicubic")).variant


@pytest.mark.parametrize(
    ("mode", "factor", "variant"),
    [
        ("bicubic", 2, "transposed"),
        ("bicubic", 4, "cubic stream"),
        ("bilinear", 4, "transposed"),
        ("bilinear", 8, "stream"),
    ],
)
def test_a_transposed_image_is_streamed_by_a_large_factor(mode, factor, variant):
    case = Case.of("resize", dtype="float32", input_shape=(8, 64, 64, 64), output_size=64 * factor, mode=mode)
    assert variant == planned(case, (64**3, 64**2, 1, 64)).variant


@pytest.mark.parametrize(
    ("op", "shape", "size"),
    [("resize", (2**15, 32, 7, 1), (14, 2)), ("resize", (64, 8, 4, 90), 300), ("resize_grad", (32, 3, 256, 256), 512)],
)
def test_the_reported_tile_covers_the_result(op, shape, size):
    case = Case.of(op, dtype="float16", input_shape=shape, output_size=size, mode="bicubic")
    launch = planned(case)
    streamed = launch.tile.stream.length * launch.tile.stream.outputs if launch.tile.STREAMS else 1
    assert launch.grid[0] * math.prod(launch.tile_shape.values()) * streamed >= math.prod(case.problem.result_shape)
