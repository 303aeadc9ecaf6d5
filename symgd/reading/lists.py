"""Lists as they are typed, in which brackets hold their contents together."""

import re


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
