"""A track record's net Sharpe beside those of the alternatives to it."""

from __future__ import annotations

import pandas as pd

from zipline_statarb.evaluation.universes import AS_TRAINED, MEMBERS, RETRAINED
from zipline_statarb.reports import plots
from zipline_statarb.reports.blocks import Chart
from zipline_statarb.reports.tracks import Research, Track

_RECENT_YEARS = 3
_LATER_FILLS = {"next_open": "Filled at the next open", "next_close": "Filled at the next close"}


def rivals(track: Track) -> Chart:
    rows = {"This run" if track.run else "This arm": track.sharpe()}
    recent = round(_RECENT_YEARS * track.periods_per_year)
    if len(track.returns) >= 2 * recent:
        rows[f"Its last {_RECENT_YEARS} years"] = track.sharpe(slice(-recent, None))
    if track.account and not track.run and track.account.arm == track.arm:
        shorter = len(track.account.returns) < 0.98 * len(track.returns)
        rows["Traded under zipline" + ", fewer days" * shorter] = track.account.sharpe()
    if track.research:
        rows |= _alternatives(track, track.research)
    caption = "With 95% intervals."
    if track.run and track.research:
        caption += " The study's rows are over its own days, at its flat cost."
    spec = plots.forest(pd.DataFrame(rows, ["net_sharpe", "net_sharpe_se"]).T)
    return Chart("rivals", "Net Sharpe beside the alternatives", caption, spec)


def _alternatives(track: Track, research: Research) -> dict[str, tuple[float, float]]:
    arms, rows = research.arms, {}
    if track.run and track.arm in arms.index:
        rows["The same arm in the study"] = arms.loc[track.arm]
    if track.model != track.arm and track.model in arms.index:
        rows["Its model alone"] = arms.loc[track.model]
    if "best_control" in track.tests:
        matches = research.table("controls", control=track.tests["best_control"])
        rows["Its model, simply trading less"] = matches.iloc[0]
    if research.best_placebo is not None:
        rows["The best book with no model"] = research.best_placebo
    fills = list(_LATER_FILLS)
    own = research.study.settings.execution
    for fill in fills[fills.index(own) + 1 if own in fills else 0 :]:
        for _, row in research.table("sensitivity", arm=track.arm, value=fill).iterrows():
            rows[_LATER_FILLS[fill]] = row
    for _, row in research.table("universes", arm=track.arm, universe=MEMBERS).iterrows():
        if row["models"] != AS_TRAINED:
            how = "Trained on" if row["models"] == RETRAINED else "Holding only"
            rows[f"{how} the day's index members"] = row
    for _, row in research.table("holdout", arm=track.arm).iterrows():
        rows["On the opened hold-out"] = row
    return {name: (row["net_sharpe"], row["net_sharpe_se"]) for name, row in rows.items()}
