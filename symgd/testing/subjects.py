"""What is under test: a function and its claimed derivatives, as formulas or as callables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.arithmetic.precise import precisely
from symgd.formula import Formula, as_formula, declared_names
from symgd.graph.nodes import ADD, ZERO, Node
from symgd.graph.tape import Tape
from symgd.report import shorten
from symgd.variables import Layout, natural_order

SINGLE = 2.0**-23


@dataclass
class Subject:
    """A function from a point to an array of one shape. It is NaN where the user's code raises."""

    role: str
    shape: tuple[int, ...]
    compute: Callable[[Array], Any]
    tape: Tape | None = None  # the same function, for high precision
    epsilon: float = EPSILON
    raised: str = ""  # the last exception

    def __call__(self, x: Array) -> Array:
        try:
            with np.errstate(all="ignore"):
                result = self.compute(x.copy())
        except Exception as error:
            self.raised = shorten(f"{type(error).__name__}: {error}", 120)
            return np.full(self.shape, np.nan)
        return self._read(result)

    def _read(self, result: Any) -> Array:
        if hasattr(result, "toarray"):  # a sparse Hessian
            result = result.toarray()
        try:
            values = np.asarray(
                np.ma.filled(result * 1.0, np.nan) if np.ma.isMA(result) else result
            )
            numbers = values.astype(complex) if result is not None else None
        except (TypeError, ValueError):
            numbers = None
        if numbers is None or numbers.size != np.prod(self.shape):
            size, many = " by ".join(map(str, self.shape)), np.prod(self.shape) > 1
            raise ValueError(
                f"{self.role} must return {f'{size} numbers' if many else 'one number'}, "
                f"not {shorten(repr(result), 60)}"
            )
        if values.dtype.kind == "f":
            self.epsilon = max(self.epsilon, float(np.finfo(values.dtype).eps))
        return np.where(numbers.imag == 0, numbers.real, np.nan).reshape(self.shape)

    def overflows(self, x: Array) -> bool:
        """Whether computing at `x` leaves the range of floats on the way."""
        try:
            with np.errstate(all="ignore", over="raise", under="raise"):
                self.compute(x.copy())
        except Exception as error:
            return isinstance(error, FloatingPointError | OverflowError)
        return False

    def notice_precision(self, values: Array) -> None:
        """Allow for float32 if that is what `values` are, whatever their type says."""
        mantissas = np.frexp(values[np.isfinite(values)])[0]
        if not self.tape and (mantissas * 2**16 % 1).any() and not (mantissas * 2**24 % 1).any():
            self.epsilon = max(self.epsilon, SINGLE)


def subjects(
    f: Any, gradient: Any, hessian: Any, at: Any, bounds: Any, n: int | None
) -> tuple[Layout, tuple[Array, Array], list[Subject]]:
    """The variables, their bounds, and the function, its gradient and any Hessian asked for."""
    if n is not None and (not isinstance(n, int | np.integer) or n < 1):
        raise ValueError(f"n is the number of variables, so it cannot be {n!r}")
    first = at[0] if isinstance(at, list | tuple) and at else None
    named = (first if isinstance(first, Mapping) else at, bounds, gradient)
    if is_code(f):
        formula, layout = None, _layout(gradient, named, n)
        chain = [Subject("f", (), f)]
    else:
        formula = as_formula(f, *named)
        layout = formula.layout
        tape = None if formula.data else Tape(formula.inputs, [formula.root])
        chain = [Subject("f", (), formula.fun, tape)]
    if not layout.size:
        raise ValueError("f has no variables, so it has no gradient to check")
    if n not in (None, layout.size):
        raise ValueError(f"n is {n}, but the variables are {layout.summary()}")
    chain.append(_derivative("gradient", gradient, formula, layout))
    if hessian is not None and hessian is not False:
        chain.append(_derivative("hessian", None if hessian is True else hessian, formula, layout))
    return layout, layout.bounds(bounds), chain


def is_code(thing: Any) -> bool:
    return callable(thing) and not isinstance(thing, Formula) and not hasattr(thing, "free_symbols")


