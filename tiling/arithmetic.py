"""Rounding, of integers and to single precision."""

import ctypes


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_part(length: int, most: int) -> int:
    """The longest of the fewest, nearly equal parts that have at most `most` each."""
    return ceil_div(length, ceil_div(length, most))


def round_up(x: int, multiple: int) -> int:
    return ceil_div(x, multiple) * multiple


def round_down(x: int, multiple: int) -> int:
    return x // multiple * multiple


def next_power_of_2(x: int) -> int:
    return 1 << (x - 1).bit_length()


def previous_power_of_2(x: int) -> int:
    """At or below `x`, but at least 1."""
    return 1 << (max(x, 1).bit_length() - 1)


def f32(x: float) -> float:
    """`x` rounded to single precision; infinity if it is too large."""
    return ctypes.c_float(x).value
