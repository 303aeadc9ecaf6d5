"""Native code on processors and systems other than this one."""

import numpy as np
import pytest
import scipy.special

from symgd import Formula, sweep
from symgd.arithmetic.native import machine

pytest.importorskip("llvmlite")
find_target = machine.target.__wrapped__
HOST = find_target()
TARGETS = {
    "host": HOST,
    "no vector maths": machine.Target(HOST.cpu, HOST.features),
    "generic": machine.Target("generic"),
} | ({"avx2": machine.Target("x86-64-v3", vector_maths=4)} if HOST.vector_maths else {})


@pytest.fixture(params=TARGETS, autouse=True)
def _target(request, monkeypatch, compile_cost):
    monkeypatch.setattr(machine, "target", lambda: TARGETS[request.param])
    compile_cost(-1)


@pytest.mark.parametrize("count", [4, 37])
def test_rows(count):
    x = np.linspace(0.1, 3, count)
    f = Formula("exp(-x)*sin(x) + x^2.5 + floor(x) + erf(x) + max(x, 1) + gamma(x)")
    expected = np.exp(-x) * np.sin(x) + x**2.5 + np.floor(x) + scipy.special.erf(x)
    np.testing.assert_allclose(f.fun(x), expected + np.maximum(x, 1) + scipy.special.gamma(x))


def test_sums():
    x = np.linspace(-1, 1, 1003)
    f = Formula("sum(cos(x[i]*x[i+1]), i, 0, 1001)")
    assert f.fun(x) == pytest.approx(np.cos(x[:-1] * x[1:]).sum())
    assert f.jac(x)[0] == pytest.approx(-x[1] * np.sin(x[0] * x[1]))


def test_lanes():
    x = starts = np.linspace(-3, 3, 50)
    for _ in range(5000):
        x = x - 0.0001 * np.cos(x)
    np.testing.assert_allclose(sweep("sin(x)", starts, lr=0.0001, steps=5000).x[:, 0], x)


def test_without_a_maths_library_the_interpreter_takes_over(monkeypatch):
    monkeypatch.setattr(machine, "_library", lambda name: None)
    x = np.linspace(0.1, 3, 37)
    np.testing.assert_allclose(Formula("x^2.5").fun(x), x**2.5)
    np.testing.assert_allclose(Formula("tan(x)").fun(x), np.tan(x))


def test_a_processor_that_hides_its_features_gets_generic_code(monkeypatch):
    def refuse():
        raise RuntimeError("failed to get host cpu features.")

    monkeypatch.delenv("SYMGD_CPU", raising=False)
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", refuse)
    assert find_target() == machine.Target("generic")
