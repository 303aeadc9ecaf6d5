import json
import shlex

import pytest
from click.testing import CliRunner

from symgd.cli import main


@pytest.fixture(autouse=True)
def heights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["Weight, kg;height;err", "0,5;1,4;0,1", "2,3;1,9;0,1", "2,9;3,2;0,1"]
    (tmp_path / "heights.csv").write_text("\n".join(rows))


def run(options, model="height = a + b*w"):
    words = ["fit", model, "heights.csv", "--column", "w=Weight, kg", *shlex.split(options)]
    return CliRunner().invoke(main, words, catch_exceptions=False)


@pytest.mark.parametrize("sigma", ["err", "0.1"])
def test_fit_prints_json(sigma):
    result = run(f"--sigma {sigma} --json")
    found = json.loads(result.stdout, parse_constant=pytest.fail)
    assert result.exit_code == 0
    assert found["point"] == pytest.approx({"a": 37 / 39, "b": 25 / 39})
    assert found["stderr"]["b"] == pytest.approx(0.1 / 3.12**0.5)


def test_epochs_that_were_asked_for_are_no_failure():
    result = run("--params b=0.64 --x0 0 --method gd --lr 0.1 --epochs 2 --table")
    assert result.exit_code == 0
    assert "0.5704" in result.stdout and "0.79856" in result.stdout
    assert run("--method gd --lr 10 --epochs 500").exit_code == 1


def test_a_mistyped_column_is_bad_input():
    result = run("", model="hieght = a + b*w")
    assert result.exit_code == 2
    assert "did you mean height?" in result.stderr
