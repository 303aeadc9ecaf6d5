"""Reports: one list of blocks that shows as text, Markdown, HTML and LaTeX.

A plain string is always text, and is escaped for wherever it goes. Mathematics is a `Math`.
"""

import difflib
import html
import math
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

WIDTH = 100


@dataclass(frozen=True)
class Math:
    """Mathematics. Its LaTeX is made on demand, and is None where only the text will do."""

    text: str
    latex: Callable[[], str | None]

    def __reduce__(self) -> tuple[Any, ...]:
        return _typeset_math, (self.text, self.latex())


def _typeset_math(text: str, latex: str | None) -> Math:
    return Math(text, lambda: latex)


Cell: TypeAlias = str | Math


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Fields:
    """Labelled values, one to a line."""

    rows: Sequence[tuple[str, Cell]]


@dataclass(frozen=True)
class Table:
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]


Block: TypeAlias = Cell | Heading | Fields | Table


class Reportable:
    """Something that describes itself once, in `report`, and then shows anywhere."""

    def report(self) -> Sequence[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.report())

    def to_markdown(self) -> str:
        """The report as Markdown, with mathematics between dollar signs."""
        return "\n\n".join(map(_markdown_block, self.report()))

    def to_latex(self) -> str:
        """The report as a LaTeX fragment, which needs `amsmath`."""
        return "\n\n".join(map(_latex_block, self.report()))

    def _repr_html_(self) -> str:
        return "<div>" + "".join(map(_html_block, self.report())) + "</div>"


def as_text(blocks: Iterable[Block]) -> str:
    """Blocks for a terminal. A blank line keeps two grids apart."""
    lines, after_grid = [], False
    for block in blocks:
        grid = isinstance(block, Fields | Table)
        lines += [""] * (grid and after_grid) + [_text_block(block)]
        after_grid = grid
    return "\n".join(lines)


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def screen_width(text: str) -> int:
    """The columns that text takes on a terminal: none for an accent, two for a wide letter."""
    if text.isascii():
        return len(text)
    letters = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in letters)


def spreadsheet_text(text: str) -> str:
    """Text for a CSV cell that no spreadsheet will take for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def shorten(text: str, length: int = 200) -> str:
    return text if len(text) <= length else f"{text[: length * 3 // 4]} ... {text[-length // 5 :]}"


def show_number(value: float, digits: int = 8) -> str:
    return f"{value + 0.0:.{digits}g}"  # adding zero turns -0 into 0


def show_list(items: Sequence[str], most: int = 12) -> str:
    shown = items if len(items) <= most else [*items[: most - 2], "...", items[-1]]
    return ", ".join(shown)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """ "; did you mean ...?" for the nearest choice, or nothing if none is near."""
    folded = {choice.lower(): choice for choice in choices}
    word = word.lower()[:100]
    near = difflib.get_close_matches(word, folded, n=3, cutoff=0.5)
    nearest = sorted(near, key=lambda choice: sorted(choice) != sorted(word))  # a swap of letters
    return f"; did you mean {folded[nearest[0]]}?" if nearest else ""


def plain(value: Any) -> Any:
    """A value as strict JSON can hold it: inf and NaN become None, and unknown things text."""
    if hasattr(value, "tolist") and type(value).__module__ == "numpy":
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)


def _grid(block: Fields | Table, show: Callable[[Cell], str]) -> list[list[str]]:
    rows = [block.header, *block.rows] if isinstance(block, Table) else block.rows
    return [[show(cell) for cell in row] for row in rows]


def _text(cell: Cell) -> str:
    return printable(cell.text if isinstance(cell, Math) else cell)


def _wrap(text: str, first: str = "") -> str:
    indent = " " * len(first)
    lines = textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False
    )
    return "\n".join(lines) or first.rstrip()


def _padded(text: str, width: int) -> str:
    return text + " " * (width - screen_width(text))


def _text_block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"\n{_text(block.text)}"
    if isinstance(block, str | Math):
        return _wrap(_text(block), "  " if isinstance(block, Math) else "")
    grid = _grid(block, _text)
    widths = [max(map(screen_width, column)) for column in zip(*grid, strict=True)]
    if isinstance(block, Fields):
        return "\n".join(_wrap(value, f"  {label:{widths[0]}}  ") for label, value in grid)
    return "\n".join(("  " + "  ".join(map(_padded, row, widths))).rstrip() for row in grid)


def _typeset(form: str, escape: Callable[[str], str]) -> Callable[[Cell], str]:
    def show(cell: Cell) -> str:
        latex = cell.latex() if isinstance(cell, Math) else None
        return escape(_text(cell)) if latex is None else form.format(latex)

    return show


_markdown = _typeset("${}$", lambda text: re.sub(r"([\\`*_\[\]<>|$&#~])", r"\\\1", text))


def _markdown_block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"**{_markdown(block.text)}**"
    if isinstance(block, str | Math):
        return _markdown(block)
    grid = _grid(block, _markdown)
    if isinstance(block, Fields):
        return "\n".join(f"- **{label}** {value}" for label, value in grid)
    grid.insert(1, ["---"] * len(block.header))
    return "\n".join(
        "| " + " | ".join(re.sub(r"(?<!\\)\|", r"\\vert ", cell) for cell in row) + " |"
        for row in grid
    )


_LATEX_ESCAPES = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a row's \\ these would be its options
    | {
        c: rf"\text{name}{{}}"
        for c, name in zip(
            "\\^~<>|",
            ["backslash", "asciicircum", "asciitilde", "less", "greater", "bar"],
            strict=True,
        )
    }
)
_latex = _typeset("${}$", lambda text: text.translate(_LATEX_ESCAPES))


def _latex_block(block: Block) -> str:
    if isinstance(block, Heading):
        return rf"\noindent\textbf{{{_latex(block.text)}}}"
    if isinstance(block, str | Math):
        return _latex(block)
    lines = [" & ".join(row) + r" \\" for row in _grid(block, _latex)]
    if isinstance(block, Table):
        lines.insert(1, r"\hline")
    columns = "l" * len(block.header) if isinstance(block, Table) else r"lp{0.7\linewidth}"
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *lines, r"\end{tabular}"])


def _html(cell: Cell) -> str:
    # MathJax breaks no lines, so a long formula reads better as text.
    latex = cell.latex() if isinstance(cell, Math) and len(cell.text) <= 1.5 * WIDTH else None
    if latex is not None:
        latex = r"\displaystyle " * (r"\frac" in latex) + latex
        return rf"\({html.escape(latex)}\)"
    # MathJax finds no delimiter pair across elements, so a user's $ or \( stays text.
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(_text(cell)))


def _html_block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"<p><strong>{_html(block.text)}</strong></p>"
    if isinstance(block, str | Math):
        return f"<p>{_html(block)}</p>"
    rows = []
    for i, row in enumerate(_grid(block, _html)):
        tags = [
            "th" if (i if isinstance(block, Table) else j) == 0 else "td" for j in range(len(row))
        ]
        cells = (f'<{t} style="text-align:left">{c}</{t}>' for t, c in zip(tags, row, strict=True))
        rows.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table>{''.join(rows)}</table>"
