"""The commands, as a user runs them."""

import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import reference
import tilebridge
import tiling
import triton_kernels
from tests.commands import command, judged, report
from tests.support import ROOT, python
from tests.test_ascend_plans import VECTORS
from tilebridge.cases.case import Case
from tilebridge.presenting.printing import as_options
from tilebridge.running.tensors import to_tensor
from tiling.ascend import RULES

PAD = "circular_pad_grad --shape 2,3,6,8 --pad 1,1,1,1"
PAD_CASE = Case.of("circular_pad_grad", dtype="float32", input_shape=(2, 3, 6, 8), pad=(1, 1, 1, 1))


pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


@pytest.mark.slow
def test_compare_without_arguments_switches_the_interpreter_on_itself():
    finished = python("-m", "tilebridge", "compare", "--json")
    assert finished.returncode == 0, finished.stderr
    cases = json.loads(finished.stdout)["cases"]
    assert [case["op"] for case in cases] == list(RULES)
    for case in cases:
        assert case["block_count"] > 1
        assert {"pytorch_cpu", "triton", "triton_ascend"} <= set(case["backends"])


def test_a_wrong_kernel_fails_the_run_and_pytorchs_rounding_does_not(monkeypatch):
    line = "compare unfold_grad --shape 2,200 --dim 1 --size 16 --step 2 --dtype bf16"
    backends = report(line)["backends"]
    assert (backends["pytorch_cpu"]["passed"], backends["pytorch_cpu"]["gross_errors"]) == (False, 0)
    assert report(f"{line} --tolerance rounding --backends pytorch_cpu")["backends"]["pytorch_cpu"]["passed"]
    right = triton_kernels.unfold_grad
    monkeypatch.setattr(triton_kernels, "unfold_grad", lambda *a, **k: right(*a, **k) * 1.01)
    assert "FAIL" in command(f"{line} --tolerance rounding --atol 9", code=1).stdout


def test_version():
    assert command("--version").stdout.split() == ["tilebridge", tiling.__version__]


def test_explain():
    line = "explain unfold_grad --shape 64,16000 --dim 1 --size 400 --step 160 --dtype float16"
    explained = report(f"{line} --plot blocks.png")
    assert (explained["key"], explained["block_dim"], explained["idle_cores"]) == (221, 32, 8)
    assert "max(size, step) <= lane: 400 <= 1200 is true" in explained["why"]
    assert explained["gpu_with_platform"]["grid"][1] == 32
    assert "key 221" in command(line).stdout
    with open("blocks.png", "rb") as picture:
        assert picture.read(4) == b"\x89PNG"
    assert (
        "16000 > 72 is true"
        in command("explain unfold_grad --shape 16000,2 --dim 0 --size 16000 --step 1 --dtype half").stdout
    )


def test_explain_does_not_import_torch():
    finished = python("-X", "importtime", "-m", "tilebridge", "explain", *PAD.split())
    imported = {line.split("|")[-1].strip() for line in finished.stderr.splitlines()}
    assert finished.returncode == 0
    assert "tiling" in imported
    assert not {"torch", "triton", "matplotlib", "ml_dtypes"} & imported


@pytest.mark.parametrize("op", RULES)
def test_absurd_sizes_are_explained_but_not_run(op):
    arguments = {
        "upsample": "--output-size 2000000000",
        "unfold": "--dim 4 --size 3 --step 1",
        "pad": "--pad 1,1,1,1,1,1",
    }
    kind = next(kind for kind in arguments if kind in op)
    problem = f"{op} --shape {','.join(['1999999999'] * (4 if kind == 'upsample' else 5))} {arguments[kind]}"
    assert "no_launch" in report(f"explain {problem} --plot huge.png")["gpu"]
    assert "bytes of memory" in command(f"compare {problem}", code=2).stderr
    assert "bytes of memory" in command(f"export {problem} --to case", code=2).stderr


