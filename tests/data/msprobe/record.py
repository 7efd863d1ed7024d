"""Makes the dumps of msprobe that the tests and the walkthrough read. It needs mindstudio-probe, here 26.2.0.

python tests/data/msprobe/record.py
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

HERE = Path(__file__).parent
WALKTHROUGH = HERE.parents[2] / "docs" / "dump"
KEPT = re.compile(r"Functional\.(pad|interpolate|upsample|unfold)|Tensor\.unfold|Module.*CircularPad")


class Assorted(nn.Module):
    def __init__(self):
        super().__init__()
        self.wrap, self.up = nn.CircularPad2d(1), nn.Upsample(scale_factor=2)
        self.conv = nn.Conv2d(3, 3, 3, padding=1, padding_mode="circular")

    def forward(self, x):
        x = self.up(self.wrap(self.conv(x)))
        volume = F.pad(x[..., :4, :4].unflatten(0, (1, 2)), (1,) * 6, "reflect")
        results = [
            F.interpolate(input=x[..., :5, :5], scale_factor=1.7, mode="nearest-exact"),
            F.interpolate(x[0, :, :1], scale_factor=1.7, recompute_scale_factor=True),
            F.interpolate(volume[..., :2, :2], size=volume.shape[2:]),
            F.pad(x[0, 0], [40, -1], mode="replicate"),
            F.pad(x[0, 0], (1, 1)),
            x.flatten(1).unfold(dimension=1, size=96, step=32),
            F.unfold(x[:1, :1], 2),
            F.interpolate(x[:1, :, :5, :6], (9, 17), mode="bilinear"),
            F.interpolate(x[:1, :, :5, :6], None, 1.5, "bicubic", True),
            F.interpolate(x[:1, :1], 3, mode="area"),
        ]
        return torch.cat([result.flatten() for result in results])


def periodic():
    layers = nn.Conv2d(2, 20, 1), nn.CircularPad2d(1), nn.Conv2d(20, 2, 3), nn.Upsample(scale_factor=2)
    return nn.Sequential(*layers)


DUMPS = {
    "tensors": (HERE / "tensors", "tensor", "mix", Assorted, (2, 3, 4, 4), torch.bfloat16),
    "statistics": (HERE / "statistics", "statistics", "L1", periodic, (4, 2, 8, 8), torch.float16),
    "walkthrough": (WALKTHROUGH, "tensor", "mix", periodic, (4, 2, 8, 8), torch.float16),
}


def record(folder, task, level, build, shape, dtype, scratch):
    from msprobe.pytorch import PrecisionDebugger

    settings = {"task": task, "dump_path": str(scratch / "dump"), "level": level, "risk_level": "ALL"}
    (scratch / "config.json").write_text(json.dumps(settings | {"rank": [], "step": [], task: {"data_mode": ["all"]}}))
    debugger = PrecisionDebugger(config_path=str(scratch / "config.json"))
    torch.manual_seed(0)
    model, x = build().to(dtype), torch.randn(shape).to(dtype).requires_grad_()
    debugger.start(model=model)
    y = model(x)
    y.backward(torch.randn_like(y))
    debugger.stop()

    (made,), target = (scratch / "dump").glob("step0/*"), folder / "step0" / "rank"
    shutil.rmtree(folder, ignore_errors=True)
    target.mkdir(parents=True)
    for path in [made / "dump.json", made / "construct.json"]:  # stack.json has only paths of this machine
        (target / path.name).write_text(json.dumps(json.loads(path.read_text().replace(str(made), "/dump"))) + "\n")
    for path in made.glob("dump_tensor_data/*"):
        if KEPT.match(path.name):
            (target / "dump_tensor_data").mkdir(exist_ok=True)
            shutil.copyfile(path, target / "dump_tensor_data" / path.name)


def plant_a_fault():
    """The block that owns channels 14 and 15 of image 1 forgets the right-hand pad."""
    stem = WALKTHROUGH / "step0/rank/dump_tensor_data/Module.1.CircularPad2d.backward.0"
    grad, result = (torch.load(f"{stem}.{side}.0.pt") for side in ("input", "output"))
    grad[1, 14:16, :, -1] = 0
    x = torch.zeros_like(result, requires_grad=True)
    torch.save(torch.autograd.grad(F.pad(x, (1,) * 4, "circular"), x, grad)[0], f"{stem}.output.0.pt")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        with tempfile.TemporaryDirectory() as scratch:
            record(*DUMPS[sys.argv[1]], Path(scratch))
    else:
        for name in DUMPS:  # a process can have only one debugger
            subprocess.run([sys.executable, __file__, name], check=True)
        plant_a_fault()
