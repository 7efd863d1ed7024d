"""Each family of operators: its checked problem, and its index maps."""

from collections.abc import Callable
from typing import Any

from tiling import checks
from tiling.families import nearest, padding, unfold, weighted
from tiling.problems import Problem

OPERATORS: dict[str, Callable[..., Problem]] = {
    op: checked for family in (nearest, unfold, padding, weighted) for op, checked in family.OPERATORS.items()
}


def problem(op: str, **arguments: Any) -> Problem:
    """The checked problem for operator `op`. Raises ValueError or TypeError, naming the argument at fault."""
    return OPERATORS[checks.choice("op", op, OPERATORS)](**arguments)
