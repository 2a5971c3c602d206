"""Calm days against turbulent ones."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from zipline_statarb.evaluation.bridge import known_before
from zipline_statarb.inference import sharpe_standard_error
from zipline_statarb.reports import plots
from zipline_statarb.reports.blocks import Block, Chart, Table
from zipline_statarb.reports.figures import measure, periods
from zipline_statarb.reports.tracks import Research, Track
from zipline_statarb.study.legs import REGIMES


def regime_returns(track: Track, research: Research) -> Iterator[Block]:
    known = known_before(research.regimes, track.returns.index)
    year = track.periods_per_year
    rows = [
        {
            "regime": regime,
            "days": len(days),
            "gross_sharpe": measure("sharpe_ratio", days["gross"], year),
            "net_sharpe": measure("sharpe_ratio", days["net"], year),
            "error": sharpe_standard_error(days["net"], year),
            "volatility": measure("annual_volatility", days["net"], year),
            "turnover": days["turnover"].mean(),
        }
        for regime, days in track.returns.groupby(known)
    ]
    columns = {
        "regime": ("Regime", ""),
        "days": ("Days", ",.0f"),
        "gross_sharpe": ("Gross Sharpe", ".2f"),
        "net_sharpe": ("Net Sharpe", ".2f"),
        "error": ("Standard error", ".2f"),
        "volatility": ("Volatility", ".1%"),
        "turnover": ("Daily turnover", ".1%"),
    }
    caption = (
        "A day is turbulent if, at the close before, the median stock was more volatile than was "
        "usual in training."
    )
    if rows:
        frame = pd.DataFrame(rows)
        yield Table("regimes", "Calm and turbulent days", caption, frame, columns)
        yield _timeline(known.dropna())


def _timeline(regimes: pd.Series) -> Chart:
    shares = (regimes == REGIMES[1]).groupby(periods(regimes.index)).mean()
    trace = plots.columns(shares, "Turbulent", plots.AMBER)
    spec = plots.by_period([trace], plots.axis("", ".0%", range=[0, 1]), 130)
    return Chart("regimes", "When it was turbulent", "The share of each period's days.", spec)


def regime_attributions(by_regime: pd.DataFrame, wide: bool) -> Chart:
    means = by_regime.groupby(["feature", "regime"])["net_sharpe"].mean().unstack()
    means = means.loc[means.mean(axis=1).sort_values(ascending=False).index]
    traces = [
        plots.dots(means[regime], plots.labels(means.index), regime.title(), colour)
        for regime, colour in zip(REGIMES, (plots.BLUE, plots.AMBER), strict=True)
        if regime in means
    ]
    spec = plots.by_row(traces, plots.axis("Net Sharpe", ".2f"), means.index)
    caption = "Mean attribution in validation, on each kind of day."
    return Chart("regime_attribution", "Features by regime", caption, spec, wide)
