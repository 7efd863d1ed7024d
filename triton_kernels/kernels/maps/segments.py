"""A linear gradient across short rows, for `tiling.gpu.patch_maps.SegmentMap`."""

import triton.language as tl

from triton_kernels.kernels.language import NO_MODIFIER, device_function, everywhere, joined, padded, weigh_if_any
from triton_kernels.kernels.maps import MapFunctions
from triton_kernels.kernels.maps.patches import first_slot, load_run, slots_of, sums_of_row
from triton_kernels.kernels.maps.weighted import first_output, weights_of
from triton_kernels.kernels.tile import as_mirrored, relayed


@device_function
def first_row(map: tl.tuple, segment: tl.tensor, stride: tl.tensor, operand: tl.tensor) -> tl.tuple:
    """The rows of the last segments may start early, to end with the axis. Those of another segment get no weight."""
    first, stop = first_output(map.whole, segment), first_output(map.whole, segment + 1)
    start, weights = (segment * map.rows.slope + map.rows.offset) >> map.rows.FRACTION_BITS, ()
    start = tl.minimum(tl.maximum(start, 0), map.rows.last)
    for row in tl.static_range(map.rows.OUTPUTS):
        inside = (start + row >= first) & (start + row < stop)
        own, later = weights_of(map.whole, start + row, segment)
        weights = weights + ((as_mirrored(tl.where(inside, own, 0.0)), as_mirrored(tl.where(inside, later, 0.0))),)
    return start * map.patch.SLOTS, everywhere(), (weights, first_slot(map.patch, segment, stride, operand)[2][1])


@device_function
def add_segment(map: tl.tuple, found: tl.tuple, pointer: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Begins the sums of the segment's second tap, and ends those of its first.

    A row's sums are joined at once. Otherwise Triton would find some of them twice, in two layouts.
    """
    SLOTS: tl.constexpr = map.patch.SLOTS
    loaded = load_run(map.patch.run, (pointer, mask, found[1]), 0, map.rows.OUTPUTS * SLOTS, NO_MODIFIER)
    slots, rows = slots_of(map.patch.run, loaded, pointer.dtype.element_ty), ()
    for row in tl.static_range(map.rows.OUTPUTS):
        sums = sums_of_row(map.patch, slots[row * SLOTS : (row + 1) * SLOTS])
        rows = rows + (joined(padded(sums, map.patch.WIDTH)),)
    total = tl.full(rows[0].shape, 0, tl.float32)
    for row in tl.static_range(map.rows.OUTPUTS):
        total = weigh_if_any(total, found[0][row][1], rows[row])
    total = as_mirrored(relayed(as_mirrored(total)))
    for row in tl.static_range(map.rows.OUTPUTS):
        total = weigh_if_any(total, found[0][row][0], rows[row])
    return as_mirrored(total)


RELAYED = MapFunctions(first_row, total=add_segment)
