"""The benchmark's workloads at full size, as compiled code in the emulator: their results and their traffic counts."""

import dataclasses

import pytest

from benchmarks import sampling, traffic, workloads
from tests.emulating import emulated
from tests.support import without_a_gpu
from tests.test_compiles import planned
from tilebridge.cases.case import Case
from tiling.layouts import dense_strides

pytestmark = [without_a_gpu, pytest.mark.slow]

PLATFORM = "ascend910b2"
LARGE = workloads.group("large")

# Every other model workload loads and stores at least 64 bits at a time.
NARROW_LOADS = {
    **dict.fromkeys(["fpn_odd", "univnet_taps", "camels_2d", "pix2pix3d_head", "mri_cbct_res"], 32),
    **dict.fromkeys(["fpn_odd_train", "credit_lon", "camels_3d", "pix2pix3d_res", "minimax_h3_enc"], 16),
}
NARROW_STORES = {"fpn_odd": 32, "univnet_taps": 32, "pwg_stretch": 32, "fpn_odd_train": 16}


def each(chosen):
    return pytest.mark.parametrize("workload", chosen, ids=lambda workload: workload.name)


def checked_counts(workload):
    counts = emulated(traffic.measure, workload)
    assert counts["faults"] == [], counts
    return counts


def check_the_schedule(workload, counts):
    """An H100 needs 20 KiB, even if each batch of loads is a round trip of its own."""
    assert counts["flight"] / counts["batches"] >= 20, counts
    assert counts["batches"] == 1 or not planned(workload.case, workload.strides).tile.HELD


@each(LARGE)
def test_model_workload(workload):
    assert emulated(sampling.measure, workload)["faults"] == []
    counts = checked_counts(workload)
    check_the_schedule(workload, counts)
    assert min(counts["load_bits"]) >= NARROW_LOADS.get(workload.name, 64)
    assert min(counts["store_bits"]) >= NARROW_STORES.get(workload.name, 64)


@each([workload for workload in LARGE if "key" in workload.case.plan_summary(PLATFORM)][::11])
def test_model_workload_under_ascends_split(workload):
    assert emulated(sampling.measure, workload, PLATFORM)["faults"] == []


@each(workloads.group("cliff"))
def test_cliff(workload):
    check_the_schedule(workload, checked_counts(workload))
    if workload.name in ("seg_x7.3_grad", "volume_8"):  # no small case gets their tiles
        assert emulated(sampling.measure, workload)["faults"] == []


NEIGHBOURS = "linear_x2_one_image_cl/float16", "linear_x4_cl21_grad/bfloat16", "linear_x1.5_grad/bfloat16"
NEIGHBOURS += "linear_x8_aligned_grad/float16", "linear_3d_cl_grad/bfloat16", "linear_pool_6_cl_grad/float16"
NEIGHBOURS += "linear_3d_to_odd_grad/bfloat16", "linear_3d_x1.5/float16", "linear_3d_x3_grad/float16"
NEIGHBOURS += "linear_3d_to_odd/bfloat16", "linear_3d_cl_grad/float32"


@each(
    [workloads.group("weighted")[at] for at in (0, 1, 2, 4, 7, 9, 10, 11, 12, 13)]
    + [w for w in workloads.group("weighted_neighbour") if w.name in NEIGHBOURS]
)
def test_some_with_weights(workload):
    assert emulated(sampling.measure, workload)["faults"] == []
    check_the_schedule(workload, checked_counts(workload))


VARIATIONS = (
    "seg_3d_grad/output_size=(129,129,129)",
    "pyramid_pooling/shape=(16,512,4,4),output_size=(43,43)",
    "causal_video_cl/shape=(1,127,17,256,256)",
    "causal_video_grad/shape=(1,96,17,256,256)",
    "pyramid_pooling_grad/shape=(16,512,43,43),output_size=(64,64)",
    "seg_head_cl_grad/dtype=float32,shape=(8,769,32,32)",
    "atrous_decoder_grad/shape=(1365,3,33,33),layout=channels_last",
)


@pytest.mark.parametrize("name", VARIATIONS)
def test_some_variations(name):
    (workload,) = (w for w in workloads.group("variation") if w.name == name)
    assert emulated(sampling.measure, workload)["faults"] == []
    check_the_schedule(workload, checked_counts(workload))


@each([w for w in LARGE if w.name in ("flux_vae_train_cl", "camels_2d_deep_cl")])
def test_lanes_run_along_the_channels_of_a_block(workload):
    assert emulated(traffic.measure, workload, PLATFORM)["l2"] <= 1.5


