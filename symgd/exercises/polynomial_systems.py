"""Every real zero of a system of polynomials.

A Gröbner basis gives the quotient ring. In it, the coordinates of the zeros are polynomials in one
linear form t that tells them apart (the shape lemma), so the real zeros are the real roots of t.
"""

from collections.abc import Iterator, Sequence
from itertools import count, pairwise, product
from typing import Any, NamedTuple

import mpmath
import sympy
from sympy.polys.groebnertools import groebner
from sympy.polys.matrices import DomainMatrix

T = sympy.Dummy("t")


class Root(NamedTuple):
    """A real root of `polynomial` in T. Its `value` is a Float only where it is irrational."""

    value: Any
    polynomial: Any


def real_zeros(
    equations: Sequence[Any], nonzero: Any, digits: int
) -> tuple[list[list[Root]], bool]:
    """The real zeros at which `nonzero` is not 0, and whether they are all. Some may repeat.

    All are elements of one sympy ring over the rationals, perhaps with a transcendental number.
    Zeros on a curve, even a complex one, may be left out.

    >>> ring, x, y = sympy.ring("x y", sympy.QQ, "grevlex")
    >>> zeros, complete = real_zeros([x**2 + y**2 - 2, x**2 - y], ring.one, 5)
    >>> sorted([root.value for root in zero] for zero in zeros), complete
    ([[-1, 1], [1, 1]], True)
    """
    zeros: list[list[Root]] = []
    complete, excluded = True, _factors(nonzero)
    for system in _split(equations, excluded):
        basis = _saturated(groebner(list(system), nonzero.ring), excluded)
        if nonzero.ring.one in basis:
            continue
        if _is_finite(basis):
            zeros += _solve(basis, digits)
        else:
            complete = False
    return zeros, complete


def _factors(polynomial: Any) -> list[Any]:
    return [factor.monic() for factor, _ in polynomial.factor_list()[1]]


