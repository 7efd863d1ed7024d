"""Few compiles serve many shapes, and each is quick."""

import random
import shutil
from functools import partial
from itertools import product

import pytest
import torch

from benchmarks import workloads
from tests.support import ROOT, python, without_a_gpu
from tilebridge.cases.case import Case
from tiling.gpu.launches import Target, View, plan_launch
from tiling.layouts import dense_strides
from triton_kernels.launcher import unpacked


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


@pytest.mark.parametrize(("length", "size", "step"), [(1360, 1024, 4), (4096, 1024, 16), (8192, 4096, 32)])
def test_long_windows_on_an_inner_axis_are_loaded_along_memory(length, size, step):
    case = Case.of("unfold_grad", dtype="bfloat16", input_shape=(4, length, 64), dim=1, size=size, step=step)
    assert planned(case).variant == "transposed channels"


def test_a_long_unpadded_row_is_no_pixel():
    """Its steps would multiply the tile of ends, which then takes minutes to compile."""
    case = Case.of(
        "pad_grad", dtype="float16", input_shape=(1, 1, 3, 24, 2**16), pad=(0, 0, 2, 2, 2, 0), mode="replicate"
    )
    assert planned(case).variant != "ends"


def constants(launch):
    """All that a compile depends on."""
    unpacked((launch.axes, launch.tile), found := [])
    return tuple(found)


def resized(op, size, **keywords):
    return op, lambda h, w: {"output_size": size(h, w), **keywords}


