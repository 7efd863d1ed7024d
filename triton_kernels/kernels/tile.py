"""From positions to the indices and addresses of a tile.

A tile has five dimensions, most of them of size 1. Their order decides where a warp's lanes run:

    stores and usual loads   FAST_STEPS  POSITIONS    SLOW_STEPS  SLOW_VECTOR  FAST_VECTOR
    loads while transposing  SLOW_STEPS  FAST_VECTOR  FAST_STEPS  POSITIONS    SLOW_VECTOR
"""

import triton.language as tl

from tiling.gpu import parameters
from triton_kernels.kernels.language import INTERPRETED, MIRRORED, device_function, divide, everywhere, within

POSITIONS = tl.constexpr(parameters.POSITIONS)
SLOW_STEPS = tl.constexpr(parameters.SLOW_STEPS)
SLOW_VECTOR = tl.constexpr(parameters.SLOW_VECTOR)
FAST_VECTOR = tl.constexpr(parameters.FAST_VECTOR)
RELAY = tl.constexpr(parameters.RELAY)


@device_function
def place(values: tl.tensor, DIM: tl.constexpr, TRANSPOSING: tl.constexpr) -> tl.tensor:
    """A row of `values` along one dimension of a tile."""
    AT: tl.constexpr = (2, 3, 0, 4, 1)[DIM] if TRANSPOSING else DIM
    for dim in tl.static_range(5):
        if dim != (3 - AT if MIRRORED and AT < 4 else AT):
            values = tl.expand_dims(values, dim)
    return values


@device_function
def spread(COUNT: tl.constexpr, DIM: tl.constexpr, TRANSPOSING: tl.constexpr) -> tl.tensor:
    return place(tl.arange(0, COUNT), DIM, TRANSPOSING)


@device_function
def swap_with_last(values: tl.tensor, DIM: tl.constexpr) -> tl.tensor:
    AT: tl.constexpr = 3 - DIM if MIRRORED else DIM
    return tl.permute(values, ((4, 1, 2, 3, 0), (0, 4, 2, 3, 1), (0, 1, 4, 3, 2), (0, 1, 2, 4, 3))[AT])


@device_function
def as_mirrored(values: tl.tensor) -> tl.tensor:
    """To that order of dimensions, or back. Where no load decides, Triton 3.6 too lays lanes along the last."""
    return values if MIRRORED else tl.permute(values, (3, 2, 1, 0, 4))


@device_function
def transpose(values: tl.tensor) -> tl.tensor:
    """From the order of the loads to that of the stores."""
    return tl.permute(values, (4, 3, 0, 1, 2)) if MIRRORED else tl.permute(values, (2, 3, 0, 4, 1))


@device_function
def store(pointer: tl.tensor, values: tl.tensor, mask: tl.tensor, tile: tl.tuple) -> None:
    """The lanes of single stores would run along the last dimension. A vector that SCATTERS stays in its thread."""
    if tile.SCATTERS and MIRRORED:
        pointer, values, mask = vector_first(pointer), vector_first(values), vector_first(mask)
    tl.store(pointer, values, mask)


@device_function
def vector_first(values: tl.tensor) -> tl.tensor:
    return tl.permute(values, (4, 0, 1, 2, 3))


