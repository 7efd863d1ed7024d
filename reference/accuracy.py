"""The bound within which a rounded sum is right."""

from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt

_EXPONENT_BITS = 0x7FF << 52


def limits(dtype: npt.DTypeLike) -> Any:
    """`numpy.finfo`, for bfloat16 too."""
    import ml_dtypes  # on demand: it can take longer to import than a whole `tilebridge explain` may

    return ml_dtypes.finfo(dtype)


def ulp(values: np.ndarray, dtype: npt.DTypeLike) -> np.ndarray:
    """The spacing of `dtype` at each of the float64 `values`; beyond its range, the spacing at its largest value."""
    info = limits(dtype)
    power_of_two = (np.asarray(values).view(np.int64) & _EXPONENT_BITS).view(np.float64)
    return np.clip(power_of_two, float(info.smallest_normal), 2.0 ** (info.maxexp - 1)) * float(info.eps)


def summing_error(terms: np.ndarray, magnitudes: np.ndarray, dtype: npt.DTypeLike) -> np.ndarray:
    """What summing may lose, for sums of so many `terms`, whose absolute values add up to `magnitudes`."""
    return terms * (2.0**-53 if np.dtype(dtype) == np.float64 else 2.0**-24) * magnitudes


class Errors:
    """A result beside its unrounded value, ready to be held to one bound or several."""

    @np.errstate(invalid="ignore", over="ignore")
    def __init__(self, result: np.ndarray, exact: np.ndarray) -> None:
        self.dtype, self.got, self.exact = result.dtype, result.astype(np.float64), exact
        self.absolute = np.abs(self.got - exact)
        self.all_finite = bool(np.isfinite(self.absolute.max(initial=0)))

    @cached_property
    def ulp(self) -> np.ndarray:
        return ulp(self.exact, self.dtype)

    @cached_property
    def _beyond_rounding(self) -> np.ndarray:
        return self.absolute - self.ulp / 2

    @np.errstate(invalid="ignore", over="ignore")
    def wrong(self, slack: np.ndarray | float) -> np.ndarray:
        """Where the result is further from the exact value than half a unit in its last place plus `slack`.

        An infinity is right if a value within that bound rounds to it. A NaN is right only for a NaN.
        """
        if self.all_finite:
            return self._beyond_rounding > slack
        got, exact, largest = self.got, self.exact, np.float64(limits(self.dtype).max)
        overflows = np.sign(got) * exact + self.ulp / 2 + slack >= largest + ulp(np.asarray(largest), self.dtype) / 2
        close = np.where(np.isinf(got), overflows, self._beyond_rounding <= slack)
        return ~np.where(np.isfinite(exact), close, (got == exact) | (np.isnan(got) & np.isnan(exact)))
