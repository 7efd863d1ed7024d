"""Finds and adds the terms of a tile, axis by axis. `axis` is a `tiling.gpu.arguments.AxisArguments`.

The order of additions is fixed here for every launch: sums nest with the last logical axis innermost, and each
runs through its taps in order. An absent term is loaded as zero, which changes nothing but the sign of a zero.
"""

import triton.language as tl

from triton_kernels.kernels import nearest, pad, unfold
from triton_kernels.kernels.language import device_function, elements, everywhere, spread, widen
from triton_kernels.kernels.tile import hop


@device_function
def first_term(axis: tl.tuple, index: tl.tensor) -> tl.tuple:
    """The operand offset of tap 0 for each `index`, and what `term` needs to find the other taps."""
    stride = elements(axis.operand_stride, index)
    if axis.KIND == "nearest":
        offset, taps = nearest.source(axis.map, index) * stride, (index,)
    elif axis.KIND == "pad":
        offset, taps = pad.source(axis.map, index) * stride, (index,)
    elif axis.KIND == "repeat_grad":
        offset, taps = index * axis.map.taps * stride, (index, stride)
    elif axis.KIND == "nearest_grad":
        first, count = nearest.outputs_of(axis.map, index)
        offset, taps = first * stride, (count, stride)
    elif axis.KIND == "unfold_grad":
        first, count = unfold.windows_of(axis.map, index)
        early = first & (axis.map.ALIGN - 1)
        to_next_window = elements(axis.map.window_stride, index) - axis.map.step.value * stride
        offset, taps = index * stride + (first - early) * to_next_window, (count, to_next_window, early)
    else:
        offset, taps = index * stride, (index, stride)
    return offset, taps


@device_function
def term(axis: tl.tuple, taps: tl.tuple, tap: tl.tensor, FIRST: tl.constexpr) -> tl.tuple:
    """The distance from tap 0 to `tap` on an axis whose terms are evenly spaced, and where that term exists."""
    if axis.KIND == "repeat_grad":
        present = everywhere() & (tap < axis.map.taps) if axis.LOOP else everywhere()
    elif axis.KIND == "unfold_grad":
        present = (taps[2] <= tap) & (taps[2] + taps[0] > tap)
    elif FIRST and not axis.map.GAPS:
        present = everywhere()
    else:
        present = tap < taps[0]
    return tap * taps[1], present


@device_function
def spacing(axis: tl.tuple, like: tl.tensor) -> tl.tensor:
    """The operand elements from one vector's tap 0 to the next one's, on an axis where that is always the same."""
    stride = elements(axis.operand_stride, like) * axis.WIDTH
    if axis.KIND == "repeat_grad":
        stride *= axis.map.taps
    return stride


@device_function
def load(pointer: tl.tensor, mask: tl.tensor, tile: tl.tuple) -> tl.tensor:
    values = tl.load(pointer, mask, other=0)
    return fold(widen(values), tile.FOLD) if tile.SUMS else repeat(values, tile.REPEAT)


@device_function
def repeat(values: tl.tensor, TIMES: tl.constexpr) -> tl.tensor:
    """Repeats each element along the last dimension, within a thread's registers."""
    if TIMES > 1:
        copies = tl.broadcast_to(tl.expand_dims(values, 5), values.shape + (TIMES,))
        values = tl.reshape(copies, values.shape[:4] + (values.shape[4] * TIMES,))
    return values


@device_function
def fold(values: tl.tensor, COUNT: tl.constexpr) -> tl.tensor:
    """Adds each COUNT neighbours along the last dimension, from left to right: `tl.sum` has no fixed order."""
    columns = deal(values, COUNT)
    total = columns[0]
    for column in tl.static_range(1, COUNT):
        total += columns[column]
    return total


