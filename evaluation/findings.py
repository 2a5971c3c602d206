"""What an evaluation found, and how it is kept in the study's folder.

tables/NAME.csv           each table, for people
tables/exact-*/           the same as parquet, which is what is loaded
tables/evaluation.json    the verdict and the name of the exact folder, written last
"""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from zipline_statarb.errors import StatarbError
from zipline_statarb.evaluation.descriptions import DESCRIPTIONS
from zipline_statarb.storage import read_manifest, write_csv, write_manifest, write_parquet
from zipline_statarb.study.study import TABLES_FOLDER, Study

_MANIFEST, _KIND, _FORMAT_VERSION = "evaluation.json", "evaluation", 1


@dataclass(frozen=True)
class Headline:
    """The headline arm's result. Every p-value is one-sided.

    The fields from `multiplier_arm` on are about the multipliers that the verdict judges: the
    headline's, or else its model's stabilised ones. They are None where there is nothing to say.
    """

    arm: str
    first_date: str
    last_date: str
    cost_bps: float
    gross_sharpe: float
    net_sharpe: float
    net_sharpe_se: float
    # The 95% interval, which makes no allowance for other trials.
    interval: tuple[float, float]
    turnover: float
    p_value: float
    p_adjusted: float
    trials: int
    caveats: tuple[str, ...]
    multiplier_arm: str | None = None
    multiplier_sharpe: float | None = None
    best_control: str | None = None
    control_sharpe: float | None = None
    # Of "the multiplier arm is no better than the best control".
    control_p: float | None = None


@dataclass(frozen=True, eq=False)
class Evaluation:
    headline: Headline
    verdict: list[str]
    tables: dict[str, pd.DataFrame]
    # What could not be asked of this study, and why.
    left_out: dict[str, str]
    folder: Path

    @property
    def descriptions(self) -> dict[str, str]:
        return {name: DESCRIPTIONS[name] for name in self.tables}

    @classmethod
    def open(cls, study: Study | Path | str) -> Evaluation | None:
        """The study's evaluation, or None if it has had none since it was trained."""
        study = study if isinstance(study, Study) else Study.open(study)
        folder = study.path / TABLES_FOLDER
        if not (folder / _MANIFEST).is_file():
            return None
        stored = read_manifest(folder / _MANIFEST, _KIND, _FORMAT_VERSION)
        if stored["study_data"] != study.manifest["data"]:
            return None
        facts: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in stored["headline"].items()
        }
        tables = dict(_read_tables(folder / stored["exact"], stored["tables"]))
        return cls(Headline(**facts), stored["verdict"], tables, stored["left_out"], folder)

    def save(self, study: Study) -> None:
        """Replace the study's last evaluation. Other files in the folder are left alone."""
        exact = self.folder / f"exact-{uuid.uuid4().hex[:8]}"
        for name, table in self.tables.items():
            write_parquet(table, exact / f"{name}.parquet")
            write_csv(table, self.folder / f"{name}.csv")
        for name in DESCRIPTIONS.keys() - self.tables.keys():
            (self.folder / f"{name}.csv").unlink(missing_ok=True)
        content = {
            "study_data": study.manifest["data"],
            "exact": exact.name,
            "headline": asdict(self.headline),
            "verdict": self.verdict,
            "tables": self.descriptions,
            "left_out": self.left_out,
        }
        write_manifest(self.folder / _MANIFEST, _KIND, _FORMAT_VERSION, content)
        for older in set(self.folder.glob("exact-" + "[0-9a-f]" * 8)) - {exact}:
            shutil.rmtree(older, ignore_errors=True)


def _read_tables(folder: Path, names: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    for name in names:
        path = folder / f"{name}.parquet"
        try:
            yield name, pd.read_parquet(path)
        except (OSError, pa.ArrowException) as error:
            raise StatarbError(f"{path} is missing or damaged: evaluate again.") from error
