"""Host time of small calls, against PyTorch's for the same call.

Run as a command it needs no GPU: our kernels are compiled and their launch is stubbed out, while PyTorch's CPU kernels
do their whole, tiny, work.
"""

import contextlib
import statistics
import timeit
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F

import triton_kernels
from benchmarks.timing import Call
from tilebridge.running.tensors import forward_input
from tiling import families
from tiling.families.nearest import Upsample
from tiling.families.padding import Pad
from tiling.families.unfold import Unfold
from tiling.families.weighted import Resize
from tiling.problems import Problem
from triton_kernels import launch_cache

_ROUNDS = 101  # short ones, so that both sides of a ratio see the machine in one state
_small = partial(families.problem, dtype="float32", input_shape=(1, 2, 4, 4))
PROBLEMS = {
    "upsample": _small("upsample_nearest", output_size=(8, 8)),
    "upsample, scaled": _small("upsample_nearest", output_size=(8, 8), scales=2),
    "bilinear": _small("resize", output_size=(8, 8), mode="bilinear"),
    "circular_pad": _small("pad", pad=(1, 1, 1, 1), mode="circular"),
    "reflection_pad": _small("pad", pad=(1, 1, 1, 1), mode="reflect"),
    "unfold": _small("unfold_grad", dim=3, size=2, step=1),
}


def _as_models_call_it(problem: Problem, module: ModuleType) -> Callable[[torch.Tensor], torch.Tensor]:
    if isinstance(problem, Upsample):
        scale = problem.scales[0] if len(set(problem.scales)) == 1 else None
        resize: Any = {"scale_factor": scale} if scale else {"size": problem.output_size}
        return partial(module.interpolate, **resize, mode="nearest" + "-exact" * problem.exact)
    if isinstance(problem, Resize):
        return partial(module.interpolate, size=problem.output_size, mode=problem.mode)
    if isinstance(problem, Pad):
        return partial(module.pad, pad=problem.pad, mode=problem.mode)
    assert isinstance(problem, Unfold)
    return lambda x: x.unfold(problem.dim, problem.size, problem.step)


def times(problem: Problem, device: torch.device, clock: Callable[[Call], float | None]) -> dict[str, float | None]:
    """For PyTorch, our functions and the switch: the forward alone, and as `..._autograd` with its backward."""
    grad = torch.zeros(problem.output_shape, dtype=getattr(torch, problem.dtype), device=device)
    x, found = forward_input(problem, grad), {}
    for name, module in {"eager": F, "ours": triton_kernels, "switch": F}.items():
        if name != "ours" or not isinstance(problem, Unfold):  # whose forward is a view, and PyTorch's alone
            forward = _as_models_call_it(problem, module)
            with triton_kernels.enabled() if name == "switch" else contextlib.nullcontext():
                found[name] = clock(partial(forward, x.detach()))
                found[f"{name}_autograd"] = clock(partial(_both_ways, forward, x, grad))
    return found


def _both_ways(forward: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor, grad: torch.Tensor) -> None:
    torch.autograd.grad(forward(x), x, grad)


def _fastest_us(call: Call) -> float:
    return 1e6 * min(timeit.repeat(call, number=20, repeat=3)) / 20


def _first_calls_ms() -> dict[str, list[float]]:
    """The times of calls whose shape is new, and whose kernel is compiled. Each is the fastest of a few."""
    calls: dict[str, Callable[[int], Call]] = {
        "images": lambda n: partial(triton_kernels.interpolate, torch.empty(2, 64, n, 300 - n), scale_factor=2),
        "uneven gradients": lambda n: partial(
            triton_kernels.upsample_nearest2d_grad, torch.empty(2, 64, 224, 224), (2, 64, n, 300 - n)
        ),
        "pad gradients": lambda n: partial(triton_kernels.circular_pad_grad, torch.empty(2, 64, n, 300 - n), (1,) * 4),
        "audio ×3": lambda n: partial(triton_kernels.interpolate, torch.empty(1, 2, 4001 * n), scale_factor=3),
        "audio ×5 gradients": lambda n: partial(
            triton_kernels.upsample_nearest2d_grad, torch.empty(1, 2, 20005 * n), (1, 2, 4001 * n)
        ),
        "windows": lambda n: partial(
            triton_kernels.unfold_grad, torch.empty(64, 11 * n, 25), (64, 11 * n + 24), 1, 25, 1
        ),
    }

    def fastest(call: Call) -> float:
        return 1e3 * min(timeit.repeat(call, launch_cache.clear, number=1, repeat=4))

    return {name: [fastest(call(n)) for n in range(100, 200, 3)] for name, call in calls.items()}


def main() -> None:
    from ptx_emulator import CompilingDriver

    CompilingDriver("sm_90")
    torch.set_num_threads(1)
    for family, problem in PROBLEMS.items():
        rounds = [times(problem, torch.device("cpu"), _fastest_us) for _ in range(_ROUNDS)]
        for name in (name for name in rounds[0] if not name.startswith("eager")):
            rival = "eager_autograd" if name.endswith("autograd") else "eager"
            ratio = statistics.median((found[name] or 0) / (found[rival] or 1) for found in rounds)
            print(f"{family:18}{name:17}{ratio:.2f} times PyTorch's time")
    for name, ms in _first_calls_ms().items():
        print(f"a new shape of {name:19}{statistics.median(ms):5.2f} ms in the median, {max(ms):.2f} at worst")


if __name__ == "__main__":
    main()
