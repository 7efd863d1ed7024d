"""Each private name does what we take it to do, and no other module has one."""

import ast
import threading
from functools import partial

import pytest
import torch
import triton
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

from tests.emulating import emulated
from tests.support import DEVICE, ON_GPU, ROOT, jit_trace, python
from triton_kernels import internals

PUBLIC = {"_fields", "_replace", "_asdict"}  # of named tuples


def test_no_other_module_uses_a_private_name():
    packages = "tiling", "reference", "triton_kernels", "tilebridge"
    for path in (path for package in packages for path in (ROOT / package).rglob("*.py") if path.stem != "internals"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = []
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
                names = [node.attr]
            elif isinstance(node, (ast.Import, ast.ImportFrom)):
                names = ".".join([getattr(node, "module", ""), *(alias.name for alias in node.names)]).split(".")
            assert not {name for name in names if name[:1] == "_" and name[-2:] != "__"} - PUBLIC, (path, node.lineno)


def test_a_missing_name_is_named():
    with pytest.raises(ImportError, match=r"torch._C:_renamed.*torch \d"):
        internals.find("torch._C:_renamed")


def inside(transform, question):
    answers = []
    transform(lambda x: answers.append(question()) or x + 1)(torch.ones(2))
    return answers[0]


def within(context):
    def transform(function):
        def call(x):
            with context():
                return function(x)

        return call

    return transform


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*deprecated")
@pytest.mark.parametrize(
    ("question", "transform"),
    [
        (internals.transforms_are_active, torch.vmap),
        (internals.dispatch_modes, within(lambda: FlopCounterMode(display=False))),
        (internals.jit_is_tracing, lambda function: lambda x: jit_trace(function, x)),
        (internals.make_fx_is_tracing, make_fx),
        (internals.in_forward_mode, within(forward_ad.dual_level)),
    ],
)
def test_questions_about_the_surroundings(question, transform):
    assert (bool(question()), bool(inside(transform, question))) == (False, True)


def test_questions_about_a_tensor():
    x, zeros = torch.ones(2, 3, 4, 4, device=DEVICE), torch._efficientzerotensor(2)
    with torch.inference_mode():
        plain = [x, x.clone(), x.to("meta"), torch.nn.Parameter(x)]
    assert all(map(internals.is_plain, plain))
    assert not any(map(internals.is_plain, [zeros, torch._neg_view(x), torch._to_functional_tensor(x), x.to_sparse()]))
    assert (internals.is_zero_tensor(zeros), internals.is_zero_tensor(x)) == (True, False)
    assert internals.suggest_memory_format(x.to(memory_format=torch.channels_last)[:, :2]) == torch.channels_last


def test_modes_that_trace_are_told_from_those_that_watch():
    question = internals.a_tracing_mode_is_active
    tracers = make_fx, partial(make_fx, pre_dispatch=True), within(lambda: FakeTensorMode(allow_non_fake_inputs=True))
    assert all(inside(tracer, question) for tracer in tracers)
    assert not inside(within(lambda: FlopCounterMode(display=False)), question)
    x = torch.ones(1)
    assert internals.has_own_dispatch(FakeTensorMode().from_tensor(x)) and not internals.has_own_dispatch(x)


def test_the_names_of_the_compiler_and_of_dtensor():
    @internals.constant_when_compiled
    def untraceable():
        return threading.active_count() > 0

    torch.compiler.reset()
    assert torch.compile(lambda x: x + untraceable(), fullgraph=True, backend="eager")(torch.ones(())) == 2
    assert torch.ops.aten.unfold_backward.default in internals.inductors_decompositions()
    assert torch.ops.aten.convolution.default in internals.dtensor_handlers()
    assert internals.builtin_pad(torch.ones(1), (1, 0)).tolist() == [0, 1]


def test_autograds_guards():
    class Double(internals.SingleLevelFunction):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad * 3)

    x = torch.ones((), requires_grad=True)
    with internals.allowing_single_level_functions():
        assert torch.func.grad(Double.apply)(x) == 3
    assert internals.compiled_autograd_key(Double.apply(x).grad_fn) == (Double._backward_cls._autograd_function_id,)
    with internals.below_autograd():
        assert not (x * 2).requires_grad
    with forward_ad.dual_level(), internals.forward_grad_enabled(False):
        assert not torch._C._is_fwd_grad_enabled()


def test_libraries():
    library = torch.library.Library("tilebridge_test", "DEF")
    library.define("same(Tensor x) -> Tensor")
    library.impl("same", torch.clone, "CPU")
    assert [internals.has_own_kernel("tilebridge_test::same", key) for key in ("CPU", "CUDA")] == [True, False]
    internals.destroy_library(library)
    assert not hasattr(torch.ops.tilebridge_test, "same")


def test_a_callback_and_its_callees_are_never_compiled():
    graphs = []

    def callee(x):
        return x.sin()

    @internals.never_compiled
    def callback(x):
        return callee(x.cos())

    torch.compiler.reset()
    with_hook = torch._dynamo.optimize(lambda graph, inputs: graphs.append(graph) or graph)
    assert with_hook(callback)(torch.zeros(1)) == torch.ones(1).sin()
    assert graphs == []
    with_hook(callee)(torch.zeros(1))
    assert len(graphs) == 1


def test_the_switch_does_not_import_the_compiler():
    code = "import sys, triton_kernels; triton_kernels.enable(); print('torch._dynamo' in sys.modules)"
    assert python("-c", code).stdout == "False\n"


def test_tritons_names(monkeypatch):
    assert isinstance(internals.interpreter_builder.options.sanitize_overflow, bool)
    monkeypatch.setattr(triton.runtime.driver, "_active", None)
    assert internals.started_driver() is None
    triton.runtime.driver.set_active("ours")
    assert internals.started_driver() == "ours"


def _pads_and_hook_calls():
    from triton_kernels import pad

    x, seen, knobs = torch.arange(3.0, device=DEVICE).view(1, 1, 3), [], triton.knobs.runtime
    pads = [pad(x, (1, 0), "circular")]
    for chain in knobs.launch_enter_hook, knobs.launch_exit_hook:
        chain.add(seen.append)
        pads.append(pad(x, (1, 0), "circular"))
        chain.remove(seen.append)
    return [each.flatten().tolist() for each in pads], [launch.get()["name"] for launch in seen]


def test_a_profilers_hooks_see_a_launch_that_is_already_bound():
    found = _pads_and_hook_calls() if ON_GPU else emulated(_pads_and_hook_calls)
    assert found == ([[2, 0, 1, 2]] * 3, ["gather_sum"] * 2)


def test_a_lock_is_reset():
    lock = threading.RLock()
    holder = threading.Thread(target=lock.acquire)
    holder.start(), holder.join()
    internals.reset_after_fork(lock)
    assert lock.acquire(blocking=False)
