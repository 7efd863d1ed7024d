"""Each family of operators: its checked problem, and its index maps."""

from collections.abc import Callable
from typing import Any

from tiling import checks
from tiling.families import nearest, padding, unfold, weighted
from tiling.problems import Problem, Stated

OPERATORS: dict[str, Callable[..., Problem]] = {
    op: checked for family in (nearest, unfold, padding, weighted) for op, checked in family.OPERATORS.items()
}


def problem(op: str, *, dtype: str, input_shape: Any, layout: str | None = None, **arguments: Any) -> Problem:
    """The checked problem for operator `op`. Raises ValueError or TypeError, naming the argument at fault."""
    checked = OPERATORS[checks.choice("op", op, OPERATORS)]
    return checked(Stated(dtype, checks.shape("input_shape", input_shape), op.endswith("_grad"), layout), **arguments)
