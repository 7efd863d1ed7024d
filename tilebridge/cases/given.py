"""What a comparison is given: a case, its operand and any dumps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tilebridge.cases import array_files
from tilebridge.cases.array_files import is_channels_last
from tilebridge.cases.case import Case
from tiling import checks


@dataclass(frozen=True)
class Given:
    case: Case
    operand: np.ndarray
    origin: str  # of the operand
    seed: int | None  # if it was drawn
    dumps: list[Path]
    flat_layout: str  # of the files that have no axes
    channels: int | None
    notes: list[str]

    def dump(self, path: Path) -> np.ndarray:
        """Read when it is needed, so that many dumps take no more memory than one."""
        problem = self.case.problem
        return _cleared(array_files.read(path, problem.result_shape, self.case.dtype, self.flat_layout), self.channels)


def gather(
    case: Case, input: Path | None, dumps: list[Path], seed: int, channels: int | None = None, by_strides: bool = False
) -> Given:
    """Reads every file once, to refuse a bad one before any long work. `by_strides` lets a `.pt` give the layout."""
    problem, notes = case.problem, []
    if channels is not None:
        _check_channels(case, channels)
    layouts = {}
    for path in dumps:
        layouts[path] = is_channels_last(array_files.read(path, problem.result_shape, case.dtype, "contiguous"))
    operand = None
    if input is not None:
        operand = array_files.read(input, problem.operand_shape, case.dtype, problem.layout, widens=True)
        layouts = {input: is_channels_last(operand)} | layouts
    case.check_runnable()
    telling = next((path for path in layouts if path.suffix.lower() in (".pt", ".pth")), None)
    if by_strides and telling and layouts[telling] and (case := case.in_channels_last()).problem != problem:
        notes.append(f"the layout channels_last is taken from the strides of {telling}")
    origin, drawn = (f"seed {seed}", seed) if input is None else (str(input), None)
    operand = _cleared(case.random_operand(seed) if operand is None else operand, channels)
    return Given(case, operand, origin, drawn, dumps, problem.layout, channels, notes)


def _check_channels(case: Case, channels: int) -> None:
    if case.problem.layout != "nc1hwc0":
        raise ValueError("--channels needs --layout nc1hwc0")
    _, groups, _, _, lanes = case.problem.input_shape
    if not (groups - 1) * lanes < checks.integer("channels", channels) <= groups * lanes:
        least, most = (groups - 1) * lanes + 1, groups * lanes
        raise ValueError(f"--channels must be from {least} to {most} for this C1 and C0, got {channels}")


def _cleared(array: np.ndarray, channels: int | None) -> np.ndarray:
    """The lanes past the last channel may hold anything."""
    if channels is not None and channels % array.shape[-1]:
        array = array.copy()
        array[:, -1, :, :, channels % array.shape[-1] :] = 0
    return array
