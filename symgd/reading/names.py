"""What each run of letters means: a variable, a constant, a function or a product of those.

Afterwards a word that starts with a letter is a variable. Functions and constants start with MARK.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from symgd.graph.greek import GREEK
from symgd.reading.errors import FormulaError
from symgd.reading.functions import FUNCTIONS, NEED_BRACKETS, OTHER_NAMES
from symgd.reading.pasted import NO_ARRAYS, SPELL_GREEK
from symgd.reading.scopes import covers, words_inside
from symgd.reading.tokens import CLOSERS, DIGITS, SUBSCRIPT, Tokens, is_name
from symgd.reading.usage import (
    MARK,
    PI,
    SPELLED_GREEK,
    XYZ,
    E,
    Usage,
    function_after_letters,
    glued_meaning,
    starts_argument,
)
from symgd.report import shorten, suggestion

LONGEST_PRODUCT = 64  # letters; a longer name is never split

_CONNECTIVES = {"and", "or", "not"}
_PROSE = {"where", "with", "when"}
_KEYWORDS = {"for", "in", "if", "else", "is", "import", "def", "return", "while", "mod"}
_ORDINARY = re.compile(r"(?![eT]|[xX]10$)[A-Za-z](_?[0-9]+)?")  # a variable, but before a bracket
_NUMBERED = re.compile(r"[A-Za-z]+_?[0-9]+|[A-Za-z]+")
_SUBSCRIPTED = re.compile(r"(([^\W\d_]+)_[0-9]+)([^\W\d_]\w*)")


class Names(Usage):
    """Gives each name in a text its meaning, or refuses it."""

    def resolve(self) -> Tokens:
        old, words, starts, done = self.tokens, [], [], 0
        for k in self._doubtful():
            if k >= done:
                words += old.words[done:k]
                starts += old.starts[done:k]
                pieces, done = self._read(old.words[k], k)
                start = old.starts[k]
                for piece in pieces:
                    words.append(piece)
                    starts.append(max(old.starts[k], min(start, old.starts[done] - 1)))
                    start += len(piece.lstrip(MARK))
        return replace(old, words=words + old.words[done:], starts=starts + old.starts[done:])

    def _doubtful(self) -> list[int]:
        """The places of the names that may be anything but one variable."""
        names = set(filter(is_name, set(self.words)))
        has_greek = not self.tokens.plain.text.isascii()
        odd = names if has_greek else {name for name in names if not _ORDINARY.fullmatch(name)}
        return [
            k
            for k, (word, after) in enumerate(pairwise(self.words))
            if word in names and (word in odd or after in "([")
        ]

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
            self._check_call(name, k, after)
            return [name]
        self._refuse_code(word, k)
        self._check_notation(word, k, after)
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
        if word in ("σ", "sigma") and after == "(" and "sigma" not in self.alone:
            return MARK + "sigmoid"
        if word == "ATAN2":
            self.tokens.doubt("ATAN2 takes x first in spreadsheets; write atan2(y, x)", k)
        if word == "LOG" and starts_argument(after):
            return MARK + word
        if self._is_call(word, after):
            return MARK + word.lower()
        if word == "Γ" and after == "(":
            return MARK + "gamma"
        if word.lower() in FUNCTIONS and word.lower() not in NEED_BRACKETS:
            return MARK + word.lower() if word.islower() or starts_argument(after) else None
        return None

    def _refuse_code(self, word: str, k: int) -> None:
        if word in _KEYWORDS or word in _CONNECTIVES or word.startswith("__"):
            raise self._error(f"Python code is not a formula: {shorten(word, 40)}", k)
        if word[-1] == "_" and self.words[k + 1] in CLOSERS:
            raise self._error("a subscript holds only letters and digits", k + 1)
        if word[0] == "_" and k and self.words[k - 1][-1] not in "+-*/^([{,|=<>":
            raise self._error("a subscript must come straight after its name", k)

    def _check_notation(self, word: str, k: int, after: str) -> None:
        """Refuse a name that is likelier to be a sign: a transpose, times ten, or a function."""
        before = self.words[k - 1] if k else "+"
        if word[0] == "T" and self._is_transpose(word, k):
            reason = f"^T looks like a transpose, but {NO_ARRAYS}"
            self.tokens.doubt(f"{reason}; for a power, declare {shorten(word, 40)}", k)
        elif word in ("x10", "X10") and before[0] in DIGITS:
            if not any(re.fullmatch(f"{word[0]}[0-9]+", name) for name in self.in_use - {word}):
                advice = f"write {before[:40]}*10^n, or {before[:40]}*{word} for the variable"
                self.tokens.doubt(f"{word} may mean times ten; {advice}", k)
        elif word in OTHER_NAMES and (starts_argument(after) or (after == "^" and self.on_paper)):
            advice = f"write that, or declare {word}"
            self.tokens.doubt(f"{word} probably means {OTHER_NAMES[word]}; {advice}", k)
        elif word in _PROSE and after != "(":
            self.tokens.doubt(f"{word} is a word here, and no name; write only the formula", k)
        elif len(word) == 1:
            self._check_call(word, k, after)
        elif likely := self._likely_function(word, after):
            self.tokens.doubt(f"{word} probably means {likely}; write that, or declare {word}", k)

    def _check_call(self, name: str, k: int, after: str) -> None:
        """Refuse `Φ(z)`: a factor that is one name needs no bracket."""
        inner = self.words[k + 2 : k + 4] if after == "(" else []
        if inner[1:] == [")"] and is_name(inner[0]) and name not in self.alone:
            self.tokens.doubt(
                f"{name} is an unknown function; for a product, write {name}*(...)", k
            )

    def _split(self, word: str, k: int, after: str) -> list[str]:
        """The factors of a name that is not declared: often just itself."""
        if len(word) > LONGEST_PRODUCT or word in NEED_BRACKETS or word in self.styled:
            return [word]
        if pieces := self._declared_factors(word, k, self.declared):
            return pieces
        if XYZ.issuperset(word) and len({*word}) == len(word):
            return [*word]
        if not word.isalpha() and (pieces := self._numbered(word, k, after)):
            return pieces
        if len(word) <= 3 and word.isalpha() and (pieces := self._letters(word, k, after)):
            if self.has_star:
                raise self._error(_name_or_product(word), k)
            return pieces
        call = function_after_letters(word, after)
        if call and XYZ.issuperset(call[1]) and starts_argument(after):
            return [*call[1], MARK + call[2]]
        if likely := glued_meaning(word, after):
            raise self._error(f"{word} probably means {likely}; write that, or declare {word}", k)
        if word in SPELLED_GREEK or after == "(":
            return [word]
        if len(word) == 2 and word.isalpha() and self._is_variable(word[1]):
            raise self._error(_name_or_product(word), k)
        if self.on_paper and (pieces := self._likely_factors(word)):
            self.tokens.doubt(_name_or_product(word, pieces), k)
        return [word]

    def _numbered(self, word: str, k: int, after: str) -> list[str] | None:
        """The factors of `w_1x_1`, and of `x1x2` if each is known."""
        if not self.tokens.first_format and (found := _SUBSCRIPTED.fullmatch(word)):
            head, stem, rest = found.groups()
            if not (len(stem) == 1 or stem in SPELLED_GREEK or self.on_paper):
                self.tokens.doubt(_name_or_product(word, [head, rest]), k)
                return [word]
            return [*self._meaning(head, k, "*"), *self._meaning(rest, k, after)]
        pieces = _NUMBERED.findall(word)
        known = len(pieces) > 1 and "".join(pieces) == word and self.alone.issuperset(pieces)
        return pieces if known and (word[-1] in DIGITS or not self.has_star) else None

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
        if name not in self.stems and (name.lower() in FUNCTIONS or name in ("pi", "e")):
            return None
        inside = list(words_inside(self.words, bracket))
        end = bracket + len(inside) + 2
        whole = all(map(str.isdigit, inside[::2])) and {*inside[1::2]} <= {","} and len(inside) % 2
        whole = whole and self.words[end - 1] == "]"
        if not whole and not self._is_subscript(name, bracket, inside):
            return None
        pieces = [name]
        if name not in self.stems and len(name) <= LONGEST_PRODUCT:
            pieces = self._declared_factors(name, bracket - 1, self.stems) or pieces
        if self.words[end : end + 1] == ["["] and self.tokens.glued(end):
            if not self._is_subscript(name, end, list(words_inside(self.words, end))):
                raise self._error("this is no subscript; for a product, write *", end)
        elif whole:
            place = "".join(f"[{k.lstrip('0') or 0}]" for k in inside[::2])
            return [*pieces[:-1], pieces[-1] + place], end
        return [*pieces, SUBSCRIPT], bracket + 1

    def _is_subscript(self, name: str, bracket: int, inside: list[str]) -> bool:
        names = [word.translate(SPELL_GREEK) for word in inside if is_name(word)]
        bound = {n for n in names if covers(self.indices.get(n, []), bracket)}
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
        hint = suggestion(word.rpartition(".")[2], FUNCTIONS.keys() - NEED_BRACKETS | {"gamma"})
        word = shorten(word, 40)
        product = "" if "." in word else f" (a product is written {word}*(...))"
        return self._error(f"{word} is an unknown function{product}{hint}", k)


def _name_or_product(word: str, factors: Iterable[str] = ()) -> str:
    return f"{word} may be one name or {'*'.join(factors or word)}; write the * or declare {word}"
