import math
import random
from fractions import Fraction

import numpy as np
import pytest

from symgd.arithmetic import intervals
from symgd.arithmetic.floats import on_arrays
from symgd.arithmetic.intervals import (
    CONTINUOUS,
    MAY_BE_UNDEFINED,
    MAY_JUMP,
    UNDEFINED,
    enclosure,
    lacks_rule,
)
from symgd.arithmetic.precise import precisely
from symgd.graph import ops
from symgd.graph.nodes import DIV, EQUAL, OPS, POW, WHERE, number, symbol, walk
from symgd.graph.tape import Tape
from symgd.proofs.tight_forms import tighten
from symgd.reading.text import read_formula

x, y = symbol("x"), symbol("y")
CONDITIONS = {"less", "less_equal", "equal", "and", "or", "not", "where"}
FUNCTIONS = [
    op
    for op in OPS.values()
    if op.partials
    and not lacks_rule(op)
    and op.name not in CONDITIONS | {"even_power", "odd_power"}
]
AWKWARD = [0.0, 1.0, 2.0, 0.5, 0.1, math.pi / 2, math.pi, 1 / math.e, 1e-9, 3.0, 40.0]
EXTREME = [5e-324, 1e-310, 1e-170, 709.0, 750.0, 1e15, 1e170, 1.7e308]


def random_boxes(rng, count, special):
    def side():
        if rng.random() < 0.5:
            return sorted(rng.choice(special) * rng.choice((1, -1)) for _ in range(2))
        start = rng.choice([rng.gauss(0, 2), rng.choice(special) * rng.choice((1, -1))])
        return sorted([start, start + rng.choice((0, 1e-12, 1e-3, 1)) * rng.gauss(0, 1)])

    return np.array([[side(), side()] for _ in range(count)]).T


def assert_encloses(root, low, high, rng, digits=80):
    """The enclosure, and what it says of the domain, agree with mpmath at corners and inside."""
    (found,) = enclosure(tighten([root]), [x, y])(low, high)
    assert (found.reach > -np.inf).all()
    states, nodes = np.broadcast_to(found.state, found.low.shape), walk([root])
    evaluate = precisely(Tape([x, y], nodes), digits)
    for k, state in enumerate(states):
        for _ in range(3):
            point = [
                rng.choice([a, b, *np.clip([0, round(a), a / 2 + rng.random() / 2 * b], a, b)])
                for a, b in zip(low[:, k].tolist(), high[:, k].tolist(), strict=True)
            ]
            values = evaluate(point)
            note = root.op, point, low[:, k], high[:, k], values[-1], found.reach[:, k], state
            if any(abs(value) == math.inf for value in values):
                continue  # a pole, or past what the oracle will compute
            if values[-1] != values[-1]:
                assert state >= MAY_BE_UNDEFINED, note
            else:
                assert state < UNDEFINED, note
                assert float(found.low[k]) <= values[-1] <= float(found.high[k]), note


def random_formula(rng, depth):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice([x, y, x, y, ops.PI(), number(rng.choice([0.1, 2, -3, 0.5, 1, 1e-3]))])
    a, b, kind = random_formula(rng, depth - 1), random_formula(rng, depth - 1), rng.random()
    if kind < 0.4:
        return OPS[rng.choice(["add", "sub", "mul", "div"])](a, b)
    if kind < 0.5:
        return ops.real_power(a, Fraction(rng.randint(-4, 5), rng.choice([1, 1, 2, 3])))
    if kind < 0.6:
        condition = rng.choice([a < y, ~(a <= y), (a < 1) & (x > 0), EQUAL(x, 0) | (a > 0)])
        return WHERE(condition, a, rng.choice([b, b, ops.UNDEFINED()]))
    op = rng.choice(FUNCTIONS)
    return op(*[a, b][: len(op.partials)])


@pytest.mark.parametrize("op", FUNCTIONS, ids=repr)
def test_each_op_holds_mpmaths_values(op):
    rng = random.Random(op.name)
    root = op(*[x, y][: len(op.partials)])
    assert_encloses(root, *random_boxes(rng, 60, AWKWARD + EXTREME), rng, digits=400)


