"""Writes a tile down as the kernel's parameters, and decides which of them are compiled in."""

import math
from typing import Any, NamedTuple

from tiling.arithmetic import ceil_div, next_power_of_2
from tiling.gpu import borders, parameters
from tiling.gpu.maps import COPY, Usage
from tiling.gpu.parameters import AxisParameters, Constant, Divisor, Functions, Stride, TileParameters
from tiling.gpu.shares import Columns, Frames, Share, Stream, Tile, staggers
from tiling.splits import Box

_ZERO, _ONE = Constant(0), Constant(1)
_ONLY = _ONE, _ONE, _ZERO  # the divisor for a patch's one share
_OFTEN_LONE = 1.75  # outputs of a segment, below which many have only one
_FEW_PLANES = 4  # of a stream, whose addresses cost as much either way
_BOX_COLUMNS, _RANGE_COLUMNS = 2, 5


class _Roles(NamedTuple):
    summed: list[Share]  # the outermost first
    walked: list[Share]
    cut: list[Share]
    skippable: list[Share]
    load_unit: int  # elements that every operand stride is a multiple of


def row_length(tile: Tile) -> int:
    return _BOX_COLUMNS + _RANGE_COLUMNS * len(_cut(tile))


def table_row(tile: Tile, box: Box, bits: int) -> list[int]:
    """A box's first position and count, and then its range and divisor on each axis that boxes cut."""
    ranges = [(*share.extent(box), *Divisor.of(share.count(box), bits)) for share in _cut(tile)]
    return [*tile.positions_of(box), *(entry for entries in ranges for entry in entries)]


def parameters_of(
    tile: Tile, boxes: list[Box], sums: bool, count: int, bits: int, boxes_per_block: int | None
) -> tuple[tuple[AxisParameters, ...], TileParameters]:
    """`boxes_per_block` is None for a launch without a table."""
    summed = [share for share in tile.shares if sums and share.map is not COPY]
    summed.sort(key=lambda share: share.axis.logical)
    walked = [share for share in tile.shares if share.steps > 1 and (share is not tile.fast or tile.stream)]
    assert len(walked) <= 2, "a tile has two dimensions for steps along slow axes"
    unit = max(1, *(share.load_width for share in tile.shares))
    roles = _Roles(summed, walked, _cut(tile), borders.skippable(tile), unit)
    axes = tuple([_axis_parameters(tile, share, roles, boxes, bits) for share in tile.shares])
    ends = _ends(tile.ends, boxes, count, tile.advance, bits) if tile.ends else ()
    return axes, _tile_parameters(tile, roles, sums, count, bits, boxes_per_block, ends)


