"""The first screen: the answer, the figures behind it, and what could flatter them."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from zipline_statarb.evaluation.inquiry import LEVEL
from zipline_statarb.evaluation.universes import AS_TRAINED, MEMBERS, RETRAINED
from zipline_statarb.inference import sharpe_interval, sharpe_standard_error
from zipline_statarb.reports import plots
from zipline_statarb.reports.blocks import P_VALUE, Block, Chart, Note, Summary, Tile, amount, cell
from zipline_statarb.reports.figures import drawdown, growth, measure, weekly
from zipline_statarb.reports.tracks import Research, Track

_RECENT_YEARS = 3
_CONTROLS = {"smooth": "smoothing", "band": "a band", "penalty": "a penalty"}
_LATER_FILLS = {"next_open": "Filled at the next open", "next_close": "Filled at the next close"}


def summary_blocks(track: Track) -> Iterator[Block]:
    interval = sharpe_interval(track.returns["net"], periods_per_year=track.periods_per_year)
    answer, tone = _answer(track, interval[0])
    caveats = _caveats(track)
    title, verdict, gap = _verdict(track, interval)
    tiles = list(_tiles(track, interval))
    charts = _rivals(track), _glance(track)
    yield Summary(_subject(track), answer, tone, tiles, title, verdict, gap, caveats, *charts)


def _subject(track: Track) -> str:
    first, last = track.returns.index[[0, -1]]
    if track.run:
        own, settings = track.run.manifest["own_models"], track.run.settings
        parts = [
            f"capital {amount(settings.capital)}",
            f"commission {own.get('commission', settings.commission)}",
            f"slippage {own.get('slippage', settings.slippage)}",
        ]
    else:
        assert track.research
        study = track.research.study
        role = "the headline arm, fixed in advance"
        if track.arm != study.headline:
            role = f"not the headline, which is {study.headline}"
        parts = [role, f"costs of {study.settings.cost_bps:g}bp"]
    return " · ".join([track.name, *parts, f"{first:%Y-%m-%d} to {last:%Y-%m-%d}"])


def _answer(track: Track, low: float) -> tuple[str, str]:
    """One sentence that claims no more than the tests show, and its tone."""
    net, tests = track.returns["net"], track.tests
    if not track.returns["turnover"].any():
        return "It held nothing.", "bad"
    if net.mean() <= 0:
        outcome = "It earned less than cash" if track.financed else "It lost money"
        return f"{outcome} after costs.", "bad"
    made = "It beat cash after costs" if track.financed else "It made money after costs"
    if np.isnan(low):
        return f"{made}, over too few days to judge.", "doubtful"
    if low <= 0 or tests.get("net_sharpe_p_adjusted", 0) > LEVEL:
        return f"{made}, but luck could explain it.", "doubtful"
    if "net_sharpe_p_adjusted" not in tests:
        return f"{made}, but is not yet tested for luck.", "doubtful"
    passed = "It earned more than luck would give"
    assert track.research
    opened = track.research.table("holdout", arm=track.arm)
    if len(opened) and opened["net_sharpe"].iloc[0] <= 0:
        return f"{passed}, but then lost money on the hold-out.", "bad"
    if _placebo_in_reach(track, track.research, low):
        return f"{passed}, but is not shown to beat a book with no model.", "doubtful"
    if tests.get("control_p_adjusted", 0) > LEVEL:
        return f"{passed}, but is not shown to beat simply trading less.", "doubtful"
    if track.research.study.manifest["simulated"]:
        return f"{passed}, in a simulated market.", "doubtful"
    if _caveats(track):
        return f"{passed}, on terms that could flatter it.", "doubtful"
    return f"{passed}.", "good"


def _placebo_in_reach(track: Track, research: Research, low: float) -> bool:
    """Only the study's headline is tested against them. Anything weaker goes by its interval."""
    placebos = research.table("placebos")
    if placebos.empty:
        return False
    within_interval = bool(placebos["net_sharpe"].max() >= low)
    if track.arm != research.study.headline:
        return within_interval
    weaker = track.run is not None and _sharpe(track)[0] < track.tests["net_sharpe"]
    return bool(placebos["headline_gain_p"].max() > LEVEL) or (weaker and within_interval)


