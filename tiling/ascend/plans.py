"""What Ascend's host code decides for a problem, and the comparisons that led there."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from tiling.splits import Blocks, Span, Split

DTYPE_DIGIT = {"float32": 1, "float16": 2, "bfloat16": 3}
_RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}


@dataclass(frozen=True)
class Decision:
    """One comparison made on the way to a key: `subject relation bound`, with the numbers on both sides."""

    subject: str
    value: float
    relation: str
    bound: str
    limit: float

    @property
    def holds(self) -> bool:
        return bool(_RELATIONS[self.relation](self.value, self.limit))

    @property
    def rule(self) -> str:
        """The comparison without this problem's numbers."""
        return f"{self.subject} {self.relation} {self.bound or self.limit}"

    def __str__(self) -> str:
        return f"{self.rule}: {self.value:.10g} {self.relation} {self.limit:.10g} is {str(self.holds).lower()}"


class Unsupported(ValueError):
    """A legal problem that the platform refuses. `reason` is a short code, such as "ai_cpu"."""

    def __init__(self, reason: str, detail: str = "", decisions: tuple[Decision, ...] = ()) -> None:
        super().__init__(reason, detail, decisions)
        self.reason, self.detail, self.decisions = reason, detail, decisions

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" + (f" ({self.decisions[-1]})" if self.decisions else "")


class Trace:
    """Makes the comparisons of a rule, and keeps them so that a plan can say why."""

    def __init__(self) -> None:
        self.decisions: tuple[Decision, ...] = ()

    def test(self, subject: str, value: float, relation: str, limit: float, bound: str = "") -> bool:
        self.decisions += (Decision(subject, value, relation, bound, limit),)
        return self.decisions[-1].holds

    def refusal(self, reason: str, detail: str) -> Unsupported:
        return Unsupported(reason, detail, self.decisions)


@dataclass(frozen=True)
class Plan(Split):
    """Ascend's tiling of one problem. `first_pass` is the split of the intermediate, where there is one."""

    key: int
    variant: str
    block_dim: int
    workspace_bytes: int
    sizes: dict[str, int]
    decisions: tuple[Decision, ...]
    first_pass: Split | None = None

    def to_dict(self) -> dict[str, Any]:
        """The plan as plain lists and dictionaries, ready for JSON."""
        return {
            "key": self.key,
            "variant": self.variant,
            "block_dim": self.block_dim,
            "workspace_bytes": self.workspace_bytes,
            "sizes": dict(self.sizes),
            **super().to_dict(),
            **({"first_pass": self.first_pass.to_dict()} if self.first_pass else {}),
        }


def even(n: int, shares: int) -> list[Span]:
    """At most `shares` runs of `n` items, whose lengths differ by at most one, longer runs first."""
    short, extra = divmod(n, shares)
    edges = [at * short + min(at, extra) for at in range(min(n, shares) + 1)]
    return list(pairwise(edges))


def runs(n: int, length: int) -> list[Span]:
    """Runs of `length` out of `n` items, the last one shorter if need be."""
    return [(start, min(start + length, n)) for start in range(0, n, length)]


def one_span_each(spans: Iterable[Span]) -> Blocks:
    return tuple(((span,),) for span in spans)
