"""How low a polynomial goes, exactly: a quadratic's minimum, and whether there is a real root."""

import math
from fractions import Fraction

from symgd.graph.polynomials import Polynomial


def least_of_quadratic(quadratic: Polynomial) -> Fraction | None:
    """Its minimum, if it has one, by completing squares (Bareiss's elimination)."""
    size = max([k + 2 for key in quadratic.terms for k in key], default=1)
    rows = [[0] * size for _ in range(size)]  # twice the form; the last variable stands for 1
    for key, c in quadratic.terms.items():
        i, j, *_ = *key, -1, -1
        rows[i][j] += c
        rows[j][i] += c
    previous = 1
    for k, row in enumerate(rows[:-1]):
        pivot = row[k]
        if pivot < 0 or (pivot == 0 and any(row[k:])):
            return None
        if pivot:
            for i in range(k + 1, size):
                pairs = zip(rows[i][i:], row[i:], strict=True)
                rows[i][i:] = [(pivot * a - row[i] * b) // previous for a, b in pairs]
            previous = pivot
    return Fraction(rows[-1][-1], 2 * previous * quadratic.scale)


def has_real_root(coefficients: list[int]) -> bool:
    """By Sturm's theorem. The coefficients run from the constant up, and the last is not zero."""
    a, b = coefficients, [k * c for k, c in enumerate(coefficients)][1:]
    roots = 0
    while b:
        if (len(a) - len(b)) % 2:  # else the two change sign together, from -inf to inf
            roots += 1 if (a[-1] > 0) == (b[-1] > 0) else -1
        a, b = b, _negated_remainder(a, b)
    return roots > 0


def _negated_remainder(a: list[int], b: list[int]) -> list[int]:
    """Up to a positive factor."""
    if len(b) == 1:
        return []
    if b[-1] < 0:
        b = [-c for c in b]
    while len(a) >= len(b):
        shifted = [0] * (len(a) - len(b)) + b
        a = [b[-1] * c - a[-1] * d for c, d in zip(a, shifted, strict=True)]
        while a and not a[-1]:
            a.pop()
    common = math.gcd(*a)
    return [-c // common for c in a]
