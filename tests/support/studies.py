"""Small studies on simulated markets, trained once for each test process."""

from functools import cache
from pathlib import Path

from zipline_statarb.bundles import open_bundle, simulate_market, write_bundle
from zipline_statarb.bundles.store import zipline_root
from zipline_statarb.study import load_settings, train

QUICK = {
    "train_years": 1.5,
    "validation_years": 0.5,
    "refit_years": 0.75,
    "seeds": 1,
    "epochs": 8,
    "trees": 15,
    "models": "ffn,xgb,ou",
    "pca_factors": 5,
}


@cache
def small_market():
    return simulate_market(stocks=40, years=6, seed=3, delisting_rate=0.04, gap_rate=0.001)


@cache
def small_bundle():
    write_bundle("small", small_market())
    return open_bundle("small")


def quick_settings(preset="default", **changes):
    return load_settings(preset, **{**QUICK, **changes})


@cache
def small_study(preset="default", **changes):
    """A study on `small_bundle`, shared between tests: copy its folder before changing it."""
    name = "-".join([preset, *(f"{key}-{value}" for key, value in changes.items())])
    folder = Path(zipline_root()) / "studies" / name.replace("/", "-")
    return train(small_bundle(), folder, quick_settings(preset, **changes))
