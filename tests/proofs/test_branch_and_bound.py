import json
import math
import random
from pathlib import Path

import numpy as np
import pytest

from symgd.arithmetic.floats import on_arrays
from symgd.arithmetic.precise import precisely
from symgd.graph.nodes import symbol
from symgd.graph.stable import stabilize
from symgd.graph.tape import Tape
from symgd.proofs.branch_and_bound import branch_and_bound
from symgd.reading.text import read_formula

CASES = json.loads((Path(__file__).parents[1] / "cases" / "global.json").read_text())
HIMMELBLAU = "(x^2 + y - 11)^2 + (x + y^2 - 7)^2"


def graph(text, names):
    return stabilize(read_formula(text, names).root)


def search(text, bounds, *constraints, polish=np.copy, **settings):
    """By default with no local solver at all: a proof must not lean on one."""
    low, high = np.array([*bounds.values()], float).T
    return branch_and_bound(
        graph(text, [*bounds]),
        [symbol(name) for name in bounds],
        low,
        high,
        polish=polish,
        constraints=[graph(constraint, [*bounds]) for constraint in constraints],
        **settings,
    )


def cube(low, high, names="x"):
    return dict.fromkeys(names, (low, high))


def assert_proves(found, minimum):
    size = max(1, abs(minimum))
    assert found.proved, found.obstacle
    assert found.lower_bound <= minimum + 1e-15 * size
    assert found.lower_bound <= found.value <= found.lower_bound + 1e-8 * size
    assert found.value == pytest.approx(minimum, abs=1e-8 * size)


