"""Many runs of one rule side by side, in the lanes of the processor's vector unit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array, on_arrays
from symgd.engine.fused_step import (
    LOWEST,
    PATIENCE,
    THRESHOLD,
    UNIT,
    Carried,
    Fused,
    numbered,
    prepare,
    stepper_switch,
)
from symgd.engine.steppers import gradient_at
from symgd.engine.trace import Rule, trace
from symgd.formula import Formula
from symgd.function import Function
from symgd.graph.nodes import ZERO, Node, symbol, walk
from symgd.graph.structure import dependents, without_constant
from symgd.graph.tape import Tape
from symgd.problem import unit_for

LANES = 32  # several vectors at once, so that one's wait for a division is another's turn
_TAKEN = symbol("#taken")
_WORK_A_CALL = 2e8  # operations between returns to Python
_PATIENCE = 3.0


@dataclass
class Ends:
    """Where some runs ended."""

    x: Array
    nit: Array


@dataclass
class Lanes:
    """A rule on a formula, ready to run from many starts. `swept` settings differ by lane.

    With a `threshold`, a run stops once its steps are that small, and gives its best point.
    """

    formula: Formula
    rule: Rule
    swept: tuple[str, ...]
    box: tuple[Array, Array]
    threshold: float | None
    compiled: bool = True  # decided once for a whole sweep, so that all workers round alike
    cancelled: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        given = self.formula, self.rule, self.swept, self.box, self.threshold, self.compiled
        return Lanes, given

    @cached_property
    def _objective(self) -> Function:
        return Function(without_constant(self.formula.stable), self.formula.inputs)

    @cached_property
    def _fused(self) -> Fused:
        update = prepare(trace(self.rule), bool(np.isfinite(self.box).any()))
        gradient, testing = gradient_at(self._objective), self.threshold is not None
        fused = Fused(update, self.formula.inputs, gradient, testing)
        fused.carried.append(Carried(_TAKEN, ZERO, _TAKEN + 1))
        return fused

    @cached_property
    def tape(self) -> Tape:
        return self._fused.halting_tape()

    @cached_property
    def _wide(self) -> list[bool]:
        """For each entry of the state, whether it differs from lane to lane."""
        fused = self._fused
        wide: set[Node] = {*self.formula.inputs, _TAKEN, LOWEST}
        wide |= {numbered(UNIT, k) for k in range(fused.size)}
        wide |= {symbol(f"#{name}") for name in self.swept}
        order = walk([node for value in fused.carried for node in (value.start, value.following)])
        while True:
            varying = dependents(order, wide)
            more = {v.symbol for v in fused.carried if {v.start, v.following} & varying} - wide
            if not more:
                return [node in wide for node in fused.symbols]
            wide |= more

    @cached_property
    def native(self) -> Any:
        if not self.compiled:
            return None
        widths = tuple(LANES if wide else 1 for wide in self._wide)
        return stepper_switch(self.tape.inputs, self.tape.outputs, widths).native(1e18)

    def run(self, starts: Array, settings: Mapping[str, Array], steps: int) -> Ends:
        state = self.first_state(starts, settings)
        self.advance(state, steps)
        return self.ends(state, len(starts))

    def first_state(self, starts: Array, settings: Mapping[str, Array]) -> Array:
        """The state, by group of lanes, entry and lane. Spare lanes repeat the last run."""
        fused, count = self._fused, len(starts)
        traced = {node.data: value for node, value in trace(self.rule).settings.items()}
        values, (low, high) = (traced | dict(settings)).values(), map(list, self.box)
        first = fused.first_state(
            list(starts.T), values, low, high, list(unit_for(starts, self.formula.layout).T)
        )
        for node, value in ((THRESHOLD, self.threshold or -1.0), (PATIENCE, _PATIENCE)):
            first[fused.symbols.index(node)] = value
        state = np.empty((len(first), -(-count // LANES) * LANES))
        for row, value in zip(state, first, strict=True):
            row[:count] = value
            row[count:] = row[count - 1]
        return np.ascontiguousarray(state.reshape(len(state), -1, LANES).swapaxes(0, 1))

    def advance(self, state: Array, steps: int) -> None:
        if self.native is None:
            self._interpret(state.swapaxes(0, 1), steps)
            return
        chunk = max(1, int(_WORK_A_CALL / LANES / len(self.tape.steps)))
        first, stride = state.ctypes.data, state.strides[0]
        for address in range(first, first + len(state) * stride, stride):
            for done in range(0, steps, chunk):
                count = min(chunk, steps - done)
                if self.cancelled or self.native(address, count, 0, 0, 0, 0, 0) < count:
                    break

    def _interpret(self, state: Array, steps: int) -> None:
        step = on_arrays(self.tape)
        for _ in range(steps):
            *following, halt = step(list(state))
            if self.cancelled or np.all(halt):
                return
            kept = [np.where(halt, old, new) for old, new in zip(state, following, strict=False)]
            state[: len(kept)] = kept

    def needs_rescue(self, x: Array) -> Any:
        """At which points plain floats fail on the gradient, though the value is finite."""
        objective = self._objective
        tape = Tape(objective.inputs, [objective.root, *objective.gradient_nodes])
        failed = ~np.isfinite(sum(on_arrays(tape)(list(x.T)), np.zeros(len(x))))
        failed[failed] = np.isfinite(self.formula.fun(x[failed]))
        return failed

    def ends(self, state: Array, count: int) -> Ends:
        fused, rows = self._fused, state.swapaxes(0, 1).reshape(state.shape[1], -1)[:, :count]
        x = rows[: fused.size].T
        if self.threshold is not None:
            best = rows[fused.own_count : fused.own_count + fused.size].T
            value = on_arrays(Tape(self.formula.inputs, [self._objective.root]))(list(x.T))[0]
            lowest = rows[fused.symbols.index(LOWEST)]
            # A run that blew up keeps its last point, which shows that it did.
            strayed = (value > lowest + 1e-14 * np.abs(lowest)) & (value < 1e100)
            x = np.where(strayed[:, None], best, x)
        return Ends(x, rows[fused.symbols.index(_TAKEN)])
