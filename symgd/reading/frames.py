"""A table from columns in memory: a mapping, an array, or a frame of pandas, polars or pyarrow."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symgd.reading.body import Body, Sheet
from symgd.reading.cells import cell_text
from symgd.reading.headers import Header, unnamed
from symgd.report import printable, show_list


def read_frame(source: Any) -> Sheet:
    named = [(cell_text(key), given) for key, given in _named_columns(source)]
    names, columns = [name for name, _ in named], [_column(given, name) for name, given in named]
    if len({len(column) for column in columns}) > 1:
        lengths = [f"{name} has {len(c)}" for name, c in zip(names, columns, strict=True)]
        raise ValueError(printable(f"the columns differ in length: {show_list(lengths)}"))
    rows = range(1, len(columns[0]) + 1 if columns else 1)
    return Sheet("the data", Header(0, names, 0), lambda: Body(rows, columns))


def _named_columns(source: Any) -> list[tuple[Any, Any]]:
    if isinstance(source, Mapping):
        return list(source.items())
    if isinstance(source, np.ndarray) and source.dtype.names:
        return [(name, source[name]) for name in source.dtype.names]
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return [(unnamed(place), column) for place, column in enumerate(source.T)]
    if hasattr(type(source), "column_names"):  # pyarrow
        return [(name, source[name]) for name in source.column_names]
    if not (hasattr(type(source), "columns") and hasattr(source, "__len__")):
        raise ValueError(
            f"data is a path, a mapping of columns or a data frame, not {type(source).__name__}"
        )
    # The named levels of pandas' index come last, so that they move no column from its place.
    levels = getattr(getattr(source, "index", None), "names", ())
    return [(key, source[key]) for key in source.columns] + [
        (name, source.index.get_level_values(k))
        for k, name in enumerate(levels)
        if name is not None and name not in source.columns
    ]


def _column(given: Any, name: str) -> Any:
    if np.ma.isMaskedArray(given):
        given = given.tolist()  # None where masked
    is_mixed = isinstance(given, list | tuple) and {*map(type, given)} - {float, int}
    column = np.asarray(given, dtype=object if is_mixed else None)
    if column.ndim != 1:
        raise ValueError(f"column {name!r} must be one sequence, not of shape {column.shape}")
    return column.astype(str) if column.dtype.kind in "mM" else column  # times are not numbers
