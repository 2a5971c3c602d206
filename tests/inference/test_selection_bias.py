import json
from itertools import combinations

import numpy as np
import pytest
from return_samples import correlated_arms
from scipy import stats
from statsmodels.stats.multitest import multipletests

from zipline_statarb.errors import StatarbError
from zipline_statarb.inference import (
    backtest_overfitting,
    deflated_sharpe,
    deflated_sharpe_from_moments,
    false_discovery_rates,
    sharpe_ratios,
)


def test_reproduces_the_published_deflated_sharpe(shared):
    known = json.loads((shared / "known-answers/deflated_sharpe.json").read_text())
    given = known["inputs"]
    for case in known["cases"]:
        result = deflated_sharpe_from_moments(
            given["annual_sharpe"],
            observations=given["observations"],
            skew=case["skew"],
            kurtosis=case["raw_kurtosis"],
            trials=case["trials"],
            trial_variance=given["annual_variance_of_trial_sharpes"],
            periods_per_year=given["periods_per_year"],
        )
        found = {"sr0_daily": result.hurdle / np.sqrt(250), "dsr": result.probability}
        assert found == pytest.approx(case["recomputed"], abs=1e-9)


def test_the_deflated_sharpe_of_a_series_uses_its_own_moments():
    returns = 1.1 - np.random.default_rng(0).exponential(size=800)
    result = deflated_sharpe(returns, trials=20, trial_variance=0.3)
    expected = deflated_sharpe_from_moments(
        sharpe_ratios(returns)[0],
        observations=800,
        skew=stats.skew(returns),
        kurtosis=stats.kurtosis(returns, fisher=False),
        trials=20,
        trial_variance=0.3,
    )
    assert result.probability == pytest.approx(expected.probability)


def test_the_hurdle_is_the_expected_best_of_the_trials():
    returns = correlated_arms(100, 1, seed=0)
    best = np.random.default_rng(0).normal(0, 0.5, (5000, 100)).max(axis=1).mean()
    assert deflated_sharpe(returns, 100, 0.25).hurdle == pytest.approx(best, rel=0.02)
    assert deflated_sharpe(returns, 1, 0.25).hurdle == 0


def test_excess_kurtosis_is_refused():
    with pytest.raises(StatarbError, match="raw kurtosis"):
        deflated_sharpe_from_moments(
            1.0, observations=500, skew=0, kurtosis=0, trials=5, trial_variance=0.1
        )


def test_overfitting_equals_a_plain_loop():
    returns = correlated_arms(203, 6, seed=0)
    parts, ranks, earned = np.array_split(returns, 8), [], []
    for half in combinations(range(8), 4):
        inside = sharpe_ratios(np.vstack([parts[i] for i in half]))
        outside = sharpe_ratios(np.vstack([parts[i] for i in range(8) if i not in half]))
        ranks.append(stats.rankdata(outside)[inside.argmax()] / 7)
        earned.append(outside[inside.argmax()])
    result = backtest_overfitting(returns, slices=8)
    assert result.probability == pytest.approx(np.mean(np.less(ranks, 0.5)))
    assert result.probability_of_loss == pytest.approx(np.mean(np.less(earned, 0)))
    assert result.out_of_sample_sharpe == pytest.approx(np.mean(earned))


@pytest.mark.parametrize("arms", [3, 24])
def test_overfitting_averages_a_half_on_noise(arms):
    results = [backtest_overfitting(correlated_arms(500, arms, seed), 10) for seed in range(200)]
    assert np.mean([result.probability for result in results]) == pytest.approx(0.5, abs=0.05)


def test_a_truly_better_arm_is_not_overfitted_and_copies_are_a_toss_up():
    returns = correlated_arms(2520, 5, seed=0, sharpe=[0, 0, 2, 0, 0])
    assert backtest_overfitting(returns).probability < 0.01
    assert backtest_overfitting(returns[:, :1] * [1, 3, 7]).probability == 0.5


@pytest.mark.parametrize(("arms", "slices"), [(1, 16), (3, 7), (3, 40)])
def test_overfitting_refuses_what_it_cannot_judge(arms, slices):
    with pytest.raises(StatarbError, match=r"at least two|even number"):
        backtest_overfitting(correlated_arms(200, arms, seed=0), slices)


@pytest.mark.parametrize("method", ["bh", "by"])
def test_false_discovery_rates_equal_statsmodels_and_skip_untested_cells(method):
    p_values = np.random.default_rng(0).random((6, 5)) ** 4
    p_values[0] = np.nan
    adjusted = false_discovery_rates(p_values, method)
    expected = multipletests(p_values[1:].ravel(), method=f"fdr_{method}")[1]
    np.testing.assert_allclose(adjusted[1:].ravel(), expected)
    assert np.isnan(adjusted[0]).all()
    assert np.isnan(false_discovery_rates([np.nan], method)).all()


def test_p_values_in_percent_are_refused():
    with pytest.raises(StatarbError, match="not percent"):
        false_discovery_rates([0.5, 4.0])
