"""A weighted gradient whose programs each have one rectangle of results, for the maps of `tiling.families.pane_maps`.

Neighbouring rows of the operand go to different threads, which stream along them. Then their sums change hands, and
each thread streams down a column of those. Both ways, a thread holds a sum for each tap. All threads are at the same
output, and look its weights up in a table, as in `tables.py`.
"""

import triton
import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere, weigh_if_any, widen_vectors, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.tables import ENTRIES, entry_of
from triton_kernels.kernels.maps.weighted import first_output, segment_of, weights_of
from triton_kernels.kernels.streams import empty_sums, row_sums, store_row
from triton_kernels.kernels.terms import taken_apart
from triton_kernels.kernels.tile import spread

UNROLLED = tl.constexpr(16)  # rows of a trip down the columns; a divisor of ROWS


@device_function
def weights_if(present: tl.tensor, map: tl.tuple, output: tl.tensor, segment: tl.tensor) -> tl.tuple:
    weights, table = weights_of(map, output, segment), ()
    for tap in tl.static_range(len(weights)):
        table = table + (tl.where(present, weights[tap], 0.0),)
    return table


@device_function
def weighed(sums: tl.tuple, table: tl.tuple, entry: tl.tensor, term: tl.tensor) -> tl.tuple:
    added = ()
    for tap in tl.static_range(len(sums)):
        added = added + (weigh_if_any(sums[tap], entry_of(table[tap], entry), term),)
    return added


@device_function
def first_of_a_pane(map: tl.tuple, first: tl.tensor, stride: tl.tensor, step: tl.tensor) -> tl.tuple:
    return first * 0, everywhere(), (tl.reshape(first, ()), stride, step)


@device_function
def add_along(source: tl.tuple, axes: tl.tuple, tile: tl.tuple, D: tl.constexpr) -> tl.tensor:
    """A trip lies within a segment, but for outputs that get no weights. Near the end of a row it starts early."""
    A: tl.constexpr = tile.SUM_ORDER[D]
    TAPS: tl.constexpr = axes[A].map.forward.TAPS
    TERMS: tl.constexpr = axes[A].TERMS
    SLOTS: tl.constexpr = triton.next_power_of_2(TERMS)
    pointer, mask, _, firsts = source
    start, stride, step = firsts[A][1]
    number, total, sums = tl.cast(1 - TAPS, start.dtype), zeros(pointer + step), empty_sums(pointer, TAPS)
    done, slot = first_output(axes[A].map, start - TAPS // 2), spread(SLOTS, axes[A].STEP_DIM, False)
    while number < axes[A].STEPS:
        segment = start + number + (TAPS // 2 - 1)
        stop = first_output(axes[A].map, segment + 1)
        while done < stop:
            first = tl.minimum(done, axes[A].map.outputs - TERMS)
            loaded = tl.load(pointer + first * stride + slot * stride, mask & (slot < TERMS), other=0)
            terms, output = taken_apart(loaded, axes[A].STEP_DIM, SLOTS), first + tl.arange(0, ENTRIES)
            table = weights_if((output >= done) & (output < stop), axes[A].map, output, segment)
            for k in tl.static_range(TERMS):
                sums = weighed(sums, table, tl.cast(k, tl.int32), widen_vectors(terms[k]))
            done += TERMS
        total = tl.where(step == number, sums[0], total)
        sums, done, number = sums[1:] + (zeros(pointer),), stop, number + 1
    return total


@device_function
def stream_down(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, part: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    """It takes ROWS rows at a time, whatever their segments. The last of those start early."""
    ROWS: tl.constexpr = tile.stream.ROWS
    TAPS: tl.constexpr = tile.stream.TAPS
    start, sums = part * tile.stream.length, empty_sums(target[0], TAPS)
    stop = tl.minimum(start + tile.stream.length, tile.stream.inputs)
    done, end = first_output(tile.stream.map, start - TAPS // 2), first_output(tile.stream.map, stop + (TAPS // 2 - 1))
    while done < end:
        first = tl.minimum(done, tl.maximum(end, ROWS) - ROWS)
        rows, until = row_sums(source, first, None, axes, tile, ROWS), tl.minimum(first + ROWS, end)
        while first < until:
            sums = add_rows_down(sums, rows[:UNROLLED], first, (start, done, end), target, tile)
            rows, first = rows[UNROLLED:] + rows[-UNROLLED:], first + UNROLLED
        done += ROWS
    last = segment_of(tile.stream.map.forward, end - 1) + (1 - TAPS // 2)
    for tap in tl.static_range(TAPS):
        store_row(target, last + tap, sums[tap], (last + tap >= start) & (last + tap < stop), tile)


@device_function
def add_rows_down(
    sums: tl.tuple, rows: tl.tuple, first: tl.tensor, bounds: tl.tuple, target: tl.tuple, tile: tl.tuple
) -> tl.tuple:
    """Those from `done` to `end`. One that begins a segment completes the first sum; a branch would compile slowly."""
    TAPS: tl.constexpr = tile.stream.TAPS
    start, done, end = bounds
    output = first + tl.arange(0, ENTRIES)
    segment, present = segment_of(tile.stream.map.forward, output), (output >= done) & (output < end)
    begins = present & (segment > segment_of(tile.stream.map.forward, output - 1))
    table = weights_if(present, tile.stream.map, output, segment)
    completed = tl.where(begins, segment - TAPS // 2, -TAPS)
    for k in tl.static_range(len(rows)):
        index, later, moved = entry_of(completed, tl.cast(k, tl.int32)), sums[1:] + (zeros(target[0]),), ()
        store_row(target, index, sums[0], index >= start, tile)
        for tap in tl.static_range(TAPS):
            moved = moved + (tl.where(index > -TAPS, later[tap], sums[tap]),)
        sums = weighed(moved, table, tl.cast(k, tl.int32), rows[k])
    return sums


GRADIENT = MapFunctions(first_of_a_pane, total=add_along, stream=stream_down)
