"""Each command's report, for a terminal. Nothing in a report is read as markup."""

import shlex
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tilebridge.presenting import findings
from tilebridge.presenting.spelling import as_words, printable

Report = dict[str, Any]

_LISTED = 64


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table


def _line(console: Console, text: str, style: str | None = None) -> None:
    console.print(printable(text), style=style, soft_wrap=True)


def as_options(problem: dict[str, Any]) -> str:
    return shlex.join(as_words(problem))


def _platform(report: Report) -> str:
    return f"{report['platform']}{' (assumed: see --platform)' if report.get('platform_assumed') else ''}"


def _key(report: Report) -> str:
    blocks = len(report["blocks"]) if "blocks" in report else report["block_count"]
    return f"key {report['key']} ({report['variant']}), {blocks} blocks"


def _heading(console: Console, report: Report) -> None:
    name = f"{report['name']}: " if "name" in report else ""
    _line(console, f"{name}{report['op']} {as_options(report['problem'])}", "bold")
    if "refused" in report:
        _line(console, f"{_platform(report)} refuses it as {report['refused']}: {report['detail']}")
    else:
        _line(console, f"{_platform(report)}: {_key(report)}")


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
    if "first_pass" in report:
        _blocks(console, "the first pass's intermediate", report["first_pass"], report["first_pass_elements_per_block"])
    if "key" in report:
        _blocks(console, "the result", report, report["elements_per_block"])


def _blocks(console: Console, what: str, split: Report, elements: list[int]) -> None:
    table = _table("block", f"boxes of {what} viewed as {(*split['view'], -1)}", "elements")
    for index, block in enumerate(split["blocks"][:_LISTED]):
        boxes = ["[" + ", ".join(f"{start}:{stop}" for start, stop in spans) + "]" for spans in block]
        table.add_row(str(index), " and ".join(boxes) or "nothing", str(elements[index]))
    table.caption = "--json lists the other blocks" if len(split["blocks"]) > _LISTED else None
    console.print(table)


def keys(report: Report) -> None:
    console = _console()
    for op in dict.fromkeys(entry["op"] for entry in report["keys"]):
        _line(console, f"{op} on {_platform(report)}", "bold")
        for entry in (entry for entry in report["keys"] if entry["op"] == op):
            _line(console, f"  key {entry['key']}: {entry['variant']}")
            for example in (entry, entry["every_core"]):
                _line(console, f"      {example['blocks']:>2} blocks: {as_options(example['problem'])}")
        for entry in (entry for entry in report["thresholds"] if entry["op"] == op):
            _line(console, f"  threshold {entry['rule']}")
            for side in (entry["below"], entry["above"]):
                _line(console, f"      {side.get('key') or side['refused']:<7} {as_options(side['problem'])}")
    for op, reason in report["refused"].items():
        _line(console, f"{op} has no keys on {report['platform']}: {reason}")


def exported(report: Report, folder: str) -> None:
    console = _console()
    _heading(console, report | report["plan"])
    _line(console, f"wrote case.json, run_case.py, and input and expected as .bin and .npy, to {folder}")


def _number(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.3g}"


def comparison(report: Report) -> None:
    console, cases = _console(), report.get("cases", [report])
    for case in cases:
        _heading(console, case)
        dumps = {name: figures["device"] for name, figures in case["backends"].items() if name.startswith("dump")}
        devices = dict.fromkeys(figures["device"] for name, figures in case["backends"].items() if name not in dumps)
        _line(console, f"input: {case['input']}" + (f"; device: {', '.join(devices)}" if devices else ""))
        for line in [*(f"{name}: {path}" for name, path in dumps.items()), *case["notes"]]:
            _line(console, line)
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
            for line in [] if figures["passed"] else [*findings.lines(name, case | figures), ""]:
                _line(console, line)
        for name, reason in case["skipped"].items():
            _line(console, f"{name} was left out: {reason}")
        if any(findings.blames_a_block(case["backends"][name]) for name in dumps):
            _line(console, findings.CAVEAT)
    _line(console, "PASS" if report["passed"] else "FAIL", "bold green" if report["passed"] else "bold red")


def scan(report: Report) -> None:
    console, counts = _console(), report["counts"]
    several = len({call["folder"] for call in report["calls"]}) > 1
    _line(console, f"{report['folder']} on {_platform(report)}", "bold")
    by_reason: dict[str, list[str]] = {}
    for call in report["calls"]:
        title = f"{call['folder']}: " * several + call["entry"] + (f" in {call['module']}" if call["module"] else "")
        plan = _key(call) if "key" in call else "no Ascend plan" if "op" in call else None
        facts = [fact for fact in (plan, call.get("profile", {}).get("detail")) if fact]
        if call["verdict"] == "fail":
            _line(console, f"FAIL {title}", "bold red")
            found = findings.lines("result", call) if "region" in call else [call["reason"]]
            for line in [*facts, *found, *([call["command"]] if "command" in call else [])]:
                _line(console, f"  {line}")
        elif call["verdict"] == "skipped":
            by_reason.setdefault(f"skipped: {call['reason']}", []).append(": ".join([title, *facts]))
        elif "profile" in call and "key" in call:
            by_reason.setdefault("passed, and in the profile", []).append(f"{title}: {call['profile']['detail']}")
    for reason, calls in by_reason.items():
        _line(console, reason, "yellow")
        for line in calls[:_LISTED] + [f"and {len(calls) - _LISTED} more, which --json lists"] * (len(calls) > _LISTED):
            _line(console, f"  {line}")
    if any(map(findings.blames_a_block, report["calls"])):
        _line(console, findings.CAVEAT)
    verdict = "FAIL" if counts["fail"] else "PASS" if counts["pass"] else "NOTHING JUDGED"
    tally = f"{counts['fail']} failed, {counts['pass']} passed, {counts['skipped']} skipped"
    _line(console, f"{verdict}: {tally}", "bold green" if report["passed"] else "bold red")
