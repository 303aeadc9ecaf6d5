"""Newton's equations, solved by eigenvectors, by a factorization, or by products alone.

They are H p + J'y = -g and J p = -c, scaled so that the entries of H and the rows of J are about 1.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.threads import without_blas_threads

FLAT = 1e-5  # an axis that curves less than this may be the floor of a valley
RESOLVED = 1e-13  # and one that curves less than this cannot be told from level
SMALL = 64  # variables; up to here, eigenvectors cost no more than Python's own overhead
_DEPENDENT = 1e-9  # the singular value at which constraints count as repeating each other
_SHIFT = 1e-10  # on the diagonal, so that a factorization needs no pivoting
_UNLUCKY = 1e-3  # about the chance that a random vector has too little of some axis to show it
_AXES = 4  # flat ones that are sought where there are too many variables to find them all


class Matrix(NamedTuple):
    """Entries at some places, none of them twice."""

    rows: Any
    columns: Any
    values: Array
    shape: tuple[int, int]

    def dense(self) -> Array:
        matrix = np.zeros(self.shape)
        matrix[self.rows, self.columns] = self.values
        return matrix

    def sparse(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, (self.rows, self.columns)), self.shape)

    def part(self, rows: Any, columns: Any) -> "Matrix":
        """The rows and the columns in two masks."""
        if rows.all() and columns.all():
            return self
        kept = rows[self.rows] & columns[self.columns]
        down, across = np.cumsum(rows) - 1, np.cumsum(columns) - 1
        shape = int(rows.sum()), int(columns.sum())
        return Matrix(down[self.rows[kept]], across[self.columns[kept]], self.values[kept], shape)


class System(Protocol):
    """The axes are orthonormal directions p with J p = 0, flattest first."""

    @property
    def axes(self) -> tuple[Array, Array]:
        """Their curvatures, and the axes as rows."""

    def solve(self, gradient: Array, misses: Array, rough: bool = False) -> tuple[Array, Array]:
        """p and y. Curvature that is downward is taken as upward, and none as no reason to move.

        A `rough` solve is for an iteration that makes up for it.
        """


def direct(hessian: Matrix | Array, jacobian: Matrix | None) -> System:
    small = hessian.shape[0] <= SMALL and (not jacobian or jacobian.shape[0] <= 4 * SMALL)
    if not (small or not hessian.shape[0]):
        return Factored(hessian, jacobian)
    dense = hessian.dense() if isinstance(hessian, Matrix) else hessian
    return Spectral(dense, jacobian.dense() if jacobian else None)


class Spectral:
    """By the eigenvectors of H in the null space of J."""

    def __init__(self, hessian: Array, jacobian: Array | None) -> None:
        self._hessian, self._inverse = hessian, None
        if jacobian is None:
            curvatures, axes = np.linalg.eigh(hessian)
        else:
            left, sizes, right = np.linalg.svd(jacobian)
            rank = np.count_nonzero(sizes > _DEPENDENT)
            self._inverse, null = right[:rank].T / sizes[:rank] @ left[:, :rank].T, right[rank:]
            curvatures, within = np.linalg.eigh(null @ hessian @ null.T)
            axes = null.T @ within
        self.axes, sizes = (curvatures, axes.T), np.abs(curvatures)
        self._yields = (sizes > RESOLVED) / np.maximum(sizes, RESOLVED)

    def solve(self, gradient: Array, misses: Array, rough: bool = False) -> tuple[Array, Array]:
        axes = self.axes[1]
        if self._inverse is None:
            return -(axes @ gradient * self._yields) @ axes, misses
        step = -self._inverse @ misses
        step -= (axes @ (gradient + self._hessian @ step) * self._yields) @ axes
        return step, -(gradient + self._hessian @ step) @ self._inverse


class Factored:
    """By LDL', with H shifted until the signs of D show that it curves up in the null space.

    The search for that `shift` begins at a `hint`, if it is needed at all.
    """

    def __init__(self, hessian: Matrix | Array, jacobian: Matrix | None, hint: float = 0) -> None:
        self._size = hessian.shape[0]
        self._matrix: Any
        if jacobian is None and not isinstance(hessian, Matrix):
            self._matrix, factor = hessian, self._cholesky
        else:
            self._matrix, factor = _saddle(hessian, jacobian), self._ldl
        self.shift = _SHIFT if jacobian else RESOLVED
        while (solve := factor()) is None:
            self.shift = max(10 * self.shift, hint or (FLAT / 10 if self.shift < 1e-6 else 0))
            if not self.shift < 1e30:
                raise np.linalg.LinAlgError("no shift makes the matrix definite")
        self._solve: Callable[[Array], Array] = solve

    def _cholesky(self) -> Any:
        from scipy.linalg.lapack import dpotrs

        shifted = self._matrix.copy()
        shifted.flat[:: self._size + 1] += self.shift
        with (
            suppress(np.linalg.LinAlgError),
            without_blas_threads() if self._size < 1000 else nullcontext(),
        ):
            upper = np.linalg.cholesky(shifted).T
            return lambda target: dpotrs(upper, target)[0]
        return None

    def _ldl(self) -> Any:
        import qdldl

        upper, n = self._upper.copy(), self._size
        diagonal = upper.indptr[1:] - 1
        upper.data[diagonal[:n]] += self.shift
        upper.data[diagonal[n:]] = -_SHIFT
        try:
            factors = qdldl.Solver(upper, upper=True)
        except (RuntimeError, ValueError):  # a pivot is zero
            return None
        return factors.solve if np.count_nonzero(factors.factors()[1] > 0) == n else None

    @cached_property
    def _upper(self) -> Any:
        rows, columns, values, shape = self._matrix
        kept = rows <= columns
        return Matrix(columns[kept], rows[kept], values[kept], shape).sparse().T

    @cached_property
    def _product(self) -> Any:
        return self._matrix.sparse() if isinstance(self._matrix, Matrix) else self._matrix

    def solve(self, gradient: Array, misses: Array, rough: bool = False) -> tuple[Array, Array]:
        target, n = -np.concatenate([gradient, misses]), self._size
        found, left = self._solve(target), math.inf
        # Refinement takes out the shift that was only there for the factorization's sake.
        for _ in range(12 if len(misses) and not rough else 0):
            residual = target - self._product @ found
            residual[:n] -= (self.shift - _SHIFT) * found[:n]
            before, left = left, np.abs(residual).max()
            if not 1e-10 * np.abs(target).max() < left < 0.9 * before:
                break
            found = found + self._solve(residual)
        return found[:n], found[n:]

    @cached_property
    def axes(self) -> tuple[Array, Array]:
        """By inverse iteration, which finds what curves down last."""
        n, total = self._size, self._matrix.shape[0]
        block = np.zeros((min(_AXES, n), total))
        block[:, :n] = np.random.default_rng(0).normal(size=(len(block), n))
        for turn in range(30):
            images = np.array([self._solve(axis)[:n] for axis in block])
            # The eigenvalues of the inverse, which is 0 off the null space.
            yields, mixes = np.linalg.eigh(block[:, :n] @ images.T)
            block[:, :n] = np.linalg.qr((mixes[:, ::-1].T @ images).T)[0].T
            curvatures = 1 / np.maximum(yields[::-1], 1e-300) - self.shift
            if turn and (self.shift <= _SHIFT or curvatures[0] < -self.shift / 20):
                break
        return curvatures, block[:, :n]


def _saddle(hessian: Matrix | Array, jacobian: Matrix | None) -> Matrix:
    """H with J below it and J' beside it, and every entry of the diagonal."""
    if not isinstance(hessian, Matrix):
        places = np.nonzero(hessian)
        hessian = Matrix(*places, hessian[places], hessian.shape)  # type: ignore[call-arg,arg-type]
    n = hessian.shape[0]
    size, parts = n + (jacobian.shape[0] if jacobian else 0), [hessian[:3]]
    if jacobian:
        rows, columns, values, _ = jacobian
        parts += [(n + rows, columns, values), (columns, n + rows, values)]
    absent = np.ones(size, bool)
    absent[hessian.rows[hessian.rows == hessian.columns]] = False
    diagonal = np.flatnonzero(absent)
    rows, columns, values = map(
        np.concatenate, zip(*parts, (diagonal, diagonal, 0.0 * diagonal), strict=True)
    )
    return Matrix(rows, columns, values, (size, size))


