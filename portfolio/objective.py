"""Net Sharpe as a function of scores: what models are trained on and attributions explain."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from zipline_statarb.arrays import Floats
from zipline_statarb.inference import sharpe_ratio
from zipline_statarb.portfolio.book import Book
from zipline_statarb.portfolio.cross_sections import CrossSections
from zipline_statarb.portfolio.profit import daily_profit, profit_gradient
from zipline_statarb.portfolio.settings import BookRules

SMOOTHING_BURN_IN = 21


@dataclass(frozen=True, eq=False)
class Objective:
    """A run of days, with each row's return from its fill to the next and its cost of trading."""

    days: CrossSections
    returns: Floats
    cost_rates: Floats
    rules: BookRules
    drift: bool = True
    periods_per_year: float = 252

    @property
    def burn_in(self) -> int:
        """The first days, which are spent building the book from flat and are not counted."""
        return min(SMOOTHING_BURN_IN, len(self.days) // 3) if self.rules.speed < 1 else 1

    def __getitem__(self, days: slice) -> Objective:
        rows = self.days.rows(days)
        return replace(
            self, days=self.days[days], returns=self.returns[rows], cost_rates=self.cost_rates[rows]
        )

    def with_rules(self, **changes: object) -> Objective:
        return replace(self, rules=self.rules.model_copy(update=changes))

    def __call__(self, scores: Floats) -> Performance:
        return Performance(self, scores)


class Performance:
    """The daily `gross`, `net` and `turnover` of one set of scores, after the burn-in."""

    def __init__(self, objective: Objective, scores: Floats) -> None:
        self.objective = objective
        self.book = Book(scores, objective.days, objective.rules)
        self._inputs = (
            self.book.weights,
            objective.returns,
            objective.cost_rates,
            objective.days.offsets,
            objective.days.back,
            objective.drift,
        )
        self._all_gross, turnover, cost = daily_profit(*self._inputs)
        counted = slice(objective.burn_in, None)
        self.gross, self.turnover = self._all_gross[counted], turnover[counted]
        self.net = self.gross - cost[counted]

    @property
    def sharpe(self) -> float:
        return float(sharpe_ratio(self.net, self.objective.periods_per_year))

    def gradient(
        self, gross: Floats | float = 0.0, net: Floats | float = 0.0, turnover: Floats | float = 0.0
    ) -> Floats:
        """The gradient by scores of anything whose gradients by the daily series are these."""
        by_day = np.zeros((3, len(self._all_gross)))
        counted = by_day[:, self.objective.burn_in :]
        counted[0], counted[1], counted[2] = gross + net, turnover, -net
        # numpy asks for huge pages and numba does not, which tells on thousands of stocks.
        by_weights = np.empty(len(self.book.weights))
        by_gross, by_turnover, by_cost = by_day
        profit_gradient(*self._inputs, self._all_gross, by_gross, by_turnover, by_cost, by_weights)
        return self.book.backward(by_weights)

    def sharpe_gradient(self) -> Floats:
        """∂(net Sharpe)/∂scores, (rows,). Zero for a book of zeros."""
        days, mean = len(self.net), self.net.mean()
        variance = self.net.var(ddof=1)
        if not variance > 0:
            return self.gradient()
        by_net = 1 / days - mean * (self.net - mean) / (variance * (days - 1))
        return self.gradient(net=by_net * math.sqrt(self.objective.periods_per_year / variance))
