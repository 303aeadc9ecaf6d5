"""Values that lie on an evenly spaced grid: the times of samples, or numbers that were rounded."""

import numpy as np

from symgd.arithmetic.floats import Array

JITTER = 0.15  # of a step; the months of a calendar are that even
_FINEST = 1e-9  # as a share of the range; any floats lie on some grid finer than this


def grid_step(values: Array, tolerance: float) -> float:
    """The widest step of a grid that passes within `tolerance` steps of each value, or else 0.

    This is Euclid's algorithm, on all the gaps at once.

    >>> grid_step(np.array([1.5, 2.5, 4.0, 7.0]), 1e-6), grid_step(np.sqrt([1, 2, 3, 5]), 1e-6)
    (0.5, 0.0)
    """
    places = np.unique(values - values.min())
    finest, gaps = _FINEST * places[-1], np.diff(places)
    step = gaps[gaps > finest].min(initial=places[-1])
    while step > finest:
        counts = np.round(gaps / step)
        misses = np.abs(gaps - counts * step)
        if misses.max() <= tolerance * step:
            step = places[-1] / counts.sum()
            drift = np.abs(places[1:] / step - counts.cumsum()).max()
            return float(step) if drift <= tolerance else 0.0
        step = misses[misses > tolerance * step].min()
    return 0.0
