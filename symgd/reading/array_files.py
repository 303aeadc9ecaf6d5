"""A vector or a matrix from a file: NumPy's own, or a table with or without a header."""

import io
import os
from contextlib import suppress
from typing import Any

import numpy as np

from symgd.reading.sources import read_bytes
from symgd.reading.tables import read_table


def read_array(path: str | os.PathLike[str]) -> Any:
    """A table of one row or one column is a vector. A first column of labels is left out."""
    if os.fspath(path).lower().endswith(".npy"):
        data, source = read_bytes(path)
        with suppress(ValueError, EOFError, MemoryError):
            return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
        raise ValueError(f"{source} is not a whole array of numbers, as numpy.save writes them")
    matrix = read_table(path, wanted=[-1]).matrix()
    return matrix.ravel() if 1 in matrix.shape else matrix
