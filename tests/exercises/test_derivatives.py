import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import sympy

from symgd import Formula, FormulaError, check_derivative, derive


def pairs(text):
    return [tuple(map(str.strip, line.split(";"))) for line in text.strip().splitlines()]


RIGHT = pairs("""
    tanh(x) ; 1 - tanh(x)^2
    tanh(50x)^3 ; 150 tanh(50x)^2 (1 - tanh(50x)^2)
    sigmoid(x) ; sigmoid(x)(1 - sigmoid(x))
    sinh(x) cosh(x) ; cosh(2x)
    x ; cosh(x)^2 - sinh(x)^2
    ln(x + sqrt(x^2+1)) ; 1/sqrt(1+x^2)
    asinh(x) ; (1 + x/sqrt(x^2+1))/(x + sqrt(x^2+1))
    ln(cosh(x)) ; (e^x - e^-x)/(e^x + e^-x)
    ln|sec(x) + tan(x)| ; sec(x)
    ln(-x) ; 1/x
    ln(ln(ln(x))) ; 1/(x ln(x) ln(ln(x)))
    sqrt(x - 1e9) ; 0.5(x - 1e9)^-0.5
    sqrt(1e-6 - (x-500)^2) ; (500-x)/sqrt((0.001-x+500)(0.001+x-500))
    asin(x - 1000) ; 1/sqrt((1001-x)(x-999))
    x^(1/3) ; 1/(3 cbrt(x)^2)
    x^(2/3) ; 2/(3x^(1/3))
    x^0.4 ; 0.4 e^(-0.6 ln(x))
    x^(5/3) ; 5/3 x^(2/3)
    asec(x) ; 1/(x^2 sqrt(1 - 1/x^2))
    asin(sin(x)) ; sign(cos(x))
    acos(cos(x)) ; sin(x)/|sin(x)|
    atan((1+x)/(1-x)) ; 1/(1+x^2)
    asin(2x/(1+x^2)) ; 2 sign(1-x^2)/(1+x^2)
    |x| ; x/|x|
    |x^2 - 4| ; 2x sign(x-2) sign(x+2)
    relu(x)^2 ; x + |x|
    max(x, x^2) ; (1+2x)/2 + sign(x^2-x)(2x-1)/2
    floor(x) + x^2 ; 2x
    x floor(x) ; ceil(x) - 1
    x^(x^x) ; x^(x^x) x^x (ln(x)^2 + ln(x) + 1/x)
    exp(exp(exp(x))) ; exp(x + exp(x) + exp(exp(x)))
    exp(-1e6 (x-5)^2) ; (1e7 - 2e6 x) exp(-1e6 x^2 + 1e7 x - 2.5e7)
    sin(1/x) ; -cos(x^-1) x^-2
    sin(1000x)^2 ; 1000 sin(2000x)
    sin(x + pi/2) ; -sin(x)
    sin(x)^2 + cos(x)^2 ; 0
    sin(pi) x + x^2 ; 2x
    log10(x) ; log10(e)/x
    log(x, 3) ; 1/(x ln 3)
    erf(x) ; 2/sqrt(pi e^(2x^2))
    gamma(x+1)/gamma(x) ; 1
    (x+1)^40 ; 40 (x^2+2x+1)^19 (x+1)
    (x^2-1)/(x-1) ; 1
    (x+1)^2 (x+2)^3 ; (x+1)^2 (x+2)^3 (2/(x+1) + 3/(x+2))
    1e-300 x^2 ; 2x/10^300
    x^n ; n x^n/x
    a^x ; ln(a) e^(x ln a)
    ln(x y) ; 1/x
    atan2(y, x) ; -y/hypot(x, y)^2
    sqrt(1 - (x-50)^2 - (y-70)^2) ; (50-x)(1 - (x-50)^2 - (y-70)^2)^-0.5
    sqrt(x - y - 1000) ; 1/sqrt(4x - 4y - 4000)
    ln(x-100) + ln(y+300) + ln(-z-5) ; e^(-ln(x-100))
    7 ; 0
    f(x, y) = y^2 ; 0
    x^2 ; f'(x) = 2x
    x^2 ; dy/dx = x + x
    x^2 ; \\frac{dy}{dx} = 2x
    x^2 ; d/dx (x^2) = 2x
    x^2 ; 2x + C - C
    x ln(1+x^2) ; log1p(x^2) + 2x^2/(1+x^2)
    x log1p(x^2) ; ln(1+x^2) + 2x^2/(1+x^2)
    x^3 ; 3*x^2 = 3x*x
""")

