"""The gradient of unfold along the fastest axis, for `tiling.gpu.sliding.SlidingMap`. A stream has one trip."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, joined, narrow, offset_in, padded, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.runs import ragged_end, repeated, slots_in_place
from triton_kernels.kernels.tile import FAST_VECTOR, relayed, spread


@device_function
def slide(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, part: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    operand, result = tensors
    DTYPE: tl.constexpr = operand.dtype.element_ty
    OWN: tl.constexpr = tile.stream.ROWS * tile.stream.map.STEP
    WIDTH: tl.constexpr = tile.stream.map.WIDTH
    row = offset_in(operand, source[0], part)
    first = part * tile.stream.ROWS - phase(row, tile.stream.map)
    slots = load_windows(operand, row, first, tile.stream.map)
    # Sums that begin with a relayed zero are all laid out alike. Or Triton would hand each slot to its thread twice.
    sums = add_windows(relayed(zeros(source[0])), slots, first, tile.stream.map)

    slot = spread(WIDTH, FAST_VECTOR, False)
    index = first * tile.stream.map.STEP + slot
    pointer = result + (offset_in(result, target[0], part) + index)
    left = tl.where(target[1], tl.minimum(tile.stream.inputs - index, -slot + OWN), 0).to(tl.int32)
    for at in tl.static_range(0, OWN, WIDTH):
        owned = (at < left) & (index >= -at) if at < tile.stream.map.EARLY * tile.stream.map.STEP else at < left
        tl.store(pointer + at, narrow(joined(padded(sums[at : at + WIDTH], WIDTH)), DTYPE), owned)


@device_function
def phase(row: tl.tensor, map: tl.tuple) -> tl.tensor:
    """How many windows before the element `row` a vector begins. Modulo 8, an odd number is its own inverse."""
    UNIT: tl.constexpr = map.run.WIDTH // (map.EARLY + 1)
    return ((row.to(tl.uint32) // UNIT * (map.SIZE // UNIT)) & map.EARLY).to(row.dtype)


@device_function
def load_windows(operand: tl.tensor, row: tl.tensor, first: tl.tensor, map: tl.tuple) -> tl.tuple:
    """The slots from window `first` on. Those of a window that the row lacks may hold anything."""
    DTYPE: tl.constexpr = operand.dtype.element_ty
    EACH: tl.constexpr = 2 if map.run.PAIRS else 1
    WORDS: tl.constexpr = map.run.WIDTH // EACH
    start, stop, last = row + first * map.SIZE, row + map.windows * map.SIZE, (tl.cast(0, tl.uint32),)
    if map.run.RAGGED:
        stop = tl.minimum(stop, map.run.end & -map.run.WIDTH)
        last = ragged_end(operand, map.run.end, map.run.WIDTH, map.run.PAIRS)[1]
    words, vector = operand.to(tl.pointer_type(tl.uint32 if map.run.PAIRS else DTYPE)), start >> map.BITS
    count, pieces, done = tl.minimum(stop - start, map.run.TERMS).to(tl.int32), (), 0
    for piece in tl.static_range(len(map.run.PIECES)):
        at = spread(map.run.PIECES[piece] // EACH, FAST_VECTOR, False)
        needed = done * EACH < count - at // WORDS * map.run.WIDTH
        pieces = pieces + (tl.load(words + (vector * WORDS + at) + done, needed, other=repeated(last, at)),)
        done += map.run.PIECES[piece] // EACH
    return slots_in_place(pieces, 0, DTYPE, map.run)


@device_function
def add_windows(zero: tl.tensor, slots: tl.tuple, first: tl.tensor, map: tl.tuple) -> tl.tuple:
    """The thread's own results. It first adds to those of each later thread that its windows reach, furthest first."""
    OWN: tl.constexpr = len(slots) // map.SIZE * map.STEP
    REACH: tl.constexpr = OWN - map.STEP + map.SIZE
    left, sums = tl.minimum(map.windows - first, OWN).to(tl.int32), ()
    for start in tl.static_range((REACH - 1) // OWN * OWN, -1, -OWN):
        begun = ()
        for k in tl.static_range(min(OWN, REACH - start)):
            begun = begun + (tl.where(first > 0, relayed(sums[k]), zero) if k < len(sums) else zero,)
        sums = begun
        for window in tl.static_range(OWN // map.STEP):
            terms = slots[window * map.SIZE : (window + 1) * map.SIZE]
            present = (window < left) & (first >= -window) if window < map.EARLY else window < left
            sums = add_window(sums, terms, window * map.STEP - start, present)
    return sums


@device_function
def add_window(sums: tl.tuple, terms: tl.tuple, AT: tl.constexpr, present: tl.tensor) -> tl.tuple:
    """Its first term belongs to `sums[AT]`, which may lie on either side of them."""
    added = ()
    for k in tl.static_range(len(sums)):
        if k >= AT and k - AT < len(terms):
            added = added + (tl.where(present, sums[k] + terms[k - AT], sums[k]),)
        else:
            added = added + (sums[k],)
    return added


SLIDING = MapFunctions(None, stream=slide)
