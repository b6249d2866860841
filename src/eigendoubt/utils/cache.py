"""A SQLite cache of samples and model outputs."""

import logging
import math
import os
import sqlite3
import threading
import time
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from .. import limits
from ..errors import SetupError

VERSION = 2
APPLICATION_ID = 0x45444254  # Distinguishes the cache from other SQLite databases.
log = logging.getLogger("eigendoubt")


def get_cache_path(location: str | os.PathLike[str] | None = None) -> Path:
    """Return the database's path. `location` is its directory, or the database file itself."""
    path = Path(location or os.environ.get("EIGENDOUBT_CACHE") or user_cache_path("eigendoubt"))
    path = path.expanduser()
    is_database = path.is_file() or path.suffix in (".sqlite", ".sqlite3", ".db")
    return path if is_database else path / "cache.sqlite"


def get_prefix_cache_path() -> Path:
    """Return the path of the database that holds model states for the built-in prompts."""
    return get_cache_path().with_suffix(".prompts.sqlite")


class Cache:
    """A key-value store. Each value has a checksum, so a corrupt entry is a cache miss."""

    def __init__(self, path: Path, max_bytes: int = limits.MAX_CACHE_BYTES) -> None:
        self.path, self.max_bytes = path, max_bytes
        self._lock = threading.Lock()
        self._warned = self._closed = False
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not path.exists():  # SQLite gives its side files the same mode.
                path.touch(mode=0o600)
            self._db: sqlite3.Connection | None = self._connect()
        except (OSError, sqlite3.Error) as error:
            raise SetupError(
                f"cannot open the cache {path}: {error}. Set EIGENDOUBT_CACHE, or use --no-cache"
            ) from None
        with self._open_transaction() as db:
            self._migrate_schema(db)
        _OPEN_CACHES.add(self)

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=30, check_same_thread=False)

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _migrate_schema(self, db: sqlite3.Connection) -> None:
        db.execute("BEGIN IMMEDIATE")
        application_id, version, table_count = (
            db.execute(query).fetchone()[0]
            for query in (
                "PRAGMA application_id",
                "PRAGMA user_version",
                "SELECT count(*) FROM sqlite_master",
            )
        )
        if table_count and application_id != APPLICATION_ID:
            raise SetupError(f"{self.path} is another program's database, not a cache")
        if version > VERSION:
            raise SetupError(f"the cache {self.path} is from a newer eigendoubt: upgrade")
        if not table_count:
            db.execute("CREATE TABLE entries (key BLOB UNIQUE, kind TEXT, value BLOB, crc INT)")
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        if version < 2:  # Version 1 has no timestamps, so its entries age from this migration.
            db.execute(f"ALTER TABLE entries ADD COLUMN created_at INT DEFAULT {int(time.time())}")
            db.execute(f"PRAGMA user_version = {VERSION}")
        db.commit()
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a transaction. A database error is logged once, not raised."""
        with self._lock:
            try:
                if not (self._db or self._closed):
                    self._db = self._connect()
                    self._db.execute("PRAGMA synchronous = NORMAL")
            except sqlite3.Error as error:
                self._warn_once(error)
            # Without a connection, the block fails on an empty database and is handled below.
            db = self._db or sqlite3.connect(":memory:")
            try:
                with db:
                    yield db
            except sqlite3.Error as error:
                self._warn_once(error)
            finally:
                if db is not self._db:
                    db.close()

    def _warn_once(self, error: sqlite3.Error) -> None:
        if not (self._warned or self._closed):
            self._warned = True
            log.warning(
                "continuing without the cache %s (%s); `eigendoubt cache --clear` resets it",
                self.path,
                error,
            )

    def get(self, keys: Sequence[bytes], max_age: float = math.inf) -> list[bytes | None]:
        """Return each key's value; None if it is missing, corrupt or over `max_age` seconds old."""
        query = "SELECT value, crc FROM entries WHERE key = ? AND created_at >= ?"
        cutoff = time.time() - max_age
        values: dict[bytes, bytes] = {}
        with self._open_transaction() as db:
            for key in keys:
                row = db.execute(query, (key, cutoff)).fetchone()
                if row and isinstance(row[0], bytes) and zlib.crc32(key + row[0]) == row[1]:
                    values[key] = row[0]
        return [values.get(key) for key in keys]

    def put(self, kind: str, entries: dict[bytes, bytes]) -> None:
        """Store `entries`. Above `max_bytes`, delete the oldest quarter of the cache."""
        now = int(time.time())
        with self._open_transaction() as db:
            db.executemany(
                "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)",
                [(key, kind, data, zlib.crc32(key + data), now) for key, data in entries.items()],
            )
            if self._count_used_bytes(db) > self.max_bytes:
                db.execute(
                    "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries ORDER BY rowid "
                    "LIMIT (SELECT count(*) / 4 + 1 FROM entries))"
                )

    @staticmethod
    def _count_used_bytes(db: sqlite3.Connection) -> int:
        page_count, free_page_count, page_size = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (page_count - free_page_count) * page_size

    def count_entries(self) -> dict[str, int]:
        """Return the number of entries of each kind."""
        counts: dict[str, int] = {}
        with self._open_transaction() as db:
            counts.update(db.execute("SELECT kind, count(*) FROM entries GROUP BY kind"))
        return counts

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    def delete(self) -> None:
        self.close()
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)


_OPEN_CACHES: weakref.WeakSet[Cache] = weakref.WeakSet()
_FORK_STATE = threading.local()


def _disconnect_before_fork() -> None:
    """Close every connection: one that crosses a fork can corrupt its file."""
    _FORK_STATE.caches = sorted(_OPEN_CACHES, key=id)
    for cache in _FORK_STATE.caches:
        cache._lock.acquire()
        cache._disconnect()


def _unlock_after_fork() -> None:
    while _FORK_STATE.caches:
        _FORK_STATE.caches.pop()._lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_disconnect_before_fork,
        after_in_parent=_unlock_after_fork,
        after_in_child=_unlock_after_fork,
    )
