"""Which words a bracket holds, and which lie in the body of a sum."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

from symgd.reading.pasted import SPELL_GREEK
from symgd.reading.tokens import CLOSERS, NESTING, is_name

LONGEST_SUBSCRIPT = 100  # words; no more are looked at to tell a subscript from a factor


def covers(bodies: list[range], k: int) -> bool:
    place = bisect_right(bodies, k, key=lambda body: body.start)
    return place > 0 and k in bodies[place - 1]


def words_inside(words: list[str], bracket: int) -> Iterator[str]:
    """The words between a bracket and its partner."""
    depth = 1
    for k in range(bracket + 1, min(bracket + LONGEST_SUBSCRIPT, len(words) - 1)):
        depth += NESTING.get(words[k], 0)
        if depth == 0:
            return
        yield words[k]


def partner(words: Sequence[str], bracket: int) -> int:
    """The place of the word that closes a bracket, or of the last word if none does."""
    depth = 0
    for k in range(bracket, len(words)):
        if (depth := depth + NESTING.get(words[k], 0)) <= 0:
            return k
    return len(words) - 1


def sum_indices(words: list[str]) -> dict[str, list[range]]:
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