WRONG = pairs(
    """
    x^2 + exp(-1e6 (x-123.456)^2) ; 2x
    sin(x)^2 + exp(-1e8 (x-77.7)^2) ; sin(2x)
    sin(x)^2 + exp(-1e4 (x^2 - 200x + 10000)) ; sin(2x)
    sin(x)^2 + exp(-1e4 ((x-5)^2 + (y-7)^2)) ; sin(2x)
    sin(x)^2 + exp(-1e4 ((x-y)^2 + (x+y-20)^2)) ; sin(2x)
    sin(x)^2 + exp(-200 - x^2) ; sin(2x)
    sin(x)^2 + x exp(-500) ; sin(2x)
    sin(x)^2 + x/10^80 ; sin(2x)
    sin(x)^2 + exp(x - 5000) ; sin(2x)
    sin(x)^2 + tanh(1e9 (x - 3.21)) ; sin(2x)
    sin(x) + exp(-2000 - x^2) ; cos(x)
    x^2 + x/10^200 ; 2x
    x + relu(1e-6 - |x - 7.3|) ; 1
    |x^2 - 200.001x + 10000.1| ; 2x - 200.001
    |x - 1e15| ; -1
    |x + 1e-20| ; sign(x)
    |ln(x) - 50| ; -1/x
    |e^x - 1e100| ; -e^x
    |sin(x) + 0.999999| ; cos(x)
    |x + sin(x) - 4000| ; -1 - cos(x)
    max(x, 1e6) ; 0
    min(x^2, 1e8) ; 2x
    x floor(x/1e6 + 0.5) ; 0
    |x y - 5000| ; -y
    x + relu(1 - (x-30)^2 - (y+40)^2) ; 1
    x + relu(x-100) relu(y-200) relu(-z-50) ; 1
    asin(sin(x/100)) ; 1/100
    acos(cos(x)) ; 1
    asec(x) ; 1/(x sqrt(x^2-1))
    sqrt(x^2 (x+1)) ; (3x+2)/(2 sqrt(x+1))
    ln(x^2) ; 2/|x|
    ln(x^2) ; 2/sqrt(x)^2
    x^2 ; 2 exp(ln(x))
    x^2 ; 2x + 0 ln(x + 1e6)
    x^2 ; 2x (|x|+x)/(|x|+x)
    sqrt(x^2-9) ; x/(sqrt(x-3) sqrt(x+3))
    x^(1/3) ; x^-0.6666666666666666/3
    x^(2/3) ; 2/3 |x|^(-1/3)
    x ; sign(x)^2
    x^2 ; 2x + floor(x/1e9)^2 relu(x)
    x^2 ; 2x + sin(pi x)^100
    x^2 ; 2x + 1e-30
    x^2 ; 2x + C
    x^2 ; 2t
    x^3/9 ; 0.3333333333333333x^2
    sin(pi x) ; 3.141592653589793 cos(pi x)
    2^x ; 0.6931471805599453 2^x
    ln(1 + exp(x + 300)) ; 1
    sqrt(x^2 + 1e-40) ; sign(x)
    tanh(x + 400) ; 0
    exp(-x^2 - 1000) ; 2x exp(-x^2 - 1000)
    (x-2)^500 ; 500(x-2)^498 |x-2|
    sqrt(1e-6 - (x-500)^2) ; (x-500)/sqrt(1e-6 - (x-500)^2)
    ln(x - 1e12) ; 1/x
    x^2 y ; 2x |y|
""".replace("0.6931471805599453 2", "0.6931471805599453*2")
)

