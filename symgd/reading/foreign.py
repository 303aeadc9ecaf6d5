"""Functions outside the op table: derivatives by `sympy.diff`, values by `sympy.lambdify`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import count
from types import FunctionType
from typing import Any

import numpy as np

from symgd.arithmetic.precise import context, precise
from symgd.graph.nodes import Node, Op, substitute, symbol
from symgd.graph.tape import implementation

_PROBES = np.array([0.3, 1.7, 2.0, -0.6, 0.8, -2.4, 3.0])


@dataclass(frozen=True, eq=False, repr=False)
class ForeignOp(Op):
    """A sympy function, or a derivative of one that sympy has no formula for."""

    call: Any = None  # the function applied to placeholders
    orders: tuple[int, ...] = ()  # of the derivative by each argument

    def __reduce__(self) -> tuple[Any, ...]:
        return _op, (self.call, self.orders)


def foreign_op(expr: Any) -> Op:
    """The op of an applied sympy function. It takes the same arguments, with tuples opened."""
    import sympy

    places = count()

    def blank(arg: Any) -> Any:
        return [*map(blank, arg)] if isinstance(arg, sympy.Tuple) else _placeholder(next(places))

    args = [blank(arg) for arg in expr.args]
    try:
        call = expr.func(*args, evaluate=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expr.func} cannot be part of a formula: {error}") from error
    return _op(call, (0,) * next(places))


def _placeholder(k: int) -> Any:
    import sympy

    return sympy.Symbol(f"_argument{k}")


@cache
def _op(call: Any, orders: tuple[int, ...]) -> ForeignOp:
    marks = "".join(f"_d{k + 1}" * order for k, order in enumerate(orders))
    op: ForeignOp = ForeignOp(
        f"{call.func.__name__}{marks}",
        tuple(partial(_partial, call, orders, k) for k in range(len(orders))),
        foreign=lambda kind: _KINDS[kind](op),
        call=call,
        orders=orders,
    )
    return op


def _partial(call: Any, orders: tuple[int, ...], k: int, result: Node, *args: Node) -> Node:
    formula = None if any(orders) else _known_partial(call, k)
    if formula is None:
        return _op(call, (*orders[:k], orders[k] + 1, *orders[k + 1 :]))(*args)
    blanks = {symbol(_placeholder(j).name): arg for j, arg in enumerate(args)}
    return substitute([formula], blanks)[0]


@cache
def _known_partial(call: Any, k: int) -> Node | None:
    import sympy

    from symgd.reading.expressions import lower

    try:
        derivative = sympy.diff(call, _placeholder(k))
        return None if derivative.has(sympy.Derivative, sympy.Sum) else lower(derivative)[0]
    except (ValueError, NotImplementedError):
        return None


def _placeholders(op: ForeignOp) -> list[Any]:
    return [_placeholder(k) for k in range(len(op.orders))]


def _in_sympy(op: ForeignOp) -> Callable[..., Any]:
    import sympy

    blanks = _placeholders(op)

    def apply(*args: Any) -> Any:
        if not any(op.orders):
            return op.call.xreplace(dict(zip(blanks, args, strict=True)))
        moved = [(x, order) for x, order in zip(blanks, op.orders, strict=True) if order]
        return sympy.Derivative(op.call, *moved).subs(zip(blanks, args, strict=True))

    return apply


def _in_mpmath(op: ForeignOp) -> Callable[..., Any]:
    def apply(*args: Any) -> Any:
        mp = args[0].context
        function = _bound_to(op, mp)
        try:
            return mp.diff(function, args, op.orders) if any(op.orders) else function(*args)
        except (TypeError, NotImplementedError):  # it is only for whole numbers, say
            return mp.nan

    return apply


@lru_cache(maxsize=256)
def _bound_to(op: ForeignOp, mp: Any) -> Callable[..., Any]:
    """The function at the precision of `mp`, where sympy would use that of `mpmath.mp`."""
    import sympy

    blanks = _placeholders(op)
    function = sympy.lambdify(blanks, op.call, "mpmath")
    names = function.__code__.co_names
    if all(hasattr(mp, name) for name in names):
        return FunctionType(function.__code__, {name: getattr(mp, name) for name in names})

    def by_evalf(*args: Any) -> Any:
        exact = [sympy.Integer(int(x)) if mp.isint(x) else sympy.Float(x, mp.dps) for x in args]
        value = op.call.xreplace(dict(zip(blanks, exact, strict=True))).evalf(mp.dps)
        return mp.convert(value) if value.is_Number else mp.nan

    return by_evalf


@cache
def _in_numpy(op: ForeignOp) -> Callable[..., Any]:
    import sympy

    def at_one_point(*args: float) -> float:
        return float(implementation(op, precise(20))(*map(context(20).mpf, args)))

    slow = np.vectorize(at_one_point, otypes=[float])
    if any(op.orders):
        return slow
    # SciPy may lack the function, cut an order to a whole number, or drop an imaginary part.
    probes = [np.roll(_PROBES, 2 * k) for k in range(len(op.orders))]
    try:
        function = sympy.lambdify(_placeholders(op), op.call, ["scipy", "numpy"])

        def quick(*args: Any) -> Any:
            value = np.asarray(function(*args))
            return np.where(value.imag == 0, value.real, np.nan)[()]

        with np.errstate(all="ignore"):
            values = quick(*probes)
            same = np.isclose(values, slow(*probes)) | ~np.isfinite(values)
    except Exception:
        return slow
    return quick if same.all() else slow


_KINDS: dict[str, Callable[[ForeignOp], Callable[..., Any]]] = {
    "sympy": _in_sympy,
    "mpmath": _in_mpmath,
    "numpy": _in_numpy,
}
