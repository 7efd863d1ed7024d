"""Runs a sample of each workload's compiled programs in the emulator, and counts what they ask of an H100.

These are counts, not timings. Each is per byte that must move, so a plain copy gives about 1. docs/performance.md
explains them and their limits.
"""

import sys
from typing import Any

import numpy as np

from benchmarks import emulating
from benchmarks.machine_code import MachineCode
from benchmarks.workloads import Workload
from ptx_emulator import Access, Launch, Observer, run
from ptx_emulator.launch import WARP
from ptx_emulator.ptx import Instruction

LIMITS = {"issue": 4.0, "l1": 6.0, "l2": 1.5, "dram": 1.1, "spilled": 0, "atomics": 0}
LIMITS_WITH_WEIGHTS = LIMITS | {"issue": 6.0, "l1": 9.0, "l2": 1.8}
LEAST_KIB_IN_FLIGHT = 32

_SMS, _SECTOR, _LINE, _DRAM_ATOM = 132, 32, 128, 64
_SAMPLED_PROGRAMS, _SAMPLED_BYTES = 512, 2**24  # at most
_WINDOW_BYTES = 2**23  # of neighbouring programs, whose sectors L2 is assumed to keep
_FREE = ("mov", "ld.param", "cvta")  # ptxas folds nearly all of these away
_VECTORS = {"v2": 2, "v4": 4}
_TEXT = (
    "issue {issue:4.1f}  L1 {l1:4.1f}  L2 {l2:4.2f}  DRAM {dram:4.2f}  "
    "{flight:3.0f} KiB in flight  {trips:3.1f} trips  {batches} batches  {registers:3} registers"
)


def _distinct(units: np.ndarray, chosen: np.ndarray) -> int:
    """How many different units each warp touches, summed over the warps."""
    rows = np.sort(np.where(chosen, units, -1).reshape(-1, WARP), axis=1)
    return int((rows[:, 1:] != rows[:, :-1]).sum() + (rows[:, 0] >= 0).sum())


def _unique(values: np.ndarray) -> np.ndarray:
    """`np.unique` hashes, which is many times slower on addresses."""
    ordered = np.sort(values, None)
    return ordered[np.diff(ordered, prepend=-1) != 0]


def _by_warp(threads: np.ndarray) -> np.ndarray:
    return np.asarray(threads.reshape(-1, WARP).any(1))


