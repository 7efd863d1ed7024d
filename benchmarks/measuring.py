"""Measures one workload, or one training step, against its rivals."""

import contextlib
from functools import partial
from typing import Any

import torch
from torch import nn

import triton_kernels
from benchmarks import host
from benchmarks.checking import Checker
from benchmarks.timing import Call, Meter, Synchronises
from benchmarks.workloads import Workload
from tilebridge.running.tensors import forward_input, pytorch_function
from tiling.problems import Problem

PLATFORM = "ascend910b2"


def _eager(problem: Problem, operand: torch.Tensor) -> Call:
    """PyTorch's forward, or only the backward of it, through autograd."""
    if not problem.backward:
        return partial(pytorch_function(problem), operand)
    x = forward_input(problem, operand)
    y = pytorch_function(problem)(x)
    return lambda: torch.autograd.grad(y, x, operand, retain_graph=True)[0]


def _deterministic(problem: Problem, operand: torch.Tensor) -> Call | None:
    """Eager PyTorch in deterministic mode, or None where it has no such gradient."""

    def within(function: Call) -> Any:
        torch.use_deterministic_algorithms(True)
        try:
            return function()
        finally:
            torch.use_deterministic_algorithms(False)

    call = partial(within, within(partial(_eager, problem, operand)))
    try:
        call()
    except RuntimeError as error:
        if "deterministic implementation" in str(error):
            return None
        raise
    return call


def _compiled(problem: Problem, operand: torch.Tensor, compiler: str) -> Call:
    """A backward is compiled as a function of the operand: a compiled model's would first copy a strided one."""
    function = pytorch_function(problem)
    if problem.backward:
        forward, x = function, forward_input(problem, operand).detach()

        def function(grad: torch.Tensor) -> torch.Tensor:
            return torch.func.vjp(forward, x)[1](grad)[0]

    torch.compiler.reset()
    return partial(torch.compile(function, backend=compiler, dynamic=False, fullgraph=True), operand)


def measure(workload: Workload, device: torch.device, meter: Meter, compiler: str | None) -> dict[str, Any]:
    """A wrong result of ours is recorded as such, and not timed."""
    problem, operand = workload.case.problem, workload.empty_operand(device)
    operand.copy_(torch.randn(operand.shape, generator=torch.Generator(device).manual_seed(0), device=device))
    calls: dict[str, Call] = {
        "ours": partial(workload.run, operand),
        "eager": _eager(problem, operand),
    }
    if "key" in workload.case.plan_summary(PLATFORM):
        calls["ascend_split"] = partial(workload.run, operand, PLATFORM)
    if deterministic := _deterministic(problem, operand):
        calls["deterministic"] = deterministic
    if compiler:
        calls["compiled"] = _compiled(problem, operand, compiler)

    checker, ours = Checker(problem, operand), ("ours", "ascend_split")
    right = {name: checker.is_right(call(), rounds_often=name not in ours) for name, call in calls.items()}
    del checker
    timed = {name: call for name, call in calls.items() if right[name] or name not in ours}
    source = torch.randint(256, (workload.bytes // 2,), dtype=torch.uint8, device=device)
    copy = partial(torch.empty_like(source).copy_, source)
    times, by_the_wall_clock = {}, []
    for name, call in (timed | {"copy": copy}).items():
        try:
            times[name] = meter.device_us(call)
        except Synchronises:
            times[name] = meter.wall_us(call, 5)
            by_the_wall_clock.append(name)
    row = {
        "name": workload.name,
        "group": workload.group,
        **workload.case.describe(),
        "bytes": workload.bytes,
        "right": right,
        "us": times,
        "by_the_wall_clock": by_the_wall_clock,
        "extra_bytes": {name: meter.extra_bytes(call) for name, call in timed.items()},
    }
    if workload.group == "tiny":
        row["host_us"] = host.times(problem, device, meter.host_us)
        row["graph_replays"] = meter.replays(calls["ours"])
    return row


def training_step(device: torch.device, meter: Meter, side: int, channels: int) -> dict[str, Any]:
    """One step of SGD on a small periodic encoder and decoder, with the switch on and off."""
    torch.manual_seed(0)
    layers: list[nn.Module] = []
    for inputs, outputs, stride in [(3, channels, 1), (channels, channels, 2), (channels, channels, 1)]:
        layers += [nn.Conv2d(inputs, outputs, 3, stride, 1, padding_mode="circular"), nn.SiLU()]
    model = nn.Sequential(*layers, nn.Upsample(scale_factor=2), nn.ReflectionPad2d(1), nn.Conv2d(channels, 3, 3))
    images = torch.randn(8, 3, side, side, device=device)
    optimizer = torch.optim.SGD(model.to(device).parameters(), lr=1e-3)

    def gradients() -> list[torch.Tensor]:
        return list(torch.autograd.grad(nn.functional.mse_loss(model(images), images), list(model.parameters())))

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(images), images).backward()
        optimizer.step()

    stock = gradients()
    with triton_kernels.enabled():  # convolutions may use TF32, and their backward may vary from run to run
        right = all(bool((a - b).norm() <= 1e-2 * b.norm()) for a, b in zip(gradients(), stock, strict=True))
    times = {}
    for name, switch in (("eager", contextlib.nullcontext()), ("ours", triton_kernels.enabled())):
        with switch:
            times[name] = meter.wall_us(step)
    return {"name": "training_step", "group": "model", "right": {"ours": right}, "us": times}
