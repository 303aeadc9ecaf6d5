"""How a text uses its names, and so what a run of letters in it is likely to be."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import pairwise

from symgd.graph.elements import stem
from symgd.graph.greek import GREEK
from symgd.reading.errors import FormulaError
from symgd.reading.functions import FUNCTIONS, NEED_BRACKETS, OTHER_NAMES
from symgd.reading.leibniz import PARTIAL
from symgd.reading.pasted import SPELL_GREEK
from symgd.reading.scopes import sum_indices
from symgd.reading.tokens import CLOSERS, DIGITS, NESTING, Tokens, is_name

MARK = "\\"
E, PI, LOG_BASE = MARK + "e", MARK + "pi", MARK + "log_"

XYZ = frozenset("xyz")
_ANY_FUNCTION = "|".join(sorted(FUNCTIONS.keys() - NEED_BRACKETS, key=len, reverse=True))
_GLUED = re.compile(rf"([xyz]*)({_ANY_FUNCTION})([0-9]*[xyz]+)")
_GLUED_TO_NUMBER = re.compile(rf"({_ANY_FUNCTION})([0-9]+)")
_BEFORE_FUNCTION = re.compile(rf"([xyz]+|[A-Za-z])({_ANY_FUNCTION}|gamma)")
_BEFORE_LETTERS = re.compile(rf"(pi|{_ANY_FUNCTION})([A-Za-z]{{1,3}})")
SPELLED_GREEK = frozenset(GREEK.values())


def standing_alone(words: Sequence[str]) -> set[str]:
    """The names that are somewhere a whole word, and are not being called."""
    found = {
        word for word, after in pairwise(words) if after != "(" or word in XYZ or word[0] == PARTIAL
    }
    names = (word.removeprefix(PARTIAL) or word for word in found)
    return {name.translate(SPELL_GREEK) for name in names if is_name(name)}


def ways_to_split(word: str, names: Collection[str]) -> list[list[str]]:
    """Up to two ways in which a word is made of some names.

    >>> ways_to_split("abx", {"a", "b", "ab", "x"})
    [['ab', 'x'], ['a', 'b', 'x']]
    """
    ways: list[list[list[str]]] = [[[]]]  # for each prefix
    for end in range(1, len(word) + 1):
        found = [
            [*way, word[start:end]]
            for start in range(end)
            if ways[start] and word[start:end] in names
            for way in ways[start]
        ]
        ways.append(found[:2])
    return ways[-1]


class Usage:
    """The names in one text. `columns` are declared by data, and `constants` by `params`.

    Those `beside` it stand alone in another text of the same problem.
    """

    def __init__(
        self,
        tokens: Tokens,
        declared: Collection[str],
        constants: Collection[str],
        columns: Collection[str],
        *,
        beside: Iterable[str],
    ) -> None:
        self.tokens, self.words, self.constants = tokens, tokens.words, constants
        self.beside = beside
        self.indices = sum_indices(self.words) if {"sum", "SUM", "Sum"} & {*self.words} else {}
        self.indices |= {name: [range(len(self.words))] for name in tokens.indices}
        self.chosen = {*declared, *constants, *self.indices}
        self.declared = self.chosen.union(columns)

    @cached_property
    def alone(self) -> set[str]:
        return self.declared.union(standing_alone(self.words), self.beside)

    @cached_property
    def in_use(self) -> set[str]:
        return self.alone.union(*(w for w in self.alone if len(w) < 4 and XYZ.issuperset(w)))

    @cached_property
    def has_star(self) -> bool:
        """Whether products are spelled out. LaTeX uses its dot for only some of them."""
        plain = self.tokens.plain
        is_for_all = "*" in plain.typed or not plain.is_latex or self.tokens.first_format
        return "*" in self.words and is_for_all

    @cached_property
    def on_paper(self) -> bool:
        """Whether the text is written as on paper, where letters side by side are a product."""
        return not self.has_star and "*" not in self.tokens.plain.typed

    @cached_property
    def paired(self) -> set[str]:
        """The letters of words of one or two, which LaTeX sets as so many variables."""
        return set("".join(name for name in self.alone - self.styled if len(name) <= 2))

    @cached_property
    def initials_of_pairs(self) -> set[str]:
        pairs = self.alone - self.declared - self.styled - SPELLED_GREEK - FUNCTIONS.keys()
        return {name[0] for name in pairs if len(name) == 2 and name.isalpha()}

    @cached_property
    def styled(self) -> set[str]:
        return self.tokens.plain.styled

    @cached_property
    def stems(self) -> set[str]:
        return {stem(name) for name in self.declared}

    def _is_variable(self, name: str) -> bool:
        return name in self.in_use or (name[0] in XYZ and not self.has_star)

    def _letters(self, word: str, k: int, after: str) -> list[str] | None:
        """Two or three letters as a product: `ab` if each is known, `xe^x`, or `rh` in LaTeX."""
        if word[-1] == "e" and after == "^" and "e" not in self.declared:
            # Re^2 is the square of Re, but Ae^x is an exponential.
            known = all(letter in self.alone or letter in XYZ for letter in word[:-1])
            if known or (len(word) == 2 and self._exponent_has_name(k + 2)):
                return [*word[:-1], E]
            return None
        if "e" in word and "e" not in self.declared:
            return None
        return (
            [*word] if self.alone.issuperset(word) or self._is_latex_product(word, after) else None
        )

    def _is_latex_product(self, word: str, after: str) -> bool:
        is_set_as_maths = self.on_paper and self.tokens.plain.is_latex
        if not is_set_as_maths or self.tokens.first_format or word in SPELLED_GREEK:
            return False
        if word[0] == "d" or function_after_letters(word, after):  # dx, or the xln of xln x
            return False
        known = sum(map(self._is_variable, word))
        if len(word) == 3 or after == "(":  # a word such as tax, or a function
            return known >= len(word) - 1 and self._is_variable(word[-1])
        return word not in OTHER_NAMES and (known > 0 or word.islower())

    def _exponent_has_name(self, k: int) -> bool:
        depth = 0
        for word in self.words[k : k + 16]:
            depth += NESTING.get(word, 0)
            if is_name(word) or (depth <= 0 and word != "-"):
                return is_name(word)
        return False

    def _declared_factors(self, word: str, k: int, declared: set[str]) -> list[str] | None:
        if not declared:
            return None
        ways = ways_to_split(word, declared)
        if len(ways) > 1:
            one, other = map("*".join, ways)
            raise self._error(f"{word} may be {one} or {other}; write the *", k)
        return ways[0] if ways else None

    def _likely_factors(self, word: str) -> list[str] | None:
        """The factors of `rh` beside `r`, of `axy`, `a1x` or `wx_1`, which may also be names."""
        pieces = re.findall(r"[A-Za-z](?:_?[0-9]+)?", word)
        if not 1 < len(pieces) <= 3 or "".join(pieces) != word:
            return None
        if word.isalpha() and len(word) == 2:
            # Names share a stem or a subscript (ka, kd; Vm, Km), but do not chain (lw, wh).
            chained = word[1] != word[0] and word[1] in self.initials_of_pairs
            likely = chained or word[0] in self.in_use
        elif word.isalpha():
            in_pairs = self.tokens.plain.is_latex and not self.paired.isdisjoint(word)
            likely = in_pairs or sum(map(self._is_variable, word)) > 1
        else:
            inner_digits = any(len(piece) > 1 for piece in pieces[:-1])
            likely = inner_digits or (len(pieces) == 2 and self._is_variable(pieces[-1]))
        return pieces if likely else None

    def _likely_function(self, word: str, after: str) -> str | None:
        """What was meant by `arc tan`, by `log_a x`, and on paper by `cost` or `pir`."""
        if word == "arc" and word + after in FUNCTIONS:
            return word + after
        if re.fullmatch("log_[A-Za-z]", word) and starts_argument(after) and after != "|":
            return f"log_{{{word[-1]}}}"
        if self.on_paper and (found := _BEFORE_LETTERS.fullmatch(word)):
            head, letters = found.groups()
            if head == "pi" and (len(letters) == 1 or all(map(self._is_variable, letters))):
                return "*".join([head, *letters])
            if head != "pi" and letters in self.in_use:
                return f"{head}({letters})"
        return None

    def _is_transpose(self, word: str, k: int) -> bool:
        """Whether this is the T of `x^T y` or `x^TAx`: an exponent in the middle of a product."""
        braced = self.words[k - 1] in "({" and self.words[k + 1] in ")}"
        if k < 2 + braced or self.words[k - 1 - braced] != "^":
            return False
        base, after = self.words[k - 2 - braced], self.words[k + 1 + braced]
        if base == "e" or (base[0] in DIGITS and base != "1"):
            return False
        if word != "T":
            return self.on_paper and len(word) <= 3 and word.isalpha() and not braced
        if after == "*":
            return is_name(base) or self.words[k + 2 + braced] == "("
        return is_name(after) or after in CLOSERS

    def _error(self, reason: str, k: int) -> FormulaError:
        return self.tokens.error(reason, k)


def starts_argument(word: str) -> bool:
    return is_name(word) or word[0] in DIGITS or word in "([{|"


def function_after_letters(word: str, after: str) -> re.Match[str] | None:
    if after != "(" and word.endswith(("max", "min", "abs")):  # Vmax s
        return None
    return _BEFORE_FUNCTION.fullmatch(word)


def glued_meaning(word: str, after: str) -> str | None:
    """What `xlnx`, `ln2` or the `rcos` of `rcosθ` was probably meant to be."""
    calls = _GLUED.findall(word)
    if calls and "".join(map("".join, calls)) == word:
        return "*".join(factor for xs, f, x in calls for factor in (*xs, f"{f}({x})"))
    if (call := _GLUED_TO_NUMBER.fullmatch(word)) and (call[1] in ("ln", "sqrt") or is_name(after)):
        return f"{call[1]}({call[2]}{after[:40] * is_name(after)})"
    if (call := function_after_letters(word, after)) and is_name(after):
        return f"{call[1]}*{call[2]}({after[:40]})"
    return None
