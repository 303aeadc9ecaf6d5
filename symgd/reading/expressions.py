"""From sympy expressions to the graph."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from typing import Any

from symgd.graph import ops
from symgd.graph.nodes import (
    ADD,
    AND,
    DIV,
    EQUAL,
    LESS,
    LESS_EQUAL,
    LOG,
    MUL,
    NOT,
    NUMBER,
    ONE,
    OPS,
    OR,
    POW,
    SUB,
    SYMBOL,
    WHERE,
    ZERO,
    Node,
    number,
    substitute,
    symbol,
)
from symgd.graph.notation import FAMILY
from symgd.graph.structure import has_minus_sign, symbols
from symgd.reading.cursor import RELATIONS
from symgd.reading.lowering import derivative, free_symbols
from symgd.reading.matrices import ELEMENT_NAME, is_matrix_form, matrix_node, matrix_parts
from symgd.reading.symbols import symbol_name, times_of
from symgd.report import shorten

LONGEST_NUMBER = 13_000  # bits; Python prints no integer much longer
LONGEST_PRODUCT = 10_000  # factors
HIGHEST_DERIVATIVE = 8

_TRUE = EQUAL(ZERO, ZERO)

# By the name of the sympy class. A function that is named as in the op table needs no entry.
_FORMS: dict[str, Callable[..., Node]] = {
    "Pi": ops.PI,
    "Exp1": lambda: ops.EXP(1),
    "GoldenRatio": lambda: (1 + ops.SQRT(5)) / 2,
    "EulerGamma": lambda: -ops.POLYGAMMA(0, 1),
    "Abs": ops.ABS,
    "ceiling": ops.CEIL,
    "Sqrt": ops.SQRT,
    "Cbrt": ops.CBRT,
    "Max": lambda *args: reduce(ops.MAX, args),
    "Min": lambda *args: reduce(ops.MIN, args),
    "log": lambda x, base=None: LOG(x) if base is None else DIV(LOG(x), LOG(base)),
    "Heaviside": lambda x, middle: WHERE(EQUAL(x, 0), middle, ops.MAX(ops.SIGN(x), 0)),
    "DiracDelta": lambda x, order=None: WHERE(abs(x) > 0, 0, ops.UNDEFINED()),
    "KroneckerDelta": lambda i, j: WHERE(EQUAL(i, j), 1, 0),
    "Mod": lambda a, b: SUB(a, MUL(b, ops.FLOOR(DIV(a, b)))),
    "SingularityFunction": lambda x, a, n: WHERE((x >= a) & (n >= ZERO), POW(x - a, n), 0),
    "frac": lambda x: SUB(x, ops.FLOOR(x)),
    "factorial": lambda x: ops.GAMMA(x + 1),
    "re": lambda x: x,
    "im": lambda x: MUL(0, x),
    "conjugate": lambda x: x,
    "arg": lambda x: ops.ATAN2(0, x),
    "UnevaluatedExpr": lambda x: x,
    "BooleanTrue": lambda: _TRUE,
    "BooleanFalse": lambda: NOT(_TRUE),
    "StrictLessThan": LESS,
    "LessThan": LESS_EQUAL,
    "StrictGreaterThan": lambda a, b: a > b,
    "GreaterThan": lambda a, b: a >= b,
    "Equality": EQUAL,
    "Unequality": lambda a, b: NOT(EQUAL(a, b)),
    "And": lambda *args: reduce(AND, args),
    "Or": lambda *args: reduce(OR, args),
    "Not": NOT,
    "Xor": lambda *args: reduce(lambda a, b: (a & ~b) | (b & ~a), args),
    "Implies": lambda a, b: ~a | b,
    "ITE": lambda c, a, b: (c & a) | (~c & b),
}


def lower(expr: Any) -> tuple[Node, dict[str, Any]]:
    """The graph of a sympy expression, and its symbols and arrays by name.

    >>> from sympy.abc import x
    >>> lower((x + 5) ** 2)
    (<pow>, {'x': x})
    """
    import sympy

    if isinstance(expr, sympy.Poly):
        expr = expr.as_expr()
    if isinstance(expr, sympy.MatrixBase) and expr.shape == (1, 1):
        expr = expr[0, 0]
    if getattr(expr, "is_Matrix", False) and expr.shape != (1, 1):
        raise ValueError("a formula is one number, not a matrix; pass an entry or a norm of it")
    if not isinstance(expr, sympy.Expr):
        raise ValueError(f"a formula is text or a sympy expression, not {type(expr).__name__}")
    lowering = _Lowering({})
    return lowering.graph(expr), lowering.symbols


def lower_constraint(
    relation: Any, symbols: dict[str, Any] | None = None
) -> list[tuple[Node, str, Node]]:
    """A sympy relation, or an And of several, as (left, "<=" or ">=" or "=", right).

    An `Idx` makes it a family, as in `read_constraint`. Its symbols are added to `symbols`.

    >>> from sympy.abc import x
    >>> lower_constraint(x >= 1)
    [(<x>, '>=', <1>)]
    """
    import sympy

    if relation is True or relation is False or relation in (sympy.true, sympy.false):
        raise ValueError(
            f"a constraint came out as plain {relation}; write equality as sympy.Eq(a, b), "
            "and use symbols whose assumptions do not already settle it"
        )
    parts = relation.args if isinstance(relation, sympy.And) else [relation]
    if any(getattr(part, "rel_op", None) not in RELATIONS for part in parts):
        raise ValueError(f"a constraint uses <=, >= or Eq, which {_quote(relation)} does not")
    graph = _Lowering({} if symbols is None else symbols).graph
    found = []
    for part in parts:
        left, right = graph(part.lhs), graph(part.rhs)
        free = {node.data for side in (left, right) for node in free_symbols(side)}
        indices = sorted((i for i in part.atoms(sympy.Idx) if i.name in free), key=str)
        for index in (index for index in indices if index.upper is None):
            raise ValueError(f"the index {index} needs a range, as in Idx('{index}', 5)")
        bindings = [graph(own) for index in indices for own in (index, index.lower, index.upper)]
        found.append((FAMILY(left, *bindings) if indices else left, RELATIONS[part.rel_op], right))
    return found


def _quote(expr: Any) -> str:
    try:
        return shorten(str(expr), 60)
    except RecursionError:
        return f"{type(expr).__name__}(...)"


class _Lowering:
    def __init__(self, symbols: dict[str, Any]) -> None:
        import sympy

        self.sympy, self.symbols = sympy, symbols

    def graph(self, root: Any) -> Node:
        # Keyed by id, because hashing and comparing sympy trees recurses.
        done: dict[int, tuple[Node, Any]] = {}
        stack: list[tuple[Any, list[Any] | None]] = [(root, None)]
        while stack:
            expr, parts = stack.pop()
            if parts is not None:
                done[id(expr)] = self.build(expr, [done[id(part)][0] for part in parts]), expr
            elif id(expr) not in done:
                parts = self.parts(expr)
                stack += [(expr, parts), *((part, None) for part in reversed(parts))]
        return done[id(root)][0]

    def parts(self, expr: Any) -> list[Any]:
        """The sub-expressions that `build` needs, with sympy's tuples opened."""
        sympy = self.sympy
        if is_matrix_form(expr):
            return matrix_parts(expr)
        if isinstance(expr, sympy.IndexedBase | sympy.Idx) or _compares_with_infinity(expr):
            return []
        if (expr.is_Function or expr.is_Derivative) and times_of(expr):
            return []
        if isinstance(expr, sympy.Derivative | sympy.Subs) and any(
            {*expr.variables} & {*own.args} for own in expr.atoms(sympy.core.function.AppliedUndef)
        ):
            raise ValueError(f"{_quote(expr)} holds an undefined function; try .doit() on it first")
        if isinstance(expr, sympy.Piecewise):
            return [part for case in expr.args for part in case.args]
        if isinstance(expr, sympy.Integral | sympy.Limit):
            raise ValueError(f"{_quote(expr)} is not evaluated; call .doit() on it first")
        if isinstance(expr, sympy.Sum | sympy.Product) and any(
            end.is_infinite for limit in expr.limits for end in limit[1:]
        ):
            raise ValueError(f"{_quote(expr)} is infinite; give it finite limits or call .doit()")
        return [
            leaf
            for arg in expr.args
            for leaf in (sympy.flatten(arg) if isinstance(arg, sympy.Tuple) else [arg])
        ]

    def build(self, expr: Any, args: list[Node]) -> Node:
        sympy, name = self.sympy, type(expr).__name__
        if is_matrix_form(expr):
            return self.variable(expr) if name == "MatrixSymbol" else matrix_node(expr, args)
        if expr.is_Dummy and expr.name == ELEMENT_NAME:
            return symbol(f"#element{expr.dummy_index}")
        if expr.is_Add or expr.is_Mul:
            return _add(args) if expr.is_Add else _multiply(args)
        if _compares_with_infinity(expr):
            holds = expr.func(*[side if side.is_Number else 0 for side in expr.args])
            return _TRUE if holds else NOT(_TRUE)
        if expr.is_Pow:
            return _power(args[0], args[1], ratio=expr.exp.is_Rational)
        if isinstance(expr, sympy.Symbol | sympy.IndexedBase | sympy.Idx) or times_of(expr):
            return self.variable(expr)
        if isinstance(expr, sympy.core.function.AppliedUndef):
            raise ValueError(f"{_quote(expr)} is an undefined function; put a formula in its place")
        if expr.is_Rational or expr.is_Float:
            return _number(expr)
        if type(expr).__module__.startswith("sympy."):
            if name in _FORMS:
                return _FORMS[name](*args)
            if name in _STRUCTURES:
                return _STRUCTURES[name](args)
            if name in OPS and len(args) == len(OPS[name].partials):
                return OPS[name](*args)
        if expr.is_NumberSymbol:
            return _number(expr.evalf(40))
        if isinstance(expr, sympy.Subs):
            count = len(expr.variables)
            pairs = zip(args[1 : count + 1], args[count + 1 :], strict=True)
            return substitute(args[:1], dict(pairs))[0]
        if isinstance(expr, sympy.Function):
            from symgd.reading.foreign import foreign_op

            return foreign_op(expr)(*args)
        if not args:
            raise ValueError(f"{_quote(expr)} is not a finite real number")
        raise ValueError(f"{_quote(expr)} cannot be part of a formula; try .doit() on it first")

    def variable(self, new: Any) -> Node:
        sympy, name = self.sympy, symbol_name(new)
        if name.startswith("#"):
            raise ValueError(f"the name {name} cannot be used: it starts with #")
        if new.is_Symbol and (new.is_real is False or not new.is_commutative):
            raise ValueError(f"{name} is declared not to be real, and every variable is real")
        old = self.symbols.setdefault(name, new)
        if old != new:
            facts, others = old.assumptions0, new.assumptions0
            if (
                old.is_Dummy
                or new.is_Dummy
                or old.is_Matrix
                or new.is_Matrix
                or times_of(old) != times_of(new)
                or isinstance(old, sympy.IndexedBase) != isinstance(new, sympy.IndexedBase)
                or any(others.get(fact, truth) != truth for fact, truth in facts.items())
            ):
                raise ValueError(f"two different symbols are both named {name}; rename one")
            # The same variable, declared twice. sympy may have relied on what it assumes.
            self.symbols[name] = new if len(others) > len(facts) else old
        return symbol(name)


