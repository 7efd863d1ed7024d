"""Judges a result against the float64 reference, and finds where its errors lie."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from reference.accuracy import Errors
from tilebridge.families.base import Box
from tilebridge.judging.allowances import Sums
from tilebridge.judging.expectation import Expectation, Terms
from tilebridge.judging.ownership import blank_blocks
from tiling import checks
from tiling.splits import Split

TOLERANCES = ("strict", "rounding")
ROUNDING, GROSS = 1, 2  # the kinds of error; 0 is none
_LONGEST_GUESSED = 2**16  # terms: replaying a longer sum for each slip would take many times as long as the verdict


@dataclass(frozen=True)
class Tolerance:
    """Our own bound, or one that allows a rounding to the dtype at every addition; plus `rtol` and `atol`."""

    name: str = "strict"
    rtol: float = 0.0
    atol: float = 0.0

    def __post_init__(self) -> None:
        checks.choice("tolerance", self.name, TOLERANCES)
        if not (0 <= self.rtol < math.inf and 0 <= self.atol < math.inf):
            raise ValueError(f"rtol and atol must be finite and not negative, got {self.rtol} and {self.atol}")


class _Tally(NamedTuple):
    """The figures of one box."""

    counts: np.ndarray  # wrong, gross, at a border, mismatched NaNs
    largest: np.ndarray  # absolute, relative and ULP error
    products: np.ndarray  # for the cosine
    worst: tuple[float, tuple[int, ...], float, float] | None  # error, index, got, expected


def judge(
    expectation: Expectation,
    result: np.ndarray,
    tolerance: Tolerance,
    split: Split | None,
    progress: Callable[[float], None],
) -> tuple[dict[str, Any], np.ndarray]:
    """The figures for `result`, and the kind of error of each element."""
    kinds, tallies, boxes = np.zeros(result.shape, np.uint8), [], len(expectation.boxes())
    blank = blank_blocks(split, result)

    def tally(box: Box) -> _Tally:
        return _tally(expectation.terms(box), np.asarray(result[box]), tolerance, blank[box], kinds)

    for each in expectation.each_box(tally):
        tallies.append(each)
        progress(len(tallies) / boxes)

    count, gross, border, nans = map(int, sum((tally.counts for tally in tallies), np.zeros(4, int)))
    absolute, relative, ulps = np.max([np.zeros(3), *(tally.largest for tally in tallies)], axis=0)
    dot, *squares = map(float, sum((tally.products for tally in tallies), np.zeros(3)))
    norms = math.sqrt(squares[0]) * math.sqrt(squares[1])
    figures: dict[str, Any] = {
        "passed": count == 0,
        "wrong_elements": count,
        "gross_errors": gross,
        "rounding_errors": count - gross,
        "max_abs_error": _for_json(absolute),
        "max_rel_error": _for_json(relative),
        "max_ulp_error": _for_json(ulps),
        "cosine": _for_json(np.clip(dot / norms, -1, 1) if norms else float(not any(squares))),
        "nan_mismatches": nans,
    }
    if count:
        _, index, got, expected = max((tally.worst for tally in tallies if tally.worst), key=lambda worst: worst[0])
        figures |= {"worst_index": list(index), "worst_got": _for_json(got), "worst_expected": _for_json(expected)}
        region = "border" if border == count else "both" if border else "interior"
        figures |= {"region": region, "wrong_at_border": border, "wrong_in_interior": count - border}
    return figures, kinds


@np.errstate(all="ignore")
def fits(expectation: Expectation, result: np.ndarray, tolerance: Tolerance, first: list[int]) -> bool:
    """Whether `result` has no gross error. It looks at the element `first` first, and stops at any."""
    boxes, blank = expectation.boxes(), np.broadcast_to(False, result.shape)
    tolerance = replace(tolerance, name="rounding")
    near = tuple(slice(at, at + 1) for at in first)
    found = (
        _classify(expectation.terms(box), np.asarray(result[box]), tolerance, blank[box], _LONGEST_GUESSED)
        for box in [near, *boxes]
    )
    return not any(gross.any() for _, _, gross in found)


def _for_json(value: float) -> float | str:
    return float(value) if math.isfinite(value) else str(value)


def _classify(
    terms: Terms, result: np.ndarray, tolerance: Tolerance, blank: np.ndarray, longest: float = math.inf
) -> tuple[Errors, np.ndarray, np.ndarray]:
    """The errors, where they are too large, and where they are gross."""
    expected = terms.total()
    errors = Errors(result, expected.astype(np.float64, copy=False))
    got, exact, error = errors.got, errors.exact, errors.absolute
    extra = tolerance.atol + tolerance.rtol * np.abs(exact) if tolerance.rtol else tolerance.atol
    if not terms.family.problem.sums:  # a copy has no excuse
        floating = result.dtype.name in checks.SUMMED_DTYPES
        differs = (got != exact) & ~(np.isnan(got) & np.isnan(exact)) if floating else result != expected
        wrong = gross = differs & ~((error <= extra) & (error > 0) & np.isfinite(error))
    elif (wrong := (gross := errors.wrong(extra))).any():  # only now do the terms' magnitudes matter
        sums = Sums(terms, errors, extra, blank, longest)
        wrong = gross = sums.wrong(rounds_often=True)
        if tolerance.name == "strict":
            wrong = sums.wrong(rounds_often=False)
            gross &= wrong
    return errors, wrong, gross


@np.errstate(all="ignore")
def _tally(terms: Terms, result: np.ndarray, tolerance: Tolerance, blank: np.ndarray, kinds: np.ndarray) -> _Tally:
    errors, wrong, gross = _classify(terms, result, tolerance, blank)
    got, exact, error, box = errors.got, errors.exact, errors.absolute, terms.box
    worst, counts, floating = None, np.zeros(4, int), result.dtype.name in checks.SUMMED_DTYPES
    if wrong.any():
        kinds[box] = np.add(wrong, gross, dtype=np.uint8)
        nans = not errors.all_finite and np.isnan(got) != np.isnan(exact)
        counts[:] = [np.count_nonzero(mask) for mask in (wrong, gross, wrong & terms.at_border(), nans)]
        badness = error * wrong if errors.all_finite and floating else np.where(wrong, np.fmin(error, np.inf), -1)
        at = np.unravel_index(badness.argmax(), badness.shape)
        index = tuple(int(offset) + span.start for offset, span in zip(at, box, strict=True))
        worst = float(badness[at]), index, float(got[at]), float(exact[at])

    if not errors.all_finite:  # the sizes of errors are taken where both values are finite
        finite = np.isfinite(got) & np.isfinite(exact)
        got, exact, error = (np.where(finite, values, 0.0) for values in (got, exact, error))
    largest = np.array([error.max(), 0.0, 0.0])
    if largest[0]:
        relative = np.asarray(error / exact)
        relative[exact == 0] = 0
        largest[1] = max(relative.max(), -relative.min())
        largest[2] = np.max(error / errors.ulp) if floating else largest[0]
    products = [np.einsum("i,i", a.ravel(), b.ravel()) for a, b in ((got, exact), (got, got), (exact, exact))]
    return _Tally(counts, largest, np.array(products), worst)
