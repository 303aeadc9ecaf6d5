"""The search of one box: cut it up, drop the pieces that are too high, and gather what is left."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.intervals import MAY_BE_UNDEFINED, MAY_JUMP, enclosure
from symgd.graph.nodes import Node, number
from symgd.graph.stable import stabilize
from symgd.proofs.boxes import Bounder, Boxes, cut, feasible_value, joined, maybe_feasible

MAX_MINIMIZERS = 100
_SAMPLES = 20  # listed of minimizers that are too many to locate, as on a curve
_ROUND = 1024  # boxes; with fewer, the time goes on calling NumPy
_MOST_SIDES = 10_000_000  # of the boxes held at once
_NEAR = 1e-2  # in units of `BoxSearch._unit`


class BoxSearch:
    """Minimizes the first of `roots` where the others are at most 0. `pool` covers the minima."""

    def __init__(
        self,
        roots: Sequence[Node],
        inputs: Sequence[Node],
        low: Array,
        high: Array,
        polish: Callable[[Array], Array],
        tol: float,
    ) -> None:
        self.roots, self.inputs, self.polish, self.tol = roots, inputs, polish, tol
        self.bounder = Bounder(roots, inputs, low, high)
        self.low, self.high = low[:, None], high[:, None]
        self.x = low / 2 + high / 2
        self.best = math.inf  # at least the value at x, once x is feasible
        self.noise = 0.0  # by how much it may be too high
        self.scale = self.size = math.inf  # `tol` is relative to the smaller of these
        self.finest = math.inf  # a scale that suits the flattest direction too
        self.boxes, self.most = 0, _SAMPLES
        weight, unknown = np.sign(self.high - self.low), np.array([math.inf])
        self.pool = Boxes(self.low, self.high, weight, self.x[:, None], unknown, -unknown)

    @property
    def bound(self) -> float:
        return float(self.pool.bound.min(initial=self.best))

    @property
    def gap(self) -> float:
        """How close to `best` a value must be to count as the same."""
        if self.best == math.inf:
            return 0.0
        return max(self.tol * min(self.scale, self.size), 4 * self.noise)

    @property
    def closed(self) -> bool:
        return self.best < math.inf and self.bound >= self.best - self.gap

    def prove(self, budget: int) -> None:
        """Close the gap, if that many more boxes can."""
        last = self.boxes + budget
        if not self.boxes:
            self.pool = self._refine(self.pool, last)
        self._raise_bound(last - self.boxes, 1.0)
        if self.pool.bound.size and not self.closed:  # the lowest box may hold a jump or a cusp
            self.offer(self.pool.point[:, self.pool.bound.argmin()])

    def _raise_bound(self, budget: int, sharpness: float) -> None:
        """Cut the lowest boxes until none reaches this share of a gap below the best value."""
        last = self.boxes + budget
        while self.boxes + 2 <= last and self.pool.low.size <= _MOST_SIDES:
            pool, level = self.pool, self.best - max(sharpness * self.gap, 4 * self.noise)
            chosen = np.flatnonzero((pool.bound < level) & pool.weight.any(axis=0))
            if not chosen.size:
                break
            most = min(max(_ROUND // 2, pool.bound.size // 4), max(1, (last - self.boxes) // 4))
            if chosen.size > most:
                chosen = chosen[np.lexsort((pool.value[chosen], pool.bound[chosen]))[:most]]
            self._replace(chosen, last)

    def locate(self, budget: int) -> None:
        """Shrink the boxes left by a proof, which may be large, until each shows its minimizer."""
        if not self.closed:
            return
        last = self.boxes + min(budget, 40 * _ROUND)
        # Wells that differ by less than the gap can often be told apart for little more.
        self._raise_bound(min(budget, 12 * _ROUND), min(1, self.finest / self.scale))
        while True:
            pool, x = self.pool, self.x[:, None]
            shows = pool.value <= self.best + self.gap
            shows |= ((pool.low <= x) & (x <= pool.high)).all(axis=0)
            size = np.where(pool.weight > 0, (pool.high - pool.low) / self._unit(pool.point), 0)
            # Across a constraint, small boxes multiply, and the local solver does better.
            enough = np.where(shows, 1e-3, 1e-5 if self.roots[1:] else 0)
            chosen = np.flatnonzero(size.max(axis=0) > enough)
            chosen = chosen[pool.value[chosen].argsort()[: _ROUND // 2]]
            if not chosen.size or self.boxes + 4 * chosen.size > last:
                self.most = _SAMPLES if chosen.size else MAX_MINIMIZERS
                return
            self.pool = pool._replace(weight=np.where(shows, size, pool.weight))
            self._replace(chosen, last)

    def _replace(self, chosen: Any, last: int) -> None:
        parents = self.pool.pick(chosen)
        children = self._refine(parents, last)
        np.maximum(children.bound, parents.bound.min(), out=children.bound)
        stays = self.pool.bound <= self.best
        stays[chosen] = False
        self.pool = joined([self.pool.pick(stays), children]) if stays.any() else children

    def _refine(self, parents: Boxes, last: int) -> Boxes:
        """The pieces of these boxes that may hold a minimizer. Their points may improve `best`."""
        count = parents.bound.size
        pieces = min(max(_ROUND // count, 4), (last - self.boxes) // count)
        low, high = cut(parents, pieces.bit_length() - 1 if parents.weight.any() else 0)
        before, self.boxes = self.boxes, self.boxes + low.shape[1]
        boxes = self.bounder.bound(low, high, self.best)
        value = float(boxes.value.min(initial=math.inf))
        if value < self.best:
            clearly = value < self.best - self.gap
            self.x, self.best = boxes.point[:, boxes.value.argmin()], value
            if clearly:
                self.offer(self.polish(self.x))
                self._measure()
        elif self.best == math.inf and boxes.bound.size and self.boxes >= 2 * before:
            self.offer(self.polish(boxes.point[:, boxes.bound.argmin()]))
        return boxes.pick(boxes.bound <= self.best)

    def offer(self, x: Array) -> None:
        """Move to x, or beside it, if that is surely feasible and no worse."""
        first = self.best == math.inf
        x, floor, value = self._settle(x, self.x)
        if value <= self.best and value < math.inf:
            self.x, self.best, self.noise = x, value, value - floor
            if first:
                self._measure()

    def _settle(self, x: Array, inside: Array) -> tuple[Array, float, float]:
        """The best of x and its neighbours that is surely feasible, and the ends of its value.

        A solver ends on a constraint, an edge or a kink only roughly. So the neighbours are x
        rounded, and points further in.
        """
        rounded = [x.round(digits) for digits in (0, 3, 6, 9, 12)]
        ways = [inside - x, *([self.bounder.inward(x)] if self.roots[1:] else [])]
        steps = 4.0 ** np.arange(-26, 1)[:, None]
        points = np.vstack([*rounded, x, *[x + steps * way for way in ways]]).T
        points = np.fmin(np.fmax(points, self.low), self.high)
        root, *constraints = self.bounder.values(points, points)
        values = feasible_value(root, *constraints)
        floors = np.where(maybe_feasible(root, *constraints), root.low, math.inf)
        # Rounding errors leave it open whether a point on an edge is inside, and blur a cusp.
        lowest = floors[: len(rounded) + 1].min()
        level = lowest + self.tol / 100 * max(1, abs(lowest))
        if values.min() > level:
            hopeful = int(np.argmax(floors <= level))
            floors[hopeful], values[hopeful] = self._exactly(points[:, hopeful])
        k = int(values.argmin())
        return points[:, k], float(floors[k]), float(values[k])

    def _exactly(self, x: Array) -> tuple[float, float]:
        """Ends for the value at a point read as decimals, with no rounding in + - * /."""
        point = dict(zip(self.inputs, map(number, x.tolist()), strict=True))
        folded = [stabilize(root, point) for root in self.roots]
        values = enclosure(folded, self.inputs)(x[:, None], x[:, None])
        return float(values[0].low[0]), float(feasible_value(*values)[0])

    def _unit(self, x: Array) -> Array:
        """A length for each variable that is on the scale of a well around these columns."""
        return np.minimum((self.high - self.low) / 4, np.maximum(1, np.abs(x)))

    def _measure(self) -> None:
        """The scale is the size of the best value, or less if the formula varies less around it."""
        x = self.x[:, None]
        steps = np.diag(0.618 * self._unit(x)[:, 0])
        points = np.clip(np.hstack([x + steps, x - steps]), self.low, self.high)
        root = self.bounder.values(points, points)[0]
        changes = np.maximum(root.low - self.best, self.best - self.noise - root.high)
        changes = np.where(root.state < MAY_BE_UNDEFINED, changes, 0).reshape(2, -1).max(axis=0)
        size = abs(self.best)
        felt = changes[changes > 0].tolist() or [min(size, 1) + 1e-300]
        self.scale = min(max(1, size), max(felt))
        self.finest = min(*felt, max(size, 1e-8 * self.scale))

    def minimizers(self) -> list[Array]:
        """One point for each cluster of those that are as low as the best."""
        pool = self.pool.pick(self.pool.value.argsort())
        shown = pool.value <= self.best + self.gap
        found, points = [self.x], pool.point[:, shown][:, : self.bounder.batch]
        while len(found) < self.most and points.size:
            points = points[:, ~self._level(found[-1], points)]
            if points.size:
                found += self._sharpened(points[:, 0]) or [points[:, 0]]
                points = points[:, 1:]
        # A minimizer at a cusp or on an edge may be shown by no point of its boxes.
        points = pool.point[:, ~shown & self.closed]
        for x in found:
            points = points[:, ~self._near(x, points)]
        for _ in range(self.most - len(found)):
            if not points.size:
                break
            others = np.array(found).T
            found += [x for x in self._sharpened(points[:, 0]) if not self._level(x, others).any()]
            points = points[:, ~self._near(points[:, 0], points)]
        return found

    def _level(self, x: Array, others: Array) -> Any:
        """Whether the straight way from x to each of the others stays as low as they are."""
        shares = 0.1459, 0.382, 0.5, 0.7639
        way = np.hstack([x[:, None] + share * (others - x[:, None]) for share in shares])
        root, *constraints = self.bounder.values(way, way)
        low = (root.low <= self.best + 2 * self.gap).reshape(len(shares), -1).all(axis=0)
        inside = maybe_feasible(root, *constraints).reshape(len(shares), -1).all(axis=0)
        return low & (inside | self._near(x, others))

    def _near(self, x: Array, others: Array) -> Any:
        return (np.abs(others - x[:, None]) <= _NEAR * self._unit(x[:, None])).all(axis=0)

    def _sharpened(self, start: Array) -> list[Array]:
        """The global minimizer beside `start`, if there is one."""
        x, _, value = self._settle(self.polish(start), start)
        return [x] if value <= self.best + self.gap and self._near(start, x[:, None])[0] else []

    def obstacle(self) -> str:
        """Why the gap is not closed."""
        worst = self.pool.pick(self.pool.bound.argmin(axis=0, keepdims=True))
        pairs = list(zip(self.inputs, worst.point[:, 0].round(12) + 0.0, strict=True))
        place = ", ".join(f"{name.data} = {value:.6g}" for name, value in pairs[:6])
        small = (worst.high - worst.low <= _NEAR * (self.high - self.low)).all()
        if small and worst.bound[0] == -math.inf:
            return f"the formula has a pole, 0/0 or an overflow near {place}"
        if worst.weight.any():
            return "the budget of boxes ran out"
        if self.best == math.inf:
            return "no point could be shown to be feasible"
        state = np.max(self.bounder.values(worst.low, worst.high)[0].state)
        if state >= MAY_JUMP:
            cause = "jumps" if state == MAY_JUMP else "meets a pole or the edge of its domain"
            return f"the formula {cause} near {place}"
        return f"rounding errors leave the value or the feasibility open near {place}"
