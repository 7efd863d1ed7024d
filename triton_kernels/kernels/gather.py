"""The kernel of every operator. Plainly written, with one element for each thread, it would be:

    position = tl.program_id(0) * POSITIONS + tl.arange(0, POSITIONS)
    inside = position < count
    for axis in axes:                                   # the fastest first
        position, index = divmod(position, axis.length)
        offset, axis.present, axis.found = axis.first_term(axis.map, index, axis.operand_stride)
        operand, result = operand + offset, result + index * axis.result_stride

    def total(pointer, mask, axis, *inner):             # over the axes that have sums, the outermost first
        add = total if inner else tl.load
        value = add(pointer, mask & axis.present, *inner)
        for number in range(1, axis.terms):
            distance, present = axis.term(axis.map, axis.found, number)
            value += add(pointer + distance, mask & present, *inner)
        return value

    tl.store(result, total(operand, inside, *summed_axes), inside)

Each step away from that saves instructions or traffic, and none changes the order of additions:

1. Finding an index costs more than moving an element. So a position is a *share* of each axis: a few steps, each of
   one vector of elements (`tile.py`).
2. Where the map keeps vectors whole, it is asked about vectors, and they are loaded in one access (`locate`).
3. Where the operand is dense along another axis than the result, the tile is loaded along one and stored along the
   other (`transpose`). The two may be the rows and the columns of one axis, which is *folded*.
   Or else a thread loads vectors of a pixel's channels, and stores each channel to its own plane (`store`).
4. Where only a border has more than one term, a tile that does not touch it skips the rest (`touched_borders`).
   Nearly every tile has the ends of rows, so those may be left to a second tile in a few programs (`store_ends`).
   A clip's programs are dealt out to its frames, so that the padded ones are not all in a row (`by_frames`).
5. A long sum is a loop. Its rows may go to different threads (`terms.py`), and terms that are neighbours in memory
   are loaded as vectors (`runs.py`, `words.py`). So is a patch with all the terms of several results
   (`maps/patches.py`). Many are stored piece by piece (`store_pieces`).
6. A weighted map multiplies each term. Then neighbouring results share terms, so a thread streams along the outermost
   axis and adds up each row once (`streams.py`). Its steps along a second axis may share their terms
   as well (`maps/shared.py`). Along memory, a gradient's sums may pass from thread to thread (`RELAYS`). Programs that
   load the same terms are neighbours (`from_columns`). If a program has one part of the stream (`in_turns`), its
   threads branch together (`maps/rows.py`), and share the work of finding cubic weights (`maps/tables.py`).
   Short windows stream too (`maps/windows.py`, `maps/sliding.py`).
   The weights of a small plane are constants (`maps/bins.py`, `maps/across.py`). In a small volume, sums pass from
   thread to thread across rows (`maps/segments.py`). By a large factor, threads stream along different rows first,
   and then down the columns of their sums (`maps/panes.py`). A trip may issue all its loads before it adds any
   (`HELD`).
7. With a platform, program ids 1 and 2 choose a box of a block from `table`, and positions count within it.

`axes` and `tile` are the tuples of `tiling.gpu.parameters`. Triton turns constants into run-time values when a tuple
is assigned, so `axes[a]` is passed on and never named.
"""

import triton
import triton.language as tl

from triton_kernels.kernels.language import (
    as_if_loaded,
    device_function,
    divide,
    elements,
    everywhere,
    narrow,
    union,
    within,
)
from triton_kernels.kernels.runs import may_reach_the_end
from triton_kernels.kernels.terms import add_terms
from triton_kernels.kernels.tile import (
    FAST_VECTOR,
    POSITIONS,
    SLOW_VECTOR,
    address,
    advance,
    by_frames,
    from_columns,
    in_turns,
    indices,
    place,
    positions,
    shares,
    spread,
    step_numbers,
    step_offsets,
    steps,
    store,
    transpose,
    vector_elements,
)


@triton.jit
def gather_sum(operand: tl.tensor, result: tl.tensor, table: tl.tensor, axes: tl.tuple, tile: tl.tuple) -> None:
    INDEX: tl.constexpr = tl.int64 if tile.INDEX_BITS == 64 else tl.int32
    program, box = tl.program_id(0).to(INDEX), table
    if tile.BY_FRAMES:
        program = by_frames(program, tile.frames)
    if tile.IN_TURNS:
        begin, count, first, part = in_turns(program, tile)
    else:
        begin, count, first, part = 0, tl.cast(tile.total, INDEX), program * tile.ADVANCE, 0
    if tile.ROW:
        box = table + (tl.program_id(1) * tile.BOXES + tl.program_id(2)) * tile.ROW
        begin, count = tl.load(box), tl.load(box + 1)
    if tile.ROW == 0 or first < count:
        store_tile(operand, result, (box, begin, count, part), first, axes, tile)
        if tile.LEAVES_ENDS:
            store_ends(operand, result, table, first, first + (tile.ADVANCE - 1), tile.ends)


