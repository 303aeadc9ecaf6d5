"""What may be taken for granted about a name: from `assume=`, or from its sympy symbol."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from symgd.graph.elements import stem
from symgd.report import shorten, show_list, suggestion

Assume: TypeAlias = Mapping[Any, Any]

# Each has sympy's name. A word implies those listed with it.
_WORDS = {
    "positive": ("nonnegative", "nonzero"),
    "negative": ("nonpositive", "nonzero"),
    "nonnegative": (),
    "nonpositive": (),
    "nonzero": (),
    "even": ("integer",),
    "odd": ("integer", "nonzero"),
    "integer": (),
    "real": (),
}


@dataclass(frozen=True)
class Assumption:
    """The words that hold of one name, with all that they imply."""

    words: frozenset[str] = frozenset()

    @classmethod
    def read(cls, given: Any) -> "Assumption":
        """From words such as "positive integer", or a list of them."""
        text = " ".join(map(str, given)) if isinstance(given, list | tuple | set) else str(given)
        words = text.lower().replace("non-", "non").replace(",", " ").split()
        for word in (word for word in words or [""] if word not in _WORDS):
            known = f"(there are {show_list([*_WORDS])}){suggestion(word, _WORDS)}"
            raise ValueError(f"there is no assumption {shorten(word, 40)!r} {known}")
        return cls(frozenset(words).union(*map(_WORDS.__getitem__, words)) - {"real"})

    @classmethod
    def of_symbol(cls, symbol: Any) -> "Assumption":
        facts = symbol.assumptions0
        return cls(frozenset(word for word in _WORDS if facts.get(word)) - {"real"})

    def __or__(self, other: "Assumption") -> "Assumption":
        return Assumption(self.words | other.words)

    def __str__(self) -> str:
        implied = {other for word in self.words for other in _WORDS[word]}
        return " ".join(word for word in _WORDS if word in self.words - implied) or "real"

    @property
    def possible(self) -> bool:
        zero = {"nonnegative", "nonpositive", "nonzero"}
        return not (zero <= self.words or {"even", "odd"} <= self.words)

    @property
    def ends(self) -> tuple[float, float]:
        """The range that a variable keeps to. It is closed, as bounds are."""
        low = 0 if "nonnegative" in self.words else -math.inf
        return low, 0 if "nonpositive" in self.words else math.inf

    def nearby(self, value: Any) -> Any:
        """A value of about the same size that fits. It takes fractions, floats and arrays."""
        words = self.words
        if "even" in words or "odd" in words:
            value = 2 * (value // 2) + ("odd" in words)
        elif "integer" in words:
            value = value // 1
        if "nonzero" in words:
            value = value + (1 + ("even" in words)) * (value == 0)
        value = abs(value) if "nonnegative" in words else value
        return -abs(value) if "nonpositive" in words else value

    def require(self, name: str, values: Any) -> None:
        """Refuse values that do not fit."""
        values = np.ravel(values)
        for value in values[self.nearby(values) != values][:1]:
            raise ValueError(f"{name} is assumed to be {self}, so it cannot be {value:g}")


def assumption_for(name: str, assumptions: Mapping[str, Assumption]) -> Assumption:
    """That of a variable, or of the array that it is an element of."""
    own, of_array = (assumptions.get(key, Assumption()) for key in (name, stem(name)))
    return own | of_array
