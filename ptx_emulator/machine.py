"""Executes some programs of a launch, with all their threads in step.

It raises what a GPU would punish: an access outside a tensor or shared memory, or one that is misaligned. A register
or shared byte that nothing wrote holds junk. Since threads are in step, it cannot see a missing barrier.
"""

import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from ptx_emulator.arithmetic import TYPES, bits, evaluate, is_float, join, split
from ptx_emulator.launch import WARP, Access, Fault, Launch, Observer
from ptx_emulator.ptx import Instruction

Operand = str | tuple[str, ...]
Waiting = dict[int, np.ndarray]  # the threads that stand at each instruction

_THREADS_AT_ONCE = 2**15
_JUNK = 0xFFA5FFA5FFA5FFA5  # a NaN in every floating-point type
_COLLECTIVE = {"bar", "barrier", "shfl", "redux", "vote", "ldmatrix", "stmatrix"}


def run(launch: Launch, programs: npt.ArrayLike | None = None, observer: Observer | None = None) -> None:
    """Runs all programs, or those with the given numbers, counted with `program_id(0)` fastest."""
    numbers = np.arange(launch.programs) if programs is None else np.asarray(programs)
    each = _THREADS_AT_ONCE // launch.threads
    for first in range(0, len(numbers), each):
        Machine(launch, numbers[first : first + each], observer or Observer()).run()


