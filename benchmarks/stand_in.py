"""A Triton driver for a GPU that is not there: it compiles the real launches, and runs none."""

from collections.abc import Callable
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget

TARGETS = {"sm_80": ("cuda", 80, 32), "sm_90": ("cuda", 90, 32), "gfx942": ("hip", "gfx942", 64)}


class StandInDriver:
    """Its tensors live on the CPU. Only one driver can serve a process, and only one without TRITON_INTERPRET."""

    def __init__(self, target: str) -> None:
        self.target, self.utils = GPUTarget(*TARGETS[target]), self
        self.kernels: list[Any] = []  # each once, as it is loaded
        triton.runtime.driver.set_active(self)

    def get_current_target(self) -> GPUTarget:
        return self.target

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_device_properties(self, device: int) -> dict[str, int]:
        return {"max_shared_mem": 65536}

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[Any, ...]:
        self.kernels.append(binary)
        return object(), binary, 0, 0, 1024

    def unload_module(self, module: Any) -> None:
        pass

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        return lambda *arguments: None
