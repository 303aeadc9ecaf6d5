"""The gradients of the rows' losses: the sandwich formula, and whether a loss is a likelihood."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.fitting.model import Model
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import Node

_BLOCK = 1 << 15  # rows whose gradients are held at once
_FALSE_ALARMS = 0.001  # the level of the test
_NORMAL_KURTOSIS = 3
_PROBE = 1e-3  # standard errors; over so short a way, a smooth loss curves as its Hessian says


@dataclass
class Scores:
    """How each row pulls on the parameters at x. The inverse Hessian is `factor @ factor.T`."""

    model: Model
    body: Node  # the loss of one row
    x: Array
    factor: Array

    def _on(self, rows: Model, x: Array) -> Array:
        """Each row's gradient, in coordinates in which the Hessian is the identity."""
        return np.asarray(self.factor.T @ rows.evaluate(self._nodes, x)[1:])

    @cached_property
    def _nodes(self) -> list[Node]:
        return [self.body, *gradient(self.body, self.model.parameters)]

    @cached_property
    def _ways(self) -> Array:
        """In those coordinates, the direction of each parameter that is free."""
        factor = self.factor[self.factor.any(axis=1)]
        return np.asarray(factor / np.hypot.reduce(factor, axis=1, initial=0, keepdims=True))

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """The sum of the gradients' outer products, and of their fourth powers along each way."""
        spread, fourths = np.zeros((self.factor.shape[1],) * 2), np.zeros(len(self._ways))
        for first in range(0, self.model.rows, _BLOCK):
            scores = self._on(self.model.on_rows(slice(first, first + _BLOCK)), self.x)
            spread += scores @ scores.T
            fourths += np.square(np.square(self._ways @ scores)).sum(axis=1)
        return spread, fourths

    @property
    def _spare(self) -> float:
        """The share of the rows that is left over to show the scatter."""
        return float(1 - self.factor.shape[1] / self.model.rows)

    @property
    def sandwich(self) -> Array:
        """A factor of the covariance, with the correction for few rows that is known as HC1."""
        values, vectors = np.linalg.eigh(self._moments[0] / self._spare)
        return np.asarray(self.factor @ vectors * np.sqrt(values.clip(0)))

    def unlike_a_likelihood(self) -> bool:
        """Whether the two variances of some parameter differ by more than chance would have it.

        For a negative log-likelihood the sandwich and the inverse Hessian agree on average, which
        is what White's information-matrix test checks. Their ratio is a mean of squares, so it is
        held against a chi-squared law, with Satterthwaite's degrees of freedom: few, if a few rows
        hold most of the pull or most of the curvature.
        """
        from scipy.special import chdtr

        spread, fourths = self._moments
        ratios, rows = np.sum(self._ways @ spread * self._ways, axis=1), self.model.rows

        def beyond_chance(ratio: float, kurtosis: float, dof: float = np.inf) -> bool:
            dof = self._spare * min(dof, 2 * rows / (np.fmax(kurtosis, _NORMAL_KURTOSIS) - 1))
            below = chdtr(dof, dof * ratio / self._spare)
            return bool(2 * len(ratios) * min(below, 1 - below) < _FALSE_ALARMS)

        return any(
            beyond_chance(ratio, kurtosis) and beyond_chance(ratio, kurtosis, self._curving(way))
            for ratio, kurtosis, way in zip(
                ratios, rows * fourths / ratios**2, self._ways, strict=True
            )
        )

    def _curving(self, way: Array) -> float:
        """How many rows, in effect, make the loss curve along a way."""
        sample, step = self.model.sample(_BLOCK), self._probe * self.factor @ way
        shares = np.abs(way @ (self._on(sample, self.x + step) - self._on(sample, self.x - step)))
        count = shares.sum() ** 2 / (shares @ shares) * self.model.rows / sample.rows
        return float(count) if count > 0 else np.inf

    def on_kink(self) -> bool:
        """Whether the gradient changes near x by far more than the Hessian accounts for."""
        way = np.cos(np.arange(self.factor.shape[1]))  # along no axis in particular
        step = self._probe * self.factor @ way
        ahead, behind = (self._on(self.model, self.x + s).sum(axis=1) for s in (step, -step))
        return bool(way @ (ahead - behind) > 4 * self._probe * way @ way)

    @cached_property
    def _probe(self) -> float:
        return _PROBE * float(np.sqrt(self._moments[0].diagonal().mean()))
