"""The first screen: the answer, the figures behind it, and what could flatter them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from zipline_statarb.evaluation.significance import p_phrase
from zipline_statarb.inference import sharpe_interval
from zipline_statarb.reports import plots
from zipline_statarb.reports.answer import answer, caveats
from zipline_statarb.reports.blocks import Block, Chart, Note, Summary, Tile, amount, cell
from zipline_statarb.reports.figures import drawdown, growth, measure, weekly
from zipline_statarb.reports.rivals import rivals
from zipline_statarb.reports.tracks import Track

_CONTROLS = {"smooth": "smoothing", "band": "a band", "penalty": "a penalty"}


def summary_blocks(track: Track) -> Iterator[Block]:
    interval = sharpe_interval(track.returns["net"], periods_per_year=track.periods_per_year)
    sentence, tone = answer(track, interval[0])
    title, verdict, gap = _verdict(track, interval)
    yield Summary(
        subject=_subject(track),
        answer=sentence,
        tone=tone,
        tiles=list(_tiles(track, interval)),
        verdict_title=title,
        verdict=verdict,
        gap=gap,
        caveats=caveats(track),
        rivals=rivals(track),
        glance=_glance(track),
    )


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
        detail = f"{against}; {p_phrase(tests['control_p'])}"
        yield Tile(f"Best control{in_study}", cell(tests["control_sharpe"], ".2f"), detail)
    elif track.research and (best := track.research.best_placebo) is not None:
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


def _verdict(track: Track, interval: tuple[float, float]) -> tuple[str, list[str], Note | None]:
    research = track.research
    if research and research.evaluation:
        found = research.evaluation
        title = "The verdict"
        if track.run or track.arm != found.headline.arm:
            title = f"The study's verdict, on {found.headline.arm} at a flat cost"
        # The caveats have a place of their own.
        apart = found.headline.caveats
        sentences = [s for s in found.verdict if not any(caveat in s for caveat in apart)]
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


def _glance(track: Track) -> Chart:
    trace = plots.line(weekly(growth(track.returns["net"])), "Net", plots.BLUE)
    spec = plots.over_time([trace], plots.axis("", ".1%"), 120)
    spec["layout"]["margin"] = {"l": 8}
    return Chart("glance", "Cumulative net return", "", spec)
