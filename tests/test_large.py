"""More than 2^31 elements, offsets past 2^31, and more than 65,535 of any axis.

The interpreter and the emulator run only the last programs of a huge launch, on memory that is never touched
elsewhere. A GPU runs the launch whole.
"""

import contextlib
import dataclasses
import math
from unittest import mock

import numpy as np
import pytest
import torch
import triton
from triton.runtime.interpreter import InterpreterBuilder

import ptx_emulator
import tiling
from tests.support import (
    DEVICE,
    EMULATED,
    ON_GPU,
    assert_right,
    here,
    here_and_compiled,
    operand_of,
    recorded_launches,
    run,
    thinned,
)
from tilebridge.cases.case import Case
from tiling.gpu.parameters import Divisor
from tiling.layouts import dense_strides
from triton_kernels import launcher

LAST = {"layout": "channels_last"}
SMALL = [
    ("upsample_nearest", (8, 2, 4), {"output_size": (4, 8)}),
    ("upsample_nearest", (8, 3, 3), {"output_size": (4, 5), **LAST}),
    ("upsample_nearest2d_grad", (2, 4, 8), {"output_size": (8, 16)}),
    ("upsample_nearest2d_grad", (2, 5, 7), {"output_size": (4, 9)}),
    ("upsample_nearest3d_grad", (2, 2, 3, 3), {"output_size": (3, 3, 4)}),
    ("unfold_grad", (70,), {"dim": 1, "size": 8, "step": 7}),
    ("unfold_grad", (32, 33), {"dim": 1, "size": 8, "step": 8}),
    ("unfold_grad", (48, 33), {"dim": 1, "size": 48, "step": 48}),
    ("circular_pad_grad", (2, 9, 8), {"pad": (1, 1, 1, 1)}),
    ("reflection_pad3d_grad", (2, 4, 8, 8), {"pad": (1, 1, 0, 0, 1, 0)}),
    ("pad", (2, 9, 8), {"pad": (1, 1, 1, 1), "mode": "reflect"}),
    ("resize", (2, 5, 8), {"output_size": (9, 16), "mode": "bilinear"}),
    ("resize_grad", (2, 5, 7), {"output_size": (9, 20), "mode": "bilinear"}),
    ("upsample_nearest2d_grad", (8, 1, 1), {"output_size": (7, 7)}),
    ("pad_grad", (8, 9, 12), {"pad": (4, 4, 4, 4), "mode": "replicate"}),
    ("unfold_grad", (8, 60), {"dim": 2, "size": 14, "step": 1}),
]


def batch_of(count, op, sample, keywords):
    return Case.of(op, dtype="float16", input_shape=(count, *sample), **keywords)


def untouched(shape, layout="contiguous", dtype=torch.float16):
    return torch.empty_strided(shape, dense_strides(shape, layout), dtype=dtype, device=DEVICE)


def only_the_last_programs(count):
    def emulate(launch):
        ptx_emulator.run(launch, np.arange(launch.programs).reshape(-1, launch.grid[0])[:, -count:].ravel())

    if ON_GPU:
        return contextlib.nullcontext()
    if EMULATED:
        return triton.runtime.driver.active.diverted(emulate)
    launch, set_index = launcher.Launcher.__call__, InterpreterBuilder.set_grid_idx

    def shortened(self, operand, result):
        whole = self.launch

        def shifted(builder, x, y, z):
            builder.set_grid_dim(*whole.grid)
            set_index(builder, whole.grid[0] - count + x, y, z)

        with (
            mock.patch.object(self, "launch", dataclasses.replace(whole, grid=(count, *whole.grid[1:]))),
            mock.patch.object(InterpreterBuilder, "set_grid_idx", shifted),
        ):
            launch(self, operand, result)

    return mock.patch.object(launcher.Launcher, "__call__", shortened)


