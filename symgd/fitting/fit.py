"""`fit`: check what was asked, run it, and report."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.rows import BLOCK
from symgd.assumptions import Assume
from symgd.engine.batches import Batches
from symgd.engine.trace import Rule, checked_number
from symgd.fitting.losses import ROBUST, check_loss, row_loss, summed
from symgd.fitting.model import Model, join
from symgd.fitting.rehearsal import SAMPLE, Rehearsal
from symgd.fitting.result import Fit
from symgd.fitting.review import Review
from symgd.fitting.uncertainty import Uncertainty, assess, check_errors
from symgd.formula import Params, Source, declared_names
from symgd.graph.nodes import Node
from symgd.graph.printing import as_math
from symgd.graph.structure import symbols
from symgd.methods.method import Method, choose, whole_number
from symgd.optimize import Options, solve
from symgd.reading.tables import Columns
from symgd.report import show_list
from symgd.result import History, Result, as_start
from symgd.variables import Bounds, Point

_DEFAULTS = ("auto", "lm")
_WIDEST_SCALE = 1e130


@np.errstate(all="ignore")
def fit(
    model: Source,
    data: Any,
    x0: Point | Result | None = None,
    method: str | Rule = "auto",
    *,
    sigma: Any = None,
    absolute_sigma: bool = True,
    loss: str = "squares",
    delta: float | None = None,
    errors: str | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    shuffle: bool = True,
    bounds: Bounds | None = None,
    params: Params | None = None,
    assume: Assume | None = None,
    columns: Columns | None = None,
    sheet: str | None = None,
    **settings: Any,
) -> Fit:
    """Fit `left = right` to a table: a path or "-", a mapping of columns, or a data frame.

    Names that are columns are data, and the rest are parameters unless `params` fixes them. A start
    is found for any that `x0` leaves out. `columns` gives names to headers such as "Time (s)",
    or to positions from 0. `assume` says what holds of a name; a sign bounds a parameter at 0.

    `sigma` is the standard deviation of each row, as a column's name or as numbers; if it is known
    only up to a factor, pass `absolute_sigma=False`. `loss` is squares, mean-squares, absolute,
    huber (with its threshold `delta`), or formula if the model is itself the loss of one row.
    `errors` is hessian, which trusts the loss to describe the noise, or sandwich, which does not.
    An update rule takes `batch_size` rows a step, for `epochs` passes over the data. Other keywords
    are the options of `minimize` and the settings of the method.

    >>> data = {"weight": [0.5, 2.3, 2.9], "height": [1.4, 1.9, 3.2]}
    >>> fit("height = intercept + slope*weight", data).x * 39
    array([37., 25.])
    >>> fit("height = intercept + 0.64*weight", data, 0, "gd", lr=0.1, epochs=2).x
    array([0.79856])
    """
    if settings.pop("constraints", None):
        raise ValueError("a fit takes bounds, but no other constraints")
    options = Options.taken_from(settings)
    chosen, x0 = choose(method, settings), as_start(x0)
    joined = join(
        model,
        data,
        declared=declared_names(x0, bounds),
        params=params,
        assume=assume,
        sigma=sigma,
        columns=columns,
        sheet=sheet,
    )
    _check_model(joined, loss, sigma, chosen, bounds)
    delta = _checked_delta(delta, loss)
    check_errors(errors, loss)
    batches, options = _schedule(joined, chosen, options, loss, batch_size, epochs, shuffle)

    x0, unused = joined.layout.without_unused(x0)
    rehearsal = Rehearsal(joined, x0, bounds, options.seed)
    start, searched = rehearsal.start(chosen.name not in _DEFAULTS, loss in ROBUST)
    # Where nobody chose the steps or counts them, one may be added that leaps to a better end.
    may_move = chosen.name in _DEFAULTS and not _watched(options)
    with _naming_the_row(joined, start, bounds):
        if loss == "huber" and delta is None:
            delta, robust = rehearsal.huber(start)
            start = robust if searched else start
        start = rehearsal.tidied(start) if searched else start
        result = _run(rehearsal, row_loss(joined, loss, delta), start, chosen, options, batches)
    if may_move and (alias := rehearsal.alias(result.x)) is not None:
        result = _joined(result.history, solve(result.formula, alias, chosen, bounds, options))
    known_sigma = sigma is not None and absolute_sigma
    error_bars = partial(assess, loss=loss, delta=delta, known_sigma=known_sigma, errors=errors)
    result, uncertainty = Review(rehearsal, loss, delta, error_bars, may_move)(result)
    result = replace(result, notes=[*unused, *result.notes])
    result.notes = [*result.notes, *_notes(result, uncertainty, searched)]
    if batch_size is not None:
        result.settings = result.settings | {"batch_size": batch_size}
    inherited = {field.name: getattr(result, field.name) for field in fields(result)}
    return Fit(**inherited, model=joined, loss=loss, delta=delta, uncertainty=uncertainty)


def _check_model(
    model: Model, loss: str, sigma: Any, method: Method, bounds: Bounds | None
) -> None:
    check_loss(loss, model)
    if loss == "formula" and sigma is not None:
        raise ValueError("loss formula takes no sigma; write the weights into the formula")
    if (
        model.left is not None
        and model.left.args
        and set(model.parameters).isdisjoint(symbols([model.left]))
    ):
        anywhere = np.zeros(model.layout.size)
        model.require_defined(model.left, anywhere, as_math(model.read[0]).text, "remove it")
    if model.response is not None and sigma is None:
        size = np.abs(model.response[:: 1 + model.rows // 1000]).max()
        if size and not 1 / _WIDEST_SCALE < size < _WIDEST_SCALE:
            raise ValueError(
                f"floats cannot hold the squares of data of size {size:.1g}; rescale it"
            )
    low, high = model.layout.bounds(bounds)
    if model.rows < (free := int((low < high).sum())) and method.name in _DEFAULTS:
        raise ValueError(
            f"{free} parameters ({model.layout.summary()}) need at least as many rows, "
            f"and there {'is' if model.rows == 1 else 'are'} {model.rows}; fix some in params"
        )


def _checked_delta(delta: float | None, loss: str) -> float | None:
    if delta is None:
        return None
    if loss != "huber":
        raise ValueError(f"delta is the threshold of loss huber, and means nothing to {loss}")
    if not 0 < (delta := checked_number("delta", delta)) < math.inf:
        raise ValueError(f"delta must be positive, not {delta}")
    return float(delta)


def _schedule(
    model: Model,
    method: Method,
    options: Options,
    loss: str,
    batch_size: int | None,
    epochs: int | None,
    shuffle: bool,
) -> tuple[Batches | None, Options]:
    """How the rows are dealt out, and the options with any epochs turned into steps."""
    size = model.rows
    if batch_size is not None:
        size = min(size, whole_number("batch_size", batch_size, 1))
        if size < model.rows and not method.rule:
            remedy = "give lr" if method.name == "gd" else "use an update rule such as adam"
            raise ValueError(f"{method.name} works on all rows at once; for batches, {remedy}")
    if epochs is not None:
        if options.steps is not None or options.max_steps is not None:
            raise ValueError("give one of epochs, steps and max_steps")
        options = replace(options, steps=whole_number("epochs", epochs) * -(-model.rows // size))
    if not method.rule or size == model.rows > BLOCK:  # a long whole batch is shared by threads
        return None, options
    random = np.random.default_rng(options.seed) if shuffle else None
    return Batches(size, random, mean=loss == "mean-squares"), options


@contextmanager
def _naming_the_row(model: Model, start: Array, bounds: Bounds | None) -> Iterator[None]:
    """If the start is refused because the model is undefined, say on which row."""
    try:
        yield
    except ValueError:
        if np.isfinite(start := start.clip(*model.layout.bounds(bounds))).all():
            what = f"at the start, {model.layout.show(start)}, the model"
            model.require_defined(model.residual, start, what, "give another x0")
        raise


def _run(
    rehearsal: Rehearsal,
    body: Node,
    start: Array,
    method: Method,
    options: Options,
    batches: Batches | None,
) -> Result:
    """On a long table, the first step of the default method is a fit to a sample."""
    formula, bounds = summed(body, rehearsal.model), rehearsal.bounds
    wanted = (
        method.name in _DEFAULTS and rehearsal.model.rows > 4 * SAMPLE and not _watched(options)
    )
    inside = np.array_equal(start, start.clip(*formula.layout.bounds(bounds)))
    if not (wanted and inside) or (nearer := rehearsal.shortcut(body, formula, start)) is None:
        return solve(formula, start, method, bounds, options, batches=batches)
    first = History(formula, np.zeros(1, np.int64), start[None])
    return _joined(first, solve(formula, nearer, method, bounds, options))


def _watched(options: Options) -> bool:
    return bool(options.callback) or options.steps is not None or options.max_steps is not None


def _joined(past: History, result: Result) -> Result:
    """`result` as the sequel of an earlier history, with the leap between them as one step."""
    before, sequel = int(past.step[-1]) + 1, result.history
    steps, x = np.append(past.step, sequel.step + before), np.vstack([past.x, sequel.x])
    return replace(result, history=History(result.formula, steps, x), nit=result.nit + before)


def _names(result: Result, which: Any) -> list[str]:
    return [name for name, chosen in zip(result.variables, which, strict=True) if chosen]


def _notes(result: Result, uncertainty: Uncertainty, searched: bool) -> list[str]:
    notes = []
    if len(confounded := _names(result, uncertainty.confounded)) > 1:
        notes.append(
            f"the data cannot tell {show_list(confounded)} apart: other values fit as well; "
            "fix one in params"
        )
    elif confounded:
        notes.append(f"{confounded[0]} has no effect on the fit here, so its value is arbitrary")
    if result.success and (bound := _names(result, uncertainty.on_bound)):
        notes.append(f"on a bound: {show_list(bound)}; the other errors take that as fixed")
    if searched and not (result.success and result.method in ("lm", "trust-region")):
        start = result.formula.layout.show(result.history.x[0], 4)
        notes.append(f"the start was found by a search, at {start}; x0 gives another")
    return notes
