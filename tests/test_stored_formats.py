"""What an earlier release stored must open whole.

Each zip in tests/stored holds a simulated bundle, an evaluated study and a run, as written by the
release that first used those formats. Add one when a format changes; never remake one.
"""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from zipline_statarb.bundles import open_bundle
from zipline_statarb.evaluation import Evaluation, Run, attribute_run
from zipline_statarb.study import Study


@pytest.fixture(params=["format-1.zip"])
def stored(request, tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).parent / "stored" / request.param) as archive:
        archive.extractall(tmp_path)
    monkeypatch.setenv("ZIPLINE_ROOT", str(tmp_path / "zipline"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_stored_study_gives_the_same_returns_from_its_models(stored):
    study = Study.open(stored / "study")
    for arm in study.arms:
        again = study.varied().returns(arm)
        pd.testing.assert_frame_equal(again, study.returns(arm), check_freq=False, atol=1e-5)
    assert study.attributions("xgb")["net_sharpe"].abs().max() > 0
    assert Evaluation.open(study).headline.arm == study.headline
    assert not (stored / "zipline" / "statarb").exists(), "something was trained again"


def test_a_stored_bundle_gives_the_weights_that_its_run_traded(stored):
    run, study = Run.open(stored / "run"), Study.open(stored / "study")
    strategy, bundle = study.strategy(run.arm), open_bundle("stored")
    for date, targets in run.targets.groupby("date"):
        weights = pd.Series(strategy.weights(date), bundle.symbols)
        np.testing.assert_allclose(weights[targets["symbol"]], targets["weight"], atol=1e-5)
    assert len(run.orders) > 50
    assert "cum_res" in attribute_run(run).by_feature.to_string()
