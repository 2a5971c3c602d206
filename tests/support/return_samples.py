"""Daily returns with known Sharpe ratios."""

import numpy as np
from scipy.signal import lfilter


def correlated_arms(days, arms, seed, correlation=0.7, sharpe=0.0, autocorrelation=0.0):
    """Fat-tailed (days, arms) returns with 1% volatility that comes in clusters."""
    rng = np.random.default_rng(seed)
    common, own = rng.standard_t(6, (days, 1)), rng.standard_t(6, (days, arms))
    shocks = (np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own) / np.sqrt(1.5)
    log_volatility = 0.3 * _autoregression(rng.standard_normal((days, 1)), 0.95)
    shocks *= np.exp(log_volatility - 0.3**2)
    return 0.01 * (_autoregression(shocks, autocorrelation) + np.asarray(sharpe) / np.sqrt(252))


def _autoregression(shocks, slope):
    return lfilter([np.sqrt(1 - slope**2)], [1, -slope], shocks, axis=0)
