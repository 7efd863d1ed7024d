"""What is particular to linear and bicubic resizing."""

import os
import random
from itertools import cycle, pairwise
from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tilebridge
import triton_kernels as tk
from reference import weighted
from tests.memory_watch import watched
from tests.support import DEVICE, assert_right, assert_same, here_and_compiled, operand_of, recorded_launches, run
from tests.test_large import only_the_last_programs, untouched
from tilebridge.cases.case import Case
from tilebridge.running.tensors import pytorch, to_array, to_tensor
from tiling.families.band_maps import RegularBandMap
from tiling.families.shared_maps import FittedBandMap
from tiling.gpu import slices
from tiling.gpu.maps import Usage
from tiling.gpu.shares import drifting_starts

SLOW = pytest.mark.slow


def values(*numbers, dtype=torch.float32):
    return torch.tensor([[numbers]], dtype=dtype, device=DEVICE)


def test_a_small_case_by_hand():
    x = values(0, 4).requires_grad_()
    y = tk.interpolate(x, 4, mode="linear")
    assert y.tolist() == [[[0, 1, 3, 4]]]
    assert torch.autograd.grad(y, x, values(1, 2, 3, 4))[0].tolist() == [[[3.25, 6.75]]]


@pytest.mark.slow
def test_16_bit_gradients_do_not_stall():
    ones = torch.ones(1, 1, 48, 64, dtype=torch.float16, device=DEVICE)
    assert tk.resize_grad(ones, (1, 1, 1, 1), mode="bicubic").item() == 3072
    assert tk.pad_grad(values(*[1] * 513, dtype=torch.bfloat16), (511, 0), "replicate").tolist() == [[[512, 1]]]


def test_a_weight_of_zero_is_no_term():
    inf = float("inf")
    assert tk.resize(values(1, inf, 3), 5, mode="linear", align_corners=True).tolist() == [[[1, inf, inf, inf, 3]]]
    assert tk.resize_grad(values(1, 2, inf, 4, 5), (1, 1, 3), mode="linear", align_corners=True).tolist() == [
        [[2, inf, 7]]
    ]


@pytest.mark.parametrize("op", ["resize", "resize_grad"])
@pytest.mark.parametrize(
    ("shape", "size", "dtype", "keywords"),
    [
        ((1, 24, 2, 15), (3, 30), "bfloat16", {"layout": "channels_last", "align_corners": True}),
        ((1, 12, 2, 4), (3, 16), "float32", {"layout": "channels_last"}),
        ((1, 3, 2, 125), (3, 187), "float16", {"layout": "channels_last"}),
    ],
)
def test_steps_within_a_row_keep_infinities_and_the_order_of_additions(shape, size, dtype, keywords, op):
    case = Case.of(op, dtype=dtype, input_shape=shape, output_size=size, mode="bilinear", **keywords)
    operand = operand_of(case)
    for channel, column in enumerate((0, 3, -1)):
        operand[0, channel, :, column] = float("inf")
    with watched():
        result = run(case, operand, "stepping stream")
    assert result.isinf().any() and result.isfinite().any() and not result.isnan().any()
    assert_same(result, run(case, operand, "plain"))


def check_many_steps(shape, size, keywords, steps):
    mode = "bilinear" if len(size) == 2 else "trilinear"
    case = Case.of("resize_grad", dtype="float16", input_shape=shape, output_size=size, mode=mode, **keywords)
    operand = operand_of(case)
    for channel, column in enumerate((0, 1, -2, -1)):
        operand[0, channel, ..., column, column] = float("inf")
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "large stepping stream")
    assert steps in [axis.STEPS for axis in launches[0].axes if axis.SHARES_TERMS]
    assert_same(result, run(case, operand, "plain"))
    return result


