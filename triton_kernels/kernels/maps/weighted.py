"""Linear and cubic resizing along one axis, for the maps of `tiling.families.weighted_maps`.

A term whose weight is zero is absent, so that a NaN or an infinity does not spread through it.
"""

import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.nearest import first_to_reach
from triton_kernels.kernels.streams import stream_forward, stream_gradient


@device_function
def position(map: tl.tuple, output: tl.tensor) -> tl.tensor:
    REAL: tl.constexpr = tl.float64 if map.DOUBLE else tl.float32
    step, half = tl.cast(map.step[0], REAL), tl.cast(map.half, REAL)
    if map.DOUBLE:
        step += tl.cast(map.step[1], REAL) + tl.cast(map.step[2], REAL)
    return (output.to(REAL) + half) * step - half


@device_function
def segment_of(map: tl.tuple, output: tl.tensor) -> tl.tensor:
    at = position(map, output)
    whole = tl.minimum(tl.maximum(at, 0.0), 2147483648.0).to(tl.uint32)
    return tl.where(at < map.start, -1, tl.minimum(whole, tl.cast(map.inputs - 1, tl.uint32)).to(output.dtype))


@device_function
def first_output(map: tl.tuple, segment: tl.tensor) -> tl.tensor:
    return first_to_reach(segment_of, map, segment, tl.maximum(segment.to(tl.float32) + map.forward.half, 0.0))


@device_function
def near(d: tl.tensor) -> tl.tensor:
    return (1.25 * d - 2.25) * d * d + 1.0


@device_function
def far(d: tl.tensor) -> tl.tensor:
    return ((-0.75 * d + 3.75) * d - 6.0) * d + 3.0


@device_function
def weights_of(map: tl.tuple, output: tl.tensor, segment: tl.tensor) -> tl.tuple:
    """Of the taps of `output`, which lies in `segment`. A tap beyond an end adds its weight to the tap at that end."""
    at, last = position(map.forward, output), map.forward.inputs - 1
    t = at - segment.to(at.dtype)
    if map.forward.TAPS == 2:
        t = tl.where((segment >= 0) & (segment < last), t, (segment < 0).to(at.dtype))
        weights = 1.0 - t, t
    else:
        t = tl.minimum(t, 1.0)
        a, b, c, d = far(t + 1.0), near(t), near(1.0 - t), far(2.0 - t)
        a, b = handed_on(a, b, segment < 1)
        b, c = handed_on(b, c, segment < 0)
        d, c = handed_on(d, c, segment >= last - 1)
        c, b = handed_on(c, b, segment >= last)
        weights = a, b, c, d
    return weights


@device_function
def handed_on(weight: tl.tensor, neighbour: tl.tensor, beyond: tl.tensor) -> tl.tuple:
    return tl.where(beyond, 0.0, weight), tl.where(beyond, neighbour + weight, neighbour)


@device_function
def weight_of(map: tl.tuple, output: tl.tensor, index: tl.tensor) -> tl.tensor:
    """With which `output` takes input `index`."""
    if map.forward.TAPS == 2 and map.forward.SHORT:  # the same, in half the instructions
        at = position(map.forward, output)
        at, own = tl.minimum(tl.maximum(at, 0.0), tl.cast(map.forward.inputs - 1, at.dtype)), index.to(at.dtype)
        weight = tl.maximum(tl.minimum(at - (own - 1.0), 1.0 - (at - own)), 0.0)
    else:
        segment = segment_of(map.forward, output)
        weights, tap = weights_of(map, output, segment), index - segment + (map.forward.TAPS // 2 - 1)
        weight = tl.where(tap == 0, weights[0], 0.0)
        for number in tl.static_range(1, map.forward.TAPS):
            weight = tl.where(tap == number, weights[number], weight)
    return weight


@device_function
def tap_weights(map: tl.tuple, output: tl.tensor, segment: tl.tensor) -> tl.tuple:
    """`weights_of`, but the first of two taps is moved into the axis. It always has a weight, and needs no mask."""
    if map.forward.TAPS == 2:
        at = position(map.forward, output)
        t = tl.where((segment >= 0) & (segment < map.forward.inputs - 1), at - segment.to(at.dtype), 0.0)
        weights = 1.0 - t, t
    else:
        weights = weights_of(map, output, segment)
    return weights


@device_function
def first_tap(map: tl.tuple, output: tl.tensor, stride: tl.tensor) -> tl.tuple:
    segment = segment_of(map.forward, output)
    weights = tap_weights(map, output, segment)
    if map.forward.TAPS == 2:
        first, present = tl.maximum(segment, 0), everywhere()
    else:
        first, present = segment - 1, weights[0] != 0
    return first * stride, present, (weights, stride)


@device_function
def later_tap(map: tl.tuple, found: tl.tuple, NUMBER: tl.constexpr) -> tl.tuple:
    weight = found[0][NUMBER]
    return NUMBER * found[1], weight != 0, weight


@device_function
def weight_of_a_use(map: tl.tuple, output: tl.tensor, index: tl.tensor) -> tl.tensor:
    return tl.where(output < map.outputs, weight_of(map, output, index), 0.0)


@device_function
def first_use(map: tl.tuple, index: tl.tensor, stride: tl.tensor) -> tl.tuple:
    first, weights = first_output(map, index - map.forward.TAPS // 2), ()
    for number in tl.static_range(map.UNROLLED if map.UNROLLED else 1):
        weights = weights + (weight_of_a_use(map, first + number, index),)
    return first * stride, everywhere() if map.SURE & 1 else weights[0] != 0, (weights, stride, first, index)


@device_function
def later_use(map: tl.tuple, found: tl.tuple, number: tl.tensor) -> tl.tuple:
    weight = found[0][number] if map.UNROLLED else weight_of_a_use(map, found[2] + number, found[3])
    return number * found[1], everywhere() if map.SURE and map.SURE >> number & 1 else weight != 0, weight


FORWARD = MapFunctions(first_tap, later_tap, stream=stream_forward, first_output=first_output, weights=tap_weights)
GRADIENT = MapFunctions(first_use, later_use, stream=stream_gradient, first_output=first_output, weights=weights_of)
