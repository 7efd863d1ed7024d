"""Nearest upsampling along one axis, for the maps of `tiling.families.nearest_maps`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere
from triton_kernels.kernels.maps import MapFunctions


@device_function
def source(map: tl.tuple, output: tl.tensor) -> tl.tensor:
    """The input that `output` copies, in exactly the single-precision steps that define it."""
    position = tl.minimum((output.to(tl.float32) + map.half) * map.step, 2147483648.0)
    return tl.minimum(position.to(tl.uint32), tl.cast(map.inputs - 1, tl.uint32)).to(output.dtype)


@device_function
def copied(map: tl.tuple, output: tl.tensor, stride: tl.tensor) -> tl.tuple:
    return source(map, output) * stride, everywhere(), (output,)


@device_function
def first_to_reach(source: tl.constexpr, map: tl.tuple, index: tl.tensor, position: tl.tensor) -> tl.tensor:
    """The first output whose `source` is `index` or later, or the number of outputs if there is none.

    `position` is what `(output + half) * step` must reach for that. The inverse in floating point is only an estimate,
    so the forward map itself picks among the outputs near it.
    """
    estimate = position * map.inverse_step + (0.5 - map.forward.half)
    first = tl.maximum(tl.minimum(estimate, tl.cast(map.outputs, tl.float32)).to(index.dtype) - map.SEARCH_BEFORE, 0)
    for bit in tl.static_range(map.SEARCH_BITS - 1, -1, -1):
        first = tl.where(source(map.forward, first + ((1 << bit) - 1)) < index, first + (1 << bit), first)
    return tl.where(index < map.forward.inputs, tl.minimum(first, map.outputs), map.outputs)


@device_function
def first_output(map: tl.tuple, index: tl.tensor) -> tl.tensor:
    return first_to_reach(source, map, index, index.to(tl.float32))


@device_function
def first_copy(map: tl.tuple, index: tl.tensor, stride: tl.tensor) -> tl.tuple:
    first = first_output(map, index)
    count = first_output(map, index + 1) - first
    return first * stride, count > 0 if map.GAPS else everywhere(), (count, stride)


@device_function
def later_copy(map: tl.tuple, found: tl.tuple, number: tl.tensor) -> tl.tuple:
    count, stride = found
    return number * stride, count > number


@device_function
def first_repeat(map: tl.tuple, index: tl.tensor, stride: tl.tensor) -> tl.tuple:
    return index * map.terms * stride, everywhere(), (tl.cast(map.terms, index.dtype), stride)


@device_function
def later_repeat(map: tl.tuple, found: tl.tuple, number: tl.tensor) -> tl.tuple:
    _, stride = found
    return number * stride, everywhere() & (number < map.terms) if map.LOOP else everywhere()


FORWARD = MapFunctions(copied)
GRADIENT = MapFunctions(first_copy, later_copy)
REPEAT_GRADIENT = MapFunctions(first_repeat, later_repeat)
