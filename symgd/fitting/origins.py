"""Columns far from 0, such as timestamps, on which a model's terms all but cancel.

Most models draw the same curves whatever a column's origin, with other parameters. Those are fitted
on centred columns, where the problem is well-conditioned, and the answer is carried back.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.fitting.curves import Parts, least_squares, same_curve
from symgd.fitting.guesses import guesses
from symgd.fitting.model import Model
from symgd.fitting.rank import jacobians
from symgd.fitting.waves import wrapped
from symgd.report import show_list, show_number

_FAR = 10  # times its range; from there on a cubic has lost a third of the digits
_ROWS, _FEW_ROWS, _TRIALS = 1 << 14, 256, 6
_ROUNDING = 1e-6  # what is left of a modest shift that the parameters can take up


@dataclass
class Centring:
    model: Model
    low: Array
    high: Array

    @cached_property
    def _sample(self) -> Model:
        return self.model.sample(_ROWS)

    @cached_property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        """The middle and the width of each column on the right side that does not straddle 0."""
        model, ranges = self.model, {}
        for name in model.columns_in(model.right):
            column = model.data[name][:: 1 + model.rows // _ROWS]
            least, most = float(column.min()), float(column.max())
            on_left = model.left is not None and name in model.columns_in(model.left)
            if least < most and not (least < 0 < most or on_left):
                ranges[name] = float(np.sort(column)[len(column) // 2]), most - least
        return ranges

    @cached_property
    def far(self) -> list[str]:
        return [name for name, (mid, width) in self._ranges.items() if abs(mid) > _FAR * width]

    @cached_property
    def _movers(self) -> dict[str, Any]:
        """The columns whose origin does not matter, and the parameters that change with it."""
        parts = Parts(self.model, self.low < self.high)
        found = {name: self._moved_by(name, parts) for name in self._ranges}
        return {name: moved for name, moved in found.items() if moved is not None}

    def _moved_by(self, name: str, parts: Parts) -> Any:
        """Try, on random curves, to take up a modest shift. None if most of them cannot."""
        rows, votes = self.model.sample(_FEW_ROWS), 0
        near = {other: mid - np.sign(mid) * width for other, (mid, width) in self._ranges.items()}
        here = _shifted(rows, {other: near[other] for other in {name, *self.far}})
        there = _shifted(
            here, {name: np.sign(self._ranges[name][0]) * self._ranges[name][1] / np.pi}
        )
        moved, anywhere = np.zeros(len(self.low), bool), np.full(len(self.low), np.inf)
        for x in guesses(here, -anywhere, anywhere, _TRIALS, seed=0):
            x = np.where(self.low < self.high, np.abs(x), self.low)
            targets = parts.values(x, here)
            y = parts.matched(x, there, targets)
            change, miss = (np.abs(parts.values(z, there)[-1] - targets[-1]).max() for z in (x, y))
            if miss < _ROUNDING * change:
                votes, moved = votes + 1, moved | (np.abs(y - x) > _ROUNDING * np.abs(x))
            elif miss > _ROUNDING * np.abs(targets[-1]).max():
                votes -= 1
        return moved if votes > 0 else None

    @cached_property
    def _origins(self) -> dict[str, float]:
        return {name: self._ranges[name][0] for name in self._movers}

    @cached_property
    def twin(self) -> Model | None:
        """The model on centred columns, if centring any of them leaves it the same curves."""
        return _shifted(self.model, self._origins) if self._origins else None

    @cached_property
    def moved(self) -> Any:
        """The parameters that mean something else in the twin."""
        return np.any([*self._movers.values()], axis=0)

    def twin_bounds(self, low: Array, high: Array) -> tuple[Array, Array]:
        return np.where(self.moved, -np.inf, low), np.where(self.moved, np.inf, high)

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.model, self.moved)

    @cached_property
    def _centred_sample(self) -> Model:
        return _shifted(self._sample, self._origins)

    @property
    def nearer(self) -> Model:
        """A sample with each far column brought to within its range of 0, keeping its sign."""
        ranges = {name: self._ranges[name] for name in self.far}
        origins = {name: mid - 2 * np.sign(mid) * width for name, (mid, width) in ranges.items()}
        return _shifted(self._sample, origins)

    def to_twin(self, x: Array) -> Array:
        return self._parts.matched(x, self._centred_sample, self._parts.values(x, self._sample))

    def from_twin(self, centred: Array) -> Array:
        targets = self._parts.values(centred, self._centred_sample)
        x = self._parts.matched(centred, self._sample, targets)
        return wrapped(self.model, x, self.low, self.high)

    def agree(self, x: Array, centred: Array, share: float) -> bool:
        """Whether floats draw the twin's curve from x, to within a share of the scatter."""
        wanted = self._parts.values(centred, self._centred_sample)[-1]
        drawn = self._parts.values(x, self._sample)[-1]
        return bool(same_curve(self._sample, wanted, drawn, share))

    def carried(self, factor: Array, centred: Array, x: Array) -> Array:
        """A factor of the twin's covariance as one of the model's: the two move the curve alike."""
        (theirs,) = jacobians(self._centred_sample, centred[None])
        (ours,), free = jacobians(self._sample, x[None]), factor.any(axis=1)
        moved, carried = self.moved & free, factor.copy()
        kept = (theirs - ours)[:, ~moved] @ factor[~moved]
        carried[moved] = least_squares(ours[:, moved], theirs[:, moved] @ factor[moved] + kept)
        return carried

    def advice(self) -> str:
        """What to do about it, which is to write x - 1700000000 in place of x, or the like."""
        names = [name for name in self._origins if name in self.far] or [*self._origins]
        shifts = []
        for name in names:
            mid, width = self._ranges[name]
            origin = round(mid, 1 - int(np.ceil(np.log10(width))))
            shifts.append(f"({name} {'-' if origin > 0 else '+'} {show_number(abs(origin), 15)})")
        if not names:
            names = self.far or [*self.model.columns_in(self.model.right)]
            return f"centre or rescale {show_list(names)}, in a model that allows for it"
        return f"centre {show_list(names)}, as by writing {show_list(shifts)} in the model"


def _shifted(model: Model, origins: dict[str, float]) -> Model:
    moved = {name: model.data[name] - origin for name, origin in origins.items()}
    return replace(model, data=model.data | moved)
