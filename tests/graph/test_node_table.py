"""Formulas and results across processes, threads and time."""

import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sympy
from sympy.abc import i, x

from symgd import Formula, check_gradient, minimize
from symgd.arithmetic.native.machine import Compiled
from symgd.graph.nodes import Node

COMPILES = int(os.environ.get("SYMGD_COMPILES", "50"))


def test_formulas_and_results_pickle_into_another_process():
    a = sympy.IndexedBase("a")
    formulas = [
        Formula("k*x^2 + log(1 + exp(y))", params={"k": 3}),
        Formula(" + ".join(f"sin({k}x)" for k in range(1500))),
        Formula(sympy.besselj(0, x) * sympy.zeta(x)),
        Formula(sympy.Sum((a[i] - i) ** 2, (i, 0, 999))),
    ]
    slopes = [f.jac(2).tolist() for f in formulas]
    others = [minimize("(x-3)^2", 0), minimize("x^2", 1, "adam", steps=5), check_gradient("x", "2")]
    script = """
import pickle, sys
formulas, others = pickle.load(sys.stdin.buffer)
pickle.dump(([f.jac(2).tolist() for f in formulas], [*map(repr, others)]), sys.stdout.buffer)
"""
    given = pickle.dumps((formulas, others))
    run = subprocess.run([sys.executable, "-c", script], input=given, capture_output=True)
    assert not run.returncode, run.stderr
    assert pickle.loads(run.stdout) == (slopes, [*map(repr, others)])


def test_threads_share_a_formula():
    def work(f, k):
        run = minimize(f, [k, 1], "adam", steps=20_000, history=False)
        rescued = f.jac([900 + k, 902]), f.hess([k, 0])
        return np.hstack([run.x, *map(np.ravel, rescued), f.fun(np.full((50, 2), k))])

    text = "exp(x)/(exp(x) + exp(y)) + (x - 1)^2 + abs(y)^1.5"
    shared, interval = Formula(text), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(work, [shared] * 12, range(12)))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_allclose(together, [work(Formula(text), k) for k in range(12)], rtol=1e-9)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_compiling_many_formulas_does_not_leak(monkeypatch):
    """SYMGD_COMPILES=10000 runs it at length."""
    compiles, build = [0], Compiled.__init__

    def counted(*args):
        compiles[0] += 1
        build(*args)

    def after(numbers):
        for k in numbers:
            minimize(
                f"(x - {k}.5)^2 + sin(y/{k + 1}) + exp(x/{k})^0.{k}1",
                0,
                "gd",
                lr=0.1,
                steps=9000,
                history=False,
            )
        gc.collect()
        kept = sum(type(thing) in (Node, Compiled) for thing in gc.get_objects())
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return kept, pages * os.sysconf("SC_PAGESIZE")

    monkeypatch.setattr(Compiled, "__init__", counted)
    # Fill the caches. They hold fewer nodes for small numbers, so all are of one size.
    nodes, memory = after(range(10_000, 10_080))
    more_nodes, more_memory = after(range(10_080, 10_080 + COMPILES))
    print(f"{COMPILES} more formulas added {more_memory - memory} bytes")
    assert compiles[0] >= 80 + COMPILES
    assert more_nodes <= nodes + 20
    assert more_memory - memory < 3e6
