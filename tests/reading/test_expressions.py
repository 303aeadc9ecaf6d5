import math
import pickle

import numpy as np
import pytest
import sympy
from sympy import Derivative, Piecewise, Rational, Sum, Symbol

from symgd import Formula, fit, minimize
from symgd.reading.expressions import lower, lower_constraint

x, y = sympy.symbols("x y", real=True)
i, j, n = sympy.symbols("i j n", integer=True)
a = sympy.IndexedBase("a")
q = sympy.Function("q")(x)


def by_sympy(expr, at):
    """The value, and a central difference at 40 digits."""
    at, step = Rational(str(at)), Rational(1, 10**12)
    exact = sympy.nsimplify(expr.doit()) if expr.has(sympy.Float) else expr.doit()
    behind, value, ahead = (exact.subs(x, at + k * step).evalf(40) for k in (-1, 0, 1))
    return float(value), float((ahead - behind) / (2 * step))


@pytest.mark.parametrize(
    "expr",
    [
        (x + 5) ** 2 - 3 / (x - 2) ** 3 - x * sympy.exp(-x) / 7,
        0.1 * x**2.0 + sympy.E * sympy.pi + sympy.EulerGamma * x + sympy.GoldenRatio,
        Piecewise((x**2, x < 0), (sympy.sqrt(x), (x >= 0) & sympy.Ne(x, 5)), (1, True)),
        Piecewise((x, sympy.Lt(x, sympy.oo, evaluate=False)), (0, True), evaluate=False),
        sympy.Max(x, x**2, Rational(1, 2)) + sympy.Min(x, 0) * sympy.Abs(x - 3),
        x * sympy.Heaviside(x) + x**2 * sympy.sign(x) + sympy.ceiling(x) + sympy.frac(x),
        sympy.Mod(x, Rational(3, 11)) + sympy.Mod(x, -2),
        Derivative(x**3 * sympy.sin(x), x, 2),
        Sum(x**i / sympy.factorial(i), (i, 0, 5)) + Sum(i * x, (i, 4, 1)),
        sympy.Product(x + i, (i, 1, 3)),
        sympy.besselj(0, x) + sympy.airyai(x) + sympy.sinc(x),
        sympy.zeta(x),
        sympy.LambertW(x**2) + sympy.LambertW(-(x**2) / 9, -1),
        sympy.hyper([1, 2], [3], x / 2),
        sympy.besselj(x, 2),
        sympy.expint(x, 2),
    ],
    ids=str,
)
def test_values_and_slopes_are_those_of_sympy(expr):
    f = Formula(expr)
    for at in (0.7, -1.3):
        assert (f.fun(at), *f.jac(at)) == pytest.approx(by_sympy(expr, at), rel=1e-10)


def test_a_ratio_takes_the_real_root_and_a_decimal_does_not():
    assert Formula(x ** Rational(-1, 3)).fun(-8) == pytest.approx(-0.5)
    assert math.isnan(Formula(x**0.4).fun(-8))


def test_derivatives_that_sympy_leaves_unevaluated():
    z = Symbol("z")
    assert Formula(sympy.Abs(z**3).diff(z)).fun(-2) == pytest.approx(-12)
    assert Formula(Derivative(Sum(a[i] ** 3, (i, 0, 2)), a[1])).fun(2) == 12


def test_a_piecewise_with_no_case_left_is_undefined_and_heaviside_is_half_at_zero():
    assert math.isnan(Formula(Piecewise((x, x > 0))).fun(-1))
    assert Formula(sympy.Heaviside(x)).fun(0) == 0.5


def test_a_float_beyond_the_range_of_doubles_is_kept():
    assert Formula(sympy.exp(x - 800.5)).fun(800) == pytest.approx(math.exp(-0.5))


def test_sums_over_an_indexed_base():
    f = Formula(Sum(Sum(a[i] * a[j], (j, 0, i)), (i, 0, n - 1)) + a[0], params={n: 2})
    assert f.variables == ("a[0]", "a[1]")
    assert f.gradient == [2 * a[0] + a[1] + 1, a[0] + 2 * a[1]]


def test_the_users_own_symbols_come_back():
    p = Symbol("p", positive=True)
    assert Formula(p * sympy.log(p)).gradient == [sympy.log(p) + 1]


