"""Weighted sums whose terms are loaded as vectors, for the maps of `tiling.families.band_maps` and its siblings."""

import triton.language as tl

from triton_kernels.kernels.language import (
    columns,
    device_function,
    everywhere,
    joined,
    masked_halves,
    padded,
    pair_mask,
    weigh,
    weigh_if,
    weigh_if_any,
    widen,
    widen_vectors,
    zeros,
)
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.weighted import first_output, position, weight_of, weights_of
from triton_kernels.kernels.tile import FAST_VECTOR, as_mirrored, relayed, spread
from triton_kernels.kernels.words import last_vector, load_vectors, words_of


@device_function
def first_regular(map: tl.tuple, index: tl.tensor, stride: tl.tensor, operand: tl.tensor) -> tl.tuple:
    """Finds the weights of each result, and which loads lie within the axis."""
    SLOTS: tl.constexpr = map.OWN * map.CHANNELS
    weights, inside = (), ()
    for result in tl.static_range(len(map.RESULTS)):
        own, start = index * len(map.RESULTS) + result, index * map.OWN + map.RESULTS[result].START
        if map.GRADIENT:
            each = ()
            for number in tl.static_range(map.RESULTS[result].COUNT):
                each = each + (weight_of(map.whole, start + number, own),)
        else:
            each = weights_of(map.whole, own, start + (map.whole.forward.TAPS // 2 - 1))
        weights = weights + (each,)
    for piece in tl.static_range(len(map.PIECES)):
        if map.PIECES[piece][0] < 0:
            inside = inside + (index * SLOTS + map.PIECES[piece][0] >= 0,)
        elif map.PIECES[piece][0] >= SLOTS:
            inside = inside + (index * SLOTS + map.PIECES[piece][0] < map.length,)
        else:
            inside = inside + (everywhere(),)
    return index * (SLOTS // map.LOAD_WIDTH) * stride, everywhere(), (weights, inside)


@device_function
def load_regular(map: tl.tuple, found: tl.tuple, pointer: tl.tensor, mask: tl.tensor) -> tl.tuple:
    loaded = ()
    for piece in tl.static_range(len(map.PIECES)):
        at = map.PIECES[piece][0] + spread(map.PIECES[piece][1], FAST_VECTOR, False)
        loaded = loaded + (tl.load(pointer + at, mask & found[1][piece], other=0),)
    return loaded


@device_function
def add_regular(map: tl.tuple, found: tl.tuple, pointer: tl.tensor, mask: tl.tensor, loaded: tl.tuple) -> tl.tensor:
    """A slot outside the axis is loaded as zero, so its weight needs no test."""
    slots, totals = (), ()
    for piece in tl.static_range(len(map.PIECES)):
        slots = slots + columns(widen_vectors(loaded[piece]), map.PIECES[piece][1])
    for result in tl.static_range(len(map.RESULTS)):
        for channel in tl.static_range(map.CHANNELS):
            total = tl.full(slots[0].shape, 0, slots[0].dtype)
            for number in tl.static_range(map.RESULTS[result].COUNT):
                weight = found[0][result][number]
                value = slots[(map.RESULTS[result].START + number) * map.CHANNELS + channel - map.PIECES[0][0]]
                if map.RESULTS[result].TESTED >> number & 1:
                    total = weigh_if_any(total, weight, value)
                else:
                    total = weigh(total, weight, value)
            totals = totals + (total,)
    return joined(padded(totals, map.WIDTH))


@device_function
def first_of_a_band(map: tl.tuple, segment: tl.tensor) -> tl.tensor:
    first = first_output(map.whole, segment)
    if map.CLOSED:
        at = position(map.whole.forward, first)
        first = tl.where((at == segment.to(at.dtype)) & (first < map.whole.outputs), first + 1, first)
    return first


@device_function
def first_relayed(map: tl.tuple, index: tl.tensor, stride: tl.tensor, operand: tl.tensor) -> tl.tuple:
    """Finds the weights of each slot, and which slots lie in the segment whose first tap is the pixel of `index`."""
    ALIGNED_TO: tl.constexpr = map.words.LOAD_WIDTH - map.words.SKEW
    CHANNELS: tl.constexpr = map.words.APART
    BEFORE: tl.constexpr = map.whole.forward.TAPS - 1
    pixel = (index + BEFORE * CHANNELS) // CHANNELS - BEFORE
    segment = pixel + (map.whole.forward.TAPS // 2 - 1)
    first, stop = first_of_a_band(map, segment), first_of_a_band(map, segment + 1)
    vector, weights, masks = (tl.minimum(first, map.last).to(tl.uint32) // ALIGNED_TO).to(index.dtype), (), ()
    start, count = (vector * ALIGNED_TO - first).to(tl.uint32), (stop - first).to(tl.uint32)
    for slot in tl.static_range(map.words.SLOTS):
        weights = weights + (weights_of(map.whole, vector * ALIGNED_TO + slot, segment),)
        if not map.words.PAIRS:
            masks = masks + (start + slot < count,)
        elif slot % 2 == 0:
            masks = masks + (pair_mask(start + slot < count, start + (slot + 1) < count, operand.dtype.element_ty),)
    offset = (index + (vector - pixel) * CHANNELS) * stride
    return offset, everywhere(), (weights, masks, last_vector(map.words, operand))


@device_function
def load_relayed(map: tl.tuple, found: tl.tuple, pointer: tl.tensor, mask: tl.tensor) -> tl.tuple:
    return load_vectors(map.words, pointer, mask, found[2], seldom=found[1][-1] if map.SELDOM else None)


@device_function
def add_relayed(map: tl.tuple, found: tl.tuple, pointer: tl.tensor, mask: tl.tensor, loaded: tl.tuple) -> tl.tensor:
    """Begins the sum of the segment's last tap, and ends that of its first. Pairs are cleared by their masks."""
    DTYPE: tl.constexpr = pointer.dtype.element_ty
    TAPS: tl.constexpr = map.whole.forward.TAPS
    words, slots = words_of(map.words, pointer, loaded), ()
    for k in tl.static_range(len(found[1])):
        slots = slots + (masked_halves(words[k], found[1][k], DTYPE) if map.words.PAIRS else (widen(words[k]),))
    total = tl.full(slots[0].shape, 0, slots[0].dtype)
    for tap in tl.static_range(TAPS - 1, -1, -1):
        for k in tl.static_range(map.words.SLOTS):
            weight, inside = found[0][k][tap], everywhere() if map.words.PAIRS else found[1][k]
            if k < map.SURE and tap > 0:
                total = weigh(total, weight, slots[k])
            elif (k < map.TESTED and (tap > 0 or TAPS > 2)) or (map.CLOSED and tap == 0 and k == map.words.SLOTS - 1):
                total = weigh_if(inside & (weight != 0), total, weight, slots[k])
            elif map.words.PAIRS:
                total = weigh(total, weight, slots[k])
            else:
                total = weigh_if(inside, total, weight, slots[k])
        if tap > 0:
            total = relayed(total, map.words.APART)
    return tl.where(mask, total, 0.0) if map.words.RAGGED else total


@device_function
def first_long(map: tl.tuple, index: tl.tensor, stride: tl.tensor, operand: tl.tensor) -> tl.tuple:
    REACH: tl.constexpr = map.whole.forward.TAPS // 2
    vector = first_output(map.whole, index - REACH) // map.LOAD_WIDTH
    return vector * stride, everywhere(), (index, vector * map.LOAD_WIDTH, first_output(map.whole, index + REACH))


@device_function
def add_long(map: tl.tuple, found: tl.tuple, pointer: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """A warp loads pieces along memory, and Triton hands each to its thread through shared memory."""
    index, first, stop = found
    output, own, total = as_mirrored(first), as_mirrored(index), zeros(as_mirrored(pointer))
    trip, slot = tl.cast(0, index.dtype), spread(map.PIECE, FAST_VECTOR, False)
    while trip < map.trips:
        done = trip * map.PIECE
        needed = slot // map.LOAD_WIDTH * map.LOAD_WIDTH < stop - first - done
        slots = columns(as_mirrored(tl.load(pointer + done + slot, mask & needed, other=0)), map.PIECE)
        for k in tl.static_range(map.PIECE):
            total = weigh_if_any(total, weight_of(map.whole, output + done + k, own), widen(slots[k]))
        trip += 1
    return as_mirrored(total)


REGULAR = MapFunctions(first_regular, total=add_regular, load=load_regular)
RELAYED = MapFunctions(first_relayed, total=add_relayed, load=load_relayed)
LONG = MapFunctions(first_long, total=add_long)
