"""Unicode and LaTeX, respelled as the plain text that they look like.

What remains is ASCII, letters of any alphabet, and the marks below.
"""

import re
import unicodedata
from bisect import bisect_right
from dataclasses import dataclass, field

from symgd.graph.greek import GREEK
from symgd.reading.errors import FormulaError
from symgd.reading.functions import FUNCTIONS

FRACTION = "⁄"  # takes two arguments, as \frac does
ROOT = "∛"  # takes [degree] and an argument
SQUARE_ROOT = "√"
BREAK = "\u2062"  # ends a name without being a space
SIGMA, TOP = "∑", "⊤"
MATRIX, NEXT_ROW, MATRIX_END = "⟦", "⏎", "⟧"
NO_ARRAYS = "no name here is an array; give arrays in params, x0 or shapes"

SPELL_GREEK = str.maketrans(GREEK)
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᵝᵞᵟᶿᵠᵡᴬᴮᴰᴱᴳᴴᴵᴶᴷᴸᴹᴺᴼᴾᴿᵀᵁⱽᵂ"
_SUBSCRIPTS = "₀₁₂₃₄₅₆₇₈₉ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓᵦᵧᵨᵩᵪ"
_FONT = r"\\(?:math(?:rm|it|bf|sf|cal)|text(?:rm|it)?|operatorname|boldsymbol|bm)\s*"
_WORD = rf"{_FONT}\{{\w+\}}|\\[A-Za-z]+"

_SIGNS = {
    sign: plain
    for signs, plain in {
        "−˗➖⁃": "-",
        "×·⋅∙•∗⨯✕✖・": "*",
        "÷∕⁄": "/",
        "≤⩽≦": "<=",
        "≥⩾≧": ">=",
        "≠": "!=",
        "∣│": "|",
        "ˆ": "^",
        "√": SQUARE_ROOT,
        "∛": f"{ROOT}[3]",
        "∜": f"{ROOT}[4]",
        "⌊": " floor(",
        "⌈": " ceil(",
        "⌋⌉": ")",
        "∆": "Δ",
        "ς": "σ",
        "\u2061": " ",  # function application
        "\u2062": BREAK,
    }.items()
    for sign in signs
}
_COMMANDS = {
    command: plain
    for commands, plain in {
        "cdot times ast": "*",
        "div": "/",
        "le leq leqslant": "<=",
        "ge geq geqslant": ">=",
        "lt": "<",
        "gt": ">",
        "frac dfrac tfrac cfrac": FRACTION,
        "sqrt": SQUARE_ROOT,
        "vert mid": "|",
        "lvert": " abs(",
        "lfloor": " floor(",
        "lceil": " ceil(",
        "rvert rfloor rceil }": ")",
        "{": "(",
        "left right big Big bigg Bigg bigl bigr Bigl Bigr biggl biggr Biggl Biggr": "",
        "!": BREAK,
        "partial": "∂",
        "sum": SIGMA,
        "limits nolimits": BREAK,
        "nabla": "∇",
        "prime": "'",
        "langle": "⟨",
        "rangle": "⟩",
        ", ; : quad qquad displaystyle textstyle": " ",
        "varepsilon": "ε",
        "vartheta": "θ",
        "varphi": "φ",
        "varrho": "ρ",
        "ell": f"{BREAK}l",
    }.items()
    for command in commands.split()
}
_COMMANDS |= {name: letter for letter, name in GREEK.items()} | {" ": " "}
_OF_ARRAYS = {
    piece: plain
    for pieces, plain in {
        r"\| \Vert ‖ ∥": "||",
        r"\lVert": " abs(abs(",
        r"\rVert": "))",
        r"\top \intercal ⊺": TOP,
        "′ ’": "'",
        r"\odot \circ ⊙ ∘": ".*",
        r"\oslash ⊘": "./",
        r"\det": f" det{BREAK}",
        r"\tr \Tr \trace": f" tr{BREAK}",
        r"\diag": f" diag{BREAK}",
        r"\mathbf \boldsymbol \bm \vec \mathsf": BREAK,
        r"\infty ∞": "inf",
        r"\\": NEXT_ROW,
    }.items()
    for piece in pieces.split()
}

_UNUSUAL = re.compile(r"[^ -#%-\[\]-z|]")
_PIECE = re.compile(
    rf"""(?P<eaten>[\a\b\f\v]|\t(?=heta|imes|anh?\b|au\b|ext|frac)|\r(?=ight|ho\b|floor|ceil|vert))
    |(?P<log>\\?(?<![A-Za-z])log_(?=[{{\\])|\\log_)
    |_(?P<subscript>\{{\s*(?:\w+|{_WORD})\s*\}}|{_WORD}|[α-ω]|∞|\{{∞\}})
    |(?P<lowered>[{_SUBSCRIPTS}]+)
    |(?<![\w)\]}}|])(?P<degree>[³⁴-⁹ⁿ])√
    |(?P<raised>[{_SUPERSCRIPTS}]+(?:[·˙⋅.][⁰¹²³⁴⁵⁶⁷⁸⁹]+|[ᐟ⁄][⁰¹²³⁴⁵⁶⁷⁸⁹]+)?)
    |(?P<mixed>(?<![\w.^])[0-9]+\ ?)?(?P<vulgar>[¼-¾⅐-⅞])
    |{_FONT}\{{\s*(?P<styled>\\?\w+)\s*\}}
    |(?P<bar>\\(?:left|right|[bB]igg?[lr])\s*\|)
    |(?P<matrix>\\(?:begin|end)\{{[bp]matrix\}})
    |(?P<based>\\log(?=(?:2|10|1p)\s*(?:\\left)?\())
    |(?P<root>\\sqrt\s*(?=\[))
    |\\(?P<command>[A-Za-z]+|.?)
    |\w[\u0300-\u036f]{{1,4}}|[^\x00-\x7f]""",
    re.VERBOSE,
)
_DELIMITERS = {"$$": "$$", "$": "$", r"\[": r"\]", r"\(": r"\)"}


