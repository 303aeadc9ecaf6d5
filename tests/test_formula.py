import numpy as np
import pytest
import scipy.optimize
import sympy
from scipy.optimize import rosen, rosen_der, rosen_hess, rosen_hess_prod

from symgd import Formula

CHAIN = "sum(100*(x[i+1]-x[i]^2)^2 + (1-x[i])^2, i, 0, n-2)"


@pytest.mark.parametrize("n", [2, 9, 150])
def test_derivatives_are_scipys_own_for_rosenbrock(n):
    f = Formula(CHAIN, params={"n": n})
    x, v = np.random.default_rng(n).normal(size=(2, n))
    assert f.fun({"x": x}) == pytest.approx(rosen(x))
    np.testing.assert_allclose(f.jac(x), rosen_der(x))
    np.testing.assert_allclose(f.hess(x), rosen_hess(x))
    np.testing.assert_allclose(f.hessp(x, v), rosen_hess_prod(x, v))


@pytest.mark.parametrize("second", ["hess", "hessp"])
@pytest.mark.parametrize("text", ["(1-x)^2 + 100*(y-x^2)^2", "cosh(x-1)"])
def test_it_drops_into_scipy(text, second):
    f = Formula(text)
    start, derivatives = np.zeros(len(f.variables)), {"jac": f.jac, second: getattr(f, second)}
    found = scipy.optimize.minimize(f.fun, start, method="trust-ncg", **derivatives)
    np.testing.assert_allclose(found.x, 1, atol=1e-3)


@pytest.mark.parametrize("cost", [-1, np.inf])
def test_many_points_broadcast(cost, compile_cost):
    compile_cost(cost)
    f, x, y = (
        Formula("exp(x)*sin(y) + log(y)"),
        np.linspace(-1, 1, 7)[:, None],
        np.linspace(-1, 2, 5),
    )
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(f.fun({"x": x, "y": y}), np.exp(x) * np.sin(y) + np.log(y))
    grid = np.stack(np.broadcast_arrays(x, y + 2), axis=-1)
    np.testing.assert_allclose(f.jac(grid)[..., 0], np.exp(x) * np.sin(y + 2))
    np.testing.assert_allclose(f.hess(grid)[..., 0, 1], np.exp(x) * np.cos(y + 2))


def test_one_variable_takes_a_flat_list_of_points():
    assert Formula("x^2").fun([1, 2, 3]).tolist() == [1, 4, 9]


@pytest.mark.parametrize("cost", [-1, np.inf])
def test_overflow_is_rescued_among_many_points(cost, compile_cost):
    compile_cost(cost)
    values = Formula("x/sqrt(1+x^2) + sqrt(x+9)*0").fun([0, 1e200, -10, 1, -1])
    np.testing.assert_allclose(values, [0, 1, np.nan, 0.5**0.5, -(0.5**0.5)])


def test_a_slope_survives_a_huge_divisor():
    assert Formula("log(0.5/cosh(y))").jac(400) == pytest.approx([-1])


def test_the_order_of_variables():
    assert Formula("x10 + x2 + x1").variables == ("x1", "x2", "x10")
    assert Formula("f(y, x) = x - y").variables == ("y", "x")
    assert Formula("f(y, x) = x - y", ["x", "y", "z"]).jac(0).tolist() == [1, -1, 0]
    with pytest.raises(ValueError, match="uses y, which is not among its variables"):
        Formula("x + y", ["x"])


def test_params_are_exact_and_may_be_arrays():
    x = sympy.Symbol("x")
    assert Formula("k*x^n", params={"k": 0.1, "n": 3}).gradient == [3 * x**2 / 10]
    assert Formula("sum(w[i]*x^i, i, 0, 2) + w[0]", params={"w": [1, 2, 3]}).fun(2) == 18


def test_sympy_gets_its_own_symbols_back():
    a, b = sympy.symbols("a b", positive=True)
    f = Formula(a**2 * sympy.log(b))
    assert f.symbols == (a, b)
    assert f.hessian == sympy.hessian(a**2 * sympy.log(b), (a, b))
