"""A connection to PostgreSQL, whose errors are explained without showing the password.

A lost connection is never reopened, because its locks were lost with it.
"""

import logging
import re
import select
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import count
from math import ceil
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import Int8Dumper
from psycopg.types.string import TextLoader

from bylgja.model.errors import StorageError
from bylgja.store import waiting
from bylgja.store.addresses import malformed, shown_url
from bylgja.store.database import BUSY_ADVICE, Database, Row
from bylgja.store.encoding import storable

_OLDEST_VERSION = 14
_ENCODINGS = ("UTF8", "SQL_ASCII")  # the second keeps any bytes as they come
# A URL may override these. The client gives up on a silent server after 25 seconds, and the server
# on the client after 60, so a run that is cut off stops before its lock is released.
_DEFAULTS = {
    "application_name": "bylgja",
    "connect_timeout": 4,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
_SETTINGS = {
    "tcp_keepalives_idle": "30s",
    "tcp_keepalives_interval": "10s",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "60s",
    "client_connection_check_interval": "1s",
    # A lock lasts as long as its connection, however idle, and an export as long as its reader.
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "statement_timeout": "0",
    "lock_timeout": f"{waiting.LONGEST_WAIT_SECONDS:g}s",
    "default_transaction_isolation": "read committed",
    "standard_conforming_strings": "on",
    # Every statement is written for an index. A plan made for a small table is kept as it grows.
    "enable_seqscan": "off",
    "jit": "off",
}
_OUTDATED_ADVICE = (
    "If bylgja has just been upgraded, run any command as a role that may write, which upgrades "
    "the tables. Otherwise look for the cause with: bylgja db check"
)
_ADVICE = {  # by SQLSTATE, or by its class
    "55P03": BUSY_ADVICE,
    "42501": "Connect as the database's owner, or grant this role what it lacks.",
    "25006": "Connect to the primary server, as a role that may write.",
    "3F000": "Create the schema that the role's search_path names.",
    "42P07": "It holds another program's tables. Give bylgja an empty database of its own.",
    "42P01": _OUTDATED_ADVICE,
    "42703": _OUTDATED_ADVICE,
    "53": "The server is short of disk or memory. What was stored before is intact.",
}
_CONNECTING_ADVICE = {  # these faults come with no SQLSTATE
    "password": "Check the user and the password.",
    "does not exist": "Create it on the server, or correct the URL.",
    "pg_hba.conf": "Let this machine in, in the server's pg_hba.conf.",
    "too many": "Raise the server's max_connections: a run takes up to three.",
    "slots are reserved": "Raise the server's max_connections: a run takes up to three.",
}
_RELATIONS = (
    "pg_class WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())"
)
_ROWS_PER_FETCH = 500
# This is less than lock_timeout, so a frozen writer is disconnected before the others give up.
_LONGEST_PAUSE_OF_A_WRITER = "90s"
_MARK_OR_QUOTED = re.compile(r"""\?|'[^']*'|"[^"]*\"""")

# Without a handler, psycopg would print warnings about a failed connection to stderr.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class PostgresServer:
    shown: str
    options: dict[str, Any] = field(repr=False)

    @classmethod
    def at(cls, url: str, password: str | None = None) -> "PostgresServer":
        """Parse a URL. `password` is used if the URL has none."""
        shown = shown_url(url)
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            raise malformed(url) from None
        return cls(shown, {**_DEFAULTS, "password": password, **given, "client_encoding": "UTF8"})

    def connect(self) -> psycopg.Connection[Row]:
        try:
            connection = psycopg.connect(
                autocommit=True, cursor_factory=psycopg.RawCursor, **self.options
            )
        except (psycopg.Error, UnicodeError) as error:
            raise self._unreachable(error) from None
        try:
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def explained(self, error: psycopg.Error, *, is_lost: bool) -> StorageError:
        reason = error.diag.message_primary or _first_line(error)
        if is_lost:
            return StorageError(
                f"Lost the connection to the database {self.shown}, and any lock with it: "
                f"{reason}. What was committed is intact. Check the server and the network."
            )
        state = error.sqlstate or ""
        advice = _ADVICE.get(state) or _ADVICE.get(state[:2])
        advice = advice or "Look for the cause in the server's log, or with: bylgja db check"
        return StorageError(f"Cannot use the database {self.shown}: {reason}. {advice}")

    def _prepare(self, connection: psycopg.Connection[Row]) -> None:
        version = connection.info.server_version // 10_000
        if version < _OLDEST_VERSION:
            raise StorageError(
                f"{self.shown} is on PostgreSQL {version}; bylgja needs {_OLDEST_VERSION} or newer."
            )
        encoding = connection.info.parameter_status("server_encoding")
        if encoding not in _ENCODINGS:
            raise StorageError(
                f"{self.shown} has the encoding {encoding}, which cannot hold every site's text. "
                "Make one that can with: createdb --encoding UTF8 --locale C --template template0"
            )
        connection.adapters.register_loader("json", TextLoader)
        # One type for every size of number, so that a prepared statement is used again.
        connection.adapters.register_dumper(int, Int8Dumper)
        try:
            connection.execute("".join(f"SET {k} = '{v}';" for k, v in _SETTINGS.items()))
        except psycopg.Error as error:
            raise self.explained(error, is_lost=connection.closed) from error

    def _unreachable(self, error: Exception) -> StorageError:
        reason = _first_line(error).rpartition("failed: ")[2].removeprefix("FATAL: ").strip()
        advice = next(
            (advice for sign, advice in _CONNECTING_ADVICE.items() if sign in reason),
            "Check that the server is running, and that the URL has its host and port.",
        )
        return StorageError(f"Cannot connect to the database {self.shown}: {reason}. {advice}")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


class PostgresDatabase(Database):
    data_column = "data_text"
    _migrations = Path(__file__).parent / "migrations"

    def __init__(self, server: PostgresServer) -> None:
        self.name = server.shown
        self._server = server
        self._connection = server.connect()
        self._loss: StorageError | None = None
        self._wait_seconds = ceil(waiting.LONGEST_WAIT_SECONDS)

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
            self._limit_wait()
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
        while rows := self.execute(f"FETCH {_ROWS_PER_FETCH} FROM streamed"):
            yield from rows
        self.execute("CLOSE streamed")

    def version(self) -> int:
        # Not to_regclass, whose cache would miss a table that another process has just created.
        if not self.execute(f"SELECT 1 FROM {_RELATIONS} AND relname = 'bylgja_format'"):
            return 0
        [(version,)] = self.execute("SELECT coalesce(max(version), 0) FROM bylgja_format")
        self._refuse_if_newer(version, "Upgrade bylgja on this machine.")
        return int(version)

    def confirm(self) -> None:
        with self._explaining():
            poll = select.poll()
            poll.register(self._connection.fileno(), select.POLLIN)
        # An idle connection has something to read only when it is ending.
        if poll.poll(0):
            self.execute("SELECT 1")

    def shrink_log(self) -> None:
        """Do nothing: the server looks after its own log."""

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
        """Return the advisory lock's key. It includes the schema, as locks span the database."""
        digest = blake2b(f"{self._schema}\0{storable(name)}".encode(), digest_size=8).digest()
        return int.from_bytes(digest) >> 1

    def relations(self) -> set[str]:
        """Return the names of the schema's tables, views, indexes and sequences."""
        return {name for (name,) in self.execute(f"SELECT relname FROM {_RELATIONS}")}

    def close(self) -> None:
        self._connection.close()

    @cached_property
    def _schema(self) -> object:
        return self.execute("SELECT current_schema()")[0][0]

    def _limit_wait(self) -> None:
        seconds = ceil(waiting.longest_wait_seconds())
        # Inside a transaction, a rollback would undo the setting.
        if seconds != self._wait_seconds and not self._is_in_transaction():
            self._connection.execute(f"SET lock_timeout = '{seconds}s'", prepare=False)
            self._wait_seconds = seconds

    def _inserting(self, into: str, may_exist: bool) -> str:
        return f"INSERT {into}{' ON CONFLICT DO NOTHING' * may_exist}"

    def _begin_writing(self) -> None:
        self.execute(
            f"BEGIN; SELECT pg_advisory_xact_lock({self.lock_key('/writer')}); SET LOCAL "
            f"idle_in_transaction_session_timeout = '{_LONGEST_PAUSE_OF_A_WRITER}'"
        )

    def _begin_reading(self) -> None:
        # The first read fixes the state. The planner's statistics assume that a new source has
        # a row or two, and a search by nested loops would be quadratic if it has many.
        self.execute(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1; "
            "SET LOCAL enable_nestloop = off"
        )

    def _end_reading(self) -> None:
        self.execute("COMMIT")  # after a ROLLBACK, psycopg would prepare every statement again

    def _is_in_transaction(self) -> bool:
        return self._connection.info.transaction_status != TransactionStatus.IDLE

    def _is_undone(self) -> bool:
        # In this state, COMMIT would silently roll back.
        return self._connection.info.transaction_status == TransactionStatus.INERROR

    def _roll_back(self) -> None:
        if self._is_in_transaction():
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
            if isinstance(error, psycopg.errors.LockNotAvailable):
                waiting.note_given_up()
            if self._connection.closed:
                self._loss = explained
            raise explained from error


@lru_cache(maxsize=256)
def _numbered(sql: str) -> str:
    """Replace the `?` placeholders with `$1`, `$2` and so on."""
    numbers = count(1)
    return _MARK_OR_QUOTED.sub(lambda m: f"${next(numbers)}" if m[0] == "?" else m[0], sql)
