"""Matrices to and from sympy, and array formulas as plain functions."""

import numpy as np
import pytest
import sympy
from sympy import MatrixSymbol

from symgd import Formula, minimize

RNG = np.random.default_rng(2)
DATA = {"A": RNG.normal(size=(4, 3)), "Q": RNG.normal(size=(3, 3)), "b": RNG.normal(size=4)}
BEST = np.linalg.lstsq(DATA["A"], DATA["b"])[0]
m, n = sympy.symbols("m n", integer=True)
A, Q, X = MatrixSymbol("A", 4, 3), MatrixSymbol("Q", 3, 3), MatrixSymbol("X", 3, 3)
x, b = MatrixSymbol("x", 3, 1), MatrixSymbol("b", 4, 1)


@pytest.mark.parametrize(("rows", "columns"), [(4, 3), (m, n)])
def test_least_squares_in_matrix_symbols(rows, columns):
    A, x, b = (
        MatrixSymbol("A", rows, columns),
        MatrixSymbol("x", columns, 1),
        MatrixSymbol("b", rows, 1),
    )
    result = minimize((A * x - b).T * (A * x - b), params={A: DATA["A"], b: DATA["b"]})
    assert result[x] == pytest.approx(BEST[:, None])
    assert result.formula.gradient == [2 * A.T * (A * x - b)]


def test_the_solution_goes_back_in():
    cost = (x - Q[:, 0]).T * (x - Q[:, 0]) + x.T * x
    result = minimize(cost, params={Q: DATA["Q"]})
    value = cost.subs(result.solution).subs(Q, sympy.Matrix(DATA["Q"])).as_explicit()[0]
    assert float(value) == pytest.approx(np.sum(DATA["Q"][:, 0] ** 2) / 2)


def test_relations_between_matrices_and_over_an_index():
    result = minimize(
        x.T * x,
        0,
        constraints=sympy.Eq(A[:2, :] * x, b[:2, :]),
        params={A: DATA["A"], b: DATA["b"]},
    )
    assert result.x == pytest.approx(np.linalg.pinv(DATA["A"][:2]) @ DATA["b"][:2])
    z, i, j = sympy.IndexedBase("z"), sympy.Idx("i", 4), sympy.Idx("j", 2)
    result = minimize(sympy.Sum((z[i, j] - i * j) ** 2, i, j), 0, constraints=z[i, j] <= 2)
    assert result[z] == pytest.approx(np.minimum(np.outer(range(4), range(2)), 2), abs=1e-6)


@pytest.mark.parametrize(
    ("expr", "expected"),
    [  # The Matrix Cookbook, by Petersen and Pedersen
        (sympy.Trace(Q * X * Q * X.T), Q * X * Q + Q.T * X * Q.T),
        (sympy.Determinant(X), sympy.Determinant(X) * X.T**-1),
        (sympy.log(sympy.Determinant(X)) + sympy.Trace(Q * X), X.T**-1 + Q.T),
        (sympy.Trace(Q * X**-1), -(X.T**-1) * Q.T * X.T**-1),
    ],
)
def test_gradients_in_matrix_form(expr, expected):
    (found,) = Formula(expr, params={Q: DATA["Q"]} if expr.has(Q) else {}).gradient
    assert (found - expected).doit().is_ZeroMatrix


def worked_out(expr, values):
    def explicit(matrix):
        return matrix.as_explicit() if hasattr(matrix, "as_explicit") else matrix

    expr = explicit(expr).replace(sympy.Trace, lambda matrix: explicit(matrix).trace())
    return np.array(sympy.Matrix([expr.xreplace(values).doit()]), float).ravel()


FORMULAS = {
    "sum(softplus(-b*(A@x)))": {},
    "mean((tanh(A@W + u)@v - b)^2)": {"W": (3, 2), "u": 2, "v": 2},
    "sum(max(0, 1 - b*(A@x))) + max(x) + ||x||": {},
    "a*sum(diff(x)^2) + x[0] + sum(x[[0, 0, 2]]^3)": {"x": 3},
    "sum(logsumexp(A@W, axis=1))": {"W": (3, 2)},
    "x^T (Q + diag(x))^-1 x": {"x": 3},
}


def read(text):
    f = Formula(
        text,
        params={k: v for k, v in DATA.items() if k in text.replace("abs", "")},
        shapes=FORMULAS[text],
    )
    return f, RNG.uniform(0.5, 1.5, f.layout.size)


@pytest.mark.parametrize("text", list(FORMULAS)[:-1])
def test_sympy_finds_the_same_numbers(text):
    f, at = read(text)
    values = f.exports.solution(at) | {
        A: sympy.ImmutableMatrix(DATA["A"]),
        b: sympy.ImmutableMatrix(DATA["b"]),
    }
    assert worked_out(f.expr, values) == pytest.approx(f.fun(at))
    assert np.hstack([worked_out(part, values) for part in f.gradient]) == pytest.approx(f.jac(at))


@pytest.mark.parametrize("modules", ["numpy", "mpmath", "jax"])
@pytest.mark.parametrize("text", FORMULAS)
def test_an_array_is_one_argument(text, modules):
    pytest.importorskip(modules)
    f, at = read(text)
    arguments = [f.layout.part(at, name) for name in f.layout.blocks]
    value, partials = f.lambdify(modules)(*arguments)
    assert [np.shape(part) for part in partials] == [np.shape(part) for part in arguments]
    assert float(value) == pytest.approx(f.fun(at), rel=1e-4)
    found = np.hstack([np.array(part, float).ravel() for part in partials])
    assert found == pytest.approx(f.jac(at), rel=1e-4, abs=1e-5)
