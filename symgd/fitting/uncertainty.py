"""How well the data fix each parameter, and when an error bar would mean nothing."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.fitting.grids import grid_step
from symgd.fitting.losses import SQUARES, row_loss, summed
from symgd.fitting.model import Model
from symgd.fitting.rank import HESSIAN_RANK, RANK, Inverse, at_fullest, inverse_at, invert
from symgd.fitting.scores import Scores
from symgd.formula import Formula
from symgd.graph import ops
from symgd.graph.derivatives import gradient
from symgd.graph.kinks import is_smooth
from symgd.graph.nodes import ONE, WHERE, ZERO, symbol
from symgd.graph.structure import squares
from symgd.report import suggestion
from symgd.result import Result

ERRORS = ("hessian", "sandwich")
_FEWEST_FOR_QUANTILES = 5
_ROUNDED = 1e-6  # of a step: how near to a grid the numbers are that were rounded to it
_SAMPLE = 1 << 12  # rows that are enough to show that grid
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fill the gaps between each other evenly
_SANDWICH = "by the sandwich formula"
_NO_SPARE_ROWS = "none, as no rows are left over to show the scatter"
_KINKED = (
    "none, as the loss has kinks at its minimum, where curvature says nothing of the errors; "
    "loss absolute gives them for the sizes of residuals"
)


@dataclass(frozen=True)
class Uncertainty:
    """The covariance is `factor @ factor.T`, among parameters that are not bound or confounded."""

    factor: Array  # NaN if there are no error bars at all
    on_bound: Any
    confounded: Any
    dof: int
    basis: str  # where the error bars come from, or why there are none
    estimated: bool = True  # their scale came from the residuals, which calls for Student's t
    condition: float = 1  # of the Jacobian, or of a root of the Hessian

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


def check_errors(errors: str | None, loss: str) -> None:
    if errors is not None and errors not in ERRORS:
        hint = suggestion(str(errors), ERRORS)
        raise ValueError(f"errors must be hessian or sandwich, not {errors!r}{hint}")
    if errors is not None and loss == "absolute":
        raise ValueError(
            f"errors={errors!r} needs the loss's curvature, and loss absolute has none; "
            "leave errors out, or use loss huber"
        )


@np.errstate(all="ignore")
def assess(
    model: Model,
    result: Result,
    loss: str,
    delta: float | None,
    known_sigma: bool,
    errors: str | None,
) -> Uncertainty:
    x, (low, high) = result.x, result.bounds
    free = (low < x) & (x < high)
    nothing, dof = np.full((len(x), 1), np.nan), model.rows - int(free.sum())
    none = Uncertainty(nothing, ~free, np.zeros(len(x), bool), dof, "none, as this is no minimum")
    if not result.success:
        return none
    if loss == "formula":
        root = _hessian_root(result.formula.objective.hessian(x)[np.ix_(free, free)])
    else:
        total = result.formula if loss in SQUARES else summed(row_loss(model, "squares"), model)
        root = _jacobian(total, x)[:, free] * math.sqrt(model.rows if loss == SQUARES[1] else 1)
    if not np.isfinite(root).all():
        return replace(none, basis="none, as the derivatives here are not finite")

    inverse = invert(root, HESSIAN_RANK if loss == "formula" else RANK)
    none, factor = _with_rank(none, model, inverse), _among_all(inverse.factor, free)
    if loss == "formula":
        return _for_row_loss(model, result, none, factor, errors)
    if loss in SQUARES and known_sigma and errors != "sandwich":
        return replace(none, factor=factor, basis="from sigma as given", estimated=False)
    if none.dof <= 0:
        return replace(none, basis=_NO_SPARE_ROWS)
    if errors == "sandwich":
        return replace(none, factor=_sandwich(model, x, free, delta), basis=_SANDWICH)
    scatter, basis = _scatter(model, result, loss, delta, none.dof)
    return replace(none, factor=factor * scatter, basis=basis)


def _with_rank(known: Uncertainty, model: Model, inverse: Inverse) -> Uncertainty:
    confounded = np.zeros(len(known.on_bound), bool)
    confounded[~known.on_bound] = inverse.confounded
    dof = model.rows - inverse.rank
    return replace(known, confounded=confounded, dof=dof, condition=inverse.condition)


def _for_row_loss(
    model: Model, result: Result, none: Uncertainty, factor: Array, errors: str | None
) -> Uncertainty:
    """The inverse Hessian suits a negative log-likelihood only, the sandwich any smooth loss."""
    scores, free = Scores(model, model.right, result.x, factor), ~none.on_bound
    if not is_smooth(model.right):
        # Between its kinks a loss may not curve at all, so the Hessian's rank means nothing.
        fullest = _with_rank(none, model, at_fullest(model, *result.bounds, free))
        if fullest.dof < none.dof or scores.on_kink():
            if errors is not None:
                raise ValueError(
                    f"errors={errors!r} needs the loss's curvature, and this loss has kinks at "
                    "its minimum; leave errors out"
                )
            condition = inverse_at(model, result.x, free).condition
            return replace(fullest, basis=_KINKED, condition=condition)
    basis = "from the curvature, as for a negative log-likelihood"
    likelihood = replace(none, factor=factor, basis=basis, estimated=False)
    if errors == "hessian":
        return likelihood
    if none.dof <= 0:
        return replace(none, basis=_NO_SPARE_ROWS)
    if errors == "sandwich":
        return replace(none, factor=scores.sandwich, basis=_SANDWICH)
    # Bare squares lack the half that a normal likelihood has, however few rows there are to test.
    bare = (parts := squares(model.right)) and all(weight is ONE for weight, _ in parts)
    if not (bare or scores.unlike_a_likelihood()):
        return likelihood
    basis = f"{_SANDWICH}, as the loss is unlike a log-likelihood"
    return replace(none, factor=scores.sandwich, basis=basis)


def _among_all(rows: Array, free: Any) -> Array:
    """A row for each free parameter, with rows of zeros for the rest."""
    matrix = np.zeros((len(free), max(1, rows.shape[1])))
    matrix[free, : rows.shape[1]] = rows
    return matrix


def _jacobian(total: Formula, x: Array) -> Array:
    """A matrix R with R'R = J'J."""
    linearize = total.objective.linearize
    return linearize(x)[1] if linearize else np.full((1, len(x)), np.nan)


def _hessian_root(hessian: Array) -> Array:
    """A matrix R with R'R = the Hessian, less any downward curvature."""
    if not np.isfinite(hessian).all():
        return hessian
    scale = np.sqrt(np.abs(hessian.diagonal()))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
    return np.asarray((vectors * np.sqrt(values.clip(0))).T * scale)


