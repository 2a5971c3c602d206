"""A folder of arrays that are mapped rather than read, so that opening a study costs nothing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zipline_statarb.errors import StatarbError
from zipline_statarb.storage import atomic_file, read_manifest, write_manifest

_MANIFEST, _KIND, _FORMAT = "arrays.json", "folder of arrays", 1


def save_folder(folder: Path, arrays: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
    for name, values in arrays.items():
        with atomic_file(folder / f"{name}.npy") as scratch, scratch.open("wb") as file:
            np.save(file, values, allow_pickle=False)
    write_manifest(folder / _MANIFEST, _KIND, _FORMAT, {"arrays": list(arrays), "facts": facts})


def load_folder(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays and the facts. Writing to an array does not change its file."""
    manifest = read_manifest(folder / _MANIFEST, _KIND, _FORMAT)
    arrays = {}
    for name in manifest["arrays"]:
        path = folder / f"{name}.npy"
        try:
            arrays[name] = np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))
        except (OSError, ValueError, EOFError) as error:
            raise StatarbError(
                f"{path} is missing or damaged: restore it, or train again."
            ) from error
    return arrays, manifest["facts"]
