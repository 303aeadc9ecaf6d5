import _thread
import json
import threading

import numpy as np
import pytest
import scipy.optimize
import sympy

from symgd import maximize, minimize

ROSENBROCK = "(1-x)^2 + 100*(y-x^2)^2"
SOLVERS = ["auto", "trust-region", "lm", "bfgs", "lbfgs", "cg", "newton", "gd"]


def test_a_sympy_expression_follows_the_closed_form():
    result = minimize((sympy.Symbol("x") + 5) ** 2, 3, "gd", lr=0.05, steps=100)
    assert result["x"] == pytest.approx(-5 + 8 * 0.9**100, rel=1e-14)
    assert (result.nit, len(result.history)) == (100, 101)


@pytest.mark.parametrize("method", SOLVERS)
def test_solvers_agree_with_scipy_with_and_without_bounds(method):
    for bounds in (None, [(-2, 0.5), (None, None)]):
        result = minimize(ROSENBROCK, [-1.2, 1], method, bounds=bounds)
        expected = scipy.optimize.minimize(scipy.optimize.rosen, [-1.2, 1], bounds=bounds)
        assert result.success
        np.testing.assert_allclose(result.x, expected.x, atol=1e-4)


@pytest.mark.parametrize("method", [*SOLVERS, "steepest", "adam"])
def test_steps_takes_exactly_that_many(method):
    result = minimize("(x-1)^2 + 2(y-2)^2", [3, 3], method, steps=40)
    assert result.nit == 40
    np.testing.assert_array_equal(result.history.step, np.arange(41))
    np.testing.assert_array_equal(result.history.x[-1], result.x)


@pytest.mark.parametrize("method", ["trust-region", "bfgs", "adam"])
def test_a_callback_sees_each_step_and_can_stop_the_run(method):
    seen = []
    result = minimize(
        ROSENBROCK, [-1.2, 1], method, callback=lambda s: seen.append(s) or s.step == 3
    )
    assert [step.step for step in seen] == [1, 2, 3]
    assert seen[1].fun == pytest.approx(scipy.optimize.rosen(result.history.x[2]))
    assert (result.nit, result.status) == (3, "step_limit")


@pytest.mark.parametrize("method", ["gd", "steepest", "cg", "bfgs", "lbfgs", "newton"])
def test_a_line_with_no_end_is_unbounded(method):
    assert minimize("x - 2y", [1, 0], method).status == "unbounded"


def test_a_tiny_start_does_not_hide_the_slope():
    assert minimize("(x-3)^2", 1e-200)["x"] == 3


def test_max_steps_is_a_budget():
    result = minimize("exp(x) - 2x", 9, max_steps=1)
    assert (result.nit, result.status, result.success) == (1, "step_limit", False)


def test_ctrl_c_interrupts_a_native_loop():
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        minimize(ROSENBROCK, [-1.2, 1], "adam", steps=10**12)


def test_maximize_turns_everything_round():
    result = maximize("5 - (x-1)^2", 0)
    assert (result["x"], result.fun, result.upper_bound) == (1, 5, 5)
    assert "maximum" in result.message
    assert maximize("5 - (x-1)^2", 0, "gd", lr=0.25, steps=1).history.fun.tolist() == [4, 4.75]
    assert "rises without limit" in maximize("x^2", 1).message


def test_a_start_outside_the_bounds_is_moved_and_reported():
    result = minimize("x^2", 5, "adam", bounds=(1, 2))
    assert (result.history.x[0, 0], result["x"]) == (2, 1)
    assert "moved to x = 2" in str(result)


def test_a_random_start_is_seeded_and_inside_the_domain():
    first, again, other = (minimize("sqrt(x-50)", None, "adam", steps=0, seed=s) for s in (1, 1, 2))
    assert first["x"] == again["x"] != other["x"]
    assert first["x"] > 50


def test_a_positive_symbol_stays_positive():
    x = sympy.Symbol("x", positive=True)
    assert minimize((x + 1) ** 2)[x] == 0


def test_names_in_a_start_declare_but_do_not_reorder():
    result = minimize("(y - 1)^2 + (bx - 2)^2", {"y": 0, "bx": 0})
    assert result.point == {"bx": 2, "y": 1}
    assert result.variables == ("bx", "y")


def test_a_result_is_strict_json():
    record = json.loads(json.dumps(minimize("log(x)", 1).to_dict(), allow_nan=False))
    assert (record["status"], record["success"], record["fun"]) == ("unbounded", False, None)


def test_the_history_ends_at_the_result():
    result = minimize("exp(x) - 2x + (y-1/3)^4", 0)
    np.testing.assert_array_equal(result.history.x[-1], result.x)


def test_history_can_be_turned_off():
    assert minimize("x^2", 1, "adam", steps=9, history=False).history.step.tolist() == [0, 9]


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (("x^2", 1, "adma"), {}, "did you mean adam?"),
        (("x^2", 1, "adam"), {"learning_rate": 1}, "did you mean lr?"),
        (("x^2", 1, "adam"), {"lr": -1}, "must not be negative"),
        (("x^2", 1, "adam"), {"lr": "x"}, "step number t"),
        (("x^2", 1, "adam"), {"beta1": 1}, "below 1"),
        (("x^2", 1, "adam"), {"eps_placement": "insde"}, "did you mean inside?"),
        (("x^2", 1), {"lr": 0.1}, "did you mean method gd?"),
        (("x^2", [1, 2]), {}, "has 2 values, but the formula has 1 variable"),
        (("x^2 + y^2", {"x": 1}), {}, "no value for y"),
        (("slope^2", {"slop": 1}), {}, "did you mean slope?"),
        (("x^2", float("nan")), {}, "must be finite"),
        (("x^2", 1j), {}, "real numbers"),
        (("x^2",), {"bounds": (2, 1)}, "did you mean (1, 2)?"),
        (("x^2",), {"steps": 2.5}, "whole number"),
        (("x^2",), {"params": {"k": 1}}, "not in the formula"),
        (("x + log(x)", -1), {}, "log(x) is undefined at x = -1"),
        (("3",), {}, "no variables"),
        (("exp(x)", 0, "lm"), {}, "sum of squares"),
        (("x^2", 0, "global"), {}, "finite bounds"),
        ((lambda x: x,), {}, "not a Python function"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, words):
    with pytest.raises(ValueError) as error:
        minimize(*arguments, **options)
    assert words in str(error.value)


def test_a_result_is_a_start():
    first = minimize("(x - 1)^2 + (y - 2)^2 + z^2")
    again = minimize("(x - 1)^2 + (y - 3)^2", first, "gd", lr=0.25, steps=1)
    assert again.history.x.tolist() == [[1, 2], [1, 2.5]]
    assert again.notes == ["the start gives z, which the formula does not use"]


def test_a_misspelt_start_is_refused():
    with pytest.raises(ValueError, match="did you mean alpha"):
        minimize("(alpha - 1)^2 + beta^2", {"aplha": 0, "beta": 1})
    with pytest.raises(ValueError, match=r"x\[7\] is not a variable"):
        minimize("sum(x[i]^2, i, 0, 2)", {"x": 1, "x[7]": 0})
