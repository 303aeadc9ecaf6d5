"""A graph as text that reads back, and as LaTeX.

A layout gives one node as a list of strings and of (argument, how tightly it must bind).
"""

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import TypeAlias

from symgd.graph import notation, ops
from symgd.graph.greek import GREEK
from symgd.graph.nodes import (
    ADD,
    AND,
    DIV,
    EQUAL,
    LESS,
    LESS_EQUAL,
    MUL,
    NEG,
    NOT,
    NUMBER,
    ONE,
    OR,
    POW,
    SUB,
    SYMBOL,
    TWO,
    Node,
    Op,
)
from symgd.graph.structure import has_minus_sign
from symgd.report import Math

LONGEST_TEXT = 50_000_000  # characters; sharing lets a small graph stand for far more
LONGEST_LATEX = 2000
LONGEST_SHOWN = 400

# How tightly a form binds. SIGNED is a product that starts with a minus sign.
CONDITION, SUM, SIGNED, PRODUCT, POWER, ATOM = range(6)

Piece: TypeAlias = str | tuple[Node, int]
Layout: TypeAlias = Callable[[Node], tuple[int, Sequence[Piece]]]

Form: TypeAlias = Callable[..., tuple[int, Sequence[Piece]]]  # from a node's arguments

_REAL_POWERS = (ops.EVEN_POWER, ops.ODD_POWER)
_COMPARISONS = {LESS: ("<", ">"), LESS_EQUAL: ("<=", ">="), EQUAL: ("==", "==")}


def to_text(node: Node) -> str:
    """Text that reads back as the same function, once its names are declared.

    >>> from symgd.reading.text import read_formula
    >>> to_text(read_formula("((x)+1)² / (2y)").root)
    '(x + 1)^2/(2*y)'
    """
    text = _take(_pieces(node, _text, "()"), LONGEST_TEXT)
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"written out, the formula is longer than {LONGEST_TEXT:,} characters")
    return text


def to_latex(node: Node) -> str | None:
    r"""LaTeX for mathematics mode, or None if it would be too long to typeset.

    >>> from symgd.reading.text import read_formula
    >>> print(to_latex(read_formula("theta1/2 + sqrt(x)").root))
    \frac{\theta_{1}}{2} + \sqrt{x}
    """
    latex = _take(_pieces(node, _latex, (r"\left(", r"\right)")), LONGEST_LATEX)
    return latex if len(latex) <= LONGEST_LATEX else None


