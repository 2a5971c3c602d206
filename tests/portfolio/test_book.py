import numpy as np
import pytest
from books import Dense
from hypothesis import given, settings
from hypothesis import strategies as st

from zipline_statarb.errors import StatarbError
from zipline_statarb.portfolio import Book, BookRules, factor_exposure

RULES = [
    {},
    {"speed": 0.3},
    {"speed": 0.3, "reproject": False},
    {"volatility_scaling": True},
    {"volatility_scaling": True, "speed": 0.5, "reproject": False},
]


def random_scores(dense, seed=1):
    return np.random.default_rng(seed).normal(0.3, 1, dense.held.shape)


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("neutral", [False, True])
@pytest.mark.parametrize("drift", [False, True])
def test_book_equals_the_plain_formulas(rules, neutral, drift):
    dense = Dense.random(0, neutral=neutral)
    scores = random_scores(dense)
    weights = dense.weights(scores, **rules)
    gross, turnover = dense.profit(weights, drift)

    found = dense.objective(drift=drift, **rules)(scores[dense.held])

    counted = slice(found.objective.burn_in - 1, None)
    net = (gross - 5e-4 * turnover)[counted]
    np.testing.assert_allclose(found.book.weights, weights[dense.held], atol=1e-12)
    np.testing.assert_allclose(found.turnover, turnover[counted], atol=1e-12)
    assert found.sharpe == pytest.approx(np.sqrt(252) * net.mean() / net.std(ddof=1))


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("drift", [False, True])
def test_sharpe_gradient_equals_finite_differences(rules, drift):
    dense = Dense.random(2, days=12, stocks=10, neutral=drift, holes=0.3)
    objective, scores = (
        dense.objective(cost=2e-3, drift=drift, **rules),
        random_scores(dense)[dense.held],
    )
    steps = 1e-6 * np.eye(len(scores))
    expected = [(objective(scores + h).sharpe - objective(scores - h).sharpe) / 2e-6 for h in steps]
    np.testing.assert_allclose(objective(scores).sharpe_gradient(), expected, atol=1e-6)


def test_speed_gradient_equals_finite_differences():
    dense = Dense.random(3)
    scores = random_scores(dense)[dense.held]
    low, found, high = (dense.objective(speed=0.3 + h)(scores) for h in (-1e-7, 0, 1e-7))
    found.sharpe_gradient()
    assert found.book.speed_gradient == pytest.approx((high.sharpe - low.sharpe) / 2e-7, rel=1e-5)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([1, 0.2]), st.booleans(), st.floats(1e-3, 1e3))
def test_book_is_hedged_normalised_and_free_of_scale(seed, speed, scaled, scale):
    dense = Dense.random(seed, days=8, neutral=True)
    days, scores = dense.days, random_scores(dense, seed)[dense.held]
    rules = BookRules(speed=speed, volatility_scaling=scaled)
    weights = Book(scores, days, rules).weights
    np.testing.assert_allclose(days.daily_sums(np.abs(weights)), 1)
    np.testing.assert_allclose(days.daily_sums(weights), 0, atol=1e-12)
    np.testing.assert_allclose(
        days.daily_sums(weights * dense.loadings[dense.held][:, 0]), 0, atol=1e-12
    )
    np.testing.assert_allclose(Book(scale * scores, days, rules).weights, weights, atol=1e-12)


def test_constant_score_is_no_book_when_dollar_neutral():
    dense = Dense.random(4, neutral=True)
    dense.loadings = dense.loadings.astype(np.float32)
    found = dense.objective()(np.full(dense.held.sum(), 3.0))
    assert not found.book.weights.any()
    assert found.sharpe == 0
    assert not found.sharpe_gradient().any()


@pytest.mark.parametrize("rules", [{"speed": 0.2}, {"band": 0.5}, {"speed": 0.5, "band": 0.3}])
def test_one_day_at_a_time_equals_all_at_once(rules):
    dense = Dense.random(5, stocks=40)
    days, scores, rules = dense.days, random_scores(dense)[dense.held], BookRules(**rules)
    memory, stepped = None, []
    for day in (slice(t, t + 1) for t in range(len(days))):
        book = Book(scores[days.rows(day)], days[day], rules, memory)
        memory = book.memory
        stepped.append(book.weights)
    np.testing.assert_allclose(
        np.concatenate(stepped), Book(scores, days, rules).weights, atol=1e-14
    )


def test_band_leaves_small_trades_out_and_still_hedges():
    dense = Dense.random(6, stocks=200, holes=0)
    rng = np.random.default_rng(0)
    scores = (rng.normal(size=200) + 0.2 * rng.normal(size=dense.held.shape)).ravel()
    free, banded = (dense.objective(drift=False, band=band)(scores) for band in (0, 0.4))
    weights = banded.book.weights.reshape(-1, 200)
    growth = weights[1:] / np.where(weights[:-1] == 0, np.nan, weights[:-1])
    untouched = np.isclose(growth, np.nanmedian(growth, axis=1, keepdims=True), rtol=1e-9)
    assert untouched.mean() > 0.6
    assert banded.turnover.mean() < 0.6 * free.turnover.mean()
    assert factor_exposure(banded.book.weights, dense.days).max() < 1e-6
    loose = dense.objective(band=0.4, reproject=False)(scores).book.weights
    assert factor_exposure(loose, dense.days).max() > 1e-3


@pytest.mark.parametrize(
    ("rules", "expected"),
    [({"top_k": 2}, [-2, -1, 0, 1, 6]), ({"quantile": 0.2}, [-1, 0, 0, 0, 1])],
)
def test_selection_keeps_both_tails(rules, expected):
    days = Dense.random(0, days=1, stocks=5, factors=0, holes=0).days
    weights = Book(np.array([1.0, 2, 3, 4, 9]), days, BookRules(**rules)).weights
    np.testing.assert_allclose(weights, expected / np.abs(expected).sum())


def test_shares_of_the_scores_sum_to_the_weights():
    dense = Dense.random(7)
    parts = [random_scores(dense, seed)[dense.held] for seed in range(3)]
    book = Book(sum(parts), dense.days, BookRules(speed=0.4, volatility_scaling=True))
    np.testing.assert_allclose(sum(map(book.share_of, parts)), book.weights, atol=1e-14)


def test_two_selections_are_refused():
    with pytest.raises(StatarbError, match="set one of them"):
        BookRules.parse({"top_k": 3, "quantile": 0.1})
