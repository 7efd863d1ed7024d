"""Never a false pass, and never a false blame."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reference
import tilebridge
from tests import strategies
from tests.commands import command, judged
from tilebridge.cases.case import Case
from tilebridge.judging.expectation import Expectation
from tilebridge.judging.ownership import owners, slices
from tilebridge.running.tensors import pytorch, to_array, to_tensor

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")

PLATFORM = "ascend910b3"


def resize_grad(dtype, shape, size, **keywords):
    return Case.of("upsample_nearest2d_grad", dtype=dtype, input_shape=shape, output_size=size, **keywords)


def windows(dtype, shape, size):
    return Case.of("unfold_grad", dtype=dtype, input_shape=shape, dim=1, size=size, step=1)


def right(case, seed=0):
    return Expectation(case, case.random_operand(seed)).rounded()


def verdict(case, dump, operand=None, **options):
    np.save("dump.npy", dump)
    np.save("input.npy", case.random_operand() if operand is None else operand)
    files = {"input": "input.npy", "dump": "dump.npy"}
    return tilebridge.compare(case.op, **case.keywords(), **files, backends=[], **options)["backends"]["dump"]


LONG_SUMS = [
    resize_grad("bfloat16", (2, 64, 4, 4), 64),
    resize_grad("float32", (1, 4, 1, 1), 512),
    resize_grad("bfloat16", (1, 6, 1, 1), 300),
    resize_grad("float16", (1, 6, 1, 1), 300),
    windows("bfloat16", (3, 1400), 700),
]


@pytest.mark.slow
@pytest.mark.parametrize("tolerance", ["strict", "rounding"])
@pytest.mark.parametrize("case", LONG_SUMS)
def test_a_long_sum_excuses_no_garbage(case, tolerance):
    good = right(case)
    assert verdict(case, good, tolerance=tolerance)["passed"]
    assert verdict(case, np.zeros_like(good), tolerance=tolerance)["gross_errors"] > 0.9 * good.size
    assert verdict(case, right(case, seed=1), tolerance=tolerance)["gross_errors"] > 0.5 * good.size
    for block in range(3):
        dead = np.where(owners(case.plan(PLATFORM), good.shape) == block, np.zeros_like(good), good)
        assert verdict(case, dead, tolerance=tolerance)["gross_blocks"] == [block]


KINDS_OF_DATA = {
    "normal": lambda values: values,
    "constant": lambda values: np.full(values.shape, 0.1),
    "positive": np.abs,
    "cancelling": lambda values: np.cos(np.linspace(0, 2 * np.pi, values.size)).reshape(values.shape),
}


@pytest.mark.parametrize("data", KINDS_OF_DATA)
@pytest.mark.parametrize(
    "case",
    [
        windows("bfloat16", (1, 4200), 2100),
        windows("float16", (40, 200), 25),
        Case.of("pad_grad", dtype="bfloat16", input_shape=(9, 2, 2), pad=(200, 0, 0, 150), mode="replicate"),
        *LONG_SUMS[:3],
    ],
)
def test_pytorchs_own_sums_pass_under_rounding(case, data):
    operand = KINDS_OF_DATA[data](case.random_operand()).astype(case.dtype)
    assert verdict(case, to_array(pytorch(case.problem, to_tensor(operand))), operand, tolerance="rounding")["passed"]


@pytest.mark.parametrize("data", KINDS_OF_DATA)
@pytest.mark.parametrize(("dtype", "side", "tolerance"), [("float32", 700, "strict"), ("bfloat16", 16, "rounding")])
def test_honest_sums_pass_in_any_order(dtype, side, tolerance, data):
    case = resize_grad(dtype, (1, 2000 // side, 1, 1), side)
    plane = np.stack([KINDS_OF_DATA[data](values) for values in case.random_operand()[0]]).astype(case.dtype)
    flat, shuffle = plane.reshape(len(plane), -1), np.random.default_rng(0).permutation(side**2)
    by_rows = np.add.accumulate(plane, 2)[..., -1]
    for terms in (flat, flat[:, ::-1], flat[:, shuffle], by_rows):
        total = np.add.accumulate(terms, 1)[:, -1].reshape(case.problem.result_shape)
        assert verdict(case, total, plane[None], tolerance=tolerance)["passed"]


def test_rounding_noise_does_not_hide_the_broken_block():
    case = windows("float16", (40, 64), 8)
    result = to_array(pytorch(case.problem, to_tensor(case.random_operand())))
    result[7, 20:] += 1
    figures = verdict(case, result, plot="errors.png")
    assert (figures["gross_blocks"], figures["gross_per_block"], len(figures["wrong_blocks"])) == ([7], [44], 40)
    line = "compare unfold_grad --shape 40,64 --dim 1 --size 8 --step 1 --dtype fp16 --backends none --dump dump.npy"
    printed = command(line, 1).stdout
    assert printed.index("gross errors in blocks [7]") < printed.index("39 more blocks") < printed.index("physical")
    from matplotlib.image import imread

    colours = {
        bytes(pixel).hex()
        for pixel in np.unique((imread("errors.png")[..., :3] * 255).round().astype("u1").reshape(-1, 3), axis=0)
    }
    assert {"d62728", "b3cde8"} <= colours


@pytest.mark.parametrize(
    ("shape", "size"), [((2, 8, 40, 100), (80, 200)), ((1, 3, 70, 1400), (105, 2100)), ((3, 9, 33, 20), (99, 41))]
)
def test_a_fault_of_the_first_pass_is_found_there(shape, size):
    case = resize_grad("float32", shape, size)
    split, grad = case.plan(PLATFORM).first_pass, case.random_operand()
    narrowed = reference.upsample_nearest2d_grad(grad, (*shape[:2], size[0], shape[3]))
    working = [index for index, block in enumerate(split.blocks) if block]
    for faulty in ([working[0]], [working[5]], [working[-1]], [working[2], working[3]]):
        broken = narrowed.copy()
        for box in (box for index in faulty for box in split.blocks[index]):
            broken.reshape(split.view)[slices(box)] = 0
        figures = verdict(case, reference.upsample_nearest2d_grad(broken, shape).astype(np.float32))
        assert figures["first_pass_blocks"] == faulty
        assert figures["likelier_pass"] == "first" or len(figures["gross_blocks"]) <= len(faulty)
    assert verdict(case, right(case))["first_pass_blocks"] == []


def test_a_fault_of_the_last_pass_stays_there():
    case = resize_grad("float32", (2, 8, 130, 200), (260, 400))
    good = right(case)
    figures = verdict(case, np.where(owners(case.plan(PLATFORM), good.shape) == 4, 0, good))
    assert (figures["gross_blocks"], figures["likelier_pass"], figures["likely_cause"]) == ([4], "last", None)


@pytest.mark.parametrize(("start", "stop", "overrun"), [(0, 5, [2]), (1, 5, []), (0, 48, [])])
def test_errors_that_start_at_a_neighbours_end(start, stop, overrun):
    case = Case.of("circular_pad_grad", dtype="float32", input_shape=(2, 3, 6, 8), pad=(1,) * 4)
    result = right(case)
    result.reshape(6, -1)[3, start:stop] = 0
    figures = verdict(case, result)
    assert (figures["gross_blocks"], figures["overrun_blocks"], figures["likely_cause"]) == ([3], overrun, None)


RESIZE = "upsample_nearest2d_grad --shape 2,3,10,13"


@pytest.mark.parametrize(
    ("made", "stated", "cause"),
    [
        ("--scales 1.7 --seed 5", "--scales 1.7", "--input"),
        ("--scales 1.7 --layout nhwc", "--scales 1.7", "channels_last layout"),
        ("--scales 1.7 --layout nhwc", "--scales 1.7 --input input.bin", "it and the input"),
        ("--scales 1.7", "--scales 1.7 --layout nhwc", "contiguous layout"),
        ("--scales 1.7 --dtype bf16", "--scales 1.7 --dtype fp16", "bfloat16 read as float16"),
        ("--scales 1.7 --dtype fp16", "--scales 1.7 --dtype bf16 --input input.bin", "float16 read as bfloat16"),
        ("--scales 1.7 --exact", "--scales 1.7", "add --exact"),
        ("--scales 1.7", "--scales 1.7 --exact", "leave out --exact"),
        ("--scales 1.29", "--output-size 12,16", "give --scales"),
        ("--scales 1.2,1.3", "--output-size 12,16", "give --scales"),
        ("--output-size 12,16", "--scales 1.29", "in place of --scales"),
    ],
)
def test_a_slip_is_named_before_a_block(made, stated, cause):
    command(f"export {RESIZE} {made} --to .")
    assert cause in judged(f"{RESIZE} {stated} --dump expected.bin", 1)["likely_cause"]
    printed = command(f"compare {RESIZE} {stated} --dump expected.bin --backends none", 1).stdout
    assert "likely cause" in printed
    assert "errors in blocks" not in printed


def test_bfloat16_saved_as_float32():
    np.save("dump.npy", right(resize_grad("bfloat16", (2, 3, 10, 13), (20, 26))).astype(np.float32))
    assert "bfloat16 saved as float32" in judged(f"{RESIZE} --scales 2 --dump dump.npy", 1)["likely_cause"]


@pytest.mark.parametrize("spoil", [np.zeros_like, np.negative, lambda a: a * np.nan, lambda a: np.where(a > 2, 0, a)])
def test_what_no_slip_explains_has_no_cause(spoil):
    np.save("dump.npy", spoil(right(resize_grad("float32", (2, 3, 10, 13), (20, 26)))))
    assert judged(f"{RESIZE} --scales 2 --dump dump.npy", 1)["likely_cause"] is None


@pytest.mark.parametrize(
    "case",
    [
        resize_grad("float16", (1, 1, 1, 1), 3000),
        resize_grad("float16", (1, 1, 1), 9_000_000),
        Case.of("pad_grad", dtype="float16", input_shape=(1, 2), pad=(9_000_000, 0), mode="replicate"),
    ],
)
def test_one_long_sum_takes_little_memory(case):
    case.random_operand().tofile("input.bin")
    (right(case) * 1.002).astype(np.float16).tofile("dump.bin")
    tracemalloc.start()
    tilebridge.compare(
        case.op, **case.keywords(), input="input.bin", dump="dump.bin", backends=[], tolerance="rounding"
    )
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50 * 2**20  # the terms alone would take 69 MiB in float64


@pytest.mark.parametrize("op", strategies.OPS)
@settings(max_examples=40)
@given(data=st.data(), room=st.sampled_from([9, 100, 1000]))
def test_the_reference_in_slabs_is_the_reference(op, data, room):
    case = data.draw(strategies.cases(op))
    operand = case.random_operand()
    whole, counts = case.call(reference, operand), case.call(reference, np.ones_like(operand))
    expectation = Expectation(case, operand, room)
    boxes = expectation.boxes()
    assert sum(np.asarray(whole[box]).size for box in boxes) == whole.size
    for box in boxes[:: len(boxes) // 4 + 1] + boxes[-1:]:
        terms, expected = expectation.terms(box), np.float64(whole[box])
        np.testing.assert_allclose(np.float64(terms.total()), expected, rtol=1e-13, atol=1e-13)
        if case.problem.sums and operand.size:
            added = sum(
                (np.bincount(*slab.addends(), expected.size) for slab in terms.slabs()), np.zeros(expected.size)
            )
            np.testing.assert_allclose(added, expected.ravel(), rtol=1e-13, atol=1e-13)
            assert op.startswith("resize") or (terms.counts() == counts[box]).all()
