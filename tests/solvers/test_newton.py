"""Newton's method at any size, on each form of the Hessian."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.sparse.linalg import spsolve

from symgd import minimize


@pytest.mark.parametrize("n", [60, 64, 65, 200, 201])
def test_a_chain_of_valleys_at_any_size(n):
    text = "sum(100*(x[i+1] - x[i]^2)^2 + (1 - x[i])^2, i, 0, n-2)"
    result = minimize(text, 0, params={"n": n})
    assert result.success and result.nit < 3 * n
    assert result.x == pytest.approx(1, abs=1e-12)


def test_a_stiff_string_is_solved_by_its_sparse_hessian():
    n = 20_000
    load = np.sin(np.linspace(0, 3, n))
    result = minimize(
        "sum(diff(u)^2) + u[0]^2 + u[-1]^2 - 2 f@u/n^2", 0, params={"f": load, "n": n}
    )
    matrix = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n), format="csc")
    assert (result.status, result.method) == ("converged", "newton")
    assert result["u"] == pytest.approx(spsolve(matrix, load / n**2), rel=1e-6)


def test_many_bounds_on_a_dense_hessian():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(400, 150)) * np.logspace(0, 3, 150), rng.normal(size=400)
    result = minimize("||Ax - b||^2", 0, params={"A": a, "b": b}, bounds=(0, None))
    assert result.success
    assert result["x"] == pytest.approx(optimize.nnls(a, b)[0], rel=1e-7, abs=0)


@pytest.mark.parametrize("n", [5, 100, 3000])
@pytest.mark.parametrize("constraints", [[], ["sum(x) = 0"]])
def test_a_saddle_is_left_at_any_size(n, constraints):
    text = "sum(x^2) - 2*(x[0] - x[1])^2 + (x[0] - x[1])^4"
    result = minimize(text, {"x": np.zeros(n)}, constraints=constraints)
    assert result.success and result.fun == pytest.approx(-9 / 16)


@pytest.mark.parametrize("n", [4, 100, 600])
def test_an_inflection_is_no_minimum_at_any_size(n):
    result = minimize("sum(x^3)", {"x": np.zeros(n)}, constraints="sum(x) = 0", bounds=(-1, 1))
    assert result.success and result.fun < -n / 20


def test_a_cluster_that_can_turn_and_slide():
    golden = (1 + 5**0.5) / 2
    shell = [np.roll([0, a, b * golden], k) for a in (1, -1) for b in (1, -1) for k in range(3)]
    atoms = 0.6 * np.array([[0, 0, 0], *shell]) + np.random.default_rng(1).normal(0, 0.02, (13, 3))
    energy = "sum(sum(4/||P[i] - P[j]||^12 - 4/||P[i] - P[j]||^6, j, 0, i-1), i, 1, 12)"
    result = minimize(energy, {"P": atoms})
    assert result.success and result.fun == pytest.approx(-44.326801)  # Wales and Doye, 1997
    assert result.nfev < 1000
