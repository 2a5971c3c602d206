import numpy as np
import pytest
from arch.bootstrap import StepM
from return_samples import correlated_arms

from zipline_statarb.errors import StatarbError
from zipline_statarb.inference import (
    reality_check,
    sharpe_differences,
    skill_test,
    step_m,
    superior_predictive_ability,
)

ONE_SKILLED = np.r_[1.5, np.zeros(23)]
arch_tests = pytest.mark.parametrize("test", [reality_check, superior_predictive_ability])


def test_skill_is_claimed_for_at_most_eight_percent_of_sets_without_any():
    sets = (correlated_arms(2520, 24, seed) for seed in range(200))
    results = [skill_test(returns, draws=299, seed=seed) for seed, returns in enumerate(sets)]
    assert np.mean([result.found for result in results]) <= 0.08
    assert np.mean([result.arms.p_alone.min() <= 0.05 for result in results]) > 0.15


def test_a_true_sharpe_of_one_and_a_half_is_found_in_ninety_percent_of_sets():
    sets = (correlated_arms(2520, 24, seed, sharpe=ONE_SKILLED) for seed in range(200, 400))
    results = [skill_test(returns, draws=299, seed=seed) for seed, returns in enumerate(sets)]
    assert np.mean([result.found and result.best == 0 for result in results]) >= 0.9


def test_counting_the_discarded_trials_undoes_keeping_only_the_winner():
    counted, uncounted = [], []
    for seed in range(200):
        trials = correlated_arms(500, 30, seed, correlation=0.0)
        winner = trials[:, (trials.mean(axis=0) / trials.std(axis=0)).argmax()]
        counted.append(skill_test(winner, 29, draws=299, seed=seed).found)
        uncounted.append(skill_test(winner, draws=299, seed=seed).found)
    assert np.mean(counted) <= 0.08 < 0.6 < np.mean(uncounted)


def test_strong_skill_survives_a_thousand_unseen_trials():
    result = skill_test(correlated_arms(2520, 3, seed=0, sharpe=[0, 2.5, 0]), np.int64(1000))
    assert (result.found, result.best, result.trials) == (True, 1, 1003)


def test_unseen_sharpes_count_as_trials_and_set_the_hurdle():
    returns = correlated_arms(1000, 3, seed=0, sharpe=1.5)
    counted, narrow, wide = (skill_test(returns, extra) for extra in (2, [1.0, 1.2], [-3.0, 3.0]))
    assert counted.p_value == narrow.p_value == wide.p_value > skill_test(returns).p_value
    assert narrow.deflated.hurdle < wide.deflated.hurdle
    assert skill_test(returns, [np.nan, np.nan]).deflated == counted.deflated


def test_an_arm_with_one_lucky_day_neither_counts_nor_hides_a_skilled_one():
    returns = np.c_[np.eye(1500)[0], correlated_arms(1500, 1, seed=0, sharpe=2.0)]
    assert not skill_test(returns[:, 0]).found
    assert skill_test(returns).arms.superior() == [1]


def test_flat_arms_show_no_skill():
    result = skill_test(np.zeros((100, 3)))
    assert (result.found, result.p_value) == (False, 1)


@pytest.mark.parametrize("extra", [-1, 1.5])
def test_a_bad_count_of_trials_is_refused(extra):
    with pytest.raises(StatarbError, match="extra_trials"):
        skill_test(correlated_arms(100, 2, seed=0), extra)


def test_step_m_selects_what_arch_selects():
    returns = correlated_arms(1500, 8, seed=0, correlation=0.3, sharpe=[3, 0, 2.5, 0, 0, 2, -1, 0])
    peer = StepM(np.zeros(1500), -returns, 0.05, 5, 499, "circular", seed=0)
    peer.compute()
    assert step_m(returns).superior() == peer.superior_models == [0, 2, 5]


def test_adjusted_p_values_lie_between_no_correction_and_bonferronis():
    returns = correlated_arms(1000, 12, seed=1, sharpe=np.r_[np.linspace(0, 1.5, 6), np.zeros(6)])
    arms, benchmarks = returns[:, :6], returns[:, 6:]
    result = step_m(arms, benchmarks)
    assert result.p_alone.tolist() == [d.p_one_sided for d in sharpe_differences(arms, benchmarks)]
    assert (result.p_alone <= result.p_adjusted).all()
    assert (result.p_adjusted <= 6 * result.p_alone + 0.005).all()
    strongest_first = np.argsort(-result.difference / result.standard_error)
    assert (np.diff(result.p_adjusted[strongest_first]) >= 0).all()
    assert result.p_adjusted[strongest_first[0]] > result.p_alone[strongest_first[0]]


def test_copies_of_one_arm_and_flat_arms_cost_nothing():
    arm = correlated_arms(1000, 1, seed=0, sharpe=1.0)
    padded = step_m(np.c_[arm, 2 * arm, arm, np.zeros(1000)])
    assert padded.p_adjusted == pytest.approx([step_m(arm).p_alone[0]] * 3 + [1])


@arch_tests
def test_arch_tests_agree_with_the_step_down_at_any_leverage(test):
    returns = correlated_arms(1000, 6, seed=2, sharpe=[1.0, 0.5, 0.5, 0.5, 0.5, 0.5])
    expected = step_m(returns).p_adjusted.min()
    assert test(returns * [0.01, 1, 100, 1, 1, 1]) == pytest.approx(expected, abs=0.04)


@arch_tests
@pytest.mark.filterwarnings("error")
def test_arch_tests_set_each_arm_against_its_own_benchmark(test):
    benchmarks = correlated_arms(1000, 3, seed=0, sharpe=[3.0, 0.0, 3.0])
    tracking = correlated_arms(1000, 3, seed=1, sharpe=[-3.0, 3.0, 0.0]) * [0.1, 0.1, 0.0]
    assert test(benchmarks + tracking, benchmarks, draws=199) == 1 / 200
    assert test(benchmarks[:, :1] + tracking[:, :1], benchmarks[:, :1], draws=199) > 0.9
    assert test(benchmarks, benchmarks, draws=199) == 1


def test_hopeless_arms_blunt_the_reality_check_but_not_hansens_test():
    returns = correlated_arms(1000, 21, seed=0, correlation=0.0, sharpe=-4.0)
    returns[:, 0] += 2.1 * returns[:, 0].std() / np.sqrt(1000) - returns[:, 0].mean()
    assert superior_predictive_ability(returns) < 0.05 < 0.2 < reality_check(returns)
