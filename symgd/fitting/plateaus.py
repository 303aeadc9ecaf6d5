"""Telling a redundant model, such as a*b*x, from one that has gone flat where the run ended."""

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.fitting.guesses import guesses
from symgd.fitting.model import Model
from symgd.fitting.uncertainty import RANK, invert
from symgd.graph.derivatives import gradient

_ROWS, _TRIALS = 1 << 14, 40
_NUDGE = 0.01


def on_plateau(model: Model, x: Array, low: Array, high: Array) -> bool:
    """Whether the data fix fewer parameters all around x than they do elsewhere.

    A peak far from every row is such a place. One of height 0 is not: a nudge brings it back.
    """
    model, free = model.sample(_ROWS), low < high
    nodes = [model.residual, *gradient(model.residual, model.parameters)]

    def rank(point: Array, tolerance: float) -> int | None:
        slopes = model.evaluate(nodes, point)[1:][free].T
        return invert(slopes, tolerance)[0].shape[1] if np.isfinite(slopes).all() else None

    others = guesses(model, low, high, _TRIALS, seed=0)
    ways = np.random.default_rng(0).uniform(-1, 1, len(x)) * free
    here = rank(x + _NUDGE * ways * np.where(x == 0, others[0], x), RANK)
    return here is not None and any((rank(y, 1000 * RANK) or 0) > here for y in others)
