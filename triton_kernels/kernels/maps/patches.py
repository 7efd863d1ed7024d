"""Sums within a patch, for `tiling.gpu.patches.PatchMap`. Each term's slot is a constant, so none needs a mask."""

import triton.language as tl

from triton_kernels.kernels.language import device_function, elements, everywhere, joined, padded, widen, zeros
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.runs import aligned_down, load_pieces, slots_in_place


@device_function
def first_slot(map: tl.tuple, index: tl.tensor, stride: tl.tensor, operand: tl.tensor) -> tl.tuple:
    return 0 * index, everywhere(), (index,)


@device_function
def add_patch(map: tl.tuple, found: tl.tuple, pointer: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Rows are added before the sums are joined. After that, Triton would move each row's sums between threads."""
    if map.TRIP:
        done, stride, sums = tl.cast(0, found[0].dtype), elements(map.row_stride, found[0]), ()
        for _ in tl.static_range(map.RESULTS):
            sums = sums + (zeros(pointer),)
        while done < map.rows:
            rows = ()
            for row in tl.static_range(map.TRIP):
                present = mask & (tl.broadcast_to(done + row, mask.shape) < map.rows)  # see `stream_gradient`
                rows = rows + (load_row(map, pointer + (done + row) * stride, present),)
            for row in tl.static_range(map.TRIP):
                terms, added = sums_of_row(map, rows[row], pointer.dtype.element_ty), ()
                for k in tl.static_range(map.RESULTS):
                    added = added + (sums[k] + terms[k],)
                sums = added
            done += map.TRIP
    else:
        sums = sums_of_row(map, load_row(map, pointer, mask), pointer.dtype.element_ty)
    return joined(padded(sums, map.WIDTH))


@device_function
def load_row(map: tl.tuple, pointer: tl.tensor, mask: tl.tensor) -> tl.tuple:
    base, early = aligned_down(pointer, map.run)
    return load_pieces(base, mask, early, map.run.TERMS, map.run), early


@device_function
def sums_of_row(map: tl.tuple, row: tl.tuple, DTYPE: tl.constexpr) -> tl.tuple:
    slots = slots_in_place(row[0], row[1], DTYPE, map.run)
    for axis in tl.static_range(len(map.SUMS)):
        slots = add_along(slots, map.SUMS[axis])
    return slots


@device_function
def add_along(slots: tl.tuple, axis: tl.tuple) -> tl.tuple:
    """`slots` are rows of `axis.INPUTS` indices, each of `axis.STRIDE` slots. So are the sums, with other indices."""
    sums = ()
    for row in tl.static_range(0, len(slots), axis.INPUTS * axis.STRIDE):
        for index in tl.static_range(len(axis.TERMS)):
            for first in tl.static_range(row, row + axis.STRIDE):
                total = widen(tl.full(slots[0].shape, 0, slots[0].dtype))
                for number in tl.static_range(len(axis.TERMS[index])):
                    term = widen(slots[first + axis.TERMS[index][number] * axis.STRIDE])
                    total = total + term if number else term
                sums = sums + (total,)
    return sums


PATCH = MapFunctions(first_slot, total=add_patch)
