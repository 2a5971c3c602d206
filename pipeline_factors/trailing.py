"""Each run of `window` rows of a (days, stocks) table. There are days - window + 1 of them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from zipline_statarb.arrays import Flags, Floats, Indices, kernel

_CELLS_IN_CACHE = 1024


def side_by_side(values: Floats, window: int) -> Floats:
    """The runs as the columns of one window, by day and then stock: (window, runs x stocks)."""
    runs = sliding_window_view(values, window, axis=0)
    return np.array(runs.transpose(2, 0, 1), order="C").reshape(window, -1)


def trailing_counts(flags: Flags, window: int) -> Indices:
    totals = np.zeros((len(flags) + 1, flags.shape[1]), np.int32)
    np.cumsum(flags, axis=0, out=totals[1:])
    return totals[window:] - totals[:-window]


def trailing_sums(values: Floats, window: int) -> Floats:
    """NaN counts as zero."""
    return _sums(np.ascontiguousarray(np.where(np.isfinite(values), values, 0.0)), window)


def trailing_means(values: Floats, window: int) -> Floats:
    """The means of the values that are not NaN."""
    days = trailing_counts(np.isfinite(values), window)
    return trailing_sums(values, window) / np.where(days > 0, days, np.nan)


@kernel
def _sums(values: Floats, window: int) -> Floats:
    # Each sum starts afresh: a running total would round by where the chunk begins.
    stocks = values.shape[1]
    sums = np.zeros((len(values) - window + 1, stocks))
    flat_values, flat_sums = values.ravel(), sums.ravel()
    for first in range(0, sums.size, _CELLS_IN_CACHE):
        totals = flat_sums[first : first + _CELLS_IN_CACHE]
        for day in range(window):
            terms = flat_values[first + day * stocks :]
            for cell in range(len(totals)):
                totals[cell] += terms[cell]
    return sums
