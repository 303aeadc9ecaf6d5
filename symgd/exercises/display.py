"""Exact numbers and points, for people to read."""

from collections.abc import Sequence
from fractions import Fraction

from symgd.arithmetic.exact import Exact
from symgd.arithmetic.precise import context, to_precise
from symgd.report import Math, show_list

LONGEST_FRACTION = 10**7  # of its numerator and denominator


def is_short(value: Exact) -> bool:
    return isinstance(value, Fraction) and (
        max(abs(value.numerator), value.denominator) < LONGEST_FRACTION
    )


def decimal(value: Exact, digits: int = 8) -> str:
    """A value of any size, rounded."""
    mp = context()
    value = to_precise(value, mp)
    if value and mp.isfinite(value) and abs(mp.mag(value)) > 10**12:  # too long even as a power
        return "-" * bool(value < 0) + ("a huge number" if mp.mag(value) > 0 else "a tiny number")
    text: str = mp.nstr(value, digits, min_fixed=-5, max_fixed=max(digits, 10))
    return text.replace(".0e", "e").removesuffix(".0")


def number(value: Exact, digits: int = 8) -> str:
    """A fraction while that is short, and then a decimal."""
    return str(value) if is_short(value) else decimal(value, digits)


def plainest(value: Exact) -> str:
    """A decimal if that is exact, as 0.05 is, and else as `number` has it."""
    ends = is_short(value) and Fraction(decimal(value)) == value
    return decimal(value) if ends else number(value)


def both_ways(value: Exact) -> str:
    """As in "17/5 = 3.4"."""
    if not is_short(value) or value.denominator == 1:
        return number(value)
    return f"{value} {'=' if Fraction(decimal(value)) == value else '≈'} {decimal(value)}"


def number_math(value: Exact) -> Math:
    text = number(value)
    if "/" in text:
        latex = "-" * (value < 0) + rf"\frac{{{abs(value.numerator)}}}{{{value.denominator}}}"
    else:
        digits, _, power = text.partition("e")
        latex = rf"{digits} \cdot 10^{{{power.lstrip('+')}}}" if power else digits
    return Math(text, lambda: latex if text[-1].isdigit() else None)


def point(names: Sequence[str], values: Sequence[Exact]) -> str:
    return show_list([f"{name} = {plainest(v)}" for name, v in zip(names, values, strict=True)])
