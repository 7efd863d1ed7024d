"""The reference against PyTorch, and the bound that results are judged by."""

import time

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import reference
from reference.accuracy import Errors
from tests import strategies
from tilebridge.cases.case import Case
from tilebridge.running.tensors import pytorch, pytorch_forward, to_array, to_tensor
from tiling.families.resizing import Resizing


def pytorch_has_one_rule(problem):
    """Its CPU kernels have shortcuts for equal and doubled lengths, and it refuses an empty result."""
    if isinstance(problem, Resizing):
        sizes = zip(problem.input_size, problem.output_size, problem.scales, strict=True)
        return all(scale in (None, out / n) or out not in (n, 2 * n) for n, out, scale in sizes)
    return 0 not in problem.output_shape


@pytest.mark.parametrize("op", ["resize", "resize_grad"])
@settings(max_examples=60)
@given(data=st.data())
def test_weights_against_pytorch_autograd(op, data):
    """In float64, where the ways to round a position hardly differ."""
    case = data.draw(strategies.cases(op).filter(lambda case: pytorch_has_one_rule(case.problem)))
    case = Case.of(op, **case.keywords() | {"dtype": "float64"})
    values = case.random_operand()
    theirs = to_array(pytorch(case.problem, to_tensor(values)))
    np.testing.assert_allclose(case.call(reference, values), theirs, rtol=0, atol=1e-11)


@pytest.mark.parametrize("op", [op for op in strategies.OPS if not op.startswith("resize")])
@settings(max_examples=60)
@given(data=st.data())
def test_against_pytorch_autograd(op, data):
    case = data.draw(strategies.cases(op).filter(lambda case: pytorch_has_one_rule(case.problem)))
    case = Case.of(op, **case.keywords() | {"dtype": "float32"})
    values = np.random.default_rng(0).integers(-99, 99, case.problem.operand_shape).astype(np.float32)
    result = case.call(reference, values)
    assert result.dtype == (np.float64 if case.problem.backward else np.float32)
    np.testing.assert_array_equal(result, to_array(pytorch(case.problem, to_tensor(values))))


def test_nearest_follows_pytorchs_channels_last_kernel():
    for inputs in range(1, 60):
        x = torch.arange(inputs, dtype=torch.float32).expand(1, 4, 2, inputs).to(memory_format=torch.channels_last)
        for outputs in range(1, 60):
            for exact in (False, True):
                keywords = {"input_shape": x.shape, "output_size": (2, outputs), "exact": exact}
                case = Case.of("upsample_nearest", dtype="float32", **keywords)
                assert np.array_equal(case.call(reference, x.numpy()), pytorch_forward(case.problem, x).numpy())


def test_bfloat16_sums_do_not_stall():
    ones = np.ones((1, 1, 4096), ml_dtypes.bfloat16)
    assert reference.upsample_nearest2d_grad(ones, (1, 1, 1)).item() == 4096
    assert reference.unfold_grad(np.ones((300, 300), ml_dtypes.bfloat16), (599,), 0, 300, 1).max() == 300


@pytest.mark.parametrize(
    ("op", "problem"),
    [
        ("upsample_nearest", {"input_shape": (4, 40, 125, 125), "output_size": (250, 251)}),
        ("upsample_nearest2d_grad", {"input_shape": (4, 40, 125, 125), "output_size": (250, 251)}),
        ("upsample_nearest2d_grad", {"input_shape": (1, 1, 3), "output_size": (10**7,)}),
        ("unfold_grad", {"input_shape": (25, 160000), "dim": 1, "size": 400, "step": 160}),
        ("circular_pad_grad", {"input_shape": (4, 40, 250, 250), "pad": (1,) * 4}),
        ("reflection_pad3d_grad", {"input_shape": (1, 36, 64, 64, 64), "pad": (1,) * 6}),
    ],
)
def test_ten_million_elements_are_quick(op, problem):
    case = Case.of(op, dtype="bfloat16", **problem)
    operand, started = np.ones(case.problem.operand_shape, case.dtype), time.process_time()
    case.call(reference, operand)
    assert time.process_time() - started < 3


@pytest.mark.parametrize(
    ("result", "exact", "slack", "right"),
    [
        (1.0, 1 + 2**-11, 0, True),
        (1.0, 1 + 2**-11 + 2**-30, 0, False),
        (1.0, 1 + 2**-11 + 2**-30, 2**-29, True),
        (0.0, 2**-25, 0, True),
        (0.0, 2**-24, 0, False),
        (np.inf, 65520.0, 0, True),
        (np.inf, 65500.0, 0, False),
        (-np.inf, 70000.0, 0, False),
        (65504.0, 70000.0, 0, False),
        (np.nan, 1.0, 0, False),
        (1.0, np.nan, 0, False),
        (np.nan, np.nan, np.nan, True),
        (np.inf, np.inf, np.inf, True),
        (1.0, np.inf, np.inf, False),
    ],
)
def test_the_bound(result, exact, slack, right):
    assert Errors(np.float16([result]), np.float64([exact])).wrong(slack).item() is not right
