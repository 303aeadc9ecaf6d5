"""Leibniz's notation in respelled text: `d/dx`, `∂²f/∂x∂y`, and the same as LaTeX fractions."""

import re
from bisect import bisect_left
from collections.abc import Collection
from dataclasses import replace

from symgd.graph.greek import GREEK
from symgd.reading.pasted import BREAK, FRACTION, SPELL_GREEK
from symgd.reading.tokens import Tokens

PARTIAL = "∂"  # a word that starts with it takes the derivative by the name that follows

_GAP = rf"[\s{BREAK}]*+"
_LETTER = f"(?:{'|'.join([*GREEK.values(), *GREEK])}|[A-Za-z])"
_SUBSCRIPT = r"(?:_?[0-9]+|_[A-Za-z]+|\[[0-9]+\])?"
_ORDER = rf"(?:{_GAP}(?:\^|\*\*)(?:[1-9]|\{{[1-9]\}}))?"
_BY = rf"(?:d{_GAP}{_LETTER}|∂{_GAP}[^\W\d_]+){_SUBSCRIPT}{_ORDER}{_GAP}"
_BOTTOM = rf"{_GAP}(?P<by>(?:{_BY})++)"
_TOP = rf"{_GAP}[d∂](?P<order>{_ORDER}){_GAP}"
_FORMS = [
    re.compile(form)
    for form in (
        rf"{FRACTION}{_GAP}\{{{_TOP}(?P<of>(?:[^{{}}]|\{{[^{{}}]*+\}})*+)\}}{_GAP}\{{{_BOTTOM}\}}",
        rf"{FRACTION}{_TOP}(?P<of>)\{{{_BOTTOM}\}}",
        rf"\({_TOP}(?P<of>)/{_BOTTOM}\)",
        rf"(?<![\w^]){_TOP.removeprefix(_GAP)}(?P<of>\w*+(?:\([^/]{{1,40}}\))?){_GAP}/"
        rf"(?P<open>{_GAP}\()?{_BOTTOM}(?(open)\))(?!(?<=\w)\w)",
    )
]


def leading_derivative(text: str) -> tuple[str, list[str]] | None:
    """Of a derivative that the text starts with: its function, and each variable in turn.

    >>> leading_derivative("d^2y/dx^2"), leading_derivative("∂/∂θ (θ^2)")
    (('y', ['x', 'x']), ('', ['theta']))
    """
    found = next(filter(None, (form.match(text.lstrip(f" {{{BREAK}")) for form in _FORMS)), None)
    return found and (found["of"].strip(f" {BREAK}").translate(SPELL_GREEK), _variables(found))


def with_operators(tokens: Tokens, declared: Collection[str]) -> Tokens:
    """The tokens with `d/dx` as the one word `∂x`. Declared names still make a quotient."""
    text = tokens.plain.text
    if PARTIAL not in text and not re.search(rf"[/{{(]{_GAP}d", text):
        return tokens
    words: list[str] = []
    starts: list[int] = []
    done = 0
    for found in sorted((f for form in _FORMS for f in form.finditer(text)), key=re.Match.span):
        first, end = (bisect_left(tokens.starts, place) for place in found.span())
        names = _variables(found)
        is_partial = PARTIAL in found["by"]
        is_ahead = tokens.starts[done] <= found.start() < tokens.starts[-1]
        if not is_ahead or (not is_partial and f"d{names[0]}" in declared):
            continue
        applies = tokens.words[end][0] not in "+-*/^)]},<>=\n"
        if found["of"].strip(f" {BREAK}") or not applies:
            if is_partial or (found[0][0] == FRACTION and "d" not in declared):
                advice = f"write d/d{names[0]} (...) around a formula"
                tokens.doubt(f"{tokens.quote(first, end)} names a derivative; {advice}", first)
        else:
            if _order(found["order"]) != len(names):
                raise tokens.error("the orders above and below this derivative differ", first)
            words += [*tokens.words[done:first], *(PARTIAL + name for name in names)]
            starts += [*tokens.starts[done:first], *[tokens.starts[first]] * len(names)]
            done = end
    return replace(tokens, words=words + tokens.words[done:], starts=starts + tokens.starts[done:])


def _variables(found: re.Match[str]) -> list[str]:
    names = []
    for by in re.findall(_BY, found["by"]):
        name, *order = re.split(r"\^|\*\*", re.sub(rf"[\s{BREAK}]", "", by[1:]))
        names += [name.translate(SPELL_GREEK)] * _order("".join(order))
    return names


def _order(power: str) -> int:
    return int(re.sub(r"\D", "", power) or 1)
