"""Linear resizing along a streamed axis, where all threads of a program are at the same row."""

from dataclasses import dataclass
from typing import Any

from tiling.families.band_maps import BandMap
from tiling.gpu.maps import Usage


@dataclass(frozen=True)
class RowsMap(BandMap):
    functions = "rows.FORWARD"

    @property
    def terms(self) -> int:
        return self.whole.terms

    def parameters(self, usage: Usage) -> Any:
        return self._whole_parameters(usage)


@dataclass(frozen=True)
class RowsGradMap(RowsMap):
    """Each row lies in the same segment as the one before it, or in the next."""

    functions = "rows.GRADIENT"
