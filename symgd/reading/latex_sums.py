"""Sums as LaTeX writes them, respelled: `∑_{i=1}^n x_i` becomes `∑(i, 1, n) x[i - 1]`."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from symgd.reading.pasted import SIGMA, SPELL_GREEK
from symgd.reading.scopes import partner
from symgd.reading.tokens import Tokens, is_name
from symgd.reading.usage import SPELLED_GREEK

_NEEDS_LIMITS = r"a sum needs its index and both limits, as in \sum_{i=1}^{n}"
_SUBSCRIPTED = re.compile(r"([^\W_]+)_(\w*)")


class _Head(NamedTuple):
    indices: list[str]
    first: list[str]
    last: list[str]
    words: range
    rest: list[str]  # of the last word, as x_i is of ^nx_i


class _Element(NamedTuple):
    name: str
    subscripts: list[list[str]]


def origins_in(texts: Iterable[Tokens], declared: Collection[str]) -> dict[str, int]:
    """For each name that has the index of a sum or a family as a subscript, its first: 0 or 1."""
    lowest: dict[str, int] = {}
    zeros = set()
    for tokens in texts:
        heads = list(_heads(tokens))
        starts = [*((i, head.first) for head in heads for i in head.indices), *_families(tokens)]
        written = [int(words[0]) for _, words in starts if _is_whole(words)]
        firsts: dict[str, int] = {}
        for index, words in starts:
            first = int(words[0]) if _is_whole(words) else min(written, default=1)
            firsts[index] = min(first, firsts.get(index, first))
        zeros |= {
            word[:-2] for word in tokens.words if word.endswith("_0") and word not in declared
        }
        for pieces in _Subscripts(_with_heads(tokens, heads), declared, {}).found.values():
            for name, subscripts in (piece for piece in pieces if isinstance(piece, _Element)):
                for words in subscripts:
                    back = int(words[2]) if words[1:2] == ["-"] and _is_whole(words[2:]) else 0
                    first = min((firsts[word] for word in words if word in firsts), default=1)
                    lowest[name] = min(first - back, lowest.get(name, 1))
    zeros = {name.translate(SPELL_GREEK) for name in zeros}
    return {name: int(first > 0 and name not in zeros) for name, first in lowest.items()}


def with_sums(tokens: Tokens, declared: Collection[str], origins: Mapping[str, int]) -> Tokens:
    tokens = _with_heads(tokens, list(_heads(tokens)))
    changes: dict[int, list[str]] = {}
    for k, pieces in _Subscripts(tokens, declared, origins).found.items():
        changes[k] = []
        for piece in pieces:
            if isinstance(piece, str):
                changes[k].append(piece)
                continue
            shifted = (_less(words, origins[piece.name]) for words in piece.subscripts)
            changes[k] += [piece.name, "[", *[w for some in shifted for w in (",", *some)][1:], "]"]
    found = tokens.respelled(changes)
    for k, word in enumerate(found.words):  # a bracket stands right after its name
        found.starts[k] += word == "[" and found.starts[k] == found.starts[k - 1]
    return found


def _is_whole(words: list[str]) -> bool:
    return len(words) == 1 and words[0].isdigit() and len(words[0]) < 18


def _less(words: list[str], origin: int) -> list[str]:
    if ":" in words:  # both ends count
        start, stop = words[: words.index(":")], words[words.index(":") + 1 :]
        return [
            *(start and _less(start, origin)),
            ":",
            *stop,
            *["+", "1"] * bool(stop and not origin),
        ]
    if _is_whole(words):
        return [str(int(words[0]) - origin)]
    if origin and words[-2:-1] in (["+"], ["-"]) and _is_whole(words[-1:]):
        offset = int("".join(words[-2:])) - origin
        return [*words[:-2], *(["+-"[offset < 0], str(abs(offset))] if offset else [])]
    return [*words, "-", "1"] if origin else words


def _heads(tokens: Tokens) -> Iterator[_Head]:
    words = tokens.words
    for start in (k for k, word in enumerate(words) if word == SIGMA):
        k, parts, rest = start + 1, dict[str, list[str]](), []
        while words[k] in ("_", "^") and words[k] not in parts:
            if words[k + 1] in ("{", "("):
                end = partner(words, k + 1)
                parts[words[k]], k = words[k + 2 : end], min(end + 1, len(words) - 1)
            elif found := re.fullmatch(r"(\d+|[^\W\d](?=\w+_)|[^\W_]+)(\w*)", words[k + 1]):
                parts[words[k]], rest, k = [found[1]], [found[2]] * bool(found[2]), k + 2
                if rest == ["_"]:  # as in ^n_{i=1}
                    words, rest, k = [*words[: k - 1], "_", *words[k:]], [], k - 1
            else:
                break
        below = parts.get("_", [])
        equals = below.index("=") if "=" in below else 0
        names = [word.translate(SPELL_GREEK) for word in below[:equals:2]]
        if not (names and all(map(is_name, names)) and parts.get("^") and below[equals + 1 :]):
            raise tokens.error(_NEEDS_LIMITS, start)
        yield _Head(names, below[equals + 1 :], parts["^"], range(start, k), rest)


def _families(tokens: Tokens) -> Iterator[tuple[str, list[str]]]:
    """The index and the first value of each `i in 0..n`."""
    words = tokens.words
    for k in range(words.index("for") if "for" in words else len(words), len(words)):
        if words[k] == "in" and ".." in words[k:]:
            yield words[k - 1].translate(SPELL_GREEK), words[k + 1 : words.index("..", k)]


def _with_heads(tokens: Tokens, heads: list[_Head]) -> Tokens:
    changes: dict[int, list[str]] = {}
    for head in heads:
        changes |= {k: [] for k in head.words}
        for index in head.indices:
            changes[head.words[0]] += [SIGMA, "(", index, ",", *head.first, ",", *head.last, ")"]
        changes[head.words[-1]] += head.rest
    bound = tokens.indices.union(*(head.indices for head in heads), dict(_families(tokens)))
    words = tokens.words
    for k, word in enumerate(words[:-6]):  # example i, as in x^{(i)} and its feature x_j^{(i)}
        raised = words[k + 1 : k + 7]
        if raised[:3] + raised[4:] == [*"^{()}"] and raised[3] in bound and is_name(word):
            name, _, below = word.partition("_")
            changes |= {j: [] for j in range(k + 1, k + 7)}
            changes[k] = [f"{name}_", "{", raised[3], *[",", below] * bool(below), "}"]
    return replace(tokens.respelled(changes), indices=bound)


class _Subscripts:
    """What each word with a subscript is made of. The names in `known` are arrays."""

    def __init__(self, tokens: Tokens, declared: Collection[str], known: Collection[str]) -> None:
        self._tokens, self._declared, self._known = tokens, declared, known
        self.found: dict[int, list[str | _Element]] = {}
        for k, word in enumerate(tokens.words):
            if k not in self.found and "_" in word[1:] and not word.startswith("log_"):
                self.found[k] = self._pieces(word, k)

    def _pieces(self, word: str, k: int) -> list[str | _Element]:
        words, bound = self._tokens.words, self._tokens.indices
        parts = _SUBSCRIPTED.fullmatch(word.translate(SPELL_GREEK))
        if not parts or parts[0] in self._declared:
            return [word]
        run, below = parts.groups()
        is_one = (
            not self._tokens.plain.is_latex
            or run in self._declared
            or run in SPELLED_GREEK
            or run in self._tokens.plain.styled
        )
        before, name = ([], run) if is_one or not run.isalpha() else ([run[:-1]], run[-1])
        subscripts, rest = list[list[str]](), ""
        if not below and words[k + 1] in ("{", "("):
            end = partner(words, k + 1)
            inside = words[k + 2 : end]
            if name in self._known or not bound.isdisjoint(inside):
                subscripts = [some.split() for some in " ".join(inside).split(",")]
                self.found |= {j: [] for j in range(k + 1, min(end + 1, len(words) - 1))}
        elif own := re.match(f"(?:[{''.join(i for i in bound if len(i) == 1)}0-9](?!_))+", below):
            rest = below[own.end() :]
            if not own[0].isdigit() and (len(rest) < 2 or "_" in rest):
                subscripts = [[letter] for letter in own[0]]
            elif own[0].isdigit() and name in self._known:
                subscripts = [[own[0]]]
        elif below in bound or (name in self._known and below in self._declared):
            subscripts = [[below]]
        if not subscripts:
            return [word]
        after = self._pieces(rest, k) if rest else []
        return [*filter(None, before), _Element(name, subscripts), *after]
