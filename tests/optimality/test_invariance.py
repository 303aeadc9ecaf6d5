"""The verdict as a theorem: it is right on random problems, in any coordinates.

For a long run: SYMGD_DRAWS=200 pytest tests/optimality/test_invariance.py
"""

import math
import os
import re

import numpy as np
import pytest
from scipy import optimize

from symgd import minimize

DRAWS = range(int(os.environ.get("SYMGD_DRAWS", "5")))

# A formula in U and V, its constraints, a start, the status, and the value at the minimum.
KINDS = [
    ("(1-U)^2 + 100*(V-U^2)^2", [], (-1.2, 1), "converged", 0),
    ("U^4 + V^2", [], (1, 1), "converged", 0),
    ("(V - U^2)^2", [], (1, -1), "converged", 0),
    ("(U^2 + V^2 - 1)^2", [], (0.3, 0.2), "converged", 0),
    ("U^4 - 2*U^2 + V^2", [], (0, 1), "converged", -1),
    ("U^3 + V^3 - 3*U*V", [], (4, 5), "converged", -1),
    ("U + 1/U + V^2", [], (9, 1), "converged", 2),
    ("U*log(U) + V^2", [], (3, 1), "converged", -1 / math.e),
    ("U^1.5 + U + (V - 1)^2", [], (2, 0), "converged", 0),
    ("abs(U - 1) + 10*abs(V - U^2)", [], (-1, 1), "converged", 0),
    ("max(U, 2*V, -U - V)", [], (1, 2), "converged", 0),
    ("sqrt(U^2 + V^2) + U/2", [], (2, 1), "converged", 0),
    ("(abs(U) - 1)^2 + abs(V)", [], (3, 1), "converged", 0),
    ("U^3 + V^2", [], (1, 1), "unbounded", None),
    ("U + V^2", [], (1, 1), "unbounded", None),
    ("(V - U^2)*(V - 2*U^2)", [], (0, 0), "unbounded", None),
    ("abs(V) - log(U)", [], (1, 1), "unbounded", None),
    ("-1/(U^2 + V^2)", [], (1, 2), "unbounded", None),
    ("exp(U) + V^2", [], (1, 1), "not_attained", None),
    ("exp(U) + abs(V)", [], (1, 1), "not_attained", None),
    ("1/U + V^2", [], (1, 1), "not_attained", None),
    ("U + V", ["U^2 + V^2 = 2"], (1, 1), "converged", -2),
    ("U^2 + V^2", ["U^2 + V^2 >= 1"], (2, 1), "converged", 1),
    ("U^2 + 2*U*V", ["U^2*V >= 1", "U >= 0"], (2, 2), "converged", 3),
    ("U + V", ["U + V >= 1", "U >= 0", "V >= 0"], (2, 3), "converged", 1),
    ("U^3", ["V = U^2", "U >= -2"], (0, 0), "converged", -8),
    ("-sqrt(U) - sqrt(V)", ["U + V <= 2"], (0.1, 1), "converged", -2),
    ("abs(U - 1) + abs(V - 2)", ["U^2 + V^2 <= 1"], (0, 0), "converged", 3 - 2**0.5),
    ("U + V", ["U <= V"], (0, 1), "unbounded", None),
    ("-U", ["V >= U^2"], (0, 1), "unbounded", None),
    ("exp(U)", ["V = U"], (1, 1), "not_attained", None),
    ("U", ["U^2 + V^2 <= 1", "U + V >= 2"], (0, 0), "infeasible", None),
]


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize(("text", "constraints", "start", "status", "value"), KINDS)
def test_coordinates_change_nothing(text, constraints, start, status, value, draw):
    rng = np.random.default_rng([draw, len(text)])
    turn, shift = rng.uniform(0, 2 * math.pi), rng.integers(-9, 10, 2)
    units, height = 10.0 ** rng.integers(-4, 5, 2), 10.0 ** rng.integers(-6, 7)
    c, s = np.round([math.cos(turn), math.sin(turn)], 3)
    matrix = np.array([[c, s], [-s, c]])
    new = {
        name: f"(({a})*x/{units[0]} + ({b})*y/{units[1]} + ({k}))"
        for name, (a, b), k in zip("UV", matrix, shift, strict=True)
    }
    moved, *rows = (re.sub("[UV]", lambda name: new[name[0]], t) for t in [text, *constraints])
    x0 = np.linalg.solve(matrix, start - shift) * units
    result = minimize(f"{height}*({moved})", x0, constraints=rows)
    assert result.status == status, result.message
    assert value is None or result.fun / height == pytest.approx(value, abs=1e-7)


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("n", [2, 7, 40, 90, 250])
def test_a_planted_minimum_is_found_with_its_multipliers(n, draw):
    """The conditions are made to hold at a chosen point of a convex problem."""
    rng = np.random.default_rng([draw, n])
    best, rows = rng.normal(size=n), rng.normal(size=(n, n))
    equalities, centre = rng.normal(size=(n // 4 + 1, n)), rng.normal(size=n)
    prices = rng.uniform(0.1, 2, n) * (np.arange(n) < n // 3)
    signed, on_ball = rng.normal(size=len(equalities)), rng.uniform(0.1, 1)
    pull = rows.T @ prices - equalities.T @ signed + 2 * on_ball * (best - centre)
    params = {"A": rows, "b": rows @ best + (prices == 0), "E": equalities, "d": equalities @ best}
    params |= {"c": -pull - np.exp(best), "m": centre, "r": ((best - centre) ** 2).sum()}
    constraints = ["A@x <= b", "E@x = d", "||x - m||^2 <= r"]
    result = minimize(
        "sum(exp(x)) + c@x", {"x": np.zeros(n)}, params=params, constraints=constraints
    )
    assert result.success
    assert result["x"] == pytest.approx(best, abs=1e-9)
    assert result.multipliers.get("A@x <= b", 0 * prices) == pytest.approx(prices, abs=1e-7)
    assert result.multipliers["E@x = d"] == pytest.approx(signed, abs=1e-7)
    assert result.multipliers["||x - m||^2 <= r"] == pytest.approx(on_ball)


@pytest.mark.parametrize("draw", range(4 * len(DRAWS)))
def test_linear_programs_end_as_the_simplex_method_does(draw):
    rng = np.random.default_rng(draw)
    n, m = rng.integers(2, [8, 8, 8, 150][draw % 4], 2)
    params = {
        "A": rng.integers(-3, 5, (m, n)),
        "b": rng.integers(-1, 9, m),
        "c": rng.integers(-4, 4, n),
    }
    expected = optimize.linprog(params["c"], params["A"], params["b"], options={"presolve": False})
    result = minimize(
        "c@x", {"x": np.ones(n)}, params=params, constraints="A@x <= b", bounds=(0, None)
    )
    assert result.status == {0: "converged", 2: "infeasible", 3: "unbounded"}[expected.status]
    assert expected.status != 0 or result.fun == pytest.approx(expected.fun, abs=1e-9)
    assert expected.status != 2 or "proved:" in result.message


@pytest.mark.parametrize("draw", range(10 * len(DRAWS)))
def test_a_search_stays_in_the_well_where_it_starts(draw):
    rng = np.random.default_rng(draw)
    a, b = np.round(np.exp(rng.uniform(-2, 3, 2)), 2)
    text, bottom = [
        (f"{a}/x + {b}*x", (a / b) ** 0.5),
        (f"{a}/x^2 + {b}*x", (2 * a / b) ** (1 / 3)),
        (f"x^3 - 3*{a}^2*x", a),
        (f"x^5 - 5*{a}^4*x", a),
        (f"x^2/(x - {a})", 2 * a),
    ][draw % 5]
    result = minimize(text, bottom * np.exp(rng.uniform(0.1, 5)))
    assert result.success and result["x"] == pytest.approx(bottom)
