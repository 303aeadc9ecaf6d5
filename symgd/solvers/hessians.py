"""Which form of a Hessian suits: dense, sparse, or only its products. Costs are counted."""

import math
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.jacobians import Jacobian
from symgd.arithmetic.plans import memory
from symgd.function import Function
from symgd.graph.structure import degree
from symgd.lagrangian import Mask
from symgd.solvers.linalg import SMALL, Matrix
from symgd.solvers.quadratic import finite
from symgd.solvers.quasi_newton import MEMORY

# Measured costs in nanoseconds: of a step of L-BFGS besides its gradient, and for each variable;
# of setting up a sparse factorization, and for each entry; of a term in a dense one, and a sparse.
_STEP, _STEP_EACH, _SPARSE, _SPARSE_EACH, _DENSE_TERM, _SPARSE_TERM = 6e4, 15, 3e5, 150, 0.03, 0.3
_STRIPES = 4
_LATEST = WeakKeyDictionary[Function, tuple[Any, Any]]()


class Hessians:
    """What a step of Newton's method costs, as a number of steps by the gradient alone."""

    def __init__(self, objective: Function) -> None:
        self.objective, self._derivatives = objective, objective.second_derivatives

    def affordable(self, steps: float) -> bool:
        """Whether it costs no more than so many."""
        if self.objective.size <= SMALL or steps == math.inf:
            return True
        one, *forms = self._derivatives.costs
        budget = steps * (one + _STEP + _STEP_EACH * self.objective.size)
        if (least := self._least_factoring + min(forms)) > budget:
            return False
        return least + self._fill <= budget

    @property
    def lbfgs_memory(self) -> int:
        """More steps are worth remembering where a gradient costs far more than they do."""
        spare = self._derivatives.costs[0] / (_STEP + _STEP_EACH * self.objective.size)
        return int(min(max(MEMORY, spare * MEMORY / 2), 5 * MEMORY))

    @cached_property
    def _least_factoring(self) -> float:
        n = self.objective.size
        if self._derivatives.is_sparse:
            return _SPARSE + _SPARSE_EACH * 4 * n
        return _DENSE_TERM * n**3 / 3 + 10 * n**2

    @cached_property
    def _fill(self) -> float:
        """The work in a sparse factorization, from the envelope of a banded ordering."""
        if not self._derivatives.is_sparse:
            return 0
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        (rows, columns, _), n = self._derivatives.pattern, self.objective.size
        links = Matrix(rows, columns, np.ones(len(rows)), (n, n)).sparse()
        place, widths = np.argsort(reverse_cuthill_mckee(links, True)), np.zeros(n)
        np.maximum.at(widths, rows, (place[rows] - place[columns]).astype(float))
        fits = 32 * widths.sum() < memory()
        return (
            _SPARSE_EACH * len(rows) + _SPARSE_TERM * float(widths @ widths) / 2
            if fits
            else math.inf
        )


def hessian_at(objective: Function, x: Array) -> Matrix | Array:
    """The latest is kept for the verdict, and that of a quadratic for good."""
    if len(x) <= SMALL:
        return objective.hessian(x)
    at, hessian = _LATEST.get(objective, (None, None))
    known = hessian is not None and not objective.parameters
    if not (known and (np.array_equal(at, x) or degree(objective.root, objective.inputs) <= 2)):
        _LATEST[objective] = x, (hessian := matrix_of(objective.second_derivatives, x))
    return hessian  # type: ignore[no-any-return]


def matrix_of(hessian: Jacobian, x: Array) -> Matrix | Array:
    if (n := hessian.rows) <= SMALL or not hessian.is_sparse:
        return hessian.dense(x)
    rows, columns, values = hessian.pattern
    return Matrix(rows, columns, values(x), (n, n))


def diagonal(hessian: Matrix | Array) -> Array:
    if not isinstance(hessian, Matrix):
        return hessian.diagonal()
    found, on = np.zeros(hessian.shape[0]), hessian.rows == hessian.columns
    found[hessian.rows[on]] = hessian.values[on]
    return found


def with_diagonal(hessian: Matrix | Array, added: Array) -> Matrix | Array:
    if not isinstance(hessian, Matrix):
        return hessian + np.diag(added)
    off, places = hessian.rows != hessian.columns, np.arange(len(added))
    parts = zip(hessian[:3], (places, places, diagonal(hessian) + added), strict=True)
    return Matrix(*(np.append(old[off], new) for old, new in parts), hessian.shape)  # type: ignore[call-arg,arg-type]


def balanced(hessian: Matrix | Array, scale: Array) -> Array:
    """The scale, raised where entries off the diagonal are the larger, as only at a saddle."""
    if isinstance(hessian, Matrix):
        rows, columns, values, _ = hessian
        np.fmax.at(
            largest := np.ones(len(scale)), rows, np.abs(values) / scale[rows] / scale[columns]
        )
    else:
        largest = np.fmax.reduce(np.abs(hessian) / scale / scale[:, None], initial=1)
    return scale * np.sqrt(np.where(largest < np.inf, largest, 1))


def scaled(hessian: Matrix | Array, scale: Array, free: Mask) -> Matrix | Array:
    """The Hessian in the `free` ones of the variables x*scale. What is not finite is left out."""
    if isinstance(hessian, Matrix):
        values = hessian.values / scale[hessian.rows] / scale[hessian.columns]
        return hessian._replace(values=finite(values)).part(free, free)
    matrix = hessian / scale / scale[:, None]
    return finite(matrix if free.all() else matrix[np.ix_(free, free)])


def diagonal_by_products(objective: Function, x: Array) -> Array:
    """An estimate from a few products, which is exact if the Hessian is narrowly banded."""
    found = np.empty(len(x))
    signs = np.where(np.random.default_rng(0).integers(0, 2, len(x), bool), 1.0, -1.0)
    for first in range(_STRIPES):
        stripe, direction = slice(first, None, _STRIPES), np.zeros(len(x))
        direction[stripe] = signs[stripe]
        found[stripe] = objective.hessp(x, direction)[stripe]
    return found * signs
