"""Points to test at: across scales, inside the bounds, and where the function is finite."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice

import numpy as np

from symgd.arithmetic.floats import Array

_TRIES = 3000
# The powers of ten that coordinates are drawn between, by turns. Plain ones come first, and most.
_DECADES = [(-0.5, 0.5), (-1, 1), (0, 1.5), (-2, 0), (-2, 2), (1, 3), (-4, -1), (-4, 4), (3, 6)]
_DECADES += [(-0.5, 1), (-12, -6)]


def scattered(inside: Callable[[Array], bool], low: Array, high: Array, wanted: int) -> list[Array]:
    """Up to `wanted` points for which `inside` holds."""
    found: list[Array] = []
    for x in islice(candidates(low, high), _TRIES):
        if inside(x) and len(found := [*found, x]) == wanted:
            return found
    return found + around(found, inside, low, high, wanted - len(found))  # a small domain


def around(
    centres: Sequence[Array], inside: Callable[[Array], bool], low: Array, high: Array, wanted: int
) -> list[Array]:
    """Up to `wanted` points that are inside, and within a tenth of one of the `centres`."""
    rng = np.random.default_rng(0)
    found: list[Array] = []
    for k in range(20 * wanted if centres else 0):
        if len(found) >= wanted:
            break
        centre = centres[k % len(centres)]
        spread = np.minimum(scales(centre, low, high), high - low) * 10 ** rng.uniform(-3, -1)
        x = centre + spread * rng.uniform(-1, 1, len(centre))
        x = np.clip(np.where((x < low) | (x > high), 2 * centre - x, x), low, high)
        if inside(x):
            found.append(x)
    return found


def scales(x: Array, low: Array, high: Array) -> Array:
    """The size of each coordinate, which steps are measured in."""
    return np.where(x == 0, np.minimum(high - low, 1), abs(x))


def candidates(low: Array, high: Array) -> Iterator[Array]:
    """Points within the bounds, without end, and the same ones each time."""
    n, rng = len(low), np.random.default_rng(0)
    for k in count():
        first, last = _DECADES[k % len(_DECADES)]
        sizes = 10 ** rng.uniform(first, last, n)
        if k > 200 and k % 2:  # the domain is hard to find: try far-off units too
            sizes *= 10 ** rng.uniform(-20, 20)
        # Domains often want every coordinate positive, or all in order, or a small sum.
        x = sizes * (rng.choice([-1, 1], n) if k % 2 else 1 - k % 4)
        if k > 50 and k % 5 == 0:
            x = np.sort(x)[:: rng.choice([-1, 1])] / rng.choice([1, n])
        yield _within(x, low, high, rng)


@np.errstate(all="ignore")
def _within(x: Array, low: Array, high: Array, rng: np.random.Generator) -> Array:
    """`x`, with each coordinate that is out of bounds moved in: anywhere, or near an end."""
    closed = np.isfinite(low) & np.isfinite(high)
    start, end = np.where(closed, low, 0), np.where(closed, high, 0)
    share = rng.uniform(0, 1, len(x)) ** rng.choice([1, 1, 4])
    share = np.where(rng.random(len(x)) < 0.5, share, 1 - share)
    edge, way = np.where(np.isfinite(low), low, high), np.where(np.isfinite(low), 1, -1)
    beside = edge + way * abs(x) * np.maximum(1, 1e-3 * abs(edge))
    moved = np.where(closed, start * (1 - share) + end * share, beside)
    vast = end / 2 - start / 2 > 1e3
    keep = (low < x) & (x < high) & (~closed | vast | (rng.random() < 0.5))
    return np.clip(np.where(keep, x, moved), low, high)
