"""Stationary points in closed form. sympy works in a process of its own, which can be stopped."""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from typing import Any, TypedDict

PATIENCE = 6.0  # seconds
LONGEST_FORM = 80  # characters; a longer one says less than its decimal


class Coordinate(TypedDict):
    digits: str
    text: str | None
    latex: str | None


def solve_apart(
    slopes: Sequence[Any], unknowns: Sequence[Any]
) -> tuple[list[list[Coordinate]], bool]:
    """The real zeros of sympy expressions that are found in time, and whether they are all."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", __file__],
            input=pickle.dumps((list(slopes), list(unknowns))),
            capture_output=True,
            timeout=PATIENCE,
            check=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
    except (subprocess.SubprocessError, OSError, pickle.PicklingError, RecursionError):
        return [], False
    points, complete = json.loads(done.stdout)
    return points, complete


def _solve(slopes: list[Any], unknowns: list[Any]) -> tuple[list[Any], bool]:
    import sympy

    reals = [sympy.Dummy(real=True) for _ in unknowns]
    slopes = [slope.xreplace(dict(zip(unknowns, reals, strict=True))) for slope in slopes]
    if all(slope.is_rational_function(*reals) for slope in slopes):
        tops = [sympy.together(slope).as_numer_denom()[0] for slope in slopes]
        try:
            if len(reals) == 1:
                roots = sympy.Poly(tops[0], *reals).real_roots()
                return [[root] for root in dict.fromkeys(roots)], tops[0].expand() != 0
            if sympy.groebner(tops, *reals).is_zero_dimensional:
                return sympy.solve_poly_system(tops, *reals, strict=True) or [], True
        except (NotImplementedError, sympy.polys.polyerrors.BasePolynomialError):
            pass
    found = sympy.solve(slopes, reals, dict=True)
    return [[point[x] for x in reals] for point in found if len(point) == len(reals)], False


def _coordinate(value: Any) -> Coordinate | None:
    import sympy

    real, imaginary = sympy.N(value, 70).as_real_imag()
    if not (real.is_Number and real.is_finite and abs(imaginary) <= 1e-50 * (1 + abs(real))):
        return None
    text = str(value).replace("**", "^").replace("E", "e")
    if len(text) > LONGEST_FORM or value.has(sympy.CRootOf, sympy.I):
        return {"digits": str(real), "text": None, "latex": None}
    digits = str(value if value.is_Rational else real)
    return {"digits": digits, "text": text, "latex": sympy.latex(value)}


if __name__ == "__main__":
    _points, _complete = _solve(*pickle.load(sys.stdin.buffer))
    _real = [point for point in ([*map(_coordinate, p)] for p in _points) if all(point)]
    json.dump([_real, _complete], sys.stdout)
