"""What a run returns: `Result`, with its `Status` and `History`."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symgd.arithmetic.floats import Array
from symgd.formula import Formula
from symgd.graph.indices import Shape
from symgd.graph.nodes import Node
from symgd.output import write_whole
from symgd.report import (
    Block,
    Cell,
    Fields,
    Math,
    Reportable,
    Table,
    plain,
    show_list,
    show_number,
    spreadsheet_text,
)
from symgd.variables import Point, show_array


class Status(StrEnum):
    """How a run ended. Only `converged` is a success.

    >>> from symgd import minimize
    >>> minimize("exp(x)", 0).status == "not_attained"
    True
    """

    CONVERGED = "converged"
    STATIONARY = "stationary"
    UNBOUNDED = "unbounded"
    NOT_ATTAINED = "not_attained"
    DIVERGED = "diverged"
    STALLED = "stalled"
    STEP_LIMIT = "step_limit"
    INFEASIBLE = "infeasible"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(eq=False, repr=False)
class History(Reportable):
    """The iterates of a run; row 0 is the start. A long run keeps every k-th, and its last.

    >>> from symgd import minimize
    >>> history = minimize("x^2", 8, "gd", lr=0.25, steps=3).history
    >>> history.x[:, 0], history.fun
    (array([8., 4., 2., 1.]), array([64., 16.,  4.,  1.]))
    """

    formula: Formula
    step: NDArray[np.int64]
    x: Array

    def __len__(self) -> int:
        return len(self.step)

    @cached_property
    def fun(self) -> Array:
        """The value at each iterate."""
        return np.asarray(self.formula.fun(self.x))

    @cached_property
    def jac(self) -> Array:
        """The gradient at each iterate."""
        return self.formula.jac(self.x)

    def _columns(self) -> dict[str, Any]:
        names = self.formula.variables

        def unused(label: str) -> str:
            return unused(label + "_") if label in names else label

        return {
            unused("step"): self.step,
            **dict(zip(names, self.x.T, strict=True)),
            unused("fun"): self.fun,
            **{f"df/d{name}": column for name, column in zip(names, self.jac.T, strict=True)},
        }

    def to_dataframe(self) -> Any:
        """A pandas frame with the step, each variable, the value and each partial derivative."""
        import pandas

        return pandas.DataFrame(self._columns())

    def to_csv(self, path: str | PathLike[str] | None = None) -> str:
        """The same table as CSV text, which is also written to `path` if one is given."""
        columns, text = self._columns(), io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(spreadsheet_text, columns))
        writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))
        if path is not None:
            write_whole(path, text.getvalue().encode())
        return text.getvalue()

    def table(self, most: int = 20) -> Table:
        """The first and last of the steps, `most` in all, and the first few variables."""
        count, layout = len(self), self.formula.layout
        shown = (
            [*range(count)]
            if count <= most
            else [*range(most // 2), *range(count - most // 2, count)]
        )
        names = [layout.name(k) for k in range(min(layout.size, 6))]
        x = self.x[shown]
        values = np.column_stack(
            [
                x[:, : len(names)],
                self.formula.fun(x),
                np.hypot.reduce(self.formula.jac(x), axis=1, initial=0),
            ]
        )
        rows = [
            [str(self.step[k]), *map(show_number, row)]
            for k, row in zip(shown, values, strict=True)
        ]
        if count > most:
            rows.insert(most // 2, ["..."] * len(rows[0]))
        return Table(["step", *names, "f", "|gradient|"], rows)

    def report(self) -> Sequence[Block]:
        return [self.table()]


@dataclass(frozen=True)
class Constraint:
    """One constraint: `excess` is at most 0 where it holds, or exactly 0 for an equality.

    One that is an array or a family has a `shape`, and holds for each element.
    """

    text: str
    excess: Node
    equality: bool
    shape: Shape = ()


@dataclass(eq=False, repr=False, kw_only=True)
class Result(Reportable):
    """The end of a run. Fields have SciPy's names where SciPy has one.

    >>> from symgd import minimize
    >>> result = minimize("(x-1)^2 + (y+2)^2")
    >>> result.success, result.point, result["y"]
    (True, {'x': 1.0, 'y': -2.0}, -2.0)
    """

    formula: Formula
    x: Array
    fun: float
    jac: Array
    status: Status
    message: str
    method: str
    nit: int
    nfev: int
    history: History
    bounds: tuple[Array, Array]
    settings: dict[str, Any] = field(default_factory=dict)
    maximizing: bool = False
    constraints: Sequence[Constraint] = ()
    multipliers: dict[str, Any] = field(default_factory=dict)  # of the active constraints
    proved: bool = False  # whether no point anywhere is better, to within the tolerance
    lower_bound: float | None = None
    upper_bound: float | None = None  # its twin, from `maximize`
    minimizers: list[dict[str, float]] = field(default_factory=list)  # from a global search
    notes: Sequence[str] = ()

    @property
    def success(self) -> bool:
        return self.status is Status.CONVERGED

    @property
    def variables(self) -> tuple[str, ...]:
        return self.formula.variables

    @property
    def point(self) -> dict[str, float]:
        return dict(zip(self.variables, self.x.tolist(), strict=True))

    @property
    def solution(self) -> dict[Any, Any]:
        """The point by sympy symbols, for `subs`: your own, if the formula came from sympy."""
        return self.formula.exports.solution(self.x)

    def __getitem__(self, name: Any) -> Any:
        """The value of a variable, or an array in its shape: that of every x[k] for "x"."""
        try:
            value = self.formula.layout.part(self.x, name)
        except ValueError as error:
            raise KeyError(str(error)) from None
        return value if np.ndim(value) else float(value)

    def to_dict(self) -> dict[str, Any]:
        """The fields other than the history, as values that strict JSON can hold."""
        names = (
            "status success message variables x point fun jac nit nfev method settings "
            "multipliers proved lower_bound upper_bound minimizers notes"
        )
        return {"formula": str(self.formula)} | {n: plain(getattr(self, n)) for n in names.split()}

    def report(self) -> Sequence[Block]:
        rows: list[tuple[str, Cell]] = [*self.formula.fields()]
        if self.constraints:
            rows.append(("subject to", show_list([c.text for c in self.constraints])))
        rows.append(("point", self.formula.layout.show(self.x)))
        if len(self.minimizers) > 1:
            others = (self.formula.layout.point(point) for point in self.minimizers[1:8])
            rows += [("also at", self.formula.layout.show(point)) for point in others]
        rows.append(("value", show_number(self.fun, 10)))
        for label, bound in (("lower bound", self.lower_bound), ("upper bound", self.upper_bound)):
            rows += [] if bound is None else [(label, show_number(bound, 10))]
        for text, multiplier in list(self.multipliers.items())[:12]:
            rows.append(("active", _activity(text, multiplier)))
        if (more := len(self.multipliers) - 12) > 0:
            rows.append(("active", f"and {more:,} more"))
        return [f"{self.status}: {self.message}", Fields([*rows, *self.method_fields()])]

    def method_fields(self) -> list[tuple[str, str | Math]]:
        settings = ", ".join(
            f"{name}={value}" for name, value in self.settings.items() if value is not None
        )
        method = f"{self.method}({settings})" if settings else self.method
        steps = f"{self.nit:,} step{'s' * (self.nit != 1)}"
        return [("method", f"{method}, {steps}"), *(("note", note) for note in self.notes)]


def as_start(x0: Point | Result | None) -> Point | None:
    """An earlier Result stands for its point, by name."""
    if not isinstance(x0, Result):
        return x0
    return {name: x0[name] for name in x0.formula.layout.blocks}


def _activity(text: str, multipliers: Any) -> str:
    """A constraint with its multiplier. A long family is summed up."""
    values = np.asarray(multipliers)
    if values.size <= 6:
        return f"{text}  (multiplier{'s' * bool(values.ndim)} {show_array(values, 6)})"
    pushing = values[values != 0]
    ends = " to ".join(
        dict.fromkeys(show_number(end(pushing), 4) for end in (min, max) if pushing.size)
    )
    return (
        f"{text}  ({pushing.size:,} of {values.size:,} with a multiplier{': ' * bool(ends)}{ends})"
    )
