import numpy as np
import pytest
from return_samples import correlated_arms

from zipline_statarb.errors import StatarbError
from zipline_statarb.inference import factor_alpha

FACTORS = correlated_arms(2000, 3, seed=0, correlation=0.2, sharpe=0.5)
NOISE = 0.2 * correlated_arms(2000, 1, seed=1, autocorrelation=0.3)[:, 0]
RETURNS = 0.1 / 252 + FACTORS @ [0.5, -0.2, 0.0] + NOISE


def test_recovers_a_planted_alpha_and_betas():
    result = factor_alpha(RETURNS, FACTORS)
    assert result.alpha == pytest.approx(0.1, abs=3 * result.standard_error)
    assert result.betas == pytest.approx([0.5, -0.2, 0.0], abs=0.02)
    assert result.p_two_sided < 0.001
    assert result.lags == 7


def test_t_statistics_equal_newey_and_wests_formula():
    design = np.c_[np.ones(2000), FACTORS]
    bread = np.linalg.inv(design.T @ design)
    slopes = bread @ design.T @ RETURNS
    scores = design * (RETURNS - design @ slopes)[:, None]
    meat = scores.T @ scores
    for lag in range(1, 5):
        cross = scores[lag:].T @ scores[:-lag]
        meat += (1 - lag / 5) * (cross + cross.T)
    expected = slopes / np.sqrt(np.diag(bread @ meat @ bread) * 2000 / 1996)
    result = factor_alpha(RETURNS, FACTORS, lags=4, periods_per_year=12)
    assert [result.t_statistic, *result.beta_t_statistics] == pytest.approx(expected)
    assert result.alpha == pytest.approx(12 * slopes[0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("exposure", [0.0, 0.7])
def test_an_exact_fit_has_no_significant_alpha(exposure):
    result = factor_alpha(exposure * FACTORS[:, 0], FACTORS)
    assert (result.t_statistic, result.p_two_sided) == (0, 1)


@pytest.mark.parametrize("extra", [np.full(2000, 1e-4), FACTORS[:, 0] - FACTORS[:, 1]])
def test_a_redundant_factor_is_refused(extra):
    with pytest.raises(StatarbError, match="told apart"):
        factor_alpha(RETURNS, np.c_[FACTORS, extra])


def test_missing_factor_days_are_refused():
    with pytest.raises(StatarbError, match="factors are missing"):
        factor_alpha(RETURNS, np.vstack([FACTORS[:-1], np.full(3, np.nan)]))
