"""Ledoit and Wolf's (2008) tests of whether one Sharpe ratio exceeds another."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from zipline_statarb.inference.arithmetic import normal_tail
from zipline_statarb.inference.bootstrap import BLOCK, DRAWS
from zipline_statarb.inference.hac import hac_standard_error
from zipline_statarb.inference.series import TRADING_DAYS, annualiser, as_series, with_benchmarks
from zipline_statarb.inference.studentised import studentise


@dataclass(frozen=True)
class SharpeDifference:
    """An arm's annual Sharpe ratio less its benchmark's. One-sided asks if the arm is better.

    Prefer the bootstrap's p-values: the HAC ones reject too often in short samples.
    """

    difference: float
    standard_error: float  # prewhitened HAC, which the bootstrap studentises with
    p_one_sided: float
    p_two_sided: float
    hac_p_one_sided: float
    hac_p_two_sided: float


def sharpe_differences(
    returns: ArrayLike,
    benchmarks: ArrayLike | None = None,
    *,
    block: int = BLOCK,
    draws: int = DRAWS,
    seed: int = 0,
    periods_per_year: float = TRADING_DAYS,
) -> list[SharpeDifference]:
    """Test each column of (days, arms) returns alone, with no correction for their number.

    `benchmarks` is one series for all arms, a column for each, or None to test against zero.
    An arm that equals its benchmark, at any leverage, has a difference of 0 and p-values of 1.
    One that departs from it on only a day or two is never significant by the bootstrap.
    An arm's result does not depend on which other arms are passed.
    """
    scale = annualiser(periods_per_year)
    pairs = with_benchmarks(returns, benchmarks)
    test = studentise(pairs, block, draws, seed)
    one_sided, two_sided = test.p_values(two_sided=False), test.p_values(two_sided=True)

    def result(arm: int) -> SharpeDifference:
        if not test.testable[arm]:
            return SharpeDifference(0.0, 0.0, 1.0, 1.0, 1.0, 1.0)
        hac_statistic = test.difference[arm] / hac_standard_error(pairs[arm], prewhiten=False)
        return SharpeDifference(
            difference=float(scale * test.difference[arm]),
            standard_error=float(scale * test.standard_error[arm]),
            p_one_sided=float(one_sided[arm]),
            p_two_sided=float(two_sided[arm]),
            hac_p_one_sided=normal_tail(hac_statistic),
            hac_p_two_sided=2 * normal_tail(abs(hac_statistic)),
        )

    return [result(arm) for arm in range(len(pairs))]


def sharpe_difference(
    returns: ArrayLike,
    benchmark: ArrayLike | None = None,
    *,
    block: int = BLOCK,
    draws: int = DRAWS,
    seed: int = 0,
    periods_per_year: float = TRADING_DAYS,
) -> SharpeDifference:
    """`sharpe_differences` for a single arm."""
    as_series(returns)
    return sharpe_differences(
        returns, benchmark, block=block, draws=draws, seed=seed, periods_per_year=periods_per_year
    )[0]
