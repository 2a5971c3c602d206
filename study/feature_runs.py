"""Run the pipeline into a `Panel`. Training and trading both get their features here."""

from __future__ import annotations

import json
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from zipline.pipeline import Factor, Pipeline

from zipline_statarb.bundles import Bundle
from zipline_statarb.pipeline_factors.block import rows_needed
from zipline_statarb.pipeline_factors.feature_set import CUSTOM_GROUP, FEATURE_WINDOW, FeatureSet
from zipline_statarb.pipeline_factors.loadings import PublishedLoadings
from zipline_statarb.pipeline_factors.moments import Moments
from zipline_statarb.pipeline_factors.prices import TotalReturn
from zipline_statarb.pipeline_factors.regime import Regime
from zipline_statarb.pipeline_factors.regime_schedule import FIT_YEARS, RegimeSchedule
from zipline_statarb.pipeline_factors.settings import FeatureSettings
from zipline_statarb.portfolio.cross_sections import day_of_row
from zipline_statarb.progress import track
from zipline_statarb.study import cache
from zipline_statarb.study.panel import Panel

_CODE = (
    "pipeline_factors/*.py",
    "study/feature_runs.py",
    "study/panel.py",
    "bundles/caps.py",
    "statarb/arrays.py",
)
_REGIMES_FILE = "regimes.json"


