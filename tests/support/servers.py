"""Throw-away PostgreSQL and MongoDB servers on loopback. They end with the test process."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.store.store import open_store
from tests.support.home import wait_until
from tests.support.needs import need, need_program
from tests.support.ports import free_port, is_listening
from tests.support.scratch import in_memory

PASSWORD = "s3cret-of-the-tests"
_NOBODY = 65534
_QUICK = {
    "fsync": "off",
    "full_page_writes": "off",
    "autovacuum": "off",
    "wal_level": "minimal",
    "max_wal_senders": 0,
    "shared_buffers": "16MB",
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
}


@contextmanager
def running(folder, command, ending, is_ready):
    """`ending` is the signal that ends it at once. It also gets that if the tests are killed."""
    log = folder / "log"
    with log.open("wb") as file:
        process = subprocess.Popen(
            _unprivileged("--pdeathsig", ending.name, *command),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            cwd=folder,
        )
    try:
        wait_until(lambda: process.poll() is not None or is_ready(), seconds=90)
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.send_signal(ending)
        process.wait()


def _unprivileged(*arguments):
    """PostgreSQL will not run as root."""
    user = [f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
    return [need_program("setpriv"), *(user if os.geteuid() == 0 else []), *map(str, arguments)]


@contextmanager
def server_folder():
    with tempfile.TemporaryDirectory("", "bylgja-server-", in_memory()) as it:
        if os.geteuid() == 0:
            os.chown(it, _NOBODY, _NOBODY)
        yield Path(it)


class Postgres:
    """Its databases sort text as a dictionary does, unlike SQLite, and it asks for a password."""

    def __init__(self, programs, port):
        self.programs = programs
        self.port = port
        self._numbers = itertools.count(1)

    def url(self, database):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def sql(self, url, statement, *parameters):
        """What a user with their own client does."""
        import psycopg

        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def database(self, *, blank=False):
        """The URL of a new database. Unless `blank`, it has bylgja's tables, empty."""
        name, template = f"test{next(self._numbers)}", "template0" if blank else "migrated"
        self._administer(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        yield self.url(name)
        self._administer(f"DROP DATABASE {name} WITH (FORCE)")

    def disconnect(self, url):
        """End every connection to that database, as a restart of the server would."""
        self._administer(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = %s",
            url.rpartition("/")[2],
        )

    def is_ready(self):
        import psycopg

        try:
            return self._administer("SELECT 1")
        except psycopg.OperationalError:
            return False

    def make_template(self, folder):
        self._administer("CREATE DATABASE migrated")
        with open_store(Workspace(folder, {"BYLGJA_DB": self.url("migrated")})):
            pass

    def _administer(self, statement, *parameters):
        return self.sql(self.url("postgres"), statement, *parameters)


def _need_initdb():
    """Return the newest initdb that can choose ICU's sort order, which came in version 15."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    usable = (
        path
        for path in filter(None, [*installed, shutil.which("initdb")])
        if b"--locale-provider" in subprocess.run([path, "--help"], capture_output=True).stdout
    )
    need(initdb := next(usable, None), "the server of PostgreSQL 15 or later")
    return initdb


@contextmanager
def postgres_server():
    initdb = _need_initdb()
    server = Postgres(Path(initdb).resolve().parent, free_port())
    with server_folder() as folder:
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        options = ["-U", "tester", "--pwfile=password", "--auth=md5", "--no-sync", "-E", "UTF8"]
        options += ["--locale=C", "--locale-provider=icu", "--icu-locale=en-US"]
        made = subprocess.run(
            _unprivileged(initdb, "-D", "data", *options), cwd=folder, capture_output=True
        )
        assert made.returncode == 0, made.stderr
        settings = [f"--{name}={value}" for name, value in {**_QUICK, "port": server.port}.items()]
        command = [server.programs / "postgres", "-D", "data", *settings]
        with running(folder, command, signal.SIGQUIT, server.is_ready):
            server.make_template(folder)
            yield server


@contextmanager
def mongodb_server():
    """The server's URL, which names no database."""
    port = free_port()
    with server_folder() as folder:
        command = [need_program("mongod"), "--dbpath", ".", "--bind_ip", "127.0.0.1"]
        command += ["--port", port, "--nounixsocket", "--wiredTigerCacheSizeGB", "0.25"]
        with running(folder, command, signal.SIGKILL, lambda: is_listening(port)):
            yield f"mongodb://127.0.0.1:{port}"
