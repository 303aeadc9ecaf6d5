"""Which columns of a class's answers hold the questions, and which names the students."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from enum import IntEnum

from symgd.reading.tables import Table
from symgd.report import printable, shorten, show_list

_OPTION = 'name the students\' column with student="Name" or --student Name'
_SAYS_NAME = re.compile(r"(?i)name|nom|student")  # only ever breaks a tie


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


def student_columns(table: Table, questions: Collection[int], given: str | int | None) -> list[int]:
    """The column that names the students, or the two over which their names are split."""
    if given is not None:
        if (place := table.place(table.header(given))) in questions:
            raise ValueError(f"the column {table.names[place]!r} holds answers; {_OPTION}")
        return [place]
    sound = [k for k, row in enumerate(table.rows) if row not in table.faults] or range(len(table))
    texts = {p: table.text(p) for p in range(len(table.names)) if p not in questions}
    cells = {place: [text[k] for k in sound if text[k]] for place, text in texts.items()}
    kinds = {p: _usual_kind(c) for p, c in cells.items() if 2 * len(c) >= len(sound)}
    usable = [place for place, kind in kinds.items() if kind >= Kind.COUNT]
    if not usable:
        raise table.lacks(f"no column seems to name the students; {_OPTION}", [])
    distinct = {place: len(set(cells[place])) for place in usable}
    is_export = Kind.TIME in kinds.values()

    def fitness(place: int) -> tuple[int, ...]:
        varies = 2 * distinct[place] > len(cells[place]) or distinct[place] == max(
            distinct.values()
        )
        leads = place == 0 and not is_export and kinds[place] > Kind.COUNT
        return varies or (leads and len(sound) < 4), leads, place < min(questions), kinds[place]

    best = [place for place in usable if fitness(place) == max(map(fitness, usable))]
    first, second = best[0], best[0] + 1
    if kinds[first] == kinds.get(second) == Kind.NAME and fitness(second)[0]:
        is_split = all(_is_one_word(cells[place]) for place in (first, second))
        if is_split and (is_export or distinct[first] < len(cells[first])):
            return [first, second]
    if first == 0 or kinds[first] < Kind.NAME or all(cells[p] == cells[first] for p in best):
        return [first]
    if called := [place for place in best if _SAYS_NAME.search(table.names[place])]:
        best = called
    best = [place for place in best if distinct[place] == max(distinct[p] for p in best)]
    if len(best) > 1:
        listed = " or ".join(shorten(table.names[place], 40) for place in best)
        raise ValueError(printable(f"the students may be named by {listed}; {_OPTION}"))
    return best


def _usual_kind(cells: Sequence[str]) -> Kind:
    return Counter(map(_kind, cells)).most_common(1)[0][0]


def _kind(cell: str) -> Kind:
    """
    >>> [_kind(cell).name for cell in ("1.10.2026 9:00", "3 / 5", "7", "s1024", "Zoë Ng")]
    ['TIME', 'AMOUNT', 'COUNT', 'CODE', 'NAME']
    """
    kind = next((k for k, form in _PATTERNS.items() if re.fullmatch(form, cell[:200])), Kind.CODE)
    return Kind.CODE if kind == Kind.NAME and cell.islower() and " " not in cell else kind


def _is_one_word(cells: Sequence[str]) -> bool:
    return 2 * sum(" " in cell for cell in cells) < len(cells)