TUNED = "flux_vae_1024", "camels_2d", "patchtst_traffic", "aspp_pool_grad", "moving_avg_25", "volume_15"
TUNED += "window32_1/bfloat16", "x5_rgb_grad/bfloat16", "atrous_decoder_grad", "position_embeddings_grad"
TUNED += "bicubic_x16_cl_grad", "transposed_grad", "window8_1_inner/float32"


ONE_IMAGE = {"op": "resize_grad", "output_size": 3072, "mode": "bilinear", "layout": "channels_last"}
SCANS = ONE_IMAGE | {"dtype": "float32", "output_size": (24, 96, 96), "mode": "trilinear"}
LISTED = *LARGE, *workloads.cliffs(), *workloads.family(), *workloads.weighted(), *workloads.sweep()


@each(
    [w for w in LISTED if w.name in TUNED]
    + [workloads.dense("interleaved steps", "weighted", dtype="float32", shape=(1, 3, 1024, 1024), **ONE_IMAGE)]
    + [workloads.dense("relays side by side", "weighted", shape=(8, 3, 12, 48, 48), **SCANS)]
    + [workloads.dense("pieces", "weighted", "resize", "float32", (12, 512, 9, 9), output_size=18, mode="bilinear")]
)
def test_lanes_run_along_memory_in_each_tuned_variant(workload):
    """Short enough to repeat on every version of Triton, which differ in where they lay lanes."""
    check_the_schedule(workload, checked_counts(workload))


@each([w for w in workloads.group("neighbour") if w.name in ("up_x3_odd/float16", "up_x2_cl3/float16")])
def test_narrow_stores_fill_their_sectors(workload):
    assert emulated(sampling.measure, workload)["faults"] == []
    checked_counts(workload)


@each([w for w in workloads.group("neighbour") if w.name in ("up_x2_cl85/float16", "reflect_grad_3d_cl3/bfloat16")])
def test_odd_channels_last(workload):
    assert emulated(sampling.measure, workload)["faults"] == []
    checked_counts(workload)


@each([w for w in workloads.group("neighbour") if w.name in ("up_grad_x2_cl85/float16", "reflect_grad_cl3/bfloat16")])
def test_single_16_bit_loads_are_issued_together(workload):
    assert checked_counts(workload)["batches"] == 1


SWEPT = "pool7", "x8_rgb_grad", "x64_rgb_grad", "x4.5_cl_grad", "pad7_1", "pad14_1", "window12_1", "window16_1_inner"
SWEPT += "window128_1", "x16_rgb", "x1.3_grad", "x4.5_grad", "x7_rgb_grad", "pad28_3", "pad5_1"


@each([w for w in workloads.sweep() if w.name.removesuffix("/bfloat16") in (*SWEPT, "x7_rgb_grad/float32")])
def test_some_of_the_sweep(workload):
    assert emulated(sampling.measure, workload)["faults"] == []
    check_the_schedule(workload, checked_counts(workload))


@each([w for w in workloads.neighbours(("float16",)) if w.name.startswith("reflect_grad_3d_odd_33")])
def test_the_fewest_bytes_in_flight(workload):
    checked_counts(workload)


@pytest.mark.parametrize(("dtype", "length", "size"), [("float32", 4103, 7), ("float16", 361, 25)])
def test_short_windows_in_a_tensor_that_fills_no_vector(dtype, length, size):
    case = Case.of("unfold_grad", dtype=dtype, input_shape=(1171, length), dim=1, size=size, step=1)
    windows = workloads.Workload("windows", "large", case, ((length - size + 1) * size, size, 1))
    assert emulated(sampling.measure, windows)["faults"] == []
    checked_counts(windows)


