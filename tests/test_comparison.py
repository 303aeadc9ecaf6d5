import json

import pytest

from symgd import compare, minimize, rules


def test_each_row_is_what_minimize_gives():
    runs = compare("x^4 + y^2", [1, 2], ["adam", "newton", rules.GD(lr=0.2)], lr=0.1, steps=4)
    assert list(runs) == ["adam(lr=0.1)", "newton", "gd(lr=0.2)"]
    assert runs["adam"].point == minimize("x^4 + y^2", [1, 2], "adam", lr=0.1, steps=4).point
    assert runs["newton"]["x"] == pytest.approx((2 / 3) ** 4)
    assert json.loads(json.dumps(runs.to_dict()))["gd(lr=0.2)"]["nit"] == 4


def test_without_a_start_all_share_one():
    runs = compare("cos(x) + x^2/50", methods=["auto", "gd", "gd"])
    assert list(runs) == ["auto", "gd #1", "gd #2"]
    assert len({run.history.x[0, 0] for run in runs.values()}) == 1


def test_settings_by_method_and_climbing():
    runs = compare("-x^2", 8, {"gd": {"lr": 0.25}}, steps=1, maximize=True)
    assert runs["gd"].fun == -16


@pytest.mark.parametrize(
    ("methods", "keywords", "message"),
    [
        ([], {}, "at least one"),
        (["adamm"], {"lr": 0.1}, "did you mean adam"),
        (["gd"], {"rho": 0.5}, "setting rho"),
        ({"gd": 0.1}, {}, "must be a mapping"),
        (["auto"], {"constraints": "x > 1"}, "no constraints"),
    ],
)
def test_bad_requests_are_refused(methods, keywords, message):
    with pytest.raises(ValueError, match=message):
        compare("x^2", 1, methods, **keywords)


def test_no_constraints_may_be_given_as_an_empty_list():
    assert compare("x^2", 8, ["newton"], constraints=[])["newton"].fun == 0
