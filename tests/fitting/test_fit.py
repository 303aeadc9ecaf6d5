import pickle

import numpy as np
import pandas
import polars
import pytest
import sympy
from scipy.optimize import curve_fit, least_squares, linprog

from symgd import fit

HEIGHTS = {"weight": [0.5, 2.3, 2.9], "height": [1.4, 1.9, 3.2]}
X = np.linspace(0, 10, 40)
NOISE = np.random.default_rng(0).normal(size=40)
LINE = {"x": X, "y": 1 + 2 * X + 0.3 * NOISE}
OUTLIERS = {"x": X, "y": LINE["y"] + 50 * (np.arange(40) % 13 == 5)}
DECAY = "y = a*exp(-k*x) + c"


def decay(x, a, c, k):
    return a * np.exp(-k * x) + c


def test_textbook_line():
    result = fit("height = intercept + slope*weight", HEIGHTS)
    assert (result.success, result.method) == (True, "lm")
    assert result.point == pytest.approx({"intercept": 37 / 39, "slope": 25 / 39}, rel=1e-14)


@pytest.mark.parametrize("kind", [pandas.DataFrame, polars.DataFrame])
def test_frames_and_narrow_numbers(kind):
    x = np.array([100, 110, 120], np.int8)
    result = fit("y = a*x^2", kind({"x": x, "y": np.float32([2e4, 24200, 28800]), "id": [*"abc"]}))
    assert result["a"] == pytest.approx(2, rel=1e-14)


def test_sympy_equation():
    a, b, x, y = sympy.symbols("a b x y")
    assert fit(sympy.Eq(y, a * x + b), LINE, {a: 1}).x == pytest.approx(np.polyfit(X, LINE["y"], 1))


def test_left_side_may_be_an_expression():
    y = np.exp(LINE["y"])
    result = fit("log(y) = a*x + b", {"x": X, "y": y})
    assert result.x == pytest.approx(np.polyfit(X, LINE["y"], 1))
    assert result.observed == pytest.approx(LINE["y"])


def test_indexed_parameters():
    result = fit("y = sum(c[k]*x^k, k, 0, n)", LINE, params={"n": 3})
    assert result["c"] == pytest.approx(np.polyfit(X, LINE["y"], 3)[::-1])
    assert fit("y = c[0] + c[2]*x", LINE).variables == ("c[0]", "c[2]")


def test_file_with_odd_headers_and_empty_cells(tmp_path):
    path = tmp_path / "run.csv"
    path.write_text(
        "Run 7\nTime (s);SIGNAL;C;err\n1;2,5;x;1\n2;;x;1\n3;6,5;x;1\n4;8,5;x;1\n5;0;x;\n"
    )
    result = fit("signal = a*t + c", path, columns={"t": "Time (s)"}, sigma="err")
    assert result.point == pytest.approx({"a": 2, "c": 0.5})
    assert (result.rows, result.left_out) == (3, 2)
    assert "3 rows of run.csv (2 with an empty cell left out)" in repr(result)
    assert "t = Time (s)" in repr(result)


def test_later_changes_to_the_data_do_not_reach_the_fit():
    y = LINE["y"].copy()
    result = fit("y = a*x + b", {"x": X, "y": y})
    y[:] = 0
    assert result.residuals == pytest.approx(LINE["y"] - np.polyval(result.x, X))


def test_changes_to_a_long_column_are_noticed():
    x = np.linspace(0, 1, 150_000)
    result = fit("y = a*x", {"x": x, "y": np.sin(x)})
    x *= 2
    with pytest.raises(ValueError, match="changed since the fit"):
        result.predict()


def test_ill_conditioned_polynomial_in_years():
    years = np.arange(1990.0, 2021)
    y = (years - 2000) ** 3 + NOISE[:31]
    result = fit("y = a + b*x + c*x^2 + d*x^3", {"x": years, "y": y})
    centred, covariance = np.polyfit(years - 2005, y, 3, cov=True)
    assert result.success
    assert result["d"] == pytest.approx(centred[0], rel=1e-7)
    assert result.stderr["d"] == pytest.approx(covariance[0, 0] ** 0.5, rel=1e-5)


