"""`scan`, on dumps that the real msprobe made: see tests/data/msprobe/record.py."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import tilebridge
from tests.commands import command, report
from tests.support import ROOT

DUMPS = ROOT / "tests/data/msprobe"
RANK = Path("my dump/step0/rank")
UNJUDGED = {"Functional.pad.0.backward"}  # a circular pad outside a CircularPad module


@pytest.fixture(autouse=True)
def a_copy(in_a_scratch_folder):
    shutil.copytree(DUMPS / "tensors", "my dump")


def scanned(code, options="", folder="my dump"):
    return {call["entry"]: call for call in report(f"scan '{folder}' {options}", code)["calls"]}


def with_verdict(calls, verdict):
    return {entry for entry, call in calls.items() if call["verdict"] == verdict}


def spoil(name, rank=RANK):
    path = rank / "dump_tensor_data" / f"{name}.output.0.pt"
    tensor = torch.load(path)
    tensor[(-1,) * tensor.dim()] += 9
    torch.save(tensor, path)


def edit(change):
    dump = json.loads((RANK / "dump.json").read_text())
    change(dump["data"])
    (RANK / "dump.json").write_text(json.dumps(dump))


@pytest.mark.parametrize("folder", ["my dump", "my dump/step0/", RANK, RANK / "dump.json"])
def test_a_healthy_bfloat16_dump_passes(folder):
    calls = scanned(0, folder=folder)
    names = [f"Functional.pad.{n}" for n in range(4)] + [f"Functional.interpolate.{n}" for n in range(6)]
    assert calls.keys() == {
        f"{name}.{half}" for name in [*names, "Tensor.unfold.0"] for half in ("forward", "backward")
    }
    assert with_verdict(calls, "skipped") == UNJUDGED
    assert all(call["reason"] and call["wrong_blocks"] == [] for call in calls.values())


@pytest.mark.slow
def test_a_fault_in_any_call_fails_that_call_alone_and_its_command_repeats_it():
    for entry in with_verdict(scanned(0), "pass"):
        spoil("Module.wrap.CircularPad2d.backward.0" if entry == "Functional.pad.1.backward" else entry)
        first, *others = tilebridge.scan("my dump", "ascend910b2")["calls"]
        assert (first["entry"], first["verdict"]) == (entry, "fail")
        assert all(call["verdict"] != "fail" for call in others)
        assert len(first["wrong_blocks"]) == ("key" in first)
        if entry != "Tensor.unfold.0.forward":
            again = report(first["command"].removeprefix("tilebridge ") + " --backends none", 1)
            assert (again["platform"], again["backends"]["dump"]["wrong_blocks"]) == (
                "ascend910b2",
                first["wrong_blocks"],
            )
        shutil.copytree(DUMPS / "tensors", "my dump", dirs_exist_ok=True)


def test_steps_and_ranks_are_told_apart():
    for copy in ("step0/rank1", "step10/rank0", "step2/proc77"):
        shutil.copytree(RANK, Path("my dump", copy))
    spoil("Functional.interpolate.0.backward", Path("my dump/step10/rank0"))
    Path("my dump/step0/rank1/dump.json").write_text('{"task": "tensor", "data": {"Functional')
    first, *others = report("scan 'my dump'", 1)["calls"]
    assert (first["folder"], first["module"]) == ("my dump/step10/rank0", "Module.up.Upsample.forward.0")
    assert [call["verdict"] for call in others if call["entry"] == "dump.json"] == ["skipped"]
    assert "FAIL my dump/step10/rank0: Functional.interpolate.0.backward" in command("scan 'my dump'", 1).stdout


def test_what_is_missing_or_broken_skips_only_its_call():
    def damage(data):
        del data["Functional.pad.2.forward"]
        del data["Functional.interpolate.1.forward"]["output"]
        data["Functional.interpolate.2.backward"]["output"] = [None]
        data["Functional.pad.3.backward"]["output"][0]["shape"] = [1]
        data["Functional.pad.3.forward"]["output"][0]["Max"] = float("nan")

    edit(damage)
    (RANK / "dump_tensor_data/Tensor.unfold.0.backward.input.0.pt").unlink()
    (RANK / "dump_tensor_data/Functional.interpolate.0.forward.output.0.pt").write_bytes(b"PK")
    assert with_verdict(scanned(0), "skipped") - UNJUDGED == {
        *(f"Functional.{name}.backward" for name in ("pad.2", "pad.3", "interpolate.1", "interpolate.2")),
        *("Functional.interpolate.1.forward", "Functional.interpolate.0.forward", "Tensor.unfold.0.backward"),
    }
    (RANK / "construct.json").write_text("{")
    assert scanned(0)["Functional.interpolate.0.backward"]["verdict"] == "pass"


def test_a_dump_of_statistics_gets_keys_and_advice():
    finished = command(f"scan {DUMPS / 'statistics'}", 2)
    assert '"task": "tensor"' in finished.stderr
    assert "Functional.pad.0.backward: key 221 (2-D, small planes), 40 blocks" in finished.stdout
    forward = [
        scanned(2, option, DUMPS / "statistics")["Functional.interpolate.0.forward"] for option in ("", "--layout nhwc")
    ]
    assert [call["key"] for call in forward] == [1003, 1001]


def test_a_folder_without_calls_is_no_pass():
    assert "no dump.json" in command(f"scan {ROOT / 'tiling'}", 2).stderr
    assert "nowhere" in command("scan nowhere", 2).stderr
    edit(dict.clear)
    assert "nothing was judged" in command("scan 'my dump'", 2).stderr


@pytest.mark.parametrize(
    "headings",
    [
        "Name,Type,Block Num,Input Shapes,Input Data Types,Output Shapes",
        "\ufeffOp Name,OP Type,Block Dim,Input Shapes,Input Data Types,Output Shapes",
    ],
)
@pytest.mark.parametrize(
    ("row", "status"),
    [
        ('CircularPadGrad,6,"""2,3,6,6;4""",DT_BF16;INT64,"""2,3,4,4"""', "match"),
        ('CircularPadGrad,48,"""2,3,6,6;4""",DT_BF16;INT64,"""2,3,4,4"""', "other_blocks"),
        ('CircularPadGrad,6,"""2,3,6,6;4""",FLOAT;INT64,"""2,3,4,4"""', "not_found"),
        ('CircularPadGrad,6,"""2,3,8,8;4""",DT_BF16;INT64,"""2,3,6,6"""', "not_found"),
        ('Slice,6,"""2,3,6,6;4;4""",DT_BF16;INT64;INT64,"""2,3,4,4"""', "not_found"),
        ("CircularPadGrad,0,N/A,N/A,N/A", "unknown"),
    ],
)
def test_the_profile_says_whether_the_modelled_kernel_ran(headings, row, status):
    Path("kernels.csv").write_text(f"{headings}\r\nk0,Cast,1,N/A\r\nk1,{row}\r\n")
    calls = scanned(0, "--profile kernels.csv")
    assert calls["Functional.pad.1.backward"]["profile"]["status"] == status
    assert calls["Functional.pad.1.forward"]["profile"]["status"] == "not_modelled"
    assert "CircularPadGrad ran" in command("scan 'my dump' --profile kernels.csv").stdout


def test_a_table_that_is_no_profile_is_refused():
    assert "no column Type" in command(f"scan 'my dump' --profile '{RANK / 'construct.json'}'", 2).stderr
