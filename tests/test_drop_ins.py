"""`interpolate` and `pad` can be patched over PyTorch's."""

import pytest
import torch
import torch.nn.functional as F

import triton_kernels as tk
from tests.support import DEVICE, python, recorded_launches
from tests.test_pytorch import gradient, random


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.pad(x, (1, 2)),
        lambda x: F.pad(x, (1, 2, 0, 0, 1, 0, 0, 1), value=3.0),
        lambda x: F.pad(x.cdouble(), (1, 1, 1, 1), "reflect"),
        lambda x: F.interpolate(x, 3, mode="area"),
        lambda x: F.interpolate(x, 3, mode="bilinear", antialias=True),
        lambda x: F.interpolate(x.abs().byte().cpu(), 7, mode="bilinear"),
        lambda x: F.interpolate(x, scale_factor=torch.tensor(2.0), recompute_scale_factor=True),
        lambda x: F.interpolate(torch.quantize_per_tensor(x.float().cpu(), 0.1, 0, torch.qint8), 7).dequantize(),
        lambda x: torch.nn.ZeroPad2d(1)(x),
    ],
)
@pytest.mark.filterwarnings("ignore:.*quantize")
def test_what_we_do_not_take_goes_to_pytorch(call, monkeypatch):
    x = random(2, 3, 4, 5)
    expected = call(x)
    monkeypatch.setattr(F, "interpolate", tk.interpolate), monkeypatch.setattr(F, "pad", tk.pad)
    with recorded_launches() as launches, torch.device(DEVICE):  # a mode, which calls the patched function again
        assert torch.equal(call(x), expected)
    assert not launches


def test_a_cpu_tensor_without_the_interpreter_goes_to_pytorch():
    code = """import torch, tiling, triton_kernels as tk
x = torch.ones(1, 1, 2)
print(tk.pad(tk.interpolate(x, 3, mode="linear"), (1, 1), "circular").tolist(), tk.__version__ == tiling.__version__)
tk.upsample_nearest(x, 4)"""
    finished = python("-c", code)
    assert finished.stdout == "[[[1.0, 1.0, 1.0, 1.0, 1.0]]] True\n"
    assert "RuntimeError: x is on cpu" in finished.stderr and "TRITON_INTERPRET=1" in finished.stderr


class Rescale(torch.nn.Module):
    def __init__(self, module, mode):
        super().__init__()
        self.interpolate, self.mode = module.interpolate, mode

    def forward(self, x, y):
        scale = y.shape[-1] / x.shape[-1] if y.dim() else y.item()
        return self.interpolate(x, scale_factor=scale, mode=self.mode, recompute_scale_factor=True)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("tracer", ["compile", "export"])
@pytest.mark.parametrize(
    "scales", [(random(9), random(14)), (torch.tensor(1.5), torch.tensor(2.25))], ids=["size", "item"]
)
def test_a_symbolic_scale(scales, tracer, mode):
    ours, theirs, inputs = Rescale(tk, mode), Rescale(F, mode), [random(2, 3, 4, 6), random(2, 3, 5, 7)]
    torch.compiler.reset()
    if tracer == "compile":
        traced = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    else:
        free = torch.export.Dim.DYNAMIC
        shapes = {2: free, 3: free}, {0: free} if scales[0].dim() else None
        traced = torch.export.export(ours, (inputs[0], scales[0]), dynamic_shapes=shapes).module()
    for x, y, stance in zip(inputs, scales, ["default", "fail_on_recompile"], strict=True):
        items = torch._dynamo.config.patch(capture_scalar_outputs=True)
        with items, torch.compiler.set_stance(stance), recorded_launches() as launches:
            result = gradient(lambda x, y=y: traced(x, y), x)
        torch.testing.assert_close(result, gradient(lambda x, y=y: theirs(x, y), x))
        assert len(launches) == 2
