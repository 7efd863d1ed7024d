"""Brings arguments into the one form that the cache and PyTorch's dispatcher take. Symbolic sizes stay symbolic."""

import reprlib
from operator import mul
from typing import Any

import torch
from torch.compiler import is_compiling

from tiling import Platform, checks
from tiling.ascend import platforms
from tiling.checks import RefusedTypeError, RefusedValueError

NO_SCALE = 0.0


def tensor(name: str, value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        raise RefusedTypeError(f"{name} must be a torch.Tensor, got {type(value).__name__}")
    if value.layout is not torch.strided or value.is_nested:
        raise RefusedTypeError(
            f"{name} must be a dense tensor, got a {'nested' if value.is_nested else value.layout} one"
        )
    return value


def integer(name: str, value: Any) -> Any:
    if type(value) is int or isinstance(value, torch.SymInt):
        return value
    return checks.integer(name, _untraced(name, value))


def integers(name: str, values: Any) -> tuple[Any, ...]:
    if isinstance(values, (tuple, list)) and len(values) <= checks.MAX_RANK:
        return tuple([value if type(value) is int else integer(f"each of {name}", value) for value in values])
    return checks.integers(name, _untraced(name, values))


def _untraced(name: str, value: Any) -> Any:
    """`torch.jit.trace` hands out sizes as tensors, and would keep one that we read as a constant."""
    if isinstance(value, torch.Tensor) and torch.jit.is_tracing():
        raise RefusedTypeError(
            f"{name} is computed from a tensor, and torch.jit.trace would freeze it. Give integers, or use torch.export"
        )
    return value


def integers_in(arguments: tuple[Any, ...]) -> list[Any]:
    values = (value for item in arguments for value in (item if isinstance(item, tuple) else (item,)))
    return [value for value in values if isinstance(value, (int, torch.SymInt))]


def scales(name: str, values: Any, axes: int) -> tuple[float, ...]:
    if values is None:
        return (NO_SCALE,) * axes
    if (type(values) is int or type(values) is float) and 0 < values < 2**62:
        return (float(values),) * axes
    return tuple([checks.scale(name, value) or NO_SCALE for value in checks.per_axis(name, values, axes)])


def symbolic_scales(name: str, values: Any, axes: int) -> tuple[Any, ...]:
    """For scales that give only a size. A test of a symbolic one would be a guard, or fail if it comes from data."""
    each = checks.per_axis(name, values, axes)
    numbers = all(isinstance(value, (int, float, torch.SymInt, torch.SymFloat)) for value in each)
    symbolic = is_compiling() or any(isinstance(value, (torch.SymInt, torch.SymFloat)) for value in each)
    return each if numbers and symbolic else scales(name, values, axes)


def scaled_size(shape: tuple[Any, ...], factors: tuple[Any, ...]) -> tuple[Any, ...]:
    lengths = list(map(mul, tuple(shape)[2:], factors))
    if is_compiling() or type(total := sum(lengths)) is not float:
        return tuple([torch.sym_int(length) for length in lengths])
    if total > checks.MAX_AXIS and max(lengths) > checks.MAX_AXIS + 1:
        raise RefusedValueError(f"scale_factor must give lengths of at most {checks.MAX_AXIS}, got {tuple(lengths)}")
    return tuple(map(int, lengths))


def platform_text(platform: Any) -> str:
    """A platform as text, for an operator's schema: its name, its four fields, or nothing for none."""
    if platform is None:
        return ""
    resolved = platforms.resolve(platform)
    if isinstance(resolved, platforms.Platform310P):
        return "ascend310p"
    return f"{resolved.vector_cores},{resolved.cube_cores},{resolved.ub_bytes},{resolved.system_workspace_bytes}"


def platform_from_text(text: str) -> Platform:
    return Platform(*map(int, text.split(","))) if "," in text else platforms.resolve(text)


def block_indices(blocks: Any) -> tuple[int, ...]:
    if not (checks.is_sequence(blocks) or isinstance(blocks, (set, frozenset))):
        raise RefusedTypeError(f"blocks must be a sequence of block indices, got {reprlib.repr(blocks)}")
    if len(blocks) > platforms.MAX_CORES:
        raise RefusedValueError(f"blocks may have at most {platforms.MAX_CORES} entries, got {len(blocks)}")
    return tuple(sorted({checks.integer("each of blocks", block) for block in blocks}))
