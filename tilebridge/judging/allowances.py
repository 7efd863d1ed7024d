"""How far honest additions can take a sum from its exact value.

The worst case grows with the square of the number of terms, and the sum itself may grow only with its root. So for
long sums the worst case would excuse anything, and narrower allowances hold as well. docs/comparing.md has them.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from reference.accuracy import Errors, limits, summing_error
from tilebridge.judging.expectation import Terms

_HARMLESS = 2.0**-8  # of the terms' norm: a worst case below this hides nothing
_CHANCE_OF_SUM, _CHANCE_OF_NORM = 1.5, 3  # each over six standard deviations of the rounding errors
_WANDERS, _LEANS = 3, 5  # norms: how far a partial sum strays by chance, and how far a whole sum never does
_MOST = 0.25  # of the sum and the norm


class _Replay(NamedTuple):
    """The terms added one by one."""

    sums: list[np.ndarray]  # rounded at every addition, first to last and last to first
    furthest: np.ndarray  # the largest exact partial sum


class Sums:
    """The sums of one box. `blank` marks those in a block of nothing but zeros. None past `longest` is replayed."""

    def __init__(
        self, terms: Terms, errors: Errors, extra: np.ndarray | float, blank: np.ndarray, longest: float
    ) -> None:
        self.terms, self.errors, self.extra, self.blank, self.longest = terms, errors, extra, blank, longest
        self._counts, self._magnitudes = terms.counts(), terms.total(np.abs)

    @cached_property
    def _norms(self) -> np.ndarray:
        return np.sqrt(self.terms.total(np.square))

    def wrong(self, rounds_often: bool) -> np.ndarray:
        """For additions in float32 (float64 for float64), or with `rounds_often` in the result's own dtype."""
        if not self.terms.family.products:
            return self._wrong(rounds_often, self.extra)
        underflow = self._counts * (2.0**-1074 if self.errors.dtype == np.float64 else 2.0**-149)
        wrong = self._wrong(rounds_often, self.extra + underflow)
        if rounds_often and wrong.any():
            drift = np.minimum(self.terms.drift(np.abs), _CHANCE_OF_NORM * np.sqrt(self.terms.drift(np.square)))
            wrong = self._wrong(rounds_often, self.extra + underflow + np.where(self.blank, 0, drift))
        return wrong

    def _wrong(self, rounds_often: bool, extra: np.ndarray | float) -> np.ndarray:
        errors, counts, exact = self.errors, self._counts, np.abs(self.errors.exact)
        adds_in = np.dtype(errors.dtype if rounds_often or errors.dtype == np.float64 else np.float32)
        unit = float(limits(adds_in).eps) / 2
        each_addition = np.maximum(counts - 1, 0) * unit * rounds_often
        worst = (summing_error(counts, np.ones(()), errors.dtype) + each_addition) * self._magnitudes
        wrong = errors.wrong(extra + worst)
        if counts.max() * (counts.max() + 1) ** 0.5 * unit * 2 <= _HARMLESS and not self.blank.any():
            return wrong

        norms = self._norms
        chance = unit * np.sqrt(counts) * (_CHANCE_OF_SUM * exact + _CHANCE_OF_NORM * norms)
        most = np.where(self.blank, 0, _MOST * (exact + norms))
        likely = np.maximum(chance, _HARMLESS * norms)
        doubtful = errors.wrong(extra + np.minimum(likely, most)) & ~wrong
        if not doubtful.any() or counts.max() > self.longest:
            return wrong | doubtful

        replay = self._replay(doubtful, adds_in)
        leaning = counts * unit * np.maximum(replay.furthest - _WANDERS * norms, 0)  # then roundings may all agree
        doubtful &= errors.wrong(extra + np.minimum(likely + leaning, most))
        for replayed in replay.sums:
            kept = replayed / errors.exact
            stalled = (exact > _LEANS * norms) & (kept > 0) & (kept < 1 - _MOST / 2)
            share = errors.got / errors.exact
            doubtful &= ~(stalled & (kept / 2 <= share) & (share <= 1))
            doubtful &= errors.got != replayed.astype(errors.dtype).astype(np.float64)
        return wrong | doubtful

    def _replay(self, chosen: np.ndarray, dtype: np.dtype) -> _Replay:
        sums = [np.zeros(chosen.size, dtype), np.zeros(chosen.size, dtype)]
        reached, furthest = np.zeros(chosen.size), np.zeros(chosen.size)
        for direction, rounded in zip((1, -1), sums, strict=True):
            for slab in self.terms.slabs(direction):
                places, values = slab.addends()
                kept = chosen.ravel()[places]
                places, values = places[kept][::direction], values[kept][::direction]
                np.add.at(rounded, places, values.astype(dtype))
                if direction == 1 and places.size:
                    order = np.argsort(places, kind="stable")
                    places, running = places[order], np.cumsum(values[order])
                    firsts = np.flatnonzero(np.diff(places, prepend=-1))
                    before = reached[places[firsts]] - (running[firsts] - values[order[firsts]])
                    partial = running + np.repeat(before, np.diff(firsts, append=places.size))
                    np.maximum.at(furthest, places, np.abs(partial))
                    reached += np.bincount(places, values[order], chosen.size)
        shape = chosen.shape
        return _Replay([each.astype(np.float64).reshape(shape) for each in sums], furthest.reshape(shape))
