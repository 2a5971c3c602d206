"""Whether any arm earns more than luck would, given everything that was tried."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from zipline_statarb.errors import StatarbError
from zipline_statarb.inference.arithmetic import Array, ratio
from zipline_statarb.inference.bootstrap import BLOCK, DRAWS
from zipline_statarb.inference.deflated import DeflatedSharpe, deflated_sharpe
from zipline_statarb.inference.many_arms import StepM, step_m
from zipline_statarb.inference.series import TRADING_DAYS, as_table, require_fraction


@dataclass(frozen=True, eq=False)
class Skill:
    found: bool
    p_value: float  # of "no trial has a positive Sharpe ratio", corrected for all of them
    best: int  # the column with the strongest evidence
    trials: int
    deflated: DeflatedSharpe  # of the best column
    arms: StepM  # every column's Sharpe ratio, standard error and p-values


def skill_test(
    returns: ArrayLike,
    extra_trials: int | ArrayLike = 0,
    *,
    level: float = 0.05,
    block: int = BLOCK,
    draws: int = DRAWS,
    seed: int = 0,
    periods_per_year: float = TRADING_DAYS,
) -> Skill:
    """Claim skill if some column of (days, arms) net returns survives `step_m` at `level`.

    `extra_trials` were also tried but their returns are not at hand: give their number, or a list
    of their annual Sharpe ratios with NaN for any unknown. Only their number moves the p-value.

    One test decides, so that the chance of a false claim is `level`. The deflated Sharpe ratio is
    for information: it takes the spread of the trials' Sharpe ratios for luck, so its hurdle
    rises when one arm truly stands out and vanishes when arms are alike. Where some Sharpe ratios
    are unknown, that spread is taken to be at least that of independent trials without skill.
    """
    require_fraction("level", level)
    table = as_table(returns)
    extra, known = _count_and_sharpes(extra_trials)
    arms = step_m(
        table,
        extra_trials=extra,
        block=block,
        draws=draws,
        seed=seed,
        periods_per_year=periods_per_year,
    )
    statistic = ratio(arms.difference, arms.standard_error)
    best = int(np.lexsort((-statistic, arms.p_adjusted))[0])
    sharpes = np.concatenate([arms.difference, known])
    variance = float(sharpes.var(ddof=1)) if sharpes.size > 1 else 0.0
    if known.size < extra:
        variance = max(variance, periods_per_year / len(table))
    trials, p_value = table.shape[1] + extra, float(arms.p_adjusted[best])
    deflated = deflated_sharpe(table[:, best], trials, variance, periods_per_year)
    return Skill(p_value <= level, p_value, best, trials, deflated, arms)


def _count_and_sharpes(extra_trials: int | ArrayLike) -> tuple[int, Array]:
    if isinstance(extra_trials, Integral):
        return int(extra_trials), np.empty(0)
    sharpes = np.asarray(extra_trials, dtype=np.float64)
    if sharpes.ndim != 1:
        raise StatarbError(
            f"extra_trials is {extra_trials!r}: give a whole number, or a list of Sharpe ratios."
        )
    return sharpes.size, sharpes[np.isfinite(sharpes)]
