import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

from symgd import maximize, minimize

ROSENBROCK = "100(y-x^2)^2 + (1-x)^2"


def in_view(ax, x, y):
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    return np.all((left < x) & (x < right) & (bottom < y) & (y < top))


def path_of(ax):
    return next(line for line in ax.lines if " step" in line.get_label())


def covers(contours, point):
    return any(path.contains_point(point) for path in contours.get_paths() if len(path))


def test_a_curve_marks_the_iterates_on_the_function(drawn, parts, legend):
    ax = drawn(minimize("(x+5)^2", 3, "gd", lr=0.25, steps=3))
    assert_allclose(path_of(ax).get_xydata(), [[3, 64], [-1, 16], [-3, 4], [-4, 1]])
    assert path_of(ax).get_markevery() == [0, 1, 2, 3]
    x, y = parts(ax, "function")[0].get_data()
    assert_allclose(y, (x + 5) ** 2)
    assert in_view(ax, np.array([3, -5, -8]), np.array([64, 0, 9]))
    assert (ax.get_title(), ax.get_xlabel()) == (r"$\left(x + 5\right)^{2}$", "$x$")
    assert legend(ax) == ["gd(lr=0.25): 3 steps", "start", "end"]


def test_a_contour_has_a_white_path_with_both_ends_marked(drawn, parts):
    result = minimize(ROSENBROCK, [-1.2, 1])
    ax = drawn(result)
    assert_allclose(path_of(ax).get_xydata(), result.history.x)
    assert path_of(ax).get_color() == "white"
    assert_allclose(parts(ax, "start")[0].get_xydata(), [[-1.2, 1]])
    assert_allclose(parts(ax, "end")[0].get_xydata(), [[1, 1]])
    assert in_view(ax, *result.history.x.T)
    levels = parts(ax, "function")[0].levels
    assert (levels < 10).sum() >= 4 and levels[-1] > 500  # the valley, and the walls


def test_a_surface_carries_the_path_at_its_height(drawn):
    ax = drawn(minimize("x^2 + y^2", [4, 8], "gd", lr=0.25, steps=2), kind="surface")
    assert_allclose(path_of(ax).get_data_3d(), [[4, 2, 1], [8, 4, 2], [80, 20, 5]])


def test_bounds_choose_the_window(drawn):
    ax = drawn("x^2 + y^2", bounds={"x": (-1, 1), "y": (2, None)})
    assert ax.get_xlim() == (-1, 1) and ax.get_ylim()[0] == 2 < ax.get_ylim()[1]


def test_a_bare_formula_shows_all_its_minima(drawn):
    ax = drawn("(x^2+y-11)^2 + (x+y^2-7)^2")
    assert in_view(ax, np.array([3, -2.8, -3.78, 3.58]), np.array([2, 3.13, -3.28, -1.85]))


def test_what_bounds_and_constraints_forbid_is_veiled(drawn, parts):
    ax = drawn(minimize("x^2 + y^2", [3, 3], constraints="x + 2y >= 5", bounds={"x": (0, 3.5)}))
    box, half_plane = parts(ax, "infeasible")
    assert covers(box, (3.7, 2)) and not covers(box, (2, 2))
    assert covers(half_plane, (1, 1)) and not covers(half_plane, (2, 2))
    x, y = parts(ax, "boundary")[1].get_paths()[0].vertices.T
    assert_allclose(x + 2 * y, 5)


def test_a_constraint_is_drawn_beside_arrays_that_it_does_not_use(drawn, parts):
    formula = "sum(w[i]*x[i]^2, i, 0, 1)"
    ax = drawn(minimize(formula, 1, params={"w": [1, 2]}, constraints="x[0] + x[1] = 1"))
    assert_allclose(parts(ax, "boundary")[0].get_paths()[0].vertices.sum(axis=1), 1)


@pytest.mark.parametrize(("formula", "x0"), [("(9x+2)^2", 3), (ROSENBROCK, [-1.2, 1])])
def test_a_diverging_run_does_not_flatten_the_picture(drawn, legend, formula, x0):
    ax = drawn(minimize(formula, x0, "gd", lr=0.05))
    assert 2 < np.ptp(ax.get_xlim()) < 50
    assert legend(ax)[0].endswith("diverged") and legend(ax)[-1] == "end (out of view)"


def test_a_run_of_no_steps_still_shows_the_minimum(drawn):
    ax = drawn(maximize("-(x-1)^2 - (y-2)^2", [5, 5], "adam", steps=0))
    assert in_view(ax, np.array([5, 1]), np.array([5, 2]))


def test_holes_in_the_domain_stay_blank(drawn, parts):
    x, y = parts(drawn("x*log(x)", bounds=(-1, 2)), "function")[0].get_data()
    assert np.isnan(y[x < 0]).all() and np.isfinite(y[x > 0]).all()
    filled = parts(drawn("sqrt(x) + y", bounds=(-1, 1)), "function")[0]
    assert covers(filled, (0.5, 0.1)) and not covers(filled, (-0.5, 0.1))


def test_a_step_out_of_the_domain_is_marked(drawn, parts, legend):
    ax = drawn(minimize("x*log(x)", 2, "gd", lr=2))
    assert_allclose(parts(ax, "undefined")[0].get_xdata(), 2 - 2 * (np.log(2) + 1))
    assert legend(ax)[-1] == "end (f is undefined)"


def test_a_curve_breaks_at_a_pole_and_is_not_flattened_by_it(drawn, parts):
    ax = drawn("tan(x)", bounds=(0, 3))
    y = parts(ax, "function")[0].get_ydata()
    assert np.nanmin(np.diff(y)) > 0 and max(np.abs(ax.get_ylim())) < 50


def test_a_long_run_is_thinned_but_keeps_its_ends(drawn):
    result = minimize(ROSENBROCK, [-1.2, 1], "adam", steps=10**6)
    points = path_of(drawn(result)).get_xydata()
    assert len(points) <= 2000
    assert_allclose(points[[0, -1]], [[-1.2, 1], result.x])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "label"), [("cost_$", r"cost_\$"), (r"$\frac$", r"\$\frac\$"), ("theta1", None)]
)
def test_any_name_can_be_drawn(drawn, name, label):
    ax = drawn((sympy.Symbol(name) - 1) ** 2, bounds=(0, 2))
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel() == (label or r"$\theta_{1}$")


def test_a_long_formula_gets_a_plain_title_that_fits(drawn):
    ax = drawn(" + ".join(f"sin({k}x + 1)^2" for k in range(2, 40)), bounds=(0, 1))
    ax.figure.draw_without_rendering()
    assert ax.get_title().startswith("sin(2*x + 1)^2") and "..." in ax.get_title()
    assert ax.title.get_window_extent().width < ax.figure.bbox.width


def test_little_of_the_window_is_spent_beyond_the_bounds(drawn):
    ax = drawn(minimize("(b - 0.1)^2 + (h - 0.9)^2", (0.05, 0.1), bounds=(0, 1)))
    low, high = ax.get_xlim()
    assert -0.1 * (high - low) < low < 0
