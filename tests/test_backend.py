"""`torch.compile(backend="tilebridge")`."""

import importlib.metadata
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._dynamo.utils import counters

import triton_kernels as tk
from tests.support import DEVICE, deterministic, recorded_launches
from tests.test_pytorch import random
from tests.test_tools import both_ways


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()


def test_it_is_an_entry_point():
    assert importlib.metadata.entry_points(group="torch_dynamo_backends")["tilebridge"].load() is tk.backend


def check(compiled, function, x, launched):
    with recorded_launches() as launches:
        results = both_ways(compiled, x)
    torch.testing.assert_close(results, expected := both_ways(function, x))
    assert (len(launches), results[0].stride()) == (launched, expected[0].stride())


@pytest.mark.slow
def test_every_family():
    layers = nn.Upsample(scale_factor=2), nn.ReflectionPad2d(1), nn.UpsamplingBilinear2d(7), nn.ReplicationPad2d(1)
    model = nn.Sequential(*layers, nn.CircularPad2d(1))

    def function(x):
        return F.interpolate(model(x).unfold(3, 2, 2)[..., 0], x.shape[2:], mode="bicubic")

    x = random(2, 3, 4, 5).to(memory_format=torch.channels_last)
    check(torch.compile(function, backend=tk.backend, fullgraph=True), function, x, 13)


@pytest.mark.slow
def test_dynamic_shapes():
    def function(x):
        return F.pad(F.interpolate(x, (x.shape[3], 5), mode="bilinear"), (1, x.shape[0], 0, 0), "replicate")

    compiled = torch.compile(function, backend=tk.backend, fullgraph=True, dynamic=True)
    # Before 2.13, PyTorch traces that pad with other strides than it gives on a CPU.
    layout = torch.channels_last if torch.__version__ >= "2.13" else torch.contiguous_format
    for shape, stance in [((2, 3, 4, 5), "default"), ((4, 3, 6, 8), "fail_on_recompile")]:
        with torch.compiler.set_stance(stance):
            check(compiled, function, random(*shape).to(memory_format=layout), 4)


@pytest.mark.parametrize("function", [partial(F.interpolate, size=10), lambda x: x.unfold(2, 2, 1) * 2])
@pytest.mark.slow
def test_its_graphs_are_cached_and_not_confused_with_inductors(function):
    launched = 2 if isinstance(function, partial) else 1
    for backend in ("inductor", tk.backend) * 2:
        torch.compiler.reset(), counters.clear()
        check(torch.compile(function, backend=backend), function, random(1, 2, 5), launched * (backend is tk.backend))
    if launched == 2 or not torch.__version__.startswith("2.12."):
        assert counters["inductor"]["fxgraph_cache_hit"] == 2


@pytest.mark.slow
def test_inductor_keeps_what_needs_no_gradient_and_what_is_not_ours():
    def function(x):
        return F.pad(F.interpolate(x.detach(), 6) + F.interpolate(x, 6, mode="area"), (1, 1))

    check(torch.compile(function, backend=tk.backend, fullgraph=True), function, random(1, 2, 3), 0)


@pytest.mark.skipif(torch.__version__ < "2.12", reason="Dynamo breaks its graph there")
def test_a_replicating_pad_in_deterministic_mode(monkeypatch):
    """F.pad decomposes it for a GPU's tensors, and here for those of any device."""
    names = tuple(f"is_{DEVICE}" if name == "is_cuda" else name for name in F.pad.__code__.co_names)
    monkeypatch.setattr(F.pad, "__code__", F.pad.__code__.replace(co_names=names))

    def function(x):
        return F.pad(F.pad(x, (1, x.shape[0]), "replicate"), [2, -1, 0, 1], "replicate")

    with deterministic():
        assert "Pad" not in function(random(2, 3, 4).requires_grad_()).grad_fn.name()
        check(torch.compile(function, backend=tk.backend, fullgraph=True, dynamic=True), function, random(2, 3, 4), 4)


def test_modes_and_options_reach_inductor():
    function, seen = partial(F.pad, pad=(1, 1), mode="reflect"), []

    def look(graph):
        seen.append(torch._inductor.config.max_autotune)

    check(
        torch.compile(function, backend=tk.backend, options={"post_grad_custom_post_pass": look}),
        function,
        random(2, 3),
        2,
    )
    with torch._inductor.config.patch(post_grad_custom_post_pass=look):
        check(torch.compile(function, backend=tk.backend, mode="max-autotune"), function, random(2, 3), 2)
    assert seen == [False, False, True, True]


@pytest.mark.slow
def test_a_dtype_that_autocast_chose_is_kept():
    function = partial(F.pad, pad=(1, 1), mode="reflect")
    with torch.autocast(DEVICE, torch.bfloat16):
        x = random(2, 3).bfloat16()
        assert both_ways(torch.compile(function, backend=tk.backend), x)[0].dtype == function(x).dtype
