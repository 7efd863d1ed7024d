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

import torch
import torch.nn.functional as F

import triton_kernels
from benchmarks.timing import Call
from tilebridge.running.tensors import forward_input
from tiling import families
from tiling.families.nearest import Upsample
from tiling.families.padding import Pad
from tiling.families.unfold import Unfold
from tiling.problems import Problem

_ROUNDS = 15
_small = partial(families.problem, dtype="float32", input_shape=(1, 2, 4, 4))
PROBLEMS = {
    "upsample": _small("upsample_nearest", output_size=(8, 8)),
    "circular_pad": _small("pad", pad=(1, 1, 1, 1), mode="circular"),
    "reflection_pad": _small("pad", pad=(1, 1, 1, 1), mode="reflect"),
    "unfold": _small("unfold_grad", dim=3, size=2, step=1),
}


def _as_models_call_it(problem: Problem, module: ModuleType) -> Callable[[torch.Tensor], torch.Tensor]:
    if isinstance(problem, Upsample):
        return partial(module.interpolate, size=problem.output_size, mode="nearest" + "-exact" * problem.exact)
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
    return 1e6 * min(timeit.repeat(call, number=100, repeat=5)) / 100


def main() -> None:
    from ptx_emulator import CompilingDriver

    CompilingDriver("sm_90")
    torch.set_num_threads(1)
    for family, problem in PROBLEMS.items():
        rounds = [times(problem, torch.device("cpu"), _fastest_us) for _ in range(_ROUNDS)]
        us = {name: statistics.median(found[name] or 0 for found in rounds) for name in rounds[0]}
        for name in (name for name in us if not name.startswith("eager")):
            theirs = us["eager_autograd" if name.endswith("autograd") else "eager"]
            print(f"{family:16}{name:17}{us[name]:6.1f} µs, {us[name] / theirs:.2f} times PyTorch's {theirs:.1f}")


if __name__ == "__main__":
    main()
