"""symgd leaves its process as it found it, and what it returns can be sent to another."""

import csv
import gc
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
import sympy

import symgd

x = sympy.Symbol("x")
DATA = {"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.8]}
RESULTS = {
    "formula": lambda: symgd.Formula("sin(x)^a", params={"a": 2}, assume={"x": "positive"}),
    "minimize": lambda: symgd.minimize("x + y", constraints=["x^2 + y^2 <= 2"]),
    "rule": lambda: symgd.minimize("cosh(x)", 1, "adam", lr="0.1/t", steps=3),
    "foreign": lambda: symgd.minimize(sympy.besselj(0, x), 3),
    "fit": lambda: symgd.fit("y = a*x^n", DATA, loss="huber"),
    "sweep": lambda: symgd.sweep("x^2", [[1], [2]], lr=[0.1, 0.2], steps=5),
    "compare": lambda: symgd.compare("x^2", 1, ["gd", "newton"], lr=0.1, steps=3),
    "derive": lambda: symgd.derive("sin(x)^2", steps=True),
    "explain": lambda: symgd.explain("sin(x)", 1, "adam", lr=0.1),
    "analyze": lambda: symgd.analyze("x^3 - 2x", 1),
    "check_derivative": lambda: symgd.check_derivative("sin(x)", "-cos(x)"),
    "check_steps": lambda: symgd.check_steps("sin(x)", "0.9", 1, lr=0.1),
    "check_minimum": lambda: symgd.check_minimum("x log x", "0.4"),
    "check_gradient": lambda: symgd.check_gradient(lambda v: v @ v, lambda v: v, n=2),
    "grade": lambda: symgd.grade("examples/exercises.toml", "examples/answers.csv"),
}


def test_every_result_opens_in_another_process():
    made = [make() for make in RESULTS.values()]
    shown = [[repr(thing), thing.to_latex()] for thing in made]
    code = (
        "import pickle, sys; made = pickle.load(sys.stdin.buffer);"
        "pickle.dump([[repr(thing), thing.to_latex()] for thing in made], sys.stdout.buffer)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(made), capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert pickle.loads(done.stdout) == shown


def test_threads_change_nothing_of_the_process(monkeypatch):
    def state():
        return [*warnings.filters], csv.field_size_limit(), mpmath.mp.prec, np.geterr()

    def work(k):
        return symgd.minimize(f"x^4 + (y-{k})^2", [1, 1], constraints=["x*y >= 1"]).success

    work(0)  # SciPy adds filters as it is imported
    before = state()
    monkeypatch.setattr(gc, "disable", lambda: pytest.fail("the collector was paused"))
    monkeypatch.setattr(warnings, "catch_warnings", None)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(12)))
    monkeypatch.undo()
    assert state() == before
