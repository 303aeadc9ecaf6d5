"""What a symbol or `assume` says of a name holds in every function."""

import numpy as np
import pytest
import sympy

import symgd
from symgd import Formula, check_derivative, check_gradient, fit, minimize

k, n = sympy.Symbol("k", positive=True), sympy.Symbol("n", integer=True)
x, y, i, j = sympy.symbols("x y i j")
FALLING = {"x": [1, 2, 3], "y": [-1, -2, -3.1]}
POSITIVE = [((k + 1) ** 2, None), ("(k + 1)^2", {"k": "positive"})]


@pytest.mark.parametrize(("formula", "assume"), POSITIVE)
def test_a_sign_bounds_the_variable(formula, assume):
    assert minimize(formula, assume=assume).x == 0
    assert minimize(formula, constraints=["k <= 5"], assume=assume).x == 0
    assert symgd.sweep(formula, 1, lr=0.4, steps=3, assume=assume).x == 0
    assert symgd.compare(formula, 1, ["gd"], lr=0.4, steps=3, assume=assume)["gd"].x == 0
    assert symgd.explain(formula, 1, lr=0.4, steps=1, assume=assume).points[1] == (0,)
    assert symgd.check_steps(formula, "0", 1, lr=0.4, assume=assume).correct
    assert symgd.check_minimum(formula, "-1", assume=assume).mistakes == ("out_of_bounds",)
    assert not symgd.analyze(formula, assume=assume).points


def test_a_sign_holds_wherever_its_symbol_stands():
    assert minimize("x", constraints=[sympy.Eq(x, k + 2)])["x"] == pytest.approx(2)
    w = sympy.IndexedBase("w", positive=True)
    assert minimize((w[0] + 1) ** 2 + (w[1] - 1) ** 2).x == pytest.approx([0, 1])
    assumed = Formula("(x + 1)^2", assume={"x": "positive"})
    assert minimize(assumed, constraints=["x <= 5"]).x == 0
    assert assumed.symbols[0].is_positive


def test_a_sign_holds_in_a_fit():
    assert fit(sympy.Eq(y, k * x), FALLING)["k"] == 0
    assert fit("y = k*x", FALLING, assume={"k": "nonnegative"})["k"] == 0
    with pytest.raises(ValueError, match="column y is assumed to be positive"):
        fit("y = k*x", FALLING, assume={"y": "positive"})


@pytest.mark.parametrize(
    ("formula", "answer", "assume", "correct"),
    [
        (sympy.sqrt(k**2 + k**4), "(1 + 2k^2)/sqrt(1 + k^2)", None, True),
        ("sqrt(k^2 + k^4)", "(1 + 2k^2)/sqrt(1 + k^2)", None, False),
        ("|k|", "-1", {"k": "negative"}, True),
        ("|k|", "1", {"k": "negative"}, False),
        ("f(x) = x cos(n pi)", "(-1)^n", {"n": "integer"}, True),
        ("f(x) = x cos(n pi)", "1", {"n": "integer"}, False),
        ("f(x) = x cos(n pi)", "1", {"n": "even"}, True),
    ],
)
def test_marking_takes_assumptions_for_granted(formula, answer, assume, correct):
    assert check_derivative(formula, answer, assume=assume).correct is correct


def test_a_gradient_is_checked_only_where_it_is_assumed():
    assert check_gradient("|x|", "1", assume={"x": "positive"}).correct


@pytest.mark.parametrize("function", [minimize, symgd.analyze, lambda f: symgd.sweep(f, 1, lr=1)])
def test_an_integer_is_not_optimized(function):
    with pytest.raises(ValueError, match="n is an integer"):
        function((n - 2.5) ** 2)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"assume": {"b": "positive"}}, "not in the formula"),
        ({"assume": {"a": "postive"}}, "did you mean positive"),
        ({"assume": {"a": "positive, negative"}}, "cannot be"),
        ({"assume": "positive"}, "mapping"),
        ({"assume": {"a": "integer"}, "params": {"a": 2.5}}, "cannot be 2.5"),
    ],
)
def test_bad_assumptions_are_refused(keywords, cause):
    with pytest.raises(ValueError, match=cause):
        Formula("a*x", **keywords)


def test_a_masked_value_is_never_a_number():
    w = np.ma.masked_equal([1.0, 2.0, 999.0], 999)
    for call in (
        lambda: minimize("sum((m - w[i])^2, i, 0, 2)", params={"w": w}),
        lambda: minimize("x + y + z", w),
        lambda: Formula("x + y + z").fun([w, w]),
    ):
        with pytest.raises(ValueError, match="masked"):
            call()
    assert np.isnan(Formula("2x").lambdify()(w)[0][2])


@pytest.mark.parametrize("last", [5, 400])
def test_a_reversed_sum_from_sympy_changes_sign(last):
    total = sympy.Sum(x * j, (j, i, 1), (i, 0, 5)) + sympy.Sum(x * j, (j, n, 1))
    assert Formula(total, params={"n": last}).jac(1)[0] == int(total.doit().diff(x).subs(n, last))


def test_a_matrix_is_not_passed_as_several_points():
    at = np.random.default_rng(0).normal(size=(3, 4))
    with pytest.raises(ValueError, match="one matrix"):
        check_gradient(np.linalg.norm, lambda w: w / np.linalg.norm(w, axis=-1)[..., None], at=at)
    assert check_gradient(np.linalg.norm, lambda w: w / np.linalg.norm(w), at=at).correct