class Machine:
    def __init__(self, launch: Launch, programs: np.ndarray, observer: Observer) -> None:
        observer.started(programs)
        self.launch, self.kernel, self.observer = launch, launch.kernel, observer
        self.count = len(programs) * launch.threads
        self.thread = np.arange(self.count)
        self.shared = np.full(len(programs) * launch.shared_bytes, 0xFF, np.uint8)
        self.registers: dict[str, np.ndarray] = {"%tid.x": self.thread % launch.threads, "%laneid": self.thread % WARP}
        ids = launch.program_ids(np.repeat(programs, launch.threads))
        for axis, index, length in zip("xyz", ids, launch.grid, strict=True):
            self.registers |= {f"%ctaid.{axis}": index, f"%nctaid.{axis}": np.array([length])}
        self.registers |= {"%ntid.x": np.array([launch.threads]), "global_smem": np.zeros(1)}
        self.registers |= {name: np.array([8 * at]) for at, name in enumerate(self.kernel.parameters)}
        self.registers = {name: values.astype(np.uint32) for name, values in self.registers.items()}

    def run(self) -> None:
        """Always goes on with the threads that are furthest behind, so that those which parted meet again."""
        waiting: Waiting = {0: np.ones(self.count, bool)}
        stalled: set[int] = set()
        with np.errstate(all="ignore"):
            while waiting:
                at = min(waiting.keys() - stalled or waiting)
                active = waiting.pop(at)
                if waiting.keys() - stalled and self._is_incomplete(at, active, waiting):
                    waiting[at] = active
                    stalled.add(at)
                    continue
                stalled.clear()
                for target, threads in self._run_block(at, active, waiting):
                    if threads.any():
                        waiting[target] = waiting[target] | threads if target in waiting else threads

    def _is_incomplete(self, at: int, active: np.ndarray, waiting: Waiting) -> bool:
        """Whether a collective instruction still lacks threads that are elsewhere."""
        name = self.kernel.code[at].name
        if name not in _COLLECTIVE:
            return False
        group = self.launch.threads if name.startswith("bar") else WARP
        elsewhere = np.logical_or.reduce(list(waiting.values()))
        return bool((active.reshape(-1, group).any(1) & elsewhere.reshape(-1, group).any(1)).any())

    def _run_block(self, start: int, active: np.ndarray, waiting: Waiting) -> list[tuple[int, np.ndarray]]:
        """Runs up to a branch or a meeting point, and says where which threads go next."""
        everyone = active.all()
        for at in range(start, len(self.kernel.code)):
            instruction = self.kernel.code[at]
            if at > start and waiting and (at in waiting or instruction.name in _COLLECTIVE):
                return [(at, active)]
            chosen = active & self.read(instruction.guard, TYPES["pred"]) if instruction.guard else active
            self.observer.issued(instruction, active)
            if instruction.name == "bra":
                return [(self.kernel.labels[instruction.operands[0]], chosen), (at + 1, active & ~chosen)]
            if instruction.name in ("ret", "exit"):
                return [(at + 1, active & ~chosen)]
            self.chosen, self.everyone = chosen, everyone and (not instruction.guard or chosen.all())
            try:
                getattr(self, f"_{instruction.name}", self._arithmetic)(instruction)
            except NotImplementedError:
                raise NotImplementedError(f"the emulator lacks `{instruction.text}`") from None
        return []

    def _register_type(self, name: str) -> np.dtype:
        widths = self.kernel.register_bits
        width = widths.get(name) or widths[name.rstrip("0123456789")]
        return TYPES["pred" if width == 1 else f"u{width}"]

    def read(self, operand: Operand, dtype: np.dtype) -> np.ndarray:
        if isinstance(operand, tuple):
            part = TYPES[f"u{8 * dtype.itemsize // len(operand)}"]
            return join(np.broadcast_arrays(*(self.read(item, part) for item in operand))).view(dtype)
        if operand[0] == "!":
            return ~self.read(operand[1:], dtype)
        if operand in self.registers:
            values = self.registers[operand]
        elif operand[0] in "-0123456789":
            number = int(operand[2:], 16) if operand[:2] in ("0f", "0d") else int(operand.rstrip("U"), 0)
            values = np.array([number % 2**64], np.uint64)
        else:
            values = np.array([_JUNK], np.uint64).astype(self._register_type(operand))
        return values.astype(bool if dtype.kind == "b" else f"u{dtype.itemsize}", copy=False).view(dtype)

    def write(self, name: Operand, values: np.ndarray) -> None:
        if isinstance(name, tuple):
            for item, part in zip(name, split(values, len(name)), strict=True):
                self.write(item, part)
        elif name != "_":
            dtype = self._register_type(name)
            values = (bits(values) if is_float(values.dtype) else values).astype(dtype, copy=False)
            self.registers[name] = values if self.everyone else np.where(self.chosen, values, self.read(name, dtype))

    def _each(self, operand: Operand, dtype: np.dtype) -> np.ndarray:
        return np.broadcast_to(self.read(operand, dtype), self.count)

    def _arithmetic(self, instruction: Instruction) -> None:
        target, *sources = instruction.operands
        if not any(flag in TYPES for flag in instruction.flags):
            raise NotImplementedError
        name, flags = instruction.name, instruction.flags
        self.write(target, evaluate(name, flags, lambda at, dtype: self.read(sources[at], dtype), len(sources)))

    def _bar(self, instruction: Instruction) -> None:
        pass

    _barrier = _fence = _membar = _bar

    def _locate(
        self, instruction: Instruction, address: str, size: int, chosen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bytes that the `chosen` threads access, and each one's offset in them."""
        base, _, offset = address[1:-1].partition("+")
        is_shared = any(flag.startswith("shared") for flag in instruction.flags)
        addresses = self._each(base, TYPES["s32" if is_shared else "s64"]).astype(np.int64) + int(offset or "0", 0)
        used, stores = addresses[chosen], instruction.name.startswith("st")
        if (used % size).any():
            raise Fault(f"misaligned address in `{instruction.text}`")
        if not len(used):
            return np.zeros(16, np.uint8), used
        low, high = used.min(), used.max() + size
        if is_shared:
            if low < 0 or high > self.launch.shared_bytes:
                raise Fault(f"`{instruction.text}` leaves shared memory")
            self.observer.accessed_shared(Access(stores, addresses, size, chosen))
            return self.shared, used + self.thread[chosen] // self.launch.threads * self.launch.shared_bytes
        skews = [skew for start, stop, skew in self.launch.regions if start <= low and high <= stop]
        if not skews:
            raise Fault(f"`{instruction.text}` leaves every tensor")
        self.observer.accessed(Access(stores, addresses, size, chosen, skews[0]))
        memory = memoryview((ctypes.c_uint8 * int(high - low)).from_address(int(low)))
        return np.frombuffer(memory, np.uint8), used - low

    def _ld(self, instruction: Instruction) -> None:
        names, address = instruction.operands[:2]
        names, dtype = names if isinstance(names, tuple) else (names,), TYPES[instruction.flags[-1]]
        if "param" in instruction.flags:
            base, _, offset = address[1:-1].partition("+")
            places = (self.read(base, TYPES["u32"]) + int(offset or 0)) // dtype.itemsize
            return self.write(names[0], np.frombuffer(self.launch.parameters, dtype).take(places, mode="clip"))
        memory, offsets = self._locate(instruction, address, dtype.itemsize * len(names), self.chosen)
        for at, name in enumerate(names):
            values = np.zeros(self.count, dtype)
            values[self.chosen] = memory.view(dtype)[offsets // dtype.itemsize + at]
            self.write(name, values)

    def _st(self, instruction: Instruction) -> None:
        address, names = instruction.operands[:2]
        names, dtype = names if isinstance(names, tuple) else (names,), TYPES[instruction.flags[-1]]
        memory, offsets = self._locate(instruction, address, dtype.itemsize * len(names), self.chosen)
        for at, name in enumerate(names):
            memory.view(dtype)[offsets // dtype.itemsize + at] = self._each(name, dtype)[self.chosen]

    def _createpolicy(self, instruction: Instruction) -> None:
        self.write(instruction.operands[0], np.zeros(1, np.uint64))

    def _shfl(self, instruction: Instruction) -> None:
        target, source, other, limit, _ = instruction.operands
        mode, lane, other = instruction.flags[1], self.thread % WARP, self._each(other, TYPES["s32"]) % WARP
        if "|" in target or int(limit, 0) != (0 if mode == "up" else 31):
            raise NotImplementedError
        wanted = {"bfly": lane ^ other, "idx": other, "up": lane - other, "down": lane + other}[mode]
        wanted = np.where((wanted >= 0) & (wanted < WARP), wanted, lane)
        self.write(target, self._each(source, TYPES["u32"])[self.thread - lane + wanted])

    def _redux(self, instruction: Instruction) -> None:
        _, how, dtype = instruction.flags
        if (self._each(instruction.operands[2], TYPES["s32"])[self.chosen] != -1).any():
            raise NotImplementedError
        combine = getattr(np, {"min": "minimum", "max": "maximum", "add": "add"}.get(how, f"bitwise_{how}"))
        values = self._each(instruction.operands[1], TYPES[dtype])
        self.write(instruction.operands[0], combine.reduce(values.reshape(-1, WARP), 1, values.dtype).repeat(WARP))

    def _matrices(self, instruction: Instruction, address: str, names: Operand) -> Iterator[tuple[str, Any]]:
        """For each register, the two 16-bit elements of shared memory that each chosen thread holds in it."""
        if instruction.flags[-1] != "b16" or "m8n8" not in instruction.flags:
            raise NotImplementedError
        names, lane = names if isinstance(names, tuple) else (names,), self.thread % WARP
        gives_row, rows = self.chosen & (lane < 8 * len(names)), np.zeros(self.count, np.int64)
        rows[gives_row] = self._locate(instruction, address, 16, gives_row)[1] // 2
        for at, name in enumerate(names):
            places = [(lane // 4, lane % 4 * 2 + half) for half in (0, 1)]
            places = [place[::-1] if "trans" in instruction.flags else place for place in places]
            yield name, [rows[self.thread - lane + 8 * at + row] + column for row, column in places]

    def _ldmatrix(self, instruction: Instruction) -> None:
        for name, halves in self._matrices(instruction, *instruction.operands[::-1]):
            self.write(name, join([self.shared.view(np.uint16)[half] for half in halves]))

    def _stmatrix(self, instruction: Instruction) -> None:
        for name, halves in self._matrices(instruction, *instruction.operands):
            for half, values in zip(halves, split(self._each(name, TYPES["u32"]).copy(), 2), strict=True):
                self.shared.view(np.uint16)[half[self.chosen]] = values[self.chosen]