UNEVEN = {"op": "upsample_nearest2d_grad", "dtype": "bfloat16", "output_size": 156}
POOLED = {"op": "resize_grad", "dtype": "float16", "output_size": 64, "mode": "bilinear", "layout": "channels_last"}
CORNERS = {"output_size": 385, "align_corners": True}
ATROUS = {"op": "resize", "output_size": 129, "align_corners": True}
ODD_PLANES = {"output_size": 65, "align_corners": True, "layout": "contiguous"}
HALF_AGAIN = POOLED | ODD_PLANES | {"op": "resize"}
SMALL = ODD_PLANES | {"output_size": 43}
SUPERVISED = ODD_PLANES | {"output_size": 128, "mode": "trilinear"}
WIDE_SLICES = SUPERVISED | {"output_size": 100, "align_corners": False}
DECODER = POOLED | {"mode": "trilinear", "layout": "contiguous"}
VOXELS = DECODER | {"output_size": (40, 48, 40), "layout": "channels_last"}
PAIRS = {"output_size": 405, "dtype": "float32"}
DECODED = DECODER | {"op": "resize"}
LOGITS = {"op": "resize", "output_size": 192, "mode": "trilinear"}
CAUSAL = 1, 1, 1, 1, 2, 0
REPLICATED = {"op": "pad_grad", "dtype": "bfloat16", "mode": "replicate"}
WIDELY_PADDED = {"pad": (2, 2, 2, 2, 2, 0), "layout": "channels_last"}
MORE_FRAMES = {"pad": (0, 3, 0, 3, 4, 4), "mode": "replicate"}
NO_MORE_ROWS = WIDELY_PADDED | {"pad": (2, 2, 0, 0, 2, 4), "dtype": "float32"}
ONLY_ROWS = {"pad": (1, 1, 0, 0), "mode": "reflect"}
LESS_THAN_DOUBLE = {"output_size": (127, 127, 79)}
ODD_IMAGES = {"output_size": 127, "mode": "bilinear"}
THINNED = {"output_size": (1603, 5), "align_corners": False}
HALVED = {"output_size": 6096, "mode": "linear", "layout": "contiguous"}
UNFOLDED = {"op": "unfold_grad", "dtype": "bfloat16", "dim": 1}


