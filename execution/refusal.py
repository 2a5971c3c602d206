"""Errors that `zipline run` and `statarb` print as one sentence."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from zipline_statarb.errors import StatarbError


class Refusal(click.ClickException, StatarbError):
    """Zipline's command shows a traceback for any exception but click's."""


@contextmanager
def one_sentence() -> Iterator[None]:
    """Wrap a command, or a hook that zipline calls. Callers in Python still catch StatarbError."""
    try:
        yield
    except (Refusal, BrokenPipeError):
        raise
    except StatarbError as error:
        raise Refusal(str(error)) from error
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise Refusal(f"{where}{error.strerror or error}.") from None
