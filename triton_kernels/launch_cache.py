"""Runs an operator on real tensors. All that follows from shapes and strides is worked out once and cached."""

from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from tiling import Plan, ascend
from tiling.checks import RefusedTypeError, RefusedValueError
from tiling.gpu.launches import Target, View, plan_launch
from tiling.layouts import dense_strides
from tiling.problems import Problem
from triton_kernels import devices, launcher, overlap
from triton_kernels.normalising import platform_from_text

if TYPE_CHECKING:
    from triton_kernels.operators.base import Operator

Arguments = tuple[Any, ...]  # those of an operator's schema, hashable
Blocks = tuple[int, ...] | None
Into = tuple[torch.Tensor, Blocks]

CACHE_SIZE = 1024


class Prepared(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    launcher: launcher.Launcher | None  # None if there is nothing to store


_cache: dict[tuple[Any, ...], Prepared] = {}
clear = _cache.clear


def run(
    operator: "Operator", operand: torch.Tensor, arguments: Arguments, platform: str = "", into: Into | None = None
) -> torch.Tensor:
    """The result in a new tensor. Or with `into`, in that one: all of it, or what those blocks own."""
    key = operator, arguments, platform, _facts(operand), into and (_facts(into[0]), into[1])
    if (prepared := _cache.get(key)) is None:
        # The lock is held until the launch is made. A fork that waited for it comes at once, and must not find PyTorch
        # setting an operator up for its first call: the child would wait for that forever.
        with launcher.LOCK:
            _remember(key, operand, *into or (None, None))
            return run(operator, operand, arguments, platform, into)
    shape, strides, launch = prepared
    result = into[0] if into else operand.new_empty_strided(shape, strides)
    if launch:
        if into and overlap.overlap(operand, result):
            raise RefusedValueError(f"out must not share memory with {operator.operand_name}, but the two overlap")
        launch(operand, result)
        if into:
            torch.autograd.graph.increment_version(result)
    return result


def ascend_plan(op: str, problem: Problem, platform: str) -> Plan | None:
    return ascend.plan_problem(op, platform_from_text(platform), problem) if platform else None


def _facts(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device, tensor.data_ptr() % 16 == 0


def _remember(key: tuple[Any, ...], operand: torch.Tensor, out: torch.Tensor | None, blocks: Blocks) -> None:
    operator, arguments, platform, *_ = key
    problem = operator.problem(operand, arguments)
    plan = ascend_plan(operator.name, problem, platform)
    if plan and blocks and not 0 <= blocks[0] <= blocks[-1] < len(plan.blocks):
        raise RefusedValueError(f"blocks must be indices from 0 to {len(plan.blocks) - 1}, got {list(blocks)}")
    if out is not None:
        _check_out(out, operand, problem.result_shape)
    if not (operand.is_meta or devices.accepts(operand.device)):
        raise RuntimeError(
            f"{operator.operand_name} is on {operand.device}, where Triton has no driver. Move it to a GPU, or set "
            "TRITON_INTERPRET=1 before Triton is imported to run the kernels in its interpreter."
        )
    _cache[key] = prepare(problem, operand, out, plan, blocks)
    if len(_cache) > CACHE_SIZE:
        del _cache[next(iter(_cache))]


def prepare(
    problem: Problem,
    operand: torch.Tensor,
    out: torch.Tensor | None = None,
    plan: Plan | None = None,
    blocks: Blocks = None,
    target: Target | None = None,
) -> Prepared:
    """For arguments that are checked, and past the cache. Tests and timings force a tile with `target`."""
    shape = problem.result_shape
    source, result = _view(operand), View(dense_strides(shape, problem.layout)) if out is None else _view(out)
    if operand.is_meta or 0 in shape or blocks == ():
        return Prepared(shape, result.strides, None)
    launch = plan_launch(problem, source, result, target or devices.target(), plan, blocks)
    ready = launcher.Launcher(launch, operand.dtype, operand.device, (source.aligned, result.aligned))
    return Prepared(shape, result.strides, ready)


def _view(tensor: torch.Tensor) -> View:
    return View(tensor.stride(), tensor.data_ptr() % 16 == 0)


def _check_out(out: torch.Tensor, operand: torch.Tensor, shape: tuple[int, ...]) -> None:
    if out.dtype != operand.dtype:
        raise RefusedTypeError(f"out must have dtype {operand.dtype}, got {out.dtype}")
    if out.shape != shape:
        raise RefusedValueError(f"out must have shape {shape}, got {tuple(out.shape)}")
    if out.device != operand.device:
        raise RefusedValueError(f"out must be on {operand.device}, got {out.device}")
    if not out.is_meta and overlap.overlaps_itself(out):
        raise RefusedValueError(f"out must not overlap itself, got strides {out.stride()} for shape {shape}")
