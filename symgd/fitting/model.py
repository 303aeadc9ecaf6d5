"""A model joined to its data: which names are columns, and which are parameters."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.row_sums import MOST_PARAMETERS
from symgd.arithmetic.rows import shared_rows
from symgd.assumptions import Assume
from symgd.formula import Formula, Params, Source, declared_names, read_source
from symgd.graph.elements import split_name
from symgd.graph.nodes import ADD, DIV, MUL, NEG, POW, SUB, Node, symbol, walk
from symgd.graph.printing import as_math
from symgd.graph.stable import stabilize
from symgd.graph.structure import symbols
from symgd.reading.lowering import free_symbols
from symgd.reading.problems import Read
from symgd.reading.tables import Columns, Table, match_columns, names_in, read_table
from symgd.reading.text import Reading, canonical_name, names_alone, read_model
from symgd.report import Math, printable, shorten, show_number
from symgd.variables import Layout, to_numbers

SIGMA = "#sigma"
_COPIED_ROWS = 100_000  # longer columns are the caller's own


@dataclass(frozen=True)
class Model:
    """`left = right` on each row of `data`. With no left side, `right` is the loss of a row."""

    left: Node | None
    right: Node
    layout: Layout  # of the parameters
    data: dict[str, Array]  # by name in the model, and SIGMA
    headers: dict[str, str]  # of the same names, where they came from the table
    read: Sequence[Node]  # the sides as they were written
    whole: Formula  # in which the columns count as variables
    source: str
    skipped: dict[str, int]  # how many rows were not used, by cause

    @property
    def rows(self) -> int:
        return len(next(iter(self.data.values())))

    @cached_property
    def parameters(self) -> tuple[Node, ...]:
        return tuple(map(symbol, self.layout.names))

    @cached_property
    def residual(self) -> Node:
        """Observed less predicted, in units of sigma."""
        if self.left is None:
            return self.right
        difference = SUB(self.left, self.right)
        return DIV(difference, symbol(SIGMA)) if SIGMA in self.data else difference

    @property
    def math(self) -> Math:
        sides = [as_math(side) for side in self.read]

        def latex() -> str | None:
            parts = [text for side in sides if (text := side.latex()) is not None]
            return " = ".join(parts) if len(parts) == len(sides) else None

        return Math(" = ".join(side.text for side in sides), latex)

    @property
    def response(self) -> Array | None:
        """The column on the left side, or the first of them."""
        return None if self.left is None else self.data[self.columns_in(self.left)[0]]

    def marks(self) -> list[bytes]:
        """Enough cells to show that a column which was not copied has been written over."""
        return [column[:: 1 + self.rows // 1000].tobytes() for column in self.data.values()]

    def columns_in(self, node: Node) -> tuple[str, ...]:
        return tuple(name.data for name in symbols([node]) if name.data in self.data)

    def evaluate(
        self, nodes: Sequence[Node], x: Array, data: Mapping[str, Array] | None = None
    ) -> Array:
        """The value of each node (first axis) on each row of the model's data, or of other data."""
        data = self.data if data is None else data
        values = np.empty((len(nodes), len(next(iter(data.values())))))
        names, fates = tuple(map(symbol, data)), ("store",) * len(nodes)
        kernel = shared_rows(self.parameters, names, tuple(nodes), fates, len(x))
        kernel(x.tolist(), list(data.values()), list(values), rows=values.shape[1])
        return values

    def sample(self, count: int) -> "Model":
        """The model on at most `count` rows: one at random from each stretch of the table."""
        if self.rows <= count:
            return self
        places = (np.arange(count) + np.random.default_rng(0).random(count)) * (self.rows / count)
        return self.on_rows(places.astype(np.intp))

    def on_rows(self, rows: Any) -> "Model":
        return replace(self, data={name: column[rows] for name, column in self.data.items()})

    def require_defined(self, node: Node, x: Array, what: str, advice: str) -> None:
        """Raise a ValueError that shows the first row on which `node` is not finite."""
        for row in np.flatnonzero(~np.isfinite(self.evaluate([node], x)[0]))[:1]:
            cells = (f"{n} = {show_number(self.data[n][row])}" for n in self.columns_in(node))
            raise ValueError(f"{what} is undefined on the row with {', '.join(cells)}; {advice}")


