"""What a family defines for each of its operators."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple

import torch

from tiling import checks, families
from tiling.checks import RefusedTypeError, RefusedValueError
from tiling.layouts import dense_strides, has_channels_last
from tiling.problems import Problem
from triton_kernels import dispatching, internals, launch_cache, normalising
from triton_kernels.launch_cache import Arguments

Shape = tuple[Any, ...]  # may be symbolic, so nothing is checked until a problem is built from plain integers
# For each family of the switch, ATen's operators as calls of ours that give the strides PyTorch would give. Each
# takes its operator's arguments, and raises a `Refusal` for a call that it leaves to PyTorch.
Route = Callable[..., torch.Tensor]
Routes = dict[str, dict[str, Route]]

FLOATS = frozenset(getattr(torch, name) for name in checks.SUMMED_DTYPES)
_ANY_DTYPE = frozenset(getattr(torch, name) for name in checks.ELEMENT_BYTES)
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class Bypass(NamedTuple):
    """In deterministic mode, off the CPU, `torch.nn.functional` calls a decomposition in place of some operators."""

    decomposition: str  # its name in `internals.decompositions`
    operator: Callable[..., str]  # from its arguments, the ATen operator that it stands for
    ours: Route  # but above autograd


def layout_of(tensor: torch.Tensor, spatial_axes: int) -> str:
    if has_channels_last(tensor.dim(), spatial_axes):
        return "contiguous" if internals.suggest_memory_format(tensor) == torch.contiguous_format else "channels_last"
    return "contiguous"


def both_ways(forward: Route, backward: Route, fixed: Mapping[str, Arguments]) -> dict[str, Route]:
    """For each ATen operator in `fixed` and its backward, with those arguments before its own."""
    ways = ("", forward), ("_backward", backward)
    return {name + way: partial(route, *arguments) for name, arguments in fixed.items() for way, route in ways}


def expect(condition: bool) -> None:
    if not condition:
        raise RefusedValueError("the arguments are ones that PyTorch refuses")


class Operator(ABC):
    """A subclass's methods take the arguments of its schema by name, where these have `*arguments`."""

    schema: ClassVar[str]  # the arguments between the operand and the platform
    sums: ClassVar[bool] = True  # if not it copies bits, and takes any dtype

    def __init__(self, name: str) -> None:
        self.name = name  # in `tiling.families.OPERATORS`, and in `torch.ops.tilebridge`
        self.operand_name = "grad" if name.endswith("_grad") else "x"
        self.dtypes = FLOATS if self.sums else _ANY_DTYPE

    def __call__(self, operand: torch.Tensor, *arguments: Any, platform: str = "") -> torch.Tensor:
        return dispatching.call(self, operand, arguments, platform)

    @abstractmethod
    def result_shape(self, shape: Shape, /, *arguments: Any, **_: Any) -> Shape: ...

    @abstractmethod
    def layout(self, operand: torch.Tensor, /, *arguments: Any, **_: Any) -> str: ...

    @abstractmethod
    def keywords(self, shape: Shape, layout: str, /, *arguments: Any, **_: Any) -> dict[str, Any]:
        """Those of its problem, for an operand of `shape`."""

    @abstractmethod
    def adjoint(self, values: torch.Tensor, shape: Shape, /, *arguments: Any, **_: Any) -> torch.Tensor:
        """Applied to `values`, which are shaped as the result for an operand of `shape`."""

    def copied_axes(self, rank: int, /, *arguments: Any, **_: Any) -> Container[int]:
        """Those of an operand of `rank` along which its parts can be taken one by one."""
        return (0, 1)

    def for_result(self, shape: Shape, /, *arguments: Any, **_: Any) -> Arguments:
        """`arguments` for a result of `shape`, which differs from theirs only along copied axes."""
        return arguments

    def batched(self, operands: torch.Tensor, shape: Shape, platform: str, /, *arguments: Any, **_: Any) -> Any:
        """For vmap: the result, of `shape`, for each of `operands`. Here their axis joins the batch axis."""
        arguments = self.for_result((operands.shape[0] * shape[0], *shape[1:]), *arguments)
        return self(operands.flatten(0, 1), *arguments, platform=platform).unflatten(0, (operands.shape[0], shape[0]))

    def problem(self, operand: torch.Tensor, arguments: Arguments) -> Problem:
        dtype, shape = str(operand.dtype).removeprefix("torch."), tuple(operand.shape)
        if operand.dtype not in self.dtypes:
            expected = "float32, float16, bfloat16 or float64" if self.sums else "of a real, integer or bool dtype"
            raise RefusedTypeError(f"{self.operand_name} must be {expected}, got {operand.dtype}")
        keywords = self.keywords(shape, self.layout(operand, *arguments), *arguments)
        problem = families.problem(self.name, dtype=dtype, **keywords)
        assert problem.sums == self.sums
        if shape != problem.operand_shape:
            expected_for = f"{problem.operand_shape} for input_shape {problem.input_shape}"
            raise RefusedValueError(f"{self.operand_name} must have shape {expected_for}, got {shape}")
        return problem

    def empty_result(self, operand: torch.Tensor, arguments: Arguments, platform: str = "") -> torch.Tensor:
        numbers = *operand.shape, *operand.stride(), *normalising.integers_in(arguments)
        if not any(isinstance(number, torch.SymInt) for number in numbers):  # else the kernel checks, at run time
            launch_cache.ascend_plan(self.name, self.problem(operand, arguments), platform)
        last = self.layout(operand, *arguments) == "channels_last"
        order = _CHANNELS_LAST[operand.dim()] if last else torch.contiguous_format
        shape = self.result_shape(operand.shape, *arguments)
        return torch.empty(shape, dtype=operand.dtype, device=operand.device, memory_format=order)

    def run_as(self, layout: str, operand: torch.Tensor, *arguments: Any) -> torch.Tensor:
        """Below the dispatcher, with a result in `layout` whatever the operand's."""
        if self.layout(operand, *arguments) == layout:
            return launch_cache.run(self, operand, arguments)
        shape = self.problem(operand, arguments).result_shape
        out = operand.new_empty_strided(shape, dense_strides(shape, layout))
        return launch_cache.run(self, operand, arguments, into=(out, None))


class ToInputShape(Operator):
    """A gradient whose schema starts with `input_shape`."""

    def result_shape(self, shape: Shape, input_shape: Shape, *_: Any) -> Shape:
        return tuple(input_shape)

    def for_result(self, shape: Shape, input_shape: Shape, *rest: Any) -> Arguments:
        return shape, *rest
