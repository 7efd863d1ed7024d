"""What lies around the kernels cannot make them silently wrong: caches, tracers, lazy tensors, forks and drivers."""

import contextlib
import subprocess
import threading
from functools import partial
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
import triton
from torch._dynamo import compiled_autograd
from torch.fx.experimental.proxy_tensor import make_fx
from triton.backends import backends
from triton.backends.driver import GPUDriver

import triton_kernels as tk
from tests.support import DEVICE, ON_GPU, jit_trace, python, recorded_launches
from tests.test_pytorch import each_example, gradient, random
from triton_kernels import devices, launch_cache, launcher

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*deprecated")


@pytest.mark.parametrize(
    "order",
    [
        "on compile off compile export",
        pytest.param("on export off export compile on eager compile off compile", marks=pytest.mark.slow),
    ],
)
def test_tracers_remember_nothing_of_the_switch(order):
    finished = python("-m", "tests.orders", *order.split(), interpret=not ON_GPU)
    assert finished.returncode == 0, finished.stderr[-3000:]


@pytest.mark.slow
def test_the_switch_leaves_no_wrong_graph_in_inductors_cache(tmp_path):
    for order in ("on inductor off inductor", "inductor"):
        cache = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
        finished = python("-m", "tests.orders", *order.split(), interpret=not ON_GPU, env=cache)
        assert finished.returncode == 0, finished.stderr[-3000:]


@pytest.mark.parametrize(
    "function",
    [
        lambda module, a, b: module.interpolate(a, size=b.shape[2:]),
        lambda module, a, b: module.interpolate(a, scale_factor=1.5, mode="nearest-exact"),
        lambda module, a, b: module.interpolate(a, scale_factor=1.5, recompute_scale_factor=True),
        lambda module, a, b: module.pad(a, (0, b.shape[3] - a.shape[3], 0, 1), "reflect"),
        lambda module, a, b: module.pad(a, (0, b.size(3) - a.size(3)) * 2, "circular"),
    ],
)
@pytest.mark.parametrize("module", [tk, F], ids=["functions", "switch"])
def test_a_jit_trace_is_right_on_other_sizes(function, module):
    with tk.enabled() if module is F else contextlib.nullcontext():
        traced = jit_trace(lambda a, b: function(module, a, b), (random(1, 2, 4, 4), random(1, 2, 5, 5)))
    others = random(2, 2, 6, 5), random(2, 2, 9, 8)
    assert torch.equal(traced(*others), function(F, *others))