def check_the_last_sample(op, sample, keywords):
    tail = batch_of(1, op, sample, keywords)
    larger = max(math.prod(tail.problem.operand_shape), math.prod(tail.problem.result_shape))
    case = batch_of(2**31 // larger + 999, op, sample, keywords)
    operand = untouched(case.problem.operand_shape, case.problem.layout)
    operand[-1:] = operand_of(tail)
    options = {"platform": tiling.Platform(2, 2, 196352, 0)} if op == "circular_pad_grad" else {}
    with only_the_last_programs(12):  # shares of small planes interleave over several
        result = run(case, operand, "tuned", **options)
    assert_right(tail, operand[-1:], result[-1:])
    return result[-1:].clone()


@pytest.mark.parametrize(("op", "sample", "keywords"), thinned(SMALL, 3))
def test_more_than_2_to_the_31_elements(op, sample, keywords):
    here_and_compiled(check_the_last_sample, op, sample, keywords)


def check_one_huge_sample(op, sample, keywords):
    tail = batch_of(1, op, (1, *sample[1:]), keywords)
    larger = max(math.prod(tail.problem.operand_shape), math.prod(tail.problem.result_shape))
    case = batch_of(1, op, ((2**31 - 2**22) // larger, *sample[1:]), keywords)
    operand = untouched(case.problem.operand_shape)
    operand[:, -1:] = operand_of(tail)
    with only_the_last_programs(12), recorded_launches() as launches:
        result = run(case, operand, "tuned")
    assert launches[0].tile.INDEX_BITS == 32
    assert_right(tail, operand[:, -1:], result[:, -1:])
    return result[:, -1:].clone()


@pytest.mark.parametrize(("op", "sample", "keywords"), [SMALL[10], SMALL[12]])
def test_a_batch_of_one_keeps_32_bit_indices_up_to_2_to_the_31(op, sample, keywords):
    here_and_compiled(check_one_huge_sample, op, sample, keywords)


def check_far_views(op, sample, keywords, style):
    case = batch_of(3, op, sample, keywords)
    storage = untouched((2**31 + 2**20,))

    def spread(shape, offset):
        return storage.as_strided(shape, (2**30 + 64, *dense_strides(shape, "contiguous")[1:]), offset)

    operand, out = (
        spread(case.problem.operand_shape, 0).copy_(operand_of(case)),
        spread(case.problem.result_shape, 2**16),
    )
    with recorded_launches() as launches:
        run(case, operand, style, out=out)
    assert launches[0].tile.INDEX_BITS == 64
    assert_right(case, operand, out)
    return out.clone()


@pytest.mark.parametrize("execute", [here, here_and_compiled], ids=["plain", "tuned"])
@pytest.mark.parametrize(("op", "sample", "keywords"), [SMALL[at] for at in (0, 3, 5, 8, 11)])
def test_views_whose_offsets_pass_2_to_the_31(op, sample, keywords, execute):
    execute(check_far_views, op, sample, keywords, "plain" if execute is here else "tuned")


@pytest.mark.parametrize("tile", ["slices", "segments"])
def test_volumes_whose_offsets_pass_2_to_the_31(tile):
    resized = {"output_size": (7, 10, 12), "mode": "trilinear"}
    here_and_compiled(check_far_views, "resize_grad", (2, 2, 3, 4), resized, tile)


def check_a_far_fold():
    case = batch_of(3, "unfold_grad", (203,), {"dim": 1, "size": 25, "step": 10})
    operand = untouched((2**31 + 2**20,)).as_strided(case.problem.operand_shape, (32, 1, 2**31 // 24 + 1))
    with recorded_launches() as launches:
        result = run(case, operand.copy_(operand_of(case)), "tuned")
    assert (launches[0].variant, launches[0].tile.INDEX_BITS) == ("transposed fold", 64)
    assert_right(case, operand, result)
    return result


def test_a_fold_whose_offsets_pass_2_to_the_31():
    here_and_compiled(check_a_far_fold)


def check_the_end_of_an_axis(inputs, outputs, exact):
    step, ends = np.float32(inputs) / np.float32(outputs), np.arange(outputs - 2048, outputs)
    sources = np.minimum(((ends.astype(np.float32) + np.float32(exact / 2)) * step).astype(np.int64), inputs - 1)
    x, grad = untouched((1, 1, inputs)), untouched((1, 1, outputs))
    x[..., -2048:], grad[..., -2048:] = torch.arange(2048), 1
    problem = {"dtype": "float16", "input_shape": x.shape, "output_size": outputs, "exact": exact}
    with only_the_last_programs(2):
        forward = run(Case.of("upsample_nearest", **problem), x, "tuned")
        backward = run(Case.of("upsample_nearest2d_grad", **problem), grad, "tuned")
    assert forward[0, 0, -128:].tolist() == (sources[-128:] - (inputs - 2048)).tolist()
    assert backward[0, 0, -128:].tolist() == [np.count_nonzero(sources == i) for i in range(inputs - 128, inputs)]
    return backward[..., -128:].clone()


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("inputs", "outputs"), [(5_000_011, 2**24), (2**23 + 8, 2**24 + 16), (2**25 + 1, 3 * 2**24), (2**30, 2**31 - 1)]
)
def test_the_end_of_an_axis_too_long_for_single_precision(inputs, outputs, exact):
    here_and_compiled(check_the_end_of_an_axis, inputs, outputs, exact)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("op", ["upsample_nearest", "upsample_nearest2d_grad", "unfold_grad", "circular_pad_grad"])
def test_more_than_65535_batches_channels_or_rows(op, axis):
    shape = [66000 if at == axis else 1 for at in range(3)] + [2]
    arguments = {"unfold_grad": {"dim": 3, "size": 2, "step": 1}, "circular_pad_grad": {"pad": (1, 0, 0, 1)}}
    case = Case.of(op, dtype="float32", input_shape=shape, **arguments.get(op, {"output_size": (shape[2], 3)}))
    operand = operand_of(case)
    assert_right(case, operand, run(case, operand))


@pytest.mark.parametrize("bits", [32, 64])
def test_division_by_multiplying_is_exact_up_to_the_largest_index(bits):
    top = 2 ** (bits - 1) - 1
    for value in (1, 2, 3, 7, 641, 65535, 65537, 2**30, 2**30 + 1, top // 3, top):
        _, magic, shift = Divisor.of(value, bits)
        assert -top - 1 <= magic <= top
        for n in (0, 1, value - 1, value, top // value * value - 1, top // value * value, top):
            assert ((n * (magic % 2**bits) >> bits) + n) % 2**bits >> shift == n // value
