"""Runs each workload at full size as compiled code in the emulator, and holds what it stores to the reference.

A whole launch would take minutes, so these run: the first program, the last, and a seeded sample of the others. With
a platform, so do the first and the last program of every box of every block.
"""

import ctypes
import mmap
import sys
import tempfile
from typing import Any

import numpy as np
import torch

from benchmarks import emulating
from benchmarks.workloads import Workload
from ptx_emulator import Access, Launch, Observer, run
from reference.accuracy import Errors, summing_error
from tilebridge.judging.expectation import Expectation
from tilebridge.judging.ownership import owners
from tilebridge.running.tensors import to_array
from tiling import Plan
from tiling.arithmetic import round_up
from tiling.gpu import launches
from tiling.gpu.parameters import AxisParameters, Divisor
from triton_kernels import launch_cache

_SAMPLED_PROGRAMS, _SAMPLED_ELEMENTS = 32, 2**19  # at most
_POOL_PAGES = 1009  # a prime, so that no stride repeats the values
_MAP_FIXED = 0x10
_TEXT = "{programs:4} of {all_programs:6} programs, {elements:7} elements"


class _Stores(Observer):
    """Which program stored which element of a dense result."""

    def __init__(self, launch: Launch, result: torch.Tensor) -> None:
        self._threads, self._result = launch.threads, result
        self.programs: list[np.ndarray] = [np.zeros(0, np.int64)]
        self.offsets: list[np.ndarray] = [np.zeros(0, np.int64)]

    def started(self, programs: np.ndarray) -> None:
        self._program = programs.repeat(self._threads)

    def accessed(self, access: Access) -> None:
        if access.stores:
            offsets = (access.elements(self._result.itemsize) - self._result.data_ptr()) // self._result.itemsize
            self.programs.append(self._program[access.chosen].repeat(offsets.shape[1]))
            self.offsets.append(offsets.ravel())