@pytest.mark.parametrize(("platform", "count"), [("ascend910b2", 48), ("ascend910b4", 48), ("ascend310p", 3)])
def test_keys_reach_what_they_say(platform, count):
    listed = report(f"keys --platform {platform}")
    assert len(listed["keys"]) == count
    for entry in listed["keys"]:
        assert (
            report(f"explain {entry['op']} {as_options(entry['problem'])} --platform {platform}")["key"] == entry["key"]
        )
        busy = tilebridge.explain(entry["op"], platform, **entry["every_core"]["problem"])
        assert (busy["key"], busy["idle_cores"], min(busy["elements_per_block"]) > 0) == (entry["key"], 0, True)
    for entry in listed["thresholds"]:
        for side in (entry["below"], entry["above"]):
            explained = tilebridge.explain(entry["op"], platform, **side["problem"])
            assert side["why"] in explained["why"]
            assert (explained.get("key"), explained.get("refused")) == (side.get("key"), side.get("refused"))
        assert entry["below"]["why"].split()[-1] != entry["above"]["why"].split()[-1]
    assert "key 1001" in command(f"keys upsample_nearest --platform {platform}").stdout


def test_every_rule_has_a_threshold():
    used = set()
    for vector in (vector for vector in VECTORS if vector["platform"] == "ascend910b3" and "key" in vector["expect"]):
        used |= {
            (vector["op"], d.rule) for d in tiling.plan(vector["op"], "ascend910b3", **vector["problem"]).decisions
        }
    assert used <= {(entry["op"], entry["rule"]) for entry in tilebridge.keys()["thresholds"]}


@pytest.mark.parametrize(
    "spelling",
    [
        "circular_pad_grad --shape 2x3x8x8 --dtype fp16 --pad -1,1,0,2 --platform Ascend910B3",
        "CircularPadGrad --shape '(2, 3, 8, 8)' --dtype half --pad '(-1, 1, 0, 2)' --layout NCHW",
        "circular-pad-grad --shape 'torch.Size([2, 3, 8, 8])' --dtype torch.float16 --pad='−1 1 0 2' --platform 910b3",
        "circular_pad_grad --shape 2，3，8，8 --dtype ' Float16' --pad '[-1,1,0,2,]'",
    ],
)
def test_options_as_people_type_them(spelling):
    assert report(f"explain {spelling}") == report(
        "explain circular_pad_grad --shape 2,3,8,8 --dtype float16 --pad -1,1,0,2"
    )


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("--platform 310P3", "--platform ascend310p"),
        ("--platform Ascend910B4-1", "--platform ascend910b4"),
        ("--dtype DT_BF16", "--dtype bfloat16"),
        ("--dtype FLOAT16", "--dtype float16"),
    ],
)
def test_names_from_ascends_tools(typed, clean):
    problem = "--shape 2,9 --dim 1 --size 3 --step 2"
    assert report(f"explain aten::unfold_backward {problem} {typed}") == report(
        f"explain unfold_grad {problem} {clean}"
    )


def test_an_assumed_platform_is_called_so():
    for line in (
        f"explain {PAD}",
        f"export {PAD} --to case",
        "compare --case case --dump case/expected.bin --backends none",
    ):
        assert "assumed" in command(line).stdout
        assert "assumed" not in command(f"{line.replace('to case', 'to other')} --platform 910b3").stdout


def test_a_core_that_works_in_the_first_pass_is_not_idle():
    explained = report("explain upsample_nearest2d_grad --shape 1,2,64,1280 --scales 2")
    assert (sum(map(bool, explained["elements_per_block"])), explained["idle_cores"]) == (2, 0)


