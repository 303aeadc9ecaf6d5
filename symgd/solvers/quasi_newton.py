"""BFGS and its limited-memory form, which learn the curvature from the steps that they take."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.problem import Problem
from symgd.solvers.line_search import Sample, descend_along

MEMORY = 6  # steps


def bfgs(problem: Problem, x: Array) -> Iterator[Array]:
    inverse: Array | None = None

    def choose(before: Sample, now: Sample) -> Array:
        nonlocal inverse
        step, change = now.x - before.x, now.gradient - before.gradient
        if (bend := step @ change) > 0:
            inverse = np.eye(len(x)) * bend / (change @ change) if inverse is None else inverse
            image = inverse @ change
            mixed = np.outer(step, (bend + change @ image) / (2 * bend) * step - image) / bend
            inverse = inverse + mixed + mixed.T
        return np.zeros(len(x)) if inverse is None else -(inverse @ now.gradient)

    return descend_along(problem, x, 0.5, choose, scaled=True)


def lbfgs(
    problem: Problem, x: Array, scale: Array | None = None, memory: int = MEMORY
) -> Iterator[Array]:
    """Limited-memory BFGS, in the variables x/scale."""
    return descend_along(
        problem, x, 0.9, _Memory(len(x), scale, problem.bounded, memory).direction, scaled=True
    )


class _Memory:
    """The last few steps, in even rows, each followed by the change of gradient over it.

    The two-loop recursion runs on their inner products, so a step reads the rows only twice.
    """

    def __init__(self, size: int, scale: Array | None, bounded: bool, memory: int) -> None:
        self.scale, self.bounded, rows = scale, bounded, 2 * memory
        self.rows = np.zeros((rows, size))
        self.products = np.zeros((rows, rows))  # of each row with each change of gradient
        self.along = np.zeros(rows)  # of each row with the gradient
        self.order: deque[int] = deque()  # the steps in use, oldest first
        self.spare = list(range(0, rows, 2))

    def direction(self, before: Sample, now: Sample) -> Array:
        gradient = now.gradient if self.scale is None else now.gradient * self.scale
        self._remember(before, now, gradient)
        if not self.order:
            return np.zeros(len(gradient))
        weights, gamma = self._two_loops()
        direction: Array = -weights @ self.rows
        direction -= gamma * gradient
        return direction if self.scale is None else direction * self.scale

    def _remember(self, before: Sample, now: Sample, gradient: Array) -> None:
        k, products = self.spare.pop() if self.spare else self.order.popleft(), self.products
        step = np.subtract(now.x, before.x, out=self.rows[k])
        change = np.subtract(now.gradient, before.gradient, out=self.rows[k + 1])
        if self.scale is not None:
            step /= self.scale
            change *= self.scale
        if self.bounded:
            change *= step != 0
        earlier, self.along = self.along, self.rows @ gradient
        products[k + 1] = self.rows @ change if self.bounded else self.along - earlier
        products[k + 1, k : k + 2] = self.rows[k : k + 2] @ change
        products[:, k + 1] = products[k + 1]
        (self.order if products[k + 1, k] > 0 else self.spare).append(k)

    def _two_loops(self) -> tuple[Array, float]:
        """The inverse Hessian times the gradient, as weights on the rows and on the gradient."""
        products, along = self.products, self.along
        weights, alphas, newest = np.zeros(len(along)), {}, self.order[-1]
        for k in reversed(self.order):
            alphas[k] = (along[k] + products[k, 1::2] @ weights[1::2]) / products[k, k + 1]
            weights[k + 1] -= alphas[k]
        gamma = products[newest, newest + 1] / products[newest + 1, newest + 1]
        weights *= gamma
        for k in self.order:
            beta = (gamma * along[k + 1] + products[k + 1] @ weights) / products[k, k + 1]
            weights[k] = alphas[k] - beta
        return weights, gamma
