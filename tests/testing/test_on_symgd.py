"""The kit turned on symgd: random formulas over every op, against independent answers.

For the long profile: SYMGD_FORMULAS=100000 pytest -s tests/testing/test_on_symgd.py -k random
"""

import ctypes
import math
import os
import random
from collections import Counter
from functools import cached_property

import numpy as np
import pytest
import sympy

from symgd import Formula, check_gradient
from symgd.arithmetic.floats import EPSILON, on_arrays
from symgd.arithmetic.precise import context, precisely
from symgd.arithmetic.programs import compile_rows
from symgd.arithmetic.rows import LANES, addresses
from symgd.arithmetic.symbolic import to_sympy
from symgd.graph import nodes, notation, ops
from symgd.graph.derivatives import rounding_error
from symgd.graph.nodes import OPS, walk
from symgd.graph.printing import to_text
from symgd.graph.tape import Tape
from symgd.testing.differences import precise_slope
from symgd.testing.grammar import FUNCTIONS, patterns, random_text

COUNT = int(os.environ.get("SYMGD_FORMULAS", "200"))
FIRST = int(os.environ.get("SYMGD_FIRST", "0"))
DIGITS = 50
SYMBOLS = dict(zip("xy", sympy.symbols("x y", real=True), strict=True))
CALLS = patterns(FUNCTIONS)


class Unjudged(Exception):
    """The point is at a kink, or so ill-conditioned that no answer is wrong."""


class Trial:
    """One formula at one point, with the answers from mpmath."""

    def __init__(self, seed, calls=CALLS, largest=8):
        rng = random.Random(seed)
        self.text = random_text(rng.choice, "xy", calls, rng.randint(1, largest))
        self.f = Formula(self.text, ["x", "y"])
        self.written = Tape(self.f.inputs, [self.f.written])
        value = precisely(self.written, DIGITS)
        for _ in range(4):
            spread = rng.choice([0.5, 0.5, 1, 3])
            self.x = [rng.choice([-1, 1, 1]) * 10 ** rng.uniform(-spread, spread) for _ in "xy"]
            self.value = float(value(self.x)[0])
            if math.isfinite(self.value):
                break

    @cached_property
    def first(self):
        return Tape(self.f.inputs, [self.f.stable, *self.f.objective.gradient_nodes])

    @cached_property
    def second(self):
        return Tape(self.f.inputs, [n for row in self.f.objective.hessian_nodes for n in row])

    def exact(self, tape, digits=DIGITS):
        return np.array([float(value) for value in precisely(tape, digits)(self.x)])

    @cached_property
    def slope(self):
        return self.exact(self.first)

    def differences(self, lower, weights, tape):
        """The last outputs of `tape` are the derivatives of `weights @ lower`."""
        direction = [self.x[0], -0.7 * self.x[1]]
        for digits in (DIGITS, 400):
            mp, evaluate = context(digits), precisely(lower, digits)

            def line(t, mp=mp, evaluate=evaluate):
                values = evaluate([x + d * t for x, d in zip(self.x, direction, strict=True)])
                return mp.fdot(values[-len(weights) :], weights)

            slope = precise_slope(line, mp)
            known = (
                self.slope if (tape, digits) == (self.first, DIGITS) else self.exact(tape, digits)
            )
            terms = known[-2 * len(weights) :] * np.outer(weights, direction).ravel()
            allowed = slope.error + 1e-12 * abs(terms).sum() + 1e-300
            if abs(terms.sum() - slope.value) <= allowed < math.inf:
                return
        if not math.isfinite(slope.error + slope.value) or self.is_extreme(tape, 1e40):
            raise Unjudged
        if math.isnan(terms.sum()) and self.is_extreme(tape, math.inf):
            raise Unjudged  # 0 times infinity all around, as in acosh(y/y)
        raise AssertionError(f"derivative {terms.sum()}, differences {slope}")

    def is_extreme(self, tape, limit):
        """Whether some step is far too large or too small to compute with."""
        steps = precisely(Tape(tape.inputs, tape.nodes), DIGITS)(self.x)
        return any(v and not 1 / limit < abs(v) < limit for v in steps if v is not True)

    def agrees(self, got, tape, want=None):
        """`got`, from floats, is the value of `tape` as nearly as its rounding allows."""
        want = self.exact(tape) if want is None else want
        if close(got, want, 1e-10):
            return
        bounds = Tape(tape.inputs, [rounding_error(node, tape.inputs) for node in tape.outputs])
        if close(got, want, 1e-10, 16 * EPSILON * np.nan_to_num(self.exact(bounds), posinf=0)):
            return
        if self.is_extreme(tape, 1e290) or not close(self.exact(tape, 15), want, 1e-3):
            raise Unjudged
        raise AssertionError(f"floats give {got}, mpmath {want}")


