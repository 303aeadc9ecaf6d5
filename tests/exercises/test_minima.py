import pytest

from symgd import check_minimum

HIMMELBLAU = "(x^2+y-11)^2+(x+y^2-7)^2"


@pytest.mark.parametrize(
    ("formula", "answer"),
    [
        ("(9x+2)^2", "-2/9"),
        ("(9x+2)^2", "x = -0.222"),
        ("(9x+2)^2", "-0.22222222222222222222"),
        ("(9x+2)^2", -2 / 9),
        ("(x-1e-9)^2", "0.000"),
        ("(x-250.3)^2", 250),
        ("e^x - 2x", "ln(2)"),
        ("e^x - 2x", "0.693147180559945"),
        ("x ln x", "1/e"),
        ("sqrt(x)", 0),
        ("sqrt(2 - x^2)", "sqrt(2)"),
        ("sqrt(2 - x^2)", "-1.414"),
        ("sqrt(3 - x^2)", "-sqrt(3)"),
        ("sqrt(7 - x^2)", "2.646"),
        ("sqrt(x - pi)", "pi"),
        ("sqrt(x - pi)", "3.14"),
        ("sqrt(|x^2 - 5|)", "2.236"),
        ("|x^2 - 2|", "1.414213562373095"),
        ("|x^2-2| + |y^2-3|", "-1.414, 1.732"),
        ("|x^2-2| + |y^2-3|", "1.414, -1.732"),
        ("(x^2 + y^2 - 1)^2", "0.707, 0.707"),
        ("(x^2-2)^4", "-1.414"),
        ("(x^2-2)^4", "1.414"),
        ("|x - 0.123456789|", "0.123"),
        ("|x - 1/3|", "0.333"),
        ("|x - pi|", "pi"),
        ("|x^2 - 2|", "1.414"),
        ("|x^2 - 2|", "-1.41421356237"),
        ("|x^2 - 2x - 2|", "-0.732"),
        ("|x^2 - 2x - 2|", "2.732"),
        ("max(x, 1 - 2x)", "1/3"),
        ("(x - pi)^10", "3.14159"),
        ("(x - sqrt(2))^4 + 1", "sqrt(2)"),
        ("(x^2-1)^2", -1),
        ("(x^2-1)^2 + x/10^12", "-1.000"),
        ("sin(x)", "3pi/2"),
        ("sin(x)", "98.96"),
        ("x^2 exp(-x)", 0),
        ("relu(|x| - 1)", "1/2"),
        ("(x-y)^2", [3, 3]),
        ("(x-2y)^2", "0.67, 0.33"),
        ("|x| + |y-1|", {"x": 0, "y": 1}),
        ("(1-x)^2 + 100(y-x^2)^2", "(x, y) = (1, 1)"),
        ("x^2 + (3y-1)^2", "y = 0.333, x = 0"),
        (HIMMELBLAU, "(-2.805, 3.131)"),
        (HIMMELBLAU, "3, 2"),
    ],
)
def test_right(formula, answer):
    verdict = check_minimum(formula, answer)
    assert verdict.correct is True, verdict.message


@pytest.mark.parametrize(
    ("formula", "answer", "kind"),
    [
        ("(9x+2)^2", "-0.223", "not_stationary"),
        ("(9x+2)^2", "-222222222/10^9", "not_stationary"),
        ("(x-3.4)^2", 3, "not_stationary"),
        ("(x-1e-9)^2", 0, "not_stationary"),
        ("(x-3)^4", "3.001", "not_stationary"),
        ("(x - pi)^10", "3.1417", "not_stationary"),
        ("(x - pi)^2", "355/113", "not_stationary"),
        ("|x - 1/3|", "0.334", "not_stationary"),
        ("|x - pi|", "3.14159266", "not_stationary"),
        ("e^x", "-800.0", "not_stationary"),
        ("1 + exp(-1/x^2)", "0.010", "not_stationary"),
        ("1 + (x-1)^2/10^30", "1.10", "not_stationary"),
        ("(x-y)^2", "0.33, 0.35", "not_stationary"),
        (HIMMELBLAU, "(-2.805, 3.132)", "not_stationary"),
        ("sqrt(2 - x^2) + x/100", "1.414", "local_minimum"),
        ("|x^2 - 2| + x/10^6", "1.414", "local_minimum"),
        ("|x - pi|", "3141592653589/10^12", "not_stationary"),
        ("|x^2 - 2|", "1.41421356239", "not_stationary"),
        ("x^3 - 3x", 1, "local_minimum"),
        ("x^2 - x^3/1000", 0, "local_minimum"),
        ("x^2 + 10sin(x)", "3.837", "local_minimum"),
        ("(x^2-1)^2 + x/10^12", "1.000", "local_minimum"),
        ("x^2 - 2exp(-1e6(x-1.2)^2)", "0.000", "local_minimum"),
        ("x^2 + y^2 - 99exp(-1e4((x-3)^2 + (y+4)^2))", "0.000, 0.000", "local_minimum"),
        ("x^3 - 3x", -1, "maximum"),
        ("sin(x)", "1.571", "maximum"),
        ("-x^4", 0, "maximum"),
        ("x^3", 0, "inflection"),
        ("x*y", [0, 0], "saddle"),
        ("(y-x^2)(y-2x^2)", [0, 0], "saddle"),
        (HIMMELBLAU, "0.0867, 2.884", "saddle"),
        ("x ln x", -1, "undefined"),
    ],
)
def test_wrong(formula, answer, kind):
    verdict = check_minimum(formula, answer)
    assert (verdict.correct, verdict.mistakes) == (False, (kind,)), verdict.message


def test_bounds():
    assert check_minimum("x", 0, bounds=(0, 1))
    assert check_minimum("x + (y^2-2)^2", "1, 1.414", bounds=(1, 2))
    assert check_minimum("x", 2, bounds=(0, 1)).mistakes == ("out_of_bounds",)
    assert check_minimum("-x^2", -1, bounds=(-1, 2)).counterexample == {"x": 2}


def test_it_claims_no_more_than_was_shown():
    assert "not proved" in check_minimum("x^2 + 10sin(x)", "-1.306").message
    assert "minimum, proved" in check_minimum("x^2 + 10sin(x)", "-1.306", bounds=(-9, 9)).message
    assert check_minimum("(9x+2)^2", "-0.2").correct is None
