"""The facts about an Ascend part that its tiling depends on."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from types import MappingProxyType
from typing import Any

from tiling import checks

MAX_CORES = 4096
_MAX_BYTES = 2**62


@dataclass(frozen=True)
class Platform:
    """An Ascend part. A custom one behaves as a 910 part does."""

    vector_cores: int
    cube_cores: int
    ub_bytes: int
    system_workspace_bytes: int

    def __post_init__(self) -> None:
        limits = (1, MAX_CORES), (1, MAX_CORES), (1, _MAX_BYTES), (0, _MAX_BYTES)
        for field, (least, most) in zip(fields(self), limits, strict=True):
            value = checks.integer(field.name, getattr(self, field.name))
            if not least <= value <= most:
                raise ValueError(f"{field.name} must be from {least} to {most}, got {value}")
            object.__setattr__(self, field.name, value)


class Platform310P(Platform):
    """The inference part, which has only some of the kernels."""


_48_CORES = "ascend910b1 ascend910b2 ascend910_9381 ascend910_9382 ascend910_9391 ascend910_9392"
_40_CORES = "ascend910b3 ascend910b4 ascend910_9362 ascend910_9372"

PLATFORMS: Mapping[str, Platform] = MappingProxyType(
    dict.fromkeys(_48_CORES.split(), Platform(48, 24, 196352, 16 << 20))
    | dict.fromkeys(_40_CORES.split(), Platform(40, 20, 196352, 16 << 20))
    | {"ascend310p": Platform310P(8, 8, 262144, 2 << 20)}
)
ALIASES = {"ascend910b4-1": "ascend910b4"} | {f"ascend310p{number}": "ascend310p" for number in range(1, 8)}


def resolve(platform: Any) -> Platform:
    """The platform for a name in any letter case, a mapping of the four fields, or a `Platform`."""
    if isinstance(platform, Platform):
        return platform
    if isinstance(platform, Mapping):
        return Platform(**platform)
    if not isinstance(platform, str):
        raise TypeError(f"platform must be a name or a tiling.Platform, got {reprlib.repr(platform)}")
    return PLATFORMS[canonical(platform)]


def canonical(name: str) -> str:
    """A part's name in PLATFORMS."""
    plain = name.strip().lower()
    return ALIASES.get(plain) or checks.choice("platform", plain, PLATFORMS)
