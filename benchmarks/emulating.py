"""What the commands that need no GPU share: their options, and a workload's launch, compiled and not yet run."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import torch
import triton

from benchmarks import drawn, workloads
from benchmarks.workloads import Workload
from ptx_emulator import EmulatedDriver, Launch
from tiling import Unsupported

Row = dict[str, Any]


def pending(workload: Workload, operand: torch.Tensor, platform: str | None) -> tuple[Launch, torch.Tensor]:
    """With its result, which is uninitialised. Triton's driver must be an `EmulatedDriver`."""
    launches: list[Launch] = []
    with triton.runtime.driver.active.diverted(launches.append):
        result = workload.run(operand, platform)
    (launch,) = launches
    return launch, result


def main(description: str | None, measure: Callable[[Workload, str | None], Row], line: str, verdict: str) -> int:
    """Prints a row for each chosen workload. A row's `faults` lists what is wrong with it."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    groups = *workloads.GROUPS, drawn.GROUP
    parser.add_argument("--group", choices=groups, default="large", help="default: the large model workloads")
    parser.add_argument("--only", default="", type=re.compile, help="a regular expression that the name must contain")
    parser.add_argument("--platform", help="launch with this Ascend part's block split, where it takes the case")
    parser.add_argument("--json", action="store_true", help="print a JSON object for each workload")
    options = parser.parse_args()
    if os.environ.get("TRITON_INTERPRET") == "1":
        parser.error("this runs compiled code: unset TRITON_INTERPRET")
    EmulatedDriver()
    rows, group = [], drawn.calls() if options.group == drawn.GROUP else workloads.group(options.group)
    for workload in (w for w in group if options.only.search(w.name)):
        try:
            rows.append(row := {"name": workload.name, **measure(workload, options.platform)})
        except Unsupported:
            continue
        faults = f"  <- {', '.join(row['faults'])}" if row["faults"] else ""
        print(json.dumps(row) if options.json else f"{workload.name:39} {line.format(**row)}{faults}", flush=True)
    passed = sum(not row["faults"] for row in rows)
    print(f"{passed} of {len(rows)} workloads {verdict}", file=sys.stderr)
    return 0 if rows and passed == len(rows) else 1
