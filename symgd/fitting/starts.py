"""Finding a start: many guesses are tried side by side on a sample of the rows.

Parameters that the model is linear in are never guessed. They are solved for at each guess of the
others (variable projection), which makes the search blind to the scale of the observations.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from symgd.arithmetic.floats import Array
from symgd.fitting.curves import Table, linear_parameters, same_curve, tabulate
from symgd.fitting.guesses import guesses
from symgd.fitting.lines import Lines, find_lines
from symgd.fitting.model import SIGMA, Model
from symgd.fitting.waves import find_waves, wrapped
from symgd.graph.derivatives import gradient

_POOL, _ROWS = 1 << 16, 256  # rows that are looked at, and rows that each guess is tried on
_REWEIGHTINGS = 5
_GUESSES, _MOST_GUESSES = 300, 2400  # for each parameter that needs them, and in all
_CELLS = 1 << 19  # numbers in the Jacobians that are held at once
_HEATS = ((48, 6), (16, 12), (6, 40))  # how many points go on, and for how many steps
# A wave is plain to see on as many rows as it takes to explain the variance of this many. The
# strongest peak of pure noise explains that of about twice the logarithm of their number.
_PLAIN_WAVE, _FAINT_GUESSES = 40, 48
_NEGLIGIBLE = 1e-6  # a change in the curve, as a share of the scatter
_FEW_BINS, _BINS = 1 << 14, 1 << 20  # of the first spectrum, and of those that look for the rest
_KEPT = 0.75  # the share of the best point's other lines that stay while one is moved
_FRINGES, _FEW_FRINGES, _WALKS = 64, 6, 20  # tried at once on few rows and on many; and how often


@np.errstate(all="ignore")
def find_starts(model: Model, low: Array, high: Array, seed: int | None, robust: bool) -> Array:
    """One or a few points, best first. A parameter whose bounds are equal is not searched for.

    A `robust` search goes by the sizes of the residuals rather than their squares.
    """
    pool, rows = model.sample(_POOL), max(_ROWS, 4 * len(low))
    search = _Race(pool.sample(rows) if robust else _digest(pool, rows), low, high, robust)
    unknown, random = len(search.free) - len(search.linear), np.random.default_rng(seed)
    points, waves = np.clip([[1.0], [0.0]], low, high), find_waves(pool, low < high)
    if unknown:
        count = min(_GUESSES * unknown, _MOST_GUESSES)
        points = np.vstack([points, guesses(pool, low, high, count, seed)])
    spectra = find_lines(waves, points[0], low, high)
    for lines in spectra:
        points = lines.at_peaks(points, lines.signal, _FEW_BINS, 0, random)[0]
    tried, losses = search.projected(points)
    if not np.isfinite(losses).any():
        what = "no start was found at which the model is defined; at the first one tried, it"
        search.model.require_defined(model.residual, points[0], what, "give x0, or remove that row")
        raise ValueError("no start was found at which the loss is finite; give x0")
    if not unknown:
        return _best(tried, losses, 4)
    if model.left is None:
        # A likelihood may fall without end, as on one row, so points at all stages are kept.
        early = search.improved(_best(tried, losses, _HEATS[0][0]), _HEATS[1][1])
        late = search.walked(spectra, *search.raced(*early), random)
        return np.vstack([_best(*late, 3), _best(*early, 3), _best(tried, losses, 2)])
    tried, losses = search.raced(tried, losses)
    # Guessing every peak at once is unlikely, so the best point has a part of it guessed again.
    for _ in range(unknown if unknown > 3 else 0):
        again = random.random(points.shape) < 2 / unknown
        mutants = np.where(again, points, tried[losses.argmin()])
        lowest, (new, new_losses) = losses.min(), search.raced(*search.projected(mutants))
        if not new_losses.min(initial=np.inf) < 0.99 * lowest:
            break
        tried, losses = new, new_losses
    for _ in range(2 * len(waves) if spectra else 0):
        tried, losses = search.walked(spectra, tried, losses, random)
        lowest = losses.min()
        search, tried, losses = _with_missed_waves(search, spectra, tried, losses, points, random)
        if 0.99 * lowest <= losses.min() <= lowest:
            break
    if pool.rows > search.model.rows and any(len(lines.fringes) for lines in spectra):
        # Fringes differ so little that a sample may prefer another one than all the rows do.
        search = _Race(pool, low, high, robust)
        tried, losses = search.projected(_best(tried, losses, 6))
    tried, losses = search.walked(spectra, tried, losses, random)
    finalists = np.vstack([search.plainest(tried, losses), _best(tried, losses, 6)[1:]])
    if pool.rows > search.model.rows:
        finalists, losses = _Race(pool, low, high, robust).projected(finalists)
        finalists = finalists[np.argsort(losses, kind="stable")]
    return wrapped(pool, finalists[0], low, high)[None]


def _with_missed_waves(
    search: "_Race",
    spectra: list[Lines],
    tried: Array,
    losses: Array,
    fresh: Array,
    random: Generator,
) -> tuple["_Race", Array, Array]:
    """Another race, with each line tried at the peaks in the spectrum of the best residuals.

    A trend or a stronger wave hides those in the data, but is gone from the residuals.
    """
    pool, best = spectra[0].model, tried[losses.argmin()]
    residuals = tabulate(pool, [pool.residual])(best[None], pool)[0, 0]
    if search.robust:
        residuals = residuals.clip(*np.quantile(residuals, [0.1, 0.9]))
    again = random.random(fresh.shape) < 0.5
    again[:, [place for lines in spectra for place in lines.places]] = False
    mixed = np.where(again, fresh, best)[: len(fresh) // len(spectra)]
    found = [lines.at_peaks(mixed, residuals, _BINS, _KEPT, random) for lines in spectra]
    mutants, strongest = [points for points, _ in found], max(share for _, share in found)
    if search.model.rows * strongest < _PLAIN_WAVE < pool.rows * strongest:
        # A faint wave shows only on more rows, which are worth it if it beats the best so far.
        rows = pool.sample(round(2 * _PLAIN_WAVE / strongest))
        wider = _Race(rows, search.low, search.high, search.robust)
        count = _FAINT_GUESSES * max(len(lines.waves) for lines in spectra)
        few = np.vstack([best, *(points[:count] for points in mutants)])
        few, few_losses = wider.projected(few)
        if few_losses.argmin():
            return wider, *wider.raced(*wider.projected(_best(few, few_losses, 4)))
    return search, *search.raced(*search.projected(np.vstack([best, *mutants])))


def zeroed(model: Model, x: Array, low: Array, high: Array) -> Array:
    """x with 0 in place of rounding noise, which the solver would take for a parameter's scale."""
    places = np.flatnonzero((low < 0) & (high > 0) & (x != 0))
    table = tabulate(model, [model.residual])
    for count in (_ROWS, _POOL):  # a few rows clear most parameters, but may miss a narrow peak
        if len(places):
            rows = model.sample(count)
            trials = np.vstack([x, np.where(np.eye(len(x))[places], 0, x)])
            residuals = table(trials, rows)[:, 0]
            places = places[same_curve(rows, residuals[0], residuals[1:], _NEGLIGIBLE)]
    return np.where(np.isin(np.arange(len(x)), places), 0.0, x)


