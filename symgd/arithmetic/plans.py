"""The order in which to work out a graph with indices, and which of its nodes are stored.

Ops on single elements fuse into one pass for each set of indices. They are worked out again in
each pass that needs them, which saves memory and lets a row that overflows be rescued whole.
"""

import math
import os
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from symgd.arithmetic.programs import Program
from symgd.arithmetic.rows import Rows, shared_rows
from symgd.graph import ops
from symgd.graph.contractions import CONTRACT, GROWTH, contracted
from symgd.graph.indices import (
    INDEX,
    LOAD,
    SCATTER,
    TOTAL,
    Positions,
    count,
    line,
    positions_of,
    reduced,
    renaming,
    space,
    value_of,
)
from symgd.graph.nodes import (
    ADD,
    CONDITIONS,
    MUL,
    SUB,
    SYMBOL,
    WHERE,
    ZERO,
    Index,
    Indices,
    Node,
    walk,
)
from symgd.graph.structure import dependents

if TYPE_CHECKING:
    from symgd.arithmetic.native.kernels import Fate

MOST_ELEMENTS = 10**10  # in one pass, which would take a minute
# These are slow and cannot overflow, so a matrix of them is kept for later passes, up to a size.
_WORTH_KEEPING = {GROWTH, ops.SIGMOID, ops.SOFTPLUS, ops.SIN, ops.COS, ops.ERF}
_MOST_KEPT = 2**24


class TooLarge(ValueError):
    """An array would not fit in memory."""


