import matplotlib
import matplotlib.pyplot as plt
import pytest
from matplotlib.figure import Figure

from symgd import minimize, plot
from symgd.plots import save


def test_plot_leaves_global_settings_alone():
    plt.close(plt.figure())  # settles the backend
    before = dict(matplotlib.rcParams)
    ax = plot("x^2")
    assert plt.fignum_exists(ax.figure.number) and dict(matplotlib.rcParams) == before
    plt.close(ax.figure)


def test_given_axes_are_used_and_nothing_else_is_opened(tmp_path):
    before, (left, right) = plt.get_fignums(), Figure().subplots(1, 2)
    assert plot("x^2", ax=right) is right and right.lines and not left.lines
    save(tmp_path / "a.svg", "x^2")
    assert "<svg" in (tmp_path / "a.svg").read_text() and plt.get_fignums() == before


def test_several_runs_differ_in_label_colour_and_marker(drawn, legend):
    ax = drawn([minimize("x^2 + y^2", [k, 1], "gd", lr=0.1, steps=2) for k in (1, 2)])
    assert legend(ax)[:2] == [f"gd(lr=0.1) from ({k}, 1): 2 steps" for k in (1, 2)]
    one, other = (line for line in ax.lines if "steps" in line.get_label())
    assert one.get_color() != other.get_color() and one.get_marker() != other.get_marker()


def test_runs_of_different_formulas_are_never_put_on_one_landscape(drawn, legend):
    runs = {
        f"a = ${a}": minimize("(x-a)^2", 0, "gd", lr=0.1, steps=2, params={"a": a}) for a in (1, 2)
    }
    ax = drawn(runs)
    assert ax.figure.axes[1].get_xlabel() == "step" and legend(ax)[0] == r"a = \$1: 2 steps"
    with pytest.raises(ValueError, match="one formula"):
        drawn(runs, kind="curve")


@pytest.mark.parametrize(
    ("things", "options", "message"),
    [
        ([], {}, "nothing to draw"),
        (["x"], {"kind": "countour"}, "did you mean contour"),
        (["x"], {"kind": "surface"}, "needs two variables"),
        (["x + y + z"], {}, "fix some with params"),
        (["x"], {"kind": "convergence"}, "needs a run"),
        (["x"], {"kind": "fit"}, "for a Fit"),
        (["x"], {"kind": "basins"}, "for one Sweep"),
        (["x"], {"bounds": (1, 1)}, "some width"),
        (["log(x)"], {"bounds": (-2, -1)}, "undefined"),
        (["x*y"], {"kind": "surface", "ax": Figure().add_subplot()}, "projection='3d'"),
    ],
)
def test_a_picture_that_cannot_be_drawn_says_why_and_leaves_no_figure(things, options, message):
    before = plt.get_fignums()
    with pytest.raises(ValueError, match=message):
        plot(*things, **options)
    assert plt.get_fignums() == before
