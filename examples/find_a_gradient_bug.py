"""Find the bug in a hand-written gradient that a check at one point lets through."""

import numpy as np
from scipy.optimize import check_grad

from symgd import check_gradient

TIMES = np.array([0.0, 1.0, 2.0, 3.0])
HEIGHTS = np.array([0.9, 2.1, 2.9, 4.2])
DELTA = 2.0


def huber_loss(line):
    misses = abs(line[0] + line[1] * TIMES - HEIGHTS)
    return np.where(misses <= DELTA, misses**2 / 2, DELTA * (misses - DELTA / 2)).sum()


def planted(line):
    misses = line[0] + line[1] * TIMES - HEIGHTS
    pulls = np.where(abs(misses) <= DELTA, misses, np.sign(misses))  # the bug: DELTA is left out
    return np.array([pulls.sum(), pulls @ TIMES])


def mended(line):
    pulls = np.clip(line[0] + line[1] * TIMES - HEIGHTS, -DELTA, DELTA)
    return np.array([pulls.sum(), pulls @ TIMES])


print(f"SciPy at (1, 1): the gradients differ by {check_grad(huber_loss, planted, [1.0, 1.0]):.0e}")

verdict = check_gradient(huber_loss, planted, n=2)
print(verdict)
assert verdict.correct is False

verdict = check_gradient(huber_loss, mended, n=2)
print(verdict)
assert verdict.correct
