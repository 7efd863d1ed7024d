"""`python -m tests.forking` forks while a thread launches, compiles and switches. Each child must do the same."""

import itertools
import os
import signal
import threading
import time

import torch
import torch.nn.functional as F

import triton_kernels
from ptx_emulator import EmulatedDriver
from triton_kernels import devices


def work(length):
    x = torch.arange(length, dtype=torch.float32).view(1, 1, -1)
    with triton_kernels.enabled():
        assert torch.equal(F.pad(x, (1, 0), "circular"), torch.cat([x[..., -1:], x], -1))


def keep_busy():
    for length in itertools.count(2):
        triton_kernels.upsample_nearest(torch.ones(1, 2, length, dtype=torch.uint8), 3 * length)


if __name__ == "__main__":
    if not devices.INTERPRETED:
        EmulatedDriver()
    threading.Thread(target=keep_busy, daemon=True).start()
    for _ in range(6):
        time.sleep(0.03)
        if (child := os.fork()) == 0:
            signal.alarm(30)
            work(5)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    os._exit(0)
