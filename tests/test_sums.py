"""Sums as loops, against sympy on the same sums written out, and against NumPy on long ones."""

import math
import tracemalloc

import mpmath
import numpy as np
import pytest
import sympy

from symgd import Formula, minimize, resolving
from symgd.arithmetic import rows

N = 6
W = np.array([0.5, -1.25, 2.0, 0.75, 1.5, -0.25, 3.0])
J = np.array([3, 0, 3, 5, 1, 2, 4])
x, (a, b) = sympy.symbols("x0:20"), sympy.symbols("a b")
exp, log, sin, TERMS = sympy.exp, sympy.log, sympy.sin, range(N)

SUMS = {
    "sum(100(x[i+1] - x[i]^2)^2 + (1 - x[i])^2, i, 0, 5)": sum(
        100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in TERMS
    ),
    "sum(x[i-1]*x[i+2]*i, i, 1, 6)": sum(x[i] * x[i + 3] * (i + 1) for i in TERMS),
    "sum(sin(x[2i])*x[2i+1], i, 0, 5)": sum(sin(x[2 * i]) * x[2 * i + 1] for i in TERMS),
    "sum(x[i]*x[5-i]^2, i, 0, 5)": sum(x[i] * x[5 - i] ** 2 for i in TERMS),
    "sum(w[i+1]*x[j[i]]^2*x[i], i, 0, 5)": sum(W[i + 1] * x[J[i]] ** 2 * x[i] for i in TERMS),
    "sum(x[j[j[i]]]^3*x[i], i, 0, 5)": sum(x[J[J[i]]] ** 3 * x[i] for i in TERMS),
    "sum((x[i] - x[0]*a)^2, i, 0, 5)": sum((x[i] - x[0] * a) ** 2 for i in TERMS),
    "a*log(sum(exp(a*x[i]), i, 0, 5)) + x[2]^3": a * log(sum(exp(a * x[i]) for i in TERMS))
    + x[2] ** 3,
    "sum(x[i]^2, i, 0, 5)/sum(x[i]*w[i], i, 0, 5)": sum(x[i] ** 2 for i in TERMS)
    / sum(x[i] * W[i] for i in TERMS),
    "a^2*sum(x[i]^3, i, 0, 5) - sum(b*x[i], i, 0, 5)": sum(
        a**2 * x[i] ** 3 - b * x[i] for i in TERMS
    ),
    "sum((x[i] - sum(x[k], k, 0, 5)/6)^4, i, 0, 5)": sum(
        (x[i] - sum(x[:N]) / 6) ** 4 for i in TERMS
    ),
    "sum(sum(sin(x[i]*x[i+k]), k, 0, 2), i, 0, 5)": sum(
        sin(x[i] * x[i + k]) for i in TERMS for k in range(3)
    ),
    "sum(x[i]^2, i, 0, 5)*sum(x[i], i, 0, 5) + sum(x[i]^2, i, 0, 5)": sum(x[i] ** 2 for i in TERMS)
    * (1 + sum(x[:N])),
    "sum(x[i]^2, i, 0, 5) + sum(x[i], i, 3, 2)": sum(x[i] ** 2 for i in TERMS),
    "sum(3(w[i] - a*exp(b*i))^2, i, 0, 5)": sum(3 * (W[i] - a * exp(b * i)) ** 2 for i in TERMS),
    "sum(log(1 + exp(a + b*w[i])), i, 0, 5)": sum(log(1 + exp(a + b * W[i])) for i in TERMS),
}


@pytest.fixture(params=["interpreted", "native"])
def arithmetic(request, monkeypatch, compile_cost):
    """Every sum is a loop, in the given arithmetic."""
    monkeypatch.setattr(resolving, "SHORT_SUMS", 0)
    compile_cost(-1 if request.param == "native" else math.inf)


def read(text, **arrays):
    f = Formula(text, params={name: v for name, v in arrays.items() if f"{name}[" in text})
    assert f.data
    return f


