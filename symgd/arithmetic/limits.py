"""A value and its derivatives where floats fail: in mpmath, and as limits where that fails too."""

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

from symgd.arithmetic.precise import context, precisely
from symgd.graph.nodes import shortest_decimal
from symgd.graph.tape import Tape


def rescue(tape: Tape, inputs: Sequence[float], movable: int) -> list[float]:
    """The outputs of a tape where floats gave inf or NaN. The first output is the formula's value.

    What is still 0 times infinity in mpmath is taken as the limit along lines in the first
    `movable` inputs. For a value every side tried must agree; a derivative is two sides' mean.
    """
    # Each float as its shortest decimal, or sqrt(x - 0.3) would be undefined at 0.3.
    decimals = [shortest_decimal(x) if math.isfinite(x) else x for x in inputs]
    values = [float(value) for value in precisely(tape)(decimals)]
    if not any(map(math.isnan, values)) or not all(map(math.isfinite, inputs[:movable])):
        return values
    mended, limits, lines = values, [], 0
    for line in _lines(inputs[:movable]):
        sides = [side for way in (1, -1) if (side := _limit(tape, inputs, line, way))]
        if not sides:
            continue
        limits += [side[0] for side in sides]
        means = map(_mean, sides[0], sides[-1])
        mended = [mean if math.isnan(v) else v for v, mean in zip(mended, means, strict=True)]
        lines += 1
        if lines == 3 or not any(map(math.isnan, [values[0], *mended])):
            break
    agreed = all(math.isclose(limit, limits[0]) for limit in limits)
    undefined = math.isnan(mended[0]) or (math.isnan(values[0]) and not agreed)
    return [math.nan] * len(values) if undefined else mended


def _mean(a: float, b: float) -> float:
    return a if a == b else 0.0 if a == -b else a / 2 + b / 2


def _lines(x: Sequence[float]) -> Iterator[list[float]]:
    """Directions to come in along. The later ones are for the corners of a domain."""
    sizes = [abs(value) or 1.0 for value in x]
    zeros = [k for k, value in enumerate(x) if not value]
    for axis in zeros[:2] if len(x) > 1 else []:  # along an axis, x^n at x = 0 keeps its n
        yield [float(k == axis) for k in range(len(x))]
    if x:
        yield [size * (1 + k / 7) for k, size in enumerate(sizes)]
    if len(x) > 1:
        rng = random.Random(0)
        yield [size / (2 + k) for k, size in enumerate(sizes)]
        for pull in (4, 0.25):
            yield [-pull * value if value else 1.0 for value in x]
        for _ in range(4):
            yield [size * rng.uniform(-1, 1) for size in sizes]


def _limit(tape: Tape, inputs: Sequence[float], line: list[float], way: int) -> list[float] | None:
    # Room for a second derivative to cancel at the nearer point. Special functions are slow.
    digits, distance = (120, 1e-12) if any(op.foreign for op in tape.ops) else (500, 1e-40)
    mp = context(digits)

    def beside(distance: float) -> list[Any]:
        moved = [x + mp.mpf(way * distance) * rate for x, rate in zip(inputs, line, strict=False)]
        return [*moved, *inputs[len(line) :]]

    if mp.isnan(precisely(Tape(tape.inputs, tape.outputs[:1]), digits // 4)(beside(distance))[0]):
        return None
    near, nearer = (precisely(tape, digits)(beside(d)) for d in (distance, distance**2))
    return [_trend(a, b, mp) for a, b in zip(near, nearer, strict=True)]


def _trend(near: Any, nearer: Any, mp: Any) -> float:
    if abs(nearer - near) <= 1e-9 * abs(nearer):
        return float(nearer)
    if abs(nearer) < abs(near) / 1000:
        return 0.0
    return float(nearer * mp.inf) if abs(nearer) > 1.9 * abs(near) else math.nan
