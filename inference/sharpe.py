"""The Sharpe ratio of excess returns, and how well it is known."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from zipline_statarb.inference.arithmetic import Array, ratio, volatility
from zipline_statarb.inference.hac import hac_standard_error
from zipline_statarb.inference.series import (
    FEWEST_DAYS,
    TRADING_DAYS,
    annualiser,
    as_series,
    as_table,
    require_fraction,
)


def sharpe_ratio(returns: ArrayLike, periods_per_year: float = TRADING_DAYS) -> float:
    """√periods_per_year × mean / sample standard deviation; 0 for a series that never varies."""
    return float(sharpe_ratios(as_series(returns, fewest_days=1), periods_per_year)[0])


def sharpe_ratios(returns: ArrayLike, periods_per_year: float = TRADING_DAYS) -> Array:
    """The `sharpe_ratio` of each column of (days, arms) returns."""
    table = as_table(returns, fewest_days=1)
    deviation = volatility(table, axis=0, ddof=min(1, len(table) - 1))
    return annualiser(periods_per_year) * ratio(table.mean(axis=0), deviation)


def sharpe_standard_error(returns: ArrayLike, periods_per_year: float = TRADING_DAYS) -> float:
    """The standard error of `sharpe_ratio`, allowing for skew, fat tails and autocorrelation.

    It is the prewhitened kernel estimate of Ledoit and Wolf (2008), near 1 / √years for ordinary
    daily returns. It is NaN with under 20 returns, which are too few to say.
    """
    series = as_series(returns, fewest_days=1)
    if series.size < FEWEST_DAYS:
        return np.nan
    return annualiser(periods_per_year) * hac_standard_error(series[None], prewhiten=True)


def sharpe_interval(
    returns: ArrayLike, confidence: float = 0.95, periods_per_year: float = TRADING_DAYS
) -> tuple[float, float]:
    """The two-sided normal interval from `sharpe_standard_error`."""
    require_fraction("confidence", confidence)
    sharpe = sharpe_ratio(returns, periods_per_year)
    width = NormalDist().inv_cdf((1 + confidence) / 2)
    margin = width * sharpe_standard_error(returns, periods_per_year)
    return sharpe - margin, sharpe + margin
