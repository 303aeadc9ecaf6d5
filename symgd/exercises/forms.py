"""Which columns of a class's answers hold the questions, and which names the students."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from symgd.reading.tables import Table
from symgd.report import printable, shorten, show_list

_OPTION = 'name the students\' column with student="Name" or --student Name'
# Whole headers only: "Lab partner's name" says name too.
_NAME_PART = re.compile(
    r"(?:first|last|given|family|sur|fore|vor|nach|familien)?[ _]?name"
    r"|(?:pré)?nom|nom de famille|(?:cog)?nome|nombre|apellidos?|(?:voor|achter)?naam"
)
_STUDENT = re.compile(rf"(?:your |full |student(?:'s)?[ _]?)*(?:{_NAME_PART.pattern}|id|student)")
_ANONYMOUS = re.compile(r"(?i)an[oó]n[iy]m\w*")


class Kind(IntEnum):
    """What a cell holds. Each kind names a student better than the one before."""

    TIME = 0
    AMOUNT = 1  # a score or a duration
    COUNT = 2  # the number of a row or an attempt
    CODE = 3
    EMAIL = 4
    NAME = 5


_PATTERNS = {
    Kind.EMAIL: r"\S+@\S+\.\w+",
    Kind.TIME: r".*(?:\d:\d\d|\b\d{1,4}([-/.]) ?\d\d?\1 ?\d{1,4}\b|\d,? \d{4}\b|\d{4}[年년]).*",
    Kind.COUNT: r"0|[1-9]\d{0,2}",
    Kind.AMOUNT: r"-|\d+[.,]\d+ ?%?|[\d.,]+ ?(?:%|/ ?[\d.,]{1,6})|(?:\d\d? [^\WA-Z\d]+\.? ?)+",
    Kind.NAME: r"[^\W\d_]\D*(?: \d+)?",
}


def question_columns(table: Table, questions: Sequence[str]) -> dict[str, int]:
    """The place of each question that has a column. Its header may go on with points or wording."""
    headers = [" ".join(name.casefold().split()) for name in table.names]
    places: dict[str, int] = {}
    for question in sorted(questions, key=len, reverse=True):  # "q1 b" is not q1 with wording
        name = " ".join(question.casefold().split())
        # Canvas puts a number of its own first. Neither q10 nor q1.2 is q1.
        start = re.compile(rf"(?:\d+: )?{re.escape(name)}(?!\w|[-.]\d)")
        taken = tuple(headers[k] for k in places.values())
        found = [k for k, h in enumerate(headers) if start.match(h) and not h.startswith(taken)]
        found = [k for k, header in enumerate(headers) if header == name] or found
        if not found:
            continue
        # A quiz adds columns such as "q1: ... [Score]" to the one with the answers.
        best, *others = sorted(found, key=lambda k: len(headers[k]))
        if not all(headers[k].startswith(headers[best] + " ") for k in others):
            listed = show_list([repr(shorten(table.names[k], 40)) for k in found])
            raise ValueError(f"{table.source} has more than one column for {question!r}: {listed}")
        places[question] = best
    return places


class _Candidate(NamedTuple):
    """A column that may name the students, with its cells that are filled."""

    place: int
    kind: Kind
    cells: list[str]
    header: str  # in small letters

    @property
    def distinct(self) -> int:
        return len(set(self.cells))

    @property
    def says_student(self) -> bool:
        """Whether its header is just "name" or the like. A form's "ID" only counts its rows."""
        return self.kind > Kind.COUNT and bool(_STUDENT.fullmatch(self.header))


def student_columns(table: Table, questions: Collection[int], given: str | int | None) -> list[int]:
    """The column that names the students, or the two over which their names are split."""
    if given is not None:
        if (place := table.place(table.header(given))) in questions:
            raise ValueError(f"the column {table.names[place]!r} holds answers; {_OPTION}")
        return [place]
    columns = list(_candidates(table, questions))
    if not columns and 0 not in questions:
        return [0]  # the names were blanked, so each student goes by a row
    is_export = any(column.kind == Kind.TIME for column in columns)
    if not (usable := [column for column in columns if column.kind >= Kind.COUNT]):
        raise table.lacks(f"no column seems to name the students; {_OPTION}", [])
    most = max(column.distinct for column in usable)
    leading = usable[0].kind if usable[0].place == 0 and not is_export else None

    def fitness(column: _Candidate) -> tuple[int, ...]:
        varies = 2 * column.distinct >= len(column.cells) or column.distinct == most
        leads = column.kind == leading and column.kind > Kind.COUNT
        return varies, column.says_student, column.place < min(questions), leads, column.kind

    first, *rivals = best = [c for c in usable if fitness(c) == max(map(fitness, usable))]
    parts = [c.place for c in usable if c.kind == Kind.NAME and _NAME_PART.fullmatch(c.header)]
    if len(parts) == 2 and first.place in parts:
        return parts
    if any(rival.cells != first.cells for rival in rivals):
        listed = " or ".join(shorten(table.header(column.place), 40) for column in best)
        raise ValueError(printable(f"the students may be named by {listed}; {_OPTION}"))
    return [first.place]


def _candidates(table: Table, questions: Collection[int]) -> Iterator[_Candidate]:
    """The other columns that are at least half filled, each with the kind of most of its cells."""
    sound = [k for k, row in enumerate(table.rows) if row not in table.faults] or range(len(table))
    for place in sorted({*range(len(table.names))} - {*questions}):
        texts = ["" if _ANONYMOUS.fullmatch(text) else text for text in table.text(place)]
        if 2 * len(cells := [texts[k] for k in sound if texts[k]]) < len(sound):
            continue
        kinds = Counter(map(_kind, cells))
        kind = kinds.most_common(1)[0][0]
        repeats = place > 0 and len(set(cells)) < len(cells)
        is_score = kind == Kind.COUNT and (repeats or Kind.AMOUNT in kinds)
        header = table.names[place].casefold().rstrip(":?* ")
        yield _Candidate(place, Kind.AMOUNT if is_score else kind, cells, header)


def _kind(cell: str) -> Kind:
    """What one cell looks like. A lone word in small letters is a login.

    >>> [_kind(cell).name for cell in ("1.10.2026 9:00", "3 / 5", "7", "s1024", "Zoë Ng")]
    ['TIME', 'AMOUNT', 'COUNT', 'CODE', 'NAME']
    """
    kind = next((k for k, form in _PATTERNS.items() if re.fullmatch(form, cell[:200])), Kind.CODE)
    return Kind.CODE if kind == Kind.NAME and cell.islower() and " " not in cell else kind
