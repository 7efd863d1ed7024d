"""Runs a case on each backend at hand, and judges each, and any dumps, against the reference."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilebridge.cases import array_files, folders
from tilebridge.cases.case import DEFAULT_PLATFORM, Case, describe_platform
from tilebridge.cases.given import Given, gather
from tilebridge.judging.blame import blame
from tilebridge.judging.expectation import Expectation
from tilebridge.judging.slips import Evidence, likely_cause
from tilebridge.judging.verdicts import Tolerance, judge
from tilebridge.presenting import plots
from tiling import Platform, checks

Progress = Callable[[str, float], None]

OURS = ("triton", "triton_ascend")
BACKENDS = ("pytorch_cpu", "pytorch_gpu", "pytorch_npu", *OURS)
LARGE = 2**24  # elements read and written, beyond which a dump is judged without the backends that run on the CPU

# The call sites of real models, scaled down for the interpreter.
MODEL_CASES = {
    "VAE decoder": Case.of("upsample_nearest", dtype="bfloat16", input_shape=(1, 32, 32, 32), output_size=(64, 64)),
    "FPN, training": Case.of(
        "upsample_nearest2d_grad", dtype="float16", input_shape=(2, 16, 25, 42), output_size=(50, 83)
    ),
    "audio framing": Case.of("unfold_grad", dtype="float16", input_shape=(8, 8000), dim=1, size=400, step=160),
    "periodic UNet": Case.of("circular_pad_grad", dtype="float32", input_shape=(2, 12, 64, 64), pad=(1,) * 4),
    "3-D pix2pix": Case.of("reflection_pad3d_grad", dtype="bfloat16", input_shape=(1, 16, 16, 16, 16), pad=(1,) * 6),
}


class _Setting(NamedTuple):
    platform: Any
    platform_assumed: bool
    names: list[str] | None
    tolerance: Tolerance
    progress: Progress


def compare(
    op: str | None = None,
    platform: str | Platform | None = None,
    *,
    case: str | Path | None = None,
    input: str | Path | None = None,
    dump: str | Path | Sequence[str | Path] | None = None,
    seed: int = 0,
    backends: Sequence[str] | None = None,
    tolerance: str = "strict",
    rtol: float = 0.0,
    atol: float = 0.0,
    plot: str | Path | None = None,
    channels: int | None = None,
    progress: Progress = lambda label, share: None,
    **problem: Any,
) -> dict[str, Any]:
    """Judges each backend, and each file in `dump`, on a problem (the keywords of `tiling.plan`) or an exported `case`.

    The operand is the file `input`, or else the case's, or else drawn from `seed`. With neither `op` nor `case`,
    the report has `cases`: one report for each operator, on a small model workload. `passed` says whether our
    kernels and the dumps passed. The tolerance applies to PyTorch and the dumps; our kernels are always held strictly.
    In the layout NC1HWC0, the lanes past `channels` are not judged.
    """
    names = None if backends is None else [checks.choice("backends", name, BACKENDS) for name in backends]
    setting = _Setting(platform or DEFAULT_PLATFORM, not platform, names, Tolerance(tolerance, rtol, atol), progress)
    dumps = [dump] if isinstance(dump, (str, os.PathLike)) else list(dump or ())
    paths = [array_files.path_of("--dump", each) for each in dumps]
    source = None if input is None else array_files.path_of("--input", input)
    if names == [] and not paths:
        raise ValueError("with no backends and no dump there is nothing to judge")
    if plot is not None:
        plots.check_target(plot)
    if case is not None:
        if op is not None or problem:
            raise ValueError("a case states its own operator and problem: give one or the other")
        stored = folders.read(case)
        if not platform:
            setting = setting._replace(platform=stored.platform, platform_assumed=stored.platform_assumed)
        return _compare(gather(stored.case, source or stored.input, paths, seed, channels), setting, plot)
    if op is not None:
        by_strides = problem.get("layout") is None
        return _compare(gather(Case.checked(op, problem), source, paths, seed, channels, by_strides), setting, plot)
    if problem or source or paths or plot or channels is not None:
        raise ValueError("a problem, an input, a dump or a plot needs an operator or a case")
    reports = [
        {"name": name, **_compare(gather(model, None, [], seed), setting, None)} for name, model in MODEL_CASES.items()
    ]
    return {"passed": all(report["passed"] for report in reports), "cases": reports}


def _compare(given: Given, setting: _Setting, plot: str | Path | None) -> dict[str, Any]:
    case, platform, names = given.case, setting.platform, setting.names
    summary, expectation, skipped = case.plan_summary(platform), Expectation(case, given.operand), {}
    plan = None if "refused" in summary else case.plan(platform)
    if plan is None and "triton_ascend" in (BACKENDS if names is None else names):
        skipped["triton_ascend"] = f"the platform refuses this problem: {summary['refused']}"

    def results() -> Iterator[tuple[str, str, np.ndarray]]:
        for number, path in enumerate(given.dumps, 1):
            yield "dump" if number == 1 else f"dump{number}", str(path), given.dump(path)
        if names != []:
            yield from _run_backends(given, setting, skipped)

    reports: dict[str, dict[str, Any]] = {}
    shown: tuple[str, np.ndarray] | None = None
    for name, device, result in results():
        allowed = Tolerance() if name in OURS else setting.tolerance
        progress = partial(setting.progress, f"{case.op}: judging {name}")
        figures, kinds = judge(expectation, result, allowed, plan, progress)
        evidence = Evidence(case, given.operand, result, given.seed)
        cause = None if name in BACKENDS else likely_cause(evidence, figures, allowed)
        reports[name] = {"device": device, **figures, **blame(case, plan, kinds), "likely_cause": cause}
        if plot is not None and (shown is None or _gravity(reports[name]) > _gravity(reports[shown[0]])):
            shown = name, kinds
    if not reports:
        raise ValueError("nothing was judged. " + "; ".join(f"{name}: {why}" for name, why in skipped.items()))
    if plot is not None and plan and shown:
        plots.draw_blocks(plot, case, plan, shown)
    elif plot is not None:
        skipped["plot"] = "there are no blocks to draw"

    return {
        **case.describe(),
        "platform": describe_platform(platform),
        "platform_assumed": setting.platform_assumed,
        "input": given.origin,
        "tolerance": vars(setting.tolerance),
        **summary,
        "backends": reports,
        "skipped": skipped,
        "notes": given.notes,
        "passed": all(report["passed"] for name, report in reports.items() if not name.startswith("pytorch")),
    }


def _gravity(figures: dict[str, Any]) -> tuple[bool, bool]:
    return not figures["passed"], bool(figures["gross_errors"])


def _run_backends(given: Given, setting: _Setting, skipped: dict[str, str]) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each backend's name, device and result. What cannot run goes into `skipped`, with the reason."""
    from tilebridge.running import backends

    case, names = given.case, setting.names
    large = given.operand.size + math.prod(case.problem.result_shape) > LARGE
    for name in dict.fromkeys(BACKENDS if names is None else names):
        backend = None if name in skipped else backends.find(name, setting.platform)
        if backend is None:
            if names is not None:
                skipped.setdefault(name, "this machine has no such device")
        elif large and given.dumps and names is None and backend.device.startswith("cpu"):
            skipped[name] = "slow on the CPU at this size; name it in --backends to run it"
        else:
            setting.progress(f"{case.op}: running {name}", 0)
            try:
                yield name, backend.device, backend.run(case, given.operand)
            except RuntimeError as error:
                if name in OURS:
                    raise
                skipped[name] = f"PyTorch raised: {str(error).splitlines()[0]}"
