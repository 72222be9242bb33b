"""What a source's runs remember only to save requests, in `data/cache/SOURCE.db`.

It is an SQLite file on this machine, whichever store the workspace has. Nothing in it is data, so
it may be deleted at any time.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from bylgja.config.workspace import Workspace
from bylgja.system.files import open_shared

_SETUP = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS kept (name TEXT PRIMARY KEY, at REAL NOT NULL, value BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS kept_by_age ON kept (at);
"""


class SourceCache:
    """Holds bytes by name, each with its time. Those from before `oldest` are forgotten.

    It is for one thread. No method raises: after a fault it holds nothing, and `fault` says why.
    """

    def __init__(self, workspace: Workspace, source: str, oldest: datetime) -> None:
        self._file = workspace.data_dir / "cache" / f"{source}.db"
        self._oldest = oldest.timestamp()
        self._db: sqlite3.Connection | None = None
        self.is_empty = not os.access(self._file, os.F_OK)
        self.fault: str | None = None

    def get(self, name: str) -> tuple[datetime, bytes] | None:
        if not (self.is_empty or self.fault):
            with self._guarded():
                sql = "SELECT at, value FROM kept WHERE name = ?"
                for at, value in self._opened().execute(sql, [name]).fetchall():
                    return datetime.fromtimestamp(at, UTC), zlib.decompress(value)
        return None

    def put(self, rows: Iterable[tuple[str, datetime, bytes]]) -> None:
        if not self.fault:
            packed = ((name, at.timestamp(), zlib.compress(value, 1)) for name, at, value in rows)
            with self._guarded(), self._opened() as db:
                db.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?, ?)", packed)

    def drop(self, name: str) -> None:
        if not (self.is_empty or self.fault):
            with self._guarded(), self._opened() as db:
                db.execute("DELETE FROM kept WHERE name = ?", [name])

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _opened(self) -> sqlite3.Connection:
        if self._db is None:
            os.close(open_shared(self._file, os.O_RDWR))
            self._db = sqlite3.connect(self._file)
            self._db.executescript(_SETUP)
            with self._db:
                self._db.execute("DELETE FROM kept WHERE at <= ?", [self._oldest])
            self.is_empty = False
        return self._db

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, zlib.error, OSError) as error:
            self.fault = f"{self._file} cannot be used, so more may be requested: {error}."
            self.close()
            with suppress(OSError):  # The next run starts a new file.
                self._file.unlink()
