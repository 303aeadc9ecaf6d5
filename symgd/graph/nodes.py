"""Nodes, and the ops behind Python's operators.

A node is one number for each value of its free indices, of which a plain formula has none.

Nodes are shared: building the same thing twice gives the same object, so `is` compares formulas.
Calling an op builds exactly what was asked for. Python's operators also fold constants and drop
zeros and ones, which suits derivatives but would lose the domain of `0*log(x)`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from symgd.graph.node_table import SharedTable

Operand: TypeAlias = "Node | Fraction | float"

OPS: dict[str, Op] = {}
LONGEST_FOLD = 4096  # bits; exact constants longer than this stay unevaluated


class Index(NamedTuple):
    """What runs from 0 up to `size`. The label tells apart those of one size."""

    size: int
    label: int


Indices: TypeAlias = frozenset[Index]
NO_INDICES: Indices = frozenset()


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """Everything that symgd knows about one operation."""

    name: str  # as in formula text, and in `math`, C, mpmath and sympy unless they say otherwise
    partials: tuple[Callable[..., Operand] | None, ...] = ()  # (result, *args); None is zero
    definition: Callable[..., Node] | None = None  # serves arithmetics that lack this op
    numpy: str = ""  # its name in NumPy or scipy.special, where that differs
    c: str = ""  # its name in `math` and C, where that differs
    domain: tuple[float, float] = (-math.inf, math.inf)
    trend: int = 0  # 1 if it rises over its whole domain, -1 if it falls
    branches: Callable[..., tuple[Node | None, ...]] | None = None  # when each argument counts
    foreign: Callable[[str], Callable[..., Any]] | None = None  # by "numpy", "mpmath" or "sympy"
    free: Callable[..., Indices] | None = None  # of its result, if it works across elements
    adjoint: Callable[[Node, Node], Node] | None = (
        None  # (result, its adjoint), for a first argument
    )

    def __call__(self, *args: Operand) -> Node:
        return make(self, tuple(map(as_node, args)))

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _op_named, (self.name,)


def define(name: str, *partials: Callable[..., Operand] | None, **facts: Any) -> Op:
    """Add an op to the table, with one partial derivative for each argument."""
    OPS[name] = Op(name, partials, **facts)
    return OPS[name]


def _op_named(name: str) -> Op:
    return OPS[name]


class Node:
    """An op applied to other nodes. `data` is an exact number, a symbol's name, or an Index."""

    __slots__ = ("__weakref__", "args", "constant", "data", "free", "op")

    def __init__(self, op: Op, args: tuple[Node, ...], data: Any = None) -> None:
        self.op, self.args, self.data = op, args, data
        constant, free = op is not SYMBOL, NO_INDICES
        for arg in args:
            if not arg.constant:
                constant = False
                if arg.free:
                    free = free | arg.free
        self.constant: bool = constant
        self.free: Indices = op.free(*args) if free and op.free else free

    def __add__(self, other: Operand) -> Node:
        return _add(self, as_node(other))

    def __radd__(self, other: Operand) -> Node:
        return _add(as_node(other), self)

    def __sub__(self, other: Operand) -> Node:
        return _subtract(self, as_node(other))

    def __rsub__(self, other: Operand) -> Node:
        return _subtract(as_node(other), self)

    def __mul__(self, other: Operand) -> Node:
        return _multiply(self, as_node(other))

    def __rmul__(self, other: Operand) -> Node:
        return _multiply(as_node(other), self)

    def __truediv__(self, other: Operand) -> Node:
        return _divide(self, as_node(other))

    def __rtruediv__(self, other: Operand) -> Node:
        return _divide(as_node(other), self)

    def __pow__(self, other: Operand) -> Node:
        return _power(self, as_node(other))

    def __rpow__(self, other: Operand) -> Node:
        return _power(as_node(other), self)

    def __neg__(self) -> Node:
        if self.op is NUMBER:
            return number(-self.data)
        return self.args[0] if self.op is NEG else make(NEG, (self,))

    def __abs__(self) -> Node:
        return OPS["abs"](self)

    def __lt__(self, other: Operand) -> Node:
        return LESS(self, other)

    def __le__(self, other: Operand) -> Node:
        return LESS_EQUAL(self, other)

    def __gt__(self, other: Operand) -> Node:
        return LESS(other, self)

    def __ge__(self, other: Operand) -> Node:
        return LESS_EQUAL(other, self)

    def __and__(self, other: Node) -> Node:
        return AND(self, other)

    def __or__(self, other: Node) -> Node:
        return OR(self, other)

    def __invert__(self) -> Node:
        return self.args[0] if self.op is NOT else NOT(self)

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value; use where(condition, a, b), not `if`")

    def __repr__(self) -> str:
        return f"<{self.op.name if self.data is None else self.data}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Flat, because pickle recurses and a long sum is a deep graph.
        place = {node: k for k, node in enumerate(walk([self]))}
        rows = [(n.op, n.data, n.free, [place[arg] for arg in n.args]) for n in place]
        return _unflatten, (rows,)


