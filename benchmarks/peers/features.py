"""The costly features: `RollingOLS` loadings, an OU fit on each window, and hmmlearn's filter."""

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM
from statsmodels.regression.rolling import RollingOLS

WINDOW, OU_WINDOW = 60, 30
LOOK_BACK = 2 * WINDOW


def regime_model(returns: np.ndarray, states: int) -> GaussianHMM:
    """Fitted on a few thousand stock-days, far fewer than ours."""
    values = returns.T[np.isfinite(returns.T)][:5000, None]
    model = GaussianHMM(states, min_covar=1e-6, random_state=0, implementation="scaling")
    return model.fit(values)


def compute(
    returns: np.ndarray, factors: pd.DataFrame, regimes: GaussianHMM
) -> tuple[np.ndarray, np.ndarray]:
    """(days, stocks, ...) features and loadings, from returns with `LOOK_BACK` days more."""
    design = np.c_[np.ones(len(factors)), factors[["mkt-rf", "smb", "hml", "rmw", "cma"]]]
    excess = returns - factors[["rf"]].to_numpy()
    loadings = np.full((*returns.shape, design.shape[1]), np.nan)
    for stock in np.flatnonzero(np.isfinite(excess).sum(axis=0) >= WINDOW):
        rolling = RollingOLS(excess[:, stock], design, WINDOW, min_nobs=WINDOW)
        loadings[:, stock] = rolling.fit(params_only=True).params
    loadings = loadings[WINDOW - 1 :, :, 1:]
    residuals = np.array(list(map(_residuals, loadings, returns[WINDOW:])))
    windows = np.lib.stride_tricks.sliding_window_view(residuals, WINDOW, axis=0)[1:]
    return np.array([_day(day, regimes) for day in windows]), loadings[-len(windows) :]


def _residuals(loadings: np.ndarray, returns: np.ndarray) -> np.ndarray:
    known = np.isfinite(returns + loadings[:, 0])
    return returns - loadings @ np.linalg.lstsq(loadings[known], returns[known])[0]


def _day(windows: np.ndarray, regimes: GaussianHMM) -> np.ndarray:
    known = np.isfinite(windows).all(axis=1)
    whole = windows[known]
    chances = regimes.predict_proba(whole.reshape(-1, 1), [WINDOW] * len(whole))
    paths = whole[:, -OU_WINDOW:].cumsum(axis=1)
    fits = [np.polyfit(path[:-1], path[1:], 1, full=True) for path in paths]
    ou = [(*fit[0], fit[1].sum()) for fit in fits]
    found = np.c_[ou, chances[WINDOW - 1 :: WINDOW], paths[:, -1], whole[:, -1]]
    features = np.full((len(windows), found.shape[1]), np.nan)
    features[known] = found
    return features
