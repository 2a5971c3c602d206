"""Features and loadings for each stock-day of the universe."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zipline_statarb.arrays import Floats, Indices, kernel
from zipline_statarb.portfolio.cross_sections import CrossSections, day_of_row
from zipline_statarb.study.array_files import load_folder, save_folder

CLIP = 5.0
# Columns that the rules need whatever features are chosen.
SIGNALS = ("residual", "s_score", "volatility")
_ROW_ARRAYS = ("stocks", "raw", "loadings", "signals")


@kernel
def standardise(raw: Floats, offsets: Indices) -> Floats:
    """Z-scores within each day, clipped. A missing value becomes 0: an average stock."""
    out = np.zeros(raw.shape, np.float32)
    for day in range(len(offsets) - 1):
        values, scores = raw[offsets[day] : offsets[day + 1]], out[offsets[day] :]
        for feature in range(raw.shape[1]):
            count, total, squares = 0, 0.0, 0.0
            for value in values[:, feature]:
                if np.isfinite(value):
                    count, total = count + 1, total + value
            mean = total / count
            for value in values[:, feature]:
                if np.isfinite(value):
                    squares += (value - mean) ** 2
            spread = np.sqrt(squares / count)
            if spread > 1e-6 * abs(mean):
                for row, value in enumerate(values[:, feature]):
                    if np.isfinite(value):
                        scores[row, feature] = min(max((value - mean) / spread, -CLIP), CLIP)
    return out


@dataclass(frozen=True, eq=False)
class Panel:
    """Consecutive decision dates, with rows laid out as in `CrossSections`."""

    dates: pd.DatetimeIndex
    offsets: Indices
    stocks: Indices  # (rows,) sids
    raw: Floats  # (rows, features)
    loadings: Floats  # (rows, factors)
    signals: Floats  # (rows, SIGNALS)
    groups: dict[str, str]  # each feature's group, in column order
    factors: tuple[str, ...]
    dollar_neutral: bool
    hedged: tuple[int, ...] = ()  # the features that count as factors in the book

    def hedging(self, names: Collection[str]) -> Panel:
        """This panel, with the book kept neutral to those of its features and groups named."""
        members = enumerate(self.groups.items())
        return replace(self, hedged=tuple(i for i, pair in members if set(pair) & set(names)))

    @property
    def names(self) -> list[str]:
        return list(self.groups)

    def signal(self, name: str) -> Floats:
        return np.ascontiguousarray(self.signals[:, SIGNALS.index(name)])

    @cached_property
    def features(self) -> Floats:
        return standardise(self.raw, self.offsets)

    @cached_property
    def days(self) -> CrossSections:
        hedged = self.features[:, self.hedged] if self.hedged else None
        volatility = self.signal("volatility")
        return CrossSections.build(
            self.offsets, self.stocks, self.loadings, self.dollar_neutral, volatility, hedged
        )

    @cached_property
    def turbulence(self) -> Floats:
        """The median stock's 30-day volatility on each day."""
        volatility, spans = self.signal("volatility"), pairwise(self.offsets.tolist())
        return np.array([np.median(volatility[a:b]) if b > a else 0.0 for a, b in spans])

    def worked_out(self) -> Panel:
        """This panel, with its features and basis computed once for every slice to share."""
        _ = self.features, self.days
        return self

    def __len__(self) -> int:
        return len(self.dates)

    def __getitem__(self, days: slice) -> Panel:
        """Some of the days, as views that share what has already been worked out."""
        first, end, _ = days.indices(len(self))
        rows = slice(self.offsets[first], self.offsets[end])
        part = replace(
            self,
            dates=self.dates[days],
            offsets=self.offsets[first : end + 1] - rows.start,
            **{name: getattr(self, name)[rows] for name in _ROW_ARRAYS},
        )
        for name, index in ("features", rows), ("days", days), ("turbulence", days):
            if name in vars(self):
                vars(part)[name] = vars(self)[name][index]
        return part

    @classmethod
    def joined(cls, parts: Sequence[Panel]) -> Panel:
        counts = np.concatenate([np.diff(part.offsets) for part in parts])
        rows: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _ROW_ARRAYS
        }
        return replace(
            parts[0],
            dates=parts[0].dates.append([part.dates for part in parts[1:]]),
            offsets=np.append(0, np.cumsum(counts)),
            **rows,
        )

    def frame(self, values: Floats, columns: Sequence[str], symbols: Sequence[str]) -> pd.DataFrame:
        """(rows, columns) values, indexed by date and symbol."""
        index = pd.MultiIndex(
            [self.dates, list(symbols)],
            [day_of_row(self.offsets), self.stocks],
            names=["date", "symbol"],
        )
        return pd.DataFrame(values, index.remove_unused_levels(), list(columns), copy=True)

    def save(self, folder: Path) -> None:
        arrays = {name: getattr(self, name) for name in (*_ROW_ARRAYS, "offsets")}
        facts = {"groups": self.groups, "factors": self.factors, "neutral": self.dollar_neutral}
        save_folder(folder, {"dates": self.dates.to_numpy("datetime64[ns]"), **arrays}, facts)

    @classmethod
    def load(cls, folder: Path) -> Panel:
        arrays: dict[str, Any]
        arrays, facts = load_folder(folder)
        arrays["dates"] = pd.DatetimeIndex(arrays["dates"], name="date")
        return cls(
            **arrays,
            groups=facts["groups"],
            factors=tuple(facts["factors"]),
            dollar_neutral=facts["neutral"],
        )
