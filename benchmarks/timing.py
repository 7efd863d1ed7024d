"""Clocks and gauges. On the CPU they only run the call, and report nothing."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

Call = Callable[[], Any]

_FLUSH_BYTES = 512 << 20  # ten times an H100's L2
_REPEATS = 25
_HOST_BATCH = 100


class Meter:
    def __init__(self, device: torch.device) -> None:
        self.on_gpu = device.type == "cuda"
        self._flush = torch.zeros(_FLUSH_BYTES // 4 if self.on_gpu else 1, device=device)

    def device_us(self, call: Call) -> float | None:
        """The median time on the device, from a cold L2. Reading the flush buffer leaves no writes to pay for."""
        call()
        if not self.on_gpu:
            return None
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(_REPEATS)]
        for start, stop in events:
            self._flush.sum()
            start.record()
            call()
            stop.record()
        torch.cuda.synchronize()
        return 1e3 * statistics.median(start.elapsed_time(stop) for start, stop in events)

    def host_us(self, call: Call) -> float | None:
        """The median time that a repeated call keeps the host, in batches too short to fill the launch queue."""
        call()
        if not self.on_gpu:
            return None
        batches = []
        for _ in range(_REPEATS):
            torch.cuda.synchronize()
            started = time.perf_counter()
            for _ in range(_HOST_BATCH):
                call()
            batches.append(time.perf_counter() - started)
        return 1e6 * statistics.median(batches) / _HOST_BATCH

    def extra_bytes(self, call: Call) -> int | None:
        """Peak memory during the call, beyond what it returns."""
        if not self.on_gpu:
            return None
        torch.cuda.reset_peak_memory_stats()
        result = call()
        extra = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
        del result
        return extra

    def replays(self, call: Call) -> bool | None:
        """Whether a CUDA graph of the warm call reproduces its result."""
        if not self.on_gpu:
            return None
        expected, graph = call(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = call()
        result.zero_()
        graph.replay()
        return torch.equal(result, expected)
