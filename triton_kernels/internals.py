"""Every private name of PyTorch, Triton and Python that is used. `tests/test_internals.py` tries each."""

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
interpreter_builder = find("triton.runtime.interpreter:interpreter_builder")
reset_after_fork = type(threading.RLock())._at_fork_reinit  # type: ignore[attr-defined]

find("torch.autograd.forward_ad:_current_level")
find("triton.runtime:driver._active")
_forward_ad, _dispatch_keys = torch.autograd.forward_ad, find("torch._C:_dispatch_keys")
_PLAIN = "CPU CUDA XPU PrivateUse1 Meta AutogradCPU ADInplaceOrView AutocastCPU AutocastCUDA AutocastXPU"
_PLAIN_KEYS = [find("torch._C:DispatchKeySet")(find(f"torch._C:DispatchKey.{key}")) for key in _PLAIN.split()]
_UNUSUAL_KEYS = ~reduce(operator.or_, _PLAIN_KEYS).raw_repr()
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


def never_compiled(function: F) -> F:
    """`torch.compiler.disable` for a callback, without its cost for each call or its import of the compiler."""
    _set_strategy(function.__code__, _SKIP_WITH_CALLEES)
    return function


def make_fx_is_tracing() -> bool:
    return _dispatch_mode(_PROXY) is not None