def _split(equations: Sequence[Any], excluded: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Smaller systems that have the same real zeros between them: one factor of each equation."""

    def choices(equation: Any) -> Iterator[tuple[Any, ...]]:
        for factor in _factors(equation):
            if factor not in excluded:
                parts = _squares(factor)
                yield from _split(parts, excluded) if parts else [(factor,)]

    return (sum(system, ()) for system in product(*map(choices, filter(None, equations))))


def _squares(monic: Any) -> list[Any]:
    """For a plain sum of squares, such as x^2 + y^4, what must vanish for it to be zero."""
    ring = monic.ring
    if not ring.domain.is_QQ:
        return []
    if all(c > 0 and not any(power % 2 for power in powers) for powers, c in monic.terms()):
        return [ring({powers: 1}) for powers in monic]
    if max(map(sum, monic)) == 2:
        form = sympy.Poly(monic.as_expr(), *ring.symbols).homogenize(T)
        if sympy.hessian(form.as_expr(), form.gens).is_positive_semidefinite:
            return [ring(form.diff(x).as_expr().subs(T, 1)) for x in form.gens]
    return []


def _saturated(basis: list[Any], excluded: Sequence[Any]) -> list[Any]:
    """A Gröbner basis without the zeros of `excluded`, by Rabinowitsch's trick."""
    for factor in excluded if basis else ():
        ring = factor.ring
        if ring.one not in groebner([*basis, factor], ring):
            wider = ring.clone(symbols=(T, *ring.symbols), order=_t_first)
            inverse = wider.gens[0] * factor.set_ring(wider) - 1
            found = groebner([*(g.set_ring(wider) for g in basis), inverse], wider)
            basis = [g.set_ring(ring) for g in found if not g.degree(0)]
    return basis


def _t_first(powers: tuple[int, ...]) -> tuple[Any, ...]:
    return powers[0], sympy.grevlex(powers[1:])


def _is_finite(basis: Sequence[Any]) -> bool:
    """Whether the complex zeros are finitely many: some power of each variable leads."""
    leading = {g.LM.index(sum(g.LM)) for g in basis if sum(g.LM) in g.LM}
    return bool(basis) and len(leading) == basis[0].ring.ngens


def _solve(basis: list[Any], digits: int) -> Iterator[list[Root]]:
    ring = basis[0].ring
    minimal = [_in_powers_of(x, basis)[0] for x in ring.gens]
    eliminants = [polynomial.sqf_part() for polynomial in minimal]
    if any(e.degree() < m.degree() for e, m in zip(eliminants, minimal, strict=True)):
        # With these, every zero is simple (Seidenberg's lemma).
        simple = [ring(e.as_expr(x)) for e, x in zip(eliminants, ring.symbols, strict=True)]
        basis = groebner([*basis, *simple], ring)
    for weight in count():  # only finitely many fail to tell the zeros apart
        form = sum(weight**k * x for k, x in enumerate(ring.gens))
        polynomial, coordinates = _in_powers_of(form, basis)
        if coordinates:
            break
    for factor, _ in polynomial.factor_list()[1]:
        for values in _at_real_roots(factor, [c.rem(factor) for c in coordinates], digits):
            yield [*map(Root, values, eliminants)]


def _in_powers_of(form: Any, basis: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The minimal polynomial of `form`, and the variables as polynomials in it if they all are."""
    ring = form.ring
    powers = [ring.one]
    while len(powers) <= len(set().union(*powers)):  # until they must be dependent
        powers.append((powers[-1] * form).rem(basis))
    columns = [*powers, *(x.rem(basis) for x in ring.gens)]
    rows = [[c.get(term, ring.domain.zero) for c in columns] for term in set().union(*columns)]
    reduced, pivots = DomainMatrix(rows, (len(rows), len(columns)), ring.domain).rref()
    degree = sum(pivot < len(powers) for pivot in pivots)
    solved = [
        sympy.Poly.from_list(column[:degree][::-1], T, domain=ring.domain)
        for column in reduced.transpose().to_list()
    ]
    minimal = sympy.Poly(T**degree, T, domain=ring.domain) - solved[degree]
    return minimal, solved[len(powers) :] if len(pivots) == degree else []


def _at_real_roots(irreducible: Any, coordinates: Sequence[Any], digits: int) -> list[list[Any]]:
    """The coordinates at each real root. Precision is doubled until it no longer changes them."""
    total, mp = _count_real_roots(irreducible), mpmath.MPContext()
    before: list[Any] = []
    mp.dps = digits + digits // 4
    while total:
        roots = _real_roots(irreducible, mp)
        tables = [_coefficients(coordinate, mp) for coordinate in coordinates]
        values = [mp.polyval(table, root) for root in roots for table in tables]
        if len(roots) == total and len(values) == len(before):
            errors = (abs(a - b) * 10**digits - abs(a) for a, b in zip(values, before, strict=True))
            if max(errors) <= 0:
                break
        before, mp.dps = values, 2 * mp.dps
    return [
        [
            c.LC() if c.is_ground and c.LC().is_Rational else sympy.Float(value, digits)
            for c, value in zip(coordinates, values[k * len(coordinates) :], strict=False)
        ]
        for k in range(total)
    ]


def _count_real_roots(irreducible: Any) -> int:
    if irreducible.domain.is_QQ:
        return len(irreducible.intervals(fast=True, sqf=True))
    # Sturm's theorem, from the signs at -inf and inf
    ends = [(bool(p.LC() > 0), p.degree()) for p in irreducible.sturm()]
    return sum(1 if a == b else -1 for (a, m), (b, n) in pairwise(ends) if (m - n) % 2)


def _coefficients(polynomial: Any, mp: Any) -> list[Any]:
    return [mp.mpf(c.evalf(mp.dps)) for c in polynomial.all_coeffs()]


def _real_roots(irreducible: Any, mp: Any) -> list[Any]:
    """Each isolated exactly, and then sharpened by Newton's method within its interval."""
    table = _coefficients(irreducible, mp)
    if irreducible.degree() == 1:
        return [-table[1] / table[0]]
    if not irreducible.domain.is_QQ:  # the caller checks that rounding kept the count
        rounded = [sympy.Rational(c.evalf(mp.dps)) for c in irreducible.all_coeffs()]
        irreducible = sympy.Poly(rounded, T).sqf_part()

    def sharpened(low: Any, high: Any) -> Any:
        steps = 2
        while True:
            steps *= 2
            low, high = irreducible.refine_root(low, high, steps=steps, fast=True)
            left, right = (mp.mpf(end.p) / end.q for end in (low, high))
            root = (left + right) / 2
            if (right - left) <= 4 * mp.eps * abs(root):
                return root
            for _ in range(mp.prec.bit_length()):  # each step doubles the digits
                value, slope = mp.polyval(table, root, derivative=True)
                step = value / slope if slope else mp.inf
                root -= step
            if left <= root <= right and abs(step) < mp.sqrt(mp.eps) * abs(root):
                return root

    return [sharpened(*ends) for ends in irreducible.intervals(fast=True, sqf=True)]
