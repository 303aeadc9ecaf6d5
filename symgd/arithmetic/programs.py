"""Graphs as functions on floats: interpreted until compiling pays, and rescued from overflow."""

import ctypes
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from symgd.arithmetic.floats import Array, on_arrays, on_scalars
from symgd.arithmetic.rescue import Rescue
from symgd.graph.nodes import ZERO, Node
from symgd.graph.tape import Tape

if TYPE_CHECKING:
    from symgd.arithmetic.native.kernels import Fate
    from symgd.arithmetic.native.machine import Compiled

# Rough costs in nanoseconds. They are counted, not timed, so that a run is repeatable.
PYTHON_STEP, NUMPY_STEP, NUMPY_ELEMENT = 60, 900, 1
COMPILE, COMPILE_STEP = 4e6, 4e4
LONGEST_NATIVE = 20_000  # steps; LLVM's time grows faster than its input

BLOCK = 1 << 15  # rows. Sums are taken block by block, so threads do not change them.
LANES, _FEW_SUMS = 16, 8


class Switch:
    """Builds native code once the interpreter has cost, or is about to cost, as much as that."""

    def __init__(self, steps: int, build: Callable[[], "Compiled"]) -> None:
        self._left = COMPILE + COMPILE_STEP * steps if steps <= LONGEST_NATIVE else math.inf
        self._build = build
        self.compiled: Compiled | None = None

    def native(self, cost: float) -> "Compiled | None":
        """The native code to use for work that would cost this much interpreted, if any."""
        self._left -= cost
        if self._left < 0 and self.compiled is None:
            from symgd.arithmetic.native.machine import can_compile

            with suppress(NotImplementedError):  # an op has no native form
                self.compiled = self._build() if can_compile() else None
            self._left = math.inf
        return self.compiled


def _compile_rows(tape: Tape, columns: int, fates: Sequence["Fate"], lanes: int) -> "Compiled":
    from symgd.arithmetic.native.kernels import compile_rows

    return compile_rows(tape, columns, fates, lanes)


