"""Judges a result against the float64 reference, and finds where its errors lie."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reference.accuracy import Errors, limits, summing_error
from tilebridge.judging.expectation import Box, Expectation
from tiling import checks

TOLERANCES = ("strict", "rounding")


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
    expectation: Expectation, result: np.ndarray, tolerance: Tolerance, progress: Callable[[float], None]
) -> tuple[dict[str, Any], np.ndarray]:
    """The figures for `result`, and which of its elements are wrong."""
    wrong, tallies, boxes = np.zeros(result.shape, bool), [], len(expectation.boxes())
    for tally in expectation.each_box(lambda box: _tally(expectation, box, np.asarray(result[box]), tolerance, wrong)):
        tallies.append(tally)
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
    return figures, wrong


def _for_json(value: float) -> float | str:
    return float(value) if math.isfinite(value) else str(value)


@np.errstate(all="ignore")
def _tally(expectation: Expectation, box: Box, result: np.ndarray, tolerance: Tolerance, flags: np.ndarray) -> _Tally:
    part, total = expectation.terms(box)
    sums, floating = expectation.problem.sums, result.dtype.name in checks.SUMMED_DTYPES
    part = part.astype(np.float64) if floating else part  # once: numpy is slow in 16 bits
    expected = np.asarray(total(part))
    errors = Errors(result, expected.astype(np.float64, copy=False))
    got, exact, error = errors.got, errors.exact, errors.absolute
    extra = tolerance.atol + tolerance.rtol * np.abs(exact) if tolerance.rtol else tolerance.atol

    if not sums:  # a copy has no excuse
        differs = (got != exact) & ~(np.isnan(got) & np.isnan(exact)) if floating else result != expected
        wrong = gross = differs & ~((error <= extra) & (error > 0) & np.isfinite(error))
    else:
        wrong = gross = errors.wrong(extra)
        if wrong.any():  # only now do the terms' magnitudes matter
            terms, magnitudes = expectation.term_counts(box), total(np.asarray(np.abs(part)))
            strict = summing_error(terms, np.ones(()), result.dtype)
            each_addition = np.maximum(terms - 1, 0) * (float(limits(result.dtype).eps) / 2)
            gross = errors.wrong(extra + (strict + each_addition) * magnitudes)
            wrong = gross if tolerance.name == "rounding" else errors.wrong(extra + strict * magnitudes)

    worst, counts = None, np.zeros(4, int)
    if wrong.any():
        flags[box] = wrong
        nans = not errors.all_finite and np.isnan(got) != np.isnan(exact)
        counts[:] = [np.count_nonzero(mask) for mask in (wrong, gross, wrong & expectation.at_border(box), nans)]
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
