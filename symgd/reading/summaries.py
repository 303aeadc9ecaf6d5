"""Rows that sum up other rows: totals, means and the like, in any language.

A row is a summary if each of its numbers is the same statistic of the rows above, more closely
than chance would have it. A label such as Total only lowers the evidence that is needed.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.reading.cells import cell_text, is_text, looks_numeric

SEARCHED = 2000  # rows at the end of a table, among which subtotals are sought
CLOSING = 15  # rows at the end, which may be summaries under any label
FEWEST = 3  # rows that a summary needs above it, if its label gives no hint

# The most that the chance of a coincidence may be, for a row to be:
SUSPECT = 1e-1  # refused as having two readings, if its label is out of place
LIKELY = 1e-2  # left out, if its label hints at a summary
DOUBTFUL = 1e-3  # refused, under any new label
CERTAIN = 1e-6  # left out, under any new label

_WORDS = "(?:grand |sub)?totals?|sum|summe|gesamt|count|mean|average|avg|median|std|std?.? ?dev"
# SD is only a hint, as it is also a state and a person's initials.
_NAME = re.compile(rf"(?i)(?:{_WORDS})[.: ]*")
_HINT = re.compile(rf"(?i)\b(?:{_WORDS}|minimum|maximum|sd)\b")

Numbers: TypeAlias = Callable[[int], Array]  # a column by its place, with NaN for any text


class DoubtfulRow(Exception):
    """The row at this place may be a summary, or data."""


class _Label(NamedTuple):
    text: str
    cells: dict[int, str]  # the numbers that it stands for, by place
    hints: bool  # at a summary, by a word or by standing in a column of numbers
    names: bool  # a statistic, and nothing else

    @property
    def is_short(self) -> bool:
        """Whether it is the name of a statistic that a person or a sample may have too."""
        return self.text.casefold() in ("min", "max", "n")


def find_summaries(
    columns: Sequence[Sequence[Any]], places: list[int], numbers: Numbers
) -> list[int]:
    """The summaries among columns of cells, of which those at `places` hold numbers."""
    count = len(columns[0])
    labels = {
        k: label
        for k in range(max(count - SEARCHED, 0), count)
        if (label := _label([cell_text(column[k]) for column in columns], places))
    }
    scan = _Scan(labels, count, numbers)
    for k in labels:
        scan.visit(k)
    if doubts := scan.unproved() or scan.strangers:
        raise DoubtfulRow(doubts[0])
    return [k for k in labels if not scan.is_data[k]]


class _Scan:
    """A walk down the labelled rows, which tests each against the data above it."""

    def __init__(self, labels: dict[int, _Label], count: int, numbers: Numbers) -> None:
        self.labels, self.numbers = labels, numbers
        repeats = Counter(label.text for label in labels.values())
        self.named = {k for k, label in labels.items() if label.names and repeats[label.text] == 1}
        self.is_data = np.ones(count, bool)
        self.is_data[list(self.named)] = False
        self.data_labels: set[str] = set()
        self.data_shapes: set[str] = set()
        self.summary_labels: set[str] = set()
        self.run: dict[int, float] = {}  # summaries since the last data, and the chance of each
        self.group = 0  # where the data since the last run start
        self.strangers: list[int] = []  # closing rows after a run, which look unlike the data

    def visit(self, k: int) -> None:
        label = self.labels[k]
        is_new = label.text not in self.data_labels
        is_odd = k >= len(self.is_data) - CLOSING and self._stands_out(label)
        if k in self.named:
            if self._chance(k, fewest=1):
                raise DoubtfulRow(k)
            self._add_summary(k, 0)
        elif self._is_announced(k):
            self._add_summary(k, 0)
        elif is_odd and (chance := self._chance(k, FEWEST)) <= self._doubtful_chance(label):
            self._add_summary(k, chance)
        elif is_new and label.hints and label.text in self.summary_labels:
            raise DoubtfulRow(k)
        else:
            self._add_data(k, is_odd)

    def _is_announced(self, k: int) -> bool:
        """Whether a row's label hints at a summary, and its numbers bear that out."""
        label = self.labels[k]
        if self.run and not self.unproved() and (label.hints or label.is_short):
            return self._chance(k, fewest=2) <= 1  # below a summary, any match will do
        is_new = label.text not in self.data_labels
        return is_new and label.hints and self._chance(k, fewest=2) < LIKELY

    def unproved(self) -> list[int]:
        """The rows of the current run, unless together they are beyond chance."""
        return list(self.run) if math.prod(self.run.values()) > CERTAIN else []

    def _stands_out(self, label: _Label) -> bool:
        """Whether a label is new, and belongs to no series of those above."""
        is_series = len(self.data_shapes) == 1 or len(self.is_data) > SEARCHED
        belongs = is_series and _shape(label.text) in self.data_shapes and not label.hints
        return label.is_short or not (belongs or label.text in self.data_labels)

    def _doubtful_chance(self, label: _Label) -> float:
        is_out_of_place = label.hints or label.is_short or len(self.data_shapes) == 1
        return SUSPECT if self.run or is_out_of_place else DOUBTFUL

    def _add_summary(self, k: int, chance: float) -> None:
        self.run[k], self.is_data[k], self.strangers = chance, False, []
        self.summary_labels.add(self.labels[k].text)

    def _add_data(self, k: int, is_odd: bool) -> None:
        # The data go on, so weak matches above were coincidences.
        weak = self.unproved() or [j for j, chance in self.run.items() if chance > DOUBTFUL]
        self.is_data[weak] = True
        if len(weak) < len(self.run):
            self.group, self.strangers = k, [k] if self.is_data[:k].any() else []
        if not is_odd:
            self.strangers = []
        self.run = {}
        self.data_labels.add(self.labels[k].text)
        self.data_shapes.add(_shape(self.labels[k].text))

    def _chance(self, k: int, fewest: int) -> float:
        """A summary is of its group or of all above it. A named one may also head the table."""
        rows = np.flatnonzero(self.is_data)
        above = rows[rows < k]
        groups = [above[above >= self.group], above] if self.group else [above]
        if k in self.named and not len(above):
            groups = [rows]
        cells, is_named = self.labels[k].cells, k in self.named
        tested = (group for group in groups if len(group) >= fewest)
        chances = (_coincidence(k, group, cells, self.numbers, is_named) for group in tested)
        return min(chances, default=math.inf)


