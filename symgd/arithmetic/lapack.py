"""Functions of a square matrix, or of each in a stack. They are NaN where they are undefined."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.graph.indices import COFACTORS, DET, INV, LOGDET
from symgd.graph.nodes import Op


def of_square(op: Op, matrices: Array) -> Any:
    with suppress(np.linalg.LinAlgError):
        return _FUNCTIONS[op](matrices) if np.isfinite(matrices).all() else math.nan
    return math.nan


def _inverse(matrices: Array) -> Any:
    """One with no right digit is none. The condition number here ignores the units of each axis."""
    inverse = np.linalg.inv(matrices)
    condition = np.abs(inverse * matrices.mT).sum(axis=(-2, -1), keepdims=True)
    return np.where(condition * EPSILON < 0.1, inverse, np.nan)


def _cofactors(matrices: Array) -> Any:
    """A singular matrix has them too, and then they come from its singular values."""
    found = np.linalg.det(matrices)[..., None, None] * of_square(INV, matrices.mT)
    if np.isfinite(found).all():
        return found
    left, values, right = np.linalg.svd(matrices)
    others = np.where(np.eye(values.shape[-1], dtype=bool), 1, values[..., None, :]).prod(axis=-1)
    return np.linalg.det(left @ right)[..., None, None] * (left * others[..., None, :]) @ right


def _log_det(matrices: Array) -> Any:
    sign, size = np.linalg.slogdet(matrices)
    return size + np.log(sign)


_FUNCTIONS: dict[Op, Any] = {
    INV: _inverse,
    COFACTORS: _cofactors,
    DET: np.linalg.det,
    LOGDET: _log_det,
}