@device_function
def store_tile(
    operand: tl.tensor, result: tl.tensor, owner: tl.tuple, first: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    """The one that starts at position `first` of a box, or of a stretch. Only with IN_TURNS has that a `part`."""
    box, begin, count, part = owner
    position, inside = positions(first - tile.LEAD, count, tile)
    # Threads past the end store nothing. They repeat the last position's loads, unless those are MASKED.
    if tile.LEAD:
        position = tl.where(within(position, count), position, 0)
    elif not tile.MASKED:
        position = tl.minimum(position, count - 1)
    position = from_columns(begin + position, tile.columns) if tile.IN_COLUMNS else begin + position
    starts, stops = shares(position, box, axes, tile.AXES)
    if tile.IN_PANES:  # as scalars, the other starts let all threads loop together
        starts = starts[:1] + shares(tl.broadcast_to(begin, (1,)), box, axes, tile.AXES)[0][1:]
    source = sources(operand, inside if tile.MASKED else everywhere(), axes, tile, starts, stops)
    if tile.STREAMS:
        target = targets(result, inside, axes, tile, starts, stops)
        if not tile.IN_TURNS:
            part = place(starts[tile.stream.AXIS], POSITIONS, False)
            if tile.RELAYS and tile.stream.SIDE_BY_SIDE and not tile.stream.UNEVEN:
                part = as_if_loaded(part)
        tile.stream.FUNCTIONS.stream((operand, result), source, target, part, axes, tile)
    elif axes[0].STORED > axes[0].WIDTH:
        pieces = add_terms(source, tl.constexpr(0), axes, tile, 0)
        store_pieces(targets(result, inside, axes, tile, starts, stops), pieces, axes[0].STORED, axes[0].WIDTH)
    else:
        values = gather(operand, source, axes, tile, starts)
        pointer, owned = targets(result, inside, axes, tile, starts, stops)
        store(pointer, values, owned, tile)


@device_function
def store_pieces(target: tl.tuple, pieces: tl.tuple, COUNT: tl.constexpr, WIDTH: tl.constexpr) -> None:
    """So many results, which would not fit in registers together. ptxas adds up each piece only when it is stored."""
    pointer, owned = target
    for k in tl.static_range(len(pieces)):
        left = spread(WIDTH, FAST_VECTOR, False) < COUNT - k * WIDTH
        tl.store(pointer + k * WIDTH, narrow(pieces[k], pointer.dtype.element_ty), owned & left)


@device_function
def store_ends(
    operand: tl.tensor, result: tl.tensor, table: tl.tensor, first: tl.tensor, last: tl.tensor, ends: tl.tuple
) -> None:
    """A tile of the ends of rows, if its first row begins between those positions."""
    period, magic, shift = ends.period
    number = divide(last, magic, shift)
    if number * period >= first:
        owner = table, 0, tl.cast(ends.tile.total, first.dtype), 0
        store_tile(operand, result, owner, number * ends.tile.ADVANCE, ends.axes, ends.tile)


@device_function
def sources(
    operand: tl.tensor, used: tl.tensor, axes: tl.tuple, tile: tl.tuple, starts: tl.tuple, stops: tl.tuple
) -> tl.tuple:
    """The `source` of `add_terms`."""
    offsets, firsts, walk = (), (), ()
    for a in tl.static_range(tile.AXES):
        first, index, _ = steps(axes[a], starts[a], stops[a], tile.TRANSPOSED)
        at = first if axes[a].SHARES_TERMS else index
        if tile.STREAMS and axes[a].WEIGHTED and axes[a].STEPS > 1 and not axes[a].SHARES_TERMS:
            at = as_if_loaded(at)
        if axes[a].COLUMNS:
            column, stride = indices(axes, axes[a].COLUMNS, starts, stops, True), elements(axes[a].operand_stride, at)
            offset, present, found = axes[a].FUNCTIONS.first_term(axes[a].map, at, stride, column)
        else:
            offset, present, found = locate(operand, axes[a], at, tile.TRANSPOSED)
        if axes[a].SPACING:
            offset = locate(operand, axes[a], first, tile.TRANSPOSED)[0]
            distance = elements(axes[a].operand_stride, index) * axes[a].SPACING
            distance *= 1 if axes[a].LOAD_WIDTH else axes[a].WIDTH
            walk = walk + step_offsets(axes[a], distance, tile.TRANSPOSED)
        if axes[a].STEPS < axes[a].STEP_SLOTS and not axes[a].SHARES_TERMS:
            used &= step_numbers(axes[a], tile.TRANSPOSED) < axes[a].STEPS  # constant: the compiler drops spare steps
        offsets, firsts = offsets + (offset,), firsts + ((present, found),)
    return address(operand, elements(tile.origin, starts[0]), offsets, axes, tile.AXES), used, walk, firsts


@device_function
def gather(operand: tl.tensor, source: tl.tuple, axes: tl.tuple, tile: tl.tuple, starts: tl.tuple) -> tl.tensor:
    DTYPE: tl.constexpr = operand.dtype.element_ty
    if tile.RUNS:
        if tile.run.RAGGED and may_reach_the_end(advance(source[0], source[2]), operand, tile.run):
            values = narrow(add_terms(source, operand + tile.run.end, axes, tile, 0), DTYPE)
        else:
            values = narrow(add_terms(source, None, axes, tile, 0), DTYPE)
    else:
        borders = touched_borders(axes, tile, starts, source[3]) if tile.BORDERS else 0
        if tile.LONE_BORDER and borders > 1:
            values = narrow(add_terms(source, borders, axes, tile, 0), DTYPE)
        elif tile.BORDERS == 0 or borders == 0:  # on its own, the interior's sum of two terms is one 16-bit addition
            values = narrow(add_terms(source, tl.constexpr(0), axes, tile, 0), DTYPE)
        else:
            known = tl.cast(1, tl.int32) if tile.LONE_BORDER else borders
            values = narrow(add_terms(source, known, axes, tile, 0), DTYPE)
    return transpose(values) if tile.TRANSPOSED else values


@device_function
def locate(operand: tl.tensor, axis: tl.tuple, index: tl.tensor, TRANSPOSING: tl.constexpr) -> tl.tuple:
    """The first term of the vectors `index`: of each vector as a whole if it is loaded so, else of its elements."""
    stride = elements(axis.operand_stride, index)
    if axis.ADDS_ITSELF:
        offset, present, found = axis.FUNCTIONS.first_term(axis.map, index, stride, operand)
    elif axis.SHARES_TERMS:
        offset, present, found = axis.FUNCTIONS.first_term(axis.map, index, stride, step_numbers(axis, TRANSPOSING))
    elif axis.LOAD_WIDTH:
        offset, present, found = axis.FUNCTIONS.first_term(axis.map, index, stride)
        offset += spread(axis.LOAD_WIDTH, FAST_VECTOR if axis.FAST else SLOW_VECTOR, TRANSPOSING)
    else:
        offset, present, found = axis.FUNCTIONS.first_term(axis.map, vector_elements(axis, index, TRANSPOSING), stride)
    return offset, present, found


@device_function
def touched_borders(axes: tl.tuple, tile: tl.tuple, starts: tl.tuple, firsts: tl.tuple) -> tl.tensor:
    """The bits of the axes on which some element of this tile lies in the border, or else has the last term."""
    bits = tl.full(starts[0].shape, 0, tl.int32)
    for a in tl.static_range(tile.AXES):
        if axes[a].BORDER_BIT and not axes[a].HAS_BORDER:
            has = axes[a].FUNCTIONS.term(axes[a].map, firsts[a][1], axes[a].TERMS - 1)[1]
            bits |= tl.reshape(tl.where(has, axes[a].BORDER_BIT, 0), bits.shape)
        elif axes[a].BORDER_BIT:
            start, stop, edges = starts[a], starts[a] + axes[a].STEPS, axes[a].border
            touches = ((start < edges[1]) & (stop > edges[0])) | ((start < edges[3]) & (stop > edges[2]))
            bits |= tl.where(touches, axes[a].BORDER_BIT, 0)
    return union(bits, tile.BORDERS)


@device_function
def targets(
    result: tl.tensor, owned: tl.tensor, axes: tl.tuple, tile: tl.tuple, starts: tl.tuple, stops: tl.tuple
) -> tl.tuple:
    """Where the tile is stored, and which elements it owns. For a crowded stream, the offsets of its planes follow."""
    offsets, walk, planes, walked = (), (), (), everywhere()
    for a in tl.static_range(tile.AXES):
        first, index, owned_steps = steps(axes[a], starts[a], stops[a], False)
        if axes[a].COLUMNS:  # the last row of a fold may be short
            left = axes[a].unfolded - index * axes[axes[a].COLUMNS].stop
            owned_steps &= indices(axes, axes[a].COLUMNS, starts, stops, False) < left
        stride = elements(axes[a].result_stride, index)
        if axes[a].OVERLAPS and not axes[a].FAST:
            index, apart = first, step_offsets(axes[a], stride * axes[a].WIDTH, False)
            if tile.STREAMS and tile.stream.CROWDED and not axes[a].WEIGHTED:
                planes = planes + apart
            else:
                walk = walk + apart
        offsets = offsets + (vector_elements(axes[a], index, False) * stride,)
        if axes[a].FAST:
            owned &= owned_steps
            if axes[a].STORED:
                owned &= spread(axes[a].WIDTH, FAST_VECTOR, False) < axes[a].STORED
        else:
            walked &= owned_steps
    pointer = advance(address(result, 0, offsets, axes, tile.AXES), walk)
    return (pointer, owned & walked) + planes  # joined last, the masks cost one test for each step
