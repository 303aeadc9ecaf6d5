"""The words of a text with arrays. What follows an array, such as ^T or [0], is `^` and a mark."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from symgd.graph import notation
from symgd.reading.functions import FUNCTIONS
from symgd.reading.names import LONGEST_PRODUCT, Names
from symgd.reading.pasted import MATRIX, MATRIX_END, NEXT_ROW, SPELL_GREEK, TOP
from symgd.reading.scopes import covers, partner, words_inside
from symgd.reading.tokens import CLOSERS, DIGITS, NESTING, SUBSCRIPT, Tokens, is_name
from symgd.reading.usage import MARK, SPELLED_GREEK, starts_argument, ways_to_split

# A name never starts with #.
TRANSPOSED, ORDER, AXIS, INFINITY, FROBENIUS, FOR = "#T", "#_", "#axis", "#inf", "#fro", "#for"
FAMILY_FORM = "a family is written as in x[i] >= 0 for i in 0..n-1, where both ends count"

OF_ARRAYS = {
    name: op
    for names, op in {
        "sum": notation.SUM_OF,
        "mean": notation.MEAN,
        "max amax": notation.MAX_OF,
        "min amin": notation.MIN_OF,
        "logsumexp": notation.LOGSUMEXP_OF,
        "softmax": notation.SOFTMAX,
        "diff": notation.DIFF,
        "norm norm1 norm2": notation.NORM,
        "dot matmul solve outer": notation.MATMUL,
        "transpose": notation.TRANSPOSE,
        "inv inverse": notation.INVERSE,
        "tr trace": notation.TRACE,
        "det logdet": notation.DETERMINANT,
        "diag": notation.DIAG,
        "eye": notation.IDENTITY,
        "ones zeros": notation.FILLED,
    }.items()
    for name in names.split()
}
_WITHOUT_BRACKETS = {"det", "logdet", "tr", "Tr"}
_PREFIX = re.compile(r"(?:np|numpy)\.(?:linalg\.)?")
# The parser tells these from the plain operators by the text.
_SIGNS = {
    sign: words.split()
    for signs, words in {
        "@ .*": "*",
        "./": "/",
        ".^ .**": "^",
        f"' .' .T {TOP}": f"^ {TRANSPOSED}",
        "'fro' \"fro\"": FROBENIUS,
        "⟨": f"{MARK}dot (",
        "⟩": ")",
        MATRIX: "[ [",
        MATRIX_END: "] ]",
        "&": ",",
    }.items()
    for sign in signs.split()
}


def with_array_signs(tokens: Tokens) -> Tokens:
    """The tokens with each sign of matrix notation in its one spelling."""
    words, changes = tokens.words, dict[int, list[str]]()
    for k, word in enumerate(words[:-1]):
        before, after = words[k - 1], words[k + 1]
        if k in changes:
            continue
        if word == "^":
            changes |= _raised(tokens, k)
        elif word == NEXT_ROW:
            changes[k] = [] if after == MATRIX_END else ["]", ",", "["]
        elif word[0] == "_" and (before in ("|", ")")) and len(word) > 1:
            changes[k] = ["^", ORDER + word[1:]]
        elif before == "," and after == "=" and word in ("axis", "dim", "ord"):
            changes |= {k: [] if word == "ord" else [AXIS], k + 1: []}
        elif before == words[k - 2] == "|" and tokens.glued(k) and word == "inf":
            changes[k] = ["^", ORDER + word]
        elif (
            before == words[k - 2] == "|"
            and tokens.glued(k)
            and word.isdigit()
            and _closes(words, k)
        ):
            raise tokens.error(
                f"this may be the norm's order, or a factor; write _{word[0]} or *", k
            )
        elif word in ("keepdims", "keepdim", "None", "np.newaxis"):
            raise tokens.error(f"{word} is not read; to add an axis, write outer(x, ones(n))", k)
        elif word in _SIGNS:
            changes[k] = _SIGNS[word]
    return _with_family(tokens.respelled(changes))


def _closes(words: list[str], k: int) -> bool:
    """Whether the two bars before a word end a norm."""
    return words[:k].count("|") % 4 == 0


def _raised(tokens: Tokens, caret: int) -> dict[int, list[str]]:
    """The changes for an exponent that is T or -T, or that stands before the order of a norm."""
    words = tokens.words
    end = partner(words, caret + 1) if words[caret + 1] in CLOSERS else caret + 1
    end += words[end] == "-"
    inside = [word for word in words[caret + 1 : end + 1] if word not in NESTING]
    if end >= len(words) - 1 or not inside:
        return {}
    if words[end + 1][0] == "_" and words[caret - 1] in ("|", ")"):
        return {caret: ["^", ORDER + words[end + 1][1:], "^"], end + 1: []}
    *sign, mark = inside
    glued = mark[0] == "T" and mark.isalpha() and words[end] == mark  # as in x^TAx
    if sign not in ([], ["-"]) or not (mark in ("T", TOP, "'") or glued):
        return {}
    inverse = ["^", "{", "-", "1", "}"] if sign else []
    changes: dict[int, list[str]] = {k: [] for k in range(caret + 1, end + 1)}
    return changes | {caret: ["^", TRANSPOSED, *inverse], end: [mark[1:]] * (len(mark) > 1)}


def _with_family(tokens: Tokens) -> Tokens:
    """`for i in 0..n, j in 0..i` as `#for i, 0, n, j, 0, i`."""
    words = tokens.words
    if "for" not in words:
        return tokens
    start = words.index("for")
    if ".." not in words:
        raise tokens.error(FAMILY_FORM, start)
    changes = {k: [","] for k in range(start, len(words)) if words[k] in ("in", "..", "for")}
    changes |= {k - 1: [] for k in changes if words[k] == "for" and words[k - 1] == ","}
    bound = {words[k - 1].translate(SPELL_GREEK) for k in changes if words[k] == "in"}
    return replace(tokens.respelled(changes | {start: [FOR]}), indices=tokens.indices | bound)


class ArrayNames(Names):
    """`dimensions` gives the number of axes of each array that is known."""

    def __init__(
        self,
        tokens: Tokens,
        declared: Collection[str],
        constants: Collection[str],
        dimensions: Mapping[str, int],
        *,
        beside: Iterable[str],
    ) -> None:
        super().__init__(tokens, declared, constants, (), beside=beside)
        self._dimensions = dimensions

    def resolve(self) -> Tokens:
        """A bracket right after another is a subscript too, if it holds nothing else."""
        after_brackets = [
            k
            for k, word in enumerate(self.words)
            if word == "[" and self.words[k - 1] in (")", "]") and self.tokens.glued(k)
        ]
        self.tokens = self.tokens.between(0, len(self.words) - 1)
        self.words = self.tokens.words
        marked = [k for k in after_brackets if self._holds_subscripts(k)]
        for k in marked:
            self.words[k] = SUBSCRIPT
        found = super().resolve()
        bare = (k for k, word in enumerate(found.words) if word == SUBSCRIPT)
        return found.respelled({k: ["^", SUBSCRIPT] for k in bare})

    def _doubtful(self) -> list[int]:
        return [k for k, word in enumerate(self.words) if is_name(word)]

    def _holds_subscripts(self, bracket: int) -> bool:
        inside = [word.translate(SPELL_GREEK) for word in words_inside(self.words, bracket)]
        names = (word for word in inside if is_name(word))
        known = (n in self.constants or covers(self.indices.get(n, []), bracket) for n in names)
        return all(known) and all(word.isdigit() for word in inside if word[0] in DIGITS)

    def _indexed(self, word: str, bracket: int) -> tuple[list[str], int] | None:
        name = word.translate(SPELL_GREEK)
        if name not in self.stems and (
            name.lower() in {*OF_ARRAYS, *FUNCTIONS} or name in ("pi", "e")
        ):
            return None
        inside = list(words_inside(self.words, bracket))
        if "," in inside and not self.tokens.glued(bracket):
            return None  # a matrix times a vector that is written out
        if not (inside[:1] and inside[0].isdigit() and len(inside) == 1) and not self._is_subscript(
            name, bracket, inside
        ):
            return None
        return [
            *(self._declared_factors(name, bracket - 1, self.stems) or [name]),
            SUBSCRIPT,
        ], bracket + 1

    def _is_position(self, bracket: int) -> bool:
        """Whether a bracket holds what MATLAB would take for subscripts."""
        inside = list(words_inside(self.words, bracket))
        plain = (w.isdigit() or w in (*",:+-", "end") or w in self.indices for w in inside)
        return self.tokens.glued(bracket) and all(plain)

    def _meaning(self, word: str, k: int, after: str) -> list[str]:
        name, plain = word.translate(SPELL_GREEK), _PREFIX.sub("", word)
        bare = plain in _WITHOUT_BRACKETS and starts_argument(after) and after != "|"
        called = after == "(" or (bare and name not in self.declared)
        if plain.lower() in OF_ARRAYS and called:
            return [MARK + plain.lower()]
        if self._dimensions.get(name) and after == "(" and self._is_position(k + 1):
            raise self._error(
                f"a subscript stands in square brackets, as in {name}[0]; for a product, write *", k
            )
        if name in self.declared:
            return super()._meaning(word, k, after)
        if plain in ("inf", "Inf") and after in (")", ","):
            return [INFINITY]
        if plain in ("inf", "Inf"):
            raise self._error("a formula holds finite numbers only; for an open end, use bounds", k)
        if re.fullmatch(r"I_\w+", name):  # its size is that of the matrix beside it
            return ["I"]
        is_word = name.lower() in FUNCTIONS or name in SPELLED_GREEK or name in self.styled
        if name.isalpha() and len(name) <= LONGEST_PRODUCT and not is_word:
            for way in ways_to_split(name[:-1], self.declared)[:1]:
                if way and self._dimensions.get(way[-1]) == 2:
                    return [*way, *super()._meaning(name[-1], k, after)]
        return super()._meaning(word, k, after)
