"""What a thread of a weighted tile takes of a row: a vector of channels, a band, or a band of whole pixels."""

import math
from dataclasses import replace

from tiling.arithmetic import next_power_of_2
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import GATHERED_WIDTH, LEAST_VECTOR_BYTES, Job
from tiling.gpu.maps import COPY, Alignment, Vectors
from tiling.gpu.shares import Share
from tiling.gpu.strain import LINE_BYTES, WARP

_UNROLLED_ROWS = 8  # more may be a loop, which carries sums of one slot
_LOADED_ROWS = 1.5  # that a warp's loads touch for each that it stores
FEW_CHANNELS = 3  # with 5, the vectorizer of Triton 3.6's LLVM aborts
_RELAYED_CHANNELS, _MOST_RELAYED = 5, 11  # so many positions of each relay own nothing
_CHANNELS_BY_FACTOR = 2.5  # in 16 bits, a larger factor pays for more
_NARROW_PIXEL = 8  # channels
_FAR, _FAR_FOR_A_VECTOR, _FAR_FOR_A_BAND = 3.1, 4.3, 5  # factors. The later ones give up wider loads


def of_a_row(job: Job, inner: list[Axis], widest: int, channels: int) -> tuple[Share, list[Share]]:
    """The fast share, and one for each of the `inner` sums. Vectors of so many `channels` leave enough threads."""
    if pixels := _whole_pixels(job, inner):
        return pixels[0], [*map(Share, inner[:-1]), pixels[1]]
    fast = _of_channels(job, min(widest, channels)) if job.axes[0].map is COPY else _of_results(job, inner, widest)
    return fast, [fast if axis is job.axes[0] else Share(axis) for axis in inner]


def with_merged_pixels(job: Job) -> Job:
    """A gradient's few channels and its rows as one axis, whose sums are relayed. Else each term is loaded twice."""
    if len(job.summed) < 2 or job.axes[1] is not job.summed[-1] or not has_whole_pixels(job):
        return job
    channels, row, *others = job.axes
    if not _is_worth_relaying(job):
        return job
    map = row.map.with_channels(_alignment(job, others, 1)._replace(channels=channels.length))
    return replace(job, axes=[Axis(map, row.length * channels.length, 1, 1, row.logical), *others]) if map else job


def _is_worth_relaying(job: Job) -> bool:
    """If its loads are narrow as it is, or a warp's pixels lie so far apart that to load each once pays for that."""
    channels, row = job.axes[:2]
    factor = row.map.density
    if _whole_pixels(job, [row]):
        return not job.cubic and job.size > 2 and factor > _FAR_FOR_A_BAND
    most = min(max(_CHANNELS_BY_FACTOR * factor * (job.size == 2), _RELAYED_CHANNELS), _MOST_RELAYED)
    if channels.length <= most and job.fast.width * job.size < LEAST_VECTOR_BYTES:
        return True
    far = _FAR_FOR_A_VECTOR if job.size == 2 and channels.length > _NARROW_PIXEL // 2 else _FAR
    return not job.cubic and channels.length <= _NARROW_PIXEL and factor > far


def _of_channels(job: Job, widest: int) -> Share:
    share = job.fast if job.fast.vectors else _of_a_slice(job)
    width = share.width
    while share.vectors and width > max(4 // job.size, 1, widest):
        width //= 2
    return share if width == share.width else Share(share.axis, width=width, vectors=COPY.in_vectors(width))


def _of_a_slice(job: Job) -> Share:
    """Of wider pixels, which allow only narrow loads. If those are most of the traffic, its stores are as narrow."""
    axis, widths = job.axes[0], (job.fast.width >> halvings for halvings in range(job.fast.width.bit_length()))
    loads = (Share(axis, width=width, vectors=job.vector_loads(axis, width)) for width in widths)
    return next((share for share in loads if share.vectors and job.density > 1), job.fast)


def _of_results(job: Job, inner: list[Axis], widest: int) -> Share:
    fast, width = job.axes[0], min(job.store_width, next_power_of_2(max(widest, 1)))
    if fast is inner[-1] and fast.operand_stride == 1:
        in_lines = len(inner) > 1 and inner[0].operand_stride * job.size % LINE_BYTES == 0
        alignment = _alignment(job, job.axes[1:], 1 + in_lines)
        if band := fast.map.in_a_band(width if _unrolled(inner) else 1, alignment):
            return Share(fast, width=band.width, vectors=band.vectors)
    return Share(fast, width=min(width, _gathered_width(job)) if fast.map.density < 1 else 1)


def _gathered_width(job: Job) -> int:
    """Of single loads. Where rows are short, a warp of wider vectors has several, each in cache lines of its own."""
    rows = job.summed[0].map.density * (1 + WARP * GATHERED_WIDTH / job.axes[0].length)
    planes = job.large and len(job.summed) == 2
    return 2 if planes and job.size == 2 and rows > _LOADED_ROWS else GATHERED_WIDTH


def _whole_pixels(job: Job, inner: list[Axis]) -> list[Share] | None:
    """For channels that fill no vector. The results of a band are then stored as one vector, which may be padded.

    In a volume, single elements do better: they leave registers for shared steps.
    """
    channels, count = job.axes[0], job.axes[0].length
    few = len(job.summed) < 3 and count <= FEW_CHANNELS and job.fast.width * job.size < LEAST_VECTOR_BYTES
    if not few or job.axes[1:2] != inner[-1:] or not inner or not _unrolled(inner) or not has_whole_pixels(job):
        return None
    axis, others = job.axes[1], job.axes[2:]
    alignment = _alignment(job, others, 1)._replace(channels=count)
    most = job.vector_elements // (2 if axis.map.density < 1 and axis.map.terms > 2 else 1)  # four taps would spill
    pixels = math.gcd(most, axis.length, *(other.result_stride // (count & -count) for other in others))
    enough = pixels * max(axis.map.density, 1) >= most  # each narrower band would be a compile, and gain little
    if not enough or not (band := axis.map.in_a_band(pixels, alignment)):
        return None
    return pixel_shares(channels, axis, *band)


def has_whole_pixels(job: Job) -> bool:
    """Whether they follow each other in both tensors, and the channels of any can be stored as a vector."""
    channels, axis, *others = job.axes
    count = channels.length
    dense = channels.map is COPY and channels.has_strides(1, 1) and axis.has_strides(count, count)
    return dense and all(other.result_stride % (count & -count) == 0 for other in others)


def pixel_shares(channels: Axis, axis: Axis, band: Vectors, pixels: int) -> list[Share]:
    """For a thread that has all the `channels` of so many neighbours along `axis`."""
    stored, width = pixels * channels.length, next_power_of_2(pixels * channels.length)
    whole = channels._replace(length=width, operand_stride=0)
    groups = axis._replace(length=axis.length // pixels, result_stride=stored)
    return [Share(whole, width=width, vectors=Vectors(COPY, 1), stored=stored % width), Share(groups, vectors=band)]


def _unrolled(inner: list[Axis]) -> bool:
    return all(axis.map.terms <= _UNROLLED_ROWS for axis in inner[:-1])


def _alignment(job: Job, slower: list[Axis], vectors: int) -> Alignment:
    """For a thread that should take so many `vectors` of a row."""
    rows = math.gcd(job.vector_elements * job.operand_aligned or 1, *(axis.operand_stride for axis in slower))
    return Alignment(rows, job.block_vector, job.operand_blocks[0], rows * vectors, job.size)
