"""Fit the sticky HDP-HMM, whose number of states is inferred from the residuals."""

from __future__ import annotations

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from zipline_statarb.arrays import Floats
from zipline_statarb.pipeline_factors.hdp_sampler import Tally, sweep
from zipline_statarb.pipeline_factors.regime_filter import log_likelihood
from zipline_statarb.pipeline_factors.regime_model import RegimeModel
from zipline_statarb.pipeline_factors.regime_pool import pool_runs, require_states

SMALLEST_SHARE = 0.02  # a state is in use when it holds more of the days than this
_SEARCH_OBSERVATIONS = 16_000
_FINAL_OBSERVATIONS = 200_000
_SEARCH_SWEEPS = 80
_SETTLING_SWEEPS = 12
_MERGES_TRIED = 6
_STRETCH_DAYS = 14


def fit_hdp_hmm(residuals: ArrayLike, seed: int, max_states: int = 10) -> RegimeModel:
    """One model for all stocks, from (days, stocks) residuals that are NaN where unobserved.

    1. Gibbs sweeps with all `max_states` states run on a seeded sample of 16,000 observations.
    2. Gibbs empties a twin state only by a slow random walk, so states that the data cannot tell
       apart are merged, as are those that hold 2% of the days or less.
    3. The remaining states are swept over up to 200,000 observations, since AR coefficients of a
       few hundredths are lost in the noise of the small sample. The result is the posterior mean.

    The same seed gives the same model, and fits may run in parallel threads.
    """
    require_states(max_states)
    rng = np.random.default_rng(seed)
    pool = pool_runs(residuals, rng)
    runs = pool.first(_SEARCH_OBSERVATIONS)
    tally = sweep(runs, _by_local_variance(runs, max_states), _SEARCH_SWEEPS, max_states, rng)
    tally = _merge_twins(runs, tally, max_states, rng)
    runs = pool.first(_FINAL_OBSERVATIONS)
    tally = sweep(runs, tally, _SETTLING_SWEEPS, max_states, rng)
    while _has_idle_state(tally):
        tally = sweep(runs, _best_merge(runs, tally), _SETTLING_SWEEPS, max_states, rng)
    _, transition, intercept, ar, variance = tally.posterior_mean()
    return pool.model(transition, intercept, ar, variance)


def _by_local_variance(runs: Floats, states: int) -> Tally:
    """Start with every state in use: short stretches of days, shared out by their variance."""
    starts = np.arange(0, len(runs), _STRETCH_DAYS)
    observed = np.add.reduceat(np.isfinite(runs), starts, dtype=np.int64)
    variance = np.add.reduceat(np.nan_to_num(runs) ** 2, starts) / np.maximum(observed, 1)
    edges = np.quantile(variance[observed > 0], np.arange(1, states) / states)
    paths = np.searchsorted(edges, variance)[np.arange(len(runs)) // _STRETCH_DAYS]
    return Tally.of(runs, paths, np.full(states, 1.0 / states))


def _merge_twins(runs: Floats, tally: Tally, truncation: int, rng: np.random.Generator) -> Tally:
    """Merge states while one is idle or the merged model, once settled, has the better BIC."""
    while tally.days.size > 1:
        merged = sweep(runs, _best_merge(runs, tally), _SETTLING_SWEEPS, truncation, rng)
        if not _has_idle_state(tally) and _evidence(runs, merged) < _evidence(runs, tally):
            break
        tally = merged
    return tally


def _has_idle_state(tally: Tally) -> bool:
    return bool(tally.days.min() <= SMALLEST_SHARE * tally.days.sum())


def _best_merge(runs: Floats, tally: Tally) -> Tally:
    """The merge that fits best, among those that blur the emissions least; idle states go first."""
    pairs = list(combinations(range(tally.days.size), 2))
    if _has_idle_state(tally):
        pairs = [pair for pair in pairs if tally.days.argmin() in pair]
    merges = sorted((tally.merged(*pair) for pair in pairs), key=_emission_spread)
    return max(merges[:_MERGES_TRIED], key=lambda merge: _evidence(runs, merge))


def _emission_spread(tally: Tally) -> float:
    return float(tally.days @ np.log(tally.posterior_mean().variance))


def _evidence(runs: Floats, tally: Tally) -> float:
    """Schwarz's approximation to the log marginal likelihood, with the paths summed out."""
    states = tally.days.size
    parameters = states * (states - 1) + 3 * states
    penalty = 0.5 * parameters * np.log(tally.days.sum())
    return float(log_likelihood(runs, *tally.posterior_mean()) - penalty)
