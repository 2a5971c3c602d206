"""XGBoost on its built-in squared error, scoring a validation set after each tree."""

from typing import Any

import xgboost

from peers.tables import Tables


def train(training: Tables, validation: Tables, options: dict[str, Any], trees: int) -> None:
    threads = options.get("nthread")
    fitted, held_out = ((t.features, 100 * t.returns[t.held]) for t in (training, validation))
    xgboost.train(
        options | {"eta": 0.1},
        xgboost.QuantileDMatrix(*fitted, max_bin=options["max_bin"], nthread=threads),
        trees,
        evals=[(xgboost.DMatrix(*held_out, nthread=threads), "validation")],
        verbose_eval=False,
    )
