"""`python -m tests.orders STEP...` switches on and off between tracers, and holds every family to eager PyTorch."""

import sys

import torch
import torch.nn.functional as F

import triton_kernels
from tests.support import DEVICE


class EveryFamily(torch.nn.Module):
    def forward(self, x):
        parts = [F.pad(x, (1, 2), mode) for mode in ("circular", "reflect", "replicate")]
        parts += [F.interpolate(x, scale_factor=2, mode=mode) for mode in ("nearest", "nearest-exact")]
        return sum(part.square().sum() for part in [*parts, x.unfold(2, 2, 1)]) + 10 * x.sum()


def value_and_gradient(function):
    x = torch.tensor([[[1.0, 2, 4]]], device=DEVICE, requires_grad=True)
    value = function(x)
    return value.item(), torch.autograd.grad(value, x)[0].tolist()


def exported(model):
    program = torch.export.export(model, (torch.ones(1, 1, 3, device=DEVICE),))
    decomposed, x = program.run_decompositions(), torch.arange(3.0, device=DEVICE).view(1, 1, 3)
    assert "tilebridge" not in str(decomposed.graph)
    assert decomposed.module()(x) == model(x)  # PyTorch cannot differentiate that form
    return program.module()


TRACERS = {
    "eager": lambda model: model,
    "compile": lambda model: torch.compile(model, fullgraph=True, backend="aot_eager"),
    "inductor": lambda model: torch.compile(model, fullgraph=True),
    "export": exported,
}

if __name__ == "__main__":
    expected = value_and_gradient(EveryFamily())
    for at, step in enumerate(sys.argv[1:]):
        if step in ("on", "off"):
            triton_kernels.enable() if step == "on" else triton_kernels.disable()
        else:
            torch.compiler.reset()
            result = value_and_gradient(TRACERS[step](EveryFamily()))
            assert result == expected, (at, step, result, expected)
