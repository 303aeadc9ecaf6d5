"""Zeros in closed form. sympy works in a process of its own, which can be stopped."""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, TypedDict

PATIENCE = 6.0  # seconds
LONGEST_FORM = 80  # characters; a longer one says less than its decimal


class Coordinate(TypedDict):
    digits: str
    text: str | None
    latex: str | None


def solve_apart(
    equations: Sequence[Any], unknowns: Sequence[Any], digits: int
) -> tuple[list[list[Coordinate]], bool]:
    """Candidates for the real zeros of sympy expressions, and whether none is missing."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", __file__],
            input=pickle.dumps((list(equations), list(unknowns), digits)),
            capture_output=True,
            timeout=PATIENCE,
            check=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
    except (subprocess.SubprocessError, OSError, pickle.PicklingError, RecursionError):
        return [], False
    points, complete = json.loads(done.stdout)
    return points, complete


def _solve(
    equations: list[Any], unknowns: list[Any], digits: int
) -> tuple[list[list[Coordinate]], bool]:
    import sympy

    from symgd.exercises.algebraic_systems import NotAlgebraic, candidates

    try:
        points, complete = candidates(equations, unknowns, digits)
    except NotAlgebraic:
        pass
    else:
        return [
            [_coordinate(root.value, _in_radicals(*root, digits)) for root in point]
            for point in points
        ], complete
    reals = {x: sympy.Dummy(real=True) for x in unknowns}
    found = sympy.solve([e.xreplace(reals) for e in equations], [*reals.values()], dict=True)
    forms = [[point[x] for x in reals.values()] for point in found if len(point) == len(reals)]
    values = [[_real_value(form, digits) for form in point] for point in forms]
    pairs = zip(values, forms, strict=True)
    return [[*map(_coordinate, *pair)] for pair in pairs if None not in pair[0]], False


def _real_value(form: Any, digits: int) -> Any:
    if form.is_Rational:
        return form
    real, imaginary = form.evalf(digits).as_real_imag()
    is_real = real.is_Number and real.is_finite and imaginary.is_Number
    return real if is_real and abs(imaginary) * 10 ** (digits // 2) <= abs(real) else None


def _in_radicals(value: Any, polynomial: Any, digits: int) -> Any:
    """The root of a polynomial that has this value, if sympy can write it. Else None."""
    if value.is_Rational:
        return value
    for form, root in _radical_roots(polynomial, digits):
        if root is not None and abs(root - value) * 10 ** (digits - 2) <= abs(value):
            return form
    return None


@cache
def _radical_roots(polynomial: Any, digits: int) -> list[tuple[Any, Any]]:
    import sympy

    # The formulas for cubics and quartics are too long to read.
    found = [
        min(root, sympy.sqrtdenest(root), key=sympy.count_ops)
        for factor, _ in polynomial.factor_list()[1]
        for root in sympy.roots(factor, cubics=False, quartics=False)
        if not root.has(sympy.I)
    ]
    return [(form, _real_value(form, digits)) for form in found]


def _coordinate(value: Any, form: Any) -> Coordinate:
    import sympy

    text = str(form).replace("**", "^").replace("E", "e")
    if form is None or len(text) > LONGEST_FORM or form.has(sympy.CRootOf, sympy.I):
        return {"digits": str(value), "text": None, "latex": None}
    return {"digits": str(value), "text": text, "latex": sympy.latex(form)}


if __name__ == "__main__":
    json.dump(_solve(*pickle.load(sys.stdin.buffer)), sys.stdout)
