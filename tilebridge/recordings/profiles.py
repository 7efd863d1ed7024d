"""Looks in the profiler's table of kernels for the one that a plan models."""

import csv
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from tilebridge.cases.case import Case
from tiling import Plan

_TYPES = {
    "upsample_nearest": "UpsampleNearest",
    "upsample_nearest2d_grad": "UpsampleNearest2dGrad",
    "unfold_grad": "UnfoldGrad",
    "circular_pad_grad": "CircularPadGrad",
    "reflection_pad3d_grad": "ReflectionPad3dGrad",
}
_DTYPES = {"FLOAT": "float32", "FLOAT32": "float32", "FLOAT16": "float16", "BF16": "bfloat16", "BFLOAT16": "bfloat16"}
_COLUMNS = {
    "type": ("type", "op type"),
    "blocks": ("block num", "block dim"),
    "inputs": ("input shapes",),
    "outputs": ("output shapes",),
    "dtypes": ("input data types",),
}

Shape = tuple[int, ...]


class _Kernel(NamedTuple):
    type: str
    blocks: int
    dtype: str | None


def _bare(shape: Any) -> Shape:
    """Kernels add and drop axes of length 1."""
    return tuple(length for length in map(int, shape) if length != 1)


def _shapes(cell: str) -> set[Shape]:
    return {_bare(lengths) for tensor in cell.split(";") if (lengths := re.findall(r"\d+", tensor))}


class Profile:
    """`kernel_details.csv` or `op_summary_*.csv`."""

    def __init__(self, path: Path) -> None:
        self._kernels: dict[tuple[Shape, Shape], Counter[_Kernel]] = defaultdict(Counter)
        self._without_shapes: set[str] = set()
        try:
            with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
                rows = csv.reader(file)
                headings = [heading.strip().lower() for heading in next(rows, [])]
                columns = {key: headings.index(name) for key in _COLUMNS for name in _COLUMNS[key] if name in headings}
                if "type" not in columns:
                    raise ValueError(f"{path} has no column Type or OP Type: give kernel_details.csv or op_summary.csv")
                for row in rows:
                    self._add(defaultdict(str, {key: row[at].strip() for key, at in columns.items() if at < len(row)}))
        except csv.Error as error:
            raise ValueError(f"{path} is not a table of kernels: {error}") from None

    def _add(self, row: dict[str, str]) -> None:
        dtype = _DTYPES.get(row["dtypes"].strip('"').split(";")[0].upper().removeprefix("DT_"))
        blocks = int(row["blocks"]) if row["blocks"].isdecimal() else 0
        pairs = [(operand, result) for operand in _shapes(row["inputs"]) for result in _shapes(row["outputs"])]
        for pair in pairs:
            self._kernels[pair][_Kernel(row["type"], blocks, dtype)] += 1
        if not pairs:
            self._without_shapes.add(row["type"])

    def look_up(self, case: Case, plan: Plan | None) -> dict[str, Any]:
        """`matches` is None where the table cannot tell, or nothing is modelled."""
        operand, result = case.problem.operand_shape, case.problem.result_shape
        last = [(*shape[:1], *shape[2:], *shape[1:2]) for shape in (operand, result)]
        pairs = {(_bare(operand), _bare(result)), (_bare(last[0]), _bare(last[1]))}
        ran = [kernel for pair in pairs for kernel in self._kernels.get(pair, ())]
        kind = _TYPES.get(case.op)
        own = [kernel for kernel in ran if kernel.type == kind]
        counts = sorted({kernel.blocks for kernel in own if kernel.dtype in (None, case.problem.dtype)})
        others = sorted({kernel.type for kernel in ran} - {kind})
        also = f"; {', '.join(others)} did" if others else ""

        matches: bool | None = None
        if plan is None:
            status, detail = "not_modelled", "no kernel is modelled for this call"
        elif plan.block_dim in counts:
            status, detail, matches = "match", f"{kind} ran on these shapes with {plan.block_dim} blocks", True
        elif any(counts):
            found = ", ".join(str(count) for count in counts if count)
            status, matches = "other_blocks", False
            detail = f"{kind} ran on these shapes with {found} blocks, and not {plan.block_dim}: see --platform"
        elif counts or kind in self._without_shapes:
            status, detail = "unknown", f"{kind} ran, but the table lacks its shapes or blocks: raise the level"
        else:
            in_dtype = f" in {case.problem.dtype}" if own else ""
            status, detail, matches = "not_found", f"no {kind} ran on these shapes{in_dtype}{also}", False
        return {"matches": matches, "status": status, "detail": detail, "type": kind, "block_counts": counts}
