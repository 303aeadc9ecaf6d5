"""Reading formulas and tables, beside sympy's parser and pandas."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from case import Case
from sympy import parse_expr

from symgd.reading.tables import read_table
from symgd.reading.text import read_formula


def rosenbrock(variables: int, k: int) -> str:
    terms = (f"{100 + k}*(x{i + 1}-x{i}**2)**2 + (1-x{i})**2" for i in range(variables - 1))
    return " + ".join(terms)


def parsing(variables: int) -> Case:
    texts = [rosenbrock(variables, k) for k in range(8)]
    return Case(
        f"read a formula in {variables} variables",
        "sympy.parse_expr",
        lambda k: read_formula(texts[k]),
        lambda k: parse_expr(texts[k]),
    )


def million_rows() -> Case:
    folder = tempfile.TemporaryDirectory()  # removed when the case is dropped

    def path() -> Path:
        return Path(folder.name, "rows.csv")

    rows = np.random.default_rng(0).normal(size=(1_000_000, 2))
    np.savetxt(path(), rows, "%.6f", ",", header="t,y", comments="")
    return Case(
        "read a CSV file of a million rows",
        "pandas.read_csv",
        lambda k: list(map(read_table(path()).numbers, "ty")),
        lambda k: pd.read_csv(path()),
        rounds=3,
    )


def cases() -> list[Case]:
    return [parsing(2), parsing(100), million_rows()]
