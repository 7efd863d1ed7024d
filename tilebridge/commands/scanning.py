"""Judges every call of our families in a dump of msprobe, each from its own recorded input."""

import shlex
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tilebridge.cases import array_files
from tilebridge.cases.case import DEFAULT_PLATFORM, Case, describe_platform
from tilebridge.commands.comparison import Progress, compare
from tilebridge.judging.verdicts import Tolerance
from tilebridge.presenting.spelling import as_words
from tilebridge.recordings import msprobe
from tilebridge.recordings.msprobe import Call
from tilebridge.recordings.profiles import Profile
from tiling import Platform, checks
from tiling.layouts import LAYOUTS

VERDICTS = ("fail", "skipped", "pass")  # in the order of the report
_NO_FIGURES: dict[str, Any] = {"wrong_blocks": [], "gross_blocks": [], "first_pass_blocks": None, "likely_cause": None}


def scan(
    folder: str | Path,
    platform: str | Platform | None = None,
    *,
    layout: str = "contiguous",
    tolerance: str = "rounding",
    rtol: float = 0.0,
    atol: float = 0.0,
    profile: str | Path | None = None,
    progress: Progress = lambda label, share: None,
) -> dict[str, Any]:
    """`calls` has a verdict for each call in `folder`, failures first. `passed` says that some passed and none failed.

    `layout` is the one that the model ran in, which msprobe does not record. `profile` is a table of Ascend's profiler.
    """
    allowed, part = Tolerance(tolerance, rtol, atol), describe_platform(platform or DEFAULT_PLATFORM)
    checks.choice("layout", layout, LAYOUTS)
    table = None if profile is None else Profile(array_files.path_of("--profile", profile))
    processes, reports = msprobe.processes(array_files.path_of("FOLDER", folder)), []
    for done, process in enumerate(processes):
        calls = list(msprobe.calls(process, layout))
        for number, call in enumerate(calls):
            progress("judging calls", (done + number / len(calls)) / len(processes))
            report = {"entry": call.entry, "folder": str(call.folder), "module": call.module, **_NO_FIGURES}
            report |= _modelled(call, part, table) | _verdict(call, part, allowed)
            if call.case and call.files and not call.is_view and not call.obstacle:
                report["command"] = _command(call.case, call.files, platform and part, allowed)
            reports.append(report)

    counts = Counter(report["verdict"] for report in reports)
    return {
        "folder": str(folder),
        "platform": part,
        "platform_assumed": not platform,
        "tolerance": vars(allowed),
        "counts": {verdict: counts[verdict] for verdict in VERDICTS},
        "calls": sorted(reports, key=lambda report: VERDICTS.index(report["verdict"])),
        "passed": counts["pass"] > 0 and not counts["fail"],
    }


def _modelled(call: Call, platform: Any, table: Profile | None) -> dict[str, Any]:
    if call.case is None or call.is_view:
        return {}
    summary = call.case.plan_summary(platform)
    plan = None if "refused" in summary else call.case.plan(platform)
    return call.case.describe() | summary | ({"profile": table.look_up(call.case, plan)} if table else {})


def _verdict(call: Call, platform: Any, tolerance: Tolerance) -> dict[str, Any]:
    if call.obstacle or call.case is None or call.files is None:
        return {"verdict": "skipped", "reason": call.obstacle}
    case, (operand, result) = call.case, call.files
    try:
        if call.is_view:
            return _view_verdict(case, operand, result)
        allowed: Any = {"tolerance": tolerance.name, "rtol": tolerance.rtol, "atol": tolerance.atol}
        report = compare(case.op, platform, input=operand, dump=result, backends=[], **allowed, **case.keywords())
    except (ValueError, OSError, MemoryError) as error:
        return {"verdict": "skipped", "reason": str(error) or "out of memory"}
    figures = {name: value for name, value in report["backends"]["dump"].items() if name not in ("device", "passed")}
    if report["passed"]:
        return {"verdict": "pass", "reason": "every element is within the tolerance", **figures}
    reason = f"{figures['gross_errors']} gross and {figures['rounding_errors']} rounding-sized errors"
    return {"verdict": "fail", "reason": reason, **figures}


def _view_verdict(case: Case, operand: Path, result: Path) -> dict[str, Any]:
    """The forward of unfold runs no kernel, but what was saved of it can still be wrong."""
    read, problem = partial(array_files.read, dtype=case.dtype, layout="contiguous"), case.problem
    bits = f"u{case.dtype.itemsize}"
    x, windows = read(operand, problem.input_shape).view(bits), read(result, problem.output_shape).view(bits)
    dim, size, step = case.family.keywords().values()
    expected = np.lib.stride_tricks.sliding_window_view(np.atleast_1d(x), size, dim)
    if wrong := np.count_nonzero(expected[(slice(None),) * dim + (slice(None, None, step),)] != windows):
        return {"verdict": "fail", "reason": f"{wrong} elements differ from the input's, of which it is only a view"}
    return {"verdict": "pass", "reason": "it is the right view of its input"}


def _command(case: Case, files: tuple[Path, Path], platform: Any, tolerance: Tolerance) -> str:
    part = ",".join(map(str, platform.values())) if isinstance(platform, dict) else platform
    options = {"platform": part, "tolerance": tolerance.name, "rtol": tolerance.rtol or None}
    options |= {"atol": tolerance.atol or None, "input": files[0].absolute(), "dump": files[1].absolute()}
    return shlex.join(["tilebridge", "compare", case.op, *as_words(case.keywords() | options)])
