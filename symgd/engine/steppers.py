"""Three ways to take the steps of a rule: on a few variables, on batches, on many variables."""

import ctypes
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from symgd.arithmetic.floats import Array, on_arrays, on_scalars
from symgd.arithmetic.programs import (
    NUMPY_STEP,
    PYTHON_STEP,
    Program,
    Switch,
)
from symgd.arithmetic.rows import addresses, shared_rows
from symgd.engine.batches import Batches, Dealer
from symgd.engine.fused_step import (
    CALM,
    HIGH,
    LOW,
    PATIENCE,
    THRESHOLD,
    UNIT,
    Fused,
    Update,
    prepare,
    stepper_switch,
)
from symgd.engine.trace import G, Rule, X, trace
from symgd.function import Function
from symgd.graph.derivatives import partials
from symgd.graph.nodes import ONE, WHERE, ZERO, Node, substitute, symbol
from symgd.graph.tape import Tape
from symgd.problem import Problem

if TYPE_CHECKING:
    from symgd.arithmetic.native.machine import Compiled

FUSED = 64  # variables; past this, the rule runs over arrays
_FUSED_OPERATIONS = 800  # in sums, which are written out for it
_CHUNK_WORK = 2e7  # operations between returns to Python, for Ctrl-C and progress
_REAL = symbol("#real")  # 1 on a row of the table, 0 on padding


def flat_gradient(objective: Function) -> Any:
    """For `Fused`: the value and the gradient of a graph with no loops."""
    nodes = [objective.root, *objective.gradient_nodes]

    def at(point: list[Node]) -> list[Node]:
        moved = {x: y for x, y in zip(objective.inputs, point, strict=True) if x is not y}
        return substitute(nodes, moved) if moved else nodes

    return at


class FusedStepper:
    """`advance` takes steps until one is tiny, or `broken`: not finite even after rescue."""

    def __init__(
        self, problem: Problem, update: Update, settings: Sequence[float], x: Array, testing: bool
    ) -> None:
        self.problem, self.broken = problem, False
        self.fused = fused = self._fuse(update, testing)
        lowest = problem.objective.value(x) if testing else math.inf
        box = problem.low.tolist(), problem.high.tolist(), problem.unit.tolist()
        self.state = list(map(float, fused.first_state(x.tolist(), settings, *box, lowest)))
        self._tape = fused.halting_tape(self._extra)
        self._step = on_scalars(self._tape)
        self._cost: float = PYTHON_STEP * (len(self._tape.steps) + 20)

    _extra: Sequence[Node] = ()

    def _fuse(self, update: Update, testing: bool) -> Fused:
        return Fused(
            update, self.problem.objective.inputs, flat_gradient(self.problem.objective), testing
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

    def _advance(self, count: int, expected: int) -> tuple[Array, bool]:
        count = min(count, 1 << 16, 1 + int(_CHUNK_WORK * PYTHON_STEP / self._cost))
        worthwhile = self._cost * expected > 1e6 or "_switch" in vars(self)
        native = self._switch.native(self._cost * max(count, expected)) if worthwhile else None
        iterates = self._run(native, count) if native else self._interpret(count)
        if len(iterates) == count:
            return iterates, False
        if not self._careful_step():
            return iterates, True
        return np.concatenate([iterates, [self.state[: self.fused.size]]]), False

    def _run(self, native: "Compiled", count: int) -> Array:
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


class BatchStepper(FusedStepper):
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


class WideStepper:
    """The gradient comes from the objective, and the rule runs over the variables as rows."""

    def __init__(
        self, problem: Problem, update: Update, settings: Sequence[float], x: Array, testing: bool
    ) -> None:
        self.problem, self.update, self.x, self.best, self.broken = problem, update, x, x, False
        self._settings, self._lowest = list(settings), math.inf
        self._threshold, self._patience, self._calm = -1.0, 0, 0
        starts = Tape(
            [X, *update.settings], [value.start for value in (*update.shared, *update.own[1:])]
        )
        first = on_arrays(starts)([x, *settings])
        self._shared = [float(value) for value in first[: len(update.shared)]]
        self._own = [np.full(len(x), value, float) for value in first[len(update.shared) :]]
        self._box = [problem.low, problem.high] * problem.bounded + [problem.unit] * testing

        scalars = (*(value.symbol for value in update.shared), *update.settings, THRESHOLD)
        columns = (
            *(value.symbol for value in update.own),
            *[LOW, HIGH] * problem.bounded,
            *[UNIT] * testing,
        )
        following = tuple(value.following for value in update.own)
        sums = (following[0], WHERE(update.tiny, ZERO, ONE) if testing else ZERO)
        self._probe = shared_rows(scalars, columns, (update.probe,), ("store",))
        self._move = shared_rows(
            scalars, (*columns, G), sums + following, ("sum",) * 2 + ("store",) * len(following)
        )
        self._tick = Program(scalars, [value.following for value in update.shared])

    def watch(self, threshold: float, patience: int) -> None:
        self._threshold, self._patience, self._calm = threshold, patience, 0

    def advance(self, expected: int) -> tuple[Array, bool]:
        n, scalars = len(self.x), [*self._shared, *self._settings, self._threshold]
        columns, probe = [self.x, *self._own, *self._box], self.x
        if self.update.probe is not X:
            self._probe(scalars, columns, [probe := np.empty(n)], rows=n)
        value, gradient = self.problem.objective.value_and_gradient(probe)
        if value <= self._lowest:
            self.best, self._lowest = probe, value
        x = np.empty(n)
        total, moving = self._move(scalars, [*columns, gradient], [x, *self._own], rows=n)
        self.broken = not math.isfinite(total + value)
        if self.broken:
            return np.empty((0, n)), True
        self.x, self._shared = x, self._tick(scalars)
        self._calm = 0 if moving or self._threshold < 0 else self._calm + 1
        return x[None], self._calm > self._patience


def stepper_for(
    problem: Problem, rule: Rule, x: Array, testing: bool, batches: Batches | None
) -> FusedStepper | WideStepper:
    """The stepper that suits a problem. With `testing`, it halts where steps grow tiny."""
    traced, objective = trace(rule), problem.objective
    update, settings = prepare(traced, problem.bounded), list(traced.settings.values())
    if batches:
        return BatchStepper(problem, update, settings, x, testing, batches)
    if (
        objective.size <= FUSED
        and objective.operations <= _FUSED_OPERATIONS
        and objective.written_out
    ):
        written = replace(problem, objective=objective.written_out)
        return FusedStepper(written, update, settings, x, testing)
    return WideStepper(problem, update, settings, x, testing)
