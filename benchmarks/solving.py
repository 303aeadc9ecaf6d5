"""From text to a minimum or a gradient, beside sympy, symengine, SciPy and CasADi."""

import subprocess
import sys
from collections.abc import Iterator

import casadi
import numpy as np
import scipy.optimize
import symengine
import sympy
from case import Case

from symgd import Formula, minimize

SMALL = {
    "Rosenbrock": ("(1-x)**2 + (100+{k})*(y-x**2)**2", [-1.2, 1.0]),
    "a sum of exponentials": ("exp(x+3*y-0.1) + exp(x-3*y-0.1) + (1+{k}/50)*exp(-x-0.1)", [-1, 1]),
}
SCRIPT = """
import scipy.optimize, sympy
x = sympy.Symbol("x")
f = sympy.sympify("(x+5)**2")
fun, jac = sympy.lambdify([[x]], f), sympy.lambdify([[x]], [f.diff(x)])
print(scipy.optimize.minimize(fun, [0], jac=jac))
"""


def by_sympy(text: str, start: list[float], constraint: str | None = None) -> object:
    symbols = sympy.symbols("x y")

    def functions(text: str) -> dict[str, object]:
        expr = sympy.sympify(text)
        gradient = [expr.diff(s) for s in symbols]
        return {"fun": sympy.lambdify([symbols], expr), "jac": sympy.lambdify([symbols], gradient)}

    limits = [{"type": "ineq", **functions(constraint)}] if constraint else ()
    return scipy.optimize.minimize(x0=start, constraints=limits, **functions(text))


def by_symengine(text: str, start: list[float]) -> object:
    expr, symbols = symengine.sympify(text), symengine.symbols("x y")
    both = symengine.Lambdify(symbols, [expr, *(expr.diff(s) for s in symbols)], backend="lambda")
    return scipy.optimize.minimize(lambda x: ((v := both(x))[0], v[1:]), start, jac=True)


def small(name: str) -> Iterator[Case]:
    text, start = SMALL[name]
    for peer, solve in (("sympy + SciPy", by_sympy), ("symengine + SciPy", by_symengine)):
        yield Case(
            f"{name}, from text to minimum",
            peer,
            lambda k: minimize(text.format(k=k), start),
            lambda k, solve=solve: solve(text.format(k=k), start),
            rounds=41,
        )


def long_sum(n: int) -> Case:
    text = "sum((x[i]-1)^2 + (x[i+1]-x[i])^2 + (1+{k}/50)*x[i+1]^4, i, 0, n-2)"
    start = np.random.default_rng(0).normal(size=n)

    def by_hand(x: np.ndarray, weight: float) -> tuple[float, np.ndarray]:
        a, b, cubes = x[:-1] - 1, np.diff(x), weight * x[1:] * x[1:] * x[1:]
        gradient = np.zeros(n)
        gradient[:-1] = 2 * (a - b)
        gradient[1:] += 2 * b + 4 * cubes
        return a @ a + b @ b + cubes @ x[1:], gradient

    return Case(
        f"an indexed sum in {n:,} variables, from text to minimum",
        "L-BFGS-B with a hand-written gradient",
        lambda k: minimize(text.format(k=k), start, params={"n": n}),
        lambda k: scipy.optimize.minimize(by_hand, start, (1 + k / 50,), "L-BFGS-B", jac=True),
        rounds=5,
    )


def written_out(n: int) -> Case:
    terms = "{k}*(x{j}-x{i}**2)**2 + (1-x{i})**2"
    texts = [
        " + ".join(terms.format(k=100 + k, i=i, j=i + 1) for i in range(n - 1)) for k in range(8)
    ]

    def by_casadi(k: int) -> object:
        x = casadi.SX.sym("x", n)
        names = {f"x{i}": part for i, part in enumerate(casadi.vertsplit(x))}
        f = sum(eval(term, names) for term in texts[k].split(" + "))  # CasADi reads no text
        return casadi.Function("g", [x], [casadi.gradient(f, x)])(np.ones(n))

    return Case(
        f"a written-out formula in {n:,} variables, from text to gradient",
        "CasADi",
        lambda k: Formula(texts[k]).jac(1),
        by_casadi,
        rounds=5,
    )


def many_points(count: int) -> Case:
    text, symbols = "exp(-x**2/4)*sin(3*x*y) + y**2", sympy.symbols("x y")
    expr, formula = sympy.sympify(text), Formula(text)
    both = sympy.lambdify(symbols, [expr, *(expr.diff(s) for s in symbols)], cse=True)
    points = np.random.default_rng(0).normal(size=(2, count))
    return Case(
        f"value and gradient at {count:,} points",
        "sympy.lambdify",
        lambda _: (formula.fun(points.T), formula.jac(points.T)),
        lambda _: both(*points),
    )


def python(*arguments: str) -> object:
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def cases() -> Iterator[Case]:
    for name in SMALL:
        yield from small(name)
    disc = SMALL["Rosenbrock"][0]
    yield Case(
        "Rosenbrock on a disc, from text to minimum",
        "sympy + SLSQP",
        lambda k: minimize(disc.format(k=k + 50), [0, 0], constraints="x^2 + y^2 <= 1"),
        lambda k: by_sympy(disc.format(k=k + 50), [0, 0], "1 - x**2 - y**2"),
        rounds=21,
    )
    yield Case(
        "`symgd minimize`, from a cold start",
        "a sympy + SciPy script",
        lambda _: python("-m", "symgd", "minimize", "(x+5)^2"),
        lambda _: python("-c", SCRIPT),
    )
    yield long_sum(10**5)
    yield long_sum(10**6)
    yield written_out(1000)
    yield written_out(10_000)
    yield many_points(10**6)
