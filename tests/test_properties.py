"""Properties over random shapes, strides, offsets, dtypes and arguments. Every launch runs under the memory watch."""

import dataclasses
import math
import os

import numpy as np
import pytest
import torch
from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st

import reference
import tiling
from tests import strategies
from tests.memory_watch import watched
from tests.support import (
    DEVICE,
    EMULATED,
    ON_GPU,
    assert_right,
    assert_same,
    here,
    here_and_compiled,
    operand_of,
    run,
)
from tilebridge.cases.case import Case
from tilebridge.judging.ownership import owners
from tilebridge.running.tensors import pytorch_forward, to_array, to_tensor
from tiling.ascend import RULES
from tiling.gpu.launches import Target, plan_dense_launch
from triton_kernels.operators.base import layout_of

GRADIENTS = [op for op in strategies.OPS if op.endswith("_grad")]
TUNED = "tuned, few programs"


def planned(case, platform):
    try:
        return case.plan(platform)
    except tiling.Unsupported:
        assume(False)


def with_problem(case, **changes):
    return Case(case.op, dataclasses.replace(case.problem, **changes))


def kernel_property(ops):
    """Makes a test of `function(op, draw, execute)`. Nearly every compiled example is a compile, so they are fewer."""

    def decorate(function):
        @pytest.mark.parametrize("execute", [here] if ON_GPU else [here, here_and_compiled], ids=lambda f: f.__name__)
        @pytest.mark.parametrize("op", ops)
        def test(op, execute, request):
            @settings(max_examples=max(settings().max_examples // (3 if execute is here else 10), 2))
            @given(st.data())
            def search(data):
                function(op, data.draw, execute)

            (search if "EXAMPLES" in os.environ else seed(request.node.name)(search))()

        return test

    return decorate


def check_tilings(case, operand, options):
    with watched():
        tuned = run(case, operand, TUNED, **options)
        if not EMULATED:  # where each launch is a compile, and the result is held to the interpreter's
            assert_same(run(case, operand.contiguous(), "plain"), tuned)
    assert_right(case, operand, tuned)
    return tuned


def empty_result(case, operand):
    return operand.new_zeros(case.problem.result_shape)


@kernel_property(strategies.OPS)
def test_every_tiling_and_layout_gives_the_reference(op, draw, execute):
    case = draw(strategies.cases(op))
    operand = draw(strategies.views(operand_of(case)))
    optional = {"out": strategies.like(empty_result(case, operand))}
    execute(check_tilings, case, operand, draw(st.fixed_dictionaries({}, optional=optional)))


def check_platform(case, operand, platform, style, out, whole):
    with watched() as watch:
        assert_same(run(case, operand, style, platform=platform, out=out), whole)
    if watch:
        np.testing.assert_array_equal(watch.owners, owners(case.plan(platform), whole.shape))
    return out


@kernel_property(RULES)
def test_a_platform_changes_only_who_stores(op, draw, execute):
    case, platform = draw(strategies.cases(op)), draw(strategies.platforms(7))
    if case.problem.dtype not in ("float16", "bfloat16"):
        case = with_problem(case, dtype="float32")
    operand = draw(strategies.views(operand_of(case)))
    if op == "upsample_nearest":  # whose key follows the operand's strides
        case = with_problem(case, layout=layout_of(operand, operand.dim() - 2))
    planned(case, platform)
    whole, style = run(case, operand), draw(st.sampled_from([TUNED, TUNED, "plain"]))
    execute(check_platform, case, operand, platform, style, draw(strategies.like(whole)), whole)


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


@pytest.mark.parametrize("op", strategies.OPS)
@settings(max_examples=2 * settings().max_examples)
@given(data=st.data(), batch=st.sampled_from([1, 61, 2**12, 2**20]))
def test_a_large_launch_has_a_position_for_every_element(op, data, batch):
    case = data.draw(strategies.cases(op))
    assume(len(case.problem.input_shape) > 1 and getattr(case.problem, "dim", 1) and all(case.problem.result_shape))
    problem = dataclasses.replace(case.problem, input_shape=(batch, *case.problem.input_shape[1:]))
    launch = plan_dense_launch(problem, Target(tuned_from=0))
    streamed = launch.tile.stream.length * launch.tile.stream.outputs if launch.tile.STREAMS else 1
    assert launch.grid[0] * math.prod(launch.tile_shape.values()) * streamed >= math.prod(problem.result_shape)


def check_adjoint(case):
    generator = torch.Generator().manual_seed(0)
    x, y = (
        torch.randint(-99, 100, shape, generator=generator).to(DEVICE, torch.float64)
        for shape in (case.problem.input_shape, case.problem.output_shape)
    )
    gradient = run(case, y, TUNED)
    if EMULATED:
        return gradient
    (forward,) = torch.autograd.grad(run(case, y.requires_grad_()), y, x)  # our forward kernel
    rounding = 2.0**-40 * (forward * y).abs().sum() if case.op == "resize_grad" else 0  # others add whole numbers
    assert ((forward * y).sum() - (x * gradient).sum()).abs() <= rounding
    if case.op == "unfold_grad":
        assert torch.equal(forward, pytorch_forward(case.problem, x))
    else:
        assert torch.equal(forward, run(with_problem(case, backward=False), x, TUNED))
    return gradient.detach()


@kernel_property(GRADIENTS)
def test_a_gradient_is_the_adjoint_of_its_forward(op, draw, execute):
    execute(check_adjoint, with_problem(draw(strategies.cases(op)), dtype="float64"))


def check_specials(case, operand):
    result = run(case, operand, TUNED)
    assert_right(case, operand, result)
    assert np.array_equal(np.isnan(to_array(result)), np.isnan(case.call(reference, to_array(operand))))
    if not EMULATED:
        alone = run(with_problem(case, input_shape=(1, *case.problem.input_shape[1:])), operand[-1:], TUNED)
        assert_same(alone, result[-1:])
    return result


@kernel_property(["upsample_nearest2d_grad", "unfold_grad", "pad_grad", "resize", "resize_grad"])
def test_nan_and_infinity_stay_where_they_belong_in_any_batch(op, draw, execute):
    case = draw(strategies.cases(op))
    values = case.random_operand()
    assume(values.size and case.problem.input_shape and getattr(case.problem, "dim", 1) > 0)
    for special in (np.nan, np.inf, -np.inf):
        values.flat[draw(st.integers(0, values.size - 1))] = special
    execute(check_specials, case, to_tensor(values, case.problem.layout, DEVICE))
