"""Writes that either finish or leave nothing, and versioned manifests."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zipline_statarb import __version__
from zipline_statarb.errors import StatarbError

if TYPE_CHECKING:
    import pandas as pd

PARTIAL_SUFFIX = ".partial"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_manifest(path: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    """Store `content` as JSON, stamped with what it is and its format version."""
    stamped = {"kind": kind, "format_version": version, "written_by": __version__, **content}
    with atomic_file(path) as scratch:
        scratch.write_text(json.dumps(stamped, indent=1), encoding="utf-8")


def read_manifest(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Load a manifest of `kind` whose format is `version` or older."""
    if not path.is_file():
        raise StatarbError(f"{path.parent} is not a {kind}: it has no {path.name}. Check the path.")
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        found_kind, found_version = content["kind"], int(content["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise StatarbError(
            f"{path} is damaged or is not ours: restore it, or make the {kind} again elsewhere."
        ) from error
    if found_kind != kind:
        raise StatarbError(f"{path.parent} holds a {found_kind}, not a {kind}. Check the path.")
    if found_version > version:
        raise StatarbError(
            f"{path} has format {found_version} and this release reads up to {version}: "
            "upgrade zipline-statarb."
        )
    return dict(content)


def require_own_folder(folder: Path, manifest_name: str, kind: str) -> None:
    """Refuse an output folder unless it is absent, empty or already holds a `kind`."""
    if not folder.exists() or (folder / manifest_name).is_file():
        return
    if not folder.is_dir() or any(p.suffix != PARTIAL_SUFFIX for p in folder.iterdir()):
        raise StatarbError(
            f"{folder} holds something that is not a {kind}: choose a new or empty folder."
        )


def write_parquet(frame: pd.DataFrame, path: Path) -> None:
    with atomic_file(path) as scratch:
        frame.to_parquet(scratch)


def csv_text(frame: pd.DataFrame) -> str:
    """The columns of `frame` as CSV, with text that a spreadsheet would run kept as text."""
    safe = frame.rename(columns=_as_text)
    for column in safe.select_dtypes(exclude=["number", "bool", "datetime"]):
        safe[column] = safe[column].map(_as_text)
    return safe.to_csv(index=False, lineterminator="\n")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(csv_text(frame), encoding="utf-8")


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
