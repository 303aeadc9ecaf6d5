"""The sympy objects that stand for one variable: symbols, and q(t) with its derivatives in time."""

import re
from collections.abc import Mapping
from typing import Any


def times_of(own: Any) -> tuple[Any, ...]:
    """The t of a function of time such as q(t), or of one of its derivatives; else nothing."""
    if getattr(own, "is_Derivative", False):
        times = times_of(own.expr)
        in_time = len(times) == 1 and {*times} == {pair[0] for pair in own.variable_count}
        return times if in_time and own.derivative_count.is_Integer else ()
    is_undefined = any(kind.__name__ == "AppliedUndef" for kind in type(own).__mro__)
    return own.args if is_undefined and all(arg.is_Symbol for arg in own.args) else ()


def symbol_name(own: Any) -> str:
    """The name of the variable that a sympy object stands for.

    >>> import sympy
    >>> q = sympy.Function("q")(t := sympy.Symbol("t"))
    >>> [symbol_name(own) for own in (t, q, q.diff(t), q.diff(t, 2))]
    ['t', 'q', 'q_dot', 'q_ddot']
    """
    if getattr(own, "is_Derivative", False) and times_of(own):
        return f"{own.expr.name}_{'d' * int(own.derivative_count)}ot"
    return str(getattr(own, "name", own))


def with_plain_names(text: str, symbols: Mapping[str, Any]) -> str:
    """Text with each q(t) among some symbols, as sympy prints it, replaced by its name."""
    printed = {str(own): name for name, own in symbols.items() if times_of(own)}
    for form in sorted(printed, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W\d]){re.escape(form)}", f"{printed[form]} ", text)
    return text
