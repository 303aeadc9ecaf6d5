"""Branch and bound: the global minimum on a box, with a proof."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from symgd.arithmetic.floats import Array, on_arrays
from symgd.arithmetic.intervals import (
    MAY_BE_UNDEFINED,
    MAY_JUMP,
    add,
    between,
    enclosure,
    lacks_rule,
)
from symgd.graph.nodes import Node, number, walk
from symgd.graph.stable import stabilize
from symgd.graph.tape import Tape
from symgd.methods.boxes import Bounder, Boxes, cut, feasible_value, joined
from symgd.methods.tightening import split_constant, tighten

MAX_BOXES = 2_000_000
MAX_MINIMIZERS = 100
_ROUND = 1024  # boxes; with fewer, the time goes on calling NumPy
_MOST_SIDES = 10_000_000  # of the boxes held at once
_MOST_POLISHES = 12
_NEAR = 1e-3  # in units of `_Search.unit`


@dataclass(frozen=True)
class Search:
    """What a search found. `lower_bound` holds whether or not the minimum is `proved`."""

    minimizers: list[Array]  # best first, one for each cluster; none if no point was feasible
    value: float  # at the first of them
    lower_bound: float
    proved: bool
    infeasible: bool  # proved to hold no point that is feasible and where the formula is defined
    boxes: int
    obstacle: str  # why it is not proved; empty if it is, or if it is infeasible


def branch_and_bound(
    root: Node,
    inputs: Sequence[Node],
    low: Array,
    high: Array,
    *,
    polish: Callable[[Array], Array],
    constraints: Sequence[Node] = (),
    tol: float = 1e-8,
    max_boxes: int = MAX_BOXES,
    incumbent: Array | None = None,
) -> Search:
    """The least value of `root` between `low` and `high`, where no constraint is above 0.

    `polish` is a local solver, and `incumbent` a good point. Neither is taken on trust.

    >>> from symgd.graph.nodes import symbol
    >>> x = symbol("x")
    >>> found = branch_and_bound((x**2 - 4) ** 2, [x], -9 * np.ones(1), np.ones(1), polish=np.copy)
    >>> found.proved, found.minimizers
    (True, [array([-2.])])
    """
    for name, first, last in zip(inputs, low.tolist(), high.tolist(), strict=True):
        if not 0 <= last - first < math.inf:
            raise ValueError(f"a global search needs finite bounds on {name.data}, low before high")
    if not max_boxes >= 1:
        raise ValueError(f"max_boxes must be at least 1, not {max_boxes}")
    roots = [root, *constraints]
    with np.errstate(all="ignore"):
        for node in walk(roots):
            if node.args and lacks_rule(node.op):
                minimizers, value = _guess(roots, inputs, low, high, polish, incumbent)
                obstacle = f"{node.op.name} has no interval rule"
                return Search(minimizers, value, -math.inf, False, False, 0, obstacle)
        return _Search(roots, inputs, low, high, polish, tol, int(max_boxes)).run(incumbent)


def _guess(
    roots: Sequence[Node],
    inputs: Sequence[Node],
    low: Array,
    high: Array,
    polish: Callable[[Array], Array],
    incumbent: Array | None,
) -> tuple[list[Array], float]:
    """The best of a few local solves from the lowest of many points, judged in floats."""
    evaluate = on_arrays(Tape(inputs, roots))

    def values(points: Array) -> Array:
        value, *constraints = evaluate(list(points.T))
        feasible = np.isfinite(value) & np.ones(len(points), bool)
        for constraint in constraints:
            feasible &= constraint <= 1e-9
        return np.where(feasible, value, np.inf)

    points = np.random.default_rng(0).uniform(low, high, (_ROUND, len(inputs)))
    starts = [*points[values(points).argsort()[:4]], *([] if incumbent is None else [incumbent])]
    points = np.clip([*starts, *map(polish, starts)], low, high)
    found = values(points)
    return [points[found.argmin()]] if found.min() < math.inf else [], float(found.min())


class _Search:
    """One search. It works on the formula less its added constant, which would drown digits."""

    def __init__(
        self,
        roots: Sequence[Node],
        inputs: Sequence[Node],
        low: Array,
        high: Array,
        polish: Callable[[Array], Array],
        tol: float,
        max_boxes: int,
    ) -> None:
        root, *constraints = tighten(roots)
        varying, self.offset = split_constant(root)
        self.roots, self.inputs = [varying, *constraints], inputs
        self.bounder = Bounder(self.roots, inputs, low, high)
        self.low, self.high, self.polish = low, high, polish
        self.tol, self.max_boxes = tol, max_boxes
        self.boxes = self.polishes = 0
        self.x = low / 2 + high / 2
        self.best = math.inf  # at least the value at x, once x is feasible
        self.noise = 0.0  # by how much it may be too high
        self.gap = 0.0  # how close below it a bound must come

    def run(self, incumbent: Array | None) -> Search:
        if incumbent is not None:
            self.offer(incumbent, self.x)
        pool = self.prove()
        bound = min(pool.bound.min(initial=math.inf), self.best)
        if bound == math.inf:
            return Search([], math.inf, math.inf, False, True, self.boxes, "")
        closed = self.best < math.inf and bound >= self.best - self.gap
        minimizers = self.minimizers(pool, closed) if self.best < math.inf else []
        value = self.best - self.noise / 2 + float(self.offset.low[0] / 2 + self.offset.high[0] / 2)
        ends = add(between(np.array([bound]), np.array([self.best])), self.offset)
        lower_bound = min(float(ends.low[0]), value)
        proved = closed and ends.high[0] - lower_bound <= self.tol * max(1, abs(value)) < math.inf
        obstacle = "" if proved else self.obstacle(pool, closed)
        return Search(minimizers, value, lower_bound, bool(proved), False, self.boxes, obstacle)

    def prove(self) -> Boxes:
        """Cut the lowest boxes until none reaches below the best value. Returns those left."""
        low, high = self.low[:, None], self.high[:, None]
        pool = self.refine(low, high, (high > low) * 1.0)
        while self.boxes + 2 <= self.max_boxes and pool.low.size <= _MOST_SIDES:
            is_open = (pool.bound < self.best - self.gap) & pool.weight.any(axis=0)
            chosen = np.flatnonzero(is_open)
            if not chosen.size:
                break
            most = max(_ROUND // 2, pool.bound.size // 4)
            most = min(most, max(1, (self.max_boxes - self.boxes) // 4))
            if chosen.size > most:
                chosen = chosen[np.lexsort((pool.value[chosen], pool.bound[chosen]))[:most]]
            parents = pool.pick(chosen)
            children = self.refine(parents.low, parents.high, parents.weight)
            np.maximum(children.bound, parents.bound.min(), out=children.bound)
            stays = pool.bound <= self.best
            stays[chosen] = False
            pool = joined([pool.pick(stays), children]) if stays.any() else children
        return pool

    def refine(self, low: Array, high: Array, weight: Array) -> Boxes:
        """The pieces of these boxes that may hold a minimizer. Their points may improve `best`."""
        parents = low.shape[1]
        pieces = min(max(_ROUND // parents, 4), (self.max_boxes - self.boxes) // parents)
        low, high = cut(low, high, weight, pieces.bit_length() - 1 if weight.any() else 0)
        before, self.boxes = self.boxes, self.boxes + low.shape[1]
        boxes = self.bounder.bound(low, high, self.best)
        if boxes.value.min(initial=math.inf) < self.best:
            self.improve(boxes.point[:, boxes.value.argmin()], float(boxes.value.min()))
        elif self.best == math.inf and boxes.bound.size and self.boxes >= 2 * before:
            start = boxes.point[:, boxes.bound.argmin()]
            self.offer(self.polish(start.copy()), start)
        return boxes.pick(boxes.bound <= self.best)

    def improve(self, x: Array, value: float) -> None:
        """Move to a feasible point with a lower value, and on downhill if it is clearly lower."""
        clearly = value < self.best - self.gap
        self.x, self.best = x, value
        if clearly:
            self.polishes += 1
            self.offer(self.polish(x.copy()) if self.polishes <= _MOST_POLISHES else x, x)

    def offer(self, x: Array, inside: Array) -> None:
        """Move to the best of x and its neighbours that is surely feasible, if it is no worse.

        A solver ends on a constraint or a kink only roughly. So the neighbours are x rounded, and
        points on the way to `inside`.
        """
        rounded = [x.round(digits) for digits in (0, 3, 6, 9, 12)]
        way = x + (inside - x) * 4.0 ** np.arange(-26, 1)[:, None]
        points = np.fmin(np.fmax([*rounded, x, *way], self.low), self.high).T
        root, *constraints = self.bounder.values(points, points)
        values, floors = feasible_value(root, *constraints), root.low.copy()
        # Rounding errors leave it open whether a point on an edge is inside, and blur a cusp.
        hopeful = int(floors[: len(rounded) + 1].argmin())
        if min(values.min(), self.best) - floors[hopeful] > self.tol / 100 * max(
            1, abs(floors[hopeful])
        ):
            floors[hopeful], values[hopeful] = self.exactly(points[:, hopeful])
        k = int(values.argmin())
        if values[k] <= self.best and values[k] < math.inf:
            self.x, self.best = points[:, k], float(values[k])
            self.noise = float(values[k] - floors[k])
            self.gap = max(self.tol / 2 * self.scale(), 4 * self.noise)

    def exactly(self, x: Array) -> tuple[float, float]:
        """Ends for the value at a point read as decimals, with no rounding in + - * /."""
        point = dict(zip(self.inputs, map(number, x.tolist()), strict=True))
        folded = [stabilize(root, point) for root in self.roots]
        values = enclosure(folded, self.inputs)(x[:, None], x[:, None])
        return float(values[0].low[0]), float(feasible_value(*values)[0])

    def unit(self, x: Array) -> Array:
        """A length for each variable that is on the scale of a well around these columns."""
        return np.minimum((self.high - self.low)[:, None] / 4, np.maximum(1, np.abs(x)))

    def scale(self) -> float:
        """What `tol` is relative to: the size of the value, or less if the formula varies less."""
        x = self.x[:, None]
        steps = np.diag(0.618 * self.unit(x)[:, 0])
        points = np.clip(np.hstack([x + steps, x - steps]), self.low[:, None], self.high[:, None])
        root = self.bounder.values(points, points)[0]
        changes = np.maximum(root.low - self.best, self.best - self.noise - root.high)
        changes = np.where(root.state < MAY_BE_UNDEFINED, changes, 0).reshape(2, -1).max(axis=0)
        size = min(abs(self.best), abs(self.best + self.offset.high[0]))
        return float(min(max(1, size), min(changes[changes > 0], default=min(size, 1))))

    def minimizers(self, pool: Boxes, closed: bool) -> list[Array]:
        """One point for each cluster of those that are as low as the best."""
        found = self.locate(pool) if closed else pool
        found = found.pick(found.value <= self.best + self.gap)
        points = np.hstack([self.x[:, None], found.point[:, found.value.argsort()[:_ROUND]]])
        leaders = []
        while points.size and len(leaders) < MAX_MINIMIZERS:
            leaders.append(points[:, 0])
            points = points[:, 1:]
            if points.size:
                points = points[:, ~self.level(leaders[-1][:, None], points)]
        polished = [self.sharpened(x) for x in leaders[1 : 2 * _MOST_POLISHES]]
        return [x + 0.0 for x in (leaders[0], *polished, *leaders[2 * _MOST_POLISHES :])]

    def locate(self, pool: Boxes) -> Boxes:
        """Shrink the boxes left by a proof, which may be large, until each shows its minimizer."""
        done, last = [], min(self.max_boxes, self.boxes + 40 * _ROUND)
        while True:
            x = self.x[:, None]
            shows = pool.value <= self.best + self.gap
            shows |= ((pool.low <= x) & (x <= pool.high)).all(axis=0)
            size = np.fmax((pool.high - pool.low) / self.unit(pool.point), 0)
            unfinished = ~(shows & (size <= _NEAR).all(axis=0)) & pool.weight.any(axis=0)
            chosen = np.flatnonzero(unfinished)
            chosen = chosen[pool.value[chosen].argsort()[: _ROUND // 2]]
            if not chosen.size or self.boxes + 4 * chosen.size > last:
                return joined([*done, pool])
            done.append(pool.pick(~unfinished))
            weight = np.where(shows, size * (pool.weight > 0), pool.weight)
            pool = self.refine(pool.low[:, chosen], pool.high[:, chosen], weight[:, chosen])

    def level(self, x: Array, others: Array) -> Array:
        """Whether the straight way from x to each of the others stays as low as they are."""
        way = np.hstack([x + share * (others - x) for share in (0.1459, 0.382, 0.5, 0.7639)])
        root, *constraints = self.bounder.values(way, way)
        low = (root.low <= self.best + 2 * self.gap).reshape(4, -1).all(axis=0)
        feasible = np.isfinite(feasible_value(root, *constraints)).reshape(4, -1).all(axis=0)
        return low & (feasible | self.near(x, others))  # type: ignore[no-any-return]

    def near(self, x: Array, others: Array) -> Array:
        return (np.abs(others - x) <= 10 * _NEAR * self.unit(x)).all(axis=0)  # type: ignore[no-any-return]

    def sharpened(self, x: Array) -> Array:
        points = np.clip([self.polish(x.copy()), x], self.low, self.high).T
        polished, rough = feasible_value(*self.bounder.values(points, points))
        return points[:, 0] if polished <= rough and self.near(x[:, None], points).all() else x

    def obstacle(self, pool: Boxes, closed: bool) -> str:
        if closed:
            return "rounding errors in the formula are larger than the tolerance"
        worst = pool.pick(pool.bound.argmin(keepdims=True))
        pairs = zip(self.inputs, worst.point[:, 0], strict=True)
        place = ", ".join(f"{name.data} = {value:.6g}" for name, value in list(pairs)[:6])
        state = np.max(self.bounder.values(worst.low, worst.high)[0].state)
        small = (worst.high - worst.low <= 10 * _NEAR * (self.high - self.low)[:, None]).all()
        if small and worst.bound[0] == -math.inf:
            return f"the formula has no lower bound, or a pole or 0/0, near {place}"
        if worst.weight.any():
            return f"the budget ran out after {self.boxes:,} boxes"
        if self.best == math.inf:
            return "no point could be shown to be feasible"
        if state >= MAY_JUMP:
            cause = "jumps" if state == MAY_JUMP else "meets a pole or the edge of its domain"
            return f"the formula {cause} near {place}"
        return f"rounding errors leave the value or the feasibility open near {place}"
