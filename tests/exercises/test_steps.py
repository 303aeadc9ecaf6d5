import json
from pathlib import Path

import pytest

from symgd import check_steps, minimize
from symgd.rules import RULES

CASES = json.loads((Path(__file__).parents[1] / "cases/textbook.json").read_text())
LINE = "(1.4-b-0.32)^2+(1.9-b-1.472)^2+(3.2-b-1.856)^2"  # steps: 0.5704 0.79856 0.889824 0.9263296


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_printed_iterates(case):
    given = case["formula"], case["printed"], case["start"], case["method"]
    assert check_steps(*given, **case["settings"]).correct is case["printed_is_right"]


@pytest.mark.parametrize(
    ("answers", "correct", "slip"),
    [
        ("0.57, 0.80, 0.89, 0.93", True, None),
        ("0.57 0.80", True, None),
        ("0.57 -> 0.80", True, None),
        ("b0 = 0, b1 = 0.570", True, None),
        ("step 2: 0.799; step 4: 0.926", True, None),
        ("713/1250", True, None),
        ("5.7×10⁻¹", True, None),
        ("5.70 * 10^-1", True, None),
        ("0.5704000000000000000001", True, None),
        ("0.57, 0.798", True, None),  # from the rounded 0.57 it is 0.7984
        ([0.5704, 0.79856], True, None),
        ({4: "0.926"}, True, None),
        ("0.6", None, None),
        ("0.57, 0.8", None, None),
        ("1", False, None),
        ("4/7", False, None),
        ("0.5704000001", False, None),
        ("0.5704, 0.798", False, "truncated"),
        ("0.57, 0.80, 0.89, 0.92", False, "truncated"),
        ("-0.57", False, "climbed"),
        ("5.704", False, "dropped_rate"),
        ("0, 0.57", False, "off_by_one"),
    ],
)
def test_digits_and_slips(answers, correct, slip):
    verdict = check_steps(LINE, answers, 0, lr=0.1)
    assert verdict.correct is correct, verdict.message
    assert slip is None or verdict.mistakes[0] == slip


@pytest.mark.parametrize(
    ("formula", "x0", "lr", "answers", "correct"),
    [
        ("(x-3)^4", 5, 0.05, "3", False),
        ("(x-3)^4", 5, 0.05, "3.", None),
        ("x^2", 1000.5, 0.1, "800", True),
        ("x^2", 1000.5, 0.1, "801", False),
        ("x^2", 1, 0.1, "0.8, 0.64", True),
        ("x^2", 1, 0.25, "0.5, 0.25, 0.13, 0.065", True),
        ("x^2", 1, 0.25, "0.5, 0.25, 0.12", True),  # a tie
        ("x^2", 1, 0.25, {12: "0.000"}, True),
        ("x^2", 1, 0.25, {12: "0.00"}, None),
        ("x^2", 1, 0.25, {12: "0"}, False),
        ("x^2", 1, 0.25, {900: "0"}, False),
        ("x^2", 1e-20, 0.25, "4.0e-21", False),
        ("(9x+2)^2", 1, 1 / 162, "-2/9", True),
        ("(9x+2)^2", "1/3", "1/162", "-2/9, -2/9", True),
        ("(x-0.3)^2", 0.1, 0.5, "0.30000000000000004", True),
        ("sin(x)", "pi/3", 1, "pi/3 - 1/2", True),
        ("sin(x)", 1, 1, "1 - cos(1)", True),
        ("sin(x)", 1, 1, "17/37", False),
        ("x^2", 1, "1/(4t)", "1/2, 3/8", True),
        ("x^2 + y^2", [1, 2], 0.1, "(0.8, 1.6), (0.64, 1.28)", True),
        ("x^2 + y^2", [1, 2], 0.1, "y = 1.6, x = 0.8; 0.64, 1.28", True),
        ("x^2 + y^2", [1, 2], 0.1, "1.6, 0.8", False),
        ("sqrt(x)", 1, 10, "-4, 2", False),
    ],
)
def test_other_runs(formula, x0, lr, answers, correct):
    verdict = check_steps(formula, answers, x0, lr=lr)
    assert verdict.correct is correct, verdict.message


def test_later_steps_are_marked_from_the_students_own_value():
    verdict = check_steps("x^2", "0.70, 0.56, 0.50, 0.40", 1, lr=0.1)
    assert verdict.message == "step 1 is x = 0.80, not 0.70; also wrong: step 3"
    assert [row[2] for row in verdict.details[1].rows] == ["0.8", "0.56", "0.448", "0.4"]
    assert verdict.expected[4] == {"x": 0.4096}


def test_a_whole_unit_short_is_not_truncation():
    assert check_steps("x^2", "0.7", 1, lr=0.1).mistakes == ()


def test_the_other_eps_convention():
    inside = f"{1 - 2 / 5**0.5:.4f}"
    assert check_steps("x^2", inside, 1, "adagrad", lr=1, eps=1).mistakes == ("eps_placement",)


@pytest.mark.parametrize("method", [*RULES, "steepest", "cg", "newton"])
def test_float_runs_pass_and_small_changes_fail(method):
    given = "(x-1)^4 + x*y + cosh(y)", [2.0, 1.5], method
    settings = {"lr": 0.05} if method in RULES else {}
    run = minimize(*given, steps=12 if settings else 3, **settings).history.x[1:]
    verdict = check_steps(given[0], run, *given[1:], **settings)
    assert verdict.correct is True, verdict.message
    run[-1, 0] *= 1 + 1e-8
    assert check_steps(given[0], run, *given[1:], **settings).correct is False


@pytest.mark.parametrize(
    ("answers", "settings", "cause"),
    [
        ("1", {}, "needs a learning rate"),
        ("0,57", {"lr": 0.1}, "decimal with a point"),
        ([], {"lr": 0.1}, "no steps"),
        ({10**6: 1}, {"lr": 0.1}, "up to step 10,000"),
        ([None], {"lr": 0.1}, "not a number"),
        ("1", {"method": "bfgs"}, "no steps to work by hand"),
    ],
)
def test_bad_input(answers, settings, cause):
    with pytest.raises(ValueError, match=cause):
        check_steps("x^2", answers, 1, **settings)


def test_rounding_back_to_the_same_point_is_no_step():
    assert check_steps("x^2", "1.0, 1.0, 1.0", 1, lr=0.02).correct is None  # 0.96, 0.92, 0.88
    assert check_steps("(x-1)^2", "1.02, 1.00, 1.00", 1.1, lr=0.4).correct
