"""Collections for one job that stay in memory while they are small, and move to disk after that.

Each uses a temporary SQLite database of its own, whichever store the workspace has. SQLite deletes
the file as it creates it, so a run that is killed leaves nothing behind.
"""

import pickle
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from bylgja.model.errors import StorageError

T = TypeVar("T")

KEYS_IN_MEMORY = 20_000
ITEMS_IN_MEMORY = 2000
BYTES_IN_MEMORY = 2_000_000
_ITEMS_READ_AT_ONCE = 200


class _Table:
    """Thread-safe. Raises StorageError."""

    def __init__(self, columns: str) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._lock = threading.Lock()
        weakref.finalize(self, self._db.close)
        self.read("PRAGMA journal_mode = OFF")
        self.read(f"CREATE TABLE kept {columns}")

    def read(self, sql: str, *parameters: object) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise _failure(error) from None

    def write(self, rows: Iterable[Sequence[object]]) -> None:
        try:
            with self._lock, self._db:
                self._db.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            raise _failure(error) from None


def _failure(error: sqlite3.Error) -> StorageError:
    return StorageError(f"A temporary file cannot be written: {error}. Free /var/tmp or TMPDIR.")


class ScratchMap:
    """Maps texts to 64-bit integers. One thread may write while others read."""

    def __init__(self) -> None:
        self._recent: dict[str, int] = {}
        self._table: _Table | None = None

    def get(self, key: str) -> int | None:
        found = self._recent.get(key)
        if found is not None or self._table is None:
            return found
        rows = self._table.read("SELECT value FROM kept WHERE key = ?", _as_bytes(key))
        return rows[0][0] if rows else None

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def __setitem__(self, key: str, value: int) -> None:
        self._recent[key] = value
        if len(self._recent) >= KEYS_IN_MEMORY:
            self._table = self._table or _Table("(key BLOB PRIMARY KEY, value) WITHOUT ROWID")
            self._table.write((_as_bytes(k), self._recent[k]) for k in sorted(self._recent))
            self._recent = {}

    def update(self, keys: Iterable[str]) -> None:
        """Add keys whose values do not matter, as to a set."""
        for key in keys:
            self[key] = 0

    def discard(self, key: str) -> None:
        self._recent.pop(key, None)
        if self._table:
            self._table.read("DELETE FROM kept WHERE key = ?", _as_bytes(key))


def _as_bytes(key: str) -> bytes:
    return key.encode(errors="surrogatepass")


class ScratchList(Generic[T]):
    """The first items stay in memory. Each of the later ones is read back as a copy."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self.first: list[T] = []
        self._table: _Table | None = None
        self._moved = 0
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return len(self.first) + self._moved

    def __iter__(self) -> Iterator[T]:
        yield from self.first
        yield from self.rest()

    def append(self, item: T) -> None:
        if len(self.first) < ITEMS_IN_MEMORY:
            self.first.append(item)
            return
        self._table = self._table or _Table("(number INTEGER PRIMARY KEY, item)")
        self._table.write([(self._moved, pickle.dumps(item))])
        self._moved += 1

    def rest(self) -> Iterator[T]:
        """Yield the items that are on disk."""
        sql = "SELECT item FROM kept WHERE number >= ? ORDER BY number LIMIT ?"
        for start in range(0, self._moved, _ITEMS_READ_AT_ONCE):
            assert self._table
            for (item,) in self._table.read(sql, start, _ITEMS_READ_AT_ONCE):
                yield pickle.loads(item)


class ScratchTable(Generic[T]):
    """Maps rows of numbers, none of them negative, to items. An item is read back as a copy."""

    def __init__(self) -> None:
        self._recent: dict[bytes, bytes] = {}
        self._recent_bytes = 0
        self._table: _Table | None = None

    def get(self, numbers: Sequence[int]) -> T | None:
        found = self._recent.get(key := _in_order(numbers))
        if found is None and self._table:
            rows = self._table.read("SELECT item FROM kept WHERE key = ?", key)
            found = rows[0][0] if rows else None
        return None if found is None else pickle.loads(found)

    def __setitem__(self, numbers: Sequence[int], item: T) -> None:
        self._recent[_in_order(numbers)] = pickled = pickle.dumps(item)
        self._recent_bytes += len(pickled)
        if self._recent_bytes >= BYTES_IN_MEMORY:
            self._flush()

    def values(self) -> Iterator[T]:
        """Yield the items in the order of their keys."""
        sql = "SELECT key, item FROM kept WHERE key > ? ORDER BY key LIMIT ?"
        table, last = self._flush(), b""
        while rows := table.read(sql, last, _ITEMS_READ_AT_ONCE):
            yield from (pickle.loads(item) for _, item in rows)
            last = rows[-1][0]

    def _flush(self) -> _Table:
        self._table = self._table or _Table("(key BLOB PRIMARY KEY, item)")
        self._table.write(sorted(self._recent.items()))
        self._recent, self._recent_bytes = {}, 0
        return self._table


def _in_order(numbers: Sequence[int]) -> bytes:
    return b"".join(number.to_bytes(8) for number in numbers)


class IdBitmap:
    """A set of record ids that takes one bit for each, since a source's ids lie close together."""

    def __init__(self) -> None:
        self._blocks: dict[int, int] = {}

    def add(self, number: int) -> None:
        block = number >> 9
        self._blocks[block] = self._blocks.get(block, 0) | 1 << (number & 511)

    def update(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.add(number)

    def __contains__(self, number: object) -> bool:
        if not isinstance(number, int):
            return False
        return bool(self._blocks.get(number >> 9, 0) >> (number & 511) & 1)

    def __len__(self) -> int:
        return sum(bits.bit_count() for bits in self._blocks.values())
