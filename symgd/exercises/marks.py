"""A class's marks or a sheet's key, as a report and as CSV."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from symgd.report import Block, Reportable, Table, printable, shorten, spreadsheet_text

VERDICTS = ("correct", "wrong", "undecided", "blank", "unreadable", "too_long")


class Mark(NamedTuple):
    """One answer of one student, and how it was marked.

    >>> from symgd import grade
    >>> marks = grade("examples/exercises.toml", {"name": ["A"], "minimum1": ["-3"]})
    >>> marks.rows[0][:4]
    ('A', 'minimum1', '-3', 'correct')
    """

    student: str
    question: str
    answer: str
    verdict: str  # one of VERDICTS
    mistakes: str
    feedback: str


class Solution(NamedTuple):
    """One question of the key.

    >>> from symgd import grade
    >>> grade("examples/exercises.toml").rows[0].ask
    'derivative'
    """

    question: str
    ask: str
    formula: str
    answer: str


@dataclass(frozen=True, repr=False)
class Marks(Reportable):
    """A row for each answer, or for a key, a row for each question.

    >>> from symgd import grade
    >>> grade("examples/exercises.toml").rows[0].answer
    '4*(x + 3)^3'
    """

    rows: Sequence[Mark] | Sequence[Solution]
    notes: Sequence[str] = ()
    student_columns: Sequence[str] = ()  # the headers above the students' names

    def report(self) -> Sequence[Block]:
        rows = [[shorten(cell, 300) for cell in row] for row in self.rows]
        return [Table(self.rows[0]._fields, rows), *self.summary()]

    def summary(self) -> list[str]:
        """How many answers got each verdict, which column named the students, and any notes.

        >>> from symgd import grade
        >>> marks = grade("examples/exercises.toml", {"name": ["A"], "minimum1": ["-3"]})
        >>> marks.summary()[0]
        '1 answer: 1 correct'
        """
        counts = Counter(row.verdict for row in self.rows if isinstance(row, Mark))
        tally = ", ".join(f"{counts[word]:,} {word}" for word in VERDICTS if counts[word])
        total = [f"{len(self.rows):,} answer{'s' * (len(self.rows) != 1)}: {tally}"] * bool(counts)
        named = [f"Students are named by: {', '.join(self.student_columns)}"] * bool(counts)
        return [*total, *(printable(shorten(note, 400)) for note in [*named, *self.notes])]

    def to_csv(self) -> str:
        """The rows as CSV, in which every cell stays text in a spreadsheet.

        >>> from symgd import grade
        >>> marks = grade("examples/exercises.toml", {"name": ["A"], "minimum1": ["-3"]})
        >>> print(marks.to_csv().splitlines()[1])
        "A","minimum1","'-3","correct","","x = -3 is the global minimum, proved"
        """
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_ALL)
        writer.writerow(self.rows[0]._fields)
        writer.writerows([spreadsheet_text(printable(cell)) for cell in row] for row in self.rows)
        return text.getvalue()

    def to_dict(self) -> dict[str, Any]:
        """The rows and notes, as values that strict JSON can hold."""
        return {
            "rows": [row._asdict() for row in self.rows],
            "notes": list(self.notes),
            "student_columns": list(self.student_columns),
        }
