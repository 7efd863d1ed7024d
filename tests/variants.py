"""A small case for each way in which the kernel can be specialised.

`python -m tests.variants TARGET EVERY` compiles them, or every so many, for a GPU that is not there.
"""

import sys
from typing import NamedTuple

import tiling
from ptx_emulator import CompilingDriver
from tests.support import operand_of, recorded_launches, run
from tilebridge.cases.case import Case

TWO_CORES = tiling.Platform(2, 2, 196352, 0)
UNUSUAL = "plain", "stepping stream", "patches", "bands", "sliding", "transposed channels"
UNUSUAL += "bins", "slices", "across", "segments", "cubic stream", "panes"


class Variant(NamedTuple):
    name: str
    tile: str
    case: Case
    platform: tiling.Platform | None
    dense: int | None = None  # the operand's dense axis, if that is not its layout's
    large: bool = False  # whether it is planned as if it were

    def operand(self, **options):
        operand = operand_of(self.case, **options)
        return operand if self.dense is None else operand.movedim(self.dense, -1).contiguous().movedim(-1, self.dense)

    @property
    def forced(self):
        """Its tile, if the planner would not choose that for so small a case."""
        return self.tile if self.tile in UNUSUAL else None

    def run(self, operand, **options):
        options |= {"platform": self.platform} if self.platform else {}
        return run(self.case, operand, f"large {self.tile}" if self.large else self.forced or "tuned", **options)


def _variant(name, tile, op, dtype, shape, platform=None, **keywords):
    return Variant(name, tile, Case.of(op, dtype=dtype, input_shape=shape, **keywords), platform)


def _up(name, tile, dtype, shape, size, **keywords):
    return _variant(name, tile, "upsample_nearest", dtype, shape, output_size=size, **keywords)


def _up_grad(name, tile, dtype, shape, size, **keywords):
    op = "upsample_nearest3d_grad" if len(size) == 3 else "upsample_nearest2d_grad"
    return _variant(name, tile, op, dtype, shape, output_size=size, **keywords)


def _unfold(name, tile, dtype, shape, size, step, **keywords):
    return _variant(name, tile, "unfold_grad", dtype, shape, dim=1, size=size, step=step, **keywords)


def _weighted(name, tile, op, dtype, shape, size, **keywords):
    mode = keywords.pop("mode", ("linear", "bilinear", "trilinear")[len(size) - 1])
    return _variant(name, tile, op, dtype, shape, output_size=size, mode=mode, **keywords)


