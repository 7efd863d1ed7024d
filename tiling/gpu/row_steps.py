"""Steps that a streaming thread takes within a row: along a weighted axis inside the streamed one.

Their weights are found once and stay in registers. Each function is told the `most` steps that leave enough threads.
"""

import math
from dataclasses import replace

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY, Segments
from tiling.gpu.shares import Share
from tiling.gpu.strain import LINE_BYTES, SECTOR_BYTES, WARP

REGISTERS = 64  # for the loads of one trip; and as many for sums
IMAGES = 4  # that share the tests of a forward whose steps drift
_WEIGHTS = 32  # registers; each weight may need two more for its term's address
_VOLUME_ROWS = 12  # that steps share. With more, a trip has room for only one slice
MANY_STEPS, _MANY_LOADS = (8, 7, 6), 40  # of a gradient's single 16-bit loads, in which few bytes pay for a trip
_SPARSE_TAPS = 1 / 5  # inputs for each output, below which their loads hardly count
_TRIP_COST = 2  # in terms
_FULL = 0.8  # of the steps, at the least, are stored


def load_registers(terms: int, fast: Share, size: int) -> int:
    return ceil_div(terms * fast.width * (size if fast.vectors else max(size, 4)), 4)


def sharing(job: Job, inner: list[Share], fast: Share, segments: Segments, most: int) -> Share | None:
    """Neighbours along the outermost of `inner` that load their common terms once."""
    axis, size, terms = inner[0].axis, job.size, math.prod(share.map.terms for share in inner[1:])
    drifts = not segments.gradient and not axis.map.is_regular
    pays = not job.cubic and (not drifts or _has_lone_pixels(job, fast, inner))
    if inner[0] is fast or not pays or not lie_far_enough_apart(job, axis, segments.gradient):
        return None

    def shared(steps: int, most_loads: int, most_rows: float = math.inf) -> Share | None:
        sums = steps * fast.width * segments.taps * ceil_div(size, 4)
        map = steps <= most and sums <= REGISTERS and _is_full(Share(axis, steps)) and axis.map.for_steps(steps)
        fits = map and map.terms <= most_rows and load_registers(map.terms * terms, fast, size) <= most_loads
        return Share(axis._replace(map=map), steps) if map and fits else None

    singles = fast.width * size == 2
    if singles and not segments.gradient and not drifts and fast.map is COPY and (eight := shared(8, REGISTERS)):
        return eight
    usual = shared(4, REGISTERS, _VOLUME_ROWS if len(inner) > 1 else math.inf) or shared(2, 2 * REGISTERS)
    if not (usual and singles and segments.gradient and job.large) or _walks_images(job, inner):
        return usual
    tried = MANY_STEPS if len(inner) > 1 else MANY_STEPS[:1]  # fewer pixels would need more parts to keep a GPU busy
    longer = (shared(steps, REGISTERS, _MANY_LOADS // terms) for steps in tried)
    choices = [usual, *(replace(share, fitted=True) for share in longer if share)]
    products = axis.map.density / terms  # of a step, which cost about as much as so many terms
    return min(choices, key=lambda share: share.count(()) * (share.map.terms + share.steps * products + _TRIP_COST))


def lie_far_enough_apart(job: Job, axis: Axis, gradient: bool) -> bool:
    """Its indices, for steps from one to the next. Otherwise a warp's accesses would fill too little of each sector."""
    if job.lanes_share_rows and axis.result_stride == 1:
        return False
    stride = job.size * (axis.operand_stride if gradient else axis.result_stride)
    return stride > SECTOR_BYTES and (gradient or stride % SECTOR_BYTES == 0 or stride >= LINE_BYTES)


def _has_lone_pixels(job: Job, fast: Share, inner: list[Share]) -> bool:
    """Whether each program would have about one, of many images. Then it would load all its taps for itself alone."""
    images = job.axes[-1].is_planes and job.axes[-1].length >= 2 * IMAGES
    singles = fast.map is COPY and fast.width == len(inner) == 1 and fast.axis.length > job.threads * 3 // 4
    return job.large and images and singles and inner[0].map.density > _SPARSE_TAPS


def _walks_images(job: Job, inner: list[Share]) -> bool:
    """With channels last by 2 to 4, four steps leave room for two. Those share their weights, and are cheaper."""
    return len(inner) == 1 and 2 < inner[0].map.density < 4 and job.axes[-1].is_planes


def interleaved(inner: list[Share], axes: list[Axis], fast: Share, size: int, most: int) -> Share | None:
    """For want of planes to walk. Neighbouring shares interleave, so that the lanes of a warp stay neighbours."""
    for steps in (1 << bits for bits in range(most.bit_length() - 1, 0, -1)):
        for share in inner:
            each = share.map.products[0] if share.map.relays else share.map.terms
            weights = steps * share.width * each * ceil_div(size, 4)
            if share.trip or share.steps > 1 or weights > _WEIGHTS or share.axis not in axes:
                continue
            if share.map.relays:
                if _is_full(found := replace(share, steps=steps)):
                    return found
                continue
            lanes = ceil_div(math.prod(axis.length for axis in axes[: axes.index(share.axis)]), fast.width)
            for warps in (2, 1):  # between two steps; with more, fewer straddle a gap
                found = replace(share, steps=steps, apart=next_power_of_2(ceil_div(warps * WARP, lanes)))
                if _is_full(found):
                    return found
    return None


def _is_full(share: Share) -> bool:
    length = share.axis.length // share.width
    return length >= share.steps * max(share.apart, _FULL * share.count(()))
