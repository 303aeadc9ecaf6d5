"""How well the data fix each parameter, and when an error bar would mean nothing."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.fitting.losses import SQUARES, row_loss, summed
from symgd.fitting.model import Model
from symgd.formula import Formula
from symgd.result import Result

# Singular values below this share of the largest are rounding. A Hessian has half the digits.
RANK, _HESSIAN_RANK = 1e-13, 1e-6
_LIKELIHOOD = 1.5  # the slopes of a log-likelihood vary as much as it curves, within this factor
_FEWEST_FOR_QUANTILES = 5


@dataclass(frozen=True)
class Uncertainty:
    """The covariance is `factor @ factor.T`, among parameters that are not bound or confounded."""

    factor: Array  # NaN if there are no error bars at all
    on_bound: Any
    confounded: Any
    dof: int
    basis: str  # where the error bars come from, or why there are none
    estimated: bool = True  # their scale came from the residuals, which calls for Student's t

    @property
    def _meaningful(self) -> Array:
        return np.where((self.on_bound | self.confounded)[:, None], np.nan, self.factor)

    @property
    def covariance(self) -> Array:
        with np.errstate(all="ignore"):
            return self._meaningful @ self._meaningful.T

    @property
    def errors(self) -> Array:
        return np.asarray(np.hypot.reduce(self._meaningful, axis=1, initial=0))

    def quantile(self, level: float) -> float:
        """The half-width of a confidence interval, in standard errors."""
        from scipy.special import ndtri, stdtrit

        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, as in 0.95, not {level}")
        share = (1 + level) / 2
        return float(stdtrit(self.dof, share) if self.estimated else ndtri(share))


@np.errstate(all="ignore")
def assess(
    model: Model, result: Result, loss: str, delta: float | None, known_sigma: bool
) -> Uncertainty:
    x, (low, high) = result.x, result.bounds
    on_bound, confounded = (x <= low) | (x >= high), np.zeros(len(x), bool)
    free, nothing = ~on_bound, np.full((len(x), 1), np.nan)
    if not result.success:
        dof = model.rows - int(free.sum())
        return Uncertainty(nothing, on_bound, confounded, dof, "none, as this is no minimum")
    if loss == "formula":
        root = _hessian_root(result.formula.objective.hessian(x)[np.ix_(free, free)])
    else:
        squares = result.formula if loss in SQUARES else summed(row_loss(model, "squares"), model)
        root = _jacobian(squares, x)[:, free] * math.sqrt(model.rows if loss == SQUARES[1] else 1)
    if not np.isfinite(root).all():
        reason = "none, as the slopes here are not finite"
        return Uncertainty(nothing, on_bound, confounded, model.rows - int(free.sum()), reason)

    inverse, confounded[free] = invert(root, _HESSIAN_RANK if loss == "formula" else RANK)
    factor = np.zeros((len(x), max(1, inverse.shape[1])))
    factor[free, : inverse.shape[1]] = inverse
    dof = model.rows - inverse.shape[1]
    if loss in SQUARES and known_sigma:
        return Uncertainty(factor, on_bound, confounded, dof, "from sigma as given", False)
    if dof <= 0:
        reason = "none, as no rows are left over to show the scatter"
        return Uncertainty(nothing, on_bound, confounded, dof, reason)
    if loss == "formula":
        factor, basis = _for_row_loss(model, x, factor, dof)
    else:
        scatter, basis = _scatter(model, result, loss, delta, dof)
        factor = factor * scatter
    return Uncertainty(factor, on_bound, confounded, dof, basis, loss != "formula")


def _jacobian(squares: Formula, x: Array) -> Array:
    """A matrix R with R'R = J'J."""
    linearize = squares.objective.linearize
    return linearize(x)[1] if linearize else np.full((1, len(x)), np.nan)


def _hessian_root(hessian: Array) -> Array:
    """A matrix R with R'R = the Hessian, less any downward curvature."""
    if not np.isfinite(hessian).all():
        return hessian
    scale = np.sqrt(np.abs(hessian.diagonal()))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
    return np.asarray((vectors * np.sqrt(values.clip(0))).T * scale)


def invert(root: Array, tolerance: float) -> tuple[Array, Any]:
    """F with FF' = the inverse of R'R where it has one, and the parameters where it has not."""
    scale = np.hypot.reduce(root, axis=0, initial=0)
    scale[scale == 0] = 1
    _, sizes, axes = np.linalg.svd(root / scale, full_matrices=len(root) < len(scale))
    rank = int((sizes > tolerance * sizes.max(initial=0)).sum())
    confounded = (np.abs(axes[rank:]) > 1e-5).any(axis=0)
    return (axes[:rank] / scale).T / sizes[:rank], confounded


def _scatter(
    model: Model, result: Result, loss: str, delta: float | None, dof: int
) -> tuple[float, str]:
    """The standard deviation at which least squares would be as precise as this loss is."""
    if loss in SQUARES:
        total = result.fun * (model.rows if loss == "mean-squares" else 1)
        return math.sqrt(total / dof), "from the scatter of the residuals"
    residuals = model.evaluate([model.residual], result.x)[0]
    if delta is not None:
        pull, inside = residuals.clip(-delta, delta), np.mean(np.abs(residuals) <= delta)
        return np.sqrt(pull @ pull / dof) / (inside or np.nan), "by Huber's large-sample formula"
    if dof < _FEWEST_FOR_QUANTILES:
        return math.nan, "none, as there are too few rows to show the scatter"
    # The fit passes through one row for each parameter, and those say nothing of the scatter.
    others = residuals[np.argsort(np.abs(residuals))[-dof:]]
    width = min(0.4, dof ** (-1 / 3))
    below, above = np.quantile(others, [0.5 - width, 0.5 + width])
    return (above - below) / (4 * width), "from the density of the residuals at their median"


def _for_row_loss(model: Model, x: Array, factor: Array, dof: int) -> tuple[Array, str]:
    """The inverse Hessian suits a negative log-likelihood only. The sandwich suits any loss."""
    # Row losses, taken as residuals, have the rows' slopes for their Jacobian.
    slopes = _jacobian(summed(row_loss(model, "squares"), model), x) @ factor
    slopes *= math.sqrt(model.rows / dof)
    if 1 / _LIKELIHOOD < np.sum(slopes**2) / factor.shape[1] < _LIKELIHOOD:
        return factor, "from the curvature, as for a negative log-likelihood"
    return factor @ slopes.T, "by the sandwich formula, as the loss is unlike a log-likelihood"
