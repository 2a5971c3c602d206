"""What each idea in the default preset adds, on the design years and on the later ones.

python benchmarks/ablation.py STUDY

STUDY is a `default` study with a hold-out. This opens the hold-out, and the study records that.
Each row is the headline model retrained with one change, and goes into the ledger.
"""

import sys

import pandas as pd

from zipline_statarb.inference import sharpe_ratio, sharpe_standard_error
from zipline_statarb.study import Experiment, Study
from zipline_statarb.study.preparation import prepare, universe_list
from zipline_statarb.study.refits import Refits
from zipline_statarb.study.trials import record_trial

PAPER_CONDITIONS = {
    "universe": "complete",
    "execution": "close",
    "dollar_neutral": False,
    "drift": False,
}
CHANGES = {
    "the preset": {},
    "no band": {"band": 0},
    "no learned speed": {"learn_speed": False},
    "no event features": {"features": "ou, regime, residual, liquidity, path"},
    "no path features": {"features": "ou, regime, residual, liquidity, events"},
    "15 factors, daily on 60 days": {
        "pca_factors": 15,
        "pca_window": 252,
        "loadings_window": 60,
        "loadings_refit": "daily",
    },
    "four-year window": {"max_train_years": 4},
    "size not hedged": {"hedge": ""},
    "the paper's conditions": PAPER_CONDITIONS,
    "the paper's conditions, size not hedged": {**PAPER_CONDITIONS, "hedge": ""},
}


def _figures(returns: pd.DataFrame) -> str:
    net, turnover = returns["net"], returns["turnover"].mean()
    return f"{sharpe_ratio(net):.2f} ± {sharpe_standard_error(net):.2f} | {turnover:.0%}"


if __name__ == "__main__":
    study = Study.open(sys.argv[1])
    bundle, last_seen = study.open_bundle(), pd.Timestamp(study.settings.holdout)
    study.record_opening("ablation")
    print("| change | design years | turnover | later years | turnover |\n|---|--:|--:|--:|--:|")
    for label, changes in CHANGES.items():
        settings = study.settings.changed(holdout=None, **changes)
        data, _ = prepare(bundle, settings, universe_list(bundle, settings))
        experiment = Experiment(Refits(data, settings))
        experiment.refits.train(experiment.arm().models)
        returns = experiment.returns()
        record_trial(bundle.name, experiment, {experiment.headline: sharpe_ratio(returns["net"])})
        later = returns.index > last_seen
        print(f"| {label} | {_figures(returns[~later])} | {_figures(returns[later])} |", flush=True)