def _unflatten(rows: list[tuple[Op, Any, Indices, list[int]]]) -> Node:
    nodes: list[Node] = []
    for op, data, free, places in rows:
        if free and not places:
            nodes.append(indexed_leaf(op, data, free))
        elif op is NUMBER or op is SYMBOL:
            nodes.append(number(data) if op is NUMBER else symbol(data))
        else:
            nodes.append(make(op, tuple([nodes[k] for k in places])))
    return nodes[-1]


_nodes: SharedTable[Node] = SharedTable()


def make(op: Op, args: tuple[Node, ...]) -> Node:
    # Ids in the key, so that the table keeps no node alive. A living node keeps those ids valid.
    key = (id(op), id(args[0]), id(args[1])) if len(args) == 2 else (id(op), *map(id, args))
    return _nodes.share(key, Node, op, args, None)


def shortest_decimal(value: float) -> Fraction:
    """The shortest decimal that rounds to a finite float."""
    return Fraction(repr(float(value)))


def bit_length(value: Fraction) -> int:
    """The bits in the longer part of a fraction."""
    return max(value.numerator.bit_length(), value.denominator.bit_length())


@lru_cache(maxsize=64, typed=True)
def number(value: Fraction | float) -> Node:
    """An exact constant. A float stands for its shortest decimal, so 0.1 is 1/10."""
    if isinstance(value, float):
        value = shortest_decimal(value)
    top, bottom = int(value.numerator), int(value.denominator)
    return _nodes.share((None, top, bottom), Node, NUMBER, (), Fraction(top, bottom))


def symbol(name: str) -> Node:
    """An input. Names that symgd makes up for itself start with #, which no formula can hold."""
    return _nodes.share(name, Node, SYMBOL, (), name)


def indexed_leaf(op: Op, data: Any, free: Indices) -> Node:
    """An input that is an array, or the value of an index."""
    return _nodes.share((data, free), _indexed_leaf, op, data, free)


def _indexed_leaf(op: Op, data: Any, free: Indices) -> Node:
    node = Node(op, (), data)
    node.constant, node.free = False, free
    return node


def as_node(value: Operand) -> Node:
    return value if isinstance(value, Node) else number(value)


