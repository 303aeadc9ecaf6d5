"""`Rule`, and how running its `step` on symbols turns it into equations."""

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

from symgd.formula import Formula
from symgd.graph.nodes import ZERO, Node, Operand, as_node, substitute, symbol
from symgd.report import show_list, suggestion

X, G, T = symbol("x"), symbol("g"), symbol("t")
_BELOW_ONE = ("momentum", "rho", "beta1", "beta2")
_NOT_NEGATIVE = (
    "lr",
    "eps",
    "weight_decay",
    "momentum_decay",
    "min_step",
    "max_step",
    "grow",
    "shrink",
)


class State:
    """A rule's named values for one variable. `t` is the step number, from 1.

    Reading a name before assigning to it gives its value from the step before, which starts at 0.
    """

    t = T
    _equations: list[tuple[str, Node]]
    _carried: list[str]

    def __init__(self) -> None:
        vars(self).update(_equations=[], _carried=[])

    def __getattr__(self, name: str) -> Node:
        if name.startswith("_"):
            raise AttributeError(name)
        self._carried.append(name)
        vars(self)[name] = previous(name)
        return previous(name)

    def __setattr__(self, name: str, value: Operand) -> None:
        if name in ("x", "g", "t") or name in dict(self._equations):
            raise ValueError(
                f"cannot set s.{name}: a name is set once a step, and x, g and t are taken"
            )
        self._equations.append((name, as_node(value)))
        vars(self)[name] = symbol(name)


def previous(name: str) -> Node:
    return symbol(f"{name}_prev")


class Rule:
    """An update rule: settings as class attributes, and one `step` for one variable.

    `step` runs once, on symbols, so it uses the functions of `symgd.rules`, and `where` for `if`.

    >>> from symgd import minimize, rules
    >>> class SignDescent(rules.Rule):
    ...     lr = 0.25
    ...     def step(self, s, x, g):
    ...         return x - self.lr * rules.sign(g)
    >>> minimize("(x-1)^2", 0, SignDescent(lr=0.5), steps=2).x
    array([1.])
    """

    def __init__(self, /, **settings: Any) -> None:
        defaults = self.defaults()
        check_names(self.name(), settings, defaults)
        for name, value in settings.items():
            setattr(self, name, _checked(name, value, defaults[name]))

    def step(self, s: State, x: Node, g: Node) -> Node:
        """The next value of a variable `x` whose partial derivative is `g`."""
        raise ValueError(f"{type(self).__name__} needs a method step(self, s, x, g)")

    def start(self) -> dict[str, Operand]:
        """The first values of any state that does not start at 0."""
        return {}

    def probe(self, s: State, x: Node) -> Node:
        """Where the gradient is taken."""
        return x

    def stable_rate(self, curvature: float) -> float | None:
        """The `lr` past which the rule diverges on a parabola with this second derivative."""
        return None

    @classmethod
    def name(cls) -> str:
        return cls.__name__.lower()

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {
            name: value
            for base in reversed(cls.__mro__)
            for name, value in vars(base).items()
            if not name.startswith("_") and (value is None or isinstance(value, Real | str))
        }

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.defaults()}

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
        return f"{type(self).__name__}({settings})"


def check_names(method: str, settings: dict[str, Any], known: Any) -> None:
    for name in settings:
        if name not in known:
            meant = {"learning_rate": "lr", "rate": "lr", "epsilon": "eps"}.get(name, name)
            options = "steps max_steps tol seed bounds constraints params shapes assume"
            hint = suggestion(meant, [*known, *options.split()])
            raise ValueError(
                f"{method} has no setting {name!r} "
                f"(it has {show_list(list(known)) or 'none'}){hint}"
            )


def _checked(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, bool):
        if value not in (True, False):
            raise ValueError(f"{name} must be True or False, not {value!r}")
        return bool(value)
    if name == "eps_placement" and value not in ("inside", "outside"):
        hint = suggestion(str(value), ("inside", "outside"))
        raise ValueError(f"eps_placement must be 'inside' or 'outside', not {value!r}{hint}")
    if isinstance(default, str) or (value is None and default is None):
        return value
    return checked_number(name, value)


def checked_number(name: str, value: Any) -> Any:
    """A numeric setting as a float or, for a rate that changes with the step, a Formula in t."""
    schedule = None
    if not isinstance(value, Real):
        if not (isinstance(value, str | Formula) or hasattr(value, "free_symbols")):
            raise ValueError(f"{name} must be a number, not {value!r}")
        schedule = Formula(value)
        if schedule.variables not in ((), ("t",) * (name == "lr")):
            allowed = "a number, or a formula in the step number t" if name == "lr" else "a number"
            raise ValueError(f"{name} must be {allowed}, not {schedule}")
    first = float(schedule.fun(1) if schedule else value)
    if name in _BELOW_ONE and not 0 <= first < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, not {value}")
    if name in _NOT_NEGATIVE and first < 0:
        raise ValueError(
            f"{name} must not be negative; did you mean {-first:g}? To climb, use maximize"
        )
    if not math.isfinite(first):
        raise ValueError(f"{name} must be finite, not {first}" + " at t = 1" * bool(schedule))
    return schedule if schedule and schedule.variables else first


@dataclass(frozen=True)
class Trace:
    """A rule as graphs in x, g, t, its settings, and each state's `previous` value."""

    settings: dict[Node, float]
    start: dict[str, Node]  # the state that one step hands to the next
    probe: Node
    equations: list[tuple[str, Node]]  # in order, each may use the earlier names; the last is x

    @cached_property
    def results(self) -> dict[str, Node]:
        """The equations with the earlier names put in."""
        known: dict[Node, Node] = {}
        results = {}
        for name, node in self.equations:
            results[name] = known[symbol(name)] = substitute([node], known)[0]
        return results


def trace(rule: Rule) -> Trace:
    traced, state, settings = copy.copy(rule), State(), {}
    for name, value in rule.settings.items():
        if isinstance(value, Formula):
            setattr(state, name, value.written)
        elif isinstance(value, Real) and not isinstance(value, bool):
            settings[symbol(name)] = float(value)
        elif value is None and name == "lr":
            raise ValueError(f"{rule.name()} needs a learning rate here: give lr")
        else:
            continue
        vars(traced)[name] = symbol(name)
    try:
        probe = traced.probe(state, X)
        x = as_node(traced.step(state, X, G))
    except (TypeError, AttributeError) as error:
        raise ValueError(
            f"{type(rule).__name__}.step must return the new x, built from operators and the "
            f"functions of symgd.rules: {error}"
        ) from error
    assigned = dict(state._equations)
    for name in state._carried:
        if name not in assigned:
            raise ValueError(
                f"the rule reads s.{name} but never sets it{suggestion(name, assigned)}"
            )
    for name in assigned.keys() & {node.data for node in settings}:
        raise ValueError(f"{name} is both a setting of the rule and a name in its state")
    first = {
        symbol(name): substitute([node], {T: as_node(1)})[0]
        for name, node in assigned.items()
        if name in rule.settings
    }
    given = traced.start()
    start = {
        name: substitute([as_node(given.get(name, ZERO))], first)[0] for name in state._carried
    }
    return Trace(settings, start, probe, [*state._equations, ("x", x)])
