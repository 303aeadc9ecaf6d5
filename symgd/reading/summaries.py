"""Rows that sum up other rows: totals, means and the like, in any language.

A row whose label names a statistic is a summary if it holds that statistic of the rows above. Under
any other label, its numbers must all be one statistic, more closely than chance would have it.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.reading.cells import cell_text, is_text, looks_numeric
from symgd.reading.statistics import Cell, agrees, chance, last_digit, shared_statistics, surprise

SEARCHED = 2000  # rows at the end of a table, among which subtotals are sought
CLOSING = 15  # rows at the end, which may be summaries under any label
FEWEST = 3  # rows that a summary needs above it, if its label gives no hint

# The most that the chance of a coincidence may be, for a row to be:
SUSPECT = 1e-1  # refused as having two readings, if it closes the table under a new label
LIKELY = 1e-2  # left out, if its label holds the name of the statistic
DOUBTFUL = 1e-3  # refused, if it has no label
CERTAIN = 1e-6  # left out, under any new label

_NAMED = {
    "(?:grand |sub)?totals?|gesamt|all|overall": {"sum", "count", "mean"},  # a pivot table's margin
    "sum|summe": {"sum"},
    "count|n": {"count"},
    "mean|average|avg": {"mean"},
    "median": {"median"},
    r"(?:std?\.?|standard) ?dev(?:iation)?|std|sd": {"deviation"},
    r"(?:std?\.?|standard) ?err(?:or)?": {"error"},
    "min|minimum": {"minimum"},
    "max|maximum": {"maximum"},
    "slope|intercept": set(),
}
_WORD = re.compile(rf"\b(?:{'|'.join(reversed(_NAMED))})\b")
_ALSO_NAMES = {"std", "sd", "min", "max", "n"}  # a standard, a state, minutes, a person
_ALSO_GRADES = {"average", "all", "overall", "minimum", "maximum", "slope"}

Numbers: TypeAlias = Callable[[int], Array]  # a column by its place, with NaN for any text


class DoubtfulRow(Exception):
    """A row that may be a summary or data, and what would make it data."""

    def __init__(
        self, place: int, remedy: str = "move it to the top and label it like the others"
    ) -> None:
        self.place, self.remedy = place, remedy


class _Label(NamedTuple):
    text: str
    cells: dict[int, str]  # the numbers that it stands for, by place
    words: set[str]  # that name statistics
    is_bare: bool  # it is one such word, and no more
    is_misplaced: bool  # it stands in the first column of numbers

    @property
    def hints(self) -> bool:
        return bool(self.words - _ALSO_NAMES)

    @property
    def series(self) -> str:
        """What the labels of a series share, as S9 and S10 do, or a and b."""
        return re.sub(r"\d+", "0", re.sub("(?i)(?<![a-z])[a-z](?![a-z])", "a", self.text))

    def is_borne_out(self, cell: Cell) -> bool:
        """Whether a cell is a statistic that the label names. It may be of unrounded numbers."""
        named = (_NAMED[form] for form in _NAMED for w in self.words if re.fullmatch(form, w))
        return not cell.matches(slack=1e-3).isdisjoint(set().union(*named))


def find_summaries(
    columns: Sequence[Sequence[Any]], places: list[int], numbers: Numbers, set_off: int
) -> list[int]:
    """The summaries among columns of cells, of which those at `places` hold numbers.

    The last `set_off` rows are a short block below a blank row.
    """
    count = len(columns[0])
    labels = {
        k: label
        for k in range(max(count - SEARCHED, 0), count)
        if (label := _label([cell_text(column[k]) for column in columns], places))
    }
    scan = _Scan(labels, count, numbers)
    for k in labels:
        scan.visit(k)
    scan.check_closing(set_off)
    return [k for k in labels if not scan.is_data[k]]


class _Scan:
    """A walk down the labelled rows, which tests each against the data above it."""

    def __init__(self, labels: dict[int, _Label], count: int, numbers: Numbers) -> None:
        self.labels, self.numbers = labels, numbers
        self.repeats = Counter(label.text for label in labels.values())
        self.is_data = np.ones(count, bool)
        self.data_series: set[str] = set()
        self.data_labels: set[str] = set()
        self.summary_labels: set[str] = set()
        self.run: dict[int, float] = {}  # summaries since the last data, and the chance of each
        self.group = 0  # where the data since the last run start
        self.strangers: list[int] = []  # closing rows after a run, which look unlike the data

    def visit(self, k: int) -> None:
        label = self.labels[k]
        is_odd = label.series not in self.data_series and k >= len(self.is_data) - CLOSING
        is_usual = label.text in self.data_labels and self.repeats[label.text] > 2
        if not is_usual and self._is_announced(k):
            if doubts := self._unproved():
                raise DoubtfulRow(doubts[0])
            self._add_summary(k, 0)
        elif is_odd and (coincidence := self._coincidence(k)) <= SUSPECT:
            self._add_summary(k, coincidence)
        else:
            self._add_data(k, is_odd)

    def _is_announced(self, k: int) -> bool:
        """Whether a row holds what its label says. One that does so in part has two readings."""
        label = self.labels[k]
        is_expected = bool(label.words and self.run) and not self._unproved()
        if not (label.hints or is_expected):
            return label.is_misplaced and self._coincidence(k, fewest=2) < LIKELY
        is_new_name = label.is_bare and label.text not in self.data_labels
        is_sure = is_new_name or is_expected or label.text in self.summary_labels
        is_partial = False
        for cells in self._readings(k, fewest=1 if is_sure else 2):
            held = [*filter(label.is_borne_out, cells)]
            if held and (is_sure or chance(held) < LIKELY):
                if len(held) == len(cells):
                    return True
                is_partial = True
        is_plain = label.is_bare and label.words.isdisjoint(_ALSO_NAMES | _ALSO_GRADES)
        is_lone = is_plain and self.repeats[label.text] == 1
        if is_lone or label.text in self.summary_labels or (is_partial and self.is_data[:k].any()):
            raise DoubtfulRow(k)
        return False

    def _unproved(self) -> list[int]:
        """The rows of the current run, unless together they are beyond chance."""
        return list(self.run) if math.prod(self.run.values()) > CERTAIN else []

    def _add_summary(self, k: int, coincidence: float) -> None:
        self.run[k], self.is_data[k], self.strangers = coincidence, False, []
        self.summary_labels.add(self.labels[k].text)

    def _add_data(self, k: int, is_odd: bool) -> None:
        # The data go on, so weak matches above were coincidences.
        weak = self._unproved() or [j for j in self.run if self.run[j] > DOUBTFUL]
        self.is_data[weak] = True
        if len(weak) < len(self.run):
            self.group, self.strangers = k, [k] if self.is_data[:k].any() else []
        if not is_odd:
            self.strangers = []
        self.run = {}
        self.data_labels.add(self.labels[k].text)
        self.data_series.add(self.labels[k].series)

    def check_closing(self, set_off: int) -> None:
        """Doubt closing rows that are unlike the data, and were not shown to sum them up."""
        data = {k: label for k, label in self.labels.items() if self.is_data[k]}
        series = Counter(label.series for label in data.values())
        has_series = 2 * sum(size for size in series.values() if size > 1) > len(data)
        strays = {k for k in data if has_series and series[data[k].series] == 1}
        start = len(self.is_data) - set_off
        block, is_few = [k for k in data if k >= start], 2 * set_off <= start
        if block and not (has_series and data[block[0]].text and block[0] not in strays):
            is_stray = is_few and (block[0] in strays or data[block[0]].hints)
            if is_stray or self._is_computed(block, is_few):
                raise DoubtfulRow(block[0], "remove the blank row that sets it off")
        usual = next((label.words for label in data.values()), set())  # as in Total N, Total P
        tail = {*takewhile(lambda k: k in strays or data[k].words - usual, reversed(data))}
        above = {data[k].text for k in data.keys() - tail}
        hinting = (k for k in tail if data[k].words - usual - _ALSO_NAMES)
        unmatched = sorted(k for k in hinting if data[k].text not in above)
        if doubts := self._unproved() or self.strangers or unmatched:
            raise DoubtfulRow(doubts[0])

    def _is_computed(self, block: list[int], is_few: bool) -> bool:
        """Whether a block starts with a statistic, or is a few rows with more digits than data."""
        extremes = {"minimum", "maximum"}  # with which a second run may well start
        if any(shared_statistics(cells) - extremes for cells in self._readings(block[0], FEWEST)):
            return True
        above = np.flatnonzero(self.is_data[: block[0]])
        return is_few and any(cell.is_finer for k in block for cell in self._cells(k, above))

    def _coincidence(self, k: int, fewest: int = FEWEST) -> float:
        """How likely a row is to match a statistic by chance; inf if it matches none."""
        matched = filter(shared_statistics, self._readings(k, fewest))
        return min(map(chance, matched), default=math.inf)

    def _readings(self, k: int, fewest: int) -> list[list[Cell]]:
        """A row's cells over its group and over all above. A bare name may also head the table."""
        label, rows = self.labels[k], np.flatnonzero(self.is_data)
        above = rows[rows < k]
        groups = [above[above >= self.group], above] if self.group else [above]
        if label.is_bare and self.repeats[label.text] == 1 and not len(above):
            groups = [np.setdiff1d(rows, [j for j in self.labels if self.labels[j].is_bare])]
        return [self._cells(k, group) for group in groups if len(group) >= fewest]

    def _cells(self, k: int, rows: Any) -> list[Cell]:
        cells = []
        for place, text in self.labels[k].cells.items():
            value, others = float(self.numbers(place)[k]), self.numbers(place)[rows]
            if math.isfinite(value) and len(others := others[np.isfinite(others)]):
                cells.append(Cell(value, last_digit(value, text), others))
        return cells


def _label(cells: list[str], places: list[int]) -> _Label | None:
    """The text of a row that has numbers. It stands for none before it, such as an index."""
    if not (filled := [place for place in places if looks_numeric(cells[place])]):
        return None
    texts = [place for place, cell in enumerate(cells) if is_text(cell)]
    leading = [place for place in texts if place < filled[-1]]
    names = [cells[place].casefold().rstrip(".: ") for place in leading]
    return _Label(
        text=" ".join(cells[place] for place in texts),
        cells={place: cells[place] for place in filled if not leading or place > leading[0]},
        words={word for name in names for word in _WORD.findall(name)},
        is_bare=bool(names and _WORD.fullmatch(names[0])),
        is_misplaced=leading[:1] == places[:1],
    )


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
            if all(agrees(numbers(p)[k], statistic(numbers(p)[:k])) for p in places):
                surprises = [surprise(x, numbers(place), k) for place in places[1:]]
                if min(surprises) * surprise(np.zeros_like(x), x, k) < DOUBTFUL:
                    raise DoubtfulRow(k)