def _tiles(track: Track, interval: tuple[float, float]) -> Iterator[Tile]:
    returns, tests = track.returns, track.tests

    def shown(name: str, spec: str, kind: str = "net") -> str:
        return cell(measure(name, returns[kind], track.periods_per_year), spec)

    low, high = (cell(end, ".2f") for end in interval)
    over = " over cash" if track.financed else ""
    yield Tile(f"Net Sharpe{over}", shown("sharpe_ratio", ".2f"), f"95% interval {low} to {high}")
    in_study = ", in the study" if track.run and len(tests) else ""
    if "best_control" in tests:
        control = _CONTROLS[tests["best_control"].rpartition("@")[2]]
        against = f"against {cell(tests['net_sharpe'], '.2f')}" if track.run else control
        detail = f"{against}; p {_equals(tests['control_p'])}"
        yield Tile(f"Best control{in_study}", cell(tests["control_sharpe"], ".2f"), detail)
    elif track.research and len(placebos := track.research.table("placebos")):
        best = placebos.loc[placebos["net_sharpe"].idxmax()]
        yield Tile(f"Best control{in_study}", cell(best["net_sharpe"], ".2f"), best["placebo"])
    else:
        tested = "net_sharpe_p" in tests
        yield Tile("Best control", "–", "none applies" if tested else "not evaluated")
    yield Tile(
        f"Yearly return{over}",
        shown("annual_return", ".1%"),
        f"volatility {shown('annual_volatility', '.1%')}",
    )
    now = drawdown(returns["net"]).iloc[-1]
    ending = f"ends {-now:.1%} off its peak" if now < -0.0005 else "ends at its peak"
    yield Tile("Worst drawdown", shown("max_drawdown", ".1%"), ending)
    yield Tile(
        "Daily turnover",
        cell(returns["turnover"].mean(), ".1%"),
        f"gross Sharpe {shown('sharpe_ratio', '.2f', 'gross')}",
    )
    paid, limit = track.paid_and_break_even
    value = f"{cell(limit, '.1f')}bp" if limit > 0 else "none"
    yield Tile("Break-even cost", value, f"it paid {cell(paid, '.1f')}bp")


def _equals(p_value: float) -> str:
    text = cell(p_value, P_VALUE)
    return text.replace("<", "< ") if "<" in text else f"= {text}"


def _verdict(track: Track, interval: tuple[float, float]) -> tuple[str, list[str], Note | None]:
    research = track.research
    if research and research.evaluation:
        found = research.evaluation
        title = "The verdict"
        if track.run or track.arm != found.headline.arm:
            title = f"The study's verdict, on {found.headline.arm} at a flat cost"
        # The caveats have a place of their own.
        caveats = found.headline.caveats
        sentences = [s for s in found.verdict if not any(caveat in s for caveat in caveats)]
        return title, [re.sub(r"\bp ([=<]) ", "p\xa0\\1\xa0", s) for s in sentences], None
    low, high = (cell(end, ".2f") for end in interval)
    sentences = [
        f"The 95% interval of the net Sharpe, {low} to {high}, makes no allowance for the other "
        "arms and settings that were tried.",
        "Nothing here shows that it beats a slower baseline, or a book with no model.",
    ]
    if research:
        missing = "The controls, placebos and corrected p-values are missing."
        return "No verdict yet", sentences, research.unevaluated(missing)
    cause = "Its study is missing, or has been trained with other settings since."
    return "No verdict", sentences, Note(cause if track.arm else "Its weights came from no study.")


def _caveats(track: Track) -> list[str]:
    if track.run is None:
        assert track.research
        return track.research.study.caveats
    run = track.run
    found = [*run.caveats, *run.notes]
    if run.manifest["simulated"] and not run.caveats:
        found.append("The market is simulated.")
    paid = {"commission": ["commission", "minimums"], "slippage": ["slippage"]}
    if run.daily["short_value"].any():
        paid["borrow fee"] = ["borrow"]
    free = [name for name, lines in paid.items() if not run.daily[lines].any(axis=None)]
    if free and not run.fills.empty:
        found.append(f"The run paid no {' or '.join(free)}.")
    return found


def _glance(track: Track) -> Chart:
    trace = plots.line(weekly(growth(track.returns["net"])), "Net", plots.BLUE)
    spec = plots.over_time([trace], plots.axis("", ".1%"), 120)
    spec["layout"]["margin"] = {"l": 8}
    return Chart("glance", "Cumulative net return", "", spec)


def _rivals(track: Track) -> Chart:
    rows = {"This run" if track.run else "This arm": _sharpe(track)}
    recent = round(_RECENT_YEARS * track.periods_per_year)
    if len(track.returns) >= 2 * recent:
        rows[f"Its last {_RECENT_YEARS} years"] = _sharpe(track, slice(-recent, None))
    if track.account and not track.run and track.account.arm == track.arm:
        shorter = len(track.account.returns) < 0.98 * len(track.returns)
        rows["Traded under zipline" + ", fewer days" * shorter] = _sharpe(track.account)
    if track.research:
        rows |= _alternatives(track, track.research)
    caption = "With 95% intervals."
    if track.run and track.research:
        caption += " The study's rows are over its own days, at its flat cost."
    spec = plots.forest(pd.DataFrame(rows, ["net_sharpe", "net_sharpe_se"]).T)
    return Chart("rivals", "Net Sharpe beside the alternatives", caption, spec)


def _sharpe(track: Track, days: slice = slice(None)) -> tuple[float, float]:
    net, year = track.returns["net"].iloc[days], track.periods_per_year
    return measure("sharpe_ratio", net, year), sharpe_standard_error(net, year)


def _alternatives(track: Track, research: Research) -> dict[str, tuple[float, float]]:
    arms, rows = research.arms, {}
    if track.run and track.arm in arms.index:
        rows["The same arm in the study"] = arms.loc[track.arm]
    if track.model != track.arm and track.model in arms.index:
        rows["Its model alone"] = arms.loc[track.model]
    if "best_control" in track.tests:
        matches = research.table("controls", control=track.tests["best_control"])
        rows["Its model, simply trading less"] = matches.iloc[0]
    if len(placebos := research.table("placebos")):
        rows["The best book with no model"] = placebos.loc[placebos["net_sharpe"].idxmax()]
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
