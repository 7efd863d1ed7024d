"""Hooks Triton's interpreter to see every address that a launch touches.

A launch may load only elements of the operand's view and of its table, and store only elements of the result's
view, each at most once. A bad access is refused before it happens. Masked-off loads without an `other` are
poisoned, so that a kernel which used one would give a wrong result, as it would on a GPU.
"""

import contextlib
from unittest import mock

import numpy as np
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from triton_kernels import launcher


class MemoryFault(AssertionError):
    pass


class Region:
    """The addresses of a tensor's elements."""

    def __init__(self, tensor):
        offsets = np.zeros((), np.int64)
        for length, stride in zip(tensor.shape, tensor.stride(), strict=True):
            offsets = offsets[..., None] + np.arange(length) * stride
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
    def __init__(self):
        self.launches = 0
        self.faults = []

    def begin(self, operand, result, table):
        self.launches += 1
        self._readable = [Region(tensor) for tensor in (operand, table) if tensor is not None]
        self._result = Region(result)
        self.owners = np.full(result.shape, -1)  # program id 1 of the store to each element

    def _fail(self, message):
        self.faults.append(message)
        raise MemoryFault(message)

    def load(self, addresses):
        if not np.any([region.find(addresses) >= 0 for region in self._readable], axis=0).all():
            self._fail("a load lies outside the operand")

    def store(self, addresses, block):
        indices, owners = self._result.find(addresses), self.owners.reshape(-1)
        if (indices < 0).any():
            self._fail("a store lies outside the result")
        if (owners[indices] >= 0).any() or np.unique(indices).size < indices.size:
            self._fail("an element is stored twice")
        owners[indices] = block


@contextlib.contextmanager
def watched(whole=True):
    """Checks each launch inside; with `whole`, also that it stores every element of its result."""
    watch = Watch()
    load, store, launch = (
        InterpreterBuilder.create_masked_load,
        InterpreterBuilder.create_masked_store,
        launcher.Launcher.__call__,
    )

    def active(pointers, mask):
        return pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)].astype(np.int64)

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

    def watched_launch(self, operand, result):
        assert max(self.launch.grid[1:]) <= 65535
        watch.begin(operand, result, self._table)
        try:
            launch(self, operand, result)
        finally:
            if watch.faults:  # the interpreter wraps what is raised inside it
                raise MemoryFault(watch.faults[0])
        if whole and (watch.owners < 0).any():
            raise MemoryFault("an element is never stored")

    with (
        mock.patch.object(InterpreterBuilder, "create_masked_load", watched_load),
        mock.patch.object(InterpreterBuilder, "create_masked_store", watched_store),
        mock.patch.object(launcher.Launcher, "__call__", watched_launch),
    ):
        yield watch


def watched_if_interpreted(whole=True):
    return watched(whole) if launcher.INTERPRETED else contextlib.nullcontext()
