"""Streaming access to Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cycleprompt.errors import SetupError, format_one_line, require_extra
from cycleprompt.readers.record import Record, create_record

BATCH_ROWS = 64
BUFFER_BYTES = 2**20


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """Yield a `ParquetFile`. An Arrow or I/O error in the block becomes a `SetupError`."""
    with require_extra("parquet", "Parquet"):
        import pyarrow.parquet
    try:
        with (
            open(path, "rb") as source,
            pyarrow.parquet.ParquetFile(source, buffer_size=BUFFER_BYTES, pre_buffer=False) as file,
        ):
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise SetupError(f"Cannot read {path} as Parquet: {format_one_line(error)}") from error


def iterate_batches(file: Any, group_index: int, columns: Sequence[str] | None = None) -> Iterator[Any]:
    """Yield one row group in small record batches, so that memory does not depend on its size."""
    yield from file.iter_batches(BATCH_ROWS, row_groups=[group_index], columns=columns, use_threads=False)


def list_row_groups(file: Any) -> list[range]:
    """Return the row indices of each row group."""
    groups, start = [], 0
    for group_index in range(file.num_row_groups):
        groups.append(range(start, start + file.metadata.row_group(group_index).num_rows))
        start = groups[-1].stop
    return groups


def read_parquet_records(path: Path) -> Iterator[Record]:
    with open_parquet(path) as file:
        rows = (row for batch in file.iter_batches(BATCH_ROWS) for row in batch.to_pylist())
        yield from (create_record(f"row {index}", row) for index, row in enumerate(rows))
