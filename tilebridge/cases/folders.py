"""A case as a folder of files, so that the same bytes can run on a host without Triton."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from tilebridge.cases import array_files
from tilebridge.cases.case import DEFAULT_PLATFORM, Case, describe_platform
from tilebridge.cases.script import script
from tilebridge.judging.expectation import Expectation
from tiling import Platform

FORMAT_VERSION = 1
_FILES = ("input.bin", "input.npy", "expected.bin", "expected.npy", "run_case.py", "case.json")


class Stored(NamedTuple):
    case: Case
    platform: Any
    platform_assumed: bool
    input: Path


def export(
    op: str,
    platform: str | Platform | None = None,
    *,
    to: str | Path,
    seed: int = 0,
    force: bool = False,
    **problem: Any,
) -> dict[str, Any]:
    """Writes a seeded operand, the reference's result and a script that runs PyTorch's into the folder `to`.

    Returns the contents of `case.json`. Files that are there already are replaced only with `force`.
    """
    case, folder, part = Case.checked(op, problem), array_files.path_of("--to", to), platform or DEFAULT_PLATFORM
    case.check_runnable()
    description = {
        "format_version": FORMAT_VERSION,
        **case.describe(),
        "platform": describe_platform(part),
        "platform_assumed": platform is None,
        "seed": seed,
        "byte_order": "little",
        "plan": case.plan_summary(part),
    }
    taken = [name for name in _FILES if os.path.lexists(folder / name)]
    if taken and not force:
        raise ValueError(f"{folder} already holds {', '.join(taken)}; use --force to replace them")
    if folders := [name for name in taken if (folder / name).is_dir() and not (folder / name).is_symlink()]:
        raise ValueError(f"{folder / folders[0]} is a folder, which --force does not replace")

    operand = case.random_operand(seed)
    writers: dict[str, Callable[[BinaryIO], Any]] = {
        "run_case.py": lambda file: file.write(script(case).encode()),
        "case.json": lambda file: file.write((json.dumps(description, indent=2) + "\n").encode()),
    }
    for name, array in {"input": operand, "expected": Expectation(case, operand).rounded()}.items():
        writers[f"{name}.bin"] = partial(array_files.write_raw, array=array, layout=case.problem.layout)
        writers[f"{name}.npy"] = partial(array_files.write_npy, array=array)
    _replace(folder, writers, taken)
    return description


def _replace(folder: Path, writers: dict[str, Callable[[BinaryIO], Any]], taken: list[str]) -> None:
    """All the old files leave before a new one comes, and case.json leaves first and comes last.

    So a failure puts the old case back, and even a killed process mixes no two: the old files lie in `export-*`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix="export-", dir=folder))
    moves = [(folder / name, scratch / f"old-{name}") for name in reversed(taken)]
    moves += [(scratch / name, folder / name) for name in _FILES]
    begun = 0
    try:
        for name, write in writers.items():
            with open(scratch / name, "wb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
        for source, target in moves:
            begun += 1
            source.replace(target)
    except BaseException:
        for source, target in reversed(moves[:begun]):
            if not os.path.lexists(source):
                target.replace(source)
        shutil.rmtree(scratch)
        raise
    shutil.rmtree(scratch)


def read(folder: str | Path) -> Stored:
    path = array_files.path_of("--case", folder)
    path = path if path.name == "case.json" else path / "case.json"
    try:
        description = json.loads(path.read_bytes())
        if description["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format version is {description['format_version']!r}; this release reads 1")
        case = Case.checked(description["op"], description["problem"])
        assumed = description.get("platform_assumed") is True
        return Stored(case, describe_platform(description["platform"]), assumed, path.with_name("input.bin"))
    except KeyError as error:
        raise ValueError(f"{path} lacks the field {error}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} does not describe a case: {error}") from None
