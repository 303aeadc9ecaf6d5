"""The waves in a model: the frequencies that the data suggest, and those that they cannot tell.

A wave is known by the rate at which its phase turns along a column, however that is spelled.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator

from symgd.arithmetic.floats import Array
from symgd.fitting.curves import Parts, Table, same_curve, tabulate
from symgd.fitting.grids import grid_step
from symgd.fitting.model import Model
from symgd.fitting.spectra import Spectrum
from symgd.graph import ops
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import ZERO, Node, substitute, symbol, walk
from symgd.graph.structure import symbols

# For each periodic function, the sum of any two phases that mirror each other.
_MIRRORS = {ops.SIN: math.pi, ops.COS: 0.0, ops.TAN: 0.0}
_JITTER = 0.15  # of a step; the months of a calendar are that even
_OVERTONES = 0.3  # the share of guesses that take a peak for twice the rate, as that of sin^2 is
_TIMES, _ROWS = 1 << 16, 1 << 10  # rows that show the grid, and rows that compare two curves
_TIE = 0.1  # curves that differ by this share of the scatter change the loss by about 1%


@dataclass(frozen=True)
class Wave:
    """The rate of its phase along `column` is a power of one parameter: a frequency or a period."""

    model: Model
    column: str
    place: int  # of that parameter
    power: float
    _rate: Table

    @cached_property
    def step(self) -> float:
        """The step of the grid that the times lie on, or 0."""
        return grid_step(self.model.data[self.column], _JITTER)

    def rates(self, points: Array) -> Array:
        return np.asarray(self._rate(points, self.model.on_rows([0]))[:, 0, 0])

    def tuned(self, points: Array, rates: Array) -> Array:
        """The points, one to a row, with the parameter changed to give these rates."""
        points = points.copy()
        points[:, self.place] = 1
        ratios = rates / self.rates(points)
        points[:, self.place] = np.sign(ratios) * np.abs(ratios) ** (1 / self.power)
        return points

    def band(self, x: Array, low: Array, high: Array) -> tuple[float, float]:
        """The least and the greatest size of the rate that the bounds allow."""
        ends = np.array([low[self.place], high[self.place]])
        sizes = np.array([np.abs(np.clip(0, *ends)), np.abs(ends).max()])
        unit = np.where(np.arange(len(x)) == self.place, 1.0, x)
        slowest, fastest = np.sort(np.abs(self.rates(unit[None])) * sizes**self.power)
        return (slowest, fastest) if slowest < fastest else (0.0, math.inf)

    def at_peaks(
        self, points: Array, signal: Array, box: Array, most_bins: int, random: Generator
    ) -> tuple[Array, float]:
        """The points tuned to peaks in a signal's spectrum, and the share of the strongest."""
        times, count = self.model.data[self.column], len(points)
        slowest, fastest = self.band(points[0], box[0], box[1])
        spectrum = Spectrum.of(times, signal, self.step, (2 * slowest, 2 * fastest), most_bins)
        rates, strongest = spectrum.peaks(slowest, fastest)
        halves = (spectrum.peaks(2 * slowest, 2 * fastest)[0] if slowest else rates) / 2
        ranks, overtone = random.geometric(0.4, count) - 1, random.random(count) < _OVERTONES
        drawn = np.where(overtone, halves[ranks % len(halves)], rates[ranks % len(rates)])
        drawn += random.normal(0, spectrum.unit / 2, count)
        tuned = self.tuned(points, np.abs(drawn) * random.choice([1, 1, 1, -1], count))
        inside = ((box[0] <= tuned) & (tuned <= box[1])).all(axis=1, keepdims=True)
        return np.where(inside, tuned, points), strongest


def find_waves(model: Model, free: Any) -> list[Wave]:
    """One wave for each free parameter that sets a rate."""
    found: dict[int, Wave] = {}
    for phase in _phases(model):
        for column in model.columns_in(phase):
            (rate,) = substitute(gradient(phase, [symbol(column)]), {symbol(column): ZERO})
            if model.columns_in(rate) or not np.ptp(model.data[column]):
                continue
            table, inside = tabulate(model, [rate]), symbols([rate])
            for k in (k for k in np.flatnonzero(free).tolist() if model.parameters[k] in inside):
                points = np.tile(np.linspace(0.1, 0.2, len(free)), (3, 1))
                points[:, k] *= [1, 2, 4]
                rates = table(points, model.on_rows([0]))[:, 0, 0]
                power, again = np.log2(rates[1:] / rates[:-1])
                if power and math.isclose(power, again):
                    found.setdefault(k, Wave(model, column, k, power, table))
                    break
    return list(found.values())


