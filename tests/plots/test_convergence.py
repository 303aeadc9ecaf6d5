import numpy as np
import pytest
from numpy.testing import assert_allclose

from symgd import compare, maximize, minimize


def test_many_variables_get_the_value_and_the_gradient_on_log_axes(drawn):
    ax = drawn(minimize("x^2 + y^2 + z^2", [1, 2, 2], "gd", lr=0.25, steps=4))
    below = ax.figure.axes[1]
    assert_allclose(ax.lines[0].get_data(), [range(5), 9 / 4.0 ** np.arange(5)])
    assert_allclose(below.lines[0].get_ydata(), 6 / 2.0 ** np.arange(5))
    assert (ax.get_yscale(), below.get_yscale(), ax.get_ylabel()) == ("log", "log", "$f$")


def test_negative_values_are_measured_from_the_best_and_zero_stays_in_view(drawn):
    ax = drawn(maximize("-x^2 - 1", 8, "gd", lr=0.5, steps=2), kind="convergence")
    assert_allclose(ax.lines[0].get_ydata(), [64, 0, 0])
    assert "best" in ax.get_ylabel() and ax.get_ylim()[0] < 0


def test_a_run_that_is_far_from_done_does_not_seem_to_reach_zero(drawn):
    ax = drawn(minimize("x^2 - 100", 8, "gd", lr=0.25, steps=2), kind="convergence")
    assert_allclose(ax.lines[0].get_ydata(), [-36, -84, -96])
    assert (ax.get_ylabel(), ax.get_yscale()) == ("$f$", "linear")


def test_a_blow_up_leaves_the_other_runs_readable(drawn, legend):
    runs = compare("x^2", 1, [("gd", {"lr": 0.1}), ("gd", {"lr": 9})], steps=30)
    ax = drawn(runs, kind="convergence")
    assert ax.get_ylim()[1] < 1e4
    assert legend(ax)[0] == "gd(lr=0.1): 30 steps" and legend(ax)[1].endswith("diverged")


@pytest.mark.parametrize("steps", [0, 5])
def test_a_run_that_hardly_moves_is_in_view(drawn, steps):
    ax = drawn(minimize("x^2 - 3", 1, "adam", steps=steps), kind="convergence")
    for panel in ax.figure.axes:
        (low, high), heights = panel.get_ylim(), panel.lines[0].get_ydata()
        assert len(heights) == steps + 1 and low < heights.min() <= heights.max() < high
