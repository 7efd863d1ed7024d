"""Reads what each launch would cost on an H100 from its machine code. Needs no GPU, and times nothing.

    python -m benchmarks.static_cost [--only TEXT] [--neighbours] [--platform NAME] [--json]

"i/B" is thread-instructions for each byte that must move, on the shortest and the longest path through the kernel.
An H100 issues about 9.6 for each byte of copy bandwidth; the budget is 4, on the shortest path. The mean is
bounded by charging the longest path to every program that touches a fold of a pad.
"""

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np
import triton

from benchmarks import workloads
from benchmarks.stand_in import StandInDriver
from benchmarks.workloads import Workload
from tiling import Unsupported
from tiling.gpu.launches import Launch
from triton_kernels import calls
from triton_kernels.kernels.language import MIRRORED
from triton_kernels.launcher import Launcher

BUDGET = 4.0
_LEAST_PROGRAMS = 2 * 132
_INSTRUCTION = re.compile(r"/\*[0-9a-f]{4,6}\*/\s+(@!?U?P\w+ )?\s*([A-Z][\w.]*)([^;]*);")
_LINE = (
    "{name:42}{shortest:4.1f} to {longest:4.1f} i/B, mean <= {mean_at_most:4.1f} {registers:4} regs  "
    "loads {load_bits}  stores {store_bits}  {variant}  "
)
Code = list[tuple[str, str, str]]


def _disassemble(cubin: bytes) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-sass", "-res-usage", file.name]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)


def _paths(code: Code) -> tuple[int, int, bool]:
    """The shortest and the longest run to the end, without early exits, and whether any branch goes backwards."""
    end, loops = len(code), False
    shortest, longest = [0] * (end + 1), [0] * (end + 1)
    for at, (predicate, name, operands) in reversed(list(enumerate(code))):
        following = [end if name == "EXIT" and not predicate else at + 1]
        if name.startswith("BRA"):
            target = int(re.findall(r"0x([0-9a-f]+)", operands)[-1], 16) // 16
            loops |= target <= at
            if at < target <= end:
                following = [target, at + 1] if predicate or "P" in operands else [target]
        shortest[at] = 1 + min(shortest[next] for next in following)
        longest[at] = 1 + max(longest[next] for next in following)
    return shortest[0], longest[0], loops


def _access_bits(code: Code, prefix: str) -> list[int]:
    names = (name for _, name, _ in code if name.startswith(prefix))
    return sorted({int((re.findall(r"\.[US]?(8|16|64|128)\b", name) or [32])[0]) for name in names})


def _lanes_follow_memory(ready: Launcher) -> bool:
    """Whether, in the TTGIR, each access lays its first lanes along the tile dimension that runs along memory."""
    ttgir, transposed = ready.kernel.asm["ttgir"], ready.launch.tile.TRANSPOSED.value
    layouts = re.findall(r"(#\w+) = #ttg.blocked<.*threadsPerWarp = (\[.*?]).*order = (\[.*?])", ttgir)
    lanes = {name: (json.loads(threads), json.loads(order)) for name, threads, order in layouts}
    accesses = re.findall(r"tt\.(?:load|store) .*: tensor<.*, (#\w+)>", ttgir)
    along = (0 if transposed else 1) if not MIRRORED else (3 if transposed else 2)
    for threads, order in (lanes[name] for name in accesses):
        first = next(dim for dim in order if threads[dim] > 1)
        if first != along or (not transposed and threads[first] < 32):
            return False
    return bool(accesses)


def _share_at_borders(launch: Launch) -> float:
    """The share of programs that touch a fold, from a seeded sample of them; 1 where that is not what branches."""
    if launch.table or not launch.tile.BORDERS.value:
        return 1.0
    size = launch.tile.POSITIONS.value
    programs = np.random.default_rng(0).integers(launch.grid[0], size=(4096, 1))
    position, at_border = np.minimum(programs * size + np.arange(size), launch.tile.total - 1), np.zeros(4096, bool)
    for axis in launch.axes:
        position, share = np.divmod(position, axis.shares.value)
        start, steps = share * axis.STEPS.value, axis.STEPS.value
        for piece in (axis.map.left, axis.map.right) if axis.BORDER_BIT.value else ():
            at_border |= ((start < piece.stop) & (start + steps > piece.start)).any(1)
    return float(at_border.mean())


def measure(workload: Workload, platform: str | None = None) -> dict[str, Any]:
    calls._cache.clear()
    started = time.process_time()
    workload.run(workload.empty_operand("cpu"), platform)
    seconds, (call,) = time.process_time() - started, calls._cache.values()
    assert call.launcher
    kernel, launch = call.launcher.kernel, call.launcher.launch
    text = _disassemble(kernel.asm["cubin"])
    code = _INSTRUCTION.findall(text)
    code = code[: 1 + max(at for at, (_, name, _) in enumerate(code) if name == "EXIT")]
    shortest, longest, loops = _paths(code)
    registers, stack = (int(re.findall(rf"{field}:(\d+)", text)[0]) for field in ("REG", "STACK"))
    programs = math.prod(launch.grid)
    threads_per_byte = programs * kernel.metadata.num_warps * 32 / workload.bytes
    faults = {
        "over budget": shortest * threads_per_byte > BUDGET,
        "spills": stack > 0,
        "loop": loops,
        "atomics": any(name.startswith(("ATOM", "RED.", "REDG")) for _, name, _ in code),
        "subroutine call": any(name.startswith("CALL") for _, name, _ in code),
        "too few programs": programs < _LEAST_PROGRAMS,
        "lanes across memory": not _lanes_follow_memory(call.launcher),
        "needless trip through shared memory": kernel.metadata.shared > 64 and launch.variant != "transposed",
    }
    return {
        "name": workload.name,
        "variant": launch.variant,
        "shortest": round(shortest * threads_per_byte, 2),
        "longest": round(longest * threads_per_byte, 2),
        "mean_at_most": round((shortest + _share_at_borders(launch) * (longest - shortest)) * threads_per_byte, 2),
        "registers": registers,
        "load_bits": _access_bits(code, "LDG"),
        "store_bits": _access_bits(code, "STG"),
        "compile_cpu_seconds": round(seconds, 1),
        "faults": [fault for fault, present in faults.items() if present],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression that the name must contain")
    parser.add_argument("--neighbours", action="store_true", help="the awkward sizes, not the benchmark's")
    parser.add_argument("--platform", help="launch with this Ascend part's block split")
    parser.add_argument("--json", action="store_true", help="print a JSON object for each workload")
    options = parser.parse_args()
    StandInDriver("sm_90")
    chosen = workloads.neighbours() if options.neighbours else [*workloads.models(), *workloads.family()]
    rows = []
    for workload in (w for w in chosen if w.group != "tiny" and re.search(options.only, w.name)):
        try:
            rows.append(row := measure(workload, options.platform))
        except Unsupported:
            continue
        print(json.dumps(row) if options.json else _LINE.format(**row) + "; ".join(row["faults"]), flush=True)
    within = sum(not row["faults"] for row in rows)
    print(f"{within} of {len(rows)} workloads within the static budget", file=sys.stderr)
    return 0 if rows and within == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
