"""Data, the fitted curve with its confidence band, and the residuals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from symgd.arithmetic.floats import Array
from symgd.fitting.result import Fit
from symgd.plots import style
from symgd.plots.windows import drawable

MOST_ROWS, _WORST_ROWS = 4000, 20


def draw_fits(ax: Axes, fits: Sequence[Fit], labels: Sequence[str]) -> None:
    """Against the predictor or, if there are several, against the prediction."""
    first, below = fits[0], style.panel_below(ax, 0.27)
    curved = all(len(fit.predictors) == 1 for fit in fits)
    tables = [(f.data[f.predictors[0]] if curved else f.predict(), f.observed) for f in fits]
    shared = all(np.array_equal(table, tables[0]) for table in tables[1:])  # type: ignore[arg-type]
    logarithmic = all(style.spans_decades(x) for x, _ in tables)
    ax.set_xscale("log" if logarithmic else "linear")

    handles, curves = [], []
    for k, (fit, label, (x, y)) in enumerate(zip(fits, labels, tables, strict=True)):
        assert y is not None
        residuals = fit.residuals
        rows, look = _rows_to_draw(residuals), style.look(k)
        dots = look | ({"color": style.INK} if shared else {})
        if k == 0 or not shared:
            name = "data" if shared else f"data for {style.literal(label, 50)}"
            handles.append(_dots(ax, fit, x, y, rows, dots))
            handles[-1].set_label(
                name + f" ({len(rows):,} of {len(x):,} rows)" * (len(rows) < len(x))
            )
        _dots(below, fit, x, residuals, rows, look).set_gid("residuals")
        if curved:
            grid = (np.geomspace if logarithmic else np.linspace)(x.min(), x.max(), 600)
            curves.append((fit, label, grid, look["color"]))

    low, high = ax.get_ylim()
    margin = (high - low) / 2
    limits = low - margin, high + margin  # a wild curve must not flatten the data
    for curve in curves:
        handles += _curve(ax, *curve, limits)[: 2 if len(fits) == 1 else 1]
    if not curved:
        handles.append(ax.axline((low, low), (high, high), color=style.BLUE, label="a perfect fit"))
    ax.set_ylim(np.clip(ax.get_ylim(), *limits).tolist())
    below.axhline(0, color=style.INK, linewidth=0.8)
    ax.set_ylabel(_side(first), fontsize=12)
    across = style.name(first.columns[first.predictors[0]]) if curved else "predicted"
    style.label_axes(below, across, "residual")
    for panel in (ax, below):
        style.rule_lightly(panel)
    style.legend(ax, handles, lowest=below)


def _side(fit: Fit) -> str:
    assert fit.response
    header = fit.columns.get(fit.response.text)
    return style.typeset(fit.response, 30) if header is None else style.name(header)


def _rows_to_draw(residuals: Array) -> Any:
    """All the rows or, of very many, a sample and those that fit worst."""
    if len(residuals) <= MOST_ROWS:
        return np.arange(len(residuals))
    sample = np.random.default_rng(0).choice(len(residuals), MOST_ROWS, replace=False)
    worst = np.argpartition(np.abs(residuals), -_WORST_ROWS)[-_WORST_ROWS:]
    return np.unique(np.r_[worst, sample[~np.isin(sample, worst)]][:MOST_ROWS])


def _dots(ax: Axes, fit: Fit, x: Array, y: Array, rows: Any, look: dict[str, Any]) -> Any:
    x, y, few = x[rows], drawable(y[rows]), len(rows) <= 300
    if few and fit.sigma is not None:
        ax.errorbar(x, y, fit.sigma[rows], fmt="none", ecolor=look["color"], elinewidth=0.8)
    size = {"markersize": 5} if few else {"markersize": 2.5, "alpha": 0.4}
    return ax.plot(x, y, linestyle="", markeredgewidth=0, gid="data", **look, **size)[0]


def _curve(
    ax: Axes, fit: Fit, label: str, x: Array, colour: str, limits: tuple[float, float]
) -> list[Any]:
    # A curve from a failed run must not pass for the best fit.
    name = style.literal(label, 50) + ("" if fit.success else f" ({fit.status.replace('_', ' ')})")
    handles: list[Any] = ax.plot(
        x, drawable(fit.predict(x)), color=colour, linewidth=2, zorder=3, label=name, gid="curve"
    )
    low, high = map(drawable, fit.band(x))
    if np.isfinite(high - low).any():
        band = ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0, gid="band")
        wide = (low < limits[0]).all() and (high > limits[1]).all()
        band.set_label("95% confidence band" + ", wider than the picture" * bool(wide))
        handles.append(band)
    return handles
