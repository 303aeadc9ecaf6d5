"""How the runs of a sweep ended: against their settings, and against their starts."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from symgd.arithmetic.floats import Array
from symgd.plots import style
from symgd.plots.convergence import gaps, scale_logarithmically
from symgd.plots.landscapes import draw_curve, frame_plane, sample
from symgd.plots.trails import thinned
from symgd.plots.windows import RUNAWAY, choose_levels, drawable, landmarks, lattice, padded
from symgd.report import show_number
from symgd.sweeps import Sweep

_BASINS = [colour for colour in style.COLOURS if colour != "#000000"]
_ELSEWHERE, _LOST = "0.85", "0.35"
_NEAR = 0.02  # of the window: how close to a minimum a run must end, to be in its basin


def draw_outcomes(ax: Axes, sweep: Sweep) -> None:
    """The final value against one setting or two, or in order if no setting was swept."""
    lost = np.isin(sweep.status, RUNAWAY)
    label, (heights,) = gaps([np.where(lost, np.nan, sweep.fun)], False, sweep.success.any())
    label = f"final {label}"
    if len(sweep.axes) > 1:
        _against_two(ax, sweep, heights, label)
        return
    scale_logarithmically(ax, heights.ravel())
    style.rule_lightly(ax)
    if sweep.axes:
        ax.set_ylabel(label, fontsize=12)
        _against_one(ax, sweep, heights, lost)
        return
    ranks = thinned(len(heights), 2000)
    name = f"{sweep.method}: {len(heights):,} runs" + f", {lost.sum():,} ran away" * int(lost.any())
    handles = ax.plot(ranks + 1, np.sort(heights)[ranks], ".", color=style.BLUE, label=name)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.label_axes(ax, "runs, from best to worst", label)
    style.legend(ax, handles)


def _median(heights: Array) -> Array:
    """Over the starts. A run that ran away counts as the worst."""
    return drawable(np.median(np.where(np.isnan(heights), np.inf, heights), axis=0))


def _shown(value: Any) -> str:
    return show_number(value, 3) if isinstance(value, float) else style.literal(str(value), 20)


def _against_one(ax: Axes, sweep: Sweep, heights: Array, lost: Any) -> None:
    ((name, values),) = sweep.axes.items()
    numeric = all(type(value) in (int, float) for value in values)
    x = np.array(values if numeric else range(len(values)), float)
    order, many = np.argsort(x), len(heights) > 1
    line: dict[str, Any] = {"marker": "o", "markersize": 4, "color": style.BLUE}
    line["linestyle"] = "-" if numeric else ""
    text = sweep.method + f": median of {len(heights):,} starts" * many
    handles = ax.plot(x[order], _median(heights)[order], label=text, gid="median", **line)
    if many:
        some = heights[: max(4000 // len(x), 1)]
        dots = np.tile(x, len(some)), some.ravel()
        handles += ax.plot(*dots, ".", color="0.6", markersize=3, zorder=1, label="single runs")
    if lost.any():
        failing = x[lost.any(axis=0)]
        top: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        text = "some ran away" if many else "ran away"
        handles += ax.plot(failing, np.ones(len(failing)), "x", color=style.RED, label=text, **top)
    lowest = ax
    if _steps_vary(sweep):
        lowest = style.panel_below(ax, 0.4)
        steps = _median(np.where(sweep.success, sweep.nit, np.nan))
        scale_logarithmically(lowest, steps)
        lowest.plot(x[order], steps[order], **line)
        lowest.set_ylabel("steps to converge", fontsize=12)
        style.rule_lightly(lowest)
    if not numeric:
        lowest.set_xticks(x, [_shown(value) for value in values])
    elif style.spans_decades(x):
        lowest.set_xscale("log")
    lowest.set_xlabel(style.literal(name), fontsize=12)
    style.legend(ax, handles, lowest=lowest)


def _steps_vary(sweep: Sweep) -> bool:
    """Whether runs stopped as they converged, which makes their lengths the thing to compare."""
    return len(np.unique(sweep.nit[sweep.success])) > 1


def _against_two(ax: Axes, sweep: Sweep, heights: Array, label: str) -> None:
    blank = "ran away"
    if _steps_vary(sweep):
        heights = np.where(sweep.success, sweep.nit, np.nan)
        label, blank = "steps to converge", "did not converge"
    cells = _median(heights)
    cells = np.fmin.reduce(cells.reshape(*cells.shape[:2], -1), axis=2).T
    label += ", median over starts" * (len(heights) > 1)
    label += f", at the best {style.literal(', '.join([*sweep.axes][2:]))}" * (len(sweep.axes) > 2)
    norm = Normalize()
    if (cells > 0).any() and not (cells < 0).any():
        high = np.nanmax(cells)
        cells = cells.clip(max(cells[cells > 0].min(), min(high, 1) * 1e-30))
        norm = LogNorm() if high > 10 * np.nanmin(cells) else norm
    cmap = colormaps["viridis"].with_extremes(bad=_ELSEWHERE)
    image = ax.imshow(cells, cmap, norm, origin="lower", aspect="auto", interpolation="nearest")
    if np.isfinite(cells).any():
        ax.figure.colorbar(image, ax=ax, label=label)
    for axis, (name, values) in zip((ax.xaxis, ax.yaxis), sweep.axes.items(), strict=False):
        ticks = range(0, len(values), len(values) // 8 + 1)
        axis.set_ticks(ticks, [_shown(values[k]) for k in ticks])
        axis.set_label_text(style.literal(name), fontsize=12)
    if np.isnan(cells).any():
        style.legend(ax, [Patch(color=_ELSEWHERE, label=f"{sweep.method} {blank}")])


def draw_basins(ax: Axes, sweep: Sweep) -> None:
    """Each start in the colour of the minimum that it led to, with the settings of the best run."""
    lowest = sweep.best_run
    chosen = np.unravel_index(lowest, sweep.fun.shape)[1:]
    runs: Any = (slice(None), *chosen)
    starts, ends, lost = sweep.starts, sweep.x[runs], np.isin(sweep.status[runs], RUNAWAY)
    window = padded(starts.min(axis=0), starts.max(axis=0), 1 if len(starts) >= 1000 else 1.1)
    minima, basin = _basins(sweep, ends, lost, window[1] - window[0])
    if len(minima) <= len(_BASINS):
        colours, handles = _by_basin(sweep, minima, basin)
    else:
        colours, handles = _by_value(ax, np.where(lost, np.nan, sweep.fun[runs])), []
    colours[lost] = to_rgba_array(_LOST)
    handles += [Patch(color=_LOST, label=f"ran away: {_share(lost)}")] * int(lost.any())

    formula = sweep.formula
    if formula.layout.size == 1:
        draw_curve(ax, formula, [], window)
        ax.lines[-1].set(color=style.INK, linewidth=1)
        ax.scatter(starts[:5000, 0], formula.fun(starts[:5000]), 30, colours[:5000], gid="starts")
        marks = minima[:, 0], formula.fun(minima)
    else:
        _paint(ax, starts, colours, window)
        grid, values = sample(formula, window, 201)
        lines: dict[str, Any] = {"colors": "k", "linewidths": 0.4, "alpha": 0.35, "linestyles": "-"}
        if len(levels := choose_levels(values, False, 12)) > 2:
            ax.contour(grid[..., 0], grid[..., 1], values, levels[1:-1], **lines)
        frame_plane(ax, formula, window)
        marks = minima[:, 0], minima[:, 1]
    if len(minima) <= len(_BASINS):
        ax.plot(*marks, "*", color="white", markeredgecolor=style.INK, ms=14, gid="minima")
    places = zip(sweep.axes.items(), chosen, strict=True)
    settings = ", ".join(f"{style.literal(n)}={_shown(values[k])}" for (n, values), k in places)
    name = f"{sweep.method}{f'({settings})' * bool(settings)} from {len(starts):,} starts"
    style.legend(ax, handles or [Line2D([], [], linestyle="", label=" ")], name)


def _basins(sweep: Sweep, ends: Array, lost: Any, size: Array) -> tuple[Array, Any]:
    """The minima, and which one each run ended at, or -1 for none and -2 if it ran away.

    A crowd of ends need not be at a minimum, so a search from each crowd finds the real ones.
    """
    kept = ends[~lost]
    cells = np.round(kept / size * 1000)
    _, firsts, counts = np.unique(cells, axis=0, return_index=True, return_counts=True)
    crowds = kept[firsts[np.argsort(-counts, kind="stable")[:60]]]
    minima = np.empty((0, len(size)))
    for point in landmarks(sweep.formula, crowds, bounds=np.column_stack(sweep.bounds)):
        if (np.abs(minima - point) > 1e-4 * size).any(axis=1).all():
            minima = np.vstack([minima, point])
    minima = minima[np.lexsort(minima.round(6).T[::-1])]
    basin, nearest = np.where(lost, -2, -1), np.where(lost, -1, _NEAR)
    for k, point in enumerate(minima):
        distance = np.abs((ends - point) / size).max(axis=1)
        basin[distance < nearest] = k
        nearest = np.fmin(nearest, distance)
    return minima, basin


def _share(runs: Any) -> str:
    return f"{100 * runs.mean():.3g}%"


def _by_basin(sweep: Sweep, minima: Array, basin: Any) -> tuple[Array, list[Any]]:
    names = [
        f"to ({', '.join(show_number(v, 3) for v in point)})"
        for point in np.where(np.abs(minima) < 1e-6 * np.ptp(sweep.starts, axis=0), 0, minima)
    ]
    keys = [
        *zip(range(len(minima)), _BASINS, names, strict=False),
        (-1, _ELSEWHERE, "not at a minimum yet"),
    ]
    handles = [
        Patch(color=colour, label=f"{name}: {_share(basin == k)}")
        for k, colour, name in keys
        if (basin == k).any()
    ]
    return to_rgba_array([*_BASINS, _LOST, _ELSEWHERE])[basin], handles


def _by_value(ax: Axes, values: Array) -> Array:
    """With more minima than there are colours to tell apart, a colour is a final value."""
    scale = ScalarMappable(Normalize(np.nanmin(values), np.nanmax(values)), "viridis")
    ax.figure.colorbar(scale, ax=ax, label="final $f$")
    return np.array(scale.to_rgba(values))


def _paint(ax: Axes, starts: Array, colours: Array, window: Array) -> None:
    """Dots or, when they would crowd, each pixel in the colour of a start beside it."""
    if len(starts) < 1000:
        ax.scatter(starts[:, 0], starts[:, 1], 28, colours, zorder=2, gid="starts")
        return
    from scipy.spatial import KDTree

    size = window[1] - window[0]
    tree = KDTree(starts / size, balanced_tree=False)
    reach = 3 / np.sqrt(len(starts))
    nearest = tree.query(lattice(window, 400) / size, distance_upper_bound=reach)[1]
    pixels = np.vstack([colours, np.zeros(4)])[nearest]
    extent: Any = window.T.ravel()
    ax.imshow(pixels, extent=extent, origin="lower", aspect="auto", gid="starts")
