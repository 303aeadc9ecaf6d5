"""From the graph to sympy: expressions to read, and functions through `sympy.lambdify`."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from symgd.arithmetic.floats import ARRAYS, to_float
from symgd.arithmetic.precise import in_context
from symgd.graph import ops
from symgd.graph.nodes import (
    ADD,
    DIV,
    EQUAL,
    LOG,
    LONGEST_FOLD,
    MUL,
    NEG,
    NUMBER,
    ONE,
    POW,
    SUB,
    SYMBOL,
    WHERE,
    ZERO,
    Node,
    Op,
    walk,
)
from symgd.graph.tape import Arithmetic, Tape, implementation

LARGEST_TREE = 2_000_000
_SMALL_TREE = 20  # parts; on more, sympy's time to simplify a call can double with each level
_CHAINS = {ADD: ADD, SUB: ADD, MUL: MUL, DIV: MUL, ops.MAX: ops.MAX, ops.MIN: ops.MIN}
# sympy works these out in full at a number, however many digits that takes.
_EXPANDED = {ops.GAMMA, ops.LOGGAMMA, ops.POLYGAMMA}
_LARGEST_EXPANDED = 200


def to_sympy(roots: Sequence[Node], symbols: Mapping[str, Any] = {}) -> list[Any]:
    """Each root as a sympy expression. A name that is not in `symbols` becomes a plain Symbol.

    A number that sympy would take too long over is wrapped in `UnevaluatedExpr`.

    >>> from symgd.graph.nodes import symbol
    >>> to_sympy([(2 * symbol("x")) ** 10**10, ops.CBRT(symbol("x"))])
    [(2*x)**10000000000, Abs(x)**(1/3)*sign(x)]
    """
    import sympy

    order = walk(roots)
    uses = Counter([*roots, *(arg for node in order for arg in node.args)])
    inner = {arg for node in order for arg in node.args if uses[arg] == 1 and _joins(node, arg)}
    sizes = _tree_sizes(order)
    exprs: dict[Node, Any] = {}
    try:
        for node in order:
            if node.op is NUMBER:
                expr = sympy.Rational(node.data.numerator, node.data.denominator)
            elif node.op is SYMBOL:
                expr = _symbol(node.data, symbols)
            elif node in inner:
                continue
            elif node.op is LOG and _is_guarded_base(node.args[0]):
                expr = sympy.log(exprs[node.args[0].args[2]])
            else:
                op = _CHAINS.get(node.op, node.op)
                args = _links(node, exprs) if node.op in _CHAINS else [exprs[a] for a in node.args]
                small = sizes[node] <= _SMALL_TREE or all(arg.is_Atom for arg in args)
                expr = _apply(op, args, evaluate=small and len(args) < 9)
            exprs[node] = expr
    except RecursionError:
        raise ValueError("the formula is nested too deeply for sympy") from None
    return [exprs[root] for root in roots]


def _is_guarded_base(node: Node) -> bool:
    """Whether this is the base in the slope a^b log(a), kept from 0 only for the sake of floats."""
    if node.op is not WHERE or node.args[1] is not ONE or node.args[0].op is not EQUAL:
        return False
    power, other = node.args[0].args
    return other is ZERO and power.op is POW and power.args[0] is node.args[2]


def _joins(node: Node, arg: Node) -> bool:
    return node.op in _CHAINS and _CHAINS[node.op] is _CHAINS.get(arg.op)


def _links(top: Node, exprs: Mapping[Node, Any]) -> list[Any]:
    """All the terms of a run of sums, or the like, since sympy sorts them again at each call."""
    links, stack = [], [(top, False)]
    while stack:
        node, inverted = stack.pop()
        if node in exprs:
            expr = exprs[node]
            links.append(expr if not inverted else -expr if _CHAINS[top.op] is ADD else 1 / expr)
        else:
            a, b = node.args
            stack += [(b, inverted != (node.op is SUB or node.op is DIV)), (a, inverted)]
    return links


def _tree_sizes(order: Sequence[Node]) -> dict[Node, int]:
    """About how many parts each node has in sympy, which repeats what the graph shares."""
    sizes: dict[Node, int] = {}
    for node in order:
        copies = 2 if node.op in (ops.CBRT, ops.ODD_POWER) else 1
        sizes[node] = 1 + copies * sum(sizes[arg] for arg in node.args)
        if sizes[node] > LARGEST_TREE + 4 * len(order):
            raise ValueError(f"as a sympy expression this would have over {LARGEST_TREE:,} parts")
    return sizes


def _is_unwieldy(op: Op, args: Sequence[Any]) -> bool:
    """Whether sympy must be kept from working this step out, as judged in floats."""
    if op in _CHAINS or op in (NEG, WHERE, ops.SUM, ops.ELEMENT):
        return False
    values = [_approximately(arg) for arg in args]
    if op in _EXPANDED or op.foreign:
        return any(value and abs(value) > _LARGEST_EXPANDED for value in values)
    with np.errstate(all="ignore"):
        return None not in values and not np.isfinite(implementation(op, ARRAYS)(*values))


def _approximately(expr: Any) -> float | None:
    """The value of a real number. What is held stays unknown, so this is always quick."""
    value = expr.evalf(5) if getattr(expr, "is_number", False) else None
    return float(value) if value is not None and value.is_Number else None


def _held(expr: Any) -> Any:
    import sympy

    return sympy.UnevaluatedExpr(expr) if getattr(expr, "is_number", False) else expr


def _symbol(name: str, symbols: Mapping[str, Any]) -> Any:
    import sympy

    if name in symbols:
        return symbols[name]
    entry = re.fullmatch(r"(.+?)((?:\[-?\d+\])+)", name)
    if entry and isinstance(symbols.get(entry[1]), sympy.IndexedBase):
        return symbols[entry[1]][tuple(map(int, re.findall(r"-?\d+", entry[2])))]
    return sympy.Symbol(name)


def _apply(op: Op, args: Sequence[Any], evaluate: bool) -> Any:
    import sympy

    if _is_unwieldy(op, args):
        args = [*map(_held, args)]
    if op.foreign:
        return op.foreign("sympy")(*args)
    try:
        form = _forms(evaluate).get(op.name)
        return form(*args) if form else getattr(sympy, op.name)(*args, evaluate=evaluate)
    except (TypeError, ValueError):  # sympy refuses to compare what is not real
        if op in (ops.MAX, ops.MIN, ops.RELU):
            return sympy.nan
        if op.name in ("less", "less_equal"):
            return sympy.false
        raise


def _power(base: Any, exponent: Any) -> Any:
    import sympy

    if exponent.is_even and base.is_Mul:  # an even power of an odd root has no use for its sign
        sizes = {part.as_base_exp()[0] for part in base.args}
        signs = [part for part in base.args if isinstance(part, sympy.sign)]
        base /= sympy.Mul(*[s for s in signs if sympy.Abs(*s.args, evaluate=False) in sizes])
    return sympy.Pow(base, _held(exponent) if _too_long(base, exponent) else exponent)


def _too_long(base: Any, exponent: Any) -> bool:
    """Whether sympy would multiply this power out into a number of very many digits."""
    import sympy

    if not exponent.is_Rational:
        return False
    bits = 0
    for factor in sympy.Mul.make_args(base):
        root, power = factor.as_base_exp()
        if root.is_Rational and power.is_Rational:
            bits += (max(abs(root.p), root.q).bit_length() - 1) * abs(power.p)
    return bool(bits * abs(exponent.p) > LONGEST_FOLD)


def _exp(x: Any) -> Any:
    import sympy

    def tamed(term: Any) -> Any:  # sympy turns exp(n*log(b)) into b**n
        n, rest = term.as_coeff_Mul()
        logs = [part for part in sympy.Mul.make_args(rest) if isinstance(part, sympy.log)]
        return _held(n) * rest if any(_too_long(log.args[0], n) for log in logs) else term

    return sympy.exp(sympy.Add(*map(tamed, sympy.Add.make_args(x))))


@cache
def _forms(evaluate: bool) -> dict[str, Callable[..., Any]]:
    """The ops that sympy lacks, or names otherwise, or is slow to `evaluate` on a large tree."""
    import sympy

    sign = partial(sympy.sign, evaluate=evaluate)

    def size(x: Any) -> Any:
        # Taking x for complex, sympy would write |exp(x)| as exp(re(x)).
        expr = sympy.Abs(x, evaluate=evaluate)
        if evaluate and expr.has(sympy.re, sympy.im, sympy.arg):
            return sympy.Abs(x, evaluate=False)
        return expr

    def where(condition: Any, a: Any, b: Any) -> Any:
        rest = b.args if isinstance(b, sympy.Piecewise) else [(b, True)]
        return sympy.Piecewise((a, condition), *rest, evaluate=evaluate)

    def element(array: Any, *place: Any) -> Any:
        return (sympy.IndexedBase(array) if array.is_Symbol else array)[place]

    return {
        "add": sympy.Add,
        "mul": sympy.Mul,
        "neg": lambda x: -x,
        "pow": _power,
        "less": partial(sympy.Lt, evaluate=evaluate),
        "less_equal": partial(sympy.Le, evaluate=evaluate),
        "equal": partial(sympy.Eq, evaluate=evaluate),
        "and": partial(sympy.And, evaluate=evaluate),
        "or": partial(sympy.Or, evaluate=evaluate),
        "not": partial(sympy.Not, evaluate=evaluate),
        "where": where,
        "pi": lambda: sympy.pi,
        "undefined": lambda: sympy.nan,
        "exp": _exp,
        "expm1": lambda x: _exp(x) - 1,
        "length": sympy.sqrt,
        "log1p": lambda x: sympy.log(1 + x),
        "log2": lambda x: sympy.log(x, 2),
        "log10": lambda x: sympy.log(x, 10),
        "sigmoid": lambda x: 1 / (1 + _exp(-x)),
        "softplus": lambda x: sympy.log(1 + _exp(x)),
        "logaddexp": lambda a, b: sympy.log(_exp(a) + _exp(b)),
        "cbrt": lambda x: sign(x) * sympy.cbrt(size(x)),
        "hypot": lambda a, b: sympy.sqrt(a**2 + b**2),
        "even_power": lambda x, p: _power(size(x), p),
        "odd_power": lambda x, p: sign(x) * _power(size(x), p),
        "abs": size,
        "ceil": sympy.ceiling,
        "relu": lambda x: sympy.Max(x, 0, evaluate=evaluate),
        "max": partial(sympy.Max, evaluate=evaluate),
        "min": partial(sympy.Min, evaluate=evaluate),
        "sum": lambda body, index, first, last: sympy.Sum(body, (index, first, last)),
        "element": element,
    }


def lambdify(roots: Sequence[Node], inputs: Sequence[Node], modules: Any) -> Callable[..., Any]:
    """A function from one argument for each input to the list of the roots' values.

    For "numpy", "scipy", "mpmath" and "jax" it is one line for each step of the graph, with
    symgd's own meaning of each op. Other `modules` get the expressions of `to_sympy`.

    >>> from symgd.graph.nodes import symbol
    >>> x = symbol("lambda")
    >>> [float(value) for value in lambdify([x**2, ops.CBRT(x)], [x], "numpy")(-8)]
    [64.0, -2.0]
    """
    import sympy

    # No name of the user's reaches the generated code.
    names = {node: sympy.Symbol(f"x{k}") for k, node in enumerate(inputs)}
    arguments = list(names.values())
    library = _library(modules)
    if library is None:
        exprs = to_sympy(roots, {node.data: name for node, name in names.items()})
        try:
            return sympy.lambdify(arguments, exprs, modules)  # type: ignore[no-any-return]
        except (NameError, TypeError) as error:
            raise ValueError(f"modules is numpy, mpmath, jax or the like: {error}") from error

    arithmetic, convert, broadcast = library
    tape = Tape(inputs, roots)
    calls = {op: f"op{k}_{re.sub('[^a-z0-9]', '', op.name)}" for k, op in enumerate(tape.ops)}
    namespace = {name: implementation(op, arithmetic) for op, name in calls.items()}
    namespace |= {"real": convert, "number": lambda k: arithmetic.number(tape.numbers[k])}
    steps = [sympy.Function("real")(argument) for argument in arguments]
    steps += [sympy.Function("number")(k) for k in range(len(tape.numbers))]
    slots = sympy.symbols(f"t:{len(steps) + len(tape.steps)}", seq=True)
    steps += [sympy.Function(calls[op])(*[slots[k] for k in args]) for op, args in tape.steps]
    function = sympy.lambdify(
        arguments,
        [slots[k] for k in tape.results],
        [namespace],
        cse=lambda results: (list(zip(slots, steps, strict=True)), results),
    )

    @np.errstate(all="ignore")
    def evaluate(*point: Any) -> list[Any]:
        return broadcast(function(*point), point)

    return evaluate


def _broadcast(library: Any, results: list[Any], point: Sequence[Any]) -> list[Any]:
    """Every result in the shape of the inputs, though some may be constants."""
    shape = np.broadcast_shapes(*map(np.shape, point))
    return [y if np.shape(y) == shape else library.full(shape, y) for y in results]


def library_name(modules: Any) -> str | None:
    """The one library that `modules` names, if it names only one."""
    listed = modules if isinstance(modules, list | tuple) else [modules or "numpy"]
    names = {str(getattr(module, "__name__", module)).partition(".")[0] for module in listed}
    return "numpy" if names <= {"numpy", "scipy"} else names.pop() if len(names) == 1 else None


def _library(
    modules: Any,
) -> tuple[Arithmetic[Any], Callable[[Any], Any], Callable[..., list[Any]]] | None:
    """The arithmetic that `modules` names, and how its arguments and its results are converted."""
    name = library_name(modules)
    if name == "numpy":
        return ARRAYS, _unmasked, partial(_broadcast, np)
    if name == "mpmath":
        import mpmath

        return in_context(mpmath.mp), mpmath.mp.convert, lambda results, point: results
    if name == "jax":
        import jax.numpy

        return JAX, lambda x: jax.numpy.asarray(x) * 1.0, partial(_broadcast, jax.numpy)
    return None


def _unmasked(x: Any) -> Any:
    return (np.ma.filled(x.astype(float), np.nan) if np.ma.isMA(x) else np.asarray(x, float))[()]


def _jax_function(op: Op) -> Callable[..., Any] | None:
    import jax
    import jax.numpy as jnp
    import jax.scipy.special

    if not op.partials:
        return ARRAYS.function(op)
    if op is ops.LOGGAMMA:
        return lambda x: jnp.where(x >= 0, jax.scipy.special.gammaln(x), jnp.nan)
    if not op.foreign and op is not ops.POLYGAMMA:  # JAX's polygamma is for x > 0 only
        name = op.numpy or op.name
        return getattr(jnp, name, None) or getattr(jax.scipy.special, name, None)
    in_numpy = np.errstate(all="ignore")(implementation(op, ARRAYS))

    def call_back(*args: Any) -> Any:
        shape = jax.eval_shape(lambda *values: sum(values), *args)

        def compute(*values: Any) -> Any:
            return np.asarray(in_numpy(*[np.asarray(v, float) for v in values]), shape.dtype)

        return jax.pure_callback(compute, shape, *args, vmap_method="sequential")

    return call_back


JAX: Arithmetic[Any] = Arithmetic(to_float, _jax_function)