def close(got, want, relative, absolute=0.0):
    got, want = np.array(got, float).ravel(), np.array(want, float).ravel()
    return np.allclose(got, want, relative, absolute + 1e-300, equal_nan=True)


def stable_form(t):
    if not close(t.slope[0], t.value, 1e-12):
        precise = t.exact(t.written, 700), t.exact(t.first, 700)[0]
        if not close(*precise, 1e-12) and t.is_extreme(t.first, 1e300):
            raise Unjudged
        assert close(*precise, 1e-12), precise


def print_then_parse(t):
    again = Formula(to_text(t.f.written), ["x", "y"])
    if again.written is not t.f.written:
        values = t.exact(Tape(again.inputs, [again.written]), 400), t.exact(t.written, 400)
        assert close(*values, 1e-12), to_text(t.f.written)


def gradient_by_differences(t):
    t.differences(t.written, [1], t.first)


def python_floats(t):
    t.agrees(np.hstack(t.f.objective.value_and_gradient(np.array(t.x))), t.first, t.slope)


def unrescued(t, got):
    """Bare floats may overflow where mpmath does not."""
    if not np.isfinite(got).all() and t.is_extreme(t.first, 1e150):
        raise Unjudged
    t.agrees(got, t.first, t.slope)


def numpy_arrays(t):
    unrescued(t, [np.ravel(v)[0] for v in on_arrays(t.first)([np.array([x]) for x in t.x])])


def hessian(t):
    t.agrees(t.f.fun(t.x), t.written, t.exact(t.written, 700))  # 1 + 1e-300 needs the digits
    t.differences(t.first, [1, 0.6], t.second)
    t.agrees(t.f.hess(t.x), t.second)


def native_code(t):
    columns, sums = [np.array([x]) for x in t.x], np.empty(3)
    pointers = addresses(columns, 1)
    for lanes in (1, LANES):
        try:
            kernel = compile_rows(t.first, 2, ["sum"] * 3, lanes)
        except NotImplementedError:
            raise Unjudged from None
        kernel(0, ctypes.addressof(pointers), sums.ctypes.data, 0, 1)
        unrescued(t, sums)


def by_sympy(t):
    """sympy.diff of `.expr` gives `.gradient` and the numbers; and `.expr` reads back."""
    if t.is_extreme(t.first, 1e8):
        raise Unjudged
    expr, *own = to_sympy([t.f.written, *t.f.objective.gradient_nodes], SYMBOLS)
    point = dict(zip(SYMBOLS.values(), [sympy.Float(x, DIGITS) for x in t.x], strict=True))
    theirs = [expr.diff(s).replace(sympy.DiracDelta, lambda *_: 0) for s in SYMBOLS.values()]
    noise = 1e-25
    for exprs in ([expr, *own], [expr, *theirs]):
        if any(e.has(sympy.Derivative) for e in exprs):
            raise Unjudged  # sympy has no formula for the slope of floor or sign
        try:
            got = [complex(e.xreplace(point).evalf(30)) for e in exprs]
        except (TypeError, ValueError):  # sympy also evaluates the branch not taken
            raise Unjudged from None
        if np.isnan(got).any() and any(e.has(sympy.log) for e in exprs):
            raise Unjudged  # to sympy, the slope 0^y log(0) is NaN
        assert close(np.real(got), t.slope, 1e-10, noise), (exprs, got, t.slope)
    back = Formula(expr, ["x", "y"])
    assert close(t.exact(Tape(back.inputs, [back.written])), t.value, 1e-10, noise), expr


