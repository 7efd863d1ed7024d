"""The kernel of every operator.

A program owns `tile.POSITIONS` consecutive positions of one box of one block. A position is a share of each axis:
one index, or a few steps of a few elements. Each element of the result reads the terms that its axes' index maps
name, adds them and is stored once. `axes` and `tile` are the tuples of `tiling.gpu.arguments`.

Triton turns constants into run-time values when a tuple is assigned, so `axes[a]` is passed on and never named.
"""

import triton
import triton.language as tl

from triton_kernels.kernels import pad
from triton_kernels.kernels.language import device_function, elements, everywhere, narrow, place, spread, turn, union
from triton_kernels.kernels.terms import add_terms, first_term, spacing
from triton_kernels.kernels.tile import address, hop, hops, shares, step_numbers, steps, vector_elements


@triton.jit
def gather_sum(operand: tl.tensor, result: tl.tensor, table: tl.tensor, axes: tl.tuple, tile: tl.tuple) -> None:
    INDEX: tl.constexpr = tl.int64 if tile.INDEX_BITS == 64 else tl.int32
    first = tl.program_id(0).to(INDEX) * tile.POSITIONS
    if tile.ROW:
        box = table + (tl.program_id(1) * tile.BOXES + tl.program_id(2)) * tile.ROW
        begin, count = tl.load(box), tl.load(box + 1)
        if first < count:
            run_tile(operand, result, box, axes, tile, first, begin, count)
    else:
        run_tile(operand, result, table, axes, tile, first, 0, tl.cast(tile.total, INDEX))


@device_function
def run_tile(
    operand: tl.tensor,
    result: tl.tensor,
    box: tl.tensor,
    axes: tl.tuple,
    tile: tl.tuple,
    first: tl.tensor,
    begin: tl.tensor,
    count: tl.tensor,
) -> None:
    position = first + tl.arange(0, tile.POSITIONS)
    # Threads past the end repeat the last position's loads, and store nothing.
    starts, stops = shares(begin + tl.minimum(position, count - 1), box, axes, tile.AXES)
    values = gather(operand, axes, tile, starts, stops)
    if tile.TRANSPOSED:
        values = turn(values)
    store(result, values, place(position < count, 1), axes, tile, starts, stops)


@device_function
def gather(operand: tl.tensor, axes: tl.tuple, tile: tl.tuple, starts: tl.tuple, stops: tl.tuple) -> tl.tensor:
    offsets, taps, walk, used = (), (), (), everywhere()
    for a in tl.static_range(tile.AXES):
        first, index, _ = steps(axes[a], starts[a], stops[a], tile.TRANSPOSED)
        offset, own = locate(axes[a], index, tile.TRANSPOSED)
        if axes[a].LOAD_HOPS:
            offset = locate(axes[a], first, tile.TRANSPOSED)[0]
            walk = walk + hops(axes[a], spacing(axes[a], index), tile.TRANSPOSED)
        if axes[a].STEPS < axes[a].STEP_SLOTS:  # a constant mask: the compiler drops the spare steps
            used &= step_numbers(axes[a], False) < axes[a].STEPS
        offsets, taps = offsets + (offset,), taps + (own,)
    pointer = address(operand, elements(tile.origin, starts[0]), offsets, axes, tile.AXES)

    DTYPE: tl.constexpr = operand.dtype.element_ty
    borders = touched_borders(axes, tile, starts) if tile.BORDERS else 0
    if tile.BORDERS == 0 or borders == 0:  # on its own, the interior's sum of two terms is one 16-bit addition
        values = narrow(add_terms(pointer, used, axes, tile, (taps, walk, tl.constexpr(0)), 0), DTYPE)
    else:
        values = narrow(add_terms(pointer, used, axes, tile, (taps, walk, borders), 0), DTYPE)
    return values


@device_function
def locate(axis: tl.tuple, index: tl.tensor, TURNED: tl.constexpr) -> tl.tuple:
    """`first_term` for the vectors `index`: of each vector as a whole if it is loaded so, else of its elements."""
    if axis.LOAD_WIDTH:
        offset, taps = first_term(axis, index)
        offset += spread(axis.LOAD_WIDTH, 4)
    else:
        offset, taps = first_term(axis, vector_elements(axis, index, TURNED))
    return offset, taps


@device_function
def touched_borders(axes: tl.tuple, tile: tl.tuple, starts: tl.tuple) -> tl.tensor:
    """The bits of the padded axes on which some element of this tile has more than one term."""
    bits = tl.full(starts[0].shape, 0, tl.int32)
    for a in tl.static_range(tile.AXES):
        if axes[a].BORDER_BIT:
            bits |= tl.where(pad.has_folds(axes[a].map, starts[a], starts[a] + axes[a].STEPS), axes[a].BORDER_BIT, 0)
    return union(bits, tile.BORDERS)


@device_function
def store(
    result: tl.tensor,
    values: tl.tensor,
    owned: tl.tensor,
    axes: tl.tuple,
    tile: tl.tuple,
    starts: tl.tuple,
    stops: tl.tuple,
) -> None:
    offsets, walk, walked = (), (), everywhere()
    for a in tl.static_range(tile.AXES):
        first, index, owned_steps = steps(axes[a], starts[a], stops[a], False)
        stride = elements(axes[a].result_stride, index)
        if axes[a].OVERLAPS and not axes[a].FAST:
            index, walk = first, walk + hops(axes[a], stride * axes[a].WIDTH, False)
        offsets = offsets + (vector_elements(axes[a], index, False) * stride,)
        if axes[a].FAST:
            owned &= owned_steps
        else:
            walked &= owned_steps
    pointer = hop(address(result, 0, offsets, axes, tile.AXES), walk)
    tl.store(pointer, values, owned & walked)  # joined last, the masks cost one test for each step
