"""The gradient of unfold along its axis, for `UnfoldGradMap` and `FoldedMap` of `tiling.families`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, divide, elements
from triton_kernels.kernels.maps import MapFunctions


@device_function
def first_window(map: tl.tuple, index: tl.tensor, stride: tl.tensor) -> tl.tuple:
    """Term 0 lies `early` windows before the first one that holds the element."""
    first = earliest(map, index)
    count = tl.minimum(divide(index, map.step.magic, map.step.shift) + 1, map.windows) - first
    early = first - earliest(map, index & -map.LANES) if map.LANES > 1 else 0 * first
    to_next_window = elements(map.window_stride, index) - map.shift * stride
    found = early, tl.maximum(count, 0) if map.LANES > 1 else count, to_next_window
    return index * stride + (first - early) * to_next_window, later_window(map, found, 0)[1], found


@device_function
def earliest(map: tl.tuple, index: tl.tensor) -> tl.tensor:
    return divide(tl.maximum(index - map.size + map.step.value, 0), map.step.magic, map.step.shift)


@device_function
def later_window(map: tl.tuple, found: tl.tuple, number: tl.tensor) -> tl.tuple:
    early, count, to_next_window = found
    present = (number - early).to(tl.uint32) < count.to(tl.uint32) if map.LANES > 1 else number < count
    return number * to_next_window, present


@device_function
def first_of_a_row(map: tl.tuple, row: tl.tensor, stride: tl.tensor, column: tl.tensor) -> tl.tuple:
    """Term 0 lies in the last step of its window, which may end before this column."""
    back, to_next_window = map.terms - 1, 1 - map.step * stride
    found = row - back, column < map.last, to_next_window
    return row - back * to_next_window, later_of_a_row(map, found, tl.cast(0, row.dtype))[1], found


@device_function
def later_of_a_row(map: tl.tuple, found: tl.tuple, number: tl.tensor) -> tl.tuple:
    first, in_last_step, to_next_window = found
    window = first + number
    present = (window >= 0) & (window < tl.minimum(first + map.terms, map.windows))
    return number * to_next_window, present & (in_last_step | (window > first))


GRADIENT = MapFunctions(first_window, later_window)
FOLDED = MapFunctions(first_of_a_row, later_of_a_row)
