"""What a tile is chosen for, and the widest vectors that memory allows it."""

import math
from dataclasses import dataclass
from functools import cached_property

from tiling.arithmetic import previous_power_of_2
from tiling.gpu.axes import Axis
from tiling.gpu.maps import COPY, Vectors
from tiling.gpu.shares import Share
from tiling.splits import Box

_VECTOR_BYTES = 16
LEAST_VECTOR_BYTES = 8  # narrower loads are not worth a narrower store
GATHERED_WIDTH = 4  # in a wider vector of single loads, a warp's lanes would lie too far apart


@dataclass
class Job:
    axes: list[Axis]  # the result's fastest first
    boxes: list[Box]
    threads: int  # of a program
    size: int  # of an element, in bytes
    operand_aligned: bool  # to 16 bytes
    result_aligned: bool
    operand_blocks: tuple[int, int]  # see `View.blocks`
    large: bool  # whether it is worth a compile that is fitted to its shape
    interpreted: bool  # then its time goes by programs, and it is never large
    scatters: bool = False  # whether the fastest of `axes` is only the operand's; see `scattering.py`
    lanes_share_rows: bool = False  # whether they must then have neighbouring pixels, to store whole sectors together

    def __post_init__(self) -> None:
        self.elements = math.prod([axis.length for axis in self.axes])
        self.vector_elements = _VECTOR_BYTES // self.size
        # The axes that have sums, the outermost first.
        self.summed = sorted([axis for axis in self.axes if axis.map is not COPY], key=lambda axis: axis.logical)
        self.weighted = any(axis.map.weighted for axis in self.summed)

    @property
    def cubic(self) -> bool:
        return any(axis.map.is_cubic for axis in self.summed)

    @property
    def block_vector(self) -> int:
        """The widest aligned vector of the operand that cannot leave its view but at the very end."""
        (block, between), widest = self.operand_blocks, self.vector_elements if self.operand_aligned else 1
        return math.gcd(widest, block, between) if between else min(widest, previous_power_of_2(block))

    @property
    def density(self) -> float:
        """The operand's elements for each of the result's."""
        return math.prod(axis.map.density for axis in self.summed)

    @property
    def moved_bytes(self) -> float:
        """About those of both tensors."""
        return self.elements * self.size * (1 + self.density)

    def others(self, axis: Axis) -> list[Axis]:
        return [other for other in self.axes if other.logical != axis.logical]

    def widest(self, axis: Axis, most: int) -> int:
        """The widest vector that every box's span of `axis` is made of."""
        return 1 if axis.flattened else math.gcd(most, *[edge for box in self.boxes for edge in axis.span(box)])

    @property
    def store_width(self) -> int:
        fast, *others = self.axes
        if self.scatters:
            return self.widest(fast, self.vector_elements)
        most = math.gcd(self.vector_elements, *[other.result_stride for other in others])
        return self.widest(fast, most) if fast.result_stride == 1 and self.result_aligned else 1

    def vector_loads(self, axis: Axis, width: int) -> Vectors | None:
        vectors = axis.map.in_vectors(width) if axis.operand_stride == 1 else None
        if not vectors or vectors.load_width > self.vector_elements:
            return None
        if vectors.load_width > width and self.summed[-1] is not axis:
            return None  # its groups would be added first, and only the last axis's may
        strides = [stride for other in self.others(axis) for stride in (other.operand_stride, *other.map.strides)]
        aligned = self.operand_aligned and math.gcd(*strides) % vectors.load_width == 0
        return vectors if aligned or vectors.load_width == 1 else None

    def widest_loads(self, axis: Axis) -> Share:
        """Of a dense axis that is copied."""
        width = self.widest(axis, self.vector_elements)
        while width > 1 and not self.vector_loads(axis, width):
            width //= 2
        return Share(axis, width=width, vectors=self.vector_loads(axis, width) if width > 1 else None)

    @cached_property
    def fast(self) -> Share:
        """The widest vector that can be both loaded and stored whole; failing that, one that can be stored whole."""
        fast, storable = self.axes[0], self.store_width
        for width in (storable >> halvings for halvings in range(storable.bit_length())):
            vectors = self.vector_loads(fast, width)
            if vectors and max(width, vectors.load_width) >= min(LEAST_VECTOR_BYTES // self.size, storable):
                return Share(fast, width=width, vectors=vectors)
        if fast.operand_stride > 1 or (fast.map.terms > 1 and not fast.map.border):
            return Share(fast)  # the loads are spread out as it is: keep lanes close
        return Share(fast, width=min(storable, GATHERED_WIDTH))
