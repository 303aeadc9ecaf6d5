"""Lists as they are typed, in which brackets hold their contents together."""

import re

from symgd.report import printable, shorten

_NAME = r"\\?[^\W\d][\w\[\]{}]*+"
_NUMBER = r"[-−]?[\d.][\d./]*+"
_AT_MOST = r"(?:<=?|[≤⩽]|\\leq?\b)"
_RELATION = r"(?:[<>=≤≥⩽⩾]|\\[lg]eq?\b)"


def split(text: str, marks: str = ",") -> list[str]:
    """The pieces between any of `marks`, outside brackets. A last mark starts no new piece.

    >>> split("max(a, b), c,")
    ['max(a, b)', 'c']
    """
    pieces, depth, start = [], 0, 0
    for found in re.finditer(f"[{re.escape('()[]{}⟨⟩' + marks)}]", text):
        depth += (found[0] in "([{⟨") - (found[0] in ")]}⟩")
        if found[0] in marks and depth == 0:
            pieces.append(text[start : found.start()].strip())
            start = found.end()
    last = text[start:].strip()
    return [*pieces, last] if last or not pieces else pieces


def is_enclosed(text: str) -> bool:
    """Whether one pair of brackets holds all of the text.

    >>> is_enclosed("(1, (2))"), is_enclosed("(1)*(2)")
    (True, False)
    """
    if text[:1] + text[-1:] not in ("()", "[]", "{}"):
        return False
    return split(text, text[-1]) == [text[:-1].strip()]


def relations_in(text: str) -> list[str]:
    """The constraints in a list, where several names may share one relation.

    >>> relations_in("x + y <= 4, x, y >= 0")
    ['x + y <= 4', 'x >= 0', 'y >= 0']
    """
    found: list[str] = []
    sharing: list[str] = []
    for piece in split(text, ",;"):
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
