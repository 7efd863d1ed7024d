"""Neighbouring results of weighted resizing that share their terms, for the maps of `tiling.families.shared_maps`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere, product_if_any, weigh, weigh_if, widen, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.weighted import first_output, segment_of, weight_of
from triton_kernels.kernels.tile import FAST_VECTOR, spread

# A weight with which a term changes no sum that has it already, even an infinite one. Zero would make a NaN of that.
NEGLIGIBLE = tl.constexpr(2.0**-64)


@device_function
def first_slot(map: tl.tuple, first: tl.tensor, stride: tl.tensor, step: tl.tensor) -> tl.tuple:
    """Finds the weight of each slot for each step. The compiler drops those that a step does not add."""
    if map.PERIOD[0]:
        own = first // map.PERIOD[0] * map.PERIOD[1]
    elif map.GRADIENT:
        own = first_output(map.whole, first)
    else:
        own = segment_of(map.whole.forward, first) + 1
    weights = ()
    for slot in tl.static_range(map.START, map.START + len(map.ADDS)):
        output, index = (own + slot, first + step) if map.GRADIENT else (first + step, own + slot)
        weights = weights + (weight_of(map.whole, output, index),)
    return (own + map.START) * stride, everywhere(), (weights, stride, own, step)


@device_function
def later_slot(map: tl.tuple, found: tl.tuple, NUMBER: tl.constexpr) -> tl.tuple:
    """A slot outside the axis is loaded as zero. With CLAMPS it repeats the one at the end, and needs no mask."""
    stride, first = found[1], found[2] + map.START
    SLOT: tl.constexpr = map.START + NUMBER
    if map.INSIDE[0] <= SLOT and map.INSIDE[1] > SLOT:
        distance, inside = NUMBER * stride, everywhere()
    elif map.CLAMPS:
        distance, inside = (tl.minimum(tl.maximum(first + NUMBER, 0), map.length - 1) - first) * stride, everywhere()
    else:
        distance, inside = NUMBER * stride, found[2] + SLOT >= 0 if SLOT < 0 else found[2] + SLOT < map.length
    return distance, inside


@device_function
def add_slot(map: tl.tuple, found: tl.tuple, NUMBER: tl.constexpr, sums: tl.tensor, term: tl.tensor) -> tl.tensor:
    """An output that is sure of a slot outside the axis has only one tap: the one that this slot repeats."""
    weight, step = found[0][NUMBER], found[3]
    SLOT: tl.constexpr = map.START + NUMBER
    REPEATS: tl.constexpr = map.CLAMPS and (map.INSIDE[0] > SLOT or map.INSIDE[1] <= SLOT)
    TESTED: tl.constexpr = map.ADDS[NUMBER] - map.SURE[NUMBER] - map.OPENS[NUMBER]
    sure = weigh(sums, tl.where(weight == 0, NEGLIGIBLE, weight) if REPEATS else weight, term)
    sums = tl.where(among(map.SURE[NUMBER], step), sure, sums)
    if TESTED:  # the inner mask is not idle: without it, LLVM finds the weights of the other steps too
        sums = tl.where(among(TESTED, step), weigh_if(among(TESTED, step) & (weight != 0), sums, weight, term), sums)
    if map.OPENS[NUMBER]:
        sums = tl.where(among(map.OPENS[NUMBER], step), product_if_any(weight, term), sums)
    return sums


@device_function
def among(STEPS: tl.constexpr, step: tl.tensor) -> tl.tensor:
    return (tl.cast(STEPS, tl.int32) >> step) & 1 == 1


@device_function
def first_of_a_vector(map: tl.tuple, index: tl.tensor, stride: tl.tensor, operand: tl.tensor) -> tl.tuple:
    return first_slot(map, index * map.RESULTS, stride, spread(map.RESULTS, FAST_VECTOR, False))


@device_function
def add_slots(map: tl.tuple, found: tl.tuple, pointer: tl.tensor, mask: tl.tensor) -> tl.tensor:
    total = zeros(pointer)
    for number in tl.static_range(len(map.ADDS)):
        distance, inside = later_slot(map, found, number)
        total = add_slot(map, found, number, total, widen(tl.load(pointer + distance, mask & inside, other=0)))
    return total


STEPS = MapFunctions(first_slot, later_slot, add_slot)
VECTOR = MapFunctions(first_of_a_vector, total=add_slots)
