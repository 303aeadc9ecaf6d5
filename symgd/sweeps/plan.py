"""The runs that a sweep is made of."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.formula import Formula
from symgd.methods.method import Method, choose
from symgd.optimize import Options, solve
from symgd.result import Result


@dataclass(frozen=True)
class Plan:
    """Every start with every combination of `axes`. Runs are numbered in C order."""

    formula: Formula
    method: Any
    fixed: dict[str, Any]
    axes: dict[str, list[Any]]
    starts: Array
    box: tuple[Array, Array]
    options: Options

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return len(self.starts), *map(len, self.axes.values())

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def places(self, runs: Any) -> tuple[Any, ...]:
        """The index of each run along the starts, and along each axis."""
        return np.unravel_index(runs, self.shape)

    def method_of(self, run: int) -> Method:
        chosen = zip(self.axes.items(), self.places(run)[1:], strict=True)
        return choose(self.method, self.fixed | {name: values[k] for (name, values), k in chosen})

    def alone(self, run: int, history: bool = False) -> Result:
        """One run, just as `minimize` would do it."""
        start, bounds = self.starts[self.places(run)[0]], np.column_stack(self.box)
        options = replace(self.options, history=history, progress=False)
        return solve(self.formula, start, self.method_of(run), bounds, options)

    def inputs(self, runs: Any, swept: tuple[str, ...]) -> tuple[Array, dict[str, Array]]:
        """The starts of some runs, and their values of the `swept` settings."""
        start, *places = self.places(runs)
        along = dict(zip(self.axes, places, strict=True))
        return self.starts[start], {n: np.array(self.axes[n], float)[along[n]] for n in swept}
