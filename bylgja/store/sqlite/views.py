"""A view for each source, with a column for each field, for those who read with SQL."""

import re
import string
from collections.abc import Iterable

from bylgja.model.query import META_FIELDS
from bylgja.store.catalog import Catalog
from bylgja.store.database import Database

_MOST_FIELDS = 1900  # SQLite allows 2,000 columns
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Views:
    def __init__(self, db: Database) -> None:
        self._db = db

    def refresh(self, source: str) -> None:
        """Make the source's view show its fields. Writes nothing if it does."""
        with self._db.transaction():
            name = self._own_view(source)
            if name and self._stored_sql(name) == self._sql(name, source):
                return
            if name:
                self._db.execute(f"DROP VIEW {_identifier(name)}")
            name = name or self._free_name(source)
            self._db.execute(self._sql(name, source))
            self._db.execute("UPDATE sources SET view_name = ? WHERE name = ?", (name, source))

    def refresh_all(self) -> None:
        for source in self._sources():
            self.refresh(source)

    def missing(self) -> list[str]:
        """The sources whose view has been dropped."""
        rows = self._db.execute("SELECT name, view_name FROM sources WHERE view_name IS NOT NULL")
        return [source for source, name in rows if not self._stored_sql(name)]

    def drop_all(self) -> None:
        for name in filter(None, map(self._own_view, self._sources())):
            self._db.execute(f"DROP VIEW {_identifier(name)}")
        self._db.execute("UPDATE sources SET view_name = NULL")

    def _sources(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT name FROM sources ORDER BY id")]

    def _own_view(self, source: str) -> str | None:
        [(name,)] = self._db.execute("SELECT view_name FROM sources WHERE name = ?", (source,))
        return name if name and self._stored_sql(name) else None

    def _stored_sql(self, name: str) -> str | None:
        rows = self._db.execute(
            "SELECT sql FROM sqlite_master WHERE type = 'view' AND name = ?", (name,)
        )
        return rows[0][0] if rows else None

    def _free_name(self, source: str) -> str:
        taken = _lowered(name for (name,) in self._db.execute("SELECT name FROM sqlite_master"))
        lower = source.translate(_ASCII_LOWER)
        is_reserved = lower in taken or lower.startswith(("sqlite_", "pragma_", "json_"))
        return _claim(f"source_{source}" if is_reserved else source, taken)

    def _sql(self, name: str, source: str) -> str:
        taken = _lowered(META_FIELDS)
        columns = [
            f"{_value_of(field)} AS {_identifier(_claim(field, taken))}"
            for field in Catalog(self._db).field_names([source])[:_MOST_FIELDS]
        ]
        columns += [f"{meta[1:]} AS {meta}" for meta in META_FIELDS]
        listed = ",\n  ".join(columns)
        return (
            f"CREATE VIEW {_identifier(name)} AS SELECT\n  {listed}\n"
            f"FROM records WHERE records.source = {_literal(source)} AND records.removed_at IS NULL"
        )


def _value_of(field: str) -> str:
    if field and not _NEEDS_ESCAPE.search(field):
        path = f'$."{field}"'
        return f"json_extract(data, {_literal(path)})"
    # A JSON path has no way to spell such a name.
    return f"(SELECT f.value FROM json_each(records.data) AS f WHERE f.key = {_literal(field)})"


def _lowered(names: Iterable[str]) -> set[str]:
    """SQLite's names ignore the case of ASCII letters only."""
    return {name.translate(_ASCII_LOWER) for name in names}


def _claim(wanted: str, taken: set[str]) -> str:
    name, number = wanted, 1
    while name.translate(_ASCII_LOWER) in taken:
        number += 1
        name = f"{wanted}_{number}"
    taken.add(name.translate(_ASCII_LOWER))
    return name


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
