"""Compiled passes over (days + 1, stocks) residuals: filter, likelihood and path sampling.

The filter's inner loops run across stocks, so that they vectorise. The passes share one file
because numba's cache does not notice a change to a function that it compiled in from another.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[np.float64]

_LARGEST_RESIDUAL = 1e100  # beyond it the square could overflow; NaN fails the comparison too
_SMALLEST_EXPONENT = -300.0  # keeps every likelihood positive, and products clear of denormals
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LN2 = math.log(2.0)

# Fused multiply-adds, but no reordering: a stock's value is the same in any lane of a vector.
_kernel = njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")


@_kernel
def _exp(x: float) -> float:
    """exp(x) for x <= 0, to a relative 3e-10. Unlike libm's, it compiles to vector instructions."""
    x = x if x > _SMALLEST_EXPONENT else _SMALLEST_EXPONENT
    rounded = x * (1.0 / _LN2) + _ROUNDER
    rest = x - (rounded - _ROUNDER) * _LN2
    # Odd and even powers apart: two short chains of multiply-adds run side by side.
    square = rest * rest
    even = 1.0 + square * (1 / 2 + square * (1 / 24 + square * (1 / 720 + square * (1 / 40320))))
    odd = 1.0 + square * (1 / 6 + square * (1 / 120 + square * (1 / 5040)))
    power_of_two = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return (even + rest * odd) * power_of_two


@_kernel
def observed_or_zero(row: Array) -> Array:
    values = np.empty(row.size)
    for stock in range(row.size):
        values[stock] = row[stock] if abs(row[stock]) < _LARGEST_RESIDUAL else 0.0
    return values


@_kernel
def _likelihoods(
    today: Array, yesterday: Array, intercept: Array, ar: Array, variance: Array, out: Array
) -> Array:
    """Fill (states, stocks) with densities over the best state's, whose logarithm is returned.

    An unobserved day has a density of 1 in every state.
    """
    states, stocks = out.shape
    lag = observed_or_zero(yesterday)
    best = np.full(stocks, -np.inf)
    for k in range(states):
        level, slope = intercept[k], ar[k]
        peak, curvature = -0.5 * math.log(variance[k]), -0.5 / variance[k]
        for stock in range(stocks):
            error = today[stock] - level - slope * lag[stock]
            density = peak + curvature * error * error
            density = density if abs(today[stock]) < _LARGEST_RESIDUAL else 0.0
            out[k, stock] = density
            best[stock] = density if density > best[stock] else best[stock]
    for k in range(states):
        for stock in range(stocks):
            out[k, stock] = _exp(out[k, stock] - best[stock])
    return best


@_kernel
def _advance(before: Array, transition: Array, after: Array) -> Array:
    """Turn the likelihoods in `after` into the next day's beliefs; return 1 / their normaliser."""
    states, stocks = before.shape
    total, predicted = np.zeros(stocks), np.empty(stocks)
    for k in range(states):
        move = transition[0, k]
        for stock in range(stocks):
            predicted[stock] = before[0, stock] * move
        for j in range(1, states):
            move = transition[j, k]
            for stock in range(stocks):
                predicted[stock] += before[j, stock] * move
        for stock in range(stocks):
            after[k, stock] *= predicted[stock]
            total[stock] += after[k, stock]
    for stock in range(stocks):
        total[stock] = 1.0 / total[stock]
    for k in range(states):
        for stock in range(stocks):
            after[k, stock] *= total[stock]
    return total


@_kernel
def _beliefs(start: Array, days: int, stocks: int) -> Array:
    """Room for (days, states, stocks) beliefs, of which the first day's are `start`."""
    beliefs = np.empty((days, start.size, stocks))
    for k in range(start.size):
        beliefs[0, k, :] = start[k]
    return beliefs


@_kernel
def forward_filter(
    window: Array, start: Array, transition: Array, intercept: Array, ar: Array, variance: Array
) -> Array:
    """State probabilities (states, stocks) after the last row; `start` holds on the first."""
    beliefs = _beliefs(start, 2, window.shape[1])
    before, after = beliefs[0], beliefs[1]
    for day in range(1, len(window)):
        _likelihoods(window[day], window[day - 1], intercept, ar, variance, after)
        _advance(before, transition, after)
        before, after = after, before
    # Division leaves a lone state at exactly 1; rounding noise would be standardised into a signal.
    return before / before.sum(axis=0)


@_kernel
def log_likelihood(
    window: Array, start: Array, transition: Array, intercept: Array, ar: Array, variance: Array
) -> float:
    """Log density of the window over all state paths, leaving out ln(2π) / 2 an observation."""
    beliefs = _beliefs(start, 2, window.shape[1])
    before, after = beliefs[0], beliefs[1]
    result = 0.0
    for day in range(1, len(window)):
        best = _likelihoods(window[day], window[day - 1], intercept, ar, variance, after)
        result += (best - np.log(_advance(before, transition, after))).sum()
        before, after = after, before
    return result


@_kernel
def _pick(belief: Array, weight: Array, uniform: Array, out: NDArray[np.int64]) -> None:
    """Draw each stock's state in proportion to belief * weight, both (states, stocks)."""
    states, stocks = belief.shape
    cumulative = np.zeros((states + 1, stocks))
    for k in range(states):
        for stock in range(stocks):
            cumulative[k + 1, stock] = cumulative[k, stock] + belief[k, stock] * weight[k, stock]
    out[:] = 0
    for k in range(1, states):
        for stock in range(stocks):
            out[stock] += cumulative[k, stock] < uniform[stock] * cumulative[states, stock]


@_kernel
def sample_paths(
    window: Array,
    start: Array,
    transition: Array,
    intercept: Array,
    ar: Array,
    variance: Array,
    uniforms: Array,
) -> NDArray[np.int64]:
    """A state for each cell of the window, drawn given all of it: filter forward, sample back."""
    days, stocks = window.shape
    beliefs = _beliefs(start, days, stocks)
    for day in range(1, days):
        _likelihoods(window[day], window[day - 1], intercept, ar, variance, beliefs[day])
        _advance(beliefs[day - 1], transition, beliefs[day])
    paths = np.empty((days, stocks), np.int64)
    into_next = np.ones((start.size, stocks))
    for day in range(days - 1, -1, -1):
        _pick(beliefs[day], into_next, uniforms[day], paths[day])
        for k in range(start.size):
            for stock in range(stocks):
                into_next[k, stock] = transition[k, paths[day, stock]]
    return paths


@_kernel
def tally_paths(window: Array, paths: NDArray[np.int64], states: int) -> tuple[Array, Array]:
    """Counts of moves (states, states), and each state's sums of z z' for z = (1, lag, today)."""
    moves, sums = np.zeros((states, states)), np.zeros((states, 3, 3))
    for day in range(1, len(window)):
        lags = observed_or_zero(window[day - 1])
        for stock in range(window.shape[1]):
            k, lag, today = paths[day, stock], lags[stock], window[day, stock]
            moves[paths[day - 1, stock], k] += 1.0
            if abs(today) < _LARGEST_RESIDUAL:
                sums[k, 0, 0] += 1.0
                sums[k, 0, 1] += lag
                sums[k, 0, 2] += today
                sums[k, 1, 1] += lag * lag
                sums[k, 1, 2] += lag * today
                sums[k, 2, 2] += today * today
    for row, column in ((1, 0), (2, 0), (2, 1)):
        sums[:, row, column] = sums[:, column, row]
    return moves, sums
