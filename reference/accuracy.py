"""The bound within which a rounded sum is right."""

import ml_dtypes
import numpy as np
import numpy.typing as npt


def ulp(values: np.ndarray, dtype: npt.DTypeLike) -> np.ndarray:
    """The spacing of `dtype` at each of the float64 `values`; beyond its range, the spacing at its largest value."""
    info = ml_dtypes.finfo(dtype)
    magnitude = np.clip(np.nan_to_num(np.abs(values)), float(info.smallest_normal), float(info.max))
    return np.ldexp(1.0, np.frexp(magnitude)[1] - 1 - int(info.nmant))


def summing_error(terms: np.ndarray, magnitudes: np.ndarray, dtype: npt.DTypeLike) -> np.ndarray:
    """What summing may lose, for sums of so many `terms`, whose absolute values add up to `magnitudes`."""
    return terms * (2.0**-53 if np.dtype(dtype) == np.float64 else 2.0**-24) * magnitudes


def wrong_elements(result: np.ndarray, exact: np.ndarray, slack: np.ndarray | float) -> np.ndarray:
    """Where `result` is further from the unrounded `exact` than half a unit in its last place plus `slack`.

    An infinity is right if a value within that bound rounds to it. A NaN is right only for a NaN.
    """
    dtype, got = result.dtype, result.astype(np.float64)
    largest = np.float64(ml_dtypes.finfo(dtype).max)
    with np.errstate(invalid="ignore", over="ignore"):
        bound = ulp(exact, dtype) / 2 + slack
        overflows = np.sign(got) * exact + bound >= largest + ulp(np.asarray(largest), dtype) / 2
        close = np.where(np.isinf(got), overflows, np.abs(got - exact) <= bound)
        return ~np.where(np.isfinite(exact), close, (got == exact) | (np.isnan(got) & np.isnan(exact)))
