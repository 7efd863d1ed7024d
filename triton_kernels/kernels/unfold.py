"""The gradient of unfold along its axis. `map` is a `tiling.gpu.maps.UnfoldArguments`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, divide


@device_function
def windows_of(map: tl.tuple, index: tl.tensor) -> tl.tuple:
    """The first window that holds element `index`, and how many do."""
    first = divide(tl.maximum(index - map.size + map.step.value, 0), map.step.magic, map.step.shift)
    return first, tl.minimum(divide(index, map.step.magic, map.step.shift) + 1, map.windows) - first
