"""Checked, immutable descriptions of one call of an operator.

`input_shape` is always the shape of the forward operator's input. The *operand* is what the call reads and the
*result* what it writes, so for a gradient the result has `input_shape`.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from tiling import checks
from tiling.gpu.maps import Map

Shape = tuple[int, ...]


class Stated(NamedTuple):
    """The fields of every problem. Only the shape is checked yet, since the rest depends on the family."""

    dtype: Any
    input_shape: Shape
    backward: bool
    layout: Any

    def checked(self, layouts: Collection[str], dtypes: Collection[str] = checks.ELEMENT_BYTES) -> "Stated":
        layout = checks.choice("layout", "contiguous" if self.layout is None else self.layout, layouts)
        return Stated(checks.choice("dtype", self.dtype, dtypes), self.input_shape, self.backward, layout)


@dataclass(frozen=True)
class Problem(ABC):
    dtype: str
    input_shape: Shape
    backward: bool
    layout: str

    @property
    @abstractmethod
    def output_shape(self) -> Shape:
        """The shape of the forward operator's output."""

    @abstractmethod
    def maps(self, operand_strides: Shape) -> dict[int, Map]:
        """The index map of each axis of the result that is not simply copied."""

    def axis_strides(self, operand_strides: Shape) -> Shape:
        """The operand's stride for each axis of the result."""
        return operand_strides

    @property
    def sums(self) -> bool:
        """Whether the result is added up and rounded. If not, it copies bits, of any dtype."""
        return self.backward

    @property
    def operand_shape(self) -> Shape:
        return self.output_shape if self.backward else self.input_shape

    @property
    def result_shape(self) -> Shape:
        return self.input_shape if self.backward else self.output_shape

    @property
    def element_bytes(self) -> int:
        return checks.ELEMENT_BYTES[self.dtype]