@each(
    [
        workloads.dense("a long uneven factor", "large", shape=(21, 64, 18, 18), **UNEVEN),
        workloads.dense("and with pixels", "large", shape=(459, 3, 18, 18), layout="channels_last", **UNEVEN),
        workloads.dense("a very long one", "large", shape=(21, 64, 6, 6), **UNEVEN | {"output_size": 155}),
        workloads.dense("uneven bins", "large", shape=(125, 64, 6, 6), **UNEVEN | {"output_size": 65}),
        workloads.dense("one odd bin", "large", shape=(13, 256, 1, 1), **UNEVEN | {"output_size": 97}),
        workloads.dense("few uneven ones", "large", shape=(13, 256, 2, 2), **UNEVEN | {"output_size": 97}),
        workloads.dense("pooling", "weighted", shape=(16, 512, 3, 3), **POOLED),
        workloads.dense("to odd planes", "weighted", shape=(16, 512, 3, 3), **POOLED | ODD_PLANES),
        workloads.dense("tiny planes", "weighted", shape=(64, 512, 3, 3), **POOLED | ODD_PLANES | {"output_size": 13}),
        workloads.dense("in pieces", "weighted", shape=(16, 512, 6, 6), **HALF_AGAIN | {"output_size": 18}),
        workloads.dense("whole planes", "weighted", shape=(16, 511, 6, 6), **POOLED | SMALL | {"output_size": 20}),
        workloads.dense("two rows each", "weighted", shape=(16, 512, 3, 3), **POOLED | SMALL | {"output_size": 32}),
        workloads.dense("odd logits", "weighted", shape=(1, 13, 96, 96, 96), **POOLED | LOGITS),
        workloads.dense("31 clips", "large", shape=(31, 1, 9, 255, 255), pad=CAUSAL, **REPLICATED),
        workloads.dense("more frames", "large", "pad", "bfloat16", (1, 64, 17, 256, 256), **MORE_FRAMES),
        workloads.dense("wider rows", "large", shape=(1, 128, 17, 256, 256), pad=(4, 2, 0, 2, 4, 4), **REPLICATED),
        workloads.dense("latents", "weighted", shape=(64, 4, 77, 77), **POOLED | PAIRS | {"output_size": 384}),
        workloads.dense("11 scans", "weighted", shape=(11, 3, 64, 64, 64), **POOLED | LOGITS | {"output_size": 128}),
        workloads.dense("no more rows", "large", shape=(1, 128, 17, 128, 256), **REPLICATED | NO_MORE_ROWS),
        workloads.dense("small ones", "weighted", shape=(16, 512, 28, 28), **POOLED | SMALL),
        workloads.dense("and back", "weighted", shape=(16, 512, 28, 28), **POOLED | SMALL | {"op": "resize"}),
        workloads.dense("tall ones", "weighted", shape=(16, 512, 8, 4), **HALF_AGAIN | {"output_size": (127, 43)}),
        workloads.dense("classes", "weighted", shape=(16, 21, 97, 97), **POOLED | CORNERS),
        workloads.dense("odd channels", "weighted", shape=(16, 255, 33, 33), **POOLED | ATROUS),
        workloads.dense("by 1.5", "weighted", shape=(16, 256, 33, 33), **HALF_AGAIN | {"output_size": 49}),
        workloads.dense("to short rows", "weighted", shape=(16, 256, 43, 43), **HALF_AGAIN | {"output_size": 56}),
        workloads.dense("wide slices", "weighted", shape=(2, 32, 64, 64, 64), **POOLED | WIDE_SLICES),
        workloads.dense("deep supervision", "weighted", shape=(2, 32, 16, 16, 16), **POOLED | SUPERVISED),
        workloads.dense("a deep level", "weighted", shape=(9, 256, 12, 12, 12), **DECODER | {"output_size": 24}),
        workloads.dense("its input", "weighted", shape=(5, 256, 15, 15, 15), **DECODED | {"output_size": 30}),
        workloads.dense(
            "an odd skip", "weighted", shape=(2, 32, 48, 57, 48), **DECODER | {"output_size": (97, 115, 97)}
        ),
        workloads.dense("a small level", "weighted", shape=(167, 256, 14, 14), **POOLED | SMALL | {"output_size": 28}),
        workloads.dense("a small batch", "weighted", shape=(4, 128, 56, 56), **POOLED | SMALL | {"output_size": 112}),
        workloads.dense("half a line more", "weighted", shape=(8, 480, 32, 32), **POOLED | {"output_size": 256}),
        workloads.dense("wide rows", "weighted", shape=(2, 96, 64, 128), **POOLED | {"output_size": (512, 1024)}),
        workloads.dense("pairs in columns", "weighted", shape=(1, 150, 123, 123), **POOLED | PAIRS),
        workloads.dense("a small volume", "weighted", shape=(2, 64, 20, 24, 20), **VOXELS),
        workloads.dense("in float32", "weighted", shape=(2, 64, 16, 16, 16), **SCANS | {"output_size": 32}),
        workloads.dense("a larger one", "weighted", shape=(2, 64, 24, 24, 24), **VOXELS | {"output_size": 48}),
        workloads.dense("odd classes", "weighted", shape=(2, 13, 64, 64, 64), **VOXELS | {"output_size": 128}),
        workloads.dense("pairs of classes", "weighted", shape=(4, 14, 64, 64, 40), **VOXELS | LESS_THAN_DOUBLE),
        workloads.dense("spare planes", "weighted", shape=(8, 769, 32, 32), **DECODED | ODD_IMAGES),
        workloads.dense("padded pixels", "large", shape=(1, 129, 17, 128, 128), **REPLICATED | WIDELY_PADDED),
        workloads.dense("padded ends", "large", shape=(15, 20, 9, 96, 239), **REPLICATED | WIDELY_PADDED),
        workloads.dense("few pooled planes", "weighted", shape=(8, 256, 6, 6), **POOLED | SMALL | {"output_size": 60}),
        workloads.dense("a global pool", "weighted", shape=(8, 256, 1, 1), **POOLED | SMALL | {"output_size": 60}),
        workloads.dense("in stripes", "weighted", shape=(16, 512, 1, 1), **POOLED | SMALL | {"output_size": 60}),
        workloads.dense("of pixels", "weighted", shape=(16, 256, 1, 1), **POOLED | {"output_size": 65}),
        workloads.dense("by 8", "large", "upsample_nearest3d_grad", "float16", (2, 4, 16, 16, 16), output_size=128),
        workloads.dense("long windows of pixels", "large", shape=(2438, 4096, 3), size=56, step=50, **UNFOLDED),
        workloads.dense("odd ones of 21 channels", "large", shape=(231, 3628, 21), size=333, step=166, **UNFOLDED),
        workloads.dense("at step 1", "large", shape=(80, 720, 7), size=96, step=1, **UNFOLDED),
        workloads.dense("short ones", "large", shape=(4971, 600, 5), size=9, step=4, **UNFOLDED),
        workloads.dense("causal", "large", shape=(1, 512, 9, 60, 106), pad=CAUSAL, **REPLICATED),
        workloads.dense("two frames", "large", shape=(3, 256, 2, 120, 208), pad=CAUSAL, **REPLICATED),
        workloads.dense("odd causal", "large", shape=(1, 256, 9, 128, 129), pad=CAUSAL, **REPLICATED),
        workloads.dense("odd planes", "large", shape=(31, 64, 129, 129), pad=(3,) * 4, **REPLICATED),
        workloads.dense("few planes", "large", shape=(1, 96, 33, 63, 63), pad=(7, 7, 7, 7, 2, 0), **REPLICATED),
        workloads.dense("frames alone", "large", shape=(1, 1, 9, 2048, 2048), pad=(0, 0, 0, 0, 2, 0), **REPLICATED),
        workloads.dense("one frame", "large", "pad", "bfloat16", (1, 128, 1, 256, 256), pad=CAUSAL, mode="replicate"),
        workloads.dense("halved", "large", shape=(8, 64, 256, 256), **UNEVEN | {"output_size": 128}),
        workloads.dense("with weights", "weighted", shape=(4, 512, 224, 224), **POOLED | SMALL | {"output_size": 99}),
        workloads.dense("odd logits, shrunk", "weighted", shape=(8, 21, 513, 513), **POOLED | ODD_PLANES),
        workloads.dense("by a third", "weighted", shape=(4, 256, 192, 192), **POOLED | SMALL | {"output_size": 128}),
        workloads.dense("thin ones", "weighted", shape=(3, 31, 3687, 16), **POOLED | SMALL | THINNED),
        workloads.dense("odd series, halved", "weighted", shape=(3, 171, 12193), **POOLED | HALVED),
        workloads.dense("691 images", "weighted", shape=(691, 3, 33, 33), **POOLED | ATROUS),
        workloads.dense("short rows", "large", "pad_grad", "bfloat16", (6, 768, 256, 16), **ONLY_ROWS),
        workloads.dense("series", "large", shape=(32, 16, 8192), **POOLED | {"output_size": 16384, "mode": "linear"}),
        workloads.dense("odd rows", "large", "pad_grad", "bfloat16", (2310, 12, 887), pad=(1, 1), mode="reflect"),
    ]
)
def test_some_between_those_of_the_sweep(workload):
    assert emulated(sampling.measure, workload)["faults"] == []
    checked_counts(workload)