def _compares_with_infinity(expr: Any) -> bool:
    """As in x < oo, which sympy writes into the conditions of its own results."""
    return bool(expr.is_Relational and any(x.is_Number and x.is_infinite for x in expr.args))


def _number(expr: Any) -> Node:
    if expr.is_Rational:
        bits = max(expr.p.bit_length(), expr.q.bit_length())
    else:
        bits = abs(expr._mpf_[2]) + expr._mpf_[3]
    if bits > LONGEST_NUMBER:
        raise ValueError(f"a number in the formula has more than {LONGEST_NUMBER} binary digits")
    if expr.is_Rational:
        return number(Fraction(expr.p, expr.q))
    is_double = expr._prec == 53 and 1e-307 < abs(float(expr)) < 1e308
    return number(float(expr) if is_double else Fraction(str(expr)))


def _add(terms: list[Node]) -> Node:
    """A sum as a person writes it: x - 1 where sympy holds -1 + x."""
    total, *rest = sorted(terms, key=lambda term: (has_minus_sign(term), term.op is NUMBER))
    for term in rest:
        total = SUB(total, -term) if has_minus_sign(term) else ADD(total, term)
    return total


def _multiply(factors: list[Node]) -> Node:
    above, below, negative = [], [], False
    for factor in factors:
        if has_minus_sign(factor):
            factor, negative = -factor, not negative
        if factor.op is DIV and factor.args[0] is ONE:
            below.append(factor.args[1])
        elif factor is not ONE:
            above.append(factor)
    product = reduce(MUL, above or [ONE])
    if below:
        product = DIV(product, reduce(MUL, below))
    return -product if negative else product


