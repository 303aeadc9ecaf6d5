"""The answer to "is this right?"."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from symgd.report import Block, Reportable, plain


@dataclass(frozen=True, repr=False)
class Verdict(Reportable):
    """The outcome of a check. It is truthy only when `correct` is True; None means undecided.

    >>> from symgd import check_derivative
    >>> verdict = check_derivative("(x-3)^4", "4(x-3)")
    >>> verdict.correct, verdict.mistakes[0]
    (False, 'power_rule')
    """

    correct: bool | None
    message: str
    expected: Any = None
    counterexample: dict[str, float] | None = None
    mistakes: tuple[str, ...] = ()  # likeliest first
    details: Sequence[Block] = field(default=(), compare=False)  # shown under the message

    def __bool__(self) -> bool:
        return self.correct is True

    def report(self) -> Sequence[Block]:
        word = {True: "correct", False: "wrong", None: "undecided"}[self.correct]
        return [f"{word}: {self.message}", *self.details]

    def to_dict(self) -> dict[str, Any]:
        """The fields, as values that strict JSON can hold."""
        return {f.name: plain(getattr(self, f.name)) for f in fields(self) if f.name != "details"}
