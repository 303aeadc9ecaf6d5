"""The lines in a model's spectrum, and the rates of its waves that put them on given peaks.

A product of waves has its lines at the sum and the difference of their rates. So every line is a
linear function of the rates, and placing as many lines as there are waves is a linear system.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import product
from operator import add
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator

from symgd.arithmetic.floats import Array
from symgd.fitting.curves import tabulate
from symgd.fitting.model import SIGMA
from symgd.fitting.spectra import Spectrum, fringes, peaks_near, spectra_of
from symgd.fitting.waves import Wave, is_shift, phase_rates
from symgd.graph import ops
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import ADD, DIV, MUL, NEG, SUB, WHERE, Node, walk

Orders: TypeAlias = set[tuple[int, ...]]  # for each line, how many times it holds each phase

_MOST_FACTORS = 128  # lines of a factor that go into a product, the lowest orders first


class Lines:
    """Those of the waves along one column, at `slopes @ rates + offsets`.

    The offsets come from rates that are fixed, and are read at the point x.
    """

    def __init__(self, waves: list[Wave], x: Array, low: Array, high: Array) -> None:
        self.waves, self.low, self.high = waves, low, high
        self.model, self.column = waves[0].model, waves[0].column
        self.places = [wave.place for wave in waves]
        self._phases = phase_rates(self.model, self.column)
        unit = 1 / np.ptp(self.model.data[self.column])
        probes = 1 + np.eye(len(waves) + 1, len(waves), -1)
        points = self._with_rates(np.tile(x, (len(probes), 1)), unit * probes)
        rates = tabulate(self.model, [*self._phases.values()])(points, self.model.on_rows([0]))
        lines = _orders(self.model.right, [*self._phases]) @ np.nan_to_num(rates[:, :, 0].T / unit)
        slopes = lines[:, 1:] - lines[:, :1]
        lines = np.c_[slopes, lines[:, 0] - slopes.sum(axis=1)].round(4)
        # Each line comes with its mirror image, and some do not move with any wave.
        leading = lines[np.arange(len(lines)), (lines[:, :-1] != 0).argmax(axis=1)]
        lines = np.unique(lines[leading > 0], axis=0)
        self.slopes, self.offsets = lines[:, :-1], unit * lines[:, -1]
        self._bands = self._reach(np.array([wave.band(x, low, high) for wave in waves]))

    def _reach(self, bands: Array) -> list[tuple[float, float]]:
        """The least and the greatest size of each line's rate, from those of the waves."""
        reach = []
        for slopes, offset in zip(np.abs(self.slopes), np.abs(self.offsets), strict=True):
            least, most = np.vstack([(slopes[:, None] * bands)[slopes > 0], [offset, offset]]).T
            others = np.where(np.eye(len(most)), 0, most).sum(axis=1)
            reach.append((max(0.0, *(least - others)), most.sum()))
        return reach

    def at_peaks(
        self, points: Array, signal: Array, most_bins: int, kept: float, random: Generator
    ) -> tuple[Array, float]:
        """The points with lines at peaks in a signal's spectrum, and the share of the strongest.

        One line of each point is moved, and each other stays with the probability `kept`.
        """
        times, step = self.model.data[self.column], self.waves[0].step
        spectra = spectra_of(times, signal, step, np.max(self._bands, axis=0), most_bins)
        drawn, shares = zip(*(self._drawn(s, len(points), random) for s in spectra), strict=True)
        targets = np.choose(np.arange(len(points))[:, None] % len(drawn), drawn)
        moves = targets - (self._positions(points))
        # Overtones are mostly weaker than their waves, so they are less often the ones placed.
        rarity = np.abs(self.slopes).sum(axis=1) ** 2
        order = random.exponential(rarity, moves.shape).argsort(axis=1)
        moves = np.take_along_axis(moves, order, axis=1)
        moves[:, 1:][random.random(moves[:, 1:].shape) < kept] = 0
        return self._moved(points, order, moves), max(shares)

    def _drawn(self, spectrum: Spectrum, count: int, random: Generator) -> tuple[Array, float]:
        """Rows with a peak for each line, mostly strong ones, and the share of the strongest."""
        peaks = {band: spectrum.peaks(*band) for band in {*self._bands}}
        ranks = random.geometric(0.4, (len(self._bands), count)) - 1
        drawn = [peaks[b][0].take(r, mode="wrap") for b, r in zip(self._bands, ranks, strict=True)]
        rates = np.abs(drawn + random.normal(0, spectrum.unit / 2, ranks.shape))
        rates *= random.choice([1, 1, 1, -1], ranks.shape)
        return rates.T, max(share for _, share in peaks.values())

    @property
    def signal(self) -> Array:
        """The response. A formula names none, so any other column stands in for it."""
        data, response = self.model.data, self.model.response
        others = (values for name, values in data.items() if name not in (self.column, SIGMA))
        return next(others, data[self.column]) if response is None else response

    @cached_property
    def fringes(self) -> Array:
        return fringes(self.model.data[self.column])

    def at_fringes(self, x: Array, count: int, random: Generator) -> Array:
        """Points that differ from x in one line, by about `count` fringes either way.

        A line that is on a fringe of the right rate is a fringe away from it. One that is not
        has the right rate among the peaks of the data around it.
        """
        times, reach = self.model.data[self.column], self.fringes.max()
        comb, lines = np.outer([1, -1], self.fringes[:count]).ravel(), len(self.slopes)
        chosen, found = random.permutation(lines)[: 2 * len(self.waves)], []
        for line, rate in zip(chosen, self._positions(x[None])[0, chosen], strict=True):
            steps = np.append(comb, peaks_near(times, self.signal, rate, reach)[: count // 2])
            order = (random.random((len(steps), lines)) - np.eye(lines)[line]).argsort(axis=1)
            moves = np.outer(steps, np.eye(lines)[0])
            found.append(self._moved(np.tile(x, (len(steps), 1)), order, moves))
        return self._in_phase(np.vstack(found), x)

    def _moved(self, points: Array, order: Any, moves: Array) -> Array:
        """The points with the first lines in their `order` moved, as many as there are waves."""
        count = len(self.waves)
        changes = np.linalg.pinv(self.slopes[order[:, :count]]) @ moves[:, :count, None]
        tuned = self._with_rates(points, self._rates(points) + changes[:, :, 0])
        return np.where((self.low <= tuned) & (tuned <= self.high), tuned, points)

    def _in_phase(self, points: Array, x: Array) -> Array:
        """The points, shifted so that their waves are in step with those of x on the middle row."""
        model = self.model
        middle = model.on_rows([np.argsort(model.data[self.column])[model.rows // 2]])
        for phase in self._phases:
            for k, partial in enumerate(gradient(phase, model.parameters)):
                if is_shift(model, partial) and self.low[k] < self.high[k]:
                    table = tabulate(model, [phase, partial])
                    phases, per_unit = table(np.vstack([x, points]), middle)[:, :, 0].T
                    points[:, k] -= np.angle(np.exp(1j * (phases[1:] - phases[0]))) / per_unit[1:]
        return points.clip(self.low, self.high)

    def _positions(self, points: Array) -> Array:
        return np.asarray(self._rates(points) @ self.slopes.T + self.offsets)

    def _rates(self, points: Array) -> Array:
        return np.transpose([wave.rates(points) for wave in self.waves])

    def _with_rates(self, points: Array, rates: Array) -> Array:
        for wave, rate in zip(self.waves, rates.T, strict=True):
            points = wave.tuned(points, rate)
        return points


def find_lines(waves: list[Wave], x: Array, low: Array, high: Array) -> list[Lines]:
    """The lines along each column that has any."""
    columns = dict.fromkeys(wave.column for wave in waves)
    found = (Lines([w for w in waves if w.column == column], x, low, high) for column in columns)
    return [lines for lines in found if len(lines.slopes)]


def _orders(root: Node, phases: list[Node]) -> Array:
    """The main lines of a formula, one to a row, as multiples of the phases."""
    units = dict(zip(phases, np.eye(len(phases), dtype=int), strict=True))
    steady: Orders = {(0,) * len(phases)}
    orders: dict[Node, Orders] = {}
    for node in walk([root]):
        args = [orders[arg] for arg in node.args]
        if node.op in (ADD, SUB, NEG, WHERE):
            orders[node] = set().union(*args)
        elif node.op in (MUL, DIV):
            orders[node] = _mixed(args[0], args[1] if node.op is MUL else _distorted(args[1]))
        elif node.op in (ops.SIN, ops.COS, ops.TAN) and node.args[0] in units:
            own = {tuple(sign * units[node.args[0]]) for sign in (1, -1)}
            orders[node] = _mixed(_distorted(own) if node.op is ops.TAN else own, args[0])
        else:
            orders[node] = _distorted(steady.union(*args))
    return np.array(sorted(orders[root]))


def _mixed(these: Orders, those: Orders) -> Orders:
    """The lines of a product."""
    return {tuple(map(add, a, b)) for a, b in product(_lowest(these), _lowest(those))}


def _distorted(orders: Orders) -> Orders:
    """The lines of a curved function, up to the square in its series."""
    return orders | _mixed(orders, orders)


def _lowest(orders: Orders) -> Iterable[tuple[int, ...]]:
    return sorted(orders, key=lambda line: (sum(map(abs, line)), line))[:_MOST_FACTORS]
