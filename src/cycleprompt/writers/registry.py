"""The export formats."""

from cycleprompt.writers.csv import CsvWriter
from cycleprompt.writers.file import FileWriter
from cycleprompt.writers.humaneval import HumanEvalWriter
from cycleprompt.writers.jsonl import JsonLinesWriter
from cycleprompt.writers.metadata import MetadataWriter
from cycleprompt.writers.pairs import PairsWriter
from cycleprompt.writers.parquet import ParquetWriter
from cycleprompt.writers.strip import StripWriter
from cycleprompt.writers.table import TableWriter
from cycleprompt.writers.webdataset import WebDatasetWriter

WRITERS: dict[str, type[FileWriter]] = {
    "jsonl": JsonLinesWriter,
    "csv": CsvWriter,
    "metadata": MetadataWriter,
    "parquet": ParquetWriter,
    "webdataset": WebDatasetWriter,
    "humaneval": HumanEvalWriter,
    "pairs": PairsWriter,
    "table": TableWriter,
    "strip": StripWriter,
}

# A whole file name takes precedence over an extension.
DEFAULT_FORMATS = {
    "metadata.jsonl": "metadata",
    "metadata.csv": "metadata",
    ".jsonl": "jsonl",
    ".csv": "csv",
    ".parquet": "parquet",
    ".tar": "webdataset",
    ".png": "strip",
    ".jpg": "strip",
}
