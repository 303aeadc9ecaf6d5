"""Hypothesis strategies for formulas and points, and the assertion that uses them."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from symgd.arithmetic.floats import Array
from symgd.formula import Formula, as_formula
from symgd.testing.array_grammar import ArrayText
from symgd.testing.gradient_check import Inspection
from symgd.testing.grammar import FUNCTIONS, patterns, random_text
from symgd.testing.samples import candidates, scales, scattered
from symgd.variables import Bounds, read_shapes

LARGEST_SIZE = 60
_FEW = 12  # variables; more are drawn as one number for all

_COORDINATES = st.one_of(
    st.integers(-10, 10).map(float),
    st.builds(
        lambda digits, power: float(f"{digits}e{power - 1}"),
        st.integers(-99, 99),
        st.integers(-4, 4),
    ),
)


def formulas(
    variables: Sequence[str] | str | None = None,
    *,
    shapes: Mapping[str, Any] | None = None,
    functions: Sequence[str] | None = None,
    max_size: int = 8,
) -> st.SearchStrategy[Formula]:
    """A strategy for formulas of up to `max_size` steps, each smooth at some point.

    They use arithmetic, whole powers and the `functions` named: by default all that symgd has.
    The variables are x and y unless named. Given the `shapes` of some vectors and matrices, the
    formulas are in matrix notation, with some data in their `params`.

    >>> from hypothesis import find
    >>> find(formulas(functions=["sin"]), lambda f: "sin" in str(f))
    Formula('sin(x)')
    """
    arrays = read_shapes(shapes)
    names = Formula("0", ("x", "y") if variables is None and not arrays else variables).variables
    known = dict.fromkeys(names, ()) | arrays
    if any(len(shape) > 2 or 1 in shape for shape in arrays.values()):
        raise ValueError("formulas take vectors and matrices, with sizes from 2 up")
    calls = patterns(FUNCTIONS if functions is None else functions)
    if not known or not 0 <= max_size <= LARGEST_SIZE:
        raise ValueError(f"formulas need a variable, and a max_size from 0 to {LARGEST_SIZE}")
    everywhere = np.full(sum(map(math.prod, known.values())), np.inf)
    probes = list(islice(candidates(-everywhere, everywhere), 12))

    @st.composite
    def formula(draw: st.DrawFn) -> Formula:
        def choose(options: Sequence[Any]) -> Any:
            return draw(st.sampled_from(options))

        size = draw(st.integers(0, max_size))
        if not arrays:
            return Formula(random_text(choose, names, calls, size), names)
        writer = ArrayText(choose, known, calls)
        return Formula(writer.of((), size), known, params=writer.params, shapes=arrays)

    return formula().filter(lambda f: any(_is_smooth(f, x) for x in probes))


def points(formula: Any, *, bounds: Bounds | None = None) -> st.SearchStrategy[Array]:
    """A strategy for points across scales where `formula` is finite and has no kink.

    A point is an array in the order of the formula's variables.

    >>> from hypothesis import find
    >>> (x,) = find(points("log(x) + abs(x - 1)"), lambda x: True)
    >>> bool(0 < x != 1)
    True
    """
    f = as_formula(formula, bounds)
    low, high = f.layout.bounds(bounds)
    known = scattered(lambda x: _is_smooth(f, x), low, high, 4)
    if not known:
        raise ValueError(f"found no point where {f} is finite and smooth; narrow the bounds")
    return _points(lambda x: _is_smooth(f, x), known, low, high)


def _is_smooth(f: Formula, x: Array) -> bool:
    value, gradient = f.objective.value_and_gradient(x)
    if not np.isfinite([value, *gradient]).all():
        return False
    step = 1e-9 * scales(x, x - 1, x + 1) * np.linspace(1, 2, len(x))
    with np.errstate(all="ignore"):
        return all(
            np.allclose(
                np.hstack(f.objective.value_and_gradient(near)),
                [value, *gradient],
                rtol=1e-4,
                atol=1e-6,
            )
            for near in (x - step, x + step)
        )


def _points(
    usable: Callable[[Array], bool], known: Sequence[Array], low: Array, high: Array
) -> st.SearchStrategy[Array]:
    """Plain points that are usable; else one near a `known` point, so that no draw is wasted."""
    count = len(low) if len(low) <= _FEW else 1

    @st.composite
    def point(draw: st.DrawFn) -> Array:
        x: Array = np.resize([draw(_COORDINATES) for _ in range(count)], len(low))
        if ((low <= x) & (x <= high)).all() and usable(x):
            return x
        centre = known[draw(st.integers(0, len(known) - 1))]
        shares = np.resize([draw(st.floats(-0.5, 0.5, width=32)) for _ in range(count)], len(low))
        x = np.clip(centre * (1 + shares), low, high)
        return x if usable(x) else centre.copy()

    return point()


def assert_gradient(
    f: Any,
    gradient: Any = None,
    *,
    at: Any = None,
    bounds: Bounds | None = None,
    n: int | None = None,
    hessian: Any = None,
    max_examples: int = 50,
) -> None:
    """Raise AssertionError unless `gradient` is shown to be right. See `symgd.check_gradient`.

    Hypothesis also tries whole numbers, zeros and ties, and shrinks a failure to a simple point.
    The run is the same each time.

    >>> assert_gradient("x^2 y", ["2xy", "x^2"])
    >>> assert_gradient(lambda v: abs(v[0] + 4), lambda v: [1.0], n=1)
    Traceback (most recent call last):
    AssertionError: wrong: the gradient's component for x[0] is 1 at x[0] = -5, but differences
    give -1...
    """
    __tracebackhide__ = True
    inspection = Inspection(f, gradient, hessian, at, bounds, n)

    def failure(x: Array) -> Any:
        failures = (inspection.failure(claim, x) for claim in inspection.claims)
        return next(filter(None, failures), None)

    verdict = inspection.verdict()
    if inspection.points and at is None:
        search = settings(
            max_examples=max_examples,
            derandomize=True,
            database=None,
            phases=[Phase.generate, Phase.shrink],
            suppress_health_check=list(HealthCheck),
        )
        strategy = _points(inspection.inside, inspection.points, inspection.low, inspection.high)
        with suppress(NoSuchExample):
            simplest = find(strategy, lambda x: failure(x) is not None, settings=search)
            verdict = inspection.explain(failure(simplest))
    if not verdict:
        raise AssertionError(repr(verdict))
