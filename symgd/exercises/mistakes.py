"""The likely cause of a wrong derivative: differentiate with one rule broken, and see what fits."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import chain, combinations, islice
from typing import Any, NamedTuple, TypeAlias

from symgd.arithmetic.precise import context, precisely
from symgd.exercises.display import plainest
from symgd.graph import ops
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import (
    ADD,
    DIV,
    MUL,
    NEG,
    NUMBER,
    SUB,
    WHERE,
    ZERO,
    Node,
    as_node,
    substitute,
    walk,
)
from symgd.graph.ops import POWERS
from symgd.graph.structure import dependents, terms
from symgd.graph.tape import Tape

MOST_NODES = 150

ADVICE = {  # likeliest first, where several fit
    "wrong_variable": "it is the derivative with respect to another variable",
    "integrated": "it is the integral, not the derivative",
    "quotient_rule": "check the quotient rule: (u/v)' = (u'v - uv')/v^2",
    "sign": "a sign is wrong",
    "chain_rule": "check the chain rule: multiply by the derivative of the inside",
    "product_rule": "check the product rule: (uv)' = u'v + uv'",
    "power_rule": "check the power rule: (u^n)' = n u^(n-1) u', and only for a constant n",
    "missing_term": "a term is missing",
    "constant_factor": "a constant factor is wrong",
}

# A broken rule gives a node's derivative from its value y, and for each argument its value (a, b),
# the true partial derivative (p, q) and its derivative (da, db).
Broken: TypeAlias = Callable[..., Any]
_SUMS: list[tuple[str, Broken]] = [
    ("missing_term", lambda y, a, p, da, b, q, db: p * da),
    ("missing_term", lambda y, a, p, da, b, q, db: q * db),
    ("sign", lambda y, a, p, da, b, q, db: p * da - q * db),
]
_PRODUCTS: list[tuple[str, Broken]] = [
    ("product_rule", lambda y, a, p, da, b, q, db: da * db),
    ("product_rule", lambda y, a, p, da, b, q, db: da + db),
    *[("product_rule", broken) for _, broken in _SUMS],
    *_SUMS,
]
_QUOTIENTS: list[tuple[str, Broken]] = [
    ("quotient_rule", lambda y, a, p, da, b, q, db: da / db),
    ("quotient_rule", lambda y, a, p, da, b, q, db: q * -db - p * da),
    ("quotient_rule", lambda y, a, p, da, b, q, db: (p * da + q * db) * b),
    ("quotient_rule", lambda y, a, p, da, b, q, db: (p * da + q * db) * b**2),
    *[("quotient_rule", broken) for _, broken in _SUMS],
]
_RECIPROCALS: list[tuple[str, Broken]] = [
    ("chain_rule", lambda y, a, p, da, b, q, db: q),
    ("quotient_rule", lambda y, a, p, da, b, q, db: a / db),
    ("power_rule", lambda y, a, p, da, b, q, db: q * db * b),
]
_POWERS: list[tuple[str, Broken]] = [
    ("chain_rule", lambda y, a, p, da, n, q, dn: p),
    ("chain_rule", lambda y, a, p, da, n, q, dn: n * da ** (n - 1)),
    ("power_rule", lambda y, a, p, da, n, q, dn: n * y * da),
    ("power_rule", lambda y, a, p, da, n, q, dn: n * a * da),
    ("power_rule", lambda y, a, p, da, n, q, dn: n * y * a * da),
    ("power_rule", lambda y, a, p, da, n, q, dn: p / a * da),
    ("power_rule", lambda y, a, p, da, n, q, dn: p / n * da),
    ("power_rule", lambda y, a, p, da, n, q, dn: p / n * (n - 1) * da),
]
_EXPONENTIALS: list[tuple[str, Broken]] = [
    ("chain_rule", lambda y, a, p, da, b, q, db: p * da + q),
    ("power_rule", lambda y, a, p, da, b, q, db: b * y / a),
    ("power_rule", lambda y, a, p, da, b, q, db: b * y / a * db),
    ("power_rule", lambda y, a, p, da, b, q, db: q * db),
]
_FUNCTIONS: list[tuple[str, Broken]] = [("chain_rule", lambda y, a, p, da: p)]
_EXP: list[tuple[str, Broken]] = [
    ("power_rule", lambda y, a, p, da: a * y / context().e),
    ("chain_rule", lambda y, a, p, da: a * y),
]
_ROOTS: list[tuple[str, Broken]] = [
    ("power_rule", lambda y, a, p, da: y / a * da),
    ("power_rule", lambda y, a, p, da: p * a * da),
]


def _slips(node: Node, active: set[Node]) -> list[tuple[str, Broken]]:
    op, moving = node.op, [arg in active for arg in node.args]
    if op is ADD or op is SUB:
        return _SUMS if all(moving) else []
    if op is MUL:
        return _PRODUCTS if all(moving) else []
    if op is DIV:
        return _QUOTIENTS if all(moving) else _RECIPROCALS if moving[1] else []
    if op in POWERS:
        return _EXPONENTIALS if moving[1] else _POWERS
    if len(moving) != 1 or op is NEG:
        return []
    return _FUNCTIONS + (_EXP if op is ops.EXP else _ROOTS if op in (ops.SQRT, ops.CBRT) else [])


class _Sweep:
    """Forward differentiation at one point, which can be told to go wrong."""

    def __init__(
        self, partials: Mapping[Node, list[Node]], variable: Node, values: Mapping[Node, Any]
    ) -> None:
        self.partials, self.values = partials, values
        self.derivatives: dict[Node, Any] = {variable: 1}
        self.derivatives = self.broken({})

    def broken(self, rules: Mapping[Node, Broken]) -> dict[Node, Any]:
        derivatives, changed = defaultdict(int, self.derivatives), set[Node]()
        for node, partials in self.partials.items():
            if node in derivatives and node not in rules and changed.isdisjoint(node.args):
                continue
            changed.add(node)
            parts = [
                value
                for arg, rate in zip(node.args, partials, strict=True)
                for value in (self.values[arg], self.values[rate], derivatives[arg])
            ]
            derivatives[node] = rules.get(node, _right_rule)(self.values[node], *parts)
        return derivatives


def _right_rule(y: Any, *parts: Any) -> Any:
    return sum(p * d for p, d in zip(parts[1::3], parts[2::3], strict=True) if p and d)


def _partials(node: Node) -> list[Node]:
    if node.op.branches:
        cases = zip(node.op.branches(*node.args), node.op.partials, strict=True)
        return [
            WHERE(c, rule(node, *node.args), 0) if rule and c is not None else ZERO
            for c, rule in cases
        ]
    return [
        as_node(rule(node, *node.args)) if rule and not arg.constant else ZERO
        for arg, rule in zip(node.args, node.op.partials, strict=True)
    ]


def likely_mistakes(
    formula: Node,
    truth: Node,
    answer: Node,
    inputs: Sequence[Node],
    variable: Node,
    at: Sequence[Fraction],
) -> dict[str, str]:
    """The names of the mistakes that lead to `answer` around a point, each with advice."""
    nodes = walk([formula])
    if len(nodes) > MOST_NODES or len(walk([answer])) > 3 * MOST_NODES:
        return {}
    active = dependents(nodes, [variable])
    partials = {node: _partials(node) for node in nodes if node in active and node.args}
    measure = partial(_Trial.around, at, inputs, answer, truth)
    others = [node for node in inputs if node is not variable and node in nodes]
    rivals = [("wrong_variable", node, answer) for node in gradient(formula, others)]
    if not answer.constant:  # which would fit wherever the formula is 0
        rivals.append(("integrated", gradient(answer, [variable])[0], formula))
    rivals += [("sign", flipped, truth) for flipped in _sign_changes(answer)]
    trials = measure([*nodes, *chain(*partials.values()), *(node for _, node, _ in rivals)])
    if not trials:
        return {}
    found, advice = _fitting(rivals, trials), dict(ADVICE)
    sweeps = [(trial, _Sweep(partials, variable, trial.values)) for trial in trials]
    for name, rules in _ways_to_break(list(partials), active):
        with suppress(ArithmeticError, TypeError):
            if name not in found and all(
                trial.same(sweep.broken(rules)[formula], trial.values[answer])
                for trial, sweep in sweeps
            ):
                found.add(name)
    if factor := _constant_factor([(t.values[answer], t.values[truth]) for t in trials]):
        found.add("sign" if factor == -1 else "constant_factor")
        advice["constant_factor"] = f"yours is {plainest(factor)} times the derivative"
    if not found:
        rivals = [(name, node, answer) for name, node in _rarer(formula, truth, variable, partials)]
        found = _fitting(rivals, measure([node for _, node, _ in rivals]))
    return {name: advice[name] for name in ADVICE if name in found}


class _Trial(NamedTuple):
    """The values of some nodes at one point, the truth, and how far the answer is from it."""

    values: dict[Node, Any]
    truth: Any
    gap: Any

    @classmethod
    def around(
        cls,
        at: Sequence[Fraction],
        inputs: Sequence[Node],
        answer: Node,
        truth: Node,
        nodes: list[Node],
    ) -> list["_Trial"]:
        """At two points near `at`, or at none."""
        wanted = [answer, truth, *nodes]
        rows = map(precisely(Tape(inputs, wanted)), _around(at))
        usable = [*islice((row for row in rows if context().isfinite(row[0] + row[1])), 2)]
        trials = [
            cls(dict(zip(wanted, row, strict=True)), row[1], abs(row[0] - row[1])) for row in usable
        ]
        return trials if len(trials) == 2 else []

    def same(self, a: Any, b: Any) -> bool:
        return bool(abs(a - b) <= min(self.gap, abs(a) + abs(self.truth)) / 10**12 < math.inf)


def _fitting(rivals: Sequence[tuple[str, Node, Node]], trials: Sequence[_Trial]) -> set[str]:
    return {name for name, a, b in rivals if all(t.same(t.values[a], t.values[b]) for t in trials)}


def _rarer(
    formula: Node, truth: Node, variable: Node, order: Iterable[Node]
) -> Iterator[tuple[str, Node]]:
    """The derivative with several terms left out, or with f'(g') for the derivative of f(g)."""
    partials = [gradient(term, [variable], weight)[0] for weight, term in islice(terms(formula), 7)]
    for count in range(2, len(partials)):
        for left_out in combinations(partials, count):
            yield "missing_term", truth - sum(left_out, ZERO)
    for node in order:
        if len(node.args) == 1 and node.op.partials[0] and node.op is not NEG:
            (inner,), (weight,) = gradient(node.args[0], [variable]), gradient(formula, [node])
            slip = node.op.partials[0](node.op(inner), inner) - gradient(node, [variable])[0]
            yield "chain_rule", truth + weight * slip


def _around(at: Sequence[Fraction]) -> Iterator[list[Fraction]]:
    """Points near `at` that are nothing special, the farther first."""
    for size in (Fraction(1, 13), Fraction(1, 10**6)):
        for way in (1, -Fraction(3, 7), Fraction(2, 5), -1):
            yield [v + way * size * (abs(v) or 1) / (1 + k) for k, v in enumerate(at)]


def _ways_to_break(
    order: Sequence[Node], active: set[Node]
) -> Iterator[tuple[str, dict[Node, Broken]]]:
    """Each slip at one place, then each at every place, then the chain rule left out throughout."""
    places: dict[tuple[str, Broken], list[Node]] = {}
    for node in order:
        for name, broken in _slips(node, active):
            places.setdefault((name, broken), []).append(node)
            yield name, {node: broken}
        if node.op not in (ADD, SUB):
            yield "sign", {node: lambda *parts: -_right_rule(*parts)}
        if node.op is MUL and not active.issuperset(node.args):
            yield "constant_factor", {node: lambda y, a, p, da, b, q, db: da + db}
    for (name, broken), nodes in places.items():
        if len(nodes) > 1:
            yield name, dict.fromkeys(nodes, broken)
    outer = {
        node: rule
        for node in order
        for name, rule in _slips(node, active)[:1]
        if name == "chain_rule"
    }
    yield "chain_rule", outer


def _sign_changes(answer: Node) -> Iterator[Node]:
    """The answer with one of its signs changed."""
    for node in walk([answer])[:60]:
        if node.op is ADD or node.op is SUB:
            yield substitute([answer], {node: (SUB if node.op is ADD else ADD)(*node.args)})[0]
        elif node.op is NEG or (node.op is NUMBER and node.data < 0):
            yield substitute([answer], {node: -node})[0]


def _constant_factor(pairs: Sequence[tuple[Any, Any]]) -> Any:
    if not all(answer and truth for answer, truth in pairs):
        return None
    first, second = (answer / truth for answer, truth in pairs)
    if not abs(first - second) < 1e-30 * abs(first - 1) or not 1e-300 < abs(first) < 1e300:
        return None
    ratio = Fraction(float(first)).limit_denominator(10_000)
    return ratio if abs(first * ratio.denominator - ratio.numerator) < 1e-40 * abs(first) else first
