"""Boosting on net Sharpe, beside XGBoost's built-in squared error with the same trees.

python benchmarks/boosting.py [STOCKS [DAYS]]
"""

import xgboost
from timing import cpu_seconds, print_ratios, random_sample

from zipline_statarb.models import XGB, ModelSettings
from zipline_statarb.models.boosting import tree_parameters


def measure(stocks: int, days: int = 1008) -> dict[str, float]:
    """Both grow 100 trees, and score a validation year after each."""
    sample, settings = random_sample(stocks, days + days // 4), ModelSettings(tree_patience=100)
    training, validation = sample[:days], sample[days:]
    options = tree_parameters(settings, len(training.features), 0) | {"eta": 0.1}

    def built_in() -> None:
        matrix = {"max_bin": options["max_bin"], "nthread": 1}
        fitted = xgboost.QuantileDMatrix(
            training.features, 100 * training.objective.returns, **matrix
        )
        held_out = xgboost.DMatrix(
            validation.features, 100 * validation.objective.returns, nthread=1
        )
        xgboost.train(options, fitted, settings.trees, evals=[(held_out, "v")], verbose_eval=False)

    XGB.fit(sample[:30], sample[30:60], ModelSettings(trees=1), 0)
    return {
        "ours": cpu_seconds(lambda: XGB.fit(training, validation, settings, 0)),
        "built-in objective": cpu_seconds(built_in),
    }


if __name__ == "__main__":
    print_ratios(measure)
