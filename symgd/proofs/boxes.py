"""Boxes: how low a formula can be on each, and how to cut them up. A box is a column."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.arithmetic.intervals import (
    CONTINUOUS,
    MAY_BE_UNDEFINED,
    UNDEFINED,
    Interval,
    add,
    between,
    enclosure,
    multiply,
)
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import Node, walk

FINEST = 1e-40  # of a variable's range; a pole at 0 would otherwise be chased down to 1e-308


class Boxes(NamedTuple):
    low: Array
    high: Array
    weight: Array  # the worth of cutting each side; 0 for a side too short to cut
    point: Array  # somewhere in the box
    value: Array  # at least the value at `point`; inf unless that point is surely feasible
    bound: Array  # at most the value at any feasible point of the box

    def pick(self, which: Any) -> "Boxes":
        places = np.flatnonzero(which) if which.dtype == bool else which
        return Boxes(*[field.take(places, axis=-1) for field in self])


def joined(parts: Sequence[Boxes]) -> Boxes:
    return Boxes(*[np.concatenate(fields, axis=-1) for fields in zip(*parts, strict=True)])


def cut(boxes: Boxes, cuts: int) -> tuple[Array, Array]:
    """Cut each box into 2^cuts pieces, each time halving the side that has the most weight."""
    low, high, weight = boxes.low, boxes.high, boxes.weight.copy()
    halvings = np.zeros(low.shape, dtype=np.int64)
    columns = np.arange(low.shape[1])
    for _ in range(cuts):
        side = weight.argmax(axis=0), columns
        weight[side] /= 2
        halvings[side] += 1
    count = (1 << halvings)[..., None]
    place = (np.arange(1 << cuts) >> (halvings.cumsum(axis=0) - halvings)[..., None]) & (count - 1)
    share = np.array([place, place + 1]) / count
    share += 0.0618 * share * (1 - share)  # off centre, since minima favour round numbers
    low, high = low[..., None], high[..., None]
    edges = np.where(share < 1, np.minimum(low + share * (high - low), high), high)
    return edges[0].reshape(len(low), -1), edges[1].reshape(len(low), -1)


def feasible_value(root: Interval, *constraints: Interval) -> Array:
    """An upper bound on the root where it is surely defined and feasible, else inf."""
    sure = root.state < MAY_BE_UNDEFINED
    for constraint in constraints:
        sure = sure & (constraint.state < MAY_BE_UNDEFINED) & (constraint.high <= 0)
    return np.where(sure, root.high, np.inf)


def maybe_feasible(root: Interval, *constraints: Interval) -> Any:
    """False where the root is surely undefined, or a constraint is surely broken."""
    maybe = np.full(root.high.shape, root.state < UNDEFINED)
    for constraint in constraints:
        maybe &= (constraint.state < UNDEFINED) & (constraint.low <= 0)
    return maybe


class Bounder:
    """Bounds the first of `roots` on parts of a box, where all the others are at most 0."""

    def __init__(self, roots: Sequence[Node], inputs: Sequence[Node], low: Array, high: Array):
        outputs = [*roots, *[partial for root in roots for partial in gradient(root, inputs)]]
        self.values, self._with_gradients = enclosure(roots, inputs), enclosure(outputs, inputs)
        self._low, self._high, self._count = low[:, None], high[:, None], len(roots)
        self._range = np.maximum(self._high - self._low, 1e-280)
        self.batch = int(np.clip(4_000_000 // (len(walk(outputs)) + len(inputs)), 16, 4096))

    def bound(self, low: Array, high: Array, best: float) -> Boxes:
        """Those of the boxes that may hold a global minimizer, given a feasible value `best`."""
        batches = [slice(k, k + self.batch) for k in range(0, low.shape[1], self.batch)]
        parts = [self._bound(low[:, batch], high[:, batch], best) for batch in batches]
        return parts[0] if len(parts) == 1 else joined(parts)

    def inward(self, x: Array) -> Array:
        """A short step that lowers each constraint on which x lies, and keeps x on its faces."""
        column = x[:, None]
        outputs = self._with_gradients(column, column)
        values = np.array([value.high[0] for value in outputs[1 : self._count]])
        normals = np.array([partial.high[0] for partial in outputs[self._count + len(x) :]])
        size = np.minimum(self._range, np.maximum(1, np.abs(column)))
        size *= np.minimum(column - self._low, self._high - column) > 1e-12 * size
        normals = normals.reshape(-1, len(x)) * size.T
        lengths = np.linalg.norm(normals, axis=1)
        active = (values > -1e-6 * lengths) & (lengths > 0) & (lengths < np.inf)
        step = np.linalg.pinv(normals[active] / lengths[active, None]).sum(axis=1)
        return -1e-3 * size[:, 0] * step  # type: ignore[no-any-return]

    def _bound(self, low: Array, high: Array, best: float) -> Boxes:
        # A little beyond each box, so that a kink, jump or edge on its very face is seen.
        margin = EPSILON * np.maximum(np.abs(low), np.abs(high)) + 1e-300
        outputs = self._with_gradients(
            np.maximum(low - margin, self._low), np.minimum(high + margin, self._high)
        )
        root, *constraints = values = outputs[: self._count]
        keep = (root.low <= best) & maybe_feasible(*values)
        gradients = _gradients(values, outputs[self._count :])

        # On a slope, a minimizer lies on the lowest face, and only if that is an outer one.
        free = np.isfinite(feasible_value(*values)) if constraints else True
        falls, rises = (gradients[0][1] < 0) & free, (gradients[0][0] < 0) & free
        keep &= ~((rises & (low > self._low)) | (falls & (high < self._high))).any(axis=0)
        low, high = np.where(falls, high, low), np.where(rises, low, high)

        kept = np.flatnonzero(keep)
        boxes = self._mean_value(
            low.take(kept, axis=-1),
            high.take(kept, axis=-1),
            [own.take(kept, axis=-1) for own in gradients],
            [((c.high > 0) | (c.state >= MAY_BE_UNDEFINED))[kept] for c in constraints],
        )
        np.maximum(boxes.bound, root.low[kept], out=boxes.bound)
        return boxes.pick((boxes.bound <= best) & (boxes.bound < np.inf))

    def _mean_value(
        self, low: Array, high: Array, gradients: list[Array], binding: list[Any]
    ) -> Boxes:
        """Bound f + sum(multiplier * constraint), which is at most f wherever that is feasible.

        Unlike f, it is level at a constrained minimum, so its bound closes in quadratically.
        """
        width = high - low
        multipliers = _multipliers(gradients, binding, width) if binding else []
        slope = _combined([Interval(s) for s in gradients], [m[None] for m in multipliers])
        point = _pivot(low, high, slope.reach)
        values = self.values(point, point)
        steps = add(between(low, high), between(-point, -point))
        bound = _least(_combined(values, multipliers), slope, steps)
        steepness = slope.reach.max(axis=0)
        for value, own, binds in zip(values[1:], gradients[1:], binding, strict=True):
            bound[_least(value, Interval(own), steps) > 0] = np.inf
            # Without a multiplier to speak for it, a constraint must get its sides cut too.
            steepness = steepness + 0.1 * _share(own.max(axis=0) * width) * np.where(
                binds, (steepness * width).max(axis=0) / width, 0
            )
        weight = _share(steepness * width)
        weight = np.where(np.isfinite(weight).all(axis=0), weight, width / self._range)
        shortest = np.maximum(4 * EPSILON * np.abs(point), FINEST * self._range)
        weight = np.where(width > shortest, weight + 1e-6 * width / self._range, 0.0)
        return Boxes(low, high, weight, point, feasible_value(*values), bound)


def _share(amounts: Array) -> Array:
    """Each row's share of the largest. NaN in a column that is all zero or holds an infinity."""
    amounts = np.fmax(amounts, 0.0)
    return amounts / amounts.max(axis=0)  # type: ignore[no-any-return]