def black_box(t):
    """The checker, on symgd's floats: it never calls them wrong, nor passes them when doubled."""
    verdict = check_gradient(t.f.fun, t.f.jac, at=t.x)
    assert verdict.correct is not False, verdict
    if not verdict:
        raise Unjudged
    if abs(t.slope[1:] * t.x).max() > 1e-6 * max(1, abs(t.value)):
        assert not check_gradient(t.f.fun, lambda x: 2 * t.f.jac(x), at=t.x)


def undefined_in_floats(t):
    if math.isnan(t.value) and not math.isnan(t.f.fun(t.x)):
        if t.is_extreme(t.written, 1e100) or not math.isnan(t.exact(t.written, 15)[0]):
            raise Unjudged
        raise AssertionError(f"floats give {t.f.fun(t.x)} outside the domain")


# Each check, and how many formulas go by between its turns in the long profile.
CHECKS = {
    stable_form: 1,
    print_then_parse: 1,
    gradient_by_differences: 1,
    python_floats: 1,
    numpy_arrays: 1,
    undefined_in_floats: 1,
    hessian: 3,
    native_code: 29,
    by_sympy: 41,
    black_box: 103,
}
OUTSIDE = {stable_form, print_then_parse, undefined_in_floats}


def run(seeds, tally, often=1, **options):
    """The faults found. Outside the domain, floats and mpmath need only agree that it is."""
    for seed in seeds:
        t = Trial(seed, **options)
        inside = math.isfinite(t.value)
        tally["inside the domain" if inside else "outside the domain"] += 1
        for check, period in CHECKS.items():
            if seed % max(1, period // often) or not (inside or check in OUTSIDE):
                continue
            try:
                with np.errstate(all="ignore"):
                    check(t)
                tally[check.__name__] += 1
            except Unjudged:
                tally[f"{check.__name__} unjudged"] += 1
            except Exception as error:
                yield f"{check.__name__}, seed {seed}: {t.text} at {t.x}: {error!r:.400}"


def test_random_formulas():
    tally = Counter()
    faults = list(run(range(FIRST, FIRST + COUNT), tally, often=1 if COUNT > 2000 else 4))
    print(*(f"{count:8} {name}" for name, count in sorted(tally.items())), *faults, sep="\n")
    assert not faults
    assert all(tally[c.__name__] > tally[f"{c.__name__} unjudged"] for c in CHECKS)


def test_the_formulas_reach_every_op():
    trials = [Trial(seed) for seed in range(400)]
    used = {node.op.name for t in trials for node in walk([t.f.written, *t.first.outputs])}
    on_numbers = {name for name, op in OPS.items() if not op.free and op not in notation.OPS}
    assert on_numbers - used <= {"sum", "element", "index", "length", "undefined", "or"}


@pytest.mark.parametrize(
    ("op", "function", "partials"),
    [
        (ops.COS, "cos", [lambda y, x: ops.SIN(x)]),
        (ops.ERF, "erf", [lambda y, x: 1.128379 * ops.EXP(-(x**2))]),
        (ops.ASEC, "asec", [lambda y, x: 1 / (x * ops.SQRT(x**2 - 1))]),
        (ops.ATAN2, "atan2", ops.ATAN2.partials[::-1]),
        (ops.ABS, "abs", [lambda y, x: 1]),
        (nodes.DIV, "exp", [nodes.DIV.partials[0], lambda y, a, b: -y]),
    ],
)
def test_a_planted_wrong_rule_is_found(op, function, partials, monkeypatch):
    monkeypatch.setitem(vars(op), "partials", tuple(partials))
    faults = run(range(1, 200), Counter(), calls=patterns([function]), largest=3)
    assert any(fault.startswith("gradient_by_differences") for fault in faults)
