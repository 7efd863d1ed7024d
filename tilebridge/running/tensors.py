"""Between numpy and PyTorch, and PyTorch's own version of each operator."""

import functools
from collections.abc import Callable

import ml_dtypes
import numpy as np
import torch

from tilebridge.families import BY_PROBLEM
from tiling.layouts import dense_strides
from tiling.problems import Problem


def to_tensor(array: np.ndarray, layout: str = "contiguous", device: torch.device | str = "cpu") -> torch.Tensor:
    """A copy, bit for bit. It goes by integers, since PyTorch does not know numpy's bfloat16."""
    tensor = torch.empty_strided(
        array.shape, dense_strides(array.shape, layout), dtype=getattr(torch, array.dtype.name)
    )
    _bits(tensor)[...] = array.view(f"i{array.itemsize}")
    return tensor.to(device)


def to_array(tensor: torch.Tensor) -> np.ndarray:
    name = str(tensor.dtype).removeprefix("torch.")
    return _bits(tensor.detach().cpu().resolve_neg()).view(getattr(ml_dtypes, name, name))


def _bits(tensor: torch.Tensor) -> np.ndarray:
    return tensor.view(getattr(torch, f"int{8 * tensor.element_size()}")).numpy()


def pytorch_forward(problem: Problem, x: torch.Tensor) -> torch.Tensor:
    return pytorch_function(problem)(x)


@functools.lru_cache
def pytorch_function(problem: Problem) -> Callable[[torch.Tensor], torch.Tensor]:
    """From the very text that an exported case's script runs."""
    return eval(f"lambda x: {BY_PROBLEM[type(problem)]('', problem).pytorch_source()}", {"torch": torch})


def forward_input(problem: Problem, like: torch.Tensor) -> torch.Tensor:
    """A leaf to take the gradient of. Its values do not matter: every operator is linear."""
    shape = problem.input_shape
    return like.new_empty_strided(shape, dense_strides(shape, problem.layout)).zero_().requires_grad_()


def pytorch(problem: Problem, operand: torch.Tensor) -> torch.Tensor:
    """PyTorch's result. Gradients go through autograd, as users get them."""
    if not problem.backward:
        return pytorch_forward(problem, operand)
    with torch.enable_grad():
        x = forward_input(problem, operand)
        return torch.autograd.grad(pytorch_forward(problem, x), x, operand)[0]
