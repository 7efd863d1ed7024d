"""Loads and adds the terms of a tile, axis by axis.

The order of additions is fixed here for every launch: sums nest with the last logical axis innermost, and each
runs through its terms in order. An absent term is loaded as zero, which changes nothing but the sign of a zero. In a
GUARDED tile it is undefined, and its addition is masked.
"""

import triton.language as tl

from triton_kernels.kernels.language import (
    LANES_NEED_A_LOAD,
    columns,
    device_function,
    elements,
    end_the_loads,
    load_or_anything,
    weigh,
    widen,
    widen_once,
    widen_vectors,
    zeros,
)
from triton_kernels.kernels.runs import add_run
from triton_kernels.kernels.tile import FAST_VECTOR, advance, spread, step_numbers, swap_with_last

# This is the default for a load. Spelt out in a border's branch, it keeps the compiler from lifting the loads that both
# branches have above them, where they would be a round trip of their own.
BORDER_MODIFIER = tl.constexpr(".ca")


@device_function
def add_terms(
    source: tl.tuple,
    edge: tl.tensor,
    axes: tl.tuple,
    tile: tl.tuple,
    D: tl.constexpr,
    LEADS: tl.constexpr = True,
    loaded: tl.tuple = None,
) -> tl.tensor:
    """The sum over the axes from depth `D` of `tile.SUM_ORDER` inwards.

    `source` is a pointer to term 0 of each of them, its mask, the step offsets still to be added to it, and what each
    axis's `first_term` found. `edge` has the bits of the borders that the tile touches; or with runs, it is the `end`
    of `add_run`. With LEADS, its first load is the first of a branch or a trip. It loads nothing if it is given
    what `load_terms` has `loaded`.
    """
    A: tl.constexpr = tile.SUM_ORDER[D]
    pointer, mask, walk, firsts = source
    if A < 0:
        BORDER: tl.constexpr = isinstance(edge, tl.tensor)
        total = load(advance(pointer, walk), mask, tile, BORDER, LEADS) if loaded is None else loaded
        if tile.STREAMS and axes[0].LOAD_WIDTH > 1:
            total = widen_vectors(total)
        elif tile.STREAMS and tile.stream.CROWDED:
            total = widen_once(total)
        elif tile.SUMS:  # widened plainly, an unweighted sum of two terms is one 16-bit addition
            total = widen(total)
        total = repeat(add_groups(total, tile.GROUP), tile.REPEAT)
    elif tile.RUNS and tile.SUM_ORDER[D + 1] < 0:
        total = add_run(advance(pointer, walk), mask, firsts[A][1][0], edge, tile.run)
    elif axes[A].FUNCTIONS.load is not None:
        vectors = load_terms(source, axes, tile, D) if loaded is None else loaded
        total = axes[A].FUNCTIONS.total(axes[A].map, firsts[A][1], advance(pointer, walk), mask, vectors)
    elif axes[A].ADDS_ITSELF and isinstance(edge, tl.tensor):
        total = axes[A].FUNCTIONS.total(axes[A].map, firsts[A][1], advance(pointer, walk), mask, BORDER_MODIFIER)
    elif axes[A].ADDS_ITSELF:
        total = axes[A].FUNCTIONS.total(axes[A].map, firsts[A][1], advance(pointer, walk), mask)
    elif axes[A].SHARES_TERMS and (axes[A].SIDE_BY_SIDE or tile.IN_PANES):
        total = axes[A].FUNCTIONS.total(source, axes, tile, D)
    elif axes[A].SHARES_TERMS:
        total = tl.cast(0, tl.float64 if pointer.dtype.element_ty == tl.float64 else tl.float32)
        for number in tl.static_range(axes[A].TERMS):
            distance, present = axes[A].FUNCTIONS.term(axes[A].map, firsts[A][1], number)
            inner = pointer + distance, mask & present, walk, firsts
            value = add_terms(inner, edge, axes, tile, D + 1, True, None if loaded is None else loaded[number])
            total = axes[A].FUNCTIONS.add(axes[A].map, firsts[A][1], number, total, value)
    elif axes[A].LOOP and not axes[A].HAS_BORDER:
        pointer = advance(pointer, walk)
        total = repeat(add_groups(zeros(pointer), tile.GROUP), tile.REPEAT)
        total = add_in_a_loop(total, (pointer, mask, (), firsts), edge, axes, tile, D)
    else:
        present, found = firsts[A]
        if axes[A].HAS_BORDER and tile.SUM_ORDER[D + 1] < 0 and axes[A].WIDTH <= 2:
            pointer, walk = advance(pointer, walk), ()  # then each later term's address is one instruction away
        inner = pointer, mask & present, walk, firsts
        total = add_terms(inner, edge, axes, tile, D + 1, LEADS, None if loaded is None else loaded[0])
        if tile.GUARDED:
            total = tl.where(present, total, 0.0)
        if axes[A].WEIGHTED:
            total *= axes[A].FUNCTIONS.term(axes[A].map, found, 0)[2]
        SURE: tl.constexpr = axes[A].TERMS - 1 if axes[A].BORDER_BIT and not axes[A].HAS_BORDER else 1
        for number in tl.static_range(1, SURE):
            term = axes[A].FUNCTIONS.term(axes[A].map, found, number)
            total = add_term(total, term, source, edge, axes, tile, D, False)
        if axes[A].BORDER_BIT == 0 or edge & axes[A].BORDER_BIT != 0:
            if axes[A].LOOP:
                total = add_in_a_loop(total, (pointer, mask, walk, firsts), edge, axes, tile, D)
            elif axes[A].HAS_BORDER and axes[A].TERMS > 1:
                total = add_trip(total, 1, (pointer, mask, walk, firsts), edge, axes, tile, D)
            else:
                for number in tl.static_range(SURE, axes[A].TERMS):
                    term = axes[A].FUNCTIONS.term(axes[A].map, found, number)
                    own = None if loaded is None else loaded[number]
                    total = add_term(total, term, source, edge, axes, tile, D, False, own)
    return total


