"""Unweighted sums whose terms are loaded as a band, for `tiling.gpu.bands.PlainBandMap`."""

import triton.language as tl

from triton_kernels.kernels.language import (
    NO_MODIFIER,
    device_function,
    halves,
    joined,
    masked_halves,
    padded,
    pair_mask,
)
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.words import last_vector, load_words


@device_function
def first_slot(map: tl.tuple, index: tl.tensor, stride: tl.tensor, operand: tl.tensor) -> tl.tuple:
    """Finds the bits of the slots that are terms. The compiler drops those that are SURE."""
    ALIGNED_TO: tl.constexpr = map.words.LOAD_WIDTH - map.words.SKEW
    first, present, found = map.FUNCTIONS.first_term(map.whole, index, tl.cast(1, index.dtype))
    vector, masks = first * map.CHANNELS, ()
    if map.MASKED:
        vector = (tl.minimum(first, map.last).to(tl.uint32) // ALIGNED_TO).to(index.dtype)
        start, count = (vector * ALIGNED_TO - first).to(tl.uint32), tl.cast(found[0], tl.uint32)
        for slot in tl.static_range(0, map.words.SLOTS, 2 if map.words.PAIRS else 1):
            low, high = start + slot // map.CHANNELS < count, start + (slot + 1) // map.CHANNELS < count
            masks = masks + (pair_mask(low, high, operand.dtype.element_ty) if map.words.PAIRS else low,)
        vector *= map.CHANNELS
    return vector * stride, present, (masks, last_vector(map.words, operand))


@device_function
def add_band(
    map: tl.tuple, found: tl.tuple, pointer: tl.tensor, mask: tl.tensor, MODIFIER: tl.constexpr = NO_MODIFIER
) -> tl.tensor:
    DTYPE: tl.constexpr = pointer.dtype.element_ty
    EACH: tl.constexpr = 2 if map.words.PAIRS else 1
    words, slots, totals = load_words(map.words, pointer, mask, found[1], MODIFIER), (), ()
    for k in tl.static_range((map.words.SLOTS + EACH - 1) // EACH):
        if map.SURE[0] <= k * EACH and map.SURE[1] >= min((k + 1) * EACH, map.words.SLOTS):
            slots = slots + (halves(words[k], DTYPE) if map.words.PAIRS else (words[k],))
        elif map.words.PAIRS:
            slots = slots + masked_halves(words[k], found[0][k], DTYPE)
        else:
            slots = slots + (tl.where(found[0][k], words[k], 0.0),)
    for channel in tl.static_range(map.CHANNELS):
        total = slots[channel]
        for slot in tl.static_range(channel + map.CHANNELS, map.words.SLOTS, map.CHANNELS):
            total += slots[slot]
        totals = totals + (tl.where(mask, total, 0.0) if map.words.RAGGED else total,)
    return joined(padded(totals, map.WIDTH))


BAND = MapFunctions(first_slot, total=add_band)
