import math
import tracemalloc

import numpy as np
import pytest

from symgd import minimize, rules
from symgd.rules import RULES

ROSENBROCK = "(1-x)^2 + 100*(y-x^2)^2"


def run(case, steps):
    return minimize(case["formula"], case["start"], case["method"], steps=steps, **case["settings"])


@pytest.mark.cases("pytorch")
def test_iterates_are_pytorchs(case):
    np.testing.assert_allclose(run(case, 40).history.x[1:], case["iterates"], rtol=0, atol=1e-11)


@pytest.mark.cases("textbook")
def test_iterates_are_the_textbooks(case):
    result = run(case, case["steps"])
    for step, point in case["true"].items():
        expected = [float(point[name]) for name in result.variables]
        np.testing.assert_allclose(result.history.x[int(step)], expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("name", RULES)
def test_native_code_agrees_with_the_interpreter(name, compile_cost):
    def iterates(cost):
        compile_cost(cost)
        text = "sin(x) + exp(y/3) + (x-y)^2 + max(x, 0.1)"
        return minimize(text, [2, 1], name, lr=0.01, steps=600, bounds=(-0.5, 3)).history.x

    np.testing.assert_allclose(iterates(-1), iterates(math.inf), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", RULES)
def test_many_variables_step_as_one_does(name):
    options = {"lr": 0.05, "steps": 20, "bounds": (0.3, 2)}
    wide = minimize("sum(cos(x[i]) + x[i]^4, i, 0, 299)", 1.5, name, **options)
    np.testing.assert_allclose(wide.x, minimize("cos(x) + x^4", 1.5, name, **options)["x"])


@pytest.mark.parametrize("name", RULES)
def test_each_rule_converges_untuned(name):
    result = minimize("(x-1)^2 + 3(y+0.5)^2", 0, name)
    assert result.success
    np.testing.assert_allclose(result.x, [1, -0.5], atol=1e-6)


class Lion(rules.Rule):
    lr = 0.01
    beta = 0.9

    def step(self, s, x, g):
        direction = rules.sign(self.beta * s.m + (1 - self.beta) * g)
        s.m = 0.99 * s.m + 0.01 * g
        return x - self.lr * direction


@pytest.mark.parametrize("cost", [-1, math.inf])
def test_a_users_rule(cost, compile_cost):
    compile_cost(cost)
    x, m = 5.0, 0.0
    for _ in range(2000):
        g = 2 * (x - 1.2345)
        x, m = x - 0.002 * np.sign(0.9 * m + 0.1 * g), 0.99 * m + 0.01 * g
    assert minimize("(x-1.2345)^2", 5, Lion(lr=0.002), steps=2000)["x"] == pytest.approx(x)


def test_a_formula_may_use_a_rules_own_names():
    renamed = minimize("(g-1)^2 + lr^2 + m^2 + t^2", [2, 3, 4, 5], "adam", steps=9)
    plain = minimize("(a-1)^2 + b^2 + c^2 + d^2", [2, 3, 4, 5], "adam", steps=9)
    np.testing.assert_array_equal(renamed.x, plain.x)


def test_a_rule_that_branches_in_python_is_told_what_to_use():
    class Branching(rules.Rule):
        def step(self, s, x, g):
            return x - 1 if g > 0 else x + 1

    with pytest.raises(ValueError, match="where"):
        minimize("x^2", 1, Branching())


def test_a_rate_may_be_a_formula_in_the_step_number():
    result = minimize("x^2", 1, "gd", lr="1/(t+2)", steps=3)
    np.testing.assert_allclose(result.history.x[:, 0], np.cumprod([1, 1 / 3, 2 / 4, 3 / 5]))


def test_adadelta_is_stopped_before_it_leaves_the_minimum():
    result = minimize("10x^2", 1, "adadelta")
    assert result.success
    assert result.nit < 500


def test_divergence_names_the_rate_that_would_do():
    result = minimize("(9x+2)^2", 3, "gd", lr=0.05)
    assert result.status == "diverged"
    assert "needs lr below 0.0123" in result.message
    assert minimize("(9x+2)^2", 3, "gd", lr=0.0123).success


@pytest.mark.parametrize("name", ["gd", "momentum", "nesterov"])
def test_the_stable_rate_is_the_edge(name):
    edge = RULES[name]().stable_rate(2.0)
    assert minimize("x^2", 1, name, lr=0.99 * edge).success
    assert minimize("x^2", 1, name, lr=1.01 * edge).status == "diverged"


@pytest.mark.parametrize(
    ("text", "start", "method", "options", "status"),
    [
        ("x^3", 0, "gd", {"lr": 0.1}, "stationary"),
        ("x^2 - y^2", [1, 0], "gd", {"lr": 0.1}, "stationary"),
        ("cos(x)", 0.1, "newton", {}, "stationary"),
        ("x^3", 0.4, "newton", {}, "stationary"),
        ("-x^2", 1, "gd", {"lr": 0.1}, "unbounded"),
        ("exp(x)", 0, "adam", {}, "not_attained"),
        ("x^2", 1, "gd", {"lr": 1.1, "steps": 10}, "diverged"),
        ("x - log(x)", 5, "gd", {"lr": 10}, "diverged"),
        ("x^2", 1, "gd", {"lr": 1}, "step_limit"),
        ("(x-3)^4", 5, "gd", {"lr": 0.05}, "step_limit"),
        ("abs(x-1)", 5, "gd", {"lr": 0.3}, "step_limit"),
        ("1e18*(x-1e-9)^2", 0, "gd", {"lr": 1e-21, "steps": 5}, "step_limit"),
        ("x^2", 1, "gd", {"lr": 1e-30}, "stalled"),
        ("x^2", 1, "gd", {"lr": "0.1/2^t"}, "stalled"),
        ("floor(x) + (x-3)^2", 0.5, "gd", {"lr": 0.1, "bounds": (0, 2), "steps": 50}, "step_limit"),
        ("sqrt(x^2+y^2)", 0, "gd", {"lr": 0.1}, "converged"),
    ],
)
def test_the_verdict_on_a_rule(text, start, method, options, status):
    assert minimize(text, start, method, **options).status == status


def test_a_long_run_thins_its_history_and_keeps_memory_flat():
    minimize(ROSENBROCK, [-1.2, 1], "gd", lr=1e-6, steps=10**5)
    tracemalloc.start()
    history = minimize(ROSENBROCK, [-1.2, 1], "gd", lr=1e-6, steps=20_000_001).history
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15e6
    assert (history.step[0], history.step[-1]) == (0, 20_000_001)
    assert 50_000 <= len(history) <= 100_002
    early = minimize(ROSENBROCK, [-1.2, 1], "gd", lr=1e-6, steps=history.step[3])
    np.testing.assert_allclose(history.x[3], early.x, rtol=1e-12)
