"""The other solvers at arm's length: threads, callbacks, interrupts, and doing without them."""

import _thread
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from symgd import minimize
from symgd.solvers import constrained


def chain(n, **options):
    """It hangs between two points at the same height."""
    s = np.linspace(0, 1, n + 1)
    links = "(x[i+1] - x[i])^2 + (y[i+1] - y[i])^2 = (2/n)^2 for i in 0..n-1"
    ends = ["x[0] = 0", "y[0] = 0", "x[n] = 1", "y[n] = 0"]
    options.setdefault("x0", {"x": s, "y": -0.7 * np.sin(np.pi * s)})
    return minimize("mean(y)", params={"n": n}, constraints=[links, *ends], **options)


def test_a_long_chain_hangs_as_a_catenary():
    result, a = chain(2000), 0.229640215069  # 2a sinh(1/(2a)) = 2
    assert result.success
    assert result["y"] == pytest.approx(
        a * (np.cosh((result["x"] - 0.5) / a) - np.cosh(0.5 / a)), abs=1e-6
    )
    assert "(2,000 of 2,000 with a multiplier: " in " ".join(str(result).split())


@pytest.mark.parametrize("n", [10, 400])
def test_threads_get_the_answers_of_one(n):
    sizes = range(n, n + 12, 2)
    alone = [chain(size).x.tolist() for size in sizes]
    with ThreadPoolExecutor(4) as pool:
        assert [result.x.tolist() for result in pool.map(chain, sizes)] == alone


@pytest.mark.parametrize("n", [10, 400])
def test_a_callback_may_solve_another_problem(n):
    inner = []
    with ThreadPoolExecutor(1) as pool:
        outer = chain(
            n, callback=lambda _: inner.extend([chain(6), pool.submit(chain, 6).result()])
        )
    assert outer.history.x.tolist() == chain(n).history.x.tolist()
    assert {result.fun for result in inner} == {chain(6).fun}


def test_a_callback_sees_each_step_and_can_end_the_run():
    seen = []
    result = chain(10, callback=lambda step: seen.append(step.x) or step.step == 2)
    assert (result.status, result.nit) == ("step_limit", 2)
    assert np.array_equal(result.history.x[1:], seen)
    with pytest.raises(ZeroDivisionError):
        chain(10, callback=lambda step: 1 / 0)


def test_ctrl_c_interrupts_and_leaves_uno_fit_for_use():
    with pytest.raises(KeyboardInterrupt):
        chain(3000, callback=lambda _: threading.Thread(target=_thread.interrupt_main).start())
    assert chain(10).success


def test_nothing_is_printed(capfd):
    chain(140), chain(10)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("n", [10, 400])
def test_a_result_is_a_warm_start(n):
    first = chain(n)
    again = chain(n, x0=first)
    assert again.success and again.nit <= 1 < first.nit
    assert again.x == pytest.approx(first.x)


@pytest.fixture
def without_wheels(monkeypatch):
    monkeypatch.setattr(constrained, "is_installed", lambda package: False)


@pytest.mark.parametrize(
    ("text", "constraints", "best", "multipliers"),
    [
        ("x^2 + y^2", ["x + 2y >= 5", "x + y <= 9"], [1, 2], [2]),
        ("x + y", ["x + 2y <= 9", "x^2 + y^2 = 2"], [-1, -1], [-0.5]),
        ("x^2 + 2x*y", ["x^2 y >= 1", "x >= 0"], [1, 1], [2]),
        ("-sqrt(x) - 2 sqrt(y)", ["x + y <= 5"], [1, 4], [0.5]),
    ],
)
def test_slsqp_stands_in(text, constraints, best, multipliers, without_wheels):
    result = minimize(text, [2, 3], constraints=constraints)
    assert (result.status, result.method) == ("converged", "slsqp")
    assert result.x == pytest.approx(best, rel=1e-12)
    assert [*result.multipliers.values()] == pytest.approx(multipliers)


def test_slsqp_gets_the_same_verdict(without_wheels):
    assert chain(30).success
    assert minimize("x + y", 1, constraints="x <= y").status == "unbounded"
    assert minimize("x", 1, constraints=["x^2 + y^2 <= 1", "x + y >= 2"]).status == "infeasible"


def test_kinks_need_no_uno(without_wheels):
    assert minimize("abs(x + y - 3) + abs(x - 2y)", [0, 0]).point == {"x": 2, "y": 1}
