"""PyTorch's own operators, restated as calls of ours that give the strides PyTorch would give.

Each function here takes the arguments of an ATen operator, and raises a `Refusal` for a call that it leaves to PyTorch.
"""

from collections.abc import Callable
from functools import partial

import torch

from tiling.checks import RefusedValueError
from tiling.layouts import dense_strides
from triton_kernels import arguments, calls, entry
from triton_kernels import signatures as sig

Sizes = list[int]


def _scales(given: tuple[float | None, ...], axes: int) -> tuple[float, ...]:
    return arguments.scales("scales", (*given, None, None, None)[:axes], axes)  # the dispatcher drops trailing Nones


def _expect(condition: bool) -> None:
    if not condition:
        raise RefusedValueError("arguments that PyTorch refuses")


def _run_as(layout: str, signature: sig.Signature, operand: torch.Tensor, values: sig.Arguments) -> torch.Tensor:
    if signature.layout(operand, values) == layout:
        return calls.run(signature, operand, values)
    shape = signature.problem(operand, values).result_shape
    return calls.run_into(operand.new_empty_strided(shape, dense_strides(shape, layout)), signature, operand, values)


def _upsample(axes: int, exact: bool, x: torch.Tensor, output_size: Sizes, *scales: float | None) -> torch.Tensor:
    _expect(x.dim() == axes + 2)
    return calls.run(sig.UPSAMPLE, x, (tuple(output_size), _scales(scales, axes), exact))


def _upsample_backward(
    axes: int, exact: bool, grad: torch.Tensor, output_size: Sizes, input_size: Sizes, *scales: float | None
) -> torch.Tensor:
    _expect(grad.dim() == axes + 2 and list(grad.shape[2:]) == output_size)
    values = tuple(input_size), _scales(scales, axes), exact, False
    if axes == 3:
        return _run_as("contiguous", sig.UPSAMPLE_3D_GRAD, grad, values)
    return calls.run(sig.UPSAMPLE_2D_GRAD, grad, values)


def _reflection_layout(x: torch.Tensor, axes: int) -> str:
    """PyTorch's reflection keeps channels-last only on the CPU."""
    return sig.layout_of(x, axes) if x.is_cpu else "contiguous"


def _padded_shape(x: torch.Tensor, pad: Sizes) -> sig.Shape:
    shape = sig.PAD.result_shape(x.shape, (pad,))
    _expect(0 not in shape)
    return shape


def _reflection(axes: int, x: torch.Tensor, pad: Sizes) -> torch.Tensor:
    _expect(len(pad) == 2 * axes and bool(_padded_shape(x, pad)))
    return calls.run(sig.PAD, x, (tuple(pad), "reflect", _reflection_layout(x, axes) == "contiguous"))


def _reflection_backward(axes: int, grad: torch.Tensor, x: torch.Tensor, pad: Sizes) -> torch.Tensor:
    _expect(
        len(pad) == 2 * axes and (grad.shape, grad.dtype, grad.device) == (_padded_shape(x, pad), x.dtype, x.device)
    )
    layout = _reflection_layout(x, axes)
    return _run_as(layout, sig.PAD_GRAD, grad, (tuple(pad), "reflect", layout == "contiguous"))


def _circular(x: torch.Tensor, pad: Sizes) -> torch.Tensor:
    _padded_shape(x, pad)
    return entry.call(sig.PAD, x, (tuple(pad), "circular", True))


def _unfold_backward(grad: torch.Tensor, input_sizes: Sizes, dim: int, size: int, step: int) -> torch.Tensor:
    return calls.run(sig.UNFOLD_GRAD, grad, (tuple(input_sizes), dim, size, step))


# Circular padding has no backward operator: autograd replays its slice copies. So it is taken above autograd.
ABOVE_AUTOGRAD = "_pad_circular"

FAMILIES: dict[str, dict[str, Callable[..., torch.Tensor]]] = {
    "upsample": {
        f"{name}{axes}d{direction}": partial(function, axes, exact)
        for name, exact in (("upsample_nearest", False), ("_upsample_nearest_exact", True))
        for axes in (1, 2, 3)
        for direction, function in (("", _upsample), ("_backward", _upsample_backward))
    },
    "circular_pad": {ABOVE_AUTOGRAD: _circular},
    "reflection_pad": {
        f"reflection_pad{axes}d{direction}": partial(function, axes)
        for axes in (1, 2, 3)
        for direction, function in (("", _reflection), ("_backward", _reflection_backward))
    },
    "unfold": {"unfold_backward": _unfold_backward},
}