def _ends(tile: Tile, boxes: list[Box], total: int, advance: int, bits: int) -> parameters.Ends:
    """`total` and `advance` are those of the first tile."""
    count = tile.positions_of(boxes[0])[1]
    period = Divisor.of(min(total * tile.positions // count, total + advance), bits)
    return parameters.Ends(period, *parameters_of(tile, boxes, True, count, bits, None))


def _axis_parameters(tile: Tile, share: Share, roles: _Roles, boxes: list[Box], bits: int) -> AxisParameters:
    axis, fast, cut, bordered = share.axis, share is tile.fast, roles.cut, roles.skippable
    extents = [stop - start for start, stop in map(share.extent, boxes)] if share.steps > 1 else [1]
    overlaps, most_early = 1 < share.steps <= min(extents), share.steps - 1
    singly = tile.variant in ("elements", "ends") and tile.fast.width == 1
    tests_weigh = singly or tile.stream  # one for each step is a real part of their cost
    if tests_weigh and (axis.is_planes or (share.fitted and tile.stream)) and not fast:
        spare = max(-extent % (share.steps * share.apart) for extent in extents)
        most_early = next_power_of_2(ceil_div(spare, share.apart) + 1) - 1
    pixel_steps = _steps_from_pixel_to_pixel(tile, share)
    if pixel_steps and share.map.density < 1 and all(extent % (share.steps * share.apart) == 0 for extent in extents):
        most_early = 0  # or each store of a forward would be tested
    staggered = share.map.drifts and overlaps and most_early > 1 and staggers(axis.length, share.steps)
    border, per_step = share.map.border or (), 1 if share.vectors else share.width
    slots = borders.places(share, tile)
    edges = [edge for start, stop in border for edge in (start // per_step, ceil_div(stop, per_step))]
    run = tile.run if share in roles.summed[-1:] else None
    taken = share in roles.walked[1:] or (tile.stream and tile.stream.side_by_side)
    step_dim = parameters.SLOW_VECTOR if taken else parameters.SLOW_STEPS
    rows_first = share.side_by_side and (share.map.shares_terms or (tile.run and roles.summed[-1].axis.length == 1))
    apart_bits = share.apart.bit_length() - 1
    crowded = bool(tile.stream and tile.stream.crowded)
    usage = Usage(bits, roles.load_unit, bool(share.trip or (run and run.LOOP)), tile.guarded, crowded)
    return AxisParameters(
        FUNCTIONS=Functions(share.map.functions),
        map=share.map.parameters(usage),
        stop=axis.length // share.width,
        shares=_ONLY if _has_one_share(tile, share) else Divisor.of(share.count(boxes[0]), bits),
        operand_stride=_operand_stride(tile, share, roles.load_unit),
        result_stride=_result_stride(tile, share),
        border=tuple(edges) if share in bordered else (),
        apart_bits=apart_bits if apart_bits and not (share.fitted or pixel_steps) else Constant(apart_bits),
        unfolded=share.folds[1] if share.folds else _ZERO,
        COLUMNS=[other.axis for other in tile.shares].index(share.folds[0]) if share.folds else 0,
        STEPS=share.steps,
        STEP_SLOTS=next_power_of_2(share.steps),
        STEP_BITS=(share.steps - 1).bit_length(),
        STEP_DIM=parameters.FAST_STEPS if fast and not tile.stream else step_dim,
        OVERLAPS=overlaps,
        MOST_EARLY=1 if staggered else most_early,
        STAGGERED=staggered,
        SPACING=share.map.spacing or 0 if overlaps and fast == tile.transposed else 0,
        WIDTH=share.width,
        STORED=share.stored,
        LOAD_WIDTH=share.load_width,
        FAST=fast,
        TERMS=share.trip or (0 if run else share.map.terms),
        LOOP=bool(share.trip),
        WEIGHTED=share.map.weighted,
        ADDS_ITSELF=share.map.adds_itself,
        RELAYS=share.map.relays,
        SHARES_TERMS=share.map.shares_terms,
        SIDE_BY_SIDE=share.side_by_side,
        TERM_DIM=parameters.FAST_STEPS if rows_first else parameters.SLOW_STEPS,
        HAS_BORDER=bool(border),
        BORDER_BIT=1 << bordered.index(share) if share in bordered else 0,
        BORDER_SLOTS=sum(1 << slot for slot in slots),
        SHARED_SLOTS=tuple(slots) if slots and fast and borders.one_load_serves(share) else (0, 0),
        LEAVES_ENDS=share.leaves_ends,
        ONLY_ENDS=share.only_ends,
        COLUMN=_BOX_COLUMNS + _RANGE_COLUMNS * cut.index(share) if share in cut else 0,
    )


def _tile_parameters(
    tile: Tile, roles: _Roles, sums: bool, count: int, bits: int, boxes_per_block: int | None, ends: Any
) -> TileParameters:
    origin = sum(share.map.origin * (share.load_width or share.axis.operand_stride) for share in tile.shares)
    width, load_width = tile.fast.width, tile.fast.load_width or tile.fast.width
    load_width = 1 if tile.fast.map.adds_itself else load_width
    return TileParameters(
        total=count,
        origin=Stride.of(origin, roles.load_unit),
        run=tile.run or (),
        stream=_stream_parameters(tile, tile.stream, Usage(bits, roles.load_unit, True)) if tile.stream else (),
        ends=ends,
        columns=_columns(tile, tile.columns, bits) if tile.columns else (),
        turns=_turns(tile, tile.turns.stretch, bits) if tile.turns else (),
        frames=_frames(tile.frames, tile.programs(count), bits) if tile.frames else (),
        AXES=len(tile.shares),
        POSITIONS=tile.positions,
        ADVANCE=tile.advance,
        SUM_ORDER=(*map(tile.shares.index, roles.summed), -1),
        SUMS=sums,
        GUARDED=sums and tile.guarded,
        HELD=tile.held,
        MASKED=tile.variant == "patches" and (len(tile.shares) == 2 or bool(roles.skippable)),
        TRANSPOSED=tile.transposed,
        SCATTERS=tile.scatters,
        REPEAT=max(width // load_width, 1),
        GROUP=max(load_width // width, 1),
        RUNS=tile.run is not None,
        STREAMS=tile.stream is not None,
        LEAVES_ENDS=bool(ends),
        IN_COLUMNS=tile.columns is not None,
        IN_TURNS=tile.turns is not None,
        IN_PANES=tile.variant == "panes",
        BY_FRAMES=tile.frames is not None,
        RELAYS=tile.relays,
        LEAD=tile.lead,
        BORDERS=len(roles.skippable),
        LONE_BORDER=borders.first_gets_a_branch(tile, roles.skippable),
        INDEX_BITS=bits,
        ROW=row_length(tile) if boxes_per_block else 0,
        BOXES=boxes_per_block or 1,
    )


def _columns(tile: Tile, columns: Columns, bits: int) -> parameters.Columns:
    counts = [share.count(()) for share in tile.shares[: columns.through]]
    faster, rows = math.prod(counts[: columns.along]), math.prod(counts[columns.along + 1 :])
    row, width = faster * counts[columns.along], faster * columns.width
    last = row % width or width
    volume, column, usual, narrower = (Divisor.of(size, bits) for size in (row * rows, width * rows, width, last))
    return parameters.Columns(volume, column, usual, narrower, row, (row - last) * rows)


def _turns(tile: Tile, stretch: int, bits: int) -> parameters.Turns:
    return parameters.Turns(Divisor.of(tile.programs(stretch), bits), stretch)


def _frames(frames: Frames, programs: int, bits: int) -> parameters.Frames:
    dealt = programs - programs % (frames.in_a_clip * frames.programs)
    return parameters.Frames(Divisor.of(frames.in_a_clip, bits), Divisor.of(frames.programs, bits), dealt)


def _stream_parameters(tile: Tile, stream: Stream, usage: Usage) -> parameters.StreamParameters:
    axis, (count, usual, outputs, taps, gradient) = stream.axis, stream.segments
    dense = tile.variant == "panes" and axis.operand_stride == 1  # if it knows that, Triton lays lanes along it
    loaded = Stride(_ONE, 1) if dense else Stride.of(axis.operand_stride, usage.unit)
    strides = loaded, Stride.of(axis.result_stride, _store_unit(tile))
    sizes = axis.length if gradient else count - 1, outputs, stream.length
    uneven = min(usual, stream.rows) < outputs or (gradient and stream.rows == 2 and axis.map.density < _OFTEN_LONE)
    uneven, regular = (flag and not stream.in_turns for flag in (uneven, stream.regular))  # in turns, neither is read
    lone_row = uneven and stream.rows > 1 and not stream.side_by_side
    constants = tile.shares.index(stream.parts), stream.rows, taps, uneven, stream.side_by_side, lone_row
    fields = Functions(axis.map.functions), axis.map.parameters(usage), *strides, *sizes, *constants
    planes = math.prod(share.steps for share in tile.shares if share.map is COPY and not share.fitted)
    joins = planes > (1 if stream.crowded else _FEW_PLANES)
    return parameters.StreamParameters(*fields, stream.together, regular, joins, stream.crowded)


def _cut(tile: Tile) -> list[Share]:
    return [share for share in tile.shares if share.axis.cut is not None and not share.axis.flattened]


def _has_one_share(tile: Tile, share: Share) -> bool:
    """Whatever the shape. It is compiled in where a thread finds many positions: one for each run that it loads."""
    if tile.variant == "segments":
        return share is tile.fast or (tile.stream is not None and share is tile.stream.parts)
    return share is tile.fast and tile.variant == "patches"


def _steps_from_pixel_to_pixel(tile: Tile, share: Share) -> bool:
    """With weights and channels last. Their distance is then compiled in, as the number of channels may be."""
    steps = share.map.weighted and share.steps > 1
    return steps and tile.fast.axis.is_planes and share.axis.result_stride == _channels(tile)


def _result_stride(tile: Tile, share: Share) -> Stride:
    dense = share is tile.fast and share.width > 1 and not tile.scatters
    if dense or share.fitted or _steps_from_pixel_to_pixel(tile, share):
        return Stride(_ONE, share.axis.result_stride)
    return Stride.of(share.axis.result_stride, _store_unit(tile))


def _store_unit(tile: Tile) -> int:
    return 1 if tile.scatters else math.gcd(tile.fast.width, tile.fast.stored)


def _channels(tile: Tile) -> int:
    """The whole length of the fastest axis, which may have been cut into groups."""
    return math.prod(share.axis.length for share in tile.shares if share.axis.logical == tile.fast.axis.logical)


def _weighs_pixels(tile: Tile, share: Share) -> bool:
    """Neighbouring ones. They may have more channels than the result, as in the gradient of a concatenation."""
    channels, stride = tile.fast.axis, share.axis.operand_stride
    if not (share.map.weighted and channels.is_planes):
        return False
    axes = [other.axis for other in (*tile.shares, tile.stream) if other and other.axis.logical != channels.logical]
    densest = channels.operand_stride == 1 and not any(0 < axis.operand_stride < stride for axis in axes)
    return densest or stride == _channels(tile)


def _operand_stride(tile: Tile, share: Share, unit: int) -> Stride:
    """A constant where terms or a vector's elements lie a few apart, since the compiler then adds it for free."""
    if share.vectors:  # the channels of whole pixels have a stride of 0, since their band loads them
        return Stride(_ONE, share.axis.operand_stride and share.load_width)
    stride, fast = share.axis.operand_stride, tile.fast
    few = stride < borders.FEW_CHANNELS and stride == _channels(tile)
    to_next_pixel = fast.map is COPY and share.map.terms > 1 and (few or _weighs_pixels(tile, share))
    in_lockstep = tile.variant in ("lockstep", "transposed channels") and stride == 1
    near = tile.variant != "plain" and (stride == 1 if share is fast else to_next_pixel)
    if in_lockstep or near or share.fitted:
        return Stride(_ONE, stride)
    return Stride.of(stride, unit)
