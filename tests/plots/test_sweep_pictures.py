import numpy as np
from numpy.testing import assert_allclose

from symgd import sweep


def test_the_outcome_against_one_setting(drawn, parts, legend):
    ax = drawn(sweep("x^2", 1, lr=[0.1, 0.001, 0.01, 3], steps=20))
    rates = np.array([0.001, 0.01, 0.1])
    x, y = parts(ax, "median")[0].get_data()
    assert_allclose([x[:3], y[:3]], [rates, (1 - 2 * rates) ** 40])
    assert np.isnan(y[3]) and ax.lines[-1].get_xdata().tolist() == [3]
    assert (ax.get_xscale(), ax.get_xlabel(), legend(ax)) == ("log", "lr", ["gd", "ran away"])


def test_runs_that_stop_by_themselves_are_compared_by_steps(drawn):
    runs = sweep("x^2", 1, lr=[0.01, 0.1])
    assert_allclose(drawn(runs).figure.axes[1].lines[0].get_ydata(), runs.nit[0])


def test_two_settings_make_a_map(drawn):
    runs = sweep("x^2", 1, "momentum", lr=[0.01, 0.1, 0.2], momentum=[0, 0.5], steps=5)
    ax = drawn(runs)
    assert_allclose(ax.images[0].get_array(), runs.fun[0].T)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["0", "0.5"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lr", "momentum")


def test_each_start_has_the_colour_of_its_basin(drawn, parts, legend):
    starts = [[-1.5, 1], [0.5, -1], [-0.2, 0.3], [40, 0]]
    ax = drawn(sweep("(x^2-1)^2 + y^2", starts, lr=0.05, steps=300))
    left, right, left_too, lost = map(tuple, parts(ax, "starts")[0].get_facecolors())
    assert left == left_too and len({left, right, lost}) == 3
    assert_allclose(parts(ax, "minima")[0].get_xydata(), [[-1, 0], [1, 0]], atol=1e-6)
    assert legend(ax) == ["to (-1, 0): 50%", "to (1, 0): 25%", "ran away: 25%"]


def test_runs_that_are_still_on_their_way_make_no_basin(drawn, legend):
    ax = drawn(sweep("x^2", [[-3], [2], [3]], lr=0.001, steps=2))
    assert legend(ax) == ["not at a minimum yet: 100%"]


def test_dense_starts_fill_the_plane(drawn):
    ax = drawn(sweep("(x^2-1)^2 + y^2", starts=1500, bounds=(-1.5, 1.5), lr=0.05, steps=200))
    pixels = ax.images[0].get_array()
    left, right = (
        np.unique(half.reshape(-1, 4), axis=0) for half in (pixels[::9, :150], pixels[::9, 250:])
    )
    assert len(left) == len(right) == 1 and not np.array_equal(left, right)
