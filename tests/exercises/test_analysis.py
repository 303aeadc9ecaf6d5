"""`analyze` lists every stationary point when it says so, of the right kind, and with no noise."""

import random
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import sympy
from scipy.optimize import root

from symgd import Formula, analyze
from symgd.exercises import closed_forms, stationary
from symgd.exercises.landscape import Landscape
from symgd.exercises.polynomial_systems import real_zeros

SQRT2 = 2**0.5


@pytest.fixture
def in_process(monkeypatch):
    """Spares each case the start of a process, and any limit on its time."""
    monkeypatch.setattr(stationary, "solve_apart", closed_forms._solve)


def listed(formula):
    found = analyze(formula).to_dict()
    return [(*p["point"].values(), p["kind"]) for p in found["points"]], found["complete"]


def test_roots_that_have_no_closed_form():
    points, complete = listed("10x^2y - 5x^2 - 4y^2 - x^4 - 2y^4")
    assert complete
    assert [(round(x, 3), round(y, 3), kind) for x, y, kind in points] == [
        (-2.644, 1.898, "maximum"),
        (-0.857, 0.647, "saddle"),
        (0, 0, "maximum"),
        (0.857, 0.647, "saddle"),
        (2.644, 1.898, "maximum"),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x^4 - 4x^3", [(0, "inflection"), (3, "minimum")]),
        ("xy + 1/x + 1/y", [(1, 1, "minimum")]),
        ("(12xy - x^2 y^2)/(x + y)", [(-2, -2, "minimum"), (2, 2, "maximum")]),
        ("(x^2 + y^2)^2", [(0, 0, "minimum")]),
        ("((x-1)^2 + (x-y)^2)^2", [(1, 1, "minimum")]),
        ("x^2 + y", []),
        # Irrational coefficients
        ("x^3 - sqrt(2) x y + y^3", [(0, 0, "saddle"), (SQRT2 / 3, SQRT2 / 3, "minimum")]),
        ("2pi r^2 + 2000/r", [((500 / np.pi) ** (1 / 3), "minimum")]),
        ("x^3 + pi x", []),
        # The domain as written
        ("x^2 - 8 ln(x)", [(2, "minimum")]),
        ("ln(x^2 - 1)", []),
        ("(x^2-2)^3/(x^2-2)", [(0, "maximum")]),
        ("sqrt(x)^4 + 2x", []),
        ("x^(3/2)", [(0, "minimum")]),
        # Roots, kinks, jumps and factors that are never zero
        ("x sqrt(4 - x^2)", [(-SQRT2, "minimum"), (SQRT2, "maximum")]),
        ("x^(2/3) (x - 5)", [(2, "minimum")]),
        ("sqrt(x^4 + y^4)", [(0, 0, "minimum")]),
        ("|x^2 - 1|", [(0, "maximum")]),
        ("x|x| + x^2/2", [(0, "inflection")]),
        ("x^2 + floor(x)", []),
        ("(x^2 + y^2) exp(-x)", [(0, 0, "minimum"), (2, 0, "saddle")]),
        ("x*2^x", [(-1 / np.log(2), "minimum")]),
        # Close, tiny and huge
        ("x^4 - 1e-60 x^3", [(0, "inflection"), (7.5e-61, "minimum")]),
        ("(x-1)^2 (x-1-2e-30)^2", [(1, "minimum"), (1, "maximum"), (1, "minimum")]),
        ("(x^2 - 2e60)^2", [(-SQRT2 * 1e30, "minimum"), (0, "maximum"), (SQRT2 * 1e30, "minimum")]),
        ("x^2/(x^2 + 1e-300)", [(0, "minimum")]),
        ("(x+y)^2 - 1e-20 y^2", [(0, 0, "saddle")]),
    ],
)
def test_complete_lists(in_process, text, expected):
    points, complete = listed(text)
    assert complete
    assert [point[-1] for point in points] == [point[-1] for point in expected]
    assert [p[:-1] for p in points] == [pytest.approx(p[:-1], rel=1e-12, abs=0) for p in expected]


@pytest.mark.parametrize("seed", range(8))
def test_no_point_that_newtons_method_finds_is_missing(in_process, seed):
    rng = random.Random(seed)
    terms = rng.sample([(i, j) for i, j in product(range(4), repeat=2) if 0 < i + j < 4], 4)
    text = "x^4 + y^4" + "".join(f" + ({rng.randint(-9, 9)}) x^{i} y^{j}" for i, j in terms)
    formula = Formula(f"({text})/(1 + x^2)" if seed % 2 else text)
    points, complete = listed(formula)
    places = np.array([point[:2] for point in points])
    assert complete
    assert formula.jac(places) == pytest.approx(0, abs=1e-9)
    for start in np.random.default_rng(seed).normal(size=(40, 2)) * 3:
        end = root(formula.jac, start, jac=formula.hess)
        assert not end.success or abs(places - end.x).max(axis=1).min() < 1e-4


