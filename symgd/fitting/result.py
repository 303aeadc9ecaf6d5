"""`Fit`: a `Result` with error bars, residuals and predictions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.fitting.model import SIGMA, Model
from symgd.fitting.uncertainty import Uncertainty
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import Node
from symgd.graph.printing import as_math
from symgd.reading.tables import ABOVE, read_table
from symgd.report import Block, Cell, Fields, Math, Table, plain, show_list, show_number
from symgd.result import Result
from symgd.variables import to_numbers


@dataclass(eq=False, repr=False, kw_only=True)
class Fit(Result):
    """The end of a fit. `fun` is the loss. A standard error that would mean nothing is NaN.

    >>> from symgd import fit
    >>> line = fit("y = a + b*x", {"x": [0, 1, 2, 3], "y": [1.1, 2.9, 5.1, 6.9]})
    >>> round(line["b"], 6), round(line.stderr["b"], 6), round(line.rss, 6)
    (1.96, 0.056569, 0.032)
    """

    model: Model
    loss: str
    delta: float | None  # where Huber's loss turns from squares to sizes
    uncertainty: Uncertainty

    def __post_init__(self) -> None:
        self._marks = self.model.marks()

    def _evaluate(self, nodes: Sequence[Node]) -> Array:
        if self._marks != self.model.marks():
            raise ValueError("the data have changed since the fit; pass fit a copy of long columns")
        return self.model.evaluate(nodes, self.x)

    @property
    def math(self) -> Math:
        """The model, as it was read."""
        return self.model.math

    @property
    def response(self) -> Math | None:
        """The left side of the model. There is none if the loss is a formula."""
        return None if self.model.left is None else as_math(self.model.read[0])

    @property
    def predictors(self) -> tuple[str, ...]:
        """The names on the right side that are columns."""
        return self.model.columns_in(self.model.right)

    @property
    def columns(self) -> dict[str, str]:
        """The header of each column used, by its name in the model."""
        return {name: header for name, header in self.model.headers.items() if name != SIGMA}

    @property
    def data(self) -> dict[str, Array]:
        """The rows used of each column, by its name in the model."""
        return {name: self.model.data[name] for name in self.columns}

    @property
    def sigma(self) -> Array | None:
        """The standard deviation of each row used, if it was given."""
        return self.model.data.get(SIGMA)

    @property
    def rows(self) -> int:
        """How many rows were used."""
        return self.model.rows

    @property
    def left_out(self) -> int:
        """How many rows below the header were not used."""
        return sum(count for cause, count in self.skipped.items() if cause != ABOVE)

    @property
    def skipped(self) -> dict[str, int]:
        """How many rows were not used, by cause. Blank rows are not counted."""
        return dict(self.model.skipped)

    @property
    def dof(self) -> int:
        """The degrees of freedom: the rows, less the parameters that they fix."""
        return self.uncertainty.dof

    @property
    def observed(self) -> Array | None:
        """The left side on each row."""
        left = self.model.left
        return None if left is None else self._evaluate([left])[0]

    @property
    def residuals(self) -> Array:
        """Observed less predicted, not divided by sigma. For a formula, the loss of each row."""
        observed = self.observed
        return self.predict() if observed is None else observed - self.predict()

    @cached_property
    def rss(self) -> float:
        """The sum of the squared residuals, each divided by its sigma. NaN for a formula."""
        if self.loss in ("squares", "formula"):
            return self.fun if self.loss == "squares" else math.nan
        with np.errstate(over="ignore"):
            return float(np.sum(self._evaluate([self.model.residual]) ** 2))

    @cached_property
    def r_squared(self) -> float:
        """The share of the variance of the left side that is explained, weighted as `rss` is."""
        if (observed := self.observed) is None or not np.ptp(observed):
            return math.nan
        with np.errstate(all="ignore"):
            weights = None if self.sigma is None else self.sigma**-2
            squares = (observed - np.average(observed, weights=weights)) ** 2
            return float(1 - self.rss / np.sum(squares if weights is None else squares * weights))

    @property
    def covariance(self) -> Array:
        """The covariance of the parameters, in the order of `variables`."""
        return self.uncertainty.covariance

    @property
    def solution(self) -> dict[Any, float]:
        own = dict(zip(self.model.whole.variables, self.model.whole.symbols, strict=True))
        return {own[name]: value for name, value in self.point.items()}

    @property
    def stderr(self) -> dict[str, float]:
        """The standard error of each parameter."""
        return dict(zip(self.variables, self.uncertainty.errors.tolist(), strict=True))

    def confidence_intervals(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        """The ends of an interval for each parameter, from its standard error.

        >>> from symgd import fit
        >>> ends = fit("y = a*x", {"x": [1, 2, 3], "y": [2.1, 3.9, 6.0]}).confidence_intervals()
        >>> [round(end, 3) for end in ends["a"]]
        [1.88, 2.106]
        """
        reach = self.uncertainty.quantile(level) * self.uncertainty.errors
        low, high = (np.clip(self.x + way * reach, *self.bounds).tolist() for way in (-1, 1))
        return dict(zip(self.variables, zip(low, high, strict=True), strict=True))

    def predict(self, data: Any = None, /, **columns: Any) -> Array:
        """The right side of the model, on the rows that were fitted or on new ones.

        New rows are a table, keywords, or just the values if there is only one predictor.

        >>> from symgd import fit
        >>> fit("y = a*x", {"x": [1, 2], "y": [2, 4]}).predict(x=[3, 10])
        array([ 6., 20.])
        """
        return np.asarray(self._on_rows([self.model.right], data, columns)[0])

    def band(self, data: Any = None, /, level: float = 0.95, **columns: Any) -> tuple[Array, Array]:
        """The low and high edges of a confidence band around `predict`; NaN with no error bars.

        >>> from symgd import fit
        >>> low, high = fit("y = a*x", {"x": [1, 2, 3], "y": [2.1, 3.9, 6.0]}).band([10])
        >>> low.round(2), high.round(2)
        (array([18.8]), array([21.06]))
        """
        right = self.model.right
        table = self._on_rows([right, *gradient(right, self.model.parameters)], data, columns)
        with np.errstate(all="ignore"):
            errors = np.linalg.norm(np.tensordot(self.uncertainty.factor.T, table[1:], 1), axis=0)
            reach = self.uncertainty.quantile(level) * errors
            return table[0] - reach, table[0] + reach

    def _on_rows(self, nodes: Sequence[Node], data: Any, columns: Mapping[str, Any]) -> Array:
        if data is None and not columns:
            return self._evaluate(nodes)
        arrays = np.broadcast_arrays(*self._new_columns(data, columns))
        flat = {name: np.ravel(a) for name, a in zip(self.predictors, arrays, strict=True)}
        return self.model.evaluate(nodes, self.x, flat).reshape(len(nodes), *arrays[0].shape)

    def _new_columns(self, data: Any, columns: Mapping[str, Any]) -> list[Array]:
        names, headers = self.predictors, self.columns
        if isinstance(data, str | PathLike) or hasattr(type(data), "columns"):
            table = read_table(data, wanted=[headers[name] for name in names])
            data = {n: table.numbers(n if n in table.names else headers[n]) for n in names}
        elif not isinstance(data, Mapping):
            data = {names[0]: data} if data is not None and len(names) == 1 else {}
        given = {**data, **columns}
        keys = [name if name in given else headers[name] for name in names]
        if not given.keys() >= set(keys) or columns.keys() - keys:
            raise ValueError(f"a prediction takes values for {show_list(names)}, by name")
        return [to_numbers(given[key], key) for key in keys]

    def to_dict(self) -> dict[str, Any]:
        """The fields other than the history and the rows, as values that strict JSON can hold."""
        names = "loss delta stderr covariance rss r_squared dof rows left_out skipped columns"
        return (
            super().to_dict()
            | {"model": self.math.text, "confidence_intervals": plain(self.confidence_intervals())}
            | {name: plain(getattr(self, name)) for name in names.split()}
        )

    def report(self) -> Sequence[Block]:
        rows: list[tuple[str, Cell]] = [
            ("model", self.math),
            *self.model.whole.fields()[1:],
            ("data", self._data_used()),
            ("loss", self._quality()),
            ("errors", self.uncertainty.basis),
            *self.method_fields(),
        ]
        return [f"{self.status}: {self.message}", self._estimates(), Fields(rows)]

    def _data_used(self) -> str:
        names = [
            name if name == header else f"{name.lstrip('#')} = {header}"
            for name, header in self.model.headers.items()
        ]
        used = f"{self.rows:,} row{'s' * (self.rows != 1)} of {self.model.source}"
        counts = {cause: f"{count:,} {cause}" for cause, count in self.skipped.items()}
        above = f"; {counts.pop(ABOVE)} skipped" if ABOVE in counts else ""
        skipped = f" ({', '.join(counts.values())} left out)" * bool(counts)
        return f"{used}{skipped}; columns {show_list(names)}{above}"

    def _quality(self) -> str:
        name = self.loss if self.delta is None else f"huber(delta={show_number(self.delta, 4)})"
        parts = [f"{name} = {show_number(self.fun, 6)}"]
        if self.sigma is not None and self.dof > 0:
            parts.append(f"chi^2/dof = {show_number(self.rss / self.dof, 3)}")
        if math.isfinite(self.r_squared):
            parts.append(f"R^2 = {show_number(self.r_squared, 6)}")
        return ", ".join([*parts, f"dof = {self.dof:,}"])

    def _estimates(self) -> Table:
        rows, errors, spread = [], self.stderr, self.uncertainty
        for k, (name, ends) in enumerate(self.confidence_intervals().items()):
            value, error = float(self.x[k]), errors[name]
            if math.isfinite(error):
                value_text, error_text, low, high = to_uncertainty([value, error, *ends], error)
                rows.append([name, value_text, error_text, f"{low} to {high}"])
            else:
                why = "undetermined" if spread.confounded[k] else "-"
                why = "on a bound" if spread.on_bound[k] else why
                rows.append([name, show_number(value), why, "-"])
        return Table(["parameter", "value", "std. error", "95% interval"], rows)


def to_uncertainty(values: Sequence[float], error: float) -> list[str]:
    """Numbers rounded to the second digit of `error`, or to 13 digits of the first number.

    >>> to_uncertainty([1234.5678, 0.0996], 0.0996), to_uncertainty([6.5432e-7, 1.2e-9], 1.2e-9)
    (['1234.57', '0.10'], ['6.543e-07', '0.012e-07'])
    """
    if error <= 1e-12 * abs(values[0]) or not all(map(math.isfinite, values)):
        return [show_number(value, 2 if value is error else 13) for value in values]
    last, first = _exponent(error, 1) - 1, _exponent(max(abs(values[0]), error), 12)
    if -4 <= first < 6 and last < 3:
        return [f"{round(value, -last) + 0.0:.{max(0, -last)}f}" for value in values]
    digits = max(0, first - last)
    return [f"{round(v / 10.0**first, digits) + 0.0:.{digits}f}e{first:+03d}" for v in values]


def _exponent(value: float, decimals: int) -> int:
    return int(f"{value:.{decimals}e}".partition("e")[2])
