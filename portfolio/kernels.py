"""The book's steps over the rows of `CrossSections`, each beside its gradient."""

import numpy as np

from zipline_statarb.arrays import Floats, Indices, inner, kernel
from zipline_statarb.portfolio.cross_sections import yesterday

# Scores that lie in the factors' span leave only rounding, which must not be scaled into a book.
_ROUNDING = 1e-5
_TRADES_FOR_EACH_DIRECTION = 3


@kernel
def _gross(values: Floats) -> float:
    total = 0.0
    for index in range(len(values)):
        total += abs(values[index])
    return total


@kernel
def project(values: Floats, offsets: Indices, basis: Floats, directions: int) -> Floats:
    """Apply each day's Φ, which is symmetric and so is its own gradient."""
    out = values.copy()
    for day in range(len(offsets) - 1):
        left = out[offsets[day] : offsets[day + 1]]
        before = _gross(left)
        for index in range(directions):
            first = offsets[day] * directions + index * len(left)
            direction = basis[first : first + len(left)]
            exposure = inner(direction, left)
            for stock in range(len(left)):
                left[stock] -= exposure * direction[stock]
        if _gross(left) <= _ROUNDING * before:
            left[:] = 0.0
    return out


@kernel
def inverse_gross(values: Floats, offsets: Indices) -> Floats:
    """One over each day's absolute sum, and zero for a book of zeros."""
    scales = np.zeros(len(offsets) - 1)
    for day in range(len(scales)):
        gross = _gross(values[offsets[day] : offsets[day + 1]])
        if gross > 0:
            scales[day] = 1.0 / gross
    return scales


@kernel
def scale_days(values: Floats, offsets: Indices, scales: Floats) -> Floats:
    out = np.empty(len(values))
    for day in range(len(scales)):
        source, target = values[offsets[day] : offsets[day + 1]], out[offsets[day] :]
        for stock in range(len(source)):
            target[stock] = source[stock] * scales[day]
    return out


@kernel
def normalise_gradient(
    gradient: Floats, weights: Floats, offsets: Indices, scales: Floats
) -> Floats:
    out = np.empty(len(gradient))
    for day in range(len(scales)):
        rows = slice(offsets[day], offsets[day + 1])
        pull, book, target = gradient[rows], weights[rows], out[rows]
        along = inner(pull, book)
        for stock in range(len(book)):
            target[stock] = (pull[stock] - along * np.sign(book[stock])) * scales[day]
    return out


@kernel
def smooth(targets: Floats, back: Indices, initial: Floats, speed: float) -> Floats:
    """Each stock's exponential moving average, from zero on the day it joins."""
    out = speed * targets
    for row in range(len(initial)):
        out[row] += (1.0 - speed) * initial[row]
    for row in range(len(initial), len(out)):
        if back[row]:
            out[row] += (1.0 - speed) * out[np.uint64(row - back[row])]
    return out


@kernel
def smooth_gradient(
    gradient: Floats,
    targets: Floats,
    smoothed: Floats,
    back: Indices,
    initial: Floats,
    speed: float,
) -> tuple[Floats, float]:
    """The gradients with respect to the targets and to the speed."""
    out, by_held = gradient.copy(), 0.0
    for row in range(len(out) - 1, len(initial) - 1, -1):
        if back[row]:
            before = np.uint64(row - back[row])
            out[before] += (1.0 - speed) * out[row]
            by_held += out[row] * smoothed[before]
    return speed * out, inner(out, targets) - by_held - inner(initial, out)


@kernel
def hold_within_band(
    targets: Floats,
    offsets: Indices,
    back: Indices,
    initial: Floats,
    band: float,
    basis: Floats,
    directions: int,
) -> Floats:
    """Move a weight only as far as the edge of its band, and hedge with those that move.

    Jumping to the target would trade on just the noisiest days. A new position opens at its target.
    """
    out = np.empty(len(targets))
    for day in range(len(offsets) - 1):
        first, stocks = offsets[day], offsets[day + 1] - offsets[day]
        book, moved = out[first : first + stocks], np.zeros(stocks)
        for stock in range(stocks):
            held, target = yesterday(out, back, initial, first + stock), targets[first + stock]
            width = band / stocks if held else 0.0
            book[stock] = min(max(held, target - width), target + width)
            moved[stock] = book[stock] != held
        if moved.sum() >= _TRADES_FOR_EACH_DIRECTION * directions > 0:
            block = basis[first * directions : (first + stocks) * directions]
            _hedge(book, moved, block.astype(np.float64).reshape(directions, stocks))
    return out


@kernel
def _hedge(book: Floats, moved: Floats, basis: Floats) -> None:
    """Remove the book's exposure by the smallest change to the stocks that move anyway."""
    usable = basis * moved
    gram = usable @ usable.T + 1e-9 * np.eye(len(basis))
    book -= np.linalg.solve(gram, basis @ book) @ usable
