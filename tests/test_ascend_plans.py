import gzip
import json
import pickle
import subprocess
import sys
import timeit
from pathlib import Path

import pytest

import tiling

with gzip.open(Path(__file__).parent / "data/tiling-vectors.jsonl.gz") as lines:
    VECTORS = [json.loads(line) for line in lines]
OPS = sorted({vector["op"] for vector in VECTORS})
HUGE = 2**31 - 9


def decided(vector):
    try:
        fields = tiling.plan(vector["op"], vector["platform"], **vector["problem"]).to_dict()
    except tiling.Unsupported as refusal:
        return {"refused": refusal.reason}
    assert fields.pop("variant")
    return json.loads(json.dumps(fields))


@pytest.mark.parametrize("op", OPS)
def test_every_recorded_decision(op):
    for vector in VECTORS:
        if vector["op"] == op:
            assert decided(vector) == vector["expect"], vector["problem"]


def test_the_vectors_reach_all_48_keys():
    assert len(VECTORS) == 3157
    assert len({(v["op"], v["expect"]["key"]) for v in VECTORS if "key" in v["expect"]}) == 48


@pytest.mark.parametrize(
    ("op", "problem"),
    [
        ("upsample_nearest", {"input_shape": (HUGE,) * 4, "output_size": (7, HUGE)}),
        ("upsample_nearest2d_grad", {"input_shape": (HUGE,) * 4, "output_size": (999, 77)}),
        ("upsample_nearest2d_grad", {"input_shape": (HUGE,) * 5, "output_size": (9, 7), "layout": "nc1hwc0"}),
        ("unfold_grad", {"input_shape": (HUGE,) * 3, "dim": -1, "size": 4, "step": 1}),
        ("circular_pad_grad", {"input_shape": (HUGE, HUGE, HUGE, 99), "pad": (1,) * 4}),
        ("reflection_pad3d_grad", {"input_shape": (HUGE,) * 5, "pad": (1,) * 6}),
    ],
)
def test_a_plan_takes_under_a_millisecond(op, problem):
    seconds = timeit.repeat(lambda: tiling.plan(op, "ascend910b2", dtype="float16", **problem), number=1, repeat=30)
    assert min(seconds) < 1e-3


@pytest.mark.parametrize(
    ("reason", "op", "problem"),
    [
        ("empty", "circular_pad_grad", {"input_shape": (0, 2, 3, 3), "pad": (1,) * 4}),
        ("empty", "unfold_grad", {"input_shape": (4,), "dim": 0, "size": 0, "step": 1}),
        ("no_kernel", "unfold_grad", {"input_shape": (), "dim": 0, "size": 1, "step": 1}),
        ("no_kernel", "upsample_nearest", {"input_shape": (1, 1, 2, 2, 2), "output_size": (4, 4, 4)}),
        ("no_kernel", "upsample_nearest", {"input_shape": (1, 1, 2), "output_size": (4,), "dtype": "float64"}),
        ("negative_pad", "reflection_pad3d_grad", {"input_shape": (1, 4, 4, 4), "pad": (-1, 1, 0, 0, 0, 0)}),
        (
            "scale_mismatch",
            "upsample_nearest2d_grad",
            {"input_shape": (1, 1, 4, 4), "output_size": (5, 8), "scales": (1, 2)},
        ),
        (
            "too_many_cores",
            "upsample_nearest",
            {"input_shape": (1, 1, 2), "output_size": (4,), "platform": tiling.Platform(51, 8, 196352, 0)},
        ),
        (
            "buffer_too_small",
            "reflection_pad3d_grad",
            {"input_shape": (1, 4, 4, 4), "pad": (1,) * 6, "platform": tiling.Platform(8, 8, 17000, 0)},
        ),
    ],
)
def test_refusals_that_have_no_vector(reason, op, problem):
    with pytest.raises(tiling.Unsupported, match=reason) as caught:
        tiling.plan(op, **{"platform": "Ascend910B3", "dtype": "float32", **problem})
    assert pickle.loads(pickle.dumps(caught.value)).reason == reason


@pytest.mark.parametrize(
    ("named", "change"),
    [
        ("step", {"step": 0}),
        ("size", {"size": 9}),
        ("dim", {"dim": 2}),
        ("input_shape", {"input_shape": (2**31, 8)}),
        ("input_shape", {"input_shape": range(10**12)}),
        ("ascend910b3", {"platform": "ascend911"}),
        ("float16", {"dtype": "float17"}),
    ],
)
def test_a_wrong_problem_is_no_refusal(named, change):
    problem = {"platform": "ascend910b3", "dtype": "float32", "input_shape": (3, 8), "dim": 1, "size": 2, "step": 1}
    with pytest.raises(ValueError, match=named) as caught:
        tiling.plan("unfold_grad", **problem | change)
    assert not isinstance(caught.value, tiling.Unsupported)


@pytest.mark.parametrize("cores", [0, -1, 10**9])
def test_core_counts_are_limited(cores):
    with pytest.raises(ValueError, match="vector_cores must be from 1 to 4096"):
        tiling.Platform(cores, 1, 196352, 0)


def test_tiling_imports_neither_torch_nor_triton():
    code = """
import importlib, pkgutil, sys, tiling
modules = [importlib.import_module(found.name) for found in pkgutil.walk_packages(tiling.__path__, "tiling.")]
assert tiling.gpu.launches in modules
print({'torch', 'triton'} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[1], text=True) == "set()\n"