@pytest.mark.parametrize("text", SUMS)
def test_value_and_derivatives_agree_with_sympy(text, arithmetic):
    f = read(text, w=W, j=J)
    names = [sympy.Symbol(name.replace("[", "").replace("]", "")) for name in f.variables]
    point, direction = np.random.default_rng(1).uniform(0.5, 1.5, (2, len(names)))
    slopes = [SUMS[text].diff(name) for name in names]
    value, slope = (sympy.lambdify([names], e, docstring_limit=0) for e in (SUMS[text], slopes))
    # A complex step differentiates sympy's gradient to full precision.
    hessian = np.imag([slope(point + 1e-30j * axis) for axis in np.eye(len(names))]) * 1e30

    assert f.fun(point) == pytest.approx(value(point), rel=1e-12)
    assert f.objective.value_and_gradient(point)[0] == pytest.approx(value(point), rel=1e-12)
    assert f.jac(point) == pytest.approx(slope(point), rel=1e-10, abs=1e-12)
    assert f.hess(point) == pytest.approx(hessian, rel=1e-10, abs=1e-11)
    assert f.hessp(point, direction) == pytest.approx(hessian @ direction, rel=1e-10, abs=1e-11)


def test_long_sum_agrees_with_finite_differences():
    n = 3 * rows.BLOCK + 5
    f = read(f"log(sum(exp(x[i]*x[i+1]) + x[{n}-i]^4, i, 0, {n - 1}))")
    point, v = np.random.default_rng(2).uniform(-1, 1, (2, n + 1))
    ahead, behind = point + 1e-5 * v, point - 1e-5 * v
    assert f.jac(point) @ v == pytest.approx((f.fun(ahead) - f.fun(behind)) / 2e-5, rel=1e-6)
    change = (f.jac(ahead) - f.jac(behind)) / 2e-5
    assert np.abs(f.hessp(point, v) - change).max() < 1e-7 * np.abs(change).max()


def test_a_million_variables_are_minimized():
    n = 10**6
    target = np.sin(np.arange(n))
    text = f"sum((x[i] - w[i])^2, i, 0, {n - 1}) + sum((x[i+1] - x[i])^2, i, 0, {n - 2})/10"
    result = minimize(text, 0, params={"w": target}, history=False)
    assert result.success
    # Away from the ends, smoothing a sine only scales it.
    expected = target / (1 + (2 - 2 * np.cos(1)) / 10)
    assert np.abs(result.x - expected)[50:-50].max() < 1e-6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sum(x[i-1], i, 0, 5)", r"x\[-1\] is out of range"),
        ("sum(a*w[i+2], i, 0, 5)", r"w\[7\] is out of range: w has 7"),
        ("sum(a*w[2i], i, 0, 5)", r"w\[10\] is out of range"),
        ("sum(a*w[j[i]+2], i, 0, 5)", r"w\[7\] is out of range"),
        ("sum(x[j[i]-1], i, 0, 5)", r"x\[-1\] is out of range"),
        ("sum(x[i/2], i, 0, 5)", "whole number"),
        ("sum(x[w[i]], i, 0, 5)", "whole number"),
        ("sum(x[i+m], i, 0, 5)", r"\bm\b.*params"),
        ("sum(x[y[i]], i, 0, 5)", r"\by\b.*params"),
    ],
)
def test_bad_indices_are_refused(text, message, monkeypatch):
    monkeypatch.setattr(resolving, "SHORT_SUMS", 0)
    with pytest.raises(ValueError, match=message):
        read(text, w=W, j=J).fun(1)


def test_results_do_not_depend_on_the_threads(monkeypatch):
    w = np.random.default_rng(3).normal(size=400_001)
    found = set()
    for threads in "125":
        monkeypatch.setenv("SYMGD_THREADS", threads)
        f = read(f"sum((w[i] - a*exp(b*w[i]))^2, i, 0, {len(w) - 1})", w=w)
        found.add(np.r_[f.fun([1, 0.1]), f.jac([1, 0.1]), f.hess([1, 0.1]).ravel()].tobytes())
    assert len(found) == 1
    assert f.fun([1, 0.1]) == pytest.approx(np.sum((w - np.exp(0.1 * w)) ** 2), rel=1e-13)


