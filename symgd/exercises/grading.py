"""`grade`: mark a class's answers to a sheet."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

from symgd.exercises.marks import Mark, Marks, Solution
from symgd.exercises.sheets import Question, read_sheet
from symgd.output import write_whole
from symgd.progress import Progress
from symgd.reading.cells import without_unit
from symgd.reading.errors import FormulaError
from symgd.reading.tables import Table, read_table
from symgd.report import printable, shorten, show_list

LONGEST_ANSWER = 2000  # characters

PathLike: TypeAlias = str | os.PathLike[str]


def grade(
    sheet: PathLike,
    answers: Any = None,
    *,
    out: PathLike | None = None,
    progress: bool | None = None,
) -> Marks:
    """Mark `answers` against the questions in the file `sheet`. Without answers, give the key.

    `answers` is a file or a data frame with a row for each student, named in the first column, and
    a column for each question. `out` is a CSV file to write, whole or not at all.

    >>> marks = grade("examples/exercises.toml", {"name": ["A"], "slope1": ["4(x+3)"]})
    >>> marks.rows[0].verdict, marks.rows[0].mistakes
    ('wrong', 'power_rule')
    """
    if out is not None:
        _check_target(Path(out), [p for p in (sheet, answers) if isinstance(p, str | os.PathLike)])
    questions = read_sheet(sheet)
    if answers is None:
        marks = Marks([Solution(q.name, q.ask, q.formula, q.key) for q in questions])
    else:
        marks = _marked(questions, answers, progress)
    if out is not None:
        write_whole(out, marks.to_csv().encode("utf-8-sig"))  # Excel needs the signature
    return marks


def _marked(questions: Sequence[Question], answers: Any, progress: bool | None) -> Marks:
    table = read_table(answers, wanted=[question.name for question in questions], lenient=True)
    asked = {q.name.strip().casefold(): q for q in questions}
    headers = [name.casefold() for name in table.names]
    headers = [h if h in asked or without_unit(h) in headers else without_unit(h) for h in headers]
    present = [q for name, q in asked.items() if name in headers[1:]]
    if headers and headers[0] in asked:
        raise ValueError(f"the first column of {table.source} must name the students")
    if not present or not len(table):
        problem = "there are no students" if present else "no column is named for a question"
        raise table.lacks(problem, asked)
    for name in asked:
        if headers.count(name) > 1:
            raise ValueError(f"{table.source} has more than one column called {name!r}")
    columns = [table.text(headers.index(q.name.strip().casefold())) for q in present]
    who = int(headers[0] == "timestamp" and headers[1] not in asked)  # as online forms export
    students = table.text(who)
    faults = dict(sorted({**_split_answers(table, who + 1), **table.faults}.items()))
    judged, rows = cache(lambda k, text: _judged(present[k], text)), []
    with Progress(len(table) * len(present), progress, "answer") as bar:
        for row, student, *texts in zip(table.rows, students, *columns, strict=True):
            for k, text in enumerate(texts):
                shown = shorten(text) if len(text) > LONGEST_ANSWER else text
                fault = faults.get(row)
                outcome = ("unreadable", "", fault) if fault else judged(k, text)
                rows.append(
                    Mark(shorten(student) or f"row {row}", present[k].name, shown, *outcome)
                )
                bar.update()
    absent = [q.name for name, q in asked.items() if name not in headers]
    unused = [
        n
        for n, h in zip(table.names[who + 1 :], headers[who + 1 :], strict=True)
        if n and h not in asked
    ]
    notes = {
        "Questions with no column": absent,
        "Columns that are not questions": unused,
        "Rows to mend and mark again": [*map(str, faults)],
        "Students with several rows": [s for s, n in Counter(students).items() if s and n > 1],
    }
    return Marks(rows, [f"{what}: {show_list(names)}" for what, names in notes.items() if names])


def _split_answers(table: Table, first: int) -> dict[int, str]:
    """The rows in which an unquoted comma has cut a bracket in two, and shifted the later cells."""
    faults = {}
    columns = map(table.text, range(first, len(table.names)))
    for row, *cells in zip(table.rows, *columns, strict=True):
        depths = [sum(map(cell.count, "([{⟨")) - sum(map(cell.count, ")]}⟩")) for cell in cells]
        unbalanced = [k for k, depth in enumerate(depths) if depth]
        for start, end in pairwise(unbalanced):
            pieces = cells[start : end + 1]
            if depths[start] == -depths[end] > 0 and all(pieces):
                answer = shorten(", ".join(pieces))
                faults[row] = f"row {row}: one answer is split over several cells: {answer}"
    return faults


def _judged(question: Question, text: str) -> tuple[str, str, str]:
    """The verdict, mistakes and feedback for one answer, whatever it holds."""
    if not text:
        return "blank", "", "no answer was given"
    if len(text) > LONGEST_ANSWER:
        return "too_long", "", f"an answer may have {LONGEST_ANSWER:,} characters at most"
    text = text.removeprefix("'")  # a spreadsheet's mark for text
    try:
        verdict = question.marker.check(re.sub(r"(?<=[^\d.])\.$", "", text))  # a full stop
    except FormulaError as error:
        return "unreadable", "", error.reason
    except ValueError as error:
        return "unreadable", "", str(error)
    except Exception as error:  # one answer must never stop the rest
        feedback = f"symgd failed on this answer ({type(error).__name__}); mark it by hand"
        return "undecided", "", feedback
    word = {True: "correct", False: "wrong", None: "undecided"}[verdict.correct]
    return word, " ".join(verdict.mistakes), verdict.message


def _check_target(out: Path, inputs: Sequence[PathLike]) -> None:
    shown = printable(str(out))
    if out.exists() and any(os.path.exists(path) and out.samefile(path) for path in inputs):
        raise ValueError(f"{shown} is an input; write the marks to another file")
    if not out.resolve().parent.is_dir() or (out.exists() and not out.is_file()):
        raise ValueError(f"{shown} must be an ordinary file, in a folder that exists")
    if out.suffix.lower() in (".xlsx", ".xls", ".ods", ".toml"):
        raise ValueError(f"marks are written as CSV, so {shown} should end in .csv")
