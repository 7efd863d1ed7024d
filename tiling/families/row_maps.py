"""Linear and cubic resizing along a streamed axis, where all threads of a program are at the same row."""

from dataclasses import dataclass
from typing import Any

from tiling.families.band_maps import BandMap
from tiling.gpu.maps import Segments, Usage

_MOST_STEP = 3  # beyond it, outputs share too few rows to pay for a stream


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


@dataclass(frozen=True)
class SparseRowsGradMap(RowsMap):
    """A row may lie any number of segments after the one before it."""

    functions = "rows.SPARSE_GRADIENT"


@dataclass(frozen=True)
class TableMap(RowsMap):
    """Four taps, with four inputs or more. A warp finds the weights of many rows at once."""

    functions = "tables.FORWARD"

    def segments(self) -> Segments | None:
        """Its parts count windows, and the one window of four inputs has five segments."""
        whole = self.whole
        return Segments(whole.inputs + 1, 0, whole.most_outputs(5), 4, False) if whole.step <= _MOST_STEP else None


@dataclass(frozen=True)
class TableGradMap(RowsMap):
    functions = "tables.GRADIENT"

    def segments(self) -> Segments | None:
        return self.whole.segments()
