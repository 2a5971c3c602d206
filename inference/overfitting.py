"""The probability of backtest overfitting (Bailey, Borwein, López de Prado and Zhu)."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from zipline_statarb.errors import StatarbError
from zipline_statarb.inference.arithmetic import Array, ratio
from zipline_statarb.inference.series import TRADING_DAYS, annualiser, as_table

_MOST_SLICES = 20  # 184,756 splits
_TIED_WITHIN = 1e-9
_FLAT_VARIANCE = 1e-12  # of the mean square


@dataclass(frozen=True)
class Overfitting:
    """How the arm that is best in one half of the history fares in the other, over all halvings."""

    probability: float  # that it falls below the median arm
    probability_of_loss: float
    in_sample_sharpe: float  # annual, the mean over halvings
    out_of_sample_sharpe: float


def backtest_overfitting(
    returns: ArrayLike, slices: int = 16, periods_per_year: float = TRADING_DAYS
) -> Overfitting:
    """Combinatorially symmetric cross-validation of choosing among (days, arms) by Sharpe ratio.

    The days are cut into `slices` consecutive parts, and every half of the parts is in sample
    once. Landing on the median counts as half a failure (our choice), so that arms without skill
    average 0.5 however many there are. One history is a noisy guide: it can give such arms 0.2
    or 0.8. The probability judges the choice among arms, not whether the arms earn anything.
    """
    if slices % 2 or not 2 <= slices <= _MOST_SLICES:
        raise StatarbError(f"slices is {slices}: use an even number from 2 to {_MOST_SLICES}.")
    table = as_table(returns, fewest_days=2 * slices)
    if table.shape[1] < 2:
        raise StatarbError("Overfitting is a matter of choosing among arms: pass at least two.")
    inside = annualiser(periods_per_year) * _sharpes_of_halves(table, slices)
    outside = inside[::-1]  # combinations come in the reverse order of their complements
    splits, chosen = np.arange(len(inside)), inside.argmax(axis=1)
    earned = outside[splits, chosen]
    lead = earned[:, None] - outside
    standing = (lead > _TIED_WITHIN).sum(axis=1) - (lead < -_TIED_WITHIN).sum(axis=1)
    return Overfitting(
        probability=float(np.mean(1 - np.sign(standing)) / 2),
        probability_of_loss=float(np.mean(earned < 0)),
        in_sample_sharpe=float(inside[splits, chosen].mean()),
        out_of_sample_sharpe=float(earned.mean()),
    )


def _sharpes_of_halves(table: Array, slices: int) -> Array:
    """(halves, arms) Sharpe ratios per period, from each slice's sums of 1, r and r²."""
    halves = np.array(list(combinations(range(slices), slices // 2)))
    members = np.zeros((len(halves), slices))
    np.put_along_axis(members, halves, 1.0, axis=1)
    parts = np.array_split(table, slices)
    days, total, squares = (
        members @ np.array([(part**power).sum(axis=0) for part in parts]) for power in range(3)
    )
    spread = squares - total**2 / days
    variance = np.where(spread > _FLAT_VARIANCE * squares, spread, 0.0) / (days - 1)
    return ratio(total / days, np.sqrt(variance))
