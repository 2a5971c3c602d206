"""One refit, from prices to attributions: the other peers in a row.

python -m peers.study FOLDER TRAINING_DAYS VALIDATION_DAYS TRADING_DAYS EPOCHS TREES

It does less than `statarb train`: fewer features, no arms, and attributions for the network's
validation days alone.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from peers import attribution, boosting, features, network
from peers.tables import Tables

BATCH_DAYS = 63
TREES = {"max_bin": 32, "max_depth": 3, "colsample_bytree": 0.5}


def prepared(folder: Path, days: int) -> Tables:
    returns, factors = (
        pd.read_parquet(folder / f"{name}.parquet").iloc[-days - features.LOOK_BACK - 1 :]
        for name in ("returns", "factors")
    )
    known = returns.to_numpy()[:-1]
    raw, loadings = features.compute(known, factors[:-1], features.regime_model(known, 3))
    held = np.isfinite(raw).all(axis=2)
    scaled = (raw - np.nanmean(raw, 1, keepdims=True)) / np.nanstd(raw, 1, keepdims=True)
    basis = np.linalg.qr(np.where(held[..., None], loadings, 0)).Q
    arrays = scaled[held].clip(-5, 5), basis, returns.to_numpy()[-days:]
    return Tables(held, *(np.nan_to_num(array).astype(np.float32) for array in arrays))


def refit(folder: Path, fitted: int, held_out: int, traded: int, epochs: int, trees: int) -> None:
    tables = prepared(folder, fitted + held_out + traded)
    training, validation = tables[:fitted], tables[fitted : fitted + held_out]
    model = network.build(tables.features.shape[1])
    starts = range(0, fitted, BATCH_DAYS)
    network.train(model, epochs * [training[day : day + BATCH_DAYS + 1] for day in starts])
    boosting.train(training, validation, TREES, trees)
    print(attribution.net_sharpe_by_feature(model, validation))
    print(network.net_sharpe(model, tables[fitted + held_out :]).item())


if __name__ == "__main__":
    refit(Path(sys.argv[1]), *map(int, sys.argv[2:]))
