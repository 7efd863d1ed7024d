"""Runs an operator on the local shard of a DTensor.

A shard of an axis that the operator only copies stays one. Any other placement is replicated first.
"""

import contextlib
import math
import sys
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING, Any

import torch

from tiling.layouts import memory_order
from triton_kernels import internals
from triton_kernels.launch_cache import Arguments

if TYPE_CHECKING:
    from triton_kernels.operators.base import Operator

_MODULE = "torch.distributed.tensor"  # which takes a second to import


def is_distributed(tensor: torch.Tensor) -> bool:
    return hasattr(tensor, "device_mesh") and isinstance(tensor, torch.distributed.tensor.DTensor)


def call(operator: "Operator", operand: Any, arguments: Arguments, platform: str) -> torch.Tensor:
    if not torch.compiler.is_compiling():  # so that all ranks raise, and name the whole shape
        operator.empty_result(torch.empty(operand.shape, dtype=operand.dtype, device="meta"), arguments)
    kept = operator.copied_axes(operand.dim(), *arguments)
    placements = _placements(operand, kept)
    local = operand.redistribute(placements=placements).to_local()
    shape = _with_lengths_of(local, kept, operator.result_shape(operand.shape, *arguments))
    return _whole(operator(local, *operator.for_result(shape, *arguments), platform=platform), operand, kept)


def teach_dtensor(names: Iterable[str], undo: contextlib.ExitStack) -> None:
    """Has it run these ATen resizes and pads on its shards, if it is in use. PyTorch has no rule for most of them."""
    if _MODULE in sys.modules or (torch.distributed.is_available() and torch.distributed.is_initialized()):
        handlers = internals.dtensor_handlers()
        for operator in {getattr(torch.ops.aten, name).default for name in names} - handlers.keys():
            handlers[operator] = _on_shards
            undo.callback(handlers.pop, operator)


@torch.no_grad()
def _on_shards(operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> torch.Tensor:
    (operand, *rest), pads = arguments, "_pad" in operator.name()
    kept = range(operand.dim() - len(rest[-1]) // 2 if pads else 2)
    placements = _placements(operand, kept)

    def shard(whole: Any) -> torch.Tensor:
        return whole.detach().redistribute(placements=placements).to_local()

    local, *rest = (shard(each) if is_distributed(each) else each for each in arguments)
    if "backward" in operator.name() and not pads:
        rest[1] = _with_lengths_of(local, kept, rest[1])  # the input's shape
    return _whole(operator(local, *rest, **keywords), operand, kept)


def _placements(operand: Any, kept: Container[int]) -> list[Any]:
    replicate = torch.distributed.tensor.Replicate()
    return [each if getattr(each, "dim", None) in kept else replicate for each in operand.placements]


def _with_lengths_of(tensor: torch.Tensor, axes: Container[int], shape: Iterable[int]) -> tuple[int, ...]:
    return tuple([tensor.shape[axis] if axis in axes else length for axis, length in enumerate(shape)])


def _whole(local: torch.Tensor, operand: Any, kept: Container[int]) -> torch.Tensor:
    shape = _with_lengths_of(operand, kept, local.shape)
    order = memory_order(len(shape), "contiguous" if local.is_contiguous() else "channels_last")
    strides = [math.prod([shape[inner] for inner in order[order.index(axis) + 1 :]]) for axis in range(len(shape))]
    return torch.distributed.tensor.DTensor.from_local(
        local, operand.device_mesh, _placements(operand, kept), shape=torch.Size(shape), stride=tuple(strides)
    )
