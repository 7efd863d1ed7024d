"""The switch routes PyTorch's own operators, and changes nothing else."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
import torch.nn.functional as F

import triton_kernels as tk
from tests.support import DEVICE, recorded_launches
from triton_kernels.operators import ROUTES

OPERATORS = [name for family in ROUTES.values() for name in family]


@pytest.fixture(autouse=True)
def fresh_counts():
    tk.routing(reset=True)


def whole_numbers(shape, channels_last=False):
    values = torch.randint(-9, 9, shape, generator=torch.manual_seed(0)).to(DEVICE, torch.float32)
    return values.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else values


def forward_and_backward(function, x, channels_last_gradient=False):
    x = x.detach().requires_grad_()
    y = function(x)
    return y, torch.autograd.grad(y, x, whole_numbers(y.shape, channels_last_gradient))[0]


def stock_calls(axes):
    yield partial(F.interpolate, scale_factor=2)
    yield partial(F.interpolate, scale_factor=3, mode="nearest-exact")
    yield partial(F.pad, pad=(1, 2) * axes, mode="circular")
    yield partial(F.pad, pad=(2, 1) * axes, mode="reflect")
    yield partial(F.pad, pad=(5, -1) * axes, mode="replicate")
    yield lambda x: x.unfold(2, 2, 1)


@pytest.mark.parametrize(("last_input", "last_gradient"), [(False, False), (True, True), (True, False), (False, True)])
def test_values_and_strides_are_pytorchs(last_input, last_gradient):
    for axes in (1, 2, 3):
        x = whole_numbers((2, 3, 3, 4, 5)[: 2 + axes], last_input)
        for function in stock_calls(axes):
            expected = forward_and_backward(function, x, last_gradient)
            with tk.enabled():
                results = forward_and_backward(function, x, last_gradient)
            for result, theirs in zip(results, expected, strict=True):
                assert torch.equal(result, theirs), function
                assert result.stride() == theirs.stride(), function
    assert tk.routing() == ({name: 3 if name in ("_pad_circular", "unfold_backward") else 1 for name in OPERATORS}, {})


def test_it_nests_and_restores_exactly():
    def tables():
        return [torch._C._dispatch_dump_table(f"aten::{name}") for name in OPERATORS]

    def routed():
        tk.routing(reset=True)
        x = whole_numbers((1, 1, 3))
        F.interpolate(x, 6), F.pad(x, (1, 1), "circular")
        return set(tk.routing().routed)

    before = tables()
    tk.enable("upsample")
    assert routed() == {"upsample_nearest1d"}
    with pytest.raises(KeyError), tk.enabled(["circular_pad", "upsample"]):
        assert routed() == {"upsample_nearest1d", "_pad_circular"}
        raise KeyError
    assert routed() == {"upsample_nearest1d"}
    tk.disable()
    tk.disable()
    assert routed() == set()
    assert tables() == before
    with pytest.raises(ValueError, match="circular_pad"):
        tk.enable("padding")


def test_other_threads_inference_mode_and_transforms_are_covered():
    x, wrap = whole_numbers((1, 2, 3)), partial(F.pad, pad=(1, 1), mode="circular")
    expected = torch.func.grad(lambda x: wrap(x).square().sum())(x)
    with tk.enabled(), recorded_launches() as launches:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(wrap, x).result()
        with torch.inference_mode():
            wrap(x.clone())
        assert torch.equal(torch.func.grad(lambda x: wrap(x).square().sum())(x), expected)
    assert len(launches) == 4


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("upsample_nearest1d", lambda x: F.interpolate(x.byte(), 6)),
        ("upsample_nearest1d", lambda x: F.interpolate(x[:0], 6)),
        ("reflection_pad1d", lambda x: F.pad(x.cfloat(), (1, 1), "reflect")),
        ("_pad_circular", lambda x: F.pad(x.long(), (1, 1), "circular")),
    ],
)
def test_what_we_do_not_take_goes_to_pytorch(name, call):
    x = whole_numbers((2, 2, 3)).abs()
    expected = call(x)
    with tk.enabled():
        assert torch.equal(call(x), expected)
    assert tk.routing() == ({}, {name: 1})


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.interpolate(x.int(), 6),
        lambda x: F.interpolate(x, 0),
        lambda x: F.pad(x, (3, 1), "reflect"),
        lambda x: F.pad(x, (-2, -1), "reflect"),
        lambda x: F.pad(x, (4, 1), "circular"),
        lambda x: torch.ops.aten.upsample_nearest1d_backward(x, [4], [2, 2, 2]),
    ],
)
def test_errors_stay_pytorchs(call):
    x = whole_numbers((2, 2, 3))
    with pytest.raises(RuntimeError) as theirs:
        call(x)
    with tk.enabled(), pytest.raises(type(theirs.value), match=re.escape(str(theirs.value)[:40])):
        call(x)


def test_autocast_stays_pytorchs():
    x = whole_numbers((2, 2, 3, 3)).bfloat16()
    with torch.autocast(DEVICE, torch.bfloat16):
        expected = [function(x).dtype for function in stock_calls(2)]
        with tk.enabled():
            assert [function(x).dtype for function in stock_calls(2)] == expected


def test_a_compiled_model_is_right_with_the_switch_on():
    def model(x):
        return F.pad(F.interpolate(x, scale_factor=2), (1, 1, 1, 1), "circular")

    x = whole_numbers((2, 2, 3, 3))
    expected = forward_and_backward(model, x)
    torch.compiler.reset()
    with tk.enabled():
        results = forward_and_backward(torch.compile(model, fullgraph=True, backend="aot_eager"), x)
    assert all(map(torch.equal, results, expected))
