import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st
from scipy.optimize import rosen, rosen_der

from symgd import check_gradient
from symgd.testing import assert_gradient, formulas, points

quick = settings(max_examples=25, derandomize=True, database=None, deadline=None)


@quick
@given(formulas(), st.data())
def test_symgd_passes_its_own_check_at_drawn_points(f, data):
    x = data.draw(points(f))
    assert np.isfinite([f.fun(x), *f.jac(x)]).all()
    assert check_gradient(f, at=x).correct is not False


@quick
@given(formulas("a b c", functions=["sin"], max_size=4))
def test_formulas_keep_to_the_names_asked_for(f):
    assert f.variables == ("a", "b", "c")
    assert set(str(f).replace("sin", "").replace("pi", "")) <= set("abc0123456789.e+-*/^() ")


def test_formulas_shrink():
    assert str(
        find(formulas(), lambda f: "tanh(" in str(f), settings=settings(quick, max_examples=900))
    ).endswith("tanh(x)")


@quick
@given(points("sqrt(1 - (x - 50)^2) + abs(y)", bounds={"y": (-1, 1)}))
def test_points_are_inside_the_domain_and_off_the_kinks(point):
    assert 49 < point[0] < 51 and 0 < abs(point[1]) <= 1


def test_bad_strategies_are_refused():
    with pytest.raises(ValueError, match="did you mean tanh"):
        formulas(functions=["tanhh"])
    with pytest.raises(ValueError, match="no point"):
        points("log(-1 - x^2)")


@pytest.mark.parametrize(
    ("f", "gradient"),
    [
        (rosen, rosen_der),
        (lambda v: abs(v).sum(), np.sign),
        (lambda v: np.sign(v[0]) + np.floor(v[1]) + v[0], lambda v: [1, 0]),
        (np.linalg.norm, lambda v: v / np.linalg.norm(v)),
        (lambda v: np.cbrt(v).sum(), lambda v: 1 / (3 * np.cbrt(v) ** 2)),
        ("max(x, y) + cbrt(x) + sign(y)", None),
    ],
)
def test_right_gradients_pass_even_at_zeros_and_ties(f, gradient):
    assert assert_gradient(f, gradient, n=2) is None


def test_a_failure_shrinks_to_a_simple_point():
    with pytest.raises(
        AssertionError, match=r"for x\[1\] is 0 at x\[0\] = 0, x\[1\] = 0, but .* give 1"
    ):
        assert_gradient(lambda v: v[0] ** 2 + np.sin(v[1]), lambda v: [2 * v[0], 0], n=2)


def test_a_bug_at_one_whole_number_is_found():
    with pytest.raises(AssertionError, match=r"is 0 at x\[0\] = 0,"):
        assert_gradient(np.exp, lambda v: np.exp(v) * np.sign(v) ** 2, n=1)


def test_undecided_is_not_a_pass():
    with pytest.raises(AssertionError, match="undecided"):
        assert_gradient(lambda v: 1e20 + np.sin(v), np.cos, n=1, max_examples=5)
