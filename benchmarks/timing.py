"""Clocks and gauges. On the CPU they only run the call, and report nothing."""

import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch

Call = Callable[[], Any]

_FLUSH_BYTES = 512 << 20  # ten times an H100's L2
_MOST_FLUSHES = 512
_REPEATS, _FEW_REPEATS, _LONG_US = 25, 5, 2000
_HOST_BATCH = 100


class Synchronises(RuntimeError):
    """A call waits for the device, so its time there cannot be told from its time on the host."""


class Meter:
    def __init__(self, device: torch.device) -> None:
        self.on_gpu = device.type == "cuda"
        flush = torch.zeros(_FLUSH_BYTES // 4 if self.on_gpu else 4, device=device)
        self._flush: Call = flush.sum  # reading leaves no writes to pay for
        self._evict: Call = flush[: len(flush) // 4].sum

    def device_us(self, call: Call) -> float | None:
        """The time on the device, from a cold L2 until the result has left it. No host time is in it."""
        call()
        if not self.on_gpu:
            return None
        return max(self._queued_us(lambda: (call(), self._evict())) - self._queued_us(self._evict), 0.0)

    def _queued_us(self, call: Call) -> float:
        """A run counts only if the host queued all of it while the device was still flushing."""
        flushes, times = 1, list[float]()
        while len(times) < (_FEW_REPEATS if times and min(times) > _LONG_US else _REPEATS):
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            for _ in range(flushes):
                self._flush()
            start.record()
            call()
            stop.record()
            waited_for_the_host = start.query()
            torch.cuda.synchronize()
            if not waited_for_the_host:
                times.append(1e3 * start.elapsed_time(stop))
            elif (flushes := 2 * flushes) > _MOST_FLUSHES:
                raise Synchronises("the host never got ahead of the device: the call may synchronise")
        return statistics.median(times)

    def wall_us(self, call: Call, repeats: int = _REPEATS) -> float | None:
        """The median time until the device has finished, host time included."""
        call()
        if not self.on_gpu:
            return None

        def finish() -> None:
            call()
            torch.cuda.synchronize()

        return 1e6 * statistics.median(timeit.repeat(finish, number=1, repeat=repeats))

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
