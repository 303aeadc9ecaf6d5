"""What is settled before the run that is reported: its start, and Huber's threshold."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.fitting.losses import row_loss, summed
from symgd.fitting.model import Model
from symgd.fitting.starts import find_starts, linear_parameters
from symgd.formula import Formula
from symgd.graph.nodes import Node
from symgd.looped.table import FEW
from symgd.methods.descent import descend
from symgd.optimize import Options, pose
from symgd.variables import Bounds, Point

SAMPLE = 1 << 14  # rows
_STEPS = 100
# With this many standard deviations, Huber's loss is 95% as precise as squares on normal errors.
_HUBER_WIDTH, _MEDIAN_SIZE = 1.345, 0.6745


@dataclass
class Rehearsal:
    """Short runs on a sample of the rows."""

    model: Model
    bounds: Bounds | None
    seed: int | None

    @cached_property
    def sample(self) -> Model:
        return self.model.sample(SAMPLE)

    def descended(self, formula: Formula, x: Array) -> tuple[Array, bool]:
        """The end of a short descent, and whether it came to rest. No verdict is sought."""
        problem, x, _ = pose(formula, x, self.bounds, Options())
        squares = problem.objective.linearize is not None
        points = [x, *islice(descend(problem, x, squares), _STEPS)]
        return points[-1], len(points) <= _STEPS

    def start(self, x0: Point | None, from_zero: bool, robust: bool) -> tuple[Array, bool]:
        """The start, and whether any of it was searched for.

        With `from_zero`, a linear model starts at 0 as in a textbook, since any start will do.
        """
        model, layout = self.model, self.model.layout
        given, missing = np.zeros(layout.size), np.full(layout.size, x0 is None)
        if x0 is not None:
            given = layout.point(x0, "the start", fill=given)
            missing = np.isnan(layout.point(x0, "the start", fill=np.full(layout.size, np.nan)))
            missing &= ~np.isnan(given)
        if not (missing.any() and np.isfinite(given).all()):
            return given, False
        low, high = layout.bounds(self.bounds)
        if from_zero and len(linear_parameters(model, range(layout.size))) == layout.size:
            return np.where(missing, np.clip(0, low, high), given), False
        held = given.clip(low, high)
        low, high = np.where(missing, low, held), np.where(missing, high, held)
        starts = np.where(missing, find_starts(model, low, high, self.seed, robust), given)
        if model.left is None and missing.all() and layout.size <= FEW:
            return min(starts, key=partial(self._reached, summed(model.right, self.sample))), True
        return starts[0], True

    def _reached(self, formula: Formula, x: Array) -> float:
        defined = math.isfinite(formula.objective.value(x))  # the search saw fewer rows
        return formula.objective.value(self.descended(formula, x)[0]) if defined else math.inf

    def shortcut(self, body: Node, whole: Formula, x: Array) -> Array | None:
        """A point from which few passes over all rows are needed, if the sample can show one."""
        share = self.sample.rows / self.model.rows
        value, _, hessian = whole.objective.curvature(x)
        part = summed(body, self.sample)
        # A sample that misses a narrow peak would lead away from it.
        seen, expected = part.objective.hessian(x).diagonal(), share * hessian.diagonal()
        if not (math.isfinite(value) and np.allclose(seen, expected, rtol=0.5, atol=0)):
            return None
        nearer, rested = self.descended(part, x)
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
            x, _ = self.descended(summed(row_loss(self.model, "huber", delta), self.sample), x)
        return delta, x
