"""The backends that can run a case on this machine. Importing this module imports torch."""

import importlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from tilebridge.cases.case import Case
from tilebridge.running import tensors


class Backend(NamedTuple):
    device: str
    run: Callable[[Case, np.ndarray], np.ndarray]


def interpret_without_a_gpu() -> None:
    """For a command's start: Triton reads the variable when it is imported."""
    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"


def find(name: str, platform: Any) -> Backend | None:
    """The backend, or None if this machine lacks its device."""
    if name.startswith("triton"):
        return _triton(platform if name == "triton_ascend" else None)
    if name == "pytorch_gpu":
        return _pytorch("cuda", torch.cuda.get_device_name()) if torch.cuda.is_available() else None
    if name == "pytorch_npu":  # untested: this project has never run on an NPU
        try:
            return _pytorch("npu", "npu") if importlib.import_module("torch_npu").npu.is_available() else None
        except (ImportError, OSError):
            return None
    return _pytorch("cpu", "cpu")


def _pytorch(device: str, label: str) -> Backend:
    def run(case: Case, operand: np.ndarray) -> np.ndarray:
        return tensors.to_array(tensors.pytorch(case.problem, tensors.to_tensor(operand, case.problem.layout, device)))

    return Backend(label, run)


def _triton(platform: Any) -> Backend:
    import triton_kernels
    from triton_kernels.devices import INTERPRETED

    device = "cuda" if torch.cuda.is_available() and not INTERPRETED else "cpu"

    def run(case: Case, operand: np.ndarray) -> np.ndarray:
        tensor = tensors.to_tensor(operand, case.problem.layout, device)
        return tensors.to_array(case.call(triton_kernels, tensor, **({"platform": platform} if platform else {})))

    return Backend("cpu (interpreter)" if device == "cpu" else torch.cuda.get_device_name(), run)
