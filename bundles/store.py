"""Where bundles live under ZIPLINE_ROOT, and how a new ingestion appears whole or not at all."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
from filelock import FileLock

from zipline_statarb.errors import StatarbError
from zipline_statarb.storage import PARTIAL_SUFFIX

MANIFEST = "statarb.json"
KIND = "statarb bundle"
FORMAT_VERSION = 1

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_ZIPLINES_OWN = ("csvdir", "quandl", "quantopian-quandl")


def zipline_root() -> Path:
    return Path(os.environ.get("ZIPLINE_ROOT") or Path.home() / ".zipline")


def bundle_folder(name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise StatarbError(
            f"{name!r} cannot name a bundle: use up to 64 letters, digits, '_', '.' and '-', "
            "starting with a letter or digit."
        )
    return zipline_root() / "data" / name


def latest_ingestion(name: str) -> Path | None:
    """The newest complete ingestion of ours, if any. Their names are timestamps."""
    manifests = bundle_folder(name).glob(f"[0-9]*/{MANIFEST}")
    return max((manifest.parent for manifest in manifests), default=None)


def bundle_names() -> list[str]:
    manifests = (zipline_root() / "data").glob(f"*/[0-9]*/{MANIFEST}")
    return sorted(filter(_NAME.fullmatch, {manifest.parents[1].name for manifest in manifests}))


def require_own_name(name: str) -> None:
    """Refuse a name that belongs to a bundle which something else made."""
    others = latest_ingestion(name) is None and any(bundle_folder(name).glob("[!.]*/*"))
    if others or name in _ZIPLINES_OWN:
        raise StatarbError(f"Another zipline bundle is named {name!r}: choose a different name.")


def remove_empty_ingestions(name: str) -> None:
    """`zipline ingest` makes its folder first, and an empty one would hide the last good one."""
    for folder in bundle_folder(name).glob("[0-9]*"):
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def new_ingestion(name: str) -> Iterator[Path]:
    """Yield a hidden folder that becomes the bundle's newest ingestion if the block succeeds."""
    require_own_name(name)
    folder = bundle_folder(name)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for abandoned in folder.glob(f".*{PARTIAL_SUFFIX}"):
            shutil.rmtree(abandoned, ignore_errors=True)
        scratch = folder / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
        scratch.mkdir()
        try:
            yield scratch
            now = pd.Timestamp.now("UTC").tz_localize(None)
            scratch.rename(folder / now.isoformat().replace(":", ";"))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
