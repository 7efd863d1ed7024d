"""Finds a small problem for every key, and the problems on either side of each threshold, by asking the rules.

A *series* is a problem with one free length. Bisection finds each length at which a rule's answer changes.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement, pairwise, product
from typing import Any, NamedTuple

from tilebridge.cases.case import DEFAULT_PLATFORM, Case, describe_platform
from tilebridge.commands.explanation import cores_for
from tiling import Plan, Platform, Unsupported, checks
from tiling.ascend import RULES
from tiling.ascend.plans import DTYPE_DIGIT

Series = Callable[[int], dict[str, Any]]

_LENGTHS = [2**power for power in range(0, 29, 2)]


def _resize(shape: tuple[int, ...], size: tuple[int, ...], layout: str, scales: Any = None) -> dict[str, Any]:
    return {"input_shape": shape, "output_size": size, "layout": layout, "scales": scales}


def _unfold(shape: tuple[int, ...], size: int, step: int) -> dict[str, Any]:
    return {"input_shape": shape, "dim": 1, "size": size, "step": step}


def _pad(height: int, width: int, depth_pad: int) -> dict[str, Any]:
    return {"input_shape": (2, 1, 2, height, width), "pad": (1, 1, 1, 1, depth_pad, 0)}


_SERIES: dict[str, list[Series]] = {
    "upsample_nearest": [
        lambda n: _resize((1, 2, 2, 2), (4, 4), "contiguous" if n == 1 else "channels_last"),
        lambda n: _resize((1, 2, n, 2), (4, 4), "channels_last"),
        lambda n: _resize((1, n + 1, 2, 1), (4, 1), "channels_last"),
        lambda n: _resize((1, n + 1, 1, 1), (4, 2), "channels_last"),
        lambda n: _resize((1, 2, 1, n), (2, n), "channels_last"),
        lambda n: _resize((1, 2, 1, n), (2, 8), "channels_last"),
    ],
    "upsample_nearest2d_grad": [
        lambda n: _resize((2, 1, 2, 2), (n + 2, 4), "contiguous"),
        lambda n: _resize((2, 1, 2, 2), (n + 1, 4), "contiguous"),
        lambda n: _resize((2, 1, 2, 2), (4, n + 1), "contiguous"),
        lambda n: (
            _resize((2, 1, 2, 2, 16), (2, 3), "nc1hwc0") if n > 1 else _resize((2, 1, 2, 2), (4, 3), "contiguous")
        ),
        lambda n: _resize((2, 1, 2, 4, 16), (2, n + 3), "nc1hwc0"),
        lambda n: _resize((2, 1, 2, min(n + 3, 5), 16), (2, 2), "nc1hwc0"),
        lambda n: _resize((2, 1, 2, 4, 16), (2, 4), "nc1hwc0", (1.0, 1 + (n - 1) / 8)),
        lambda n: _resize((2, 1, 2, 4, 16), (2, 2), "nc1hwc0", (1.0, 0.5 + min(n - 1, 1) / 8)),
    ],
    "unfold_grad": [
        lambda n: _unfold((2, n + 2), n + 1, 1),
        lambda n: _unfold((2, 2 * n), n, n),
        lambda n: _unfold((2, n + 2), 2, n),
        lambda n: _unfold((2, n + 2, 2), n + 1, 1),
        lambda n: _unfold((2, 2 * n, 2), n, n),
        lambda n: _unfold((2, 4, 2, 2)[: n + 1], 2, 1),
    ],
    "circular_pad_grad": [
        lambda n: _pad(n, 14, 0),
        lambda n: _pad(n, 14, 1),
        lambda n: _pad(1, n, 0),
        lambda n: _pad(2, 2, min(n - 1, 1)),
    ],
    "reflection_pad3d_grad": [
        lambda n: _pad(2, n + 1, 1),
        lambda n: _pad(31, n + 1, 1),
        lambda n: _pad(n + 1, 1024, 1),
        lambda n: _pad(n + 1, n + 1, 1),
    ],
}


class _Probe(NamedTuple):
    case: Case
    outcome: Plan | Unsupported

    @property
    def answers(self) -> list[tuple[str, bool]]:
        return [(decision.rule, decision.holds) for decision in self.outcome.decisions]

    @property
    def elements(self) -> int:
        return math.prod(self.case.problem.input_shape) + math.prod(self.case.problem.output_shape)

    @property
    def alone(self) -> bool:
        """Whether one block does all the work, so that the problem would not test the split."""
        return isinstance(self.outcome, Plan) and sum(map(bool, self.outcome.blocks)) < 2

    @property
    def verdict(self) -> dict[str, Any]:
        return {"key": self.outcome.key} if isinstance(self.outcome, Plan) else {"refused": self.outcome.reason}

    def side(self, at: int) -> dict[str, Any]:
        return {**self.verdict, "problem": self.case.keywords(), "why": str(self.outcome.decisions[at])}


def keys(op: str | None = None, platform: str | Platform = DEFAULT_PLATFORM) -> dict[str, Any]:
    """Every key of `op`, or of all operators, that `platform` reaches; and pairs of problems around each threshold."""
    report: dict[str, Any] = {"platform": describe_platform(platform), "keys": [], "thresholds": [], "refused": {}}
    for name in RULES if op is None else [checks.choice("op", op, RULES)]:
        found = [pair for dtype in DTYPE_DIGIT for f in _SERIES[name] for pair in _search(name, dtype, f, platform)]
        found.sort(key=lambda pair: (pair[0].verdict == pair[1].verdict, pair[1].elements))
        smallest: dict[int, dict[str, Any]] = {}
        for case, plan in sorted((probe for pair in found for probe in pair), key=lambda p: (p.alone, p.elements)):
            if isinstance(plan, Plan):
                entry = {"op": name, "key": plan.key, "variant": plan.variant, "problem": case.keywords()}
                smallest.setdefault(plan.key, entry | {"blocks": len(plan.blocks)})
        if not smallest:
            report["refused"][name] = str(found[0][0].outcome)
        report["keys"] += [smallest[key] | _on_every_core(smallest[key], platform) for key in sorted(smallest)]
        report["thresholds"] += _thresholds(name, found)
    return report


def _on_every_core(entry: dict[str, Any], platform: str | Platform) -> dict[str, Any]:
    """The smallest problem found, by stretching one or two axes, that keeps the key and occupies the most cores."""
    cores, small = cores_for(entry["key"], platform)[1], entry["problem"]
    found = []
    for axes, factor in product(
        combinations_with_replacement(range(len(small["input_shape"])), 2), (cores, 16 * cores)
    ):
        problem = {name: list(value) if isinstance(value, list) else value for name, value in small.items()}
        for axis in set(axes):
            problem["input_shape"][axis] *= factor
            if 0 <= axis - 2 < len(problem.get("output_size", ())):
                problem["output_size"][axis - 2] *= factor
        with contextlib.suppress(ValueError):
            plan = (case := Case.of(entry["op"], **problem)).plan(platform)
            if plan.key == entry["key"]:
                found.append((-sum(map(bool, plan.blocks)), _Probe(case, plan).elements, problem))
    blocks, _, problem = min(found, key=lambda each: each[:2])
    return {"every_core": {"problem": problem, "blocks": -blocks, "cores": cores}}


def _search(op: str, dtype: str, series: Series, platform: str | Platform) -> Iterator[tuple[_Probe, _Probe]]:
    """The first of the series, paired with itself, and then the neighbours between which an answer changes."""

    def probe(n: int) -> _Probe:
        case = Case.of(op, dtype=dtype, **series(n))
        try:
            return _Probe(case, case.plan(platform))
        except Unsupported as refusal:
            return _Probe(case, refusal)

    def changes(low: int, below: _Probe, high: int, above: _Probe) -> Iterator[tuple[_Probe, _Probe]]:
        if below.answers == above.answers:
            return
        if high == low + 1:
            yield below, above
            return
        middle = (low + high) // 2
        between = probe(middle)
        yield from changes(low, below, middle, between)
        yield from changes(middle, between, high, above)

    probes = [(n, probe(n)) for n in _LENGTHS]
    yield probes[0][1], probes[0][1]
    for lower, upper in pairwise(probes):
        yield from changes(*lower, *upper)


def _thresholds(op: str, pairs: list[tuple[_Probe, _Probe]]) -> list[dict[str, Any]]:
    """The first of `pairs` for each rule and dtype."""
    thresholds: dict[tuple[str, str], dict[str, Any]] = {}
    for below, above in pairs:
        for at, ((rule, holds), other) in enumerate(zip(below.answers, above.answers, strict=False)):
            if other == (rule, not holds):
                entry = {"op": op, "rule": rule, "below": below.side(at), "above": above.side(at)}
                thresholds.setdefault((rule, below.case.problem.dtype), entry)
            if other != (rule, holds):
                break
    return [thresholds[key] for key in sorted(thresholds)]
