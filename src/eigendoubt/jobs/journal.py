"""The finished rows of an incomplete run, stored in SQLite beside its output."""

import json
import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import SetupError, summarize_error
from ..schema.record import Row
from ..schema.result import is_result
from ..utils.json_text import encode_json

log = logging.getLogger("eigendoubt")

VERSION = 2
APPLICATION_ID = 0x45444A4C
CORRUPTION_ERRORS = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR", "SQLITE_CONSTRAINT")


class UnusableJournal(SetupError):
    """The file is corrupt or is not a journal, so repeating the command cannot succeed."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} {cause}. Move it, or pass --overwrite to start again")


def _compute_checksum(index: object, failed: object, added: object) -> int | None:
    if not isinstance(added, bytes):
        return None
    return zlib.crc32(added, zlib.crc32(f"{index} {failed}".encode()))


def _is_valid_result(added: bytes) -> bool:
    try:
        row = json.loads(added)
    except (ValueError, TypeError):
        return False
    return isinstance(row, dict) and is_result(row)


class Journal:
    def __init__(self, path: Path, job: str, overwrite: bool, legacy_job: str = "") -> None:
        """`legacy_job` is the same job's key in journal version 1."""
        self.path, self._legacy_job = path, legacy_job
        try:
            self._open(job, overwrite)
        except UnusableJournal:
            if not overwrite:
                raise
            for suffix in ("", "-wal", "-journal"):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            self._open(job, overwrite)

    def _open(self, job: str, overwrite: bool) -> None:
        with self._translate_errors():
            if not self.path.exists():
                self.path.touch(mode=0o600)
            # Autocommit, so that a killed process loses no added row.
            self._db = sqlite3.connect(self.path, timeout=0, isolation_level=None)
            try:
                self._db.create_function("compute_checksum", 3, _compute_checksum)
                self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
                self._db.execute("BEGIN EXCLUSIVE")
                self._migrate_schema()
                self._claim_for_job(job, overwrite)
                self._db.execute("COMMIT")
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute("PRAGMA synchronous = NORMAL")
            except BaseException:
                self._db.close()
                raise

    def _migrate_schema(self) -> None:
        """Validate the file, and migrate a new or an older one to `VERSION`."""
        db = self._db
        if not self._query_scalar("SELECT count(*) FROM sqlite_master"):
            db.execute("CREATE TABLE job (key TEXT)")
            db.execute("CREATE TABLE rows (number INTEGER PRIMARY KEY, failed INT, added BLOB)")
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute("PRAGMA user_version = 1")
        version = self._query_scalar("PRAGMA user_version")
        if self._query_scalar("PRAGMA application_id") != APPLICATION_ID or version not in (
            1,
            VERSION,
        ):
            raise UnusableJournal(self.path, "is not a journal that this eigendoubt reads")
        if self._query_scalar("PRAGMA quick_check(1)") != "ok":
            raise UnusableJournal(self.path, "is damaged")
        if version == 1:  # Its rows have no checksums: those that still parse are trusted.
            db.create_function("is_valid_result", 1, _is_valid_result)
            db.execute("ALTER TABLE rows ADD COLUMN checksum INT")
            db.execute(
                "UPDATE rows SET checksum = compute_checksum(number, failed, added) "
                "WHERE is_valid_result(added)"
            )
            db.execute(f"PRAGMA user_version = {VERSION}")

    def _claim_for_job(self, job: str, overwrite: bool) -> None:
        """Keep this job's finished rows, and delete failed, damaged or other jobs' ones."""
        db = self._db
        if self._query_scalar("SELECT max(key) FROM job") not in (job, self._legacy_job):
            if self.finished_count and not overwrite:
                raise SetupError(
                    f"{self.path} holds {self.finished_count:,} rows from another input or other "
                    "settings. Repeat that command, choose another -o, or pass --overwrite"
                )
            db.execute("DELETE FROM rows")
            db.execute("DELETE FROM job")
            db.execute("INSERT INTO job VALUES (?)", (job,))
        if damaged_count := db.execute(
            "DELETE FROM rows WHERE (checksum = compute_checksum(number, failed, added)) IS NOT 1"
        ).rowcount:
            log.warning(
                "%s has damaged rows (%d), which are scored again", self.path, damaged_count
            )
        db.execute("DELETE FROM rows WHERE failed")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            # An error without a name is Python's, raised for a column that is not valid UTF-8.
            name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
            if name == "SQLITE_BUSY":
                raise SetupError(f"another run is writing {self.path}") from None
            # A damaged header can mark a writable file as read-only.
            has_corrupt_header = name == "SQLITE_READONLY" and os.access(self.path, os.W_OK)
            if has_corrupt_header or (
                name.startswith(CORRUPTION_ERRORS) and not isinstance(error, OSError)
            ):
                raise UnusableJournal(self.path, f"is damaged ({summarize_error(error)})") from None
            raise SetupError(
                f"cannot use {self.path}: {error}. Fix that, then repeat the command to resume"
            ) from None

    def _query_scalar(self, query: str, *values: object) -> object:
        with self._translate_errors():
            row = self._db.execute(query, values).fetchone()
        return row[0] if row else None

    @property
    def finished_count(self) -> int:
        return int(str(self._query_scalar("SELECT count(*) FROM rows WHERE NOT failed")))

    def get(self, index: int) -> Row | None:
        """Return the fields added to the record at `index`, or None if it is not finished."""
        added = self._query_scalar("SELECT added FROM rows WHERE number = ?", index)
        return json.loads(added) if isinstance(added, bytes) else None

    def add(self, index: int, added: Row, *, replace: bool = False) -> None:
        row = (index, int("error" in added), encode_json(added))
        conflict = "REPLACE" if replace else "IGNORE"
        self._query_scalar(
            f"INSERT OR {conflict} INTO rows VALUES (?, ?, ?, ?)", *row, _compute_checksum(*row)
        )

    def close(self, *, keep: bool) -> None:
        keep = keep and self.finished_count > 0
        self._db.close()
        if not keep:
            self.path.unlink(missing_ok=True)
