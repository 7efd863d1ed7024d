"""The tile for a *stripe*: the rows of a narrow plane that are added into one row of results, if each is a patch.

They lie end to end, so a thread loads several as one run. Row by row, a warp's loads would lie in many cache lines.
"""

from tiling.arithmetic import next_power_of_2, round_up
from tiling.gpu import few_results, runs
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.long_sums import BUSY_BYTES, ENOUGH_THREADS
from tiling.gpu.maps import COPY, Vectors
from tiling.gpu.parameters import Run
from tiling.gpu.patch_maps import Patch, PatchMap, StripeMap
from tiling.gpu.shares import Share, Tile

_TRIP_BYTES, _LONG_TRIP_BYTES = 272, 608  # under way in a thread; the latter if threads are few
_REGISTER_BYTES, _LOOP_BYTES = 816, 180  # that a thread has for a trip and its sums; what each loop takes of them
FEWEST = 2**13  # threads, even with long trips
_TRIPS_TRIED = 4
_TRIP_COST, _SHIFT_COST = 16, 1 / 8  # in slots; the latter for each slot and bit of the skew


def stripe_tile(job: Job, patch: Patch, axis: Axis) -> Tile:
    rows, stripes = min(axis.map.terms, axis.operand_length), job.elements // patch.results
    if axis.map.spacing:
        patch = patch._replace(others=patch.others_without_sum(axis))
    run = _cheapest_trip(job, patch, rows, stripes)
    whole = patch.parameters(run, rows, patch.slots, run.TERMS // patch.slots)

    shares = [Share(other, trip=int(other.map.loops)) for other in patch.others]
    if axis.map.spacing:
        fast = patch.results_share(job, PatchMap(whole))
    else:  # the map of the rows finds their terms, so it adds them too
        fast, map = patch.results_share(job, COPY), StripeMap(axis.map, axis.operand_length - rows, whole)
        shares[patch.others.index(axis)] = Share(axis, vectors=Vectors(map, 1))
    scale = scale_for(job, stripes)
    return Tile("patches", [fast, *shares], fast, int(job.threads * scale), may_spill=False, scale=scale)


def scale_for(job: Job, threads: int) -> float:
    """Few threads make small programs, so that every SM has some."""
    return min(max(next_power_of_2(threads) / (2 * ENOUGH_THREADS), 1 / 4), 1) if job.large else 1


def _cheapest_trip(job: Job, patch: Patch, rows: int, stripes: int) -> Run:
    sums_bytes = (len(job.summed) - len(patch.sums)) * (patch.width * max(job.size, 4) + _LOOP_BYTES)
    room = min(max(BUSY_BYTES // stripes, _TRIP_BYTES), _LONG_TRIP_BYTES, _REGISTER_BYTES - sums_bytes)
    slot_bytes = job.size if job.block_vector > 1 else max(job.size, 4)  # a single load takes a whole register
    most = min(max(room // (patch.slots * slot_bytes), 1), rows)

    def run(trip: int) -> Run:
        trips = Axis(COPY, 2, trip * patch.slots, 0, 0)
        return runs.whole(job, trip * patch.slots, [*patch.others, trips], patch.has_many_results)

    def cost(run: Run) -> float:
        trips, rest = divmod(rows * patch.slots, run.TERMS)
        last = round_up(rest + run.SKEW, run.PIECES[0]) + _TRIP_COST if rest else 0
        slots = (trips * (sum(run.PIECES) + _TRIP_COST) + last) * (1 + _SHIFT_COST * run.SKEW.bit_count())
        return slots * few_results.waiting(job, trips + (rest > 0))

    return min(map(run, range(most, (2 * most - 1) // 3, -1)[:_TRIPS_TRIED]), key=cost)
