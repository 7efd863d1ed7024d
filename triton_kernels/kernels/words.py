"""Loads a thread's own stretch of slots as aligned vectors. `how` is a `tiling.gpu.parameters.Words`."""

import triton.language as tl

from triton_kernels.kernels.language import NO_MODIFIER, columns, device_function, load_or_anything
from triton_kernels.kernels.runs import ragged_end, repeated, shifted_down
from triton_kernels.kernels.tile import FAST_VECTOR, spread


@device_function
def last_vector(how: tl.tuple, operand: tl.tensor) -> tl.tuple:
    """`ragged_end` as a vector, if there is one."""
    if how.RAGGED:
        start, words = ragged_end(operand, how.end, how.LOAD_WIDTH, how.PAIRS)
        last = start, repeated(words, spread(len(words), FAST_VECTOR, False))
    else:
        last = ()
    return last


@device_function
def load_words(
    how: tl.tuple, pointer: tl.tensor, mask: tl.tensor, last: tl.tuple, MODIFIER: tl.constexpr = NO_MODIFIER
) -> tl.tuple:
    """The slots from `pointer` on, singly or in pairs."""
    return words_of(how, pointer, load_vectors(how, pointer, mask, last, MODIFIER))


@device_function
def load_vectors(
    how: tl.tuple,
    pointer: tl.tensor,
    mask: tl.tensor,
    last: tl.tuple,
    MODIFIER: tl.constexpr = NO_MODIFIER,
    seldom: tl.tensor = None,
) -> tl.tuple:
    """Those that hold some of the slots from `pointer` on.

    Of single 16-bit slots, the last may be loaded only where `seldom` says. Elsewhere it is then undefined.
    """
    BYTES: tl.constexpr = pointer.dtype.element_ty.primitive_bitwidth // 8
    EACH: tl.constexpr = 2 if how.PAIRS else 1
    WORDS: tl.constexpr = how.LOAD_WIDTH // EACH
    SKEW: tl.constexpr = how.SKEW
    address = pointer.to(tl.int64)
    base = address & -(how.LOAD_WIDTH * BYTES) if SKEW else address
    base = base.to(tl.pointer_type(tl.uint32 if how.PAIRS else pointer.dtype.element_ty))
    skew, loaded = skew_of(how, pointer), ()
    for start in tl.static_range(0, how.SLOTS + SKEW, how.LOAD_WIDTH):
        needed, other = mask if start < how.SLOTS else mask & (skew > (start - how.SLOTS) * BYTES), 0
        if how.RAGGED and start + how.LOAD_WIDTH >= how.SLOTS:  # an earlier vector ends before the last slot
            needed, other = needed & (address < last[0] - start * BYTES), last[1]
        at = base + (start // EACH * how.APART + spread(WORDS, FAST_VECTOR, False))
        at = tl.multiple_of(at, (1, 1, 1, 1, how.LOAD_WIDTH * BYTES))  # Triton 3.9 would fold away a hint on `base`
        if seldom is not None and start == how.SLOTS - 1:
            needed &= seldom
        if seldom is not None and start == how.SLOTS - 1 and mask.numel == 1:  # a masked row must be zero
            loaded = loaded + (load_or_anything(at, needed, MODIFIER),)
        else:
            loaded = loaded + (tl.load(at, needed, other=other, cache_modifier=MODIFIER),)
    return loaded


@device_function
def skew_of(how: tl.tuple, pointer: tl.tensor) -> tl.tensor:
    """The bytes by which it lies past the start of a vector."""
    return pointer.to(tl.int64).to(tl.uint32) & (how.SKEW * (pointer.dtype.element_ty.primitive_bitwidth // 8))


@device_function
def words_of(how: tl.tuple, pointer: tl.tensor, loaded: tl.tuple) -> tl.tuple:
    BYTES: tl.constexpr = pointer.dtype.element_ty.primitive_bitwidth // 8
    skew, words = skew_of(how, pointer), ()
    for vector in tl.static_range(len(loaded)):
        words = words + columns(loaded[vector], how.LOAD_WIDTH // (2 if how.PAIRS else 1))
    words = shifted_down(words, skew, how.SKEW * BYTES)
    if how.SKEW & 1 and how.PAIRS:
        moved, bits = (), ((skew & 2) * 8).to(tl.uint64)  # with `funnelled`, some bands count more instructions
        for k in tl.static_range(len(words) - 1):
            moved = moved + (((words[k + 1].to(tl.uint64) << 32 | words[k].to(tl.uint64)) >> bits).to(tl.uint32),)
        words = moved
    return words
