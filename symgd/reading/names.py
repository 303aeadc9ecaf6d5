"""What each run of letters means: a variable, a constant, a function or a product of those.

Afterwards a word that starts with a letter is a variable. Functions and constants start with MARK.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import pairwise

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
LONGEST_SUBSCRIPT = 100  # words; no more are looked at to tell a subscript from a factor

_XYZ = frozenset("xyz")
_CONNECTIVES = {"and", "or", "not"}
_KEYWORDS = {"for", "in", "if", "else", "is", "import", "def", "return", "while", "mod"}
_ANY_FUNCTION = "|".join(sorted(FUNCTIONS.keys() - NEED_BRACKETS, key=len, reverse=True))
_GLUED = re.compile(rf"([xyz]*)({_ANY_FUNCTION})([0-9]*[xyz]+)")
_GLUED_TO_NUMBER = re.compile(rf"({_ANY_FUNCTION})([0-9]+)")
_BEFORE_FUNCTION = re.compile(rf"([xyz]+|[A-Za-z])({_ANY_FUNCTION}|gamma)")
_ORDINARY = re.compile(r"[A-Za-df-z]|[A-Za-z]_?[0-9]+")  # a variable, unless a bracket follows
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
        return Tokens(old.plain, words + old.words[done:], starts + old.starts[done:])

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
        """Names that are declared, or are somewhere a whole word that is not being called."""
        pairs = pairwise(self.words)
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
                raise self._name_or_product(word, k)
            return pieces
        call = _function_after_letters(word, after)
        if call and _XYZ.issuperset(call[1]) and _starts_argument(after):
            return [*call[1], MARK + call[2]]
        if likely := _glued_meaning(word, after):
            raise self._error(f"{word} probably means {likely}; write that, or declare {word}", k)
        if len(word) == 2 and after != "(" and self._ends_in_variable(word):
            raise self._name_or_product(word, k)
        return [word]

    def _ends_in_variable(self, pair: str) -> bool:
        if not pair.isalpha() or pair in GREEK.values():
            return False
        return pair[1] in self.in_use or (pair[1] in _XYZ and not self.has_star)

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
        if name not in self.stems and (name.lower() in FUNCTIONS or name in ("pi", "e")):
            return None
        inside = list(_inside(self.words, bracket))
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
        bound = {n for n in names if _covers(self.indices.get(n, []), bracket)}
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

    def _name_or_product(self, word: str, k: int) -> FormulaError:
        product = "*".join(word)
        return self._error(f"{word} may be one name or {product}; write the * or declare {word}", k)

    def _error(self, reason: str, k: int) -> FormulaError:
        return self.tokens.error(reason, k)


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


def _covers(bodies: list[range], k: int) -> bool:
    place = bisect_right(bodies, k, key=lambda body: body.start)
    return place > 0 and k in bodies[place - 1]


def _inside(words: list[str], bracket: int) -> Iterator[str]:
    """The words between a bracket and its partner."""
    depth = 1
    for k in range(bracket + 1, min(bracket + LONGEST_SUBSCRIPT, len(words) - 1)):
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
                known = bodies.setdefault(words[k + 1].translate(SPELL_GREEK), [])
                while known and known[-1].start > start:  # inside this one
                    known.pop()
                known.append(range(start, k))
    return bodies
