import json
from collections import Counter
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from benchmarks import drawn, host, measuring, reporting, workloads
from benchmarks.checking import Checker
from benchmarks.timing import Meter, Synchronises
from tests.support import DEVICE, python, recorded_launches
from tests.test_compiles import planned


def test_without_a_gpu_it_says_so():
    finished = python("-m", "benchmarks", env={"CUDA_VISIBLE_DEVICES": ""})
    assert finished.returncode != 0
    assert "No GPU" in finished.stderr


@pytest.mark.slow
def test_the_smoke_mode_checks_everything_and_reports_no_speed(tmp_path):
    only = "fpn_odd|audio_frames|camels_3d|psp_pool|reflect1d|pyramid|training_step|" + workloads.group("tiny")[0].name
    finished = python("-m", "benchmarks", "--smoke", "--only", only, "--out", tmp_path / "smoke.json")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    report = json.loads((tmp_path / "smoke.json").read_text())
    assert report["complete"]
    assert {row["group"] for row in report["rows"]} == {*workloads.GROUPS, "model"} - {
        "neighbour",
        "weighted_neighbour",
        "variation",
        "sweep",
    }
    assert all(all(row["right"].values()) and not any(row["us"].values()) for row in report["rows"])
    assert report["rows"][-1]["name"] == "training_step"
    assert report["summary"] == {}
    assert (tmp_path / "smoke.png").exists()


@pytest.mark.parametrize("name", ["fpn_odd", "fpn_odd_train", "audio_frames", "camels_3d", "seg_3d_grad"])
def test_the_checker_refuses_a_slightly_wrong_result(name):
    workload = workloads.shrunk(next(w for w in [*workloads.models(), *workloads.weighted()] if w.name == name))
    operand = workload.empty_operand(DEVICE).uniform_(1, 2)
    checker, result = Checker(workload.case.problem, operand), workload.run(operand)
    assert checker.is_right(result)
    result.view(-1)[0] *= 1 + 2 * torch.finfo(result.dtype).eps
    assert not checker.is_right(result)


def test_the_random_calls_are_the_same_every_time_and_each_has_a_plan():
    calls = list(drawn.calls())
    assert calls == list(drawn.calls())
    assert set(Counter(call.name.split("/")[0] for call in calls).values()) == {drawn.CALLS}
    assert all(planned(call.case, call.strides).grid[0] > 0 for call in calls)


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


class SimulatedGpu:
    """Two clocks, in microseconds. Work starts when it is queued and the device is free; L2 holds back writes."""

    def __init__(self):
        self.host = self.device = self.unwritten = 0.0

    def launch(self, host_us, device_us, leaves=0.0):
        self.host += host_us
        self.device = max(self.device, self.host) + device_us
        self.unwritten += leaves

    def read(self, device_us):
        self.launch(5, device_us + self.unwritten, -self.unwritten)

    def synchronize(self):
        self.host = max(self.host, self.device)

    def Event(self, enable_timing):
        event = SimpleNamespace(query=lambda: event.at <= self.host, elapsed_time=lambda end: (end.at - event.at) / 1e3)
        event.record = lambda: setattr(event, "at", max(self.device, self.host))
        return event


@pytest.mark.parametrize("host_us", [3, 170, 5000])
def test_device_time_has_the_write_back_and_no_host_time(monkeypatch, host_us):
    gpu, meter = SimulatedGpu(), Meter(torch.device("cpu"))
    meter.on_gpu, meter._flush, meter._evict = True, lambda: gpu.read(180), lambda: gpu.read(45)
    monkeypatch.setattr(torch, "cuda", gpu)
    assert meter.device_us(lambda: gpu.launch(host_us, 12, leaves=7)) == pytest.approx(19)
    with pytest.raises(RuntimeError, match="synchronise"):
        meter.device_us(gpu.synchronize)


def test_a_rival_that_synchronises_is_timed_by_the_wall_clock():
    class Clocks(Meter):
        def device_us(self, call):
            if call.__class__ is not partial:  # PyTorch's gradient through autograd
                raise Synchronises
            return 1.0

        def wall_us(self, call, repeats):
            return 2.0

    workload, device = workloads.shrunk(workloads.group("cliff")[0]), torch.device(DEVICE)
    row = measuring.measure(workload, device, Clocks(device), None)
    assert (row["us"]["ours"], row["us"]["eager"], row["by_the_wall_clock"]) == (1.0, 2.0, ["eager"])


def test_host_times_compare_like_with_like():
    def launches(call):
        with recorded_launches() as recorded:
            call()
        return len(recorded)

    for family, problem in host.PROBLEMS.items():
        forward = int(family != "unfold")
        ours = {"ours": 1, "ours_autograd": 2} if forward else {}
        expected = {"eager": 0, "eager_autograd": 0, "switch": forward, "switch_autograd": forward + 1, **ours}
        assert host.times(problem, torch.device(DEVICE), launches) == expected
