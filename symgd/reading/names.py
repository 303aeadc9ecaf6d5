"""What each run of letters means: a variable, a constant, a function or a product of those.

Afterwards a word that starts with a letter is a variable. Functions and constants start with MARK.
"""

import re
from collections.abc import Collection, Iterator
from functools import cached_property

from symgd.graph.spelling import GREEK
from symgd.reading.errors import FormulaError
from symgd.reading.functions import FUNCTIONS, NEED_BRACKETS
from symgd.reading.pasted import SPELL_GREEK
from symgd.reading.tokens import CLOSERS, DIGITS, NESTING, Tokens, is_name
from symgd.report import shorten, suggestion

MARK = "\\"
E, PI, LOG_BASE = MARK + "e", MARK + "pi", MARK + "log_"
SUBSCRIPT = "#["  # the bracket of x[i + 1], as against one that groups
LONGEST_PRODUCT = 64  # letters; a longer name is never split

_XYZ = frozenset("xyz")
_CONNECTIVES = {"and", "or", "not"}
_KEYWORDS = {"for", "in", "if", "else", "is", "import", "def", "return", "while", "mod"}
_ANY_FUNCTION = "|".join(sorted(FUNCTIONS.keys() - NEED_BRACKETS, key=len, reverse=True))
_GLUED = re.compile(rf"([xyz]*)({_ANY_FUNCTION})([0-9]*[xyz]+)")
_BEFORE_FUNCTION = re.compile(rf"([xyz]+)({_ANY_FUNCTION}|gamma)")
_NUMBERED = re.compile(r"[A-Za-z]+_?[0-9]+")


