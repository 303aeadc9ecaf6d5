"""Notation from books that could be taken for another formula."""

import random
from contextlib import suppress

import pytest
import sympy

from symgd import Formula, FormulaError, minimize
from symgd.reading.text import read_formula


def rows(table):
    return [tuple(map(str.strip, row.split("  ->  "))) for row in table.strip().split("\n")]


READ = r"""
    sec x (tan x + 1)  ->  sec(x)*(tan(x) + 1)
    \cos x\sqrt{x}  ->  cos(x)*sqrt(x)
    \sin x\frac{1}{x}  ->  sin(x)/x
    cos 2x (2)  ->  2*cos(2*x)
    sin x|x|  ->  sin(x)*Abs(x)
    sin x (1 + cos x)^2 y  ->  sin(x)*(1 + cos(x))**2*y
    \cos\frac{\pi x}{2}\frac{\pi}{2}  ->  cos(pi*x/2)*pi/2
    \cos\omega(t - t_0)  ->  cos(omega*(t - t_0))
    \sin n\frac{\pi x}{L}  ->  sin(n*pi*x/L)
    \cos 2\pi(t-1)  ->  cos(2*pi*(t - 1))
    \sin 2\sqrt{x}  ->  sin(2*sqrt(x))
    \ln 4\cdot 4^r  ->  log(4)*4**r
    \frac{1}{x\log10}  ->  1/(x*log(10))
    \log2\cos x - \log2 - x  ->  log(2)*cos(x) - log(2) - x
    \log10(x)  ->  log(x, 10)
    w_1x_1 + θ_2x_2  ->  w_1*x_1 + theta_2*x_2
    a_1sin(x) + x_1e^x  ->  a_1*sin(x) + x_1*exp(x)
    2\pi r^2 + 2\pi rh  ->  2*pi*r**2 + 2*pi*r*h
    \frac{1}{2}mv^2 + Pe^{rt}  ->  m*v**2/2 + P*exp(r*t)
    \frac{\mathrm{lr}\,s}{Km + s}  ->  lr*s/(Km + s)
    2*r^2 + 2*rh  ->  2*r**2 + 2*rh
    Vm s/(Km + s) + ka - kd  ->  Vm*s/(Km + s) + ka - kd
    ³√(x^6) + x³√x + cost  ->  x**2 + x**3*sqrt(x) + cost
    P*(1+r)^T + (1+r)ᵀ*P  ->  2*P*(1 + r)**T
    \log\sigma(wx)  ->  log(1/(1 + exp(-w*x)))
    σ(x - 1) + σ^2  ->  sigma*(x - 1) + sigma**2
    d/dx (x^3) + 1  ->  3*x**2 + 1
    d/dx x^3 + d/dx sin x  ->  3*x**2 + cos(x)
    (d/dθ)(θ^2)  ->  2*theta
    \frac{\mathrm{d}^2}{\mathrm{d}x^2} x^4  ->  12*x**2
    \frac{\partial^2}{\partial x\partial y}(x^2 y^2)  ->  4*x*y
    d/dmax  ->  d/dmax
    cosec^2 x + cosec^-1(x + 1)  ->  csc(x)**2 + acsc(x + 1)
    $z = f(x, y) = x^2 + y$.  ->  x**2 + y
    2x10^2 + x9  ->  2*x10**2 + x9
    x+-2 + -y  ->  x - 2 - y
"""


@pytest.mark.parametrize(("text", "meant"), rows(READ))
def test_one_sensible_reading(text, meant):
    expr, formula = sympy.sympify(meant), Formula(text)
    assert {*formula.variables} == {symbol.name for symbol in expr.free_symbols}
    at = {name: 0.3 + 0.17 * k for k, name in enumerate(formula.variables)}
    assert formula.fun(at) == pytest.approx(float(expr.subs(at)))


