"""A formula and its constraints, from text or from sympy, read with the names that they share."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from symgd.graph.nodes import SUB, Node
from symgd.graph.notation import FAMILY, has_notation
from symgd.graph.structure import symbols
from symgd.reading.errors import FormulaError
from symgd.reading.latex_sums import origins_in
from symgd.reading.lowering import free_symbols
from symgd.reading.pasted import SIGMA, SPELL_GREEK
from symgd.reading.relations import refuse_units
from symgd.reading.symbols import symbol_name, with_plain_names
from symgd.reading.text import Notation, Reading, names_alone, read_constraint, read_formula
from symgd.reading.tokens import tokenize

# Signs that mean arrays though none is declared: a list in brackets, a norm, a family.
_OF_ARRAYS = re.compile(
    r"(?<![\w)\]])\[[^][()]*,|matrix\}|‖|\\\||\\l?Vert|\|\|_|[<>=≤≥].*\bfor \w+ in "
)


class Known(NamedTuple):
    """What is known of the names before the texts are read."""

    declared: tuple[str, ...]
    constants: tuple[str, ...]
    dimensions: tuple[tuple[str, int], ...]  # of each array
    in_notation: bool  # whether matrix notation is meant, whatever the texts look like


class Read(NamedTuple):
    """`gaps` holds the left side less the right of each constraint, and `signs` its relation."""

    formula: Reading
    gaps: Sequence[Node] = ()
    signs: Sequence[str] = ()


def read_problem(source: str | Reading, constraints: Sequence[Any], known: Known) -> Read:
    """Text with params is kept for a while, so that new values of those need no new reading."""
    if known.constants and all(isinstance(given, str) for given in (source, *constraints)):
        return _remembered(source, tuple(constraints), known)  # type: ignore[no-any-return]
    return _read(source, constraints, known)


def _read(source: str | Reading, constraints: Sequence[Any], known: Known) -> Read:
    if isinstance(source, Reading) and not constraints:
        return Read(source)
    declared, constants = known.declared, known.constants
    notation = _notation(source, constraints, known)
    beside = set[str]().union(*(_names_alone(given, notation) for given in constraints))
    if isinstance(source, str):
        source = read_formula(
            source, declared, constants=constants, beside=beside, notation=notation
        )
    if not constraints:
        return Read(source)
    names = [*declared, *(source.heading or ()), *(s.data for s in free_symbols(source.root))]
    own_symbols, relations = dict(source.symbols), []
    for given in constraints:
        if isinstance(given, str):
            text, parts = with_plain_names(given, source.symbols), source.parts
            relations += read_constraint(
                text, names, constants=constants, beside=beside, parts=parts, notation=notation
            )
        else:
            from symgd.reading.expressions import lower_constraint

            relations += lower_constraint(given, own_symbols)
    gaps = [_gap(left, right) for left, _, right in relations]
    strangers = {node.data for node in symbols(gaps)} - {*names, *constants}
    strangers -= set() if notation.arrays is None else {"I"}
    refuse_units([given for given in constraints if isinstance(given, str)], strangers)
    if notation.arrays is not None:
        source = source._replace(places=notation.places)
    source = with_symbols(source, own_symbols, gaps) if own_symbols else source
    return Read(source, gaps, [sign for _, sign, _ in relations])


_remembered: Any = lru_cache(maxsize=16)(_read)


def with_symbols(reading: Reading, own: Mapping[str, Any], roots: Sequence[Node]) -> Reading:
    """A reading with the symbols of some graphs from sympy, which may hold matrices."""
    has_arrays = any(some.is_Matrix for some in own.values()) or has_notation(roots)
    places = {} if has_arrays and reading.places is None else reading.places
    return reading._replace(symbols=own, places=places)


def _notation(source: str | Reading, constraints: Sequence[Any], known: Known) -> Notation:
    texts = [given for given in (source, *constraints) if isinstance(given, str)]
    dimensions, arrays = dict(known.dimensions), known.in_notation
    if isinstance(source, Reading):
        dimensions |= {name: len(shape) for name, shape in source.shapes.items()}
        dimensions |= {name: 2 for name, own in source.symbols.items() if own.is_Matrix}
        arrays |= source.places is not None
        texts_only = {name: n for name, n in dimensions.items() if any(name in t for t in texts)}
    else:
        texts_only = dimensions
    arrays = arrays or any(map(_OF_ARRAYS.search, texts)) or not _only_indexed(texts, texts_only)
    origins = None
    if any("\\sum" in text or SIGMA in text or ".." in text for text in texts):
        origins = origins_in(
            [tokenize(t, arrays) for t in texts], {*known.declared, *known.constants}
        )
    return Notation(dimensions if arrays else None, origins)


def _only_indexed(texts: Sequence[str], dimensions: Mapping[str, int]) -> bool:
    """Whether the arrays are vectors that only ever stand before a subscript."""
    if not dimensions:
        return True
    try:
        words = [word.translate(SPELL_GREEK) for text in texts for word in tokenize(text).words]
    except FormulaError:
        return False
    uses = [words[k : k + 3] for k, word in enumerate(words) if word in dimensions]
    plain = all(use[1] == "[" and use[2] != "-" for use in uses)
    return plain and {*dimensions.values()} == {1} and {use[0] for use in uses} == dimensions.keys()


def _names_alone(constraint: Any, notation: Notation) -> set[str]:
    if isinstance(constraint, str):
        return names_alone(constraint, notation.arrays is not None)
    return {symbol_name(own) for own in getattr(constraint, "free_symbols", ())}


def _gap(left: Node, right: Node) -> Node:
    if left.op is FAMILY:
        return FAMILY(SUB(left.args[0], right), *left.args[1:])
    return SUB(left, right)
