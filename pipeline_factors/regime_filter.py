"""The compiled forward filter. Every inner loop runs across stocks, so that it vectorises."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[np.float64]

_LARGEST_RESIDUAL = 1e100  # beyond it the square could overflow; NaN fails the comparison too
_SMALLEST_EXPONENT = -300.0  # keeps every likelihood positive, and products clear of denormals
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LN2 = math.log(2.0)
_TAYLOR = tuple(1.0 / math.factorial(power) for power in range(9, -1, -1))

# Fused multiply-adds, but no reordering: a stock's value is the same in any lane of a vector.
_kernel = njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")


@_kernel
def _exp(x: float) -> float:
    """exp(x) for x <= 0, to a relative 1e-11. Unlike libm's, it compiles to vector instructions."""
    x = x if x > _SMALLEST_EXPONENT else _SMALLEST_EXPONENT
    rounded = x * (1.0 / _LN2) + _ROUNDER
    rest = x - (rounded - _ROUNDER) * _LN2
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    power_of_two = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return series * power_of_two


@_kernel
def observed_or_zero(row: Array) -> Array:
    values = np.empty(row.size)
    for stock in range(row.size):
        values[stock] = row[stock] if abs(row[stock]) < _LARGEST_RESIDUAL else 0.0
    return values


@_kernel
def _likelihoods(
    today: Array, yesterday: Array, intercept: Array, ar: Array, variance: Array, out: Array
) -> None:
    """Fill (states, stocks) with densities relative to the best state's; 1 where unobserved."""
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


@_kernel
def _advance(belief: Array, transition: Array, weights: Array) -> None:
    """Move `belief` on one day and weigh it by that day's likelihoods, which are overwritten."""
    states, stocks = belief.shape
    total, predicted = np.zeros(stocks), np.empty(stocks)
    for k in range(states):
        predicted[:] = 0.0
        for j in range(states):
            move = transition[j, k]
            for stock in range(stocks):
                predicted[stock] += belief[j, stock] * move
        for stock in range(stocks):
            weights[k, stock] *= predicted[stock]
            total[stock] += weights[k, stock]
    for k in range(states):
        for stock in range(stocks):
            belief[k, stock] = weights[k, stock] / total[stock]


@_kernel
def forward_filter(
    window: Array, start: Array, transition: Array, intercept: Array, ar: Array, variance: Array
) -> Array:
    """State probabilities (states, stocks) after the last row of (days + 1, stocks) residuals."""
    belief = np.empty((start.size, window.shape[1]))
    for k in range(start.size):
        belief[k, :] = start[k]
    weights = np.empty_like(belief)
    for day in range(1, len(window)):
        _likelihoods(window[day], window[day - 1], intercept, ar, variance, weights)
        _advance(belief, transition, weights)
    return belief
