"""Runs a case on each backend at hand, and judges each, and a dump, against the reference."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tilebridge.cases import array_files, folders
from tilebridge.cases.case import DEFAULT_PLATFORM, Case, describe_platform
from tilebridge.judging.expectation import Expectation
from tilebridge.judging.ownership import count_by_block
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


def compare(
    op: str | None = None,
    platform: str | Platform | None = None,
    *,
    case: str | Path | None = None,
    input: str | Path | None = None,
    dump: str | Path | None = None,
    seed: int = 0,
    backends: Sequence[str] | None = None,
    tolerance: str = "strict",
    rtol: float = 0.0,
    atol: float = 0.0,
    plot: str | Path | None = None,
    progress: Progress = lambda label, share: None,
    **problem: Any,
) -> dict[str, Any]:
    """Judges each backend, and the file `dump`, on a problem (the keywords of `tiling.plan`) or an exported `case`.

    The operand is the file `input`, or else the case's, or else drawn from `seed`. With neither `op` nor `case`,
    the report has `cases`: one report for each operator, on a small model workload. `passed` says whether our
    kernels and the dump passed. The tolerance applies to PyTorch and the dump; our kernels are always held strictly.
    """
    names = None if backends is None else [checks.choice("backends", name, BACKENDS) for name in backends]
    run = partial(_compare, seed=seed, names=names, tolerance=Tolerance(tolerance, rtol, atol))
    if case is not None:
        if op is not None or problem:
            raise ValueError("a case states its own operator and problem: give one or the other")
        chosen, stored_platform, stored_input = folders.read(case)
        return run(chosen, platform or stored_platform, input or stored_input, dump, plot, progress)
    if op is not None:
        return run(Case.checked(op, problem), platform or DEFAULT_PLATFORM, input, dump, plot, progress)
    if problem or input or dump or plot:
        raise ValueError("a problem, an input, a dump or a plot needs an operator or a case")
    reports = [
        {"name": name, **run(model, platform or DEFAULT_PLATFORM, None, None, None, progress)}
        for name, model in MODEL_CASES.items()
    ]
    return {"passed": all(report["passed"] for report in reports), "cases": reports}


def _compare(
    case: Case,
    platform: Any,
    input: str | Path | None,
    dump: str | Path | None,
    plot: str | Path | None,
    progress: Progress,
    *,
    seed: int,
    names: list[str] | None,
    tolerance: Tolerance,
) -> dict[str, Any]:
    problem, summary = case.problem, case.plan_summary(platform)
    plan = None if "refused" in summary else case.plan(platform)
    if names == [] and dump is None:
        raise ValueError("with no backends and no dump there is nothing to judge")
    if plot is not None:
        plots.check_target(plot)
    read = partial(array_files.read, dtype=case.dtype, layout=problem.layout)
    dumped = None if dump is None else read(dump, problem.result_shape)
    given = None if input is None else read(input, problem.operand_shape)
    case.check_runnable()
    progress(f"{case.op}: preparing the operand", 0)
    operand = case.random_operand(seed) if given is None else given
    expectation, skipped = Expectation(case, operand), {}
    if plan is None and "triton_ascend" in (BACKENDS if names is None else names):
        skipped["triton_ascend"] = f"the platform refuses this problem: {summary['refused']}"

    def results() -> Iterator[tuple[str, str, np.ndarray]]:
        if dumped is not None:
            yield "dump", str(dump), dumped
        if names != []:
            yield from _run_backends(case, operand, platform, names, dump is not None, skipped, progress)

    reports, shown = {}, None
    for name, device, result in results():
        allowed = Tolerance() if name in OURS else tolerance
        figures, wrong = judge(expectation, result, allowed, partial(progress, f"{case.op}: judging {name}"))
        counts = count_by_block(plan, wrong) if plan and not figures["passed"] else []
        by_block = {block: count for block, count in enumerate(counts) if count}
        blocks = {"wrong_blocks": list(by_block), "wrong_per_block": list(by_block.values())}
        reports[name] = {"device": device, **figures, **blocks}
        if plot is not None and (shown is None or (by_block and not reports[shown[0]]["wrong_blocks"])):
            shown = name, wrong
    if plot is not None and plan and shown:
        plots.draw_blocks(plot, case, plan, shown)
    elif plot is not None:
        skipped["plot"] = "there are no blocks to draw"

    return {
        **case.describe(),
        "platform": describe_platform(platform),
        "input": f"seed {seed}" if input is None else str(input),
        "tolerance": vars(tolerance),
        **summary,
        "backends": reports,
        "skipped": skipped,
        "passed": all(report["passed"] for name, report in reports.items() if name in (*OURS, "dump")),
    }


def _run_backends(
    case: Case,
    operand: np.ndarray,
    platform: Any,
    names: list[str] | None,
    has_dump: bool,
    skipped: dict[str, str],
    progress: Progress,
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each backend's name, device and result. What cannot run goes into `skipped`, with the reason."""
    from tilebridge.running import backends

    large = operand.size + math.prod(case.problem.result_shape) > LARGE
    for name in dict.fromkeys(BACKENDS if names is None else names):
        backend = None if name in skipped else backends.find(name, platform)
        if backend is None:
            if names is not None:
                skipped.setdefault(name, "this machine has no such device")
        elif large and has_dump and names is None and backend.device.startswith("cpu"):
            skipped[name] = "slow on the CPU at this size; name it in --backends to run it"
        else:
            progress(f"{case.op}: running {name}", 0)
            try:
                yield name, backend.device, backend.run(case, operand)
            except RuntimeError as error:
                if name in OURS:
                    raise
                skipped[name] = f"PyTorch raised: {str(error).splitlines()[0]}"