def as_math(node: Node) -> Math:
    """A formula for a report. A long one shows its two ends; one in another alphabet stays text.

    >>> from symgd.reading.text import read_formula
    >>> as_math(read_formula("2x").root).text
    '2*x'
    """
    text = _take(_pieces(node, _text, "()"), LONGEST_SHOWN)
    if len(text) <= LONGEST_SHOWN:
        return Math(text, lambda: to_latex(node) if text.isascii() else None)
    backwards = (piece[::-1] for piece in _pieces(node, _text, "()", direction=-1))
    tail = _take(backwards, LONGEST_SHOWN // 5)[: LONGEST_SHOWN // 5][::-1]
    return Math(f"{text[: LONGEST_SHOWN // 2]} ... {tail}", lambda: None)


def _pieces(
    root: Node, layout: Layout, brackets: Sequence[str], direction: int = 1
) -> Iterator[str]:
    layout = cache(layout)
    stack: list[Piece] = [(root, CONDITION)]
    while stack:
        piece = stack.pop()
        if isinstance(piece, str):
            yield piece
            continue
        binding, parts = layout(piece[0])
        if binding < piece[1]:
            parts = [brackets[0], *parts, brackets[1]]
        stack += parts[::-direction]


def _take(pieces: Iterator[str], length: int) -> str:
    """The pieces joined, stopping as soon as they are longer than `length`."""
    taken = []
    for piece in pieces:
        taken.append(piece)
        length -= len(piece)
        if length < 0:
            break
    return "".join(taken)


def _after_sign(term: Node) -> Piece:
    """A term that follows + or -. It is bracketed if its first factor has a sign of its own."""
    first = term
    while first.op is MUL or first.op is DIV:
        first = first.args[0]
    return term, ATOM if has_minus_sign(first) else PRODUCT


def _listed(args: Sequence[Node]) -> list[Piece]:
    return [piece for arg in args for piece in (", ", (arg, CONDITION))][1:]


def _comparison(node: Node) -> tuple[Node, str, Node]:
    left, right = node.args
    forwards, backwards = _COMPARISONS[node.op]
    if left.constant and not right.constant:
        return right, backwards, left
    return left, forwards, right


def _digits(whole: int) -> str:
    return f"{Decimal(whole):f}"  # str() refuses long integers


def _decimal(value: Fraction) -> str | None:
    """The size of a number as a decimal, unless that never ends or a ratio is far shorter."""
    top, bottom = abs(value.numerator), value.denominator
    places = bottom.bit_length() - 1
    scaled, remainder = divmod(top * 10**places, bottom)
    if remainder:
        return None
    padded = _digits(scaled)
    digits = padded.rstrip("0")
    if len(digits) > 17 and len(digits) > len(_digits(top) + _digits(bottom)):
        return None
    exact = Decimal(f"{digits or 0}e{len(padded) - len(digits) - places if digits else 0}")
    if exact.adjusted() < -4 or exact.adjusted() >= len(digits) + 6:
        return f"{exact:e}".replace("e+", "e")
    return f"{exact:f}"


def _text_number(value: Fraction, decimal: bool = True) -> tuple[int, list[Piece]]:
    text = _decimal(value) if decimal else None
    binding = ATOM if text else PRODUCT
    text = text or f"{_digits(abs(value.numerator))}/{_digits(value.denominator)}"
    return (SIGNED, ["-" + text]) if value < 0 else (binding, [text])


def _text(node: Node) -> tuple[int, Sequence[Piece]]:
    op, args = node.op, node.args
    if op is NUMBER:
        return _text_number(node.data)
    if op is SYMBOL or op is ops.PI:
        return ATOM, [node.data if op is SYMBOL else "pi"]
    if op is ADD or op is SUB:
        return SUM, [(args[0], SUM), " + " if op is ADD else " - ", _after_sign(args[1])]
    if op is MUL or op is DIV:
        return PRODUCT, [(args[0], SIGNED), "*" if op is MUL else "/", (args[1], POWER)]
    if op is NEG:
        return SIGNED, ["-", _after_sign(args[0])]
    if op in ops.POWERS:
        return POWER, [(args[0], ATOM), "^", *_text_exponent(node)]
    if op is ops.ELEMENT:
        return ATOM, [(args[0], ATOM), "[", *_listed(args[1:]), "]"]
    if op in _TEXT_OF_ARRAYS:
        return _TEXT_OF_ARRAYS[op](*args)
    if op in _COMPARISONS:
        left, relation, right = _comparison(node)
        return CONDITION, [(left, SUM), f" {relation} ", (right, SUM)]
    return ATOM, [notation.SPELLINGS.get(op, op.name) + "(", *_listed(args), ")"]


def _between(sign: str) -> Form:
    return lambda a, b: (PRODUCT, [(a, SIGNED), sign, (b, POWER)])


def _slice(*ends: Node) -> tuple[int, list[Piece]]:
    shown = ends if ends[2].op is not notation.OPEN else ends[:2]
    pieces: list[list[Piece]] = [[":", *[(e, SUM)] * (e.op is not notation.OPEN)] for e in shown]
    return ATOM, [piece for some in pieces for piece in some][1:]


def _text_norm(array: Node, order: Node, *axis: Node) -> tuple[int, list[Piece]]:
    plain = order.op is NUMBER and order.data.denominator == 1
    if axis or (order.args or (order.op is NUMBER and not plain)):
        return ATOM, ["norm(", *_listed([array, order, *axis]), ")"]
    below: list[Piece] = ["_F"] if order.op is notation.FROBENIUS else ["_", (order, ATOM)]
    return ATOM, ["||", (array, SUM), "||", *below * (order is not TWO)]


_TEXT_OF_ARRAYS: dict[Op, Form] = {
    notation.MATMUL: _between("@"),
    notation.DOT: _between("@"),
    notation.TIMES: _between(".*"),
    notation.OVER: _between("./"),
    notation.TO_THE: lambda a, b: (POWER, [(a, ATOM), ".^", (b, ATOM)]),
    notation.TRANSPOSE: lambda a: (POWER, [(a, ATOM), "^T"]),
    notation.NORM: _text_norm,
    notation.AXIS: lambda k: (ATOM, ["axis=", (k, SUM)]),
    notation.INFINITY: lambda: (ATOM, ["inf"]),
    notation.FROBENIUS: lambda: (ATOM, ["'fro'"]),
    notation.STACK: lambda *entries: (ATOM, ["[", *_listed(entries), "]"]),
    notation.SLICE: _slice,
    notation.FILLED: lambda value, *sizes: (
        ATOM,
        ["ones(" if value is ONE else "zeros(", *_listed(sizes), ")"],
    ),
}


def _text_exponent(power: Node) -> list[Piece]:
    """A ratio of integers means the real root, so any other ratio gets a decimal point."""
    exponent = power.args[1]
    if power.op in _REAL_POWERS:
        return ["(", *_text_number(exponent.data, decimal=False)[1], ")"]
    sign, ratio = ("-", exponent.args[0]) if exponent.op is NEG else ("", exponent)
    if ratio.op is NUMBER and not _decimal(ratio.data):
        parts = [ratio.data.numerator, ratio.data.denominator]
    else:
        parts = [_integer(arg) for arg in ratio.args] if ratio.op is DIV else [None]
    if None in parts:
        return [(exponent, ATOM)]
    return [f"({sign}{_digits(parts[0])}.0/{_digits(parts[1])})"]


def _integer(node: Node) -> int | None:
    sign = 1
    while node.op is NEG:
        sign, node = -sign, node.args[0]
    return sign * int(node.data) if node.op is NUMBER and node.data.denominator == 1 else None


_LATEX_COMMANDS = "sin cos tan sec csc cot sinh cosh tanh coth max min det"
_LATEX_FUNCTIONS = {name: "\\" + name for name in _LATEX_COMMANDS.split()} | {
    "asin": r"\arcsin",
    "acos": r"\arccos",
    "atan": r"\arctan",
    "log": r"\ln",
    "log2": r"\log_{2}",
    "log10": r"\log_{10}",
    "gamma": r"\Gamma",
}
_LATEX_FENCES = {
    ops.SQRT: (r"\sqrt{", "}"),
    ops.LENGTH: (r"\sqrt{", "}"),
    ops.CBRT: (r"\sqrt[3]{", "}"),
    ops.ABS: (r"\left|", r"\right|"),
    ops.FLOOR: (r"\left\lfloor ", r"\right\rfloor "),
    ops.CEIL: (r"\left\lceil ", r"\right\rceil "),
}
_LATEX_RELATIONS = {"<=": r"\leq", ">=": r"\geq", "==": "="}
_LATEX_CHARACTERS = {c: "\\" + c for c in "$%_{} "} | {"\\": r"\backslash{}"}
_LATEX_CHARACTERS |= {
    letter: f"\\{name}{{}}" for letter, name in GREEK.items() if name != "omicron"
}


def _latex_word(word: str) -> str:
    if word in GREEK.values() and word != "omicron":
        return "\\" + word
    if word.isascii() and word.isalnum() and (len(word) == 1 or word.isdigit()):
        return word
    return rf"\mathrm{{{_latex_escaped(word)}}}"


def _latex_escaped(word: str) -> str:
    """Any text, in the few characters that every renderer takes; the rest go by code point."""
    return re.sub(
        r"[^A-Za-z0-9.,()\[\]+*/=-]",
        lambda found: _LATEX_CHARACTERS.get(found[0], f"(U{{+}}{ord(found[0]):04X})"),
        word,
    )


def _latex_name(name: str) -> str:
    parts = re.fullmatch(r"([A-Za-z]+)(?:([0-9]+)|_([A-Za-z0-9]+)|\[([0-9]+)\])", name)
    if not parts:
        return _latex_word(name)
    return f"{_latex_word(parts[1])}_{{{_latex_word(parts[2] or parts[3] or parts[4])}}}"


def _latex_number(value: Fraction, decimal: bool = True) -> tuple[int, list[Piece]]:
    text = _decimal(value) if decimal else None
    if text is None:
        binding = POWER
        text = rf"\frac{{{_digits(abs(value.numerator))}}}{{{_digits(value.denominator)}}}"
    elif "e" in text:
        digits, exponent = text.split("e")
        binding, text = PRODUCT, rf"{digits} \cdot " * (digits != "1") + f"10^{{{exponent}}}"
    else:
        binding = ATOM
    return (SIGNED, ["-" + text]) if value < 0 else (binding, [text])


def _needs_dot(factor: Node) -> bool:
    """Whether a factor starts with a digit, a sign or a fraction, so a space would mislead."""
    return (factor.args[0] if factor.op in ops.POWERS else factor).op in (NUMBER, DIV)


def _is_word(factor: Node) -> bool:
    """Whether a name would run into its neighbour, as in lr g."""
    name = factor.args[1] if factor.op is MUL else factor
    return name.op is SYMBOL and _latex_name(name.data).startswith(r"\mathrm")


def _latex_norm(array: Node, order: Node, *axis: Node) -> tuple[int, list[Piece]]:
    below: list[Piece] = ["_{", *_listed([order, *axis]), "}"]
    return ATOM, [r"\left\|", (array, SUM), r"\right\|", *below * (order is not TWO or bool(axis))]


def _latex_stack(*entries: Node) -> tuple[int, list[Piece]]:
    rows = [entry.args if entry.op is notation.STACK else [entry] for entry in entries]
    cells = [(" & " if k else r" \\ ", (cell, SUM)) for row in rows for k, cell in enumerate(row)]
    return ATOM, [r"\begin{bmatrix}", *[p for cell in cells for p in cell][1:], r"\end{bmatrix}"]


_LATEX_OF_ARRAYS: dict[Op, Form] = {
    notation.MATMUL: _between(r" \, "),
    notation.DOT: lambda a, b: (PRODUCT, [(a, POWER), r" \cdot ", (b, POWER)]),
    notation.TIMES: lambda a, b: (SUM, [(a, POWER), r" \odot ", (b, POWER)]),
    notation.OVER: lambda a, b: (SUM, [(a, POWER), r" \oslash ", (b, POWER)]),
    notation.TO_THE: lambda a, b: (POWER, [(a, ATOM), r"^{\circ ", (b, ATOM), "}"]),
    notation.TRANSPOSE: lambda a: (POWER, [(a, ATOM), r"^{\top}"]),
    notation.INVERSE: lambda a: (POWER, [(a, ATOM), "^{-1}"]),
    notation.FILLED: lambda value, *sizes: (ATOM, [rf"\mathbf{{{value.data}}}"]),
    notation.IDENTITY: lambda size: (ATOM, ["I"]),
    notation.NORM: _latex_norm,
    notation.AXIS: lambda k: (ATOM, [r"\mathrm{axis}=", (k, SUM)]),
    notation.INFINITY: lambda: (ATOM, [r"\infty"]),
    notation.FROBENIUS: lambda: (ATOM, ["F"]),
    notation.STACK: _latex_stack,
    notation.SLICE: _slice,
}


def _latex(node: Node) -> tuple[int, Sequence[Piece]]:
    op, args = node.op, node.args
    if op is NUMBER:
        return _latex_number(node.data)
    if op is SYMBOL or op is ops.PI:
        return ATOM, [_latex_name(node.data) if op is SYMBOL else r"\pi"]
    if op in (ADD, SUB, NEG):
        return _text(node)
    if op is MUL:
        gap = r" \cdot " if _needs_dot(args[1]) or any(map(_is_word, args)) else r" \, "
        return PRODUCT, [(args[0], SIGNED), gap, (args[1], POWER)]
    if op is DIV:
        return POWER, [r"\frac{", (args[0], SUM), "}{", (args[1], SUM), "}"]
    if op is POW:
        return POWER, [(args[0], ATOM), "^{", (args[1], SUM), "}"]
    if op in _REAL_POWERS:
        return POWER, [(args[0], ATOM), "^{", *_text_number(args[1].data, decimal=False)[1], "}"]
    if op is ops.EXP:
        return (ATOM, ["e"]) if args[0] is ONE else (POWER, ["e^{", (args[0], SUM), "}"])
    if op in _LATEX_FENCES:
        return ATOM, [_LATEX_FENCES[op][0], (args[0], SUM), _LATEX_FENCES[op][1]]
    if op is ops.ELEMENT:
        return ATOM, ["{", (args[0], ATOM), "}_{", *_listed(args[1:]), "}"]
    if op in _LATEX_OF_ARRAYS:
        return _LATEX_OF_ARRAYS[op](*args)
    if op is ops.SUM:
        body, index, first, last = ((arg, SUM) for arg in args)
        return SUM, [r"\sum_{", index, "=", first, "}^{", last, "} ", (body[0], PRODUCT)]
    if op in _COMPARISONS:
        left, relation, right = _comparison(node)
        return SUM, [(left, SUM), f" {_LATEX_RELATIONS.get(relation, relation)} ", (right, SUM)]
    if op in (AND, OR):
        return CONDITION, [(args[0], SUM), r" \wedge " if op is AND else r" \vee ", (args[1], SUM)]
    if op is NOT:
        return SUM, [r"\neg ", (args[0], ATOM)]
    spelled = notation.SPELLINGS.get(op, op.name)
    name = _LATEX_FUNCTIONS.get(spelled) or rf"\operatorname{{{_latex_escaped(spelled)}}}"
    return ATOM, [name, r"\left(", *_listed(args), r"\right)"] if args else [name]
