"""A launch as the driver receives it, and what can be observed while it runs."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from ptx_emulator import ptx

WARP = 32
_GPU_ALIGNMENT = 512


class Fault(Exception):
    """What would be a crash, or a silent corruption, on a GPU."""


class Region(NamedTuple):
    """The bytes from a view's first element to its last."""

    start: int
    stop: int
    skew: int  # how far its storage lies past the alignment that a GPU would give it

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Region":
        last = sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride(), strict=True))
        size = (last + 1) * tensor.element_size() * (tensor.numel() > 0)
        return cls(tensor.data_ptr(), tensor.data_ptr() + size, tensor.untyped_storage().data_ptr() % _GPU_ALIGNMENT)


@dataclass
class Launch:
    kernel: ptx.Kernel
    cubin: bytes
    grid: tuple[int, int, int]
    threads: int  # of a program
    shared_bytes: int
    parameters: bytes  # eight for each
    tensors: list[torch.Tensor]

    def __post_init__(self) -> None:
        if self.grid[0] >= 2**31 or max(self.grid[1:]) > 65535:
            raise Fault(f"a grid of {self.grid} is too large")

    @property
    def programs(self) -> int:
        return math.prod(self.grid)

    @cached_property
    def regions(self) -> list[Region]:
        return [Region.of(tensor) for tensor in self.tensors]

    def program_ids(self, programs: np.ndarray) -> tuple[np.ndarray, ...]:
        """The three ids of programs that are numbered with `program_id(0)` fastest."""
        return np.unravel_index(programs, self.grid[::-1])[::-1]


class Access(NamedTuple):
    """One load or store. Each array has an element for each thread."""

    stores: bool
    addresses: np.ndarray
    size: int  # in bytes, for each thread
    chosen: np.ndarray  # the threads that take part
    skew: int = 0  # to subtract, for addresses that are aligned as a GPU's would be

    def elements(self, itemsize: int) -> np.ndarray:
        """The address of every element, with a row for each chosen thread."""
        return self.addresses[self.chosen, None] + np.arange(0, self.size, itemsize)


class Observer:
    """What the emulator reports, before it happens."""

    def started(self, programs: np.ndarray) -> None:
        """These programs run next, side by side."""

    def issued(self, instruction: ptx.Instruction, active: np.ndarray) -> None:
        """The `active` threads have reached `instruction`, whatever its guard says."""

    def accessed(self, access: Access) -> None:
        """In global memory."""

    def accessed_shared(self, access: Access) -> None:
        """In shared memory."""
