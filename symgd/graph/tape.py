"""A graph laid out flat, and the one function that evaluates it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import count
from typing import Any, Generic, TypeVar

from symgd.graph.node_table import without_collection
from symgd.graph.nodes import NUMBER, SYMBOL, Node, Op, symbol, walk
from symgd.graph.ops import POWERS
from symgd.graph.structure import overflow_witness

T = TypeVar("T")


@dataclass(frozen=True)
class Form:
    """A tape apart from its names and most of its numbers, which are None. It is one program."""

    inputs: int
    numbers: tuple[Fraction | None, ...]
    steps: tuple[tuple[Op, tuple[int, ...]], ...]
    results: tuple[int, ...]

    @property
    def ops(self) -> set[Op]:
        return {op for op, _ in self.steps}


class Tape:
    """The steps from `inputs` to `outputs`. Slots hold the inputs, the numbers, then each step.

    A `watched` tape has one more output, which is infinite where a divisor is too large for floats.
    """

    @without_collection
    def __init__(
        self, inputs: Sequence[Node], outputs: Sequence[Node], watched: bool = False
    ) -> None:
        given = set(inputs)
        nodes = [node for node in walk(outputs, given) if node not in given]
        if watched:
            outputs, known = [*outputs, overflow_witness(nodes)], given.union(nodes)
            nodes += [node for node in walk(outputs[-1:], known) if node not in known]
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        numbers = [node for node in nodes if node.op is NUMBER]
        self.nodes = [node for node in nodes if node.op is not NUMBER]
        slot = dict(zip([*inputs, *numbers, *self.nodes], count())).__getitem__
        self.numbers: list[Fraction] = [node.data for node in numbers]
        self.steps = [(node.op, tuple(map(slot, node.args))) for node in self.nodes]
        self.results = list(map(slot, outputs))
        self.ops = {node.op for node in self.nodes}
        if SYMBOL in self.ops:
            missing = next(node.data for node in self.nodes if node.op is SYMBOL)
            raise ValueError(f"no value was given for {missing}")

    def form(self) -> tuple[Form, list[Fraction]]:
        """Its form, and the numbers left out of that: all but exponents and the plainest."""
        exponents = {slots[1] - len(self.inputs) for op, slots in self.steps if op in POWERS}
        kept = [
            n if k in exponents or n in (0, 1, -1) else None for k, n in enumerate(self.numbers)
        ]
        form = Form(len(self.inputs), tuple(kept), tuple(self.steps), tuple(self.results))
        return form, [n for n, own in zip(self.numbers, kept, strict=True) if own is None]


@dataclass(frozen=True)
class Arithmetic(Generic[T]):
    """A kind of number. `function` gives None for an op that is to follow its definition."""

    number: Callable[[Any], T]  # of a Fraction, or of None for one that a Form leaves out
    function: Callable[[Op], Callable[..., T] | None]


@without_collection
def evaluator(tape: Tape | Form, arithmetic: Arithmetic[T]) -> Callable[[Sequence[T]], list[T]]:
    """The function from the values of a tape's inputs to those of its outputs."""
    numbers = [arithmetic.number(value) for value in tape.numbers]
    functions = {op: implementation(op, arithmetic) for op in tape.ops}
    # Nearly every step has one or two arguments; unpacking those here halves the time of a run.
    program: list[Any] = [
        (functions[op], len(slots), slots and slots[0], slots and slots[-1], slots)
        for op, slots in tape.steps
    ]
    results = tape.results

    def evaluate(inputs: Sequence[T]) -> list[T]:
        values = [*inputs, *numbers]
        for function, arity, a, b, slots in program:
            if arity == 2:
                values.append(function(values[a], values[b]))
            elif arity == 1:
                values.append(function(values[a]))
            else:
                values.append(function(*[values[k] for k in slots]))
        return [values[k] for k in results]

    return evaluate


def implementation(op: Op, arithmetic: Arithmetic[T]) -> Callable[..., T]:
    if function := arithmetic.function(op):
        return function
    if op.definition is None:
        raise NotImplementedError(op.name)
    evaluate = evaluator(_definition(op), arithmetic)
    return lambda *args: evaluate(args)[0]


@cache
def _definition(op: Op) -> Tape:
    assert op.definition
    inputs = [symbol(f"#argument{k}") for k in range(len(op.partials))]
    return Tape(inputs, [op.definition(*inputs)])
