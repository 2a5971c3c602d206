"""Is it more than luck, more than trading less, and more than a book with no model?"""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from zipline_statarb.evaluation.inquiry import LEVEL
from zipline_statarb.reports import plots
from zipline_statarb.reports.blocks import P_VALUE, Block, Chart, Columns, Note, Table
from zipline_statarb.reports.tracks import Research, Track

_SHARPES: Columns = {
    "gross_sharpe": ("Gross Sharpe", ".2f"),
    "net_sharpe": ("Net Sharpe", ".2f"),
    "net_sharpe_se": ("Standard error", ".2f"),
    "turnover": ("Daily turnover", ".1%"),
}
_ARMS: Columns = {
    "arm": ("Arm", ""),
    **_SHARPES,
    "net_sharpe_p": ("p, alone", P_VALUE),
    "net_sharpe_p_adjusted": ("p, corrected", P_VALUE),
    "gain": ("Gain over its model", "+.2f"),
    "gain_p_adjusted": ("p, corrected", P_VALUE),
    "control_sharpe": ("Best control", ".2f"),
    "control_p_adjusted": ("p, corrected", P_VALUE),
}
_CONTROLS = {"smooth": "Smoothed", "band": "No-trade band", "penalty": "Turnover penalty"}
# Each of these tables of the evaluation is shown as it is: its title, caption and columns.
_PLAIN_TABLES: dict[str, tuple[str, str, Columns]] = {
    "placebos": (
        "Books with no model",
        "Each needs no training. A small p says that the headline beats it.",
        {
            "placebo": ("Book", ""),
            "net_sharpe": _SHARPES["net_sharpe"],
            "turnover": _SHARPES["turnover"],
            "headline_gain": ("The headline's gain", "+.2f"),
            "headline_gain_p": ("p", P_VALUE),
        },
    ),
    "many_arms": (
        "Does any arm pass?",
        f"How many arms pass at {LEVEL:.0%}, alone and after Romano and Wolf's correction.",
        {
            "question": ("It", ""),
            "arms": ("Arms", ".0f"),
            "pass_alone": ("Pass alone", ".0f"),
            "trials": ("Trials counted", ",.0f"),
            "pass_step_m": ("Pass corrected", ".0f"),
            "step_m_p": ("Best p", P_VALUE),
        },
    ),
    "deflated_sharpe": (
        "Deflated Sharpe ratio",
        "The hurdle is the best Sharpe that so many trials would give by luck, if independent.",
        {
            "arm": ("Arm", ""),
            "net_sharpe": _SHARPES["net_sharpe"],
            "hurdle": ("Hurdle", ".2f"),
            "probability": ("Chance that it is truly above", ".1%"),
        },
    ),
    "overfitting": (
        "Would picking the best arm work?",
        "The best arm in half of the history, judged in the other half, over many splits.",
        {
            "in_sample_sharpe": ("Sharpe when picked", ".2f"),
            "out_of_sample_sharpe": ("Sharpe after", ".2f"),
            "probability": ("Falls below the median", ".0%"),
            "probability_of_loss": ("Loses money", ".0%"),
        },
    ),
    "holdout": (
        "The opened hold-out",
        "The days that were sealed. They are no test of any choice made since they were opened.",
        {"arm": ("Arm", ""), "days": ("Days", ",.0f"), **_SHARPES},
    ),
}


def arms_blocks(track: Track) -> Iterator[Block]:
    research = track.research
    if research is None:
        return
    caption = (
        f"At {research.study.settings.cost_bps:g}bp, the headline first. The standard error is of "
        "the net Sharpe. "
    )
    if research.evaluation:
        caption += (
            "Each p is one-sided and tests the figure on its left: above zero, above the model "
            "alone, above the model slowed to the same turnover. Corrected ones allow for all "
            f"that was tried ({research.evaluation.headline.trials} trials); under {LEVEL} passes."
        )
    else:
        caption += "The best of many arms looks better than it is."
    yield Table("arms", "Every arm", caption, research.arms.reset_index(), _ARMS, wide=True)
    if research.evaluation is None:
        yield research.unevaluated("Corrected p-values, controls, seeds and placebos are missing.")


def model_blocks(track: Track) -> Iterator[Block]:
    if track.research is None or track.model is None:
        return
    yield _frontier(track.research, track.model)
    if len(seeds := track.research.table("seeds")):
        yield _seeds(seeds, track.research)


def study_blocks(track: Track) -> Iterator[Block]:
    research = track.research
    if research is None or research.evaluation is None:
        return
    for name, (title, caption, columns) in _PLAIN_TABLES.items():
        if len(table := research.table(name)):
            yield Table(name, title, caption, table, columns, wide=name == "holdout")
    yield from _robustness(research)
    if len(alphas := research.table("alphas", arm=research.study.headline)):
        yield _alphas(alphas, research.study.headline)
    rest = f"Every table of the evaluation is in {research.evaluation.folder}."
    yield Note(" ".join([rest, *dict.fromkeys(research.evaluation.left_out.values())]))