def test_scales_alone_give_pytorchs_output_size():
    assert report("explain upsample_nearest --shape 1,1,5,9 --scales 1.7")["result_shape"] == [1, 1, 8, 15]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain unfold --shape 4", "valid ones are upsample_nearest,"),
        (f"explain {PAD} --dtype float17", "bfloat16"),
        (f"explain {PAD} --platform [red]", "'[red]'; valid ones are ascend910b1"),
        (f"explain {PAD} --step 2", "does not take --step"),
        (f"explain {PAD} --plot missing/a.png", "folder that exists"),
        (f"explain {PAD} --platform Ascend910B2C", "give its four fields"),
        (f"explain {PAD} --platform 910B", "give its four fields"),
        (f"explain {PAD} --mode reflect", "does not take --mode"),
        (f"compare unfold_grad --shape 9 --dim 0 --size 2 --step {10**400}", "64 bits"),
        (f"compare {PAD} --dump ~x.bin", "~x.bin"),
        (f"compare {PAD} --dump ''", "--dump is empty"),
        (f"compare {PAD} --input ''", "--input is empty"),
        ("compare --dump ''", "--dump is empty"),
        ("compare --case ''", "--case is empty"),
        (f"export {PAD} --to ''", "--to is empty"),
        (f"compare {PAD} --input a.npy --input b.npy", "only once"),
        (f"compare {PAD} --backends pytorch_npu", "nothing was judged. pytorch_npu: this machine has no such device"),
        ("compare --backends pytorch_npu", "nothing was judged"),
        (f"compare {PAD} --channels 3", "needs --layout nc1hwc0"),
        ("explain circular_pad_grad --shape 2,3,,8 --pad 1,1,1,1", "--shape takes numbers"),
        ("explain circular_pad_grad --shape 2,3,8", "needs --pad"),
        ("explain upsample_nearest --shape 2,3,8", "--output-size"),
        ("explain upsample_nearest --shape 2,3,8 --scales nan", "positive and finite"),
        ("explain upsample_nearest --shape 2,3,8 --scales 1e308", "output_size"),
        ("compare --shape 2,3", "need an operator"),
        ("compare --dump a.bin", "needs an operator or a case"),
        ("compare --case nowhere", "case.json"),
        (f"compare {PAD} --dtype int32", "takes the dtypes"),
        (f"compare {PAD} --backends cuda", "pytorch_gpu"),
        (f"compare {PAD} --backends none", "nothing to judge"),
        (f"compare {PAD} --dump missing.npy", "missing.npy"),
        (f"compare {PAD} --rtol nan", "finite"),
    ],
)
def test_mistakes_get_a_message(line, message):
    assert message in command(line, code=2).stderr


@pytest.mark.parametrize(
    "problem",
    [
        f"{PAD} --dtype bfloat16 --layout nhwc",
        "upsample_nearest --shape 2,3,5 --output-size 8 --exact --dtype int64",
        "upsample_nearest2d_grad --shape 1,2,3,4,16 --scales 2 --layout nc1hwc0 --dtype fp16",
        "unfold_grad --shape '()' --dim 0 --size 1 --step 1",
        "reflection_pad3d_grad --shape 0,2,3,3,3 --pad 1,1,1,1,1,1",
        "pad_grad --shape 2,5 --pad 9,-1 --mode replication",
        "upsample_nearest3d_grad --shape 1,2,2,2,3 --scales 1.7 --layout ndhwc",
    ],
)
def test_an_export_reads_back(problem, monkeypatch):
    command(f"export {problem} --to case --seed 7")
    if "int64" not in problem:  # which PyTorch does not resize
        monkeypatch.setattr("sys.argv", ["run_case.py", "cpu"])
        runpy.run_path("case/run_case.py")
        assert judged("--case case --dump case/cpu.pt --tolerance rounding", 0)["passed"]
    for dump in ("expected.bin", "expected.npy"):
        assert judged(f"--case case --dump case/{dump}", 0)["passed"]
        assert judged(f"{problem} --input case/input.npy --dump case/{dump}", 0)["passed"]
    assert report("compare --case case --backends triton")["backends"]["triton"]["passed"]


def test_raw_files_follow_the_layout():
    command(f"export {PAD} --layout channels_last --to case")
    assert np.array_equal(np.fromfile("case/input.bin", "<f4"), np.load("case/input.npy").transpose(0, 2, 3, 1).ravel())


def test_a_case_of_format_1_stays_readable():
    stored = ROOT / "tests/data/case-format-1"
    assert judged(f"--case {stored} --dump {stored / 'expected.bin'}", 0)["passed"]