class _Counter(Observer):
    """What a sample of programs asks of an SM."""

    def __init__(self, threads: int) -> None:
        self.threads, self.programs = threads, 0
        self.instructions = self.lines = self.stored_sectors = self.round_trips = 0
        self.loaded = [np.zeros(0, np.int64)]  # a number for each pair of program and sector
        self._active: np.ndarray | None = None

    def started(self, programs: np.ndarray) -> None:
        self._program = self.programs + np.arange(len(programs)).repeat(self.threads)
        self._loading = np.zeros(len(programs) * self.threads // WARP, bool)  # warps with a load since the last branch
        self.programs += len(programs)

    def issued(self, instruction: Instruction, active: np.ndarray) -> None:
        if active is not self._active:
            self._active, self._warps = active, int(_by_warp(active).sum())
        self.instructions += WARP * self._warps * (not instruction.text.startswith(_FREE))
        if instruction.name in ("bra", "bar") or (instruction.name == "st" and "global" in instruction.flags):
            self._loading &= ~_by_warp(active)

    def accessed(self, access: Access) -> None:
        addresses, chosen = access.addresses - access.skew, access.chosen
        self.lines += _distinct(addresses // _LINE, chosen)
        if access.stores:
            self.stored_sectors += _distinct(addresses // _SECTOR, chosen)
        elif np.ptp(addresses[chosen]):  # not a scalar from a table
            self.loaded.append(_unique((addresses // _SECTOR + (self._program << 44))[chosen]))
            self.round_trips += int((_by_warp(chosen) & ~self._loading).sum())
            self._loading |= _by_warp(chosen)

    def accessed_shared(self, access: Access) -> None:
        """A warp takes as many turns as the busiest of the 32 banks has different words."""
        pairs = _unique(access.elements(4) // 4 + (np.flatnonzero(access.chosen)[:, None] // WARP << 20))
        banks = np.bincount((pairs >> 20) * 32 + pairs % 32, minlength=len(access.chosen))
        self.lines += int(banks.reshape(-1, 32).max(1).sum())


class _Footprint(Observer):
    """Which parts of DRAM a run of programs touches."""

    def __init__(self) -> None:
        self.atoms: list[np.ndarray] = []
        self.stored_bytes = 0

    def accessed(self, access: Access) -> None:
        self.atoms.append(_unique((access.addresses[access.chosen] - access.skew) // _DRAM_ATOM))
        self.stored_bytes += int(access.chosen.sum()) * access.size * access.stores


def _access_bits(launch: Launch, name: str) -> list[int]:
    accesses = (found.flags for found in launch.kernel.code if found.name == name and "global" in found.flags)
    return sorted({int(flags[-1][1:]) * _VECTORS.get(flags[-2], 1) for flags in accesses})


def _resident_programs(launch: Launch, registers: int) -> int:
    """On one SM: by its limits on programs, threads, registers (in four banks) and shared memory."""
    by_registers = 4 * (16384 // (-(-registers // 8) * 8 * WARP)) // (launch.threads // WARP)
    return min(32, 2048 // launch.threads, by_registers, 233472 // (launch.shared_bytes + 1024))


def count(
    launch: Launch, compulsory_bytes: int, result_bytes: int, limits: dict[str, float] = LIMITS
) -> dict[str, Any]:
    """The counts of `launch`, and in `faults` the names of those that pass their limits."""
    code = MachineCode.of(launch.cubin)
    expansion = code.instructions / sum(not instruction.text.startswith(_FREE) for instruction in launch.kernel.code)

    counter, each = _Counter(launch.threads), compulsory_bytes / launch.programs
    size = min(_SAMPLED_PROGRAMS, launch.programs, int(_SAMPLED_BYTES / each) + 1)
    run(launch, np.random.default_rng(0).choice(launch.programs, size, replace=False), counter)
    sampled = each * counter.programs

    window, footprint = min(launch.programs, int(_WINDOW_BYTES / each) + 1), _Footprint()
    run(launch, np.arange(window) + (launch.programs - window) // 3, footprint)
    window_bytes = footprint.stored_bytes * compulsory_bytes / result_bytes

    trips = max(counter.round_trips / (counter.programs * launch.threads / WARP), 1)
    figures: dict[str, Any] = {
        "issue": counter.instructions * expansion / sampled,
        "l1": counter.lines * _LINE / sampled,
        "l2": (len(_unique(np.concatenate(counter.loaded))) + counter.stored_sectors) * _SECTOR / sampled,
        "dram": len(_unique(np.concatenate(footprint.atoms))) * _DRAM_ATOM / window_bytes,
        "flight": min(_resident_programs(launch, code.registers), launch.programs / _SMS) * each / trips / 1024,
        "trips": trips,
        "batches": code.batches,
        "registers": code.registers,
        "spilled": code.stack_bytes,
        "atomics": sum(instruction.name in ("atom", "red") for instruction in launch.kernel.code),
        "load_bits": _access_bits(launch, "ld"),
        "store_bits": _access_bits(launch, "st"),
    }
    over = [name for name, limit in limits.items() if figures[name] > limit]
    return figures | {"faults": over + ["flight"] * (figures["flight"] < LEAST_KIB_IN_FLIGHT)}


def measure(workload: Workload, platform: str | None = None) -> dict[str, Any]:
    launch, result = emulating.pending(workload, workload.empty_operand("cpu"), platform)
    limits = LIMITS_WITH_WEIGHTS if workload.case.op.startswith("resize") else LIMITS
    return count(launch, workload.bytes, result.nbytes, limits)


if __name__ == "__main__":
    sys.exit(emulating.main(__doc__, measure, _TEXT, "within the traffic limits"))
