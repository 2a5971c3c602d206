"""Bailey and López de Prado's (2014) deflated Sharpe ratio."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from zipline_statarb.errors import StatarbError
from zipline_statarb.inference.arithmetic import normal_tail, volatility
from zipline_statarb.inference.series import TRADING_DAYS, annualiser, as_series
from zipline_statarb.inference.sharpe import sharpe_ratio


@dataclass(frozen=True)
class DeflatedSharpe:
    sharpe: float
    hurdle: float  # the annual Sharpe ratio expected of the best trial if none had skill
    probability: float  # that the true Sharpe ratio is above the hurdle; 0.95 is the usual bar


def deflated_sharpe(
    returns: ArrayLike, trials: int, trial_variance: float, periods_per_year: float = TRADING_DAYS
) -> DeflatedSharpe:
    """Deflate the best of `trials`, whose annual Sharpe ratios have variance `trial_variance`.

    It allows for skew and fat tails, but takes days and trials to be independent.
    """
    series = as_series(returns)
    deviation = float(volatility(series, axis=0))
    standard = (series - series.mean()) / (deviation or 1.0)
    return deflated_sharpe_from_moments(
        sharpe_ratio(series, periods_per_year),
        observations=series.size,
        skew=float(np.mean(standard**3)),
        kurtosis=float(np.mean(standard**4)) if deviation else 3.0,
        trials=trials,
        trial_variance=trial_variance,
        periods_per_year=periods_per_year,
    )


def deflated_sharpe_from_moments(
    sharpe: float,
    *,
    observations: int,
    skew: float,
    kurtosis: float,
    trials: int,
    trial_variance: float,
    periods_per_year: float = TRADING_DAYS,
) -> DeflatedSharpe:
    """`deflated_sharpe` from an annual Sharpe ratio. Kurtosis is raw: 3 for normal returns."""
    scale = annualiser(periods_per_year)
    hurdle = _expected_best(trials, trial_variance)
    per_period = sharpe / scale
    spread = 1 - skew * per_period + (kurtosis - 1) / 4 * per_period**2
    if not (observations > 1 and spread > 0 and kurtosis >= 1 + skew**2 - 1e-9):
        raise StatarbError(
            f"No {observations} returns have a Sharpe ratio of {sharpe:g}, skew {skew:g} and "
            f"kurtosis {kurtosis:g}: give raw kurtosis, which is 3 for normal returns."
        )
    statistic = (sharpe - hurdle) / scale * math.sqrt((observations - 1) / spread)
    return DeflatedSharpe(sharpe, hurdle, normal_tail(-statistic))


def _expected_best(trials: int, variance: float) -> float:
    """The Gumbel approximation to the largest of `trials` normal draws with a mean of zero."""
    if not (trials >= 1 and 0 <= variance < math.inf):
        raise StatarbError(
            f"{trials} trials with a variance of {variance} cannot be deflated: give at least one "
            "trial and a variance of 0 or more."
        )
    if trials == 1:
        return 0.0
    near, far = (-NormalDist().inv_cdf(1 / count) for count in (trials, trials * math.e))
    return math.sqrt(variance) * ((1 - np.euler_gamma) * near + np.euler_gamma * far)
