"""The gradient of unfold as a stream along the fastest axis, for `tiling.gpu.sliding.SlidingMap`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, joined, narrow, padded, widen, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.runs import aligned_down, before, load_pieces, ragged_end, slots_in_place
from triton_kernels.kernels.tile import FAST_VECTOR, spread


@device_function
def slide(
    operand: tl.tensor, source: tl.tuple, target: tl.tuple, share: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    SIZE: tl.constexpr = tile.stream.map.SIZE
    STEP: tl.constexpr = tile.stream.map.STEP
    TRIP: tl.constexpr = tile.stream.ROWS
    DTYPE: tl.constexpr = operand.dtype.element_ty
    done, sums = tl.cast(-tile.stream.map.EARLY, share.dtype), ()
    for _ in tl.static_range(SIZE - STEP):
        sums = sums + (zeros(source[0]),)
    if tile.stream.map.run.RAGGED:
        end, last = ragged_end(operand, tile.stream.map.run.end, tile.stream.map.run.WIDTH, tile.stream.map.run.PAIRS)
    while done < tile.stream.length:
        first = share * tile.stream.length + done
        count = tl.where(first >= 0, tl.minimum(tile.stream.map.windows - first, TRIP), 0)
        pointer = source[0] + first * SIZE
        base, early = aligned_down(pointer, tile.stream.map.run)
        if tile.stream.map.run.RAGGED:  # no slot of another vector that is not loaded is added
            wide = before(end, pointer, count * SIZE)
            pieces = load_pieces(base, source[1] & (wide > 0), early, wide, tile.stream.map.run, last)
        else:
            pieces = load_pieces(base, source[1] & (count > 0), early, count * SIZE, tile.stream.map.run)
        slots, finished = slots_in_place(pieces, early, DTYPE, tile.stream.map.run), ()
        for window in tl.static_range(TRIP):
            added = ()
            for k in tl.static_range(SIZE):
                total = sums[k] if k < SIZE - STEP else zeros(source[0])
                added = added + (tl.where(window < count, total + widen(slots[window * SIZE + k]), total),)
            finished, sums = finished + added[:STEP], added[STEP:]
        if done >= 0:  # earlier results are another thread's
            slot = spread(tile.stream.map.WIDTH, FAST_VECTOR, False)
            owned = target[1] & (slot < tl.minimum(tile.stream.inputs - first * STEP, TRIP * STEP))
            tl.store(
                target[0] + first * STEP + slot, narrow(joined(padded(finished, tile.stream.map.WIDTH)), DTYPE), owned
            )
        done += TRIP


SLIDING = MapFunctions(None, stream=slide)
