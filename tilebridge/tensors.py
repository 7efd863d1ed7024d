"""Between numpy and PyTorch, and PyTorch's own version of each operator."""

import ml_dtypes
import numpy as np
import torch
import torch.nn.functional as F

from tiling.layouts import dense_strides
from tiling.problems import Pad, Problem, Unfold, Upsample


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
    match problem:
        case Pad():
            return F.pad(x, problem.pad, mode=problem.mode)
        case Unfold():
            return x.unfold(problem.dim, problem.size, problem.step)
    assert isinstance(problem, Upsample)
    name = f"{'_upsample_nearest_exact' if problem.exact else 'upsample_nearest'}{len(problem.output_size)}d"
    resize = getattr(torch.ops.aten, name).default  # unlike F.interpolate, it takes a size together with scales
    if problem.layout == "nc1hwc0":
        images = resize(x.flatten(0, 1).permute(0, 3, 1, 2), problem.output_size, *problem.scales)
        return images.permute(0, 2, 3, 1).unflatten(0, x.shape[:2])
    return resize(x, problem.output_size, *problem.scales)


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
