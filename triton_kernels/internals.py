"""Every private name of PyTorch, Triton and Python that is used. `tests/test_internals.py` tries each."""

import copy
import inspect
import operator
import pkgutil
import threading
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import torch
import triton

F = TypeVar("F", bound=Callable[..., Any])


def find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        versions = f"torch {torch.__version__} and Triton {triton.__version__}"
        raise ImportError(f"tilebridge needs the private name {name}, and did not find it with {versions}") from error


SingleLevelFunction = find("torch.autograd.function:_SingleLevelFunction")
compiled_autograd_key = find("torch.autograd:Function._compiled_autograd_key")
allowing_single_level_functions = find("torch._functorch.utils:enable_single_level_autograd_function")
below_autograd = find("torch._C:_AutoDispatchBelowAutograd")
forward_grad_enabled = find("torch.autograd.forward_ad:_set_fwd_grad_enabled")
transforms_are_active = find("torch._C:_are_functorch_transforms_active")
dispatch_modes = find("torch._C:_len_torch_dispatch_stack")
jit_is_tracing = find("torch._C:_is_tracing")
_dispatch_mode, _PROXY = find("torch._C:_get_dispatch_mode"), find("torch._C:_TorchDispatchModeKey.PROXY")
is_zero_tensor = find("torch:Tensor._is_zerotensor")
suggest_memory_format = find("torch._prims_common:suggest_memory_format")
has_own_kernel = find("torch._C:_dispatch_has_kernel_for_dispatch_key")
destroy_library = find("torch.library:Library._destroy")
builtin_pad = find("torch._C:_nn.pad")
decompositions = find("torch._decomp.decompositions")
interpreter_builder = find("triton.runtime.interpreter:interpreter_builder")
reset_after_fork = type(threading.RLock())._at_fork_reinit  # type: ignore[attr-defined]

find("torch.autograd.forward_ad:_current_level")
find("torch._decomp.decompositions:_upsample_linear_vec"), find("torch._decomp.decompositions:_replication_pad")
find("torch._decomp.decompositions:upsample_bicubic2d_vec")
find("triton.runtime:driver._active")
_forward_ad, _dispatch_keys = torch.autograd.forward_ad, find("torch._C:_dispatch_keys")
_PLAIN = "CPU CUDA XPU PrivateUse1 Meta AutogradCPU ADInplaceOrView AutocastCPU AutocastCUDA AutocastXPU"
_PLAIN_KEYS = [find("torch._C:DispatchKeySet")(find(f"torch._C:DispatchKey.{key}")) for key in _PLAIN.split()]
_UNUSUAL_KEYS = ~reduce(operator.or_, _PLAIN_KEYS).raw_repr()
_leaves = find("torch.utils._pytree:tree_leaves")
_PYTHON = find("torch._C:DispatchKey.Python")
_TRACING_MODES = [find(f"torch._C:_TorchDispatchModeKey.{key}") for key in ("PROXY", "FAKE", "FUNCTIONAL")]
_modes_before_dispatch = find("torch._ops:_len_torch_dispatch_stack_pre_dispatch")
_SKIP = find("torch._C._dynamo.eval_frame:_FrameAction.SKIP")
_SKIP_WITH_CALLEES = find("torch._C._dynamo.eval_frame:_FrameExecStrategy")(_SKIP, _SKIP)
_set_strategy = find("torch._C._dynamo.eval_frame:set_code_exec_strategy")


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its values are what its memory holds: it is not lazily zero or negated, and wraps no other tensor."""
    return not _dispatch_keys(tensor).raw_repr() & _UNUSUAL_KEYS


def in_forward_mode() -> bool:
    return _forward_ad._current_level >= 0


def started_driver() -> Any:
    """Triton's driver, or None if nothing has chosen or started one."""
    return triton.runtime.driver._active


def drop_constant_arguments(kernel: Any) -> None:
    """Before its launcher is built, makes a kernel take only its run-time arguments, and in no tuples.

    The launcher would otherwise read through hundreds of constants at every launch.
    """
    passed = [kind for kind in _leaves(kernel.src.signature) if kind != "constexpr"]
    source = kernel.src = copy.copy(kernel.src)
    source.signature = {f"argument_{at}": kind for at, kind in enumerate(passed)}
    source.constants = {}


def bound_launch(kernel: Any, grid: tuple[int, int, int], rest: tuple[Any, ...]) -> Callable[[int, Any, Any], None]:
    """`kernel[grid]` on a stream, two tensors and `rest`, without its cost of describing a launch to absent hooks."""
    usual, (x, y, z), knobs = kernel[grid], grid, triton.knobs.runtime
    run, function, metadata = kernel.run, kernel.function, kernel.packed_metadata

    def launch(stream: int, operand: Any, result: Any) -> None:
        before, after = knobs.launch_enter_hook, knobs.launch_exit_hook  # a chain, a function or None
        if getattr(before, "calls", before) or getattr(after, "calls", after):
            usual(operand, result, *rest, stream=stream)
        else:
            run(x, y, z, stream, function, metadata, None, None, None, operand, result, *rest)

    return launch


def never_compiled(function: F) -> F:
    """`torch.compiler.disable` for a callback, without its cost for each call or its import of the compiler."""
    _set_strategy(function.__code__, _SKIP_WITH_CALLEES)
    return function


def make_fx_is_tracing() -> bool:
    return _dispatch_mode(_PROXY) is not None


def a_tracing_mode_is_active() -> bool:
    """As opposed to a mode that only watches, such as `FlopCounterMode`."""
    return any(_dispatch_mode(key) is not None for key in _TRACING_MODES) or _modes_before_dispatch() > 0


def has_own_dispatch(tensor: torch.Tensor) -> bool:
    return _dispatch_keys(tensor).has(_PYTHON)


def constant_when_compiled(function: F) -> F:
    """`torch.compiler.assume_constant_result`, without its import of the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def dtensor_handlers() -> dict[Any, Callable[..., Any]]:
    return find("torch.distributed.tensor:DTensor._op_dispatcher._custom_op_handlers")


def inductors_decompositions() -> dict[Any, Callable[..., Any]]:
    return find("torch._inductor.decomposition:select_decomp_table")()


def is_decomposed_pad(node: Any) -> bool:
    """Whether Dynamo made `node` of a replicating `F.pad` in deterministic mode. Its operand is its third argument."""
    if getattr(node.target, "__name__", "") != "flat_apply_capture":
        return False
    traced = getattr(getattr(node.graph.owning_module, node.args[0].target), "_fn", None)
    function = traced and inspect.getclosurevars(traced).nonlocals.get("fn")
    return function is not None and inspect.unwrap(function) is inspect.unwrap(decompositions._replication_pad)


def compile_with_inductor(graph: Any, inputs: Any, mode: str | None, options: Any, decompositions: Any) -> Any:
    config = find("torch:_TorchCompileInductorWrapper")(mode, options, None).config
    compile_fx = find("torch._inductor.compile_fx:compile_fx")
    return compile_fx(graph, inputs, config_patches=config, decompositions=decompositions)


def reset_inductor() -> None:
    find("torch._inductor.cudagraph_trees:reset_cudagraph_trees")()
