"""Fit hmmlearn's variational HMM, the alternative with a fixed number of states."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from zipline_statarb.arrays import Floats
from zipline_statarb.pipeline_factors.regime_model import RegimeModel
from zipline_statarb.pipeline_factors.regime_pool import (
    SMALLEST_VARIANCE,
    pool_runs,
    require_states,
)

_OBSERVATIONS = 10_000
_STICKINESS = 45.0
_ITERATIONS = 40
_TOLERANCE = 0.5  # of the variational lower bound, in nats


def fit_finite_hmm(residuals: ArrayLike, seed: int, states: int = 3) -> RegimeModel:
    """One model for all stocks, from (days, stocks) residuals that are NaN where unobserved.

    It is fitted to a seeded sample of 10,000 observations, with a prior that favours staying in a
    state. hmmlearn's states have a mean and a variance only, so every AR coefficient is zero.
    """
    from hmmlearn.vhmm import VariationalGaussianHMM

    require_states(states)
    pool = pool_runs(residuals, np.random.default_rng(seed))
    values, lengths = _unbroken_stretches(pool.first(_OBSERVATIONS))
    hmm = VariationalGaussianHMM(
        states,
        covariance_type="diag",
        init_params="",
        implementation="scaling",
        n_iter=_ITERATIONS,
        tol=_TOLERANCE,
    )
    # hmmlearn would start from k-means on the values, which splits by sign; regimes differ by size.
    days = np.full(states, values.size / states)
    variance = values.var() * 4.0 ** (np.linspace(-1.0, 1.0, states + 2)[1:-1] * 2)
    sticky = 1.0 + _STICKINESS * np.eye(states)
    hmm.startprob_prior_, hmm.startprob_posterior_ = np.ones(states), np.ones(states)
    hmm.transmat_prior_, hmm.transmat_posterior_ = sticky, sticky * days / sticky.sum(axis=1)
    hmm.means_prior_, hmm.means_posterior_ = np.zeros((states, 1)), np.zeros((states, 1))
    hmm.beta_prior_, hmm.beta_posterior_ = np.ones(states), days.copy()
    hmm.dof_prior_, hmm.dof_posterior_ = np.ones(states), days.copy()
    hmm.scale_prior_, hmm.scale_posterior_ = np.ones((states, 1)), (days * variance)[:, None]
    hmm.covars_ = variance[:, None]
    hmm.fit(values[:, None], lengths)
    transition = hmm.transmat_posterior_ / hmm.transmat_posterior_.sum(axis=1, keepdims=True)
    variance = np.maximum(hmm.covars_.ravel(), SMALLEST_VARIANCE)
    return pool.model(transition, hmm.means_posterior_.ravel(), np.zeros(states), variance)


def _unbroken_stretches(runs: Floats) -> tuple[Floats, list[int]]:
    """The observations end to end, and the lengths between gaps: hmmlearn takes no NaN."""
    series = np.vstack([runs[1:], np.full(runs.shape[1], np.nan)]).ravel(order="F")
    missing = np.isnan(series)
    lengths = np.diff(np.flatnonzero(missing), prepend=-1) - 1
    return series[~missing], lengths[lengths > 0].tolist()
