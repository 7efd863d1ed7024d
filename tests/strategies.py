"""Hypothesis strategies for cases, platforms and the ways in which a tensor can lie in memory."""

import math

import torch
from hypothesis import assume
from hypothesis import strategies as st

import tiling
from tests.support import FLOATS
from tilebridge.cases.case import Case
from tiling.families.pad_maps import MODES
from tiling.families.weighted import RANKS

_ROUND = st.sampled_from([2, 4, 8, 16, 24, 32, 40])
_LENGTHS = st.one_of(st.integers(1, 9), _ROUND, st.integers(1, 45))
_MOST_ELEMENTS, _MOST_TERMS = 30_000, 150


def _shape(draw, rank, budget):
    shape = []
    for _ in range(rank):
        shape.append(min(draw(_LENGTHS), max(budget // math.prod(shape), 1)))
    return tuple(draw(st.permutations(shape)))


def _layout(draw, batched_image):
    return draw(st.sampled_from(["contiguous", "channels_last"])) if batched_image else "contiguous"


@st.composite
def upsample_cases(draw, op):
    blocked = op == "upsample_nearest2d_grad" and draw(st.integers(0, 3)) == 0
    ranks = {"upsample_nearest": [3, 4, 5], "upsample_nearest2d_grad": [3, 4], "upsample_nearest3d_grad": [5]}[op]
    rank = 5 if blocked else draw(st.sampled_from(ranks))
    whole, long = draw(st.booleans()), draw(st.integers(0, 2)) == 2
    shape = _shape(draw, rank, 60 if long else 3000)
    size, scales = [], []
    for length in shape[2 : 4 if blocked else None]:
        most = (70, 24, 12)[rank - 3] if len(size) + 3 == rank else 3  # the interpreter is slow at long sums
        scale = draw(st.sampled_from([1, 2, 2, 3, 4, 8] if whole else [0.25, 0.5, 1, 1.5, 2.5]) | st.floats(0.1, 5))
        scale = draw(st.integers(1, most) | st.floats(1, most)) if long else scale
        size.append(draw(st.just(max(int(length * scale), 1)) | (st.nothing() if whole else _LENGTHS)))
        scales.append(draw(st.sampled_from([None, float(scale)])))
    assume(math.prod(max(-(-m // n), 1) for n, m in zip(shape[2:], size, strict=False)) <= _MOST_TERMS)
    layout = "nc1hwc0" if blocked else _layout(draw, rank > 3)
    dtypes = FLOATS + (("uint8", "int64", "bool") if op == "upsample_nearest" else ())
    keywords = {"output_size": size, "scales": scales, "exact": draw(st.booleans()), "layout": layout}
    return Case.of(op, dtype=draw(st.sampled_from(dtypes)), input_shape=shape, **keywords)


@st.composite
def resize_cases(draw, op):
    mode, whole = draw(st.sampled_from(list(RANKS))), draw(st.booleans())
    shape, size, scales = _shape(draw, RANKS[mode], 1500), [], []
    for length in shape[2:]:
        most = {"linear": 20, "bilinear": 5}.get(mode, 2.5)  # the interpreter is slow at long sums
        scale = draw(st.sampled_from([2, 1, 4 if most > 4 else 2]) if whole else st.floats(0.1, most))
        size.append(max(int(length * scale) + draw(st.sampled_from([0, 0, 0, 1 - int(scale), 2])), 1))
        scales.append(draw(st.sampled_from([None, float(scale)])))
    keywords = {"output_size": size, "scales": scales, "mode": mode, "align_corners": draw(st.booleans())}
    layout = _layout(draw, len(shape) > 3)
    return Case.of(op, dtype=draw(st.sampled_from(FLOATS)), input_shape=shape, layout=layout, **keywords)


def _sides(draw, mode, n):
    if n > 1 and draw(st.booleans()):
        common = [0, 1, 1] + [amount for amount in (2, 4, 8) if amount < n]
        return [draw(st.sampled_from(common)), draw(st.sampled_from(common))]
    if mode == "replicate":
        left = draw(st.integers(-n - 2, n + 9))
        return [left, draw(st.integers(1 - n - left, max(n + 9, 1 - n - left)))]
    left = draw(st.integers(-n, n - (mode == "reflect")))
    if mode == "reflect":
        return [left, draw(st.integers(-n - left, n - 1))]
    return [left, draw(st.integers(-(n - abs(left)), n + min(left, 0)))]


@st.composite
def pad_cases(draw, op):
    modes = {"circular_pad_grad": ["circular"], "reflection_pad3d_grad": ["reflect"]}.get(op, list(MODES))
    axes = draw(st.sampled_from({"circular_pad_grad": [2, 3], "reflection_pad3d_grad": [3]}.get(op, [1, 2, 3])))
    mode, batched = draw(st.sampled_from(modes)), draw(st.booleans())
    shape = _shape(draw, axes + 1 + batched, 5000)
    pad = [side for n in shape[: -axes - 1 : -1] for side in _sides(draw, mode, n)]
    keywords = {"pad": pad, "layout": _layout(draw, batched and axes > 1), **({"mode": mode} if modes[1:] else {})}
    return Case.of(op, dtype=draw(st.sampled_from(FLOATS)), input_shape=shape, **keywords)


@st.composite
def unfold_cases(draw, op):
    shape = _shape(draw, draw(st.sampled_from([2, 3, 1, 4, 2, 3, 5, 0])), 5000)
    dim = draw(st.integers(-max(len(shape), 1), max(len(shape), 1) - 1))
    length = shape[dim] if shape else 1
    size = min(draw(_ROUND | st.integers(1, length) | st.integers(0, 3)), length)
    step = draw(st.just(1) | _ROUND | st.integers(1, 4) | st.integers(1, length + 2))
    return Case.of(op, dtype=draw(st.sampled_from(FLOATS)), input_shape=shape, dim=dim, size=size, step=step)


_BY_OP = {
    **dict.fromkeys(["upsample_nearest", "upsample_nearest2d_grad", "upsample_nearest3d_grad"], upsample_cases),
    **dict.fromkeys(["circular_pad_grad", "reflection_pad3d_grad", "pad", "pad_grad"], pad_cases),
    "unfold_grad": unfold_cases,
    **dict.fromkeys(["resize", "resize_grad"], resize_cases),
}
OPS = list(_BY_OP)


def cases(op):
    return _BY_OP[op](op).filter(lambda case: math.prod(case.problem.output_shape) <= _MOST_ELEMENTS)


def platforms(most_cores):
    cores = st.integers(1, most_cores)
    return st.builds(tiling.Platform, cores, cores, st.sampled_from([196352, 65536, 262144]), st.just(0))


@st.composite
def views(draw, tensor, expand=True):
    """A tensor of the same shape that is permuted, sliced, offset or (with other values) expanded in memory."""
    if draw(st.integers(0, 2)) == 0:
        return tensor
    rank = tensor.dim()
    order = draw(st.permutations(range(rank))) if draw(st.booleans()) else sorted(range(rank), key=tensor.stride)
    strides, reach = [0] * rank, draw(st.sampled_from([1, 1, 1, 2]))
    for axis in order:
        strides[axis] = reach
        reach *= max(tensor.shape[axis], 1) + draw(st.sampled_from([0, 0, 0, 1, 8]))
    offset = draw(st.sampled_from([0, 0, 1, 16]))
    view = tensor.new_zeros(offset + reach).as_strided(tensor.shape, strides, offset).copy_(tensor)
    if expand and draw(st.integers(0, 4)) == 0:
        return view[tuple(slice(draw(st.sampled_from([1, None]))) for _ in range(rank))].expand(tensor.shape)
    return view


def like(tensor):
    return views(torch.zeros_like(tensor), expand=False)
