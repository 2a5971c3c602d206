"""Find the tables under a path, in folders, zips and gzips, and stream them within limits."""

import gzip
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, cast

import webencodings

from zipline_statarb.errors import StatarbError

GB = 2**30
MAX_FILE_BYTES = 8 * GB
MAX_UNPACKED_BYTES = 16 * GB
MAX_SIDE_FILE_BYTES = GB // 2
MAX_FILES = 50_000
# Prices pack about fivefold, so anything far beyond that is not prices.
MAX_PACKING = 200
_PACKING_GRACE_BYTES = 64 * 2**20
_BLOCK_BYTES = 16 * 2**20

_PARQUET = (".parquet", ".pq")
_TABLES = (".csv", ".tsv", ".txt", ".tab", ".dat", *_PARQUET)
_WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")


@dataclass(frozen=True)
class Source:
    """One table: a file, or a member of a zip. `size` is what it takes on disk."""

    label: str
    name: str
    size: int
    opener: Callable[[], IO[bytes]]

    @property
    def is_parquet(self) -> bool:
        return self.name.lower().endswith(_PARQUET)

    @property
    def stem(self) -> str:
        """The file's name without .csv, .gz and the like."""
        stem = PurePosixPath(self.name)
        while stem.suffix.lower() in (*_TABLES, ".gz"):
            stem = PurePosixPath(stem.stem)
        return str(stem)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                packed = self.name.lower().endswith(".gz")
                yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if packed else stream
        except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise StatarbError(f"{self.label} is damaged or cut short: get it again.") from error

    def text_blocks(self, limit: int = MAX_UNPACKED_BYTES) -> Iterator[str]:
        """The text in blocks of whole lines."""
        with self.open() as stream:
            decoded, _ = webencodings.iter_decode(self._chunks(stream, limit), "utf-8")
            text = ""
            for more in decoded:
                end = max(text.rfind("\n"), text.rfind("\r")) + 1
                if len(text) - end > _BLOCK_BYTES:
                    raise StatarbError(f"{self.label} has a line of over 16 MB: it is not a table.")
                if len(text) > _BLOCK_BYTES // 4 and end:
                    yield text[:end]
                    text = text[end:]
                text += more
            yield text

    def _chunks(self, stream: IO[bytes], limit: int) -> Iterator[bytes]:
        limit = min(limit, max(self.size * MAX_PACKING, _PACKING_GRACE_BYTES))
        unpacked = 0
        while chunk := stream.read(min(_BLOCK_BYTES, max(8 * self.size, 2**16))):
            unpacked += len(chunk)
            if unpacked > limit:
                raise _too_large(self.label, limit, "unpacks to")
            yield chunk


def find_sources(path: Path, limit: int = MAX_FILE_BYTES) -> list[Source]:
    """The file `path`, or every table in the folder or zip, in order of name."""
    if not path.exists():
        raise StatarbError(f"{path} does not exist: check the path.")
    if path.suffix.lower() in _WORKBOOKS:
        raise StatarbError(f"{path} is a workbook: save its sheet as CSV.")
    if path.is_dir():
        files = sorted(p for p in path.rglob("*") if _wanted(p.relative_to(path).as_posix()))
    else:
        files = [path]
    sources: list[Source] = []
    for file in filter(Path.is_file, files):
        size = file.stat().st_size
        if size > limit:
            raise _too_large(str(file), limit, "is")
        if file.suffix.lower() == ".zip":
            sources += _zip_members(file, size)
        else:
            sources.append(Source(str(file), file.name, size, partial(_open, file)))
        if len(sources) > MAX_FILES:
            raise StatarbError(f"{path} holds over {MAX_FILES:,} files, the limit: ingest fewer.")
    if not sources:
        raise StatarbError(f"{path} holds no CSV, text or Parquet files: check the path.")
    return sources


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _zip_members(path: Path, size: int) -> list[Source]:
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise StatarbError(f"{path} is not a whole zip file: get it again.") from error
    members = sorted(archive.infolist(), key=lambda member: member.filename)
    members = [member for member in members if _wanted(member.filename)]
    limit = min(MAX_UNPACKED_BYTES, max(size * MAX_PACKING, _PACKING_GRACE_BYTES))
    if sum(member.file_size for member in members) > limit:
        raise _too_large(str(path), limit, "unpacks to")
    readable = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
    for member in members:
        nested = member.filename.lower().endswith(".zip")
        if nested or member.flag_bits & 1 or member.compress_type not in readable:
            raise StatarbError(f"{path} is locked, nested or packed unusually: unpack it first.")
    # Members are read in place and never extracted, so their names cannot reach the disk.
    return [
        Source(
            f"{path}:{member.filename}",
            PurePosixPath(member.filename.replace("\\", "/")).name,
            member.compress_size,
            partial(archive.open, member),
        )
        for member in members
    ]


def _wanted(relative: str) -> bool:
    parts = PurePosixPath(relative).parts
    hidden = any(part.startswith((".", "__MACOSX", "~$")) and part != ".." for part in parts)
    return not hidden and relative.lower().removesuffix(".gz").endswith((*_TABLES, ".zip"))


def _too_large(label: str, limit: int, verb: str) -> StatarbError:
    return StatarbError(
        f"{label} {verb} over {limit // 2**20:,} MB, the limit for it: "
        "check that it is the right file, or divide it."
    )
