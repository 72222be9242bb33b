"""Locks that hold across machines: advisory locks of the connection that also writes.

So whoever has lost a lock has lost the means to write, too.
"""

from collections.abc import Callable
from functools import partial
from typing import Self

from bylgja.model.errors import StorageError
from bylgja.store.encoding import storable
from bylgja.store.engine import UNKNOWN_HOLDER
from bylgja.store.postgres.connection import PostgresDatabase

# Looking takes nothing, and so never turns a run away.
_HELD = (
    "(SELECT classid::BIGINT << 32 | objid::BIGINT AS key, pid AS backend_pid FROM pg_locks "
    "WHERE locktype = 'advisory' AND objsubid = 1 AND granted AND database = "
    "(SELECT oid FROM pg_database WHERE datname = current_database())) AS held"
)


class AdvisoryLock:
    def __init__(self, let_go: Callable[[], None]) -> None:
        self._let_go: Callable[[], None] | None = let_go

    def release(self) -> None:
        if self._let_go:
            let_go, self._let_go = self._let_go, None
            let_go()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class AdvisoryLocks:
    """Fills `Locks`."""

    def __init__(self, db: PostgresDatabase) -> None:
        self._db = db
        self._own: set[int] = set()  # the server would grant these to us a second time

    def acquire(self, name: str, holder: str) -> AdvisoryLock | None:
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
        return AdvisoryLock(partial(self._release, key))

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
            self._db.close()  # the one other way to let go
