"""Textbook exercises, solved with no start, rate or method given."""

from symgd import minimize

MINIMA = {
    "(x+5)^2": -5,
    "(x-3)^4": 3,
    "y=(x+3)^4": -3,
    "y=(9x+2)^2": -2 / 9,
    "y=(x+2)^2": -2,
    "y=(3x-4)^2": 4 / 3,
    "y=(5x-4)^4": 4 / 5,
    "y=(x-5)^2": 5,
}

for formula, known in MINIMA.items():
    result = minimize(formula)
    print(f"{formula:12} x = {result['x']:10.7f}  {result.status}")
    assert result.success and abs(result["x"] - known) < 1e-6
