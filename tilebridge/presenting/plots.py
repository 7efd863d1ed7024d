"""Draws which block owns which part of a result, and where the errors lie."""

import importlib.util
import math
from pathlib import Path
from typing import Any

import numpy as np

from tilebridge.cases.array_files import path_of
from tilebridge.cases.case import Case
from tilebridge.judging.verdicts import GROSS, ROUNDING
from tiling import Plan

_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_PIXELS = 240  # an error is drawn at least this fraction of a side wide
_LABELS = 64


def check_target(path: str | Path) -> None:
    """Refuses, before any long work, a picture that could not be written."""
    path = path_of("--plot", path)
    if importlib.util.find_spec("matplotlib") is None:
        raise ValueError("--plot needs matplotlib: install it, or this project with its extra 'plot'")
    if path.suffix.lower() not in _FORMATS or not path.parent.is_dir():
        raise ValueError(f"--plot takes a {', '.join(_FORMATS)} file in a folder that exists, got {path}")


def draw_blocks(path: str | Path, case: Case, plan: Plan, errors: tuple[str, np.ndarray] | None = None) -> None:
    """`errors` is a backend's name, and the kind of error of each element of its result."""
    check_target(path)
    from matplotlib.figure import Figure

    rest = math.prod(case.problem.result_shape) // math.prod(plan.view)
    rows, columns = (*plan.view, rest)[:2] if len(plan.view) < 3 else plan.view[1:]
    panels: dict[tuple[int, int] | None, list[tuple[int, Any]]] = {}  # by the span of planes, where there is one
    for index, block in enumerate(plan.blocks):
        for box in block:
            rectangle = (*box, (0, rest))[:2] if len(box) < 3 else box[1:]
            panels.setdefault(box[0] if len(box) == 3 else None, []).append((index, rectangle))

    across = math.ceil(math.sqrt(len(panels)))
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    for number, (planes, rectangles) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(math.ceil(len(panels) / across), across, number)
        flags: Any = None
        if errors:
            flags = errors[1].reshape(*plan.view, -1)
            flags = flags if len(plan.view) == 1 else (flags[slice(*planes)].max(0) if planes else flags).max(-1)
        _draw_panel(axes, rectangles, flags, (rows, columns), len(plan.blocks))
        axes.set_title(f"planes {planes[0]} to {planes[1] - 1}" if planes else "", fontsize=9)
    for label, text in zip((figure.supylabel, figure.supxlabel), _axis_names(case, plan), strict=True):
        label(text, fontsize=10)
    title = f"{case.op} {case.problem.result_shape}: key {plan.key}, {len(plan.blocks)} blocks"
    if errors:
        gross, rounding = (np.count_nonzero(errors[1] == kind) for kind in (GROSS, ROUNDING))
        title += f"\n{errors[0]}: {gross} gross errors in red, {rounding} rounding-sized ones in blue"
    figure.suptitle(title)
    figure.savefig(path_of("--plot", path), dpi=110)


def _draw_panel(
    axes: Any, rectangles: list[tuple[int, Any]], flags: np.ndarray | None, shape: tuple[int, int], blocks: int
) -> None:
    from matplotlib import colormaps, colors, patches, ticker

    for index, spans in rectangles:
        (top, bottom), (left, right) = ([float(edge) for edge in span] for span in spans)
        faulty = flags is not None and flags[tuple(slice(*span) for span in spans)].max() == GROSS
        fill = colormaps["Set3"](index % 12) if flags is None else "#ffe9a8" if faulty else "#f4f4f4"
        axes.add_patch(patches.Rectangle((left, top), right - left, bottom - top, fc=fill, ec="#555555", lw=0.6))
        if blocks <= _LABELS or faulty:
            style = {"fontsize": 7, "weight": "bold" if faulty else "normal", "zorder": 3}
            axes.text((left + right) / 2, (top + bottom) / 2, index, ha="center", va="center_baseline", **style)
    if flags is not None:
        for axis, length in enumerate(shape):
            flags = np.maximum.reduceat(flags, np.unique(np.arange(_PIXELS) * length // _PIXELS), axis)
        kinds = colors.ListedColormap(["none", "#b3cde8", "#d62728"])
        extent = (0, shape[1], shape[0], 0)
        axes.imshow(flags, kinds, vmin=0, vmax=GROSS, extent=extent, aspect="auto", interpolation="nearest", zorder=2)
    axes.set(xlim=(0, float(shape[1])), ylim=(float(shape[0]), 0))
    for scale in (axes.xaxis, axes.yaxis):
        scale.set_major_locator(ticker.MaxNLocator("auto", integer=True))


def _axis_names(case: Case, plan: Plan) -> tuple[str, str]:
    if len(plan.view) == 3:
        return "row", "column"
    if len(plan.view) == 2:
        by_columns = math.prod(plan.view) == math.prod(case.problem.result_shape) and plan.first_pass is None
        return ("row, through all planes", "column") if by_columns else ("plane", "row")
    return case.family.item, f"element of the {case.family.item}, flattened"
