"""Waves whose rates are not those of the highest peaks: products, and bursts far apart."""

import numpy as np
import pytest
from numpy import cos, pi, sin

from symgd import Formula, fit

X = np.arange(600) / 10
TRUTH = {"a": 2, "w": 6, "v": 0.3, "m": 0.4, "p": 1, "q": -2, "b": 0.2, "c": 3}
BEATS = "a*cos(w*x)*cos(v*x)"
SINE = "y = a*sin(2*pi*x/P + p) + c"


def bursts(starts):
    return np.add.outer(starts, np.arange(0, 600, 10.0)).ravel()


def assert_as_good_as_the_truth(model, x, truth, noise, **options):
    formula = Formula(model)
    curve = formula.fun({name: (truth | {"x": x})[name] for name in formula.variables})
    errors = noise * np.random.default_rng(0).normal(size=len(x))
    result = fit(f"y = {model}", {"x": x, "y": curve + errors}, **options)
    assert result.success
    assert result.rss <= errors @ errors + 1e-12


@pytest.mark.parametrize(
    "x", [X, np.random.default_rng(0).uniform(0, 60, 400)], ids=["even", "not"]
)
@pytest.mark.parametrize(
    "model",
    [
        BEATS,
        "a*(1 + m*cos(v*x))*cos(w*x)",
        "a*sin(w*x + p)*cos(v*x + q) + c",
        "a*sin(w*x + p)*cos(v*x + q) + b*x",
        "a*cos(6*x)*cos(v*x + q)",
        "a*sin(w*x + p)*cos(v*x)^2",
        "a*sin(w*x + m*sin(v*x))",
    ],
)
def test_products_of_waves(model, x):
    assert_as_good_as_the_truth(model, x, TRUTH, 0.05)


@pytest.mark.parametrize("options", [{}, {"x0": {"w": 6}}, {"bounds": {"v": (0.1, 1)}}])
def test_the_rates_of_beats(options):
    result = fit(f"y = {BEATS}", {"x": X, "y": 2 * cos(6 * X) * cos(0.3 * X)}, **options)
    assert sorted(result.x) == pytest.approx([0.3, 2, 6])


@pytest.mark.parametrize("bounds", [None, {"P": (130, 145)}])
@pytest.mark.parametrize(
    "days", [[0, 1, 2], [0, 30], [0, 1.03717, 2.91133, 7.30071], [0, 100, 200]], ids=str
)
def test_the_right_fringe(days, bounds):
    x = bursts(86400 * np.array(days))
    result = fit(SINE, {"x": x, "y": sin(2 * pi * x / 137 + 1) + 4}, bounds=bounds)
    assert result.point == pytest.approx({"a": 1, "P": 137, "p": 1, "c": 4}, rel=1e-7)


@pytest.mark.parametrize("model", ["a*sin(w*x) + b*cos(w*x)", "a*sin(w*x + p)*cos(v*x + q) + c"])
def test_noisy_bursts(model):
    truth = TRUTH | {"w": 0.11, "v": 0.023}
    assert_as_good_as_the_truth(model, bursts(20_000 * np.arange(6)), truth, 0.05)


def test_a_wave_far_slower_than_a_burst():
    x = bursts(np.sort(np.random.default_rng(0).uniform(0, 3e8, 40)))
    assert_as_good_as_the_truth("a*sin(w*x + p) + c", x, TRUTH | {"w": 1e-6}, 0.05)
