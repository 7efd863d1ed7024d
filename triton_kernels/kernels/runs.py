"""Adds runs: terms that are neighbours in memory. `run` is a `tiling.gpu.parameters.Run`."""

import triton.language as tl

from triton_kernels.kernels.language import columns, device_function, funnelled, halves, widen, zeros
from triton_kernels.kernels.tile import FAST_VECTOR, spread


@device_function
def add_run(pointer: tl.tensor, mask: tl.tensor, count: tl.tensor, end: tl.tensor, run: tl.tuple) -> tl.tensor:
    """The `count` elements from `pointer` on, from left to right. Unless `end` is None, vectors stop there."""
    DTYPE: tl.constexpr = pointer.dtype.element_ty
    BYTES: tl.constexpr = DTYPE.primitive_bitwidth // 8
    wide, total = count, zeros(pointer)
    base, early = aligned_down(pointer, run)
    if end is not None:
        wide = before(end, pointer, count)
    skew, present = early // BYTES, mask & (wide > 0)
    stop = tl.where(present, skew + wide, 0)

    if run.PAIRS:
        slots = slots_of_pairs(slots_of_pieces(load_pieces(base, present, early, wide, run)), early, wide, DTYPE, run)
        total = slots[0]
        for k in tl.static_range(1, run.TERMS):
            total += slots[k]
    elif run.LOOP:
        done = tl.cast(0, count.dtype)
        while done < run.slots:
            pieces = load_pieces(base + tl.multiple_of(done, run.WIDTH), present, early, wide - done, run)
            total, done = add_slots(total, pieces, skew - done, stop - done, run), done + run.TERMS
    else:
        total = add_slots(total, load_pieces(base, present, early, wide, run), skew, stop, run)

    if end is not None:
        done = tl.cast(0, count.dtype)
        while done < run.WIDTH - 1:
            total += widen(tl.load(pointer + wide + done, mask & (wide + done < count), other=0))
            done += 1
    return total


@device_function
def before(end: tl.tensor, pointer: tl.tensor, count: tl.tensor) -> tl.tensor:
    """How many of the `count` elements from `pointer` on lie before the address `end`."""
    BYTES: tl.constexpr = pointer.dtype.element_ty.primitive_bitwidth // 8
    left = (end.to(tl.int64) - pointer.to(tl.int64)) // BYTES
    return tl.minimum(tl.maximum(left, 0), count.to(tl.int64)).to(count.dtype)


@device_function
def aligned_down(pointer: tl.tensor, run: tl.tuple) -> tl.tuple:
    """The vector that `pointer` lies in, and how many bytes early that starts."""
    DTYPE: tl.constexpr = pointer.dtype.element_ty
    BYTES: tl.constexpr = run.WIDTH * DTYPE.primitive_bitwidth // 8
    address = pointer.to(tl.int64)
    base = (address & -BYTES).to(tl.pointer_type(tl.uint32 if run.PAIRS else DTYPE))
    return tl.multiple_of(base, (1, 1, 1, 1, BYTES)), address.to(tl.int32) & (BYTES - 1) if run.SKEW else 0


@device_function
def may_reach_the_end(pointer: tl.tensor, operand: tl.tensor, run: tl.tuple) -> tl.tensor:
    """Whether a tile with these first terms may need the operand's last elements, which fill no whole vector."""
    BYTES: tl.constexpr = operand.dtype.element_ty.primitive_bitwidth // 8
    return tl.max(pointer.to(tl.int64) - operand.to(tl.int64)) // BYTES + run.reach > run.end


@device_function
def ragged_end(operand: tl.tensor, end: tl.tensor, WIDTH: tl.constexpr, PAIRS: tl.constexpr) -> tl.tuple:
    """The address of the elements that fill no whole vector, and the words that would be loaded there."""
    rest, words = end % WIDTH, ()
    start = operand + (end - rest)
    for slot in tl.static_range(WIDTH):
        word = tl.load(start + slot, slot < rest, other=0)
        if PAIRS:
            word = word.to(tl.uint16, bitcast=True).to(tl.uint32)
        words = words[:-1] + (words[-1] | word << 16,) if PAIRS and slot % 2 else words + (word,)
    return start.to(tl.int64), words


