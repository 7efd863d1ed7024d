"""Bad input gets a clear error before anything is written; good input is taken in all its usual forms."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import triton_kernels as tk
from tests.support import DEVICE, assert_right, operand_of, recorded_launches, run
from tilebridge.cases.case import Case
from triton_kernels import launch_cache

PAD = (1, 1, 1, 1)
PART = "ascend910b3"


def ones(*shape, **options):
    return torch.ones(shape, **{"device": DEVICE} | options)


class Subclass(torch.Tensor):
    pass


BAD = [
    (ValueError, "x must have rank", lambda: tk.upsample_nearest(ones(2, 2), (4,))),
    (ValueError, "output_size", lambda: tk.upsample_nearest(ones(1, 1, 2, 2), (4,))),
    (ValueError, "output_size", lambda: tk.upsample_nearest(ones(1, 1, 2), (0,))),
    (ValueError, "output_size", lambda: tk.upsample_nearest(ones(1, 1, 2), (2**31,))),
    (ValueError, "output_size", lambda: tk.upsample_nearest(ones(1, 1, 2, requires_grad=True), (10**30,))),
    (TypeError, "output_size", lambda: tk.upsample_nearest(ones(1, 1, 2), (4.0,))),
    (TypeError, "output_size", lambda: tk.upsample_nearest(ones(1, 1, 2), (True,))),
    (TypeError, "output_size", lambda: tk.upsample_nearest(ones(1, 1, 2), "4")),
    (ValueError, "scales", lambda: tk.upsample_nearest(ones(1, 1, 2), (4,), scales=[float("nan")])),
    (ValueError, "scales", lambda: tk.upsample_nearest(ones(1, 1, 2), (4,), scales=[float("inf")])),
    (ValueError, "scales", lambda: tk.upsample_nearest(ones(1, 1, 2), (4,), scales=[np.float32("inf")])),
    (ValueError, "scales", lambda: tk.upsample_nearest(ones(1, 1, 2), (4,), scales=[0])),
    (ValueError, "scales", lambda: tk.upsample_nearest(ones(1, 1, 2), (4,), scales=[2, 2])),
    (TypeError, "exact", lambda: tk.upsample_nearest(ones(1, 1, 2), (4,), exact="yes")),
    (TypeError, "x must be a torch.Tensor", lambda: tk.upsample_nearest(np.ones((1, 1, 2)), (4,))),
    (TypeError, "complex64", lambda: tk.upsample_nearest(ones(1, 1, 2, dtype=torch.complex64), (4,))),
    (TypeError, "dense", lambda: tk.circular_pad_grad(ones(1, 4, 4).to_sparse(), PAD)),
    (TypeError, "int32", lambda: tk.circular_pad_grad(ones(1, 4, 4, dtype=torch.int32), PAD)),
    (ValueError, "grad must have shape", lambda: tk.upsample_nearest2d_grad(ones(1, 2, 4, 4), (1, 3, 2, 2))),
    (ValueError, "rank of input_shape", lambda: tk.upsample_nearest2d_grad(ones(1, 2, 4), (1, 2, 2, 2))),
    (ValueError, "nc1hwc0", lambda: tk.upsample_nearest2d_grad(ones(1, 1, 4, 4, 4), (1, 1, 2, 2, 4))),
    (ValueError, "layout", lambda: tk.upsample_nearest2d_grad(ones(1, 1, 4, 4), (1, 1, 2, 2), layout="nhwc")),
    (ValueError, "input_shape", lambda: tk.upsample_nearest2d_grad(ones(1, 1, 4), (1, 1, -2))),
    (ValueError, "step", lambda: tk.unfold_grad(ones(3, 2), (4,), 0, 2, -1)),
    (ValueError, "size", lambda: tk.unfold_grad(ones(3, 2), (4,), 0, 5, 1)),
    (ValueError, "dim", lambda: tk.unfold_grad(ones(3, 2), (4,), 1, 2, 1)),
    (TypeError, "size", lambda: tk.unfold_grad(ones(3, 2), (4,), 0, 2.0, 1)),
    (ValueError, r"shape \(3, 2\)", lambda: tk.unfold_grad(ones(2, 3), (4,), 0, 2, 1)),
    (ValueError, "at most 32", lambda: tk.unfold_grad(ones(1), (1,) * 33, 0, 1, 1)),
    (ValueError, "4 or 6 entries", lambda: tk.circular_pad_grad(ones(1, 4, 4), (1, 1))),
    (ValueError, "6 entries", lambda: tk.reflection_pad3d_grad(ones(1, 4, 4, 4), PAD)),
    (ValueError, "rank 3 or 4", lambda: tk.circular_pad_grad(ones(4, 4), PAD)),
    (ValueError, "as long as its pads", lambda: tk.circular_pad_grad(ones(1, 4, 4), (3, 3, 0, 0))),
    (TypeError, "pad", lambda: tk.circular_pad_grad(ones(1, 4, 4), 1)),
    (ValueError, "mode", lambda: tk.pad_grad(ones(1, 4, 4), PAD, "constant")),
    (ValueError, "value", lambda: tk.pad(ones(1, 4, 4), PAD, "reflect", 1.0)),
    (ValueError, "rank 4 for mode", lambda: tk.interpolate(ones(1, 1, 4), 8, mode="bilinear")),
    (ValueError, "mode", lambda: tk.resize(ones(1, 1, 4), 8, mode="area")),
    (TypeError, "uint8", lambda: tk.resize(ones(1, 1, 4, dtype=torch.uint8), 8, mode="linear")),
    (TypeError, "align_corners", lambda: tk.resize(ones(1, 1, 4), 8, mode="linear", align_corners=1)),
    (ValueError, "output_size", lambda: tk.resize(ones(1, 1, 4), 0, mode="linear")),
    (ValueError, "grad must have shape", lambda: tk.resize_grad(ones(1, 2, 4), (1, 3, 2), mode="linear")),
    (ValueError, "scale_factor", lambda: tk.interpolate(ones(1, 1, 4), scale_factor=1e308)),
    (ValueError, "scale_factor", lambda: tk.interpolate(ones(1, 1, 4), scale_factor=10**400)),
    (ValueError, "scale_factor", lambda: tk.interpolate(ones(1, 1, 4), None, 1e30, recompute_scale_factor=True)),
    (ValueError, "pad", lambda: tk.pad(ones(1, 4), (10**30, 0), "replicate")),
    (ValueError, "pad", lambda: tk.pad(ones(1, 4).as_subclass(Subclass), (2**63, 0), "replicate")),
    (ValueError, "step", lambda: tk.unfold_grad(ones(1, 2), (4,), 0, 2, 10**30)),
    (TypeError, "input must be a torch.Tensor", lambda: tk.pad(np.ones((1, 4)), (1, 1), "reflect")),
    (ValueError, "exactly one", lambda: tk.interpolate(ones(1, 1, 4), 8, 2)),
    (ValueError, "align_corners", lambda: tk.interpolate(ones(1, 1, 4), 8, align_corners=False)),
    (ValueError, "ascend910b3", lambda: tk.circular_pad_grad(ones(1, 4, 4), PAD, platform="910")),
    (TypeError, "platform", lambda: tk.circular_pad_grad(ones(1, 4, 4), PAD, platform=910)),
    (ValueError, "no out", lambda: tk.circular_pad_grad(ones(1, 4, 4), PAD, platform=PART, blocks=[0])),
]


@pytest.mark.parametrize(("error", "message", "call"), BAD)
def test_bad_arguments(error, message, call):
    with recorded_launches() as launches, pytest.raises(error, match=message):
        call()
    assert not launches


@pytest.mark.parametrize(
    ("error", "message", "options"),
    [
        (ValueError, "shape", lambda grad: {"out": ones(3, 2, 3)}),
        (TypeError, "dtype", lambda grad: {"out": ones(3, 2, 2, dtype=torch.float16)}),
        (ValueError, "must be on", lambda grad: {"out": ones(3, 2, 2, device="meta")}),
        (TypeError, "out must be a torch.Tensor", lambda grad: {"out": np.ones((3, 2, 2))}),
        (ValueError, "overlap itself", lambda grad: {"out": ones(1, 2, 2).expand(3, 2, 2)}),
        (ValueError, "overlap itself", lambda grad: {"out": ones(20).as_strided((3, 2, 2), (3, 5, 1))}),
        (ValueError, "share memory", lambda grad: {"out": grad[:, 1:3, 1:3]}),
        (ValueError, "autograd", lambda grad: {"out": ones(3, 2, 2, requires_grad=True)}),
        (ValueError, "no platform", lambda grad: {"out": ones(3, 2, 2), "blocks": [0]}),
        (ValueError, "from 0 to 2", lambda grad: {"out": ones(3, 2, 2), "platform": PART, "blocks": [0, 3]}),
        (ValueError, "from 0 to 2", lambda grad: {"out": ones(3, 2, 2), "platform": PART, "blocks": [-1]}),
        (TypeError, "blocks", lambda grad: {"out": ones(3, 2, 2), "platform": PART, "blocks": [0.0]}),
    ],
)
def test_bad_out_and_blocks(error, message, options):
    grad = ones(3, 4, 4)
    with recorded_launches() as launches, pytest.raises(error, match=message):
        tk.circular_pad_grad(grad, PAD, **options(grad))
    assert not launches


def test_out_may_interleave_with_itself_and_the_operand():
    memory = ones(3, 4, 4, 2)
    assert tk.circular_pad_grad(memory[..., 0], PAD, out=memory[:, :2, :2, 1]).eq(4).all()
    assert tk.circular_pad_grad(ones(3, 4, 4), PAD, out=ones(30).as_strided((3, 2, 2), (2, 3, 11))).eq(4).all()


def test_writing_out_is_seen_by_autograd():
    out, weight = ones(3, 2, 2), ones(1, requires_grad=True)
    loss = (out * weight).sum()
    tk.circular_pad_grad(ones(3, 4, 4), PAD, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_cached_call_does_not_excuse_an_equal_value_of_the_wrong_type():
    tk.unfold_grad(ones(3, 2), (4,), 0, 2, 1)
    for arguments in [((4.0,), 0, 2, 1), ((4,), 0, 2, True)]:
        with pytest.raises(TypeError):
            tk.unfold_grad(ones(3, 2), *arguments)


@pytest.mark.parametrize("form", [tuple, list, torch.Size, np.array, lambda sizes: [np.int32(n) for n in sizes]])
def test_forms_of_sizes(form):
    assert tk.upsample_nearest(ones(1, 1, 2, 2), form([4, 6]), scales=np.float32([2, 3])).shape == (1, 1, 4, 6)
    assert tk.unfold_grad(ones(3, 2), form([4]), np.int64(0), np.int8(2), 1).tolist() == [1, 2, 2, 1]
    assert tk.circular_pad_grad(ones(1, 4, 4), form(PAD)).tolist() == [[[4, 4], [4, 4]]]


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e30, 1e300])
@pytest.mark.parametrize("op", ["upsample_nearest", "upsample_nearest2d_grad", "resize", "resize_grad"])
def test_extreme_scales(op, scale):
    mode = {"mode": "linear"} if op.startswith("resize") else {}
    case = Case.of(op, dtype="float32", input_shape=(1, 2, 5), output_size=(7,), scales=scale, **mode)
    operand = operand_of(case)
    assert_right(case, operand, run(case, operand))


def test_empty_batches_launch_nothing():
    with recorded_launches() as launches:
        assert tk.upsample_nearest(ones(0, 3, 2, 2), (4, 4)).shape == (0, 3, 4, 4)
        assert tk.circular_pad_grad(ones(2, 0, 4, 4), PAD).shape == (2, 0, 2, 2)
        assert tk.circular_pad_grad(ones(3, 4, 4), PAD, platform=PART, blocks=[], out=ones(3, 2, 2)).eq(1).all()
    assert not launches


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.bfloat16, torch.float32, torch.uint16, torch.float64])
def test_the_forward_copies_every_bit(dtype):
    x = torch.randint(256, (1, 2, 256), dtype=torch.uint8, generator=torch.manual_seed(0)).to(DEVICE).view(dtype)
    result = tk.upsample_nearest(x, 2 * x.shape[2])
    assert torch.equal(result[..., 1::2].contiguous().view(torch.uint8), x.view(torch.uint8))


def test_bfloat16_rounds_to_nearest_even_and_keeps_subnormals():
    pairs = [[1, 2**-8], [1 + 2**-7, 2**-8], [1, 3 * 2**-9], [2**-133, 2**-133], [3e38, 3e38]]
    grad = torch.tensor([pairs], dtype=torch.bfloat16, device=DEVICE)
    sums = tk.upsample_nearest2d_grad(grad, (1, 5, 1)).flatten().tolist()
    assert sums == [1, 1 + 2**-6, 1 + 2**-7, 2**-132, float("inf")]


def test_the_documented_order_of_additions():
    """Each row from left to right, then the rows: any other order loses or keeps another of the small terms."""
    grad = torch.tensor([[[[2.0**24, 1], [1, 1]]]], device=DEVICE)
    assert tk.upsample_nearest2d_grad(grad, (1, 1, 1, 1)).item() == 2**24 + 2
    grad = torch.tensor([[[1, 2.0**24, -(2.0**24)]]], device=DEVICE)  # its own place, the left pad, the right pad
    assert tk.circular_pad_grad(grad, (1, 1, 0, 0)).item() == 0
    assert tk.circular_pad_grad(grad.flip(2), (1, 1, 0, 0)).item() == 1


def test_a_lazily_negated_operand():
    assert tk.circular_pad_grad(torch._neg_view(ones(1, 4, 4)), PAD).eq(-4).all()


def test_the_result_follows_a_channels_last_operand():
    wide = ones(2, 6, 4, 4).to(memory_format=torch.channels_last)
    assert tk.circular_pad_grad(wide[:, :3], PAD).stride() == (12, 1, 6, 3)
    assert tk.circular_pad_grad(wide.transpose(2, 3), PAD).is_contiguous()
    assert tk.circular_pad_grad(wide, (*PAD, 1, 1)).is_contiguous()  # an unbatched volume


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(launch_cache, "_cache", {})
    for length in range(1, launch_cache.CACHE_SIZE + 50):
        tk.upsample_nearest(ones(0, 1, 1), (length,))
    assert len(launch_cache._cache) == launch_cache.CACHE_SIZE


def test_threads():
    def work(seed):
        case = Case.of("circular_pad_grad", dtype="float32", input_shape=(3, 4 + seed % 3, 5), pad=PAD)
        operand = operand_of(case, seed)
        return case, operand, run(case, operand, platform=PART if seed % 2 else None)

    with ThreadPoolExecutor(6) as pool:
        for finished in pool.map(work, range(24)):
            assert_right(*finished)
