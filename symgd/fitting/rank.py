"""How many parameters the data fix: where a run ended, and anywhere at all."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.fitting.curves import tabulate
from symgd.fitting.guesses import guesses
from symgd.fitting.model import Model
from symgd.graph.derivatives import gradient

# Singular values below this share of the largest are rounding. A Hessian has half the digits.
RANK, HESSIAN_RANK = 1e-13, 1e-6
ILL = 1e5  # the condition of a Jacobian past which a Hessian has under six digits left
_ROWS, _TRIALS = 1 << 14, 40
_NUDGE = 0.01


class Inverse(NamedTuple):
    """Of R'R, where it has one."""

    factor: Array  # F, with FF' the inverse
    confounded: Any  # the parameters in which there is none
    condition: float  # of R, with its columns scaled alike

    @property
    def rank(self) -> int:
        return int(self.factor.shape[1])


def invert(root: Array, tolerance: float) -> Inverse:
    scale = np.hypot.reduce(root, axis=0, initial=0)
    scale[scale == 0] = 1
    _, sizes, axes = np.linalg.svd(root / scale, full_matrices=len(root) < len(scale))
    rank = int((sizes > tolerance * sizes.max(initial=0)).sum())
    confounded = (np.abs(axes[rank:]) > 1e-5).any(axis=0)
    condition = sizes.max(initial=1) / sizes.min(initial=1) if rank == len(scale) else np.inf
    return Inverse((axes[:rank] / scale).T / sizes[:rank], confounded, condition)


def jacobians(model: Model, points: Array) -> Iterator[Array]:
    """The residual's partial derivatives on a sample of the rows, at each point in turn."""
    model = model.sample(_ROWS)
    table = tabulate(model, gradient(model.residual, model.parameters))
    for point in points:
        jacobian = table(point[None], model)[0].T
        yield np.where(np.isnan(jacobian), 0, jacobian)  # as on a row with x = 0 in (x/c)^b


def inverse_at(model: Model, x: Array, free: Any, tolerance: float = RANK) -> Inverse:
    """For the Jacobian at x. One that overflows fixes nothing."""
    jacobian = next(jacobians(model, x[None]))[:, free]
    return invert(jacobian if np.isfinite(jacobian).all() else np.zeros(jacobian.shape), tolerance)


def at_fullest(model: Model, low: Array, high: Array, free: Any) -> Inverse:
    """For the Jacobian where its rank is highest. What is confounded there is so everywhere."""
    best = invert(np.zeros((1, free.sum())), RANK)
    for jacobian in jacobians(model, guesses(model.sample(_ROWS), low, high, _TRIALS, seed=0)):
        if np.isfinite(jacobian[:, free]).all():
            best = max(best, invert(jacobian[:, free], 1000 * RANK), key=lambda one: one.rank)
        if best.rank == free.sum():
            break
    return best


def spare_parameters(model: Model, low: Array, high: Array) -> Any:
    """Parameters that can all be held, since the others make up for them everywhere."""
    free = low < high
    fullest, kept = at_fullest(model, low, high, free), free.copy()
    for k in np.flatnonzero(free)[fullest.confounded][::-1]:
        if kept.sum() > fullest.rank:
            kept[k] = False
            kept[k] = at_fullest(model, low, high, kept).rank < fullest.rank
    return free & ~kept


def on_plateau(model: Model, x: Array, low: Array, high: Array) -> bool:
    """Whether the data fix fewer parameters all around x than they do elsewhere.

    A peak far from every row is such a place. One of height 0 is not: a nudge brings it back.
    """
    free = low < high
    sizes = np.where(x == 0, guesses(model.sample(_ROWS), low, high, 1, seed=0)[0], x)
    ways = np.random.default_rng(0).uniform(-1, 1, len(x)) * free
    nudged = x + _NUDGE * ways * sizes
    jacobian = next(jacobians(model, nudged[None]))[:, free]
    defined = np.isfinite(model.sample(_ROWS).evaluate([model.residual], nudged)).all()
    if not (defined and np.isfinite(jacobian).all()):
        return False
    return at_fullest(model, low, high, free).rank > invert(jacobian, RANK).rank