class Iterative:
    """By conjugate gradients, with `most` products for each solve. There is no J."""

    def __init__(self, product: Callable[[Array], Array], size: int, most: int) -> None:
        self._product, self._size, self._most = product, size, most
        self.exhausted = False  # whether a solve has run out of products

    def solve(self, gradient: Array, misses: Array, rough: bool = False) -> tuple[Array, Array]:
        return self._run(-gradient, 0.01)[0], misses

    @cached_property
    def axes(self) -> tuple[Array, Array]:
        """A random right side has some part along every axis, so its solve meets any flat one."""
        target = np.random.default_rng(0).standard_normal(self._size)
        solution, down = self._run(target, _UNLUCKY / math.sqrt(self._size))
        axis = solution if down is None else down
        axis = axis / np.linalg.norm(axis)
        known = down is None and not self.exhausted
        return np.array([axis @ target / np.linalg.norm(solution) if known else 0.0]), axis[None]

    def _run(self, target: Array, accuracy: float) -> tuple[Array, Array | None]:
        """A solution, and any direction that does not curve up."""
        solution, residual, direction = np.zeros(len(target)), target.copy(), target.copy()
        left = first = float(residual @ residual)
        for _ in range(self._most):
            if left <= accuracy**2 * first:
                return solution, None
            image = self._product(direction)
            if not (bend := float(direction @ image)) > RESOLVED * left:
                return solution, direction
            solution += left / bend * direction
            residual -= left / bend * image
            left, before = float(residual @ residual), left
            direction *= left / before
            direction += residual
        self.exhausted = True
        return solution, None
