import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

from symgd import minimize, sweep
from symgd.rules import RULES

HIMMELBLAU = "(x^2+y-11)^2 + (x+y^2-7)^2"
STARTS = np.random.default_rng(0).uniform(-5, 5, (5, 2))


def test_gradient_descent_follows_its_closed_form():
    starts, rates = np.linspace(1, 2, 70), np.array([1e-5, 1e-4, 1e-3])
    runs = sweep("x^2", starts, "gd", lr=rates, steps=4000)
    assert runs.x.shape == (70, 3, 1)
    np.testing.assert_allclose(runs.x[..., 0], np.outer(starts, (1 - 2 * rates) ** 4000))
    assert (runs.best.settings, runs.best.fun) == ({"lr": 1e-3}, pytest.approx(runs.fun.min()))


@pytest.mark.parametrize("steps", [20, 3000])
@pytest.mark.parametrize("name", RULES)
def test_each_lane_is_a_single_run(name, steps):
    runs = sweep("(x-1)^2 + cosh(y/3)", STARTS, name, lr=[1e-4, 1e-3], steps=steps, bounds=(-4, 4))
    alone = minimize("(x-1)^2 + cosh(y/3)", STARTS[3], name, lr=1e-3, steps=steps, bounds=(-4, 4))
    np.testing.assert_allclose(runs.x[3, 1], alone.x, atol=1e-5)


def test_settings_of_any_kind_add_axes_in_order():
    axes = {"beta1": [0.5, 0.9], "amsgrad": [False, True], "lr": [0.1, "1/t", 0.3]}
    runs = sweep(HIMMELBLAU, STARTS, "adam", steps=30, beta2=0.9, **axes)
    assert runs.fun.shape == runs.status.shape == (5, 2, 2, 3)
    alone = minimize(
        HIMMELBLAU, STARTS[4], "adam", steps=30, beta1=0.5, beta2=0.9, amsgrad=True, lr="1/t"
    )
    np.testing.assert_allclose(runs.x[4, 0, 1, 1], alone.x)


@pytest.mark.parametrize("options", [{"steps": 30}, {"steps": 3000}, {"max_steps": 3000}])
def test_statuses_are_those_of_single_runs(options):
    starts, rates = [[3, 0.5], [3, 0], [0, 0]], [1e-4, 0.1, 1.1, 9]
    text = "x^2 + (y^2-1)^2/4"
    expected = [[minimize(text, x, "gd", lr=lr, **options).status for lr in rates] for x in starts]
    assert sweep(text, starts, "gd", lr=rates, **options).status.tolist() == expected


def test_the_report_shows_which_settings_diverged():
    rows = [line.split() for line in str(sweep("x^2", [1, 2], lr=[0.5, 2])).splitlines()[-2:]]
    assert [(row[0], *row[-2:]) for row in rows] == [
        ("0.5", "2", "converged"),
        ("2", "2", "diverged"),
    ]


def test_the_best_run_is_the_one_in_the_arrays():
    runs = sweep("x^2 + 10y^2", [3, 1], "momentum", lr=[1e-30, 0.03, 0.1])
    assert runs.best.fun == pytest.approx(runs.fun.min(), rel=1e-6, abs=0)
    assert runs.status.tolist() == [["stalled", "converged", "converged"]]


def test_a_lane_on_a_kink_is_rescued():
    runs = sweep("sqrt(x^2+y^2) + 2x", [[0, 0]], "gd", lr=0.1, steps=3)
    np.testing.assert_allclose(runs.x[0], [-0.4, 0])


def test_other_methods_run_one_by_one():
    runs = sweep("x^4 - 2x^2 + log(x+3)*0", [-4, -2, 0.1, 2], "newton")
    assert runs.status.tolist() == ["diverged", "converged", "stationary", "converged"]


def basins(workers):
    runs = sweep(
        HIMMELBLAU, None, "adam", starts=3000, bounds=(-5, 5), lr=0.05, steps=3000, workers=workers
    )
    return runs.x


def test_answers_do_not_depend_on_the_workers():
    expected = basins(1)
    assert len(np.unique(expected.round(1), axis=0)) == 4
    np.testing.assert_array_equal(basins(3), expected)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        np.testing.assert_array_equal(basins(pool), expected)


def test_a_dask_worker_may_die_mid_run(tmp_path):
    distributed = pytest.importorskip("distributed")

    class DieOnce(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os._exit(1)

    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with distributed.Client(n_workers=2, threads_per_worker=1, **local) as client:
        client.register_plugin(DieOnce())
        np.testing.assert_array_equal(basins(client.get_executor()), basins(1))
    assert (tmp_path / "died").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"x0": 1}, "needs lr"),
        ({"x0": 1, "lr": []}, "at least one"),
        ({"x0": 1, "lr": [0.1, -1]}, "negative"),
        ({"starts": 3, "lr": 0.1}, "inside bounds"),
        ({"starts": 3, "x0": 1, "lr": 0.1}, "not both"),
        ({"starts": 10**12, "bounds": (0, 1), "lr": 0.1}, "at most"),
        ({"x0": 1, "lr": 0.1, "workers": 0}, "workers"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises(ValueError, match=words):
        sweep("x^2", **options)
