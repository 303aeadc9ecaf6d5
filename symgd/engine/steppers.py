"""The loop that takes the steps of a rule, and what it does for batches and for many variables."""

import ctypes
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array, on_scalars
from symgd.arithmetic.programs import (
    NUMPY_STEP,
    PYTHON_STEP,
    Native,
    Program,
    Switch,
)
from symgd.arithmetic.rows import Pass, addresses, shared_rows
from symgd.engine.batches import Batches, Dealer
from symgd.engine.fused_step import (
    CALM,
    PATIENCE,
    THRESHOLD,
    Fused,
    Update,
    prepare,
    stepper_switch,
)
from symgd.engine.trace import Rule, trace
from symgd.function import Function
from symgd.graph.derivatives import partials
from symgd.graph.indices import TOTAL, array, axes, total
from symgd.graph.nodes import ONE, WHERE, ZERO, Node, substitute, symbol, walk
from symgd.graph.structure import symbols
from symgd.graph.tape import Tape
from symgd.problem import Problem

FUSED = 64  # variables; past this, the rule runs over arrays
_FUSED_OPERATIONS = 800  # in sums, which are written out for it
_CHUNK_WORK = 2e7  # operations between returns to Python, for Ctrl-C and progress
_REAL = symbol("#real")  # 1 on a row of the table, 0 on padding


def gradient_at(objective: Function) -> Any:
    """For `Fused`: the value and the gradient of a graph with no indices."""
    nodes = [objective.root, *objective.gradient_nodes]

    def at(point: list[Node]) -> list[Node]:
        moved = {x: y for x, y in zip(objective.inputs, point, strict=True) if x is not y}
        return substitute(nodes, moved) if moved else nodes

    return at


class Stepper:
    """`advance` takes steps until one is tiny, or `broken`: not finite even after rescue."""

    def __init__(
        self, problem: Problem, update: Update, settings: Sequence[float], x: Array, testing: bool
    ) -> None:
        self.problem, self.broken = problem, False
        self.fused = self._fuse(update, testing)
        self._start(x, settings, problem.objective.value(x) if testing else math.inf)

    def _start(self, x: Array, settings: Sequence[float], lowest: float) -> None:
        fused, problem = self.fused, self.problem
        box = problem.low.tolist(), problem.high.tolist(), problem.unit.tolist()
        self.state: list[Any] = list(
            map(float, fused.first_state(x.tolist(), settings, *box, lowest))
        )
        self._tape = fused.halting_tape(self._extra)
        self._step = on_scalars(self._tape)
        self._cost: float = PYTHON_STEP * (len(self._tape.steps) + 20)

    _extra: Sequence[Node] = ()

    def _fuse(self, update: Update, testing: bool) -> Fused:
        return Fused(
            update, self.problem.objective.inputs, gradient_at(self.problem.objective), testing
        )

    def watch(self, threshold: float, patience: int) -> None:
        """Stop once more than `patience` steps in a row move x by less than `threshold`."""
        for node, value in ((THRESHOLD, threshold), (PATIENCE, patience), (CALM, 0)):
            self.state[self.fused.symbols.index(node)] = float(value)

    @property
    def best(self) -> Array:
        start = self.fused.own_count
        return np.array(self.state[start : start + self.fused.size])

    @cached_property
    def _switch(self) -> Switch:
        widths = (1,) * len(self.state)
        return stepper_switch(self._tape.inputs, self._tape.outputs, widths, self.fused.size)

    def advance(self, expected: int) -> tuple[Array, bool]:
        """Some of the `expected` iterates, and whether the run halted."""
        return self._advance(expected, expected)

    def _affordable(self, count: int) -> int:
        return min(count, 1 << 16, 1 + int(_CHUNK_WORK * PYTHON_STEP / self._cost))

    def _advance(self, count: int, expected: int) -> tuple[Array, bool]:
        count = self._affordable(count)
        worthwhile = self._cost * expected > 1e6 or "_switch" in vars(self)
        native = self._switch.native(self._cost * max(count, expected)) if worthwhile else None
        iterates = self._run(native, count) if native else self._interpret(count)
        if len(iterates) == count:
            return iterates, False
        if not self._careful_step():
            return iterates, True
        return np.concatenate([iterates, [self.state[: self.fused.size]]]), False

    def _run(self, native: Native, count: int) -> Array:
        state, iterates = np.array(self.state), np.empty((count, self.fused.size))
        done = native(state.ctypes.data, count, iterates.ctypes.data, *self._batch_arguments())
        self.state = state.tolist()
        self._took(done)
        return iterates[:done]

    def _interpret(self, count: int) -> Array:
        state, size, carried = self.state, self.fused.size, len(self.fused.carried)
        iterates: list[float] = []
        for _ in range(count):
            values = self._step(self._inputs())
            if values.pop():
                break
            state[:carried] = values
            iterates += values[:size]
            self._took(1)
        return np.array(iterates).reshape(-1, size)

    def _careful_step(self) -> bool:
        """Try the step that halted again, with the gradient rescued. Whether it was taken."""
        inputs = self._inputs()
        value, *following, stop = self._step_from_gradient(
            [*inputs, *self._rescued_gradient(inputs)]
        )
        self.broken = not math.isfinite(sum(following[: self.fused.size], value))
        if stop or self.broken:
            return False
        self.state[: len(following)] = following
        self._took(1)
        return True

    @cached_property
    def _step_from_gradient(self) -> Callable[[Sequence[float]], list[float]]:
        fused = self.fused
        outputs = [fused.value, *(value.following for value in fused.carried), fused.stop]
        return on_scalars(Tape([*self._tape.inputs, fused.value, *fused.gradient], outputs))

    @cached_property
    def _rescued_gradient(self) -> Program:
        return Program(self._tape.inputs, [self.fused.value, *self.fused.gradient], self.fused.size)

    def _inputs(self) -> list[float]:
        return self.state

    def _batch_arguments(self) -> tuple[int, ...]:
        return 0, 0, 0, 0

    def _took(self, steps: int) -> None:
        pass


