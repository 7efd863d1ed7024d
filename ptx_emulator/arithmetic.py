"""PTX's arithmetic on arrays with one element for each thread, as the PTX ISA manual defines it."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

_NAMES: dict[str, Any] = {"pred": bool, "f16": "f2", "bf16": ml_dtypes.bfloat16, "f32": "f4", "f64": "f8"}
_NAMES |= {f"{kind}{bits}": f"{code}{bits // 8}" for kind, code in ("bu", "uu", "si") for bits in (8, 16, 32, 64)}
_NAMES |= {"f16x2": np.uint32, "bf16x2": np.uint32}
TYPES = {name: np.dtype(dtype) for name, dtype in _NAMES.items()}

_PLAIN: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "neg": operator.neg, "abs": np.abs,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.invert,
    "min": np.fmin, "max": np.fmax, "copysign": lambda a, b: np.copysign(b, a), "rcp": np.reciprocal,
}  # fmt: skip
_TESTS = {"eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "le": operator.le, "gt": operator.gt}
_TESTS |= {"ge": operator.ge, "lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
_TO_INTEGER: dict[str, Callable[..., Any]] = {"rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil, "rni": np.rint}


def bits(values: np.ndarray) -> np.ndarray:
    return values if values.dtype == bool else values.view(f"u{values.itemsize}")


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind not in "iub"


def wider(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"{dtype.kind}{2 * dtype.itemsize}")


def split(values: np.ndarray, count: int) -> list[np.ndarray]:
    size = values.itemsize // count
    return [(bits(values) >> (8 * size * at)).astype(f"u{size}") for at in range(count)]


def join(parts: Sequence[np.ndarray]) -> np.ndarray:
    size = parts[0].itemsize
    first, *rest = (bits(part).astype(f"u{size * len(parts)}") << (8 * size * at) for at, part in enumerate(parts))
    return sum(rest, first)


def _high_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.itemsize < 8:
        return ((a.astype(wider(a.dtype)) * b) >> (8 * a.itemsize)).astype(a.dtype)
    (a0, a1), (b0, b1) = ([half.astype(np.uint64) for half in split(x, 2)] for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    high = a1 * b1 + (middle >> 32) + ((middle & 0xFFFFFFFF) + a0 * b1 >> 32)
    return (high - np.where(a < 0, bits(b), 0) - np.where(b < 0, bits(a), 0)).view(a.dtype)


def _shift(name: str, a: np.ndarray, count: np.ndarray) -> np.ndarray:
    width = 8 * a.itemsize
    limited = np.minimum(count, width - 1).astype(a.dtype)
    shifted = a << limited if name == "shl" else a >> limited
    return shifted if name == "shr" and a.dtype.kind == "i" else np.where(count < width, shifted, 0)


def _convert(values: np.ndarray, dtype: np.dtype, flags: tuple[str, ...]) -> np.ndarray:
    rounding = next((_TO_INTEGER[flag] for flag in flags if flag in _TO_INTEGER), np.asarray)
    if is_float(dtype):
        return rounding(values).astype(dtype)
    if is_float(values.dtype):  # saturates, and a NaN gives zero
        whole = rounding(np.nan_to_num(values.astype(np.float64), nan=0)).astype(np.longdouble)
        return np.clip(whole, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    return values.astype(dtype)


def _compare(test: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if not is_float(a.dtype):
        return _TESTS[test](a, b)
    unordered = np.isnan(a) | np.isnan(b)
    if test in ("nan", "num"):
        return unordered == (test == "nan")
    return _TESTS[test[:2]](a, b) & ~unordered | unordered & test.endswith("u")


def _permute_bytes(a: np.ndarray, b: np.ndarray, selector: np.ndarray) -> np.ndarray:
    pool, picked = join(np.broadcast_arrays(a, b)), []
    for at in range(4):
        choice = (selector >> 4 * at).astype(np.uint64)
        byte = (pool >> 8 * (choice & 7)).astype(np.uint8)
        picked.append(np.where(choice & 8, (byte >> 7) * 255, byte))
    return join(picked)


def _on_floats(name: str, values: list[np.ndarray]) -> np.ndarray:
    dtype = values[0].dtype
    if name == "fma":
        wide: np.dtype = np.dtype(np.longdouble if dtype == np.float64 else np.float64)
        a, b, c = (value.astype(wide) for value in values)
        return (a * b + c).astype(dtype)
    exact = [value.astype(np.float32) if dtype.itemsize == 2 else value for value in values]
    return (operator.truediv if name == "div" else _PLAIN[name])(*exact).astype(dtype)


def evaluate(
    name: str, flags: tuple[str, ...], read: Callable[[int, np.dtype], np.ndarray], sources: int
) -> np.ndarray:
    """The value of one instruction. `read(at, dtype)` gives operand `at` of its `sources`."""
    types = [flag for flag in flags if flag in TYPES]
    dtype, u32 = TYPES[types[-1]], TYPES["u32"]
    if {"ftz", "sat", "cc", "rz", "rm", "rp", "relu", "NaN"} & set(flags):
        raise NotImplementedError
    if name == "cvt" and types[0].endswith("x2"):
        return join(np.broadcast_arrays(*(read(at, dtype).astype(TYPES[types[0][:-2]]) for at in (1, 0))))
    if name == "cvt":
        return _convert(read(0, dtype), TYPES[types[0]], flags)
    if name in ("mov", "cvta"):
        return read(0, dtype)
    if name == "selp":
        return np.where(read(2, TYPES["pred"]), read(0, dtype), read(1, dtype))
    if name == "setp" and len(flags) == 2:
        return _compare(flags[0], read(0, dtype), read(1, dtype))
    if name in ("shl", "shr"):
        return _shift(name, read(0, dtype), read(1, u32))
    if name == "bfe":
        start, length, width = read(1, u32), read(2, u32), 8 * dtype.itemsize
        stop = np.minimum(start + length, width)
        return _shift("shr", _shift("shl", read(0, dtype), width - stop), width - stop + start)
    if name == "bfi":
        field = _shift("shl", _shift("shl", np.ones(1, dtype), read(3, u32)) - 1, read(2, u32))
        return read(1, dtype) & ~field | _shift("shl", read(0, dtype), read(2, u32)) & field
    if name == "shf":
        pair = join(np.broadcast_arrays(read(0, u32), read(1, u32)))
        count = np.minimum(read(2, u32), 32) if "clamp" in flags else read(2, u32) & 31
        return (pair << count >> 32 if "l" in flags else pair >> count).astype(u32)
    if name == "prmt" and len(flags) == 1:
        return _permute_bytes(*(read(at, u32) for at in range(3)))
    if name in ("mul", "mad") and not is_float(dtype) and not types[-1].endswith("x2"):
        a, b = read(0, dtype), read(1, dtype)
        product = a.astype(wider(dtype)) * b if "wide" in flags else _high_product(a, b) if "hi" in flags else a * b
        return product + read(2, product.dtype) if name == "mad" else product

    if name not in _PLAIN and name not in ("fma", "div", "rem"):
        raise NotImplementedError
    values = [read(at, dtype) for at in range(sources)]
    if types[-1].endswith("x2"):
        halves = zip(*(split(value, 2) for value in values), strict=True)
        return join([_on_floats(name, [part.view(TYPES[types[-1][:-2]]) for part in half]) for half in halves])
    if is_float(dtype):
        return _on_floats(name, values)
    if name in ("div", "rem"):  # towards zero
        remainder = np.fmod(*values)
        return remainder if name == "rem" else (values[0] - remainder) // values[1]
    return _PLAIN[name](*values)
