"""A graph on every row of some columns, in one pass that keeps no temporaries."""

import ctypes
import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from symgd.arithmetic.floats import ARRAYS, Array
from symgd.arithmetic.programs import NUMPY_ELEMENT, NUMPY_STEP, Native, Switch, compile_rows
from symgd.arithmetic.rescue import Rescue
from symgd.arithmetic.threads import cores, in_parallel
from symgd.graph.nodes import ZERO, Node
from symgd.graph.tape import Tape, evaluator

if TYPE_CHECKING:
    from symgd.arithmetic.native.kernels import Fate

BLOCK = 1 << 15  # elements. Sums are taken block by block, so threads do not change them.
LANES, _FEW_SUMS = 16, 8
_WORTH_THREADS = 4e6  # steps


class SpoiledTargets(ArithmeticError):
    """Native code added inf or NaN to an array. Clear it, and use `Pass.interpret`."""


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
        self._inputs, self.outputs, self._columns = [*scalars, *columns], outputs, len(columns)
        self.fates, self.movable = list(fates), movable
        self.kept = [k for k, fate in enumerate(fates) if fate != "sum"]
        summed = [node for node, fate in zip(outputs, fates, strict=True) if fate == "sum"]
        place = {node: k for k, node in enumerate(dict.fromkeys(summed))}
        self.places = [place[node] for node in summed]  # equal sums are taken once
        self._sums = list(place)
        self.summed = [*map({node: k for k, node in enumerate(outputs)}.__getitem__, place)]
        watched = movable is not None
        tape = Tape(self._inputs, outputs if watched else [*outputs, ZERO], watched)
        self._witness = tape.outputs[-1]
        self.steps = len(tape.steps) + len(tape.outputs)
        self.stretch = max(256, min(BLOCK // 4, 2**22 // self.steps))  # keeps temporaries in cache
        self.evaluate = evaluator(tape, ARRAYS)
        self.switch = Switch(self.steps, self._compile, like=tape if tape.steps else None)

    def _compile(self) -> Native:
        """After the sums that are wanted come two that show a need for rescue."""
        kept = [self.outputs[k] for k in self.kept]
        sums = [*self._sums, ZERO if self.movable is None else sum(kept, ZERO), self._witness]
        fates: list[Fate] = ["sum"] * len(sums)
        fates += [self.fates[k] for k in self.kept]
        # Many sums fill the registers by themselves, and wider code takes longer to compile.
        lanes = LANES if len({*sums}) <= _FEW_SUMS else LANES // 2
        return compile_rows(Tape(self._inputs, sums + kept), self._columns, fates, lanes)

    @cached_property
    def rescue(self) -> Rescue:
        return Rescue(self._inputs, self.outputs, self.movable or 0)

    @np.errstate(all="ignore")
    def __call__(
        self,
        scalars: Sequence[float],
        columns: Sequence[Array],
        targets: Sequence[Array] = (),
        *,
        rows: int,
    ) -> Array:
        """The sums. Arrays are contiguous, and `targets` take the other outputs in order."""
        one = Pass(self, scalars, columns, targets, (rows,))
        one.run()
        return one.sums.take(self.places) if self.places else one.sums[:0]


class Pass:
    """`Rows` on particular arrays, ready to run again whenever their contents have changed.

    The rows are the last axis of `shape`, and they are run through for each place in the axes
    before it. All arrays broadcast to that shape, and a scalar's last axis has one element.
    The caller turns NumPy's warnings off.
    """

    def __init__(
        self,
        kernel: Rows,
        scalars: Sequence[Any],
        columns: Sequence[Array],
        targets: Sequence[Array],
        shape: tuple[int, ...],
        spoils: bool = False,  # whether one row that is past rescue makes the others moot
    ) -> None:
        self.kernel, self.shape = kernel, shape
        self._scalars, self._columns, self._targets = scalars, columns, targets
        self._repeats, self._spoils = math.prod(shape[:-1]), spoils or bool(kernel.summed)
        self._cost = kernel.steps * (NUMPY_STEP + NUMPY_ELEMENT * self._repeats * shape[-1])
        self.sums = np.zeros((*shape[:-1], len(kernel.summed) + 2))
        self._native: _NativePass | None = None

    def run(self) -> None:
        if self._native is None:
            if not ((code := self.kernel.switch.native(self._cost)) and self.shape[-1]):
                return self.interpret()
            self._native = _NativePass(code, self, self._scalars, self._columns, self._targets)
        if self._native.run() and self.kernel.movable is not None:
            self._redo_blocks(self._native)
        return None

    def _redo_blocks(self, native: "_NativePass") -> None:
        """Interpret, and so rescue, the blocks in which native code met inf or NaN."""
        sums, length = native.sums, native.length
        spoiled = ~np.isfinite(sums[..., :-1]).all(axis=-1) | (sums[..., -1] == np.inf)
        for block in np.flatnonzero(spoiled.reshape(len(sums), -1).any(axis=1)).tolist():
            if "add" in self.kernel.fates:
                raise SpoiledTargets
            end = min((block + 1) * length, self.shape[-1])
            sums[block, ..., :-2] = self._interpreted(block * length, end)
            if not self._targets and self._repeats == 1 and not np.isfinite(sums[block].flat[0]):
                sums[block + 1 :] = sums[block]  # past mending, whatever the other blocks hold
                break
        self.sums[...] = sums.sum(axis=0)

    def interpret(self) -> None:
        """The same as `run`, but in NumPy."""
        sums = self._interpreted(0, self.shape[-1])
        if self.kernel.summed:
            self.sums[..., :-2] = sums

    def _interpreted(self, first: int, end: int) -> Any:
        kernel, outer = self.kernel, self.shape[:-1]
        sums: Any = 0.0
        length = max(64, kernel.stretch // self._repeats)
        for start in range(first, end, length):
            part = ..., slice(start, stop := min(end, start + length))
            inputs = [*self._scalars, *[column[part] for column in self._columns]]
            table = np.empty((len(kernel.outputs) + 1, *outer, stop - start))
            for k, result in enumerate(kernel.evaluate(inputs)):
                table[k] = result
            if kernel.movable is not None and not math.isfinite(np.add.reduce(table, None)):
                self._rescue(inputs, table)
            if kernel.summed:
                sums = sums + np.add.reduce(table, -1)[kernel.summed]
            for k, target in zip(kernel.kept, self._targets, strict=True):
                if kernel.fates[k] == "store":
                    target[part] = table[k]
                else:
                    shared = tuple(
                        axis for axis, size in enumerate(outer) if target.shape[axis] < size
                    )
                    target[part] += table[k].sum(axis=shared, keepdims=True) if shared else table[k]
        return np.moveaxis(sums, 0, -1) if outer and kernel.summed else sums

    def _rescue(self, inputs: list[Any], table: Array) -> None:
        shape, rows = table.shape[1:], table.reshape(len(table), -1)
        inputs = [np.broadcast_to(v, shape).ravel() if np.ndim(v) else float(v) for v in inputs]
        self.kernel.rescue.rows(inputs, rows[:-1], rows[-1] == np.inf, self._spoils)


class _NativePass:
    """The addresses that native code needs, which checks nothing itself."""

    def __init__(
        self,
        code: Native,
        of: Pass,
        scalars: Sequence[Any],
        columns: Sequence[Array],
        targets: Sequence[Array],
    ) -> None:
        from symgd.arithmetic.native.kernels import repeater

        *outer, rows = of.shape
        repeats, self._total, self._repeat = math.prod(outer), of.sums, repeater()
        self._kept = (
            code,
            (arrays := [*(np.asarray(v, float) for v in scalars), *columns, *targets]),
        )
        for array in arrays[len(scalars) :]:
            assert array.dtype == np.float64 and array.shape[-1] >= rows
            assert rows == 1 or array.strides[-1] == array.itemsize
        head = [
            code.code.address,
            code.numbers,
            repeats,
            len(scalars),
            len(arrays),
            of.sums.shape[-1],
        ]
        self._table = np.concatenate([head, _addresses(arrays, outer).ravel()])
        self.length = max(16 * LANES, BLOCK // repeats // LANES * LANES)
        starts = range(0, rows, self.length)
        self.sums = of.sums[None] if len(starts) == 1 else np.empty((len(starts), *of.sums.shape))
        table, first, stride = self._table.ctypes.data, self.sums.ctypes.data, of.sums.nbytes
        self._blocks = [
            (table, first + k * stride, start, min(rows, start + self.length))
            for k, start in enumerate(starts)
        ]
        # Neighbouring blocks may add to the same element, and then they must not run at once.
        added = [
            t for k, t in zip(of.kernel.kept, targets, strict=True) if of.kernel.fates[k] == "add"
        ]
        apart = not any(np.may_share_memory(*pair) for pair in combinations(added, 2))
        self._threads = (
            cores() if apart and rows * repeats * of.kernel.steps > _WORTH_THREADS else 1
        )

    def run(self) -> bool:
        """Whether it met inf or NaN."""
        repeat, blocks = self._repeat, self._blocks
        if len(blocks) == 1:
            return bool(repeat(*blocks[0]))
        in_parallel(lambda k: repeat(*blocks[k]), len(blocks), self._threads)
        return not math.isfinite(self.sums.sum(axis=0, out=self._total).sum())


def _addresses(arrays: Sequence[Array], outer: Sequence[int]) -> Any:
    """Where the rows of each array start, for each place in the outer axes."""
    table = np.array([array.ctypes.data for array in arrays], np.int64)
    for axis, size in enumerate(outer):
        steps = [a.strides[axis] if a.ndim and a.shape[axis] > 1 else 0 for a in arrays]
        table = table[..., None, :] + np.arange(size)[:, None] * np.array(steps, np.int64)
    return table


def addresses(arrays: Sequence[Array], rows: int) -> "ctypes.Array[ctypes.c_void_p]":
    """Pointers to some columns."""
    for array in arrays:
        assert array.dtype == np.float64 and array.flags.c_contiguous and len(array) >= rows
    return (ctypes.c_void_p * len(arrays))(*[array.ctypes.data for array in arrays])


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
