"""Rows on which floats overflow or give 0/0, against sympy's derivatives in mpmath."""

import mpmath
import numpy as np
import pytest
import sympy

from symgd import Formula, fit, resolving
from symgd.arithmetic import rescue

ROWS = 24
# A term, the range of its data w, and the ranges of a and b.
OVERFLOWING = {
    "Planck": ("a*w^3/(exp(w/b) - 1)", (300, 3000), (1, 2), (0.5, 1)),
    "Planck by wavelength": ("a/w^5/(exp(1/(w*b)) - 1)", (5e-4, 3e-3), (1, 2), (0.9, 1)),
    "logistic": ("a*exp(b*w)/(3 + exp(b*w))", (300, 1e5), (1, 2), (1, 2)),
    "steep Hill": ("w^a/(w^a + b^a)", (99, 101), (200, 3000), (99, 101)),
    "Boltzmann": ("exp(w/b)/(exp(w/b) + 2*exp((w + a)/b))", (800, 2e4), (1, 2), (0.5, 1)),
    "Gaussians": ("log(a*exp(-(w - b)^2) + exp(-(w + b)^2/4))", (60, 3000), (1, 2), (1, 2)),
    "normal tail": ("a*log(erfc(w/b))", (40, 1000), (1, 2), (0.5, 1)),
    "hyperbolic": ("a*sinh(w/b)/cosh(w/b + a)", (800, 1e4), (1, 2), (0.5, 1)),
    "gamma ratio": ("gamma(w + a)/gamma(w + b)", (180, 2000), (2, 3), (0.5, 1)),
    "Poisson": ("b*a^w*exp(-a)/gamma(w + 1)", (800, 1200), (900, 1100), (1, 2)),
    "root": ("sqrt(a + exp(w*b))/exp(w*b/2 + a)", (800, 1e4), (1, 2), (1, 2)),
}
# A term, and what it is at w = 0.
AT_ZERO = {
    "a/(1 + (b/w)^a)": "0",
    "b/(1 + (w/b)^a)": "b",
    "a + w^a/(w^a + b^a)": "a",
    "b*w^a + a*b": "a*b",
    "(b*w)^a + b^2": "b^2",
    "a*exp(-b/w) + b": "b",
    "a*(1 - exp(-(w/b)^a)) + b": "b",
    "a*b/(1 + exp(a*(log(w) - log(b))))": "a*b",
}


@pytest.fixture(autouse=True)
def _short_sums_are_loops_too(monkeypatch):
    monkeypatch.setattr(resolving, "SHORT_SUMS", 0)


def summed(term, w):
    return Formula(f"sum({term.replace('w', 'w[i]')}, i, 0, {len(w) - 1})", params={"w": w})


def found(f, at):
    return np.hstack([f.fun(at), f.jac(at), f.hess(at).ravel()])


def exact(term, w, at):
    """A row for each of `w`: the value, the gradient and the Hessian."""
    value, (a, b) = sympy.sympify(term), sympy.symbols("a b")
    parts = [value, *(value.diff(*by) for by in [[a], [b], [a, a], [a, b], [b, a], [b, b]])]
    function = sympy.lambdify([a, b, sympy.Symbol("w")], parts, "mpmath")
    with mpmath.workdps(60):
        return np.array([function(*map(mpmath.mpf, [*at, row])) for row in w], float)


def drawn(name, seed=0, rows=ROWS):
    term, span, *ranges = OVERFLOWING[name]
    rng = np.random.default_rng(seed)
    return term, np.exp(rng.uniform(*np.log(span), rows)), [rng.uniform(*r) for r in ranges]


@pytest.fixture(params=[-1, np.inf], ids=["native", "interpreted"])
def without_mpmath(request, monkeypatch, compile_cost):
    compile_cost(request.param)
    monkeypatch.setattr(rescue, "rescue", lambda *at: pytest.fail(f"mpmath was needed at {at}"))


@pytest.mark.parametrize("name", OVERFLOWING)
def test_sums_of_rows_that_overflow(name, without_mpmath):
    term, w, at = drawn(name)
    want = exact(term, w, at).sum(axis=0)
    # Derivatives cancel as they do in floats, from terms as large as w or w^2 times the value.
    noise = 1e-14 * abs(want[0]) * w.max() ** np.array([0, 1, 1, 2, 2, 2, 2])
    assert (np.abs(found(summed(term, w), at) - want) <= 1e-9 * np.abs(want) + noise).all()


@pytest.mark.parametrize("name", OVERFLOWING)
def test_many_points_that_overflow(name, without_mpmath):
    term, w, at = drawn(name, seed=1)
    values = Formula(term).fun({"a": at[0], "b": at[1], "w": w})
    np.testing.assert_allclose(values, exact(term, w, at)[:, 0], rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("power", [0.01, 0.7, 1, 2, 40])
@pytest.mark.parametrize("term", AT_ZERO)
def test_a_zero_dose(term, power, without_mpmath):
    w, at = [0, 0, 1.25, 1.5], [power, 1.3]
    want = exact(term, w[2:], at).sum(axis=0) + 2 * exact(AT_ZERO[term], [0], at)[0]
    np.testing.assert_allclose(found(summed(term, w), at), want, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("term", AT_ZERO)
def test_a_zero_dose_in_a_sum_that_is_written_out(term, monkeypatch):
    w, at = [0, 1.25, 1.5], [0.7, 1.3]
    looped = summed(term, w)
    monkeypatch.undo()
    written = summed(term, w)
    assert looped.data and not written.data
    np.testing.assert_allclose(found(written, at), found(looped, at), rtol=1e-12)


def test_a_jump_at_a_zero_is_not_smoothed_over():
    assert summed("sign(w)*a + sqrt(b*w)", [0, 4]).jac([3, 1])[0] == 1


def test_a_fit_through_a_zero_dose(without_mpmath):
    x = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30], 3)
    data = {"x": x, "y": 1 + 4 * x**1.5 / (x**1.5 + 2**1.5)}
    result = fit("y = b + (t-b)/(1+(c/x)^h)", data, {"b": 0.5, "t": 4, "c": 1, "h": 1})
    assert [result[name] for name in "btch"] == pytest.approx([1, 5, 2, 1.5])


def test_every_row_that_needs_mpmath_gets_it():
    w = np.linspace(1, 2, 100)
    f = summed("(1 - exp(-a*w))/a", w)
    assert [f.fun(0), *f.jac([0])] == pytest.approx([w.sum(), -(w**2).sum() / 2])


def test_rows_past_the_widest_exponent_go_to_mpmath():
    w = np.linspace(1e12, 2e12, 100)
    assert summed("w/log(a + exp(a*w))", w).fun(2) == pytest.approx(50)


def test_a_slope_that_is_lost_does_not_end_the_rescue_of_others():
    w = np.linspace(1, 2, 70)
    slope = summed("sqrt(b) + sin(a*w)/a + a*w", w).jac([0, 0])
    assert slope == pytest.approx([w.sum(), np.inf])


def test_equal_rows_are_worked_out_once(monkeypatch):
    monkeypatch.setattr(rescue, "MOST_ROWS", 2)
    assert summed("sin(a*w)/a", np.tile([1.0, 2.0], 5000)).fun(0) == pytest.approx(15_000)


def test_too_many_rows_for_mpmath_are_not_passed_over_in_silence():
    f = summed("sin(a*w)/a", np.linspace(1, 2, 10_000))
    with pytest.warns(UserWarning, match="left as NaN"):
        assert np.isnan(f.fun(0))
