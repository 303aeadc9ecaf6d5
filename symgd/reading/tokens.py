"""Plain text cut into numbers, names and signs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from symgd.graph.greek import GREEK
from symgd.reading.errors import FormulaError
from symgd.reading.pasted import (
    BREAK,
    FRACTION,
    MATRIX,
    MATRIX_END,
    NEXT_ROW,
    NO_ARRAYS,
    ROOT,
    SIGMA,
    SQUARE_ROOT,
    TOP,
    Plain,
    respell,
)
from symgd.report import shorten

LONGEST = 4_000_000  # characters
DEEPEST = 500  # brackets, exponents and arguments inside one another
TOO_DEEP = f"the formula is nested more than {DEEPEST} levels deep"

SUBSCRIPT = "#["  # the bracket of x[i + 1], as against one that groups
END = "\n"  # the last word of every formula
CLOSERS = {"(": ")", "[": "]", "{": "}"}
NESTING = dict.fromkeys([*"([{", SUBSCRIPT], 1) | dict.fromkeys(")]}", -1)
DIGITS = frozenset("0123456789.")

_GREEK = "".join(GREEK)
_WORDS = rf"""|\*\*|[<>=!]=|[-+*/^()\[\]{{}},;|<>={FRACTION}{ROOT}{SQUARE_ROOT}{SIGMA}∂]
    |\.?[0-9][0-9.]*(?:[eE][-+]?[0-9][0-9.]*)?
    |log_(?=[({BREAK}]|\w\(|[0-9]+(?:{BREAK}|\s*\(|\s+\w|[xyz]\b))
    |(?:(?:np|numpy|math)\.)?[^\W\d{_GREEK}][^\W{_GREEK}]*
    |[{_GREEK}](?:_[0-9]+|_[^\W{_GREEK}]+|(?<!π)[0-9]+)?"""
_WORDS_OF_ARRAYS = rf"""\.\.|[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?(?=\.[.*/^])
    |\.(?:\*\*|[*/^']|T\b)|'fro'|"fro"
    |[@':&⟨⟩{TOP}{MATRIX}{NEXT_ROW}{MATRIX_END}]|(?:np|numpy)\.linalg\.\w+"""
_TOKEN = re.compile(f"({_WORDS[1:]})", re.VERBOSE)
_STRAY = re.compile(rf"[^\s{BREAK}]")
_ADVICE = {
    "!": "for a factorial, write gamma(x + 1)",
    "%": "for a percentage, divide by 100",
    "°": "angles are in radians, so multiply degrees by pi/180",
    "±": "write each sign's case by itself",
    "~": "a model is written with =",
    "@": f"it multiplies matrices, but {NO_ARRAYS}",
} | dict.fromkeys('".:&#`', "Python code is not a formula")


@dataclass
class Tokens:
    """The words of a formula, and where each starts in the plain text.

    Where there is a list of `doubts`, text that may mislead is listed there, and not refused.
    """

    plain: Plain
    words: list[str]
    starts: list[int]
    doubts: list[str] | None = None
    first_format: bool = False  # of sheets: x_1y, mv, dx and cosec are names, and arguments run on
    indices: frozenset[str] = frozenset()  # those that a ∑ or a `for` binds

    def doubt(self, reason: str, k: int) -> None:
        """Refuse words that have a literal reading, because another is as likely to be meant."""
        if self.doubts is None:
            raise self.error(reason, k)
        self.doubts.append(reason)

    def error(self, reason: str, k: int) -> FormulaError:
        return self.plain.error(reason, self.starts[k])

    def between(self, first: int, end: int) -> "Tokens":
        """Some of the words, as a formula of their own."""
        words = [*self.words[first:end], END]
        return replace(self, words=words, starts=self.starts[first : end + 1])

    def respelled(self, changes: Mapping[int, Sequence[str]]) -> "Tokens":
        """With the words at some places replaced, each by any number of others."""
        pairs = [
            (new, start)
            for k, (word, start) in enumerate(zip(self.words, self.starts, strict=True))
            for new in changes.get(k, [word])
        ]
        return replace(self, words=[new for new, _ in pairs], starts=[start for _, start in pairs])

    def glued(self, k: int) -> bool:
        """Whether word `k` follows the one before with no space."""
        before = self.plain.text[max(self.starts[k] - 4, 0) : self.starts[k]]
        return not before.rstrip(BREAK)[-1:].isspace()

    def quote(self, first: int, end: int) -> str:
        """The text from word `first` up to word `end`."""
        text = self.plain.text[self.starts[first] : self.starts[end]]
        return shorten(text.replace(BREAK, "").replace(FRACTION, r"\frac").strip(), 40)


def is_name(word: str) -> bool:
    return word[0].isalpha() or word[0] == "_"


def tokenize(text: str, arrays: bool = False) -> Tokens:
    """With `arrays`, the signs of matrix notation are words too."""
    if not isinstance(text, str):
        raise FormulaError(f"a formula must be text, not {type(text).__name__}")
    if len(text) > LONGEST:
        raise FormulaError(f"the formula is longer than {LONGEST:,} characters", text, LONGEST)
    if len(text) > DEEPEST:
        _check_depth(text)
    plain = respell(text, arrays)
    token = re.compile(f"({_WORDS_OF_ARRAYS}{_WORDS})", re.VERBOSE) if arrays else _TOKEN
    parts = token.split(plain.text)  # gaps and words in turn
    ends = list(accumulate(map(len, parts)))
    if _STRAY.search("".join(parts[::2])):
        raise _stray_character(plain, parts, ends)
    words = parts[1::2]
    if "**" in plain.text:
        words = ["^" if word == "**" else word for word in words]
    return Tokens(plain, [*words, END], ends[::2])


def _check_depth(text: str) -> None:
    """Refuse deep brackets before any time is spent on the rest."""
    depth = 0
    for bracket in re.finditer(r"[][(){}]", text):
        depth += NESTING[bracket[0]]
        if depth > DEEPEST:
            raise FormulaError(TOO_DEEP, text, bracket.start())


def _stray_character(plain: Plain, parts: list[str], ends: list[int]) -> FormulaError:
    k, stray = next((k, m) for k in range(0, len(parts), 2) if (m := _STRAY.search(parts[k])))
    position = ends[k] - len(parts[k]) + stray.start()
    ends_sentence = plain.text[position:].strip() == ":"
    advice = f"; {_ADVICE[stray[0]]}" if stray[0] in _ADVICE and not ends_sentence else ""
    return plain.error(f"the character {stray[0]} has no meaning here{advice}", position)