MISTAKES = pairs("""
    cos(x) ; sin(x) ; sign
    e^(-x^2) ; 2x e^(-x^2) ; sign
    x^3 - 4x ; 3x^2 + 4 ; sign
    (3-x)^5 ; 5(3-x)^4 ; sign
    x cos(x) ; cos(x) + x sin(x) ; sign
    ln(x^2+1) ; 1/(x^2+1) ; chain_rule
    sqrt(1+x^3) ; 1/(2 sqrt(1+x^3)) ; chain_rule
    sin(x)^2 ; 2 sin(x) ; chain_rule
    sin(cos(x^2)) ; cos(cos(x^2)) ; chain_rule
    sin(2x) + cos(3x) ; cos(2x) - sin(3x) ; chain_rule
    1/(x^2+1) ; -1/(x^2+1)^2 ; chain_rule
    2^(3x) ; ln(2) 2^(3x) ; chain_rule
    sin(x^2) ; cos(2x) ; chain_rule
    (x^2+1)^3 ; 3(2x)^2 ; chain_rule
    e^(x^2) ; e^(2x) ; chain_rule
    x^5 ; x^4 ; power_rule
    x^-2 ; -2x^-1 ; power_rule
    x^4 + x^3 ; 4x^4 + 3x^3 ; power_rule
    e^x ; x e^(x-1) ; power_rule
    x^x ; x x^(x-1) ; power_rule
    sqrt(x) ; sqrt(x)/2 ; power_rule
    1/x^2 ; -2/x ; power_rule
    x e^x ; e^x ; product_rule
    x^2 ln(x) ; 2 ; product_rule
    3x sin(x) ; 3cos(x) ; product_rule
    x/(x+1) ; (2x+1)/(x+1)^2 ; quotient_rule
    e^x/x ; (x e^x - e^x)/x ; quotient_rule
    x^3 + x + sin(x) ; 3x^2 + cos(x) ; missing_term
    x^3 + x^2 + 5x + e^x ; 3x^2 + 2x ; missing_term
    x^2 ; x^3/3 ; integrated
    1/x ; ln|x| + C ; integrated
    x sin(y) ; x cos(y) ; wrong_variable
    5x^2 ; 2x ; constant_factor
    2^x ; 2^x ; constant_factor
    log10(x) ; 1/x ; constant_factor
""")

