"""Triton drivers for a GPU that is not there. Their tensors are CPU tensors, and they need TRITON_INTERPRET unset."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from ptx_emulator import machine, ptx
from ptx_emulator.arithmetic import TYPES
from ptx_emulator.launch import WARP, Fault, Launch

TARGETS = {"sm_80": ("cuda", 80, 32), "sm_90": ("cuda", 90, 32), "gfx942": ("hip", "gfx942", 64)}
_SCALARS = {"i1": "u8", "u1": "u8", "fp16": "f16", "fp32": "f32", "fp64": "f64"}


class CompilingDriver:
    """Becomes Triton's driver, compiles each launch for `target`, and runs none."""

    def __init__(self, target: str) -> None:
        self.target, self.utils = GPUTarget(*TARGETS[target]), self
        self.binaries: list[bytes] = []  # each once, as it is loaded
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
        return {"max_shared_mem": 65536}  # the least of the targets

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[Any, ...]:
        self.binaries.append(binary)
        return object(), binary, 0, 0, 1024

    def unload_module(self, module: Any) -> None:
        pass

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        return lambda *arguments: None


class EmulatedDriver(CompilingDriver):
    """Compiles for sm_90, and runs each launch in the emulator."""

    def __init__(self) -> None:
        super().__init__("sm_90")
        self._on_launch: Callable[[Launch], None] = machine.run

    @contextlib.contextmanager
    def diverted(self, on_launch: Callable[[Launch], None]) -> Iterator[None]:
        """Hands the launches inside to `on_launch`, to run a part of each, to observe them, or to run them later."""
        usual, self._on_launch = self._on_launch, on_launch
        try:
            yield
        finally:
            self._on_launch = usual

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        path = triton.runtime.cache.get_cache_manager(metadata.hash).get_file(f"{metadata.name}.ptx")
        kernel = ptx.parse(Path(path).read_text())

        def launch(x: int, y: int, z: int, stream: int, cubin: bytes, *rest: Any) -> None:
            _, description, before, after, *values = rest
            flat = list(_flatten(source.signature.values(), values))
            if len(flat) + 2 != len(kernel.parameters):  # Triton adds two scratch pointers
                raise Fault(f"{len(flat)} arguments for {len(kernel.parameters) - 2} parameters")
            parameters = b"".join(_packed(*pair).ljust(8, b"\xa5") for pair in flat) + bytes(16)
            tensors = [value for _, value in flat if isinstance(value, torch.Tensor)]
            shared = -(-metadata.shared // 16) * 16
            if before:
                before(description)
            self._on_launch(Launch(kernel, cubin, (x, y, z), WARP * metadata.num_warps, shared, parameters, tensors))
            if after:
                after(description)

        return launch


def _flatten(kinds: Iterable[Any], values: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, tuple):
            yield from _flatten(kind, value)
        elif kind != "constexpr":
            yield kind, value


def _packed(kind: str, value: Any) -> bytes:
    """Raises if an integer does not fit the type that the kernel was compiled for."""
    if kind[0] == "*":
        return np.array(0 if value is None else value.data_ptr(), np.uint64).tobytes()
    return np.array(value, TYPES[_SCALARS.get(kind, kind.replace("i", "s"))]).tobytes()