@pytest.mark.parametrize(
    ("shape", "size", "keywords", "steps"),
    [
        ((1, 4, 2, 13, 21), (4, 26, 42), {}, 7),
        ((1, 4, 2, 11, 19), (4, 22, 38), {"align_corners": True}, 6),
        ((1, 19, 2, 15), (8, 60), {"align_corners": True, "layout": "channels_last"}, 8),
    ],
)
def test_single_16_bit_loads_are_shared_by_many_steps(shape, size, keywords, steps):
    here_and_compiled(check_many_steps, shape, size, keywords, steps)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("inputs", "outputs", "scale", "layout", "regular"),
    [
        (40, 120, None, None, True),
        (40, 120, 3.02, None, False),
        (40, 60, 1.5, None, True),
        (32, 24, None, None, True),
        (16, 64, None, "channels_last", True),
    ],
)
def test_a_regular_band_adds_an_infinity_only_where_it_has_a_weight(inputs, outputs, scale, layout, regular, mode):
    """By 3, every third output lies on an input, but for rounding. Each image has an infinity in its own place."""
    sizes = {"input_shape": (outputs, 3, 2, inputs), "output_size": (3, outputs), "scales": (None, scale)}
    case = Case.of("resize_grad", dtype="float16", mode=mode, layout=layout, **sizes)
    operand = operand_of(case)
    operand[:, 1, 0].diagonal().fill_(float("inf"))
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "tuned")
    assert any(axis.FUNCTIONS.name == RegularBandMap.functions for axis in launches[0].axes) == regular
    assert_same(result, run(case, operand, "plain"))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("inputs", "outputs", "dtype", "keywords"),
    [
        (34, 100, "float32", {"align_corners": True}),
        (15, 23, "float16", {}),
        (11, 21, "float16", {"scales": (None, 43 / 21)}),
        (6, 41, "bfloat16", {"align_corners": True}),
        (6, 54, "float16", {}),
        (9, 38, "float16", {"scales": (None, 5.0)}),
        (5, 40, "float32", {"scales": (None, 7.0)}),
    ],
    ids=["two relays", "closed", "ends just before an input", "skewed", "aligned", "cut short", "a long last segment"],
)
def test_a_relay_hands_an_infinity_on_only_where_it_has_a_weight(inputs, outputs, dtype, keywords, mode):
    """Some outputs lie on an input. Each image has an infinity in its own place."""
    sizes = {"input_shape": (outputs, 1, 2, inputs), "output_size": (3, outputs)}
    case = Case.of("resize_grad", dtype=dtype, mode=mode, **sizes, **keywords)
    operand = operand_of(case)
    operand[:, 0, 0].diagonal().fill_(float("inf"))
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "stream")
    assert launches[0].tile.RELAYS
    assert_same(result, run(case, operand, "plain"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_doubling_from_corner_to_corner_keeps_the_taps_of_plain_doubling(dtype):
    """For every length that claims so: those taps and no others have a weight."""
    claimed = 0
    for n in (*range(1, 2050), 2**13):
        case = Case.of(
            "resize", dtype=dtype, input_shape=(1, 1, n), output_size=2 * n, mode="linear", align_corners=True
        )
        if getattr(case.problem.maps((n, n, 1))[2], "doubles_corner_to_corner", False):
            both = [weighted.taps(np.arange(2 * n), n, 2 * n, None, "linear", flag, dtype) for flag in (False, True)]
            assert np.array_equal(*(np.where(weights != 0, places, -1) for places, weights in both)), n
            claimed += 1
    assert claimed == 2047


def test_every_input_has_the_terms_that_are_loaded_without_a_mask():
    """Counted from the first output at or after the input before it. Some scales leave the last inputs few outputs."""
    draw, claimed = random.Random(0), 0
    for trial in range(1500):
        inputs = draw.randint(1, 40 if trial % 100 else 2**17)
        outputs = max(int(inputs * draw.choice([2, 3, 4, 8, draw.uniform(0.5, 16)])) + draw.choice([0, 0, 1, -1]), 2)
        corners, dtype = draw.random() < 0.4, draw.choice(["float32", "float64"])
        scale = None if corners else draw.choice([None, None, outputs / inputs * draw.uniform(0.6, 1.4)])
        how = {"output_size": outputs, "mode": "linear", "align_corners": corners, "scales": (scale,)}
        case = Case.of("resize_grad", dtype=dtype, input_shape=(1, 1, inputs), **how)
        if sure := getattr(case.problem.maps((outputs, outputs, 1)).get(2), "sure_terms", 0):
            places, weights = weighted.taps(np.arange(outputs), inputs, outputs, scale, "linear", corners, dtype)
            weighed = np.bincount(places[weights != 0], minlength=inputs)
            before = np.bincount(places[1, (weights[1] == 0) & (places[1] > places[0])], minlength=inputs)
            before[1] = min(before[1], 1)  # the others were moved onto input 0
            assert (weighed + before >= sure.bit_length()).all() and before.max() <= 1, case
            assert not sure & 1 or weighed.min() >= sure.bit_length(), case
            claimed += 1
    assert claimed > 800


def some_axes(op, count, cubic=False):
    """Each as its map, and whether each output weighs each input in the reference."""
    draw = random.Random(0)
    for _ in range(count):
        inputs, factor = draw.randint(8, 90), draw.choice([2, 3, 4, 5, 8, 1.5, 1.25, 2.5, draw.uniform(1, 9)])
        outputs = draw.choice(
            [inputs * factor] * 2 + [(inputs - 1) * factor + 1, inputs * factor + draw.randint(-3, 3)]
        )
        outputs = max(int(outputs), inputs + 1)
        if cubic and draw.random() < 0.3:
            factor = draw.choice([0.75, 2 / 3, 0.8, draw.uniform(0.5, 1)])
            inputs, outputs = 12 * (inputs // 8), int(12 * (inputs // 8) * factor)
        scale = draw.choice([None, None, factor, factor * draw.uniform(0.9, 1.1)])
        aligned, dtype = draw.random() < 0.4, draw.choice(["float32", "float64"])
        mode = "bicubic" if cubic else "bilinear"
        how = {"output_size": (outputs, 1), "scales": (scale, None), "align_corners": aligned, "mode": mode}
        whole = Case.of(op, dtype=dtype, input_shape=(1, 1, inputs, 1), **how).problem.maps((1,) * 4)[2]
        indices, weights = weighted.taps(np.arange(outputs), inputs, outputs, scale, mode, aligned, dtype)
        yield whole, ((indices[..., None] == np.arange(inputs)) & (weights[..., None] != 0)).any(0)


def check_slots(band, weighs, firsts):
    """Returns how many of a share's products are tested although every share has them, or none."""
    whole, steps = band.whole, band.results
    terms = [set(row.nonzero()[0].tolist()) for row in (weighs.T if whole.gradient else weighs)]
    _, length, (results, slots), _, _, _, start, inside, *bits = band.parameters(Usage(32, 1, False))
    present, absent = set(), set()
    for first in firsts:
        drifted = whole._first_output(first, whole.outputs) if whole.gradient else whole._segment(first) + 1
        own = first // results * slots if results else drifted
        assert 0 <= own + inside[0] <= own + inside[1] <= length
        for step in range(steps):
            may, must, opens = ({at for at, each in enumerate(of, own + start) if each >> step & 1} for of in bits)
            assert opens == (set() if whole.is_cubic else {min(may)} - must)
            if not (whole.gradient or whole.is_regular or whole.is_cubic):  # a clamped slot must repeat the only term
                assert all(terms[first + step] == {0 if at < 0 else length - 1} for at in must - set(range(length)))
            assert must & set(range(length)) <= terms[first + step] <= may
            for at in may - must:
                (present if at in terms[first + step] else absent).add((step, at - own))
    return len(present ^ absent)


@pytest.mark.parametrize("op", ["resize", "resize_grad"])
def test_shared_steps_add_every_term_and_no_other(op):
    """For every place at which a thread may start."""
    periods = []
    for (whole, weighs), steps in zip(some_axes(op, 700), cycle([2, 3, 4, 5, 6, 6, 8])):
        if band := whole.for_steps(steps):
            period = band.parameters(Usage(32, 1, False)).PERIOD[0]
            check_slots(band, weighs, range(0, weighs.shape[whole.gradient] - steps + 1, period or 1))
            periods.append(period > 0)
    assert 30 < sum(periods) < len(periods) - 200


def test_steps_of_one_length_test_only_where_their_shares_differ():
    fitted = 0
    for (whole, weighs), steps in zip(some_axes("resize_grad", 700), cycle(range(2, 9))):
        if isinstance(band := whole.for_steps_of_this_length(steps), FittedBandMap):
            assert check_slots(band, weighs, drifting_starts(whole.inputs, steps)) == 0
            fitted += 1
    assert fitted > 200


@pytest.mark.parametrize(
    ("inputs", "outputs", "aligned"),
    [(9, 33, True), (13, 37, True), (8, 32, True), (11, 33, False), (10, 15, False), (10, 17, False)],
)
def test_shared_steps_add_an_infinity_only_where_it_has_a_weight(inputs, outputs, aligned):
    """Each channel has one in its own place."""
    sizes = {"input_shape": (1, 2 * outputs - 1, 2, inputs), "output_size": (3, outputs), "layout": "channels_last"}
    case = Case.of("resize_grad", dtype="float16", mode="bilinear", align_corners=aligned, **sizes)
    operand = operand_of(case)
    operand[0, :, 0].diagonal().fill_(float("inf"))
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "stepping stream")
    assert any(axis.SHARES_TERMS for axis in launches[0].axes)
    assert_same(result, run(case, operand, "plain"))


def check_a_large_volume(op, dtype, shape, size, keywords):
    """Every other channel has an infinity, each in its own place."""
    case = Case.of(op, dtype=dtype, input_shape=shape, output_size=size, mode="trilinear", **keywords)
    operand = operand_of(case)
    for channel in range(0, shape[1], 2):
        operand[(0, channel, *((channel * k // 2 - 1) % n for k, n in enumerate(operand.shape[2:], 1)))] = float("inf")
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "large stepping stream")
    assert any(axis.SHARES_TERMS for axis in launches[0].axes)
    assert_same(result, run(case, operand, "plain"))
    return result


@pytest.mark.slow
@pytest.mark.parametrize("op", ["resize", "resize_grad"])
@pytest.mark.parametrize(
    ("dtype", "shape", "size", "keywords"),
    [
        ("float16", (1, 10, 2, 10, 8), (3, 15, 12), {}),
        ("bfloat16", (1, 9, 3, 9, 7), (5, 17, 13), {}),
        ("float16", (1, 8, 2, 5, 5), (8, 19, 18), {"align_corners": True}),
        ("bfloat16", (1, 16, 2, 7, 3), (4, 21, 9), {"layout": "channels_last"}),
    ],
)
def test_large_volumes_share_their_rows_by_any_factor(op, dtype, shape, size, keywords):
    here_and_compiled(check_a_large_volume, op, dtype, shape, size, keywords)


@pytest.mark.parametrize(
    ("dtype", "shape", "size", "aligned"),
    [
        ("float16", (2, 3, 2, 23), (3, 89), True),
        ("float32", (1, 5, 3, 9), (4, 13), False),
        ("bfloat16", (1, 9, 2, 7), (5, 28), False),
        ("float16", (1, 2, 2, 3, 19), (3, 6, 38), False),
        ("float32", (1, 4, 2, 11), (3, 44), False),
        ("float16", (1, 8, 2, 7), (3, 37), True),
        ("float32", (1, 3, 2, 12), (3, 96), False),
        ("bfloat16", (1, 4, 2, 2, 10), (3, 5, 40), False),
    ],
)
def test_few_channels_are_relayed_each_to_its_own(dtype, shape, size, aligned):
    """The first channel has infinities, and rows pass from relay to relay."""
    how = {"output_size": size, "align_corners": aligned, "layout": "channels_last"}
    case = Case.of(
        "resize_grad", dtype=dtype, input_shape=shape, mode="bilinear" if len(size) == 2 else "trilinear", **how
    )
    operand = operand_of(case)
    operand[0, 0, ..., 0, ::12] = float("inf")
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "stream")
    assert shape[1] == launches[0].tile.RELAYS
    assert_same(result, run(case, operand, "plain"))


def test_closed_bands_have_every_weight_that_is_not_tested():
    """A band is then the outputs that weigh an input, but for those that weigh the next one too."""
    claimed = 0
    for whole, weighs in some_axes("resize_grad", 700):
        slots = whole.span(1, 1)
        if not whole.fills_closed_bands(slots):
            continue
        firsts = weighs.argmax(0)
        for before, (first, stop) in enumerate(pairwise(firsts), -1):
            assert 0 < stop - first <= slots and first + slots <= whole.outputs
            assert weighs[first:stop, before + 1].all()
            assert before < 0 or weighs[first:stop, before][: slots - 1].all()
        claimed += 1
    assert 400 < claimed < 690


@pytest.mark.parametrize(("shape", "size"), [((2, 2, 2, 7, 5), (3, 12, 9)), ((10, 2, 2, 7, 97), (3, 12, 97))])
def test_shared_steps_with_a_few_channels_of_a_wider_tensor(shape, size):
    """Its planes lie along two axes, and a thread has room to walk only one."""
    case = Case.of("resize", dtype="float16", input_shape=shape, output_size=size, mode="trilinear")
    operand = operand_of(case).repeat(1, 2, 1, 1, 1)[:, :2]
    with watched():
        assert_same(run(case, operand, "large stepping stream"), run(case, operand, "plain"))


def check_constant_weights(tile, op, dtype, shape, how):
    """They are those that the kernel finds, to the last bit. Some planes have an infinity, each in its own place."""
    case = Case.of(op, dtype=dtype, input_shape=shape, **{"mode": "bilinear" if len(shape) == 4 else "trilinear"} | how)
    operand = operand_of(case)
    planes = operand.flatten(0, 1).flatten(1).clone()
    for plane in range(0, len(planes), 2):
        planes[plane, plane * 37 % planes.shape[1]] = float("inf")
    operand.copy_(planes.view(operand.shape))
    with watched():
        result = run(case, operand, tile)
        assert_same(result, run(case, operand, "plain"))
    return result


def some_arguments(draw, inputs, size, layout):
    """The last axis may have a false scale."""
    scales = draw.choice([None, None, (*[None] * (len(size) - 1), size[-1] / inputs[-1] * draw.uniform(0.6, 1.4))])
    return {"output_size": size, "scales": scales, "align_corners": draw.random() < 0.5, "layout": layout}


SEEDS = range(int(os.environ.get("EXAMPLES", "9")))


@pytest.mark.parametrize("seed", SEEDS)
def test_bins_have_the_usual_weights_and_order(seed):
    draw = random.Random(seed)
    channels, layout = [(40, "channels_last"), (40, "contiguous"), (3, "channels_last")][seed % 3]
    bins, size = (draw.randint(2, 17), draw.randint(2, 8)), (draw.randint(20, 35), draw.choice([1, 9, 17, 25, 41]))
    if seed % 4 == 1:  # too tall for constant weights across the rows
        bins, size = (bins[0] + 47, bins[1]), (size[0] + 52, size[1])
    dtype, how = draw.choice(["float32", "float32", "bfloat16"]), some_arguments(draw, bins, size, layout)
    with mock.patch("tiling.gpu.bins._MOST_ACROSS", 8 << seed % 4):  # or so few planes would take one trip
        check_constant_weights("bins", "resize_grad", dtype, (80 // channels, channels, *bins), how)


@pytest.mark.parametrize("seed", SEEDS)
def test_small_planes_have_the_usual_weights_and_order(seed):
    draw = random.Random(seed)
    inputs = draw.randint(1, 19), draw.randint(1, 12)
    size = tuple(length + draw.randint(1, 9) for length in inputs)
    dtype, how = draw.choice(["float32", "float32", "float16"]), some_arguments(draw, inputs, size, "contiguous")
    check_constant_weights("across", "resize", dtype, (2, 20, *inputs), how)


@pytest.mark.parametrize("seed", SEEDS)
def test_slices_have_the_usual_weights_and_order(seed):
    draw = random.Random(seed)
    channels, layout = (3, "channels_last") if seed % 3 == 2 else (2, "contiguous")
    bins = draw.randint(2, 5), draw.randint(1, 7), draw.randint(2, 6)
    size = draw.randint(7, 13), draw.choice([8, 11, 16, 19]), draw.choice([1, 9, 16, 25])
    dtype, how = draw.choice(["float32", "float32", "bfloat16"]), some_arguments(draw, bins, size, layout)
    check_constant_weights("slices", "resize_grad", dtype, (1, channels, *bins), how)


@pytest.mark.parametrize("seed", SEEDS)
def test_segments_have_the_usual_weights_and_order(seed):
    draw = random.Random(seed)
    channels, layout = (3, "channels_last") if seed % 3 == 2 else (3, "contiguous")
    inputs = draw.randint(2, 9), draw.randint(2, 13), draw.randint(2, 4)
    size = *(max(round(n * draw.choice([1.3, 1.5, 2, 2, 2.1])), n + 1) for n in inputs[:2]), draw.randint(5, 8)
    dtype, how = draw.choice(["float32", "float16", "bfloat16"]), some_arguments(draw, inputs, size, layout)
    check_constant_weights("segments", "resize_grad", dtype, (2, channels, *inputs), how)


def test_a_run_holds_all_the_outputs_of_its_segment():
    claimed = 0
    for whole, _ in some_axes("resize_grad", 700):
        if not (found := whole.segment_runs()):
            continue
        segments = np.arange(-1, whole.inputs)
        starts = ((segments * found.slope + found.offset) >> found.FRACTION_BITS).clip(0, found.last)
        own = np.array([whole._segment(output) for output in range(whole.outputs)])
        own[0] -= whole.doubles_corner_to_corner
        places = np.arange(whole.outputs) - starts[own + 1]
        assert 0 <= places.min() <= places.max() < found.OUTPUTS == whole.outputs - found.last
        assert np.bincount(own + 1).max() + 1 >= found.OUTPUTS
        claimed += 1
    assert claimed > 250


def check_segments_in_parts(dtype, shape, size):
    case = Case.of("resize_grad", dtype=dtype, input_shape=shape, output_size=size, mode="trilinear")
    operand = operand_of(case)
    operand[0, ::2, size[0] // 2, -1, -1] = float("inf")
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "segments")
    assert launches[0].tile.IN_TURNS
    assert_same(result, run(case, operand, "plain"))
    return result


@pytest.mark.parametrize(
    ("dtype", "shape", "size"),
    [
        ("float16", (1, 27, 9, 10, 3), (19, 19, 7)),
        pytest.param("float32", (1, 3, 8, 5, 9), (16, 11, 18), marks=SLOW),
    ],
    ids=["two slices at once, and a ragged end", "through shared memory"],
)
def test_parts_of_segments_cover_a_volume(dtype, shape, size):
    here_and_compiled(check_segments_in_parts, dtype, shape, size)


def check_seldom_slots(dtype, shape, size, keywords):
    mode = ("linear", "bilinear", "trilinear")[len(size) - 1]
    case = Case.of("resize_grad", dtype=dtype, input_shape=shape, output_size=size, **{"mode": mode} | keywords)
    operand = operand_of(case)
    operand[0, 0, ..., size[-1] // 2 + 1] = operand[0, 1, ..., -1] = float("inf")
    with watched(), recorded_launches() as launches:
        result = run(case, operand, "large")
    assert launches[0].axes[0].map.SELDOM
    assert_same(result, run(case, operand, "plain"))
    return result


@pytest.mark.parametrize(
    ("dtype", "shape", "size", "keywords"),
    [
        ("float16", (1, 2, 2, 11, 37), (3, 23, 75), {}),
        ("bfloat16", (1, 3, 36), (73,), {"align_corners": True}),
        pytest.param("float16", (1, 3, 2, 40), (3, 81), {"mode": "bicubic"}, marks=SLOW),
        pytest.param("bfloat16", (1, 3, 2, 40), (3, 122), {"layout": "channels_last"}, marks=SLOW),
    ],
)
def test_a_slot_that_few_bands_have_is_added_only_in_those(dtype, shape, size, keywords):
    here_and_compiled(check_seldom_slots, dtype, shape, size, keywords)


def check_slices_in_parts(length, together, width):
    case = Case.of(
        "resize_grad", dtype="float32", input_shape=(1, 1, 5, 2, 3), output_size=(12, 5, width), mode="trilinear"
    )
    operand, find = operand_of(case), slices.find
    operand[0, 0, 4, 1, 2] = float("inf")
    way = {"apart": 16, "together": together, "length": length}
    forced = mock.patch.object(slices, "find", lambda job: find(job)._replace(**way))
    with forced, watched(), recorded_launches() as launches:
        result = run(case, operand, "slices")
    assert launches[0].grid[0] == -(-5 // length)
    assert_same(result, run(case, operand, "plain"))
    return result


@pytest.mark.parametrize(
    ("length", "together", "width"),
    [(1, 8, 8), (2, 4, 8), (5, 8, 8), pytest.param(3, 4, 131, marks=pytest.mark.slow)],
    ids=["shorter than a trip", "the last is short", "whole", "rows in two round trips"],
)
def test_parts_of_slices_cover_a_volume(length, together, width):
    here_and_compiled(check_slices_in_parts, length, together, width)


def check_a_tail(tile, dtype, shape, size, rows):
    mode = "bilinear" if len(size) == 2 else "trilinear"
    case = Case.of("resize_grad", dtype=dtype, input_shape=shape, output_size=size, mode=mode)
    operand = operand_of(case)
    operand[0, 0, ..., -1, size[-1] // 2] = float("inf")
    with watched(), recorded_launches() as launches:
        result = run(case, operand, tile)
    assert rows == launches[0].axes[1].map.TAIL
    assert_same(result, run(case, operand, "plain"))
    return result


@pytest.mark.parametrize(
    ("tile", "dtype", "shape", "size", "rows"),
    [
        ("slices", "float32", (1, 2, 2, 5, 9), (3, 17, 21), 1),
        ("bins", "float16", (1, 3, 17, 17), (66, 67), 2),
        pytest.param("slices", "bfloat16", (1, 1, 2, 3, 33), (3, 67, 41), 3, marks=SLOW),
    ],
)
def test_a_few_rows_beyond_whole_trips_are_gathered(tile, dtype, shape, size, rows):
    here_and_compiled(check_a_tail, tile, dtype, shape, size, rows)


@pytest.mark.parametrize("seed", SEEDS)
def test_patches_have_the_usual_weights_and_order(seed):
    draw = random.Random(seed)
    rank = 2 + (seed % 3 == 0)
    inputs, size = zip(*(draw.sample(range(2, 12 if rank == 2 else 5), 2) for _ in range(rank)), strict=True)
    dtype, how = draw.choice(["float32", "float32", "float16"]), some_arguments(draw, inputs, size, "contiguous")
    check_constant_weights("patches", ("resize", "resize_grad")[seed % 2], dtype, (2, 40, *inputs), how)


@pytest.mark.parametrize(
    ("op", "dtype", "shape", "size", "layout"),
    [
        ("resize", "bfloat16", (3, 45, 5, 4), (13, 10), "contiguous"),
        ("resize", "float32", (2, 20, 3, 2), (12, 8), "contiguous"),
        ("resize_grad", "float16", (1, 37, 9, 9), (11, 12), "contiguous"),
        pytest.param("resize", "float16", (41, 3, 2, 3), (5, 7), "channels_last", marks=SLOW),
        pytest.param("resize", "float32", (1, 35, 2, 3, 2), (5, 5, 4), "contiguous", marks=SLOW),
    ],
)
def test_many_results_of_a_patch_are_stored_in_pieces(op, dtype, shape, size, layout):
    here_and_compiled(check_constant_weights, "patches", op, dtype, shape, {"output_size": size, "layout": layout})


def test_unchanged_lengths_are_a_copy_whatever_the_scale():
    x = values(1, 5, 2)
    assert torch.equal(tk.interpolate(x, scale_factor=1.2, mode="linear"), x)


@pytest.mark.parametrize("op", ["resize", "resize_grad"])
@pytest.mark.parametrize(("keywords", "summed"), [({"align_corners": True}, [3]), ({"scales": (1.7, None)}, [2, 3])])
def test_a_lone_row_has_cubic_weights_only_if_it_moves(op, keywords, summed):
    case = Case.of(op, dtype="float32", input_shape=(2, 3, 1, 9), output_size=(1, 14), mode="bicubic", **keywords)
    operand = operand_of(case)
    assert list(case.problem.maps(operand.stride())) == summed
    assert_right(case, operand, run(case, operand))


def test_the_documented_order_of_additions():
    """Each row from left to right, then the rows. All weights are 1/2."""
    x = torch.tensor([[[[2.0**26, 4], [4, 4]]]], device=DEVICE)
    assert tk.resize(x, (1, 1), mode="bilinear").item() == 2**24 + 2


def check_the_end_of_an_axis(inputs, outputs):
    """Outputs that are too many for single precision share their positions."""
    x, grad = untouched((1, 1, inputs), dtype=torch.float32), untouched((1, 1, outputs), dtype=torch.float32)
    x[..., -2048:], grad[..., -2048:] = torch.arange(2048), 1
    problem = {"dtype": "float32", "input_shape": x.shape, "output_size": outputs, "mode": "linear"}
    with only_the_last_programs(1):
        forward, backward = (
            run(Case.of("resize", **problem), x, "plain"),
            run(Case.of("resize_grad", **problem), grad, "plain"),
        )
    places, weights = weighted.taps(np.arange(outputs - 2048, outputs), inputs, outputs, None, "linear", False, "f4")
    places -= inputs - 2048
    assert forward[0, 0, -128:].tolist() == (places * weights).sum(0)[-128:].tolist()
    assert backward[0, 0, -128:].tolist() == np.bincount(places.ravel(), weights.ravel(), 2048)[-128:].tolist()
    return backward[..., -128:].clone()


def test_the_end_of_an_axis_too_long_for_single_precision():
    here_and_compiled(check_the_end_of_an_axis, 2**25, 3 * 2**24)


def verdict(case, operand, result, folder, tolerance="rounding"):
    np.save(folder / "input.npy", operand.astype(np.float32)), np.save(folder / "dump.npy", result.astype(np.float32))
    files = {"input": folder / "input.npy", "dump": folder / "dump.npy"}
    return tilebridge.compare(case.op, backends=[], tolerance=tolerance, **files, **case.keywords())["backends"]["dump"]


@pytest.mark.slow
@pytest.mark.parametrize("op", ["resize", "resize_grad"])
@pytest.mark.parametrize(
    ("shape", "size", "mode", "dtype", "keywords"),
    [
        ((2, 2, 901), (2000,), "linear", "float32", {}),
        ((2, 2, 901), (2000,), "linear", "bfloat16", {}),
        ((1, 4, 33, 40), (100, 23), "bilinear", "float16", {"align_corners": True, "layout": "channels_last"}),
        ((1, 4, 2, 3), (120, 96), "bilinear", "bfloat16", {}),
        ((1, 3, 37, 37), (64, 64), "bicubic", "float32", {}),
        ((1, 3, 37, 37), (64, 64), "bicubic", "float16", {}),
        ((1, 3, 5, 6, 7), (8, 12, 21), "trilinear", "bfloat16", {}),
    ],
)
def test_pytorch_passes_and_wrong_values_fail(shape, size, mode, keywords, op, dtype, tmp_path):
    case = Case.of(op, dtype=dtype, input_shape=shape, output_size=size, mode=mode, **keywords)
    dense = case.random_operand()
    for operand in (np.where(dense > 1, dense, np.zeros_like(dense)), dense):
        honest = to_array(pytorch(case.problem, to_tensor(operand, case.problem.layout)))
        assert verdict(case, operand, honest, tmp_path)["passed"]
    for wrong in (np.zeros_like(honest), np.roll(honest, 1, 1)):
        assert verdict(case, operand, wrong, tmp_path)["gross_errors"] > honest.size / 2


@pytest.mark.parametrize(
    ("made_with", "cause"),
    [
        ({"size": 17, "mode": "bilinear", "align_corners": True}, "add --align-corners"),
        ({"size": 17, "mode": "bicubic"}, "--mode bicubic"),
        ({"scale_factor": 2.5, "mode": "bilinear"}, "--scales 2.5,2.5"),
    ],
)
def test_a_misstated_resize_is_named(made_with, cause, tmp_path):
    case = Case.of("resize", dtype="float32", input_shape=(1, 2, 7, 7), output_size=17, mode="bilinear")
    operand = case.random_operand()
    result = F.interpolate(torch.from_numpy(operand), **made_with).numpy()
    assert cause in verdict(case, operand, result, tmp_path)["likely_cause"]


@pytest.mark.parametrize("gap", [1, 2, 4])
@pytest.mark.parametrize(
    ("op", "channels", "style", "keywords"),
    [
        ("resize", 2, "stream", {"mode": "bilinear"}),
        ("resize_grad", 2, "stream", {"mode": "bilinear"}),
        ("upsample_nearest2d_grad", 2, "large", {}),
        ("upsample_nearest2d_grad", 4, "large", {}),
    ],
)
def test_whole_pixels_into_rows_with_gaps(op, channels, style, keywords, gap):
    size = (4, 32) if keywords else (9, 73)
    case = Case.of(
        op, dtype="float16", input_shape=(1, channels, 2, 16), output_size=size, layout="channels_last", **keywords
    )
    operand, shape = operand_of(case), case.problem.result_shape
    row = channels * shape[3] + gap
    out = operand.new_zeros(shape[2] * row).as_strided(shape, (0, 1, row, channels))
    with watched():
        run(case, operand, style, out=out)
    assert_same(out, run(case, operand, "plain"))
