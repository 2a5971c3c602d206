"""The one exception that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class StatarbError(Exception):
    """Bad input or a refused request. The message names the cause and the remedy."""


def unknown(kind: str, name: str, known: Iterable[str]) -> StatarbError:
    """The error for a misspelt name, with the nearest known one or else all of them."""
    choices = list(known)
    nearest = get_close_matches(name, choices, n=1, cutoff=0.75)
    remedy = f"did you mean {nearest[0]!r}?" if nearest else f"use one of {', '.join(choices)}."
    return StatarbError(f"Unknown {kind} {name!r}: {remedy}")
