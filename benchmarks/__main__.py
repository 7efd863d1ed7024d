"""Times the workloads on a GPU, against a device copy of as many bytes and against PyTorch."""

import argparse
import datetime
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import torch
from rich.console import Console


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression that the name or operator must contain")
    parser.add_argument("--compile", action="store_true", help="time torch.compile as well, which takes longer")
    parser.add_argument("--neighbours", action="store_true", help="time the awkward sizes instead, in float16")
    parser.add_argument("--sweep", action="store_true", help="time the sweep of factors, windows and planes instead")
    parser.add_argument("--smoke", action="store_true", help="run everything on tiny shapes, and report no speed")
    parser.add_argument("--out", type=Path, help="the JSON file; the chart goes beside it (default: under build/)")
    options = parser.parse_args()
    try:
        options.only = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only is no regular expression: {error}")
    if not options.smoke and (not torch.cuda.is_available() or os.environ.get("TRITON_INTERPRET") == "1"):
        parser.exit(2, "No GPU to time, or TRITON_INTERPRET is set. --smoke runs the benchmark's code without one.\n")
    return options


def main() -> int:
    options = _options()
    if options.smoke:
        os.environ["TRITON_INTERPRET"] = "1"
    import triton  # only now, since it reads that variable

    from benchmarks import checking, measuring, reporting, timing, workloads

    usual = *workloads.models(), *workloads.cliffs(), *workloads.family(), *workloads.weighted()
    asked = (options.neighbours, workloads.neighbours(("float16",))), (options.sweep, workloads.sweep())
    chosen = tuple(workload for wanted, group in asked if wanted for workload in group) or usual
    device = torch.device("cpu" if options.smoke else "cuda")
    meter, console = timing.Meter(device), Console(markup=False, highlight=False)
    compiler = "aot_eager" if options.smoke else "inductor" if options.compile else None
    jobs: dict[str, Any] = {
        w.name: lambda w=w: measuring.measure(workloads.shrunk(w) if options.smoke else w, device, meter, compiler)
        for w in chosen
        if options.only.search(f"{w.name} {w.case.op}")
    }
    if options.only.search("training_step"):
        jobs["training_step"] = lambda: measuring.training_step(
            device, meter, *((8, 2) if options.smoke else (256, 64))
        )
    if not jobs:
        console.print(f"No workload matches {options.only.pattern!r}.")
        return 2

    path = options.out or Path("build", f"benchmark-{datetime.datetime.now():%Y%m%d-%H%M%S}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    gpu = "none: a smoke run times nothing" if options.smoke else torch.cuda.get_device_name()
    versions = {"torch": torch.__version__, "triton": triton.__version__, "cuda": torch.version.cuda}
    report: dict[str, Any] = {"gpu": gpu, **versions, "date": str(datetime.date.today()), "complete": False}
    report |= {"rows": [], "errors": {}}

    def save() -> None:
        path.write_text(json.dumps(report | {"summary": reporting.summary(report["rows"])}, indent=1) + "\n")

    for number, (name, job) in enumerate(jobs.items(), 1):
        console.print(f"[{number}/{len(jobs)}] {name}")
        try:
            report["rows"].append(job())
        except Exception as error:  # the other workloads are still worth their timings
            report["errors"][name] = repr(error)
            console.print(f"  failed: {error!r}")
        save()
    report["pytorch_differs_from_reference"] = checking.nearest_disagreements(device, 3 if options.smoke else 64)
    report["complete"] = True
    save()

    console.print(reporting.table(report["rows"]), reporting.summary(report["rows"]) or "")
    reporting.chart(report["rows"], f"GPU: {gpu}", path.with_suffix(".png"))
    console.print(f"Wrote {path} and {path.with_suffix('.png')}.")
    wrong = any(not row["right"].get(name, True) for row in report["rows"] for name in ("ours", "ascend_split"))
    return 1 if wrong or report["errors"] else 0


if __name__ == "__main__":
    sys.exit(main())
