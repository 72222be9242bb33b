"""The sources' views in PostgreSQL, where every field is a column of text."""

from collections.abc import Iterable

from bylgja.model.errors import StorageError
from bylgja.store.postgres.connection import PostgresDatabase
from bylgja.store.views import Views, identifier, literal

_NAME_BYTES = 63


class PostgresViews(Views):
    _MOST_FIELDS = 1500  # PostgreSQL allows 1,600 columns
    _RESERVED_STARTS = ("pg_",)
    _db: PostgresDatabase

    def make_way_for(self, names: Iterable[str]) -> None:
        """Drop the views with these names. Their sources get others at the next refresh."""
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

    def _replace(self, name: str, sql: str) -> None:
        """A view that a user is reading, or has built on, stays as it is: a crawl matters more."""
        view = identifier(name)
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
