"""Autograd, transforms and tracing, for every operator."""

from functools import partial
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad

import tiling
import triton_kernels as tk
from tests.support import DEVICE, ON_GPU, recorded_launches


class Example(NamedTuple):
    shape: tuple
    function: object


EXAMPLES = {
    "interpolate 1-D": Example((2, 2, 3), lambda x: tk.interpolate(x, scale_factor=1.7, mode="nearest-exact")),
    "interpolate 3-D": Example((2, 1, 2, 2, 3), lambda x: tk.interpolate(x, size=(3, 2, 2))),
    "bicubic": Example((2, 1, 2, 3), lambda x: tk.interpolate(x, size=(2, 2), mode="bicubic", align_corners=True)),
    "resize_grad": Example((2, 2, 4), lambda g: tk.resize_grad(g, (*g.shape[:2], 3), mode="linear", scales=1.4)),
    "pad circular": Example((2, 2, 3, 3), lambda x: tk.pad(x, (1, 2, -1, 1), "circular")),
    "pad reflect": Example((2, 4), lambda x: tk.pad(x, (2, 1), "reflect")),
    "pad replicate": Example((2, 2, 3), lambda x: tk.pad(x, (4, 1, -1, 2), "replicate")),
    "upsample_nearest": Example((2, 2, 2, 3), lambda x: tk.upsample_nearest(x, (3, 5))),
    "upsample 2-D grad": Example((2, 2, 3, 4), lambda g: tk.upsample_nearest2d_grad(g, (*g.shape[:2], 2, 3))),
    "upsample NC1HWC0 grad": Example(
        (2, 1, 3, 4, 2), lambda g: tk.upsample_nearest2d_grad(g, (*g.shape[:2], 2, 2, 2), layout="nc1hwc0")
    ),
    "upsample 3-D grad": Example((2, 1, 2, 3, 3), lambda g: tk.upsample_nearest3d_grad(g, (*g.shape[:2], 1, 2, 2))),
    "unfold_grad": Example((2, 3, 2, 3), lambda g: tk.unfold_grad(g, (g.shape[0], 8, 2), -2, 3, 2)),
    "circular_pad_grad": Example((2, 4, 4), lambda g: tk.circular_pad_grad(g, (1, 1, 0, 1))),
    "reflection_pad3d_grad": Example((2, 3, 2, 4), lambda g: tk.reflection_pad3d_grad(g, (1, 1, 0, 0, 1, 0))),
}
each_example = pytest.mark.parametrize(("shape", "function"), EXAMPLES.values(), ids=EXAMPLES)


def random(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.manual_seed(seed)).to(DEVICE)


def gradient(function, x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x).square().sum(), x)[0]


@pytest.mark.slow
@each_example
def test_gradcheck(shape, function):
    x = random(*shape).requires_grad_()
    assert torch.autograd.gradcheck(function, x, fast_mode=True, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, x, fast_mode=True, check_fwd_over_rev=True)


@each_example
def test_transforms(shape, function):
    x, batch = random(*shape), random(*shape, 3, seed=1)
    with forward_ad.dual_level():
        dual = function(forward_ad.make_dual(x, batch[..., 0]))
        assert torch.equal(forward_ad.unpack_dual(dual).tangent, function(batch[..., 0]))
    assert torch.equal(torch.vmap(function, in_dims=-1)(batch), torch.stack([function(s) for s in batch.unbind(-1)]))

    loss_gradient = torch.func.grad(lambda x: function(x).square().sum())
    expected = torch.stack([gradient(function, sample) for sample in batch.unbind(-1)])
    torch.testing.assert_close(torch.vmap(loss_gradient, in_dims=-1)(batch), expected)
    torch.testing.assert_close(torch.func.jvp(loss_gradient, (x,), (batch[..., 0],))[1], expected[0])  # it is linear


def test_second_derivatives_in_every_order():
    x = random(1, 3)

    def loss(pad):
        return lambda x: pad(x.sin(), (1, 2), "reflect").pow(3).sum()

    expected = torch.func.hessian(loss(F.pad))(x)
    for outer in (torch.func.jacfwd, torch.func.jacrev):
        for inner in (torch.func.jacfwd, torch.func.jacrev):
            torch.testing.assert_close(outer(inner(loss(tk.pad)))(x), expected)


@each_example
def test_compile_with_dynamic_shapes(shape, function):
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    for batch, stance in [(5, "default"), (7, "fail_on_recompile")]:
        x = random(batch, *shape[1:])
        with torch.compiler.set_stance(stance):
            assert torch.equal(gradient(compiled, x), gradient(function, x))