def walk(roots: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """Each node under `roots` once, arguments first. Nodes in `stop` count as leaves."""
    done: dict[Node, None] = {}
    for root in roots:
        stack = [] if root in done or root in stop else [root]
        while stack:
            for arg in stack[-1].args:
                if arg not in done:
                    if arg.args and arg not in stop:
                        stack.append(arg)
                        break
                    done[arg] = None
            else:
                done[stack.pop()] = None
        done[root] = None
    return list(done)


def rewrite(
    roots: Sequence[Node],
    build: Callable[[Node, tuple[Node, ...]], Node],
    replace: Mapping[Node, Node] | None = None,
) -> list[Node]:
    """Rebuild a graph from the leaves up: `build(old node, new arguments)` gives each new node."""
    new = dict(replace or {})
    for node in walk(roots, new):
        if node not in new:
            new[node] = build(node, tuple(map(new.__getitem__, node.args))) if node.args else node
    return [new[root] for root in roots]


def rebuild(node: Node, args: tuple[Node, ...]) -> Node:
    return node if args == node.args else make(node.op, args)


def substitute(roots: Sequence[Node], replace: Mapping[Node, Node]) -> list[Node]:
    return rewrite(roots, rebuild, replace)


def fold(op: Op, args: Sequence[Node]) -> Node | None:
    """The exact value of rational arithmetic on numbers, if it has one and it is short."""
    foldable = op in _EXACT and args[0].op is NUMBER and args[-1].op is NUMBER
    return _fold_numbers(op, *args) if foldable else None


@lru_cache(maxsize=64)
def _fold_numbers(op: Op, *args: Node) -> Node | None:
    values = [arg.data for arg in args]
    bits = max(map(bit_length, values))
    if op is POW:
        if values[1].denominator != 1:
            return None
        bits *= abs(values[1].numerator)
    try:
        return number(_EXACT[op](*values)) if bits <= LONGEST_FOLD else None
    except ZeroDivisionError:
        return None


def _folded(op: Op, a: Node, b: Node) -> Node:
    exact = _fold_numbers(op, a, b) if a.op is NUMBER and b.op is NUMBER else None
    return make(op, (a, b)) if exact is None else exact


def _add(a: Node, b: Node) -> Node:
    if a is ZERO or b is ZERO:
        return b if a is ZERO else a
    return _subtract(a, b.args[0]) if b.op is NEG else _folded(ADD, a, b)


def _subtract(a: Node, b: Node) -> Node:
    if a is ZERO or b is ZERO:
        return a if b is ZERO else -b
    return _add(a, b.args[0]) if b.op is NEG else _folded(SUB, a, b)


def _multiply(a: Node, b: Node) -> Node:
    if b.op is NUMBER:
        a, b = b, a
    if a is ZERO or b is ZERO:
        return ZERO
    if a is ONE or b is ONE:
        return b if a is ONE else a
    if a is MINUS_ONE:
        return -b
    if a.op is NUMBER and b.op is MUL and b.args[0].op is NUMBER:
        factor = _folded(MUL, a, b.args[0])
        if factor.op is NUMBER and _is_moderate(factor.data):
            return _multiply(factor, b.args[1])
    if b.op is DIV and b.args[0] is ONE:
        return _divide(a, b.args[1])
    return _folded(MUL, a, b)


def _is_moderate(value: Fraction) -> bool:
    """Whether it is so far inside the range of floats that merging factors is safe."""
    return abs(value.numerator.bit_length() - value.denominator.bit_length()) < 332


def _divide(a: Node, b: Node) -> Node:
    return a if a is ZERO or b is ONE else _folded(DIV, a, b)


def _power(a: Node, b: Node) -> Node:
    if b is ZERO or b is ONE:
        return ONE if b is ZERO else a
    return _folded(POW, a, b)


NUMBER = define("number")
SYMBOL = define("symbol")
ZERO, ONE, TWO, MINUS_ONE, HALF = map(number, (0, 1, 2, -1, 0.5))

ADD = define("add", lambda y, a, b: ONE, lambda y, a, b: ONE)
SUB = define("sub", lambda y, a, b: ONE, lambda y, a, b: MINUS_ONE, numpy="subtract")
MUL = define("mul", lambda y, a, b: b, lambda y, a, b: a, numpy="multiply")
DIV = define("div", lambda y, a, b: ONE / b, lambda y, a, b: -(y / b), numpy="divide")
NEG = define("neg", lambda y, x: MINUS_ONE, numpy="negative", trend=-1)
LOG = define("log", lambda y, x: ONE / x, domain=(0, math.inf), trend=1)
# As in C: a negative base needs a whole exponent. 0^b is flat in b, though log(0) is infinite.
POW = define(
    "pow",
    lambda y, a, b: b * a ** (b - ONE),
    lambda y, a, b: y * LOG(a if a.constant and a is not ZERO else WHERE(EQUAL(y, ZERO), ONE, a)),
    numpy="power",
)

# Conditions. They feed only each other and the first argument of WHERE. A NaN compares false.
LESS = define("less", None, None)
LESS_EQUAL = define("less_equal", None, None)
EQUAL: Op = define("equal", None, None)
AND = define("and", None, None, numpy="logical_and")
OR = define("or", None, None, numpy="logical_or")
NOT = define("not", None, numpy="logical_not")
CONDITIONS = {LESS, LESS_EQUAL, EQUAL, AND, OR, NOT}
WHERE: Op = define(
    "where", None, lambda *_: ONE, lambda *_: ONE, branches=lambda c, a, b: (None, c, ~c)
)

_EXACT: dict[Op, Callable[..., Fraction]] = {
    ADD: operator.add,
    SUB: operator.sub,
    MUL: operator.mul,
    DIV: operator.truediv,
    NEG: operator.neg,
    POW: operator.pow,
}
