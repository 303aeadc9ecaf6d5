"""The error for text that is not a formula."""

import re

from symgd.report import printable, screen_width

CONTEXT = 40  # characters quoted on each side of the place


class FormulaError(ValueError):
    """Text that cannot be read as one formula. `position` is the index of the place at fault.

    >>> from symgd.reading.text import read_formula
    >>> try:
    ...     read_formula("(x + 1^2")
    ... except FormulaError as error:
    ...     print(error)
    at character 1, this ( is never closed
        (x + 1^2
        ^
    """

    def __init__(self, reason: str, text: str = "", position: int = 0) -> None:
        super().__init__(reason)
        self.reason, self.position = printable(reason), position
        start, end = max(position - CONTEXT, 0), position + CONTEXT
        self._before = "..." * (start > 0) + _one_line(text[start:position])
        self._after = _one_line(text[position:end]) + "..." * (end < len(text))

    def __str__(self) -> str:
        quote = self._before + self._after
        if not quote.strip():
            return self.reason
        indent = " " * screen_width(self._before)
        return f"at character {self.position + 1}, {self.reason}\n    {quote}\n    {indent}^"


def _one_line(text: str) -> str:
    return printable(re.sub(r"[^\S\f\v]", " ", text))
