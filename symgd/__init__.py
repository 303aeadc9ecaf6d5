"""Minimize, fit and check formulas, with gradients derived and compiled for you."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symgd.comparison import compare as compare
    from symgd.exercises.analysis import analyze as analyze
    from symgd.exercises.derivation import derive as derive
    from symgd.exercises.derivatives import check_derivative as check_derivative
    from symgd.exercises.explanation import explain as explain
    from symgd.exercises.grade import grade as grade
    from symgd.exercises.minima import check_minimum as check_minimum
    from symgd.exercises.steps import check_steps as check_steps
    from symgd.fitting.fit import fit as fit
    from symgd.fitting.result import Fit as Fit
    from symgd.formula import Formula as Formula
    from symgd.optimize import maximize as maximize
    from symgd.optimize import minimize as minimize
    from symgd.plots import animate as animate
    from symgd.plots import plot as plot
    from symgd.reading.text import FormulaError as FormulaError
    from symgd.result import History as History
    from symgd.result import Result as Result
    from symgd.result import Status as Status
    from symgd.sweeps import Sweep as Sweep
    from symgd.sweeps import sweep as sweep
    from symgd.testing.gradient_check import check_gradient as check_gradient
    from symgd.verdict import Verdict as Verdict

__version__ = "0.1.0"

# Each name is imported on first use, so that a command loads only what it runs.
_HOMES = {
    "Formula": "formula",
    "FormulaError": "reading.text",
    "Verdict": "verdict",
    "check_derivative": "exercises.derivatives",
    "analyze": "exercises.analysis",
    "derive": "exercises.derivation",
    "explain": "exercises.explanation",
    "grade": "exercises.grade",
    "check_steps": "exercises.steps",
    "check_minimum": "exercises.minima",
    "check_gradient": "testing.gradient_check",
    "History": "result",
    "Result": "result",
    "Status": "result",
    "minimize": "optimize",
    "fit": "fitting.fit",
    "Fit": "fitting.result",
    "maximize": "optimize",
    "sweep": "sweeps",
    "Sweep": "sweeps",
    "compare": "comparison",
    "plot": "plots",
    "animate": "plots",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("rules", "testing"):
        return import_module(f"symgd.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'symgd' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"symgd.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, "rules", "testing"]
