"""Headers that end with a unit."""

import pytest

from symgd import fit

T, V = [0.0, 1, 2, 3], [1.0, 3, 5, 7]


@pytest.mark.parametrize("header", ["t (s)", "t[s]", "t / s", "T (s)", "t(m/(s K))"])
def test_a_name_matches_its_header_without_the_unit(header):
    line = fit("V = a + b*t", {header: T, "V (V)": V, "Error (V)": [0.1] * 4}, sigma="error")
    assert line.point == pytest.approx({"a": 1, "b": 2})


def test_a_second_predictor_with_a_unit_is_not_taken_for_a_parameter():
    plane = fit("V = a*u + b*t", {"u": [1] * 4, "t (s)": T, "V": V})
    assert plane.point == pytest.approx({"a": 1, "b": 2})


def test_a_name_with_a_start_stays_a_parameter():
    line = fit("V = a + b*t", {"t": T, "V": V, "a (m)": T}, {"a": 0})
    assert line.point == pytest.approx({"a": 1, "b": 2})


def test_an_exact_header_comes_first():
    assert fit("V = a + b*t", {"t (error)": V, "t": T, "V": V})["b"] == pytest.approx(2)


def test_two_units_for_one_name_are_refused():
    with pytest.raises(ValueError, match=r"t may be the column t \(s\), t may be"):
        fit("V = a*u + b*t", {"u": T, "t (s)": T, "t (ms)": T, "V": V})


def test_a_name_that_matches_nothing_says_how_to_name_a_column():
    with pytest.raises(ValueError, match="--column"):
        fit("V = a + b*t", {"Time (s)": T, "V": V})