def _phases(model: Model) -> dict[Node, float]:
    periodic = (node for node in walk([model.right]) if node.op in _MIRRORS)
    return {node.args[0]: _MIRRORS[node.op] for node in periodic}


def wrapped(model: Model, x: Array, low: Array, high: Array) -> Array:
    """The same curve with each phase near 0 or inside its bounds, and its amplitude positive."""
    for phase in _phases(model):
        model = model.sample(_ROWS)
        for k, partial in enumerate(gradient(phase, model.parameters)):
            if partial is ZERO or model.columns_in(partial) or low[k] == high[k]:
                continue
            table = tabulate(model, [model.residual, partial])
            residuals, per_unit = table(x[None], model)[0]
            turn = 2 * np.pi / np.abs(per_unit[0])
            # Half a turn makes up for the sign of an amplitude.
            trials = np.vstack([(x * (1 - 2 * np.eye(len(x))))[(x < 0) & (-x <= high)], x])
            trials[:-1, k] = x[k] + turn / 2
            middle = np.clip(0, low[k] + turn / 2, high[k] - turn / 2)
            trials[:, k] -= turn * np.round((trials[:, k] - middle) / turn)
            trials = trials[(low[k] <= trials[:, k]) & (trials[:, k] <= high[k])]
            same = same_curve(model, residuals, table(trials, model)[:, 0], _TIE**3)
            x = next(iter(trials[same]), x)
    return x


def unaliased(model: Model, x: Array, start: Array, low: Array, high: Array) -> Array:
    """The same curve on the rows, with each wave as slow as it can be.

    A wave whose parameter has a number in `start`, and not NaN, is kept as near to that instead.
    """
    if not _phases(model):
        return x
    rows = model.sample(_ROWS)
    for wave in find_waves(model.sample(_TIMES), low < high):
        home = wave.rates(np.where(np.isnan(start), x, start)[None])[0]
        home = 0.0 if np.isnan(start[wave.place]) else home
        for rate, mirrored in _aliases(wave, x, home, low, high):
            trial = _retuned(wave, rows, x, rate, mirrored, low < high)
            trial = wrapped(rows, trial, low, high).clip(low, high)
            before, after = tabulate(rows, [rows.residual])(np.array([x, trial]), rows)[:, 0]
            if same_curve(rows, before, after, _TIE):
                x = trial
                break
    return x


def _aliases(
    wave: Wave, x: Array, home: float, low: Array, high: Array
) -> Iterator[tuple[float, bool]]:
    """Rates that may tie with that of x and are nearer to `home`, and whether each is mirrored."""
    (rate,) = wave.rates(x[None])
    if not math.isfinite(rate + home):
        return
    found = {(-rate, True)}
    if wave.step:
        half_turn = math.pi / wave.step  # all that sin^2 needs from one row to the next
        nearest = np.clip(abs(home), *wave.band(x, low, high))
        for (base, mirrored), aim in product([(rate, False), (-rate, True)], [nearest, -nearest]):
            turns = np.round((aim - base) / half_turn) + np.arange(-2, 3)
            found |= {(alias, mirrored) for alias in (base + half_turn * turns).tolist()}
    sign = home or wave.rates(np.abs(x)[None])[0]

    def distance(alias: float) -> tuple[float, bool]:
        return float(f"{abs(abs(alias) - abs(home)):.9g}"), alias * sign < 0

    for alias, mirrored in sorted(found, key=lambda pair: (distance(pair[0]), pair)):
        value = wave.tuned(x[None], np.array([alias]))[0, wave.place]
        if distance(alias) < distance(rate) and low[wave.place] <= value <= high[wave.place]:
            yield alias, mirrored


def _retuned(wave: Wave, rows: Model, x: Array, rate: float, mirrored: bool, free: Any) -> Array:
    """x with a new rate, and the phases and amplitudes that keep the curve on the first row."""
    tuned, phases = wave.tuned(x[None], np.array([rate]))[0], _phases(rows)
    parts = Parts(rows, free & (np.arange(len(x)) != wave.place))
    targets, turned = parts.values(x, rows), parts.values(tuned, rows)
    for k, node in enumerate(parts.nodes):
        if node in phases and rows.parameters[wave.place] in symbols([node]):
            first = phases[node] - targets[k, 0] if mirrored else targets[k, 0]
            targets[k] = turned[k] - turned[k, 0] + first
    return parts.matched(tuned, rows, targets)