CASES = json.loads((Path(__file__).parents[1] / "cases/derivatives.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["answer"])
def test_reference_cases(case):
    verdict = check_derivative(case["formula"], case["answer"], case["variable"])
    assert verdict.correct is case["correct"]
    assert case.get("mistake", "other") in (*verdict.mistakes[:2], "other")


@pytest.mark.parametrize(("formula", "answer"), RIGHT)
def test_right_in_any_form(formula, answer):
    verdict = check_derivative(formula, answer, "x")
    assert verdict.correct is True, verdict.message


@pytest.mark.parametrize(("formula", "answer"), WRONG)
def test_near_misses_fail(formula, answer):
    verdict = check_derivative(formula, answer, "x")
    assert verdict.correct is False, verdict.message
    assert "x" in verdict.counterexample


@pytest.mark.parametrize(("formula", "answer", "mistake"), MISTAKES)
def test_mistakes_are_named(formula, answer, mistake):
    assert mistake in check_derivative(formula, answer, "x").mistakes[:2]


def test_the_counterexample_is_simple_and_true():
    verdict = check_derivative("(x-3)^4", "4(x-3)")
    assert verdict.message.startswith("at x = 1 yours is -8; the derivative is -32")
    assert verdict.expected == "4*(x - 3)^3"


def test_it_says_how_it_knows():
    assert check_derivative("(x+5)^2", "2x+10").message.startswith("proved")
    assert check_derivative("sin(x)^2", "sin(2x)").message.startswith("sampled")
    assert "hole at x = 0" in check_derivative("sin(x)^2", "x sin(2x)/x").message
    assert check_derivative("sqrt(-1-x^2)", "x").correct is None
    assert not check_derivative("ln(sigmoid(x-3))^x", "x + 0 ln(ln(sigmoid(x-3)))")


@pytest.mark.parametrize(
    "answer",
    [
        ["2x y", "x^2"],
        {"y": "x^2", "x": "2xy"},
        "(2xy, x^2)",
        "<2xy, x^2>",
        "grad f = [2xy, x^2]",
        "df/dy = x^2, df/dx = 2xy",
        "f_y = x^2; f_x = 2xy",
        sympy.Matrix(sympy.sympify(["2*x*y", "x**2"])),
    ],
)
def test_gradients(answer):
    assert check_derivative("x^2 y", answer).correct is True
    assert check_derivative("x^2 y + y", answer).mistakes[0] == "missing_term"


def test_params_and_numbers():
    assert check_derivative(Formula("a*x^2", params={"a": 3}), "2a*x")
    assert check_derivative("a*x^2", "6x", params={"a": 3})
    assert check_derivative("0.1x", 0.1)


def test_bad_input():
    with pytest.raises(FormulaError):
        check_derivative("x^2", "2x +")
    with pytest.raises(ValueError, match="give wrt"):
        check_derivative("x y", "y")
    assert check_derivative("x^2", "3x = 2x").correct is False


def test_no_sympy_is_needed():
    code = "import sys, symgd; symgd.check_derivative('tan(x)', 'x'); print('sympy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


X = sympy.Symbol("x", real=True)


def random_expression(rng, depth):
    if not depth:
        return rng.choice([1, 2, 3, -1]) * X + rng.randint(-3, 3)
    a, b = random_expression(rng, depth - 1), random_expression(rng, rng.randrange(depth))
    functions = [sympy.sin, sympy.cos, sympy.exp, sympy.atan, sympy.tanh]
    forms = [a + b, a * b, a / (b**2 + 1), a**3, sympy.log(a**2 + 1), sympy.sqrt(a**2 + 2)]
    return rng.choice([*forms, *(function(a) for function in rng.sample(functions, 3))])


def check_rewritings_and_mutations(seed):
    rng = random.Random(seed)
    f = random_expression(rng, 2)
    true = sympy.diff(f, X)
    rewritings = [
        sympy.expand,
        sympy.together,
        sympy.expand_trig,
        lambda e: e.rewrite([sympy.sin, sympy.cos], sympy.tan),
    ]
    for rewrite in rewritings:
        assert check_derivative(f, rewrite(true), X).correct is True, (f, rewrite(true))
    part = rng.choice(list(sympy.preorder_traversal(true)))
    for changed in (-part, part + 1, part * (1 + sympy.Rational(1, 10**15))):
        mutant = true.xreplace({part: changed})
        gaps = [(mutant - true).evalf(40, subs={X: v}, maxn=150) for v in (0.375, -1.625)]
        if all(gap.is_real for gap in gaps) and any(abs(gap) > 1e-30 for gap in gaps):
            assert check_derivative(f, mutant, X).correct is False, (f, mutant)


@pytest.mark.parametrize("seed", range(9))
def test_rewritings_pass_and_mutations_fail(seed):
    check_rewritings_and_mutations(seed)


UNARY = """sin cos tan sec cot asin acos atan asec sinh cosh tanh asinh acosh atanh exp expm1 ln
log1p sqrt cbrt abs sign floor relu sigmoid softplus erf erfc gamma loggamma"""


def random_text(rng, depth):
    if not depth:
        return rng.choice(["x", "x", "x", "y", "(x - 3)", "(2*x + 1)", "(x/100)", "0.5", "7"])
    a, b = random_text(rng, depth - 1), random_text(rng, rng.randrange(depth))
    call = f"{rng.choice(UNARY.split())}({a})"
    power = rng.choice(["2", "3", "(-1)", "(2/3)", "0.5", b])
    others = [f"({a} {sign} {b})" for sign in "+-*/"] + [f"({a})^{power}", f"max({a}, {b})"]
    return rng.choice([call] * 5 + others)


def check_own_derivative(seed):
    """The derivative as printed is never refused, and is never accepted with a term added."""
    text = "f(x) = " + random_text(random.Random(seed), 3)
    try:
        printed = derive(text, "x").to_dict()["gradient"]["x"]
        right = check_derivative(text, printed, "x")
    except FormulaError:  # a constant in it is not real
        return "refused"
    assert right.correct is not False, (text, right.message)
    assert check_derivative(text, f"{printed} + 1e-9 x", "x").correct is not True, text
    return right.correct


def test_printed_derivatives_over_all_functions():
    assert [check_own_derivative(seed) for seed in range(40)].count(True) > 25
