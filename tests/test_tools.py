"""Each cell of the table of PyTorch's tools in docs/pytorch.md."""

import contextlib
import re
from functools import partial

import pytest
import torch
import torch.distributed as distributed
import torch.nn.functional as F
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode

import triton_kernels as tk
from tests.support import DEVICE, ROOT, deterministic, jit_trace, recorded_launches
from tests.test_pytorch import random

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated", "ignore::FutureWarning")

WAYS = "functions", "switch", "backend"
SHAPE, RESULT = (2, 2, 3, 4), (2, 2, 8, 10)


class Model(torch.nn.Module):
    """With nothing for which Inductor would have to compile C++."""

    def __init__(self, module):
        super().__init__()
        self.interpolate, self.pad = module.interpolate, module.pad

    def forward(self, x):
        return self.pad(self.interpolate(x, scale_factor=2, mode="bilinear"), (1, 1, 1, 1), "circular")


def both_ways(function, x):
    y = function(x := x.detach().requires_grad_())
    y.backward(random(*y.shape).to(y.dtype))
    return y, x.grad


def double_backward(model, compiled, x):
    y, grad = compiled(model)(x := x.requires_grad_()), random(*RESULT).requires_grad_()
    return torch.autograd.grad(torch.autograd.grad(y, x, grad, create_graph=True), grad, x)


def transforms(model, compiled, x):
    return compiled(torch.vmap(lambda x, grad: torch.func.vjp(model, x)[1](grad)))(x[None], random(1, *RESULT))


def onnx(model, compiled, x):
    reference = pytest.importorskip("onnx.reference")
    program = torch.onnx.export(model.eval(), (x,), dynamo=True, verbose=False)
    return torch.from_numpy(reference.ReferenceEvaluator(program.model_proto).run(None, {"x": x.cpu().numpy()})[0])


def within(context):
    def tool(model, compiled, x):
        with context():
            return both_ways(compiled(model), x)

    return tool


def checkpointed(model, compiled, x):
    selective = partial(create_selective_checkpoint_contexts, [torch.ops.aten.mm.default])
    return both_ways(compiled(lambda x: checkpoint(model, x, use_reentrant=False, context_fn=selective)), x)


def sharded(model, compiled, x):
    if model.pad is F.pad and not tk.routing().families:
        return [both_ways(model, x)] * 2  # to compare with
    distributed.init_process_group(
        "gloo" if DEVICE == "cpu" else "nccl", store=distributed.HashStore(), rank=0, world_size=1
    )
    try:
        mesh, results = init_device_mesh(DEVICE, (1,)), []
        for axis in (0, 1):
            part, grad = (distribute_tensor(each, mesh, [Shard(axis)]) for each in (x, random(*RESULT)))
            y = compiled(model)(part.requires_grad_())
            results.append((y, torch.autograd.grad(y, part, grad)[0]))
            assert [each.placements for each in results[-1]] == [part.placements] * 2
        return [tuple(each.to_local() for each in pair) for pair in results]
    finally:
        distributed.destroy_process_group()


TOOLS = {
    "backward": within(contextlib.nullcontext),
    "double backward": double_backward,
    "`torch.func`": transforms,
    "`torch.compile`": lambda model, compiled, x: both_ways(torch.compile(model, backend="aot_eager"), x),
    "`torch.export`": lambda model, compiled, x: both_ways(torch.export.export(model, (x,)).module(), x),
    "`torch.jit.trace`": lambda model, compiled, x: both_ways(jit_trace(model, x, check_trace=False), x),
    "`torch.fx.symbolic_trace`": lambda model, compiled, x: both_ways(torch.fx.symbolic_trace(model), x),
    "ONNX export": onnx,
    "autocast": within(partial(torch.autocast, DEVICE)),
    "deterministic mode": within(deterministic),
    "selective checkpointing": checkpointed,
    "`FlopCounterMode`": within(partial(FlopCounterMode, display=False)),
    "DTensor": sharded,
}


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def cells():
    table = (ROOT / "docs/pytorch.md").read_text().split("| tool |")[1].split("\n\n")[0].splitlines()[2:]
    for tool, *row in (re.split(r"\s*\|\s*", line)[1:-1] for line in table):
        yield from (
            pytest.param(tool, *cell, id=f"{tool}-{cell[0]}") for cell in zip(WAYS, row, strict=True) if cell[1]
        )


@pytest.mark.slow
@pytest.mark.parametrize(("tool", "way", "promise"), list(cells()))
def test_cell(tool, way, promise):
    torch.compiler.reset()
    expected = TOOLS[tool](Model(F), lambda model: model, random(*SHAPE))
    compiled = partial(torch.compile, backend=tk.backend) if way == "backend" else lambda model: model
    torch.compiler.reset()
    with recorded_launches() as launches, tk.enabled() if way == "switch" else contextlib.nullcontext():
        if promise == "refused":
            with pytest.raises(RuntimeError, match="double backward"):
                TOOLS[tool](Model(F), compiled, random(*SHAPE))
            return
        result = TOOLS[tool](Model(tk if way == "functions" else F), compiled, random(*SHAPE))
    torch.testing.assert_close(result, expected, rtol=1e-6, atol=1e-6)  # ONNX keeps a scale in single precision
    kinds = {axis.FUNCTIONS.name.split(".")[0] for launch in launches for axis in launch.axes} - {"trivial"}
    assert kinds == {"ours": {"weighted", "pad"}, "PyTorch's": set()}[promise]