def sorted_points(found):
    return np.array(sorted(found.minimizers, key=lambda x: x.round(2).tolist()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_published_minima_are_proved(case):
    assert_proves(search(case["formula"], case["bounds"]), case["minimum"])


@pytest.mark.parametrize(
    ("text", "bounds", "minimum"),
    [
        ("abs(x)", cube(-1, 1), 0),
        ("abs(x - 1/3) + abs(x + y)", cube(-2, 2, "xy"), 0),
        ("max(x, 2 - x)", cube(0, 2), 1),
        ("abs(x - 0.3)^0.1", cube(-2, 2), 0),
        ("sqrt(x - 0.3) + y^2 - y", cube(-2, 2, "xy"), -0.25),
        ("x - log(x)", cube(-5, 5), 1),
        ("x + 0*sqrt(x)", cube(-1, 1), 0),
        ("x + sqrt(x) - sqrt(x)", cube(-1, 1), 0),
        ("x + 1/(2x)", cube(0, 5), math.sqrt(2)),
        ("x*log(x) + (1 - x)*log(1 - x)", cube(0, 1), -math.log(2)),
        ("x^x", cube(0, 2), math.exp(-1 / math.e)),
        ("-sin(x)/x", cube(-9, 10), -1),
        ("x - 2floor(x)", cube(0, 3.5), -3),
        ("x - 9floor(x/3)", cube(0, 3), -6),
        ("where(x < 1, x + 5, x)", cube(0, 2), 1),
        ("where(x == 0.5, -5, x^2)", cube(-1, 1), -5),
        ("atan2(y, x)", cube(-1, 1, "xy"), -math.pi),
        ("exp(x^2 + y^2)", cube(-100, 100, "xy"), 1),
        ("x^2", cube(-1e300, 1e300), 0),
        ("x*y", {"x": (2, 2), "y": (-1, 1)}, -2),
        ("x", cube(2, 2), 2),
        ("3", cube(0, 1), 3),
    ],
)
def test_kinks_jumps_poles_and_edges(text, bounds, minimum):
    assert_proves(search(text, bounds), minimum)


@pytest.mark.parametrize(
    ("text", "bounds", "constraints", "minimum"),
    [
        ("x + y", cube(-2, 2, "xy"), ["x^2 + y^2 - 1"], -math.sqrt(2)),
        ("x + y", cube(-2, 2, "xy"), ["x^2 + y^2"], 0),
        ("x^2 + y^2", cube(-3, 3, "xy"), ["1 - x*y"], 2),
        ("x", cube(-2, 2), ["-sqrt(x)"], 0),
        ("x + y", cube(-2, 2, "xy"), ["1 - x", "-y", "-1"], 1),
        ("-x*y*z", cube(0, 42, "xyz"), ["x + 2y + 2z - 72"], -3456),  # Hock and Schittkowski 37
    ],
)
def test_constrained_minima(text, bounds, constraints, minimum):
    assert_proves(search(text, bounds, *constraints), minimum)


@pytest.mark.parametrize(
    ("text", "constraints"),
    [
        ("x + y", ["x^2 + y^2 - 1", "1.42 - x - y"]),
        ("sqrt(-1 - x^2) + y", []),
        ("x + y", ["1"]),
    ],
)
def test_a_box_with_no_feasible_point(text, constraints):
    found = search(text, cube(-2, 2, "xy"), *constraints)
    assert (found.infeasible, found.proved, found.minimizers) == (True, False, [])


def test_a_feasible_set_too_thin_to_find_is_not_called_empty():
    found = search("x", cube(0, 2), "(x^2 - 2)^2")
    assert (found.infeasible, found.proved, found.minimizers) == (False, False, [])
    assert found.lower_bound <= math.sqrt(2)


def test_himmelblau_has_four_minimizers():
    expected = [[-3.77931, -3.283186], [-2.805118, 3.131312], [3, 2], [3.584428, -1.848126]]
    found = search(HIMMELBLAU, cube(-5, 5, "xy"))
    np.testing.assert_allclose(sorted_points(found), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "bounds", "count"),
    [
        ("sin(x)", cube(-100, 100), 32),
        ("cos(x) + cos(y)", cube(-10, 10, "xy"), 16),
        ("sqrt(1 - x^2)", cube(-2, 2), 2),
        ("(x^2 - 1e-4)^2", cube(-1, 1), 2),
        ("(x - 1)^4", cube(-3, 3), 1),
        ("(x - y)^2", cube(-2, 2, "xy"), 1),
        ("(x^2 + y^2 - 1)^2", cube(-2, 2, "xy"), 20),
    ],
)
def test_one_minimizer_for_each_cluster(text, bounds, count):
    found = search(text, bounds)
    assert found.proved
    assert len(found.minimizers) == count
    (values,) = on_arrays(Tape([*map(symbol, bounds)], [graph(text, [*bounds])]))(
        list(np.array(found.minimizers).T)
    )
    np.testing.assert_allclose(values, found.value, atol=1e-8)


def test_both_minimizers_on_a_constraint_are_found():
    def polish(x):
        return x / math.sqrt(abs(x[0] * x[1]))

    found = search("x^2 + y^2", cube(-3, 3, "xy"), "1 - x*y", polish=polish)
    np.testing.assert_allclose(sorted_points(found), [[-1, -1], [1, 1]], atol=1e-4)


@pytest.mark.parametrize(
    "text", ["1e-12*({})", "1e12 + {}", "({} + 1e15)/3", "1e12*({})", "1e-12*({}) + (x*y)^2"]
)
@pytest.mark.parametrize("reach", [3, 1e6])
def test_scale_and_added_constants_do_not_hide_the_lower_well(text, reach):
    wrong = np.array([1.0, 0.0])
    found = search(
        text.format("(x^2 - 1)^2 + 1e-4*x"),
        cube(-reach, reach, "xy"),
        polish=lambda _: wrong,
        incumbent=wrong,
    )
    assert found.proved
    assert [x[0] for x in found.minimizers] == pytest.approx([-1], abs=1e-3)


def test_separate_variables_are_searched_separately():
    names = [f"x{k}" for k in range(1, 31)]
    text = " + ".join(f"418.9829 - {x}*sin(sqrt(abs({x})))" for x in names)
    found = search(text, cube(-500, 500, names))
    assert_proves(found, 30 * 1.2727566293725214e-5)  # Schwefel's function, from mpmath
    np.testing.assert_allclose(found.minimizers, [[420.968746] * 30], atol=1e-3)


@pytest.mark.parametrize("seed", range(40))
def test_a_narrow_well_is_found_or_nothing_is_proved(seed):
    rng = random.Random(seed)
    a, b = (rng.choice([-5, 5, 0, round(rng.uniform(-5, 5), 9)]) for _ in "ab")
    distance = f"1e{rng.randint(2, 22)}*((x - {a})^2 + (y - {b})^2)"
    well = rng.choice(["exp(-{})", "1/(1 + {})", "max(0, 1 - sqrt({}))", "where({} < 1, 1, 0)"])
    text = f"sin(x*y) + (x - y)^2/50 - 9*{well.format(distance)}"
    found = search(text, cube(-5, 5, "xy"), max_boxes=rng.choice([50, 3000, 30_000]))
    assert found.lower_bound <= math.sin(a * b) + (a - b) ** 2 / 50 - 9
    assert found.value < -5 or not found.proved


def random_text(rng, depth):
    if depth == 0:
        return rng.choice(["x", "y", "x", "y", "(x - 1)", "(0.3*x)", "(2 - y)"])
    shapes = ["({} + {})", "({} - {})", "({}*{})"] * 4 + ["({}/{})", "max({}, {})", "min({}, {})"]
    shapes += ["where({0} < {1}, {1}, x)", "atan2({}, {})", "hypot({}, {})", "({})^2", "({})^(1/3)"]
    shapes += ["sin({})", "cos({})", "abs({})", "sqrt({})", "log({})", "floor({})", "sign({})"]
    shapes += ["tan({})", "asin({})", "tanh({})"]
    return rng.choice(shapes).format(random_text(rng, depth - 1), random_text(rng, depth - 1))


@pytest.mark.parametrize("seed", range(60))
def test_no_feasible_point_of_a_random_problem_is_below_the_bound(seed):
    rng = random.Random(seed)
    texts = [random_text(rng, 3), *[random_text(rng, 2) for _ in range(seed % 3)]]
    found = search(texts[0], cube(-2, 3, "xy"), *texts[1:], max_boxes=8000)
    tape = Tape([symbol("x"), symbol("y")], [graph(text, "xy") for text in texts])
    points = np.random.default_rng(seed).uniform(-2.2, 3.2, (2, 20_000)).clip(-2, 3)
    value, *limits, _ = np.broadcast_arrays(*on_arrays(tape)(list(points)), points[0])
    feasible = np.all([np.isfinite(value), *[limit < 0 for limit in limits]], axis=0)
    for point in points[:, feasible].T[value[feasible].argsort()[:3]]:
        value, *limits = precisely(tape)(point.tolist())
        if all(limit <= 0 for limit in limits):
            assert not value < found.lower_bound, (texts, point)


@pytest.mark.parametrize("max_boxes", [1, 2, 3, 100, 3000])
def test_the_budget_is_kept_and_the_gap_is_reported(max_boxes):
    case = next(case for case in CASES if case["name"] == "goldstein_price")
    found = search(case["formula"], case["bounds"], max_boxes=max_boxes)
    assert found.boxes <= max_boxes
    assert found.lower_bound < 3 <= found.value + 1e-12
    assert (found.proved, found.obstacle) == (False, "the budget of boxes ran out")


@pytest.mark.parametrize(
    ("text", "bounds", "obstacle"),
    [
        ("1/x", cube(-1, 1), "pole, 0/0 or an overflow near x = 0"),
        ("tan(x)", cube(0, 3), "near x = 1.5708"),
        ("x^2 + 1e-30/(x - 0.7)", cube(-1, 1), "near x = 0.7"),
        ("-exp(x)", cube(0, 1000), "overflows"),
        ("1e12*(x^2 - x/3) + 1e12/36", cube(0, 1), "rounding errors"),
    ],
)
def test_what_cannot_be_proved_says_why(text, bounds, obstacle):
    found = search(text, bounds)
    assert not found.proved
    assert obstacle in found.obstacle


def test_an_op_with_no_rule_gives_a_point_and_no_bound():
    found = search("gamma(x)", cube(0.1, 4))
    assert (found.proved, found.lower_bound) == (False, -math.inf)
    assert found.obstacle == "gamma has no interval rule"
    assert found.value == pytest.approx(0.8856032, abs=1e-4)


@pytest.mark.parametrize("end", [[math.nan, math.nan], [-9.0, -9.0], [-2.0, -2.0]])
def test_the_local_solver_is_not_trusted(end):
    end = np.array(end)
    found = search("x + y", cube(-2, 2, "xy"), "x^2 + y^2 - 1", polish=lambda _: end, incumbent=end)
    assert_proves(found, -math.sqrt(2))


def test_a_problem_past_the_size_limit_is_not_searched():
    names = [f"x{k}" for k in range(301)]
    found = search(" + ".join(names), cube(0, 1, names), polish=np.zeros_like)
    assert (found.proved, found.boxes, found.value) == (False, 0, 0)
    assert "300 variables" in found.obstacle


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="finite bounds on y"):
        search("x*y", {"x": (0, 1), "y": (0, math.inf)})
    with pytest.raises(ValueError, match="max_boxes"):
        search("x", cube(0, 1), max_boxes=0)