def test_a_name_declared_twice_is_one_variable():
    f = Formula(Symbol("x", positive=True) * Symbol("x"))
    assert (f.variables, f.jac(3).tolist()) == (("x",), [6])


def test_deep_expressions():
    expr, value = x, 1.0
    for _ in range(3000):
        expr, value = sympy.sin(expr, evaluate=False), math.sin(value)
    assert Formula(expr).fun(1) == pytest.approx(value)


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        (sympy.I * x, "I is not a finite real"),
        (Piecewise((x, x > 0), (sympy.oo, True)), "oo is not"),
        (sympy.Matrix([x, y]), "matrix"),
        (sympy.MatrixSymbol("M", 2, 2), "matrix"),
        (q.func(0), "undefined function"),
        (q * x, "undefined function of x"),
        (Sum(q.func(i), (i, 0, 3)), "undefined function of i"),
        (Derivative(q**2, x), "doit"),
        (q + q.func(y), "both named q"),
        (sympy.Integral(x, (x, 0, y)), "doit"),
        (Sum(x**i, (i, 0, sympy.oo)), "infinite"),
        (x > 1, "not StrictGreaterThan"),
        (sympy.Dummy("x") * sympy.Dummy("x"), "both named x"),
        (Symbol("x", positive=True) + Symbol("x", negative=True), "both named x"),
        (a[0] + Symbol("a"), "both named a"),
        (Symbol("z", imaginary=True), "real"),
        (a[Rational(1, 2)], "whole number"),
        (sympy.Float("1e99999") * x, "digits"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_what_is_not_a_real_formula_is_refused(expr, words):
    with pytest.raises(ValueError, match=words):
        Formula(expr)


def test_constraints():
    parts = lower_constraint((x + y >= 1) & (x < 3))
    assert sorted(relation for _, relation, _ in parts) == ["<=", ">="]
    result = minimize(x**2 + y**2, constraints=[x + y >= 1, sympy.Eq(x, 2 * y)])
    assert result.x == pytest.approx([2 / 3, 1 / 3])
    for bad in (x == 1, sympy.Ne(x, 1), (x < 0) | (x > 1)):
        with pytest.raises(ValueError, match="Eq"):
            lower_constraint(bad)


def test_a_foreign_function_is_one_op_that_pickles():
    first, second = (lower(sympy.besselj(0, v))[0] for v in (x, y))
    assert first.op is second.op
    f = Formula(sympy.zeta(2 * x))
    [slope] = f.objective.gradient_nodes
    assert pickle.loads(pickle.dumps(slope)) is slope
    assert pickle.loads(pickle.dumps(f)).jac(1) == f.jac(1)


def test_a_foreign_function_is_real_or_nan_and_is_rescued():
    assert np.isnan([Formula(f(x)).fun(-1) for f in (sympy.LambertW, sympy.Ci)]).all()
    want = sympy.log(sympy.besseli(0, 800)).evalf()
    assert Formula(sympy.log(sympy.besseli(0, x))).fun(800) == pytest.approx(float(want))


def test_a_users_own_function_class():
    class Square(sympy.Function):
        def fdiff(self, argindex=1):
            return 2 * self.args[0]

        def _eval_evalf(self, prec):
            return (self.args[0] ** 2)._eval_evalf(prec)

    assert minimize(Square(x - 3), 0).x == pytest.approx([3])


def test_a_function_of_time_and_its_rate_are_variables():
    energy = (q - sympy.sin(x)) ** 2 + (q.diff(x) - 2 * q) ** 2
    assert Formula(energy, params={x: 0}).variables == ("q", "q_dot")
    result = minimize(energy, {q: 0, q.diff(x): 0}, params={x: 1})
    assert result.solution == pytest.approx({q: math.sin(1), q.diff(x): 2 * math.sin(1)})
    assert Formula(q * q.diff(x) ** 2).gradient == [q.diff(x) ** 2, 2 * q * q.diff(x)]


def test_a_solution_goes_back_into_the_expression():
    residual = sympy.Matrix([x - 1, x + y, a[0] - y])
    squares = residual.T * residual
    assert squares.subs(minimize(squares).solution)[0] == pytest.approx(0)
    line = fit(sympy.Eq(y, a[0] * x + a[1]), {"x": [0, 1, 2], "y": [1, 3, 5]})
    assert (10 * a[0] + a[1]).subs(line.solution) == pytest.approx(21)
