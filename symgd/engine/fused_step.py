"""One step of a rule on a whole point, as one graph: gradient, update, bounds and stop test."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

from symgd.arithmetic.floats import on_arrays
from symgd.arithmetic.programs import Native, Switch
from symgd.engine.trace import G, T, Trace, X, previous
from symgd.graph.indices import array, total
from symgd.graph.nodes import (
    AND,
    DIV,
    MUL,
    ONE,
    POW,
    WHERE,
    ZERO,
    Node,
    number,
    rebuild,
    rewrite,
    substitute,
    symbol,
    walk,
)
from symgd.graph.ops import ABS, MAX, MIN
from symgd.graph.structure import dependents, overflow_witness
from symgd.graph.tape import Tape

LOW, HIGH, UNIT = symbol("#low"), symbol("#high"), symbol("#unit")
THRESHOLD, PATIENCE, CALM = symbol("#threshold"), symbol("#patience"), symbol("#calm")
LOWEST = symbol("#lowest")
_LARGEST = number(sys.float_info.max)


@dataclass(frozen=True)
class Carried:
    """A value that one step hands to the next."""

    symbol: Node
    start: Node
    following: Node


@dataclass(frozen=True)
class Update:
    """A trace made ready to run. `own` values exist for each variable, x first; `shared` once."""

    probe: Node
    own: tuple[Carried, ...]
    shared: tuple[Carried, ...]
    settings: tuple[Node, ...]
    tiny: Node  # the condition that x hardly moves


def prepare(trace: Trace, bounded: bool) -> Update:
    carried = [
        Carried(previous(name), start, trace.results[name]) for name, start in trace.start.items()
    ]
    return _prepare(
        (Carried(X, X, trace.results["x"]), *carried), trace.probe, tuple(trace.settings), bounded
    )


@lru_cache(maxsize=64)
def _prepare(
    carried: tuple[Carried, ...], probe: Node, settings: tuple[Node, ...], bounded: bool
) -> Update:
    order = walk([probe, *(value.following for value in carried)])
    own = {X, G}
    while more := {v.symbol for v in carried if v.following in dependents(order, own)} - own:
        own |= more
    varying, changing = (
        dependents(order, own),
        dependents(order, {T, G, *(v.symbol for v in carried)}),
    )
    powers: dict[Node, Carried] = {}

    def cheaper(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op is POW and node.args[1] is T and node.args[0] not in changing:
            power = symbol(f"#power{len(powers)}")
            # Left alone it would stick at the smallest float, where processors are slow.
            powers[node] = Carried(power, args[0], WHERE(ABS(power) < 1e-300, 0, power * args[0]))
            return power
        if node.op is DIV and node.args[0] in varying and node.args[1] not in varying:
            return MUL(args[0], DIV(ONE, args[1]))  # one division serves every variable
        return rebuild(node, args)

    # Rename, since the formula may use any of a rule's names.
    names = {
        node: symbol(f"#{node.data}") for node in (T, *settings, *(v.symbol for v in carried[1:]))
    }
    probe, x, *following = rewrite([probe, *(value.following for value in carried)], cheaper, names)
    if bounded:
        probe, x = (node if node is X else MIN(MAX(node, LOW), HIGH) for node in (probe, x))
    states = [
        (
            value.symbol in own,
            Carried(names[value.symbol], substitute([value.start], names)[0], node),
        )
        for value, node in zip(carried[1:], following, strict=True)
    ]
    return Update(
        probe,
        (Carried(X, X, x), *(value for is_own, value in states if is_own)),
        (
            Carried(names[T], ONE, names[T] + 1),
            *powers.values(),
            *(value for is_own, value in states if not is_own),
        ),
        tuple(names[node] for node in settings),
        ABS(x - X) <= THRESHOLD * (UNIT + ABS(X)),
    )


def numbered(node: Node, k: int, like: Node = ZERO) -> Node:
    """A symbol of its own for input k, and an array if that input is `like` one."""
    return array(f"#{node.data}:{k}", like.free)


class Fused:
    """The state is `carried`, then `fixed`. It starts with the point, whose inputs may be arrays.

    `value_and_gradient` gives their graphs at a point. With `testing`, the step also keeps
    the best point, and counts in CALM the steps in a row that were tiny.
    """

    def __init__(
        self,
        update: Update,
        inputs: Sequence[Node],
        value_and_gradient: Callable[[list[Node]], list[Node]],
        testing: bool,
    ) -> None:
        each = [
            {
                node: numbered(node, k, x)
                for node in (LOW, HIGH, UNIT, *(v.symbol for v in update.own))
            }
            | {X: x}
            for k, x in enumerate(inputs)
        ]
        self.probe = [substitute([update.probe], names)[0] for names in each]
        self.value, *gradient = value_and_gradient(self.probe)
        parts = [
            update.tiny if testing else ZERO,
            *(node for v in update.own for node in (v.start, v.following)),
        ]
        tiny, *columns = zip(
            *(substitute(parts, names | {G: g}) for names, g in zip(each, gradient, strict=True)),
            strict=True,
        )
        self.carried = [
            Carried(names[value.symbol], start, following)
            for j, value in enumerate(update.own)
            for names, start, following in zip(
                each, columns[2 * j], columns[2 * j + 1], strict=True
            )
        ]
        self.own_count = len(self.carried)
        self.stop = ONE < ZERO
        if testing:
            better = self.value <= LOWEST
            still = (total(WHERE(t, ZERO, ONE), t.free) <= 0 if t.free else t for t in tiny)
            calm = WHERE(reduce(AND, still), CALM + 1, ZERO)
            self.stop = calm > PATIENCE
            self.carried += [
                Carried(best := numbered(LOWEST, k, x), x, WHERE(better, probe, best))
                for k, (x, probe) in enumerate(zip(inputs, self.probe, strict=True))
            ]
            self.carried += [
                Carried(LOWEST, LOWEST, WHERE(better, self.value, LOWEST)),
                Carried(CALM, ZERO, calm),
            ]
        self.carried += update.shared
        self.fixed = [
            THRESHOLD,
            PATIENCE,
            *update.settings,
            *(names[node] for node in (LOW, HIGH, UNIT) for names in each),
        ]
        self.size, self.gradient = len(inputs), gradient

    @property
    def symbols(self) -> list[Node]:
        return [value.symbol for value in self.carried] + self.fixed

    def first_state(
        self,
        x: Sequence[Any],
        settings: Iterable[Any],
        low: Sequence[Any],
        high: Sequence[Any],
        unit: Sequence[Any],
        lowest: float = math.inf,
    ) -> list[Any]:
        """The state before step 1, with the stop test off. A value may be an array, for lanes."""
        inputs = [*self.symbols[: self.size], *self.fixed, LOWEST]
        tape = Tape(inputs, [*(value.start for value in self.carried), *self.fixed])
        return on_arrays(tape)([*x, -1.0, 0.0, *settings, *low, *high, *unit, lowest])

    def halting_tape(self, extra: Sequence[Node] = ()) -> Tape:
        """The step, then when to halt: on the stop test, or where a value is not finite."""
        following = [value.following for value in self.carried]
        inputs = [*self.symbols, *extra]
        witness = overflow_witness(walk([self.value, *self.gradient]))
        added = sum(following[: self.size], self.value)
        broken = ~(ABS(added) <= _LARGEST) | (witness > _LARGEST)
        return Tape(inputs, [*following, self.stop | broken])


@lru_cache(maxsize=64)
def stepper_switch(
    inputs: tuple[Node, ...],
    outputs: tuple[Node, ...],
    widths: tuple[int, ...],
    recorded: int = 0,
    batch: tuple[tuple[Node, ...], tuple[Node, ...]] | None = None,
    batch_lanes: int = 1,
) -> Switch:
    """Kept for a while, so that new settings or a new start need no new code."""
    step, rows = Tape(inputs, outputs), batch and Tape(*batch)

    def build() -> Native:
        from symgd.arithmetic.native.kernels import compile_steps

        (form, numbers), (of_rows, first) = step.form(), rows.form() if rows else (None, [])
        return Native(compile_steps(form, widths, recorded, of_rows, batch_lanes), first + numbers)

    return Switch(len(step.steps) + (len(rows.steps) if rows else 0), build, like=step)
