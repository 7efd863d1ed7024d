"""Nearest upsampling along one axis. `map` is a `tiling.gpu.nearest_maps.NearestArguments`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function


@device_function
def source(map: tl.tuple, output: tl.tensor) -> tl.tensor:
    """The input that `output` copies, in exactly the single-precision steps that define it."""
    position = tl.minimum((output.to(tl.float32) + map.half) * map.step, 2147483648.0)
    return tl.minimum(position.to(tl.uint32), tl.cast(map.inputs - 1, tl.uint32)).to(output.dtype)


@device_function
def first_output(map: tl.tuple, index: tl.tensor) -> tl.tensor:
    """The first output whose source is `index` or later, or the number of outputs if there is none.

    The inverse in floating point is only an estimate, so the forward map itself picks among the outputs near it.
    """
    estimate = tl.minimum(index.to(tl.float32) * map.inverse_step + (0.5 - map.half), tl.cast(map.outputs, tl.float32))
    first = tl.maximum(estimate.to(index.dtype) - map.SEARCH_BEFORE, 0)
    for bit in tl.static_range(map.SEARCH_BITS - 1, -1, -1):
        first = tl.where(source(map, first + ((1 << bit) - 1)) < index, first + (1 << bit), first)
    return tl.where(index < map.inputs, tl.minimum(first, map.outputs), map.outputs)


@device_function
def outputs_of(map: tl.tuple, index: tl.tensor) -> tl.tuple:
    """The first output that copies input `index`, and how many do."""
    first = first_output(map, index)
    return first, first_output(map, index + 1) - first
