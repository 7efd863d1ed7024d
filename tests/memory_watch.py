"""Hooks Triton's interpreter, or the PTX emulator, to see every address that a launch touches.

A launch may load only elements of the operand's view and of its table, and store only elements of the result's
view, each at most once. A bad access is refused before it happens. Masked-off loads without an `other` are
poisoned, so that a kernel which used one would give a wrong result, as it would on a GPU.
"""

import contextlib
from unittest import mock

import numpy as np
import triton
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

import ptx_emulator
from tests.support import EMULATED, ON_GPU
from triton_kernels import launcher


class MemoryFault(AssertionError):
    pass


class Region:
    """The addresses of a tensor's elements."""

    def __init__(self, tensor):
        offsets = np.zeros((), np.int64)
        for length, stride in zip(tensor.shape, tensor.stride(), strict=True):
            offsets = offsets[..., None] + np.arange(length) * stride
        self.itemsize = tensor.element_size()
        self.addresses = tensor.data_ptr() + offsets * tensor.element_size()
        self._order = np.argsort(self.addresses, axis=None)
        self._sorted = self.addresses.ravel()[self._order]

    def find(self, addresses):
        """The flat logical index of each address, or -1."""
        if self._sorted.size == 0:
            return np.full(addresses.shape, -1)
        at = np.minimum(np.searchsorted(self._sorted, addresses), self._sorted.size - 1)
        return np.where(self._sorted[at] == addresses, self._order[at], -1)


class Watch:
    """Its `load` and `store` take a function that gives the addresses of the accessed elements of a given size."""

    def __init__(self):
        self.faults = []

    def begin(self, operand, result, table):
        self._readable = [Region(tensor) for tensor in (operand, table) if tensor is not None]
        self._result = Region(result)
        self.owners = np.full(result.shape, -1)  # program id 1 of the store to each element

    def _fail(self, message):
        self.faults.append(message)
        raise MemoryFault(message)

    def load(self, elements):
        if not any((region.find(elements(region.itemsize)) >= 0).all() for region in self._readable):
            self._fail("a load lies outside the operand")

    def store(self, elements, blocks):
        indices, owners = self._result.find(elements(self._result.itemsize)), self.owners.reshape(-1)
        if (indices < 0).any():
            self._fail("a store lies outside the result")
        if (owners[indices] >= 0).any() or np.unique(indices).size < indices.size:
            self._fail("an element is stored twice")
        owners[indices] = blocks


@contextlib.contextmanager
def _in_the_interpreter(watch):
    load, store = InterpreterBuilder.create_masked_load, InterpreterBuilder.create_masked_store

    def active(pointers, mask):
        addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)].astype(np.int64)
        return lambda itemsize: addresses

    def watched_load(builder, pointers, mask, other, *rest):
        watch.load(active(pointers, mask))
        values = load(builder, pointers, mask, other, *rest)
        if other is not None:
            return values
        poison = np.full(1, -1, f"i{values.data.itemsize}").view(values.data.dtype)  # a NaN, in a float
        return TensorHandle(np.where(mask.data, values.data, poison), values.dtype)

    def watched_store(builder, pointers, values, mask, *rest):
        watch.store(active(pointers, mask), builder.grid_idx[1])
        return store(builder, pointers, values, mask, *rest)

    with mock.patch.multiple(InterpreterBuilder, create_masked_load=watched_load, create_masked_store=watched_store):
        yield


def _in_the_emulator(watch):
    class Observer(ptx_emulator.Observer):
        def __init__(self, launch):
            self.launch = launch

        def started(self, programs):
            self.blocks = self.launch.program_ids(programs)[1].repeat(self.launch.threads)

        def accessed(self, access):
            if access.stores:
                watch.store(access.elements, self.blocks[access.chosen, None])
            else:
                watch.load(access.elements)

    return triton.runtime.driver.active.diverted(lambda launch: ptx_emulator.run(launch, observer=Observer(launch)))


@contextlib.contextmanager
def watched():
    """Checks each launch inside, and that it stores every element of its result. On a GPU it gives None."""
    if ON_GPU:
        yield None
        return
    watch, launch = Watch(), launcher.Launcher.__call__

    def watched_launch(self, operand, result):
        assert max(self.launch.grid[1:]) <= 65535
        watch.begin(operand, result, self._table)
        try:
            launch(self, operand, result)
        finally:
            if watch.faults:  # the interpreter wraps what is raised inside it
                raise MemoryFault(watch.faults[0])
        if (watch.owners < 0).any():
            raise MemoryFault("an element is never stored")

    hooks = _in_the_emulator(watch) if EMULATED else _in_the_interpreter(watch)
    with hooks, mock.patch.object(launcher.Launcher, "__call__", watched_launch):
        yield watch
