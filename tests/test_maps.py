"""The contract of an index map: on any axis and in any tile, it gives its reference, and its adjoint is one."""

import contextlib
import dataclasses
import inspect
import random
from itertools import product

import pytest
import torch

from reference import nearest
from tests.memory_watch import watched
from tests.support import DEVICE, assert_right, assert_same, operand_of, run
from tilebridge.cases.case import Case
from tilebridge.running.tensors import pytorch_forward
from tiling.arithmetic import f32
from tiling.families.nearest_maps import NearestMap
from tiling.families.pad_maps import MODES
from tiling.gpu.axes import result_axes
from tiling.gpu.bands import PlainBandMap
from tiling.gpu.maps import Alignment, CopyMap, Map
from tiling.gpu.parameters import Stride
from tiling.gpu.patch_maps import AcrossMap, PatchMap, SegmentMap, StripeMap
from tiling.gpu.shares import DoesNotFit
from tiling.gpu.sliding import SlidingMap
from tiling.gpu.tiles import TILES

LENGTH = 40


def resize(outputs, **keywords):
    def along(op):
        return lambda axis: (op, {"output_size": (outputs, LENGTH)[:: 1 if axis == 2 else -1], **keywords})

    return [along("upsample_nearest"), along("upsample_nearest2d_grad")]


def weighted(outputs, mode, **keywords):
    def along(op):
        return lambda axis: (
            op,
            {"output_size": (outputs, LENGTH)[:: 1 if axis == 2 else -1], "mode": mode, **keywords},
        )

    return [along("resize"), along("resize_grad")]


def padding(mode, *sides):
    def along(op):
        return lambda axis: (op, {"pad": (0, 0, *sides) if axis == 2 else (*sides, 0, 0), "mode": mode})

    return [along("pad"), along("pad_grad")]


def windows(size, step):
    return [lambda axis: ("unfold_grad", {"dim": axis, "size": size, "step": step})]


# Each gives an operator that maps one chosen axis of a (2, 3, LENGTH, LENGTH) input.
SAMPLES = [
    *(sample for outputs in (80, 120, 60, 33, 290) for sample in resize(outputs)),
    *resize(67, exact=True),
    *weighted(80, "bilinear"),
    *weighted(80, "bilinear", align_corners=True),
    *weighted(100, "bilinear", align_corners=True),
    *weighted(29, "bicubic"),
    weighted(17, "bilinear")[1],
    LONG := weighted(1700, "bilinear")[1],
    *(sample for mode in MODES for sides in [(1, 2), (8, -16), (30, 25)] for sample in padding(mode, *sides)),
    padding("reflect", -LENGTH, 0)[1],
    *(sample for window in [(8, 8), (16, 8), (9, 2), (3, 5), (33, 1)] for sample in windows(*window)),
]


def case_of(sample, axis):
    op, keywords = sample(axis)
    return Case.of(op, dtype="float32", input_shape=(2, 3, LENGTH, LENGTH), **keywords)


def every_kind_of_map(base=Map):
    ours = [kind for kind in base.__subclasses__() if kind.__module__.startswith("tiling")]
    return {found for kind in ours for found in (kind, *every_kind_of_map(kind)) if not inspect.isabstract(found)}


def test_the_samples_reach_every_kind_of_map():
    problems = [case_of(sample, 3).problem for sample in SAMPLES]
    strides = [torch.empty(problem.operand_shape).stride() for problem in problems]
    axes = [axis for pair in zip(problems, strides, strict=True) for axis in result_axes(*pair, (4, 3, 2, 1), None)]
    bands = [band.vectors.map for axis in axes if (band := axis.map.in_a_band(4, Alignment(8, 8, 64, 8, 2)))]
    windows = [found for axis in axes if (found := axis.map.in_windows(LENGTH, Alignment(8, 8, 64, 8, 2)))]
    shared = [found for axis in axes if (found := axis.map.for_steps(4))]
    shared += [found.map for map in shared if (found := map.in_vectors(4))]
    shared += [found for axis in axes if (found := axis.map.for_all_steps(2 * LENGTH))]
    shared += [found for axis in axes if (found := axis.map.row_by_row() or axis.map.by_tables())]
    shared += [found for axis in axes if (found := axis.map.for_steps_of_this_length(4))]
    shared += [found for axis in axes if (found := axis.map.in_a_pane())]
    shared += [found for axis in axes if (found := axis.map.by_sparse_rows())]
    between = [found for axis in axes if (found := axis.map.between_the_ends())]
    of_tiles = [PatchMap, StripeMap] * any(axis.map.listed(LENGTH) for axis in axes)
    of_tiles += [AcrossMap] * any(axis.map.weighed(LENGTH) for axis in axes)
    of_tiles += [SegmentMap] * any(axis.map.segment_runs() for axis in axes)
    of_tiles += [PlainBandMap] * any(axis.map.consecutive for axis in axes)
    of_tiles += [SlidingMap] * any(axis.map.as_windows() for axis in axes)
    folds = [fold.map for problem in problems for map in problem.maps((1,) * 5).values() if (fold := map.folded())]
    kinds = {type(map) for map in (*(axis.map for axis in axes), *bands, *windows, *shared, *between, *folds)}
    assert kinds.union(of_tiles) == every_kind_of_map()