LAST = "channels_last"
VARIANTS = [
    _up("plain copy", "plain", "bool", (2, 3, 5, 7), (9, 8)),
    _up("repeat in registers", "vectors", "bfloat16", (2, 5, 9, 16), (18, 32)),
    _up("bands of a block", "gathered vectors", "float32", (2, 4, 9, 8), (13, 12), platform=TWO_CORES),
    _up("walk along periods", "elements", "float64", (1, 3, 64, 5), (96, 7), layout=LAST),
    _up("interleaved steps", "elements", "float32", (1, 3, 129, 3), (387, 9)),
    _up("walk along a mapped axis", "elements", "float32", (1, 1, 50, 21), (67, 35), exact=True),
    _up_grad("plain ranges", "plain", "float16", (2, 3, 5, 7), (9, 8)),
    _up_grad("groups in registers", "vectors", "float16", (2, 5, 9, 16), (18, 64)),
    _up_grad("whole factors", "elements", "bfloat16", (3, 3, 7, 33), (21, 99)),
    _up_grad("ranges", "elements", "float32", (1, 11, 9, 33), (17, 60), platform=TWO_CORES),
    _up_grad("ranges with gaps", "vectors", "float16", (2, 8, 5, 9, 6), (3, 14, 7), layout=LAST),
    _up_grad("nc1hwc0", "vectors", "float16", (2, 2, 5, 6, 16), (10, 9), layout="nc1hwc0", platform=TWO_CORES),
    _up_grad("loop over a factor", "long sums", "float32", (2, 8, 2, 3), (18, 27), layout=LAST),
    _up_grad("more warps", "long sums", "float32", (1, 5, 2, 1), (32, 9), layout=LAST),
    _up_grad("whole runs", "runs", "float32", (2, 3, 3, 5), (9, 40)),
    _up_grad("skewed runs", "runs", "float16", (2, 4, 3, 5), (21, 35), platform=TWO_CORES),
    _up_grad("runs in pairs", "runs", "bfloat16", (2, 4, 5, 7), (23, 51)),
    _up_grad("runs to a ragged end", "runs", "float16", (1, 3, 2, 3), (9, 37), exact=True),
    _up_grad("rows side by side", "runs", "bfloat16", (1, 8, 1, 1), (65, 65)),
    _up_grad("loop over a run", "runs", "float32", (1, 3, 3), (601,)),
    _up_grad("runs of a volume", "runs", "float64", (1, 2, 2, 2, 2), (5, 7, 19)),
    _up_grad("bands of aligned rows", "bands", "bfloat16", (2, 4, 3, 7), (13, 32), platform=TWO_CORES),
    _up_grad("bands of pixels", "bands", "float16", (3, 3, 2, 5), (9, 23), layout=LAST),
    _up_grad("bands in a loop", "bands", "float32", (1, 3, 3, 5), (31, 47), layout=LAST),
    _up_grad("rows of bands side by side", "bands", "bfloat16", (1, 2, 2, 3), (61, 77)),
    _up_grad("bands of a whole factor", "bands", "bfloat16", (2, 3, 2, 4), (10, 20), layout=LAST),
    _up_grad("patches of planes", "patches", "float16", (2, 6, 2, 3), (5, 7), platform=TWO_CORES),
    _up_grad("patches side by side", "patches", "float32", (1, 3, 2, 9), (26, 63), layout=LAST),
    _up_grad("rows of patches", "patches", "bfloat16", (1, 2, 9, 12), (27, 84)),
    _up_grad("patches to a ragged end", "patches", "float16", (1, 3, 3, 5), (21, 35), layout=LAST),
    _up_grad("stripes", "patches", "bfloat16", (1, 5, 2, 3), (46, 21)),
    _up_grad("uneven stripes", "patches", "float16", (1, 3, 3, 2), (37, 15), platform=TWO_CORES),
    _up_grad("stripes of a volume", "patches", "float32", (1, 2, 2, 3, 2), (3, 20, 9), layout=LAST),
    _up_grad("patches after a loop", "patches", "float32", (1, 3, 3, 9), (9, 81), layout=LAST),
    _unfold("plain windows", "plain", "float64", (3, 20), 5, 2),
    _unfold("windows of vectors", "vectors", "float16", (5, 400), 40, 16, platform=TWO_CORES),
    _unfold("windows of elements", "elements", "bfloat16", (7, 131), 3, 1),
    _unfold("one row", "elements", "float32", (1, 701), 5, 8),
    _unfold("transposed vectors", "transposed", "bfloat16", (2, 80, 72), 16, 8),
    _up_grad("transposed elements", "transposed", "float32", (2, 45, 3, 37), (5, 50))._replace(dense=1),
    _up_grad("channels to planes", "planar", "float16", (2, 24, 5, 9), (7, 13))._replace(dense=1),
    _unfold("channels in parts", "transposed channels", "float32", (3, 70, 77), 23, 21, platform=TWO_CORES),
    _unfold("spare channels", "transposed channels", "bfloat16", (2, 205, 9), 57, 24),
    _unfold("pairs of channels", "transposed channels", "float16", (2, 23, 22), 21, 1),
    _unfold("aligned windows with gaps", "windows", "float32", (3, 37, 45), 6, 7, platform=TWO_CORES),
    _unfold("windows to a ragged end", "windows", "bfloat16", (1, 146, 33), 15, 7),
    _unfold("sliding", "sliding", "bfloat16", (8, 603), 27, 1),
    _unfold("sliding to a ragged end", "sliding", "float16", (3, 101), 7, 1),
    _unfold("sliding by 3", "sliding", "float32", (6, 90), 12, 3, platform=TWO_CORES),
    _unfold("loop over windows", "long sums", "float32", (1, 4400), 2200, 33),
    _unfold("lockstep", "lockstep", "float32", (2, 170), 80, 1),
    _unfold("lockstep of vectors", "lockstep", "float16", (2, 400), 128, 8, platform=TWO_CORES),
    _unfold("lockstep on an inner axis", "transposed channels", "bfloat16", (2, 150, 5), 65, 1),
    _unfold("fold", "transposed fold", "bfloat16", (2, 1003), 25, 10, platform=TWO_CORES)._replace(dense=1),
    _unfold("fold with a loop", "transposed fold", "float32", (1, 150, 3), 67, 2)._replace(dense=1),
    _variant("plain borders", "plain", "reflection_pad3d_grad", "bfloat16", (2, 3, 3, 4), pad=(2, 3, 1, 1, -1, 2)),
    _variant("border slots", "gathered vectors", "circular_pad_grad", "float16", (1, 8, 70, 32), pad=(1, 2, 1, 1)),
    _variant("shared slots", "gathered vectors", "pad_grad", "float16", (2, 5, 6, 16), pad=(1,) * 4, mode="reflect"),
    _variant("border elements", "elements", "pad_grad", "float32", (3, 9, 9, 33), pad=(1,) * 6, mode="reflect"),
    _variant("guarded", "elements", "pad_grad", "float16", (5, 6, 7, 9), pad=(1, 2, -1, 1, 2, 0), mode="circular"),
    _variant("lone border", "elements", "pad_grad", "bfloat16", (4, 7, 21, 35), pad=(1,) * 6, mode="reflect"),
    _variant("border steps", "elements", "pad_grad", "float32", (1, 1, 17, 33), pad=(1, 1, 1, 1), mode="reflect"),
    _variant("slab", "gathered vectors", "pad_grad", "bfloat16", (1, 257, 8, 8, 8), pad=(1,) * 6, mode="reflect"),
    _variant("patches with borders", "patches", "pad_grad", "bfloat16", (3, 4, 3), pad=(2, 1, -1, 3), mode="reflect"),
    _variant("of few planes", "patches", "pad_grad", "float16", (23, 5, 9, 7), pad=(3, 2) * 3, mode="replicate"),
    _variant(
        "patches of many planes", "patches", "pad_grad", "float32", (131, 19, 7), pad=(3, 4) * 2, mode="replicate"
    ),
    _variant("border vectors", "vectors", "circular_pad_grad", "float32", (3, 9, 32), pad=(4, -8, 0, 0)),
    _variant("channels", "vectors", "circular_pad_grad", "float32", (2, 32, 9, 40), pad=(1,) * 4, layout=LAST),
    _variant("boxes", "elements", "circular_pad_grad", "float32", (3, 3, 9, 7), TWO_CORES, pad=(1,) * 4, layout=LAST),
    _variant("edges", "gathered vectors", "pad_grad", "float16", (3, 9, 32), pad=(2, 1, 1, 0), mode="replicate"),
    _variant("loop over a pad", "gathered vectors", "pad_grad", "float32", (5, 60), pad=(70, -3), mode="replicate"),
    _variant("ends in a loop", "ends", "pad_grad", "float32", (70, 68), pad=(6, 3), mode="replicate"),
    _variant(
        "ends of odd rows", "ends", "pad_grad", "bfloat16", (2, 3, 5, 41), pad=(1, 1, 1, 1, 2, 0), mode="replicate"
    ),
    _variant(
        "ends of pixels", "ends", "pad_grad", "float16", (2, 3, 9, 25), pad=(3, -2, 0, 2), mode="replicate", layout=LAST
    ),
    _variant("ends of vectors", "ends", "pad_grad", "float16", (5, 6, 72), pad=(4, 4, 4, 4), mode="replicate"),
    _variant("both pads of one element", "elements", "pad_grad", "bfloat16", (9, 1), pad=(3, 6), mode="replicate"),
    _variant("replicate", "elements", "pad", "float32", (3, 9, 32), pad=(9, -2, -11, 4), mode="replicate"),
    _variant("no terms", "plain", "pad_grad", "float32", (3, 5), pad=(-2, -3), mode="reflect"),
    _variant("pad", "gathered vectors", "pad", "int16", (3, 4, 9, 30), pad=(1, 1, 2, -1), mode="reflect"),
    _weighted("plain taps", "plain", "resize", "float64", (1, 2, 5, 4), (7, 3), mode="bicubic"),
    _weighted("plain weights side by side", "plain", "resize_grad", "float32", (1, 2, 2, 3), (17, 4)),
    _weighted("stream of taps", "stream", "resize", "float16", (1, 3, 9, 7), (18, 17)),
    _weighted("lone outputs", "stream", "resize", "float16", (1, 3, 9, 4), (38, 9)),
    _weighted("stream of regular bands", "stream", "resize", "bfloat16", (1, 2, 3, 2, 8), (6, 4, 16)),
    _weighted("stream of channels", "stream", "resize_grad", "float32", (1, 64, 4, 3), (7, 5), layout=LAST),
    _weighted("sure terms", "stream", "resize_grad", "bfloat16", (1, 128, 3, 4), (13, 17), layout=LAST),
    _weighted("shared taps", "stepping stream", "resize", "float16", (2, 24, 2, 9), (3, 18), layout=LAST),
    _weighted("shared rows", "stepping stream", "resize_grad", "float32", (1, 2, 2, 7, 8), (3, 14, 16)),
    _weighted("shared vectors", "stepping stream", "resize", "float16", (1, 2, 2, 4, 5), (3, 6, 12))._replace(
        large=True
    ),
    _weighted("drifting steps", "stepping stream", "resize_grad", "bfloat16", (1, 19, 3, 11), (5, 38), layout=LAST),
    _weighted("rows as one tensor", "stepping stream", "resize_grad", "float16", (1, 17, 2, 8), (16, 64), layout=LAST),
    _weighted("bins as steps", "bins", "resize_grad", "bfloat16", (2, 18, 2, 3), (11, 26), layout=LAST),
    _weighted("bins of a patch", "bins", "resize_grad", "float16", (1, 5, 3, 6), (13, 67), align_corners=True),
    _weighted("bins of a tall plane", "bins", "resize_grad", "float32", (1, 2, 49, 3), (55, 10)),
    _weighted("across", "across", "resize", "bfloat16", (2, 9, 11, 7), (19, 13), align_corners=True),
    _weighted("slices", "slices", "resize_grad", "float16", (1, 2, 3, 3, 5), (10, 21, 19), align_corners=True),
    _weighted("segments", "segments", "resize_grad", "bfloat16", (1, 3, 3, 4, 9), (6, 9, 19)),
    _weighted("seldom slots", "stream", "resize_grad", "float16", (1, 3, 2, 12), (3, 25)),
    _weighted("sparse rows", "stream", "resize_grad", "float32", (1, 72, 9, 31), (6, 23))._replace(large=True),
    _weighted("scattered vectors", "stream", "resize_grad", "bfloat16", (1, 64, 9, 10), (14, 15))._replace(dense=1),
    _weighted("weighted patches", "patches", "resize_grad", "bfloat16", (2, 3, 2, 3), (5, 7)),
    _weighted("stored in pieces", "patches", "resize", "float16", (1, 5, 4, 3), (9, 11)),
    _weighted("steps along a row", "stepping stream", "resize", "float32", (1, 1, 2, 50), (3, 125)),
    _weighted("regular bands", "weights", "resize_grad", "float16", (2, 3, 16), (32,)),
    _weighted("bands of a ratio", "stream", "resize_grad", "float16", (1, 2, 3, 8), (5, 24)),
    _weighted("whole pixels", "stream", "resize", "bfloat16", (1, 3, 3, 8), (5, 16), layout=LAST),
    _weighted("sums of whole pixels", "stream", "resize_grad", "float32", (2, 3, 3, 8), (4, 16), layout=LAST),
    _weighted("relayed pixels", "stream", "resize_grad", "bfloat16", (2, 3, 3, 12), (7, 31), layout=LAST),
    _weighted("corner to corner", "stream", "resize_grad", "float16", (1, 2, 3, 4), (6, 8), align_corners=True),
    _weighted("long bands", "weights", "resize_grad", "bfloat16", (1, 5, 3), (140,), align_corners=True),
    _weighted("rows of long bands", "stream", "resize_grad", "float32", (1, 2, 2, 3), (15, 131)),
    _weighted("rows in one loop", "stream", "resize_grad", "float16", (1, 4, 3, 2), (23, 40), layout=LAST),
    _weighted("bands side by side", "stream", "resize_grad", "bfloat16", (1, 4, 2, 2), (32, 44)),
    _weighted("aligned bands", "stream", "resize_grad", "bfloat16", (1, 2, 4, 6), (12, 32)),
    _weighted("skewed bands", "stream", "resize_grad", "float16", (1, 4, 3, 5), (9, 33), align_corners=True),
    _weighted("bands to a ragged end", "stream", "resize_grad", "bfloat16", (1, 3, 3, 5), (7, 59)),
    _weighted("relays of four taps", "stream", "resize_grad", "float32", (1, 2, 3, 37), (5, 64), mode="bicubic"),
    _weighted("table of taps", "cubic stream", "resize", "float32", (1, 3, 9, 14), (37, 24), mode="bicubic"),
    _weighted("table of a ring", "cubic stream", "resize_grad", "float16", (1, 3, 9, 4), (35, 8), mode="bicubic"),
    _weighted("panes", "panes", "resize_grad", "bfloat16", (1, 16, 3, 5), (21, 29), mode="bicubic", layout=LAST),
    _weighted("steps of relays", "stepping stream", "resize_grad", "float16", (1, 1, 2, 75), (3, 127)),
]

if __name__ == "__main__":
    driver = CompilingDriver(sys.argv[1])
    for variant in VARIANTS[:: int(sys.argv[2])]:
        variant.run(variant.operand(device="cpu"))
    # With 64-bit indices, and with the wide search of a long axis.
    far = Case.of("upsample_nearest2d_grad", dtype="float16", input_shape=(1, 2, 2**29), output_size=(2**30 + 7,))
    run(far, operand_of(VARIANTS[6].case, device="cpu").flatten()[0].expand(far.problem.operand_shape))
    # In columns, which only large images take.
    wide = {"input_shape": (1, 720, 32, 32), "output_size": 128, "mode": "bilinear", "layout": LAST}
    case = Case.of("resize_grad", dtype="float32", **wide)
    with recorded_launches() as launches:
        run(case, operand_of(case, device="cpu"))
    assert launches[0].tile.IN_COLUMNS
    print(len(driver.binaries))
