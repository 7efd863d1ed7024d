"""All that a streaming thread takes of each row. It needs enough elements to pay for the row's weights.

They come from its vector (`row_shares.py`), from steps within the row (`row_steps.py`), and from planes.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from tiling.arithmetic import next_power_of_2, previous_power_of_2
from tiling.gpu import row_steps
from tiling.gpu.jobs import Job
from tiling.gpu.long_sums import trip_of
from tiling.gpu.maps import COPY, Segments
from tiling.gpu.parts import FEWEST_THREADS, most_threads, ordered
from tiling.gpu.row_shares import FEW_CHANNELS
from tiling.gpu.shares import Share, Stream, Tile
from tiling.gpu.strain import LINE_BYTES
from tiling.gpu.walks import cheapest_walk

MOST_ROWS, MOST_PLANES = 8, 16
MOST_TERMS, _MOST_UNROLLED = 32, 144  # of one axis of a row, and of all
_ROW_ELEMENTS = 16  # of the larger tensor, that pay for a row's weights
_RELAYED_ELEMENTS = 20  # in 16 bits by an uneven factor, where a band has slots to spare
_LONG_SEGMENT = 4  # rows of a gradient, which pay for much of their weights without planes
_SCARCE_THREADS = 3 * 2**11  # of `most_threads`. Were planes to leave fewer, some SMs would have no program
_THIN_ROW = 1.7  # by a smaller factor, such a band may take twice the most planes
_FEW_STEPS = 3  # masks that are as dear as a quarter of the steps less
_SHARING_THREADS = FEWEST_THREADS // 6  # for the shared steps of narrow loads, which keep their bytes in flight


class Row(NamedTuple):
    fast: Share
    inner: list[Share]  # along the sums within it, the outermost first
    planes: list[Share]
    shared: Share | None  # the one of `inner` whose steps load their common terms once
    steps: int  # all others, of planes or interleaved
    registers: int  # for its loads
    elements: float  # of the larger tensor

    @property
    def results(self) -> int:
        return self.fast.width * self.steps * (self.shared.steps if self.shared else 1)

    @property
    def steps_within(self) -> int:
        return math.prod(share.steps for share in self.inner)

    @property
    def walks_planes(self) -> bool:
        return any(share.steps > 1 for share in self.planes)

    @property
    def many_steps(self) -> bool:
        return self.shared is not None and self.shared.steps in row_steps.MANY_STEPS

    def threads(self, job: Job) -> int:
        """For each part of the streamed axis."""
        return max(job.elements // (job.summed[0].length * self.results), 1)

    def shares(self, job: Job, stream: Stream) -> list[Share]:
        return ordered(job, [self.fast, *self.inner, *self.planes, stream.parts])

    def tile(self, job: Job, stream: Stream) -> Tile:
        shares, variant = self.shares(job, stream), "stepping stream" if self.steps_within > 1 else "stream"
        stream = stream._replace(regular=_is_regular(job))
        return Tile(variant, shares, shares[0], job.threads, may_spill=False, stream=stream)


def _is_regular(job: Job) -> bool:
    """It is a compile more, so only for volumes and channels, whose rows have the fewest instructions to spare."""
    channels = job.axes[0].map is COPY and job.axes[0].length > FEW_CHANNELS
    return (channels or len(job.summed) > 2) and all(axis.map.is_regular for axis in job.summed)


def has_pixels(fast: Share, inner: list[Share]) -> bool:
    """Whether it is a row of pixels, of which a thread has some channels."""
    return fast.map is COPY and len(inner) == 1


def of(job: Job, fast: Share, inner: list[Share], segments: Segments, most_steps: int) -> Row:
    """With up to `most_steps` within it."""
    most_shared = max(most_steps, _narrow_steps(job, fast) if segments.gradient and has_pixels(fast, inner) else 0)
    shared = row_steps.sharing(job, inner, fast, segments, most_shared) if inner else None
    inner, together = in_trips([shared, *inner[1:]] if shared else inner), shared.steps if shared else 1
    registers, elements, rows = load_registers(inner, fast, job.size), float(together * fast.width), 1
    if segments.gradient:
        elements *= math.prod(max(share.map.density, 1) for share in inner)
        rows = min(max(segments.outputs, 1), MOST_ROWS)

    relayed = fast.map.relays and job.size == 2 and not inner[-1].axis.map.is_regular
    wanted = min((_RELAYED_ELEMENTS if relayed else _ROW_ELEMENTS) / elements, MOST_PLANES)
    room = room_for(2 * MOST_PLANES if relayed and job.large and elements < _THIN_ROW else wanted, registers * rows)
    if job.large and rows >= _LONG_SEGMENT:
        room = min(room, previous_power_of_2(most_threads(job) // (_SCARCE_THREADS * fast.width * together)))
    drifts = shared and not segments.gradient and not job.summed[1].map.is_regular
    beside = row_steps.IMAGES if drifts else min(2, MOST_PLANES // 2 // together)
    walk = planes_beside_steps(job, min(room, beside)) if shared else planes(job, room)
    steps, walked = math.prod(share.steps for share in walk), sum(share.steps > 1 for share in (*walk, *inner))
    left = min(room, most_steps // together) // steps if walked < 2 else 0
    if stepping := row_steps.interleaved(inner, job.axes, fast, job.size, left):
        inner, steps = [stepping if share.axis is stepping.axis else share for share in inner], steps * stepping.steps
    return Row(fast, inner, walk, shared, steps, registers * steps, elements * steps)


def with_half_the_planes(job: Job, row: Row) -> Row:
    before = math.prod(share.steps for share in row.planes)
    walk = planes_beside_steps(job, previous_power_of_2(before - 1))
    after = math.prod(share.steps for share in walk)
    steps, registers = (count // before * after for count in (row.steps, row.registers))
    return row._replace(planes=walk, steps=steps, registers=registers, elements=row.elements / before * after)


def _narrow_steps(job: Job, fast: Share) -> int:
    """That may share the loads of one channel, or of a 16-bit pair. Pairs take four, or a trip would have few bytes."""
    steps = most_threads(job) // (_SHARING_THREADS * fast.width)
    if fast.width == 1:
        return steps
    least = 4 if job.summed[-1].map.is_regular else 3  # by an uneven factor, terms that are not shared cost more
    return max(steps, 4) if fast.width * job.size == 4 and steps >= least else 0


def in_trips(inner: list[Share]) -> list[Share]:
    """With a loop for each sum that has too many terms to unroll, given those inside it."""
    shares: list[Share] = []
    for share in reversed(inner):
        room = max(min(_MOST_UNROLLED // math.prod(within.unrolled for within in shares), MOST_TERMS), 1)
        loops = share.map.loops and share.map.terms > room
        shares.insert(0, replace(share, trip=trip_of(share.map.terms, room, exact=False)) if loops else share)
    return shares


def load_registers(inner: list[Share], fast: Share, size: int) -> int:
    return row_steps.load_registers(math.prod(share.unrolled for share in inner), fast, size)


def room_for(wanted: float, registers: int) -> int:
    """Steps whose loads take so many `registers` each: a power of two."""
    return previous_power_of_2(min(next_power_of_2(math.ceil(wanted)), 2 * row_steps.REGISTERS // registers))


def planes(job: Job, most: int) -> list[Share]:
    copied = [axis for axis in job.axes[1:] if axis.map is COPY]
    walked = [axis for axis in copied if axis.is_planes or not job.lanes_share_rows]
    walk = cheapest_walk(walked, job.boxes, most, 1, LINE_BYTES, periods=False)
    return [*map(_dividing, walk), *(Share(axis) for axis in copied if axis not in walked)]


def planes_beside_steps(job: Job, most: int) -> list[Share]:
    """A tile has two dimensions for steps, and a walk of four or more may take both."""
    walk = planes(job, most)
    return walk if sum(share.steps > 1 for share in walk) < 2 else planes_beside_steps(job, most // 2)


def _dividing(share: Share) -> Share:
    """With a few steps less, if the last share then repeats fewer. Each that it may repeat has a mask to keep."""
    length = share.axis.length
    if share.steps < MOST_PLANES or share.axis.cut is not None:
        return share
    most = min(share.steps, length)
    choices = range(most, 5 * most // 8, -1)
    return replace(share, steps=min(choices, key=lambda n: max(-length % n, 1) + _FEW_STEPS * (4 * n <= 3 * most)))
