"""Weighted resizing of a small plane, with all its weights compiled in.

Each thread loads one row as a patch, and resizes it. The rows then change hands, and a thread resizes a column *across*
them. A gradient's planes and slices are chosen in `bins.py` and `slices.py`, and a forward's here.
"""

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.gpu import patches, runs
from tiling.gpu.jobs import LEAST_VECTOR_BYTES, Job
from tiling.gpu.patch_maps import AcrossMap, Patch, PatchMap, Sums
from tiling.gpu.shares import DoesNotFit, Share, Tile
from tiling.gpu.strain import WARP

LEAST_APART = 8  # rows that lie side by side
_TRIP_BYTES = 448  # of a row, that are loaded in one round trip
_MOST_ROWS = 256
_TRIP_COST = 50  # instructions
_FEW_TRIPS = 4  # beside more, a nearly empty one hardly counts
_TAIL_TERMS, _TAIL_COST = 16, 16  # of a result, at most; and of one of its rows, in rows of a trip
_MOST_INPUTS, _OUTPUTS = 32, range(17, 65)  # of a forward: on either axis, and of a row
_MOST_SUMS = 128  # of a forward's thread
_NARROW = 48  # results of an odd row. With fewer a stream misses the limit of L2, so two taps may take twice the sums
_MOST_FACTOR = 2.5  # above it, the usual stream has few loads for what it stores
_FULL = 0.7  # of a patch's width, below which its exchange costs more than a stream with wide stores
_FULL_IF_ODD = 5 / 8  # the same, against a stream with single stores


def tail(job: Job, apart: int) -> int:
    """Of a gradient's rows, those that would be nearly all of a last trip."""
    rows, row = job.summed[-2:]
    trips, rest = divmod(rows.operand_length, apart)
    few = 0 < trips <= _FEW_TRIPS and row.map.terms <= _TAIL_TERMS and rest * _TAIL_COST <= apart
    return rest if few and row is job.axes[0] and row.map.loops else 0


def count_trips(job: Job, patch: Patch, apart: int) -> tuple[int, int]:
    """Through a gradient's plane or slice: those of its loop, and its round trips to memory."""
    rest = tail(job, apart)
    trips = ceil_div(job.summed[-2].operand_length - rest, apart)
    return trips, trips * ceil_div(patch.slots * job.size, _TRIP_BYTES) + (rest > 0)


def trip_cost(patch: Patch, apart: int, own: int = 1) -> float:
    """About the instructions of a gradient's thread, for its `own` rows and for the sums across so many."""
    return _TRIP_COST + own * (patch.slots * 3.6 + 2 * patch.width) + 2.3 * apart


def share(job: Job, apart: int) -> Share | None:
    """All the results of the axis across rows. So many of the operand's rows go to different threads."""
    rows, row = job.summed[-2:]
    if not (weights := rows.map.weighed(_MOST_ROWS)):
        return None
    axis = rows._replace(map=AcrossMap(Sums(rows.operand_length, 1, *weights), tail(job, apart), row.map))
    return Share(axis, rows.length, trip=apart, side_by_side=True, fitted=True)


def with_a_patch(job: Job, patch: Patch, summed: list[Share]) -> list[Share]:
    """All the shares, from those along the sums that the patch leaves."""
    run = runs.whole(job, patch.slots, patch.others, True)
    run = run._replace(EARLY=ceil_div(len(run.PIECES), 2) if patch.slots * job.size > _TRIP_BYTES else 0)
    given = {each.axis.logical: each for each in summed}
    fast = patch.results_share(job, PatchMap(patch.parameters(run, 1, 0, 0)))
    return [fast, *(given.get(axis.logical) or Share(axis) for axis in patch.others)]


def planes_tile(variant: str, job: Job, patch: Patch, rows: Share, own: int = 1) -> Tile:
    """Each thread loads so many of a trip's `rows`."""
    shares = with_a_patch(job, patch, [rows])
    return Tile(variant, shares, shares[0], job.threads * own // rows.trip, may_spill=False)


def _of_a_forward(job: Job) -> tuple[Patch, Share] | None:
    """Or of a downsampling's gradient, which has as few terms. All its rows lie side by side."""
    if len(job.summed) != 2 or not all(axis.map.weighted and axis.map.density < 1 for axis in job.summed):
        return None
    rows, row = job.summed
    if max(rows.operand_length, row.operand_length) > _MOST_INPUTS or not (patch := patches.find(job, 1)):
        return None
    apart, most = max(next_power_of_2(rows.operand_length), LEAST_APART), _MOST_SUMS
    if _is_odd_and_full(job):
        apart = max(apart, min(next_power_of_2(ceil_div(rows.length * patch.width, _MOST_SUMS)), WARP))
        most *= 2 if WARP < row.length < _NARROW and not job.cubic else 1
    across = share(job, apart) if rows.length * max(patch.width // apart, 1) <= most else None
    return (patch, across) if across else None


def _is_odd_and_full(job: Job) -> bool:
    """Then a stream's warp would store the ends of two rows, in part-filled sectors, by any factor."""
    row = job.axes[0]
    return job.store_width == 1 and row.length > _FULL_IF_ODD * next_power_of_2(row.length)


def pays(job: Job) -> bool:
    """In 16 bits, by an uneven factor. A stream's warp would have short rows, in many cache lines."""
    row = job.axes[0]
    if not job.large or job.size != 2 or row.length not in _OUTPUTS or row.map.is_regular:
        return False
    odd = job.store_width == 1 and (row.length < WARP or _is_odd_and_full(job))
    full = odd or row.length >= _FULL * next_power_of_2(row.length)
    small = row.map.density > 1 / _MOST_FACTOR or _is_odd_and_full(job)
    in_vectors = job.block_vector * job.size >= LEAST_VECTOR_BYTES
    return full and small and in_vectors and _of_a_forward(job) is not None


def forward_tile(job: Job) -> Tile:
    if not (found := _of_a_forward(job)):
        raise DoesNotFit("it is no weighted upsampling of small planes")
    return planes_tile("across", job, *found)
