"""The real zeros of equations with quotients, roots and absolute values, by way of polynomials."""

from collections.abc import Sequence
from typing import Any

import sympy

from symgd.exercises.polynomial_systems import Root, real_zeros


class NotAlgebraic(Exception):
    """The equations do not come down to polynomials."""


def candidates(
    equations: Sequence[Any], unknowns: Sequence[Any], digits: int
) -> tuple[list[list[Root]], bool]:
    """Points among which are the real zeros of sympy expressions, and whether none is missing.

    The points where a root or an absolute value is 0 are among them too, since an expression may
    tend to zero there without being defined. It is for the caller to try each point.

    >>> x = sympy.Symbol("x")
    >>> points, complete = candidates([(1 - 2 / sympy.sqrt(x)) * sympy.exp(x)], [x], 5)
    >>> [root.value for (root,) in points], complete
    ([4, 0], True)
    """
    parts = _Parts()
    quotients = [parts.rational(equation) for equation in equations]
    ties = [symbol**degree - base for (base, degree), symbol in parts.radicals.items()]
    pairs = [sympy.fraction(sympy.cancel(sympy.together(q))) for q in [*quotients, *ties]]
    tops = [parts.algebraic(top) for top, _ in pairs]
    divisors = sympy.Mul(*(parts.algebraic(bottom) for _, bottom in pairs))
    radicals = list(parts.radicals.values())
    ring = sympy.ring([*unknowns, *radicals], _field([*tops, divisors]), "grevlex")[0]
    nonzero = ring(divisors * sympy.Mul(*radicals))
    zeros, complete = real_zeros([*map(ring, tops)], nonzero, digits)
    size = len(unknowns)
    points = [zero[:size] for zero in zeros if all(root.value > 0 for root in zero[size:])]
    for radicand in parts.radicands:
        more, whole = candidates([radicand], unknowns, digits)
        points, complete = points + more, complete and whole
    return points, complete


class _Parts:
    """The parts of some expressions that are not rational, each with a symbol in its place."""

    def __init__(self) -> None:
        self.radicals: dict[tuple[Any, int], Any] = {}  # by base and degree; each is positive
        self.radicands: dict[Any, None] = {}  # those that vary
        self.others: dict[Any, Any] = {}

    def rational(self, expr: Any) -> Any:
        if expr.is_Symbol or expr.is_Rational:
            return expr
        if expr.is_Add or expr.is_Mul:
            return expr.func(*map(self.rational, expr.args))
        if expr.is_Pow and expr.exp.is_Integer:
            return self.rational(expr.base) ** expr.exp
        if expr.is_Pow and expr.exp.is_Rational:
            return self._radical(expr.base, 1, expr.exp.q) ** expr.exp.p
        if isinstance(expr, sympy.Abs):
            return self._radical(expr.args[0], 2, 2)
        if isinstance(expr, sympy.sign):
            return self.rational(expr.args[0]) / self._radical(expr.args[0], 2, 2)
        return self.others.setdefault(expr, sympy.Dummy())

    def _radical(self, radicand: Any, power: int, degree: int) -> Any:
        if radicand.free_symbols:
            self.radicands[radicand] = None
        return self.radicals.setdefault((self.rational(radicand) ** power, degree), sympy.Dummy())

    def algebraic(self, polynomial: Any) -> Any:
        """Without its factors that are never zero, such as exp(x), and with constants put back."""
        meant = {symbol: expr for expr, symbol in self.others.items()}
        if not polynomial.has(*meant):
            return polynomial
        kept = sympy.S.One
        for factor, _ in sympy.factor_list(polynomial)[1]:
            value = factor.xreplace(meant)
            base = value.as_base_exp()[0]
            if base.is_number and base.is_nonzero:
                continue
            if any(meant[symbol].free_symbols for symbol in factor.free_symbols & meant.keys()):
                raise NotAlgebraic
            kept *= value
        return kept


def _field(polynomials: Sequence[Any]) -> Any:
    """The rationals, with one transcendental number at most: two may have a hidden relation."""
    constants = {g for p in polynomials for g in _generators(p) if not g.is_Symbol}
    if len(constants) > 1 or not all(constant.is_transcendental for constant in constants):
        raise NotAlgebraic
    return sympy.QQ.frac_field(*constants) if constants else sympy.QQ


def _generators(polynomial: Any) -> Sequence[Any]:
    return () if polynomial.is_Rational else sympy.Poly(polynomial).gens
