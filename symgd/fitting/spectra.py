"""The periodogram of a signal at even or uneven times, by binning it on a grid."""

import math
from dataclasses import dataclass

import numpy as np

from symgd.arithmetic.floats import Array

_PADDING = 4  # frequencies for each whole number of cycles; half as many once bins run short
_PAST_NYQUIST = 2  # uneven times show waves faster than their usual gap would allow
_PEAKS = 8
_TREND = 1  # the degree of the polynomial that is taken out; more would take half a cycle with it


@dataclass(frozen=True)
class Spectrum:
    """Rates are in radians for each unit of time."""

    shares: Array  # of the signal's variance, at each multiple of `unit` up to the Nyquist rate
    unit: float
    fastest: float

    @classmethod
    def of(
        cls, times: Array, signal: Array, step: float, band: tuple[float, float], most_bins: int
    ) -> "Spectrum":
        """`step` is that of the grid of the times, or 0. `band` holds the rates of interest."""
        times, (slowest, fastest) = times - times.min(), band
        if fastest == math.inf:
            usual_gap = np.median(np.diff(np.unique(times)))
            fastest = 2 * slowest + math.pi / min(usual_gap / _PAST_NYQUIST, step or math.inf)
        width = max(step or math.pi / (2 * fastest), times.max() / most_bins)
        # A trend would leak into every rate.
        basis = np.vander(times / times.max(), _TREND + 1)
        signal = signal - basis @ np.linalg.lstsq(basis.T @ basis, signal @ basis)[0]
        binned = np.bincount(np.round(times / width).astype(np.intp), signal)
        size = min(1 << (_PADDING * len(binned) - 1).bit_length(), 2 * most_bins)
        shares = np.abs(np.fft.rfft(binned, size)) ** 2
        shares *= 2 / (len(signal) ** 2 * (signal.var() or 1))
        return cls(shares, 2 * math.pi / (size * width), fastest)

    def peaks(self, slowest: float, fastest: float) -> tuple[Array, float]:
        """The rates of the strongest peaks in a band, best first, and the share of the first."""
        half, first = len(self.shares) - 1, math.ceil(slowest / self.unit)
        # The spectrum is mirrored at each multiple of the Nyquist rate, so more would only repeat.
        last = half * (math.ceil(first / half) + 1)
        last = max(first, int(min(last, min(fastest, self.fastest) / self.unit)))
        if last <= half:
            shares = self.shares[first : last + 1]
        else:
            shares = self.shares[np.abs((np.arange(first, last + 1) + half) % (2 * half) - half)]
        around = np.pad(shares, 1)
        tops = np.flatnonzero(~((shares < around[:-2]) | (shares < around[2:])))
        tops = tops[np.argpartition(-shares[tops], range(min(_PEAKS, len(tops))))[:_PEAKS]]
        return np.maximum(first + tops, 0.5) * self.unit, float(shares[tops[0]])
