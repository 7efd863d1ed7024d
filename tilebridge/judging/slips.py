"""The usual ways to misstate a dump. One that explains it is a likelier cause than a broken core."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tilebridge.cases import array_files
from tilebridge.cases.case import Case
from tilebridge.judging.expectation import Expectation
from tilebridge.judging.verdicts import Tolerance, fits
from tiling import checks

_HALVES = ("bfloat16", "float16")
_UNRELATED = 0.5  # of the elements that are not zero are gross, and the other way round
_MOST_TERMS = 2**20  # that are added in all, to try other arguments on the worst element
_CHANCE = 4  # standard deviations of the cosine of unrelated values


class Evidence(NamedTuple):
    case: Case
    operand: np.ndarray
    dump: np.ndarray
    seed: int | None  # if the operand was drawn here


def likely_cause(evidence: Evidence, figures: dict[str, Any], tolerance: Tolerance) -> str | None:
    if not figures["gross_errors"]:
        return None
    for cause, other in itertools.chain(_restatements(evidence), _rereadings(evidence)):
        if fits(Expectation(other.case, other.operand), other.dump, tolerance, figures["worst_index"]):
            return cause
    if evidence.seed is not None and _is_unrelated(evidence, figures):
        return f"it has nothing in common with the result for seed {evidence.seed}: give its operand as --input"
    return None


def _is_unrelated(evidence: Evidence, figures: dict[str, Any]) -> bool:
    count, cosine = int(np.count_nonzero(evidence.dump)), figures["cosine"]
    if figures["nan_mismatches"] or isinstance(cosine, str) or not 0 < _UNRELATED * count <= figures["gross_errors"]:
        return False
    mostly_blank = count < _UNRELATED * figures["gross_errors"]
    return not mostly_blank and abs(cosine) < min(_CHANCE / min(evidence.operand.size or 1, count) ** 0.5, 0.9)


def _restatements(evidence: Evidence) -> Iterator[tuple[str, Evidence]]:
    case, terms = evidence.case, evidence.operand.size // evidence.dump.size + 1
    for cause, keywords in itertools.islice(case.family.slips(), max(_MOST_TERMS // terms, 4)):
        yield cause, evidence._replace(case=Case.of(case.op, **case.keywords() | keywords))


def _rereadings(evidence: Evidence) -> Iterator[tuple[str, Evidence]]:
    case, operand, dump, seed = evidence
    layout, dtype = case.problem.layout, case.problem.dtype
    if dump.ndim >= 3 and operand.ndim == dump.ndim and layout != "nc1hwc0":
        for read, saved in (("contiguous", "channels_last"), ("channels_last", "contiguous")):
            given, result = (array_files.from_flat(array_files.to_flat(a, read), a.shape, saved) for a in evidence[1:3])
            advice = f"in the {saved} layout, and read as {read}: see --layout"
            yield f"it is saved {advice}", evidence._replace(dump=result)
            yield f"it and the input are saved {advice}", evidence._replace(operand=given, dump=result)
            yield f"the input is saved {advice}", evidence._replace(operand=given)

    for name in _HALVES if dtype in checks.SUMMED_DTYPES else ():
        other = Case(case.op, replace(case.problem, dtype=name))
        with np.errstate(over="ignore"):
            result = dump.view(other.dtype) if dtype in _HALVES else dump.astype(other.dtype)
            if name == dtype or not (dtype in _HALVES or np.array_equal(result, dump, equal_nan=True)):
                continue
            operands = [operand.astype(other.dtype) if seed is None else other.random_operand(seed)]
        operands += [operand.view(other.dtype)] if dtype in _HALVES else []
        cause = f"it is {name} {'read' if dtype in _HALVES else 'saved'} as {dtype}: say --dtype {name}"
        yield from ((cause, Evidence(other, given, result, seed)) for given in operands)
