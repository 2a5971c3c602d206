"""Arms, and the weights and returns that they give out of sample."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from zipline_statarb.arrays import Floats
from zipline_statarb.attribution.multipliers import rule_multipliers
from zipline_statarb.attribution.tables import BASE_VALUE, attribution_table
from zipline_statarb.errors import StatarbError, unknown
from zipline_statarb.models.threshold import THRESHOLD_RULE
from zipline_statarb.portfolio.book import Book
from zipline_statarb.portfolio.ledger import account_returns
from zipline_statarb.portfolio.prices import fill_delay
from zipline_statarb.portfolio.settings import BookRules
from zipline_statarb.study.arms import Arm
from zipline_statarb.study.controls import control_legs
from zipline_statarb.study.legs import REGIMES, Leg, Memory
from zipline_statarb.study.panel import Panel
from zipline_statarb.study.refits import Refits, Span
from zipline_statarb.study.settings import StudySettings

BOOK_RULES = "book rules"
_LEAST_REGIME_DAYS = 40


class Experiment:
    """Refits, and the settings under which they trade. An `arm` of None is the headline."""

    def __init__(self, refits: Refits, settings: StudySettings | None = None) -> None:
        self.refits, self.data = refits, refits.data
        self.settings = settings or refits.settings
        self._legs = cache(self._plan)
        self._returns = cache(lambda arm: self.returns_of(self.weights_of(self._legs(arm))))

    def varied(self, **changes: Any) -> Experiment:
        """The same trained models under other multiplier, book, cost or execution settings."""
        return Experiment(self.refits, self.settings.changed(**changes))

    def retrained(self, **changes: Any) -> Experiment:
        """Models trained under other settings on the same features. Known refits are reused."""
        return Experiment(Refits(self.data, self.settings.changed(**changes)))

    def each_seed(self) -> dict[int, Experiment]:
        """What each seed's models do alone, with their own attributions and multipliers."""
        seeds = range(self.settings.seed, self.settings.seed + self.settings.seeds)
        return {
            seed: Experiment(self.refits.of_seed(seed), self.settings.changed(seed=seed, seeds=1))
            for seed in seeds
        }

    def arm(self, name: str | Arm | None = None) -> Arm:
        return Arm.parse(str(name or self.settings.headline), self.settings.models)

    @property
    def headline(self) -> str:
        return str(self.arm())

    @property
    def arms(self) -> list[str]:
        return [str(arm) for arm in self.settings.arms]

    @property
    def decision_dates(self) -> pd.DatetimeIndex:
        """The days that a model covers out of sample."""
        return self.data.panel.dates[self.data.first_decision :]

    @property
    def refit_dates(self) -> pd.DatetimeIndex:
        """Each refit's first decision."""
        starts = [period.trading.start for period in self.refits.periods]
        return self.data.panel.dates[starts].rename("refit")

    @cached_property
    def traded(self) -> Panel:
        """The panel on `decision_dates`. Weights and scores as arrays follow its rows."""
        return self.data.whole[self.data.first_decision :]

    def trading_panel(self, refit: int) -> Panel:
        trading = self.refits.periods[refit].trading
        return self.data.whole[trading.start : trading.stop]

    def legs(self, arm: str | Arm | None = None) -> list[Leg]:
        """What the arm does after each refit."""
        return self._legs(self.arm(arm))

    def books(self, legs: Sequence[Leg]) -> Iterator[tuple[Book, Memory]]:
        memory = None
        for refit, leg in enumerate(legs):
            book, memory = leg.decide(self.trading_panel(refit), memory)
            yield book, memory

    def memory_before(self, arm: Arm, refit: int) -> Memory | None:
        """What the arm remembers on that refit's first day."""
        legs = self.legs(arm)
        if not refit or not any(leg.remembers for leg in legs):
            return None
        ((_, memory),) = deque(self.books(legs[:refit]), maxlen=1)
        return memory

    def weights_of(self, legs: Sequence[Leg]) -> Floats:
        return np.concatenate([book.weights for book, _ in self.books(legs)])

    def returns_of(self, weights: Floats) -> pd.DataFrame:
        """`gross`, `net` and `turnover` of weights on the rows of `traded`, by the day earned."""
        settings, data = self.settings, self.data
        gross, turnover = account_returns(
            weights, self.traded.days, data.first_decision, data.prices, settings
        )
        net = gross - settings.cost_bps * 1e-4 * turnover
        dates = self.decision_dates[fill_delay(settings.execution) :]
        return pd.DataFrame({"gross": gross, "net": net, "turnover": turnover}, dates)

    def returns(self, arm: str | Arm | None = None) -> pd.DataFrame:
        """`gross`, `net` and `turnover`, marked at the close and dated by the day earned."""
        return self._returns(self.arm(arm)).copy()

    def weights(self, arm: str | Arm | None = None) -> pd.DataFrame:
        """Target weights, by decision date and symbol."""
        symbols = pd.Index(self.data.symbols, name="symbol")
        table = self.traded.days.dense(self.weights_of(self.legs(arm)), len(symbols))
        return pd.DataFrame(table, self.decision_dates, symbols).iloc[
            :, np.unique(self.traded.stocks)
        ]

    def features(self, standardised: bool = False) -> pd.DataFrame:
        """Every feature of the universe, training years included, by date and symbol."""
        panel = self.data.panel
        return panel.frame(
            panel.features if standardised else panel.raw, panel.names, self.data.symbols
        )

    def loadings(self, start: Any = None, end: Any = None) -> pd.DataFrame:
        panel = self.data.panel[self.data.panel.dates.slice_indexer(start, end)]
        return panel.frame(panel.loadings, panel.factors, self.data.symbols)

    def regimes(self) -> pd.Series:
        """Each decision date's regime: turbulent where the median stock's volatility is above its
        median over that refit's training days.
        """
        refits = range(len(self.refits.periods))
        above = [self.trading_panel(r).turbulence > self._calm_up_to(r) for r in refits]
        labels = np.take(REGIMES, np.concatenate(above).astype(int))
        return pd.Series(labels, self.decision_dates, name="regime")

    def attributions(
        self, model: str | None = None, span: Span = "trading", by: str = "feature"
    ) -> pd.DataFrame:
        """An `attribution_table` for each refit, by "feature" or by "group", at λ = 1."""
        name = self._trained(model)
        if span not in ("validation", "trading"):
            raise unknown("span", span, ["validation", "trading"])
        if by not in ("feature", "group"):
            raise unknown("grouping", by, ["feature", "group"])
        groups = self.data.panel.groups
        labels = [*(groups if by == "feature" else groups.values()), BASE_VALUE]
        parts = list(dict.fromkeys(labels))
        membership = np.equal.outer(labels, parts).astype(float)
        tables = {}
        for refit, date in enumerate(self.refit_dates):
            found = self.refits.attribution(name, refit, span)
            if len(found.gross) > 1:
                tables[date] = attribution_table(
                    found.grouped(membership), parts, self._assumed_cost
                )
        return pd.concat(tables, names=["refit", by])

    def regime_attributions(self, model: str, refit: int, span: Span = "validation") -> Floats:
        """Net-Sharpe attributions, (REGIMES, features). NaN for a regime with under 40 days."""
        found = self.refits.attribution(self._trained(model), refit, span)
        end = self.refits.window(refit, span).end
        turbulent = self.data.panel.turbulence[end - len(found.gross) : end] > self._calm_up_to(
            refit
        )
        values = np.full((len(REGIMES), len(self.data.panel.names)), np.nan)
        for regime, days in enumerate([~turbulent, turbulent]):
            if days.sum() >= _LEAST_REGIME_DAYS:
                values[regime] = found.metrics(self._assumed_cost, days * 1.0)["net_sharpe"][:-1]
        return values

    def multipliers(self, arm: str | Arm | None = None) -> pd.DataFrame:
        """λ by refit and feature, and by regime too under `by_regime`."""
        names, dates = self.data.panel.names, self.refit_dates
        regimes = REGIMES if self.settings.by_regime else REGIMES[:1]
        shape = (len(regimes), len(names))
        rows = [
            np.broadcast_to(1.0 if leg.multipliers is None else leg.multipliers, shape)
            for leg in self.legs(arm)
        ]
        index = pd.MultiIndex.from_product([dates, regimes], names=["refit", "regime"])
        return pd.DataFrame(
            np.concatenate(rows), index if self.settings.by_regime else dates, names
        )

    def weight_parts(
        self, arm: str | Arm | None = None, start: Any = None, end: Any = None
    ) -> Iterator[pd.DataFrame]:
        """Each refit's weights, split among the features, the base value and the book's rules.

        With `start` or `end`, only the refits that cover those decision dates.
        """
        legs, names, dates = self.legs(arm), self.data.panel.names, self.refit_dates
        first = 0 if start is None else max(int(dates.searchsorted(start, "right")) - 1, 0)
        stop = len(legs) if end is None else int(dates.searchsorted(end, "right"))
        memory = self.memory_before(self.arm(arm), first)
        for refit, leg in list(enumerate(legs))[first:stop]:
            trading = self.refits.periods[refit].trading
            panel = self.data.panel[trading.start : trading.stop]
            book, memory = leg.decide(panel, memory)
            parts = np.zeros((len(names) + 2, len(book.weights)))
            if leg.model is not None:
                found = leg.model.explain(leg.inputs(panel))
                parts[:-1] = [book.share_of(part) for part in (*found.values.T, found.base)]
            parts[-1] = book.weights - parts.sum(axis=0)
            yield panel.frame(parts.T, [*names, BASE_VALUE, BOOK_RULES], self.data.symbols)

    def _trained(self, model: str | None) -> str:
        name = self.arm(model).model
        if name == THRESHOLD_RULE:
            raise StatarbError("The threshold rule has no features to attribute to: name a model.")
        return name

    @property
    def _assumed_cost(self) -> float:
        assumed = self.settings.attribution_cost_bps
        return (self.settings.cost_bps if assumed is None else assumed) * 1e-4

    def _calm_up_to(self, refit: int) -> float:
        return float(
            np.median(self.data.panel.turbulence[self.refits.window(refit, "training").days])
        )

    def _validation_attributions(self, model: str) -> Floats:
        """(refits, 1 or REGIMES, features). A rare regime takes the whole year's."""
        years = []
        for refit in range(len(self.refits.periods)):
            found = self.refits.attribution(model, refit, "validation")
            year = found.metrics(self._assumed_cost)["net_sharpe"][None, :-1]
            if self.settings.by_regime:
                split = self.regime_attributions(model, refit)
                year = np.where(np.isnan(split), year, split)
            years.append(year)
        return np.array(years)

    def _plan(self, arm: Arm) -> list[Leg]:
        if arm.control:
            baseline, matched = self.legs(arm.model), self.legs(replace(arm, control=None))
            return control_legs(self.refits, arm, baseline, matched)
        if arm.rule:
            multipliers = rule_multipliers(
                self._validation_attributions, arm.model, arm.rule, arm.transform, self.settings
            )
            limits = self._calm_up_to if self.settings.by_regime else lambda refit: np.inf
            return [
                replace(leg, multipliers=multipliers[refit], calm_up_to=limits(refit))
                for refit, leg in enumerate(self.legs(arm.model))
            ]
        rules, refits = self.settings.only(BookRules), range(len(self.refits.periods))
        if arm.model == THRESHOLD_RULE:
            return [Leg(None, rules) for _ in refits]
        return [Leg.trading(self.refits.ensemble(arm.model, refit), rules) for refit in refits]
