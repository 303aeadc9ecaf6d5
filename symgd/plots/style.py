"""The look that every picture shares. Nothing here touches matplotlib's rcParams."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.mathtext import MathTextParser

from symgd.arithmetic.floats import Array
from symgd.graph.nodes import symbol
from symgd.graph.printing import as_math
from symgd.report import Math, printable, shorten

FIGURE: dict[str, Any] = {"figsize": (7.2, 5.4), "layout": "compressed"}
# Okabe and Ito's palette, which colour-blind readers can tell apart. Shapes differ too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
BLUE, RED = COLOURS[:2]
INK = "#222222"
_MARKERS = "os^DvP<X>"


def look(k: int) -> dict[str, Any]:
    """The colour and marker of the k-th of several things."""
    return {"color": COLOURS[k % len(COLOURS)], "marker": _MARKERS[k % len(_MARKERS)]}


def literal(text: str, length: int = 70) -> str:
    """Text that matplotlib shows as it is. A letter that the font lacks is spelled out."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    drawable = "".join(
        c if font.get_char_index(ord(c)) else c.encode("unicode_escape").decode()
        for c in printable(shorten(text, length))
    )
    return shorten(drawable, length).replace("$", r"\$")


def typeset(math: Math, width: int = 60) -> str:
    """Mathematics if matplotlib can set it within `width` characters, or else two lines of text."""
    latex = math.latex() if len(math.text) <= 3 * width else None
    if latex is not None:
        try:
            points = MathTextParser("path").parse(f"${latex}$").width
            if points <= 6 * width:
                return f"${latex}$"
        except (ValueError, RecursionError):
            pass
    return "\n".join(textwrap.wrap(literal(math.text, 2 * width - 15), width))


def name(variable: str) -> str:
    """A short name or a Greek one as mathematics, and words as they are."""
    if re.fullmatch(r"[A-Za-z]+(_?[0-9]+|_[A-Za-z]|\[[0-9]+\])?", variable):
        return typeset(as_math(symbol(variable)), 30)
    return literal(variable, 45)


def entitle(ax: Axes, math: Math) -> None:
    title = typeset(math)
    ax.set_title(title, fontsize=14 if title.startswith("$") else 11, pad=10)


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, fontsize=12)
    ax.set_ylabel(y, fontsize=12)


def spans_decades(values: Array) -> bool:
    """Whether values are spread more evenly on a log axis than on a plain one."""
    low, high = values.min(), values.max()
    return bool(low > 0 and high >= 50 * low and np.median(values) < high / 6)


def rule_lightly(ax: Axes) -> None:
    ax.grid(color="0.9")
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)


def legend(
    ax: Axes, handles: Sequence[Any], title: str | None = None, *, lowest: Axes | None = None
) -> None:
    """Under the `lowest` panel if the figure's layout will make room, or else inside `ax`."""
    handles = [*handles[:17], *handles[17:][-3:]]
    if ax.figure.figure.get_layout_engine() is None:
        ax.legend(handles=handles, title=title, fontsize=9, loc="best", framealpha=0.9)
        return
    widths = [max(map(len, handle.get_label().split("\n"))) + 8 for handle in handles]
    (lowest or ax).legend(
        handles=handles,
        ncols=max(len(handles) if sum(widths) <= 90 else 90 // max(widths), 1),
        title=title,
        fontsize=9.5,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=2.5 if ax.name == "3d" else 4,
        frameon=False,
    )


def panel_below(ax: Axes, share: float) -> Axes:
    """Give up a share of the height of some axes to new ones with the same x."""
    figure, box = ax.figure, ax.get_position()
    cell = ax.get_subplotspec()
    if cell is None:
        cell = figure.add_gridspec(left=box.x0, right=box.x1, bottom=box.y0, top=box.y1)[0]
    grid = cell.subgridspec(2, 1, height_ratios=[1 - share, share], hspace=0.06)
    ax.set_subplotspec(grid[0])
    ax.tick_params(labelbottom=False)
    return figure.add_subplot(grid[1], sharex=ax)