def transposed(tensor):
    """The same values, dense along another axis than the last."""
    return tensor.transpose(2, -1).contiguous().transpose(2, -1)


def describe(sample):
    op, keywords = sample(3)
    return " ".join(map(str, (op, *keywords.values())))


@pytest.mark.parametrize("axis", [2, 3])
@pytest.mark.parametrize(
    "sample", [pytest.param(sample, marks=[pytest.mark.slow] * (sample is LONG)) for sample in SAMPLES], ids=describe
)
def test_a_map_in_every_tile(sample, axis):
    case = case_of(sample, axis)
    results, operand = {}, operand_of(case)
    for tile, view in product(TILES, (operand, transposed(operand))):
        with contextlib.suppress(DoesNotFit), watched():
            results[tile] = run(case, view, tile)
            assert_right(case, operand, results[tile])
            assert_same(results[tile], results["plain"])
    assert results.keys() >= {"plain", "long sums", "walking"}
    assert "ends" in results or (case.op, axis) != ("pad_grad", 3) or case.problem.mode != "replicate"
    assert "transposed fold" in results or case.op != "unfold_grad" or axis != 2
    assert "transposed" in results or case.op == "unfold_grad" or not operand.numel()
    if case.problem.backward and case.op != "resize_grad" and case.problem.operand_shape.count(0) == 0:
        x, y = (torch.randint(-9, 9, shape).to(DEVICE, torch.float32) for shape in shapes(case))
        assert (run(case, y, "tuned") * x).sum() == (y * pytorch_forward(case.problem, x)).sum()


def shapes(case):
    return case.problem.input_shape, case.problem.output_shape


@pytest.mark.parametrize("sample", SAMPLES, ids=describe)
def test_what_a_map_claims_of_itself(sample):
    """By the reference's own count of each element's terms."""
    case = case_of(sample, 3)
    box = tuple(slice(0, length) for length in case.problem.result_shape)
    for axis, map in case.problem.maps(torch.empty(case.problem.operand_shape).stride()).items():
        counts = case.family.counts(box, 100).get(axis, [1])
        assert map.least_terms <= min(counts) <= max(counts) <= map.terms
        if map.border:
            inside = {index for span in map.border for index in range(*span)}
            assert {index for index, count in enumerate(counts) if count > 1} <= inside
        assert not map.between_the_ends() or max(counts[1:-1], default=1) <= 1


def test_what_is_unknown_raises():
    @dataclasses.dataclass(frozen=True)
    class Unfinished(Map):
        pass

    @dataclasses.dataclass(frozen=True)
    class Misnamed(CopyMap):
        functions = "trivial.MISSING"

    case = case_of(SAMPLES[0], 3)
    misnamed = type("Problem", (type(case.problem),), {"maps": lambda self, strides: {3: Misnamed()}})
    with pytest.raises(TypeError, match="terms"):
        Unfinished()
    with pytest.raises(AttributeError, match="MISSING"):
        run(Case(case.op, misnamed(**vars(case.problem))), operand_of(case), "plain")
    with pytest.raises(KeyError, match="mirror"):
        dataclasses.replace(case_of(padding("reflect", 1, 1)[0], 3).problem, mode="mirror").maps((1,) * 4)
    with pytest.raises(AssertionError, match="no multiple"):
        Stride.of(13, 8)


def repeats_by_comparing(map, inputs, outputs):
    sources = nearest.sources((map.inputs,), (map.outputs,), 1 / map.step, bool(map.half))[2]
    return (sources[outputs:] - sources[:-outputs] == inputs).all() and (inputs > 1 or not sources[:outputs].any())


def test_a_few_samples_prove_that_a_nearest_map_repeats():
    """Against every index, with steps at and beside the nearest float, up to lengths where rounding breaks them."""
    draw, answers = random.Random(0), []
    for trial in range(400):
        inputs, outputs = draw.choice([(1, draw.randint(2, 130)), (2, 3), (3, 2), (4, 7), (5, 8), (7, 3), (3, 1)])
        periods = draw.randint(2, 2 ** draw.randint(8, 23 if trial % 10 == 0 else 18) // max(inputs, outputs) + 2)
        step = f32(inputs / outputs * (1 + draw.choice([0, 0, 0, 1, -1, 60, -60, 900]) * 2.0**-23))
        map = NearestMap.of(periods * inputs, periods * outputs, step, draw.random() < 0.5)
        answers.append(map.repeats_after(inputs, outputs))
        assert answers[-1] == repeats_by_comparing(map, inputs, outputs) or max(map.inputs, map.outputs) > 2**23, map
    assert 80 < sum(answers) < 320
    assert NearestMap.of(2**21, 3 * 2**21, f32(1 / 3), False).factor == 3
