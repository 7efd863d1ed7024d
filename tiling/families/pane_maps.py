"""A weighted gradient along a side of a *pane*: a rectangle of results that a whole program shares."""

import math
from dataclasses import dataclass

from tiling.families.row_maps import RowsMap
from tiling.gpu.maps import Segments

_SELDOM = 0.05  # of the segments may have an output more than the usual number, which costs each a whole trip


@dataclass(frozen=True)
class PaneMap(RowsMap):
    """Each output lies in the same segment as the one before it, or in the next."""

    functions = "panes.GRADIENT"
    shares_terms = True

    def segments(self) -> Segments:
        whole, most = self.whole, self.whole.most_outputs(1)
        return Segments(whole.inputs, min(math.ceil(1 / whole.step - _SELDOM), most), most, whole.taps, True)
