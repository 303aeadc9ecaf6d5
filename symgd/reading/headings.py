"""What stands before a formula: its heading `f(x, y) =`, and its named parts `z = w*x + b;`."""

import re
from itertools import accumulate, pairwise
from typing import NamedTuple

from symgd.reading.functions import FUNCTIONS
from symgd.reading.pasted import canonical_name
from symgd.reading.tokens import NESTING, Tokens, is_name

MOST_PARTS = 1000  # each is read with all the names before it


class Heading(NamedTuple):
    name: str | None
    arguments: tuple[str, ...] | None
    end: int  # the place of the first word after it


def statements(tokens: Tokens) -> list[Tokens]:
    """The named parts, which semicolons end, and last the formula."""
    if ";" not in tokens.plain.text:
        return [tokens]
    depths = list(accumulate(NESTING.get(word, 0) for word in tokens.words))
    ends = [k for k, word in enumerate(tokens.words) if word == ";" and depths[k] <= 0]
    if len(ends) > MOST_PARTS:
        raise tokens.error(f"a formula has {MOST_PARTS:,} named parts at most", ends[MOST_PARTS])
    if ends and ends[-1] == len(tokens.words) - 2:
        raise tokens.error("a ; ends a named part, and the formula must follow it", ends[-1])
    return [tokens.between(a + 1, b) for a, b in pairwise([-1, *ends, len(tokens.words) - 1])]


def check_line_breaks(tokens: Tokens) -> None:
    """Doubt `a = 3` above `x^2`: a line break between factors may be meant to end a part."""
    if "\n" in tokens.plain.text.strip() and not tokens.plain.is_latex:
        for k, (word, after) in enumerate(pairwise(tokens.words[:-1])):
            is_product = re.fullmatch(r"[\w)][\w(]", word[-1] + after[0])
            if is_product and "\n" in tokens.plain.text[tokens.starts[k] : tokens.starts[k + 1]]:
                tokens.doubt("this line may be a factor, or follow a part; write * or ;", k + 1)


def read_heading(tokens: Tokens) -> Heading:
    """A leading `f(x, y) =`, `f =` or `=`."""
    if "=" not in tokens.plain.text or "=" not in tokens.words:
        return Heading(None, None, 0)
    if tokens.words[0] == "=":
        return Heading(None, None, 1)
    name, heading, body = _label(tokens, 0)
    other, arguments, rest = _label(tokens, body)
    if name and other and (heading is None) != (arguments is None):  # z = f(x, y) =
        return Heading(other, heading, rest) if heading else Heading(name, arguments, rest)
    return Heading(name, heading, body)


def _label(tokens: Tokens, start: int) -> Heading:
    """An `f =` or `f(x, y) =` at word `start`."""
    try:
        equals = tokens.words.index("=", start)
    except ValueError:
        return Heading(None, None, start)
    words = tokens.words[start:equals]
    shape = "".join("n" if is_name(word) else word[0] for word in words)
    if shape == "n":
        return Heading(canonical_name(words[0]), None, equals + 1)
    if not re.fullmatch(r"n\(n(,n)*\)", shape) or words[0].lower() in FUNCTIONS:
        return Heading(None, None, start)
    name, heading = canonical_name(words[0]), tuple(map(canonical_name, words[2::2]))
    if name in heading:  # x(x) = ... is a product
        return Heading(None, None, start)
    if len({*heading}) < len(heading):
        raise tokens.error("the heading names a variable twice", start + 1)
    return Heading(name, heading, equals + 1)
