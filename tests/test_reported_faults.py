"""Small inputs of the kinds that broke other implementations."""

import builtins
import json
import math
from pathlib import Path

import numpy as np
import pytest

import reference
import triton_kernels
from tests.support import DEVICE
from tilebridge.running.tensors import to_array, to_tensor

FAULTS = [json.loads(line) for line in (Path(__file__).parent / "data/reported-faults.jsonl").read_text().splitlines()]


def call(backend, op, problem, operand):
    """Unlike `Case.call`, this leaves every check to the backend."""
    function = getattr(backend, op)
    if "pad" in problem:
        return function(operand, problem["pad"])
    if op == "unfold_grad":
        return function(operand, problem["input_shape"], problem["dim"], problem["size"], problem["step"])
    shape = problem["output_size" if op == "upsample_nearest" else "input_shape"]
    return function(operand, shape, scales=problem["scales"], exact=problem.get("exact", False))


@pytest.mark.parametrize("backend", [reference, triton_kernels], ids=lambda backend: backend.__name__)
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault["fault"])
def test_reported_fault(fault, backend):
    count = math.prod(fault["operand_shape"])
    values = np.ones(count) if fault["data"] == "ones" else np.arange(1, count + 1)
    operand = values.astype(fault["problem"]["dtype"]).reshape(fault["operand_shape"])
    if backend is triton_kernels:
        operand = to_tensor(operand, device=DEVICE)
    if "raises" in fault:
        with pytest.raises(getattr(builtins, fault["raises"])):
            call(backend, fault["op"], fault["problem"], operand)
        return
    result = call(backend, fault["op"], fault["problem"], operand)
    result = to_array(result) if backend is triton_kernels else result
    assert fault["op"] == "upsample_nearest" or list(result.shape) == fault["problem"]["input_shape"]
    np.testing.assert_array_equal(result.ravel(), fault["expect"])
