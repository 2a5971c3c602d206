"""The track records that a tear sheet can show: each arm of each study, and each run."""

from __future__ import annotations

import shlex
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from zipline_statarb.bundles import Bundle
from zipline_statarb.errors import StatarbError
from zipline_statarb.evaluation.bridge import RunAttribution, attribute_run
from zipline_statarb.evaluation.cost_comparison import CostComparison, compare_costs
from zipline_statarb.evaluation.findings import Evaluation
from zipline_statarb.evaluation.run import Run, break_even_bps, in_bps
from zipline_statarb.inference import sharpe_standard_error
from zipline_statarb.reports.blocks import Note
from zipline_statarb.reports.figures import measure
from zipline_statarb.study.study import Study


@dataclass(frozen=True, eq=False)
class Research:
    """A study, with its evaluation if it has had one."""

    study: Study
    evaluation: Evaluation | None

    def table(self, name: str, **equal_to: object) -> pd.DataFrame:
        """The matching rows of an evaluation's table: none, if there is no such table."""
        if self.evaluation is None or name not in self.evaluation.tables:
            return self.study.summary if name == "arms" and not equal_to else pd.DataFrame()
        rows = self.evaluation.tables[name]
        for column, value in equal_to.items():
            rows = rows[rows[column] == value]
        return rows

    @cached_property
    def arms(self) -> pd.DataFrame:
        return self.table("arms").set_index("arm")

    @cached_property
    def best_placebo(self) -> pd.Series | None:
        placebos = self.table("placebos")
        return placebos.loc[placebos["net_sharpe"].idxmax()] if len(placebos) else None

    @cached_property
    def regimes(self) -> pd.Series:
        return self.study.regimes()

    @cached_property
    def bundle(self) -> Bundle | None:
        with suppress(StatarbError):
            return self.study.open_bundle()
        return None

    def unevaluated(self, missing: str) -> Note:
        return Note(f"{missing} To add them, run", command("evaluate", self.study.path))


@dataclass(frozen=True, eq=False)
class Track:
    """Daily `gross`, `net`, `turnover` and `trading_cost`. A run's are over its base rate."""

    name: str
    # The study's or the run's folder, as briefly as tells it from the others.
    source: str
    returns: pd.DataFrame
    periods_per_year: float
    arm: str | None
    research: Research | None
    run: Run | None = None
    # Whether it stands for its source: a run, or the arm of a study that the page opens on.
    leading: bool = False
    # The run whose orders are shown with it: its own, or the first that came from its study.
    account: Track | None = None

    @property
    def financed(self) -> bool:
        return self.run is not None and bool(self.run.daily["risk_free"].any())

    @property
    def model(self) -> str | None:
        return self.research.study.arm(self.arm).model if self.research else None

    @cached_property
    def costs(self) -> CostComparison | None:
        return compare_costs(self.run) if self.run and not self.run.fills.empty else None

    @cached_property
    def attribution(self) -> RunAttribution | None:
        if self.run is None or self.run.fills.empty:
            return None
        return attribute_run(self.run, self.bundle)

    def sharpe(self, days: slice = slice(None)) -> tuple[float, float]:
        """Net, and its standard error."""
        net, year = self.returns["net"].iloc[days], self.periods_per_year
        return measure("sharpe_ratio", net, year), sharpe_standard_error(net, year)

    @property
    def paid_and_break_even(self) -> tuple[float, float]:
        """Trading costs in bp of the value traded: those paid, and those that leave nothing."""
        sums = self.returns.sum()
        paid = self.run.paid_bps if self.run else in_bps(sums["trading_cost"], sums["turnover"])
        return paid, break_even_bps(self.returns)

    @cached_property
    def tests(self) -> pd.Series:
        """Its arm's row of the study's table of arms, which may be empty."""
        if self.research is None or self.arm not in self.research.arms.index:
            return pd.Series(dtype=object)
        return self.research.arms.loc[self.arm].dropna()

    @cached_property
    def bundle(self) -> Bundle | None:
        """Checking a bundle reads all of it, so a run shares its study's where it can."""
        research, run = self.research, self.run
        if research and (not run or run.manifest["bundle"] == research.study.manifest["bundle"]):
            return research.bundle
        with suppress(StatarbError):
            return run.open_bundle() if run else None
        return None


def command(name: str, *arguments: object) -> str:
    return shlex.join(["statarb", name, *map(str, arguments)])
