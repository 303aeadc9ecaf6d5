"""A run as it is drawn: a bounded number of its steps, as dots joined by a line."""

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

MOST_POINTS, MOST_DOTS = 2000, 200


def affordable(formula: Formula, wanted: int, least: int) -> int:
    """How many points to work a formula out at. A long sum makes each one costly."""
    if not formula.looped:
        return wanted
    terms = max([formula.layout.size, *map(len, formula.arrays.values())])
    return max(least, min(wanted, 10**8 // (terms + 10**4)))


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
        self.label = f"{style.literal(label, 50)}: {steps}{ending}"

    @cached_property
    def fun(self) -> Array:
        return np.asarray(self.result.formula.fun(self.x))


@dataclass
class Trail:
    """A line that can be drawn up to any step. `points` has a row for each coordinate."""

    step: NDArray[np.int64]
    points: Array
    line: Line2D
    head: Line2D | None = None

    def __post_init__(self) -> None:
        self._dots = thinned(len(self.step), MOST_DOTS if self.head else 12)
        self.show_until(self.step[-1])

    def show_until(self, step: float) -> None:
        count = int(np.searchsorted(self.step, step, side="right"))
        _place(self.line, self.points[:, :count])
        self.line.set_markevery(self._dots[self._dots < count].tolist())
        if self.head:
            _place(self.head, self.points[:, count - 1 : count])


def _place(line: Any, points: Array) -> None:
    (line.set_data if len(points) == 2 else line.set_data_3d)(*points)


def draw_trails(
    ax: Axes, paths: Sequence[Path], points: Sequence[Array], alone: str
) -> list[Trail]:
    """Each path with its start and end marked, and a legend. One path has the colour `alone`."""
    trails, empty = [], [[]] * (3 if ax.name == "3d" else 2)
    mark: dict[str, Any] = {"linestyle": "", "markeredgecolor": style.INK, "zorder": 5}
    for k, (path, along) in enumerate(zip(paths, points, strict=True)):
        look = style.look(k) | ({"color": alone} if len(paths) == 1 else {})
        edge = style.INK if look["color"] == "white" else "white"
        (line,) = ax.plot(
            *empty,
            **look,
            label=path.label,
            linewidth=1.5,
            markersize=4.5 if len(path.step) <= MOST_DOTS else 3,
            markeredgewidth=0,
            path_effects=[withStroke(linewidth=2.6, foreground=edge, alpha=0.7)],
            zorder=4 - k / len(paths),
        )
        ax.plot(*along[:, :1], marker="s", markersize=9, color="white", gid="start", **mark)
        fill = style.RED if len(paths) == 1 else look["color"]
        (head,) = ax.plot(*empty, marker="*", markersize=15, color=fill, gid="end", **mark)
        trails.append(Trail(path.step, along, line, head))
    if paths:
        keys = [
            Line2D([], [], marker="s", markersize=8, color="white", label="start", **mark),
            Line2D([], [], marker="*", markersize=12, color=fill, label="end", **mark),
        ]
        keys[1].set_color(fill if len(paths) == 1 else "white")
        style.legend(ax, [*(trail.line for trail in trails), *keys])
    return trails
