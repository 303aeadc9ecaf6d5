"""Random formulas in matrix notation, against NumPy and finite differences.

For a long run: SYMGD_FORMULAS=5000 pytest tests/testing/test_array_formulas.py
"""

import ast
import math
import os
import random
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import special

from symgd import Formula, resolving
from symgd.arithmetic import row_blocks
from symgd.function import Function
from symgd.graph.printing import to_text
from symgd.testing import assert_gradient, formulas, points
from symgd.testing.array_grammar import ArrayText
from symgd.testing.grammar import patterns

COUNT = int(os.environ.get("SYMGD_FORMULAS", "90"))
SHAPES = {"a": (), "x": (3,), "y": (4,), "W": (3, 4), "Q": (3, 3)}
CALLS = patterns(["sin", "tanh", "atan", "sigmoid", "softplus", "abs", "relu", "max", "where"])


class InNumPy(ast.NodeTransformer):
    """Python's own parser reads the text; only an indexed sum and a list mean something else."""

    def visit_Call(self, call):
        self.generic_visit(call)
        if call.func.id != "sum" or len(call.args) != 4:
            return call
        body, index, first, last = map(ast.unparse, call.args)
        return ast.parse(f"sum([{body} for {index} in range({first}, {last} + 1)])").body[0].value

    def visit_List(self, entries):
        return ast.Call(ast.Name("array", ast.Load()), [self.generic_visit(entries)], [])


def extreme(of_one, of_two):
    return lambda *args, **axis: of_two(*args) if args[1:] else of_one(*args, **axis)


NUMPY = vars(np) | vars(np.linalg)
NUMPY |= {"logsumexp": special.logsumexp, "softmax": special.softmax, "sigmoid": special.expit}
NUMPY |= {"max": extreme(np.max, np.maximum), "min": extreme(np.min, np.minimum), "tr": np.trace}
NUMPY |= {"relu": lambda u: np.maximum(u, 0), "softplus": lambda u: np.logaddexp(0, u)}
NUMPY |= {"logdet": lambda m: np.linalg.slogdet(m)[1]}


def in_numpy(text, f):
    tree = ast.parse(re.sub(r"\.([*/^])", r"\1", text).replace("^", "**"), mode="eval")
    code = compile(ast.fix_missing_locations(InNumPy().visit(tree)), "formula", "eval")

    @np.errstate(divide="raise", over="raise", invalid="ignore")
    def value(x):
        with suppress(ArithmeticError):
            return eval(code, NUMPY | f.params | {name: f.layout.part(x, name) for name in SHAPES})
        return math.nan

    return value


def trial(seed):
    """A formula, its twin in NumPy, and a point at which that is well-behaved, if one was found."""
    rng = random.Random(seed)
    writer = ArrayText(rng.choice, SHAPES, CALLS)
    text = writer.of((), rng.randint(1, 9))
    f = Formula(text, SHAPES, params=writer.params, shapes=SHAPES)
    oracle = in_numpy(text, f)
    x, v = np.random.default_rng(seed).uniform(-1, 1, (2, f.layout.size))
    ahead, behind = (np.array([oracle(x + way * h * v) for h in (1e-4, 1e-6)]) for way in (1, -1))
    with np.errstate(all="ignore"):
        coarse, fine = (ahead - behind) / [2e-4, 2e-6]
    steady = abs(coarse - fine) <= 1e-5 * abs(fine) + 1e-8 and abs(oracle(x)) < 1e6
    return text, f, oracle, x, v, fine if steady else None


def close(found, expected, text, share=1e-7):
    scale = np.abs(expected).max() + 1e-3
    assert np.abs(found - expected).max() <= share * scale, text


@pytest.fixture(autouse=True)
def never_written_out(monkeypatch):
    monkeypatch.setattr(resolving, "SHORT_SUMS", -1)


@pytest.mark.parametrize("part", range(6))
def test_random_formulas(part, compile_cost, monkeypatch):
    checked = 0
    for seed in range(part, COUNT, 6):
        compile_cost(math.inf)
        text, f, oracle, x, v, slope = trial(seed)
        if slope is None:
            continue
        value, gradient = f.objective.value_and_gradient(x)
        close(value, oracle(x), text)
        close(gradient @ v, slope, text, 1e-4)
        assert f.objective.noise(x) >= 0, text

        hessian = f.hess(x)
        if np.isnan(hessian).any() and "det(" in text:  # that of a singular matrix is not known
            continue
        close(f.hess(x, sparse=True).toarray(), hessian, text)
        close(f.hessp(x, v), hessian @ v, text)
        if f.objective.operations < 20_000:
            written = Function(f.stable, f.inputs)
            close(np.hstack(written.value_and_gradient(x)), np.r_[value, gradient], text, 1e-5)
            close(written.hessp(x, v), hessian @ v, text, 1e-4)

        compile_cost(-1 if seed % 2 else math.inf)
        monkeypatch.setattr(row_blocks, "BLOCK_ELEMENTS", 1 if seed % 3 else 10**6)
        monkeypatch.setattr(row_blocks, "FEWEST_ROWS", 2)
        again = Formula(to_text(f.read), SHAPES, params=f.params, shapes=SHAPES)
        close(np.hstack(again.objective.value_and_gradient(x)), np.r_[value, gradient], text)
        checked += 1
    assert checked > COUNT / 12


@settings(
    max_examples=8,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(formulas("a", shapes={"x": 3, "W": (2, 3)}, functions=["sin"], max_size=4), st.data())
def test_the_strategy_gives_formulas_in_the_arrays(f, data):
    assert f.variables[:3] == ("a", "x[0]", "x[1]") and len(f.variables) == 10
    assert_gradient(f, at=data.draw(points(f)))