@device_function
def load_terms(
    source: tl.tuple, axes: tl.tuple, tile: tl.tuple, D: tl.constexpr, LEADS: tl.constexpr = True
) -> tl.tuple:
    """All that `add_terms` would load of unrolled sums with no border, nested as they are."""
    A: tl.constexpr = tile.SUM_ORDER[D]
    pointer, mask, walk, firsts = source
    if A < 0:
        loaded = load(advance(pointer, walk), mask, tile, False, LEADS)
    elif axes[A].ADDS_ITSELF:
        loaded = axes[A].FUNCTIONS.load(axes[A].map, firsts[A][1], advance(pointer, walk), mask)
    else:
        loaded = ()
        for number in tl.static_range(axes[A].TERMS):
            if number == 0 and not axes[A].SHARES_TERMS:
                inner = pointer, mask & firsts[A][0], walk, firsts
            else:
                term = axes[A].FUNCTIONS.term(axes[A].map, firsts[A][1], number)
                inner = pointer + term[0], mask & term[1], walk, firsts
            loaded = loaded + (load_terms(inner, axes, tile, D + 1),)
    return loaded


@device_function
def add_in_a_loop(
    total: tl.tensor, source: tl.tuple, edge: tl.tensor, axes: tl.tuple, tile: tl.tuple, D: tl.constexpr
) -> tl.tensor:
    """With a border, `total` has term 0 already."""
    A: tl.constexpr = tile.SUM_ORDER[D]
    done = tl.cast(1 if axes[A].HAS_BORDER else 0, tl.int64 if tile.INDEX_BITS == 64 else tl.int32)
    while done < axes[A].map.terms:  # the interpreter of Triton 3.6 has no run-time range
        if axes[A].SIDE_BY_SIDE:
            numbers = done + spread(axes[A].TERMS, axes[A].TERM_DIM, False)
            term = axes[A].FUNCTIONS.term(axes[A].map, source[3][A][1], numbers)
            total = add_term(total, term, source, edge, axes, tile, D, True)
        else:
            total = add_trip(total, done, source, edge, axes, tile, D)
        done += axes[A].TERMS
    return total


@device_function
def add_trip(
    total: tl.tensor, at: tl.tensor, source: tl.tuple, edge: tl.tensor, axes: tl.tuple, tile: tl.tuple, D: tl.constexpr
) -> tl.tensor:
    """Adds a trip's terms, or all the rest, from number `at` on. Counted from that one, a distance may be constant."""
    A: tl.constexpr = tile.SUM_ORDER[D]
    pointer, mask, walk, firsts = source
    lead = axes[A].FUNCTIONS.term(axes[A].map, firsts[A][1], at)
    pointer += in_one_slot(lead[0], lead[1], axes[A]) if axes[A].SHARED_SLOTS[0] != axes[A].SHARED_SLOTS[1] else lead[0]
    source, held = (pointer, mask, walk, firsts), ()
    for number in tl.static_range(axes[A].TERMS if axes[A].LOOP else axes[A].TERMS - 1):
        term = axes[A].FUNCTIONS.term(axes[A].map, firsts[A][1], at + number)
        term = (term[0] - lead[0],) + term[1:]
        if tile.HELD:
            inner = pointer + term[0], mask & term[1], walk, firsts
            held = held + ((term, load_terms(inner, axes, tile, D + 1, number == 0)),)
        else:
            total = add_term(total, term, source, edge, axes, tile, D, number == 0 and not axes[A].HAS_BORDER)
    if tile.HELD:
        end_the_loads()
    for number in tl.static_range(len(held)):
        total = add_term(total, held[number][0], source, edge, axes, tile, D, False, held[number][1])
    return total


