"""What each run of letters means: a variable, a constant, a function or a product of those.

Afterwards a word that starts with a letter is a variable. Functions and constants start with MARK.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from symgd.graph.greek import GREEK
from symgd.reading.errors import FormulaError
from symgd.reading.functions import FUNCTIONS, NEED_BRACKETS, OTHER_NAMES
from symgd.reading.leibniz import PARTIAL
from symgd.reading.pasted import NO_ARRAYS, SPELL_GREEK
from symgd.reading.scopes import covers, sum_indices, words_inside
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
_GLUED_TO_NUMBER = re.compile(rf"({_ANY_FUNCTION})([0-9]+)")
_BEFORE_FUNCTION = re.compile(rf"([xyz]+|[A-Za-z])({_ANY_FUNCTION}|gamma)")
_BEFORE_LETTERS = re.compile(rf"(pi|{_ANY_FUNCTION})([A-Za-z]{{1,3}})")
_ORDINARY = re.compile(r"(?![eT]|[xX]10$)[A-Za-z](_?[0-9]+)?")  # a variable, but before a bracket
_NUMBERED = re.compile(r"[A-Za-z]+_?[0-9]+|[A-Za-z]+")
_SUBSCRIPTED = re.compile(r"(([^\W\d_]+)_[0-9]+)([^\W\d_]\w*)")
_SPELLED_GREEK = frozenset(GREEK.values())


def standing_alone(words: Sequence[str]) -> set[str]:
    """The names that are somewhere a whole word, and are not being called."""
    found = {
        word
        for word, after in pairwise(words)
        if after != "(" or word in _XYZ or word[0] == PARTIAL
    }
    names = (word.removeprefix(PARTIAL) or word for word in found)
    return {name.translate(SPELL_GREEK) for name in names if is_name(name)}


class Names:
    """The names of one formula. `columns` are declared by data, and `constants` by `params`.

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
        self.chosen = {*declared, *constants, *self.indices}
        self.declared = self.chosen.union(columns)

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
                    starts.append(min(start, old.starts[done] - 1))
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

    @cached_property
    def alone(self) -> set[str]:
        return self.declared.union(standing_alone(self.words), self.beside)

    @cached_property
    def in_use(self) -> set[str]:
        return self.alone.union(*(w for w in self.alone if len(w) < 4 and _XYZ.issuperset(w)))

    @cached_property
    def has_star(self) -> bool:
        """Whether products are spelled out. LaTeX uses its dot for only some of them."""
        plain = self.tokens.plain
        return "*" in self.words and ("*" in plain.typed or not plain.is_latex)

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
        pairs = self.alone - self.declared - self.styled - _SPELLED_GREEK - FUNCTIONS.keys()
        return {name[0] for name in pairs if len(name) == 2 and name.isalpha()}

    @cached_property
    def styled(self) -> set[str]:
        return self.tokens.plain.styled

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
        if word == "LOG" and _starts_argument(after):
            return MARK + word
        if self._is_call(word, after):
            return MARK + word.lower()
        if word == "Γ" and after == "(":
            return MARK + "gamma"
        if word.lower() in FUNCTIONS and word.lower() not in NEED_BRACKETS:
            return MARK + word.lower() if word.islower() or _starts_argument(after) else None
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
        elif word in OTHER_NAMES and (_starts_argument(after) or (after == "^" and self.on_paper)):
            advice = f"write that, or declare {word}"
            self.tokens.doubt(f"{word} probably means {OTHER_NAMES[word]}; {advice}", k)
        elif len(word) == 1:
            self._check_call(word, k, after)
        elif likely := self._likely_function(word, after):
            self.tokens.doubt(f"{word} probably means {likely}; write that, or declare {word}", k)

    def _likely_function(self, word: str, after: str) -> str | None:
        """What was meant by `arc tan`, by `log_a x`, and on paper by `cost` or `pir`."""
        if word == "arc" and word + after in FUNCTIONS:
            return word + after
        if re.fullmatch("log_[A-Za-z]", word) and _starts_argument(after) and after != "|":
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
        if _XYZ.issuperset(word) and len({*word}) == len(word):
            return [*word]
        if not word.isalpha() and (pieces := self._numbered(word, k, after)):
            return pieces
        if len(word) <= 3 and word.isalpha() and (pieces := self._letters(word, k, after)):
            if self.has_star:
                raise self._error(_name_or_product(word), k)
            return pieces
        call = _function_after_letters(word, after)
        if call and _XYZ.issuperset(call[1]) and _starts_argument(after):
            return [*call[1], MARK + call[2]]
        if likely := _glued_meaning(word, after):
            raise self._error(f"{word} probably means {likely}; write that, or declare {word}", k)
        if word in _SPELLED_GREEK or after == "(":
            return [word]
        if len(word) == 2 and word.isalpha() and self._is_variable(word[1]):
            raise self._error(_name_or_product(word), k)
        if self.on_paper and (pieces := self._likely_factors(word)):
            self.tokens.doubt(_name_or_product(word, pieces), k)
        return [word]

    def _is_variable(self, name: str) -> bool:
        return name in self.in_use or (name[0] in _XYZ and not self.has_star)

    def _numbered(self, word: str, k: int, after: str) -> list[str] | None:
        """The factors of `w_1x_1`, and of `x1x2` if each is known."""
        if found := _SUBSCRIPTED.fullmatch(word):
            head, stem, rest = found.groups()
            if not (len(stem) == 1 or stem in _SPELLED_GREEK or self.on_paper):
                self.tokens.doubt(_name_or_product(word, [head, rest]), k)
                return [word]
            return [*self._meaning(head, k, "*"), *self._meaning(rest, k, after)]
        pieces = _NUMBERED.findall(word)
        known = len(pieces) > 1 and "".join(pieces) == word and self.alone.issuperset(pieces)
        return pieces if known and (word[-1] in DIGITS or not self.has_star) else None

    def _letters(self, word: str, k: int, after: str) -> list[str] | None:
        """Two or three letters as a product: `ab` if each is known, `xe^x`, or `rh` in LaTeX."""
        if word[-1] == "e" and after == "^" and "e" not in self.declared:
            # Re^2 is the square of Re, but Ae^x is an exponential.
            known = all(letter in self.alone or letter in _XYZ for letter in word[:-1])
            if known or (len(word) == 2 and self._exponent_has_name(k + 2)):
                return [*word[:-1], E]
            return None
        if "e" in word and "e" not in self.declared:
            return None
        return (
            [*word] if self.alone.issuperset(word) or self._is_latex_product(word, after) else None
        )

    def _is_latex_product(self, word: str, after: str) -> bool:
        if not (self.on_paper and self.tokens.plain.is_latex) or word in _SPELLED_GREEK:
            return False
        if word[0] == "d" or _function_after_letters(word, after):  # dx, or the xln of xln x
            return False
        known = sum(map(self._is_variable, word))
        if len(word) == 3 or after == "(":  # a word such as tax, or a function
            return known >= len(word) - 1 and self._is_variable(word[-1])
        return word not in OTHER_NAMES and (known > 0 or word.islower())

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
        if name not in self.stems and (name.lower() in FUNCTIONS or name in ("pi", "e")):
            return None
        inside = list(words_inside(self.words, bracket))
        end = bracket + len(inside) + 2
        whole = len(inside) == 1 and inside[0].isdigit() and self.words[end - 1] == "]"
        if not whole and not self._is_subscript(name, bracket, inside):
            return None
        if "," in inside and "(" not in inside:
            raise self._error("an array has one index", bracket)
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

    def _error(self, reason: str, k: int) -> FormulaError:
        return self.tokens.error(reason, k)


def _name_or_product(word: str, factors: Iterable[str] = ()) -> str:
    return f"{word} may be one name or {'*'.join(factors or word)}; write the * or declare {word}"


def _starts_argument(word: str) -> bool:
    return is_name(word) or word[0] in DIGITS or word in "([{|"


def _function_after_letters(word: str, after: str) -> re.Match[str] | None:
    if after != "(" and word.endswith(("max", "min", "abs")):  # Vmax s
        return None
    return _BEFORE_FUNCTION.fullmatch(word)


def _glued_meaning(word: str, after: str) -> str | None:
    """What `xlnx`, `ln2` or the `rcos` of `rcosθ` was probably meant to be."""
    calls = _GLUED.findall(word)
    if calls and "".join(map("".join, calls)) == word:
        return "*".join(factor for xs, f, x in calls for factor in (*xs, f"{f}({x})"))
    if (call := _GLUED_TO_NUMBER.fullmatch(word)) and (call[1] in ("ln", "sqrt") or is_name(after)):
        return f"{call[1]}({call[2]}{after[:40] * is_name(after)})"
    if (call := _function_after_letters(word, after)) and is_name(after):
        return f"{call[1]}*{call[2]}({after[:40]})"
    return None
