"""The operators as `torch.ops.tilebridge`, with the rules that autograd, vmap and the tracers need."""

from functools import partial
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.forward_ad import _set_fwd_grad_enabled
from torch.autograd.function import _SingleLevelFunction

from triton_kernels import calls
from triton_kernels import signatures as sig
from triton_kernels.signatures import Arguments, Shape, Signature

_LIBRARY = torch.library.Library("tilebridge", "DEF")
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def dispatch(signature: Signature, operand: torch.Tensor, arguments: Arguments, platform: str = "") -> torch.Tensor:
    """Calls the operator through PyTorch's dispatcher."""
    return getattr(torch.ops.tilebridge, signature.name).default(operand, *arguments, platform)


def _kernel(signature: Signature, operand: torch.Tensor, *values: Any) -> torch.Tensor:
    arguments = tuple([tuple(value) if isinstance(value, list) else value for value in values[:-1]])
    return calls.run(signature, operand, arguments, values[-1])


def _fake(signature: Signature, operand: torch.Tensor, *values: Any) -> torch.Tensor:
    arguments, platform = values[:-1], values[-1]
    numbers = [*operand.shape, *operand.stride(), *arguments[0], *arguments[1:]]
    if not any(isinstance(number, torch.SymInt) for number in numbers):  # else the kernel checks, at run time
        calls.planned(signature, operand, arguments, platform)
    channels_last = signature.layout(operand, arguments) == "channels_last"
    return torch.empty(
        signature.result_shape(operand.shape, arguments),
        dtype=operand.dtype,
        device=operand.device,
        memory_format=_CHANNELS_LAST[operand.dim()] if channels_last else torch.contiguous_format,
    )


def _adjoint(signature: Signature, operand_shape: Shape, arguments: Arguments, values: torch.Tensor) -> torch.Tensor:
    """Applies the adjoint of an operator to `values`, which have the shape of its result."""
    match signature:
        case sig.UPSAMPLE:
            gradient = sig.UPSAMPLE_3D_GRAD if len(operand_shape) == 5 else sig.UPSAMPLE_2D_GRAD
            return dispatch(gradient, values, (operand_shape, *arguments[1:], False))
        case sig.UPSAMPLE_2D_GRAD if arguments[3]:  # NC1HWC0 is channels-last with N * C1 images of C0 channels
            images = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:]).permute(0, 3, 1, 2)
            resized = dispatch(sig.UPSAMPLE, images, (operand_shape[2:4], *arguments[1:3]))
            return resized.permute(0, 2, 3, 1).reshape(operand_shape)
        case sig.UPSAMPLE_2D_GRAD | sig.UPSAMPLE_3D_GRAD:
            return dispatch(sig.UPSAMPLE, values, (operand_shape[2:], *arguments[1:3]))
        case sig.UNFOLD_GRAD:
            return values.unfold(*arguments[1:])
        case sig.PAD | sig.PAD_GRAD:
            return dispatch(sig.PAD_GRAD if signature is sig.PAD else sig.PAD, values, arguments)
    return dispatch(sig.PAD, values, (arguments[0], "circular" if signature is sig.CIRCULAR_GRAD else "reflect", False))


class TilebridgeLinear(_SingleLevelFunction):
    """Every operator is linear: its derivative is itself, and its gradient its adjoint. Only shapes are saved.

    `torch.library.register_autograd` has no forward mode and fails under `torch.func`. A single-level function
    runs inside the dispatcher, once for each level of transform, as the formulas of PyTorch's own operators do.
    """

    @staticmethod
    def forward(operand: torch.Tensor, call: tuple[Signature, Arguments, str]) -> torch.Tensor:  # type: ignore[override]
        with torch.enable_grad(), _set_fwd_grad_enabled(True), torch._C._AutoDispatchBelowAutograd():
            return dispatch(call[0], operand, *call[1:])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.operand_shape, (ctx.signature, ctx.arguments, _) = inputs[0].shape, inputs[1]

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None]:  # type: ignore[override]
        return _adjoint(ctx.signature, ctx.operand_shape, ctx.arguments, grad), None

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, _: None) -> torch.Tensor:  # type: ignore[override]
        with _set_fwd_grad_enabled(True):  # for the levels below, in a jvp of a jvp
            return dispatch(ctx.signature, tangent, ctx.arguments)

    @staticmethod
    def _compiled_autograd_key(ctx: Any) -> tuple[int]:
        return (ctx._autograd_function_id,)


def _autograd(signature: Signature, operand: torch.Tensor, *values: Any) -> torch.Tensor:
    with enable_single_level_autograd_function():
        return TilebridgeLinear.apply(operand, (signature, values[:-1], values[-1]))  # type: ignore[attr-defined]


def _vmap(
    signature: Signature, info: Any, dims: tuple[Any, ...], operand: torch.Tensor, *values: Any
) -> tuple[torch.Tensor, int]:
    """The mapped axis joins the operator's own batch axis, or for unfold stands before all others."""
    operand, count = operand.movedim(dims[0], 0), info.batch_size
    arguments, platform = values[:-1], values[-1]
    sample = torch.empty(operand.shape[1:], dtype=operand.dtype, device="meta")
    shape = _fake(signature, sample, *arguments, "").shape
    if signature is sig.UNFOLD_GRAD:
        input_shape, dim, size, step = arguments
        if not input_shape:
            return operand.sum(1), 0  # a scalar's one window holds it or nothing
        return dispatch(signature, operand, ((count, *shape), dim % len(shape) + 1, size, step), platform), 0
    if isinstance(signature, sig.UpsampleGradSignature):
        arguments = ((count * shape[0], *shape[1:]), *arguments[1:])
    return dispatch(signature, operand.flatten(0, 1), arguments, platform).unflatten(0, (count, shape[0])), 0


for _signature in sig.SIGNATURES:
    _name = _signature.name
    _schema = f"{_name}(Tensor {_signature.operand_name}, {_signature.schema}, str platform) -> Tensor"
    _LIBRARY.define(_schema, tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(_name, partial(_kernel, _signature), "CompositeExplicitAutograd")
    _LIBRARY.impl(_name, partial(_autograd, _signature), "Autograd")
    torch.library.register_fake(f"tilebridge::{_name}", partial(_fake, _signature), lib=_LIBRARY)
    torch.library.register_vmap(f"tilebridge::{_name}", partial(_vmap, _signature), lib=_LIBRARY)
