"""A linear gradient to a few bins, as in pyramid pooling. A thread takes them all, with constant weights."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tiling.families.band_maps import BandMap
from tiling.gpu.maps import Usage

if TYPE_CHECKING:
    from tiling.families.weighted_maps import WeightedGradMap


class BinsParameters(NamedTuple):
    BINS: tuple[int, ...]  # the first tap of each output,
    LATER: tuple[float, ...]  # and the weight of its second


@dataclass(frozen=True)
class BinsMap(BandMap):
    functions = "bins.BINS"
    shares_terms = True
    whole: "WeightedGradMap"

    @property
    def terms(self) -> int:
        return self.whole.outputs

    def parameters(self, usage: Usage) -> BinsParameters:
        bins, later = self.whole.linear_taps
        return BinsParameters(tuple(bins.tolist()), tuple(later.tolist()))
