"""Waves: the slowest of the fits that tie, and waves that a trend hides."""

import numpy as np
import pytest
from numpy import exp, pi, sin

from symgd import fit
from symgd.fitting.grids import grid_step

ROWS = np.arange(48.0)
NOISE = 0.1 * np.random.default_rng(0).normal(size=48)
RATE = 0.9  # radians from one row to the next
WAVE = sin(RATE * ROWS + 1) + NOISE
SINE = "y = a*sin(w*t + p) + c"
GRIDS = {
    "whole": (ROWS, 1, 0),
    "gaps": (np.delete(ROWS, [1, 2, 7, 20, 21, 22, 40]), 1, 3),
    "tenths": (ROWS, 0.1, 0.37),
}
SPELLINGS = [  # the model, its curve from the phase, and its rate from the result
    ("a*sin(w*t + p) + c", sin, lambda r: r["w"]),
    ("a*cos(2*pi*f*t + p) + c", sin, lambda r: 2 * pi * r["f"]),
    ("a*sin(2*pi*t/T + p) + c", sin, lambda r: 2 * pi / r["T"]),
    ("a*sin((t - m)/T)", sin, lambda r: 1 / r["T"]),
    ("a*sin(w*t) + b*cos(w*t)", sin, lambda r: r["w"]),
    ("a*exp(-k*t)*cos(w*t + p)", lambda u: 3 * exp(-u / 30) * sin(u), lambda r: r["w"]),
    ("a*sin(w*t + p)^2 + c", lambda u: 3 * sin(u) ** 2, lambda r: r["w"]),
    ("a*sin(w*t + p) + b*sin(2*w*t + q)", lambda u: sin(u) + 2 * sin(2 * u), lambda r: r["w"]),
    (
        "a*sin(w*t + p) + b*sin(v*t + q)",
        lambda u: sin(u) + 2 * sin(2.7 * u),
        lambda r: min(r["w"], r["v"]),
    ),
]


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize(("model", "curve", "rate"), SPELLINGS, ids=[s[0] for s in SPELLINGS])
def test_the_slowest_wave_however_it_is_spelled(model, curve, rate, grid):
    rows, step, origin = GRIDS[grid]
    data = {"t": origin + step * rows, "y": curve(RATE * rows + 1) + NOISE[: len(rows)]}
    result = fit(f"y = {model}", data)
    assert result.success
    assert rate(result) * step == pytest.approx(RATE, rel=0.02)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"bounds": {"w": (0, 100), "a": (0, None), "p": (0, 2 * pi)}}, RATE),
        ({"bounds": {"w": (2, 100)}}, 2 * pi - RATE),
        ({"bounds": {"w": (24.5, None)}}, 8 * pi + RATE),
        ({"bounds": {"w": (None, 0)}}, -RATE),
        ({"x0": {"w": 7.2}}, 2 * pi + RATE),
        ({"x0": {"w": 5.4, "a": 1, "p": 2, "c": 0}}, 2 * pi - RATE),
        ({"x0": {"a": 1, "p": 0}}, RATE),
        ({"loss": "huber"}, RATE),
        ({"loss": "absolute"}, RATE),
        ({"method": "bfgs"}, RATE),
    ],
)
def test_bounds_and_starts_choose_among_aliases(options, expected):
    result = fit(SINE, {"t": ROWS, "y": WAVE}, **options)
    assert result.success
    assert result["w"] == pytest.approx(expected, abs=0.01)


def test_a_faster_wave_is_kept_where_it_fits_better():
    t = ROWS + 0.3  # with no phase to take it up, the offset tells the aliases apart
    result = fit("y = a*sin(w*t)", {"t": t, "y": sin(7 * t) + NOISE}, bounds={"w": (4, 9)})
    assert result["w"] == pytest.approx(7, abs=0.01)


def test_amplitude_is_positive_and_phase_within_half_a_turn():
    result = fit(SINE, {"t": ROWS, "y": -WAVE})
    assert [result["a"], result["p"]] == pytest.approx([1, 1 - pi], abs=0.1)


def test_calendar_months_count_as_even():
    days = np.cumsum([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] * 4)
    result = fit("y = a*sin(2*pi*t/T + p)", {"t": days, "y": sin(ROWS * pi / 6) + 3 * NOISE})
    assert result["T"] == pytest.approx(365, rel=0.03)


@pytest.mark.parametrize("even", [True, False])
@pytest.mark.parametrize(
    ("trend", "curve"),
    [
        ("b*t + c", lambda s: 100 * s),
        ("b*t^2 + c*t + d", lambda s: 300 * (s - 0.3) ** 2),
        ("b*exp(k*t)", lambda s: 10 * exp(3 * s)),
        ("b/(1 + exp(-k*(t - m)))", lambda s: 100 / (1 + exp(6 - 12 * s))),
    ],
)
def test_a_wave_on_a_trend(trend, curve, even):
    random = np.random.default_rng(1)
    t = np.linspace(0, 50, 400) if even else random.uniform(0, 50, 400)
    y = sin(3.1 * t + 1) + curve(t / 50) + 0.2 * random.normal(size=400)
    result = fit(f"y = a*sin(w*t + p) + {trend}", {"t": t, "y": y})
    assert result.success
    assert result["w"] == pytest.approx(3.1, abs=0.01)


def test_a_wave_on_a_trend_in_a_formula_and_on_timestamps():
    data = {"t": ROWS, "y": WAVE + ROWS}
    as_formula = fit("(y - a*sin(w*t + p) - b*t)^2", data, loss="formula")
    stamped = fit(f"{SINE} + b*t", data | {"t": 1.7e9 + 60 * ROWS})
    assert stamped.success
    assert [as_formula["w"], 60 * stamped["w"]] == pytest.approx([RATE, RATE], abs=0.01)


def test_a_faint_fast_wave_in_a_long_table():
    t = np.arange(100_000.0)
    y = 0.1 * sin(0.7 * t) + t / 1000 + np.random.default_rng(2).normal(size=len(t))
    assert fit(f"{SINE} + b*t", {"t": t, "y": y})["w"] == pytest.approx(0.7, abs=1e-5)


@pytest.mark.parametrize(
    ("values", "step"),
    [([0, 6, 16, 31], 1), (1.7e3 + 0.1 * ROWS, 0.1), ([5, 5, 5], 0), (np.sqrt(ROWS), 0)],
)
def test_grid_step(values, step):
    assert grid_step(np.array(values, float), 1e-6) == pytest.approx(step)
