"""A function of one or two variables, with the paths of runs over it."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap

from symgd.arithmetic.floats import Array
from symgd.formula import Formula
from symgd.plots import style
from symgd.plots.trails import Path, Trail, affordable, draw_trails, inside
from symgd.plots.windows import choose_levels, drawable, lattice, value_range
from symgd.report import show_number

_VEIL: dict[str, Any] = {"alpha": 0.55, "zorder": 2, "gid": "infeasible"}
_FENCE: dict[str, Any] = {"zorder": 2.5, "gid": "boundary"}


def draw_curve(ax: Axes, formula: Formula, paths: Sequence[Path], window: Array) -> list[Trail]:
    grid, values = sample(formula, window, 1201)
    x = grid[:, 0]
    marked = [drawable(path.fun[inside(path.x, window)]) for path in paths]
    low, high = value_range(values, np.concatenate([[], *marked]))
    jumps = _jumps(formula, x, values, (high - low) / 100)
    broken = np.insert(x, jumps, np.nan), np.insert(values, jumps, np.nan)
    ax.plot(*broken, color=style.BLUE if len(paths) < 2 else "0.35", linewidth=2, gid="function")
    for excess, equality in _excesses(paths, grid):
        if not equality:
            tall = ax.get_xaxis_transform()
            ax.fill_between(x, 0, 1, excess > 0, color="0.8", lw=0, transform=tall, **_VEIL)
        for k in np.flatnonzero(np.abs(np.diff(np.sign(excess))) > 0)[:50]:
            crossing = x[k] + (x[k + 1] - x[k]) * excess[k] / (excess[k] - excess[k + 1])
            ax.axvline(crossing, color=style.INK, linestyle="--", linewidth=1.2, **_FENCE)
    for path in paths:
        if np.isnan(path.fun[-1]) and inside(path.x[-1:], window)[0]:  # it has no height to mark
            ax.axvline(path.x[-1, 0], color=style.RED, linestyle=":", gid="undefined")
    ax.set(xlim=window[:, 0], ylim=(low, high))
    style.label_axes(ax, style.name(formula.variables[0]), "$f$")
    style.rule_lightly(ax)
    frame = np.column_stack([window, [low, high]])
    points = [_reined_in(np.column_stack([path.x, path.fun]), frame) for path in paths]
    return draw_trails(ax, paths, points, frame, style.RED)


def draw_contour(ax: Axes, formula: Formula, paths: Sequence[Path], window: Array) -> list[Trail]:
    grid, values = sample(formula, window, 301)
    x, y = grid[..., 0], grid[..., 1]
    levels, colours = _colouring(values, paths)
    filled = ax.contourf(x, y, values, levels, gid="function", **colours)
    if len(levels) > 2:
        ax.contour(
            x, y, values, levels[1:-1], colors="k", linewidths=0.3, alpha=0.3, linestyles="-"
        )
    _colour_bar(ax, filled, levels)
    for excess, equality in _excesses(paths, grid):
        if not equality and (excess > 0).any():
            ax.contourf(x, y, np.clip(excess, -1e99, 1e99), [0, 2e99], colors="white", **_VEIL)
        if (excess > 0).any() and (excess < 0).any():
            dashes = "-" if equality else "--"
            ax.contour(x, y, excess, [0], colors=style.INK, linestyles=dashes, **_FENCE)
    frame_plane(ax, formula, window)
    return draw_trails(ax, paths, [_reined_in(path.x, window) for path in paths], window, "white")


def frame_plane(ax: Axes, formula: Formula, window: Array) -> None:
    ax.set(xlim=window[:, 0], ylim=window[:, 1])
    width, height = window[1] - window[0]
    if 0.5 <= width / height <= 2:  # so that a gradient crosses the contours at right angles
        ax.set_aspect("equal")
    style.label_axes(ax, *map(style.name, formula.variables))


def draw_surface(ax: Any, formula: Formula, paths: Sequence[Path], window: Array) -> list[Trail]:
    grid, values = sample(formula, window, 61)
    marked = [drawable(path.fun[inside(path.x, window)]) for path in paths]
    low, high = value_range(values, np.concatenate([[], *marked]))
    colours = _colouring(values, paths)[1]
    values = np.where((low <= values) & (values <= high), values, np.nan)
    ax.computed_zorder = False  # or the surface would hide the path that lies on it
    mesh = {"rstride": 1, "cstride": 1, "edgecolor": (0, 0, 0, 0.12), "linewidth": 0.2}
    ax.plot_surface(grid[..., 0], grid[..., 1], values, gid="function", **mesh, **colours)
    ax.set(xlim=window[:, 0], ylim=window[:, 1], zlim=(low, high), zlabel="$f$")
    ax.view_init(elev=38, azim=-58)
    ax.locator_params(nbins=5)
    ax.locator_params("y", prune="lower")  # its first label would meet the last of x
    style.label_axes(ax, *map(style.name, formula.variables))
    points = [np.where(inside(p.x, window), [*p.x.T, drawable(p.fun)], np.nan) for p in paths]
    return draw_trails(ax, paths, points, np.column_stack([window, [low, high]]), "white")


def sample(formula: Formula, window: Array, count: int) -> tuple[Array, Array]:
    """A lattice with up to `count` points a side, and the values there."""
    flat = formula.layout.size == 1
    grid = lattice(
        window,
        affordable(formula, count, 101) if flat else isqrt(affordable(formula, count**2, 400)),
    )
    values = drawable(formula.fun(grid))
    if np.isnan(values).all():
        raise ValueError(f"{formula} is undefined or too large all over the picture; give bounds")
    return grid, values


def _reined_in(points: Array, frame: Array) -> Array:
    """Coordinates as rows. A point far outside the frame is drawn nearer, in the same direction."""
    centre, size = frame.mean(axis=0), frame[1] - frame[0]
    excess = np.abs((points - centre) / size).max(axis=1, keepdims=True) / 1e3
    pulled = np.where(excess > 1, centre + (points - centre) / excess, points)
    # Between two such points a line would cross the picture where the true one does not.
    pulled[1:][~(excess[1:, 0] <= 1) & ~(excess[:-1, 0] <= 1)] = np.nan
    return pulled.T


def _jumps(formula: Formula, x: Array, values: Array, least: float) -> Any:
    """Where a line must break: the value halfway is nothing like halfway between its neighbours."""
    steep = np.flatnonzero(np.abs(np.diff(values)) > least)
    halfway = formula.fun((x[steep, None] + x[steep + 1, None]) / 2)
    share = (halfway - values[steep]) / (values[steep + 1] - values[steep])
    return steep[~(np.abs(share - 0.5) < 0.4)] + 1


def _colouring(values: Array, paths: Sequence[Path]) -> tuple[Array, dict[str, Any]]:
    """Levels and their colours, which are grey if several paths need the colours."""
    levels = choose_levels(values, any(path.result.maximizing for path in paths))
    scale, ends = ("viridis", (0.05, 0.92)) if len(paths) < 2 else ("gray", (0.72, 0.99))
    cmap = ListedColormap(colormaps[scale](np.linspace(*ends, len(levels) - 1)))
    return levels, {"cmap": cmap, "norm": BoundaryNorm(levels, cmap.N)}


def _colour_bar(ax: Axes, filled: Any, levels: Array) -> None:
    ticks = levels[:: 1 + len(levels) // 10]
    digits = next(d for d in range(6, 18) if len({show_number(t, d) for t in ticks}) == len(ticks))
    bar = ax.figure.colorbar(filled, ax=ax, fraction=0.05, pad=0.03)
    bar.set_ticks(ticks.tolist(), labels=[show_number(tick, digits) for tick in ticks])
    bar.set_label("$f$", rotation=0, fontsize=12)
    bar.minorticks_off()


def _excesses(paths: Sequence[Path], grid: Array) -> list[tuple[Array, bool]]:
    """By how much each point breaks the bounds, and each constraint; and which are equalities."""
    found = {}
    for result in (path.result for path in paths):
        low, high = result.bounds
        if np.isfinite(result.bounds).any():
            outside = np.maximum(low - grid, grid - high).max(axis=-1)
            found[low.tobytes() + high.tobytes(), 0] = outside, False
        for constraint in result.constraints:
            for k, node in enumerate(result.formula.write_out(constraint.excess, constraint.shape)):
                excess = drawable(Formula(node, result.variables).fun(grid))
                found[constraint.text.encode(), k] = excess, constraint.equality
    return list(found.values())
