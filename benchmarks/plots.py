"""Pictures, beside the matplotlib that one would write by hand. Both sides render a file."""

import io
import tempfile
from pathlib import Path

import numpy as np
from case import Case
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

from symgd import animate, fit, minimize, plot

ROSENBROCK = "100(y - x^2)^2 + (1 - x)^2"


def figure() -> Figure:
    return Figure(figsize=(7.2, 5.4), dpi=90, layout="constrained")


def ours(thing: object) -> None:
    plot(thing, ax=figure().add_subplot()).figure.savefig(io.BytesIO())


def contours(path: np.ndarray):
    x, y = np.meshgrid(np.linspace(-1.6, 1.6, 301), np.linspace(-0.7, 1.7, 301))
    ax = figure().add_subplot()
    filled = ax.contourf(x, y, np.log1p(100 * (y - x**2) ** 2 + (1 - x) ** 2), 18)
    ax.figure.colorbar(filled)
    return ax.plot(*path.T, ".-", color="white")[0]


def long_run() -> Case:
    result = minimize(ROSENBROCK, (-1.2, 1), "adam", steps=10**6)
    return Case(
        "draw a run of a million steps",
        "matplotlib by hand",
        lambda k: ours(result),
        lambda k: contours(result.history.x).figure.savefig(io.BytesIO()),
        rounds=3,
    )


def large_fit() -> Case:
    t = np.linspace(0, 5, 10**6)
    y = 3 * np.exp(-t) + np.random.default_rng(0).normal(0, 0.1, len(t))
    fitted = fit("y = a*exp(-k*t)", {"t": t, "y": y})

    def by_hand(k: int) -> None:
        top, bottom = figure().subplots(2)
        curve = fitted["a"] * np.exp(-fitted["k"] * t)
        top.plot(t, y, ".", t, curve)
        bottom.plot(t, y - curve, ".")
        top.figure.savefig(io.BytesIO())

    return Case(
        "draw a fit to a million rows", "matplotlib by hand", lambda k: ours(fitted), by_hand, 3
    )


def animation() -> Case:
    result = minimize(ROSENBROCK, (-1.2, 1), "adam", lr=0.1, steps=39)
    path = result.history.x

    def by_hand(k: int) -> None:
        line = contours(path)
        moving = FuncAnimation(line.figure, lambda n: line.set_data(*path[: n + 1].T), len(path))
        with tempfile.TemporaryDirectory() as folder:
            moving.save(Path(folder, "run.gif"), writer="pillow")

    return Case("a GIF of 40 frames", "FuncAnimation", lambda k: animate(result), by_hand, 3)


def cases() -> list[Case]:
    return [long_run(), large_fit(), animation()]
