"""The commands, as a user runs them."""

import json
import pickle
import shlex

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import reference
import tilebridge
import tiling
import triton_kernels
from tests import strategies
from tests.support import ROOT, python
from tests.test_ascend_plans import VECTORS
from tilebridge.cases.case import Case
from tilebridge.cli import app
from tilebridge.judging import expectation
from tilebridge.presenting.printing import as_options
from tilebridge.running.tensors import to_tensor
from tiling.ascend import RULES

PAD = "circular_pad_grad --shape 2,3,6,8 --pad 1,1,1,1"
PAD_CASE = Case.of("circular_pad_grad", dtype="float32", input_shape=(2, 3, 6, 8), pad=(1, 1, 1, 1))


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(line, code=0):
    finished = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert finished.exit_code == code, finished.output
    return finished


def report(line, code=0):
    return json.loads(command(f"{line} --json", code).stdout)


def judged(line, code):
    return report(f"compare {line} --backends none", code)["backends"]["dump"]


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
    ],
)
def test_an_export_reads_back(problem):
    command(f"export {problem} --to case --seed 7")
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
    for dump in ("bits.npy", "tensor.pt"):
        assert judged(f"{PAD} --dtype bf16 --dump {dump}", 0)["passed"]


def test_unreadable_files_name_their_cause(tmp_path):
    result = right_result()
    np.save("half.npy", result.astype(np.float16))
    np.save("bits.npy", result.astype(np.uint16))
    np.save("nhwc.npy", result.transpose(0, 2, 3, 1))
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    torch.save({"out": torch.ones(1)}, "dict.pt")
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
        "short.bin": "has 1148 bytes, but float32 of shape (2, 3, 6, 8) takes 1152",
        "cut.npy": "truncated",
        "empty.npy": "truncated",
        "cut.pt": "truncated",
        "notes.txt": ".npy, .pt or .bin",
    }.items():
        assert cause in command(f"compare {PAD} --dump {name}", code=2).stderr.removeprefix(f"error: {name}"), name


@pytest.mark.parametrize("op", RULES)
@settings(max_examples=60)
@given(data=st.data(), room=st.sampled_from([30, 100, 1000]))
def test_the_reference_in_boxes_is_the_reference(op, data, room):
    case = data.draw(strategies.cases(op))
    operand = case.random_operand()
    whole, counts = case.call(reference, operand), case.call(reference, np.ones_like(operand))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(expectation, "_BOX_ELEMENTS", room)
        boxed = expectation.Expectation(case, operand)
        boxes = boxed.boxes()
    assert sum(np.asarray(whole[box]).size for box in boxes) == whole.size
    for box in boxes[:: len(boxes) // 20 + 1] + boxes[-1:]:
        part, total = boxed.terms(box)
        np.testing.assert_allclose(np.float64(total(part)), np.float64(whole[box]), rtol=1e-13, atol=1e-13)
        if case.problem.backward and operand.size:
            assert (boxed.term_counts(box) == counts[box]).all()
