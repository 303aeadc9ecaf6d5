"""Matrix products over many rows of data, done for one block of rows at a time.

A block stays in cache from the first product to the last, and threads take a block each.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from symgd.arithmetic.arrays import ArrayProgram, Data, blocks_of
from symgd.arithmetic.floats import Array
from symgd.arithmetic.threads import in_parallel_with_blas
from symgd.graph.contractions import CONTRACT, contracted
from symgd.graph.indices import (
    INDEX,
    LARGEST,
    LOAD,
    TOTAL,
    Axes,
    array,
    axes_of,
    count,
    positions_of,
    renaming,
    space,
    union,
    value_of,
)
from symgd.graph.nodes import Index, Node, substitute, walk
from symgd.graph.structure import dependents

BLOCK_ELEMENTS = 1 << 19  # in the arrays of one block
FEWEST_ROWS, _MOST_SHARES = 256, 32
_ROUND = 4  # the number of blocks is a multiple of this, so that threads end together
_APART = 10**7  # added to the label of a block's rows, which makes them its last axis


@dataclass(frozen=True)
class _Split:
    """Some outputs as functions of `sums` over the rows, whose terms read the `columns`."""

    outputs: list[Node]
    sums: list[Node]
    columns: list[Node]
    in_place: set[Node]  # the columns that only matrix products read, and that need no copy
    constants: list[Node]  # which may have been worked out from whole columns
    indices: set[Index]  # those that run over the rows
    width: int  # the elements that are stored for each row


def array_program(
    groups: Sequence[Sequence[Node]], outputs: Sequence[tuple[Node, Axes]], data: Data
) -> Callable[..., Array]:
    """An `ArrayProgram`, or the same by blocks if the rows are many and no step needs them all."""
    split = _split(tuple(n for group in groups for n in group), tuple(n for n, _ in outputs))
    if split is None:
        return ArrayProgram(groups, outputs, data)
    rows = next(iter(split.indices)).size
    blocks = math.ceil(rows / max(FEWEST_ROWS, BLOCK_ELEMENTS // split.width))
    if blocks == 1:
        return ArrayProgram(groups, outputs, data)
    blocks += -blocks % _ROUND
    return _ByBlocks(split, groups, [own for _, own in outputs], data, math.ceil(rows / blocks))


@lru_cache(maxsize=64)
def _split(inputs: tuple[Node, ...], outputs: tuple[Node, ...]) -> _Split | None:
    order = walk(roots := contracted(outputs))
    moving = dependents(order, inputs)
    products = [node for node in order if node.op is CONTRACT and node in moving]
    rows = max((index.size for node in products for index in space(node)), default=0)

    def row_indices(indices: frozenset[Index]) -> list[Index]:
        return [index for index in indices if index.size == rows]

    def is_local(node: Node) -> bool:
        """Whether each row of a node needs only that row of its arguments."""
        if node.op is LOAD:
            pairs = [(i, p) for i, p in positions_of(node).items() if row_indices(p.free | {i})]
            return len(pairs) == 1 and renaming(dict(pairs)) is not None
        if node.op in (TOTAL, CONTRACT, LARGEST):
            terms = node.args[: 1 + (node.op is CONTRACT)]
            return len(row_indices(space(node))) == 1 and all(n.op is not INDEX for n in terms)
        plain = not node.op.free and all(arg.op is not INDEX for arg in node.args)
        return bool(node.args) and plain and len(row_indices(node.free)) == 1

    steps = [node for node in order if node in moving and row_indices(union([node, *node.args]))]
    sums = [node for node in steps if not row_indices(node.free)]
    later = dependents(order, sums)
    waits = any(arg in later for node in steps for arg in node.args)
    additive = all(node.op in (TOTAL, CONTRACT) for node in sums)
    if waits or not (sums and additive and all(map(is_local, steps))):
        return None
    if any(row_indices(root.free) for root in roots):
        return None
    fixed = {n for n in order if n not in moving and (not is_local(n) or n.op in (TOTAL, CONTRACT))}
    inside = walk(sums, fixed)
    columns = [n for n in inside if n in fixed and n.op is not INDEX and row_indices(n.free)]
    if any(len(row_indices(node.free)) > 1 for node in columns):
        return None
    products = [node for node in steps if node.op is CONTRACT and node not in sums]
    stored = columns + 3 * products  # each has its adjoint too, and some function of it
    width = sum(count(node.free) for node in stored) // rows
    indices = {index for node in inside for index in row_indices(node.free)}
    readers = [(node, arg) for node in inside if node not in fixed for arg in node.args]
    copied = {arg for node, arg in readers if node.op is not CONTRACT and node.op is not LOAD}
    copied |= {
        n.args[0] for n in inside if n.op is LOAD and (n in copied or not renaming(positions_of(n)))
    }
    constants = [node for node in inside if node in fixed and not row_indices(node.free)]
    in_place = {node for node in columns if len(node.free) == 2 and node not in copied}
    return _Split(roots, sums, columns, in_place, constants, indices, max(width, 1))


class _ByBlocks:
    """The blocks are added up in a fixed order, so threads change nothing."""

    def __init__(
        self,
        split: _Split,
        groups: Sequence[Sequence[Node]],
        axes: Sequence[Axes],
        data: Data,
        length: int,
    ) -> None:
        self._split, self._groups, self._data, self._length = split, groups, data, length
        totals = [array(f"#total{k}", node.free) for k, node in enumerate(split.sums)]
        outputs = substitute(split.outputs, dict(zip(split.sums, totals, strict=True)))
        self._finish = ArrayProgram([*groups, totals], [*zip(outputs, axes, strict=True)], data)
        self._size, self._rows = sum(count(n.free) for n in totals), next(iter(split.indices)).size
        starts = range(0, self._rows, length)
        shares = min(len(starts), _MOST_SHARES)
        self._shares = [
            starts[k * len(starts) // shares : (k + 1) * len(starts) // shares]
            for k in range(shares)
        ]
        self._columns = {node: data.value(node, self._rows_last(node)) for node in split.columns}
        for node, column in self._columns.items():
            if node in split.in_place and not column.flags.forc:  # BLAS takes no gaps
                self._columns[node] = data.once((node, "packed"), column.copy)
        self._program = cache(self._program_for)
        self._idle: dict[int, list[Any]] = {}  # bound programs by their number of rows

    def _rows_last(self, column: Node) -> Axes:
        return sorted(axes_of(column), key=lambda index: index in self._split.indices)

    def _program_for(self, length: int) -> tuple[ArrayProgram, dict[Node, Node]]:
        """The sums over one block, and the input that stands for each column."""
        split = self._split
        shorter = {index: Index(length, index.label + _APART) for index in split.indices}
        blocks = {
            node: array(f"#rows{k}", (shorter.get(index, index) for index in node.free))
            for k, node in enumerate(split.columns)
        }
        renamed = {value_of(old): value_of(new) for old, new in shorter.items()}
        renamed |= blocks | {node: node for node in split.constants}
        outputs = [(node, axes_of(node)) for node in substitute(split.sums, renamed)]
        groups = [
            [blocks[n] for n in blocks if (n in split.in_place) == own] for own in (False, True)
        ]
        return ArrayProgram([*self._groups, *groups], outputs, self._data), blocks

    def _bound(self, length: int, vectors: Sequence[Array]) -> tuple[Any, ...]:
        with suppress(IndexError):
            return self._idle.setdefault(length, []).pop()  # type: ignore[no-any-return]
        (program, blocks), in_place = self._program(length), self._split.in_place
        copied = [node for node in blocks if node not in in_place]
        own = [np.empty(len(vector)) for vector in vectors]
        rows, out = np.empty(sum(count(blocks[n].free) for n in copied)), np.empty(self._size)
        targets = blocks_of(rows, (axes_of(blocks[node]) for node in copied))
        whole = self._rows - self._rows % self._length
        part = slice(whole) if length == self._length else slice(whole, None)
        paged = {
            blocks[node]: column[:, part].reshape(len(column), -1, length).swapaxes(0, 1)
            for node, column in self._columns.items()
            if node in in_place
        }
        copies = [*zip(targets, map(self._columns.get, copied), strict=True)]
        return own, copies, program.bind([*own, rows], out, paged), out

    def __call__(self, *vectors: Array) -> Array:
        sums = np.zeros((len(self._shares), self._size))

        @np.errstate(all="ignore")
        def work(share: int) -> None:
            for start in self._shares[share]:
                length = min(self._length, self._rows - start)
                own, copies, space, out = bound = self._bound(length, vectors)
                for target, source in zip(own, vectors, strict=True):
                    target[:] = source
                for target, source in copies:
                    target[:] = source[..., start : start + length]
                space.page = start // self._length
                space.run()
                sums[share] += out
                self._idle[length].append(bound)

        in_parallel_with_blas(work, len(sums))
        with np.errstate(all="ignore"):
            return self._finish(*vectors, sums.sum(axis=0))
