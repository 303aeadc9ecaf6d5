"""Where each variable sits in a vector, and points and bounds as users give them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product
from operator import getitem
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from symgd.arithmetic.floats import Array
from symgd.assumptions import Assumption
from symgd.graph.elements import element_name, split_name, stem
from symgd.graph.indices import Shape, array, axes
from symgd.graph.nodes import Node
from symgd.graph.tensors import describe
from symgd.reading.symbols import symbol_name
from symgd.reading.text import canonical_name, read_number
from symgd.report import shorten, show_list, show_number, suggestion

Point: TypeAlias = Mapping[Any, Any] | ArrayLike
Bounds: TypeAlias = Mapping[Any, Any] | Sequence[Any] | Array

MOST_VARIABLES = 10**8


def natural_order(names: Iterable[str]) -> list[str]:
    """Sorted with x2 before x10."""

    def key(name: str) -> list[Any]:
        parts: list[Any] = re.split(r"([0-9]{1,18})", name)
        parts[1::2] = map(int, parts[1::2])
        return [parts, name]

    return sorted(names, key=key)


def name_of(key: Any) -> str:
    """The name that a string or a sympy symbol stands for."""
    return canonical_name(key) if isinstance(key, str) else symbol_name(key)


def to_numbers(value: Any, role: str) -> Array:
    """Numbers as float64. Text such as "-2/9" is read as a constant formula."""
    if _is_masked(value):
        raise ValueError(f"{role} has masked values; fill them in, or leave them out")
    try:
        given = np.asarray(value)
        if given.dtype.kind in "USO":
            cells = [_to_number(cell) for cell in given.ravel().tolist()]
            return np.array(cells).reshape(given.shape)
        if given.dtype.kind not in "fiub":
            raise TypeError
        return given.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{role} must be real numbers, not {shorten(repr(value), 60)}") from error


def _is_masked(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return not {*map(type, value)} <= {float, int} and any(map(_is_masked, value))
    return isinstance(value, np.ndarray) and bool(np.any(getattr(value, "mask", False)))


def _to_number(cell: Any) -> float:
    from symgd.arithmetic.programs import Program

    if isinstance(cell, str) and cell.strip("+- ").lower() != "inf":
        return Program([], [read_number(cell)])([])[0]
    return float(cell)


def show_array(values: Array, digits: int = 8) -> str:
    """An array in brackets, cut short."""
    if not values.ndim:
        return show_number(float(values), digits)
    most = 6 if values.ndim == 1 else 3
    rows = values if len(values) <= most else [*values[: most - 2], None, values[-1]]
    return f"[{', '.join('...' if row is None else show_array(row, digits) for row in rows)}]"


def show_shape(shape: Shape) -> str:
    return " by ".join(f"{size:,}" for size in shape)


def read_shapes(shapes: Mapping[Any, Any] | None) -> dict[str, Shape]:
    """Shapes as users give them: a length, or a tuple of them."""
    if not isinstance(shapes or {}, Mapping):
        raise ValueError('shapes is a mapping by name, such as {"x": 3, "W": (4, 3)}')
    found = {}
    for key, given in (shapes or {}).items():
        sizes = np.atleast_1d(to_numbers(given, f"the shape of {key}"))
        if sizes.ndim > 1 or not ((sizes >= 1) & (sizes == sizes.round())).all():
            raise ValueError(f"the shape of {key} must be whole numbers from 1 up, not {given!r}")
        if sizes.prod() > MOST_VARIABLES:
            raise ValueError(f"{key} has too many elements: the limit is {MOST_VARIABLES:,}")
        found[name_of(key)] = tuple(map(int, sizes))
    return found


def shapes_in(point: Any) -> dict[str, Shape]:
    """The shapes of the arrays in a start."""
    pairs = point.items() if isinstance(point, Mapping) else ()
    arrays = ((key, value) for key, value in pairs if not isinstance(value, int | float))
    found = {name_of(key): to_numbers(value, f"{key} in the start").shape for key, value in arrays}
    return {name: shape for name, shape in found.items() if shape and 0 not in shape}


class Layout:
    """The variables in order. A block is one name, or elements such as x[0]..x[n], row by row.

    Those in `shapes` are arrays to the user, and not only runs of names.
    """

    def __init__(
        self,
        blocks: Iterable[tuple[str, tuple[range, ...] | None]],
        assumptions: Mapping[str, Assumption] | None = None,
        shapes: Mapping[str, Shape] | None = None,
    ) -> None:
        self.blocks, self.assumptions = dict(blocks), dict(assumptions or {})
        self.shapes = dict(shapes or {})
        self.offsets: dict[str, int] = {}
        self.size = 0
        for name, span in self.blocks.items():
            self.offsets[name] = self.size
            self.size += 1 if span is None else math.prod(map(len, span))

    @cached_property
    def names(self) -> tuple[str, ...]:
        names: list[str] = []
        for name, span in self.blocks.items():
            names += [name] if span is None else (element_name(name, k) for k in product(*span))
        return tuple(names)

    @cached_property
    def inputs(self) -> tuple[Node, ...]:
        """A symbol for each block."""
        return tuple(array(name, axes(self.shape(name))) for name in self.blocks)

    @cached_property
    def arrays(self) -> list[str]:
        """The names that stand for several variables, as x does for x[0] and x[1]."""
        return [*(name for name, span in self.blocks.items() if span), *self._groups]

    def shape(self, name: str) -> Shape:
        return tuple(map(len, self.blocks[name] or ()))

    def name(self, position: int) -> str:
        if self.size == len(self.blocks):
            return self.names[position]
        name = next(n for n in reversed(self.offsets) if self.offsets[n] <= position)
        place = np.unravel_index(position - self.offsets[name], self.shape(name))
        return element_name(name, map(getitem, self.blocks[name] or (), place))

    def summary(self) -> str:
        """The names, cut short."""
        return self._listed(self.name, lambda name: f"{name} ({show_shape(self.shape(name))})")

    def show(self, x: Array, digits: int = 8) -> str:
        """A point as "x = 1, y = 2", cut short."""
        return self._listed(
            lambda k: f"{self.name(k)} = {show_number(x[k], digits)}",
            lambda name: f"{name} = {show_array(self.part(x, name), digits)}",
        )

    def _listed(self, one: Callable[[int], str], whole: Callable[[str], str]) -> str:
        if self.shapes:
            names = [*self.blocks] if len(self.blocks) <= 12 else [*self.blocks][:11]
            shown = [whole(n) if self.blocks[n] else one(self.offsets[n]) for n in names]
            return ", ".join(shown + ["..."] * (len(names) < len(self.blocks)))
        if self.size <= 12:
            return ", ".join(map(one, range(self.size)))
        return ", ".join([*map(one, range(3)), "...", one(self.size - 1)])

    def part(self, x: Array, key: Any) -> Any:
        """What a vector, or each of many, holds for a name. An array has its shape."""
        values, name = x[..., self.place(key)], name_of(key)
        return values.reshape(*x.shape[:-1], *self.shape(name)) if self.blocks.get(name) else values

    def place(self, key: Any) -> Any:
        """The index into a vector for a name: of one variable, or of all x[k] for "x"."""
        name = key if isinstance(key, str) and key in self.blocks else name_of(key)
        if name in self.blocks:
            start, span = self.offsets[name], self.blocks[name]
            return start if span is None else slice(start, start + math.prod(map(len, span)))
        if name in self._groups:
            return self._groups[name]
        if (parts := split_name(re.sub(r", ?", "][", name))) and element_name(
            *parts
        ) in self.blocks:
            return self.offsets[element_name(*parts)]
        if parts and len(span := self.blocks.get(parts[0]) or ()) == len(parts[1]):
            with suppress(ValueError):
                place = [some.index(k) for some, k in zip(span or (), parts[1], strict=True)]
                return self.offsets[parts[0]] + int(
                    np.ravel_multi_index(place, self.shape(parts[0]))
                )
        raise ValueError(
            f"{shorten(name, 40)} is not a variable of the formula, which has "
            f"{self.summary() or 'none'}{suggestion(name, list(self.blocks)[:1000])}"
        )

    def _flattened(self, key: Any, values: Array, role: str) -> Array:
        """The values for a name, with an array's own axes as one."""
        if unnamed := len(self.shapes) == len(self.blocks) == 1 and key is None:
            (key,) = self.shapes
        if not values.ndim or key is None or not self.blocks.get(name := name_of(key)):
            return values
        shape = self.shape(name)
        if unnamed and values.shape[-1] == self.size:
            return values
        if values.shape[-len(shape) :] == shape:
            return values.reshape(*values.shape[: -len(shape)], math.prod(shape))
        if values.squeeze().shape == tuple(size for size in shape if size > 1):  # a column
            return values.ravel()
        if (name in self.shapes or shape[1:]) and values.shape[-1] != math.prod(shape):
            raise ValueError(
                f"{name} is {describe(shape)}, but {role} has {describe(values.shape)}"
            )
        return values

    @cached_property
    def _groups(self) -> dict[str, list[int]]:
        groups: dict[str, list[int]] = {}
        for name in natural_order(name for name in self.blocks if name.endswith("]")):
            if parts := split_name(name):
                groups.setdefault(parts[0], []).append(self.offsets[name])
        return groups

    def without_unused(self, start: Any) -> tuple[Any, list[str]]:
        """A start less the names that are no variables, and a note on those.

        One that may be meant for a variable without a value stays, to be refused as a misspelling.
        """
        if not isinstance(start, Mapping):
            return start, []
        names = {key: key if key in self.blocks else name_of(key) for key in start}
        unused = [key for key, name in names.items() if not self.holds(stem(name))]
        if not unused:
            return start, []
        given = {*names.values()}
        missing = [name for name in self.blocks if given.isdisjoint([name, stem(name)])]
        if any(suggestion(names[key], missing[:1000]) for key in unused[:100]):
            return start, []
        listed = show_list([shorten(names[key], 40) for key in unused])
        note = f"the start gives {listed}, which the formula does not use"
        return {key: value for key, value in start.items() if key not in unused}, [note]

    def point(self, x: Point, role: str = "the point", fill: Array | None = None) -> Array:
        """One point, as a new vector. A mapping may leave out names only if there is a `fill`."""
        values = self.points(x, role, fill)
        values = (
            values[0]
            if [values.shape] == [*self.shapes.values()] and values.ndim == 2 and len(values) == 1
            else values
        )
        if values.ndim != 1:
            raise ValueError(f"{role} must be one point, with a value for each of {self.summary()}")
        return values.copy()

    def points(self, x: Point, role: str = "the point", fill: Array | None = None) -> Array:
        """Points as an array whose last axis runs over the variables."""
        if isinstance(x, Mapping):
            return self._from_mapping(x, role, fill)
        values = self._flattened(None, to_numbers(x, role), role)
        if values.ndim == 0:
            return np.full(self.size, values)
        if values.shape[-1] == self.size:
            return values
        raise ValueError(
            f"{role} has {values.shape[-1]} value{'s' * (values.shape[-1] != 1)}, but the formula "
            f"has {self.size} variable{'s' * (self.size != 1)}: {self.summary()}"
        )

    def _from_mapping(self, x: Mapping[Any, Any], role: str, fill: Array | None) -> Array:
        parts, given = [], np.zeros(self.size, bool)
        for key, value in x.items():
            place, values = self.place(key), to_numbers(value, f"{key} in {role}")
            values = self._flattened(key, values, role)
            covered = range(self.size)[place] if isinstance(place, slice) else place
            if not isinstance(covered, int) and values.ndim and values.shape[-1] != len(covered):
                raise ValueError(
                    f"{role} has {values.shape[-1]} values for {key}, but the formula's indices "
                    f"range from {self.name(covered[0])} to {self.name(covered[-1])}"
                )
            parts.append(
                (place, values, values.shape if isinstance(place, int) else values.shape[:-1])
            )
            given[place] = True
        if fill is None and not given.all():
            missing = [self.name(k) for k in np.flatnonzero(~given)[:13].tolist()]
            raise ValueError(f"{role} has no value for {show_list(missing)}")
        points = np.empty((*np.broadcast_shapes(*(shape for *_, shape in parts)), self.size))
        if fill is not None:
            points[:] = fill
        for place, values, _ in sorted(parts, key=lambda part: isinstance(part[0], int)):
            points[..., place] = values
        return points

    def bounds(self, bounds: Bounds | None) -> tuple[Array, Array]:
        """The lowest and highest value of each variable, with any sign that is assumed."""
        low, high = self._given_bounds(bounds)
        for name, assumption in self.assumptions.items():
            if not self.holds(name):
                continue
            k, (least, most) = self.place(name), assumption.ends
            low[k], high[k] = np.maximum(low[k], least), np.minimum(high[k], most)
            if np.any(low[k] > high[k]):
                raise ValueError(f"the bounds of {name} contradict its sign: it is {assumption}")
        return low, high

    def require_real(self) -> None:
        """Refuse to optimize over an integer."""
        for name, assumption in self.assumptions.items():
            if "integer" in assumption.words and self.holds(name):
                advice = "give its value in params, or let it be real"
                raise ValueError(f"{name} is an integer, and only reals are optimized; {advice}")

    def holds(self, name: str) -> bool:
        """Whether this is the name of a variable, or of an array of them."""
        try:
            self.place(name)
        except ValueError:
            return False
        return True

    def _given_bounds(self, bounds: Bounds | None) -> tuple[Array, Array]:
        low, high = np.full(self.size, -np.inf), np.full(self.size, np.inf)
        if bounds is None:
            return low, high
        pairs: list[tuple[Any, Any]]
        if isinstance(bounds, Mapping):
            pairs = [(self.place(key), self._ends(pair, key)) for key, pair in bounds.items()]
        elif not hasattr(bounds, "__len__") or (
            len(bounds) == 2
            and (not any(map(np.ndim, bounds)) or (self.shapes and self.size != 2))
            and not (self.size == 2 and bounds[0] is bounds[1] is None)
        ):
            pairs = [(slice(None), self._ends(bounds))]
        elif len(bounds) == self.size:
            pairs = [(k, _ends(pair)) for k, pair in enumerate(bounds)]
        else:
            raise ValueError(
                f"bounds has {len(bounds)} pairs, but the variables are {self.summary()}"
            )
        for place, pair in sorted(pairs, key=lambda part: isinstance(part[0], int)):
            low[place], high[place] = pair
        for k in np.flatnonzero(~(low <= high) | (low == np.inf) | (high == -np.inf))[:1].tolist():
            a, b = show_number(low[k]), show_number(high[k])
            fix = (
                f"are reversed; did you mean ({b}, {a})?" if low[k] > high[k] else "hold no number"
            )
            raise ValueError(f"the bounds ({a}, {b}) of {self.name(k)} {fix}")
        return low, high

    def _ends(self, pair: Any, key: Any = None) -> list[Array]:
        return [self._flattened(key, np.asarray(end), "its bound") for end in _ends(pair)]


def _ends(pair: Any) -> tuple[Any, Any]:
    if pair is None:
        return -np.inf, np.inf
    if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(f"a bound is a pair (low, high), not {shorten(repr(pair), 60)}")
    low, high = pair
    return (
        -np.inf if low is None else to_numbers(low, "bounds"),
        np.inf if high is None else to_numbers(high, "bounds"),
    )
