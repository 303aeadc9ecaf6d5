"""Graphs with indices, in floats. An index is an axis, and the longest comes last."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from symgd.arithmetic.floats import Array, to_float
from symgd.arithmetic.lapack import of_square
from symgd.arithmetic.plans import Fusion, Plan, Task, require_room, shared_plan
from symgd.arithmetic.rows import Pass, SpoiledTargets
from symgd.graph.contractions import CONTRACT
from symgd.graph.elements import element_name
from symgd.graph.indices import (
    INDEX,
    LARGEST,
    LOAD,
    Axes,
    Positions,
    arranged,
    axes_of,
    count,
    line,
    positions_of,
    reduced,
    sizes,
    union,
)
from symgd.graph.nodes import NUMBER, SYMBOL, Index, Node, number, symbol

_COPIED_INPUT, _KEPT_WORKSPACE = 1 << 18, 1 << 23  # elements


class Data:
    """Arrays by name, and the parts of a graph that use nothing else, each worked out once.

    `origins` gives the first indices of an array of variables that is not numbered from 0.
    """

    def __init__(self, arrays: dict[str, Array], origins: dict[str, Sequence[int]]) -> None:
        self.arrays, self.origins, self._known = arrays, origins, dict[Any, Any]()

    def __reduce__(self) -> tuple[Any, ...]:
        return Data, (self.arrays, self.origins)

    def element(self, name: str, place: Sequence[int]) -> Node:
        if name in self.arrays:
            return number(float(self.arrays[name][*place]))
        return symbol(element_name(name, np.add(place, self.origins.get(name, 0))))

    def value(self, node: Node, wanted: Axes | None = None) -> Array:
        """The value of a node, with its axes in the usual order or in the `wanted` one."""
        values: Array = self.once(node, lambda: self._worked_out(node))
        return values if wanted is None else arranged(values, sorted(node.free), wanted)

    def once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def _worked_out(self, node: Node) -> Array:
        if node.op is INDEX:
            return np.arange(node.data.size, dtype=float)
        if node.op is NUMBER:
            return np.array(to_float(node.data))
        if node.op is SYMBOL:
            return arranged(self.arrays[node.data], axes_of(node), sorted(node.free))  # type: ignore[no-any-return]
        plan = shared_plan(None, (node,))
        space = Workspace(plan, self, {})
        space.run()
        return space.values[plan.outputs[0]]


class ArrayProgram:
    """Evaluates `outputs`, each over its own axes, and lays them end to end in one vector.

    The inputs come in groups, and each group is given as one vector.
    """

    def __init__(
        self, groups: Sequence[Sequence[Node]], outputs: Sequence[tuple[Node, Axes]], data: Data
    ) -> None:
        self._groups, self._data = groups, data
        self._axes = [own for _, own in outputs]
        self.size = sum(map(count, self._axes))
        require_room(sizes(max(self._axes, key=count, default=())), "the result", self.size)
        inputs = tuple(node for group in groups for node in group)
        self.plan = shared_plan(inputs, tuple(node for node, _ in outputs))
        self._idle: list[tuple[list[Array], Array, Workspace]] = []
        small = sum(count(node.free) for node in inputs) + self.size <= 2 * _COPIED_INPUT
        self._reusable = small and self.plan.elements <= _KEPT_WORKSPACE

    def bind(
        self, vectors: Sequence[Array], out: Array, paged: Mapping[Node, Array] | None = None
    ) -> "Workspace":
        """The work from these vectors to `out`, to be run whenever they have changed.

        A last group may be `paged`: for each input, a stack of values that only BLAS reads.
        """
        given = {node: pages[0] for node, pages in (paged or {}).items()}
        for group, vector in zip(self._groups, vectors, strict=paged is None):
            given |= dict(zip(group, blocks_of(vector, map(axes_of, group)), strict=True))
        inputs = {n: arranged(block, axes_of(n), sorted(n.free)) for n, block in given.items()}
        results = zip(self.plan.outputs, self._axes, blocks_of(out, self._axes), strict=True)
        return Workspace(self.plan, self._data, inputs, list(results), paged)

    def __call__(self, *vectors: Any) -> Array:
        if not self._reusable:  # then copies would cost more than binding does
            contiguous = [np.ascontiguousarray(vector, float) for vector in vectors]
            self.bind(contiguous, out := np.empty(self.size)).run()
            return out
        try:
            own, out, space = self._idle.pop()  # one for each thread
        except IndexError:
            own, out = [np.empty(len(vector)) for vector in vectors], np.empty(self.size)
            space = self.bind(own, out)
        for target, vector in zip(own, vectors, strict=True):
            target[:] = vector
        space.run()
        result = out.copy()
        self._idle.append((own, out, space))
        return result


def blocks_of(vector: Array, shapes: Iterable[Axes]) -> list[Array]:
    blocks, start = [], 0
    for own in shapes:
        blocks.append(vector[start : (start := start + count(own))].reshape(sizes(own)))
    assert start == len(vector)
    return blocks


class Workspace:
    """An array for each stored node of a plan, and the calls that fill them."""

    def __init__(
        self,
        plan: Plan,
        data: Data,
        inputs: Mapping[Node, Array],
        results: Sequence[tuple[Node, Axes, Array]] = (),
        paged: Mapping[Node, Array] | None = None,
    ) -> None:
        self.page, self._paged = 0, paged or {}
        self._data, self._fixed = data, set(plan.fixed)
        self.values = {**inputs, **{node: data.value(node) for node in plan.fixed}}
        self._calls: list[Callable[[], object]] = []
        self._careful: dict[int, Callable[[], object]] = {}  # by their place among the calls
        self._homes = {node: block for node, own, block in results if [*own] == sorted(node.free)}
        for step in plan.steps:
            if isinstance(step, Fusion):
                (self._fused if step.order else self._scalars)(step)
            elif step.positions is not None:
                (self._sparse_product if step.sparse else self._scatter)(step)
            elif step.owner.op is LOAD:
                self._load(step.owner)
            else:
                (self._contract if step.owner.op is CONTRACT else self._whole)(step.owner)
        for node, own, block in results:
            if self.values[node] is not block:
                self._calls.append(partial(np.copyto, block, self._along(node, own)))

    @np.errstate(all="ignore")
    def run(self) -> None:
        try:
            for call in self._calls:
                call()
        except SpoiledTargets:
            for k, call in enumerate(self._calls):
                self._careful.get(k, call)()

    def _along(self, node: Node, wanted: Axes) -> Any:
        return arranged(self.values[node], sorted(node.free), wanted)

    def _new(self, node: Node) -> Array:
        home = self._homes.get(node)
        self.values[node] = np.empty(sizes(sorted(node.free))) if home is None else home
        return self.values[node]

    def _accumulator(self, node: Node) -> Array:
        if node not in self.values:
            self._calls.append(partial(self._new(node).fill, 0.0))
        return self.values[node]

    def _packed(self, node: Node, wanted: Axes) -> Array:
        """A contiguous copy of a node's value."""
        view = self._along(node, wanted)
        if node in self._fixed:
            return self._data.once((node, *wanted), view.copy)  # type: ignore[no-any-return]
        self._calls.append(partial(np.copyto, copy := np.empty(view.shape), view))
        return copy

    def _scalars(self, step: Fusion) -> None:
        program, given = step.program, [self.values[node].item for node in step.inputs[0]]
        results = np.empty(len(step.tasks) + 1)
        self.values |= {task.owner: results[k + 1, ...] for k, task in enumerate(step.tasks)}

        def run() -> None:
            results[:] = program([read() for read in given])

        self._calls.append(run)

    def _fused(self, step: Fusion) -> None:
        order, (scalars, columns) = step.order, step.inputs

        def column(node: Node) -> Array:
            view: Array = self._along(node, order)
            return view if view.strides[-1] == view.itemsize else self._packed(node, order)

        def target(task: Task) -> Array:
            if task.positions is None:
                return self._new(task.owner)
            return _window(self._accumulator(task.owner), task.positions, order)

        one = Pass(
            step.rows,
            [self._along(node, order) if node.free else self.values[node] for node in scalars],
            list(map(column, columns)),
            [target(task) for task in step.tasks if task.fate != "sum"],
            sizes(order),
            spoils=True,
        )
        self._careful[len(self._calls)] = one.interpret
        self._calls.append(one.run)
        summed = (task.owner for task in step.tasks if task.fate == "sum")
        for node, place in zip(summed, step.rows.places[1:], strict=True):
            sums, axis = one.sums[..., place], _places(reduced(node), order[:-1])
            if axis:
                self._calls.append(partial(np.add.reduce, sums, axis, out=self._new(node)))
            else:
                self.values[node] = sums

    def _load(self, node: Node) -> None:
        source, order = node.args[0], sorted(node.free)
        positions = {i: p for i, p in positions_of(node).items() if i in source.free}
        if all(map(line, positions_of(node).values())):
            view = _window(self.values[source], positions, order)
            self.values[node] = (
                view if view.shape == sizes(order) else np.broadcast_to(view, sizes(order))
            )
            return
        values = self.values[source]
        values = values if values.flags.c_contiguous else self._packed(source, sorted(source.free))
        places = self._flat_places(positions, order)
        self._calls.append(partial(values.take, places, out=self._new(node), mode="wrap"))

    def _scatter(self, task: Task) -> None:
        assert task.positions
        order, target = sorted(task.within), self._accumulator(task.owner).reshape(-1)
        places = self._flat_places(task.positions, order).reshape(-1)
        values = np.broadcast_to(self._along(task.body, order), sizes(order))
        self._calls.append(lambda: np.add.at(target, places, values.reshape(-1)))

    def _sparse_product(self, task: Task) -> None:
        from scipy.sparse import coo_array

        assert task.sparse and task.positions
        (entries, gather), value = task.sparse, self._data.value
        sides = task.positions, positions_of(gather)
        down, across = (sorted(side, key=lambda i: side[i].free != entries.free) for side in sides)
        places, shape = (sides[0][down[0]], sides[1][across[0]]), (down[0].size, across[0].size)

        def matrix() -> Any:
            whole = np.int32 if max(shape) < 2**31 else np.intp
            found = coo_array((value(entries), [value(p).astype(whole) for p in places]), shape)
            # Entries in the order of either side are compressed along it without sorting.
            return found.tocsr() if (np.diff(found.row) >= 0).all() else found.tocsc()

        self._accumulator(task.owner)
        sparse = self._data.once((entries, *places, shape), matrix)
        source, target = self._along(gather.args[0], across), self._along(task.owner, down)
        self._calls.append(lambda: np.add(target, sparse @ source, target))

    def _flat_places(self, positions: Positions, order: Axes) -> Any:
        """Positions as places in a flattened array. They depend on the data alone."""

        def make() -> Any:
            places = np.zeros(sizes(order), np.intp)
            for index in sorted(positions):
                places *= index.size
                places += self._data.value(positions[index], order).astype(np.intp)
            return places

        return self._data.once((*sorted(positions.items()), *order), make)

    def _contract(self, node: Node) -> None:
        a, b = sorted(node.args[:2], key=lambda side: max(side.free & node.free, default=()))
        inner, batch = sorted(union(node.args[2:])), sorted(a.free & b.free & node.free)
        rows, columns = sorted(a.free - b.free), sorted(b.free - a.free)

        def matrix(side: Node, down: Axes, across: Axes) -> Array:
            order, shape = [*batch, *down, *across], (*sizes(batch), count(down), count(across))
            view = self._along(side, order)
            if view.itemsize in view.strides[len(batch) :] and 0 not in view.strides:
                reshaped: Array = view.reshape(shape)
                if np.may_share_memory(reshaped, view):
                    return reshaped
            return self._packed(side, order).reshape(shape)

        left, right = matrix(a, rows, inner), matrix(b, inner, columns)
        product, order = np.empty((*left.shape[:-1], right.shape[-1])), [*batch, *rows, *columns]
        self.values[node] = arranged(product.reshape(sizes(order)), order, sorted(order))
        lefts, rights = self._pages(a, left), self._pages(b, right)
        # `matmul` takes more layouts, but keeps Python's lock while it makes a small result.
        multiply: Any = np.dot if left.flags.forc and right.flags.forc and not batch else np.matmul
        pages = range(max(len(lefts), len(rights)))
        calls = [
            partial(multiply, lefts[k % len(lefts)], rights[k % len(rights)], product)
            for k in pages
        ]
        self._calls.append(calls[0] if len(calls) == 1 else lambda: calls[self.page]())

    def _pages(self, node: Node, view: Array) -> list[Array]:
        """The same view of each page, if it is one of a paged input."""
        pages = self._paged.get(node.args[0] if node.op is LOAD else node)
        if pages is None or len(pages) == 1:
            return [view]
        assert np.may_share_memory(view, pages)
        return list(as_strided(view, (len(pages), *view.shape), (pages.strides[0], *view.strides)))

    def _whole(self, node: Node) -> None:
        """A maximum, or a function of a square matrix."""
        own, out = [index.data for index in node.args[1:]], self._new(node)
        order = [*sorted(node.free - {*own}), *own]
        values = np.broadcast_to(self._along(node.args[0], order), sizes(order))
        if node.op is LARGEST:
            self._calls.append(partial(np.maximum.reduce, values, _places(own, order), out=out))
            return
        out = arranged(out, sorted(order), order) if node.op.adjoint else out
        self._calls.append(lambda: np.copyto(out, of_square(node.op, values)))


def _places(indices: Iterable[Index], order: Axes) -> tuple[int, ...]:
    return tuple(order.index(index) for index in indices if index in order)


def _window(array: Any, positions: Positions, order: Axes) -> Array:
    """The view of an array at positions that are linear in the indices, and inside it."""
    lines = [line(positions[index]) or (0, {}) for index in sorted(positions)]
    corner = array[(*(slice(offset, None) for offset, _ in lines), ...)]
    pairs = list(zip(lines, array.strides, strict=True))
    strides = [sum(stride * steps.get(i, 0) for (_, steps), stride in pairs) for i in order]
    shape = [index.size if stride else 1 for index, stride in zip(order, strides, strict=True)]
    return as_strided(corner, shape, strides)