@pytest.mark.parametrize(
    ("dtype", "shape", "size", "before", "after"),
    [
        ("float32", (1, 256, 134, 134), 268, 8, 0),
        ("float16", (8, 36, 99, 99), 297, 2, 0),
        ("float16", (8, 128, 65, 65), 130, 0, 2),
    ],
)
def test_the_gradient_of_a_concatenation_of_channels(dtype, shape, size, before, after):
    dense = workloads.dense("slice", "weighted", shape=shape, **POOLED | {"output_size": size, "dtype": dtype})
    strides = dense_strides((shape[0], before + shape[1] + after, size, size), "channels_last")
    sliced = dataclasses.replace(dense, strides=strides, offset=before)
    assert emulated(sampling.measure, sliced)["faults"] == []
    checked_counts(sliced)


def test_relays_side_by_side_load_the_rows_of_a_segment_in_one_round_trip():
    how = POOLED | CORNERS | {"output_size": 513, "dtype": "float32"}
    masks = workloads.dense("masks", "weighted", shape=(4, 5, 33, 33), **how)
    launch = planned(masks.case)
    assert (launch.tile.POSITIONS, launch.tile.RELAYS) == (64, 5)
    assert emulated(traffic.measure, masks)["trips"] <= launch.tile.stream.length + 1


def test_a_transposed_matrix_of_frames():
    case = Case.of("unfold_grad", dtype="float32", input_shape=(64, 160000), dim=1, size=400, step=160)
    frames = workloads.Workload("frames", "large", case, (998 * 400, 1, 998))
    assert emulated(sampling.measure, frames)["faults"] == []
    checked_counts(frames)


@each(workloads.group("family")[21::5] + workloads.group("neighbour")[3::56])
def test_some_of_the_family_and_the_neighbours(workload):
    checked_counts(workload)


@each([w for w in workloads.group("family") if w.name.endswith(("planes_grad", "wide_cl", "x16_cl_grad"))])
def test_to_planes_and_many_channels_last(workload):
    assert emulated(sampling.measure, workload)["faults"] == []
    checked_counts(workload)


def test_a_channels_last_volume_of_more_than_2_to_the_31_elements():
    volume = {"output_size": 256, "mode": "trilinear", "dtype": "float32"}
    huge = workloads.dense("huge", "weighted", shape=(5, 32, 128, 128, 128), **POOLED | volume)
    assert set(emulated(traffic.measure, huge)["faults"]) <= {"dram"}