class Names:
    """The names of one formula. `columns` are declared by data, and `constants` by `params`."""

    def __init__(
        self,
        tokens: Tokens,
        declared: Collection[str],
        constants: Collection[str],
        columns: Collection[str],
    ) -> None:
        self.tokens, self.words, self.constants = tokens, tokens.words, constants
        self.indices = _sum_indices(self.words) if {"sum", "SUM", "Sum"} & {*self.words} else {}
        self.chosen = {*declared, *constants, *self.indices}
        self.declared = self.chosen.union(columns)

    def resolve(self) -> Tokens:
        words, starts = [], []
        resume = 0
        for k, (word, start) in enumerate(zip(self.words, self.tokens.starts, strict=True)):
            if k < resume:
                continue
            if is_name(word) and (len(word) > 1 or not self._is_plain_letter(word, k)):
                pieces, resume = self._read(word, k)
                for piece in pieces:
                    words.append(piece)
                    starts.append(min(start, self.tokens.starts[resume] - 1))
                    start += len(piece.lstrip(MARK))
            else:
                words.append(word)
                starts.append(start)
        return Tokens(self.tokens.plain, words, starts)

    def _is_plain_letter(self, letter: str, k: int) -> bool:
        return letter in _XYZ and self.words[k + 1] not in "([" and self.tokens.plain.text.isascii()

    @cached_property
    def alone(self) -> set[str]:
        """Names that are declared, or are somewhere a whole word that is not being called."""
        pairs = zip(self.words, self.words[1:], strict=False)
        return self.declared | {word for word, after in pairs if after != "(" or word in _XYZ}

    @cached_property
    def in_use(self) -> set[str]:
        return self.alone.union(*(w for w in self.alone if len(w) < 4 and _XYZ.issuperset(w)))

    @cached_property
    def has_star(self) -> bool:
        return "*" in self.words

    @cached_property
    def stems(self) -> set[str]:
        return {name.partition("[")[0] for name in self.declared}

    def _read(self, word: str, k: int) -> tuple[list[str], int]:
        """The meaning of the name at `k`, and the place of the first word after it."""
        end = k + 1
        if not self.tokens.plain.text.isascii():
            word, end = self._joined(k)
        after = self.words[end]
        if after == "[" and (indexed := self._indexed(word, end)):
            return indexed
        pieces = self._meaning(word, k, after)
        return pieces, end + 2 * (pieces == [PI] and self.words[end : end + 2] == ["(", ")"])

    def _joined(self, k: int) -> tuple[str, int]:
        """A Greek letter is a word of its own, unless it is part of a declared name: `Δx`."""
        found, joined = (self.words[k], k + 1), self.words[k]
        for end in range(k + 1, k + 4):
            if not is_name(self.words[end]) or not self.tokens.glued(end):
                break
            joined += self.words[end]
            if joined.translate(SPELL_GREEK) in self.declared:
                found = joined, end + 1
        return found

    def _meaning(self, word: str, k: int, after: str) -> list[str]:
        name = word if word.isascii() else word.translate(SPELL_GREEK)
        if name in self.declared and (name in self.chosen or not self._is_call(word, after)):
            if name == "e" and after == "^" and name not in self.chosen:
                raise self._error("e is a column, so e^ has two readings; write exp(...)", k)
            return [name]
        if builtin := self._builtin(word, k, after):
            return [builtin]
        if word[0] in GREEK:
            return [name]
        self._refuse_code(word, k)
        pieces = self._split(word, k, after) if len(word) > 1 else [word]
        if after == "(":
            self._check_product(pieces[-1], k)
        return pieces

    def _is_call(self, word: str, after: str) -> bool:
        return after == "(" and word.lower() in FUNCTIONS

    def _builtin(self, word: str, k: int, after: str) -> str | None:
        """The marked word for a constant or a function."""
        if word in ("pi", "π") or (word in ("PI", "Pi") and after == "("):
            return PI
        if word == "e":
            if after != "^" and "d" in self.alone:
                raise self._error(
                    "next to d, e may be a coefficient or 2.718...; declare it, or write exp(1)", k
                )
            return E
        if "." in word:
            name = word.partition(".")[2]
            if name not in ("e", "pi") and (name not in FUNCTIONS or name in ("sum", "where")):
                raise self._unknown_function(word, k)
            return MARK + name
        if word == "log_" or (after == "(" and word in _CONNECTIVES and "where" in self.words):
            return MARK + word
        if self._is_call(word, after):
            return MARK + ("LOG" if word == "LOG" else word.lower())
        if word == "Γ" and after == "(":
            return MARK + "gamma"
        if word.lower() in FUNCTIONS and word.lower() not in NEED_BRACKETS:
            has_argument = is_name(after) or after[0] in DIGITS or after in "[{|"
            if word.islower() or (has_argument and word != "LOG"):
                return MARK + word.lower()
        return None

    def _refuse_code(self, word: str, k: int) -> None:
        if word in _KEYWORDS or word in _CONNECTIVES or word.startswith("__"):
            raise self._error(f"Python code is not a formula: {shorten(word, 40)}", k)
        if word[-1] == "_" and self.words[k + 1] in CLOSERS:
            raise self._error("a subscript holds only letters and digits", k + 1)
        if word[0] == "_" and k and self.words[k - 1][-1] not in "+-*/^([{,|=<>":
            raise self._error("a subscript must come straight after its name", k)

    def _split(self, word: str, k: int, after: str) -> list[str]:
        """The factors of a name that is not declared: often just itself."""
        if len(word) > LONGEST_PRODUCT or word in NEED_BRACKETS:
            return [word]
        if pieces := self._declared_factors(word, k, self.declared):
            return pieces
        if _XYZ.issuperset(word) and len({*word}) == len(word):
            return [*word]
        if word[-1] in DIGITS:
            numbered = _NUMBERED.findall(word)
            if len(numbered) > 1 and "".join(numbered) == word and self.alone.issuperset(numbered):
                return numbered
        if len(word) <= 3 and word.isalpha() and (pieces := self._letters(word, k, after)):
            if self.has_star:
                raise self._name_or_product(word, word, k)
            return pieces
        if (call := _BEFORE_FUNCTION.fullmatch(word)) and after != "^" and after in CLOSERS:
            return [*call[1], MARK + call[2]]
        if glued := _GLUED.fullmatch(word) or (call and is_name(after) and call):
            argument = after if glued is call else glued[3]
            likely = "*".join([*glued[1], f"{glued[2]}({shorten(argument, 40)})"])
            raise self._error(f"{word} probably means {likely}; write that, or declare {word}", k)
        if len(word) == 2 and word.isalpha() and word not in GREEK.values() and after != "(":
            if word[1] in self.in_use or (word[1] in _XYZ and not self.has_star):
                raise self._name_or_product(word, word, k)
        return [word]

    def _letters(self, word: str, k: int, after: str) -> list[str] | None:
        """Two or three letters as a product, if each is known: `ab`, `xe^x`."""
        if word[-1] == "e" and after == "^" and "e" not in self.declared:
            # Re^2 is the square of Re, but Ae^x is an exponential.
            known = all(letter in self.alone or letter in _XYZ for letter in word[:-1])
            if known or (len(word) == 2 and self._exponent_has_name(k + 2)):
                return [*word[:-1], E]
        elif self.alone.issuperset(word) and ("e" not in word or "e" in self.declared):
            return [*word]
        return None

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
        ways: list[list[list[str]]] = [[[]]]  # at most two for each prefix
        for end in range(1, len(word) + 1):
            found = [
                [*way, word[start:end]]
                for start in range(end)
                if ways[start] and word[start:end] in declared
                for way in ways[start]
            ]
            ways.append(found[:2])
        if len(ways[-1]) > 1:
            one, other = map("*".join, ways[-1])
            raise self._error(f"{word} may be {one} or {other}; write the *", k)
        return ways[-1][0] if ways[-1] else None

    def _check_product(self, name: str, k: int) -> None:
        """Refuse a name before a bracket, unless it is clearly a factor."""
        if name[0] == MARK or name in self.declared:
            return
        if name in ("f", "g", "h"):
            raise self._error(
                f"{name} is an unknown function; for a product, write {name}*(...)", k
            )
        if not (len(name) == 1 or name in self.alone or re.fullmatch(r"[xyz]_?[0-9]+", name)):
            raise self._unknown_function(name, k)

    def _indexed(self, word: str, bracket: int) -> tuple[list[str], int] | None:
        """`x[0]` or `x[i+1]`; None where the bracket only groups."""
        name = word.translate(SPELL_GREEK)
        if name not in self.stems and (name in FUNCTIONS or name in ("pi", "e")):
            return None
        inside = list(_inside(self.words, bracket))
        end = bracket + len(inside) + 2
        whole = len(inside) == 1 and inside[0].isdigit() and self.words[end - 1] == "]"
        if not whole and not self._is_subscript(name, bracket, inside):
            return None
        if self.words[end : end + 1] == ["["] and self.tokens.glued(end):
            raise self._error("an array has one index; for a product, write *", end)
        pieces = [name]
        if name not in self.stems and len(name) <= LONGEST_PRODUCT:
            pieces = self._declared_factors(name, bracket - 1, self.stems) or pieces
        if whole:
            return [*pieces[:-1], f"{pieces[-1]}[{inside[0].lstrip('0') or 0}]"], end
        return [*pieces, SUBSCRIPT], bracket + 1

    def _is_subscript(self, name: str, bracket: int, inside: list[str]) -> bool:
        names = [word.translate(SPELL_GREEK) for word in inside if is_name(word)]
        bound = {n for n in names if any(bracket in body for body in self.indices.get(n, ()))}
        free = [n for n in names if n not in bound and n not in self.constants]
        if not self.tokens.glued(bracket) and not bound:
            return False
        if free and (bound or len(inside) == 1 or {"i", "j"} & ({*free} - self.declared)):
            raise self._error(
                f"{shorten(free[0], 40)} is neither the index of a sum here nor in params, so it "
                f"cannot be in a subscript; for a product, write {shorten(name, 40)}*(...)",
                bracket,
            )
        return not free and all(word.isdigit() for word in inside if word[0] in DIGITS)

    def _unknown_function(self, word: str, k: int) -> FormulaError:
        hint = (
            suggestion(word.rpartition(".")[2], FUNCTIONS)
            .rstrip("?")
            .replace("did you mean", "try")
        )
        word = shorten(word, 40)
        product = "" if "." in word else f"; for a product, write {word}*(...)"
        return self._error(f"{word} is an unknown function{hint}{product}", k)

    def _name_or_product(self, word: str, letters: str, k: int) -> FormulaError:
        product = "*".join(letters)
        return self._error(f"{word} may be one name or {product}; write the * or declare {word}", k)

    def _error(self, reason: str, k: int) -> FormulaError:
        return self.tokens.error(reason, k)


def _inside(words: list[str], bracket: int) -> Iterator[str]:
    """The words between a bracket and its partner."""
    depth = 1
    for k in range(bracket + 1, len(words) - 1):
        depth += NESTING.get(words[k], 0)
        if depth == 0:
            return
        yield words[k]


def _sum_indices(words: list[str]) -> dict[str, list[range]]:
    """For each index, the bodies of the sums that bind it. It is named only after the body."""
    bodies: dict[str, list[range]] = {}
    opened: list[int | None] = []  # the brackets now open; None unless it is a sum's, in its body
    for k, word in enumerate(words):
        if word in CLOSERS:
            opened.append(k if words[k - 1].lower() == "sum" else None)
        elif opened and word in NESTING:
            opened.pop()
        elif opened and word == "," and (start := opened[-1]) is not None:
            opened[-1] = None
            if is_name(words[k + 1]):
                bodies.setdefault(words[k + 1].translate(SPELL_GREEK), []).append(range(start, k))
    return bodies
