"""Graphs as functions on floats: interpreted until compiling pays, and rescued from overflow."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from symgd.arithmetic.floats import on_scalars, to_float
from symgd.arithmetic.rescue import Rescue
from symgd.graph.nodes import Node
from symgd.graph.tape import Tape

if TYPE_CHECKING:
    from symgd.arithmetic.native.kernels import Fate
    from symgd.arithmetic.native.machine import Compiled

# Rough costs in nanoseconds. They are counted, not timed, so that a run is repeatable.
PYTHON_STEP, NUMPY_STEP, NUMPY_ELEMENT = 60, 900, 1
COMPILE, COMPILE_STEP = 4e6, 4e4
LONGEST_NATIVE = 20_000  # steps; LLVM's time grows faster than its input


_PAID_FOR: set[int] = set()  # hashes of the steps that have been compiled


class Native:
    """Compiled code with the numbers of one tape."""

    def __init__(self, code: "Compiled", numbers: Sequence[Fraction]) -> None:
        self.code, self._numbers = code, np.array([*map(to_float, numbers)])
        self.numbers = self._numbers.ctypes.data

    def __call__(self, *arguments: int) -> int:
        return self.code(self.numbers, *arguments)


class Switch:
    """Builds native code once the interpreter has cost, or is about to cost, as much as that.

    If the same steps were compiled `like` some before, with whatever numbers, that is at once.
    """

    def __init__(self, steps: int, build: Callable[[], Native], like: Tape | None = None) -> None:
        self._left = COMPILE + COMPILE_STEP * steps if steps <= LONGEST_NATIVE else math.inf
        self._build, self._like = build, like and hash(tuple(like.steps))
        self.compiled: Native | None = None

    def native(self, cost: float) -> Native | None:
        """The native code to use for work that would cost this much interpreted, if any."""
        self._left -= cost
        if self.compiled is None and (self._left < 0 or self._like in _PAID_FOR):
            from symgd.arithmetic.native.machine import can_compile

            with suppress(NotImplementedError):  # an op has no native form
                self.compiled = self._build() if can_compile() else None
            if self.compiled and self._like:
                _PAID_FOR.add(self._like)
            self._left, self._like = math.inf, None
        return self.compiled


def forget_code() -> None:
    """Have everything compiled afresh from here on, as in a new process."""
    from symgd.arithmetic.native import kernels

    _PAID_FOR.clear()
    kernels.compile_rows.cache_clear()
    kernels.compile_steps.cache_clear()


def compile_rows(tape: Tape, columns: int, fates: Sequence["Fate"], lanes: int) -> Native:
    from symgd.arithmetic.native import kernels

    form, numbers = tape.form()
    return Native(kernels.compile_rows(form, columns, tuple(fates), lanes), numbers)


class Program:
    """Evaluates `outputs` at one point. The first `movable` inputs are the variables."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node], movable: int = 0) -> None:
        self._inputs, self._outputs, self._movable = inputs, outputs, movable
        tape = Tape(inputs, outputs, watched=True)
        self._interpret = on_scalars(tape)
        self.steps = steps = len(tape.steps)
        self._switch = Switch(steps, lambda: compile_rows(tape, 0, ["sum"] * len(tape.outputs), 1))
        self._saving = max(0, PYTHON_STEP * (steps - len(inputs) - len(outputs) - 60))

    def __call__(self, inputs: list[float]) -> list[float]:
        if self._saving and (native := self._switch.native(self._saving)):
            given, results = np.array(inputs, float), np.empty(len(self._outputs) + 1)
            native(given.ctypes.data, 0, results.ctypes.data, 0, 1)
            values: list[float] = results.tolist()
        else:
            values = self._interpret(inputs)
        overflowed = values.pop() == math.inf
        if overflowed or not math.isfinite(sum(values)):
            return self._rescue.point(inputs, values)
        return values

    @cached_property
    def _rescue(self) -> Rescue:
        return Rescue(self._inputs, self._outputs, self._movable)
