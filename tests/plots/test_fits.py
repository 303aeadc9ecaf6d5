import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from symgd import fit

X, Y = np.arange(6.0), np.array([1.1, 2.9, 5.3, 6.8, 9.1, 10.9])


def test_a_line_has_its_data_band_and_residuals(drawn, parts, legend):
    ax = drawn(fit("y = a + b*t", {"Time ($)": X, "y": Y}, columns={"t": "Time ($)"}))
    below, line = ax.figure.axes[1], np.polyfit(X, Y, 1)
    residuals = Y - np.polyval(line, X)
    assert_allclose(parts(ax, "data")[0].get_data(), [X, Y])
    assert_allclose(parts(below, "residuals")[0].get_data(), [X, residuals], atol=1e-9)
    x, y = parts(ax, "curve")[0].get_data()
    assert_allclose(y, np.polyval(line, x))

    x, y = parts(ax, "band")[0].get_paths()[0].vertices.T
    variance = residuals @ residuals / 4 * (1 / 6 + (x - X.mean()) ** 2 / (6 * X.var()))
    assert_allclose(np.abs(y - np.polyval(line, x)), stats.t.ppf(0.975, 4) * np.sqrt(variance))
    assert below.get_xlabel() == r"Time (\$)"
    assert legend(ax) == ["data", "fit", "95% confidence band"]


def test_several_predictors_give_observed_against_predicted(drawn, parts):
    ax = drawn(fit("z = a*x + b*y", {"x": X, "y": Y, "z": X - 2 * Y}))
    assert_allclose(parts(ax, "data")[0].get_data(), [X - 2 * Y] * 2)
    assert ax.figure.axes[1].get_xlabel() == "predicted"


def test_many_rows_are_sampled_but_an_outlier_is_kept(drawn, parts, legend):
    x = np.linspace(0, 1, 100_000)
    ax = drawn(fit("y = a*x", {"x": x, "y": np.where(x == x[777], 50, x)}))
    assert parts(ax, "data")[0].get_ydata().max() == 50
    assert legend(ax)[0] == "data (4,000 of 100,000 rows)"


def test_an_unfinished_fit_says_so(drawn, legend):
    ax = drawn(fit("y = a + b*x", {"x": X, "y": Y}, 0, "adam", steps=2))
    assert legend(ax) == ["data", "fit (step limit)"]


def test_two_models_share_their_data(drawn, legend):
    ax = drawn([fit(model, {"x": X, "y": Y}) for model in ("y = a*x", "y = a + b*x")])
    assert legend(ax) == ["data", "y = a*x", "y = a + b*x"]
