import json

import pytest
import torch

from benchmarks import reporting, workloads
from benchmarks.checking import Checker
from tests.support import DEVICE, python


def test_without_a_gpu_it_says_so():
    finished = python("-m", "benchmarks", env={"CUDA_VISIBLE_DEVICES": ""})
    assert finished.returncode != 0
    assert "No GPU" in finished.stderr


def test_the_smoke_mode_checks_everything_and_reports_no_speed(tmp_path):
    finished = python("-m", "benchmarks", "--smoke", "--out", tmp_path / "smoke.json")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    report = json.loads((tmp_path / "smoke.json").read_text())
    assert report["complete"]
    assert [row["group"] for row in report["rows"]][:40] == ["large"] * 36 + ["tiny"] * 4
    assert all(all(row["right"].values()) and not any(row["us"].values()) for row in report["rows"])
    assert report["rows"][-1]["name"] == "training_step"
    assert report["summary"] == {}
    assert (tmp_path / "smoke.png").exists()


@pytest.mark.parametrize("name", ["fpn_odd", "fpn_odd_train", "audio_frames", "camels_3d"])
def test_the_checker_refuses_a_slightly_wrong_result(name):
    workload = workloads.shrunk(next(w for w in workloads.models() if w.name == name))
    operand = workload.empty_operand(DEVICE).uniform_(1, 2)
    checker, result = Checker(workload.case.problem, operand), workload.run(operand)
    assert checker.is_right(result)
    result.view(-1)[0] *= 1 + 2 * torch.finfo(result.dtype).eps
    assert not checker.is_right(result)


def test_the_summary_counts_losses():
    def row(name, layout, **us):
        return {"name": name, "group": "large", "problem": {"layout": layout}, "us": us}

    summary = reporting.summary(
        [
            row("a", "contiguous", ours=10, copy=9, eager=80, ascend_split=20),
            row("b", "channels_last", ours=10, copy=4, eager=5, ascend_split=999),
        ]
    )
    assert summary["share_of_copy"] == {"geometric_mean": pytest.approx(0.6), "least": 0.4, "least_at": "b", "count": 2}
    assert (summary["against_eager"]["geometric_mean"], summary["against_eager"]["least"]) == (pytest.approx(2), 0.5)
    assert summary["ascend_split_share"]["least"] == 0.5
    assert "against_compiled" not in summary
