"""Sums within a patch, for `tiling.gpu.patch_maps`. Each term's slot is a constant, so none needs a mask."""

import triton
import triton.language as tl

from triton_kernels.kernels.language import (
    NO_MODIFIER,
    columns,
    device_function,
    elements,
    everywhere,
    joined,
    opaque,
    padded,
    weigh,
    widen,
    within,
    zeros,
)
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.runs import aligned_down, ragged_end, repeated, slots_in_place, slots_of_pieces
from triton_kernels.kernels.tile import FAST_VECTOR, as_mirrored, spread


@device_function
def first_slot(map: tl.tuple, index: tl.tensor, stride: tl.tensor, operand: tl.tensor) -> tl.tuple:
    last = ragged_end(operand, map.run.end, map.run.WIDTH, map.run.PAIRS) if map.run.RAGGED else ()
    return 0 * index, everywhere(), (index, last, ())


@device_function
def first_row(map: tl.tuple, index: tl.tensor, stride: tl.tensor, operand: tl.tensor) -> tl.tuple:
    """The rows of the last stripe may start early, to end with the axis."""
    first, present, found = map.FUNCTIONS.first_term(map.whole, index, tl.cast(1, index.dtype))
    start, last = tl.minimum(first, map.last), first_slot(map.patch, index, stride, operand)[2][1]
    return start * map.patch.SLOTS, present, (index, last, (as_mirrored(start - first), as_mirrored(found[0])))


@device_function
def add_stripe(
    map: tl.tuple, found: tl.tuple, pointer: tl.tensor, mask: tl.tensor, MODIFIER: tl.constexpr = NO_MODIFIER
) -> tl.tensor:
    return add_patch(map.patch, found, pointer, mask, MODIFIER)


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
            sums = add_rows(map, sums, (pointer, mask, found[1]), found[2], done, map.TRIP)
            done += map.TRIP
        sums = add_rows(map, sums, (pointer, mask, found[1]), found[2], done, map.REST)
    else:
        loaded = load_run(map.run, (pointer, mask, found[1]), done, map.SLOTS, MODIFIER)
        sums = sums_of_row(map, slots_of(map.run, loaded, pointer.dtype.element_ty))
    # A row that is masked off holds the operand's last elements. Pieces are added to nothing, and not stored then.
    if map.run.RAGGED and map.RESULTS <= map.WIDTH:
        kept = ()
        for k in tl.static_range(map.RESULTS):
            kept = kept + (tl.where(as_mirrored(mask), sums[k], 0.0),)
        sums = kept
    return in_pieces(sums, map.WIDTH) if map.RESULTS > map.WIDTH else as_mirrored(joined(padded(sums, map.WIDTH)))


@device_function
def in_pieces(sums: tl.tuple, WIDTH: tl.constexpr) -> tl.tuple:
    """They are joined and split again. Or Triton would spread each over the threads that loaded its terms."""
    pieces = ()
    for first in tl.static_range(0, len(sums), WIDTH):
        pieces = pieces + (joined(padded(sums[first : min(first + WIDTH, len(sums))], WIDTH)),)
    SLOTS: tl.constexpr = triton.next_power_of_2(len(pieces))
    return mirrored(columns(opaque(joined(padded(pieces, SLOTS))), SLOTS)[: len(pieces)])


@device_function
def add_rows(
    map: tl.tuple, sums: tl.tuple, source: tl.tuple, span: tl.tuple, first: tl.tensor, COUNT: tl.constexpr
) -> tl.tuple:
    """A run is one row, or a trip of rows that lie end to end. A stripe has the `span` of those that are terms."""
    SLOTS: tl.constexpr = min(map.run.TERMS, max(COUNT, 1) * map.SLOTS)  # of a run
    loaded = ()
    for row in tl.static_range(0, COUNT, SLOTS // map.SLOTS):
        loaded = loaded + (load_run(map.run, source, (first + row) * elements(map.row_stride, first), SLOTS, ""),)
    for run in tl.static_range(len(loaded)):
        slots = slots_of(map.run, loaded[run], source[0].dtype.element_ty)
        for row in tl.static_range(SLOTS // map.SLOTS):
            terms, added = sums_of_row(map, slots[row * map.SLOTS : (row + 1) * map.SLOTS]), ()
            for k in tl.static_range(map.RESULTS):
                total = sums[k] + terms[k]
                if len(span):  # then a trip is one run
                    total = tl.where(within(span[0] + first + row, span[1]), total, sums[k])
                added = added + (total,)
            sums = added
    return sums


@device_function
def load_run(
    run: tl.tuple, source: tl.tuple, distance: tl.tensor, SLOTS: tl.constexpr, MODIFIER: tl.constexpr
) -> tl.tuple:
    """Its pieces, and how many bytes early they start. A vector past SLOTS repeats the last, which needs no mask."""
    pointer, mask, last = source
    EACH: tl.constexpr = 2 if run.PAIRS else 1
    WORDS: tl.constexpr = run.WIDTH // EACH
    BYTES: tl.constexpr = run.WIDTH * pointer.dtype.element_ty.primitive_bitwidth // 8
    pieces, first = (), 0
    for piece in tl.static_range(len(run.PIECES)):
        at = spread(run.PIECES[piece] // EACH, FAST_VECTOR, False)
        slot = tl.minimum(at // WORDS * run.WIDTH + first, SLOTS - 1)
        vector = aligned_down(pointer + slot + distance, run)[0]
        words = tl.multiple_of(tl.max_contiguous(vector + at % WORDS, (1, 1, 1, 1, WORDS)), (1, 1, 1, 1, BYTES))
        needed, other = mask, 0
        if run.RAGGED:
            needed &= tl.max_constancy(vector.to(tl.int64) != last[0], (1, 1, 1, 1, WORDS))
            other = repeated(last[1], at)
        pieces = pieces + (tl.load(words, needed, other=other, cache_modifier=MODIFIER),)
        first += run.PIECES[piece]
        if piece + 1 == run.EARLY:
            pieces = mirrored(slots_of_pieces(mirrored(pieces)))
    return pieces, aligned_down(pointer + distance, run)[1]


@device_function
def slots_of(run: tl.tuple, loaded: tl.tuple, DTYPE: tl.constexpr) -> tl.tuple:
    """They are `as_mirrored`. Or Triton 3.6 would hand each slot to its thread twice."""
    return slots_in_place(mirrored(loaded[0]), as_mirrored(loaded[1]) if run.SKEW else 0, DTYPE, run)


@device_function
def mirrored(pieces: tl.tuple) -> tl.tuple:
    turned = ()
    for piece in tl.static_range(len(pieces)):
        turned = turned + (as_mirrored(pieces[piece]),)
    return turned


@device_function
def sums_of_row(map: tl.tuple, slots: tl.tuple) -> tl.tuple:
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
                    if len(axis.WEIGHTS):
                        total = weigh(total, tl.full(term.shape, axis.WEIGHTS[index][number], term.dtype), term)
                    else:
                        total = total + term if number else term
                sums = sums + (total,)
    return sums


PATCH = MapFunctions(first_slot, total=add_patch)
STRIPE = MapFunctions(first_row, total=add_stripe)
