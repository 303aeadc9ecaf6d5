"""The waves in a model: their rates and phases, and those that the data cannot tell apart.

A wave is known by the rate at which its phase turns along a column, however that is spelled.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.fitting.curves import Parts, Table, same_curve, tabulate
from symgd.fitting.grids import JITTER, grid_step
from symgd.fitting.model import Model
from symgd.graph import ops
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import ONE, ZERO, Node, substitute, symbol, walk
from symgd.graph.structure import symbols

# For each periodic function, the sum of any two phases that mirror each other.
_MIRRORS = {ops.SIN: math.pi, ops.COS: 0.0, ops.TAN: 0.0}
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
        return grid_step(self.model.data[self.column], JITTER)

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


def find_waves(model: Model, free: Any) -> list[Wave]:
    """One wave for each free parameter that sets a rate."""
    found: dict[int, Wave] = {}
    for column in model.columns_in(model.right):
        for rate in phase_rates(model, column).values():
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


def phase_rates(model: Model, column: str) -> dict[Node, Node]:
    """The rate of each phase that turns along a column, less any wave that modulates it."""
    rates, time = {}, symbol(column)
    for phase in _phases(model):
        inner = (node for node in walk([phase]) if node.op in _MIRRORS)
        (carrier,) = substitute([phase], {n: ONE for n in inner if column in model.columns_in(n)})
        if column in model.columns_in(carrier) and np.ptp(model.data[column]):
            (rate,) = substitute(gradient(carrier, [time]), {time: ZERO})
            if not model.columns_in(rate):
                rates[phase] = rate
    return rates


def is_shift(model: Model, partial: Node) -> bool:
    """Whether a parameter with this derivative of a phase turns it equally on all rows."""
    return partial is not ZERO and not model.columns_in(partial)


def _phases(model: Model) -> dict[Node, float]:
    periodic = (node for node in walk([model.right]) if node.op in _MIRRORS)
    return {node.args[0]: _MIRRORS[node.op] for node in periodic}


def wrapped(model: Model, x: Array, low: Array, high: Array) -> Array:
    """The same curve with each phase near 0 or inside its bounds, and its amplitude positive."""
    for phase in _phases(model):
        model = model.sample(_ROWS)
        for k, partial in enumerate(gradient(phase, model.parameters)):
            if not is_shift(model, partial) or low[k] == high[k]:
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
