"""The bound within which a rounded sum is right."""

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


def wrong_elements(result: np.ndarray, exact: np.ndarray, slack: np.ndarray | float) -> np.ndarray:
    """Where `result` is further from the unrounded `exact` than half a unit in its last place plus `slack`.

    An infinity is right if a value within that bound rounds to it. A NaN is right only for a NaN.
    """
    dtype, largest = result.dtype, np.float64(limits(result.dtype).max)
    with np.errstate(invalid="ignore", over="ignore"):
        got, bound = result.astype(np.float64), ulp(exact, dtype) / 2 + slack
        error = np.abs(got - exact)
        if np.isfinite(error).all():
            return error > bound
        overflows = np.sign(got) * exact + bound >= largest + ulp(np.asarray(largest), dtype) / 2
        close = np.where(np.isinf(got), overflows, error <= bound)
        return ~np.where(np.isfinite(exact), close, (got == exact) | (np.isnan(got) & np.isnan(exact)))
