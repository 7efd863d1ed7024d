"""A linear gradient to a few bins, for the maps of `tiling.families.bin_maps`."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, everywhere, weigh, weigh_if_any, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.weighted import position
from triton_kernels.kernels.streams import row_sum, store_row
from triton_kernels.kernels.terms import taken_apart
from triton_kernels.kernels.tile import SLOW_STEPS, spread


@device_function
def first_bin(map: tl.tuple, first: tl.tensor, stride: tl.tensor, step: tl.tensor) -> tl.tuple:
    return first * 0, everywhere(), (stride, step)


@device_function
def slot_of_bins(map: tl.tuple, found: tl.tuple, NUMBER: tl.constexpr) -> tl.tuple:
    stride, step = found
    own, later = step == map.BINS[NUMBER], step == map.BINS[NUMBER] + 1
    t = tl.cast(map.LATER[NUMBER], tl.float32)
    return NUMBER * stride, everywhere(), tl.where(own, 1.0 - t, t), own | later if map.LATER[NUMBER] > 0 else own


@device_function
def stream_rows(
    tensors: tl.tuple, source: tl.tuple, target: tl.tuple, part: tl.tensor, axes: tl.tuple, tile: tl.tuple
) -> None:
    """All threads are at the same rows, so they branch together where a bin is complete. The last trip starts early."""
    ROWS: tl.constexpr = tile.stream.ROWS
    done, index, own, later = tl.cast(0, part.dtype), tl.cast(0, tl.float32), zeros(target[0]), zeros(target[0])
    last = tl.cast(tile.stream.inputs - 1, tl.float32)
    while done < tile.stream.map.outputs:
        first = tl.minimum(done, tile.stream.map.outputs - ROWS)
        rows = row_sum(source, first + spread(ROWS, SLOW_STEPS, False), everywhere(), axes, tile)
        rows = taken_apart(rows, SLOW_STEPS, ROWS)
        for row in tl.static_range(ROWS):
            if first + row >= done:
                t = tl.minimum(tl.maximum(position(tile.stream.map.forward, first + row), 0.0), last) - index
                if t >= 1:
                    store_row(target, index.to(part.dtype), own, everywhere(), tile)
                    index, t, own, later = index + 1, t - 1, later, zeros(target[0])
                own, later = weigh(own, 1.0 - t, rows[row]), weigh_if_any(later, t, rows[row])
        done += ROWS
    store_row(target, index.to(part.dtype), own, everywhere(), tile)
    if index < last:
        store_row(target, index.to(part.dtype) + 1, later, everywhere(), tile)


BINS = MapFunctions(first_bin, slot_of_bins)
ROWS = MapFunctions(None, stream=stream_rows)
