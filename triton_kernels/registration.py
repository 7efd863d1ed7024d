"""Registers the operators as `torch.ops.tilebridge`. In a schema, the operand comes first and the platform last."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch

from triton_kernels import internals, launch_cache
from triton_kernels.autograd import TilebridgeLinear
from triton_kernels.dispatching import dispatch
from triton_kernels.launch_cache import Arguments
from triton_kernels.operators.base import Operator

_LIBRARY = torch.library.Library("tilebridge", "DEF")


def register(operators: Iterable[Operator]) -> None:
    for operator in operators:
        name = operator.name
        schema = f"{name}(Tensor {operator.operand_name}, {operator.schema}, str platform) -> Tensor"
        _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        _LIBRARY.impl(name, partial(_kernel, operator), "CompositeExplicitAutograd")
        _LIBRARY.impl(name, partial(_autograd, operator), "Autograd")
        torch.library.register_fake(f"tilebridge::{name}", partial(_fake, operator), lib=_LIBRARY)
        torch.library.register_vmap(f"tilebridge::{name}", partial(_vmap, operator), lib=_LIBRARY)


def _parted(values: tuple[Any, ...]) -> tuple[Arguments, str]:
    return tuple([tuple(value) if isinstance(value, list) else value for value in values[:-1]]), values[-1]


@internals.never_compiled
def _kernel(operator: Operator, operand: torch.Tensor, *values: Any) -> torch.Tensor:
    return launch_cache.run(operator, operand, *_parted(values))


def _fake(operator: Operator, operand: torch.Tensor, *values: Any) -> torch.Tensor:
    return operator.empty_result(operand, *_parted(values))


def _autograd(operator: Operator, operand: torch.Tensor, *values: Any) -> torch.Tensor:
    with internals.allowing_single_level_functions():
        return TilebridgeLinear.apply(operand, (_below_autograd, operator, *_parted(values)))


def _below_autograd(*call: Any) -> torch.Tensor:
    with torch.enable_grad(), internals.forward_grad_enabled(True), internals.below_autograd():
        return dispatch(*call)


def _vmap(operator: Operator, info: Any, dims: tuple[Any, ...], operand: torch.Tensor, *values: Any) -> Any:
    operands, (arguments, platform) = operand.movedim(dims[0], 0), _parted(values)
    sample = torch.empty(operands.shape[1:], dtype=operand.dtype, device="meta")
    return operator.batched(operands, operator.empty_result(sample, arguments).shape, platform, *arguments), 0
