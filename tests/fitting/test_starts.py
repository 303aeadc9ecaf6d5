"""With no start, a fit must do as well as one that starts from the truth."""

import numpy as np
import pytest

from symgd import Formula, fit

PEAK = "a*exp(-(x-m)^2/(2s^2)) + c"
MODELS = [
    ("a*exp(-k*x) + c", (0, 1e-8, 30), {"a": 5e9, "k": 4e8, "c": 1e9}),
    ("a*exp(-x/tau) + c", (100, 5000, 50), {"a": -3e-9, "tau": 800, "c": 2e-7}),
    ("a*exp(k*x)", (1950, 2020, 30), {"a": 1e-8, "k": 0.02}),
    ("a*b^x", (1950, 2020, 30), {"a": 1e-14, "b": 1.03}),
    ("L/(1 + exp(-k*(x-m)))", (1900, 2020, 40), {"L": 1e9, "k": 0.08, "m": 1970}),
    ("L/(1 + exp(-(a + b*x)))", (1900, 2020, 40), {"L": 1e9, "a": -157, "b": 0.08}),
    ("d + (a-d)/(1 + (x/c)^b)", (0, 3e-5, 30), {"a": 100, "d": 5, "c": 2e-6, "b": 0.8}),
    (PEAK, (4e-7, 7e-7, 200), {"a": 1e9, "m": 5.32e-7, "s": 4e-9, "c": 1e8}),
    (PEAK, (10, 80, 10_000), {"a": -3000, "m": 43.3, "s": 0.03, "c": 4000}),
    ("a*x^b + c", (1e-9, 1e-7, 30), {"a": 1e-10, "b": -1.5, "c": 100}),
    ("a*(x-m)^b", (2001, 2020, 30), {"a": 2, "b": 0.5, "m": 2000}),
    ("V*x/(K + x)", (1e-6, 2e-4, 15), {"V": 3e-8, "K": 2e-5}),
    ("A*exp(-Ea/(8.314x))", (280, 350, 12), {"A": 1e13, "Ea": 8e4}),
    ("a*sin(w*x + p)", (0, 100, 5000), {"a": 3, "w": 25, "p": 0.5}),
    ("a*exp(-k*x) + b*exp(-q*x)", (0, 3000, 100), {"a": 1e5, "k": 0.02, "b": 2e4, "q": 0.001}),
    ("a*tanh((x-m)/w)", (1.7e9, 1.7e9 + 3600, 100), {"a": 3, "m": 1.7e9 + 1000, "w": 200}),
    (
        "a*exp(-((x-m)/s)^2) + b*exp(-((x-n)/w)^2)",
        (400, 700, 200),
        {"a": 10, "m": 480, "s": 12, "b": 6, "n": 610, "w": 25},
    ),
]


def noisy(model, span, truth):
    x = np.linspace(*span)
    y = Formula(model, ["x", *truth]).fun({"x": x, **truth})
    return {"x": x, "y": y + 0.02 * np.ptp(y) * np.random.default_rng(0).normal(size=len(x))}


@pytest.mark.parametrize(("model", "span", "truth"), MODELS)
def test_everyday_models(model, span, truth):
    data = noisy(model, span, truth)
    found = fit(f"y = {model}", data)
    assert found.success
    assert found.rss <= fit(f"y = {model}", data, truth).rss * (1 + 1e-6)
    assert found.point.get("s", 1) > 0


def test_a_partial_start_picks_the_peak():
    data = noisy(*MODELS[-1])
    assert fit(f"y = {PEAK}", data, {"m": 470})["m"] == pytest.approx(480, abs=2)
    assert fit(f"y = {PEAK}", data, {"m": 620, "s": 20})["m"] == pytest.approx(610, abs=3)
    assert fit(f"y = {PEAK}", data, bounds={"m": (470, 500)})["m"] == pytest.approx(480, abs=2)


def test_outliers_do_not_mislead_the_start_of_a_robust_fit():
    model, _, truth = MODELS[4]
    data = noisy(*MODELS[4])
    data["y"][[3, 17]] = 2e10
    assert fit(f"y = {model}", data, loss="huber").point == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_mixture_of_two_normals(seed):
    random = np.random.default_rng(seed)
    data = {"z": np.append(random.normal(10, 1, 100), random.normal(16, 2, 100))}
    model = "-log(p*exp(-(z-m)^2/(2*s^2))/s + (1-p)*exp(-(z-n)^2/(2*u^2))/u)"
    options = {"loss": "formula", "bounds": {"p": (0, 1), "s": (0, None), "u": (0, None)}}
    found, truth = fit(model, data, **options), {"p": 0.5, "m": 10, "s": 1, "n": 16, "u": 2}
    assert found.success
    assert found.fun == pytest.approx(fit(model, data, truth, **options).fun)
