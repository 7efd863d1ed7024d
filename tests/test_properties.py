"""Properties over random shapes, strides, offsets, dtypes and arguments. Every launch runs under the memory watch."""

import dataclasses
import math

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import reference
import tiling
from tests import strategies
from tests.memory_watch import watched_if_interpreted
from tests.support import DEVICE, assert_right, assert_same, launch_style, operand_of, run
from tilebridge.cases import Case
from tilebridge.ownership import owners
from tilebridge.tensors import pytorch_forward, to_array, to_tensor
from tiling.ascend import RULES
from triton_kernels.signatures import layout_of

GRADIENTS = [op for op in strategies.OPS if op.endswith("_grad")]
TUNED = "tuned, few programs"


def planned(case, platform):
    try:
        return case.plan(platform)
    except tiling.Unsupported:
        assume(False)


def with_problem(case, **changes):
    return Case(case.op, dataclasses.replace(case.problem, **changes))


@pytest.mark.parametrize("op", strategies.OPS)
@given(data=st.data())
def test_every_tiling_and_layout_gives_the_reference(op, data):
    case = data.draw(strategies.cases(op))
    operand = data.draw(strategies.views(operand_of(case)))
    with watched_if_interpreted():
        with launch_style("plain"):
            plain = run(case, operand.contiguous())
        with launch_style(TUNED):
            options = (
                {}
                if op.startswith("pad")
                else data.draw(st.fixed_dictionaries({}, optional={"out": strategies.like(plain)}))
            )
            tuned = run(case, operand, **options)
    assert_right(case, operand, tuned)
    assert_same(plain, tuned)


@pytest.mark.parametrize("op", RULES)
@given(data=st.data(), platform=strategies.platforms(7), style=st.sampled_from([TUNED, TUNED, "plain"]))
def test_a_platform_changes_only_who_stores(op, data, platform, style):
    case = data.draw(strategies.cases(op))
    if case.problem.dtype not in ("float16", "bfloat16"):
        case = with_problem(case, dtype="float32")
    operand = data.draw(strategies.views(operand_of(case)))
    if op == "upsample_nearest":  # whose key follows the operand's strides
        case = with_problem(case, layout=layout_of(operand, operand.dim() - 2))
    plan, whole = planned(case, platform), run(case, operand)
    with launch_style(style), watched_if_interpreted() as watch:
        assert_same(run(case, operand, platform=platform, out=data.draw(strategies.like(whole))), whole)
    if watch:
        np.testing.assert_array_equal(watch.owners, owners(plan, whole.shape))


@pytest.mark.parametrize("op", RULES)
@given(data=st.data(), platform=strategies.platforms(50) | st.sampled_from(list(tiling.PLATFORMS)))
def test_blocks_cover_the_result_once(op, data, platform):
    case = with_problem(data.draw(strategies.cases(op)), dtype="float16")
    plan = planned(case, platform)
    covered = np.zeros(plan.view, int)
    for box in (box for block in plan.blocks for box in block):
        assert all(0 <= start < stop <= length for (start, stop), length in zip(box, plan.view, strict=True))
        covered[tuple(slice(*span) for span in box)] += 1
    assert (covered == 1).all()
    assert math.prod(case.problem.result_shape) % covered.size == 0


@pytest.mark.parametrize("op", GRADIENTS)
@given(data=st.data())
def test_a_gradient_is_the_adjoint_of_its_forward(op, data):
    case = with_problem(data.draw(strategies.cases(op)), dtype="float64")
    generator = torch.Generator().manual_seed(0)
    x, y = (
        torch.randint(-99, 100, shape, generator=generator).to(DEVICE, torch.float64)
        for shape in (case.problem.input_shape, case.problem.output_shape)
    )
    with launch_style(TUNED):
        gradient = run(case, y.requires_grad_())
        (forward,) = torch.autograd.grad(gradient, y, x)  # our forward kernel
    assert (forward * y).sum() == (x * gradient).sum()
    if op == "unfold_grad":
        assert torch.equal(forward, pytorch_forward(case.problem, x))


@pytest.mark.parametrize("op", GRADIENTS)
@given(data=st.data())
def test_nan_and_infinity_stay_where_they_belong_in_any_batch(op, data):
    case = data.draw(strategies.cases(op))
    values, shape = case.random_operand(), case.problem.input_shape
    assume(values.size and shape and getattr(case.problem, "dim", 1) > 0)
    for special in (np.nan, np.inf, -np.inf):
        values.flat[data.draw(st.integers(0, values.size - 1))] = special
    operand = to_tensor(values, case.problem.layout, DEVICE)
    with launch_style(TUNED):
        result = run(case, operand)
        alone = run(with_problem(case, input_shape=(1, *shape[1:])), operand[-1:])
    assert_right(case, operand, result)
    assert np.array_equal(np.isnan(to_array(result)), np.isnan(case.call(reference, values)))
    assert_same(alone, result[-1:])