def test_export_never_overwrites_unasked(tmp_path):
    (tmp_path / "input.npy").write_text("mine")
    assert "--force" in command(f"export {PAD} --to .", code=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    command(f"export {PAD} --to . --force")
    (tmp_path / "case.json").write_text(json.dumps({"format_version": 2}))
    assert "format version is 2" in command("compare --case .", code=2).stderr
    (tmp_path / "case.json").write_text("[" * 100_000)
    assert "does not describe a case" in command("compare --case .", code=2).stderr


def contents():
    return {path.name: path.read_bytes() for path in Path("case").iterdir()}


def test_a_full_disk_leaves_the_old_export(tmp_path):
    larger = "circular_pad_grad --shape 2,3,20,20 --pad 1,1,1,1"
    command(f"export {larger} --to case")
    before = contents()
    limit = len(before["input.npy"]) - 100
    limited = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit},) * 2); import tilebridge.__main__"
    finished = python("-B", "-c", limited, "export", *larger.split(), "--seed", 1, "--force", "--to", tmp_path / "case")
    assert (finished.returncode, contents()) == (2, before), finished.stderr


@pytest.mark.parametrize("renames", range(12))
def test_an_interrupted_export_mixes_no_cases(renames, monkeypatch):
    command(f"export {PAD} --to other --seed 1")
    command(f"export {PAD} --to case")
    before, replace, done = contents(), Path.replace, []

    def interrupted(source, target):
        files = {path.name: path.read_bytes() for path in Path("case").iterdir() if path.is_file()}  # as if killed
        new = all(data == Path("other", name).read_bytes() for name, data in files.items())
        assert (new or files.items() <= before.items()) and ("case.json" not in files or len(files) == len(before))
        done.append(replace(source, target))
        if len(done) == renames + 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tilebridge.export(PAD_CASE.op, to="case", seed=1, force=True, **PAD_CASE.keywords())
    assert contents() == before


def right_result(case=PAD_CASE):
    return case.call(reference, case.random_operand()).astype(case.dtype)


def test_a_fault_is_traced_to_its_blocks():
    result = right_result()
    result[0, 1, 0, 3] += 1
    result[1, 1, 5, 7] += 2
    np.save("dump.npy", result)
    figures = judged(f"{PAD} --dump dump.npy --plot errors.png", 1)
    assert (figures["wrong_blocks"], figures["worst_index"], figures["region"]) == ([1, 4], [1, 1, 5, 7], "border")
    assert (figures["wrong_elements"], figures["gross_errors"], round(figures["max_abs_error"], 3)) == (2, 2, 2)
    assert "blocks [1, 4] of key 211" in command(f"compare {PAD} --dump dump.npy --backends none", code=1).stdout
    assert judged(f"{PAD} --dump dump.npy --atol 3", 0)["passed"]

    result = right_result()
    result[1, 2, 2, 2] = np.nan
    torch.save(to_tensor(result).requires_grad_(), "dump.pt")
    figures = judged(f"{PAD} --dump dump.pt --atol 3", 1)
    assert (figures["wrong_blocks"], figures["nan_mismatches"], figures["region"]) == ([5], 1, "interior")


def test_forms_of_a_right_dump():
    np.save("big_endian.npy", np.asfortranarray(right_result().astype(">f4")))
    assert judged(f"{PAD} --dump big_endian.npy", 0)["passed"]
    brain = right_result(Case.of(PAD_CASE.op, **PAD_CASE.keywords() | {"dtype": "bfloat16"}))
    np.save("bits.npy", brain.view(np.uint16))
    torch.save(to_tensor(brain, "channels_last"), "tensor.pt")
    torch.save((to_tensor(brain), None), "tuple.pt")
    torch.save({"grad": to_tensor(brain)}, "dict.pt")
    torch.save([to_tensor(brain)], "list.pt")
    safetensors.torch.save_file({"grad": to_tensor(brain)}, "a.safetensors")
    np.savez_compressed("wide.npz", brain.astype(np.float32))
    np.save("flat.npy", brain.ravel())
    brain.astype(np.float32).tofile("wide.bin")
    dumps = [path.name for path in Path().iterdir() if path.name != "big_endian.npy"]
    backends = report(f"compare {PAD} --dtype bf16 --backends none --dump {' --dump '.join(dumps)}")["backends"]
    assert [figures["device"] for figures in backends.values()] == dumps


