"""The script that runs an exported case. It needs only PyTorch, since the NPU's host may have nothing of ours."""

from tilebridge.cases.case import Case
from tiling.layouts import dense_strides

_SCRIPT = '''\
"""Runs {op} on input.bin with PyTorch, and saves the result beside it.

    python run_case.py npu    # or cuda, cpu, npu:1, ...
"""

import argparse
from pathlib import Path

import torch

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("device")
parser.add_argument("dump", nargs="?", type=Path, help="the .pt file to write (default: named after the device)")
options, folder = parser.parse_args(), Path(__file__).parent
dump = options.dump or folder / (options.device.replace(":", "") + ".pt")
if options.device.startswith("npu"):
    import torch_npu  # noqa: F401

data = bytearray((folder / "input.bin").read_bytes())
flat = torch.frombuffer(data, dtype=torch.{dtype}) if data else torch.empty(0, dtype=torch.{dtype})
operand = flat.as_strided({operand_shape}, {operand_strides}).to(options.device)
{steps}
torch.save(result.detach().cpu(), dump)
print(f"Wrote {{dump}}. Judge it with: tilebridge compare --case {{folder}} --dump {{dump}} --tolerance rounding")
'''
_FORWARD = "x = operand\nresult = {forward}"
_BACKWARD = """\
x = operand.new_empty_strided({shape}, {strides}).zero_().requires_grad_()
(result,) = torch.autograd.grad({forward}, x, operand)"""


def script(case: Case) -> str:
    problem = case.problem
    shape, operand_shape, layout = problem.input_shape, problem.operand_shape, problem.layout
    steps = (_BACKWARD if problem.backward else _FORWARD).format(
        forward=case.family.pytorch_source(), shape=shape, strides=dense_strides(shape, layout)
    )
    strides = dense_strides(operand_shape, layout)
    return _SCRIPT.format(
        op=case.op, dtype=problem.dtype, operand_shape=operand_shape, operand_strides=strides, steps=steps
    )