def _frontier(research: Research, model: str) -> Chart:
    def points(rows: pd.DataFrame, name: str, colour: str, size: int = 7) -> dict:
        hover = "%{text}: %{y:.2f} at %{x:.1%}<extra></extra>"
        trace = plots.dots(rows["turnover"], rows["net_sharpe"].to_numpy(), name, colour)
        trace["marker"] |= {"size": size, "line": {"color": "#ffffff", "width": 1}}
        return trace | {"text": plots.labels(rows.index), "hovertemplate": hover}

    traces, frontier = [], research.table("frontier", model=model)
    colours = dict(zip(_CONTROLS, (plots.AMBER, plots.TEAL, plots.RED), strict=True))
    for control, rows in frontier.groupby("control", sort=False) if len(frontier) else ():
        named = rows.set_axis([f"{control} {setting:.3g}" for setting in rows["setting"]])
        curve = points(named, _CONTROLS[control], colours[control])
        traces.append(curve | {"mode": "lines", "line": {"color": colours[control], "width": 1.5}})
    arms = research.arms
    own = arms[[research.study.arm(name).model == model for name in arms.index]]
    alone, headline = own.index == model, own.index == research.study.headline
    for rows, name, colour, size in (
        (own[~alone & ~headline], "Other arms", plots.GREY, 8),
        (own[alone & ~headline], f"{model} alone", plots.INK, 11),
        (own[headline], "Headline", plots.BLUE, 13),
    ):
        traces += [points(rows, name, colour, size)] * bool(len(rows))
    caption = f"The arms of {model}."
    if len(frontier):
        caption = (
            f"The lines slow {model} down with no multipliers. An arm adds something only if it "
            "lies above them."
        )
    x = plots.axis("Daily turnover", ".1%", rangemode="tozero")
    spec = plots.figure(traces, x, plots.axis("Net Sharpe", ".2f"), 330, showlegend=True)
    return Chart("frontier", "The turnover frontier", caption, spec, research.table("seeds").empty)


def _seeds(seeds: pd.DataFrame, research: Research) -> Chart:
    models = research.study.settings.models
    rows = seeds[seeds["arm"].isin(research.arms.index)]
    # The page has room for the models and for the first of their arms.
    names = sorted(
        rows["arm"].unique(), key=lambda arm: arm not in (research.study.headline, *models)
    )
    rows = rows.set_index("arm").loc[names[:12]]
    together = research.arms.loc[names[:12], "net_sharpe"]
    each = plots.dots(rows["net_sharpe"], plots.labels(rows.index), "One seed", plots.GREY)
    each |= {"text": [f"seed {seed}" for seed in rows["seed"]]}
    averaged = plots.dots(together, plots.labels(together.index), "Seeds averaged", plots.BLUE)
    averaged["marker"] |= {"symbol": "diamond", "size": 9}
    x = plots.axis("Net Sharpe", ".2f", rangemode="tozero")
    spec = plots.figure([each, averaged], x, plots.rows_axis() | {"showgrid": True}, 330)
    caption = "The same training from other random starts. A gain within this spread is fragile."
    return Chart("seeds", "The spread over seeds", caption, spec)


def _robustness(research: Research) -> Iterator[Table]:
    arm = research.study.headline
    cases = {
        "periods": lambda row: row.period if not row.period.isdigit() else None,
        "sensitivity": lambda row: f"{row.setting} = {row.value}",
        "universes": lambda row: f"universe = {row.universe}, {row.models}",
        "variants": lambda row: row.variant,
    }
    rows = [
        {"case": case, **{column: getattr(row, column) for column in _SHARPES}}
        for name, label in cases.items()
        for row in research.table(name, arm=arm).itertuples()
        if (case := label(row))
    ]
    if rows:
        caption = f"{arm} in each half of its history, and with one thing changed at a time."
        columns = {"case": ("", ""), **_SHARPES}
        yield Table("robustness", "How fragile is it?", caption, pd.DataFrame(rows), columns)


def _alphas(alphas: pd.DataFrame, arm: str) -> Table:
    rows = {"alpha": "Yearly alpha", "t": "Newey-West t", "r_squared": "R²"}
    rows |= {name: f"Beta on {name[5:]}" for name in alphas if name.startswith("beta_")}
    frame = alphas.set_index("returns")[list(rows)].T.rename(rows).reset_index(names="figure")
    columns = {"figure": ("", ""), "net": ("Net", ".2f"), "gross": ("Gross", ".2f")}
    formats = [".2%", *[".2f"] * (len(rows) - 1)]
    caption = f"What is left of {arm} once the factors and the riskless rate are taken out."
    return Table("alphas", "Alpha over the factors", caption, frame, columns, row_formats=formats)
