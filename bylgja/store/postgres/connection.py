"""One connection to PostgreSQL. Once lost it stays lost, because its locks went with it."""

import re
import select
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import count

import psycopg
from psycopg.pq import TransactionStatus

from bylgja.model.errors import StorageError
from bylgja.store.database import Database, Row
from bylgja.store.encoding import storable
from bylgja.store.postgres.server import Server

_ROWS_A_FETCH = 500
# Shorter than the others wait, so that a frozen writer loses its turn before they give up.
_LONGEST_PAUSE_OF_A_WRITER = "90s"
_MARK_OR_QUOTED = re.compile(r"""\?|'[^']*'|"[^"]*\"""")


class PostgresDatabase(Database):
    data_column = "data_text"

    def __init__(self, server: Server) -> None:
        self.name = server.shown
        self._server = server
        self._connection = server.connect()
        self._loss: StorageError | None = None

    @cached_property
    def is_writable(self) -> bool:
        [(may_write,)] = self.execute(
            "SELECT has_table_privilege('runs', 'UPDATE') "
            "AND current_setting('default_transaction_read_only') = 'off' "
            "AND NOT pg_is_in_recovery()"
        )
        return bool(may_write)

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        with self._explaining():
            if parameters:
                cursor = self._connection.execute(_numbered(sql), parameters)
            else:
                cursor = self._connection.execute(sql, prepare=False)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def executemany(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction(), self._explaining():
            self._connection.cursor().executemany(_numbered(sql), rows)

    def stream(self, sql: str) -> Iterator[Row]:
        self.execute(f"DECLARE streamed NO SCROLL CURSOR FOR {sql}")
        while rows := self.execute(f"FETCH {_ROWS_A_FETCH} FROM streamed"):
            yield from rows
        self.execute("CLOSE streamed")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        if self._status != TransactionStatus.IDLE:
            yield
            return
        try:
            # The first read fixes the state. Statistics take a new source for a row or two, and
            # a search by nested loops would be quadratic if it has many.
            self.execute(
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1; "
                "SET LOCAL enable_nestloop = off"
            )
            yield
            self.execute("COMMIT")  # after a ROLLBACK, psycopg prepares every statement anew
        finally:
            self._roll_back()

    def confirm(self) -> None:
        with self._explaining():
            poll = select.poll()
            poll.register(self._connection.fileno(), select.POLLIN)
        # An idle connection has something to read only when it is ending.
        if poll.poll(0):
            self.execute("SELECT 1")

    def has(self, column: str, sources: int = 1) -> str:
        if sources == 1:
            return f"bylgja_digest(source, {column}) = bylgja_digest(?, ?)"
        names = ", ".join("?" * sources)
        return f"bylgja_digest(source, {column}) = ANY (bylgja_digests(ARRAY[{names}]::TEXT[], ?))"

    def has_any(self, column: str, source: str, texts: Sequence[str]) -> tuple[str, list[str]]:
        digests = ", ".join(["bylgja_digest(?, ?)"] * len(texts))
        parameters = [each for text in texts for each in (source, text)]
        return f"bylgja_digest(source, {column}) IN ({digests})", parameters

    def is_ascii(self, column: str) -> str:
        return f"({column} !~ '[^\\x01-\\x7f]')"

    def is_not_among(self, column: str, ids_sql: str) -> str:
        # NOT IN is quadratic once its set outgrows work_mem.
        return f"NOT EXISTS (SELECT 1 FROM ({ids_sql}) AS other WHERE other.id = {column})"

    def lock_key(self, name: str) -> int:
        """Advisory locks span the database, so the key tells two schemas' stores apart."""
        digest = blake2b(f"{self._schema}\0{storable(name)}".encode(), digest_size=8).digest()
        return int.from_bytes(digest) >> 1

    def relations(self) -> dict[str, str]:
        """The schema's tables (`r`), views (`v`), indexes and the like, with their kind."""
        return dict(
            self.execute(
                "SELECT relname, relkind FROM pg_class WHERE relnamespace = "
                "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"
            )
        )

    def close(self) -> None:
        self._connection.close()

    @cached_property
    def _schema(self) -> object:
        return self.execute("SELECT current_schema()")[0][0]

    @property
    def _status(self) -> TransactionStatus:
        return self._connection.info.transaction_status

    def _inserting(self, into: str, may_exist: bool) -> str:
        return f"INSERT {into}{' ON CONFLICT DO NOTHING' * may_exist}"

    def _begin_writing(self) -> None:
        self.execute(
            f"BEGIN; SELECT pg_advisory_xact_lock({self.lock_key('/writer')}); SET LOCAL "
            f"idle_in_transaction_session_timeout = '{_LONGEST_PAUSE_OF_A_WRITER}'"
        )

    def _is_undone(self) -> bool:
        return self._status == TransactionStatus.INERROR  # COMMIT would undo it without a word

    def _roll_back(self) -> None:
        if self._status != TransactionStatus.IDLE:
            with suppress(StorageError):
                self.execute("ROLLBACK")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        if self._loss:
            raise StorageError(str(self._loss))
        try:
            yield
        except psycopg.Error as error:
            explained = self._server.explained(error, is_lost=self._connection.closed)
            if self._connection.closed:
                self._loss = explained
            raise explained from error


@lru_cache(maxsize=256)
def _numbered(sql: str) -> str:
    """With `$1`, `$2` and so on for the `?` marks."""
    numbers = count(1)
    return _MARK_OR_QUOTED.sub(lambda m: f"${next(numbers)}" if m[0] == "?" else m[0], sql)