REFUSED = r"""
    ln x(1-x)  ->  ln(x*(1-x)) or ln(x)*(1-x)
    sin x (y+1)  ->  sin(x*(y+1)) or sin(x)*(y+1)
    sin 2(x+1)  ->  sin(2*(x+1)) or sin(2)*(x+1)
    \ln 2(2^x)  ->  ln(2)*(2^x)
    \ln\pi(\pi^x)  ->  ln(π)*
    ln 2 x  ->  ln(2*x) or ln(2)*x
    cos x x  ->  cos(x)*x
    \sin n\frac{\pi}{2}  ->  sin(n)*
    2r^2 + rh  ->  r*h
    2lw + 2lh + 2wh  ->  l*w
    2pir  ->  pi*r
    t + cost  ->  cos(t)
    arc tan x  ->  arctan
    log_a x  ->  log_{a}
    (4/3)³√x  ->  may be a root
    \frac{1}{2}mv^2 + mgh  ->  m*g*h
    a0 + a1x  ->  a1*x
    w1x1 + b  ->  w1*x1
    rate_2nd*t  ->  rate_2*nd
    1/2 x^T Q x - b^T x  ->  shapes
    w^Tx  ->  shapes
    xᵀy  ->  shapes
    (y - X*w)^T*(y - X*w)  ->  shapes
    Φ(z)  ->  unknown function
    tg x  ->  tan
    \frac{dy}{dt}  ->  names a derivative
    \frac{d}{dx}\cdot x^2  ->  names a derivative
    1.5x10^3 t  ->  times ten
    +-2x  ->  either sign
    x +- 2  ->  either sign
    =ATAN2(x, y)  ->  spreadsheets
"""


@pytest.mark.parametrize(("text", "mention"), rows(REFUSED))
def test_two_readings_are_refused_or_listed(text, mention):
    with pytest.raises(FormulaError) as caught:
        Formula(text)
    assert mention in caught.value.reason
    doubts = []
    with suppress(FormulaError):
        read_formula(text, doubts=doubts)
    assert doubts[0] == caught.value.reason


@pytest.mark.parametrize("text", ["d/dx x^3 + x", "d/dx (x+1)(x+2)", "d^2/dx (x)", "∂x"])
def test_a_derivative_of_unclear_reach_is_refused(text):
    with pytest.raises(FormulaError):
        Formula(text)


def test_derivatives_of_derivatives_are_refused_before_they_explode():
    with pytest.raises(FormulaError, match="too long"):
        Formula("d/dx " * 200 + "tan(x)^x")


def test_declared_names_keep_their_meaning():
    assert Formula("x^T y", "x y T").fun([2, 3, 4]) == 48
    assert Formula("σ(x)", "x sigma").fun([2, 3]) == 6
    assert Formula(r"\frac{d}{dx}(y)", "d dx y").fun([6, 3, 5]) == 10
    assert Formula("w_1x_1", ["w_1x_1"]).fun(7) == 7


def test_a_formula_and_its_constraints_share_their_names():
    can = minimize("2 pi r^2 + 2 pi rh", 5, constraints=["pi r^2 h = 1000"], bounds=(0, None))
    assert can["r"] == pytest.approx((500 / sympy.pi.evalf()) ** (1 / 3))
    with pytest.raises(FormulaError, match=r"r\*h"):
        minimize("2*r^2 + 2*rh", constraints=["r^2*h = 1"])


def test_a_chain_of_bracketless_arguments_is_read_once():
    text = "x"
    for _ in range(60):
        text = f"sin x ({text})"
    assert Formula(text).fun(1.5) == pytest.approx(1.5 * float(sympy.sin(1.5)) ** 60)


def random_expression(rng, depth):
    x, y = sympy.symbols("x y")
    if not depth:
        return rng.choice([x, x, y, x + 1, 2 * x, x**2, x / 3])
    a, b = (random_expression(rng, depth - 1) for _ in "ab")
    function = rng.choice([sympy.sin, sympy.cos, sympy.log, sympy.exp, sympy.sqrt, sympy.atan])
    return rng.choice([function(a) * b, function(a) / b, function(a) + b, a * function(b) ** 2])


def test_what_sympy_typesets_is_read_as_it_was_meant():
    rng, read = random.Random(0), 0
    for _ in range(150):
        expr = random_expression(rng, 2)
        text, at = sympy.latex(expr), {"x": 0.4, "y": 0.7}
        try:
            value = Formula(text, "x y").fun(at)
        except FormulaError:
            continue
        if (true := expr.subs(at)).is_real and value == value:
            assert value == pytest.approx(float(true)), text
            read += 1
    assert read > 100