@pytest.mark.parametrize(
    "root",
    [
        *[POW(x, number(p)) for p in (0, 1, 2, 3, 4, 7, -1, -2, -3, 0.1, 1.5, -0.5)],
        *[ops.real_power(x, Fraction(p, 3)) for p in (1, 2, -1, -2)],
        *[x * c for c in (0.1, -3, 1e-200, Fraction(10**400), Fraction(1, 10**400))],
        *[DIV(x, 0.7), x * x, POW(x, x), -x * ops.LOG(x), y * x * ops.LOG2(x), ops.SIN(x) / x],
    ],
)
def test_powers_constants_and_joined_products_hold_mpmaths_values(root):
    rng = random.Random(1)
    assert_encloses(root, *random_boxes(rng, 60, AWKWARD + EXTREME), rng, digits=400)


def test_random_formulas_hold_mpmaths_values():
    for seed in range(200):
        rng = random.Random(seed)
        assert_encloses(random_formula(rng, 3), *random_boxes(rng, 8, AWKWARD), rng)


@pytest.mark.parametrize("op", [op for op in FUNCTIONS if len(op.partials) == 1], ids=repr)
def test_library_functions_use_at_most_half_their_margin(op):
    tape = Tape([x], [op(x)])
    rng = np.random.default_rng(0)
    points = rng.choice([-1, 1], 100) * np.exp(rng.uniform(-5, 5, 100))
    margin = intervals.SCIPY_MARGIN if op in (ops.ERF, ops.ERFC) else intervals.NUMPY_MARGIN
    exact = precisely(tape)
    errors = [
        abs(exact([point])[0] / value - 1)
        for point, value in zip(points.tolist(), on_arrays(tape)([points])[0].tolist(), strict=True)
        if 1e-300 < abs(value) < math.inf
    ]
    assert max(errors) <= margin / 2


def on(text, low, high):
    root = read_formula(text, ["x"]).root
    (found,) = enclosure([root], [x])(np.array([[low]], float), np.array([[high]], float))
    return found.low[0], found.high[0], np.max(found.state)


def test_decimal_constants_are_enclosed():
    low, high, _ = on("0.1", 0, 0)
    assert Fraction(low) < Fraction(1, 10) < Fraction(high)
    low, high, _ = on("1e17*(x - 0.1)", 0.1, 0.1)
    assert low <= 10**17 * (Fraction(0.1) - Fraction(1, 10)) <= high


@pytest.mark.parametrize(
    ("text", "low", "high", "expected"),
    [
        ("1/(2x)", 0, 1, (0.5, math.inf, MAY_BE_UNDEFINED)),
        ("1/(x*sin(x))", 0, 1, (1 / math.sin(1), math.inf, MAY_BE_UNDEFINED)),
        ("1/x", -1, 1, (-math.inf, math.inf, MAY_BE_UNDEFINED)),
        ("tan(x)", 1, 2, (-math.inf, math.inf, MAY_BE_UNDEFINED)),
        ("cot(x)", 1, 2, (math.cos(2) / math.sin(1), 1 / math.tan(1), CONTINUOUS)),
        ("sqrt(x)", -1, 4, (0, 2, MAY_BE_UNDEFINED)),
        ("sqrt(x - 1)", 1, 5, (0, 2, CONTINUOUS)),
        ("log(x)", 0, 1, (-math.inf, 0, MAY_BE_UNDEFINED)),
        ("abs(x)", -1, 2, (0, 2, CONTINUOUS)),
        ("floor(x)", 0.5, 1, (0, 1, MAY_JUMP)),
        ("floor(x)", 1, 1.5, (1, 1, CONTINUOUS)),
        ("atan2(x, -1)", -1, 0, (-math.pi, math.pi, MAY_JUMP)),
        ("acot(x)", -1, 0, (-math.pi / 2, math.pi / 2, MAY_BE_UNDEFINED)),
        ("cos(x)", -1, 2, (math.cos(2), 1, CONTINUOUS)),
        ("exp(x)", 800, 900, (1.7976931348623157e308, math.inf, CONTINUOUS)),
        ("where(x > 0, sqrt(x), x)", -2, -1, (-2, -1, CONTINUOUS)),
        ("where(x > 0, sqrt(x), x)", -2, 4, (-2, 4, MAY_BE_UNDEFINED)),
        ("gamma(x)", 1, 2, (-math.inf, math.inf, MAY_BE_UNDEFINED)),
    ],
)
def test_enclosures_are_tight_and_know_the_domain(text, low, high, expected):
    assert on(text, low, high) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("text", ["sqrt(x)", "1 + asin(x)", "x^0.3", "where(x > 0, 1, log(x))"])
def test_a_box_outside_the_domain_is_known_to_be(text):
    assert on(text, -3, -2)[2] == UNDEFINED
