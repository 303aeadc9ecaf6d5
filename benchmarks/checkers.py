"""Print how three gradient checkers judge hard cases: python benchmarks/checkers.py"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.test_util import check_grads
from scipy.optimize import check_grad

import symgd

# The function, the claimed derivative, the point, and whether the claim is right.
CASES = [
    ("1e-9 x^2", "-2e-9 x", 1.0, False),
    ("(x-3)^4", "4(x-3)", 4.0, False),
    ("1e9 + x^2", "3x", 1.0, False),
    ("x^3", "3.0001x^2", 1.0, False),
    ("exp(-x^2)", "-x exp(-x^2)", 5.0, False),
    ("(x/1e9)^2", "x/1e18", 3e9, False),
    ("x^2", "2x", 1.0, True),
    ("1e12 + x^2", "2x", 1.0, True),
    ("log(x)", "1/x", 1e-7, True),
    ("sin(1e4 x)", "1e4 cos(1e4 x)", 0.3, True),
    ("sqrt(1 - x^2)", "-x/sqrt(1 - x^2)", 0.99999, True),
    ("abs(x)", "sign(x)", 1e-9, True),
]


def black_box(text, modules):
    function = symgd.Formula(text, ["x"]).lambdify(modules)
    return lambda x: function(x)[0]


def by_symgd(f, slope, at):
    f, slope = black_box(f, "numpy"), black_box(slope, "numpy")
    return symgd.check_gradient(f, slope, at=[at]).correct


def by_scipy(f, slope, at):
    """SciPy gives a distance and no verdict. It gets the tolerance that JAX uses."""
    f, slope = black_box(f, "numpy"), black_box(slope, "numpy")
    distance = check_grad(lambda x: f(x[0]), slope, np.array([at]))
    return math.isfinite(distance) and bool(distance <= 1e-5 * (1 + abs(slope(at))))


def by_jax(f, slope, at):
    claimed, slope = jax.custom_jvp(black_box(f, "jax")), black_box(slope, "jax")
    claimed.defjvps(lambda tangent, _, x: slope(x) * tangent)
    try:
        check_grads(claimed, (jnp.float64(at),), order=1, modes=["fwd"])
    except AssertionError:
        return False
    return True


def main():
    jax.config.update("jax_enable_x64", True)
    checkers = {"symgd": by_symgd, "SciPy": by_scipy, "JAX": by_jax}
    rows, scores = [], np.zeros(len(checkers), int)
    for f, slope, at, right in CASES:
        answers = [checker(f, slope, at) for checker in checkers.values()]
        scores += [answer is right for answer in answers]
        words = [{True: "passes", False: "fails", None: "undecided"}[a] for a in answers]
        cells = [w if a is right else f"**{w}**" for w, a in zip(words, answers, strict=True)]
        rows.append([f"`{f}`", f"`{slope}`", f"{at:g}", "right" if right else "wrong", *cells])
    header = ["f", "Claimed slope", "At", "Claim is", *checkers]
    total = ["Judged correctly", "", "", "", *(f"{score} of {len(CASES)}" for score in scores)]
    for row in [header, ["---"] * len(header), *rows, total]:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
