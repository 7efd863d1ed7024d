"""Neighbouring results of linear resizing that share their terms, for the maps of `tiling.families.shared_maps`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere, weigh, widen, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.weighted import first_output, segment_of, weight_of
from triton_kernels.kernels.tile import FAST_VECTOR, spread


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
    """A slot outside the axis is loaded as zero, so its weight needs no test."""
    weights, stride, own, step = found
    SLOT: tl.constexpr = map.START + NUMBER
    inside = own + SLOT >= 0 if SLOT < 0 else own + SLOT < map.length if SLOT >= map.INSIDE else everywhere()
    adds = (tl.cast(map.SURE[NUMBER], tl.int32) >> step) & 1 == 1
    if map.ADDS[NUMBER] != map.SURE[NUMBER]:
        adds |= ((tl.cast(map.ADDS[NUMBER], tl.int32) >> step) & 1 == 1) & (weights[NUMBER] != 0)
    return NUMBER * stride, inside, weights[NUMBER], adds


@device_function
def first_of_a_vector(map: tl.tuple, index: tl.tensor, stride: tl.tensor, operand: tl.tensor) -> tl.tuple:
    return first_slot(map, index * map.RESULTS, stride, spread(map.RESULTS, FAST_VECTOR, False))


@device_function
def add_slots(map: tl.tuple, found: tl.tuple, pointer: tl.tensor, mask: tl.tensor) -> tl.tensor:
    total = zeros(pointer)
    for number in tl.static_range(len(map.ADDS)):
        distance, inside, weight, adds = later_slot(map, found, number)
        total = tl.where(adds, weigh(total, weight, widen(tl.load(pointer + distance, mask & inside, other=0))), total)
    return total


STEPS = MapFunctions(first_slot, later_slot)
VECTOR = MapFunctions(first_of_a_vector, total=add_slots)
