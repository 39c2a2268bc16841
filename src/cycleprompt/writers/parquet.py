"""One Parquet file in Hugging Face's layout."""

import glob
import json
import os
from contextlib import suppress
from typing import Any

from cycleprompt.errors import SetupError, format_one_line, require_extra
from cycleprompt.readers.arrow import open_parquet
from cycleprompt.readers.captions import format_cell
from cycleprompt.readers.sample import Sample
from cycleprompt.results import Result
from cycleprompt.writers.samples import SampleWriter, choose_caption_column

MAX_GROUP_ROWS = 1000
MAX_GROUP_BYTES = 32 * 2**20


class ParquetWriter(SampleWriter):
    """Adds `caption_score` and `caption_provenance`. A replaced caption column is kept as `original_NAME`."""

    def open(self) -> None:
        with require_extra("parquet", "Parquet"):
            import pyarrow.parquet  # noqa: F401
        super().open()
        self._temporary_path = self.stage_file(self.path)
        self._writer: Any = None
        self._caption_column = ""
        self._features: dict[str, Any] = {}
        self._buffer: list[tuple[Sample, tuple[Any, ...]]] = []
        self._buffered_bytes = 0
        self.resources.callback(self._close_file)

    def write_sample(self, sample: Sample, result: Result[Any]) -> None:
        if self._buffer and _get_schema(sample) != _get_schema(self._buffer[0][0]):
            self.flush()
        self._buffer.append((sample, (result.output, result.score, result.provenance)))
        self._buffered_bytes += len(sample.image) + sum(map(len, sample.members.values()))
        if len(self._buffer) >= MAX_GROUP_ROWS or self._buffered_bytes >= MAX_GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        import pyarrow

        if not self._buffer:
            return
        samples, annotations = zip(*self._buffer, strict=True)
        self._buffer, self._buffered_bytes = [], 0
        table = self._add_annotations(self._create_table(samples), annotations)
        try:
            self._write_table(table)
        except (pyarrow.ArrowTypeError, pyarrow.ArrowInvalid, pyarrow.ArrowNotImplementedError) as error:
            raise SetupError(f"The inputs' columns do not fit one Parquet schema: {format_one_line(error)}") from error

    def get_usage_hint(self) -> str:
        return f'datasets.load_dataset("parquet", data_files={glob.escape(self.path.as_posix())!r}, split="train")'

    def _create_table(self, samples: tuple[Sample, ...]) -> Any:
        import pyarrow

        image_type = pyarrow.struct([("bytes", pyarrow.binary()), ("path", pyarrow.string())])
        images = pyarrow.array(
            [{"bytes": one.image, "path": format_cell(one.name) or None} for one in samples], image_type
        )
        if samples[0].row is None:
            rows = [{**sample.columns, **_decode_text_members(sample)} for sample in samples]
            names = dict.fromkeys(name for row in rows for name in row if name != "image")
            self._features["image"] = {"_type": "Image"}
            return pyarrow.table({"image": images, **{name: _create_array(rows, name) for name in names}})
        table, column = pyarrow.Table.from_batches([sample.row for sample in samples]), samples[0].image_column
        with suppress(ValueError, KeyError, TypeError):
            self._features.update(json.loads(table.schema.metadata[b"huggingface"])["info"]["features"])
        if table.schema.field(column).type == image_type:  # embeds the images that were only named by a path
            self._features[column] = {"_type": "Image"}
            return _set_column(table, column, images)
        return table

    def _add_annotations(self, table: Any, annotations: tuple[tuple[Any, ...], ...]) -> Any:
        import pyarrow

        outputs, scores, provenances = zip(*annotations, strict=True)
        column = self._caption_column = self._caption_column or choose_caption_column(table.column_names, self.field)
        if column in table.column_names and f"original_{column}" not in table.column_names:
            table = table.append_column(f"original_{column}", table[column])
        table = _set_column(table, column, pyarrow.array(outputs, pyarrow.string()))
        table = _set_column(table, "caption_score", pyarrow.array(scores, pyarrow.float64()))
        return _set_column(table, "caption_provenance", pyarrow.array(provenances, pyarrow.string()))

    def _write_table(self, table: Any) -> None:
        import pyarrow

        schemas = [self._writer.schema, table.schema] if self._writer else [table.schema]
        schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
        if not self._writer or schema != self._writer.schema:
            self._reopen_file(schema)
        self._writer.write_table(_conform_table(table, schema))

    def _reopen_file(self, schema: Any) -> None:
        """Start a file with `schema`, and copy the rows written so far into it."""
        import pyarrow.parquet

        has_rows = self._writer is not None
        previous_path = self._temporary_path.with_suffix(".previous")
        self._close_file()
        try:
            if has_rows:
                os.replace(self._temporary_path, previous_path)
            metadata = {"huggingface": json.dumps({"info": {"features": self._features}})}
            self._writer = pyarrow.parquet.ParquetWriter(self._temporary_path, schema.with_metadata(metadata))
            if has_rows:
                with open_parquet(previous_path) as file:
                    for group_index in range(file.num_row_groups):
                        self._writer.write_table(_conform_table(file.read_row_group(group_index), schema))
        finally:
            previous_path.unlink(missing_ok=True)

    def _close_file(self) -> None:
        if self._writer:
            self._writer.close()


def _get_schema(sample: Sample) -> Any:
    return None if sample.row is None else sample.row.schema


def _conform_table(table: Any, schema: Any) -> Any:
    import pyarrow

    return pyarrow.concat_tables([schema.empty_table(), table], promote_options="permissive")


def _set_column(table: Any, name: str, values: Any) -> Any:
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, values)
    return table.append_column(name, values)


def _decode_text_members(sample: Sample) -> dict[str, str | bytes]:
    members: dict[str, str | bytes] = dict(sample.members)
    for extension, data in sample.members.items():
        if extension.rpartition(".")[2] in ("txt", "text", "caption", "json", "cls"):
            with suppress(UnicodeError):
                members[extension] = data.decode()
    return members


def _create_array(rows: list[dict[str, Any]], name: str) -> Any:
    """A column that Arrow cannot type becomes JSON text."""
    import pyarrow

    values = [row.get(name) for row in rows]
    if {} not in values:  # Parquet has no empty struct
        with suppress(pyarrow.ArrowException, OverflowError, UnicodeError):
            return pyarrow.array(values)
    return pyarrow.array([None if value is None else format_cell(value) for value in values])
