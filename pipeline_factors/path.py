"""The residual's path over the last year, in units of the stock's own residual volatility."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from zipline.pipeline import Factor
from zipline.pipeline.data import EquityPricing

from zipline_statarb.arrays import Floats, Indices
from zipline_statarb.pipeline_factors.block import BlockFactor
from zipline_statarb.pipeline_factors.prices import trailing_sums

SCALE_WINDOW = 63
_JUMP = 2.0


def trailing_means(values: Floats, window: int) -> Floats:
    """The mean of each run of `window` rows, over those that are present."""
    days = trailing_sums(np.isfinite(values), window)
    return trailing_sums(values, window) / np.where(days > 0, days, np.nan)


class _Path(BlockFactor):
    horizons: ClassVar[Mapping[str, tuple[int, ...]]]

    def __new__(cls, residual: Factor, *others: Any) -> Self:
        outputs = [f"{name}_{days}" for name, spans in cls.horizons.items() for days in spans]
        return super().__new__(cls, (residual, *others), outputs)

    def lookbacks(self) -> tuple[int, ...]:
        return (251,) * len(self.inputs)

    def series(self, residuals: Floats, scale: Floats, *others: Floats) -> dict[str, Floats]:
        raise NotImplementedError

    def compute_block(self, dates: pd.DatetimeIndex, sids: Indices, *inputs: Any) -> Floats:
        residuals, *others = inputs
        scale = np.sqrt(trailing_means(residuals**2, SCALE_WINDOW))
        series = self.series(residuals, scale, *others)
        today = scale[-len(dates) :]
        sums = [
            trailing_sums(series[name][1 - len(dates) - days :], days) / (today * np.sqrt(days))
            for name, spans in self.horizons.items()
            for days in spans
        ]
        return np.stack(sums, axis=-1)


class ResidualPath(_Path):
    horizons: ClassVar = {"path": (1, 3, 5, 10, 21, 63, 126, 252), "jump": (5, 21, 63, 189)}

    def series(self, residuals: Floats, scale: Floats, *others: Floats) -> dict[str, Floats]:
        recent = residuals[-len(scale) :]
        return {"path": residuals, "jump": np.where(np.abs(recent) > _JUMP * scale, recent, 0.0)}


class OvernightPath(_Path):
    horizons: ClassVar = {"overnight": (1, 5, 21, 63, 252)}

    def series(self, residuals: Floats, scale: Floats, *others: Floats) -> dict[str, Floats]:
        return {"overnight": others[0]}


class VolumePath(_Path):
    horizons: ClassVar = {"quiet": (1, 5, 21, 63), "busy": (1, 5, 21)}

    def __new__(cls, residual: Factor) -> Self:
        return super().__new__(cls, residual, EquityPricing.close, EquityPricing.volume)

    def series(self, residuals: Floats, scale: Floats, *others: Floats) -> dict[str, Floats]:
        traded = others[0] * others[1]
        relative = traded[-len(scale) :] / trailing_means(traded, SCALE_WINDOW)
        relative = np.clip(relative, 0.25, 8)
        return {
            "quiet": residuals[-len(scale) :] / np.maximum(relative, 1) ** 2,
            "busy": scale * np.log(relative),
        }