def _derivative(role: str, given: Any, formula: Formula | None, layout: Layout) -> Subject:
    shape = (layout.size,) * (1 if role == "gradient" else 2)
    if is_code(given):
        return Subject(role, shape, given)
    if given is None:
        if formula is None:
            raise ValueError(f"symgd cannot differentiate a Python function; pass its {role} too")
        return _own(role, shape, formula)
    entries = _entries(given, layout)
    if len(entries) != np.prod(shape):
        raise ValueError(
            f"the {role} needs {np.prod(shape)} formula{'s' * (layout.size > 1)} for "
            f"{layout.summary()}, but has {len(entries)}"
        )
    parts = [_entry(entry, formula, layout) for entry in entries]
    tape = Tape(parts[0].inputs, [part.stable for part in parts])
    return Subject(role, shape, lambda x: [float(v) for v in precisely(tape)(x.tolist())], tape)


def _entry(entry: Any, formula: Formula | None, layout: Layout) -> Formula:
    """One formula of a derivative. It may use the params of `formula`."""
    source = str(entry) if isinstance(entry, int | float | np.number) else entry
    params = formula.params if formula else {}
    used = as_formula(source, dict.fromkeys([*layout.names, *params])).variables
    return Formula(source, layout.names, params={k: v for k, v in params.items() if k in used})


def _own(role: str, shape: tuple[int, ...], formula: Formula) -> Subject:
    compute = formula.jac if role == "gradient" else formula.hess
    if formula.data or np.prod(shape) > 10_000:
        return Subject(role, shape, compute)
    objective = formula.objective
    rows = [objective.gradient_nodes] if role == "gradient" else objective.hessian_nodes
    return Subject(role, shape, compute, Tape(formula.inputs, [node for r in rows for node in r]))


def _entries(given: Any, layout: Layout | None = None) -> list[Any]:
    """The formulas of a vector or a matrix, row by row."""
    if isinstance(given, Mapping):
        return _in_order(given, layout) if layout else _entries(list(given.values()))
    if hasattr(given, "tolist"):
        given = given.tolist()
    if isinstance(given, list | tuple):
        return [entry for part in given for entry in _entries(part, layout)]
    return [given]


def _in_order(given: Mapping[Any, Any], layout: Layout) -> list[Any]:
    """The formulas by the places of their variables. The key "x" may stand for every x[k]."""
    placed = []
    for key, value in given.items():
        places = np.atleast_1d(np.arange(layout.size)[layout.place(key)])
        entries = _entries(value, layout)
        placed += [(places[k * len(places) // len(entries)], e) for k, e in enumerate(entries)]
    return [entry for _, entry in sorted(placed, key=lambda pair: pair[0])]


def _layout(gradient: Any, named: Sequence[Any], n: int | None) -> Layout:
    """The variables of a Python function, from whatever else tells them."""
    names, size = declared_names(*named), n or _size(*named[:2])
    if gradient is not None and not is_code(gradient):
        entries = _entries(gradient)
        sources = [entry for entry in entries if not isinstance(entry, int | float | np.number)]
        roots: list[Node] = [as_formula(source, *named).written for source in sources]
        names += Formula(reduce(ADD, roots, ZERO)).variables
        size = size or len(entries)
    if names:
        layout = Layout((name, None) for name in natural_order(set(names)))
        if size not in (None, layout.size):
            raise ValueError(
                f"f takes {size} variables, but only {layout.summary()} can be told by name; "
                "name them all in the keys of the gradient, of `at` or of `bounds`"
            )
        return layout
    if size is None:
        raise ValueError("pass n, the number of variables that f takes, or a point as `at`")
    return Layout([("x", (range(size),))])


def _size(at: Any, bounds: Any) -> int | None:
    if at is not None and not isinstance(at, Mapping) and np.ndim(at):
        return int(np.shape(at)[-1])
    if isinstance(bounds, Sequence | np.ndarray) and any(map(np.ndim, bounds)):
        return len(bounds)
    return 1 if at is not None and not isinstance(at, Mapping) else None
