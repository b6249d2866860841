"""The file formats, by extension.

To add a format:
1. In a new module of this package, write `read(path, columns)` and `write(file, rows)`.
2. Combine them there in a `FileFormat`, whose fields `base.py` describes.
3. Add its extension to `FORMATS`.
"""

from dataclasses import replace
from pathlib import Path

from ...errors import DoubtError, SetupError
from . import delimited, json_files, parquet, xlsx
from .base import FileFormat, is_gzipped

FORMATS: dict[str, FileFormat] = {
    ".jsonl": json_files.JSON_LINES,
    ".ndjson": json_files.JSON_LINES,
    ".json": json_files.JSON,
    ".csv": delimited.CSV,
    ".tsv": delimited.TSV,
    ".tab": replace(delimited.TSV, write=None),
    ".txt": replace(delimited.TSV, write=None),
    ".parquet": parquet.PARQUET,
    ".xlsx": xlsx.XLSX,
}
UNSUPPORTED_SUFFIXES = (".xls", ".ods", ".zip", ".tar", ".bz2", ".xz", ".zst")


def get_input_format(path: Path) -> FileFormat:
    """Return the format in which to read `path`. An unknown extension means JSON Lines."""
    if path.is_dir():
        return parquet.PARQUET
    suffix = Path(path.stem if is_gzipped(path) else path).suffix.lower()
    if suffix == ".txt" and json_files.starts_with_object(path):
        return json_files.JSON_LINES
    file_format = FORMATS.get(suffix, json_files.JSON_LINES)
    is_unsupported = suffix in UNSUPPORTED_SUFFIXES and suffix not in FORMATS
    if is_unsupported or (is_gzipped(path) and not file_format.supports_gzip):
        raise DoubtError(
            f"this format is not supported: use {', '.join(FORMATS)} (text formats also as .gz)"
        )
    return file_format


def get_output_format(path: Path) -> FileFormat:
    """Return the format in which to write `path`. Raise `SetupError` if there is none."""
    suffixes = [suffix for suffix, file_format in FORMATS.items() if file_format.write]
    if path.suffix.lower() not in suffixes:
        raise SetupError(f"cannot write {path}: end its name in {', '.join(suffixes)}")
    return FORMATS[path.suffix.lower()]
