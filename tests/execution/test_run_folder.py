import errno
import json

import numpy as np
import pandas as pd
import pytest
from desks import bundle_of, eventful_bars, trade, wandering_weights

from zipline_statarb.errors import StatarbError
from zipline_statarb.evaluation.run import Run
from zipline_statarb.execution import log, tape


@pytest.fixture(scope="module")
def bundle():
    return bundle_of(eventful_bars(1))


@pytest.fixture
def earlier(bundle, tmp_path):
    trade(bundle, wandering_weights(bundle), tmp_path)
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_an_interrupted_run_leaves_the_earlier_one_whole(bundle, earlier):
    before = contents(earlier)

    def interrupted(date):
        if date == bundle.sessions[20]:
            assert contents(earlier) == before
            raise KeyboardInterrupt
        return np.array([0, 0, 0, 0.5, 0.5, 0])

    with pytest.raises(KeyboardInterrupt):
        trade(bundle, interrupted, earlier)
    assert contents(earlier) == before


def test_a_full_disk_leaves_the_earlier_run_whole(bundle, earlier, monkeypatch):
    before = contents(earlier)

    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_pickle", full)
    with pytest.raises(StatarbError, match="No space left"):
        trade(bundle, wandering_weights(bundle, seed=9), earlier)
    assert contents(earlier) == before


def test_a_run_killed_while_its_files_are_swapped_is_not_read(bundle, earlier, monkeypatch):
    write = log.write_manifest

    def killed_before_the_last(path, kind, version, content):
        if content["finished"]:
            raise KeyboardInterrupt
        write(path, kind, version, content)

    with monkeypatch.context() as patched:
        patched.setattr(log, "write_manifest", killed_before_the_last)
        with pytest.raises(KeyboardInterrupt):
            trade(bundle, wandering_weights(bundle, seed=9), earlier)
    with pytest.raises(StatarbError, match="interrupted"):
        Run.open(earlier)
    (earlier / "mine.txt").write_text("kept")
    trade(bundle, wandering_weights(bundle), earlier)
    assert len(Run.open(earlier).daily) == 29
    assert (earlier / "mine.txt").read_text() == "kept"


@pytest.mark.parametrize("name", ["thesis.tex", "run.json"])
def test_a_folder_that_holds_something_else_is_refused(bundle, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(StatarbError, match=r"not a run|not ours"):
        trade(bundle, wandering_weights(bundle), tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


def test_a_run_is_read_without_its_pickle_and_damage_is_named(earlier):
    (earlier / "perf.pkl").unlink()
    assert Run.open(earlier).summary().orders > 100
    (earlier / "orders.parquet").write_bytes(b"PAR1")
    with pytest.raises(StatarbError, match=r"orders\.parquet is missing or damaged"):
        Run.open(earlier).summary()
    manifest = json.loads((earlier / "run.json").read_text())
    (earlier / "run.json").write_text(json.dumps({**manifest, "format_version": 99}))
    with pytest.raises(StatarbError, match="upgrade"):
        Run.open(earlier)


def test_blocks_and_row_groups_change_nothing(bundle, tmp_path, monkeypatch):
    weights = wandering_weights(bundle)
    whole = trade(bundle, weights, tmp_path / "whole", slippage="sqrt:0.1")
    monkeypatch.setattr(tape, "BLOCK_SESSIONS", 4)
    monkeypatch.setattr(log, "_ROWS_PER_GROUP", 3)
    pieces = trade(bundle, weights, tmp_path / "pieces", slippage="sqrt:0.1")
    for name in ("orders", "targets", "holdings", "daily"):
        pd.testing.assert_frame_equal(whole.table(name), pieces.table(name))


def test_a_run_that_never_trades_is_still_a_run(bundle, tmp_path):
    trade(bundle, [0] * 6, tmp_path, start=bundle.sessions[0], end=bundle.sessions[0])
    run = Run.open(tmp_path)
    assert (run.summary().orders, run.summary().total_return, len(run.targets)) == (0, 0, 0)
