"""Guards what the machine code shows without a GPU: the budget, access widths, spills, lanes and compile counts."""

import itertools
import json
import random
from functools import partial

import pytest

from benchmarks import workloads
from tests.support import ON_GPU, python
from tilebridge.cases import Case
from tiling.gpu.arguments import Constant
from tiling.gpu.launches import Target, View, plan_launch
from tiling.layouts import dense_strides

compiles = pytest.mark.skipif(ON_GPU, reason="minutes of compiling that a GPU adds nothing to")

# Every other model workload loads and stores at least 64 bits at a time.
NARROW_LOADS = {
    **dict.fromkeys(["fpn_odd", "univnet_taps", "camels_2d", "pix2pix3d_head", "mri_cbct_res"], 32),
    **dict.fromkeys(["fpn_odd_train", "credit_lon", "camels_3d", "pix2pix3d_res", "minimax_h3_enc"], 16),
}
NARROW_STORES = {"fpn_odd": 32, "univnet_taps": 32, "pwg_stretch": 32, "fpn_odd_train": 16}
# 16-bit elements of odd windows, transposed one at a time: see docs/performance.md.
OVER_BUDGET = {"unfold_grad_series_odd_window": 4.6}


def costs(*options):
    finished = python("-m", "benchmarks.static_cost", "--json", *options)
    assert finished.returncode in (0, 1), finished.stderr[-3000:]
    assert "within the static budget" in finished.stderr, finished.stderr[-3000:]
    return [json.loads(line) for line in finished.stdout.splitlines()]


def names(group):
    return [w.name for w in [*workloads.models(), *workloads.family()] if w.group == group]


def only(chosen):
    return "--only", f"^({'|'.join(chosen)})$"


@compiles
def test_model_workloads():
    rows = costs(*only(names("large")))
    assert len(rows) == 36
    for row in rows:
        assert not row["faults"], row
        assert min(row["load_bits"]) >= NARROW_LOADS.get(row["name"], 64), row
        assert min(row["store_bits"]) >= NARROW_STORES.get(row["name"], 64), row
        assert row["longest"] < 9.6, row
        assert row["compile_cpu_seconds"] < 10, row


@compiles
def test_the_family():
    chosen = [name for name in names("family") if not name.startswith("circular")]
    assert {row["name"]: row["faults"] for row in costs(*only(chosen))} == {name: [] for name in chosen}


@compiles
def test_lanes_run_along_memory_in_each_tuned_variant():
    """Short enough to repeat on every version of Triton, which differ in where they lay lanes."""
    rows = costs(*only(["sd_vae_train", "flux_vae_1024", "camels_2d", "fpn_odd", "patchtst_traffic"]))
    assert {row["variant"] for row in rows} == {"vectors", "gathered vectors", "elements", "transposed"}
    assert not any(row["faults"] for row in rows), rows


@compiles
@pytest.mark.parametrize("share", [0, 1])
def test_neighbours(share):
    """To save compiles, each kind in one dtype, mostly the tight 16-bit ones; reflection has the tiles of wrapping."""
    kinds = [w.name.split("/")[0] for w in workloads.neighbours(("float16",)) if not w.name.startswith("reflect")]
    dtypes = itertools.cycle(["float16", "bfloat16", "float16", "bfloat16", "float32"])
    chosen = [f"{kind}/{dtype}" for kind, dtype in zip(kinds, dtypes, strict=False)][share::2]
    rows = costs("--neighbours", *only(chosen))
    assert len(rows) == len(chosen) > 25
    for row in rows:
        name = row["name"].split("/")[0]
        assert set(row["faults"]) <= ({"over budget"} if name in OVER_BUDGET else set()), row
        assert row["shortest"] <= OVER_BUDGET.get(name, 4), row
        assert row["compile_cpu_seconds"] < 10, row


def planned(case, strides=None, platform=None):
    problem = case.problem
    operand, result = (View(dense_strides(s, problem.layout)) for s in (problem.operand_shape, problem.result_shape))
    return plan_launch(
        problem, View(strides) if strides else operand, result, Target(), platform and case.plan(platform)
    )


def test_ascends_split_keeps_the_tile_of_channels_first_operands():
    checked = 0
    for workload in workloads.models():
        case = workload.case
        strips = case.op == "upsample_nearest" and len(case.problem.output_size) == 1
        if case.problem.layout == "contiguous" and not strips and "key" in case.plan_summary("ascend910b2"):
            whole, split = planned(case, workload.strides), planned(case, workload.strides, "ascend910b2")
            assert (split.variant, split.tile_shape["vector"]) == (whole.variant, whole.tile_shape["vector"]), workload
            checked += 1
    assert checked > 20


def constants(value):
    """All that a compile depends on."""
    if isinstance(value, Constant):
        return value.value
    return tuple(map(constants, value)) if isinstance(value, tuple) else None


def resized(op, size):
    return op, lambda h, w: {"output_size": size(h, w)}


SIZES = [lambda h, w: (2 * h, 2 * w), lambda h, w: (3 * h // 2, 3 * w // 2), lambda h, w: (224, 224)]
SIZES += [lambda h, w: (2 * h - h % 2, 2 * w - w % 3 % 2)]


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        *(resized(op, size) for op in ("upsample_nearest", "upsample_nearest2d_grad") for size in SIZES),
        ("circular_pad_grad", lambda h, w: {"pad": (1, 1, 1, 1)}),
        ("reflection_pad3d_grad", lambda h, w: {"pad": (3, 3, 3, 3, 0, 0)}),
        ("unfold_grad", lambda h, w: {"dim": 2, "size": 16, "step": 16}),
        ("unfold_grad", lambda h, w: {"dim": 3, "size": 8, "step": 4}),
    ],
)
def test_fifty_image_sizes_cause_at_most_twelve_compiles(op, arguments):
    layouts = [{}, {"layout": "channels_last"}][: 2 if op.startswith(("upsample", "circular")) else 1]
    for planes in [(1, 3), (2, 8), (4, 64)]:
        for lengths in [(16, 100), (32, 600), (200, 1100)]:
            for layout in layouts:
                draw = partial(random.Random(1).randint, *lengths)
                sizes = [(draw(), draw()) for _ in range(50)]
                cases = (Case.of(op, dtype="float16", input_shape=planes + s, **arguments(*s), **layout) for s in sizes)
                kernels = {constants((launch.axes, launch.tile)) for launch in map(planned, cases)}
                assert len(kernels) <= 12, (planes, lengths, layout)


@compiles
def test_triton_compiles_for_constants_alone_and_quickly():
    finished = python(
        "-c",
        """
import time, torch, triton_kernels
from benchmarks.stand_in import StandInDriver
driver = StandInDriver("sm_90")
for side in range(96, 296, 4):
    triton_kernels.circular_pad_grad(torch.empty(1, 32, side + 2, side + 2), (1, 1, 1, 1))
print(len(driver.kernels))
started = time.process_time()
triton_kernels.unfold_grad(torch.empty(8, 4097, 4096), (8, 8192), 1, 4096, 1)
triton_kernels.reflection_pad3d_grad(torch.empty(99, 99, 9, 9, 9, dtype=torch.half), (2,) * 6)
print(time.process_time() - started)
""",
    )
    kernels, seconds = map(float, finished.stdout.split())
    assert kernels == 1
    assert seconds < 10
