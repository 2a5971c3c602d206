"""Finished work, filed under a hash of everything that it depends on, the code included.

An interrupted study resumes from here. Deleting the folder loses nothing but time.
"""

from __future__ import annotations

import hashlib
import importlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import zipline_statarb
from zipline_statarb.bundles.store import zipline_root
from zipline_statarb.storage import PARTIAL_SUFFIX

LARGEST_BYTES = 20 * 2**30
# `study` and every folder that it may import from.
_FOLDERS = "inference bundles pipeline_factors portfolio models attribution execution study"
_LIBRARIES = "numpy pandas scipy numba torch xgboost hmmlearn zipline-reloaded"


def cache_root() -> Path:
    return Path(os.environ.get("STATARB_CACHE") or zipline_root() / "statarb" / "cache")


def digest(*parts: Any) -> str:
    """A hash of arrays by their bytes, and of anything else by its repr."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(f"{part.dtype}{part.shape}".encode())
            hashed.update(np.ascontiguousarray(part).data)
        else:
            hashed.update(f"<{part!r}>".encode())
    return hashed.hexdigest()[:32]


@cache
def code_digest() -> str:
    """A hash of all our source that a study can depend on, and of the libraries' versions."""
    sources = sorted(Path(zipline_statarb.__file__).parent.glob("*.py"))
    for name in _FOLDERS.split():
        (folder,) = importlib.import_module(f"zipline_statarb.{name}").__path__
        sources += sorted(Path(folder).rglob("*.py"))
    return digest(*(path.read_bytes() for path in sources), library_versions())


def library_versions() -> dict[str, str]:
    return {library: _installed_version(library) for library in _LIBRARIES.split()}


def _installed_version(library: str) -> str:
    with suppress(ModuleNotFoundError):
        return version(library)
    return version(f"{library}-cpu")


def unique_name() -> str:
    return f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `folder`, unless another writer got there first."""
    scratch = folder.with_name(unique_name())
    scratch.mkdir(parents=True)
    try:
        yield scratch
        try:
            scratch.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def found(folder: Path) -> bool:
    """Whether the entry is there. Finding it marks it as recently used."""
    try:
        os.utime(folder)
    except FileNotFoundError:
        return False
    return True


def prune(largest: int = LARGEST_BYTES) -> None:
    """Drop the least recently used feature panels, which are nearly all of the cache's size."""
    with suppress(FileNotFoundError):
        panels = sorted(cache_root().glob("panels/*"), key=lambda path: -path.stat().st_mtime)
        sizes = [sum(file.stat().st_size for file in panel.iterdir()) for panel in panels]
        for panel, total in list(zip(panels, np.cumsum(sizes), strict=True))[1:]:
            if total > largest:
                # Renaming first means that no reader finds half a panel.
                shutil.rmtree(panel.rename(panel.with_name(unique_name())))
