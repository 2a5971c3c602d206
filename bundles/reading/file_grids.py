"""A file of text or Parquet as grids."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet

from zipline_statarb.bundles.reading.delimited import text_grids
from zipline_statarb.bundles.reading.files import MAX_UNPACKED_BYTES, Source
from zipline_statarb.bundles.reading.grids import Grid, frame_grid
from zipline_statarb.errors import StatarbError

_CELLS_PER_BATCH = 2_000_000


def read_grids(
    source: Source, known: frozenset[str], limit: int = MAX_UNPACKED_BYTES
) -> Iterator[Grid]:
    """The table in blocks of rows. Its header is the line with the most names in `known`."""
    if source.is_parquet:
        return _parquet_grids(source, limit)
    return text_grids(source, known, limit)


def _parquet_grids(source: Source, limit: int) -> Iterator[Grid]:
    try:
        with source.open() as stream:
            file = pyarrow.parquet.ParquetFile(stream)
            width = max(1, file.metadata.num_columns)
            if file.metadata.num_rows * width * 8 > limit:
                raise StatarbError(
                    f"{source.label} unpacks to over {limit // 2**20:,} MB, the limit: divide it."
                )
            for batch in file.iter_batches(max(1, _CELLS_PER_BATCH // width)):
                table = pa.Table.from_batches([batch], file.schema_arrow)
                yield frame_grid(table.to_pandas(date_as_object=False), source.label)
    except pa.ArrowException as error:
        raise StatarbError(f"{source.label} is not a whole Parquet file: get it again.") from error