@device_function
def add_term(
    total: tl.tensor,
    term: tl.tuple,
    source: tl.tuple,
    edge: tl.tensor,
    axes: tl.tuple,
    tile: tl.tuple,
    D: tl.constexpr,
    LEADS: tl.constexpr,
    loaded: tl.tuple = None,
) -> tl.tensor:
    """Adds one term of an axis, which is itself the sum over the axes inside it."""
    A: tl.constexpr = tile.SUM_ORDER[D]
    pointer, mask, walk, firsts = source
    distance, present = term[0], term[1]
    HOST: tl.constexpr = axes[A].SHARED_SLOTS[0]
    GUEST: tl.constexpr = axes[A].SHARED_SLOTS[1]
    if axes[A].BORDER_SLOTS:  # as a constant, this removes the loads and additions of the other slots or steps
        slot = spread(axes[A].WIDTH, FAST_VECTOR, False) if axes[A].FAST else step_numbers(axes[A], False)
        adds = (tl.cast(axes[A].BORDER_SLOTS, tl.int64) >> slot) & 1 == 1
        if HOST != GUEST:
            adds &= present
            has = columns(present.to(tl.int32), axes[A].WIDTH)
            present = (has[HOST] | has[GUEST] != 0) & (slot == HOST)
        else:
            present &= adds
    value = add_terms((pointer + distance, mask & present, walk, firsts), edge, axes, tile, D + 1, LEADS, loaded)
    if HOST != GUEST:
        value = columns(value, axes[A].WIDTH)[HOST]
    if axes[A].SIDE_BY_SIDE:
        parts = taken_apart(value, axes[A].TERM_DIM, axes[A].TERMS)
        if axes[A].WEIGHTED:
            weights = taken_apart(tl.broadcast_to(term[2], value.shape), axes[A].TERM_DIM, axes[A].TERMS)
        for k in tl.static_range(axes[A].TERMS):
            total = weigh(total, weights[k], parts[k]) if axes[A].WEIGHTED else total + parts[k]
    elif axes[A].BORDER_SLOTS:
        total = tl.where(adds & term[1] if tile.GUARDED else adds, total + value, total)
    elif axes[A].WEIGHTED:
        total = weigh(total, term[2], value)
    elif tile.GUARDED:  # with `mask`, the compiler drops the spare steps of a transposed tile
        total = tl.where(present & mask if tile.TRANSPOSED else present, total + value, total)
    else:
        total += value
    return total


@device_function
def taken_apart(values: tl.tensor, DIM: tl.constexpr, COUNT: tl.constexpr) -> tl.tuple:
    """A tensor for each of the COUNT terms that lie side by side along DIM."""
    parts, turned = (), columns(swap_with_last(values, DIM), COUNT)
    for k in tl.static_range(COUNT):
        parts = parts + (swap_with_last(turned[k], DIM),)
    return parts


@device_function
def in_one_slot(distance: tl.tensor, present: tl.tensor, axis: tl.tuple) -> tl.tensor:
    """No vector has a term in both of its two border slots, so the load of the first can fetch either."""
    HOST: tl.constexpr = axis.SHARED_SLOTS[0]
    GUEST: tl.constexpr = axis.SHARED_SLOTS[1]
    stride, slot = elements(axis.operand_stride, distance), spread(axis.WIDTH, FAST_VECTOR, False)
    distances, has = columns(distance + slot * stride, axis.WIDTH), columns(present.to(tl.int32), axis.WIDTH)
    return tl.where(has[HOST] != 0, distances[HOST], distances[GUEST]) - HOST * stride


@device_function
def load(pointer: tl.tensor, mask: tl.tensor, tile: tl.tuple, BORDER: tl.constexpr, LEADS: tl.constexpr) -> tl.tensor:
    MODIFIER: tl.constexpr = BORDER_MODIFIER if BORDER else ""
    if tile.GUARDED and mask.numel > 1 and not (LEADS and LANES_NEED_A_LOAD):
        values = load_or_anything(pointer, mask, MODIFIER)
    else:
        values = tl.load(pointer, mask, other=0, cache_modifier=MODIFIER)
    return values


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