def _scatter(
    model: Model, result: Result, loss: str, delta: float | None, dof: int
) -> tuple[float, str]:
    """The standard deviation at which least squares would be as precise as this loss is."""
    if loss in SQUARES:
        total = result.fun * (model.rows if loss == "mean-squares" else 1)
        return math.sqrt(total / dof), "from the scatter of the residuals"
    residuals, steps = _residuals_and_steps(model, result.x)
    if delta is not None and delta >= steps.mean() / 2:  # a smaller one acts as loss absolute
        pull, inside = residuals.clip(-delta, delta), np.mean(np.abs(residuals) <= delta)
        return np.sqrt(pull @ pull / dof) / (inside or np.nan), "by Huber's large-sample formula"
    if dof < _FEWEST_FOR_QUANTILES:
        return math.nan, "none, as there are too few rows to show the scatter"
    # The fit passes through one row for each parameter, and those say nothing of the scatter.
    others = np.sort(np.argsort(np.abs(residuals))[-dof:])
    # Rounded data tie, and have no density until each is spread over its step again.
    spread = residuals[others] + steps[others] * (np.arange(dof) * _GOLDEN % 1 - 0.5)
    width = min(0.4, dof ** (-1 / 3))
    below, above = np.quantile(spread, [0.5 - width, 0.5 + width])
    # Rows that tie on the curve pin it to their rounded value: they share one rounding error.
    pinned = steps[np.abs(residuals) <= _ROUNDED * steps + (delta or 0)][len(result.x) :]
    scatter = math.hypot((above - below) / (4 * width), math.sqrt(pinned @ pinned / 12))
    return scatter, "from the density of the residuals at their median"


def _residuals_and_steps(model: Model, x: Array) -> Array:
    """Each residual, and what one step of the grid that the response was rounded to adds to it."""
    assert model.left is not None
    name = model.columns_in(model.left)[0]
    table = model.evaluate([model.residual, *gradient(model.residual, [symbol(name)])], x)
    table[1] = np.abs(table[1]) * grid_step(
        np.append(model.sample(_SAMPLE).data[name], 0), _ROUNDED
    )
    exact = (np.abs(table[0]) < _ROUNDED * table[1]).all()  # then nothing was rounded
    table[1, exact | ~np.isfinite(table[1])] = 0
    return table


def _sandwich(model: Model, x: Array, free: Any, delta: float | None) -> Array:
    """For squares or Huber's loss, whose curvature is that of the rows within delta."""
    residual, body = model.residual, model.residual**2 / 2
    if delta is not None:
        residual = WHERE(ops.ABS(residual) <= delta, residual, ZERO)
        body = row_loss(model, "huber", delta)
    root = _jacobian(summed(residual**2, model), x)[:, free]
    return Scores(model, body, x, _among_all(invert(root, RANK).factor, free)).sandwich
