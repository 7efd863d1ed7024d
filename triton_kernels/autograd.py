"""The derivatives of every operator."""

from collections.abc import Callable
from typing import Any

import torch

from triton_kernels import internals


class TilebridgeLinear(internals.SingleLevelFunction):
    """Every operator is linear: its derivative is itself, and its gradient its adjoint. Only shapes are saved.

    `torch.library.register_autograd` has no forward mode and fails under `torch.func`. A single-level function can
    run inside the dispatcher, once for each level of transform, as the formulas of PyTorch's own operators do.
    """

    _compiled_autograd_key = staticmethod(internals.compiled_autograd_key)

    @staticmethod
    def forward(ctx: Any, operand: torch.Tensor, call: tuple[Callable[..., torch.Tensor], Any, Any, str]) -> Any:
        run, operator, arguments, platform = call
        ctx.call = operator, arguments, operand.shape
        return run(operator, operand, arguments, platform)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None]:
        operator, arguments, operand_shape = ctx.call
        return operator.adjoint(grad, operand_shape, *arguments), None

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, _: None) -> torch.Tensor:
        operator, arguments, _ = ctx.call
        with internals.forward_grad_enabled(True):  # for the levels below, in a jvp of a jvp
            return operator(tangent, *arguments)
