"""Sums within a patch, for `tiling.gpu.patches.PatchMap`. Each term's slot is a constant, so none needs a mask."""

import triton.language as tl

from triton_kernels.kernels.language import (
    NO_MODIFIER,
    device_function,
    elements,
    everywhere,
    joined,
    padded,
    widen,
    zeros,
)
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.runs import aligned_down, ragged_end, repeated, slots_in_place
from triton_kernels.kernels.tile import FAST_VECTOR, as_mirrored, spread


@device_function
def first_slot(map: tl.tuple, index: tl.tensor, stride: tl.tensor, operand: tl.tensor) -> tl.tuple:
    last = ragged_end(operand, map.run.end, map.run.WIDTH, map.run.PAIRS) if map.run.RAGGED else ()
    return 0 * index, everywhere(), (index, last)


@device_function
def add_patch(
    map: tl.tuple, found: tl.tuple, pointer: tl.tensor, mask: tl.tensor, MODIFIER: tl.constexpr = NO_MODIFIER
) -> tl.tensor:
    """Rows are added before the sums are joined. After that, Triton would move each row's sums between threads."""
    done, sums = tl.cast(0, found[0].dtype), ()
    if map.TRIP:
        for _ in tl.static_range(map.RESULTS):
            sums = sums + (zeros(as_mirrored(pointer)),)
        while done < map.rows:
            sums = add_rows(map, sums, (pointer, mask, found[1]), done, map.TRIP)
            done += map.TRIP
        sums = add_rows(map, sums, (pointer, mask, found[1]), done, map.REST)
    else:
        sums = sums_of_row(map, load_row(map.run, (pointer, mask, found[1]), done, MODIFIER), pointer.dtype.element_ty)
    if map.run.RAGGED:  # a row that is masked off holds the operand's last elements
        kept = ()
        for k in tl.static_range(map.RESULTS):
            kept = kept + (tl.where(as_mirrored(mask), sums[k], 0.0),)
        sums = kept
    return as_mirrored(joined(padded(sums, map.WIDTH)))


@device_function
def add_rows(map: tl.tuple, sums: tl.tuple, source: tl.tuple, first: tl.tensor, COUNT: tl.constexpr) -> tl.tuple:
    rows = ()
    for row in tl.static_range(COUNT):
        rows = rows + (load_row(map.run, source, (first + row) * elements(map.row_stride, first), ""),)
    for row in tl.static_range(COUNT):
        terms, added = sums_of_row(map, rows[row], source[0].dtype.element_ty), ()
        for k in tl.static_range(map.RESULTS):
            added = added + (sums[k] + terms[k],)
        sums = added
    return sums


@device_function
def load_row(run: tl.tuple, source: tl.tuple, distance: tl.tensor, MODIFIER: tl.constexpr) -> tl.tuple:
    """Its pieces, and how many bytes early they start. A vector past its end repeats the last, which needs no mask."""
    pointer, mask, last = source
    EACH: tl.constexpr = 2 if run.PAIRS else 1
    WORDS: tl.constexpr = run.WIDTH // EACH
    BYTES: tl.constexpr = run.WIDTH * pointer.dtype.element_ty.primitive_bitwidth // 8
    pieces, first = (), 0
    for piece in tl.static_range(len(run.PIECES)):
        at = spread(run.PIECES[piece] // EACH, FAST_VECTOR, False)
        slot = tl.minimum(at // WORDS * run.WIDTH + first, run.TERMS - 1)
        vector = aligned_down(pointer + slot + distance, run)[0]
        words = tl.multiple_of(tl.max_contiguous(vector + at % WORDS, (1, 1, 1, 1, WORDS)), (1, 1, 1, 1, BYTES))
        needed, other = mask, 0
        if run.RAGGED:
            needed &= tl.max_constancy(vector.to(tl.int64) != last[0], (1, 1, 1, 1, WORDS))
            other = repeated(last[1], at)
        pieces = pieces + (tl.load(words, needed, other=other, cache_modifier=MODIFIER),)
        first += run.PIECES[piece]
    return pieces, aligned_down(pointer + distance, run)[1]


@device_function
def sums_of_row(map: tl.tuple, row: tl.tuple, DTYPE: tl.constexpr) -> tl.tuple:
    """They are `as_mirrored`. Or Triton 3.6 would hand each slot to its thread twice."""
    pieces = ()
    for piece in tl.static_range(len(row[0])):
        pieces = pieces + (as_mirrored(row[0][piece]),)
    slots = slots_in_place(pieces, as_mirrored(row[1]) if map.run.SKEW else 0, DTYPE, map.run)
    for axis in tl.static_range(len(map.SUMS)):
        slots = add_along(slots, map.SUMS[axis])
    return slots


@device_function
def add_along(slots: tl.tuple, axis: tl.tuple) -> tl.tuple:
    """`slots` are rows of `axis.INPUTS` indices, each of `axis.STRIDE` slots. So are the sums, with other indices."""
    sums = ()
    for row in tl.static_range(0, len(slots), axis.INPUTS * axis.STRIDE):
        for index in tl.static_range(len(axis.TERMS)):
            for first in tl.static_range(row, row + axis.STRIDE):
                total = widen(tl.full(slots[0].shape, 0, slots[0].dtype))
                for number in tl.static_range(len(axis.TERMS[index])):
                    term = widen(slots[first + axis.TERMS[index][number] * axis.STRIDE])
                    total = total + term if number else term
                sums = sums + (total,)
    return sums


PATCH = MapFunctions(first_slot, total=add_patch)
