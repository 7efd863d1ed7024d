"""Each command's report, for a terminal. Nothing in a report is read as markup."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

Report = dict[str, Any]

_REGIONS = {"border": "all at borders", "interior": "all in the interior", "both": "at borders and in the interior"}
_LISTED_BLOCKS = 64


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table


def _line(console: Console, text: str, style: str | None = None) -> None:
    console.print(text, style=style, soft_wrap=True)


def as_options(problem: dict[str, Any]) -> str:
    """A problem as the options that state it."""
    words = []
    for keyword, value in problem.items():
        flag = "--" + keyword.replace("input_", "").replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, list):
            words += [flag, ",".join(map(str, value)) or "'()'"]
        elif value is not None and value is not False and value != "contiguous":
            words += [flag, str(value)]
    return " ".join(words)


def _heading(console: Console, report: Report) -> None:
    name = f"{report['name']}: " if "name" in report else ""
    _line(console, f"{name}{report['op']} {as_options(report['problem'])}", "bold")
    if "refused" in report:
        _line(console, f"{report['platform']} refuses it as {report['refused']}: {report['detail']}")
    else:
        blocks = len(report["blocks"]) if "blocks" in report else report["block_count"]
        _line(console, f"{report['platform']}: key {report['key']} ({report['variant']}), {blocks} blocks")


def _launch(launch: Report) -> str:
    if "no_launch" in launch:
        return f"none: {launch['no_launch']}"
    tile = f"{launch['positions']} positions × {launch['steps']} steps × {launch['vector']} elements"
    return f"{launch['variant']}, grid {tuple(launch['grid'])}, {launch['warps']} warps, tile of {tile}"


def explanation(report: Report) -> None:
    console, facts = _console(), Table.grid(padding=(0, 2))
    _heading(console, report)
    facts.add_column(style="bold", no_wrap=True)
    facts.add_column(overflow="fold")
    if report["why"]:
        facts.add_row("why", "\n".join(report["why"]))
    if "key" in report:
        facts.add_row("block dim", str(report["block_dim"]))
        facts.add_row("idle cores", f"{report['idle_cores']} of {report['cores']} {report['core_kind']} cores")
        facts.add_row("imbalance", f"{report['imbalance']:.2f} (the largest block over the mean of those that work)")
        facts.add_row("on-chip sizes", ", ".join(f"{name} {size}" for name, size in report["sizes"].items()) or "none")
        facts.add_row("workspace", f"{report['workspace_bytes']} bytes")
    facts.add_row("GPU launch", _launch(report["gpu"]))
    if "key" in report:
        facts.add_row("with platform", _launch(report["gpu_with_platform"]))
    console.print(facts)
    if "key" in report:
        table = _table("block", f"boxes of the result viewed as {(*report['view'], -1)}", "elements")
        for index, block in enumerate(report["blocks"][:_LISTED_BLOCKS]):
            boxes = ["[" + ", ".join(f"{start}:{stop}" for start, stop in spans) + "]" for spans in block]
            table.add_row(str(index), " and ".join(boxes) or "nothing", str(report["elements_per_block"][index]))
        table.caption = "--json lists the other blocks" if len(report["blocks"]) > _LISTED_BLOCKS else None
        console.print(table)


def keys(report: Report) -> None:
    console = _console()
    for op in dict.fromkeys(entry["op"] for entry in report["keys"]):
        _line(console, f"{op} on {report['platform']}", "bold")
        for entry in (entry for entry in report["keys"] if entry["op"] == op):
            _line(console, f"  key {entry['key']}: {entry['variant']}\n      {as_options(entry['problem'])}")
        for entry in (entry for entry in report["thresholds"] if entry["op"] == op):
            _line(console, f"  threshold {entry['rule']}")
            for side in (entry["below"], entry["above"]):
                _line(console, f"      {side.get('key') or side['refused']:<7} {as_options(side['problem'])}")
    for op, reason in report["refused"].items():
        _line(console, f"{op} has no keys on {report['platform']}: {reason}")


def exported(report: Report, folder: str) -> None:
    console = _console()
    _heading(console, report | report["plan"])
    _line(console, f"wrote case.json, and input and expected as .bin and .npy, to {folder}")


def _number(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.3g}"


def comparison(report: Report) -> None:
    console = _console()
    for case in report.get("cases", [report]):
        _heading(console, case)
        devices = dict.fromkeys(figures["device"] for name, figures in case["backends"].items() if name != "dump")
        _line(console, f"input: {case['input']}" + (f"; device: {', '.join(devices)}" if devices else ""))
        table = _table("backend", "verdict", "wrong", "max abs", "max rel", "max ULP", "cosine", "NaNs")
        for name, figures in case["backends"].items():
            failure = ("FAIL", "bold red") if not name.startswith("pytorch") else ("deviates", "yellow")
            errors = (_number(figures[f"max_{kind}_error"]) for kind in ("abs", "rel", "ulp"))
            cosine = figures["cosine"] if isinstance(figures["cosine"], str) else f"{figures['cosine']:.6f}"
            verdict = Text(*(("pass", "green") if figures["passed"] else failure))
            table.add_row(
                name, verdict, str(figures["wrong_elements"]), *errors, cosine, str(figures["nan_mismatches"])
            )
        console.print(table)
        for name, figures in case["backends"].items():
            if not figures["passed"]:
                _line(console, _failure(name, figures, case))
        for name, reason in case["skipped"].items():
            _line(console, f"{name} was left out: {reason}\n")
    _line(console, "PASS" if report["passed"] else "FAIL", "bold green" if report["passed"] else "bold red")


def _failure(name: str, figures: Report, case: Report) -> str:
    kinds = f"{figures['gross_errors']} gross and {figures['rounding_errors']} rounding-sized errors"
    lines = [
        f"{name}: {kinds}, {_REGIONS[figures['region']]}",
        f"  worst at {tuple(figures['worst_index'])}: got {figures['worst_got']}, expected {figures['worst_expected']}",
    ]
    if blocks := figures["wrong_blocks"]:
        owners = "every block" if len(blocks) == case["block_count"] > 1 else f"blocks {blocks}"
        lines.append(f"  owned by {owners} of key {case['key']}")
    return "\n".join(lines) + "\n"