def _power(base: Node, exponent: Node, ratio: bool) -> Node:
    if exponent.op is not NUMBER:
        return POW(base, exponent)
    size = abs(exponent.data)
    power = ops.real_power(base, size) if ratio and size else POW(base, size)
    return DIV(ONE, power) if exponent.data < 0 else power


def _piecewise(args: Sequence[Node]) -> Node:
    rest = ops.UNDEFINED()
    for value, condition in reversed(list(pairwise(args))[::2]):
        if condition.op is SYMBOL:
            raise ValueError(f"a Piecewise needs a comparison, not the bare name {condition.data}")
        rest = value if condition is _TRUE else WHERE(condition, value, rest)
    return rest


def _element(args: Sequence[Node]) -> Node:
    array, *indices = args
    if all(k.op is NUMBER and k.data >= 0 and k.data.denominator == 1 for k in indices):
        return symbol(array.data + "".join(f"[{index.data}]" for index in indices))
    return ops.ELEMENT(array, *indices)


def _sum(args: Sequence[Node]) -> Node:
    body = args[0]
    for index, first, last in zip(args[1::3], args[2::3], args[3::3], strict=True):
        body = ops.SUM(body, index, first, last)
    return body


def _product(args: Sequence[Node]) -> Node:
    body, count = args[0], 1
    for index, first, last in zip(args[1::3], args[2::3], args[3::3], strict=True):
        if any(end.op is not NUMBER or end.data.denominator != 1 for end in (first, last)):
            raise ValueError("the limits of a Product must be whole numbers")
        count *= int(last.data - first.data) + 1
        if not 0 < count <= LONGEST_PRODUCT:
            raise ValueError(f"a Product must have from 1 to {LONGEST_PRODUCT} factors")
        steps = range(int(first.data), int(last.data) + 1)
        body = reduce(MUL, [substitute([body], {index: number(k)})[0] for k in steps])
    return body


def _derivative(args: Sequence[Node]) -> Node:
    # On the graph, where variables are real: sympy leaves the derivative of Abs(x) unevaluated.
    body = args[0]
    for variable, order in zip(args[1::2], args[2::2], strict=True):
        if order.op is not NUMBER or order.data > HIGHEST_DERIVATIVE:
            raise ValueError(f"the order of a Derivative is a number up to {HIGHEST_DERIVATIVE}")
        for _ in range(int(order.data)):
            body = derivative(body, variable, oriented={node.data for node in symbols([body])})
    return body


_STRUCTURES: dict[str, Callable[[Sequence[Node]], Node]] = {
    "Piecewise": _piecewise,
    "Indexed": _element,
    "Sum": _sum,
    "Product": _product,
    "Derivative": _derivative,
}