def test_long_table_agrees_with_curve_fit_and_keeps_its_start():
    x = np.linspace(0, 10, 200_000)
    y = decay(x, 3, 1, 0.7) + np.random.default_rng(1).normal(0, 0.1, len(x))
    result = fit(DECAY, {"x": x, "y": y}, [1, 0, 1])
    expected, covariance = curve_fit(decay, x, y, [3, 1, 0.7])
    assert result.x == pytest.approx(expected, rel=1e-7)
    assert result.covariance == pytest.approx(covariance, rel=1e-4)
    assert result.history.x[0].tolist() == [1, 0, 1]
    assert result.history.step.tolist() == list(range(result.nit + 1))


def test_a_sample_does_not_lead_away_from_a_narrow_peak():
    x = np.arange(300_000.0)
    y = 50 * np.exp(-(((x - 123_456) / 2) ** 2)) + np.random.default_rng(2).normal(size=len(x))
    result = fit("y = a*exp(-((x-m)/s)^2)", {"x": x, "y": y}, {"a": 200, "m": 123_455, "s": 3})
    assert result.point == pytest.approx({"a": 50, "m": 123_456, "s": 2}, abs=2)


def test_absolute_loss_agrees_with_a_linear_program():
    rows = np.c_[X, np.ones(40), np.eye(40), -np.eye(40)]
    limits = [(None, None)] * 2 + [(0, None)] * 80
    best = linprog([0, 0] + [1] * 80, A_eq=rows, b_eq=OUTLIERS["y"], bounds=limits)
    result = fit("y = a*x + b", OUTLIERS, loss="absolute")
    assert result.success
    assert result.fun == pytest.approx(best.fun, rel=1e-10)


def test_huber_loss_agrees_with_scipy():
    result = fit("y = a*x + b", OUTLIERS, loss="huber", delta=0.4)
    expected = least_squares(
        lambda p: np.polyval(p, X) - OUTLIERS["y"], [2, 1], loss="huber", f_scale=0.4, ftol=1e-14
    )
    assert result.success
    assert [*result.x, result.fun] == pytest.approx([*expected.x, expected.cost], rel=1e-6)
    assert pickle.loads(pickle.dumps(result)).history.fun[-1] == pytest.approx(result.fun)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("x0", [None, 0])
def test_huber_threshold_follows_the_scale_of_the_data(scale, x0):
    result = fit("y = a*x + b", {"x": X, "y": OUTLIERS["y"] * scale}, x0, loss="huber")
    assert result.x / scale == pytest.approx([2, 1], abs=0.15)
    assert 0.2 < result.delta / scale < 0.6


def test_mean_squares_is_squares_over_the_rows():
    total, mean = (fit("y = a*x + b", LINE, loss=loss) for loss in ("squares", "mean-squares"))
    assert (mean.fun * 40, mean.rss) == pytest.approx((total.rss, total.rss))
    assert mean.stderr == pytest.approx(total.stderr)


@pytest.mark.parametrize(("rows", "seed"), [(10, 0), (60, 1), (300, 1)])
def test_separable_classes_have_no_best_fit(rows, seed):
    x, coins = np.random.default_rng(seed).normal(size=(2, rows))
    logistic, group = "log(1 + exp({0})) - y*({0})", np.arange(rows) % 4 > 0
    apart = fit(logistic.format("a + b*x"), {"x": x, "y": x > 0.2}, loss="formula")
    partly = {"x": x, "g": group, "y": (coins > 0) | ~group}
    partly_apart = fit(logistic.format("a + b*x + c*g"), partly, loss="formula")
    assert apart.status == partly_apart.status == "not_attained"
    assert not fit("y = 1/(1 + exp(-a - b*x))", {"x": x, "y": x > 0.2}).success


