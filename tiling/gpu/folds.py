"""The tile for an operand that is dense along no axis of the result, but from each index of one to a later one.

The gradient of a transposed matrix of frames is so: an element's neighbours in memory belong to the results a whole
step before and after it. That axis is *folded* into rows of a step, and a rectangle of those is transposed.
"""

from tiling.arithmetic import ceil_div, next_power_of_2, round_up
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.long_sums import trip_of
from tiling.gpu.maps import COPY, Fold
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import LINE_BYTES, WARP

_LOADS = 64  # that a thread has under way
_LEAST_EACH, _MOST_EACH = 4, 16  # elements of a thread
_LEAST_ROWS = 8
_FEW_LINES = 3  # that a warp may touch with each load, unfolded
_FULL = 0.8  # of a tile's side, at the least, are stored


def find(job: Job) -> tuple[Axis, Fold] | None:
    return next(((axis, fold) for axis in job.summed if axis.cut is None and (fold := axis.map.folded())), None)


def pays(job: Job) -> bool:
    """If each of the results in a row of the fold has its terms in cache lines of its own, and those are many."""
    if job.axes[0].operand_stride == 1 or not (found := find(job)):
        return False
    axis, fold = found
    return axis.length >= _LEAST_ROWS * fold.columns and axis.result_stride * fold.columns > _FEW_LINES


def folded_tile(job: Job) -> Tile:
    if not (found := find(job)):
        raise DoesNotFit("its operand is not dense from one stretch of an axis to the next")
    axis, fold = found
    columns, terms = axis._replace(map=COPY, length=fold.columns), fold.map.terms
    count, row_stride = ceil_div(axis.length, fold.columns), axis.result_stride * fold.columns
    rows = axis._replace(map=fold.map, length=count, result_stride=row_stride)
    fast, *others = [columns if other is axis else other for other in job.axes]

    each = min(max(_LOADS // next_power_of_2(terms), _LEAST_EACH), _MOST_EACH)
    across = _side(fast.length, min(WARP, job.threads * each * job.size // LINE_BYTES), WARP // 2)
    few_channels = across >= fast.length and columns in others[:1]  # then a tile takes several columns
    along = _side(rows.length, LINE_BYTES // job.size if few_channels else job.threads * each // across, WARP)
    loaded = Share(rows, along, trip=trip_of(terms, _LOADS // each, exact=True), folds=(columns, axis.length))
    stored, rest = Share(fast, across), [Share(other) for other in others]
    shares = [stored, rest[0], loaded, *rest[1:]] if few_channels else [loaded, stored, *rest]
    return Tile("transposed fold", shares, stored, job.threads * each // (across * along))


def _side(length: int, most: int, least: int) -> int:
    """A power of two. Down to `least`, it is halved while tiles would be much longer than the axis."""
    side = min(next_power_of_2(length), most)
    while side > least and length < _FULL * round_up(length, side):
        side //= 2
    return side
