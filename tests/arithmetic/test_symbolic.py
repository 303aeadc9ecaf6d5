import mpmath
import numpy as np
import pytest
import sympy
from sympy import Abs, Rational, log, sign
from sympy.abc import i, n, x, y

from symgd import Formula
from symgd.arithmetic.symbolic import to_sympy
from symgd.graph import ops
from symgd.graph.nodes import LOG, OPS, POW, symbol
from symgd.reading.expressions import lower
from symgd.testing.grammar import FUNCTIONS

X = symbol("x")


@pytest.mark.parametrize(
    ("text", "expr", "slope"),
    [
        ("(x+5)^2 - 1/x", (x + 5) ** 2 - 1 / x, 2 * x + 10 + x**-2),
        ("x^x", x**x, x * x ** (x - 1) + x**x * log(x)),
        ("cbrt(x)", sign(x) * Abs(x) ** Rational(1, 3), Abs(x) ** Rational(-2, 3) / 3),
        ("abs(x - 2)", Abs(x - 2), sign(x - 2)),
        ("0.1 log2(x)", log(x) / log(2) / 10, 1 / (10 * x * log(2))),
    ],
)
def test_expressions_come_out_as_one_would_write_them(text, expr, slope):
    f = Formula(text)
    assert (f.expr, f.gradient) == (expr, [slope])


def test_real_roots_stay_real():
    assert Formula("x^(2/3) + cbrt(x) + x^(5/3)").expr.subs(x, -8) == 4 - 2 - 32


def test_sums_and_elements_come_back():
    a = sympy.IndexedBase("a")
    expr = sympy.Sum((a[i] - i) ** 2 * a[i, 2], (i, 0, n)) + a[0] * a[1, 2]
    root, symbols = lower(expr)
    assert to_sympy([root], symbols) == [expr]


@pytest.mark.parametrize("joint", ["+", "*", "-"])
def test_a_long_chain_is_built_in_one_call(joint, monkeypatch):
    kind = sympy.Mul if joint == "*" else sympy.Add
    flatten, terms = kind.flatten, []
    monkeypatch.setattr(kind, "flatten", lambda seq: terms.append(len(seq)) or flatten(seq))
    assert len(Formula(joint.join(f"v{k}" for k in range(1500))).expr.args) == 1500
    assert sum(terms) < 3 * 1500


@pytest.mark.parametrize(
    "root",
    [
        (2 * X) ** 10**10,
        POW(9, POW(9, POW(9, 9))) * X,
        ops.GAMMA(10**8) * X,
        ops.FLOOR(ops.EXP(10**7)) + X,
        ops.GAMMA(X / X * 10**8),
        ops.EXP(10**10 * LOG(2 * X)) * X,
        POW(POW(POW(2 * X, 1000), 1000), 1000),
        POW(12 * X, 0.9999999999),
    ],
)
def test_huge_numbers_are_not_multiplied_out(root):
    f = Formula(root, ["x"])
    assert len(str([f.expr, f.gradient, f.hessian])) < 5000


def test_a_held_power_is_the_same_power():
    assert Formula("(2x)^5000").expr.doit() == (2 * x) ** 5000


def test_nesting_that_sympy_is_slow_to_simplify():
    assert Formula("sinh(1 + " * 40 + "x" + ")" * 40).expr.count(sympy.sinh) == 40
    with pytest.raises(ValueError, match="parts"):
        Formula("cbrt(x + " * 30 + "x" + ")" * 30).expr  # noqa: B018


def everything():
    calls = [f"{name}(x)" for name in FUNCTIONS if len(OPS[name].partials) == 1]
    inside = [call for call in calls if np.isfinite(Formula(call).fun(0.6))]
    beyond = [call.replace("(x)", "(y)") for call in calls if call not in inside]
    rest = "x^y + atan2(x, y)*hypot(x, y) + logaddexp(x, y) + polygamma(1, -x) + (-y)^(2/3) + pi"
    return Formula(" + ".join([*inside, *beyond, rest, "where(x < y, min(x, y), sqrt(-y))"]))


@pytest.mark.parametrize("modules", ["numpy", np, ["scipy", "numpy"], "mpmath", "jax"])
def test_lambdify_gives_the_value_and_gradient_of_every_op(modules):
    f = everything()
    jit = pytest.importorskip("jax").jit if modules == "jax" else lambda function: function
    value, partials = jit(f.lambdify(modules))(0.6, 1.7)
    got, want = np.array([value, *partials], float), [f.fun([0.6, 1.7]), *f.jac([0.6, 1.7])]
    np.testing.assert_allclose(got, want, rtol=1e-4 if modules == "jax" else 1e-12)


def test_lambdify_broadcasts_and_follows_the_precision_of_mpmath():
    value, [slope] = Formula("where(x > 0, 1/x, x^2)").lambdify()(np.array([-3, 0, 2]))
    assert (value.tolist(), slope.tolist()) == ([9, 0, 0.5], [-6, 0, -0.25])
    function = Formula(x / 3 + sympy.besselj(0, x)).lambdify("mpmath")
    with mpmath.workdps(50):
        assert abs(function(1)[1][0] - (mpmath.mpf(1) / 3 - mpmath.besselj(1, 1))) < 1e-48


@pytest.mark.parametrize("modules", ["numpy", "mpmath", "math"])
@pytest.mark.parametrize("name", ["lambda", "sin", "t0", "a b", "x[0]", "1/0", "real"])
def test_lambdify_takes_any_name(name, modules):
    v = sympy.Symbol(name)
    value, partials = Formula(sympy.sin(v) * y, [v, y]).lambdify(modules)(0, 2)
    assert (value, partials) == (0, [2, 0])


def test_lambdify_refuses_an_unknown_module():
    with pytest.raises(ValueError, match="nope"):
        Formula("x").lambdify("nope")
