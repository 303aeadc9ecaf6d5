"""Second tries at values that floats gave as inf or NaN: with a wide exponent, then in mpmath."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array, on_arrays, on_scalars
from symgd.arithmetic.limits import rescue
from symgd.arithmetic.wide import Wide, narrow, on_wide, widen
from symgd.graph.nodes import DIV, LOG, ZERO, Node, rebuild, rewrite, symbol
from symgd.graph.structure import outside_domain
from symgd.graph.tape import Tape

# A point at which nearly a whole stretch of a sum needs mpmath would cost seconds for each stretch.
MOST_ROWS = 8000
_NEAR_AND_NEARER = np.array([[-(2.0**14)], [-(2.0**15)]])  # powers of 2; even x^0.002 vanishes
_STEADY, _VANISHING = 1e-6, 1e-3  # from near to nearer: a limit's change, and what is left of a 0
_TOO_MANY = (
    f"a sum is left as NaN: over {MOST_ROWS:,} of its terms are 0/0 or overflow at this point, too "
    "many to work out in high precision; move off the point, or write the terms in another form"
)


class Rescue:
    """The first output is a value and the rest its derivatives, in the first `movable` inputs."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node], movable: int) -> None:
        self.tape, self.movable = Tape(inputs, outputs), movable
        self.outside = Tape(inputs, [outside_domain(outputs[:1], inputs)])
        self._is_outside = on_scalars(self.outside)

    def point(self, inputs: list[float], values: list[float]) -> list[float]:
        if math.isnan(values[0]) and self._is_outside(inputs)[0]:
            return [math.nan] * len(values)
        if any(map(math.isnan, inputs)):
            return values
        if self._zeros_as_data:
            found, good = self._zeros_as_data._in_wide_floats([*inputs, np.zeros(1)], 1)
            if good[0]:
                return list(map(float, found[:, 0]))
        return rescue(self.tape, inputs, self.movable)

    @cached_property
    def _zeros_as_data(self) -> "Rescue | None":
        """A short sum is written out, with its data as numbers. This has its zeros as an input."""
        zero, inputs = symbol("#zero"), self.tape.inputs

        def freed(node: Node, args: tuple[Node, ...]) -> Node:
            if node.op in (DIV, LOG):
                args = tuple(zero if arg is ZERO else arg for arg in args)
            return rebuild(node, args)

        if not any(node.op in (DIV, LOG) and ZERO in node.args for node in self.tape.nodes):
            return None
        outputs = rewrite(self.tape.outputs, freed, {node: node for node in inputs})
        return Rescue([*inputs, zero], outputs, self.movable)

    def rows(self, inputs: list[Any], values: Array, overflowed: Any, summed: bool) -> None:
        """Mend `values` (outputs by rows) in place. If `summed`, one bad row spoils them all."""
        undefined = np.isnan(values[0]) & on_arrays(self.outside)(inputs)[0]
        for value in inputs if summed else ():  # an earlier pass has failed
            undefined |= np.isnan(value) & np.isnan(values).any(axis=0)
        values[:, undefined] = np.nan
        if summed and undefined.any():
            return
        rows = np.flatnonzero((overflowed | ~np.isfinite(values).all(axis=0)) & ~undefined)
        if not len(rows):
            return
        inputs = [value[rows] if np.ndim(value) else value for value in inputs]
        found, good = self._in_wide_floats(inputs, len(rows))
        if not good.all():
            found[:, ~good] = values[:, rows[~good]]
            self._in_mpmath(inputs, found, ~good, overflowed[rows], summed)
        values[:, rows] = found

    @np.errstate(all="ignore")
    def _in_wide_floats(self, inputs: list[Any], count: int) -> tuple[Array, Any]:
        """The outputs, and the rows on which they hold.

        A derivative that a zero in the data leaves undefined is its limit, as for (x/c)^b at 0.
        """
        given = list(map(widen, inputs))
        found, finite = self._table(given, (count,))
        good, known = finite.all(axis=0), finite[:-1]
        zeros = [k for k, v in enumerate(inputs) if k >= self.movable and np.ndim(v) and 0 in v]
        if good.all() or not zeros:
            return found, good
        for k in zeros:
            zero = inputs[k] == 0
            given[k] = widen(inputs[k] + zero, zero * _NEAR_AND_NEARER)
        beside, finite = self._table(given, (2, count))
        near, nearer = beside.swapaxes(0, 1)
        vanishing = np.abs(nearer) < _VANISHING * np.abs(near)
        found = np.where(known, found, np.where(vanishing, 0, nearer))
        # What is known at the zero must be the limit too, or the formula jumps there.
        steady = np.isfinite(found) & (np.abs(near - found) <= _STEADY * np.abs(found))
        settled = (steady | (vanishing & (found == 0))).all(axis=0)
        return found, good | (known[0] & finite.all(axis=(0, 1)) & settled)

    def _table(self, inputs: list[Wide], shape: tuple[int, ...]) -> tuple[Array, Any]:
        """The outputs as floats; and where they, then the witness of overflow, were finite."""
        results = self._wide(inputs)
        table = Wide(*np.empty((2, len(results), *shape)))
        for k, result in enumerate(results):
            table.mantissa[k], table.exponent[k] = result
        return narrow(table)[:-1], np.isfinite(table.mantissa)

    @cached_property
    def _wide(self) -> Callable[[Sequence[Wide]], list[Wide]]:
        return on_wide(Tape(self.tape.inputs, self.tape.outputs, watched=True))

    def _in_mpmath(
        self, inputs: list[Any], values: Array, waiting: Any, overflowed: Any, summed: bool
    ) -> None:
        """Mend the `waiting` rows one by one. Equal rows, such as replicates, count once."""
        points = np.array([np.broadcast_to(value, waiting.shape) for value in inputs], float)
        doubtful = overflowed | ~np.isfinite(values)
        kinds = np.unique(points, axis=1, return_inverse=True)[1].ravel()
        too_many = summed and len(np.unique(kinds[waiting])) > MOST_ROWS
        while waiting.any():
            row = waiting.argmax()
            mended = np.array(self.point(points[:, row].tolist(), values[:, row].tolist()))
            alike = kinds == kinds[row]
            values[:, alike], waiting[alike] = mended[:, None], False
            if summed and not np.isfinite(mended).all():  # no other row can save those sums
                doubtful[~np.isfinite(mended)] = False
                waiting &= doubtful.any(axis=0) & math.isfinite(mended[0])
            if too_many and waiting.any():
                values[doubtful & waiting] = np.nan
                warnings.warn(_TOO_MANY, stacklevel=1)
                return
