"""The value and the size of the gradient, by step."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from symgd.arithmetic.floats import Array
from symgd.plots import style
from symgd.plots.trails import Path, Trail, thinned
from symgd.plots.windows import drawable


def draw_convergence(ax: Axes, paths: Sequence[Path]) -> list[Trail]:
    below = style.panel_below(ax, 0.42)
    arrived = any(path.result.success for path in paths)
    label, heights = gaps([path.fun for path in paths], paths[0].result.maximizing, arrived)
    norms = [np.hypot.reduce(p.result.formula.jac(p.x), axis=1, initial=0) for p in paths]
    trails = _draw_panel(ax, paths, heights) + _draw_panel(below, paths, norms)
    ax.set_ylabel(label, fontsize=12)
    style.label_axes(below, "step", r"$\Vert \nabla f \Vert$")
    lengths = [max(int(path.step[-1]), 1) for path in paths]
    if max(lengths) > min(500, 20 * min(lengths)):
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        ax.set_xlim(-0.1, 1.3 * max(lengths))
    else:
        below.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_xlim(-0.03 * max(lengths), 1.03 * max(lengths))
    style.legend(ax, [trail.line for trail in trails[: len(paths)]], lowest=below)
    return trails


def gaps(values: Sequence[Array], maximizing: bool, arrived: bool) -> tuple[str, list[Array]]:
    """f or, where that would hide the progress, how far f is from the best value seen.

    That distance falls to 0, which looks like convergence. So it is kept for when a run has
    `arrived`, or when f is below 0 and a blow-up needs a log axis.
    """
    sign, values = -1 if maximizing else 1, [drawable(along) for along in values]
    seen = sign * np.concatenate([[], *(v[np.isfinite(v)] for v in values)])
    low, high = (seen.min(), seen.max()) if len(seen) else (0, 0)
    logarithmic = not maximizing and 0 <= low < high / 10
    if low == high or logarithmic or not (arrived or high - low > 1e3 * abs(low)):
        return "$f$", list(values)
    best = r"f_{\mathrm{best}}"
    label = f"$f - {best}$" if sign > 0 else f"${best} - f$"
    return label, [sign * v - low for v in values]


def _draw_panel(ax: Axes, paths: Sequence[Path], heights: Sequence[Array]) -> list[Trail]:
    heights = [drawable(along) for along in heights]
    style.rule_lightly(ax)
    sound = [h for p, h in zip(paths, heights, strict=True) if p.result.status != "diverged"]
    usual = np.nanmax(np.concatenate([[0], *sound]))  # a blow-up must not flatten the others
    scale_logarithmically(ax, np.concatenate(heights), 1e3 * usual or np.inf)
    trails = []
    for k, (path, along) in enumerate(zip(paths, heights, strict=True)):
        (line,) = ax.plot(path.step, along, **style.look(k), markersize=4.5, label=path.label)
        dots = thinned(len(along), 40 if len(along) <= 40 else 10)
        trails.append(Trail(path.step, np.array([path.step, along]), line, dots))
    return trails


def scale_logarithmically(ax: Axes, every: Array, ceiling: float = np.inf) -> None:
    """A log axis for some heights, with a place for 0 if any gets there."""
    every = every[np.isfinite(every)]
    if not len(every):
        ax.set_yticks([])
    if (
        not len(every)
        or np.ptp(every) <= 0.5 * every.max()
        or every.max() < 1e-200
        or every.min() < 0
    ):
        return
    low, high = every[every > 0].min(), min(every.max(), ceiling)
    low = max(low, min(high, 1) * 1e-40)
    decades = np.log10(high) - np.log10(low)
    margin = 10 ** max(0.04 * decades, 0.1)
    if (every < low).any():
        threshold = 10 ** np.floor(np.log10(low))
        ax.set_yscale("symlog", linthresh=threshold, linscale=max(decades / 7, 0.4))
        ax.set_ylim(-0.3 * threshold, high * margin)
        stride = int(decades // 5) + 1
        powers = np.arange(np.floor(np.log10(high * margin)), np.log10(threshold) - 0.5, -stride)
        ax.set_yticks([0, *10.0 ** powers[::-1]])
    else:
        ax.set_yscale("log")
        ax.set_ylim(low / margin, high * margin)
        ax.yaxis.minorticks_off()
        if decades < 2:
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ax.yaxis.set_major_formatter("{x:g}")
