"""The periodogram of a signal at even or uneven times, and that of the times themselves."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.fitting.grids import JITTER, grid_step

_PADDING = 4  # frequencies for each whole number of cycles; half as many once bins run short
_PAST_NYQUIST = 2  # uneven times show waves faster than their usual gap would allow
_PEAKS = 8
_TREND = 1  # the degree of the polynomial that is taken out; more would take half a cycle with it
# Rows come in bursts if gaps of this many usual ones fill this share of the time. At random times
# they fill a quarter.
_PAUSE, _IDLE = 4, 0.35
_FINE_BINS, _FINE_PADDING = 1 << 17, 8
_RIVAL = 0.4  # of a peak's height; the side lobes of unbroken sampling reach 0.05


@dataclass(frozen=True)
class Spectrum:
    """Rates are in radians for each unit of time."""

    shares: Array  # of the signal's variance, at each multiple of `unit` up to the Nyquist rate
    unit: float
    fastest: float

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


def spectra_of(
    times: Array, signal: Array, step: float, band: Array, most_bins: int
) -> Iterator[Spectrum]:
    """`step` is that of the grid of the times, or 0. `band` holds the rates of interest.

    Where long pauses make the bins too wide for fast waves, a second spectrum has them cut short.
    That moves each peak, but only among its fringes.
    """
    times, (slowest, fastest) = times - times.min(), band
    if fastest == math.inf:
        fastest = 2 * slowest + math.pi / _finest_gap(times, step)
    # A trend would leak into every rate.
    basis = np.vander(times / times.max(), _TREND + 1)
    signal = signal - basis @ np.linalg.lstsq(basis.T @ basis, signal @ basis)[0]
    finest = step or math.pi / (2 * fastest)
    for places in [times, *_closed_up(times, finest * most_bins)]:
        width = max(finest, places.max() / most_bins)
        binned = np.bincount(np.round(places / width).astype(np.intp), signal)
        size = min(1 << (_PADDING * len(binned) - 1).bit_length(), 2 * most_bins)
        shares = np.abs(np.fft.rfft(binned, size)) ** 2
        shares *= 2 / (len(signal) ** 2 * (signal.var() or 1))
        yield Spectrum(shares, 2 * math.pi / (size * width), fastest)


def fringes(times: Array) -> Array:
    """The changes of rate that the times can hardly show: the side peaks of their own spectrum.

    Bursts of rows far apart leave open how many cycles passed between them. The highest peaks
    come first, in turns with strides that double, which cross a comb of thousands in a few steps.

    >>> bursts = np.add.outer([0, 100, 200], np.arange(10.0)).ravel()
    >>> np.sort(fringes(bursts) * 100 / (2 * math.pi)).round(1), fringes(np.arange(30.0))
    (array([1., 2., 3., 4., 5.]), array([], dtype=float64))
    """
    if not _gaps(times)[1].any():
        return np.empty(0)
    rates = _tops(times, np.ones(len(times)), _usual_gap(times))
    rates = rates[rates > math.pi / np.ptp(times)]
    strides = 2 ** np.arange(len(rates).bit_length()) - 1
    turns = np.arange(len(rates))
    turns[rates.argsort()[strides]] = np.minimum(rates.argsort()[strides], range(len(strides)))
    return rates[turns.argsort(kind="stable")]


def peaks_near(times: Array, signal: Array, rate: float, reach: float) -> Array:
    """How far from a rate the peaks around it lie, best first.

    Turning the signal back by that rate makes them slow, so wide bins do for any span of time.
    """
    turned = (signal - signal.mean()) * np.exp(-1j * rate * (times - times.min()))
    return _tops(times, turned, 1 / (2 * reach))


def _tops(times: Array, weights: Any, width: float) -> Array:
    """The rates, of either sign, of all peaks that rival the highest, best first."""
    width = max(width, np.ptp(times) / _FINE_BINS)
    bins = np.round((times - times.min()) / width).astype(np.intp)
    binned = np.bincount(bins, weights.real) + 1j * np.bincount(bins, weights.imag)
    size = 1 << (_FINE_PADDING * len(binned) - 1).bit_length()
    power = np.abs(np.fft.fft(binned, size)) ** 2
    before, after = np.roll(power, 1), np.roll(power, -1)
    tops = np.flatnonzero(power > np.maximum(before, after).clip(_RIVAL * power.max()))
    # A parabola finds each top between the bins, since neighbours differ very little in height.
    slopes = (after[tops] - before[tops]) / 2
    shifts = slopes / (2 * power[tops] - before[tops] - after[tops])
    rates = 2 * math.pi * (np.fft.fftfreq(size)[tops] + shifts / size) / width
    return np.asarray(rates[np.argsort(-power[tops] - shifts * slopes / 2)])


def _usual_gap(times: Array) -> float:
    return float(np.median(_gaps(times)[0]))


def _gaps(times: Array) -> tuple[Array, Any]:
    """The gaps between the times in order, and which of them are pauses between bursts."""
    gaps = np.diff(np.unique(times))
    long = gaps > _PAUSE * np.median(gaps)
    return gaps, long & (gaps[long].sum() > _IDLE * gaps.sum())


def _finest_gap(times: Array, step: float) -> float:
    """Half the shortest period to look for. Even bursts have aliases, wherever each one begins."""
    gaps, pauses = _gaps(times)
    if pauses.any():
        step = grid_step(np.append(0, gaps[~pauses].cumsum()), JITTER)
    return step or _usual_gap(times) / _PAST_NYQUIST


def _closed_up(times: Array, span: float) -> Iterator[Array]:
    """Times from 0 with their pauses cut short, if it takes that to bring them within a span."""
    gaps, pauses = _gaps(times)
    if 0 < (room := span - gaps[~pauses].sum()) < gaps[pauses].sum():
        gaps[pauses] = gaps[pauses].clip(max=room / pauses.sum())
        yield np.append(0, gaps.cumsum())[np.unique(times, return_inverse=True)[1]]
