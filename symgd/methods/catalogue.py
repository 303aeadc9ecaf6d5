"""What each method does, for `symgd methods`."""

from collections.abc import Iterable, Sequence
from typing import Any

from symgd.methods.equations import equations
from symgd.methods.method import SOLVERS, choose
from symgd.report import Block, Heading, Math, Reportable
from symgd.rules import RULES

# An update rule describes itself. These are the rest: a summary, then any equations.
_SOLVERS = {
    "auto": ["Picks a solver for the problem, and checks the answer. It takes constraints."],
    "trust-region": ["Newton's method on the exact Hessian, kept within a region of trust."],
    "lm": ["Levenberg-Marquardt, for a sum of squares."],
    "global": ["Branch and bound over intervals, which proves the global minimum within bounds."],
    "newton": ["Newton's method with no safeguard; H is the Hessian.", "x_next = x - lr*H^-1*g"],
    "steepest": ["Steepest descent; a comes from an exact line search.", "x_next = x - a*g"],
    "cg": [
        "Conjugate gradients (Fletcher and Reeves); a comes from an exact line search.",
        "d = -g + |g|^2/|g_prev|^2*d_prev",
        "x_next = x + a*d",
    ],
    "bfgs": ["A quasi-Newton method, which learns the curvature from gradients."],
    "lbfgs": ["BFGS that remembers only its last few steps, for many variables."],
}


class Catalogue(Reportable):
    """The methods named, or all of them, with their defaults and equations.

    >>> Catalogue(["momentum"]).to_dict()["momentum"]["defaults"]
    {'lr': 0.001, 'momentum': 0.9}
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = [choose(name, {}).name for name in names] or [*SOLVERS, *RULES]

    def to_dict(self) -> dict[str, Any]:
        return {name: _entry(name) for name in self.names}

    def report(self) -> Sequence[Block]:
        blocks: list[Block] = [
            "In an update rule, x is one variable, g its partial derivative and t the step number. "
            "A name that ends in _prev is the value from the step before."
        ]
        for name, entry in self.to_dict().items():
            defaults = ", ".join(f"{key}={value}" for key, value in entry["defaults"].items())
            blocks += [Heading(f"{name}({defaults})" if defaults else name), entry["summary"]]
            blocks += [Math(line, lambda: None) for line in entry["equations"]]
        return blocks


def _entry(name: str) -> dict[str, Any]:
    if name in SOLVERS:
        summary, *lines = _SOLVERS[name]
        return {"summary": summary, "defaults": SOLVERS[name], "equations": lines}
    rule = RULES[name]()
    lines = [line.text for line in equations(rule)]
    summary = (rule.__doc__ or "").partition("\n")[0].replace("`", "")
    return {"summary": summary, "defaults": rule.defaults(), "equations": lines}
