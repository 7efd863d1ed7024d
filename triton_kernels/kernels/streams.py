"""Streams along the outermost weighted axis. `tile.stream` is a `tiling.gpu.parameters.StreamParameters`.

A thread takes some segments in turn, and holds a sum for each tap of the current one. The additions are those of
`terms.py`, in the same order. `source` and `target` are the tuples of `gather.sources` and `gather.targets`.
"""

import triton.language as tl

from triton_kernels.kernels.language import (
    as_if_loaded,
    device_function,
    elements,
    end_the_loads,
    everywhere,
    narrow,
    weigh,
    weigh_if,
    weigh_if_any,
    zeros,
)
from triton_kernels.kernels.terms import add_terms, load_terms, taken_apart
from triton_kernels.kernels.tile import SLOW_STEPS, advance, spread, store


@device_function
def stream_forward(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, share: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    """The sums are those of the operand's rows."""
    TAPS: tl.constexpr = tile.stream.TAPS
    TOGETHER: tl.constexpr = tile.stream.TOGETHER
    segment, sums = share * tile.stream.length - 1, ()
    for tap in tl.static_range(TAPS - 1):
        sums = sums + (input_row(source, segment + (tap + 1 - TAPS // 2), axes, tile),)
    first, trip = first_output(segment, tile), tl.cast(0, share.dtype)
    while trip < tile.stream.length:
        rows = sums
        for k in tl.static_range(TOGETHER):
            rows = rows + (input_row(source, segment + (k + TAPS // 2), axes, tile),)
        for k in tl.static_range(TOGETHER):
            first = store_segment(target, segment + k, first, rows[k : k + TAPS], tile)
        sums, segment, trip = rows[TOGETHER:], segment + TOGETHER, trip + TOGETHER


@device_function
def store_segment(target: tl.tuple, segment: tl.tensor, first: tl.tensor, taps: tl.tuple, tile: tl.tuple) -> tl.tensor:
    """Its outputs from `first` on. Returns the first of the next."""
    stop, done = first_output(segment + 1, tile), tl.cast(0, segment.dtype)
    outputs = most_outputs(stop - first, tile)
    while done < (outputs - 1 if tile.stream.LONE_ROW else outputs):
        for row in tl.static_range(tile.stream.ROWS):
            store_output(target, segment, first + done + row, stop, taps, tile)
        done += tile.stream.ROWS
    if tile.stream.LONE_ROW and done < outputs:
        store_output(target, segment, first + done, stop, taps, tile)
    return stop


@device_function
def store_output(
    target: tl.tuple, segment: tl.tensor, output: tl.tensor, stop: tl.tensor, taps: tl.tuple, tile: tl.tuple
) -> None:
    weights, total = tile.stream.FUNCTIONS.weights(tile.stream.map, output, segment), zeros(target[0])
    for tap in tl.static_range(tile.stream.TAPS):
        if tile.stream.TAPS == 2 and tap == 0:  # its weight is never zero
            total = weigh(total, weights[tap], taps[tap])
        else:
            total = weigh_if_any(total, weights[tap], taps[tap])
    store_row(target, output, total, output < stop, tile)


@device_function
def stream_gradient(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, share: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    """The sums are those of the result's rows. After each segment, the first of them is complete."""
    TAPS: tl.constexpr = tile.stream.TAPS
    start, trip = share * tile.stream.length + (TAPS // 2 - 1), tl.cast(1 - TAPS, share.dtype)
    sums = empty_sums(target[0], TAPS)
    first = first_output(start + trip, tile)
    while trip < tile.stream.length:
        segment = start + trip
        if tile.stream.SIDE_BY_SIDE:  # if it were carried, Triton would pass every weight through shared memory
            first = first_output(segment, tile)
        stop, done = first_output(segment + 1, tile), tl.cast(0, share.dtype)
        outputs = most_outputs(stop - first, tile)
        while done < (outputs - 1 if tile.stream.LONE_ROW else outputs):
            sums = add_rows(sums, source, segment, first + done, stop, axes, tile, tile.stream.ROWS)
            done += tile.stream.ROWS
        if tile.stream.LONE_ROW and done < outputs:
            sums = add_rows(sums, source, segment, first + done, stop, axes, tile, 1)
        index = segment + (1 - TAPS // 2)
        store_row(target, index, sums[0], (trip >= 0) & (index < tile.stream.inputs), tile)
        sums, first, trip = sums[1:] + (zeros(target[0]),), stop, trip + 1


@device_function
def empty_sums(pointer: tl.tensor, TAPS: tl.constexpr) -> tl.tuple:
    sums = ()
    for _ in tl.static_range(TAPS):
        sums = sums + (zeros(pointer),)
    return sums


@device_function
def add_rows(
    sums: tl.tuple,
    source: tl.tuple,
    segment: tl.tensor,
    first: tl.tensor,
    stop: tl.tensor,
    axes: tl.tuple,
    tile: tl.tuple,
    ROWS: tl.constexpr,
) -> tl.tuple:
    """Those from `stop` on repeat the last: a masked load costs more than one that is made twice."""
    rows = row_sums(source, first, tl.maximum(stop - 1, 0), axes, tile, ROWS)
    for row in tl.static_range(ROWS):
        weights, added = tile.stream.FUNCTIONS.weights(tile.stream.map, first + row, segment), ()
        for tap in tl.static_range(tile.stream.TAPS):
            present = (first + row < stop) & (weights[tap] != 0)
            added = added + (weigh_if(present, sums[tap], weights[tap], rows[row]),)
        sums = added
    return sums


@device_function
def first_output(segment: tl.tensor, tile: tl.tuple) -> tl.tensor:
    if tile.stream.REGULAR:  # the same, with no search
        first = tl.maximum(segment * tile.stream.outputs + (tile.stream.outputs >> 1), 0)
        first = tl.minimum(first, tile.stream.map.outputs)
    else:
        first = tile.stream.FUNCTIONS.first_output(tile.stream.map, segment)
    return first


@device_function
def most_outputs(counts: tl.tensor, tile: tl.tuple) -> tl.tensor:
    """Of the segments that the threads are in. The assumption spares the compiler a copy of the loop for none."""
    if tile.stream.UNEVEN:
        most = tl.max(counts)
    else:
        most = tl.cast(tile.stream.outputs, counts.dtype)
        tl.assume(most > 0)
    return most


@device_function
def row_sums(
    source: tl.tuple, first: tl.tensor, last: tl.tensor, axes: tl.tuple, tile: tl.tuple, ROWS: tl.constexpr
) -> tl.tuple:
    """Of so many rows from `first` on. Unless `last` is None, those after it repeat it."""
    if tile.stream.SIDE_BY_SIDE:
        index = first + spread(ROWS, SLOW_STEPS, False)
        index = index if last is None else tl.minimum(index, last)
        if tile.RELAYS and tile.stream.UNEVEN:  # otherwise once is enough, for its part
            index = as_if_loaded(index)
        indices = (index,)
    else:
        indices = ()
        for row in tl.static_range(ROWS):
            indices = indices + (first + row if last is None else tl.minimum(first + row, last),)
    sources, loaded, rows = (), (), ()
    for row in tl.static_range(len(indices)):
        sources = sources + (row_source(source, indices[row], everywhere(), tile),)
        if tile.HELD and ROWS == tile.stream.ROWS:
            loaded = loaded + (load_terms(sources[row], axes, tile, 0),)
        else:
            rows = rows + (add_terms(sources[row], tl.constexpr(0), axes, tile, 0),)
    if len(loaded):
        end_the_loads()
    for row in tl.static_range(len(loaded)):
        rows = rows + (add_terms(sources[row], tl.constexpr(0), axes, tile, 0, True, loaded[row]),)
    return taken_apart(rows[0], SLOW_STEPS, ROWS) if tile.stream.SIDE_BY_SIDE else rows


@device_function
def row_source(source: tl.tuple, index: tl.tensor, present: tl.tensor, tile: tl.tuple) -> tl.tuple:
    pointer, used, walk, firsts = source
    offset = index * elements(tile.stream.operand_stride, index)
    if tile.stream.JOINS_WALK:  # a fixed pointer and one of four changing offsets make an address in one instruction
        pointer, walk = advance(pointer, walk[2:]), (advance(offset, walk[:2]),)
    else:
        pointer += offset
    return pointer, used & present, walk, firsts


@device_function
def input_row(source: tl.tuple, index: tl.tensor, axes: tl.tuple, tile: tl.tuple) -> tl.tensor:
    """Beyond the axis, the first of two taps is the row at its end. Of four, no such tap has a weight."""
    within = tl.minimum(tl.maximum(index, 0), tile.stream.inputs - 1)
    row = row_source(source, within, everywhere() if tile.stream.TAPS == 2 else within == index, tile)
    return add_terms(row, tl.constexpr(0), axes, tile, 0)


@device_function
def store_row(target: tl.tuple, index: tl.tensor, total: tl.tensor, present: tl.tensor, tile: tl.tuple) -> None:
    pointer = target[0] + advance(index * elements(tile.stream.result_stride, index), target[2:])
    mask = (target[1] & present) != 0  # Triton 3.9's interpreter broadcasts a scalar's test as integers
    store(pointer, narrow(total, pointer.dtype.element_ty), mask, tile)
