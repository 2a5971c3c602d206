"""The paper's 18 features through the pipeline, beside their three costly parts in the libraries.

python benchmarks/features.py [STOCKS [DAYS]]
"""

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM
from statsmodels.regression.rolling import RollingOLS
from timing import cpu_seconds, print_ratios, scratch_root

from zipline_statarb.bundles import open_bundle, simulate_market, total_returns, write_bundle
from zipline_statarb.pipeline_factors import RegimeSchedule
from zipline_statarb.pipeline_factors.regime_model import RegimeModel
from zipline_statarb.study import load_settings
from zipline_statarb.study.feature_runs import FeatureRuns


def measure(stocks: int, days: int | None = None) -> dict[str, float]:
    """Ours also reads the bundle. The peer is handed returns, and skips moments and liquidity."""
    days = days or min(max(88_200 // stocks, 42), 252)
    market = simulate_market(stocks, 2, gap_rate=0, delisting_rate=0, late_listing_share=0)
    returns = total_returns(market.bars)[-days - 120 :, :stocks]
    factors = market.factors.loc[market.bars.sessions[-days - 120 :]]
    year = market.bars.sessions[-days].year
    centred = returns - returns.mean(axis=1, keepdims=True)
    earlier = pd.DataFrame(centred, pd.date_range(end=f"{year - 1}-12-31", periods=len(centred)))
    regimes = RegimeSchedule().refitted(year, earlier, "hdp-hmm")
    with scratch_root():
        write_bundle("benchmark", market)
        bundle = open_bundle("benchmark")
        runs, end = (
            FeatureRuns(bundle, load_settings("paper", universe="all")),
            len(bundle.sessions),
        )
        runs.run(end - 1, end, regimes)
        return {
            "ours": cpu_seconds(lambda: runs.run(end - days, end, regimes)),
            "statsmodels and hmmlearn": cpu_seconds(
                lambda: _peer(returns, factors, regimes.models[year])
            ),
        }


def _peer(returns: np.ndarray, factors: pd.DataFrame, regimes: RegimeModel) -> None:
    design = np.c_[np.ones(len(factors)), factors.drop(columns="rf")]
    excess = returns - factors[["rf"]].to_numpy()
    fits = [RollingOLS(stock, design, 60).fit(params_only=True).params for stock in excess.T]
    loadings = np.stack(fits, axis=1)[59:-1, :, 1:]
    pairs = zip(loadings, returns[60:], strict=True)
    residuals = np.array([r - b @ np.linalg.lstsq(b, r)[0] for b, r in pairs])
    hmm = GaussianHMM(regimes.states, implementation="scaling")
    hmm.startprob_, hmm.transmat_, hmm.n_features = regimes.stationary, regimes.transition, 1
    hmm.means_, hmm.covars_ = regimes.intercept[:, None], regimes.variance[:, None]
    for end in range(61, len(residuals) + 1):
        windows = residuals[end - 60 : end].T
        hmm.predict_proba(windows.reshape(-1, 1), [60] * len(windows))
        for path in windows[:, -30:].cumsum(axis=1):
            np.polyfit(path[:-1], path[1:], 1, full=True)


if __name__ == "__main__":
    print_ratios(measure)