@pytest.mark.parametrize("model", ["a*tanh((x - m)/w) + c", "a + b*max(x - m, 0)"])
def test_a_start_on_a_plateau_is_left_or_is_no_success(model):
    data = {"x": 1.7e9 + 360 * X, "y": np.tanh(X - 7) + 20 + NOISE / 50}
    result = fit(f"y = {model}", data, 1)
    assert not result.success or result.rss == pytest.approx(fit(f"y = {model}", data).rss)


def test_a_line_is_no_decay():
    assert not fit(DECAY, {"x": X, "y": 2 * X + 1}).success


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("yy = a*x", {}, "columns of the data are x, y; did you mean y"),
        ("y = a*t", {}, "each side of the model must use a column"),
        ("a*x + b", {}, "needs a left side"),
        ("y = 2x", {}, "no parameters"),
        ("y = a*x", {"loss": "formula"}, "has no left side"),
        ("y = a*x", {"loss": "hubert"}, "did you mean huber"),
        ("y = a*x", {"errors": "sandwhich"}, "did you mean sandwich"),
        ("y = a*x", {"errors": "hessian", "loss": "absolute"}, "loss absolute has none"),
        ("abs(y - a*x)", {"errors": "sandwich", "loss": "formula"}, "kinks at its minimum"),
        ("y = a*x", {"delta": 1}, "threshold of loss huber"),
        ("y = a*x", {"loss": "huber", "delta": 0}, "delta must be"),
        ("y = a*x", {"sigma": X}, "row 1: sigma must be positive"),
        ("y = a*x", {"sigma": [1, 2]}, "one for each of 40 rows"),
        ("y = a*x", {"sigma": "err"}, "no column err"),
        ("a*x", {"loss": "formula", "sigma": 1}, "takes no sigma"),
        ("y = a*x", {"batch_size": 4}, "use an update rule"),
        ("y = a*x", {"method": "gd", "batch_size": 4}, "give lr"),
        ("y = a*x", {"method": "adam", "batch_size": 0}, "batch_size must be"),
        ("y = a*x", {"method": "adam", "epochs": 1, "steps": 1}, "one of epochs"),
        ("y = a*x", {"x0": {"A": 1}}, "A is not a variable"),
        ("y = a*x + b", {"x0": {"a": np.nan}}, "must be finite"),
        ("y = a*x", {"constraints": ["a < 1"]}, "no other constraints"),
        ("log(x) = a*y", {}, r"log\(x\) is undefined on the row with x = 0"),
        ("y = a*log(x)", {}, "undefined on the row with .*x = 0"),
        ("y = log(x - a)", {"x0": 5}, "at the start, a = 5, .*x = 0"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        fit(model, LINE, **options)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([1], [2], "2 parameters .a, b. need at least as many rows"),
        ([], [], "no row"),
        ([1, None], [None, 2], "no row"),
        ([1, 2, np.inf], [1, 2, 3], "row 3, column x"),
        ([1, 2, 3], [1e-170, 3e-170, 4e-170], "rescale"),
    ],
)
def test_bad_data_is_named(x, y, message):
    with pytest.raises(ValueError, match=message):
        fit("y = a*x + b", {"x": x, "y": y})


EXACT = {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}


@pytest.mark.parametrize(
    "right", ["m*x + e", "e*x + m", "m*x - e", "m + x/e", "m*x^e", "m*e^x + e"]
)
def test_a_bare_e_has_two_readings(right):
    with pytest.raises(ValueError, match=r"declare it in x0.*write exp\(1\)"):
        fit(f"y = {right}", EXACT)


@pytest.mark.parametrize(
    "right", ["m*e^x", "me^(-x)", "m*e**x", "m*x + exp(1)", "m*x + np.e", "m*x + 1e-3", "m*x*ln(e)"]
)
def test_e_as_the_number(right):
    assert fit(f"y = {right}", EXACT).variables == ("m",)


def test_e_as_a_name():
    assert fit("y = m*x + e", EXACT, {"e": 0}).point == pytest.approx({"m": 2, "e": 1})
    assert fit("y = m*x + e", EXACT, params={"e": 1})["m"] == pytest.approx(2)
    assert fit("y = m*x + e", EXACT | {"e": [1] * 4})["m"] == pytest.approx(2)
