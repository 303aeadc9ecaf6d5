"""Several constraints in one text, as they are typed or pasted."""

import re
from collections.abc import Collection, Iterator, Sequence

from symgd.reading.lists import split
from symgd.report import printable, shorten

_NAME = r"\\?[^\W\d][\w\[\]{}]*+"
_NUMBER = r"[-−]?[\d.][\d./]*+"
_AT_MOST = r"(?:<=?|[≤⩽]|\\leq?\b)"
_RELATION = r"(?:[<>=≤≥⩽⩾]|\\[lg]eq?\b)"
_JOINING = re.compile(r",?\s(?:and|with|where)\s(?!\s*\(|[^()]{0,200}\))")  # outside brackets
_OPENING = re.compile(r"(?i)^\s*(?:subject to|such that|s\.t\.):?")
# These end a constraint only if it is whole, since a long one may run over several lines.
_BREAK = re.compile(r"\\\\(?![^{]*(?:\{[^{]*\}[^{]*)*?\\end\{[bp]matrix)|\\q?quad\b")
_UNFINISHED = re.compile(rf"(?:[-+*/^]|{_RELATION})$")
_NUMBERED = re.compile(r"(?:\(\d+\)|\d+[.)])\s+(?=\w)")
_UNIT = re.compile(r"(?<=\d) +([^\W\d]+)(?:\^\d|[²³])?$")


def relations_in(text: str) -> list[str]:
    """The constraints in a list, where several names may share one relation.

    >>> relations_in("x + y <= 4, x, y >= 0")
    ['x + y <= 4', 'x >= 0', 'y >= 0']
    """
    found: list[str] = []
    sharing: list[str] = []
    for piece in _pieces(text):
        if found and " for " in found[-1] and re.match(r"(?:for\s+)?\w+\s+in\s", piece):
            found[-1] += f", {piece}"  # a further index of a family
            continue
        if found and re.match(r"for\s", piece):
            found[-1] += f" {piece}"
            continue
        if label := _NUMBERED.match(piece):
            raise ValueError(
                f"{label[0].strip()} may number a constraint, or be a factor; remove it, or write *"
            )
        if re.fullmatch(_NAME, piece):
            sharing.append(piece)
            continue
        closing = re.fullmatch(rf"{_NAME}\s*({_RELATION}.*)", piece)
        opening = found and re.fullmatch(rf"{_NUMBER}\s*{_AT_MOST}\s*{_NAME}", found[-1])
        if opening and closing and re.fullmatch(rf"{_AT_MOST}\s*{_NUMBER}", closing[1]):
            shown = shorten(", ".join([found[-1], *sharing, piece]), 80)
            raise ValueError(
                f"{printable(shown)} may bound each name on both sides, or on one; write a chain "
                "for each, as in 0 <= x <= 1, or put each name first, as in x >= 0"
            )
        found += [*(f"{name} {closing[1]}" if closing else name for name in sharing), piece]
        sharing = []
    return found + sharing


def _pieces(text: str) -> Iterator[str]:
    text = re.sub(r"(?<!\\)\\[,;]", " ", _OPENING.sub("", text.replace("$", " ")))
    for listed in split(_JOINING.sub(",", text), ",;"):
        lines: list[str] = []
        is_related = False
        for line in filter(None, split(_BREAK.sub("\n", listed), "\n")):
            relation = re.search(_RELATION, line)
            goes_on = relation.start() == 0 if relation else line[0] in "+-*/^"
            if is_related and not (goes_on or _UNFINISHED.search(lines[-1])):
                yield " ".join(lines)
                lines, is_related = [], False
            lines.append(line)
            is_related |= bool(relation)
        yield " ".join(lines)


def refuse_units(texts: Sequence[str], names: Collection[str]) -> None:
    """Refuse any of these names that only ever follows a closing number, as in `V = 330 ml`."""
    units = {found[1] for text in texts if (found := _UNIT.search(text))}
    for unit in sorted(units.intersection(names)):
        if not any(unit in re.findall(r"[^\W\d]+", _UNIT.sub("", text)) for text in texts):
            shown = shorten(unit, 40)
            raise ValueError(f"{shown} may be a unit, or a variable; remove it, or write *{shown}")