WEIGHTED = "resize", "resize_grad"
SIZES = [lambda h, w: (2 * h, 2 * w), lambda h, w: (3 * h // 2, 3 * w // 2), lambda h, w: (224, 224)]
SIZES += [lambda h, w: (2 * h - h % 2, 2 * w - w % 3 % 2)]


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        *(resized(op, size) for op in ("upsample_nearest", "upsample_nearest2d_grad") for size in SIZES),
        *(resized(op, size, mode=mode) for op, mode, size in product(WEIGHTED, ("bilinear", "bicubic"), SIZES[::3])),
        resized("resize_grad", lambda h, w: (h // 2, w // 2), mode="bilinear"),
        ("circular_pad_grad", lambda h, w: {"pad": (1, 1, 1, 1)}),
        ("reflection_pad3d_grad", lambda h, w: {"pad": (3, 3, 3, 3, 0, 0)}),
        ("pad_grad", lambda h, w: {"pad": (2, 2, 2, 2), "mode": "replicate"}),
        ("unfold_grad", lambda h, w: {"dim": 2, "size": 16, "step": 16}),
        ("unfold_grad", lambda h, w: {"dim": 3, "size": 8, "step": 4}),
    ],
)
def test_fifty_image_sizes_cause_at_most_twelve_compiles(op, arguments):
    layouts = [{}, {"layout": "channels_last"}][: 1 if op.startswith(("reflection", "unfold")) else 2]
    for planes in [(1, 3), (2, 8), (4, 64)]:
        for lengths in [(16, 100), (32, 600), (200, 1100)]:
            for layout in layouts:
                draw = partial(random.Random(1).randint, *lengths)
                sizes = [(draw(), draw()) for _ in range(50)]
                cases = (Case.of(op, dtype="float16", input_shape=planes + s, **arguments(*s), **layout) for s in sizes)
                kernels = {constants(launch) for launch in map(planned, cases)}
                assert len(kernels) <= 12, (planes, lengths, layout)


@pytest.mark.parametrize("planes", [(1, 21), (1, 129), (4, 65), (4, 66), (3, 256)])
def test_fifty_sizes_of_a_replicated_clip_cause_at_most_twelve_compiles(planes):
    draw = partial(random.Random(1).randint, 16, 100)
    how = {"dtype": "float16", "pad": (2, 2, 2, 2, 2, 0), "mode": "replicate", "layout": "channels_last"}
    cases = (Case.of("pad_grad", input_shape=(*planes, 9, draw(), draw()), **how) for _ in range(50))
    assert len({constants(launch) for launch in map(planned, cases)}) <= 12


def test_fifty_sizes_of_a_doubled_float32_volume_cause_at_most_twelve_compiles():
    draw, how = partial(random.Random(1).randint, 8, 24), {"mode": "trilinear", "layout": "channels_last"}
    sizes = [(draw(), draw(), draw()) for _ in range(50)]
    shapes = ({"input_shape": (2, 128, *size), "output_size": tuple(2 * side for side in size)} for size in sizes)
    cases = (Case.of("resize_grad", dtype="float32", **shape, **how) for shape in shapes)
    assert len({constants(launch) for launch in map(planned, cases)}) <= 12


@pytest.mark.parametrize(("channels", "order"), [(67, (0, 2, 3, 1)), (304, (0, 2, 3, 1)), (304, (0, 3, 2, 1))])
def test_fifty_sizes_of_a_slice_of_channels_cause_at_most_twelve_compiles(channels, order):
    draw, kernels = partial(random.Random(1).randint, 100, 300), set()
    for height, width in [(draw(), draw()) for _ in range(50)]:
        sizes = {"input_shape": (4, 64, height, width), "output_size": (2 * height, 2 * width), "mode": "bilinear"}
        case = Case.of("resize_grad", dtype="float16", layout="channels_last", **sizes)
        whole = torch.empty_permuted((4, channels, 2 * height, 2 * width), order, device="meta")
        kernels.add(constants(planned(case, whole.stride())))
    assert len(kernels) <= 12


@pytest.mark.parametrize(("size", "step"), [(96, 1), (101, 50), (64, 64)])
@pytest.mark.parametrize("channels", [(7, 7), (21, 21), (200, 1100)], ids=str)
def test_fifty_lengths_of_long_windows_cause_at_most_twelve_compiles(size, step, channels):
    draw = random.Random(1).randint
    shapes = [(32, draw(600, 4000), draw(*channels)) for _ in range(50)]
    cases = (
        Case.of("unfold_grad", dtype="float16", input_shape=shape, dim=1, size=size, step=step) for shape in shapes
    )
    assert len({constants(launch) for launch in map(planned, cases)}) <= 12


@pytest.mark.slow
@without_a_gpu
def test_triton_compiles_for_constants_alone_and_quickly(tmp_path):
    """From an empty cache, and with the time of ptxas, which is a child process."""
    finished = python(
        "-c",
        """
import os, torch, triton_kernels
from benchmarks import workloads
from ptx_emulator import CompilingDriver
driver = CompilingDriver("sm_90")
for side in range(96, 296, 4):
    triton_kernels.circular_pad_grad(torch.empty(1, 32, side + 2, side + 2), (1, 1, 1, 1))
print(len(driver.binaries))
models = {workload.name: workload for workload in workloads.models()}
for call in [
    lambda: triton_kernels.unfold_grad(torch.empty(8, 4097, 4096), (8, 8192), 1, 4096, 1),
    lambda: triton_kernels.reflection_pad3d_grad(torch.empty(99, 99, 9, 9, 9, dtype=torch.half), (2,) * 6),
    lambda: models["fpn_odd_train"].run(models["fpn_odd_train"].empty_operand("cpu")),
    lambda: models["camels_3d"].run(models["camels_3d"].empty_operand("cpu")),
]:
    started = sum(os.times()[:4])
    call()
    print(sum(os.times()[:4]) - started)
""",
        env={"TRITON_CACHE_DIR": str(tmp_path), "TRITON_DISABLE_LINE_INFO": "0"},
    )
    assert finished.returncode == 0, finished.stderr[-3000:]
    kernels, *seconds = map(float, finished.stdout.split())
    assert kernels == 1
    assert len(list(tmp_path.glob("*/*.cubin"))) == 5
    assert max(seconds) < 10


@pytest.mark.slow
@without_a_gpu
def test_a_changed_device_function_is_compiled_anew(tmp_path):
    """It reaches the kernel as an argument, and must still be part of the key of Triton's disk cache."""
    shutil.copytree(ROOT / "triton_kernels", tmp_path / "triton_kernels")
    as_users_compile = {"TRITON_DISABLE_LINE_INFO": "0"}
    code = f"""
import sys; sys.path.insert(0, {str(tmp_path)!r})
import torch, ptx_emulator, triton_kernels
ptx_emulator.EmulatedDriver()
print(triton_kernels.upsample_nearest(torch.arange(3).view(1, 1, 3), 4).flatten().tolist())"""
    assert python("-c", code, env=as_users_compile).stdout == "[0, 0, 1, 2]\n"
    source = tmp_path / "triton_kernels/kernels/maps/nearest.py"
    source.write_text(source.read_text().replace("map.inputs - 1, tl.uint32", "map.inputs - 2, tl.uint32"))
    assert python("-B", "-c", code, env=as_users_compile).stdout == "[0, 0, 1, 1]\n"


@pytest.mark.slow
@without_a_gpu
def test_another_process_finds_the_kernels_whatever_it_calls_first(tmp_path):
    code = """
import sys, torch, ptx_emulator, triton_kernels
ptx_emulator.CompilingDriver("sm_90")
x = torch.empty(1, 1, 4)
calls = [lambda: triton_kernels.interpolate(x, 9, mode="linear"), lambda: triton_kernels.pad(x, (1, 1), "reflect")]
for call in calls[:: int(sys.argv[1])]:
    call()"""
    for direction in (1, -1):
        finished = python("-c", code, direction, env={"TRITON_CACHE_DIR": str(tmp_path)})
        assert finished.returncode == 0, finished.stderr[-3000:]
        assert len(list(tmp_path.glob("*/*.cubin"))) == 2