@device_function
def positions(first: tl.tensor, count: tl.tensor, tile: tl.tuple) -> tl.tuple:
    """Those of a tile, and which of them it owns."""
    lane = tl.arange(0, tile.POSITIONS)
    position = first + (lane - lane // RELAY * tile.RELAYS)
    owned = within(position, count) & (lane % RELAY >= tile.RELAYS) if tile.RELAYS else position < count
    return position, place(owned, POSITIONS, False)


@device_function
def from_columns(position: tl.tensor, columns: tl.tuple) -> tl.tensor:
    """To the usual order: each column before it takes a position back, and each row above it further on."""
    volume, column, width, last_width, row, last_start = columns
    rest = plus_for_each(position, position, volume, -volume.value)
    inside = plus_for_each(rest, rest, column, -column.value)
    position = plus_for_each(position, rest, column, width.value - column.value)
    usual = plus_for_each(position, inside, width, row - width.value)
    return tl.where(rest < last_start, usual, plus_for_each(position, inside, last_width, row - last_width.value))


@device_function
def plus_for_each(total: tl.tensor, n: tl.tensor, divisor: tl.tuple, each: tl.tensor) -> tl.tensor:
    """`total + n // divisor * each` in one operation. Past some 30, Triton passes addresses through shared memory."""
    if INTERPRETED:
        total = plus_quotient(total, n, divisor.magic, divisor.shift, each)
    else:
        total = tl.map_elementwise(plus_quotient, total, n, divisor.magic, divisor.shift, each)
    return total


@device_function
def plus_quotient(total: tl.tensor, n: tl.tensor, magic: tl.tensor, shift: tl.tensor, each: tl.tensor) -> tl.tensor:
    return total + divide(n, magic, shift) * each


@device_function
def by_frames(program: tl.tensor, frames: tl.tuple) -> tl.tensor:
    """Its place in the usual order."""
    rest, frame = divided(program, frames.in_a_clip)
    clip = divide(rest, frames.programs.magic, frames.programs.shift)
    dealt = rest + (clip * (frames.in_a_clip.value - 1) + frame) * frames.programs.value
    return tl.where(program < frames.dealt, dealt, program)


@device_function
def in_turns(program: tl.tensor, tile: tl.tuple) -> tl.tuple:
    """Of a program: where its stretch begins, how many positions that has, its own first among them, and its part."""
    number, program = divided(program, tile.turns.programs)
    begin = number * tile.turns.stretch
    count = tl.minimum(tile.total - begin, tile.turns.stretch)
    each = tl.cdiv(count - tile.RELAYS, tile.ADVANCE)
    return begin, count, program % each * tile.ADVANCE, program // each


@device_function
def divided(n: tl.tensor, divisor: tl.tuple) -> tl.tuple:
    """The quotient and the remainder."""
    quotient = divide(n, divisor.magic, divisor.shift)
    return quotient, n - quotient * divisor.value


@device_function
def relayed(values: tl.tensor, BACK: tl.constexpr = 1) -> tl.tensor:
    """For each position, the value of the one so far before it in its relay. That compiles to one shuffle.

    All relays lie along one dimension. Along two, a gather's warps would be in another order than those of the loads.
    """
    turned = as_mirrored(values)
    INNER: tl.constexpr = turned.shape[3] * turned.shape[4]
    relays = tl.reshape(turned, (turned.numel // (RELAY * INNER), RELAY, INNER))
    before = (tl.arange(0, RELAY)[None, :, None] - BACK) & (RELAY - 1)
    return as_mirrored(tl.reshape(tl.gather(relays, tl.broadcast_to(before, relays.shape), 1), turned.shape))


@device_function
def shares(position: tl.tensor, box: tl.tensor, axes: tl.tuple, COUNT: tl.constexpr) -> tl.tuple:
    """For each axis, the vector at which each position's share starts, and the one at which the box stops."""
    starts, stops = (), ()
    for a in tl.static_range(COUNT):
        start, stop, count, magic, shift = box_range(axes[a], box, position.dtype)
        share = position
        if a < COUNT - 1:
            position = divide(position, magic, shift)
            share -= position * count
        if axes[a].ONLY_ENDS:
            share *= stop - 1
        among = share & (apart(axes[a], share) - 1)
        start += share - axes[a].RELAYS if axes[a].RELAYS else among + (share - among) * axes[a].STEPS
        starts, stops = starts + (start,), stops + (stop,)
    return starts, stops


@device_function
def apart(axis: tl.tuple, like: tl.tensor) -> tl.tensor:
    """Vectors from one step to the next. Usually that is the constant 1, and costs nothing."""
    return tl.cast(1, like.dtype) << axis.apart_bits


@device_function
def box_range(axis: tl.tuple, box: tl.tensor, INDEX: tl.constexpr) -> tl.tuple:
    if axis.COLUMN:
        entry = box + axis.COLUMN
        start, stop = tl.load(entry), tl.load(entry + 1)
        count, magic, shift = tl.load(entry + 2), tl.load(entry + 3), tl.load(entry + 4)
    else:
        start, stop = tl.cast(0, INDEX), tl.cast(axis.stop, INDEX)
        count, magic, shift = axis.shares
    return start, stop, count, magic, shift


@device_function
def steps(axis: tl.tuple, start: tl.tensor, stop: tl.tensor, TRANSPOSING: tl.constexpr) -> tl.tuple:
    """Each share's first vector, all its vectors, and those that it owns. All lie in the box, so loads need no mask."""
    first, owned = place(start, POSITIONS, TRANSPOSING), everywhere()
    index = first
    if axis.LEAVES_ENDS:
        owned = within(first - 1, stop - 2)
    elif axis.RELAYS:  # its steps lie far apart, so that neighbouring positions have neighbours in each
        owned = first >= 0
        if axis.STEPS > 1:
            index = first + step_numbers(axis, TRANSPOSING) * (axis.shares.value - axis.RELAYS)
            owned &= index < stop
    elif axis.STEPS > 1:
        step = step_numbers(axis, TRANSPOSING)
        if axis.OVERLAPS:  # the last share starts early, and leaves the steps that it repeats to their owner
            if axis.STAGGERED:
                early = tl.maximum(first // axis.STEPS + 1 + (axis.STEPS - 1) * axis.shares.value - stop, 0)
            else:
                early = tl.maximum(first + axis.STEPS * apart(axis, first) - stop, 0) >> axis.apart_bits
            first -= early * apart(axis, first)
            index, owned = first + step * apart(axis, first), step >= early
            if axis.STEP_SLOTS >= 64:  # the upper bits tell a thread's steps apart, so each test is against a constant
                owned = step & -(axis.STEP_SLOTS // 8) >= early - (step & (axis.STEP_SLOTS // 8 - 1))
            if axis.MOST_EARLY < axis.STEPS - 1:  # for the compiler, which then needs no test for the later steps
                owned |= step >= axis.MOST_EARLY
        else:
            index, owned = tl.minimum(first + step, stop - 1), step < stop - first
        if axis.STEPS < axis.STEP_SLOTS:
            owned &= step < axis.STEPS
    return first, index, owned


@device_function
def indices(axes: tl.tuple, A: tl.constexpr, starts: tl.tuple, stops: tl.tuple, TRANSPOSING: tl.constexpr) -> tl.tensor:
    return steps(axes[A], starts[A], stops[A], TRANSPOSING)[1]


@device_function
def step_numbers(axis: tl.tuple, TRANSPOSING: tl.constexpr) -> tl.tensor:
    return spread(axis.STEP_SLOTS, axis.STEP_DIM, TRANSPOSING)


@device_function
def vector_elements(axis: tl.tuple, index: tl.tensor, TRANSPOSING: tl.constexpr) -> tl.tensor:
    if axis.WIDTH > 1:
        index = index * axis.WIDTH + spread(axis.WIDTH, FAST_VECTOR if axis.FAST else SLOW_VECTOR, TRANSPOSING)
    return index


@device_function
def step_offsets(axis: tl.tuple, stride: tl.tensor, TRANSPOSING: tl.constexpr) -> tl.tuple:
    """Offsets, one for each bit of the step number, that add up to `step * apart * stride`.

    Added to a pointer one by one, they put each address a single instruction away from an earlier one. The plain
    product costs three.
    """
    step, offsets = step_numbers(axis, TRANSPOSING), ()
    for bit in tl.static_range(axis.STEP_BITS):
        offsets = offsets + ((step & (1 << bit)) * (stride * apart(axis, stride)),)
    return offsets


@device_function
def advance(pointer: tl.tensor, offsets: tl.tuple) -> tl.tensor:
    for at in tl.static_range(len(offsets)):
        pointer += offsets[at]
    return pointer


@device_function
def address(pointer: tl.tensor, origin: tl.tensor, offsets: tl.tuple, axes: tl.tuple, COUNT: tl.constexpr) -> tl.tensor:
    """Adds the offsets within vectors last, so that the compiler sees them as constants."""
    for VECTORS in tl.static_range(2):
        offset = 0 if VECTORS else origin
        for a in tl.static_range(COUNT):
            if (axes[a].WIDTH > 1 and axes[a].STORED == 0) == VECTORS:
                offset += offsets[a]
        pointer += offset
    return pointer
