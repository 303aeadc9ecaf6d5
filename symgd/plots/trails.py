"""A run as it is drawn: a bounded number of its steps, as dots joined by a line."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from symgd.arithmetic.floats import Array
from symgd.formula import Formula
from symgd.plots import style
from symgd.result import Result

MOST_POINTS = 2000
_MARK: dict[str, Any] = {"linestyle": "", "markeredgecolor": style.INK, "zorder": 5}
_START: dict[str, Any] = _MARK | {"marker": "s", "markersize": 8, "color": "white"}
_END: dict[str, Any] = _MARK | {"marker": "*", "markersize": 14}


def affordable(formula: Formula, wanted: int, least: int) -> int:
    """How many points to work a formula out at. A long sum makes each one costly."""
    return max(least, min(wanted, 10**9 // (formula.objective.operations + 1)))


def thinned(count: int, most: int) -> NDArray[np.intp]:
    """Indices with both ends, which are closest at the start, where most happens."""
    if count <= most:
        return np.arange(count)
    spread = np.r_[np.geomspace(1, count, most // 2) - 1, np.linspace(0, count - 1, most // 2)]
    return np.unique(spread.round().astype(np.intp))


class Path:
    """The steps of a run that a picture uses."""

    def __init__(self, result: Result, label: str) -> None:
        history = result.history
        kept = thinned(len(history), affordable(result.formula, MOST_POINTS, 60))
        self.result, self.step, self.x = result, history.step[kept], history.x[kept]
        steps = f"{result.nit:,} step{'s' * (result.nit != 1)}"
        ending = "" if result.status == "step_limit" else f", {result.status.replace('_', ' ')}"
        self.label = f"{textwrap.fill(style.literal(label, 150), 45)}: {steps}{ending}"

    @cached_property
    def fun(self) -> Array:
        return np.asarray(self.result.formula.fun(self.x))


@dataclass
class Trail:
    """A line that can be drawn up to any step. `points` has a row for each coordinate."""

    step: NDArray[np.int64]
    points: Array
    line: Line2D
    dots: NDArray[np.intp]  # which of the points are marked
    head: Line2D | None = None

    def __post_init__(self) -> None:
        self.show_until(self.step[-1])

    def show_until(self, step: float) -> None:
        count = int(np.searchsorted(self.step, step, side="right"))
        _place(self.line, self.points[:, :count])
        self.line.set_markevery(self.dots[self.dots < count].tolist())
        if self.head:
            _place(self.head, self.points[:, count - 1 : count])


def _place(line: Any, points: Array) -> None:
    (line.set_data if len(points) == 2 else line.set_data_3d)(*points)


def _spaced(points: Array, frame: Array, gap: float) -> NDArray[np.intp]:
    """Which points to mark so that dots do not merge: each a `gap` from those before it."""
    scaled = (points.T - frame[0]) / (frame[1] - frame[0]) / gap
    free, marked = inside(points.T, frame), []
    while free.any():
        marked.append(k := free.argmax())
        free &= ((scaled - scaled[k]) ** 2).sum(axis=1) > 1
    return np.array(marked, np.intp)


def draw_trails(
    ax: Axes, paths: Sequence[Path], points: Sequence[Array], frame: Array, alone: str
) -> list[Trail]:
    """Each path with its start and end marked, and a legend. One path has the colour `alone`."""
    if not paths:
        return []
    trails, empty, single = [], np.empty((len(frame[0]), 0)), len(paths) == 1
    for k, (path, along) in enumerate(zip(paths, points, strict=True)):
        # Later paths are thinner, so that one on top of another leaves both in view.
        look: dict[str, Any] = style.look(k) | {
            "linewidth": 1.2 + 0.45 * min(len(paths) - 1 - k, 5)
        }
        if single:
            look["color"] = alone
        if look["color"] == "white":
            look["path_effects"] = [withStroke(linewidth=2, foreground=style.INK, alpha=0.6)]
        (line,) = ax.plot(*empty, **look, label=path.label, ms=5, mew=0, zorder=4)
        ax.plot(*along[:, :1], **_START, gid="start")
        (head,) = ax.plot(*empty, **_END, color=style.RED if single else look["color"], gid="end")
        dots = _spaced(along, frame, 0.016 if single else 0.07)
        trails.append(Trail(path.step, along, line, dots, head))
    seen = any(inside(along.T[-1:], frame)[0] for along in points)
    start = Line2D([], [], **_START, label="start")
    end = Line2D([], [], **_END, color=style.RED if single else "white")
    undefined = all(np.isnan(path.fun[-1]) and np.abs(path.x[-1]).max() < 1e30 for path in paths)
    end.set_label("end" + (" (f is undefined)" if undefined else "" if seen else " (out of view)"))
    style.legend(ax, [*(trail.line for trail in trails), start, end])
    return trails


def inside(points: Array, frame: Array) -> Any:
    return ((frame[0] <= points) & (points <= frame[1])).all(axis=1)
