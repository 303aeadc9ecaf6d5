"""Second tries at values that floats gave as inf or NaN: in longer floats, then in mpmath."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array, on_arrays, on_scalars
from symgd.arithmetic.limits import rescue
from symgd.graph.nodes import Node
from symgd.graph.structure import outside_domain
from symgd.graph.tape import Tape

_MOST_ROWS = 64  # of one stretch of a sum that are worth mpmath's time
_NEAR_ZERO, _NEARER_ZERO = 1e-150, 1e-300


class Rescue:
    """The first output is a value and the rest its derivatives, in the first `movable` inputs."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node], movable: int) -> None:
        self.tape, self.movable = Tape(inputs, outputs), movable
        self.outside = Tape(inputs, [outside_domain(outputs[:1], inputs)])
        self._is_outside = on_scalars(self.outside)

    def point(self, inputs: list[float], values: list[float]) -> list[float]:
        if math.isnan(values[0]) and self._is_outside(inputs)[0]:
            return [math.nan] * len(values)
        return values if any(map(math.isnan, inputs)) else rescue(self.tape, inputs, self.movable)

    def rows(self, inputs: list[Any], values: Array, overflowed: Any, summed: bool) -> None:
        """Mend `values` (outputs by rows) in place. If `summed`, one bad row spoils them all."""
        undefined = np.isnan(values[0]) & on_arrays(self.outside)(inputs)[0]
        values[:, undefined] = np.nan
        if summed and undefined.any():
            return
        rows = np.flatnonzero((overflowed | ~np.isfinite(values).all(axis=0)) & ~undefined)
        for attempt in (self._in_long_floats, self._beside_zeros):
            if len(rows):
                found, good = attempt([v[rows] if np.ndim(v) else v for v in inputs], len(rows))
                good &= attempt == self._in_long_floats or np.isfinite(values[0, rows])
                values[:, rows[good]] = found[:, good]
                rows = rows[~good]
        for row in rows[: _MOST_ROWS if summed else None]:
            at = [float(value[row]) if np.ndim(value) else float(value) for value in inputs]
            values[:, row] = self.point(at, values[:, row].tolist())
            if summed and not np.isfinite(values[:, row]).all():
                return

    @cached_property
    def _with_witness(self) -> Any:
        inputs, outputs = self.tape.inputs, self.tape.outputs
        return on_arrays(Tape(inputs, outputs, watched=True))

    def _in_long_floats(self, inputs: list[Any], count: int) -> tuple[Any, Any]:
        """The outputs, and the rows on which they hold. On x86 the range reaches 1e4932."""
        try:
            results = self._with_witness([np.asarray(value, np.longdouble) for value in inputs])
        except TypeError:  # SciPy's functions take no long floats
            results = self._with_witness(inputs)
        table = np.array([np.broadcast_to(result, count) for result in results], np.longdouble)
        return table[:-1], np.isfinite(table).all(axis=0)

    def _beside_zeros(self, inputs: list[Any], count: int) -> tuple[Any, Any]:
        """The limits as the zeros in data are approached: (x/c)^b has slopes at x = 0."""
        variables, data = inputs[: self.movable], inputs[self.movable :]
        (near, good), (nearer, also_good) = (
            self._in_long_floats(
                variables + [np.where(v == 0, tiny, v) if np.ndim(v) else v for v in data], count
            )
            for tiny in (_NEAR_ZERO, _NEARER_ZERO)
        )
        vanishing = np.abs(nearer) < 1e-3 * np.abs(near)
        steady = np.abs(nearer - near) <= 1e-6 * np.abs(nearer)
        return np.where(vanishing, 0, nearer), good & also_good & (vanishing | steady).all(axis=0)
