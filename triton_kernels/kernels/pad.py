"""Circular and reflection padding along one axis. `map` is a `tiling.gpu.maps.PadArguments`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function


@device_function
def source(map: tl.tuple, output: tl.tensor) -> tl.tensor:
    """The input that `output` copies."""
    side = tl.where(output < map.left.stop, map.left.base, map.right.base) + output * map.SIGN
    return tl.where(within(map.body, output), map.body.base + output, side)


@device_function
def within(piece: tl.tuple, index: tl.tensor) -> tl.tensor:
    return (index >= piece.start) & (index < piece.stop)


@device_function
def folded_term(map: tl.tuple, index: tl.tensor, TAP: tl.constexpr, TAPS: tl.constexpr) -> tl.tuple:
    """How far from its own place in the gradient `index` has its copy in a pad, and whether it has one.

    Tap 1 is the left pad and tap 2 the right. Where no element lies in both, tap 1 serves the two.
    """
    if TAPS == 2:
        in_left = within(map.left, index)
        base, present = tl.where(in_left, map.left.base, map.right.base), in_left | within(map.right, index)
    elif TAP == 1:
        base, present = map.left.base, within(map.left, index)
    else:
        base, present = map.right.base, within(map.right, index)
    return base + index * (map.SIGN - 1), present


@device_function
def has_folds(map: tl.tuple, start: tl.tensor, stop: tl.tensor) -> tl.tensor:
    """Whether any index from `start` to `stop` has a copy in a pad."""
    return ((start < map.left.stop) & (stop > map.left.start)) | ((start < map.right.stop) & (stop > map.right.start))
