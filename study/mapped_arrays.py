"""Arrays too large to hold twice: grow them on disk, and let go of what has been read."""

import mmap
import os
from pathlib import Path
from typing import Any

from numpy.lib import format as npy
from numpy.typing import NDArray


def append_rows(path: Path, rows: NDArray[Any]) -> None:
    """Add to a .npy file, whose header has room for a longer shape. Its maps stay valid."""
    with path.open("rb+") as file:
        npy.read_magic(file)
        (length, *others), _, dtype = npy.read_array_header_1_0(file)
        file.seek(0, os.SEEK_END)
        rows.astype(dtype, copy=False).tofile(file)
        file.seek(0)
        shape = (length + len(rows), *others)
        npy.write_array_header_1_0(
            file, {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        )
        file.flush()
        os.fsync(file.fileno())


def release(values: Any) -> None:
    """If an array is a mapped file, give its pages back. They return as stored when next read."""
    while hasattr(values, "base"):
        values = values.base
    if isinstance(values, mmap.mmap):
        values.madvise(mmap.MADV_DONTNEED)