def test_zeros_that_are_multiple_or_share_a_coordinate():
    ring, x, y = sympy.ring("x y", sympy.QQ, "grevlex")
    zeros, complete = real_zeros([x**2 + y**2 - 2, (x**2 - 1) ** 2 + (y**2 - 1) ** 3], ring.one, 9)
    found = {tuple(round(float(root.value), 6) for root in zero) for zero in zeros}
    assert complete
    assert found == {*product((-1, 1), repeat=2), (-1.414214, 0), (1.414214, 0)}


@pytest.mark.parametrize(
    "text",
    ["x^2 y^2", "(x-y)^2", "x^3 - pi x^2 + e x", "x ln(x)", "x^4 - x^2 + y^4 - y^2 + z^4 - z^2"],
)
def test_lists_that_are_not_known_to_be_complete(in_process, text):
    points, complete = listed(text)
    assert 0 < len(points) <= stationary.MOST_POINTS
    assert not complete


def test_lines_of_points_do_not_crowd_out_an_isolated_one(in_process):
    assert (3, 3, 3, "maximum") in listed("x y z (12 - x - y - z)")[0]


def test_closed_forms_that_are_short_and_real(in_process):
    forms = [p["form"] for p in analyze("x^4 + y^4 - 4x^2y + 2y").to_dict()["points"]]
    assert [form["y"] for form in forms[:3]] == ["1.2670351", "0.25865202", "-2^(2/3)/2"]
    assert len(forms) == 5


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("(y - x^2)(y - 2x^2)", "saddle"),
        ("x^4 + y^4 - 2(x-y)^2", "saddle"),
        ("x^3 - 3x y^2", "saddle"),
        ("(x^2 - y^3)^2 - y^9", "saddle"),
        ("(x^2 - y^3)^2 + y^8", "minimum"),
        ("7 - (x - y)^4 - (x + y)^8", "maximum"),
        ("1 + x^2 - y^100", "saddle"),
        ("exp(-x^4) + x^6", "maximum"),
        ("a^2 + b^2 + c^2 + d^2 + g^4", "minimum"),
    ],
)
def test_kinds_where_the_hessian_is_singular(text, kind):
    land = Landscape(Formula(text))
    assert stationary.kind_of(land, [Fraction(0)] * len(land.names)) == kind


def test_a_fall_along_a_cusp_away_from_the_origin():
    land = Landscape(Formula("((x + y)^2 - (x - 1)^3)^2 - (x - 1)^9"))
    assert stationary.kind_of(land, [Fraction(1), Fraction(-1)]) == "saddle"


@pytest.mark.parametrize(
    "text",
    [
        "sin(x)^3",
        "cos(x) y^2",
        "x exp(-x^2-y^2)",
        "(x-pi)^4 + (y-pi)^3",
        "(x^2 - 2)^4 + (y - x)^2",
        "sin(x) cos(y)",
    ],
)
def test_zero_has_no_noise(in_process, text):
    numbers = [n for p in analyze(text).points for n in (*p.x, p.value, *p.bends)]
    assert 0 in numbers
    assert not [n for n in numbers if 0 < abs(n) < 1e-9]


@pytest.mark.parametrize(
    ("text", "x", "value"),
    [
        ("(x - 1e-40)^2 + 1e-70", 1e-40, 1e-70),
        ("1e-70 + x^4 - 4x^2 + 4", SQRT2, 1e-70),
        ("cosh(x - 1e-70)", 1e-70, 1),
        ("1e-70 + 1 + cos(x)", 9 * np.pi, 1e-70),
    ],
)
def test_a_tiny_number_is_not_noise(in_process, text, x, value):
    last = [p for p in analyze(text).to_dict()["points"] if p["kind"] == "minimum"][-1]
    assert (last["point"]["x"], last["fun"]) == pytest.approx((x, value), rel=1e-12, abs=0)


def test_an_eigenvalue_with_no_share_is_left_out_of_an_iterate():
    lines = analyze("x^2 + y^2 + z^2 + xy + yz", [1, 0, -1]).iterates
    assert [line.text for line in lines[:2]] == ["x_k = (1 - 2*lr)^k", "y_k = 0"]
    x, _, z = analyze("x^2 + xy + 2y^2 + z^2", [1, 2, 1e-70]).iterates
    assert (x.text.count("lr"), z.text) == (2, "z_k = 1e-70*(1 - 2*lr)^k")


def test_the_sign_of_a_symbol_holds(in_process):
    x = sympy.Symbol("x", positive=True)
    assert listed(x + 4 / x) == ([(2, "minimum")], True)
    assert listed((x + 1) ** 2) == ([], True)
    points, _ = listed(sympy.sin(x))
    assert points[0] == (np.pi / 2, "maximum")
    assert len(points) == stationary.MOST_POINTS
