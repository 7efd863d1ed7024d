"""Turns arguments as callers give them into plain Python values, or says what is wrong with them."""

import numbers
import operator
import reprlib
import sys
from collections.abc import Collection
from typing import Any

MAX_AXIS = 2**31 - 1
MAX_RANK = 32

SUMMED_DTYPES = ("float32", "float16", "bfloat16", "float64")
_DTYPES_BY_SIZE = {
    1: "bool int8 uint8 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu",
    2: "float16 bfloat16 int16 uint16",
    4: "float32 int32 uint32",
    8: "float64 int64 uint64",
}
ELEMENT_BYTES = {name: size for size, names in _DTYPES_BY_SIZE.items() for name in names.split()}


class Refusal(Exception):
    """A deliberate no to an argument. Any other exception is a fault, and must never pass for one."""


class RefusedValueError(Refusal, ValueError):
    pass


class RefusedTypeError(Refusal, TypeError):
    pass


def choice(name: str, value: Any, valid: Collection[str]) -> str:
    if not isinstance(value, str):
        raise RefusedTypeError(f"{name} must be a string, one of {', '.join(valid)}; got {reprlib.repr(value)}")
    if value not in valid:
        raise RefusedValueError(f"{name} must be one of {', '.join(valid)}; got {reprlib.repr(value)}")
    return value


def either(values: tuple[int, ...]) -> str:
    return " or ".join(map(str, values))


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool) or type(value).__name__ in ("bool", "bool_")  # Python's or numpy's


def flag(name: str, value: Any) -> bool:
    if not _is_bool(value):
        raise RefusedTypeError(f"{name} must be True or False, got {reprlib.repr(value)}")
    return bool(value)


def integer(name: str, value: Any) -> int:
    try:
        number = None if _is_bool(value) else operator.index(value)
    except TypeError:
        number = None
    if number is None:
        raise RefusedTypeError(f"{name} must be an integer, got {reprlib.repr(value)}")
    if not -(2**63) <= number < 2**63:
        raise RefusedValueError(f"{name} must fit in 64 bits, got an integer of {number.bit_length()} bits")
    return number


def is_sequence(value: Any) -> bool:
    """Whether it is a tuple, list, range or one-dimensional array."""
    if isinstance(value, (tuple, list, range)):
        return True
    return not isinstance(value, (int, float)) and getattr(value, "ndim", None) == 1


def integers(name: str, values: Any, most: int = MAX_RANK) -> tuple[int, ...]:
    if not is_sequence(values):
        raise RefusedTypeError(f"{name} must be a sequence of integers, got {reprlib.repr(values)}")
    if len(values) > most:
        raise RefusedValueError(f"{name} may have at most {most} entries, got {len(values)}")
    return tuple(
        [n if type(n) is int and abs(n) < 2**63 else integer(f"{name}[{at}]", n) for at, n in enumerate(values)]
    )


def shape(name: str, values: Any, least: int = 0) -> tuple[int, ...]:
    lengths = integers(name, values)
    if lengths and not least <= min(lengths) <= max(lengths) <= MAX_AXIS:
        raise RefusedValueError(f"{name} must have lengths from {least} to {MAX_AXIS}, got {lengths}")
    return lengths


def scale(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, float):
        if _is_bool(value) or not isinstance(value, numbers.Real):
            raise RefusedTypeError(f"{name} must be a number or None, got {reprlib.repr(value)}")
        value = value if isinstance(value, numbers.Rational) else float(value)  # numpy compares in its own width
    if not 0 < value <= sys.float_info.max:
        raise RefusedValueError(f"{name} must be positive and finite, got {reprlib.repr(value)}")
    return float(value)


def per_axis(name: str, values: Any, axes: int) -> tuple[Any, ...]:
    """One entry for each of the spatial `axes`; a single value stands for all of them."""
    if not is_sequence(values):
        return (values,) * axes
    if len(values) != axes:
        raise RefusedValueError(f"{name} must have one entry per spatial axis, {axes} here, got {reprlib.repr(values)}")
    return tuple(values)
