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
from tilebridge.cases.case import Case
from tilebridge.running.tensors import forward_input
from tiling import families
from tiling.families.nearest import Upsample
from tiling.families.padding import Pad
from tiling.families.unfold import Unfold
from tiling.families.weighted import Resize
from tiling.gpu.launches import Target, plan_dense_launch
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
_GRAD = "upsample_nearest2d_grad"
NEW_SHAPES: dict[str, tuple[str, Callable[[int], dict[str, Any]]]] = {
    "images": ("upsample_nearest", lambda n: dict(input_shape=(2, 64, n, 300 - n), output_size=(2 * n, 600 - 2 * n))),
    "uneven gradients": (_GRAD, lambda n: dict(input_shape=(2, 64, n, 300 - n), output_size=224)),
    "pad gradients": ("circular_pad_grad", lambda n: dict(input_shape=(2, 64, n, 300 - n), pad=(1,) * 4)),
    "audio ×3": ("upsample_nearest", lambda n: dict(input_shape=(1, 2, 4001 * n), output_size=12003 * n, scales=3)),
    "audio ×5 gradients": (_GRAD, lambda n: dict(input_shape=(1, 2, 4001 * n), output_size=20005 * n)),
    "windows": ("unfold_grad", lambda n: dict(input_shape=(64, 11 * n + 24), dim=1, size=25, step=1)),
    "inner windows": ("unfold_grad", lambda n: dict(input_shape=(32, 11 * n + 24, 21), dim=1, size=25, step=1)),
    "linear gradients": ("resize_grad", lambda n: dict(input_shape=(8, 64, n, n), output_size=512, mode="bilinear")),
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


def _new_shape_ms(op: str, keywords: dict[str, Any]) -> tuple[float, float]:
    """To check and plan it, and for its whole first call if its kernel is compiled. Each is the fastest of a few."""

    def plan() -> None:
        plan_dense_launch(families.problem(op, dtype="float32", **keywords), Target())

    def fastest(call: Call) -> float:
        return 1e3 * min(timeit.repeat(call, launch_cache.clear, number=1, repeat=4))

    case = Case.of(op, dtype="float32", **keywords)
    return fastest(plan), fastest(partial(case.call, triton_kernels, torch.empty(case.problem.operand_shape)))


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
    for name, (op, keywords) in NEW_SHAPES.items():
        found = zip(*(_new_shape_ms(op, keywords(n)) for n in range(100, 200, 3)), strict=True)
        for what, ms in zip(("planning", "first call"), found, strict=True):
            print(f"{name:19}{what:11}{statistics.median(ms):5.2f} ms in the median, {max(ms):.2f} at worst")


if __name__ == "__main__":
    main()
