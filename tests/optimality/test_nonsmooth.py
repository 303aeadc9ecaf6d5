"""Kinks and the edges of the domain, against linear programs and closed forms."""

import numpy as np
import pytest
from scipy import optimize, special

from symgd import maximize, minimize


def data(rows, columns):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, columns))
    return x, x[:, :2] @ [2, -1] + rng.standard_t(3, rows)


@pytest.mark.parametrize("shape", [(12, 3), (60, 30), (80, 200)])
def test_the_lasso_has_exact_zeros(shape):
    x, y = data(*shape)
    result = minimize("||Xw - y||^2/2 + 9||w||_1", params={"X": x, "y": y})
    w = result["w"]
    pull = x.T @ (y - x @ w)  # a subgradient of the penalty must cancel it
    assert result.success and 0 < np.count_nonzero(w) < len(w)
    assert pull[w != 0] == pytest.approx(9 * np.sign(w[w != 0]), rel=1e-7)
    assert (np.abs(pull[w == 0]) < 9).all()


@pytest.mark.parametrize("shape", [(9, 2), (150, 4), (900, 20), (6000, 3)])
def test_least_absolute_deviations(shape):
    x, y = data(*shape)
    dual = optimize.linprog(-y, A_eq=x.T, b_eq=np.zeros(shape[1]), bounds=(-1, 1))
    result = minimize("||Xw - y||_1", 0, params={"X": x, "y": y})
    assert result.success and result.fun == pytest.approx(-dual.fun, rel=1e-12)


@pytest.mark.parametrize("shape", [(9, 2), (150, 4), (900, 20)])
def test_minimax(shape):
    x, y = data(*shape)
    rows = np.c_[np.r_[x, -x], -np.ones(2 * len(y))]
    best = optimize.linprog(np.eye(shape[1] + 1)[-1], rows, np.r_[y, -y], bounds=(None, None))
    result = minimize("max(abs(Xw - y))", 0, params={"X": x, "y": y})
    assert result.success and result["w"] == pytest.approx(best.x[:-1], abs=1e-10)


@pytest.mark.parametrize("shape", [(20, 2), (400, 6)])
def test_the_hinge_loss(shape):
    x, y = data(*shape)
    signed = np.sign(y)[:, None] * x
    dual = optimize.minimize(
        lambda a: ((a @ signed) @ (a @ signed) / 2 - a.sum(), signed @ (a @ signed) - 1),
        np.zeros(len(y)),
        jac=True,
        bounds=[(0, 1)] * len(y),
        options={"ftol": 0, "gtol": 1e-10},
    )
    result = minimize("sum(max(0, 1 - Zw)) + ||w||^2/2", 0, params={"Z": signed})
    assert result.success and result.fun == pytest.approx(-dual.fun, rel=1e-9)


def test_the_nearest_point_in_a_ball_of_the_one_norm():
    result = minimize(
        "||x - c||^2", {"x": np.zeros(3)}, params={"c": [3, -2, 0.5]}, constraints="||x||_1 <= 2"
    )
    assert result["x"].tolist() == [1.5, -0.5, 0]
    assert [*result.multipliers.values()] == pytest.approx([3])


def test_a_group_is_shrunk_to_nothing():
    c = np.array([[3, 4], [0.3, 0.4], [-6, 8]])
    result = minimize("||W - C||_F^2/2 + sum(norm(W, axis=1))", {"W": c}, params={"C": c})
    assert result.success
    assert result["W"] == pytest.approx(c * [[0.8], [0], [0.9]], abs=1e-9)


@pytest.mark.parametrize("n", [3, 30, 600])
def test_entropy_resolves_its_trace_species(n):
    cost = np.linspace(0, 25, n)
    result = minimize("sum(p*log(p)) + c@p", params={"c": cost}, constraints="sum(p) = 1")
    assert result.success
    assert result["p"] == pytest.approx(special.softmax(-cost), rel=1e-2, abs=0)
    assert result.fun == pytest.approx(-special.logsumexp(-cost), rel=1e-12)


@pytest.mark.parametrize("start", [None, [0, 20], [50, 0], [0, 0]])
def test_cobb_and_douglas(start):
    result = maximize("x^0.3*y^0.7", start, constraints="2x + 5y <= 100")
    assert result.success and result.x == pytest.approx([15, 14])
