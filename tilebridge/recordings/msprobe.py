"""Finds the calls of our families in a dump of msprobe, with the files that hold their operands and results."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tilebridge.cases.case import Case
from tilebridge.recordings.entries import FUNCTIONS, Operators, operand_of, operators_of
from tiling.ascend import RULES

_CALL = re.compile(r"(\w+\.\w+)\.(\d+)\.(forward|backward)")
_CIRCULAR_MODULE = re.compile(r"(Module\..*CircularPad\dd)\.forward\.(\d+)")
_NO_CIRCULAR_GRADIENT = (
    "msprobe does not record the gradient of a circular F.pad. It does for an nn.CircularPad module, at level mix"
)
NO_TENSORS = 'no tensors were saved. Dump again with "task": "tensor" in the config of msprobe'


@dataclass(frozen=True)
class Call:
    folder: Path
    entry: str
    module: str | None = None
    case: Case | None = None  # for a view, that of its gradient
    is_view: bool = False
    files: tuple[Path, Path] | None = None  # the operand and the result
    obstacle: str | None = None  # to judging it


def processes(folder: Path) -> list[Path]:
    """The folders with a dump.json, in order of step and rank."""
    if folder.is_file() or folder.name == "dump_tensor_data":
        folder = folder.parent
    folder.stat()
    found = [path.parent for depth in range(3) for path in folder.glob("*/" * depth + "dump.json")]
    if not found:
        raise ValueError(f"{folder} holds no dump.json: give the dump_path of msprobe, or one step or rank of it")
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)))


def calls(folder: Path, layout: str) -> Iterator[Call]:
    """Those that cannot be judged too, each with its obstacle."""
    try:
        dump = json.loads((folder / "dump.json").read_bytes())
        entries = dict(dump["data"])
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        yield Call(folder, "dump.json", obstacle=f"it is incomplete or damaged ({error!r:.120})")
        return
    if dump.get("level") == "L0":
        yield Call(folder, "dump.json", obstacle='level L0 records no calls. Dump again with "level": "mix"')
    modules = _modules(folder)
    for entry in entries:
        if (match := _CALL.fullmatch(entry)) and match[1] in FUNCTIONS:
            forward = f"{match[1]}.{match[2]}.forward"
            module = modules.get(forward) or modules.get(entry)
            try:
                if forward not in entries:
                    yield Call(folder, entry, module, obstacle="its forward, which has the arguments, is not recorded")
                elif operators := operators_of(match[1], entries[forward]):
                    yield _call(Call(folder, entry, module), entries, entries[forward], operators, layout)
            except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
                why = f"it lacks the field {error}" if isinstance(error, KeyError) else error
                yield Call(folder, entry, module, obstacle=f"its record cannot be used: {why}")


def _modules(folder: Path) -> dict[str, str]:
    try:
        enclosing = dict(json.loads((folder / "construct.json").read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}  # the calls are judged just as well
    return {entry: module for entry, module in enclosing.items() if isinstance(module, str)}


def _call(call: Call, entries: dict[str, Any], forward: dict[str, Any], operators: Operators, layout: str) -> Call:
    x, obstacle, backward = operand_of(forward), None, call.entry.endswith(".backward")
    operand, result = x, forward["output"][0]
    if backward:
        recorded = entries[call.entry]
        if operators.keywords.get("mode") == "circular":
            module = _CIRCULAR_MODULE.fullmatch(call.module or "")
            recorded = module and entries.get(f"{module[1]}.backward.{module[2]}")
        if recorded:
            operand, result = recorded["input"][0], (recorded["output"] or [None])[0]
        if not recorded or not operand or not result:
            obstacle = "a gradient is not recorded" if recorded else _NO_CIRCULAR_GRADIENT
            operand = result = forward["output"][0]
        elif result["shape"] != x["shape"]:
            obstacle = f"its recorded output has shape {result['shape']}, and is not the gradient of {x['shape']}"

    op = operators.backward if backward else operators.forward or operators.backward
    keywords = {name: value for name, value in operators.keywords.items() if name != "mode" or op not in RULES}
    case = Case.of(op, dtype=result["dtype"].removeprefix("torch."), input_shape=x["shape"], **keywords)
    case = case.in_channels_last() if layout == "channels_last" else case
    call = replace(call, case=case, is_view=not (backward or operators.forward), obstacle=obstacle)
    names = [str(tensor.get("data_name") or "") for tensor in (operand, result)]
    if not all(name and name != "-1" for name in names):
        return replace(call, obstacle=NO_TENSORS)
    first, second = (call.folder / "dump_tensor_data" / Path(name).name for name in names)
    return replace(call, files=(first, second))
