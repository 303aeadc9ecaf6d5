"""What is settled before the run that is reported: its start, and Huber's threshold."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.row_sums import FEW
from symgd.fitting.curves import is_linear, tabulate
from symgd.fitting.losses import row_loss, summed
from symgd.fitting.model import Model
from symgd.fitting.origins import Centring
from symgd.fitting.rank import ILL, inverse_at
from symgd.fitting.starts import find_starts, zeroed
from symgd.fitting.waves import unaliased
from symgd.formula import Formula
from symgd.graph.nodes import Node
from symgd.optimize import Options, pose
from symgd.solvers.descent import Descent
from symgd.variables import Bounds, Point

SAMPLE = 1 << 14  # rows
_STEPS = 100
_MARGIN = 1e-3  # of the way from a bound to the start
# With this many standard deviations, Huber's loss is 95% as precise as squares on normal errors.
_HUBER_WIDTH, _MEDIAN_SIZE = 1.345, 0.6745


@dataclass
class Rehearsal:
    """Short runs on a sample of the rows."""

    model: Model
    x0: Point | None
    bounds: Bounds | None
    seed: int | None
    centred_starts: list[Array] = field(default_factory=list)  # any that the search found

    @cached_property
    def centring(self) -> Centring:
        return Centring(self.model, *self.model.layout.bounds(self.bounds))

    @cached_property
    def sample(self) -> Model:
        return self.model.sample(SAMPLE)

    @cached_property
    def _given(self) -> tuple[Array, Any]:
        """The values in x0, and which parameters it leaves out."""
        layout, x0 = self.model.layout, self.x0
        if x0 is None:
            return np.zeros(layout.size), np.ones(layout.size, bool)
        given = layout.point(x0, "the start", fill=np.zeros(layout.size))
        missing = np.isnan(layout.point(x0, "the start", fill=np.full(layout.size, np.nan)))
        return given, missing & ~np.isnan(given)

    @cached_property
    def _searched_box(self) -> Array:
        """The bounds, closed on each value that x0 gives."""
        (given, missing), box = self._given, (self.centring.low, self.centring.high)
        return np.where(missing, box, given.clip(*box))

    def start(self, from_zero: bool, robust: bool) -> tuple[Array, bool]:
        """The start, and whether any of it was searched for.

        With `from_zero`, a linear model starts at 0 as in a textbook, since any start will do.
        """
        model, centring, (given, missing) = self.model, self.centring, self._given
        if not (missing.any() and np.isfinite(given).all()):
            return given, False
        low, high = self._searched_box
        if from_zero and is_linear(model):
            return np.where(missing, np.clip(0, low, high), given), False
        if self._wants_centring and (twin := centring.twin) and missing[centring.moved].all():
            centred = self.searched(twin, *centring.twin_bounds(low, high), robust)
            self.centred_starts.append(centred)
            x = centring.from_twin(centred)
            if centring.agree(x, centred, share=1) and ((low <= x) & (x <= high)).all():
                return np.where(missing, x, given), True
        return np.where(missing, self.searched(model, low, high, robust), given), True

    def tidied(self, start: Array) -> Array:
        """A start that was searched for, with its waves at their slowest and no noise for 0."""
        low, high = self._searched_box
        start = unaliased(self.model, start, np.full(len(start), np.nan), low, high)
        return zeroed(self.model, start, low, high)

    def alias(self, end: Array) -> Array | None:
        """A point that ties with the end of a run, and whose waves are slower or nearer to x0."""
        (given, missing), low, high = self._given, self.centring.low, self.centring.high
        x = unaliased(self.model, end, np.where(missing, np.nan, given), low, high)
        return None if x is end else zeroed(self.model, x, low, high)

    @property
    def _wants_centring(self) -> bool:
        """On far columns, only a linear model shows beforehand that it is well-conditioned."""
        model, everything = self.model, np.ones(self.model.layout.size, bool)
        if not (self.centring.far and is_linear(model)):
            return bool(self.centring.far)
        return inverse_at(model, 1.0 * everything, everything).condition > ILL

    def searched(self, model: Model, low: Array, high: Array, robust: bool) -> Array:
        starts = find_starts(model, low, high, self.seed, robust)
        if model.left is None and (low < high).all() and len(low) <= FEW:
            rows = model.sample(SAMPLE)
            formula = summed(model.right, rows)
            ends = (_ended_inside(formula, rows, x, low, high) for x in starts)
            return min(ends, key=lambda end: end[0])[1]
        return np.asarray(starts[0])

    def shortcut(self, body: Node, whole: Formula, x: Array) -> Array | None:
        """A point from which few passes over all rows are needed, if the sample can show one."""
        share = self.sample.rows / self.model.rows
        value, _, hessian = whole.objective.curvature(x)
        part = summed(body, self.sample)
        # A sample that misses a narrow peak would lead away from it.
        seen, expected = part.objective.hessian(x).diagonal(), share * hessian.diagonal()
        if not (math.isfinite(value) and np.allclose(seen, expected, rtol=0.5, atol=0)):
            return None
        nearer, rested = _descended(part, x, self.bounds)
        return nearer if rested and whole.objective.value(nearer) < value else None

    def huber(self, x: Array) -> tuple[float, Array]:
        """A threshold that suits the scatter of the residuals, and the fit with that scatter."""
        delta = math.inf
        for _ in range(20):
            sizes = np.sort(np.abs(self.sample.evaluate([self.model.residual], x)[0]))
            # A fit can pass through one row for each parameter, whatever the scatter.
            typical = float(np.median(sizes[min(len(x), len(sizes)) - 1 :]))
            before, delta = delta, max(_HUBER_WIDTH * typical / _MEDIAN_SIZE, 1e-9 * sizes[-1])
            if not math.isfinite(delta):
                raise ValueError("the residuals are not finite at the start; give another x0")
            delta = float(f"{delta:.3g}") or 1.0
            if abs(delta - before) < 0.02 * delta:
                break
            formula = summed(row_loss(self.model, "huber", delta), self.sample)
            x, _ = _descended(formula, x, self.bounds)
        return delta, x


def _ended_inside(
    formula: Formula, rows: Model, x: Array, low: Array, high: Array
) -> tuple[tuple[bool, float], Array]:
    """A key to rank a start by, and the end of a short descent from it that keeps off the bounds.

    On a bound, such as a width of 0, a loss is often only a limit, which is slow to take on every
    row. A likelihood may also fall without end there, so ends that lead there rank last.
    """
    if not math.isfinite(formula.objective.value(x)):  # the search saw fewer rows
        return (True, math.inf), x
    box = np.c_[low, high]
    box = np.where(np.isfinite(box), box + _MARGIN * (x[:, None] - box), box)
    end, rested = _descended(formula, x, box)
    onward = np.select([end <= box[:, 0], end >= box[:, 1]], [low, high], end)
    rested &= bool(np.isfinite(tabulate(rows, [rows.right])(onward[None], rows)).all())
    return (not rested, formula.objective.value(end)), end


def _descended(formula: Formula, x: Array, bounds: Bounds | None) -> tuple[Array, bool]:
    """The end of a short descent, and whether it came to rest. No verdict is sought."""
    problem, x, _ = pose(formula, x, bounds, Options())
    solver = "lm" if problem.objective.linearize else "trust-region"
    points = [x, *islice(Descent(problem, x, solver), _STEPS)]
    return points[-1], len(points) <= _STEPS
