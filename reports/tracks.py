"""The track records that a tear sheet can show: each arm of each study, and each run."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from zipline_statarb.bundles import Bundle
from zipline_statarb.errors import StatarbError
from zipline_statarb.evaluation.bridge import RunAttribution, attribute_run
from zipline_statarb.evaluation.cost_comparison import CostComparison, compare_costs
from zipline_statarb.evaluation.findings import Evaluation
from zipline_statarb.evaluation.run import TRADING_LINES, Run, in_bps
from zipline_statarb.reports.blocks import Note
from zipline_statarb.study.study import MANIFEST, Study

Source = Study | Run | Path | str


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
        return attribute_run(self.run) if self.run and not self.run.fills.empty else None

    @property
    def paid_and_break_even(self) -> tuple[float, float]:
        """Trading costs in bp of the value traded: those paid, and those that leave nothing."""
        if self.run and self.account and (costs := self.account.costs):
            return costs.paid_bps, costs.break_even_bps
        sums = self.returns.sum()
        paid, free = sums["trading_cost"], sums["net"] + sums["trading_cost"]
        return in_bps(paid, sums["turnover"]), in_bps(free, sums["turnover"])

    @cached_property
    def tests(self) -> pd.Series:
        """Its arm's row of the study's table of arms, which may be empty."""
        if self.research is None or self.arm not in self.research.arms.index:
            return pd.Series(dtype=object)
        return self.research.arms.loc[self.arm].dropna()

    @cached_property
    def bundle(self) -> Bundle | None:
        if self.research:
            return self.research.bundle
        with suppress(StatarbError):
            return self.run.open_bundle() if self.run else None
        return None


def command(name: str, *arguments: object) -> str:
    return shlex.join(["statarb", name, *map(str, arguments)])


def open_tracks(sources: Sequence[Source], arm: str | None = None) -> list[Track]:
    """In the order given. A run's study follows, if it is still the one that was traded."""
    opened = {source.path.resolve(): source for source in map(_open, sources)}
    if not opened:
        raise StatarbError("There is nothing to report on: give a study or a run.")
    if arm and not any(isinstance(source, Study) for source in opened.values()):
        raise StatarbError(f"A run trades one arm, so {arm!r} cannot be chosen: give its study.")
    runs = [source for source in opened.values() if isinstance(source, Run)]
    behind = {run: study for run in runs if (study := _study_behind(run))}
    studies = {study.path.resolve(): study for study in behind.values()}
    studies |= {path: source for path, source in opened.items() if isinstance(source, Study)}
    research = {path: Research(study, Evaluation.open(study)) for path, study in studies.items()}
    names = _short_names(list(opened | studies))
    tracks = []
    for path, source in (opened | studies).items():
        if isinstance(source, Run):
            found = research[behind[source].path.resolve()] if source in behind else None
            tracks.append(_run_track(source, names[path], found))
        else:
            tracks += _arm_tracks(research[path], names[path], arm, asked=path in opened)
    return [_with_account(track, tracks) for track in tracks]


def _open(source: Source) -> Study | Run:
    if isinstance(source, Study | Run):
        return source
    folder = Path(source)
    if (folder / MANIFEST).is_file():
        return Study.open(folder)
    if (folder / "run.json").is_file():
        return Run.open(folder)
    raise StatarbError(
        f"{folder} is neither a study nor a run: give a folder that `statarb train` or "
        "`statarb backtest` wrote."
    )


def _study_behind(run: Run) -> Study | None:
    with suppress(StatarbError):
        study = run.open_study()
        traded = type(study.settings).parse(run.manifest["study_settings"])
        # A run records its study's own fingerprint, unless it went on to later prices.
        later = run.end > study.decision_dates[-1]
        if study.settings == traded and (
            later or study.manifest["bundle"] == run.manifest["bundle"]
        ):
            return study
    return None


def _short_names(paths: Sequence[Path]) -> dict[Path, str]:
    """Each folder's name, with as many of its parents as tell it from the others."""

    def shortest(path: Path) -> str:
        for depth in range(1, len(path.parts)):
            if sum(other.parts[-depth:] == path.parts[-depth:] for other in paths) == 1:
                return "/".join(path.parts[-depth:])
        return str(path)

    return {path: shortest(path) for path in paths}


def _arm_tracks(research: Research, source: str, arm: str | None, asked: bool) -> Iterator[Track]:
    study = research.study
    first = str(study.arm(arm if asked else None))
    for name in dict.fromkeys([first, *research.arms.index]):
        year, leading = study.data.periods_per_year, asked and name == first
        returns = study.returns(name)
        returns["trading_cost"] = returns["gross"] - returns["net"]
        yield Track(name, source, returns, year, name, research, leading=leading)


def _run_track(run: Run, source: str, research: Research | None) -> Track:
    daily, returns = run.daily, run.returns
    invested = (daily["long_value"] + daily["short_value"]) / daily["portfolio_value"]
    over_base = returns.assign(
        gross=returns["gross"] - invested.shift(fill_value=0.0) * daily["risk_free"],
        net=returns["excess"],
        trading_cost=-daily[TRADING_LINES].sum(axis=1) / run.starting_equity,
    ).drop(columns="excess")
    name = f"{run.arm or 'Own weights'} under zipline"
    return Track(name, source, over_base, run.periods_per_year, run.arm, research, run, True)


def _with_account(track: Track, tracks: Sequence[Track]) -> Track:
    if track.run:
        return replace(track, account=track)
    runs = [other for other in tracks if other.run and other.research is track.research]
    same_arm = [run for run in runs if run.arm == track.arm]
    return replace(track, account=next(iter(same_arm or runs), None))
