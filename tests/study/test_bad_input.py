from dataclasses import replace

import pytest
from click.testing import CliRunner
from studies import QUICK, small_bundle, small_market, small_study

from zipline_statarb.bundles import simulate_market, write_bundle
from zipline_statarb.cli.main import main
from zipline_statarb.errors import StatarbError
from zipline_statarb.study import load_settings
from zipline_statarb.study.settings import parse_assignments

QUICK_FLAGS = [f"--set={key}={value}" for key, value in QUICK.items()]


@pytest.fixture(scope="module", autouse=True)
def bundles():
    market = small_market()
    small_bundle()
    write_bundle("stale-factors", replace(market, factors=market.factors[:-60]))
    write_bundle("no-factors", replace(market, factors=None, members=None))
    write_bundle("short", simulate_market(stocks=20, years=2))
    write_bundle("few", simulate_market(stocks=4, years=6))


def refusal(*arguments):
    result = CliRunner().invoke(main, ["train", *QUICK_FLAGS, *map(str, arguments)])
    assert result.exit_code == 1
    assert isinstance(result.exception, SystemExit), result.exception
    return result.output.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-b nowhere", "Unknown bundle 'nowhere'"),
        ("-b stale-factors --set factors=ff5", "The factors end on"),
        ("-b no-factors --preset paper", "ingest it with --factors"),
        ("-b no-factors --set universe=members", "ingest it with --members"),
        ("-b short", "too little history"),
        ("-b few --preset paper", "needs at least 6"),
        ("-b few", "needs at least 5"),
        ("-b small --set cost_bp=3", "did you mean 'cost_bps'"),
        ("-b small --set cost_bps=-1", "cost_bps = -1"),
        ("-b small --set cost_bps=nan", "cost_bps"),
        ("-b small --set execution=noon", "'close', 'next_open' or 'next_close'"),
        ("-b small --set seeds", "write KEY=VALUE"),
        ("-b small --set models=forest", "Unknown model 'forest'"),
        ("-b small --set headline=ffn/wild", "Unknown rule 'wild'"),
        ("-b small --set commission=free", "commission"),
        ("-b small --set holdout=2020", "year-month-day"),
        ("-b small --preset best", "Unknown preset"),
        ("-b small --start 2019-01-02", "choose a day from"),
        ("-b small --end 1999-01-02", "set a later end"),
        ("-b small -c missing.toml", "missing.toml"),
    ],
)
def test_bad_input_gets_one_sentence_and_stores_nothing(arguments, cause, tmp_path):
    assert cause in refusal("-o", tmp_path / "study", *arguments.split())
    assert not (tmp_path / "study").exists()


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "holds something that is not a study" in refusal("-b", "small", "-o", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    "arm", ["gru", "ffn/", "ffn/own/square", "ffn@smooth", "ou/own", "ffn/own@", "ffn/own/sign/x"]
)
def test_an_unknown_arm_is_refused(arm):
    with pytest.raises(StatarbError, match="arm"):
        small_study().returns(arm)


def test_set_overrides_the_file_which_overrides_the_preset(tmp_path):
    (tmp_path / "s.toml").write_text(
        '\ufeffpreset = "paper"\nETA = 0.2\nseeds = 2\nholdout = 2014-12-31\n'
    )
    typed = ["seeds=4", "Models=[XGB, ffn]", "hidden=8,4", "dollar-neutral=True", "top_k=none"]
    settings = load_settings(None, tmp_path / "s.toml", **parse_assignments(typed))
    assert (settings.execution, settings.eta, settings.seeds) == ("close", 0.2, 4)
    assert (settings.models, settings.hidden, settings.dollar_neutral) == (
        ("xgb", "ffn"),
        (8, 4),
        True,
    )
    assert str(settings.last_date) == "2014-12-31"


def test_the_paper_preset_has_its_24_arms_and_every_preset_has_ffn():
    assert sum(arm.rule is not None for arm in load_settings("paper").arms) == 24
    for preset in ("default", "paper", "review"):
        assert "ffn" in map(str, load_settings(preset).arms)
    assert load_settings("paper", models="xgb").headline == "xgb"
