"""What the tests share: running a case on tensors, judging it, and choosing how launches are tiled."""

import contextlib
import dataclasses
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import reference
import triton_kernels
from reference.accuracy import Errors, summing_error
from tests.emulating import emulated
from tilebridge.judging.expectation import Expectation
from tilebridge.running.tensors import to_array, to_tensor
from tiling.gpu.tiles import TILES
from triton_kernels import devices, launch_cache, launcher

ROOT = Path(__file__).parents[1]
ON_GPU = not devices.INTERPRETED and torch.cuda.is_available()
EMULATED = not devices.INTERPRETED and not ON_GPU
DEVICE = "cuda" if ON_GPU else "cpu"
FLOATS = ("float32", "float16", "bfloat16", "float64")
STYLES = {
    **{name: {"tile": name} for name in TILES},
    "tuned": {"tuned_from": 0, "few_programs": False},
    "large": {"tuned_from": 0, "large_from": 0, "few_programs": False},
    "large stream": {"tile": "stream", "large_from": 0, "few_programs": False},
    "large stepping stream": {"tile": "stepping stream", "large_from": 0, "few_programs": False},
    "tuned, few programs": {"tuned_from": 0},
}

without_a_gpu = pytest.mark.skipif(ON_GPU, reason="minutes of compiling that a GPU adds nothing to")


@contextlib.contextmanager
def recorded_launches():
    launches, launch = [], launcher.Launcher.__call__

    def record(self, operand, result):
        launches.append(self.launch)
        launch(self, operand, result)

    with mock.patch.object(launcher.Launcher, "__call__", record):
        yield launches


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def jit_trace(*arguments, **options):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no torch.jit.trace")
    return torch.jit.trace(*arguments, **options)


def operand_of(case, seed=0, device=DEVICE):
    return to_tensor(case.random_operand(seed), case.problem.layout, device)


def run(case, operand, style=None, **options):
    """Through the public function; or with a style, on that style's tiles. "tuned" has those of large GPU tensors."""
    if style is None:
        return case.call(triton_kernels, operand, **options)
    platform, blocks, out = (options.get(name) for name in ("platform", "blocks", "out"))
    plan, target = platform and case.plan(platform), dataclasses.replace(devices.target(), **STYLES[style])
    shape, strides, launch = launch_cache.prepare(case.problem, operand, out, plan, blocks and tuple(blocks), target)
    result = operand.new_empty_strided(shape, strides) if out is None else out
    if launch:
        launch(operand, result)
    return result


def unaligned(tensor):
    """A copy with the same strides, one element past an aligned address."""
    return tensor.new_zeros(1 + tensor.numel()).as_strided(tensor.shape, tensor.stride(), 1).copy_(tensor)


def thinned(cases, every):
    """On other versions of Triton, only every so many."""
    return cases[:: every if "COMPILED_ONLY" in os.environ else 1]


def here(check, *arguments):
    check(*arguments)


def here_and_compiled(check, *arguments):
    """With COMPILED_ONLY, which CI sets for other versions of Triton, the interpreter is spared."""
    (emulated if "COMPILED_ONLY" in os.environ and not ON_GPU else in_both)(check, *arguments)


def in_both(check, *arguments):
    """Runs `check`, which returns a tensor. Without a GPU it runs as compiled code too, and must give the same one."""
    compiled = None if ON_GPU else emulated(check, *arguments)  # first, on arguments that nothing has written to
    result = check(*arguments)
    if not ON_GPU:
        assert_same(compiled, result)


def assert_right(case, operand, result):
    """A copy keeps its bits; a sum lies within the documented bound of the reference."""
    values, got = to_array(operand), to_array(result)
    assert (got.shape, got.dtype) == (case.problem.result_shape, values.dtype)
    expected = case.call(reference, values)
    if not case.problem.sums:
        assert got.tobytes() == expected.tobytes()
        return
    if case.op.startswith("resize"):  # some weights are negative
        whole = Expectation(case, values).terms(tuple(slice(0, length) for length in got.shape))
        terms, magnitudes = whole.counts(), whole.total(np.abs)
    else:
        terms, magnitudes = (case.call(reference, np.asarray(of(values))) for of in (np.ones_like, np.abs))
    wrong = Errors(got, expected).wrong(summing_error(terms, magnitudes, got.dtype))
    assert not wrong.any(), f"{wrong.sum()} wrong, first at {np.argwhere(wrong)[0]}"


def assert_same(a, b):
    """Equal but for the sign of a zero and the payload of a NaN."""
    np.testing.assert_array_equal(to_array(a).astype(np.float64), to_array(b).astype(np.float64), strict=True)


def python(*arguments, interpret=False, **options):
    """Runs Python in the checkout. One process cannot both interpret and compile."""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    environment |= {"TRITON_INTERPRET": "1"} if interpret else {}
    environment |= options.pop("env", {})
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False, **options)
