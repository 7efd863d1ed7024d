"""Each family of operators: its checked problem, and its index maps."""

from collections.abc import Callable
from typing import Any

from tiling import checks
from tiling.families import nearest, padding, unfold
from tiling.problems import Problem

OPERATORS: dict[str, Callable[..., Problem]] = {**nearest.OPERATORS, **unfold.OPERATORS, **padding.OPERATORS}


def problem(op: str, **arguments: Any) -> Problem:
    """The checked problem for operator `op`. Raises ValueError or TypeError, naming the argument at fault."""
    return OPERATORS[checks.choice("op", op, OPERATORS)](**arguments)