class FeatureRuns:
    """One bundle's pipeline. Days are numbered as the bundle's sessions."""

    def __init__(
        self, bundle: Bundle, settings: FeatureSettings, listed: Sequence[str] | None = None
    ) -> None:
        self.bundle, self._listed = bundle, listed
        self.terms = FeatureSet(bundle, settings.only(FeatureSettings), listed)
        self._groups = self.terms.groups(RegimeSchedule())
        self._engine = bundle.pipeline_engine()
        # A decision's data is in the pipeline's row for the next session.
        sessions = bundle.calendar.sessions
        self._rows = sessions[sessions.get_loc(bundle.sessions[0]) + 1 :][: len(bundle.sessions)]

    def _columns(self, regimes: RegimeSchedule) -> list[Factor]:
        volatility = Moments(TotalReturn(), FEATURE_WINDOW).res_vol
        return [
            *self.terms.features(regimes).values(),
            *self.terms.loadings.fields().values(),
            *(self.terms.residual, self.terms.ou.s_score, volatility),
        ]

    @cached_property
    def first_day(self) -> int:
        """The first day with enough history for every term."""
        return max(map(rows_needed, [self.terms.universe, *self._columns(RegimeSchedule())]))

    @cached_property
    def _needs_regimes(self) -> bool:
        terms = self._groups.get("regime", {}).values()
        return any(isinstance(term.inputs[0], Regime) for term in terms)

    def run(self, first: int, end: int, regimes: RegimeSchedule) -> Panel:
        """The panel for days `first` up to `end`."""
        columns = {str(number): term for number, term in enumerate(self._columns(regimes))}
        pipeline = Pipeline(columns, self.terms.universe, self.bundle.pipeline_domain)
        rows = self._rows[first:end]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            frame = self._engine.run_pipeline(pipeline, rows[0], rows[-1])
        dates, assets = frame.index.levels
        days = rows.searchsorted(dates)[frame.index.codes[0]] if len(frame) else []
        groups = {name: group for group, terms in self._groups.items() for name in terms}
        factors = self.terms.loadings.outputs
        values = np.split(
            frame.to_numpy(np.float32), np.cumsum([len(groups), len(factors)]), axis=1
        )
        raw, loadings, signals = map(np.ascontiguousarray, values)
        return Panel(
            dates=self.bundle.sessions[first:end].rename("date"),
            offsets=np.searchsorted(days, np.arange(len(rows) + 1)),
            stocks=np.array([asset.sid for asset in assets], np.int32)[frame.index.codes[1]],
            raw=raw,
            loadings=loadings,
            signals=signals,
            groups=groups,
            factors=factors,
            dollar_neutral=self.terms.settings.dollar_neutral,
        )

    def history(self, end: int) -> tuple[Panel, RegimeSchedule]:
        """Every day from `first_day` up to `end`. Only uncached days are computed."""
        if isinstance(self.terms.loadings, PublishedLoadings):
            self.terms.loadings.require_factors_for(self.bundle.sessions[end - 1])
        # A user's feature may change without our knowing, so it is never cached.
        cacheable = CUSTOM_GROUP not in self._groups
        panel, regimes = self._cached() if cacheable else (None, RegimeSchedule())
        if panel is None or self.first_day + len(panel) < end:
            panel, regimes = self._extended(panel, regimes, end)
            if cacheable:
                self._store(panel, regimes)
        last_year = self._rows[end - 1].year
        regimes = RegimeSchedule({y: m for y, m in regimes.models.items() if y <= last_year})
        return panel[: end - self.first_day], regimes

    def days_without_regimes(self, regimes: RegimeSchedule) -> int:
        """How many of `history`'s days come before the first regime model."""
        if not self._needs_regimes:
            return 0
        first_year = min(regimes.models, default=pd.Timestamp.max.year)
        return int(self._rows.year.searchsorted(first_year)) - self.first_day

    def _extended(
        self, panel: Panel | None, regimes: RegimeSchedule, end: int
    ) -> tuple[Panel, RegimeSchedule]:
        """Go a calendar year at a time, fitting each year's regimes on the years before."""
        parts = [] if panel is None else [panel]
        days = np.arange(self.first_day + sum(map(len, parts)), end)
        years = np.split(days, np.flatnonzero(np.diff(self._rows.year[days])) + 1)
        for span in track(years, "Computing features", len(years)):
            year = self._rows[span[0]].year
            if self._needs_regimes and parts and year not in regimes.models:
                residuals = pd.concat(map(self._residuals, parts[-FIT_YEARS:]))
                regimes = regimes.refitted(year, residuals, self.terms.settings.regime)
            parts.append(self.run(span[0], span[-1] + 1, regimes))
        return Panel.joined(parts), regimes

    def _residuals(self, panel: Panel) -> pd.DataFrame:
        table = np.full((len(panel), len(self.bundle.symbols)), np.nan, np.float32)
        table[day_of_row(panel.offsets), panel.stocks] = panel.signal("residual")
        return pd.DataFrame(table, self._rows[self.bundle.sessions.get_indexer(panel.dates)])

    @cached_property
    def _key(self) -> str:
        sessions, code = self.bundle.sessions, cache.code_digest(*_CODE)
        names = list(self.terms.features(RegimeSchedule()))
        return cache.digest(self.terms.settings, self._listed, sessions[0], names, code)

    def _entry(self, through: pd.Timestamp) -> Path:
        content = cache.digest(self.bundle.content_hash(through))
        return cache.cache_root() / "panels" / f"{self._key}-{through:%Y%m%d}-{content}"

    def _cached(self) -> tuple[Panel | None, RegimeSchedule]:
        entries = (cache.cache_root() / "panels").glob(f"{self._key}-*")
        for stamp in sorted({entry.name.split("-")[1] for entry in entries}, reverse=True):
            through = pd.Timestamp(stamp)
            if through in self.bundle.sessions and cache.found(entry := self._entry(through)):
                regimes = json.loads((entry / _REGIMES_FILE).read_text())
                return Panel.load(entry), RegimeSchedule.from_dict(regimes)
        return None, RegimeSchedule()

    def _store(self, panel: Panel, regimes: RegimeSchedule) -> None:
        with cache.new_folder(self._entry(panel.dates[-1])) as folder:
            panel.save(folder)
            (folder / _REGIMES_FILE).write_text(json.dumps(regimes.to_dict()))
        cache.prune()
