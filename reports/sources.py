"""From the studies and runs that a user names to the track records that a page shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from zipline_statarb.errors import StatarbError
from zipline_statarb.evaluation.findings import Evaluation
from zipline_statarb.evaluation.run import Run
from zipline_statarb.execution.folder import MANIFEST as RUN_MANIFEST
from zipline_statarb.reports.tracks import Research, Track
from zipline_statarb.study.study import MANIFEST, Study

Source = Study | Run | Path | str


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
    if (folder / RUN_MANIFEST).is_file():
        return Run.open(folder)
    raise StatarbError(
        f"{folder} is neither a study nor a run: give a folder that `statarb train` or "
        "`statarb backtest` wrote."
    )


def _study_behind(run: Run) -> Study | None:
    with suppress(StatarbError):
        study = run.open_study()
        # A run records its study's own fingerprint, unless it went on to later prices.
        later = run.end > study.decision_dates[-1]
        same_prices = later or study.manifest["bundle"] == run.manifest["bundle"]
        if same_prices and run.has_settings_of(study):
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
    name = f"{run.arm or 'Own weights'} under zipline"
    returns, year = run.excess_returns, run.periods_per_year
    return Track(name, source, returns, year, run.arm, research, run, True)


def _with_account(track: Track, tracks: Sequence[Track]) -> Track:
    if track.run:
        return replace(track, account=track)
    runs = [other for other in tracks if other.run and other.research is track.research]
    same_arm = [run for run in runs if run.arm == track.arm]
    return replace(track, account=next(iter(same_arm or runs), None))
