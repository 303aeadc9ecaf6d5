"""Which part of a function to show, and at which levels."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.formula import Formula
from symgd.methods.starts import defined_points
from symgd.optimize import maximize, minimize
from symgd.plots.trails import Path
from symgd.variables import Bounds

LARGEST = 1e150  # matplotlib's own arithmetic overflows on far larger numbers
RUNAWAY = ("diverged", "unbounded", "not_attained")


def choose_window(formula: Formula, paths: Sequence[Path], bounds: Bounds | None) -> Array:
    """The lowest and the highest value to show of each variable, as two rows."""
    given = np.array(formula.layout.bounds(bounds))
    if (given[0] == given[1]).any():
        raise ValueError("the bounds of a picture must each have some width")
    if np.isfinite(given).all():
        return given
    window = _around_paths(formula, paths) if paths else _around_landmarks(formula, given)
    width = window[1] - window[0]
    low, high = np.where(np.isfinite(given), given, window)
    low = np.where(np.isinf(given[0]) & (low >= high), high - width, low)
    return np.array([low, np.where(low >= high, low + width, high)])


def landmarks(
    formula: Formula,
    starts: Iterable[Array],
    maximizing: bool = False,
    bounds: Bounds | None = None,
) -> list[Array]:
    """The minima or maxima that a short search finds from each start."""
    ends = []
    for start in starts:
        with suppress(ValueError):
            search = maximize if maximizing else minimize
            ends.append(
                search(formula, start, "trust-region", bounds=bounds, max_steps=60, progress=False)
            )
    return [end.x for end in ends if end.status in ("converged", "stationary")]


def _around_landmarks(formula: Formula, box: Array) -> Array:
    try:
        starts = [*islice(defined_points(formula, box[0], box[1], seed=0), 5)]
    except ValueError:
        raise ValueError(f"found no point where {formula} is defined; give bounds") from None
    starts += [-start for start in starts[:2]]
    found = landmarks(formula, starts, False) + landmarks(formula, starts, True)
    points = np.array(found or [min(starts[:5], key=lambda x: np.abs(x).max()).round()])
    centre, half = (points.max(0) + points.min(0)) / 2, np.ptp(points, axis=0) / 2
    half = _balanced(np.maximum(1.7 * half, np.maximum(np.abs(centre), 2)))
    window = np.array([centre - half, centre + half])
    grid = lattice(window, 41).reshape(-1, len(centre))
    defined = grid[np.isfinite(formula.fun(grid))]
    if len(defined):
        window = np.clip([defined.min(0) - half / 10, defined.max(0) + half / 10], *window)
    return window


def _around_paths(formula: Formula, paths: Sequence[Path]) -> Array:
    points = np.concatenate([_worth_showing(path) for path in paths]).clip(-LARGEST, LARGEST)
    low, high = points.min(0), points.max(0)
    for path in paths:  # bounds that are near are part of the picture
        near = 3 * (high - low).max()
        floor, ceiling = path.result.bounds
        low, high = (
            np.where(low - floor <= near, np.minimum(floor, low), low),
            np.where(ceiling - high <= near, np.maximum(ceiling, high), high),
        )
    window = padded(low, high, 1.15 if len(low) == 1 else 1.3, balance=True)
    if len(low) == 1:
        return window
    # A strip is enough to show what the bounds forbid.
    floors, ceilings = zip(*(path.result.bounds for path in paths), strict=True)
    allowed = window.clip(np.min(floors, axis=0), np.max(ceilings, axis=0))
    return window.clip(*padded(allowed[0], allowed[1], 1.2))


def padded(low: Array, high: Array, factor: float, balance: bool = False) -> Array:
    """A window `factor` times as wide as a box, with some width even where the box has none."""
    centre, half = (low + high) / 2, (high - low) / 2
    moved = half > 1e-9 * np.abs(centre)
    if not moved.any():
        half = np.maximum(np.abs(centre) / 2, 1)
    else:
        half = np.where(moved, half, np.maximum(half.max(), 1e-6 * np.abs(centre)))
    half = factor * (_balanced(half) if balance else half)
    return np.array([centre - half, centre + half])


def _worth_showing(path: Path) -> Array:
    """The points of a path that are not far out, and the minimum that it was heading for."""
    result, start = path.result, path.x[0]
    gain = (path.fun[-1] - path.fun[0]) * (1 if result.maximizing else -1)
    astray = result.status in RUNAWAY or not gain >= 0
    goals = landmarks(result.formula, [start if astray else result.x], result.maximizing)
    reach = np.abs((goals[0] if astray and goals else result.x) - start).max()
    if astray and not goals:
        reach = max(np.abs(start).max(), 1)
    near = path.x[np.abs(path.x - start).max(axis=1) <= (10 if len(start) == 1 else 3) * reach]
    if result.constraints:  # what they keep the run from is part of the picture
        reach = max(reach, np.abs(start).max() / 4)
    goals = [goal for goal in goals if not reach or np.abs(goal - start).max() <= 12 * reach]
    # The far side of a minimum shows that it is one.
    beyond = [goal + (goal - start) * (0.7 if len(start) == 1 else 0.15) for goal in goals]
    return np.array([*near, *goals, *beyond, *([] if astray else [result.x])])


def _balanced(half: Array) -> Array:
    """Half-widths made alike, unless the variables seem to be in different units."""
    if len(half) == 1 or half.min() < half.max() / 30:
        return half
    return np.array([half.max(), max(half[1], 0.75 * half[0])])


def lattice(window: Array, count: int) -> Array:
    """Evenly spaced points over a window, with the variables along the last axis."""
    return np.stack(np.meshgrid(*np.linspace(window[0], window[1], count).T), axis=-1)


def drawable(values: Array) -> Array:
    """Values with a NaN, which leaves a blank, for any that no picture can hold."""
    return np.where(np.abs(values) <= LARGEST, values, np.nan)


def value_range(values: Array, marked: Array) -> tuple[float, float]:
    """A range that holds the `marked` values and the bulk of the rest, but no pole."""
    low, first, last, high = np.nanquantile(values, [0, 0.05, 0.95, 1])
    bulk = last - first or high - low
    low = low if low >= first - 3 * bulk else first - bulk / 2
    high = high if high <= last + 3 * bulk else last + bulk / 2
    marked = marked[np.isfinite(marked)]
    if len(marked):
        low, high = min(low, marked.min()), max(high, marked.max())
    if len(marked) and (moved := np.ptp(marked)):  # a steep wall must not flatten the path
        low, high = max(low, marked.min() - 12 * moved), min(high, marked.max() + 12 * moved)
        if high - marked.max() > 2 * (marked.max() - low):
            high = marked.max() + (marked.max() - low)
    margin = 0.06 * (high - low) if high - low > 1e-12 * abs(high) else max(abs(high) / 10, 1)
    return low - margin, high + margin


def choose_levels(values: Array, maximizing: bool, count: int = 18) -> Array:
    """Round levels that cut the window into bands, the narrowest about the best values.

    Going by area rather than by value is what shows a narrow valley beside steep walls.
    """
    shares = np.linspace(0, 1, count + 1) ** 1.7
    levels = np.unique(np.nanquantile(values, 1 - shares if maximizing else shares))
    if np.ptp(levels) <= 1e-12 * np.abs(levels).max():
        return np.array(levels[0] + np.array([-1, 1]) * max(abs(levels[0]) / 10, 1))
    gaps = np.diff(levels)
    units = 10 ** np.floor(np.log10(np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]) / 1.5))
    units = np.maximum(units, 1e-12 * np.abs(levels)).clip(1e-300)
    counts = levels / units
    rounded = np.r_[np.floor(counts[0]), counts[1:-1].round(), np.ceil(counts[-1])] * units
    return np.array(np.unique(rounded))
