"""Branch and bound: the global minimum on a box, with a proof."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice, product

import numpy as np

from symgd.arithmetic.floats import Array, on_arrays, on_scalars
from symgd.arithmetic.intervals import add, between, constant_interval, lacks_rule
from symgd.graph.nodes import Node, walk
from symgd.graph.tape import Tape
from symgd.proofs.box_search import MAX_MINIMIZERS, BoxSearch
from symgd.proofs.tight_forms import Part, separate, tighten

MAX_BOXES = 2_000_000  # by default; fewer, in proportion, for a formula of over 50 nodes
MAX_VARIABLES = 300
MAX_NODES = 10_000
_MOST_POLISHES = 40


@dataclass(frozen=True)
class Findings:
    """What a search found. `lower_bound` holds whether or not the minimum is `proved`."""

    minimizers: list[Array]  # best first, one for each cluster; none if no point was feasible
    value: float  # at the first of them
    lower_bound: float
    proved: bool
    infeasible: bool  # proved to hold no point that is feasible and where the formula is defined
    boxes: int
    obstacle: str  # why it is not proved; empty if it is, or if it is infeasible


def branch_and_bound(
    root: Node,
    inputs: Sequence[Node],
    low: Array,
    high: Array,
    *,
    polish: Callable[[Array], Array],
    constraints: Sequence[Node] = (),
    tol: float = 1e-8,
    max_boxes: int | None = None,
    incumbent: Array | None = None,
) -> Findings:
    """The least value of `root` between `low` and `high`, where no constraint is above 0.

    `polish` is a local solver, and `incumbent` a good point. Neither is taken on trust.

    >>> from symgd.graph.nodes import symbol
    >>> x = symbol("x")
    >>> found = branch_and_bound((x**2 - 4) ** 2, [x], -9 * np.ones(1), np.ones(1), polish=np.copy)
    >>> found.proved, found.minimizers
    (True, [array([-2.])])
    """
    for name, first, last in zip(inputs, low.tolist(), high.tolist(), strict=True):
        if not 0 <= last - first < math.inf:
            raise ValueError(f"a global search needs finite bounds on {name.data}, low before high")
    roots = [root, *constraints]
    nodes = walk(roots)
    if max_boxes is None:
        max_boxes = min(MAX_BOXES, 50 * MAX_BOXES // len(nodes))
    if not 1 <= max_boxes < math.inf:
        raise ValueError(f"max_boxes must be a number from 1 up, not {max_boxes}")
    with np.errstate(all="ignore"):
        if obstacle := _unsupported(nodes, inputs):
            minimizers, value = _guess(Tape(inputs, roots), low, high, polish, incumbent)
            return Findings(minimizers, value, -math.inf, False, False, 0, obstacle)
        varying, *limits = tighten(roots)
        parts, offset = separate(varying, limits, inputs, most=max(1, int(max_boxes) // 256))
        solver = _SharedSolver(polish, low / 2 + high / 2 if incumbent is None else incumbent)
        searches = [
            BoxSearch(
                [part.root, *part.constraints],
                [inputs[k] for k in part.places],
                low[part.places],
                high[part.places],
                solver.on(part),
                tol / 2 / len(parts),
            )
            for part in parts
        ]
        if incumbent is not None:
            for part, search in zip(parts, searches, strict=True):
                search.offer(incumbent[part.places])
        _run(searches, offset, int(max_boxes))
        return _outcome(searches, parts, offset, Tape(inputs, [root]), tol)


class _SharedSolver:
    """Lends the solver of the whole problem to its parts, for a limited number of calls."""

    def __init__(self, polish: Callable[[Array], Array], x: Array) -> None:
        self._polish, self._x, self._calls = polish, np.array(x, float), 0

    def on(self, part: Part) -> Callable[[Array], Array]:
        def polish(x: Array) -> Array:
            self._x[part.places] = x
            if self._calls < _MOST_POLISHES:
                self._calls += 1
                end = self._polish(self._x.copy())
                self._x = np.where(np.isfinite(end), end, self._x)
            return self._x[part.places]

        return polish


def _run(searches: list[BoxSearch], offset: Node, max_boxes: int) -> None:
    def spare() -> int:
        return max_boxes - sum(search.boxes for search in searches)

    for k, search in enumerate(searches):
        search.prove(spare() // (len(searches) - k))
        if search.bound == math.inf:
            return
    # Large parts may cancel, and the tolerance is relative to what is left.
    total = sum(search.best for search in searches) + constant_interval(offset).high[0]
    for search in searches:
        search.size = max(1, abs(total))
        search.prove(spare())
    for search in searches:
        search.locate(spare())


def _outcome(
    searches: list[BoxSearch], parts: list[Part], offset: Node, tape: Tape, tol: float
) -> Findings:
    boxes = sum(search.boxes for search in searches)
    if any(search.bound == math.inf for search in searches):
        return Findings([], math.inf, math.inf, False, True, boxes, "")
    ends = [between(np.array([search.bound]), np.array([search.best])) for search in searches]
    total = reduce(add, ends, constant_interval(offset))
    lower_bound, upper_bound = float(total.low[0]), float(total.high[0])
    obstacle = next((search.obstacle() for search in searches if not search.closed), "")
    if any(search.best == math.inf for search in searches):
        return Findings([], math.inf, lower_bound, False, False, boxes, obstacle)

    order = np.argsort([k for part in parts for k in part.places])
    choices = islice(product(*[search.minimizers() for search in searches]), MAX_MINIMIZERS)
    minimizers = [np.concatenate(choice)[order] + 0.0 for choice in choices]
    (value,) = on_scalars(tape)(minimizers[0].tolist())
    value = float(np.fmax(np.fmin(value, upper_bound), lower_bound))
    if not math.isfinite(upper_bound + value):
        obstacle = "the formula overflows"
    elif not obstacle and not upper_bound - lower_bound <= tol * max(1, abs(value)):
        obstacle = "rounding errors in the formula are larger than the tolerance"
    return Findings(minimizers, value, lower_bound + 0.0, not obstacle, False, boxes, obstacle)


def _unsupported(nodes: list[Node], inputs: Sequence[Node]) -> str:
    if len(inputs) > MAX_VARIABLES or len(nodes) > MAX_NODES:
        return f"a proof is limited to {MAX_VARIABLES} variables and {MAX_NODES:,} operations"
    lacking = (node.op.name for node in nodes if node.args and lacks_rule(node.op))
    return next((f"{name} has no interval rule" for name in lacking), "")


def _guess(
    tape: Tape, low: Array, high: Array, polish: Callable[[Array], Array], incumbent: Array | None
) -> tuple[list[Array], float]:
    """The best of a few local solves from the lowest of many points, judged in floats."""
    evaluate = on_arrays(tape)

    def values(points: Array) -> Array:
        value, *constraints = evaluate(list(points.T))
        feasible = np.isfinite(value) & np.ones(len(points), bool)
        for constraint in constraints:
            feasible &= constraint <= 1e-9
        return np.where(feasible, value, np.inf)

    count = min(1000, 4 + 1000 * MAX_NODES // (len(tape.steps) + len(low)))
    points = np.random.default_rng(0).uniform(low, high, (count, len(low)))
    starts = [*points[values(points).argsort()[:4]], *([] if incumbent is None else [incumbent])]
    points = np.clip([*starts, *map(polish, starts)], low, high)
    found = values(points)
    return [points[found.argmin()]] if found.min() < math.inf else [], float(found.min())
