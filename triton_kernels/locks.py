"""Locks that a forked child, such as a DataLoader's worker, does not inherit held."""

import contextlib
import os
import threading

from triton_kernels import internals

_PATIENCE = 10  # seconds. The holder could be waiting for the thread that forks


def fork_safe() -> threading.RLock:
    """A fork waits for its holder to finish, so that the child sees no compile or import half done."""
    lock = threading.RLock()

    def release() -> None:
        with contextlib.suppress(RuntimeError):  # it was never had
            lock.release()

    os.register_at_fork(
        before=lambda: lock.acquire(timeout=_PATIENCE),
        after_in_parent=release,
        after_in_child=lambda: internals.reset_after_fork(lock),
    )
    return lock
