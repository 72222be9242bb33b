"""Opens a PostgreSQL database, with the locks and hosts' paces that machines share through it."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from bylgja.model.errors import StorageError
from bylgja.store.database import UNKNOWN_HOLDER, Lock, this_process
from bylgja.store.encoding import figures_from, storable
from bylgja.store.postgres.connection import PostgresDatabase, PostgresServer

if TYPE_CHECKING:
    from bylgja.store.postgres.fulltext import TsvectorIndex
    from bylgja.store.postgres.schema import PostgresChecker, PostgresViews

# Reading pg_locks takes no lock, so checking a lock never causes a run to be skipped.
_HELD = (
    "(SELECT classid::BIGINT << 32 | objid::BIGINT AS key, pid AS backend_pid FROM pg_locks "
    "WHERE locktype = 'advisory' AND objsubid = 1 AND granted AND database = "
    "(SELECT oid FROM pg_database WHERE datname = current_database())) AS held"
)
_TIME_ENDINGS = ("_at", "_until")


class AdvisoryLocks:
    """Implements `Locks`, with advisory locks on the connection that also writes.

    A process that has lost a lock has therefore also lost the ability to write.
    """

    def __init__(self, db: PostgresDatabase) -> None:
        self._db = db
        self._own: set[int] = set()  # the server would grant these to us a second time

    def acquire(self, name: str, holder: str = "") -> Lock | None:
        holder = holder or this_process()
        key = self._db.lock_key(name)
        if key in self._own or not self._db.execute(
            "INSERT INTO lock_holders (key, name, holder, backend_pid) "
            "SELECT ?, ?, ?, pg_backend_pid() WHERE pg_try_advisory_lock(?) "
            "ON CONFLICT (key) DO UPDATE "
            "SET holder = excluded.holder, backend_pid = excluded.backend_pid RETURNING key",
            (key, storable(name), storable(holder), key),
        ):
            return None
        self._own.add(key)
        return Lock(partial(self._release, key))

    def holder(self, name: str) -> str | None:
        rows = self._db.execute(
            f"SELECT holder FROM {_HELD} LEFT JOIN lock_holders USING (key, backend_pid) "
            "WHERE key = ?",
            (self._db.lock_key(name),),
        )
        return (rows[0][0] or UNKNOWN_HOLDER) if rows else None

    def is_held(self, name: str) -> bool:
        return self.holder(name) is not None

    def held(self) -> list[str]:
        rows = self._db.execute(f"SELECT name FROM {_HELD} JOIN lock_holders USING (key)")
        return sorted(name for (name,) in rows)

    def _release(self, key: int) -> None:
        self._own.discard(key)
        try:
            self._db.execute("DELETE FROM lock_holders WHERE key = ?", (key,))
            self._db.execute("SELECT pg_advisory_unlock(?)", (key,))
        except StorageError:
            self._db.close()  # closing the connection also releases the lock


class PaceRows:
    """Implements `PaceStore`, on a connection of its own so that it never waits for a transaction.

    Times are stored on the server's clock and returned on this machine's, so machines whose clocks
    differ still keep one pace.
    """

    def __init__(self, server: PostgresServer) -> None:
        self._server = server
        self._db: PostgresDatabase | None = None
        self._is_closed = False
        self._mutex = threading.Lock()
        self._server_lead_seconds = float("-inf")  # over time.monotonic()

    def update(
        self, host: str, change: Callable[[Mapping[str, float]], Mapping[str, float]]
    ) -> Mapping[str, float]:
        """Apply `change` without a lock, calling it again if another process wrote in between."""
        host = storable(host)
        with self._mutex:
            while True:
                stored = self._read(host)
                lead_seconds = self._server_lead_seconds + time.monotonic() - time.time()
                before = _moved(figures_from(stored or ""), -lead_seconds)
                after = change(before)
                if after == before or self._swap(host, stored, _moved(after, lead_seconds)):
                    return after

    def close(self) -> None:
        with self._mutex:
            self._is_closed = True
            if self._db:
                self._db.close()

    def _read(self, host: str) -> str | None:
        db, asked_at = self._connected(), time.monotonic()
        [(figures, server_time)] = db.execute(
            "SELECT (SELECT figures FROM host_paces WHERE host = ?), "
            "date_part('epoch', clock_timestamp())",
            (host,),
        )
        # The server read its clock at some moment of the round trip; each trip narrows down when.
        least, most = server_time - time.monotonic(), server_time - asked_at
        self._server_lead_seconds = min(max(self._server_lead_seconds, least), most)
        return None if figures is None else str(figures)

    def _swap(self, host: str, stored: str | None, figures: Mapping[str, float]) -> bool:
        sql = (
            "INSERT INTO host_paces (host, figures) VALUES (?, ?) ON CONFLICT (host) DO UPDATE "
            "SET figures = excluded.figures WHERE host_paces.figures = ? RETURNING 1"
        )
        return bool(self._connected().execute(sql, (host, json.dumps(figures), stored)))

    def _connected(self) -> PostgresDatabase:
        if self._is_closed:  # a fetch thread may outlive its run
            raise StorageError(f"The connection to {self._server.shown} has been closed.")
        if self._db is None:
            self._db = PostgresDatabase(self._server)
            self._db.execute("SET synchronous_commit = off")  # no request waits for the disk
        return self._db


def _moved(figures: Mapping[str, float], seconds: float) -> dict[str, float]:
    """Return the figures with their times shifted by `seconds`. A time of 0 means never."""
    return {
        name: value + seconds if value and name.endswith(_TIME_ENDINGS) else value
        for name, value in figures.items()
    }


class PostgresEngine:
    """Implements `Engine`."""

    def __init__(self, db: PostgresDatabase, pace: PaceRows) -> None:
        self.db = db
        self.locks = AdvisoryLocks(db)
        self._pace = pace

    def words(self) -> "TsvectorIndex":
        from bylgja.store.postgres.fulltext import TsvectorIndex

        return TsvectorIndex(self.db)

    def views(self) -> "PostgresViews":
        from bylgja.store.postgres.schema import PostgresViews

        return PostgresViews(self.db)

    def checker(self) -> "PostgresChecker":
        from bylgja.store.postgres.schema import PostgresChecker

        return PostgresChecker(self.db)

    def pace(self) -> PaceRows:
        return self._pace


@contextmanager
def open_engine(
    server: PostgresServer, *, create: bool, has_existed: bool = False
) -> Iterator[PostgresEngine | None]:
    """Yield the engine, or None if the database has no tables yet and `create` is false."""
    with closing(PostgresDatabase(server)) as db, closing(PaceRows(server)) as pace:
        version = db.version()
        if not (version or create):
            yield None
            return
        # A role that may only read uses the older tables as they are.
        if db.migrations_after(version) and (create or db.is_writable):
            from bylgja.store.postgres.schema import migrate

            migrate(db, has_existed)
        yield PostgresEngine(db, pace)
