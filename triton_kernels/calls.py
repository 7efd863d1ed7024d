"""Runs an operator on real tensors. All that follows from shapes and strides is worked out once and cached."""

import math
from typing import Any, NamedTuple

import torch

from tiling import ascend
from tiling.ascend.plans import Plan
from tiling.checks import RefusedTypeError, RefusedValueError
from tiling.gpu.launches import View, plan_launch
from tiling.layouts import dense_strides
from tiling.problems import Problem
from triton_kernels import devices, launcher, overlap
from triton_kernels.arguments import platform_from_text
from triton_kernels.signatures import Arguments, Signature

CACHE_SIZE = 1024


class _Call(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    launcher: launcher.Launcher | None  # None if there is nothing to store


_cache: dict[tuple[Any, ...], _Call] = {}


def run(signature: Signature, operand: torch.Tensor, arguments: Arguments, platform: str = "") -> torch.Tensor:
    """The result in a new tensor. `arguments` must be hashable."""
    call = _prepared(signature, operand, arguments, platform, None, None)
    result = operand.new_empty_strided(call.shape, call.strides)
    if call.launcher:
        call.launcher(operand, result)
    return result


def run_into(
    out: torch.Tensor,
    signature: Signature,
    operand: torch.Tensor,
    arguments: Arguments,
    platform: str = "",
    blocks: tuple[int, ...] | None = None,
) -> torch.Tensor:
    """The result, or what `blocks` own of it, in `out`."""
    call = _prepared(signature, operand, arguments, platform, blocks, out)
    if call.launcher:
        if overlap.overlap(operand, out):
            raise RefusedValueError(f"out must not share memory with {signature.operand_name}, but the two overlap")
        call.launcher(operand, out)
        torch.autograd.graph.increment_version(out)
    return out


def planned(
    signature: Signature, operand: torch.Tensor, arguments: Arguments, platform: str
) -> tuple[Problem, Plan | None]:
    """The checked problem, and Ascend's plan for it if there is a platform."""
    problem = signature.problem(operand, arguments)
    return problem, ascend.plan_problem(signature.name, platform_from_text(platform), problem) if platform else None


def _facts(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device, tensor.data_ptr() % 16 == 0


def _prepared(
    signature: Signature,
    operand: torch.Tensor,
    arguments: Arguments,
    platform: str,
    blocks: tuple[int, ...] | None,
    out: torch.Tensor | None,
) -> _Call:
    key = signature, arguments, platform, blocks, _facts(operand), None if out is None else _facts(out)
    call = _cache.get(key)
    if call is None:
        with launcher.LOCK:
            call = _cache[key] = _prepare(signature, operand, arguments, platform, blocks, out)
            if len(_cache) > CACHE_SIZE:
                del _cache[next(iter(_cache))]
    return call


def _prepare(
    signature: Signature,
    operand: torch.Tensor,
    arguments: Arguments,
    platform: str,
    blocks: tuple[int, ...] | None,
    out: torch.Tensor | None,
) -> _Call:
    problem, plan = planned(signature, operand, arguments, platform)
    shape = problem.result_shape
    if plan and blocks and not 0 <= blocks[0] <= blocks[-1] < len(plan.blocks):
        raise RefusedValueError(f"blocks must be indices from 0 to {len(plan.blocks) - 1}, got {list(blocks)}")
    if out is not None:
        _check_out(out, operand, shape)
    if not (operand.is_meta or devices.accepts(operand.device)):
        raise RuntimeError(
            f"{signature.operand_name} is on {operand.device}, where Triton has no driver. Move it to a GPU, or set "
            "TRITON_INTERPRET=1 before Triton is imported to run the kernels in its interpreter."
        )
    result = View(dense_strides(shape, problem.layout)) if out is None else _view(out)
    if operand.is_meta or math.prod(shape) == 0 or blocks == ():
        return _Call(shape, result.strides, None)
    source = _view(operand)
    launch = plan_launch(problem, source, result, devices.target(), plan, blocks)
    ready = launcher.Launcher(launch, operand.dtype, operand.device, (source.aligned, result.aligned))
    return _Call(shape, result.strides, ready)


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