def test_each_dump_is_judged():
    np.save("npu.npy", right_result() + 1)
    np.save("gpu.npy", right_result())
    backends = report(f"compare {PAD} --backends none --dump npu.npy --dump gpu.npy", 1)["backends"]
    assert {name: figures["passed"] for name, figures in backends.items()} == {"dump": False, "dump2": True}


def test_the_strides_of_a_pt_file_pick_the_key():
    case = Case.of("upsample_nearest", dtype="float32", input_shape=(1, 3, 4, 4), output_size=(8, 8))
    torch.save(to_tensor(case.random_operand(), "channels_last"), "x.pt")
    torch.save(to_tensor(right_result(case), "channels_last"), "y.pt")
    line = "compare upsample_nearest --shape 1,3,4,4 --scales 2 --backends none --dump y.pt"
    assert [report(f"{line} {more}")["key"] for more in ("", "--input x.pt", "--layout nchw")] == [1001, 1001, 1003]


def test_lanes_past_the_true_channels_hold_anything():
    problem = "upsample_nearest2d_grad --shape 1,2,3,4,16 --scales 2 --layout nc1hwc0"
    command(f"export {problem} --to case")
    result = np.load("case/expected.npy")
    result[:, 1, ..., 4:] = np.nan
    np.save("dump.npy", result)
    assert judged("--case case --dump dump.npy --channels 20", 0)["passed"]
    assert judged("--case case --dump dump.npy --channels 21", 1)["wrong_elements"] == 12
    assert "from 17 to 32" in command("compare --case case --channels 3", 2).stderr


def test_a_file_name_stays_on_its_line():
    name = "a\nPASS\x1b[2J.npy"
    np.save(name, right_result())
    assert "a\\nPASS\\x1b[2J.npy" in command(f"compare {PAD} --backends none --dump '{name}'").stdout
    assert "a\\nPASS\\x1b[2J.npy" in command(f"compare {PAD} --dtype fp64 --dump '{name}'", 2).stderr


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_unreadable_files_name_their_cause(tmp_path):
    result = right_result()
    np.save("half.npy", result.astype(np.float16))
    np.save("bits.npy", result.astype(np.uint16))
    np.save("nhwc.npy", result.transpose(0, 2, 3, 1))
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    torch.save({"out": torch.ones(1), "other": torch.ones(1)}, "dict.pt")
    torch.save(torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]), "nested.pt")
    np.savez("two.npz", result, result)
    np.savez_compressed("huge.npz", np.zeros(10**6))
    torch.save(torch.nn.Linear(1, 1), "module.pt")
    for name, data in {
        "short.bin": result.tobytes()[:-4],
        "cut.npy": (tmp_path / "nhwc.npy").read_bytes()[:-4],
        "empty.npy": b"",
        "pickle.npy": pickle.dumps(result),
        "cut.pt": (tmp_path / "dict.pt").read_bytes()[:-40],
        "notes.txt": b"1",
    }.items():
        (tmp_path / name).write_bytes(data)
    for name, cause in {
        "half.npy": "holds float16",
        "bits.npy": "--dtype bfloat16",
        "nhwc.npy": "has shape (2, 6, 8, 3)",
        "objects.npy": "pickled",
        "pickle.npy": "pickle",
        "dict.pt": "one tensor",
        "module.pt": "pickled",
        "nested.pt": "nested" if torch.__version__ < "2.15" else "pickled",
        "two.npz": "one tensor",
        "huge.npz": "too many",
        "short.bin": "has 1148 bytes, but float32 of shape (2, 3, 6, 8) takes 1152",
        "cut.npy": "truncated",
        "empty.npy": "truncated",
        "cut.pt": "truncated",
        "notes.txt": ".safetensors or .bin",
    }.items():
        assert cause in command(f"compare {PAD} --dump {name}", code=2).stderr.removeprefix(f"error: {name}"), name
