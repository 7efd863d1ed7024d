"""Sends a call straight to the launcher where nothing is watching it, and through PyTorch's dispatcher otherwise."""

from typing import TYPE_CHECKING, Any

import torch
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from tiling.checks import RefusedTypeError, RefusedValueError
from triton_kernels import internals, launch_cache, normalising, sharding
from triton_kernels.autograd import TilebridgeLinear
from triton_kernels.launch_cache import Arguments

if TYPE_CHECKING:
    from triton_kernels.operators.base import Operator

_UNWRAPPED = torch.Tensor, torch.nn.Parameter


def _is_traced(tensor: torch.Tensor) -> bool:
    """Whether a compiler, a tracer, a dispatch mode or a tensor subclass needs to see the call."""
    return is_compiling() or type(tensor) not in _UNWRAPPED or internals.dispatch_modes() or internals.jit_is_tracing()


def is_being_recorded(tensor: torch.Tensor) -> bool:
    """Whether an operator of ours would end up in a graph, or with a tensor subclass that may not know it."""
    if not _is_traced(tensor):
        return False
    unknown = internals.has_own_dispatch(tensor) and not sharding.is_distributed(tensor)
    return is_compiling() or unknown or internals.jit_is_tracing() or internals.a_tracing_mode_is_active()


def dispatch(operator: "Operator", operand: torch.Tensor, arguments: Arguments, platform: str) -> torch.Tensor:
    return getattr(torch.ops.tilebridge, operator.name).default(operand, *arguments, platform)


def call(operator: "Operator", operand: torch.Tensor, arguments: Arguments, platform: str) -> torch.Tensor:
    traced = _is_traced(operand)
    if traced and sharding.is_distributed(operand):
        return sharding.call(operator, operand, arguments, platform)
    watched = traced or internals.transforms_are_active() or torch.overrides.has_torch_function_unary(operand)
    if watched or not internals.is_plain(operand):
        if not is_compiling() and any(type(n) is int and abs(n) >= 2**62 for n in normalising.integers_in(arguments)):
            operator.problem(operand, arguments)  # for our message, and not that of the dispatcher's 64 bits
        return dispatch(operator, operand, arguments, platform)
    if (operand.requires_grad and torch.is_grad_enabled()) or internals.in_forward_mode():
        return TilebridgeLinear.apply(operand, (launch_cache.run, operator, arguments, platform))
    return launch_cache.run(operator, operand, arguments, platform)


def call_with_options(
    operator: "Operator", operand: torch.Tensor, arguments: Arguments, platform: Any, blocks: Any, out: Any
) -> torch.Tensor:
    """With the three keywords of the named functions, as users give them."""
    platform = normalising.platform_text(platform)
    if blocks is not None and (not platform or out is None):
        raise RefusedValueError(f"blocks needs both platform and out, got no {'out' if platform else 'platform'}")
    if out is None:
        return call(operator, operand, arguments, platform)
    into = torch.compiler.disable(_call_into) if is_compiling() else _call_into
    return into(normalising.tensor("out", out), operator, operand, arguments, platform, blocks)


def _is_recorded(tensor: torch.Tensor) -> bool:
    """Whether autograd, in either mode, or a transform of `torch.func` follows `tensor`."""
    backward = tensor.requires_grad and torch.is_grad_enabled()
    return backward or internals.transforms_are_active() or forward_ad.unpack_dual(tensor).tangent is not None


def _call_into(
    out: torch.Tensor, operator: "Operator", operand: torch.Tensor, arguments: Arguments, platform: str, blocks: Any
) -> torch.Tensor:
    if _is_recorded(operand) or _is_recorded(out):
        raise RefusedValueError(
            "out cannot be used while autograd is recording: leave it out, or call under torch.no_grad()"
        )
    if torch.jit.is_tracing() or internals.make_fx_is_tracing():
        raise RefusedValueError("out cannot be used in a trace, which would not record the call: leave it out")
    operand = torch.zeros_like(operand) if internals.is_zero_tensor(operand) else operand.resolve_neg()
    if not (internals.is_plain(operand) and internals.is_plain(out)):
        raise RefusedTypeError(f"out and {operator.operand_name} must be plain tensors, not lazy or wrapped ones")
    chosen = None if blocks is None else normalising.block_indices(blocks)
    return launch_cache.run(operator, operand, arguments, platform, (out, chosen))
