"""Loads and adds the terms of a tile, axis by axis.

The order of additions is fixed here for every launch: sums nest with the last logical axis innermost, and each
runs through its terms in order. An absent term is loaded as zero, which changes nothing but the sign of a zero.
"""

import triton.language as tl

from triton_kernels.kernels.language import device_function, widen
from triton_kernels.kernels.tile import FAST_VECTOR, advance, spread


@device_function
def add_terms(
    pointer: tl.tensor,
    mask: tl.tensor,
    walk: tl.tuple,
    firsts: tl.tuple,
    borders: tl.tensor,
    axes: tl.tuple,
    tile: tl.tuple,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    """The sum over the axes from `tile.SUM_ORDER[DEPTH]` inwards, with `pointer` at term 0 of each of them.

    `walk` holds the step offsets still to be added to it, and `firsts` what each axis's `first_term` found.
    """
    A: tl.constexpr = tile.SUM_ORDER[DEPTH]
    if A < 0:
        total = load(advance(pointer, walk), mask, tile)
    else:
        present, found = firsts[A]
        if axes[A].HAS_BORDER and tile.SUM_ORDER[DEPTH + 1] < 0 and axes[A].WIDTH == 1:
            pointer, walk = advance(pointer, walk), ()  # then each later term's address is one instruction away
        total = add_terms(pointer, mask & present, walk, firsts, borders, axes, tile, DEPTH + 1)
        if axes[A].BORDER_BIT == 0 or borders & axes[A].BORDER_BIT != 0:
            if axes[A].LOOP:
                done = tl.cast(1, tl.int64 if tile.INDEX_BITS == 64 else tl.int32)
                while done < axes[A].map.terms:  # the interpreter of Triton 3.6 has no run-time range
                    for number in tl.static_range(axes[A].TERMS):
                        distance, has = axes[A].FUNCTIONS.term(axes[A].map, found, done + number)
                        total += add_terms(pointer + distance, mask & has, walk, firsts, borders, axes, tile, DEPTH + 1)
                    done += axes[A].TERMS
            else:
                for number in tl.static_range(1, axes[A].TERMS):
                    distance, has = axes[A].FUNCTIONS.term(axes[A].map, found, number)
                    has &= mask
                    if axes[A].BORDER_SLOTS:  # as a constant, this removes the loads and additions of the other slots
                        slots = tl.cast(axes[A].BORDER_SLOTS, tl.int32) >> spread(axes[A].WIDTH, FAST_VECTOR, False)
                        has &= slots & 1 == 1
                    more = total + add_terms(pointer + distance, has, walk, firsts, borders, axes, tile, DEPTH + 1)
                    total = tl.where(slots & 1 == 1, more, total) if axes[A].BORDER_SLOTS else more
    return total


@device_function
def load(pointer: tl.tensor, mask: tl.tensor, tile: tl.tuple) -> tl.tensor:
    values = tl.load(pointer, mask, other=0)
    return add_groups(widen(values), tile.GROUP) if tile.SUMS else repeat(values, tile.REPEAT)


@device_function
def repeat(values: tl.tensor, TIMES: tl.constexpr) -> tl.tensor:
    """Repeats each element along the last dimension, within a thread's registers."""
    if TIMES > 1:
        copies = tl.broadcast_to(tl.expand_dims(values, 5), values.shape + (TIMES,))
        values = tl.reshape(copies, values.shape[:4] + (values.shape[4] * TIMES,))
    return values


@device_function
def add_groups(values: tl.tensor, COUNT: tl.constexpr) -> tl.tensor:
    """Adds each COUNT neighbours along the last dimension, from left to right: `tl.sum` has no fixed order."""
    parts = columns(values, COUNT)
    total = parts[0]
    for k in tl.static_range(1, COUNT):
        total += parts[k]
    return total


@device_function
def columns(values: tl.tensor, COUNT: tl.constexpr) -> tl.tuple:
    """`values[..., k::COUNT]` for each `k`."""
    if COUNT == 1:
        parts = (values,)
    else:
        even, odd = tl.split(tl.reshape(values, values.shape[:4] + (values.shape[4] // 2, 2)))
        evens, odds, parts = columns(even, COUNT // 2), columns(odd, COUNT // 2), ()
        for k in tl.static_range(COUNT // 2):
            parts = parts + (evens[k], odds[k])
    return parts