class BatchStepper(Stepper):
    """Each step sees the loss over its own batch. A short last batch is kept."""

    def __init__(
        self,
        problem: Problem,
        update: Update,
        settings: Sequence[float],
        x: Array,
        testing: bool,
        batches: Batches,
    ) -> None:
        assert problem.objective.table
        self.table, self.batches = problem.objective.table, batches
        self._dealer = Dealer(self.table.columns, batches.size, batches.shuffle)
        self._row = self._dealt = 0
        super().__init__(problem, update, settings, x, testing)
        inputs, columns = self.fused.symbols[: len(x)], self.table.names
        moved = dict(zip(inputs, self.fused.probe, strict=True))
        sums = substitute([self.table.body, *partials(self.table.body, inputs)], moved)
        if self._dealer.padded:
            sums = [*(WHERE(_REAL > ZERO, total, ZERO) for total in sums), _REAL]
            columns += (_REAL,)
        self._batch = (*self.fused.symbols, *columns), tuple(sums)
        self._sums = shared_rows(
            tuple(self.fused.symbols), columns, tuple(sums), ("sum",) * len(sums), len(x)
        )
        self._cost += self._sums.steps * (NUMPY_STEP + batches.size) / 10

    def _fuse(self, update: Update, testing: bool) -> Fused:
        """After the sums come the count of real rows, if some are padding, and of all rows."""
        inputs = [symbol(name) for name in self.problem.layout.names]
        self._extra = [symbol(f"#sum{k}") for k in range(len(inputs) + 2 + self._dealer.padded)]
        *sums, rows = self._extra[: len(inputs) + 2]
        weight = self.table.rows / rows if self.batches.mean else ONE
        return Fused(update, inputs, lambda _: [weight * total for total in sums], testing)

    @cached_property
    def _switch(self) -> Switch:
        tape, lanes = self._tape, 8 if self.batches.size > 2 else 1
        return stepper_switch(
            tape.inputs, tape.outputs, (1,) * len(self.state), self.fused.size, self._batch, lanes
        )

    def advance(self, expected: int) -> tuple[Array, bool]:
        if self._row >= self._dealt:
            self._columns = self._dealer.deal(expected)
            self._row, self._dealt = 0, len(self._columns[0])
            self._pointers = addresses(self._columns, self._dealt)
        left = -((self._row - self._dealt) // self.batches.size)
        return self._advance(min(expected, left), 10 * expected)

    def _inputs(self) -> list[float]:
        columns = [column[self._row :] for column in self._columns]
        rows = min(self.batches.size, self._dealt - self._row)
        return [*self.state, *self._sums(self.state, columns, rows=rows).tolist(), rows]

    def _batch_arguments(self) -> tuple[int, ...]:
        return ctypes.addressof(self._pointers), self._row, self.batches.size, self._dealt

    def _took(self, steps: int) -> None:
        self._row += steps * self.batches.size


class ArrayStepper(Stepper):
    """The point is one array, which one pass updates in place. The objective gives the gradient."""

    def _fuse(self, update: Update, testing: bool) -> Fused:
        whole = axes((self.problem.objective.size,))
        self._extra = [symbol("#value"), array("#gradient", whole)]
        return Fused(update, [array("#x", whole)], lambda _: [*self._extra], testing)

    def _start(self, x: Array, settings: Sequence[float], lowest: float) -> None:
        fused, problem = self.fused, self.problem
        first = fused.first_state(
            [x], settings, [problem.low], [problem.high], [problem.unit], lowest
        )
        following = {value.symbol: value.following for value in fused.carried}
        known = dict(zip(fused.symbols, first, strict=True))
        arrays = {
            n: np.full(len(x), v, float) if n in following else v
            for n, v in known.items()
            if n.free
        }
        self.state = [arrays[node] if node.free else float(value) for node, value in known.items()]
        self._numbers = [k for k, node in enumerate(fused.symbols) if not node.free]
        self._scalars = np.zeros(len(self._numbers) + 1)
        self._probe = self.state[0] if fused.probe[0] is fused.symbols[0] else np.empty(len(x))
        self._gradient, arrays[self._extra[1]] = problem.objective.in_place(self._probe)

        scalars = [*(fused.symbols[k] for k in self._numbers), self._extra[0]]
        moved = [node for node in following if node.free]
        ticking = [following[node] for node in following if not node.free]
        halts = [total(following[moved[0]], moved[0].free), WHERE(fused.stop, ONE, ZERO)]
        sums = [node for node in walk([*halts, *ticking]) if node.op is TOTAL]
        self._tick = on_scalars(Tape([*scalars, *sums], [*halts, *ticking]))

        def one_pass(
            sums: Sequence[Node], stored: Sequence[Node], targets: Sequence[Array]
        ) -> Pass:
            outputs = (*(node.args[0] for node in sums), *stored)
            read = tuple(node for node in symbols(outputs) if node.free)
            fates = ("sum",) * len(sums) + ("store",) * len(stored)
            kernel = shared_rows(tuple(scalars), read, outputs, fates)
            views = [self._scalars[k, ...] for k in range(len(scalars))]
            return Pass(kernel, views, [arrays[node] for node in read], targets, (len(x),))

        self._move = one_pass(
            sums, [*map(following.__getitem__, moved)], [arrays[n] for n in moved]
        )
        self._look = (
            None if self._probe is self.state[0] else one_pass([], fused.probe, [self._probe])
        )
        self._cost = PYTHON_STEP * (1000 + 100 * len(x) + problem.objective.operations / 20)

    @property
    def best(self) -> Array:
        return self.state[self.fused.own_count].copy()  # type: ignore[no-any-return]

    def advance(self, expected: int) -> tuple[Array, bool]:
        """The step on which it halts is taken, unless it is broken."""
        state, scalars, numbers = self.state, self._scalars, self._numbers
        iterates = np.empty((self._affordable(expected), len(state[0])))
        scalars[:-1] = [state[k] for k in numbers]
        for done in range(len(iterates)):
            if self._look:
                self._look.run()
            scalars[-1] = value = self._gradient()
            self._move.run()
            sums = self._move.sums.tolist()
            added, stop, *following = self._tick([*scalars.tolist(), *sums[:-2]])
            scalars[: len(following)] = following
            iterates[done], self.broken = state[0], not math.isfinite(added + value)
            if stop or self.broken:
                iterates = iterates[: done + (not self.broken)]
                break
        for k, number in zip(numbers, scalars.tolist(), strict=False):
            state[k] = number
        return iterates, bool(stop or self.broken)


def stepper_for(
    problem: Problem, rule: Rule, x: Array, testing: bool, batches: Batches | None
) -> Stepper:
    """The stepper that suits a problem. With `testing`, it halts where steps grow tiny."""
    traced, objective = trace(rule), problem.objective
    given = prepare(traced, problem.bounded), list(traced.settings.values()), x, testing
    if batches:
        return BatchStepper(problem, *given, batches)
    short = objective.size <= FUSED and objective.operations <= _FUSED_OPERATIONS
    if short and objective.written_out:
        return Stepper(replace(problem, objective=objective.written_out), *given)
    return ArrayStepper(problem, *given)
