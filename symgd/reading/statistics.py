"""The statistics that a row may hold, and how likely its numbers are to match one by chance."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple, SupportsFloat

import numpy as np

from symgd.arithmetic.floats import Array


class Cell(NamedTuple):
    """A number as it was written, and the numbers that it may sum up."""

    value: float
    unit: float  # of its last digit
    others: Array

    def matches(self, slack: float) -> set[str]:
        """The statistics that it equals, to its last digit or within a relative `slack`."""
        return {
            name
            for name, values in _statistics(self.others).items()
            if np.isclose(self.value, values, slack, self.unit / 2).any()
        }

    @property
    def is_finer(self) -> bool:
        """Whether it has more digits than all the others, as data seldom do."""
        coarse = 10 * self.unit
        return _is_round(self.others, coarse) and not _is_round(np.array(self.value), coarse)

    @property
    def is_next_step(self) -> bool:
        """Whether it goes on from the others in even steps, as the levels of a design do."""
        steps = np.diff([*self.others, self.value])
        return bool(len(steps) > 2 and steps[0] and np.allclose(steps, steps[0], atol=0))


@np.errstate(all="ignore")
def chance(cells: Iterable[Cell]) -> float:
    """How likely data are to have just these values."""
    return math.prod(
        cell.unit
        / max(cell.unit, cell.others.std(), abs(cell.value - cell.others.mean()))
        / (10 if cell.is_finer else 1)
        for cell in cells
    )


def shared_statistics(cells: Iterable[Cell]) -> set[str]:
    """The statistics that every cell equals. 30 below 0, 10 and 20 is not taken for their sum."""
    matches = [set() if cell.is_next_step else cell.matches(slack=1e-12) for cell in cells]
    return set.intersection(*matches) if matches else set()


@np.errstate(all="ignore")
def _statistics(values: Array) -> dict[str, Array | float]:
    count, mean = len(values), values.mean()
    deviations = values.std() * np.sqrt([1, count / max(count - 1, 1)])
    ranks = ("minimum", "lower quartile", "median", "upper quartile", "maximum")
    return {
        "count": count,
        "sum": values.sum(),
        "mean": mean,
        "range": np.ptp(values),
        "deviation": deviations,
        "variance": deviations**2,
        "error": deviations / math.sqrt(count),
        "variation": np.outer([1, 100], deviations / mean),
        **dict(zip(ranks, np.percentile(values, [0, 25, 50, 75, 100]), strict=True)),
    }


@np.errstate(all="ignore")
def _is_round(values: Array, unit: float) -> bool:
    return bool(np.allclose(values / unit, np.round(values / unit), rtol=0))


def last_digit(value: float, text: str = "") -> float:
    """The place value of the last digit that a number was written with.

    >>> last_digit(2.5), last_digit(2.5, "2,50"), last_digit(1500.0, "1.500")
    (0.1, 0.01, 1.0)
    """
    written = text.replace(",", ".")
    if not (re.fullmatch(r"-?\d+\.\d+", written) and float(written) == value):
        written = repr(value).removesuffix(".0")
    return 10.0 ** min(int(Decimal(written).as_tuple().exponent), 0)


def agrees(value: float, statistic: SupportsFloat) -> bool:
    """Whether a number is a statistic, to its last digit."""
    unit = last_digit(float(value)) if math.isfinite(value) else 0
    return math.isclose(value, statistic, rel_tol=1e-12, abs_tol=unit / 2)


@np.errstate(all="ignore")
def surprise(x: Array, y: Array, k: int) -> float:
    """The chance that y[k] has just its value, if it follows the line through the rows above."""
    dx, dy, unit = x - x[:k].mean(), y - y[:k].mean(), last_digit(float(y[k]))
    misses = dy - dx * np.nan_to_num(dx[:k] @ dy[:k] / (dx[:k] @ dx[:k]))
    return float(unit / max(unit, 1e-9 * y[:k].std(), misses[:k].std(), abs(misses[k])))