@pytest.mark.parametrize(
    "function",
    [
        lambda g: tk.upsample_nearest(g, g.shape[2] * 2),
        lambda g: tk.upsample_nearest(g, torch.stack(g.shape[2:])),
        lambda g: tk.upsample_nearest2d_grad(g, (*g.shape[:2], 2, 2)),
        lambda g: tk.unfold_grad(g, (1, 2, 16), 2, g.shape[3], 4),
        lambda g: tk.circular_pad_grad(g, (g.shape[3] // 4,) * 4),
    ],
)
def test_a_named_function_refuses_a_size_that_a_jit_trace_would_freeze(function):
    with pytest.raises(TypeError, match="would freeze"):
        jit_trace(function, random(1, 2, 4, 4))


@pytest.mark.parametrize("trace", [jit_trace, lambda function, x: make_fx(function)(x)], ids=["jit", "make_fx"])
def test_constant_sizes_are_traced_and_out_is_refused(trace):
    def function(g, **options):
        return tk.circular_pad_grad(g, (1, 1, 0, 1), **options)

    x, other = random(1, 2, 4, 4), random(3, 1, 5, 6)
    assert torch.equal(trace(lambda g: function(g), x)(other), function(other))
    with pytest.raises(ValueError, match="in a trace"):
        trace(lambda g: function(g, out=g.new_empty(1, 2, 3, 2)), x)


def compiled_backward(function, x):
    torch.compiler.reset()
    x = x.detach().requires_grad_()
    loss = function(x).square().sum()
    with compiled_autograd._enable(torch.compile(backend="aot_eager", fullgraph=True)):
        loss.backward()
    return x.grad


@pytest.mark.slow
@each_example
def test_compiled_autograd_after_an_eager_forward(shape, function):
    x = random(*shape)
    assert torch.equal(compiled_backward(function, x), gradient(function, x))


def test_compiled_autograd_tells_apart_calls_with_the_same_shapes():
    x = random(1, 2, 5)
    functions = [partial(tk.pad, pad=pad, mode=mode) for pad in [(2, 1), (1, 2)] for mode in ("circular", "reflect")]
    torch.compiler.reset()
    for function in functions:
        leaf = x.detach().requires_grad_()
        loss = function(leaf).square().sum()
        with compiled_autograd._enable(torch.compile(backend="aot_eager")):
            loss.backward()
        assert torch.equal(leaf.grad, gradient(function, x))


def test_compiled_autograd_of_a_circular_convolution_under_the_switch():
    layer = torch.nn.Conv2d(2, 2, 3, padding=1, padding_mode="circular").to(DEVICE, torch.float64)
    x = random(1, 2, 4, 4)
    with tk.enabled(), recorded_launches() as launches:
        result = compiled_backward(layer, x)
    assert len(launches) == 2
    torch.testing.assert_close(result, gradient(layer, x))


@each_example
def test_a_zero_tensor_gives_zeros(shape, function):
    zeros = torch._efficientzerotensor(shape, dtype=torch.float64, device=DEVICE)
    assert torch.equal(function(zeros), function(torch.zeros_like(random(*shape))))
    assert not gradient(lambda x: function(x).sgn(), random(*shape)).any()


def test_lazy_and_missing_memory_with_out_and_the_switch():
    zeros, out = torch._efficientzerotensor((1, 4, 4), device=DEVICE), torch.ones(1, 2, 2, device=DEVICE)
    assert not tk.circular_pad_grad(zeros, (1,) * 4, out=out).any()
    with pytest.raises(TypeError, match="plain"):
        tk.circular_pad_grad(out, (-1,) * 4, out=zeros)
    with tk.enabled():
        assert not F.pad(zeros, (1, 1), "circular").any()
        assert not F.interpolate(zeros, 8).any()
    out.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="no memory"):
        tk.pad(out, (1, 1), "reflect")


def test_a_functionalized_tensor_is_read_through_its_wrapper():
    def function(x):
        return tk.pad(x.clone().mul_(2), (1, 1), "reflect")

    x = random(1, 4)
    assert torch.equal(torch.func.functionalize(function)(x), function(x))


@pytest.mark.parametrize("mode", ["interpreted", pytest.param("compiled", marks=pytest.mark.slow)])
def test_a_fork_beside_a_busy_thread(mode):
    environment = {"CUDA_VISIBLE_DEVICES": ""}
    finished = python("-m", "tests.forking", interpret=mode == "interpreted", env=environment, timeout=200)
    assert finished.returncode == 0, finished.stderr[-3000:]


@pytest.mark.parametrize("into", [False, True])
def test_a_fork_waits_until_a_first_call_has_launched_and_for_no_later_one(into):
    x, held = random(1, 2, 4), []
    options = {"out": x.new_empty(1, 2, 8)} if into else {}
    with (
        mock.patch.object(launch_cache, "_cache", {}),
        mock.patch.object(launcher.Launcher, "__call__", lambda *_: held.append(launcher.LOCK._is_owned())),
    ):
        tk.upsample_nearest(x, 8, **options), tk.upsample_nearest(x, 8, **options)
    assert held == [True, False]


@pytest.mark.parametrize("error", [ValueError, TypeError])
@pytest.mark.parametrize("where", ["planner", "launch"])
def test_a_fault_of_ours_is_no_fallback(error, where):
    target = (launch_cache, "plan_launch") if where == "planner" else (launcher.Launcher, "__call__")
    x = random(1, 2, 4)
    with (
        tk.enabled(),
        mock.patch.object(launch_cache, "_cache", {}),
        mock.patch.object(*target, side_effect=error("ours")),
    ):
        for call in (partial(F.interpolate, x, 8), partial(F.pad, x, (1, 1), "circular")):
            with pytest.raises(error, match="ours"):
                call()


@contextlib.contextmanager
def a_gpu_whose_driver(fails_with):
    """Triton's own search for a driver, on a machine where it finds NVIDIA's."""
    driver, config = backends["nvidia"].driver, triton.runtime.driver
    with (
        mock.patch.multiple(devices, INTERPRETED=False, _serves=devices._serves.__wrapped__),
        mock.patch.multiple(config, _active=None, _default=None),
        mock.patch.object(driver, "is_active", staticmethod(lambda: fails_with is not None)),
        mock.patch.object(backends["amd"].driver, "is_active", staticmethod(lambda: False)),
        mock.patch.object(driver, "__init__", side_effect=fails_with) as started,
    ):
        yield started


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (RuntimeError("Failed to find C compiler. Please specify via CC environment variable"), "needs a C compiler"),
        (subprocess.CalledProcessError(1, "gcc"), "development headers"),
        (AssertionError("libcuda.so cannot found!"), "libcuda"),
        (None, "no GPU driver"),
    ],
)
def test_a_driver_that_cannot_start_names_what_it_lacks(error, message):
    with a_gpu_whose_driver(error) as started, mock.patch("sysconfig.get_path", return_value="/nowhere"):
        with tk.enabled():
            assert F.pad(torch.ones(1, 2), (1, 1), "circular").shape == (1, 4)
        assert not started.called  # for a CPU tensor
        with pytest.raises(RuntimeError, match=message):
            devices.accepts(torch.device("cuda"))


def test_a_cpu_tensor_asks_no_gpu_driver():
    """Asking one for its device initialises CUDA."""
    driver = mock.Mock(spec=GPUDriver)
    with a_gpu_whose_driver(None), mock.patch.object(triton.runtime.driver, "_active", driver), tk.enabled():
        F.interpolate(torch.ones(1, 1, 2), 4)
    assert driver.mock_calls == []


def test_the_table_of_a_platform_is_not_allocated_by_the_calling_thread():
    """A CUDA graph's pool takes the allocations of one thread."""
    threads, tensor = [], torch.tensor

    def recorded(*arguments, **keywords):
        threads.append(threading.current_thread())
        return tensor(*arguments, **keywords)

    with mock.patch.object(launch_cache, "_cache", {}), mock.patch.object(torch, "tensor", recorded):
        tk.circular_pad_grad(random(2, 4, 4).float(), (1,) * 4, platform="ascend910b3")
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
def test_a_platform_under_reduce_overhead():
    def function(grad):
        return tk.circular_pad_grad(grad * 2, (1,) * 4, platform="ascend910b3") + 1

    compiled = torch.compile(function, mode="reduce-overhead", fullgraph=True)
    for seed in range(4):
        grad = random(5, 7, 11, 13, seed=seed).float()
        assert torch.equal(compiled(grad), function(grad))
