"""Update rules on batches, against the same steps written in NumPy."""

import numpy as np
import pytest

from symgd import fit, minimize
from symgd.arithmetic import programs
from symgd.arithmetic.rows import shared_rows
from symgd.engine.fused_step import stepper_switch
from symgd.rules import RULES

HEIGHTS = {"weight": [0.5, 2.3, 2.9], "height": [1.4, 1.9, 3.2]}
LINE = "height = intercept + slope*weight"


def table(rows):
    x = np.linspace(0, 2, rows)
    return {"x": x, "y": 3 * np.exp(-x) + np.random.default_rng(0).normal(0, 0.1, rows)}


def adam(data, size, epochs, seed, mean):
    random, rows = np.random.default_rng(seed), len(data["x"])
    p, m, v, t = np.array([1.0, 0.5]), 0, 0, 0
    for _ in range(epochs):
        order = np.arange(rows) if seed is None else random.permutation(rows)
        for start in range(0, rows, size):
            x, y = (data[name][order[start : start + size]] for name in "xy")
            e = np.exp(-p[1] * x)
            g = np.array([e, -p[0] * x * e]) @ (2 * (p[0] * e - y)) / (len(x) if mean else 1)
            m, v, t = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2, t + 1
            p = p - 0.01 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return p, t


def test_textbook_intercepts():
    result = fit(LINE, HEIGHTS, 0, "gd", params={"slope": 0.64}, lr=0.1, epochs=6)
    expected = [0, 0.5704, 0.79856, 0.889824, 0.92633, 0.94093, 0.94677]
    assert result.history.x[:, 0] == pytest.approx(expected, abs=5e-6)


def test_a_linear_model_starts_from_zero_and_converges():
    result = fit(LINE, HEIGHTS, method="gd", lr=0.03)
    assert result.success and not result.history.x[0].any()
    assert result.x == pytest.approx([37 / 39, 25 / 39], rel=1e-6)


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(
    ("rows", "size", "epochs", "seed", "loss"),
    [
        (23, 1, 3, 5, "squares"),
        (23, 5, 4, 0, "squares"),
        (23, 5, 4, None, "mean-squares"),
        (23, 99, 9, 0, "mean-squares"),
        (20_001, 3000, 7, 1, "mean-squares"),  # several deals
        (40_001, 3000, 3, 2, "mean-squares"),  # shuffled ahead
        (40_001, 3000, 2, None, "squares"),
        (40_001, 40_001, 3, 0, "squares"),
    ],
)
def test_adam_takes_the_same_steps_as_numpy(rows, size, epochs, seed, loss, native, monkeypatch):
    monkeypatch.setattr(programs, "COMPILE", -1e12 if native else 1e30)
    data, order = table(rows), {"shuffle": False} if seed is None else {"seed": seed}
    options = {"lr": 0.01, "batch_size": size, "epochs": epochs, "loss": loss}
    result = fit("y = a*exp(-k*x)", data, [1, 0.5], "adam", **options, **order)
    stepper_switch.cache_clear()
    shared_rows.cache_clear()
    expected, steps = adam(data, size, epochs, seed, loss == "mean-squares")
    assert result.nit == steps
    assert result.x == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_runs_on_batches_as_on_the_formula(rule):
    """With equal rows, the mean loss of any batch is the loss of one row."""
    data = {"x": [2.0] * 5, "y": [3.0] * 5}
    expected = minimize("(3 - a*exp(-2k))^2", [1, 0.5], rule, lr=0.01, steps=15, bounds=(0.4, 9))
    for size in (1, 2, None):
        options = {"lr": 0.01, "steps": 15, "bounds": (0.4, 9), "loss": "mean-squares"}
        result = fit("y = a*exp(-k*x)", data, [1, 0.5], rule, batch_size=size, **options)
        assert result.history.x == pytest.approx(expected.history.x, rel=1e-12)


def test_a_callback_does_not_change_the_shuffling():
    options = {"method": "adam", "batch_size": 4, "epochs": 5}
    watched = fit("y = a*x + b", table(10), callback=lambda step: None, **options)
    assert watched.x == pytest.approx(fit("y = a*x + b", table(10), **options).x, rel=1e-12)
