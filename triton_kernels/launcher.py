"""Carries out a planned launch: compiled on a GPU, or in Triton's interpreter."""

import contextlib
import dataclasses
import functools
import pkgutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from tiling.gpu.launches import Launch
from tiling.gpu.parameters import Constant, Functions, compiled_from
from triton_kernels import devices, internals, locks
from triton_kernels.devices import INTERPRETED
from triton_kernels.kernels import maps
from triton_kernels.kernels.gather import gather_sum

LOCK = locks.fork_safe()  # neither the interpreter nor a first compile is safe to enter twice

_BITS_AS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_LANE_REGISTERS = 2048  # of an SM, for all warps together
_KERNELS: dict[tuple[Any, ...], Any] = {}  # Triton keeps them too, but takes a millisecond to find one
_CAPTURED_TABLES: dict[int, torch.Tensor] = {}


def _stand_in_pointer(dtype: torch.dtype, aligned: bool) -> Any:
    """All that the compiler asks of a tensor."""
    return SimpleNamespace(dtype=dtype, data_ptr=lambda: 0 if aligned else dtype.itemsize)


@functools.cache
def _device_functions(name: str) -> Any:
    """Passed bare: inside a `tl.constexpr`, their source would not be part of the key of Triton's disk cache."""
    return pkgutil.resolve_name(f"triton_kernels.kernels.maps.{name}")


@functools.cache
def _hash_in_one_order() -> None:
    """Triton's hash of a function depends on which callees it has met before, and is in the key of its disk cache.

    So a process that began with another operator would compile every kernel anew.
    """
    hash(gather_sum)
    for module in pkgutil.iter_modules(maps.__path__):
        for value in vars(pkgutil.resolve_name(f"{maps.__name__}.{module.name}")).values():
            if isinstance(value, triton.JITFunction):
                hash(value)


def _for_triton(value: Any, stand_in: int | None = None, compiled: bool = False) -> Any:
    """Marks constants as Triton does. With `stand_in`, that replaces every other integer.

    Triton compiles anew when an integer in a tuple is 1 or a multiple of 16, and has no switch against it. Compiled
    for stand-in values, one kernel serves all sizes.
    """
    if isinstance(value, Functions):
        return _device_functions(value.name)
    if isinstance(value, tuple):
        first = 0 if compiled else compiled_from(type(value))
        items = [_for_triton(item, stand_in, at >= first) for at, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if compiled or isinstance(value, Constant):
        return tl.constexpr(value if compiled else value.value)
    return stand_in if stand_in and isinstance(value, int) else value


def unpacked(values: tuple[Any, ...], constants: list[Any]) -> list[int | float]:
    """The numbers that a launch passes, in order. `constants` gets all that a compile depends on."""
    numbers, first = [], compiled_from(type(values))
    constants += type(values), len(values), values[first:]
    for value in values[:first]:
        kind = type(value)
        if kind is int or kind is float:
            numbers.append(value)
            constants.append(kind)
        elif kind is Constant:
            constants.append(value.value)
        elif kind is Functions:
            constants.append(value.name)
        else:
            numbers += unpacked(value, constants)
    return numbers


class Launcher:
    """One launch, ready to run on any tensors with the strides and alignment that it was planned for."""

    def __init__(self, launch: Launch, dtype: torch.dtype, device: torch.device, aligned: tuple[bool, bool]) -> None:
        self.launch = launch
        self._dtype = dtype if launch.tile.SUMS else _BITS_AS[dtype.itemsize]
        self._index_dtype = torch.int64 if launch.tile.INDEX_BITS == 64 else torch.int32
        self._table = _lasting_tensor(launch.table, self._index_dtype, device) if launch.table else None
        self._device_index = device.index
        if INTERPRETED:
            self._arguments = self._table, *_for_triton((launch.axes, launch.tile))
            return
        self._driver = triton.runtime.driver.active
        constants = [device, self._dtype, aligned, launch.warps, launch.may_spill]
        numbers = unpacked((launch.axes, launch.tile), constants)
        arguments = tuple(numbers) if self._table is None else (self._table, *numbers)
        with LOCK, self._on_device():
            if (kernel := _KERNELS.get(key := tuple(constants))) is None:
                internals.drop_constant_arguments(kernel := self._compile(aligned))
                with devices.naming_what_is_missing():
                    kernel[launch.grid]  # which builds its launcher
                _KERNELS[key] = kernel
            self._run = internals.bound_launch(kernel, launch.grid, arguments)

    def __call__(self, operand: torch.Tensor, result: torch.Tensor) -> None:
        if not result.data_ptr() or not (operand.data_ptr() or 0 in operand.shape):
            raise RuntimeError("a tensor has elements but no memory: its storage may have been freed")
        if INTERPRETED:
            self._interpret(operand, result)
        elif self._table is None and self._is_current():
            self._run(self._driver.get_current_stream(self._device_index), operand, result)
        else:
            with self._on_device():
                if self._table is not None and self._table.is_cuda:
                    _keep(self._table)
                self._run(self._driver.get_current_stream(self._device_index), operand, result)

    def _is_current(self) -> bool:
        return self._device_index is None or self._device_index == self._driver.get_current_device()

    def _on_device(self) -> contextlib.AbstractContextManager[Any]:
        """Triton compiles for, and launches on the current stream of, the current device."""
        if self._is_current():
            return contextlib.nullcontext()
        return self._driver.get_device_interface().device(self._device_index)

    def _compile(self, aligned: tuple[bool, bool]) -> Any:
        _hash_in_one_order()
        pointers = [_stand_in_pointer(self._dtype, flag) for flag in aligned]
        table = None if self._table is None else _stand_in_pointer(self._index_dtype, True)
        stand_in = 2**40 + 3 if self._index_dtype == torch.int64 else 3
        options = {"num_warps": self.launch.warps, "enable_fp_fusion": False, "sanitize_overflow": False}
        if not self.launch.may_spill and self._driver.get_current_target().backend == "cuda":
            # Without a limit of its own, ptxas spills to reach a round number.
            options["maxnreg"] = min(255, _LANE_REGISTERS // self.launch.warps)
        values = _for_triton((self.launch.axes, self.launch.tile), stand_in)
        return gather_sum.warmup(*pointers, table, *values, grid=self.launch.grid, **options)

    def _interpret(self, operand: torch.Tensor, result: torch.Tensor) -> None:
        tensors = [tensor.detach().view(self._dtype) for tensor in (operand, result)]
        with LOCK, _without_overflow_checks(), np.errstate(over="ignore", invalid="ignore"):
            gather_sum[self.launch.grid](*tensors, *self._arguments)


@contextlib.contextmanager
def _without_overflow_checks() -> Iterator[None]:
    """The interpreter spends most of its time on integer overflow checks that it never reports."""
    builder = internals.interpreter_builder
    usual, builder.options = builder.options, dataclasses.replace(builder.options, sanitize_overflow=False)
    try:
        yield
    finally:
        builder.options = usual


def _lasting_tensor(values: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Made in another thread: `torch.compile` may have turned this one's allocations to a CUDA graph's own pool."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.tensor, values, dtype=dtype, device=device).result()


def _keep(table: torch.Tensor) -> None:
    """Makes a table outlive its readers, though the cache may drop its launcher at any time."""
    if torch.cuda.is_current_stream_capturing():
        _CAPTURED_TABLES[table.data_ptr()] = table  # a graph reads it at every replay
    else:
        table.record_stream(torch.cuda.current_stream())
