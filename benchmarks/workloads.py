"""What is measured: the model workloads of `workloads.jsonl`, the cliffs, the rest of the family, and neighbours."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

import triton_kernels
from tilebridge.cases.case import Case
from tiling.families.padding import Pad
from tiling.families.resizing import Resizing
from tiling.families.unfold import Unfold
from tiling.layouts import dense_strides
from triton_kernels.operators.base import layout_of
from triton_kernels.operators.padding import PAD, PAD_GRAD

CHANNELS_LAST = "channels_last"
DTYPES = "float32", "float16", "bfloat16"
GROUPS = ("large", "tiny", "cliff", "family", "neighbour", "weighted", "weighted_neighbour", "variation", "sweep")


@dataclass(frozen=True)
class Workload:
    name: str
    group: str  # "large" and "tiny" ones come from models
    case: Case
    strides: tuple[int, ...]
    offset: int = 0
    to_planes: bool = False  # whether a pad's result is contiguous, though its operand has channels last

    @property
    def bytes(self) -> int:
        """One read of the operand and one write of the result."""
        problem = self.case.problem
        return problem.element_bytes * (math.prod(problem.operand_shape) + math.prod(problem.result_shape))

    def empty_operand(self, device: torch.device | str) -> torch.Tensor:
        return self.operand_in(lambda elements, dtype: torch.empty(elements, dtype=dtype, device=device))

    def operand_in(self, allocate: Callable[[int, torch.dtype], torch.Tensor]) -> torch.Tensor:
        shape = self.case.problem.operand_shape
        reach = 1 + sum((length - 1) * stride for length, stride in zip(shape, self.strides, strict=True))
        storage = allocate(self.offset + reach, getattr(torch, self.case.problem.dtype))
        return storage.as_strided(shape, self.strides, self.offset)

    def run(self, operand: torch.Tensor, platform: str | None = None) -> torch.Tensor:
        if self.to_planes and isinstance(problem := self.case.problem, Pad):
            return (PAD_GRAD if problem.backward else PAD)(operand, problem.pad, problem.mode, True)
        return self.case.call(triton_kernels, operand, **({"platform": platform} if platform else {}))


def dense(name: str, group: str, op: str, dtype: str, shape: tuple[int, ...], **keywords: Any) -> Workload:
    case = Case.of(op, dtype=dtype, input_shape=shape, **keywords)
    return Workload(name, group, case, dense_strides(case.problem.operand_shape, case.problem.layout))


def to_planes(workload: Workload) -> Workload:
    """From channels last, as the switch pads on a GPU: PyTorch's result is contiguous there."""
    return replace(workload, strides=dense_strides(workload.case.problem.operand_shape, CHANNELS_LAST), to_planes=True)


def _of_tokens(workload: Workload) -> Workload:
    """The tokens of one image, transposed and reshaped. PyTorch takes those strides for contiguous."""
    _, channels, _, width = workload.case.problem.operand_shape
    return replace(workload, strides=(channels, 1, width * channels, channels))


def _transposed(workload: Workload) -> Workload:
    """Dense along its height, as the gradient of `transpose(-1, -2)` hands it back."""
    return replace(workload, strides=(*workload.strides[:2], 1, workload.case.problem.operand_shape[2]))


def models() -> Iterator[Workload]:
    return _listed("workloads.jsonl", "large")


def cliffs() -> Iterator[Workload]:
    """Long sums and small planes. These shapes are typical, not traced."""
    return _listed("cliffs.jsonl", "cliff")


