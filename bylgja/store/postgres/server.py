"""Connects to a server, soon or not at all, and words its faults without the password."""

import logging
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import Int8Dumper
from psycopg.types.string import TextLoader

from bylgja.model.errors import StorageError
from bylgja.store.addresses import malformed, shown_url
from bylgja.store.database import BUSY_ADVICE, Row

_OLDEST_VERSION = 14
_ENCODINGS = ("UTF8", "SQL_ASCII")  # the second keeps any bytes as they come
# A URL may set these otherwise. We give a silent server up in 25 seconds; it gives us up in 60,
# so a run that is cut off has stopped before its lock is free.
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
    "lock_timeout": "120s",
    "default_transaction_isolation": "read committed",
    "standard_conforming_strings": "on",
    # Every statement is written for an index, and a plan made for a small table outlives it.
    "enable_seqscan": "off",
    "jit": "off",
}
_ADVICE = {  # by SQLSTATE, or by its class
    "55P03": BUSY_ADVICE,
    "42501": "Connect as the database's owner, or grant this role what it lacks.",
    "25006": "Connect to the primary server, as a role that may write.",
    "3F000": "Create the schema that the role's search_path names.",
    "42P07": "It holds another program's tables. Give bylgja an empty database of its own.",
    "53": "The server is short of disk or memory. What was stored before is whole.",
}
_CONNECTING_ADVICE = {  # these faults come with no SQLSTATE
    "password": "Check the user and the password.",
    "does not exist": "Create it on the server, or mend the URL.",
    "pg_hba.conf": "Let this machine in, in the server's pg_hba.conf.",
    "too many": "Raise the server's max_connections: a run takes up to three.",
    "slots are reserved": "Raise the server's max_connections: a run takes up to three.",
}

# With no handler, its remarks on a connection that has already failed would go to stderr.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Server:
    shown: str
    options: dict[str, Any] = field(repr=False)

    @classmethod
    def at(cls, url: str, password: str | None = None) -> "Server":
        """`password` serves if the URL has none."""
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
                f"{reason}. What was committed is whole. Check the server and the network."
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
