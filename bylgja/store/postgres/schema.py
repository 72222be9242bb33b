"""The tables and views on PostgreSQL: migrating them, and checking that they are all there."""

import re
from collections.abc import Iterable

from bylgja.model import clock
from bylgja.model.errors import StorageError
from bylgja.store.checking import DERIVED_TABLES, Checker
from bylgja.store.database import LOSS_NOTE
from bylgja.store.postgres.connection import PostgresDatabase
from bylgja.store.postgres.fulltext import TsvectorIndex
from bylgja.store.search.indexing import refill_terms
from bylgja.store.views import Views, identifier, literal, view_sql

_CREATE_OR_DROP = re.compile(
    r"(CREATE|DROP) (?:UNIQUE )?(?:TABLE|INDEX) (?:IF (?:NOT )?EXISTS )?(\w+)[^;]*"
)
_NAME_BYTES = 63


def expected_objects(db: PostgresDatabase) -> dict[str, str]:
    """Return the SQL that creates each table and index of the database's version, by name."""
    version = db.version()
    files = (file for number, file in db.migrations_after(0).items() if number <= version)
    return _objects_made_by("\n".join(file.read_text(encoding="utf-8") for file in files))


def migrate(db: PostgresDatabase, has_existed: bool) -> None:
    """Apply the pending migrations in one transaction. `has_existed`: it once had tables."""
    with db.transaction():
        version = db.version()  # read again, since another process may have migrated first
        pending = db.migrations_after(version)
        if not pending:
            return
        views = PostgresViews(db)
        for number, file in pending.items():
            script = file.read_text(encoding="utf-8")
            if version:
                views.make_way_for(_objects_made_by(script))
            db.execute(script)
            db.execute("INSERT INTO bylgja_format (version) VALUES (?)", (number,))
        if has_existed and not version:
            db.insert("schedule_notes", ("name", "value"), [(LOSS_NOTE, clock.iso(clock.now()))])
        refill_terms(db)
        views.refresh_all()


def _objects_made_by(script: str) -> dict[str, str]:
    """Return the CREATE statement of each table and index that the script leaves, by name."""
    made: dict[str, str] = {}
    for statement in _CREATE_OR_DROP.finditer(re.sub("--.*", "", script)):
        verb, name = statement.groups()
        if verb == "CREATE":
            made[name] = statement[0]
        else:  # a table takes its indexes with it
            on_it = re.compile(rf"\bON {name}\b")
            made = {n: sql for n, sql in made.items() if n != name and not on_it.search(sql)}
    return made


class PostgresViews(Views):
    """The sources' views. Every field is a column of text."""

    _MOST_FIELDS = 1500  # PostgreSQL allows 1,600 columns
    _RESERVED_STARTS = ("pg_",)
    _db: PostgresDatabase

    def make_way_for(self, names: Iterable[str]) -> None:
        """Drop the views with these names. The next refresh gives their sources new ones."""
        for name in names:
            if self._stored_sql(name):
                self._db.execute(f"DROP VIEW {identifier(name)}")

    def _stored_sql(self, name: str) -> str | None:
        # The server keeps its own spelling of a view, so ours is in the view's comment.
        rows = self._db.execute(
            "SELECT obj_description(oid, 'pg_class') FROM pg_class "
            "WHERE oid = to_regclass(?) AND relkind = 'v'",
            (identifier(name),),
        )
        return rows[0][0] if rows else None

    def _replace(self, name: str, select: str) -> None:
        """Leave the view alone if a user is reading it or depends on it, so the crawl goes on."""
        view, sql = identifier(name), view_sql(name, select)
        self._db.execute("SAVEPOINT replacing")
        try:
            [(patience,)] = self._db.execute("SHOW lock_timeout")
            self._db.execute(f"SET LOCAL lock_timeout = '1s'; DROP VIEW IF EXISTS {view}")
        except StorageError:
            self._db.execute("ROLLBACK TO replacing")
        else:
            self._db.execute(f"SET LOCAL lock_timeout = {literal(patience)}")
            self._db.execute(f"{sql}; COMMENT ON VIEW {view} IS {literal(sql)}")
        self._db.execute("RELEASE replacing")

    def _names_in_use(self) -> Iterable[str]:
        return self._db.relations()

    def _value_of(self, field: str) -> str:
        return f"data ->> {literal(field)}"

    def _fitted(self, name: str, ending: str) -> str:
        start = (name or "_").encode()[: _NAME_BYTES - len(ending)]
        return start.decode(errors="ignore") + ending


class PostgresChecker(Checker):
    """Leaves checking the pages on disk to the server."""

    _db: PostgresDatabase

    def __init__(self, db: PostgresDatabase) -> None:
        super().__init__(db, TsvectorIndex(db), PostgresViews(db))

    def _missing(self) -> dict[str, str]:
        expected, present = expected_objects(self._db), self._db.relations()
        return {name: sql for name, sql in expected.items() if name not in present}

    def _empty_derived_tables(self) -> None:
        # Not TRUNCATE, which would empty them for a search that is under way too.
        for table in self._db.relations().intersection(DERIVED_TABLES):
            self._db.execute(f"DELETE FROM {table}")