def memory() -> float:
    """The bytes of this machine's memory. Windows does not say, and is taken to have plenty."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else 64e9


def require_room(shape: Sequence[int], what: str, others: int = 0) -> None:
    """Refuse an array that would not fit in memory, beside some other elements."""
    if (needed := 8 * (math.prod(shape) + others)) > memory() / 2:
        raise TooLarge(
            f"{what} would hold {' by '.join(f'{size:,}' for size in shape)} numbers, and so need "
            f"{needed / 1e9:,.1f} GB; the limit is half of the memory, {memory() / 2e9:,.1f} GB"
        )


@dataclass(eq=False)
class Task:
    """A share of the work on a stored node. One with a `fate` is an output of a pass."""

    owner: Node
    needs: list[Node]
    body: Node = ZERO
    within: Indices = frozenset()
    fate: "Fate | None" = None
    positions: Positions | None = None  # in the owner, where the body is added
    sparse: tuple[Node, Node] | None = None  # the body's factors, if a sparse matrix is the first
    inside: list[Node] = field(default_factory=list)  # the nodes that fuse into the body


@dataclass(eq=False)
class Fusion:
    """Tasks over the same indices, done in one pass. Its rows run along the longest index."""

    tasks: list[Task]
    leaves: list[Node]
    moving: Container[Node]
    value: Node  # the part of the first output that it works out, for `Rescue`

    @cached_property
    def order(self) -> list[Index]:
        return sorted(self.tasks[0].within)

    @cached_property
    def inputs(self) -> tuple[list[Node], list[Node]]:
        """The scalars, and the columns. In each, what depends on the variables comes first."""
        leaves = sorted(self.leaves, key=lambda leaf: leaf not in self.moving)
        columns = [leaf for leaf in leaves if not leaf.free.isdisjoint(self.order[-1:])]
        return [leaf for leaf in leaves if leaf.free.isdisjoint(self.order[-1:])], columns

    @cached_property
    def _movable(self) -> int:
        scalars, columns = (sum(leaf in self.moving for leaf in some) for some in self.inputs)
        return len(self.inputs[0]) + columns if columns else scalars

    @cached_property
    def program(self) -> Program:
        outputs = [self.value, *(task.body for task in self.tasks)]
        return Program(self.inputs[0], outputs, self._movable)

    @cached_property
    def rows(self) -> Rows:
        scalars, columns = map(tuple, self.inputs)
        outputs = self.value, *(task.body for task in self.tasks)
        fates = "sum", *(task.fate for task in self.tasks)
        return shared_rows(scalars, columns, outputs, fates, self._movable)


class Plan:
    """The `steps` from some `inputs` to the `outputs`. What needs none of them is `fixed`."""

    def __init__(self, inputs: Sequence[Node] | None, outputs: Sequence[Node]) -> None:
        """With no `inputs`, only the symbols and the values of the indices are fixed."""
        self.outputs = contracted(outputs)
        order = walk(self.outputs)
        self._moving = {n for n in order if n.op is not SYMBOL and n.op is not INDEX}
        if inputs is not None:
            self._moving = dependents(order, inputs)
        # Where one of these is undefined, so is the first output.
        partly = {
            n for n in order if n.op is WHERE or (n.op is LOAD and not renaming(positions_of(n)))
        }
        self._value = set(walk(self.outputs[:1], partly))
        self._tasks: dict[Node, list[Task]] = {node: [] for node in inputs or ()}
        self.fixed: list[Node] = []
        wanted = list(self.outputs)
        while wanted:
            if (node := wanted.pop()) not in self._tasks:
                self._tasks[node] = self._tasks_for(node) if node in self._moving else []
                self.fixed += [node] * (node not in self._moving)
                wanted += [need for task in self._tasks[node] for need in task.needs]
        self._kept: set[Node] = set()
        self.steps = self._schedule(order)
        stored = [node for node in self._tasks if node.op is not LOAD and node.op is not SYMBOL]
        self.elements = sum(count(node.free) for node in {*stored, *self._kept})
        largest = max([ZERO, *self._tasks], key=lambda n: count(n.free) * (n.op is not SYMBOL))
        shape, others = [i.size for i in sorted(largest.free)], self.elements - count(largest.free)
        require_room(shape, "a step of this formula", max(others, 0))

    def _tasks_for(self, node: Node) -> list[Task]:
        if node.op is TOTAL:
            body, within = node.args[0], space(node)
            if max(within) in reduced(node):
                return [self._fused(node, body, within, "sum")]
            return [self._fused(node, body, within, "add", {i: value_of(i) for i in node.free})]
        if node.op.free and node.op is not SCATTER:
            return [Task(node, list(node.args[: 1 + (node.op is CONTRACT)]))]
        scattered, rest = _scattered_terms(node)
        if not scattered:
            return [self._fused(node, node, node.free, "store")]
        if rest is not ZERO:
            scattered.append((rest, {i: value_of(i) for i in node.free}))
        return [self._adding(node, body, positions) for body, positions in scattered]

    def _adding(self, owner: Node, body: Node, positions: Positions) -> Task:
        within = body.free.union(*(position.free for position in positions.values()))
        if _is_window(positions, within):
            return self._fused(owner, body, within, "add", positions)
        for entries, gather in (body.args, body.args[::-1]) if body.op is MUL else ():
            if entries not in self._moving and _is_sparse_product(entries, gather, positions):
                return Task(
                    owner, [gather.args[0]], body, within, None, positions, (entries, gather)
                )
        return Task(owner, [body], body, within, None, positions)

    def _fused(
        self, owner: Node, body: Node, within: Indices, fate: "Fate", at: Positions | None = None
    ) -> Task:
        if count(within) > MOST_ELEMENTS:
            sizes = " by ".join(f"{index.size:,}" for index in sorted(within))
            raise TooLarge(
                f"a step of this formula runs over {sizes} numbers, which would fill "
                f"{8 * count(within) / 1e9:,.0f} GB; the limit is {MOST_ELEMENTS:,} numbers"
            )
        ends = _Ends(within)
        nodes = walk([body], ends)
        needs, inside = [n for n in nodes if n in ends], [n for n in nodes if n not in ends]
        return Task(owner, needs, body, within, fate, at, inside=inside)

    def _schedule(self, order: Sequence[Node]) -> list[Task | Fusion]:
        """Passes wait for as long as they can, so that more tasks join them."""
        place = {node: k for k, node in enumerate(order)}
        tasks = [task for some in self._tasks.values() for task in some]
        users: dict[Node, list[Task]] = {}
        for task in tasks:
            for need in set(task.needs):
                users.setdefault(need, []).append(task)
        left = {node: len(some) for node, some in self._tasks.items()}
        waits = {task: sum(left[need] > 0 for need in set(task.needs)) for task in tasks}
        heights: dict[Node, int] = {}

        def height(node: Node) -> int:
            if node not in heights:
                heights[node] = max((1 + height(t.owner) for t in users.get(node, ())), default=0)
            return heights[node]

        for node in sorted(self._tasks, key=lambda node: -place.get(node, 0)):
            height(node)  # from the top, so that the recursion stays shallow
        steps: list[Task | Fusion] = []
        ready = [task for task in tasks if not waits[task]]
        while ready:
            if now := [task for task in ready if not task.fate]:
                steps += now
            else:
                within = max(ready, key=lambda task: heights[task.owner]).within
                now = [task for task in ready if task.within == within]
            for task in now:
                del waits[task]
                left[task.owner] -= 1
            if now[0].fate:
                steps.append(self._fusion(now, waits))
            ready = [task for task in ready if task in waits]
            for owner in dict.fromkeys(task.owner for task in now if not left[task.owner]):
                for user in users.get(owner, ()):
                    waits[user] -= 1
                    ready += [user] * (not waits[user])
        return steps

    def _fusion(self, tasks: list[Task], later: Iterable[Task]) -> Fusion:
        within = tasks[0].within
        ends = _Ends(within, frozenset(self._kept))
        nodes = walk([task.body for task in tasks], ends)
        inside = [node for node in nodes if node not in ends]
        if len(within) > 1 and count(within) <= _MOST_KEPT:
            again = {node for task in later for node in task.inside} - self._tasks.keys()
            kept = [n for n in inside if n.op in _WORTH_KEEPING and n.free == within and n in again]
            tasks = tasks + [Task(node, [], node, within, "store") for node in kept]
            self._kept.update(kept)
        own = [n for n in inside if n in self._value and n.op not in CONDITIONS and not n.constant]
        used = {arg for node in inside if node in self._value for arg in node.args}
        value = sum((node for node in own if node not in used), ZERO)
        return Fusion(tasks, [node for node in nodes if node in ends], self._moving, value)


@dataclass(frozen=True)
class _Ends:
    """The nodes that a pass over some indices reads, where it works out the others."""

    within: Indices
    kept: frozenset[Node] = frozenset()

    def __contains__(self, node: object) -> bool:
        assert isinstance(node, Node)
        if node.op.free or node.op is SYMBOL or node.op is INDEX or node in self.kept:
            return True
        return bool(node.free) and node.free != self.within and node.op not in CONDITIONS


def _scattered_terms(root: Node) -> tuple[list[tuple[Node, Positions]], Node]:
    """The terms of a sum that can be added straight into its array, and the sum of the others."""
    found: list[tuple[Node, Positions]] = []
    rest, pending = ZERO, [(root, False)]
    for _ in range(10_000):  # a shared graph can hold vastly many terms
        if not pending:
            return (found, rest) if found else ([], root)
        node, negative = pending.pop()
        first = -node.args[0] if negative and node.op in (SCATTER, LOAD) else (*node.args, ZERO)[0]
        if not node.free or node.free != root.free:
            rest += -node if negative else node
        elif node.op is ADD or node.op is SUB:
            pending += (node.args[1], negative != (node.op is SUB)), (first, negative)
        elif node.op is SCATTER:
            found.append((first, positions_of(node)))
        elif node.op is LOAD and _is_worked_out(node) and (names := renaming(positions_of(node))):
            found.append((first, {new: value_of(old) for old, new in names.items()}))
        else:
            rest += -node if negative else node
    return [], root


def _is_worked_out(loaded: Node) -> bool:
    source = loaded.args[0]
    return len(source.free) == 1 and bool(source.args) and not source.op.free


def _is_sparse_product(entries: Node, gather: Node, positions: Positions) -> bool:
    """Whether entries go from one axis of an array to one of another, and any other axis stays."""
    if len(entries.free) != 1 or gather.op is not LOAD or len(gather.free) > 2:
        return False
    staying = [value_of(index) for index in gather.free - entries.free]
    return all(
        len(side) == len(staying) + 1
        and sum(place.free == entries.free for place in side.values()) == 1
        and sum(place in staying and place.data.size == i.size for i, place in side.items())
        == len(staying)
        for side in (positions_of(gather), positions)
    )


def _is_window(positions: Positions, within: Indices) -> bool:
    """Whether the positions are a block of the array, whose rows are those of the pass."""
    lines = [line(positions[index]) for index in sorted(positions)]
    steps = [found[1] for found in lines if found and len(found[1]) <= 1]
    used = [index for some in steps for index, step in some.items() if step]
    is_block = len(steps) == len(lines) and sorted(used) == sorted(within)
    return bool(within) and is_block and steps[-1] == {max(within): 1}


@lru_cache(maxsize=64)
def shared_plan(inputs: tuple[Node, ...] | None, outputs: tuple[Node, ...]) -> Plan:
    """Kept for a while, so that new data needs no new plan."""
    return Plan(inputs, outputs)
