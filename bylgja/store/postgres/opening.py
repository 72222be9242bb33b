"""Opens the database on a server: makes its tables, refuses it, or brings it up to date."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bylgja.model.errors import StorageError
from bylgja.store.postgres.connection import PostgresDatabase
from bylgja.store.postgres.server import Server

_MIGRATIONS = Path(__file__).parent / "migrations"


@contextmanager
def open_database(server: Server, *, create: bool) -> Iterator[PostgresDatabase | None]:
    """The database, up to date. None if it has no tables yet and `create` is false."""
    with closing(PostgresDatabase(server)) as db:
        version = _checked_version(db)
        if not (version or create):
            yield None
            return
        if version < max(_migrations()):
            _migrate(db)
        yield db


def expected_objects() -> dict[str, str]:
    """The statement that makes each table and index, by its name."""
    scripts = (file.read_text(encoding="utf-8") for file in _migrations().values())
    return _objects_made_by("\n".join(scripts))


def _migrations() -> dict[int, Path]:
    """In order, and numbered as SQLite's are."""
    return {int(file.name[:4]): file for file in sorted(_MIGRATIONS.glob("*.sql"))}


def _checked_version(db: PostgresDatabase) -> int:
    # Not to_regclass, whose cache would miss a table that another start has just made.
    if not db.execute(
        "SELECT 1 FROM pg_class WHERE relname = 'bylgja_format' AND relnamespace = "
        "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"
    ):
        return 0
    [(version,)] = db.execute("SELECT coalesce(max(version), 0) FROM bylgja_format")
    if version > max(_migrations()):
        raise StorageError(
            f"{db.name} was written by a newer bylgja (format {version}; this one reads up "
            f"to {max(_migrations())}), and was left as it is. Upgrade bylgja on this machine."
        )
    return int(version)


def _migrate(db: PostgresDatabase) -> None:
    from bylgja.store.postgres.views import PostgresViews

    with db.transaction():
        version = _checked_version(db)  # again: another start may have come first
        due = {number: file for number, file in _migrations().items() if number > version}
        if not due:
            return
        views = PostgresViews(db)
        for number, file in due.items():
            script = file.read_text(encoding="utf-8")
            if version:
                views.make_way_for(_objects_made_by(script))
            db.execute(script)
            db.execute("INSERT INTO bylgja_format (version) VALUES (?)", (number,))
        views.refresh_all()


def _objects_made_by(script: str) -> dict[str, str]:
    bare = re.sub("--.*", "", script)
    made = re.finditer(r"CREATE (?:UNIQUE )?(?:TABLE|INDEX) (\w+)[^;]*", bare)
    return {statement[1]: statement[0] for statement in made}
