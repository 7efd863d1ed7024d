"""Chooses a patch for weighted resizing of small planes or volumes. A thread takes a whole one, with constant weights.

A stream's warp would have the short rows of many, each in a cache line of its own, and a round trip for each segment.
"""

import math

from tiling.gpu import patches
from tiling.gpu.axes import Axis
from tiling.gpu.jobs import Job
from tiling.gpu.maps import COPY
from tiling.gpu.patch_maps import Patch

_FEWEST_PLANES = 2**12  # then nearly every SM has a warp
_WORTH = 8
_MOST_ELEMENTS = 620  # loaded and stored. With more, a compile takes about 10 seconds
_ROOM = 850  # bytes of registers. This and the rest are what ptxas was found to need
_RAGGED = 1.25  # times the slots, if the operand's last elements fill no vector
_STORED, _UNALIGNED = 256, 0.625  # results, beyond which more take no more; the latter for each byte of single stores
_USUAL_ROW, _ROW_BYTES = 24, 8  # results, of which two rows are held unrounded; with four taps, two more
_CUBIC_ROW = 16  # results in 16 bits. With more, ptxas may spill whatever the plane


def worth(axes: list[Axis]) -> int:
    """For how many an element counts towards `Job.large`. These come in few shapes, and gain most from a fit."""
    summed = [axis for axis in axes if axis.map is not COPY]
    sizes = math.prod(axis.length for axis in summed), math.prod(axis.operand_length for axis in summed)
    many = math.prod(axis.length for axis in axes) >= _FEWEST_PLANES * sizes[0]
    small = len(summed) > 1 and summed[0].map.weighted and max(sizes) <= patches.WEIGHTED_RESULTS
    return _WORTH if many and small else 1


def pays(job: Job) -> Patch | None:
    slots = math.prod(axis.operand_length for axis in job.summed)
    patch = patches.find(job, None, _ROOM, _ROOM) if job.large and slots * job.size <= _ROOM else None
    if not patch or not 1 < len(patch.sums) == len(job.summed) or job.elements < _FEWEST_PLANES * patch.results:
        return None
    return patch if patch.slots + patch.results <= _MOST_ELEMENTS and _register_bytes(job, patch) <= _ROOM else None


def _register_bytes(job: Job, patch: Patch) -> float:
    """A narrower store takes more addresses and masks: a warp's threads store each other's results."""
    ragged = job.operand_blocks[0] % job.block_vector > 0
    slots = patch.slots * job.size * (_RAGGED if ragged else 1)
    stores = min(patch.results, _STORED) * (1 + job.size * _UNALIGNED / (patch.results & -patch.results) ** 2)
    row = patch.sums[-1].STRIDE
    if job.cubic and job.size == 2 and row > _CUBIC_ROW:
        return math.inf
    return slots + stores + (max(row - _USUAL_ROW, 0) + row * job.cubic) * _ROW_BYTES
