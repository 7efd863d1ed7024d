"""Sends a call straight to the launcher where nothing is watching it, and through PyTorch's dispatcher otherwise."""

import functools
import operator
from typing import Any

import torch
from torch.autograd import forward_ad

from tiling.checks import RefusedTypeError, RefusedValueError
from triton_kernels import arguments as normal
from triton_kernels import calls, library
from triton_kernels.signatures import Arguments, Signature

_PLAIN = "CPU CUDA Meta AutogradCPU AutocastCPU AutocastCUDA AutocastXPU AutocastPrivateUse1 ADInplaceOrView"
_PLAIN += " XPU PrivateUse1"
_KEYS = [torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)).raw_repr() for name in _PLAIN.split()]
_UNUSUAL_KEYS = ~functools.reduce(operator.or_, _KEYS)


def is_traced(tensor: torch.Tensor) -> bool:
    """Whether a compiler, a tracer, a dispatch mode or a tensor subclass needs to see the call."""
    return (
        torch.compiler.is_compiling()
        or type(tensor) not in (torch.Tensor, torch.nn.Parameter)
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._is_tracing()
    )


def _is_plain(tensor: torch.Tensor) -> bool:
    """Whether its values are what its memory holds: it is not lazily zero or negated, and wraps no other tensor."""
    return not torch._C._dispatch_keys(tensor).raw_repr() & _UNUSUAL_KEYS


def _is_recorded(tensor: torch.Tensor) -> bool:
    """Whether autograd, in either mode, or a transform of `torch.func` follows `tensor`."""
    return (
        (tensor.requires_grad and torch.is_grad_enabled())
        or torch._C._are_functorch_transforms_active()
        or (forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None)
    )


def call(
    signature: Signature,
    operand: torch.Tensor,
    arguments: Arguments,
    platform: Any = None,
    blocks: Any = None,
    out: Any = None,
) -> torch.Tensor:
    platform = normal.platform_text(platform)
    if blocks is not None and (not platform or out is None):
        raise RefusedValueError(f"blocks needs both platform and out, got no {'out' if platform else 'platform'}")
    if out is not None:
        into = torch.compiler.disable(_call_into) if torch.compiler.is_compiling() else _call_into
        return into(normal.tensor("out", out), signature, operand, arguments, platform, blocks)
    if is_traced(operand):
        return library.dispatch(signature, operand, arguments, platform)
    if _is_recorded(operand) or torch.overrides.has_torch_function_unary(operand) or not _is_plain(operand):
        if not _fits_a_schema(arguments):
            signature.problem(operand, arguments)
        return library.dispatch(signature, operand, arguments, platform)
    return calls.run(signature, operand, arguments, platform)


def _fits_a_schema(arguments: Arguments) -> bool:
    """The dispatcher takes 64-bit integers; a longer one should get our message and not its own."""
    return all(abs(number) < 2**62 for number in (*arguments[0], *arguments[1:]) if isinstance(number, int))


def _call_into(
    out: torch.Tensor, signature: Signature, operand: torch.Tensor, arguments: Arguments, platform: str, blocks: Any
) -> torch.Tensor:
    if _is_recorded(operand) or _is_recorded(out):
        raise RefusedValueError(
            "out cannot be used while autograd is recording: leave it out, or call under torch.no_grad()"
        )
    if torch.jit.is_tracing() or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None:
        raise RefusedValueError("out cannot be used in a trace, which would not record the call: leave it out")
    operand = torch.zeros_like(operand) if operand._is_zerotensor() else operand.resolve_neg()
    if not (_is_plain(operand) and _is_plain(out)):
        raise RefusedTypeError(f"out and {signature.operand_name} must be plain tensors, not lazy or wrapped ones")
    chosen = None if blocks is None else normal.block_indices(blocks)
    return calls.run_into(out, signature, operand, arguments, platform, chosen)