@pytest.mark.slow
def test_inductor_and_a_compiled_transform():
    def block(x):
        return tk.pad(tk.interpolate(x, scale_factor=1.5), (1, 1, 1, 1), "reflect")

    torch.compiler.reset()
    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    for height, width, stance in [(6, 8, "default"), (9, 7, "fail_on_recompile")]:
        x = random(2, 3, height, width).to(memory_format=torch.channels_last)
        with torch.compiler.set_stance(stance):
            result = compiled(x)
        assert torch.equal(result, block(x))
        assert result.stride() == block(x).stride()
    transform = torch.func.grad(lambda x: block(x).square().sum())
    assert torch.equal(torch.compile(transform, fullgraph=True, backend="aot_eager")(x), gradient(block, x))


@each_example
def test_export_meta_and_opcheck(shape, function):
    class Model(torch.nn.Module):
        def forward(self, x):
            return function(x)

    x = random(*shape)
    program = torch.export.export(Model(), (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    larger = random(3, *shape[1:])
    assert torch.equal(program.module()(larger), function(larger))
    meta, real = function(x.to("meta")), function(x)
    assert (meta.is_meta, meta.shape, meta.stride()) == (True, real.shape, real.stride())

    graph = torch.export.export(Model(), (x,)).graph
    (node,) = (node for node in graph.nodes if "tilebridge" in str(node.target))
    assert set(torch.library.opcheck(node.target, (x.requires_grad_(), *node.args[1:])).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    "keywords",
    [
        {"size": 7},
        {"size": (3, 11), "mode": "nearest-exact"},
        {"scale_factor": 3},
        {"scale_factor": (0.7, 1.7)},
        {"scale_factor": 1.7, "recompute_scale_factor": True},
    ],
)
def test_interpolate_takes_pytorchs_arguments(keywords):
    x = random(2, 3, 5, 9).float()
    assert torch.equal(tk.interpolate(x, **keywords), F.interpolate(x, **keywords))


@pytest.mark.parametrize("platform", ["Ascend910B3", tiling.Platform(2, 2, 196352, 0)])
def test_a_platform_goes_through_autograd_and_compile(platform):
    def function(x, **options):
        return tk.circular_pad_grad(x, (1, 1, 0, 1), **options)

    torch.compiler.reset()
    x, split = random(2, 4, 4).float(), partial(function, platform=platform)
    for candidate in (split, torch.compile(split, fullgraph=True, backend="aot_eager")):
        with recorded_launches() as launches:
            result = gradient(candidate, x)
        assert [launch.grid[1] for launch in launches] == [2, 1]
        assert torch.equal(result, gradient(function, x))


def test_only_shapes_are_saved_and_each_direction_is_one_launch():
    saved, x = [], random(2, 3, 4, 4, 4).requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(saved.append, id), recorded_launches() as launches:
        tk.pad(x, (1,) * 6, "circular").sum().backward()
    assert (saved, len(launches)) == ([], 2)


def test_deterministic_mode_and_autocast():
    x = random(1, 2, 3, 3, 3).half()
    expected = gradient(lambda x: tk.pad(x, (1,) * 6, "reflect"), x)
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.equal(gradient(lambda x: tk.pad(x, (1,) * 6, "reflect"), x), expected)
    finally:
        torch.use_deterministic_algorithms(False)
    with torch.autocast(DEVICE, torch.bfloat16):
        assert tk.interpolate(x, scale_factor=2).dtype == torch.float16


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
@pytest.mark.parametrize("platform", [None, "ascend910b3"])
def test_a_warm_call_is_captured_on_the_current_stream(platform):
    grad, graph = random(4, 8, 10, 10).float(), torch.cuda.CUDAGraph()
    tk.circular_pad_grad(grad, (1,) * 4, platform=platform)
    with torch.cuda.graph(graph):
        result = tk.circular_pad_grad(grad, (1,) * 4, platform=platform)
    grad.mul_(2)
    graph.replay()
    assert torch.equal(result, tk.circular_pad_grad(grad, (1,) * 4))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_tensor_on_another_gpu():
    x = random(2, 3, 4)
    result = tk.pad(x.to("cuda:1"), (1, 1), "circular")
    assert (result.device.index, torch.cuda.current_device()) == (1, 0)
    assert torch.equal(result.cpu(), F.pad(x, (1, 1), "circular").cpu())
