"""The gradient of unfold, window by window: for a stream that loads short ones whole, and for a folded axis."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.gpu.maps import Alignment, Map, Segments, Usage
from tiling.gpu.parameters import Stride, Words

if TYPE_CHECKING:
    from tiling.families.unfold import UnfoldGradMap

_MOST_BYTES = 80  # of a window: each of its loads touches all the cache lines of the warp's windows
_TRIP_BYTES = 112  # of windows that a thread has under way,
_TRIP_WINDOWS, _TRIP_STORES = 16, 40  # within these
_MANY_TAPS, _LONG_TRIP_BYTES = 4, 384  # so many windows overlap that streams are long, and threads few


class WindowsParameters(NamedTuple):
    windows: int
    window_stride: Stride
    words: Words  # of a window
    STEP: int


@dataclass(frozen=True)
class WindowsMap(Map):
    """A segment is the results of one step."""

    functions = "windows.WINDOWS"
    whole: "UnfoldGradMap"
    length: int
    load_width: int
    skew: int
    alignment: Alignment

    @property
    def terms(self) -> int:
        return self.whole.terms

    @property
    def loads(self) -> int:
        return ceil_div(self.whole.size + self.skew, self.load_width)

    def segments(self) -> Segments:
        size, step = self.whole.size, self.whole.step
        taps = ceil_div(size, step)
        trip_bytes = _LONG_TRIP_BYTES if taps >= _MANY_TAPS else _TRIP_BYTES
        trip = min(max(trip_bytes // (size * self.alignment.element_bytes), 2), _TRIP_WINDOWS, _TRIP_STORES // step)
        return Segments(ceil_div(self.length, step), trip, trip, taps, True)

    def parameters(self, usage: Usage) -> WindowsParameters:
        whole, pairs = self.whole, self.alignment.element_bytes == 2
        words = Words.of(self.alignment.end, whole.size, self.load_width, self.skew, pairs)
        return WindowsParameters(whole.windows, Stride.of(whole.window_stride, 1), words, whole.step)


def whole_windows(whole: "UnfoldGradMap", length: int, alignment: Alignment) -> WindowsMap | None:
    """With about three loads to a window, of a word at the least."""
    size = alignment.element_bytes
    width = min(alignment.blocks, max(next_power_of_2(ceil_div(whole.size, 3)), 4 // size))
    if width * size < 4 or whole.size * size > _MOST_BYTES or whole.step > _TRIP_STORES:
        return None
    skew = width - math.gcd(alignment.rows, whole.window_stride, whole.size, width)
    return WindowsMap(whole, length, width, skew, alignment)


class FoldedParameters(NamedTuple):
    step: int
    windows: int
    terms: int
    last: int  # elements in a window's last step


@dataclass(frozen=True)
class FoldedMap(Map):
    """Row `w` is the first step of window `w`, and the windows are neighbours in memory."""

    functions = "unfold.FOLDED"
    loops = True
    whole: "UnfoldGradMap"

    @property
    def terms(self) -> int:
        return ceil_div(self.whole.size, self.whole.step)

    def parameters(self, usage: Usage) -> FoldedParameters:
        whole = self.whole
        return FoldedParameters(whole.step, whole.windows, self.terms, whole.size - (self.terms - 1) * whole.step)