class Program:
    """Evaluates `outputs` at one point. The first `movable` inputs are the variables."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node], movable: int = 0) -> None:
        self._inputs, self._outputs, self._movable = inputs, outputs, movable
        tape = Tape(inputs, outputs, watched=True)
        self._interpret = on_scalars(tape)
        self.steps = steps = len(tape.steps)
        self._switch = Switch(steps, lambda: _compile_rows(tape, 0, ["sum"] * len(tape.outputs), 1))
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


class Rows:
    """Evaluates `outputs` on each row of some columns. Each output is summed, stored or added on.

    With `movable` set, rows that give inf or NaN are rescued, and that many of the inputs, scalars
    first, count as variables. Outputs that are added on must then start from zero.
    """

    def __init__(
        self,
        scalars: Sequence[Node],
        columns: Sequence[Node],
        outputs: Sequence[Node],
        fates: Sequence["Fate"],
        movable: int | None = None,
    ) -> None:
        self._inputs, self._outputs, self._columns = [*scalars, *columns], outputs, len(columns)
        self._fates, self._movable = list(fates), movable
        self._summed = [k for k, fate in enumerate(fates) if fate == "sum"]
        self._kept = [k for k, fate in enumerate(fates) if fate != "sum"]
        watched = movable is not None
        tape = Tape(self._inputs, outputs if watched else [*outputs, ZERO], watched)
        self._witness = tape.outputs[-1]
        self.steps = len(tape.steps) + len(tape.outputs)
        self._interpret = on_arrays(tape)
        self._switch = Switch(self.steps, self._compile)

    def _compile(self) -> "Compiled":
        """Its sums are each distinct one that is wanted, and two that show a need for rescue."""
        kept = [self._outputs[k] for k in self._kept]
        alarm = ZERO if self._movable is None else sum(kept, ZERO)
        wanted = [*(self._outputs[k] for k in self._summed), alarm, self._witness]
        self._distinct = sums = list(dict.fromkeys(wanted))
        self._places = [sums.index(node) for node in wanted]
        fates: list[Fate] = ["sum"] * len(sums)
        fates += [self._fates[k] for k in self._kept]
        # Many sums fill the registers by themselves, and wider code takes longer to compile.
        lanes = LANES if len(sums) <= _FEW_SUMS else LANES // 2
        return _compile_rows(Tape(self._inputs, sums + kept), self._columns, fates, lanes)

    def __call__(
        self,
        scalars: Sequence[float],
        columns: Sequence[Array],
        targets: Sequence[Array] = (),
        *,
        rows: int,
    ) -> Array:
        """The sums. Arrays are contiguous, and `targets` take the other outputs in order."""
        native = self._switch.native(self.steps * (NUMPY_STEP + NUMPY_ELEMENT * rows))
        if not (native and rows):
            return self.interpreted(scalars, columns, targets, rows=rows)
        with np.errstate(all="ignore"):
            sums = self._run_native(native, scalars, [*columns, *targets], rows)
            if self._movable is not None and not math.isfinite(sums.sum()):
                self._redo_blocks(sums, scalars, columns, targets, rows)
            return np.asarray(sums[:, :-2].sum(axis=0))

    def _run_native(
        self, native: "Compiled", scalars: Sequence[float], arrays: Sequence[Array], rows: int
    ) -> Array:
        """The sums of each block."""
        given = (ctypes.c_double * len(scalars))(*scalars)
        pointers = addresses(arrays, rows)
        sums = np.empty((-(-rows // BLOCK), len(self._distinct)))
        first, stride = sums.ctypes.data, sums.strides[0]
        shared = ctypes.addressof(given), ctypes.addressof(pointers)

        def run(block: int) -> None:
            native(*shared, first + block * stride, block * BLOCK, min(rows, (block + 1) * BLOCK))

        # Neighbouring blocks may add to the same element, so they must not run at once.
        if "add" not in self._fates and rows * self.steps > 4e6:
            in_parallel(run, len(sums), cores())
        else:
            for block in range(len(sums)):
                run(block)
        return sums.take(self._places, axis=1)

    def _redo_blocks(
        self,
        sums: Array,
        scalars: Sequence[float],
        columns: Sequence[Array],
        targets: Sequence[Array],
        rows: int,
    ) -> None:
        """Interpret, and so rescue, the blocks in which native code met inf or NaN."""
        spoiled = ~np.isfinite(sums[:, :-1]).all(axis=1) | (sums[:, -1] == np.inf)
        for block in np.flatnonzero(spoiled).tolist():
            if "add" in self._fates:
                raise SpoiledTargets
            start = block * BLOCK
            rest = ([array[start:] for array in arrays] for arrays in (columns, targets))
            sums[block, :-2] = self.interpreted(scalars, *rest, rows=min(BLOCK, rows - start))
            if not targets and not math.isfinite(sums[block, 0]):
                sums[block + 1 :] = sums[block]  # past mending, whatever the other blocks hold
                return

    @np.errstate(all="ignore")
    def interpreted(
        self,
        scalars: Sequence[float],
        columns: Sequence[Array],
        targets: Sequence[Array] = (),
        *,
        rows: int,
    ) -> Array:
        """The same as calling, but in NumPy."""
        sums = np.zeros(len(self._summed))
        length = max(256, min(BLOCK // 4, 2**22 // self.steps))  # keeps temporaries in cache
        for start in range(0, rows, length):
            part = slice(start, min(rows, start + length))
            inputs = [*scalars, *[column[part] for column in columns]]
            table = np.empty((len(self._outputs) + 1, part.stop - start))
            for k, result in enumerate(self._interpret(inputs)):
                table[k] = result
            if self._movable is not None and not math.isfinite(table.sum()):
                self._rescue.rows(inputs, table[:-1], table[-1] == np.inf, bool(self._summed))
            if self._summed:
                sums += table.sum(axis=1)[self._summed]
            for k, target in zip(self._kept, targets, strict=True):
                target[part] = table[k] + target[part] if self._fates[k] == "add" else table[k]
        return sums

    @cached_property
    def _rescue(self) -> Rescue:
        return Rescue(self._inputs, self._outputs, self._movable or 0)


class SpoiledTargets(ArithmeticError):
    """Native code added inf or NaN to an array. Clear it and use `Rows.interpreted`."""


def addresses(arrays: Sequence[Array], rows: int) -> "ctypes.Array[ctypes.c_void_p]":
    """Pointers for native code, which checks nothing itself."""
    for array in arrays:
        assert array.dtype == np.float64 and array.flags.c_contiguous and len(array) >= rows
    return (ctypes.c_void_p * len(arrays))(*[array.ctypes.data for array in arrays])


def cores() -> int:
    """The threads to use: SYMGD_THREADS, or one for each core that this process may run on."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("SYMGD_THREADS") or usable or 1))


def in_parallel(work: Callable[[int], object], count: int, threads: int) -> None:
    """Do `work(k)` for each k below `count`. This thread takes its share."""
    jobs = iter(range(count))

    def take_jobs() -> None:
        for job in jobs:
            work(job)

    others = [pool().submit(take_jobs) for _ in range(min(threads, count) - 1)]
    try:
        take_jobs()
    finally:
        for _ in jobs:  # after Ctrl-C, leave the others nothing to start
            pass
        for other in others:
            other.cancel() or other.result()


def pool() -> ThreadPoolExecutor:
    return _pool(os.getpid())


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(64, thread_name_prefix="symgd")


@lru_cache(maxsize=64)
def shared_rows(
    scalars: tuple[Node, ...],
    columns: tuple[Node, ...],
    outputs: tuple[Node, ...],
    fates: tuple["Fate", ...],
    movable: int | None = None,
) -> Rows:
    """`Rows`, kept for a while, so that the same formula is not compiled twice."""
    return Rows(scalars, columns, outputs, fates, movable)