@dataclass
class Plain:
    """Respelled text, which can point back into the text as it was typed."""

    typed: str
    text: str
    # Where each respelled piece starts and ends in `text`, and then in `typed`.
    pieces: list[tuple[int, int, int, int]] = field(default_factory=list)

    @property
    def is_latex(self) -> bool:
        return any(sign in self.typed for sign in ("\\", "$", "^{", "_{"))

    @property
    def styled(self) -> set[str]:
        r"""The words that LaTeX sets as a whole, as in \mathrm{lr}."""
        return set(re.findall(rf"{_FONT}\{{\s*(\w+)", self.typed))

    def typed_before(self, position: int) -> str:
        """The last few characters that were typed before a place."""
        end = self._typed_position(position)
        return self.typed[max(end - 20, 0) : end]

    def typed_from(self, position: int) -> str:
        """The first few characters that were typed at a place."""
        start = self._typed_position(position)
        return self.typed[start : start + 20]

    def error(self, reason: str, position: int) -> FormulaError:
        return FormulaError(reason, self.typed, self._typed_position(position))

    def _typed_position(self, position: int) -> int:
        if k := bisect_right(self.pieces, position, key=lambda piece: piece[0]):
            _, end, typed_start, typed_end = self.pieces[k - 1]
            position = typed_start if position < end else typed_end + position - end
        return position


def respell(typed: str, arrays: bool = False) -> Plain:
    text = without_full_stop(typed)
    if not _UNUSUAL.search(text):
        return Plain(typed, text)
    text = without_full_stop(_without_delimiters(text))
    parts, pieces, done, length = [], [], 0, 0
    for match in _PIECE.finditer(text):
        try:
            plain = (arrays and _OF_ARRAYS.get(match[0])) or _respell_piece(match)
        except FormulaError as error:
            raise FormulaError(error.reason, typed, match.start()) from None
        parts += [text[done : match.start()], plain]
        start = length + match.start() - done
        length, done = start + len(plain), match.end()
        pieces.append((start, length, *match.span()))
    return Plain(typed, "".join(parts) + text[done:], pieces)


def without_full_stop(text: str) -> str:
    core = text.rstrip()
    return core[:-1] if core.endswith(".") and not core.endswith("..") else text


def _without_delimiters(text: str) -> str:
    """The text with spaces for the dollar signs around it, so that positions hold."""
    core = text.strip()
    for left, right in _DELIMITERS.items():
        if core.startswith(left) and core[len(left) :].endswith(right):
            return " " * (text.index(left) + len(left)) + core[len(left) : -len(right)]
    return text


def _respell_piece(match: re.Match[str]) -> str:
    kind = match.lastgroup
    piece = match[kind or 0]
    match kind:
        case "eaten":
            raise FormulaError('Python has eaten a backslash; use a raw string, as in r"\\frac"')
        case "log":
            return f" log_{BREAK}"
        case "subscript" | "lowered":
            name = re.findall(r"\w+", _characters(piece.replace("∞", "inf")))[-1].translate(
                SPELL_GREEK
            )
            return f"_{name}{BREAK}"
        case "degree":
            return f"{ROOT}[{_characters(piece)}]"
        case "raised":
            return "^{" + _characters(re.sub("[·˙⋅]", ".", piece).replace("ᐟ", "/")) + "}"
        case "vulgar":
            whole = f"{match['mixed']}+" if match["mixed"] else ""
            return f"({whole}{_characters(piece)})"
        case "styled":
            name = _command(piece[1:]) if piece[0] == "\\" else _characters(piece)
            subscripted = match.string.startswith("_", match.end())
            return f" {name} " if name in FUNCTIONS else BREAK + name + BREAK * (not subscripted)
        case "bar":
            return " abs(" if "l" in piece else ")"
        case "matrix":
            return MATRIX if "begin" in piece else MATRIX_END
        case "based":
            return " log"
        case "root":
            return ROOT
        case "command":
            return _command(piece)
    return _characters(piece)


def _command(name: str) -> str:
    if name in _COMMANDS:
        return _COMMANDS[name]
    if name in FUNCTIONS:
        return f" {name}{BREAK}"
    if name in ("top", "odot", "det", "intercal"):
        raise FormulaError(f"\\{name} is for arrays, but {NO_ARRAYS}")
    raise FormulaError(f"the LaTeX command \\{name[:40]} is not known")


def _characters(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _character(character: str) -> str:
    if character in _SIGNS:
        return _SIGNS[character]
    category = unicodedata.category(character)
    if category == "Pd":
        return "-"
    if category == "Cf" or "\ufe00" <= character <= "\ufe0f":  # invisible
        return ""
    if category == "No" and not unicodedata.decomposition(character).startswith(("<s", "<f")):
        raise FormulaError(f"{character} has no meaning in a formula")
    return "".join(_SIGNS.get(c, c) for c in unicodedata.normalize("NFKC", character))


def canonical_name(name: str) -> str:
    """The one spelling of a name.

    >>> canonical_name("θ"), canonical_name("x₁"), canonical_name("x_{1}")
    ('theta', 'x_1', 'x_1')
    """
    if name.isascii() and name.isidentifier():
        return name
    try:
        return respell(name).text.replace(BREAK, "").translate(SPELL_GREEK)
    except FormulaError:
        return name
