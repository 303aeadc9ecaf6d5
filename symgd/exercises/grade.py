"""`grade`: mark a class's answers to a sheet."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from symgd.exercises.answers import without_frame
from symgd.exercises.forms import question_columns, student_columns
from symgd.exercises.marks import Mark, Marks, Solution
from symgd.exercises.sheets import Question, read_sheet
from symgd.output import STDIN, PathLike, check_outputs, write_whole
from symgd.progress import Progress
from symgd.reading.errors import FormulaError
from symgd.reading.tables import ABOVE, Table, read_table
from symgd.report import printable, shorten, show_list

LONGEST_ANSWER = 2000  # characters


def grade(
    sheet: PathLike,
    answers: Any = None,
    *,
    student: str | int | None = None,
    out: PathLike | None = None,
    progress: bool | None = None,
) -> Marks:
    """Mark `answers` against the questions in the file `sheet`. Without answers, give the key.

    `answers` is a file or a data frame with a row for each student and a column for each question.
    The column that names the students is found by its content, unless `student` gives its header
    or position. `out` is a CSV file to write, whole or not at all.

    >>> marks = grade("examples/exercises.toml", {"name": ["A"], "slope1": ["4(x+3)"]})
    >>> marks.rows[0].verdict, marks.rows[0].mistakes
    ('wrong', 'power_rule')
    """
    if out is not None:
        _check_target(out, sheet, answers)
    questions = read_sheet(sheet)
    if answers is None:
        marks = Marks([Solution(q.name, q.ask, q.formula, q.key) for q in questions])
    else:
        marks = _marked(questions, answers, student, progress)
    doubts = [f"Check {q.name}, taken as {q.formula}: {why}" for q in questions for why in q.doubts]
    marks = replace(marks, notes=[*doubts, *marks.notes])
    if out is not None:
        write_whole(out, marks.to_csv().encode("utf-8-sig"))  # Excel needs the signature
    return marks


def _marked(
    questions: Sequence[Question], answers: Any, student: str | int | None, progress: bool | None
) -> Marks:
    names = [question.name for question in questions]
    table = read_table(answers, wanted=names, lenient=True)
    asked = question_columns(table, names)
    if not asked or not len(table):
        problem = "there are no students" if asked else "no column is named for a question"
        raise table.lacks(problem, [] if asked else names)
    present = [question for question in questions if question.name in asked]
    columns = [table.text(asked[question.name]) for question in present]
    who = student_columns(table, asked.values(), student)
    students = [" ".join(parts).strip() for parts in zip(*map(table.text, who), strict=True)]
    faults = dict(sorted({**_split_answers(table, min(asked.values())), **table.faults}.items()))
    judged, rows = cache(lambda k, text: _judged(present[k], text)), []
    with Progress(len(table) * len(present), progress, "answer") as bar:
        for row, name, *texts in zip(table.rows, students, *columns, strict=True):
            for k, text in enumerate(texts):
                shown = shorten(text) if len(text) > LONGEST_ANSWER else text
                fault = faults.get(row)
                outcome = ("unreadable", "", fault) if fault else judged(k, text)
                rows.append(Mark(shorten(name) or f"row {row}", present[k].name, shown, *outcome))
                bar.update()
    later = range(who[-1] + 1, len(table.names))
    unused = [table.names[k] for k in later if table.names[k] and k not in asked.values()]
    notes = {
        "Questions with no column": [name for name in names if name not in asked],
        "Columns that are not questions": unused,
        "Rows to mend and mark again": [*map(str, faults)],
        "Rows that were skipped": [
            f"{n} {why}" for why, n in table.skipped.items() if why != ABOVE
        ],
        "Students with several rows": [s for s, n in Counter(students).items() if s and n > 1],
    }
    listed = [f"{what}: {show_list(items)}" for what, items in notes.items() if items]
    return Marks(rows, listed, [table.names[k] or table.header(k) for k in who])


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
        verdict = question.marker.check(without_frame(text))
    except FormulaError as error:
        return "unreadable", "", error.reason
    except ValueError as error:
        return "unreadable", "", str(error)
    except Exception as error:  # one answer must never stop the rest
        feedback = f"symgd failed on this answer ({type(error).__name__}); mark it by hand"
        return "undecided", "", feedback
    word = {True: "correct", False: "wrong", None: "undecided"}[verdict.correct]
    return word, " ".join(verdict.mistakes), verdict.message


def _check_target(out: PathLike, sheet: PathLike, answers: Any) -> None:
    paths = [path for path in (sheet, answers) if isinstance(path, str | os.PathLike)]
    check_outputs([out], [STDIN if path == "-" else path for path in paths])
    if Path(out).suffix.lower() in (".xlsx", ".xls", ".ods", ".toml"):
        raise ValueError(f"marks are written as CSV, so {printable(str(out))} should end in .csv")