def _random_storage(elements: int, dtype: torch.dtype) -> torch.Tensor:
    """The same pages of random values, mapped over and over: writing gigabytes would take longer than all the rest."""
    pool_bytes = _POOL_PAGES * mmap.PAGESIZE
    pool = torch.randn(pool_bytes // dtype.itemsize, generator=torch.Generator().manual_seed(0)).to(dtype)
    memory = torch.frombuffer(mmap.mmap(-1, round_up(elements * dtype.itemsize, pool_bytes)), dtype=dtype)
    libc = ctypes.CDLL(None, use_errno=True)
    with tempfile.TemporaryFile() as file:
        file.write(pool.view(torch.uint8).numpy().data)
        file.flush()
        for address in range(memory.data_ptr(), memory.data_ptr() + memory.nbytes, pool_bytes):
            place = ctypes.c_void_p(address), ctypes.c_size_t(pool_bytes)
            if libc.mmap(*place, mmap.PROT_READ, mmap.MAP_SHARED | _MAP_FIXED, file.fileno(), ctypes.c_long(0)) == -1:
                raise OSError(ctypes.get_errno(), "mmap failed")
    return memory[:elements]


def _last_owner(plan: launches.Launch) -> int:
    """The program with the last element. It is not the last where shares interleave, or ends are left to others."""
    last, faster = int(plan.tile.total) - 1, 1
    for axis in plan.axes:
        count = _shares(axis)
        apart = 1 << (axis.apart_bits if isinstance(axis.apart_bits, int) else axis.apart_bits.value)
        last, faster = last - (count - axis.stop) % apart * faster, faster * count
    period = plan.tile.ends.period.value if plan.tile.LEAVES_ENDS else 1
    return int(np.argmax(_places(plan) == last // period * period // plan.tile.POSITIONS))


def _shares(axis: AxisParameters) -> int:
    return axis.shares.value if isinstance(axis.shares, Divisor) else 1


def _places(plan: launches.Launch) -> np.ndarray:
    """Of each program, in the order of positions. Only those that are dealt to frames have another than their own."""
    places = np.arange(plan.grid[0])
    if plan.tile.BY_FRAMES:
        hands, each, dealt = plan.tile.frames
        places[:dealt] = places[:dealt].reshape(-1, hands.value, each.value).swapaxes(1, 2).ravel()
    return places


def _only_of_ends(plan: launches.Launch, programs: np.ndarray) -> np.ndarray:
    """Those whose positions all lie in the ends that a tile leaves to others, as those of wide pixels may."""
    positions = _places(plan)[programs, None] * plan.tile.POSITIONS + np.arange(plan.tile.POSITIONS)
    positions = np.minimum(positions, plan.tile.total - 1)
    for axis in plan.axes:
        positions, share = np.divmod(positions, _shares(axis))
        if axis.LEAVES_ENDS:
            return np.asarray(programs[np.isin(share, (0, _shares(axis) - 1)).all(1)])
    return programs[:0]


def _chosen(launch: Launch, elements: int, last_owner: int) -> np.ndarray:
    firsts = np.arange(0, launch.programs, launch.grid[0])
    count = min(_SAMPLED_PROGRAMS, launch.programs, _SAMPLED_ELEMENTS * launch.programs // elements + 1)
    sample = np.random.default_rng(0).choice(launch.programs, count, replace=False)
    return np.unique(np.r_[firsts, firsts + launch.grid[0] - 1, last_owner, sample])


def _wrong(expectation: Expectation, result: np.ndarray, indices: np.ndarray) -> int:
    """How many of the elements at `indices`, a column for each, are wrong. Far-flung ones are judged in halves."""
    low, high = indices.min(1), indices.max(1) + 1
    if np.prod(high - low) > max(8 * indices.shape[1], 2**14):
        axis = np.argmax([np.diff(np.unique(row), prepend=row.min()).max() for row in indices])
        below = indices[axis] < (low[axis] + high[axis]) // 2
        return _wrong(expectation, result, indices[:, below]) + _wrong(expectation, result, indices[:, ~below])
    box, inside = tuple(map(slice, low.tolist(), high.tolist())), tuple(indices - low[:, None])
    terms, got = expectation.terms(box), result[tuple(indices)]
    exact = terms.total()[inside].astype(np.float64)
    if not expectation.problem.sums:
        return int(np.count_nonzero(got.astype(np.float64) != exact))
    slack = summing_error(terms.counts(), terms.total(np.abs), got.dtype)
    return int(np.count_nonzero(Errors(got, exact).wrong(slack[inside])))


def _in_their_blocks(plan: Plan, shape: tuple[int, ...], indices: np.ndarray, blocks: np.ndarray) -> bool:
    in_view = np.ravel_multi_index(tuple(indices), shape) // (np.prod(shape) // np.prod(plan.view))
    return bool((owners(plan, plan.view).ravel()[in_view] == blocks).all())


def measure(workload: Workload, platform: str | None = None) -> dict[str, Any]:
    operand = workload.operand_in(_random_storage)
    launch, result = emulating.pending(workload, operand, platform)
    ready = launch_cache.prepare(workload.case.problem, operand).launcher
    last_owner = _last_owner(ready.launch) if ready and not platform else 0
    chosen, stores = _chosen(launch, result.numel(), last_owner), _Stores(launch, result)
    run(launch, chosen, stores)
    programs, offsets = np.concatenate(stores.programs), np.concatenate(stores.offsets)
    shape = tuple(result.shape)
    indices = np.stack([offsets // stride % length for length, stride in zip(shape, result.stride(), strict=True)])

    expectation, values = Expectation(workload.case, to_array(operand)), to_array(result)
    wrong = sum(_wrong(expectation, values, indices[:, programs == program]) for program in np.unique(programs))
    faults = {
        f"{wrong} wrong elements": wrong > 0,
        "an element is stored twice": not np.diff(np.sort(offsets)).all(),
        "the first element is not stored": 0 not in offsets,
    }
    if platform:  # a box that is smaller than the largest has idle programs at its end
        blocks = launch.program_ids(programs)[1]
        faults["a store leaves its block"] = not _in_their_blocks(workload.case.plan(platform), shape, indices, blocks)
    else:
        faults["the last element is not stored"] = result.numel() - 1 not in offsets
        idle = np.setdiff1d(chosen, programs)
        faults["a program stores nothing"] = len(idle) > (len(_only_of_ends(ready.launch, idle)) if ready else 0)
    return {
        "programs": len(chosen),
        "all_programs": launch.programs,
        "elements": len(offsets),
        "faults": [fault for fault, present in faults.items() if present],
    }


if __name__ == "__main__":
    sys.exit(emulating.main(__doc__, measure, _TEXT, "right in their sampled programs"))
