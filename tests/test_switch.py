"""The switch routes PyTorch's own operators, and changes nothing else."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
import torch.nn.functional as F

import triton_kernels as tk
from tests.support import DEVICE, deterministic, recorded_launches
from tiling.families.weighted import RANKS
from triton_kernels.internals import decompositions
from triton_kernels.operators import ROUTES, weighted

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
    for mode in (mode for mode, rank in RANKS.items() if rank == axes + 2):
        yield partial(F.interpolate, scale_factor=0.5 if mode == "bicubic" else 2, mode=mode)  # weights of few bits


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


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_the_strides_of_an_unbatched_channels_last_volume(mode):
    x, function = whole_numbers((2, 3, 4, 5), True), partial(F.pad, pad=(1,) * 6, mode=mode)
    expected = forward_and_backward(function, x)
    with tk.enabled():
        results = forward_and_backward(function, x)
    torch.testing.assert_close(results, expected, rtol=0, atol=0, check_stride=True)
    assert not tk.routing().fell_back


def as_if_on(device, function):
    """Only the modules that choose a decomposition or its layout are told that the tensor is on `device`."""
    answers = {f"is_{kind}": kind == device for kind in ("cpu", "cuda", "xpu")}
    answers["device"] = type("Device", (str,), {"type": device})(DEVICE)  # new tensors still go to the true one
    told = {module.__name__ for module in (F, decompositions, weighted)}

    class Elsewhere(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        def __getattribute__(self, name):
            pretends = name in answers and sys._getframe(1).f_globals["__name__"] in told
            return answers[name] if pretends else super().__getattribute__(name)

    return lambda x: function(x.as_subclass(Elsewhere))


@pytest.mark.parametrize(("channels", "channels_last"), [(3, False), (3, True), (16, True)])
def test_deterministic_mode_hides_no_call_from_the_switch(channels, channels_last):
    """Which calls bypass their operators differs from one release of PyTorch to the next."""
    for axes in (1, 2, 3):
        x = whole_numbers((2, channels, 3, 4, 5)[: 2 + axes], channels_last)
        for function in stock_calls(axes):
            expected, on_a_gpu = forward_and_backward(function, x), as_if_on("cuda", function)
            with deterministic():
                strides = on_a_gpu(x).stride()
                with tk.enabled(), recorded_launches() as launches:
                    results = forward_and_backward(on_a_gpu, x)
            assert len(launches) == (2 if isinstance(function, partial) else 1), function  # unfold is a view
            assert all(map(torch.equal, results, expected)) and results[0].stride() == strides, function


@pytest.mark.parametrize(
    ("name", "shape", "function"),
    [
        ("upsample_bilinear2d", (2, 3, 4, 5), partial(F.interpolate, scale_factor=2, mode="bilinear")),
        ("upsample_bilinear2d", (2, 3, 3, 5), partial(F.interpolate, size=9, mode="bilinear", align_corners=True)),
        ("upsample_trilinear3d", (1, 2, 2, 3, 2), partial(F.interpolate, size=(4, 6, 4), mode="trilinear")),
        ("upsample_bicubic2d", (1, 2, 4, 6), lambda x: decompositions.upsample_bicubic2d_vec(x, None, False, [0.5, 1])),
        ("upsample_bicubic2d", (1, 2, 3, 2), lambda x: decompositions.upsample_bicubic2d_vec(x, [5, 3], True, None)),
        ("replication_pad1d", (2, 3), partial(F.pad, pad=(4, -1), mode="replicate")),
        ("replication_pad3d", (1, 2, 2, 3, 2), partial(F.pad, pad=(1, 1, 1, 1, 2, 0), mode="replicate")),
    ],
)
@deterministic()
def test_deterministic_mode_where_pytorch_bypasses_its_operators(name, shape, function):
    on_a_gpu = as_if_on("xpu", function)  # there, as on ROCm, PyTorch takes every decomposition that it has
    x = whole_numbers(shape).requires_grad_()
    expected, slow = forward_and_backward(on_a_gpu, x), type(on_a_gpu(x).grad_fn)
    with recorded_launches() as launches:
        with tk.enabled():
            y = on_a_gpu(x)
            on_a_gpu(x.detach().long())
        results = y, torch.autograd.grad(y, x, whole_numbers(y.shape))[0]  # ours, though the switch is off
    assert (tk.routing(), len(launches)) == (({name: 1}, {name: 1}), 2)
    torch.testing.assert_close(results, expected, rtol=0, atol=0, check_stride=True)
    assert "Upsample" not in slow.__name__ and "Pad" not in slow.__name__
    assert type(on_a_gpu(x).grad_fn) is slow


def test_the_report_explains():
    x = whole_numbers((1, 1, 3))
    assert "has not been on" in str(tk.routing())
    with tk.enabled("circular_pad"):
        F.interpolate(x, 6)
        assert "on for circular_pad. While on, it saw no call" in str(tk.routing())
        F.pad(x, (1, 1), "circular"), F.pad(x.long(), (1, 1), "circular"), F.pad(x[:0], (1, 1), "circular")
        for amount in (4, 5):
            with pytest.raises(RuntimeError):
                F.pad(x, (amount, 0), "circular")
    routed, fell_back = report = tk.routing()
    assert (routed, fell_back) == ({"_pad_circular": 1}, {"_pad_circular": 4})
    *lines, refused = str(report).splitlines()
    assert lines == [
        "The switch is off.",
        "_pad_circular: 1 routed, 4 fell back",
        "  1 because the dtype is torch.int64",
        "  1 because the tensor is empty",
    ]
    assert refused.startswith("  2 because") and "wrap at most once" in refused


def test_a_compiled_function_does_not_trace_the_switch():
    graphs = []

    def wrap(x):
        return F.pad(x.sin(), (1, 1), "circular")

    def whole(x):
        with tk.enabled():
            return wrap(x)

    def broken(x):
        with tk.enabled():
            return torch.compiler.disable(wrap)(x)

    def by_calls(x):
        tk.enable()
        y = torch.compiler.disable(wrap)(x)
        tk.disable()
        return y

    x = whole_numbers((1, 1, 3))
    for function, routed in [(whole, 0), (broken, 1), (by_calls, 1)]:
        torch.compiler.reset()
        compiled = torch.compile(function, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=not routed)
        assert torch.equal(compiled(x), wrap(x))
        counts = tk.routing(reset=True)
        assert (counts.routed.total(), counts.families) == (routed, ())
    assert len(graphs) == 1


def test_the_unfold_backward_in_istft_is_routed():
    spectrum = torch.stft(whole_numbers((40,)), 8, window=torch.ones(8, device=DEVICE), return_complex=True)
    with tk.enabled():
        torch.istft(spectrum.requires_grad_(), 8, window=torch.ones(8, device=DEVICE)).sum().backward()
    assert tk.routing().routed["unfold_backward"] > 0


def test_it_nests_and_restores_exactly():
    def tables():
        return [torch._C._dispatch_dump_table(f"aten::{name}") for name in OPERATORS]

    def routed():
        tk.routing(reset=True)
        x = whole_numbers((1, 1, 3))
        F.interpolate(x, 6), F.pad(x, (1, 1), "circular")
        return set(tk.routing().routed)

    before, functions = tables(), vars(torch._decomp.decompositions).copy()
    tk.enable("upsample")
    assert routed() == {"upsample_nearest1d"}
    with pytest.raises(KeyError), tk.enabled(["circular_pad", "upsample"]):
        assert routed() == {"upsample_nearest1d", "_pad_circular"}
        raise KeyError
    assert routed() == {"upsample_nearest1d"}
    tk.disable()
    tk.disable()
    assert routed() == set()
    assert (tables(), vars(torch._decomp.decompositions)) == (before, functions)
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