def _gradients(values: list[Interval], partials: list[Interval]) -> list[Array]:
    """The reach of each root's gradient. It is unknown where the root may not be continuous."""
    size, gradients = len(partials) // len(values), []
    for k, value in enumerate(values):
        own = partials[k * size : (k + 1) * size]
        reach = np.stack([partial.reach for partial in own], axis=1)
        if value.state is not CONTINUOUS:
            reach = np.where(value.state == CONTINUOUS, reach, np.inf)
        for side, partial in enumerate(own):
            if partial.state is not CONTINUOUS:
                reach[:, side] = np.where(partial.state == UNDEFINED, np.inf, reach[:, side])
        gradients.append(reach)
    return gradients


def _multipliers(gradients: list[Array], binding: list[Any], width: Array) -> list[Array]:
    """The multipliers that best level each box. Any that are not negative give a valid bound."""
    middles = np.array([(reach[1] - reach[0]) * width for reach in gradients])
    middles[1:] *= np.array(binding)[:, None]
    lengths = np.linalg.norm(middles, axis=1)
    target, *normals = np.nan_to_num(middles / lengths[:, None], posinf=0, neginf=0)
    rows = np.array(normals).transpose(2, 0, 1)
    gram = rows @ rows.transpose(0, 2, 1) + 1e-12 * np.eye(len(normals))
    solved = np.linalg.solve(gram, -rows @ target.T[..., None])[..., 0].T
    return list(np.nan_to_num(solved * lengths[0] / lengths[1:], posinf=0).clip(min=0))


def _combined(terms: list[Interval], multipliers: list[Array]) -> Interval:
    total = terms[0]
    for term, multiplier in zip(terms[1:], multipliers, strict=True):
        total = add(total, multiply(between(multiplier, multiplier), Interval(term.reach)))
    return total


def _pivot(low: Array, high: Array, slope: Array) -> Array:
    """The point about which the mean-value bound is highest (Baumann's centre)."""
    down, up = np.maximum(slope, 0.0)
    share = np.where(down + up > 0, 1 / (1 + up / down), 0.5)
    return np.minimum(low + np.where(share >= 0, share, 0.5) * (high - low), high)


def _least(value: Interval, slope: Interval, steps: Interval) -> Array:
    changes = multiply(slope, steps).reach
    least = reduce(add, map(Interval, changes.swapaxes(0, 1)), value).low
    return np.where(value.state < MAY_BE_UNDEFINED, least, -np.inf)
