"""A case as a folder of files, so that the same bytes can run on a host without Triton."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tilebridge.cases import array_files
from tilebridge.cases.case import DEFAULT_PLATFORM, Case, describe_platform
from tilebridge.judging.expectation import Expectation
from tiling import Platform

FORMAT_VERSION = 1
_FILES = ("input.bin", "input.npy", "expected.bin", "expected.npy", "case.json")


def export(
    op: str,
    platform: str | Platform = DEFAULT_PLATFORM,
    *,
    to: str | Path,
    seed: int = 0,
    force: bool = False,
    **problem: Any,
) -> dict[str, Any]:
    """Writes a seeded operand and the reference's result, rounded to the dtype, into the folder `to`.

    Returns the contents of `case.json`. Files that are there already are replaced only with `force`.
    """
    case, folder = Case.checked(op, problem), Path(to).expanduser()
    case.check_runnable()
    description = {
        "format_version": FORMAT_VERSION,
        **case.describe(),
        "platform": describe_platform(platform),
        "seed": seed,
        "byte_order": "little",
        "plan": case.plan_summary(platform),
    }
    taken = [name for name in _FILES if (folder / name).exists() or (folder / name).is_symlink()]
    if taken and not force:
        raise ValueError(f"{folder} already holds {', '.join(taken)}; use --force to replace them")

    operand = case.random_operand(seed)
    arrays = {"input": operand, "expected": Expectation(case, operand).rounded()}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # a failure half way replaces nothing
        for name, array in arrays.items():
            array_files.write_raw(Path(scratch, f"{name}.bin"), array, case.problem.layout)
            np.save(Path(scratch, f"{name}.npy"), array)
        Path(scratch, "case.json").write_text(json.dumps(description, indent=2) + "\n")
        for name in _FILES:
            Path(scratch, name).replace(folder / name)
    return description


def read(folder: str | Path) -> tuple[Case, Any, Path]:
    """The case, its platform and the file that holds its operand."""
    path = Path(folder).expanduser()
    path = path if path.name == "case.json" else path / "case.json"
    try:
        description = json.loads(path.read_bytes())
        if description["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format version is {description['format_version']!r}; this release reads 1")
        case = Case.checked(description["op"], description["problem"])
        return case, describe_platform(description["platform"]), path.with_name("input.bin")
    except KeyError as error:
        raise ValueError(f"{path} lacks the field {error}") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} does not describe a case: {error}") from None