def _listed(file: str, usual_group: str) -> Iterator[Workload]:
    for line in Path(__file__).with_name(file).read_text().splitlines():
        entry = json.loads(line)
        op, problem, operand = entry["op"], entry["problem"], entry["operand"]
        if op != "unfold_grad":
            view = torch.empty_strided(operand["shape"], operand["strides"], device="meta")
            problem["layout"] = layout_of(view, len(problem["pad"]) // 2 if "pad" in problem else view.dim() - 2)
        group = "tiny" if entry["launch_bound"] else usual_group
        yield Workload(entry["name"], group, Case.of(op, **problem), tuple(operand["strides"]), operand["offset"])


_REPLICATED: list[tuple[str, str, tuple[int, ...], tuple[int, ...], str | None]] = [
    ("causal_video", "bfloat16", (1, 128, 17, 256, 256), (1, 1, 1, 1, 2, 0), None),
    ("causal_video_cl", "bfloat16", (1, 128, 17, 256, 256), (1, 1, 1, 1, 2, 0), CHANNELS_LAST),
    ("audio_codec", "float32", (16, 512, 6000), (2, 0), None),
]
_TO_PLANES = [
    ("causal_video_to_planes", "bfloat16", (1, 128, 17, 256, 256), (1, 1, 1, 1, 2, 0), "replicate"),
    ("reflect2d_to_planes", "float16", (16, 256, 64, 64), (1, 1, 1, 1), "reflect"),
    ("reflect_rgb_to_planes", "float32", (32, 3, 512, 512), (3, 3, 3, 3), "reflect"),
]


def family() -> Iterator[Workload]:
    """The siblings of the five operators. These shapes are chosen, not taken from a model."""
    keywords: Any
    for name, op, dtype, shape, size, keywords in [
        ("nearest1d_grad", "upsample_nearest2d_grad", "float32", (32, 64, 11264), (22528,), {}),
        ("nearest3d_grad", "upsample_nearest3d_grad", "float16", (1, 256, 8, 128, 128), (16, 256, 256), {}),
        ("exact2d", "upsample_nearest", "bfloat16", (8, 256, 128, 192), (192, 288), {"exact": True}),
        ("exact3d_grad", "upsample_nearest3d_grad", "float32", (2, 64, 32, 48, 48), (63, 95, 95), {"exact": True}),
        (
            "nearest3d_cl",
            "upsample_nearest",
            "bfloat16",
            (2, 64, 32, 64, 64),
            (64, 128, 128),
            {"layout": CHANNELS_LAST},
        ),
    ]:
        yield dense(name, "family", op, dtype, shape, output_size=size, **keywords)
    for mode in ("circular", "reflect"):
        for axes, dtype, shape, amount, layout in [
            ("1d", "float32", (32, 128, 8192), 3, None),
            ("2d", "bfloat16", (16, 64, 256, 256), 1, None),
            ("2d_cl", "float16", (16, 64, 256, 256), 1, CHANNELS_LAST),
            ("3d", "float32", (2, 32, 96, 96, 96), 1, None),
        ]:
            keywords = {"pad": (amount,) * 2 * (len(shape) - 2), "mode": mode, "layout": layout}
            yield dense(f"{mode}{axes}", "family", "pad", dtype, shape, **keywords)
            yield dense(f"{mode}{axes}_grad", "family", "pad_grad", dtype, shape, **keywords)
    for name, dtype, shape, pad, layout in _REPLICATED:
        yield from _both_ways(name, "family", "pad", dtype, shape, pad=pad, mode="replicate", layout=layout)
    for name, dtype, shape, amounts, mode in _TO_PLANES:
        yield from map(to_planes, _both_ways(name, "family", "pad", dtype, shape, pad=amounts, mode=mode))
    keywords = {"output_size": (256, 256), "mode": "bilinear"}
    tokens = _both_ways("tokens_to_planes", "family", "resize", "bfloat16", (1, 256, 128, 128), **keywords)
    yield from map(_of_tokens, tokens)
    for mode, shape in ("bilinear", (8, 64, 16, 16)), ("bicubic", (8, 256, 16, 16)):
        keywords = {"output_size": (256, 256), "mode": mode, "layout": CHANNELS_LAST}
        yield dense(f"{mode}_x16_cl_grad", "family", "resize_grad", "float32", shape, **keywords)
    keywords = {"output_size": (512, 512), "mode": "bilinear"}
    yield _transposed(dense("transposed_grad", "family", "resize_grad", "float32", (8, 32, 64, 64), **keywords))
    wide = {"output_size": (64, 64), "layout": CHANNELS_LAST}
    yield dense("nearest2d_wide_cl", "family", "upsample_nearest", "bfloat16", (16, 1280, 32, 32), **wide)


def _both_ways(name: str, group: str, op: str, dtype: str, shape: tuple[int, ...], **keywords: Any) -> list[Workload]:
    first, slash, rest = name.partition("/")
    return [dense(first + way + slash + rest, group, op + way, dtype, shape, **keywords) for way in ("", "_grad")]


_ALIGNED, _LAST = {"align_corners": True}, {"layout": CHANNELS_LAST}
_WEIGHTED: list[tuple[str, str, tuple[int, ...], tuple[int, ...], str, dict[str, Any]]] = [
    ("seg_head", "bfloat16", (8, 768, 32, 32), (128, 128), "bilinear", {}),
    ("seg_head_cl", "bfloat16", (8, 768, 32, 32), (128, 128), "bilinear", _LAST),
    ("seg_logits", "float32", (4, 150, 128, 128), (512, 512), "bilinear", {}),
    ("atrous_decoder", "float16", (16, 256, 33, 33), (129, 129), "bilinear", _ALIGNED),
    ("pyramid_pooling", "float16", (16, 512, 6, 6), (64, 64), "bilinear", {}),
    ("seg_3d", "float16", (2, 32, 64, 64, 64), (128, 128, 128), "trilinear", {}),
    ("position_embeddings", "float32", (1, 1024, 37, 37), (64, 64), "bicubic", {}),
]
_WEIGHTED_NEIGHBOURS: list[tuple[str, tuple[int, ...], tuple[int, ...], str, dict[str, Any]]] = [
    ("x2", (8, 128, 96, 128), (192, 256), "bilinear", {}),
    ("x2_aligned", (8, 128, 96, 128), (192, 256), "bilinear", _ALIGNED),
    ("x2_cl", (8, 128, 96, 128), (192, 256), "bilinear", _LAST),
    ("x2_one_image_cl", (1, 3, 1080, 1920), (2160, 3840), "bilinear", _LAST),
    ("x3", (7, 61, 96, 128), (288, 384), "bilinear", {}),
    ("x4_odd", (7, 61, 63, 85), (252, 340), "bilinear", {}),
    ("x4_cl21", (8, 21, 128, 128), (512, 512), "bilinear", _LAST),
    ("x8", (8, 19, 64, 128), (512, 1024), "bilinear", {}),
    ("x8_aligned", (16, 21, 65, 65), (513, 513), "bilinear", _ALIGNED),
    ("x8_aligned_cl21", (16, 21, 65, 65), (513, 513), "bilinear", _ALIGNED | _LAST),
    ("x1.5", (7, 61, 128, 192), (192, 288), "bilinear", {}),
    ("half", (8, 64, 256, 256), (128, 128), "bilinear", {}),
    ("pool_3", (16, 512, 3, 3), (60, 60), "bilinear", {}),
    ("pool_2_aligned", (16, 512, 2, 2), (65, 65), "bilinear", _ALIGNED),
    ("pool_6_aligned", (8, 512, 6, 6), (90, 90), "bilinear", _ALIGNED),
    ("pool_6_cl", (8, 512, 6, 6), (90, 90), "bilinear", _LAST),
    ("audio", (32, 128, 4096), (16384,), "linear", {}),
    ("3d_cl", (2, 32, 48, 48, 48), (96, 96, 96), "trilinear", _LAST),
    ("3d_odd", (2, 32, 63, 63, 63), (126, 126, 126), "trilinear", {}),
    ("3d_aligned", (2, 32, 40, 48, 56), (80, 96, 112), "trilinear", _ALIGNED),
    ("3d_to_odd", (2, 32, 64, 64, 64), (127, 127, 127), "trilinear", {}),
    ("3d_x1.5", (2, 32, 64, 64, 64), (96, 96, 96), "trilinear", {}),
    ("3d_x3", (2, 32, 48, 48, 48), (144, 144, 144), "trilinear", {}),
    ("3d_x4_aligned", (2, 32, 32, 32, 32), (128, 128, 128), "trilinear", _ALIGNED),
]


def weighted() -> Iterator[Workload]:
    """Linear and bicubic resizing. These shapes are typical, not traced."""
    for name, dtype, shape, size, mode, keywords in _WEIGHTED:
        yield from _both_ways(name, "weighted", "resize", dtype, shape, output_size=size, mode=mode, **keywords)


_RESIZES = [  # name, input shape, factor, layout
    ("x2_odd", (7, 61, 125, 167), 2, None),
    ("x2_w166", (8, 64, 126, 166), 2, None),
    ("x3", (7, 61, 96, 128), 3, None),
    ("x3_odd", (7, 61, 95, 127), 3, None),
    ("x4_odd", (7, 61, 63, 85), 4, None),
    ("x5", (7, 61, 64, 64), 5, None),
    ("x5_odd", (7, 61, 51, 67), 5, None),
    ("x1.5", (7, 61, 128, 192), 1.5, None),
    ("x1.5_odd", (7, 61, 126, 166), 1.5, None),
    ("x2_rgb", (1, 3, 1080, 1920), 2, None),
    ("x1.5_rgb", (1, 3, 1080, 1918), 1.5, None),
    ("x2_cl3", (9, 3, 511, 683), 2, CHANNELS_LAST),
    ("x3_cl3", (4, 3, 512, 512), 3, CHANNELS_LAST),
    ("x1.5_cl3", (16, 3, 512, 682), 1.5, CHANNELS_LAST),
    ("x2_cl85", (8, 85, 81, 81), 2, CHANNELS_LAST),
    ("x3_cl", (3, 96, 95, 127), 3, CHANNELS_LAST),
    ("x1.5_cl", (3, 100, 126, 166), 1.5, CHANNELS_LAST),
]
_PADS = [  # name, input shape, pad, layout
    ("odd", (7, 61, 255, 251), (1, 1, 1, 1), None),
    ("w250", (7, 61, 250, 250), (1, 1, 1, 1), None),
    ("unequal", (7, 61, 256, 256), (1, 2, 3, 0), None),
    ("unequal_odd", (7, 61, 199, 301), (2, 5, 3, 1), None),
    ("rgb", (1, 3, 2047, 3001), (3, 3, 3, 3), None),
    ("cl3", (9, 3, 511, 683), (1, 1, 1, 1), CHANNELS_LAST),
    ("cl20", (3, 20, 255, 251), (2, 1, 0, 3), CHANNELS_LAST),
    ("3d_odd", (1, 16, 255, 255, 255), (1,) * 6, None),
    ("3d_odd_33_planes", (3, 11, 63, 65, 67), (1,) * 6, None),
    ("3d_small_odd", (16, 250, 15, 15, 15), (1,) * 6, None),
    ("3d_unequal", (3, 11, 64, 60, 100), (1, 2, 3, 0, 2, 1), None),
    ("3d_cl3", (2, 3, 127, 125, 131), (1,) * 6, CHANNELS_LAST),
]
_UNFOLDS = [  # name, input shape, dim, size, step
    ("odd", (251, 160001), 1, 400, 160),
    ("odd_window", (251, 100003), 1, 401, 157),
    ("taps", (65531, 257), 1, 3, 1),
    ("apart", (2510, 10003), 1, 7, 7),
    ("gaps", (2510, 10003), 1, 5, 8),
    ("patch14", (251, 3, 224, 224), 2, 14, 14),
    ("patch15", (251, 3, 225, 223), 2, 15, 15),
    ("series", (127, 511, 861), 1, 16, 8),
    ("series_odd_window", (127, 511, 321), 1, 15, 7),
    ("series_3_channels", (31, 100001, 3), 1, 16, 8),
    ("blocks", (31, 773, 7, 127), 1, 24, 12),
]


def neighbours(dtypes: tuple[str, ...] = DTYPES) -> Iterator[Workload]:
    """Sizes that are not round: odd widths, unequal pads, 3 channels, other factors, planes that do not divide."""
    for dtype in dtypes:
        for name, shape, lengths, mode, keywords in _WEIGHTED_NEIGHBOURS:
            how = {"output_size": lengths, "mode": mode, **keywords}
            yield from _both_ways(f"linear_{name}/{dtype}", "weighted_neighbour", "resize", dtype, shape, **how)
        for name, shape, factor, layout in _RESIZES:
            resize = {"output_size": [int(length * factor) for length in shape[2:]], "layout": layout}
            yield dense(f"up_{name}/{dtype}", "neighbour", "upsample_nearest", dtype, shape, **resize)
            yield dense(f"up_grad_{name}/{dtype}", "neighbour", "upsample_nearest2d_grad", dtype, shape, **resize)
        for name, volume, pad, layout in _PADS:
            for mode in ("circular", "reflect", "replicate"):
                padding = {"pad": pad, "mode": mode, "layout": layout}
                yield dense(f"{mode}_grad_{name}/{dtype}", "neighbour", "pad_grad", dtype, volume, **padding)
        for name, signal, dim, size, step in _UNFOLDS:
            window = {"dim": dim, "size": size, "step": step}
            yield dense(f"unfold_grad_{name}/{dtype}", "neighbour", "unfold_grad", dtype, signal, **window)


_OTHER_PADS: dict[int, list[tuple[int, ...]]] = {
    2: [(1, 1), (3, 0), (6, 0), (3, 3), (0, 2), (7, 2)],
    6: [(1,) * 6, (1, 1, 1, 1, 1, 0), (0, 1, 0, 1, 2, 0), (2, 2, 2, 2, 2, 0), (1, 2, 3, 0, 2, 1), (0, 0, 0, 0, 2, 0)],
}


def varied_calls() -> list[tuple[str, str, dict[str, Any]]]:
    """The name, operator and keywords of each linear or replicating workload."""
    calls = [
        (name, "resize", {"dtype": dtype, "shape": shape, "output_size": size, "mode": mode, **keywords})
        for name, dtype, shape, size, mode, keywords in _WEIGHTED
        if mode != "bicubic"
    ]
    return calls + [
        (name, "pad", {"dtype": dtype, "shape": shape, "pad": pad, "mode": "replicate", "layout": layout})
        for name, dtype, shape, pad, layout in _REPLICATED
    ]


def variations() -> Iterator[Workload]:
    """Calls that differ from those in one respect, in each dtype. A name says how."""
    found: dict[Any, Workload] = {}
    for name, op, call in varied_calls():
        each = list(changes(call))
        for change in each + [{"dtype": dtype} | change for dtype in DTYPES for change in each]:
            for workload in _both_ways(f"{name}/{label(change)}", "variation", op, **call | change):
                found.setdefault(workload.case, workload)
    return iter(found.values())


def label(keywords: dict[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in keywords.items()).replace(" ", "")


def changes(call: dict[str, Any]) -> Iterator[dict[str, Any]]:
    batch, channels, *sides = call["shape"]
    yield from ({"dtype": dtype} for dtype in DTYPES)
    yield from [{"layout": None if call.get("layout") else CHANNELS_LAST}] * (len(sides) > 1)
    yield from ({"shape": (batch, n, *sides)} for n in (channels - 1, channels + 1, channels // 2, channels * 3 // 4))
    yield from ({"shape": (max(n, 1), channels, *sides)} for n in (batch + 1, batch - 1, batch // 2, batch // 4))
    yield from [{"shape": (batch * channels // 3, 3, *sides), "layout": CHANNELS_LAST}] * (len(sides) > 1)
    if "pad" in call:
        yield from ({"pad": pad} for pad in _OTHER_PADS[len(call["pad"])])
        for more in (-1, 1, -6, -16):
            yield {"shape": (batch, channels, *sides[:-2], *(side + more for side in sides[-2:]))}
            yield {"shape": (batch, channels, *sides[:-1], sides[-1] + more)}
        return
    size, aligned = call["output_size"], call.get("align_corners", False)
    factor = (size[0] - aligned) / (sides[0] - aligned)
    yield {"align_corners": not aligned}
    for other in (1.5, 2, 3, 4, 5):
        inputs = [round((length - aligned) / other) + aligned for length in size]
        outputs = tuple(int((length - aligned) * other) + aligned for length in inputs)
        yield {"shape": (batch, channels, *inputs), "output_size": outputs}
    for more in (-1, 1, -2, 2):
        shape = batch, channels, *(side + more for side in sides)
        yield {"shape": shape}
        yield {"output_size": tuple(length + more for length in size)}
        yield {"shape": shape, "output_size": tuple(round((n - aligned) * factor) + aligned for n in shape[2:])}


def sweep(dtypes: tuple[str, ...] = ("float32", "bfloat16")) -> Iterator[Workload]:
    """Factors 1 to 64, windows 2 to 512 and planes 4 to 64, in both layouts. Each has about 2^25 elements."""
    gradient = "upsample_nearest2d_grad"
    for dtype in dtypes:
        for factor in (1, 1.3, 2, 2.5, 3, 4, 4.5, 5, 7, 8, 12, 16, 32, 64):
            side = int(512 / factor)
            for name, shape, layout in (
                ("", (4, 64), None),
                ("_cl", (4, 64), CHANNELS_LAST),
                ("_rgb", (86, 3), CHANNELS_LAST),
            ):
                resize = {"output_size": (int(side * factor),) * 2, "layout": layout}
                for way, op in ("", "upsample_nearest"), ("_grad", gradient):
                    yield dense(f"x{factor}{name}{way}/{dtype}", "sweep", op, dtype, (*shape, side, side), **resize)
        for size in (2, 3, 5, 8, 12, 16, 25, 32, 64, 128, 512):
            for step in sorted({1, size // 2, size}):
                rows, window = 2**13 * step // size, {"dim": 1, "size": size, "step": step}
                for name, signal in ("", (rows, 4096)), ("_inner", (max(rows // 64, 1), 4096, 64)):
                    yield dense(f"window{size}_{step}{name}/{dtype}", "sweep", "unfold_grad", dtype, signal, **window)
        for side in (4, 5, 6, 7, 8, 12, 14, 16, 28, 32, 64):
            planes = 2**17 // side**2, 256
            for name, layout in ("", None), ("_cl", CHANNELS_LAST):
                pool = {"output_size": (side, side), "layout": layout}
                yield dense(f"pool{side}{name}/{dtype}", "sweep", gradient, dtype, (*planes, 1, 1), **pool)
                for amount in (1, 3):
                    pad = {"pad": (amount,) * 4, "mode": "reflect", "layout": layout}
                    yield dense(
                        f"pad{side}_{amount}{name}/{dtype}", "sweep", "pad_grad", dtype, (*planes, side, side), **pad
                    )


def group(name: str) -> list[Workload]:
    if name in ("variation", "sweep"):
        return list(sweep() if name == "sweep" else variations())
    every = *models(), *cliffs(), *family(), *weighted(), *neighbours()
    return [workload for workload in every if workload.group == name]


def shrunk(workload: Workload) -> Workload:
    """A workload of the same kind and order in memory that the interpreter runs in a moment."""
    problem = workload.case.problem
    shape = tuple(min(length, 2 if axis < 2 else 4) for axis, length in enumerate(problem.input_shape))
    if isinstance(problem, Resizing):
        sizes = zip(shape[2:], problem.input_size, problem.output_size, strict=True)
        problem = replace(problem, output_size=tuple(round(small * min(out / large, 3)) for small, large, out in sizes))
    elif isinstance(problem, Pad):
        problem = replace(problem, pad=tuple(min(amount, 1) for amount in problem.pad))
    elif isinstance(problem, Unfold):
        shape = (*shape[: problem.dim], 9, *shape[problem.dim + 1 :])
        problem = replace(problem, size=3, step=math.ceil(3 * problem.step / problem.size))
    case = Case(workload.case.op, replace(problem, input_shape=shape))
    order = sorted(range(len(workload.strides)), key=lambda axis: -workload.strides[axis])
    strides = torch.empty_permuted(case.problem.operand_shape, order, device="meta").stride()
    return replace(workload, case=case, strides=strides, offset=0)