@pytest.mark.parametrize("size", [2, 10])
@pytest.mark.parametrize("offset", [0, 1000])
def test_stand_in_for_a_tall_jacobian_has_the_same_step(size, offset):
    t = np.linspace(0, 3, 50_000) + offset * (size == 2) * 100
    basis = np.array([t**k if size == 2 else np.cos(k * t) for k in range(size)]).T
    terms = ["c0", "c1*t[i]"] if size == 2 else [f"c{k}*cos({k}t[i])" for k in range(size)]
    y = np.sin(t)
    f = read(f"sum((y[i] - ({'+'.join(terms)}))^2, i, 0, {len(t) - 1})", t=t, y=y)
    residuals, jacobian = f.objective.linearize(np.zeros(size))
    assert jacobian.shape == (size, size)
    expected = np.linalg.lstsq(basis / np.abs(basis).max(axis=0), y)[0] / np.abs(basis).max(axis=0)
    assert np.linalg.solve(jacobian, -residuals) == pytest.approx(expected, rel=1e-7, abs=1e-10)


def test_a_speck_of_a_step_gives_what_a_pass_would():
    t = np.linspace(0, 3, 50_000)
    text, arrays = f"sum((y[i] - a*exp(b*t[i]))^2, i, 0, {len(t) - 1})", {"t": t, "y": np.sin(t)}
    f, here, beside = read(text, **arrays), np.array([0.7, 0.1]), np.array([0.7 + 2e-8, 0.1 - 5e-9])
    f.jac(here)
    assert f.objective.table.recall(beside) is not None
    assert f.fun(beside) == pytest.approx(read(text, **arrays).fun(beside), rel=1e-14)
    assert f.jac(beside) == pytest.approx(read(text, **arrays).jac(beside), rel=1e-12)


def test_memory_does_not_grow_with_rows_times_parameters():
    t = np.linspace(0, 3, 200_000)
    waves = "+".join(f"c{k}*cos({k}t[i])" for k in range(10))
    linearize = read(f"sum((1 - ({waves}))^2, i, 0, {len(t) - 1})", t=t).objective.linearize
    linearize(np.zeros(10))
    tracemalloc.start()
    linearize(np.ones(10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < t.nbytes * 10 / 5


def test_terms_that_overflow_are_rescued(arithmetic):
    w = np.array([1.0, 800.0, 2.0, 20_000.0])
    f = read("sum(log(a + exp(a*w[i])), i, 0, 3)", w=w)

    def exact(a):
        return sum(mpmath.log(a + mpmath.exp(a * v)) for v in w.tolist())

    assert f.fun(1) == pytest.approx(float(exact(1)), rel=1e-14)
    assert f.jac([1]) == pytest.approx([float(mpmath.diff(exact, 1))], rel=1e-12)


def test_slopes_that_overflow_are_rescued_for_each_element(arithmetic):
    f = read("sum(log(x[i] + exp(x[i])) + x[i+1], i, 0, 2)")
    assert f.jac([800, 0, 900, 1]) == pytest.approx([1, 3, 2, 1])


def test_many_terms_are_rescued_in_one_block_of_many():
    w = np.r_[np.zeros(200_000), np.full(30, 800.0)]
    f = read(f"sum(log(a + exp(a*w[i])), i, 0, {len(w) - 1})", w=w)
    assert f.fun(1) == pytest.approx(200_000 * np.log(2) + 30 * 800, rel=1e-13)


def test_a_zero_in_the_data_leaves_the_slope_defined(arithmetic):
    f = read("sum(sqrt(a*w[i]), i, 0, 2)", w=[0, 1, 4])
    assert f.jac([4]) == pytest.approx([0.75])


def test_one_undefined_term_makes_the_sum_undefined(arithmetic):
    assert np.isnan(read("sum(log(a - w[i]), i, 0, 6)", w=W).fun(2.5))