@device_function
def deal(values: tl.tensor, COUNT: tl.constexpr) -> tl.tuple:
    """`values[..., k::COUNT]` for each `k`."""
    if COUNT == 1:
        columns = (values,)
    else:
        even, odd = tl.split(tl.reshape(values, values.shape[:4] + (values.shape[4] // 2, 2)))
        evens, odds, columns = deal(even, COUNT // 2), deal(odd, COUNT // 2), ()
        for k in tl.static_range(COUNT // 2):
            columns = columns + (evens[k], odds[k])
    return columns


@device_function
def add_terms(
    pointer: tl.tensor, mask: tl.tensor, axes: tl.tuple, tile: tl.tuple, found: tl.tuple, DEPTH: tl.constexpr
) -> tl.tensor:
    """The sum over the axes from `tile.SUM_ORDER[DEPTH]` inwards, with `pointer` at tap 0 of each of them.

    `found` holds each axis's result of `first_term`, the hops over a share's steps, and the borders that it touches.
    """
    if tile.SUM_ORDER[DEPTH] < 0:
        total = load(hop(pointer, found[1]), mask, tile)
    else:
        AT: tl.constexpr = tile.SUM_ORDER[DEPTH]
        if axes[AT].KIND == "pad_grad":
            total = add_folds(axes[AT], found[0][AT], pointer, mask, axes, tile, found, DEPTH + 1)
        else:
            total = add_run(axes[AT], found[0][AT], pointer, mask, axes, tile, found, DEPTH + 1)
    return total


@device_function
def add_run(
    axis: tl.tuple,
    own: tl.tuple,
    pointer: tl.tensor,
    mask: tl.tensor,
    axes: tl.tuple,
    tile: tl.tuple,
    found: tl.tuple,
    INNER: tl.constexpr,
) -> tl.tensor:
    _, present = term(axis, own, 0, True)
    total = add_terms(pointer, mask & present, axes, tile, found, INNER)
    if axis.LOOP:
        done = tl.cast(1, own[0].dtype)
        while done < axis.map.taps:  # the interpreter of Triton 3.6 has no run-time range
            for tap in tl.static_range(axis.TAPS):
                distance, exists = term(axis, own, done + tap, False)
                total += add_terms(pointer + distance, mask & exists, axes, tile, found, INNER)
            done += axis.TAPS
    else:
        for tap in tl.static_range(1, axis.TAPS):
            distance, exists = term(axis, own, tap, False)
            total += add_terms(pointer + distance, mask & exists, axes, tile, found, INNER)
    return total


@device_function
def add_folds(
    axis: tl.tuple,
    own: tl.tuple,
    pointer: tl.tensor,
    mask: tl.tensor,
    axes: tl.tuple,
    tile: tl.tuple,
    found: tl.tuple,
    INNER: tl.constexpr,
) -> tl.tensor:
    index, stride = own
    kept = pad.within(axis.map.body, index) if axis.map.CROPS else everywhere()
    if tile.SUM_ORDER[INNER] < 0 and axis.WIDTH == 1:  # then the folds' addresses are one instruction from these
        pointer, found = hop(pointer, found[1]), (found[0], (), found[2])
    total = add_terms(pointer, mask & kept, axes, tile, found, INNER)
    if axis.BORDER_BIT == 0 or found[2] & axis.BORDER_BIT != 0:
        for tap in tl.static_range(1, axis.TAPS):
            distance, present = pad.folded_term(axis.map, index, tap, axis.TAPS)
            copy = pointer + distance * stride
            if axis.FAST and axis.WIDTH > 1 and axis.LOAD_WIDTH == 0 and not tile.TRANSPOSED:
                # Most places in a vector never lie in a pad. As a constant, that removes their loads and additions.
                possible = (tl.cast(axis.map.SLOTS, tl.int32) >> spread(axis.WIDTH, 4)) & 1 == 1
                folded = add_terms(copy, mask & present & possible, axes, tile, found, INNER)
                total = tl.where(possible, total + folded, total)
            else:
                total += add_terms(copy, mask & present, axes, tile, found, INNER)
    return total