def join(
    source: Source,
    data: Any,
    *,
    declared: Sequence[str],
    params: Params | None,
    sigma: Any,
    columns: Columns | None,
    sheet: str | None,
    assume: Assume | None,
) -> Model:
    """Read a model and a table, and match them up. `declared` names are parameters."""
    constants, columns = declared_names(params), dict(columns or {})
    wanted = [*names_in(str(source)), *columns.values(), *[sigma] * isinstance(sigma, str)]
    table = read_table(data, wanted=wanted, sheet=sheet)
    aliases, own_symbols = table.aliases(columns), dict[str, Any]()
    assumed = [name for name in declared_names(assume) if name not in aliases]
    read = _sides(source, [*declared, *assumed], constants, aliases, own_symbols)
    names = [[node.data for node in free_symbols(side)] for side in read]
    headers = match_columns(table, names, [*declared, *constants], columns)

    reading = Reading(SUB(*read) if len(read) == 2 else read[0], None, own_symbols)
    whole = Formula(Read(reading, read), params=params, assume=assume)
    *left, right = (stabilize(whole.write_out(side)[0]) for side in whole.companions)
    arrays = {name: table.numbers(header) for name, header in headers.items()}
    if sigma is not None:
        arrays[SIGMA] = _sigmas(sigma, table, columns)
        headers |= {SIGMA: sigma} if isinstance(sigma, str) else {}
    arrays = _complete_rows(arrays, table.source)
    for name in whole.assumptions.keys() & arrays.keys():
        whole.assumptions[name].require(f"the column {name}", arrays[name])
    return Model(
        left=left[0] if left else None,
        right=right,
        layout=_parameters(whole, headers),
        data=arrays,
        headers=headers,
        read=read,
        whole=whole,
        source=table.source,
        skipped=_skipped(table, len(next(iter(arrays.values())))),
    )


def _skipped(table: Table, used: int) -> dict[str, int]:
    summaries = len(table.summaries)
    counts = {"with an empty cell": len(table) - summaries - used, "of summary": summaries}
    return table.skipped | {cause: count for cause, count in counts.items() if count}


def _sides(
    source: Source,
    declared: Sequence[str],
    constants: Sequence[str],
    columns: Collection[str],
    own_symbols: dict[str, Any],
) -> list[Node]:
    """The sides of a model. Any sympy symbols in it are added to `own_symbols`."""
    if isinstance(source, str):
        left, right = read_model(source, declared, constants=constants, columns=columns)
        _refuse_bare_e(source, [left, right], declared, constants, columns)
        if (
            left is not None
            and (word := source.partition("=")[0].strip()).isidentifier()
            and ";" not in source
        ):
            left = symbol(canonical_name(word))  # a mistyped yy is not y times y
        return [right] if left is None else [left, right]
    if getattr(source, "is_Equality", False):
        from symgd.reading.expressions import lower_constraint

        ((left, _, right),) = lower_constraint(source, own_symbols)
        return [left, right]
    reading = read_source(source, declared, constants)
    own_symbols |= reading.symbols
    return [reading.root]


def _refuse_bare_e(
    text: str,
    sides: Sequence[Node | None],
    declared: Sequence[str],
    constants: Sequence[str],
    columns: Collection[str],
) -> None:
    """Refuse an e that was read as 2.718, but stands where a parameter would."""
    e = symbol("e")
    if "e" not in names_alone(text) or re.search(r"(?:^|;)\s*e\s*=", text):  # or a part
        return
    if e in walk([side for side in sides if side is not None]):
        return
    # Once it is read, e is the same as exp(1); only a second reading shows where it stood.
    _, right = read_model(text, [*declared, "e"], constants=constants, columns=columns)
    if any(
        e in node.args[node.op is POW :]
        for node in walk([right])
        if node.op in (ADD, SUB, NEG, MUL, DIV, POW)
    ):
        raise ValueError(
            "e may be a parameter or 2.718...; to fit it, declare it in x0, "
            "and for the number, write exp(1)"
        )


def _parameters(whole: Formula, columns: Collection[str]) -> Layout:
    for name in whole.variables:
        if (parts := split_name(name)) and parts[0] in columns:
            raise ValueError(f"{parts[0]} is a column, so it takes no index")
    layout = Layout(
        ((name, None) for name in whole.variables if name not in columns), whole.assumptions
    )
    if not layout.size:
        raise ValueError("the model has no parameters to fit: each name is a column or in params")
    if layout.size > MOST_PARAMETERS:
        raise ValueError(f"a model may have {MOST_PARAMETERS} parameters, not {layout.size:,}")
    return layout


def _sigmas(sigma: Any, table: Table, columns: Columns) -> Array:
    if isinstance(sigma, str):
        values = table.numbers(table.header(columns.get(sigma, sigma)))
    else:
        values = to_numbers(sigma, "sigma")
        if values.shape not in ((), (len(table),)):
            raise ValueError(f"sigma must be one number, or one for each of {len(table):,} rows")
        values = np.broadcast_to(values, len(table))
    for k in np.flatnonzero((values <= 0) | (values == np.inf))[:1].tolist():
        where = f"{table.source}, row {table.rows[k]}"
        raise ValueError(printable(f"{where}: sigma must be positive, not {values[k]:g}"))
    return values


def _complete_rows(arrays: Mapping[str, Array], source: str) -> dict[str, Array]:
    """Contiguous columns, without the rows that have an empty cell."""
    gaps = [gap for column in arrays.values() if (gap := np.isnan(column)).any()]
    kept = ~np.any(gaps, axis=0) if gaps else slice(None)
    complete = {
        name: np.array(column[kept], order="C", copy=len(column) <= _COPIED_ROWS or None)
        for name, column in arrays.items()
    }
    if not len(next(iter(complete.values()))):
        names = shorten(", ".join(name.lstrip("#") for name in arrays))
        raise ValueError(printable(f"no row of {source} has a number for each of {names}"))
    return complete