def _digest(model: Model, count: int) -> Model:
    """A sample that misses no narrow peak: the extreme rows, and others weighted for the rest."""
    if model.rows <= count or (response := model.response) is None:
        return model.sample(count)
    extreme = np.zeros(model.rows, bool)
    distances = np.abs(response - np.mean(response))
    extreme[np.argpartition(-distances, count // 8)[: count // 8]] = True
    few, rest = model.on_rows(extreme), model.on_rows(~extreme).sample(count - count // 8)
    data = {name: np.append(few.data[name], rest.data[name]) for name in model.data}
    weights = np.repeat([1, (model.rows - few.rows) / rest.rows], [few.rows, rest.rows])
    return replace(model, data=data | {SIGMA: data.get(SIGMA, 1) / np.sqrt(weights)})


def _best(points: Array, losses: Array, count: int) -> Array:
    """The lowest points. Equal losses mostly mean the same curve, so one of each will do."""
    order = np.argsort(losses, kind="stable")[: np.isfinite(losses).sum()]
    distinct = np.diff(losses[order], prepend=-np.inf) > 1e-9 * np.abs(losses[order])
    return points[order[distinct][:count]]


class _Race:
    """Every method takes many points, one to a row."""

    def __init__(self, model: Model, low: Array, high: Array, robust: bool) -> None:
        self.model, self.low, self.high, self.robust = model, low, high, robust
        self.free: list[int] = np.flatnonzero(low < high).tolist()
        solved = [] if model.left is None else self.free
        self.linear = linear_parameters(model, model.residual, solved)
        partials = gradient(model.residual, model.parameters)
        self._basis = tabulate(model, [model.residual, *(partials[k] for k in self.linear)])
        self._jacobian = tabulate(model, [model.residual, *(partials[k] for k in self.free)])

    def _evaluated(self, table: Table, points: Array) -> Array:
        values = table(points, self.model)
        partials = values[:, 1:]
        partials[np.isnan(partials)] = 0  # as on a row with x = 0 in (x/c)^b
        return values

    def projected(self, points: Array) -> tuple[Array, Array]:
        """The points with their linear parameters at their best, and the losses there."""
        parts = 1 + len(points) * self.model.rows * (1 + len(self.linear)) // _CELLS
        found = [
            self._projected(part) for part in np.array_split(points, min(parts, len(points) or 1))
        ]
        return np.vstack([part for part, _ in found]), np.hstack([losses for _, losses in found])

    def _projected(self, points: Array) -> tuple[Array, Array]:
        points, linear = points.copy(), self.linear
        points[:, linear] = 0
        table = self._evaluated(self._basis, points)
        residuals = table[:, 0]
        for k in range((_REWEIGHTINGS if self.robust else 1) if linear else 0):
            weighted = self._weighted(table, residuals) if k else table
            points[:, linear] = _steps(weighted, np.zeros(len(points)))
            points = points.clip(self.low, self.high)
            residuals = table[:, 0] + (points[:, None, linear] @ table[:, 1:])[:, 0]
        if self.model.left is not None:
            residuals = np.abs(residuals) if self.robust else residuals**2
        losses = residuals.sum(axis=1)
        return points, np.where(np.isfinite(losses), losses, np.inf)

    def _weighted(self, table: Array, residuals: Array) -> Array:
        """The table on which least squares takes a step towards the loss of this search."""
        if not self.robust:
            return table
        sizes = np.abs(residuals)
        floor = np.median(sizes, axis=1, keepdims=True) / 4 + 1e-300
        return np.asarray(table / np.sqrt(np.maximum(sizes, floor))[:, None])

    def raced(self, points: Array, losses: Array) -> tuple[Array, Array]:
        """Ever fewer points, improved for ever longer."""
        for kept, steps in _HEATS:
            points, losses = self.improved(_best(points, losses, kept), steps)
        return points, losses

    def walked(
        self, spectra: list[Lines], points: Array, losses: Array, random: Generator
    ) -> tuple[Array, Array]:
        """The points, and any lower ones that the best leads to from fringe to fringe."""
        combs = [lines for lines in spectra if len(lines.fringes)]
        count = max(_FRINGES * _ROWS // max(self.model.rows, _ROWS), _FEW_FRINGES)
        for _ in range(_WALKS if combs else 0):
            best, lowest = points[losses.argmin()], losses.min()
            near = np.vstack([best, *(lines.at_fringes(best, count, random) for lines in combs)])
            # Only at their own minima can fringes be told apart, so all are improved.
            points, losses = self.improved(_best(*self.improved(near, 4), 4), 20)
            if not losses.min() < lowest - _NEGLIGIBLE * abs(lowest):
                break
        return points, losses

    def improved(self, points: Array, steps: int) -> tuple[Array, Array]:
        """Damped Gauss-Newton steps, which need only be good enough to rank the points."""
        points, losses = self.projected(points)
        damping, damped = np.full(len(points), 0.01), ~np.isin(self.free, self.linear)
        for _ in range(steps):
            trials, table = points.copy(), self._evaluated(self._jacobian, points)
            if self.model.left is None:
                table[:, 0] = 1  # so the rows' partials stand in for the curvature, as in BHHH
            trials[:, self.free] += _steps(self._weighted(table, table[:, 0]), damping, damped)
            trials, new = self.projected(trials.clip(self.low, self.high))
            better, settled = new < losses, np.abs(new - losses) <= 1e-8 * np.abs(losses)
            points[better], losses[better] = trials[better], new[better]
            damping *= np.where(better, 0.1, 20)
            if (settled | (damping > 1e4)).all():
                break
        return points, losses

    def plainest(self, points: Array, losses: Array) -> Array:
        """Of the points that tie for best, one with few negative values, as a width should be."""
        tie = losses.min() * (1 + 1e-6)
        best = min(points[losses <= tie], key=lambda point: (point < 0).sum())
        single = 1 - 2 * np.eye(len(best))
        for k in np.flatnonzero(best < 0):  # alone or with one other, as a period with its phase
            flips = np.vstack([best, best * single[k], best * single[k] * single])
            flips, flipped = self.projected(flips.clip(self.low, self.high))
            best = min(flips[flipped <= tie], key=lambda point: (point < 0).sum(), default=best)
        return np.asarray(best)


def _steps(table: Array, damping: Array, damped: Any = True) -> Array:
    """For each point's residuals and partials, the step that brings the residuals nearest to 0."""
    scale = np.abs(table).max(axis=2, keepdims=True)
    scale[scale == 0] = 1
    table = table / scale
    gram = table @ table.transpose(0, 2, 1)
    gram[~np.isfinite(gram).all(axis=(1, 2))] = 0
    diagonal = np.einsum("kii->ki", gram)[:, 1:]
    diagonal += np.maximum(diagonal, 1) * (1e-13 + damping[:, None] * damped)
    steps = np.linalg.solve(gram[:, 1:, 1:], -gram[:, 1:, :1])
    return np.asarray(steps * scale[:, :1] / scale[:, 1:])[:, :, 0]
