"""What progress writes when standard error is not a terminal."""

import threading

import pytest

from zipline_statarb import progress


def test_quick_steps_write_nothing(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_WORTH_A_LINE_SECONDS", 1e9)
    with progress.show_progress():
        assert list(progress.track("abc", "Spelling")) == ["a", "b", "c"]
    assert capsys.readouterr().err == ""


def test_a_slow_step_writes_one_line_and_its_inner_loops_none(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_WORTH_A_LINE_SECONDS", 0)
    with progress.show_progress(), progress.step("Outer"):
        list(progress.track("abc", "Inner"))
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Outer: ")


def test_a_long_step_says_that_it_is_still_going(monkeypatch):
    said = threading.Event()
    monkeypatch.setattr(progress, "_LONGEST_SILENCE_SECONDS", 0)
    monkeypatch.setattr(progress, "_say", lambda line: line == "Waiting ..." and said.set())
    with progress.show_progress(), progress.step("Waiting"):
        assert said.wait(60)


def test_a_step_that_fails_does_not_silence_the_next(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_WORTH_A_LINE_SECONDS", 0)
    with progress.show_progress():
        with pytest.raises(KeyError), progress.step("Failing"):
            raise KeyError
        list(progress.track("abc", "Next"))
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Next: ")
