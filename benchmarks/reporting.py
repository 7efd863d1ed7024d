"""Ratios, summary, table and chart of a run. A ratio above 1 is a win; losses stand beside the wins."""

import statistics
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from rich.table import Table

Row = dict[str, Any]

# Each is the time of the first over the time of the second.
RATIOS = {
    "share_of_copy": ("copy", "ours"),
    "against_eager": ("eager", "ours"),
    "against_deterministic": ("deterministic", "ours"),
    "against_compiled": ("compiled", "ours"),
    "ascend_split_share": ("ours", "ascend_split"),
}
_LABELS = {"ours": "tilebridge", "ascend_split": "Ascend's split", "eager": "eager", "compiled": "torch.compile"}


def ratio(row: Row, numerator: str, denominator: str) -> float | None:
    above, below = row["us"].get(numerator), row["us"].get(denominator)
    return above / below if above and below else None


def summary(rows: list[Row]) -> dict[str, Any]:
    """Over the large model workloads; Ascend's split only over those that are not channels-last."""
    figures = {}
    for name, pair in RATIOS.items():
        large = [row for row in rows if row["group"] == "large"]
        if name == "ascend_split_share":
            large = [row for row in large if row["problem"].get("layout") != "channels_last"]
        if values := {row["name"]: value for row in large if (value := ratio(row, *pair))}:
            worst = min(values, key=values.__getitem__)
            mean = statistics.geometric_mean(values.values())
            figures[name] = {"geometric_mean": mean, "least": values[worst], "least_at": worst, "count": len(values)}
    return figures


def table(rows: list[Row]) -> Table:
    rivals = "vs eager", "vs deterministic", "vs compile"
    result = Table("workload", "µs", "of copy", *rivals, "Ascend split", "host vs eager", "wrong")
    for row in rows:
        numbers = [row["us"].get("ours"), *(ratio(row, *pair) for pair in RATIOS.values())]
        numbers.append(ratio({"us": row.get("host_us", {})}, "eager_autograd", "switch_autograd"))
        cells = ("-" if number is None else f"{number:.2f}" for number in numbers)
        result.add_row(row["name"], *cells, ", ".join(name for name, right in row["right"].items() if not right))
    return result


def chart(rows: list[Row], title: str, path: Path) -> None:
    rows = [row for row in rows if row["group"] not in ("tiny", "model")]
    figure = Figure(figsize=(9, 1.6 + 0.36 * len(rows)), layout="constrained")
    axes, height = figure.add_subplot(), 0.8 / len(_LABELS)
    for at, (name, label) in enumerate(_LABELS.items()):
        shares = [100 * (ratio(row, "copy", name) or 0) for row in rows]
        axes.barh([place + at * height for place in range(len(rows))], shares, height, align="edge", label=label)
    axes.set_yticks([place + 0.4 for place in range(len(rows))], [row["name"] for row in rows])
    axes.axvline(100, color="black", linewidth=0.8)
    axes.set(xlabel="share of copy bandwidth, %", title=title, ylim=(len(rows) + 0.2, -0.2), xlim=(0, None))
    figure.legend(loc="outside lower center", ncols=len(_LABELS))
    figure.savefig(path, dpi=110)
