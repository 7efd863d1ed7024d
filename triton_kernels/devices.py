"""Where the kernels can run, by asking Triton's driver; and what a machine lacks if that driver cannot start."""

import contextlib
import functools
import subprocess
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import triton
from triton.backends import backends
from triton.backends.driver import GPUDriver

from tiling.gpu.launches import Target
from triton_kernels import internals
from triton_kernels.kernels import language

INTERPRETED = bool(language.INTERPRETED)


@internals.constant_when_compiled
def accepts(device: torch.device) -> bool:
    """Whether the kernels can run on tensors of `device`. Raises if they should, but Triton lacks something."""
    return INTERPRETED or _serves(internals.started_driver(), device)


@functools.cache
def _serves(driver: Any, device: torch.device) -> bool:
    if device.type != "cuda" and (isinstance(driver, GPUDriver) if driver else not _finds_a_driver_for_no_gpu()):
        return False
    try:
        return bool(device.type == (driver or triton.runtime.driver.active).get_active_torch_device().type)
    except Exception:
        with naming_what_is_missing():
            raise


def _finds_a_driver_for_no_gpu() -> bool:
    """Starting or asking a GPU's driver would initialise CUDA, which a tensor elsewhere must not do."""
    return any(not issubclass(found.driver, GPUDriver) and found.driver.is_active() for found in backends.values())


@contextlib.contextmanager
def naming_what_is_missing() -> Iterator[None]:
    """Around the steps in which Triton finds the GPU's libraries, and builds its launcher from C."""
    try:
        yield
    except (RuntimeError, AssertionError, OSError, subprocess.CalledProcessError) as error:
        header = Path(sysconfig.get_path("include"), "Python.h")
        if "C compiler" in str(error):
            cause = "it needs a C compiler. Install gcc or clang, or set CC to one"
        elif isinstance(error, subprocess.CalledProcessError) and not header.exists():
            cause = f"it needs {header}. Install Python's development headers, such as the package python3-dev"
        elif isinstance(error, subprocess.CalledProcessError):
            cause = f"its launcher, which needs Python.h and libcuda.so.1, did not build. {error}"
        elif "0 active drivers" in str(error):
            cause = "it finds no GPU driver. Check that libcuda.so.1 can be loaded, or on ROCm that Triton is ROCm's"
        else:
            cause = str(error)
        raise RuntimeError(f"Triton cannot launch on this GPU: {cause}") from error


def target() -> Target:
    if INTERPRETED:
        return Target(few_programs=True)
    return Target(warp_size=triton.runtime.driver.active.get_current_target().warp_size)