def _label(cells: list[str], places: list[int]) -> _Label | None:
    """The text of a row that has numbers. It stands for none before it, such as an index."""
    if not (filled := [place for place in places if looks_numeric(cells[place])]):
        return None
    texts = [place for place, cell in enumerate(cells) if is_text(cell)]
    leading = [place for place in texts if place < filled[-1]]
    return _Label(
        text=" ".join(cells[place] for place in texts),
        cells={place: cells[place] for place in filled if not leading or place > leading[0]},
        hints=any(_HINT.search(cells[place]) for place in leading)
        or (bool(leading) and leading[0] == places[0]),
        names=bool(leading and _NAME.fullmatch(next(filter(None, cells)))),
    )


def _shape(label: str) -> str:
    """What the labels of a series share, as S9 and S10 do, or a and b."""
    return re.sub(r"\d+", "0", re.sub("[A-Z]", "A", re.sub("[a-z]", "a", label)))


@np.errstate(all="ignore")
def _coincidence(
    k: int, rows: Any, cells: dict[int, str], numbers: Numbers, is_named: bool
) -> float:
    """How likely row k is to match a statistic of these rows by chance; inf if it matches none.

    A row that is named for a statistic needs one column to match, and that only roughly.
    """
    chance, shared = 1.0, None
    for place, text in cells.items():
        value, above = float(numbers(place)[k]), numbers(place)[rows]
        if not math.isfinite(value) or not len(above := above[np.isfinite(above)]):
            continue
        unit = _last_digit(value, text)
        matches = np.isclose(value, _statistics(above), 1e-3 if is_named else 1e-12, unit / 2)
        if is_named and matches.any():
            return 0
        if not (shared := matches if shared is None else shared & matches).any() and not is_named:
            return math.inf
        chance *= unit / max(unit, above.std(), abs(value - above.mean()))
        if _is_round(above, 10 * unit) and not _is_round(value, 10 * unit):
            chance /= 10  # data seldom have more digits in one row than in all the others
    return math.inf if is_named or shared is None else chance


def _is_round(values: Any, unit: float) -> bool:
    return bool(np.allclose(values / unit, np.round(values / unit), rtol=0))


def _statistics(values: Array) -> Array:
    count, mean = len(values), values.mean()
    deviations = values.std() * np.sqrt([1, count / max(count - 1, 1)])
    spreads = [deviations, deviations**2, deviations / math.sqrt(count)]
    spreads += [deviations / mean, 100 * deviations / mean]
    quartiles = np.percentile(values, [0, 25, 50, 75, 100])
    return np.hstack([count, values.sum(), mean, np.ptp(values), quartiles, *spreads])


def _last_digit(value: float, text: str = "") -> float:
    """The place value of the last digit that a number was written with.

    >>> _last_digit(2.5), _last_digit(2.5, "2,50"), _last_digit(1500.0, "1.500")
    (0.1, 0.01, 1.0)
    """
    written = text.replace(",", ".")
    if not (re.fullmatch(r"-?\d+\.\d+", written) and float(written) == value):
        written = repr(value).removesuffix(".0")
    return 10.0 ** min(int(Decimal(written).as_tuple().exponent), 0)


@np.errstate(all="ignore")
def check_unlabelled(places: list[int], numbers: Numbers) -> None:
    """Doubt a closing row of nothing but numbers, which are the sums or the means of those above.

    A design's centre point is a mean too, so only a departure from a straight line is evidence.
    """
    if len(places) < 2:
        return
    x = numbers(places[0])
    for k in range(max(len(x) - FEWEST, FEWEST), len(x)):
        for statistic in (np.sum, np.mean):
            if all(_agrees(numbers(p)[k], statistic(numbers(p)[:k])) for p in places):
                surprises = [_surprise(x, numbers(place), k) for place in places[1:]]
                if min(surprises) * _surprise(np.zeros_like(x), x, k) < DOUBTFUL:
                    raise DoubtfulRow(k)


def _agrees(value: float, statistic: Any) -> bool:
    unit = _last_digit(float(value)) if math.isfinite(value) else 0
    return math.isclose(value, statistic, rel_tol=1e-12, abs_tol=unit / 2)


def _surprise(x: Array, y: Array, k: int) -> float:
    """The chance that y[k] has just its value, if it follows the line through the rows above."""
    dx, dy, unit = x - x[:k].mean(), y - y[:k].mean(), _last_digit(float(y[k]))
    misses = dy - dx * np.nan_to_num(dx[:k] @ dy[:k] / (dx[:k] @ dx[:k]))
    return float(unit / max(unit, 1e-9 * y[:k].std(), misses[:k].std(), abs(misses[k])))
