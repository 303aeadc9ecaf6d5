"""The kind of a stationary point where the Hessian cannot tell.

The point is a minimum if the formula is no lower on the faces of a tiny box around it. Newton's
method finds the lowest point of each face, so it finds a fall along a curved valley too.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from symgd.arithmetic.precise import context, to_precise
from symgd.exercises.sites import FINE, Site

MOST_VARIABLES = 4  # beyond these, a few starts cover too little of a face
STARTS = 12  # on each face
MOST_STEPS = 40  # from one start
LONGEST_STEP = 20  # in Newton steps, of which the bottom of x^n is n - 1 away
SETTLED = 1000  # a descent ends at a step that takes less than one part in this off the rise


def is_extremum(site: Site, sense: int) -> bool:
    """Whether it is a local minimum of `sense` times the formula."""
    faces = product(range(len(site.x)), (1, -1))
    return not any(_falls(site, sense, axis, way) for axis, way in faces)


def _falls(site: Site, sense: int, axis: int, way: int) -> bool:
    """The smallest box is the surest, but a high power does not show above rounding there."""
    # In several variables, most digits are kept to tell a narrow valley from its banks.
    ten, power = context(FINE).mpf(10), site.digits * (3 if len(site.x) == 1 else 1) // 4
    while power // 3 > 1:
        rise = next((r for r in _least_rises(site, sense, axis, way / ten**power) if r <= 0), 1)
        if rise:
            return bool(rise < 0)
        power //= 3
    return any(rise < 0 for rise in _least_rises(site, sense, axis, way / ten**power))


def _least_rises(site: Site, sense: int, axis: int, reach: Any) -> Iterator[Any]:
    """From each start on a face. They are NaN beyond the formula's domain."""
    for shares in _starts(site):
        offset = [reach * share for share in (*shares[:axis], 1, *shares[axis:])]
        yield _descend(site, sense, axis, offset)


def _starts(site: Site) -> list[list[float]]:
    """The centre of a face, and points spread evenly over it if it can have several wells."""
    sides, bends = len(site.x) - 1, site.curvatures
    one_well = not sides or (bends and sum(not bend for bend in bends) == 1)
    strides = np.cbrt(2 + np.arange(sides))  # irrational, so that no share comes twice
    return [((k * strides + 0.5) % 1 * 2 - 1).tolist() for k in range(1 if one_well else STARTS)]


def _descend(site: Site, sense: int, axis: int, offset: list[Any]) -> Any:
    """The least rise that steps within the face come to."""
    reach, rise = abs(offset[axis]), sense * site.rise(offset)
    for _ in range(MOST_STEPS):
        if not (rise > 0 and (step := _newton_step(site, sense, axis, offset, rise))):
            return rise
        start, before = offset, rise
        for length in 1 / 16, 1 / 4, *range(1, LONGEST_STEP):
            trial = [a + length * move for a, move in zip(start, step, strict=True)]
            # Well beyond its edge, a face is left to its neighbour.
            if max(map(abs, trial)) > 2 * reach or not (lower := sense * site.rise(trial)) < rise:
                break
            offset, rise = trial, lower
        if (before - rise) * SETTLED < before:
            return rise
    return min(rise, 0)  # still going down, so it is not known to rise


def _newton_step(
    site: Site, sense: int, axis: int, offset: list[Any], rise: Any
) -> list[Any] | None:
    """Downhill along each direction of curvature, and no further than the face is wide."""
    mp, free = context(FINE), [k for k in range(len(offset)) if k != axis]
    if not free:
        return None
    partials, scales = site.gradient_beside(offset), site.scales
    hessian = site.gauge.steady.hessian(site.beside(offset))
    gradient = mp.matrix([sense * scales[k] * partials[k] for k in free])
    bends = [
        [sense * to_precise(hessian[i][j], mp) * scales[i] * scales[j] for j in free] for i in free
    ]
    if not all(map(mp.isfinite, [*gradient, *(bend for row in bends for bend in row)])):
        return None
    sizes, directions = mp.eigsy(mp.matrix(bends))

    def move(share: Any, size: Any) -> Any:
        if size < 0:  # off a ridge, as far as would take away the whole rise
            length = mp.sqrt(2 * rise / -size)
        else:
            length = abs(share) / size if size else abs(mp.sign(share))
        return min(length, abs(offset[axis])) * (-1 if share > 0 else 1)

    moves = [*map(move, directions.T * gradient, sizes)]
    step = list(directions * mp.matrix(moves))
    return [*step[:axis], mp.zero, *step[axis:]]
