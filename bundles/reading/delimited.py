"""Delimited text as grids, whatever its delimiter and whatever surrounds the table."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from zipline_statarb.bundles.reading.cells import decimal_mark
from zipline_statarb.bundles.reading.columns import name_key
from zipline_statarb.bundles.reading.dates import looks_like_date
from zipline_statarb.bundles.reading.files import Source
from zipline_statarb.bundles.reading.grids import Grid
from zipline_statarb.errors import StatarbError

_DELIMITERS = ",;\t|"
_SPACES = " "
_LINES_ABOVE_HEADER = 100
_LINE = re.compile(r"([^\r\n]*)(?:\r*\n|\r|$)")
_SUMMARY = re.compile(r"(?i:(grand )?totals?|sum|average):?(?<!TOTAL)(?<!SUM)|TOTAL:?|#.*|`{3}")


class EmptyTableError(StatarbError):
    """A file with no rows."""


class NoHeaderError(StatarbError):
    """A file with several columns, and no line that names them."""


@dataclass(frozen=True)
class _Header:
    cells: tuple[str, ...]
    delimiter: str
    above: tuple[str, ...]
    body_start: int


def text_grids(source: Source, known: frozenset[str], limit: int) -> Iterator[Grid]:
    blocks = source.text_blocks(limit)
    text = next(blocks)
    if "\0" in text[:4096]:
        raise StatarbError(f"{source.label} is not text in UTF-8: save it as 'CSV UTF-8'.")
    header = _find_header(text, known, source.label)
    for block in itertools.chain([text[header.body_start :]], blocks):
        yield _grid(block, header, source.label)


def _find_header(text: str, known: frozenset[str], source: str) -> _Header:
    found = (line for line in _LINE.finditer(text) if line[1].strip(f'{_DELIMITERS} "'))
    lines = itertools.islice(found, _LINES_ABOVE_HEADER)
    if (first := next(lines, None)) is None:
        raise EmptyTableError(f"{source} is empty: check that it was saved or downloaded whole.")
    best, best_score, previous = _Header((), ",", (), 0), (False, 0, False, 0), ""
    for line, next_line in itertools.pairwise(itertools.chain([first], lines, [None])):
        assert line is not None
        following = next_line[1] if next_line else ""
        for delimiter in [mark for mark in _DELIMITERS if mark in line[1]] or [",", _SPACES]:
            cells, below = _split(line[1], delimiter), _split(following, delimiter)
            hits = len(known.intersection(map(name_key, filter(None, cells))))
            over_dates = any(map(looks_like_date, below[:2])) and len(below) >= len(cells)
            if delimiter == _SPACES and not (over_dates and len(cells) <= len(below) > 1):
                continue
            # In a bare list, CODE and TIC are tickers.
            is_ticker = bool(re.fullmatch("[A-Z]{1,4}(, ?[A-Z]{1,4})*", line[1])) and (
                bool(previous) if len(cells) == 1 else not (previous or following)
            )
            is_data = is_ticker or any(map(looks_like_date, cells[:1]))
            score = (not is_data and (hits > 0 or over_dates), hits, over_dates, len(cells))
            if score[0] and score > best_score:
                above = _split(previous, delimiter) if previous else ()
                # Tables from R and French's older ones give their dates no heading.
                unnamed = ("",) if over_dates and len(below) == len(cells) + 1 and below[-1] else ()
                best, best_score = _Header(unnamed + cells, delimiter, above, line.end()), score
            elif is_data and best.cells and len(cells) > 1 and best_score[2]:
                return best
        previous = line[1]
    return best


def _split(line: str, delimiter: str) -> tuple[str, ...]:
    if delimiter == _SPACES:
        return tuple(line.split())
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return ()
    return tuple(cell.strip() for cell in cells)


def _grid(text: str, header: _Header, source: str) -> Grid:
    names, cut_short = header.cells or ("",), False
    try:
        columns = _regular_columns(text, header.delimiter, len(names))
    except pa.ArrowInvalid:
        columns, cut_short = _ragged_columns(text, header, source)
    columns = _without_notes(columns, names)
    if (
        len(names) > 1
        and len(columns[0])
        and not names[-1]
        and looks_like_date(columns[-1][0].as_py() or "")
    ):
        names = (*names[:-1], "date")
    decimal: str | None = "."
    if header.delimiter not in (",", _SPACES) or '"' in text:
        sample = pa.concat_arrays([column[:2000] for column in columns])
        decimal = decimal_mark(sample) or ("." if header.delimiter == "," else None)
    return Grid(source, names, tuple(columns), decimal, header.above, cut_short)


def _regular_columns(text: str, delimiter: str, width: int) -> list[pa.Array]:
    if delimiter == _SPACES:
        raise pa.ArrowInvalid("runs of spaces are one delimiter")
    names, data = [str(column) for column in range(width)], text.encode()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return [column.combine_chunks() for column in table.columns]


def _ragged_columns(text: str, header: _Header, source: str) -> tuple[list[pa.Array], bool]:
    """Rows of unequal length, and whether the last one stops in mid-line."""
    width, lines = len(header.cells) or 1, io.StringIO(text, newline=None)
    try:
        if header.delimiter == _SPACES:
            rows = [line.split() for line in lines if not line.lstrip()[:1].isalpha()]
        else:
            rows = list(csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise StatarbError(
            f"{source} has a quotation mark that is never closed: close it."
        ) from error
    rows = [row for row in rows if any(cell.strip() for cell in row)]
    while rows and width > 1 and _is_prose(rows[-1]):
        rows.pop()
    if not header.cells and len(rows) == 1:
        # A bare list on one line.
        rows = [[cell] for cell in rows[0]]
    elif not header.cells and any(cell.strip() for row in rows for cell in row[1:]):
        raise NoHeaderError(f"{source} has no header that we know: put column names over its rows.")
    for row in rows:
        if any(cell.strip() for cell in row[width:]) and not _is_prose(row):
            raise StatarbError(
                f"{source}: the row {header.delimiter.join(row)[:60]!r} has more cells than the "
                f"header's {width}. Quote cells that hold {header.delimiter!r}."
            )
    cut_short = bool(rows) and len(rows[-1]) < width and not text.endswith(("\n", "\r"))
    cells = itertools.zip_longest(*(row[:width] for row in rows), [None] * width)
    return [pa.array(column[:-1], pa.string()) for column in cells], cut_short


def _is_prose(cells: Sequence[str | None]) -> bool:
    """A note or a total: it opens with words, and is not a row of data that starts with a name."""
    first, rest = (cells[0] or "").strip(), [cell.strip() for cell in cells[1:] if cell]
    words = bool(re.search(r"[^\W\d]{2}.* .*\w{2}|:( |$)", first)) and not looks_like_date(first)
    return bool(_SUMMARY.fullmatch(first)) or (words and all(" " in c or not c for c in rest))


def _without_notes(columns: list[pa.Array], names: tuple[str, ...]) -> list[pa.Array]:
    """Drop comments, repeats of the header, and the notes and totals under the last row."""
    end = len(columns[0])
    while end and len(columns) > 1:
        cells = [column[end - 1].as_py() for column in columns[:12]]
        if not (_is_prose(cells) or not any(column[end - 1].is_valid for column in columns)):
            break
        end -= 1
    columns = [column[:end] for column in columns]
    named = next((column for column, name in enumerate(names) if name), 0)
    extra = pc.or_kleene(pc.equal(columns[named], names[named]), pc.starts_with(columns[0], "# "))
    if pc.any(extra).as_py():
        keep = pc.invert(pc.fill_null(extra, False))
        return [column.filter(keep) for column in columns]
    return columns
