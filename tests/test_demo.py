import json

from click.testing import CliRunner

from zipline_statarb.cli.main import main
from zipline_statarb.evaluation import Run


def test_the_demo_says_it_is_simulated_and_trades_its_signal(tmp_path):
    result = CliRunner().invoke(main, ["demo", "-o", str(tmp_path / "demo"), "--json"])
    found, run = json.loads(result.stdout), Run.open(tmp_path / "demo" / "run")
    assert "No price here is real" in result.stderr
    assert any("simulated" in sentence for sentence in found["verdict"])
    assert found["account"]["net_sharpe"] > 1.5
    assert run.orders["commission"].sum() > 0
    assert "simulated" in (tmp_path / "demo" / "tear-sheet.html").read_text()


def test_the_demo_leaves_someone_elses_folder_alone(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    result = CliRunner().invoke(main, ["demo", "-o", str(tmp_path)])
    assert result.exit_code == 1
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
