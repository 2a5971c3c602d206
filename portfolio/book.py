"""From scores to weights, and the way back for gradients.

Training, attribution, evaluation and the algorithm all get their weights from `Book`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from zipline_statarb.arrays import Floats
from zipline_statarb.portfolio import kernels
from zipline_statarb.portfolio.cross_sections import Carry, CrossSections, carried_in
from zipline_statarb.portfolio.settings import BookRules

RowMap = Callable[[Floats], Floats]

_LEAST_VOLATILITY = 1e-3


@dataclass(frozen=True)
class BookMemory:
    """What smoothing and the band remember of the day before."""

    smoothed: Carry | None = None
    held: Carry | None = None


def remove_factors(values: Floats, days: CrossSections) -> Floats:
    """Project (rows,) values off each day's loadings."""
    rows = np.asarray(values, np.float64)
    return kernels.project(rows, days.offsets, days.basis, days.directions)


def factor_exposure(weights: Floats, days: CrossSections) -> Floats:
    """The share of each day's book, by length, that lies along the factors."""
    along = days.daily_sums((weights - remove_factors(weights, days)) ** 2)
    return np.sqrt(along / np.maximum(days.daily_sums(weights**2), np.finfo(float).tiny))


class Book:
    """The `weights` for (rows,) scores. Each day's absolute weights sum to one, or to zero."""

    def __init__(
        self,
        scores: Floats,
        days: CrossSections,
        rules: BookRules,
        memory: BookMemory | None = None,
    ) -> None:
        self.days, self.rules = days, rules
        self.weights = _select(np.asarray(scores, np.float64), days, rules)
        self.speed_gradient = 0.0
        # Each step leaves its linear part and its gradient. The closures hold no reference to
        # the book, so a training step's arrays are freed at once.
        self._steps: list[tuple[RowMap, Callable[[Floats], tuple[Floats, float]]]] = []
        memory = memory or BookMemory()
        smoothed = held = None

        self._project()
        if rules.volatility_scaling:
            sizes = 1.0 / np.maximum(days.volatility, _LEAST_VOLATILITY)
            self._apply_symmetric(lambda values: values * sizes)
            self._project(rules.reproject)
        self._normalise()
        if rules.speed < 1:
            self._smooth(carried_in(memory.smoothed, days))
            smoothed = Carry.last_day(days, self.weights)
            self._project(rules.reproject)
            self._normalise()
        if rules.band:
            self._hold_within_band(carried_in(memory.held, days))
            held = Carry.last_day(days, self.weights)
            self._normalise()
        self.memory = BookMemory(smoothed, held)

    def backward(self, gradient: Floats) -> Floats:
        """Turn a gradient by weights into one by scores, and set `speed_gradient`."""
        if self.rules.top_k or self.rules.quantile or self.rules.band:
            raise ValueError("Selection and bands have no gradient: use rules.differentiable().")
        self.speed_gradient = 0.0
        for _, step_back in reversed(self._steps):
            gradient, by_speed = step_back(gradient)
            self.speed_gradient += by_speed
        return gradient

    def share_of(self, scores: Floats | float) -> Floats:
        """The weights that are due to one additive part of the scores.

        The shares of all parts sum to the weights, but for what selection, the band and the
        memory of earlier days add.
        """
        part: Floats = np.zeros(len(self.weights)) + scores
        for linear_part, _ in self._steps:
            part = linear_part(part)
        return part

    def _apply_symmetric(self, step: RowMap) -> None:
        self.weights = step(self.weights)
        self._steps.append((step, lambda gradient: (step(gradient), 0.0)))

    def _project(self, wanted: bool = True) -> None:
        days = self.days
        if wanted:
            self._apply_symmetric(lambda values: remove_factors(values, days))

    def _normalise(self) -> None:
        offsets = self.days.offsets
        scales = kernels.inverse_gross(self.weights, offsets)
        weights = self.weights = kernels.scale_days(self.weights, offsets, scales)

        def step_back(gradient: Floats) -> tuple[Floats, float]:
            return kernels.normalise_gradient(gradient, weights, offsets, scales), 0.0

        self._steps.append((lambda part: kernels.scale_days(part, offsets, scales), step_back))

    def _smooth(self, initial: Floats) -> None:
        back, speed, targets = self.days.back, self.rules.speed, self.weights
        smoothed = self.weights = kernels.smooth(targets, back, initial, speed)

        def step_back(gradient: Floats) -> tuple[Floats, float]:
            return kernels.smooth_gradient(gradient, targets, smoothed, back, initial, speed)

        self._steps.append((lambda part: kernels.smooth(part, back, 0 * initial, speed), step_back))

    def _hold_within_band(self, initial: Floats) -> None:
        days = self.days
        hedged = days.directions if self.rules.reproject else 0
        self.weights = kernels.hold_within_band(
            self.weights, days.offsets, days.back, initial, self.rules.band, days.basis, hedged
        )


def _select(scores: Floats, days: CrossSections, rules: BookRules) -> Floats:
    """Keep both tails of each day's scores. Stocks tied at a tail's edge are all kept."""
    if not (rules.top_k or rules.quantile):
        return scores
    chosen = np.zeros_like(scores)
    for first, end in pairwise(days.offsets.tolist()):
        stocks = end - first
        tail = min(rules.top_k or max(int((rules.quantile or 0) * stocks), 1), stocks // 2)
        if tail:
            ranked = np.sort(scores[first:end])
            median = (ranked[stocks // 2] + ranked[(stocks - 1) // 2]) / 2
            side = (scores[first:end] >= ranked[-tail]) * 1.0 - (
                scores[first:end] <= ranked[tail - 1]
            )
            chosen[first:end] = side * (np.abs(scores[first:end] - median) if rules.top_k else 1.0)
    return chosen
