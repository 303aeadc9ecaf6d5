"""A second look at the verdict, where the model is flat, redundant or ill-conditioned."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.fitting.curves import is_linear, least_squares, same_curve
from symgd.fitting.losses import ROBUST, row_loss, summed
from symgd.fitting.model import Model
from symgd.fitting.origins import Centring
from symgd.fitting.rank import ILL, at_fullest, inverse_at, jacobians, on_plateau, spare_parameters
from symgd.fitting.rehearsal import Rehearsal
from symgd.fitting.uncertainty import Uncertainty
from symgd.formula import Formula
from symgd.methods.method import choose
from symgd.optimize import Options, solve
from symgd.report import show_list, show_number
from symgd.result import History, Result, Status

Judged: TypeAlias = tuple[Result, Uncertainty]

_HOPELESS = 1e7  # the condition of a Jacobian past which a Hessian has under two digits left
_EXTREME = 150  # digits, past which squares leave the floats, as in a*exp(k*x) on timestamps
# Rounding in the curve, as a share of the scatter: what no report would show, and what leaves a fit
# of some use. The loss must also be right to three digits.
_UNSEEN, _BLURRED, _LOSS_BLURRED = 1e-6, 1e-2, 1e-3
_ENDLESS = (Status.NOT_ATTAINED, Status.UNBOUNDED)


@dataclass
class Review:
    rehearsal: Rehearsal
    loss: str
    delta: float | None
    assess: Callable[[Model, Result], Uncertainty]
    may_move: bool  # whether the method is ours to choose, so that its end may be improved on

    def __call__(self, result: Result) -> Judged:
        model, centring = self.rehearsal.model, self.rehearsal.centring
        result = self._without_drift(model, result) if self.may_move else result
        uncertainty = self.assess(model, result)
        if self._in_doubt(result, uncertainty):
            if judged := self._by_twin(centring, result, uncertainty):
                return judged
            # A model that is linear in its parameters always has a best fit.
            impossible = result.status in _ENDLESS and is_linear(model)
            if impossible or (centring.far and self._owed_to_far_columns(centring, result)):
                return self._stalled(result, _ill_conditioned(centring))
        if _flat(model, result, uncertainty):
            names = show_list([*np.compress(uncertainty.confounded, result.variables)])
            message = (
                f"the model has gone flat in {names} here, so the way on cannot be seen; "
                "try another start, or add bounds"
            )
            return self._stalled(result, message)
        return result, uncertainty

    def _without_drift(self, model: Model, result: Result) -> Result:
        """A redundant model has a level valley to drift along, until its spare parts are held."""
        if result.success:
            return result
        start, (low, high) = result.history.x[0], result.bounds
        if not (held := spare_parameters(model, low, high)).any():
            return result
        again = _solved(result.formula, start, *np.where(held, start, [low, high]))
        if not (again.success and again.fun <= result.fun + _LOSS_BLURRED * abs(result.fun)):
            return result
        settled = _with_verdict(_stepped_to(again.x, result), replace(again, multipliers={}))
        return settled if self.assess(model, settled).confounded[held].all() else result

    def _stalled(self, result: Result, message: str) -> Judged:
        result = replace(
            result, status=Status.STALLED, message=message, proved=False, multipliers={}
        )
        return result, self.assess(self.rehearsal.model, result)

    def _in_doubt(self, result: Result, uncertainty: Uncertainty) -> bool:
        model, centring = self.rehearsal.model, self.rehearsal.centring
        if result.success:
            # On far columns a curved model has thin, bent valleys that no Jacobian shows.
            return uncertainty.condition > ILL or bool(centring.far and not is_linear(model))
        if not (self.may_move or result.status in (*_ENDLESS, Status.STALLED)):
            return False
        return bool(centring.far) or is_linear(model)

    def _by_twin(self, centring: Centring, result: Result, known: Uncertainty) -> Judged | None:
        """The verdict of the same fit on centred columns, if there is one and it applies."""
        if (twin := centring.twin) is None:
            return None
        formula = summed(row_loss(twin, self.loss, self.delta), twin)
        starts = [centring.to_twin(result.x), *self.rehearsal.centred_starts]
        if not (starts := [x for x in starts if np.isfinite(formula.objective.value(x))]):
            return None
        start, box = min(starts, key=formula.objective.value), centring.twin_bounds(*result.bounds)
        centred = self._without_drift(twin, _solved(formula, start, *box))
        uncertainty = self.assess(twin, centred)
        if centred.success and not _flat(twin, centred, uncertainty):
            return self._carried_back(twin, result, centred, uncertainty)
        if result.status in _ENDLESS and centring.far and not self.rehearsal.centred_starts:
            # Far from 0 a start is easily out by many powers of ten, and the fall is from there.
            start = self.rehearsal.searched(twin, *box, robust=self.loss in ROBUST)
            if (other := _solved(formula, start, *box)).success and other.fun < result.fun:
                return self._stalled(result, _ill_conditioned(centring, other))
        # Where the twin fails too, only a claim of success is left to doubt.
        if not (result.success and centring.far) or centring.agree(result.x, centred.x, _UNSEEN):
            return None if result.success or is_linear(twin) else (result, known)
        return self._stalled(result, _ill_conditioned(centring))

    def _carried_back(
        self, twin: Model, result: Result, centred: Result, uncertainty: Uncertainty
    ) -> Judged | None:
        model, centring, (low, high) = self.rehearsal.model, self.rehearsal.centring, result.bounds
        stays = not self.may_move or centring.agree(result.x, centred.x, _UNSEEN)
        x = result.x if stays else centring.from_twin(centred.x)
        if ((x < low) | (x > high))[np.isfinite(x)].any():
            return None
        fun = result.formula.objective.value(x)
        near = partial(math.isclose, fun, centred.fun)
        sharp = centring.agree(x, centred.x, _UNSEEN) or near(rel_tol=_UNSEEN**2)
        blurred = centring.agree(x, centred.x, _BLURRED) and near(rel_tol=_LOSS_BLURRED)
        if sharp or blurred or fun < result.fun:
            result = _stepped_to(x, result)
        free = ~uncertainty.on_bound
        inverse, wanted = inverse_at(model, result.x, free), inverse_at(twin, centred.x, free)
        if not (sharp or blurred) or inverse.rank < wanted.rank:
            return self._stalled(result, _ill_conditioned(centring, centred))
        blur = f"rounding blurs the last digits of this fit; to sharpen them, {centring.advice()}"
        result = replace(
            _with_verdict(result, centred), notes=[*result.notes, *[blur] * (not sharp)]
        )
        confounded, factor = uncertainty.confounded.copy(), uncertainty.factor
        confounded[free] = inverse.confounded & confounded.any()
        factor = centring.carried(factor, centred.x, x) if np.isfinite(factor).all() else factor
        return result, replace(uncertainty, factor=factor, confounded=confounded)

    def _owed_to_far_columns(self, centring: Centring, result: Result) -> bool:
        """With no twin to ask: whether the verdict is one that ill-conditioning would give."""
        model, x, (low, high) = self.rehearsal.model, result.x, result.bounds
        free = (low < x) & (x < high)
        here, nearer = inverse_at(model, x, free), at_fullest(centring.nearer, low, high, free)
        if here.rank < nearer.rank:
            return True
        if not result.success or (linearize := result.formula.objective.linearize) is None:
            extreme = (np.abs(np.log10(np.abs(x[x != 0]))) > _EXTREME).any()
            return bool(extreme or _HOPELESS < here.condition < math.inf)
        # At a minimum, a Gauss-Newton step leaves the curve where it is.
        (residuals, jacobian), rows = linearize(x), self.rehearsal.sample
        change = next(jacobians(rows, x[None]))[:, free] @ least_squares(
            jacobian[:, free], residuals
        )
        (before,) = rows.evaluate([model.residual], x)
        return not same_curve(rows, before, before - change, _BLURRED)


def _flat(model: Model, result: Result, uncertainty: Uncertainty) -> bool:
    return bool(uncertainty.confounded.any()) and on_plateau(model, result.x, *result.bounds)


def _ill_conditioned(centring: Centring, centred: Result | None = None) -> str:
    reached = f", which brings the loss to {show_number(centred.fun, 6)}" if centred else ""
    return f"the fit is too ill-conditioned to settle in floats; {centring.advice()}{reached}"


def _solved(formula: Formula, start: Array, low: Array, high: Array) -> Result:
    return solve(formula, start, choose("auto", {}), np.c_[low, high], Options())


def _with_verdict(result: Result, other: Result) -> Result:
    verdict = {name: getattr(other, name) for name in ("status", "message", "multipliers")}
    return replace(result, **verdict, nfev=result.nfev + other.nfev)


def _stepped_to(x: Array, result: Result) -> Result:
    if np.array_equal(x, result.x):
        return result
    past, nit = result.history, result.nit + 1
    history = History(result.formula, np.append(past.step, nit), np.vstack([past.x, x]))
    fun, jac = result.formula.objective.value_and_gradient(x)
    return replace(result, x=x, fun=fun, jac=jac, history=history, nit=nit)