@device_function
def repeated(words: tl.tuple, at: tl.tensor) -> tl.tensor:
    """`words[at % len(words)]`."""
    values = tl.broadcast_to(words[0], at.shape)
    for k in tl.static_range(1, len(words)):
        values = tl.where(at % len(words) == k, words[k], values)
    return values


@device_function
def load_pieces(base: tl.tensor, present: tl.tensor, early: tl.tensor, count: tl.tensor, run: tl.tuple) -> tl.tuple:
    """All loads come before any is taken apart, so that they are under way together."""
    EACH: tl.constexpr = 2 if run.PAIRS else 1
    BYTES: tl.constexpr = base.dtype.element_ty.primitive_bitwidth // 8 // EACH
    loaded, first = (), 0
    for piece in tl.static_range(len(run.PIECES)):
        at = spread(run.PIECES[piece] // EACH, FAST_VECTOR, False)
        slot = (at + first) // (run.WIDTH // EACH) * run.WIDTH
        needed = slot - count < early // BYTES if run.LOOP else ((slot - count) * BYTES < early) | (slot == 0)
        loaded = loaded + (tl.load(base + at + first, present & needed, other=0),)
        first += run.PIECES[piece] // EACH
    return loaded


@device_function
def slots_of_pieces(pieces: tl.tuple) -> tl.tuple:
    """A tensor for each slot or pair."""
    slots = ()
    for piece in tl.static_range(len(pieces)):
        slots = slots + columns(pieces[piece], pieces[piece].shape[4])
    return slots


@device_function
def slots_in_place(pieces: tl.tuple, early: tl.tensor, DTYPE: tl.constexpr, run: tl.tuple) -> tl.tuple:
    """The terms of a run whose length is compiled in."""
    if run.PAIRS:
        slots = slots_of_pairs(slots_of_pieces(pieces), early, run.TERMS, DTYPE, run)
    else:
        slots = shifted_down(slots_of_pieces(pieces), early, run.SKEW * (DTYPE.primitive_bitwidth // 8))
    return slots[: run.TERMS]


@device_function
def add_slots(total: tl.tensor, pieces: tl.tuple, start: tl.tensor, stop: tl.tensor, run: tl.tuple) -> tl.tensor:
    slots = slots_of_pieces(pieces)
    for k in tl.static_range(run.TERMS if run.LOOP else run.TERMS + run.SKEW):
        if k < run.SKEW and k >= run.SURE:
            total = tl.where((k >= start) & (k < stop), total + widen(slots[k]), total)
        elif k < run.SKEW or k >= run.SURE:
            total = tl.where(k >= start if k < run.SKEW else k < stop, total + widen(slots[k]), total)
        else:
            total += widen(slots[k])
    return total


@device_function
def slots_of_pairs(pairs: tl.tuple, early: tl.tensor, count: tl.tensor, DTYPE: tl.constexpr, run: tl.tuple) -> tl.tuple:
    """Shifts the run down to slot 0 and clears what follows it, two 16-bit slots at a time."""
    pairs, slots = shifted_down(pairs, early, 2 * run.SKEW), ()
    for k in tl.static_range((run.TERMS + 1) // 2):
        pair = pairs[k]
        if run.SKEW & 1:
            pair = funnelled(pair, pairs[k + 1], early * 8)
        if 2 * k + 2 > run.SURE:
            pair &= tl.where(count > 2 * k + 1, -1, tl.where(count > 2 * k, 0xFFFF, 0)).to(tl.uint32, bitcast=True)
        slots = slots + halves(pair, DTYPE)
    return slots


@device_function
def shifted_down(words: tl.tuple, skew: tl.tensor, BITS: tl.constexpr) -> tl.tuple:
    """By the whole words in `skew` bytes, which has no bits but BITS. Zeros follow them."""
    BYTES: tl.constexpr = words[0].dtype.primitive_bitwidth // 8
    for _ in tl.static_range(4):
        words = words + (tl.full(words[0].shape, 0, words[0].dtype),)
    for by in tl.static_range(2, 0, -1):
        if BITS & by * BYTES:
            moved = ()
            for k in tl.static_range(len(words) - by):
                moved = moved + (tl.where(skew & by * BYTES != 0, words[k + by], words[k]),)
            words = moved
    return words
