"""For each operator: its arguments, the problem that they state, and the shape and layout of its result.

Shapes may be symbolic here, so nothing is checked until `problem` is built from plain integers.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from tiling import checks, problems
from tiling.checks import RefusedTypeError, RefusedValueError
from tiling.layouts import has_channels_last
from triton_kernels.arguments import NO_SCALE

Arguments = tuple[Any, ...]
Shape = tuple[Any, ...]


def layout_of(tensor: torch.Tensor, spatial_axes: int) -> str:
    if has_channels_last(tensor.dim(), spatial_axes):
        return "contiguous" if suggest_memory_format(tensor) == torch.contiguous_format else "channels_last"
    return "contiguous"


@dataclass(frozen=True, eq=False)
class Signature:
    name: str  # in `tiling.problems.OPERATORS`, and in `torch.ops.tilebridge`
    schema: str  # the arguments between the operand and the platform

    @property
    def operand_name(self) -> str:
        return "grad" if self.name.endswith("_grad") else "x"

    def result_shape(self, shape: Shape, arguments: Arguments) -> Shape:
        return tuple(arguments[0])

    def layout(self, operand: torch.Tensor, arguments: Arguments) -> str:
        return "contiguous"

    def keywords(self, shape: Shape, arguments: Arguments, layout: str) -> dict[str, Any]:
        raise NotImplementedError

    def problem(self, operand: torch.Tensor, arguments: Arguments) -> problems.Problem:
        dtype, shape = str(operand.dtype).removeprefix("torch."), tuple(operand.shape)
        backward = self.operand_name == "grad"
        if dtype not in (checks.GRADIENT_DTYPES if backward else checks.ELEMENT_BYTES):
            expected = "float32, float16, bfloat16 or float64" if backward else "of a real, integer or bool dtype"
            raise RefusedTypeError(f"{self.operand_name} must be {expected}, got {operand.dtype}")
        keywords = self.keywords(shape, arguments, self.layout(operand, arguments))
        problem = problems.problem(self.name, dtype=dtype, **keywords)
        if shape != problem.operand_shape:
            expected_for = f"{problem.operand_shape} for input_shape {problem.input_shape}"
            raise RefusedValueError(f"{self.operand_name} must have shape {expected_for}, got {shape}")
        return problem


class UpsampleSignature(Signature):
    """(output_size, scales, exact)"""

    def result_shape(self, shape: Shape, arguments: Arguments) -> Shape:
        return (*shape[:2], *arguments[0])

    def layout(self, operand: torch.Tensor, arguments: Arguments) -> str:
        return layout_of(operand, operand.dim() - 2)

    def keywords(self, shape: Shape, arguments: Arguments, layout: str) -> dict[str, Any]:
        return _upsample_keywords(shape, arguments[0], arguments, layout)


class UpsampleGradSignature(Signature):
    """(input_shape, scales, exact, whether the layout is NC1HWC0)"""

    def layout(self, operand: torch.Tensor, arguments: Arguments) -> str:
        return "nc1hwc0" if arguments[3] else layout_of(operand, operand.dim() - 2)

    def keywords(self, shape: Shape, arguments: Arguments, layout: str) -> dict[str, Any]:
        input_shape, output_size = tuple(arguments[0]), shape[2 : 4 if arguments[3] else None]
        if len(shape) != len(input_shape):
            raise RefusedValueError(f"grad must have the rank of input_shape {input_shape}, got shape {shape}")
        if 0 in output_size:
            raise RefusedValueError(f"grad must have spatial lengths of at least 1, got shape {shape}")
        return _upsample_keywords(input_shape, output_size, arguments, layout)


def _upsample_keywords(input_shape: Shape, output_size: Shape, arguments: Arguments, layout: str) -> dict[str, Any]:
    scales = [None if scale == NO_SCALE else scale for scale in arguments[1]]
    return dict(input_shape=input_shape, output_size=output_size, scales=scales, exact=arguments[2], layout=layout)


class PadSignature(Signature):
    """(pad,), or (pad, mode, whether the result is contiguous even for a channels-last operand)"""

    def result_shape(self, shape: Shape, arguments: Arguments) -> Shape:
        pad, lengths = arguments[0], list(shape)
        for axis in range(min(len(pad) // 2, len(shape))):
            lengths[-1 - axis] += (pad[2 * axis] + pad[2 * axis + 1]) * (1 if self is PAD else -1)
        return tuple(lengths)

    def layout(self, operand: torch.Tensor, arguments: Arguments) -> str:
        return "contiguous" if any(arguments[2:]) else layout_of(operand, len(arguments[0]) // 2)

    def keywords(self, shape: Shape, arguments: Arguments, layout: str) -> dict[str, Any]:
        input_shape = shape if self is PAD else problems.unpadded_shape(self.name, shape, arguments[0])
        return dict(zip(("pad", "mode"), arguments, strict=False), input_shape=input_shape, layout=layout)


class UnfoldSignature(Signature):
    """(input_shape, dim, size, step)"""

    def keywords(self, shape: Shape, arguments: Arguments, layout: str) -> dict[str, Any]:
        return dict(zip(("input_shape", "dim", "size", "step"), arguments, strict=True))


_UPSAMPLE_GRAD = "SymInt[] input_shape, float[] scales, bool exact, bool nc1hwc0"
UPSAMPLE = UpsampleSignature("upsample_nearest", "SymInt[] output_size, float[] scales, bool exact")
UPSAMPLE_2D_GRAD = UpsampleGradSignature("upsample_nearest2d_grad", _UPSAMPLE_GRAD)
UPSAMPLE_3D_GRAD = UpsampleGradSignature("upsample_nearest3d_grad", _UPSAMPLE_GRAD)
UNFOLD_GRAD = UnfoldSignature("unfold_grad", "SymInt[] input_shape, int dim, SymInt size, SymInt step")
CIRCULAR_GRAD = PadSignature("circular_pad_grad", "SymInt[] pad")
REFLECTION_3D_GRAD = PadSignature("reflection_pad3d_grad", "SymInt[] pad")
PAD = PadSignature("pad", "SymInt[] pad, str mode, bool contiguous")
PAD_GRAD = PadSignature("pad_grad", "SymInt[] pad, str mode, bool contiguous")

SIGNATURES = UPSAMPLE, UPSAMPLE_2D_GRAD, UPSAMPLE_3D_GRAD, UNFOLD_GRAD, CIRCULAR_GRAD, REFLECTION_3D_GRAD, PAD, PAD_GRAD
